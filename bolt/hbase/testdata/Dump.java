import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.util.Bytes;

/** Prints a table's families, regions and cells. Arguments: ZooKeeper's address and the table. */
public class Dump {
    public static void main(String[] args) throws Exception {
        Configuration conf = HBaseConfiguration.create();
        conf.set("hbase.zookeeper.quorum", args[0]);
        TableName name = TableName.valueOf(args[1]);
        try (Connection connection = ConnectionFactory.createConnection(conf);
             Table table = connection.getTable(name);
             ResultScanner rows = table.getScanner(new Scan())) {
            for (ColumnFamilyDescriptor f : table.getDescriptor().getColumnFamilies()) {
                System.out.printf("family %s versions=%d ttl=%d compression=%s bloom=%s%n",
                    f.getNameAsString(), f.getMaxVersions(), f.getTimeToLive(), f.getCompressionType(),
                    f.getBloomFilterType());
            }
            for (byte[] start : connection.getRegionLocator(name).getStartKeys()) {
                System.out.printf("region [%s]%n", text(start));
            }
            for (Result row : rows) {
                for (Cell c : row.rawCells()) {
                    System.out.printf("%s %s:%s %d [%s]%n", text(row.getRow()), text(CellUtil.cloneFamily(c)),
                        text(CellUtil.cloneQualifier(c)), c.getTimestamp(), text(CellUtil.cloneValue(c)));
                }
            }
        }
    }

    private static String text(byte[] bytes) {
        return Bytes.toStringBinary(bytes);
    }
}
