import java.io.PrintStream;
import java.util.zip.CRC32;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.ConnectionFactory;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.util.Bytes;

/** Prints one key's records as docs/logs/storage.md says to. The arguments are ZooKeeper's address and the table. */
class ReadKey {
    public static void main(String[] args) throws Exception {
        String key = "\u7528|1%";
        var out = new PrintStream(System.out, true, "UTF-8");
        var settings = HBaseConfiguration.create();
        settings.set("hbase.zookeeper.quorum", args[0]);
        try (var connection = ConnectionFactory.createConnection(settings);
                var table = connection.getTable(TableName.valueOf(args[1]))) {
            CRC32 crc = new CRC32();
            crc.update(Bytes.toBytes(key));
            String prefix = String.format("%02x|%s|", crc.getValue() & 0xff, key.replace("%", "%25").replace("|", "%7C"));
            for (Result row : table.getScanner(new Scan().setStartStopRowForPrefixScan(Bytes.toBytes(prefix)))) {
                out.println(Bytes.toString(row.getValue(Bytes.toBytes("d"), Bytes.toBytes("json"))));
                out.println(Bytes.toString(row.getValue(Bytes.toBytes("d"), Bytes.toBytes("raw"))));
            }
        }
    }
}
