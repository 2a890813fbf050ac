import static java.nio.charset.StandardCharsets.UTF_8;

import com.alibaba.fastjson2.JSONReader;
import com.alibaba.fastjson2.JSONWriter;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.Admin;
import org.apache.hadoop.hbase.client.ColumnFamilyDescriptorBuilder;
import org.apache.hadoop.hbase.client.Connection;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Put;
import org.apache.hadoop.hbase.client.Table;
import org.apache.hadoop.hbase.client.TableDescriptorBuilder;
import org.apache.hadoop.hbase.regionserver.BloomType;
import org.apache.storm.Config;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.TupleUtils;

/** The log topology in Storm. Its tables and rows are laid out as ours, so that HBase has the same work. */
final class StormLogs {
    private static final HexFormat HEX = HexFormat.of();
    private static final DateTimeFormatter ROW_TIME =
        DateTimeFormatter.ofPattern("yyyyMMddHHmmssnnnnnnnnn").withZone(ZoneOffset.UTC);
    private static final byte[] FAMILY = {'d'}, JSON_CELL = "json".getBytes(UTF_8), RAW_CELL = "raw".getBytes(UTF_8);

    private static long crc(byte[] data) {
        var sum = new CRC32();
        sum.update(data);
        return sum.getValue();
    }

    static final class Parse extends StormJobs.Bolt {
        private String topic;

        Parse() {
            super("system", "put");
        }

        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            super.prepare(conf, context, collector);
            topic = (String) conf.get("bench.topic");
        }

        public void execute(Tuple in) {
            out.emit(in, convert(in.getBinary(0), in.getInteger(1), in.getLong(2)));
            out.ack(in);
        }

        private static JSONWriter name(JSONWriter out, String name) {
            out.writeName(name);
            out.writeColon();
            return out;
        }

        private Values convert(byte[] raw, int partition, long offset) {
            String system = "", key = "", message = "";
            Instant time = Instant.EPOCH;
            var others = new ArrayList<String>();
            try (JSONReader in = JSONReader.of(raw)) {
                in.nextIfObjectStart();
                while (!in.nextIfObjectEnd()) {
                    String name = in.readFieldName();
                    switch (name) {
                        case "type" -> system = in.readString();
                        case "key" -> key = in.readString();
                        case "loginfo" -> message = in.readString();
                        case "logTime" -> time = Instant.ofEpochMilli(in.readInt64Value());
                        default -> others.addAll(List.of(name, in.readString()));
                    }
                }
            }
            String id = HEX.toHexDigits((long) partition) + "-" + HEX.toHexDigits(offset) + "-" + HEX.toHexDigits(crc(raw), 12);
            byte[] json;
            try (JSONWriter out = JSONWriter.ofUTF8()) {
                out.startObject();
                name(out, "id").writeString(id);
                name(out, "system").writeString(system);
                name(out, "key").writeString(key);
                name(out, "time").writeString(time.toString());
                name(out, "message").writeString(message);
                name(out, "fields").startObject();
                for (int i = 0; i < others.size(); i += 2) {
                    name(out, others.get(i)).writeString(others.get(i + 1));
                }
                out.endObject();
                name(out, "origin").startObject();
                name(out, "topic").writeString(topic);
                name(out, "partition").writeInt32(partition);
                name(out, "offset").writeInt64(offset);
                out.endObject();
                out.endObject();
                json = out.getBytes();
            }
            String row = HEX.toHexDigits((byte) crc(key.getBytes(UTF_8))) + "|" + key + "|" + ROW_TIME.format(time) + "|" + id;
            return new Values(system,
                new Put(row.getBytes(UTF_8)).addColumn(FAMILY, JSON_CELL, json).addColumn(FAMILY, RAW_CELL, raw));
        }
    }

    /** Writes a table's batch when it is full and at each tick, and acks its tuples afterwards. */
    static final class Store extends StormJobs.Bolt {
        private record Batch(Table table, List<Put> puts, List<Tuple> inputs) {}

        private transient Connection hbase;
        private transient Map<String, Batch> batches;
        private int batchSize;

        public Map<String, Object> getComponentConfiguration() {
            return Map.of(Config.TOPOLOGY_TICK_TUPLE_FREQ_SECS, 1);
        }

        public void prepare(Map<String, Object> conf, TopologyContext context, OutputCollector collector) {
            super.prepare(conf, context, collector);
            batches = new HashMap<>();
            batchSize = Integer.parseInt((String) conf.get("bench.batch"));
            var settings = HBaseConfiguration.create();
            settings.set("hbase.zookeeper.quorum", (String) conf.get("bench.zookeeper"));
            try {
                hbase = ConnectionFactory.createConnection(settings);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        public void execute(Tuple in) {
            if (TupleUtils.isTick(in)) {
                batches.values().forEach(this::write);
                return;
            }
            Batch batch = batches.computeIfAbsent(in.getString(0), this::open);
            batch.puts.add((Put) in.getValue(1));
            batch.inputs.add(in);
            if (batch.puts.size() >= batchSize) {
                write(batch);
            }
        }

        private Batch open(String system) {
            var name = TableName.valueOf("log_" + system);
            try (Admin admin = hbase.getAdmin()) {
                synchronized (Store.class) {
                    if (!admin.tableExists(name)) {
                        var family = ColumnFamilyDescriptorBuilder.newBuilder(FAMILY).setBloomFilterType(BloomType.NONE).build();
                        admin.createTable(TableDescriptorBuilder.newBuilder(name).setColumnFamily(family).build(),
                            new byte[][] {{'8', '0'}});
                    }
                }
                return new Batch(hbase.getTable(name), new ArrayList<>(), new ArrayList<>());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }

        private void write(Batch batch) {
            try {
                batch.table.put(batch.puts);
                batch.inputs.forEach(out::ack);
                tally.add(batch.puts.size(), 0);
            } catch (IOException e) {
                batch.inputs.forEach(out::fail);
                Probe.failed.addAndGet(batch.inputs.size());
            }
            batch.puts.clear();
            batch.inputs.clear();
        }
    }
}
