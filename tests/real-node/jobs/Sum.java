import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;

/** Adds up 0 to 99 on the executors, then waits at any gates that its arguments name. */
public final class Sum {
    static JavaRDD<Integer> numbers(JavaSparkContext spark) {
        return spark.parallelize(IntStream.range(0, 100).boxed().toList(), 10);
    }

    public static void main(String[] gates) throws InterruptedException {
        try (JavaSparkContext spark = new JavaSparkContext()) {
            System.out.println("RESULT sum " + numbers(spark).reduce(Integer::sum));
            for (String gate : gates) {
                Gate.await(gate);
            }
        }
    }
}
