import java.math.BigDecimal;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.util.*;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.*;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.GenericRecord;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.encryption.EncryptedFiles;
import org.apache.iceberg.encryption.EncryptedOutputFile;
import org.apache.iceberg.hadoop.HadoopCatalog;
import org.apache.iceberg.types.Types;

/**
 * EventTable WAREHOUSE FILES ROWS: writes tables of event rows in 10 columns, with zstd, partitioned by day.
 *
 * <p>db.t has FILES files of ROWS rows, with 100 files in each partition. The other tables have hard links to the same
 * files. In db.positions, a delete file for each data file deletes 5% of its rows. In db.equality, 10 delete files in
 * each partition delete a tenth of the rows by event id. db.six and db.ten have six and ten links to each file.
 */
public class EventTable {
  static final int FILES_PER_PARTITION = 100, FILES_PER_EQUALITY_DELETE = 10, FIRST_DAY = 20000;
  static final String[] KINDS = {"view", "click", "search", "add_to_cart", "purchase", "refund", "login", "logout"};
  static final Schema SCHEMA = new Schema(
      Types.NestedField.optional(1, "event_id", Types.LongType.get()),
      Types.NestedField.optional(2, "user_id", Types.LongType.get()),
      Types.NestedField.optional(3, "ts", Types.TimestampType.withZone()),
      Types.NestedField.optional(4, "day", Types.DateType.get()),
      Types.NestedField.optional(5, "amount", Types.DecimalType.of(12, 2)),
      Types.NestedField.optional(6, "score", Types.DoubleType.get()),
      Types.NestedField.optional(7, "quantity", Types.IntegerType.get()),
      Types.NestedField.optional(8, "kind", Types.StringType.get()),
      Types.NestedField.optional(9, "page", Types.StringType.get()),
      Types.NestedField.optional(10, "session", Types.StringType.get()));
  static final Schema KEY = SCHEMA.select("event_id");
  static HadoopCatalog catalog;
  static int rows;

  static Table create(String name) {
    return catalog.createTable(TableIdentifier.of("db", name), SCHEMA,
        PartitionSpec.builderFor(SCHEMA).identity("day").build(), Map.of("format-version", "2"));
  }

  static GenericFileWriterFactory writers(Table table) {
    return new GenericFileWriterFactory.Builder(table).equalityFieldIds(new int[] {1}).equalityDeleteRowSchema(KEY).build();
  }

  static EncryptedOutputFile output(Table table, StructLike partition, String name) {
    String path = table.locationProvider().newDataLocation(table.spec(), partition, name + ".parquet");
    return EncryptedFiles.plainAsEncryptedOutput(table.io().newOutputFile(path));
  }

  static DataFile writeData(Table table, int number) {
    Random random = new Random(number);
    LocalDate day = LocalDate.ofEpochDay(FIRST_DAY + number / FILES_PER_PARTITION);
    Record partition = GenericRecord.create(table.spec().partitionType()).copy("day", (int) day.toEpochDay());
    var writer = writers(table).newDataWriter(output(table, partition, "data-" + number), table.spec(), partition);
    Record row = GenericRecord.create(SCHEMA);
    long micros = number % FILES_PER_PARTITION * 864_000_000L;
    try (writer) {
      for (int position = 0; position < rows; position++) {
        micros += random.nextInt(160_000);
        row.set(0, (long) number * rows + position);
        row.set(1, (long) random.nextInt(1_000_000));
        row.set(2, day.atStartOfDay().atOffset(ZoneOffset.UTC).plusNanos(micros * 1000));
        row.set(3, day);
        row.set(4, random.nextInt(20) == 0 ? null : BigDecimal.valueOf(random.nextInt(50_000), 2));
        row.set(5, random.nextInt(10_000) / 100.0);
        row.set(6, 1 + random.nextInt(10));
        row.set(7, KINDS[random.nextInt(KINDS.length)]);
        row.set(8, "/catalogue/products/item-" + random.nextInt(2000));
        row.set(9, Long.toHexString(random.nextLong()));
        writer.write(row);
      }
    } catch (Exception error) {
      throw new RuntimeException(error);
    }
    return writer.toDataFile();
  }

  static List<DataFile> link(Table table, List<DataFile> originals, int times) throws Exception {
    List<DataFile> files = new ArrayList<>();
    for (DataFile original : originals) {
      for (int time = 0; time < times; time++) {
        Path path = Path.of(output(table, original.partition(), "data-" + files.size()).encryptingOutputFile().location());
        Files.createDirectories(path.getParent());
        Files.createLink(path, Path.of(original.location()));
        files.add(DataFiles.builder(table.spec()).copy(original).withPath(path.toString()).build());
      }
    }
    append(table, files);
    return files;
  }

  static void append(Table table, List<DataFile> files) {
    AppendFiles append = table.newFastAppend();
    files.forEach(append::appendFile);
    append.commit();
  }

  static void deleteByPosition(Table table, List<DataFile> files) throws Exception {
    Random random = new Random(7);
    RowDelta delta = table.newRowDelta();
    for (int number = 0; number < files.size(); number++) {
      DataFile file = files.get(number);
      var output = output(table, file.partition(), "deletes-" + number);
      var writer = writers(table).newPositionDeleteWriter(output, table.spec(), file.partition());
      try (writer) {
        for (long position = 0; position < rows; position++) {
          if (random.nextInt(20) == 0) writer.write(PositionDelete.<Record>create().set(file.location(), position));
        }
      }
      delta.addDeletes(writer.toDeleteFile());
    }
    delta.commit();
  }

  static void deleteByKey(Table table, List<DataFile> files) throws Exception {
    Random random = new Random(7);
    RowDelta delta = table.newRowDelta();
    Record key = GenericRecord.create(KEY);
    for (int first = 0; first < files.size(); first += FILES_PER_EQUALITY_DELETE) {
      StructLike partition = files.get(first).partition();
      var output = output(table, partition, "deletes-" + first);
      var writer = writers(table).newEqualityDeleteWriter(output, table.spec(), partition);
      try (writer) {
        for (long id = (long) first * rows; id < (long) (first + FILES_PER_EQUALITY_DELETE) * rows; id += 10) {
          key.set(0, id + random.nextInt(10));
          writer.write(key);
        }
      }
      delta.addDeletes(writer.toDeleteFile());
    }
    delta.commit();
  }

  public static void main(String[] arguments) throws Exception {
    Configuration hadoop = new Configuration();
    hadoop.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    catalog = new HadoopCatalog(hadoop, arguments[0]);
    rows = Integer.parseInt(arguments[2]);
    Table table = create("t");
    List<DataFile> files =
        IntStream.range(0, Integer.parseInt(arguments[1])).parallel().mapToObj(number -> writeData(table, number)).toList();
    append(table, files);
    link(create("six"), files, 6);
    link(create("ten"), files, 10);
    Table positions = create("positions");
    deleteByPosition(positions, link(positions, files, 1));
    if (files.size() % FILES_PER_EQUALITY_DELETE == 0) {
      Table equality = create("equality");
      deleteByKey(equality, link(equality, files, 1));
    }
  }
}
