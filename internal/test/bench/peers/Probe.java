import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.net.Socket;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.StringJoiner;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;

/** The twin of the Go package probe, which describes the protocol and the data. */
final class Probe {
    static final int TIMING = 1, STOPPING = 3, CYCLE = 4096;
    static final String PAYLOAD = "x".repeat(100);
    private static final double[] QUANTILES = {0.5, 0.9, 0.99, 0.999};

    static final AtomicLong failed = new AtomicLong();
    private static long sources, emitted;
    private static volatile int phase;
    private static boolean connected;
    private static Tally[] tallies = {};
    private static long[] latencies = new long[1024];
    private static int timed;

    /** One task's share of the figures. Ordered writes cost it no fence, and no two tasks write to one cache line. */
    static final class Tally {
        private static final int RECEIVED = 16, DIGEST = 17, ACKED = 18;
        private final AtomicLongArray figures = new AtomicLongArray(ACKED + 16);
        private boolean stopped;

        void add(long tuples, long toDigest) {
            figures.lazySet(DIGEST, figures.getPlain(DIGEST) + toDigest);
            figures.lazySet(RECEIVED, figures.getPlain(RECEIVED) + tuples);
        }

        void acked(long inAll) {
            figures.lazySet(ACKED, inAll);
        }

        /** Notes that a source has stopped. It may be called again. */
        void stop(long inAll) {
            if (!stopped) {
                stopped = true;
                synchronized (Probe.class) {
                    emitted += inAll;
                    sources--;
                }
            }
        }
    }

    /** Reads arguments of the form -name=value. */
    static HashMap<String, String> parse(String[] args) {
        var flags = new HashMap<String, String>();
        for (String arg : args) {
            String[] parts = arg.substring(1).split("=", 2);
            flags.put(parts[0], parts[1]);
        }
        return flags;
    }

    static synchronized Tally newTally(String driver) {
        connect(driver);
        tallies = Arrays.copyOf(tallies, tallies.length + 1);
        return tallies[tallies.length - 1] = new Tally();
    }

    static synchronized Tally newSource(String driver) {
        sources++;
        return newTally(driver);
    }

    /**
     * Returns a consumer's settings. The wait is short because a consumer leaves out of a fetch the partitions of which it
     * still holds records: once the others are at their end, each fetch would wait for half a second.
     */
    static Properties consumerSettings() {
        var settings = new Properties();
        settings.putAll(Map.of("max.poll.records", "2000", "receive.buffer.bytes", "1048576", "fetch.max.wait.ms", "5"));
        return settings;
    }

    /** Returns the settings of a producer in the workload relay: large batches, confirmed by all replicas. */
    static Properties producerSettings(Map<String, String> flags) {
        var settings = new Properties();
        settings.putAll(Map.of("bootstrap.servers", flags.get("brokers"), "acks", "all", "enable.idempotence", "true",
            "batch.size", "262144", "linger.ms", "5", "send.buffer.bytes", "1048576"));
        return settings;
    }

    static synchronized void connect(String driver) {
        if (!connected) {
            connected = true;
            new Thread(() -> serve(driver.split(":")), "probe").start();
        }
    }

    private static void serve(String[] address) {
        try (var socket = new Socket(address[0], Integer.parseInt(address[1]))) {
            socket.setTcpNoDelay(true);
            var in = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            var out = new PrintStream(socket.getOutputStream());
            for (String line; (line = in.readLine()) != null; ) {
                phase = Integer.parseInt(line);
                out.print(read());
            }
        } catch (IOException e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(0);
    }

    private static synchronized String read() {
        long received = 0, digest = 0, acked = 0;
        for (Tally t : tallies) {
            received += t.figures.get(Tally.RECEIVED);
            digest += t.figures.get(Tally.DIGEST);
            acked += t.figures.get(Tally.ACKED);
        }
        var latency = new StringJoiner(",");
        if (stopping() && timed > 0) {
            Arrays.sort(latencies, 0, timed);
            for (double q : QUANTILES) {
                latency.add(Long.toString(latencies[(int) (q * timed)]));
            }
        }
        return "{\"Pid\":" + ProcessHandle.current().pid() + ",\"Sources\":" + sources + ",\"Emitted\":" + emitted
            + ",\"Acked\":" + acked + ",\"Failed\":" + failed + ",\"Received\":" + received + ",\"Digest\":" + digest
            + ",\"Latency\":[" + latency + "]}\n";
    }

    static boolean stopping() {
        return phase >= STOPPING;
    }

    static synchronized void record(long nanos) {
        if (phase == TIMING) {
            if (timed == latencies.length) {
                latencies = Arrays.copyOf(latencies, 2 * timed);
            }
            latencies[timed++] = nanos;
        }
    }

    static String[] lines() {
        var lines = new String[CYCLE];
        long seed = 1;
        for (int i = 0; i < CYCLE; i++) {
            var line = new StringJoiner(" ");
            for (int j = 0; j < 10; j++) {
                long z = seed += 0x9e3779b97f4a7c15L;
                z = (z ^ z >>> 30) * 0xbf58476d1ce4e5b9L;
                line.add(String.format("word%05d", Long.remainderUnsigned(z ^ z >>> 27, 10_000)));
            }
            lines[i] = line.toString();
        }
        return lines;
    }
}
