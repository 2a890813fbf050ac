import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema.InitializationContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource;
import org.apache.flink.api.connector.source.lib.NumberSequenceSource.NumberSequenceSplit;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Flink's side of the workloads. The driver gives the settings, as flags whose names have a dot. */
public final class FlinkJobs {
    public static void main(String[] args) throws Exception {
        var flags = Probe.parse(args);
        int parallelism = Integer.parseInt(flags.get("parallelism"));
        var env = StreamExecutionEnvironment.createLocalEnvironment(parallelism, Configuration.fromMap(flags));
        String driver = flags.get("driver");
        switch (flags.get("job")) {
            case "stages" -> payloads(env, driver).map(v -> v).rebalance().flatMap(new Discard(driver));
            case "chained" -> payloads(env, driver).map(v -> v).flatMap(new Discard(driver));
            case "wordcount-state" -> read(env, new Repeater<>(driver, Probe.lines()), Types.STRING)
                .flatMap(FlinkJobs::split, Types.STRING).keyBy(word -> word).flatMap(new Count(driver));
            case "paced" -> {
                TypeInformation<Tuple2<String, Long>> type = Types.TUPLE(Types.STRING, Types.LONG);
                read(env, new Pacer(driver, Integer.parseInt(flags.get("rate"))), type)
                    .map(v -> v, type).rebalance().flatMap(new Arrive(driver));
            }
            case "kafka" -> records(env, flags).flatMap(new Parse(driver));
            case "relay" -> records(env, flags).sinkTo(KafkaSink.<byte[]>builder()
                .setKafkaProducerConfig(Probe.producerSettings(flags))
                .setDeliveryGuarantee(DeliveryGuarantee.AT_LEAST_ONCE)
                .setRecordSerializer(new Relay(driver, flags.get("output")))
                .build());
            default -> throw new IllegalArgumentException("there is no job " + flags.get("job"));
        }
        env.execute();
    }

    private static <T> DataStream<T> read(StreamExecutionEnvironment env, Generator<T> source, TypeInformation<T> type) {
        return env.fromSource(source, WatermarkStrategy.noWatermarks(), "source", type);
    }

    /** These are bytes, which Flink copies whole. It writes a string a character at a time, which is far slower. */
    private static DataStream<byte[]> payloads(StreamExecutionEnvironment env, String driver) {
        return read(env, new Repeater<>(driver, new byte[][] {Probe.PAYLOAD.getBytes()}), TypeInformation.of(byte[].class));
    }

    private static void split(String line, Collector<String> out) {
        for (String word : line.split(" ")) {
            out.collect(word);
        }
    }

    private static DataStream<byte[]> records(StreamExecutionEnvironment env, Map<String, String> flags) {
        var warmUp = new WarmUp(flags);
        var source = KafkaSource.<byte[]>builder()
            .setBootstrapServers(flags.get("brokers")).setTopics(flags.get("topic")).setGroupId(flags.get("group"))
            .setStartingOffsets(OffsetsInitializer.committedOffsets())
            .setProperties(Probe.consumerSettings())
            .setValueOnlyDeserializer(new AbstractDeserializationSchema<byte[]>() {
                public byte[] deserialize(byte[] value) {
                    warmUp.step();
                    return value;
                }
            })
            .build();
        return env.fromSource(source, WatermarkStrategy.noWatermarks(), "source");
    }

    /** A source that is its own reader. It asks for no split, so it borrows the parts that deal with those. */
    abstract static class Generator<T> implements Source<T, NumberSequenceSplit, Collection<NumberSequenceSplit>>,
        SourceReader<T, NumberSequenceSplit> {
        private final NumberSequenceSource splits = new NumberSequenceSource(0, 0);
        private final String driver;
        private transient Probe.Tally tally;
        private boolean resting;
        long emitted;

        Generator(String driver) {
            this.driver = driver;
        }

        InputStatus rest() {
            tally.stop(emitted);
            resting = true;
            return InputStatus.NOTHING_AVAILABLE;
        }

        public CompletableFuture<Void> isAvailable() {
            return resting ? new CompletableFuture<>() : CompletableFuture.completedFuture(null);
        }

        public Boundedness getBoundedness() { return Boundedness.CONTINUOUS_UNBOUNDED; }
        public SourceReader<T, NumberSequenceSplit> createReader(SourceReaderContext context) { return this; }
        public List<NumberSequenceSplit> snapshotState(long checkpoint) { return List.of(); }
        public void start() { tally = Probe.newSource(driver); }
        public void addSplits(List<NumberSequenceSplit> added) {}
        public void notifyNoMoreSplits() {}
        public void close() {}
        public SimpleVersionedSerializer<NumberSequenceSplit> getSplitSerializer() { return splits.getSplitSerializer(); }

        public SimpleVersionedSerializer<Collection<NumberSequenceSplit>> getEnumeratorCheckpointSerializer() {
            return splits.getEnumeratorCheckpointSerializer();
        }

        public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> createEnumerator(
            SplitEnumeratorContext<NumberSequenceSplit> context) {
            return splits.createEnumerator(context);
        }

        public SplitEnumerator<NumberSequenceSplit, Collection<NumberSequenceSplit>> restoreEnumerator(
            SplitEnumeratorContext<NumberSequenceSplit> context, Collection<NumberSequenceSplit> saved) {
            return splits.restoreEnumerator(context, saved);
        }
    }

    static final class Repeater<T> extends Generator<T> {
        private final T[] values;

        Repeater(String driver, T[] values) {
            super(driver);
            this.values = values;
        }

        public InputStatus pollNext(ReaderOutput<T> out) {
            if (emitted % Probe.CYCLE == 0 && Probe.stopping()) {
                return rest();
            }
            for (int i = 0; i < 64; i++) {
                out.collect(values[(int) emitted++ & values.length - 1]);
            }
            return InputStatus.MORE_AVAILABLE;
        }
    }

    static final class Pacer extends Generator<Tuple2<String, Long>> {
        private final int rate;
        private long due;

        Pacer(String driver, int rate) {
            super(driver);
            this.rate = rate;
        }

        public InputStatus pollNext(ReaderOutput<Tuple2<String, Long>> out) {
            if (rate == 0 && emitted > 0 || Probe.stopping()) {
                return rest();
            }
            due = emitted++ == 0 ? System.nanoTime() : due + 1_000_000_000 / rate;
            while (due > System.nanoTime()) {
                LockSupport.parkNanos(due - System.nanoTime());
            }
            out.collect(Tuple2.of(Probe.PAYLOAD, due));
            return InputStatus.MORE_AVAILABLE;
        }
    }

    abstract static class Sink<T> extends RichFlatMapFunction<T, Void> {
        private final String driver;
        transient Probe.Tally tally;

        Sink(String driver) {
            this.driver = driver;
        }

        public void open(OpenContext context) {
            tally = Probe.newTally(driver);
        }
    }

    static final class Discard extends Sink<byte[]> {
        Discard(String driver) { super(driver); }

        public void flatMap(byte[] value, Collector<Void> out) {
            tally.add(1, value.length);
        }
    }

    static final class Count extends Sink<String> {
        private transient ValueState<Long> count;

        Count(String driver) { super(driver); }

        public void open(OpenContext context) {
            super.open(context);
            count = getRuntimeContext().getState(new ValueStateDescriptor<>("count", Types.LONG));
        }

        public void flatMap(String word, Collector<Void> out) throws Exception {
            Long before = count.value();
            long now = before == null ? 1 : before + 1;
            count.update(now);
            tally.add(1, now);
        }
    }

    static final class Arrive extends Sink<Tuple2<String, Long>> {
        Arrive(String driver) { super(driver); }

        public void flatMap(Tuple2<String, Long> value, Collector<Void> out) {
            Probe.record(System.nanoTime() - value.f1);
            tally.add(1, value.f0.length());
        }
    }

    static final class Parse extends Sink<byte[]> {
        Parse(String driver) { super(driver); }

        public void flatMap(byte[] record, Collector<Void> out) {
            tally.add(1, Event.parse(record).digest());
        }
    }

    static final class Relay implements KafkaRecordSerializationSchema<byte[]> {
        private final String driver, topic;

        Relay(String driver, String topic) {
            this.driver = driver;
            this.topic = topic;
        }

        public void open(InitializationContext context, KafkaSinkContext sink) {
            Probe.connect(driver);
        }

        public ProducerRecord<byte[], byte[]> serialize(byte[] record, KafkaSinkContext sink, Long time) {
            Event event = Event.parse(record);
            return new ProducerRecord<>(topic, event.relayedKey(), event.relayedValue());
        }
    }
}
