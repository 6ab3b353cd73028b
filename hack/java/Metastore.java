import java.io.File;
import java.net.URI;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.shims.ShimLoader;

/**
 * Metastore PORT FOLDER: runs Hive's own server, with the database tables that its locks need.
 *
 * <p>It reads its settings from system properties.
 */
public class Metastore {
  private static String folder;

  /** Maps s3:// to a local folder. The server only creates table directories there, which S3 does not need. */
  public static class NoBucket extends RawLocalFileSystem {
    @Override
    public URI getUri() {
      return URI.create("s3://lake");
    }

    @Override
    public File pathToFile(Path path) {
      return new File(folder, path.toUri().getPath());
    }
  }

  public static void main(String[] arguments) throws Throwable {
    folder = arguments[1];
    new File(folder).mkdirs();
    Thread.currentThread().setContextClassLoader(Metastore.class.getClassLoader());
    HiveConf settings = new HiveConf();
    settings.setClassLoader(Metastore.class.getClassLoader());
    settings.setClass("fs.s3.impl", NoBucket.class, FileSystem.class);
    TxnDbUtil.prepDb(settings);
    HiveMetaStore.startMetaStore(Integer.parseInt(arguments[0]), ShimLoader.getHadoopThriftAuthBridge(), settings);
  }
}
