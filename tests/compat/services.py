"""Starts the servers and engines that `hack/tools.sh compat` installs. All of them keep tables on the local disk."""

import json
import os
import subprocess
import urllib.request
from contextlib import contextmanager
from urllib.error import HTTPError

from support.metastores import Hive
from support.servers import HOST, JARS, POSTGRES_PASSWORD, QUICK_JAVA, ROOT, TOOLS, eventually, free_port, serving

INSTALLED = TOOLS / "compat"
TOKEN = "static-bearer"
HIVE_SCHEMA_TOOLS = {
    "hive3": "org.apache.hadoop.hive.metastore.tools.MetastoreSchemaTool",
    "hive4": "org.apache.hadoop.hive.metastore.tools.schematool.MetastoreSchemaTool",
}


def call(url, body=None, method=None, headers=None):
    """Sends text or JSON, and returns the JSON of the response. An HTTP error fails an assertion with its body."""
    if isinstance(body, dict):
        body = json.dumps(body)
    headers = {"Content-Type": "application/json"} | (headers or {})
    request = urllib.request.Request(url, body and body.encode(), headers, method=method)
    try:
        with urllib.request.urlopen(request, timeout=180) as response:
            return json.load(response)
    except HTTPError as error:
        raise AssertionError(f"{url} returned HTTP {error.code}: {error.read().decode()}") from None


def write_properties(path, properties):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))


def opens(*packages):
    return [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in packages]


@contextmanager
def hive(name, folder, postgres=None):
    """Starts the standalone metastore `hive3` or `hive4`. Its database is Derby, unless `postgres` gives an address."""
    home = INSTALLED / name
    port = free_port()
    settings = {
        "javax.jdo.option.ConnectionURL": f"jdbc:derby:{folder}/metastore;create=true",
        "metastore.warehouse.dir": f"file://{folder}/warehouse",
        # Hive 3 ignores this setting, and listens on every address.
        "metastore.thrift.bind.host": HOST,
        "metastore.server.min.threads": "4",
        # The defaults of these two name classes that the standalone distribution lacks.
        "metastore.task.threads.always": "org.apache.hadoop.hive.metastore.events.EventCleanerTask",
        "metastore.expression.proxy": "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy",
    }
    if postgres:
        settings["javax.jdo.option.ConnectionURL"] = f"jdbc:postgresql://{postgres}"
        settings["javax.jdo.option.ConnectionDriverName"] = "org.postgresql.Driver"
        settings["javax.jdo.option.ConnectionUserName"] = "lake"
        settings["javax.jdo.option.ConnectionPassword"] = POSTGRES_PASSWORD
    entries = "".join(
        f"<property><name>{key}</name><value>{value}</value></property>" for key, value in settings.items()
    )
    (folder / "metastore-site.xml").write_text(f"<configuration>{entries}</configuration>")
    java = ["java", *QUICK_JAVA, "-Xmx512m", *opens("java.net"), "-Dderby.system.durability=test"]
    java += ["-cp", f"{folder}:{home}/lib/*:{home}/*:{JARS}/server/postgresql.jar"]
    env = {"METASTORE_HOME": str(home)}
    create = [*java, HIVE_SCHEMA_TOOLS[name], "-dbType", "postgres" if postgres else "derby", "-initSchema"]
    created = subprocess.run(create, cwd=folder, env=os.environ | env, capture_output=True, text=True)
    assert created.returncode == 0, created.stdout + created.stderr
    with serving([*java, "org.apache.hadoop.hive.metastore.HiveMetaStore", "-p", str(port)], port, folder, env, folder):
        yield Hive(port)


@contextmanager
def unity(folder, tables_root):
    """Starts Unity Catalog with one catalog, named lake, and yields its address. It listens on every address."""
    port = free_port()
    server = {"server.env": "dev", "server.authorization": "disable", "server.iceberg-table.enabled": "true"}
    server["server.external-local-roots"] = f"file://{tables_root}"
    write_properties(folder / "etc/conf/server.properties", server)
    database = {"hibernate.connection.driver_class": "org.h2.Driver"}
    database["hibernate.connection.url"] = "jdbc:h2:mem:catalog;DB_CLOSE_DELAY=-1"
    write_properties(folder / "etc/conf/hibernate.properties", database)
    command = ["java", *QUICK_JAVA, "-Xmx512m", "-cp", f"{INSTALLED}/unity/*"]
    command += ["io.unitycatalog.server.UnityCatalogServer", "--port", str(port)]
    with serving(command, port, folder, cwd=folder):
        url = f"http://{HOST}:{port}"
        call(f"{url}/api/2.1/unity-catalog/catalogs", {"name": "lake"})
        yield url


class Trino:
    """Its default catalog is the Iceberg REST catalog."""

    def __init__(self, url):
        self.url = url

    def sql(self, statement):
        headers = {"X-Trino-User": "test", "X-Trino-Catalog": "iceberg", "Content-Type": "text/plain"}
        page = call(f"{self.url}/v1/statement", statement, headers=headers)
        rows = []
        while True:
            assert "error" not in page, f"{statement}: {page['error']['message']}"
            rows += page.get("data", [])
            if "nextUri" not in page:
                return rows
            page = call(page["nextUri"], headers=headers)


@contextmanager
def trino(folder, rest_uri):
    home = INSTALLED / "trino"
    port = free_port()
    url = f"http://{HOST}:{port}"
    config = {
        "node.environment": "test",
        "node.bind-ip": HOST,
        "node.internal-address": HOST,
        "http-server.http.port": port,
        "http-server.log.enabled": "false",
        "discovery.uri": url,
        "plugin.dir": home / "connectors",
        "web-ui.enabled": "false",
        "task.concurrency": 1,
    }
    iceberg = {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "rest",
        "iceberg.rest-catalog.uri": rest_uri,
        "iceberg.rest-catalog.security": "OAUTH2",
        "iceberg.rest-catalog.oauth2.token": TOKEN,
        "iceberg.rest-catalog.oauth2.token-refresh-enabled": "false",
        "fs.native-local.enabled": "true",
        "local.location": "/",
        # With the cache, Trino could read a manifest that a task has wrongly deleted.
        "iceberg.metadata-cache.enabled": "false",
    }
    write_properties(folder / "etc/config.properties", config)
    write_properties(folder / "etc/catalog/iceberg.properties", iceberg)
    command = [home / "java/bin/java", *QUICK_JAVA, "-Xmx2g", "-XX:ReservedCodeCacheSize=256m"]
    command += ["-Djdk.attach.allowAttachSelf=true", "-Dconfig=etc/config.properties"]
    command += ["-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"]
    with serving(command, port, folder, cwd=folder):
        server = Trino(url)
        eventually(lambda: server.sql("SHOW SCHEMAS"))
        yield server


class Flink:
    """Its default catalog is the Iceberg REST catalog at `catalog_uri`."""

    def __init__(self, sql_url, rest_url, catalog_uri):
        self.sql_url = sql_url
        self.rest_url = rest_url
        self.catalog_uri = catalog_uri

    def script(self, settings, *statements, catalog_uri=None):
        catalog = f"'type'='iceberg', 'catalog-type'='rest', 'uri'='{catalog_uri or self.catalog_uri}'"
        setup = [f"CREATE CATALOG lake WITH ({catalog}, 'token'='{TOKEN}')", "USE CATALOG lake"]
        return call(self.sql_url, {"settings": settings, "statements": [*setup, *statements]})

    def sql(self, statement):
        settings = {"execution.runtime-mode": "batch", "table.dml-sync": "true"}
        settings["table.exec.iceberg.infer-source-parallelism"] = "false"
        return self.script(settings, statement)


@contextmanager
def flink(folder, rest_uri):
    home = INSTALLED / "flink"
    sql_port = free_port()
    rest_port = free_port()
    command = ["java", *QUICK_JAVA, "-Xmx1g", "-XX:ReservedCodeCacheSize=256m", f"-Djava.io.tmpdir={folder}"]
    command += opens("java.lang", "java.net", "java.nio", "java.time", "java.util", "java.util.concurrent.atomic")
    command += ["-cp", f"{home}/distribution/pyflink/lib/*:{home}/*", ROOT / "hack/compat/Flink.java"]
    with serving([*command, HOST, str(sql_port), str(rest_port)], sql_port, folder):
        yield Flink(f"http://{HOST}:{sql_port}", f"http://{HOST}:{rest_port}", rest_uri)
