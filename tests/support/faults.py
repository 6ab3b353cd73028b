"""Creates a table in each kind of catalog, behind a proxy that can drop, delay or misreport its commits."""

import socket
import struct
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import quote

from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import load_file_io
from pyiceberg.serializers import FromInputFile, ToOutputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.update import update_table_metadata

from support import product
from support.metastores import GLUE_KEYS, action_of, glue_error, hive_faults
from support.proxy import HANG_UP, Proxy, accept_each, s3_error
from support.servers import HOST, POSTGRES_PASSWORD, unique
from support.tables import SCHEMA, Lake, append

QUICK_RETRIES = {f"commit.{kind}.min-wait-ms": "10" for kind in ("retry", "status-check")}


class Faults:
    """The faults that a proxy injects.

    `script` holds one function for each of the next commits. The function receives `deliver`, which sends the commit to
    the server, and returns the fault to inject. While `checks_fail` is set, requests that check the state of a commit
    fail.
    """

    def __init__(self):
        self.script = []
        self.commits = 0
        self.checks_fail = False
        # The proxies for Hive and PostgreSQL close each new connection until this time of the monotonic clock.
        self.refuses_until = 0

    def refuses_connections(self):
        return time.monotonic() < self.refuses_until

    def on_commit(self, deliver):
        """Returns an HTTP status to respond with, "lost" to send no response, or None to pass on the real response."""
        self.commits += 1
        if self.script:
            return self.script.pop(0)(deliver)
        deliver()


@contextmanager
def http_faults(upstream, faults, is_commit, is_check, error=s3_error):
    def intercept(request):
        if faults.checks_fail and is_check(request):
            return error(403, "AccessDenied")
        if is_commit(request):
            answers = []
            fault = faults.on_commit(lambda: answers.append(proxy.forward(request)))
            return answers[0] if fault is None else HANG_UP if fault == "lost" else error(fault, "Injected")

    with Proxy(upstream) as proxy:
        proxy.intercept = intercept
        yield proxy.url


def is_version_put(request):
    return request.method == "PUT" and request.path.endswith(".metadata.json")


def postgres_message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


@contextmanager
def postgres_faults(address, faults):
    """Runs a TCP proxy for PostgreSQL. The status 409 means that no row matched, and any other means a shutdown."""
    host, port = address.split("/")[0].split(":")
    listener = socket.create_server((HOST, 0))
    servers = []

    def relay(client):
        if faults.refuses_connections():
            return client.close()
        server = socket.create_connection((host, int(port)))
        held = []
        is_held = [False]
        answered = threading.Event()
        servers.append(server)

        def answers():
            with suppress(OSError):
                while data := server.recv(65536):
                    if not is_held[0]:
                        client.sendall(data)
                        continue
                    held.append(data)
                    if data[-6:-1] == b"Z\0\0\0\5":
                        answered.set()

        def deliver(data):
            server.sendall(data)
            assert answered.wait(30)

        threading.Thread(target=answers, daemon=True).start()
        with client, suppress(OSError):
            while (data := client.recv(65536)) and not faults.checks_fail:
                if b".metadata.json" not in data:
                    server.sendall(data)
                    continue
                is_held[0] = True
                fault = faults.on_commit(lambda data=data: deliver(data))
                answer = b"".join(held)
                if fault == 409:
                    answer = answer.replace(b"UPDATE 1", b"UPDATE 0")
                elif fault is not None:
                    fatal = postgres_message(b"E", b"SFATAL\0VFATAL\0C57P01\0Mterminating connection\0\0")
                    client.sendall(b"" if fault == "lost" else fatal)
                    break
                is_held[0] = False
                held.clear()
                answered.clear()
                client.sendall(answer)
            client.shutdown(socket.SHUT_RDWR)

    accept_each(listener, relay)
    with listener:
        yield f"{HOST}:{listener.getsockname()[1]}/postgres"
    # Server connections stay open after their clients have left, so that a commit can be delivered late. They are
    # closed here, because they would otherwise exhaust PostgreSQL's connection limit.
    for server in servers:
        with server, suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)


class HadoopLayout(NoopCatalog):
    """A PyIceberg catalog for one table on MinIO that has numbered metadata files, as in a Hadoop catalog."""

    def __init__(self, s3, root):
        super().__init__("hadoop", **s3.properties)
        self.s3 = s3
        self.root = root
        self.io = load_file_io(s3.properties, root)

    def version(self):
        names = (file.rsplit("/", 1)[1] for file in self.s3.files(f"{self.root}/metadata"))
        return max(
            (int(name[1:].split(".")[0]) for name in names if name.startswith("v") and name.endswith(".json")),
            default=0,
        )

    def publish(self, metadata):
        file = f"{self.root}/metadata/v{self.version() + 1}.metadata.json"
        ToOutputFile.table_metadata(metadata, self.io.new_output(file))
        return CommitTableResponse(metadata=metadata, metadata_location=file)

    def load_table(self, identifier):
        file = f"{self.root}/metadata/v{self.version()}.metadata.json"
        return Table(("db", "t"), FromInputFile.table_metadata(self.io.new_input(file)), file, self.io, self)

    def commit_table(self, table, requirements, updates):
        base = self.load_table(None)
        return self.publish(update_table_metadata(base.metadata, updates, metadata_location=base.metadata_location))


class TableUnderTest:
    """A table with three snapshots: an append, a delete of all rows, and another append."""

    def __init__(self, table, spec, secrets, s3, faults):
        self.table = table
        self.spec = spec
        self.secrets = secrets | s3.keys
        self.s3 = s3
        self.faults = faults
        self.identifier = ".".join(table.name())
        append(table, 0)
        table.delete("true")
        append(table, 1)

    def write(self, times=1):
        for _ in range(times):
            append(self.table.refresh(), 2)

    def set(self, properties):
        self.table.refresh().transaction().set_properties(properties).commit_transaction()

    def snapshots(self):
        return len(self.table.refresh().snapshots())

    def run(self, kind, task, *arguments):
        """Runs one task, and asserts that every snapshot is still readable afterwards, whatever the outcome."""
        before = self.s3.files(self.table.location())
        outcome = product.run_task(self.spec, self.identifier, task, *arguments, kind=kind, secrets=self.secrets)
        outcome.deleted = before - self.s3.files(self.table.location())
        self.faults.checks_fail = False
        for snapshot in self.table.refresh().snapshots():
            rows = self.table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().num_rows
            assert rows == int(snapshot.summary["total-records"])
        return outcome

    def expire(self):
        return self.run("expireSnapshots", {"olderThan": "0s", "allowShortRetention": True})

    def clean(self):
        return self.run("deleteOrphanFiles", {"olderThan": "0s", "allowShortRetention": True})

    def resolve(self, *arguments, **task):
        return self.run("resolveCommits", task, *arguments)


@contextmanager
def table_under_test(kind, s3, fixture, folder):
    faults = Faults()
    namespace = unique("n")
    root = f"s3://lake/{unique('w')}/db/t"
    storage = {"properties": s3.settings | {"s3.retry.num-retries": "1"}}

    def create(client):
        client.create_namespace(namespace)
        return client.create_table((namespace, "t"), SCHEMA, location=root, properties=QUICK_RETRIES)

    if kind == "rest":
        table = create(load_catalog("rest", uri=fixture("rest"), token="static-bearer", **s3.properties))
        with http_faults(fixture("rest"), faults, lambda request: request.method == "POST", lambda _: True) as url:
            yield TableUnderTest(table, storage | {"rest": {"uri": url}}, {"token": "static-bearer"}, s3, faults)
    elif kind == "glue":
        glue = fixture("glue")

        def error(status, kind):
            kinds = {409: "ConcurrentModificationException", 429: "ThrottlingException"}
            return glue_error(400, kinds[status]) if status in kinds else glue_error(status, kind)

        with http_faults(
            glue.url, faults, lambda request: action_of(request) == "UpdateTable", lambda _: True, error
        ) as url:
            storage["properties"] |= glue.settings | {"glue.endpoint": url}
            yield TableUnderTest(create(glue.catalog(s3)), storage | {"glue": {}}, GLUE_KEYS, s3, faults)
    elif kind.startswith("hive"):
        storage["properties"]["iceberg.engine.hive.lock-enabled"] = str(kind == "hive with locks")
        with hive_faults(fixture("hive"), faults) as uri:
            yield TableUnderTest(create(fixture("hive").catalog(s3)), storage | {"hive": {"uri": uri}}, {}, s3, faults)
    elif kind == "postgres":
        login = f"postgresql+psycopg2://lake:{quote(POSTGRES_PASSWORD, safe='')}@"
        table = create(load_catalog("default", uri=login + fixture("postgres"), **s3.properties))
        with postgres_faults(fixture("postgres"), faults) as address:
            spec = {"sql": {"uri": f"postgresql://lake@{address}?sslmode=disable"}}
            yield TableUnderTest(table, storage | spec, {"jdbc.password": POSTGRES_PASSWORD}, s3, faults)
            faults.checks_fail = True
        table.catalog.close()
    else:
        layout = HadoopLayout(s3, root)
        layout.publish(Lake(folder, s3).create(commits=0, location=root, properties=QUICK_RETRIES).metadata)

        with http_faults(s3.endpoint, faults, is_version_put, lambda request: request.method == "GET") as url:
            storage["properties"]["s3.endpoint"] = url
            spec = {"filesystem": {"warehouse": root.removesuffix("/db/t")}, "conditionalWriters": True}
            yield TableUnderTest(layout.load_table(None), storage | spec, {}, s3, faults)
