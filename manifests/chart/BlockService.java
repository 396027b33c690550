import java.io.File;
import java.lang.reflect.Field;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.spark.SecurityManager;
import org.apache.spark.SparkConf;
import org.apache.spark.deploy.ExternalShuffleService;
import org.apache.spark.network.shuffle.ExternalBlockHandler;
import org.apache.spark.network.shuffle.ExternalShuffleBlockResolver;
import org.apache.spark.network.shuffle.protocol.ExecutorShuffleInfo;

/**
 * Runs Spark's shuffle service, and tells it of each application whose blocks the janitor has deleted.
 * Nothing else does on Kubernetes, so it would remember every executor for ever.
 *
 * Spark's images have no javac. This is compiled by Janino, which is among Spark's jars and infers no types.
 */
public final class BlockService {
    public static void main(String[] arguments) throws Exception {
        // The image has no name for this user, and Hadoop needs one before any secret is checked.
        UserGroupInformation.setLoginUser(UserGroupInformation.createRemoteUser("spark"));
        SparkConf conf = new SparkConf();
        SecurityManager security = new SecurityManager(
            conf, SecurityManager.$lessinit$greater$default$2(), SecurityManager.$lessinit$greater$default$3());
        ExternalShuffleService service = new ExternalShuffleService(conf, security);
        ExternalBlockHandler handler = service.getBlockHandler();
        Field field = ExternalShuffleBlockResolver.class.getDeclaredField("executors");
        field.setAccessible(true);
        Map<?, ?> executors = (Map<?, ?>) field.get(handler.getBlockResolver());
        service.start();
        while (true) {
            for (Object application : withoutBlocks(executors)) {
                handler.applicationRemoved((String) application, false);
                System.out.println("forgot " + application + "; executors still known: " + executors.size());
            }
            Thread.sleep(20000);
        }
    }

    private static Set<String> withoutBlocks(Map<?, ?> executors) {
        Set<String> all = new HashSet<String>();
        Set<String> kept = new HashSet<String>();
        for (Object object : executors.entrySet()) {
            Map.Entry<?, ?> executor = (Map.Entry<?, ?>) object;
            String application = ((ExternalShuffleBlockResolver.AppExecId) executor.getKey()).appId;
            all.add(application);
            for (String directory : ((ExecutorShuffleInfo) executor.getValue()).localDirs) {
                if (new File(directory).exists()) {
                    kept.add(application);
                }
            }
        }
        all.removeAll(kept);
        return all;
    }
}
