import java.io.Serializable;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/**
 * Spreads a task's first records over some seconds. At full speed the untimed part of a backlog could end before Java
 * has compiled the job, and the compiler would then take one of the cores while the job is timed.
 */
final class WarmUp implements Serializable {
    private static final int STRIDE = 256;
    private final long records, nanos;
    private long seen, began;

    WarmUp(Map<String, String> flags) {
        records = Long.parseLong(flags.get("warm-up-records"));
        nanos = Long.parseLong(flags.get("warm-up-nanos"));
    }

    /** Is called for each record. */
    void step() {
        if (seen++ % STRIDE == 0 && seen <= records) {
            long now = System.nanoTime();
            if (seen == 1) {
                began = now;
            }
            LockSupport.parkNanos(began + nanos / records * seen - now);
        }
    }
}
