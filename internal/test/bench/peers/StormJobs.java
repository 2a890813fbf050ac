import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.StormSubmitter;
import org.apache.storm.generated.GlobalStreamId;
import org.apache.storm.grouping.CustomStreamGrouping;
import org.apache.storm.kafka.spout.KafkaSpout;
import org.apache.storm.kafka.spout.KafkaSpoutConfig;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.task.WorkerTopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Storm's side of the workloads. The driver gives the settings, as flags whose names start with "topology.". */
public final class StormJobs {
    public static void main(String[] args) throws Exception {
        var flags = Probe.parse(args);
        var conf = new Config();
        flags.forEach((name, value) -> conf.put(name.startsWith("topology.") ? name : "bench." + name,
            name.startsWith("topology.") ? typed(value) : value));
        int tasks = Integer.parseInt(flags.get("parallelism"));
        conf.setNumAckers(tasks);
        var graph = new TopologyBuilder();
        switch (flags.get("job")) {
            case "hop" -> {
                graph.setSpout("source", new Source(false), tasks);
                var sink = graph.setBolt("sink", new Discard(), tasks);
                if (tasks == 1) {
                    sink.shuffleGrouping("source");
                } else {
                    sink.customGrouping("source", new Remote());
                }
            }
            case "stages" -> {
                graph.setSpout("source", new Source(false), tasks);
                graph.setBolt("pass", new Pass("value"), tasks).shuffleGrouping("source");
                graph.setBolt("sink", new Discard(), tasks).shuffleGrouping("pass");
            }
            case "wordcount" -> {
                graph.setSpout("source", new Source(true), tasks);
                graph.setBolt("split", new Split(), tasks * Integer.parseInt(flags.getOrDefault("splits", "1")))
                    .shuffleGrouping("source");
                graph.setBolt("count", new Count(), tasks * Integer.parseInt(flags.getOrDefault("counts", "1")))
                    .fieldsGrouping("split", new Fields("word"));
            }
            case "paced" -> {
                graph.setSpout("source", new Pacer(Integer.parseInt(flags.get("rate"))), tasks);
                graph.setBolt("pass", new Pass("value", "due"), tasks).shuffleGrouping("source");
                graph.setBolt("sink", new Arrive(), tasks).shuffleGrouping("pass");
            }
            case "kafka" -> {
                graph.setSpout("source", kafka(flags), tasks);
                graph.setBolt("parse", new Parse(new WarmUp(flags)), tasks).shuffleGrouping("source");
            }
            case "relay" -> {
                graph.setSpout("source", kafka(flags), tasks);
                graph.setBolt("write", new StormRelay(flags), tasks).shuffleGrouping("source");
            }
            case "logs" -> {
                graph.setSpout("source", kafka(flags), tasks);
                graph.setBolt("parse", new StormLogs.Parse(), tasks).shuffleGrouping("source");
                graph.setBolt("store", new StormLogs.Store(), 2 * tasks).shuffleGrouping("parse");
            }
            default -> throw new IllegalArgumentException("there is no job " + flags.get("job"));
        }
        if (flags.containsKey("topology.workers")) {
            StormSubmitter.submitTopology("bench", conf, graph.createTopology());
        } else {
            new LocalCluster().submitTopology("bench", conf, graph.createTopology());
        }
    }

    private static Object typed(String value) {
        if (value.matches("\\d+")) {
            return Integer.valueOf(value);
        } else if (value.matches("\\d+\\.\\d+")) {
            return Double.valueOf(value);
        }
        return value.matches("true|false") ? Boolean.valueOf(value) : value;
    }

    private static KafkaSpout<byte[], byte[]> kafka(Map<String, String> flags) {
        return new KafkaSpout<>(new KafkaSpoutConfig.Builder<byte[], byte[]>(flags.get("brokers"), flags.get("topic"))
            .setProp("group.id", flags.get("group"))
            .setProp("key.deserializer", ByteArrayDeserializer.class)
            .setProp("value.deserializer", ByteArrayDeserializer.class)
            .setProp(Probe.consumerSettings())
            .setOffsetCommitPeriodMs(200)
            .setRecordTranslator(r -> new Values(r.value(), r.partition(), r.offset(), r.timestamp()),
                new Fields("value", "partition", "offset", "timestamp"))
            .build());
    }

    /** Sends every tuple to another worker, so that more tasks do not spare the workload hop its crossing. */
    static final class Remote implements CustomStreamGrouping {
        private transient List<List<Integer>> choices;
        private int turn;

        public void prepare(WorkerTopologyContext context, GlobalStreamId stream, List<Integer> targets) {
            choices = targets.stream().filter(task -> !context.getThisWorkerTasks().contains(task)).map(List::of).toList();
        }

        public List<Integer> chooseTasks(int sender, List<Object> values) {
            turn = (turn + 1) % choices.size();
            return choices.get(turn);
        }
    }

    abstract static class Spout extends BaseRichSpout {
        private final String[] fields;
        transient SpoutOutputCollector out;
        transient Probe.Tally tally;
        long emitted, acked, maxPending;

        Spout(String... fields) {
            this.fields = fields;
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields(fields));
        }

        public void open(Map<String, Object> conf, TopologyContext context, SpoutOutputCollector collector) {
            tally = Probe.newSource((String) conf.get("bench.driver"));
            out = collector;
            maxPending = ((Number) conf.get(Config.TOPOLOGY_MAX_SPOUT_PENDING)).longValue();
        }

        public void ack(Object id) {
            tally.acked(++acked);
        }

        public void fail(Object id) {
            Probe.failed.incrementAndGet();
        }
    }

    static final class Source extends Spout {
        private final String[] values;

        Source(boolean lines) {
            super("value");
            values = lines ? Probe.lines() : new String[] {Probe.PAYLOAD};
        }

        public void nextTuple() {
            for (int i = 0; i < 100 && emitted - acked < maxPending; i++) {
                if (emitted % Probe.CYCLE == 0 && Probe.stopping()) {
                    tally.stop(emitted);
                    return;
                }
                out.emit(new Values(values[(int) emitted & values.length - 1]), ++emitted);
            }
        }
    }

    static final class Pacer extends Spout {
        private final int rate;
        private long due;

        Pacer(int rate) {
            super("value", "due");
            this.rate = rate;
        }

        public void nextTuple() {
            if (rate == 0 && emitted > 0 || Probe.stopping()) {
                tally.stop(emitted);
                return;
            }
            if (emitted == 0) {
                due = System.nanoTime();
            }
            while (due > System.nanoTime()) {
                LockSupport.parkNanos(due - System.nanoTime());
            }
            for (int i = 0; i < 100 && due <= System.nanoTime(); i++) {
                out.emit(new Values(Probe.PAYLOAD, due), ++emitted);
                due += 1_000_000_000 / Math.max(rate, 1);
            }
        }
    }

    abstract static class Bolt extends BaseRichBolt {
        private final String[] fields;
        transient OutputCollector out;
        transient Probe.Tally tally;

        Bolt(String... fields) {
            this.fields = fields;
        }

        public void declareOutputFields(OutputFieldsDeclarer declarer) {
            declarer.declare(new Fields(fields));
        }

        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            tally = Probe.newTally((String) conf.get("bench.driver"));
            out = collector;
        }
    }

    static final class Pass extends Bolt {
        Pass(String... fields) {
            super(fields);
        }

        public void execute(Tuple in) {
            out.emit(in, in.getValues());
            out.ack(in);
        }
    }

    static final class Split extends Bolt {
        Split() {
            super("word");
        }

        public void execute(Tuple in) {
            for (String word : in.getString(0).split(" ")) {
                out.emit(in, new Values(word));
            }
            out.ack(in);
        }
    }

    static final class Count extends Bolt {
        private final HashMap<String, long[]> counts = new HashMap<>();

        public void execute(Tuple in) {
            tally.add(1, ++counts.computeIfAbsent(in.getString(0), word -> new long[1])[0]);
            out.ack(in);
        }
    }

    static final class Discard extends Bolt {
        public void execute(Tuple in) {
            tally.add(1, in.getString(0).length());
            out.ack(in);
        }
    }

    static final class Arrive extends Bolt {
        public void execute(Tuple in) {
            Probe.record(System.nanoTime() - in.getLong(1));
            tally.add(1, in.getString(0).length());
            out.ack(in);
        }
    }

    static final class Parse extends Bolt {
        private final WarmUp warmUp;

        Parse(WarmUp warmUp) {
            this.warmUp = warmUp;
        }

        public void execute(Tuple in) {
            warmUp.step();
            tally.add(1, Event.parse(in.getBinary(0)).digest());
            out.ack(in);
        }
    }
}
