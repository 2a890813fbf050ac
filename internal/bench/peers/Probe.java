import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.UncheckedIOException;
import java.net.Socket;
import java.util.Arrays;
import java.util.HashMap;
import java.util.StringJoiner;
import java.util.concurrent.atomic.AtomicLong;

/** The twin of the Go package probe, which describes the protocol and the data. */
final class Probe {
    static final int TIMING = 1, STOPPING = 3, CYCLE = 4096;
    static final String PAYLOAD = "x".repeat(100);
    private static final double[] QUANTILES = {0.5, 0.9, 0.99, 0.999};
    private static final JsonFactory JSON = new JsonFactory();

    static final AtomicLong emitted = new AtomicLong(), acked = new AtomicLong(), failed = new AtomicLong();
    private static volatile int phase;
    private static boolean connected;
    private static Tally[] tallies = {};
    private static long[] latencies = new long[1024];
    private static int timed;

    /** One sink task's share of the figures. Ordered writes cost it no fence. */
    static final class Tally {
        private final AtomicLong received = new AtomicLong(), digest = new AtomicLong();

        void add(long tuples, long toDigest) {
            digest.lazySet(digest.getPlain() + toDigest);
            received.lazySet(received.getPlain() + tuples);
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
        long received = 0, digest = 0;
        for (Tally t : tallies) {
            received += t.received.get();
            digest += t.digest.get();
        }
        var latency = new StringJoiner(",");
        if (stopping() && timed > 0) {
            Arrays.sort(latencies, 0, timed);
            for (double q : QUANTILES) {
                latency.add(Long.toString(latencies[(int) (q * timed)]));
            }
        }
        return "{\"Pid\":" + ProcessHandle.current().pid() + ",\"Emitted\":" + emitted + ",\"Acked\":" + acked
            + ",\"Failed\":" + failed + ",\"Received\":" + received + ",\"Digest\":" + digest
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

    static long recordDigest(byte[] record) {
        try (JsonParser in = JSON.createParser(record)) {
            long sum = 0;
            for (JsonToken token; (token = in.nextToken()) != null; ) {
                if (token == JsonToken.VALUE_STRING) {
                    sum += in.getTextLength();
                } else if (token == JsonToken.VALUE_NUMBER_INT) {
                    sum += in.getLongValue() % 1000;
                }
            }
            return sum;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
