import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/**
 * Shuffles 24 partitions of 1 MB. Its argument says how: all tasks fail (everywhere), one always does (poisoned),
 * it waits between the two stages (gated), or none of these (sound).
 */
public final class Shuffle {
    public static void main(String[] arguments) throws InterruptedException {
        String mode = arguments[0];
        try (JavaSparkContext spark = new JavaSparkContext()) {
            List<Integer> keys = IntStream.range(0, 240).boxed().toList();
            var shuffled = spark.parallelize(keys, 24).mapToPair(key -> {
                if (mode.equals("everywhere") || mode.equals("poisoned") && key == 100) {
                    throw new IllegalArgumentException("cannot parse record " + key);
                }
                byte[] noise = new byte[100_000];
                new Random(key).nextBytes(noise);
                return new Tuple2<>(key, noise);
            }).groupByKey(6);
            long records = shuffled.count();
            if (mode.equals("gated")) {
                Gate.await("reduce");
                records = shuffled.count();
            }
            System.out.println("RESULT " + records + " records");
        }
    }
}
