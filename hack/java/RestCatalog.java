import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.FilterHolder;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/**
 * RestCatalog HOST PORT KEY=VALUE...: runs Iceberg's own REST servlet over a JDBC catalog with these properties.
 *
 * <p>The servlet checks no credentials, so a filter does. It accepts the bearer token "static-bearer", and issues
 * tokens to any client with the secret "client-secret". Tokens for the client "brief" expire after one second.
 */
public class RestCatalog {
  private static final Map<String, Long> EXPIRIES = new ConcurrentHashMap<>(Map.of("static-bearer", Long.MAX_VALUE));

  public static void main(String[] arguments) throws Exception {
    Map<String, String> properties = new HashMap<>();
    for (int i = 2; i < arguments.length; i++) {
      String[] pair = arguments[i].split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    JdbcCatalog catalog = new JdbcCatalog();
    catalog.initialize("rest", properties);

    Filter guard = (request, response, chain) -> {
      if (admit((HttpServletRequest) request, (HttpServletResponse) response)) {
        chain.doFilter(request, response);
      }
    };
    ServletContextHandler context = new ServletContextHandler();
    context.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    context.addFilter(new FilterHolder(guard), "/*", EnumSet.of(DispatcherType.REQUEST));
    context.getServletHandler().setDecodeAmbiguousURIs(true);
    Server server = new Server(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])));
    // Nested namespaces are joined by %1F, which Jetty refuses by default.
    server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class).getHttpConfiguration()
        .setUriCompliance(UriCompliance.UNSAFE);
    server.setHandler(context);
    server.start();
    server.join();
  }

  private static boolean admit(HttpServletRequest request, HttpServletResponse response) throws IOException {
    long now = System.currentTimeMillis();
    if (!request.getRequestURI().equals("/v1/oauth/tokens")) {
      String token = String.valueOf(request.getHeader("Authorization")).replaceFirst("^Bearer ", "");
      // Some servers quote the token in their errors. The tests check that Lakewarden redacts it.
      return EXPIRIES.getOrDefault(token, 0L) > now || answer(response, 401,
          "{\"error\":{\"message\":\"Bad token " + token + "\",\"type\":\"NotAuthorizedException\",\"code\":401}}");
    }
    if (!"client_credentials".equals(request.getParameter("grant_type"))
        || !"client-secret".equals(request.getParameter("client_secret"))) {
      return answer(response, 401, "{\"error\":\"invalid_client\"}");
    }
    String token = UUID.randomUUID().toString();
    int seconds = "brief".equals(request.getParameter("client_id")) ? 1 : 3600;
    EXPIRIES.put(token, now + seconds * 1000L);
    return answer(response, 200,
        "{\"access_token\":\"" + token + "\",\"token_type\":\"bearer\",\"expires_in\":" + seconds + "}");
  }

  private static boolean answer(HttpServletResponse response, int status, String json) throws IOException {
    response.setStatus(status);
    response.setContentType("application/json");
    response.getWriter().write(json);
    return false;
  }
}
