import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Base64;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.sasl.SecretKeyHolder;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.ExternalBlockStoreClient;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/** Counts the blocks of Persist that a block service hands over: Fetch HOST PORT APP_ID RDD_ID. */
public final class Fetch {
    public static void main(String[] arguments) throws Exception {
        String secret = Base64.getEncoder().encodeToString(Files.readAllBytes(Path.of("/etc/block-service/key")));
        SecretKeyHolder holder = new SecretKeyHolder() {
            public String getSaslUser(String application) {
                return "sparkSaslUser";
            }

            public String getSecretKey(String application) {
                return secret;
            }
        };
        var conf = new TransportConf("shuffle", new MapConfigProvider(Map.of("spark.shuffle.io.maxRetries", "0")));
        int count = 0;
        try (var client = new ExternalBlockStoreClient(conf, holder, true, 5000)) {
            client.init(arguments[2]);
            for (int attempt = 0; attempt < 20; attempt++) {
                CompletableFuture<Integer> fetched = new CompletableFuture<>();
                String[] block = {"rdd_" + arguments[3] + "_" + attempt / 2};
                String executor = String.valueOf(1 + attempt % 2);
                client.fetchBlocks(arguments[0], Integer.parseInt(arguments[1]), executor, block, new BlockFetchingListener() {
                    public void onBlockFetchSuccess(String id, ManagedBuffer data) {
                        fetched.complete(data.size() > 0 ? 1 : 0);
                    }

                    public void onBlockFetchFailure(String id, Throwable cause) {
                        fetched.complete(0);
                    }
                }, null);
                count += fetched.get();
            }
        }
        System.out.println("RESULT " + count + " blocks");
    }
}
