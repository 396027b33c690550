import java.util.List;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.storage.StorageLevel;
import org.apache.spark.util.LongAccumulator;

/** Persists 100 elements on disk, idles, reads them again, and counts how often one was computed. */
public final class Persist {
    public static void main(String[] arguments) throws InterruptedException {
        try (JavaSparkContext spark = new JavaSparkContext()) {
            // Two endless tasks keep both executors, and so their quota, until the first gate opens.
            spark.setJobGroup("busy", "keeps the executors", true);
            var busy = spark.parallelize(List.of(1, 2), 2).foreachAsync(task -> Thread.sleep(Long.MAX_VALUE));
            Gate.await("persist");
            busy.cancel(true);
            spark.clearJobGroup();

            LongAccumulator computations = spark.sc().longAccumulator();
            JavaRDD<Integer> persisted = Sum.numbers(spark).map(number -> {
                computations.add(1);
                return number;
            }).persist(StorageLevel.DISK_ONLY());
            persisted.count();
            System.out.println("BLOCKS " + spark.sc().applicationId() + " " + persisted.id());

            // The driver is listed as an executor too.
            while (spark.sc().statusTracker().getExecutorInfos().length > 1) {
                Thread.sleep(200);
            }
            Gate.await("read");
            int sum = persisted.reduce(Integer::sum);
            System.out.println("RESULT sum " + sum + " after " + computations.value() + " computations");
        }
    }
}
