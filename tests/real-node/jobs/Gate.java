import java.nio.file.Files;
import java.nio.file.Path;

/** Stops a driver until the test lets it go on, so that no check depends on timing. */
final class Gate {
    static void await(String name) throws InterruptedException {
        System.out.println("GATE " + name);
        while (!Files.exists(Path.of("/tmp", name))) {
            Thread.sleep(200);
        }
    }
}
