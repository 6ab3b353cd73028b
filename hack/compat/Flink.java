import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;

/**
 * Flink HOST SQL_PORT REST_PORT: runs a Flink cluster in one process, with Flink's REST API on REST_PORT.
 *
 * <p>SQL_PORT takes a {@link Script} as JSON. It responds with the rows of the last statement, or with the id of the
 * job if that statement starts a streaming job.
 */
public class Flink {
  public record Script(Map<String, String> settings, List<String> statements) {}

  private static final ObjectMapper JSON = new ObjectMapper();
  private static final Configuration CLUSTER = new Configuration();

  public static void main(String[] arguments) throws Exception {
    for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host",
        "taskmanager.host")) {
      CLUSTER.setString(key, arguments[0]);
    }
    CLUSTER.setString("rest.port", arguments[2]);
    CLUSTER.setString("execution.target", "remote");
    CLUSTER.setString("parallelism.default", "1");
    CLUSTER.setString("restart-strategy.type", "none");
    CLUSTER.setString("metrics.fetcher.update-interval", "100ms");
    CLUSTER.setString("web.refresh-interval", "100ms");
    new MiniCluster(new MiniClusterConfiguration.Builder().setConfiguration(CLUSTER).setNumSlotsPerTaskManager(4).build())
        .start();

    HttpServer server = HttpServer.create(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])), 0);
    server.createContext("/", Flink::handle);
    server.start();
  }

  private static void handle(HttpExchange exchange) throws IOException {
    int status = 200;
    String answer;
    try {
      answer = JSON.writeValueAsString(run(JSON.readValue(exchange.getRequestBody(), Script.class)));
    } catch (Throwable error) {
      StringWriter trace = new StringWriter();
      error.printStackTrace(new PrintWriter(trace));
      status = 500;
      answer = trace.toString();
    }
    exchange.sendResponseHeaders(status, 0);
    exchange.getResponseBody().write(answer.getBytes(StandardCharsets.UTF_8));
    exchange.close();
  }

  private static Object run(Script script) throws Exception {
    Configuration settings = new Configuration(CLUSTER);
    script.settings().forEach(settings::setString);
    TableEnvironment tables = TableEnvironment.create(settings);
    TableResult result = null;
    for (String statement : script.statements()) {
      result = tables.executeSql(statement);
    }
    if ("streaming".equals(script.settings().get("execution.runtime-mode"))) {
      return result.getJobClient().orElseThrow().getJobID().toString();
    }
    List<Object[]> rows = new ArrayList<>();
    result.collect().forEachRemaining(row -> rows.add(IntStream.range(0, row.getArity()).mapToObj(row::getField).toArray()));
    return rows;
  }
}
