import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.time.LocalDate;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.apache.iceberg.types.*;

/**
 * WideTable WAREHOUSE FILES BYTES FILES_PER_MANIFEST: writes the table db.t, with statistics for 20 columns, 200 files
 * in each partition and 10 snapshots.
 * Each data file has BYTES random bytes. If BYTES is 0, each is a sparse file of a realistic size.
 */
public class WideTable {
  static final Random RANDOM = new Random(7);
  static final int SNAPSHOTS = 10, FILES_PER_PARTITION = 200;

  static String uuid() {
    return new UUID(RANDOM.nextLong(), RANDOM.nextLong()).toString();
  }

  static ByteBuffer bound(Types.NestedField column, boolean upper, int day) {
    Object value = switch (column.type().typeId()) {
      case LONG -> (Object) ((upper ? 1L << 36 : 0) + (long) RANDOM.nextInt(1 << 30));
      case INTEGER -> (Object) ((upper ? 1000 : 0) + RANDOM.nextInt(1000));
      case DOUBLE -> (Object) ((upper ? 1e4 : 0) + RANDOM.nextInt(100000) / 100.0);
      case DATE -> (Object) day;
      case TIMESTAMP -> (Object) (day * 86400000000L + (upper ? 43200000000L : 0) + RANDOM.nextLong(43200000000L));
      default -> column.fieldId() % 2 == 0
          ? (upper ? "ff" : "00") + uuid().substring(2, 16)
          : (upper ? "zone-" : "area-") + RANDOM.nextInt(20);
    };
    return Conversions.toByteBuffer(column.type(), value);
  }

  static DataFile writeFile(Table table, int number, String job, int bytes) throws Exception {
    int day = 15000 + number / FILES_PER_PARTITION;
    long rows = 500000 + RANDOM.nextInt(500000), size = 0;
    Map<Integer, Long> sizes = new HashMap<>(), values = new HashMap<>(), nulls = new HashMap<>(), nans = new HashMap<>();
    Map<Integer, ByteBuffer> lower = new HashMap<>(), upper = new HashMap<>();
    for (Types.NestedField column : table.schema().columns()) {
      int id = column.fieldId();
      sizes.put(id, 100000L + RANDOM.nextInt(8000000));
      size += sizes.get(id);
      values.put(id, rows);
      nulls.put(id, id % 4 == 0 ? (long) RANDOM.nextInt(5000) : 0L);
      if (column.type().typeId() == Type.TypeID.DOUBLE) nans.put(id, 0L);
      lower.put(id, bound(column, false, day));
      upper.put(id, bound(column, true, day));
    }
    String partition = "event_date=" + LocalDate.ofEpochDay(day);
    Path path = Path.of(table.location(), "data", partition,
        String.format("%05d-%d-%s-0-00001.parquet", number % FILES_PER_PARTITION, number, job));
    if (number % FILES_PER_PARTITION == 0) Files.createDirectories(path.getParent());
    try (RandomAccessFile file = new RandomAccessFile(path.toFile(), "rw")) {
      byte[] content = new byte[bytes];
      RANDOM.nextBytes(content);
      if (bytes > 0) file.write(content); else file.setLength(size);
    }
    Files.setLastModifiedTime(path, FileTime.fromMillis(1704067200000L));
    return DataFiles.builder(table.spec()).withPath(path.toString()).withFormat(FileFormat.PARQUET)
        .withPartitionPath(partition).withFileSizeInBytes(bytes > 0 ? bytes : size).withSplitOffsets(List.of(4L))
        .withMetrics(new Metrics(rows, sizes, values, nulls, nans, lower, upper)).build();
  }

  public static void main(String[] arguments) throws Exception {
    int files = Integer.parseInt(arguments[1]), bytes = Integer.parseInt(arguments[2]);
    Type[] types = {Types.LongType.get(), Types.StringType.get(), Types.DoubleType.get(), Types.IntegerType.get(),
        Types.StringType.get(), Types.TimestampType.withZone()};
    List<Types.NestedField> columns = new ArrayList<>(List.of(Types.NestedField.optional(1, "event_date", Types.DateType.get())));
    for (int id = 2; id <= 20; id++) columns.add(Types.NestedField.optional(id, "c" + id, types[id % types.length]));
    Schema schema = new Schema(columns);
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    Table table = new HadoopCatalog(hadoop, arguments[0]).createTable(TableIdentifier.of("db", "t"), schema,
        PartitionSpec.builderFor(schema).identity("event_date").build(), Map.of("format-version", "2"));
    for (int number = 0, snapshot = 1; snapshot <= SNAPSHOTS; snapshot++) {
      AppendFiles append = table.newFastAppend();
      String job = uuid();
      for (int last = files / SNAPSHOTS * snapshot; number < last; ) {
        String manifest = table.location() + "/metadata/" + job + "-m" + number + ".avro";
        ManifestWriter<DataFile> writer = ManifestFiles.write(2, table.spec(), table.io().newOutputFile(manifest), null);
        for (int end = Math.min(last, number + Integer.parseInt(arguments[3])); number < end; number++) {
          writer.add(writeFile(table, number, job, bytes));
        }
        writer.close();
        append.appendManifest(writer.toManifestFile());
      }
      append.commit();
    }
  }
}
