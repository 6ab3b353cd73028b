"""Starts a real Hive Metastore, and moto as an emulator for Glue and STS."""

import json
import logging
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import boto3
import pyspark
from hive_metastore import ThriftHiveMetastore
from hive_metastore.ttypes import MetaException
from pyiceberg.catalog import load_catalog
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.Thrift import TMessageType, TType
from thrift.transport.TSocket import TSocket
from thrift.transport.TTransport import TBufferedTransport, TMemoryBuffer, TTransportException

from support.proxy import Proxy, Request, accept_each
from support.servers import HOST, JARS, QUICK_JAVA, ROOT, free_port, serving

GLUE_KEYS = {"glue.access-key-id": "glue-user", "glue.secret-access-key": "glue-secret-key"}
ALTER = "alter_table_with_environment_context"
EXCEPTION_MESSAGES = {
    409: "The table has been modified",
    403: "Permission denied: user [lake] does not have [ALTER] privilege",
}


def glue_error(status, kind):
    return status, json.dumps({"__type": f"com.amazonaws.glue#{kind}", "Message": "injected"}).encode()


def action_of(request):
    return {name.lower(): value for name, value in request.headers.items()}.get("x-amz-target", "").removeprefix(
        "AWSGlue."
    )


class Glue:
    def __init__(self, url):
        self.url = url
        self.settings = {"glue.endpoint": url, "glue.region": "eu-west-1"}
        keys = dict(zip(("aws_access_key_id", "aws_secret_access_key"), GLUE_KEYS.values(), strict=True))
        self.client = boto3.client("glue", endpoint_url=url, region_name="eu-west-1", **keys)

    def catalog(self, s3):
        return load_catalog("glue", type="glue", **self.settings, **GLUE_KEYS, **s3.properties)


@contextmanager
def moto():
    """Starts moto behind a proxy that rejects a stale VersionId. Glue rejects it, but moto does not."""
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(HOST, port := free_port(), verbose=False)
    one_at_a_time = threading.Lock()

    def check_version(request):
        if action_of(request) != "UpdateTable":
            return None
        update = json.loads(request.body)
        body = json.dumps({"DatabaseName": update["DatabaseName"], "Name": update["TableInput"]["Name"]}).encode()
        headers = {name.lower(): value for name, value in request.headers.items() if name.lower() != "content-length"}
        with one_at_a_time:
            found = json.loads(
                proxy.forward(Request("POST", "/", headers | {"x-amz-target": "AWSGlue.GetTable"}, body))[1]
            )
            is_stale = update.get("VersionId") not in (None, found["Table"]["VersionId"])
            return glue_error(400, "ConcurrentModificationException") if is_stale else proxy.forward(request)

    server.start()
    with Proxy(f"http://{HOST}:{port}") as proxy:
        proxy.intercept = check_version
        yield Glue(proxy.url)
    server.stop()


class Hive:
    def __init__(self, port):
        self.port = port
        self.uri = f"thrift://{HOST}:{port}"

    def catalog(self, s3):
        return load_catalog("hive", uri=self.uri, **{"hive.hive2-compatible": "true"}, **s3.properties)

    @contextmanager
    def client(self):
        transport = TBufferedTransport(TSocket(HOST, self.port))
        transport.open()
        yield ThriftHiveMetastore.Client(TBinaryProtocol(transport))
        transport.close()


@contextmanager
def hive(folder):
    port = free_port()
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "derby.stream.error.file": folder / "derby.log",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": folder / "warehouse",
        "hive.metastore.server.min.threads": "4",
        "hive.metastore.disallow.incompatible.col.type.changes": "false",
    }
    options = [*QUICK_JAVA, "-Xmx512m", "--add-opens=java.base/java.net=ALL-UNNAMED"]
    options += [f"-D{key}={value}" for key, value in settings.items()]
    # Spark includes a complete metastore, but its version lacks the expected-parameter check, so newer jars come first.
    jars = f"{JARS}/hive/*:{Path(pyspark.__file__).parent}/jars/*"
    with serving(
        ["java", *options, "-cp", jars, ROOT / "hack/java/Metastore.java", str(port), folder / "bucket"], port, folder
    ):
        yield Hive(port)


def read_message(connection):
    """Reads one Thrift message, and returns it with its method name. It has no framing, so it must be parsed."""
    content = b""
    while more := connection.recv(1 << 16):
        content += more
        with suppress(EOFError, TTransportException):
            reader = TBinaryProtocol(TMemoryBuffer(content))
            method, _, _ = reader.readMessageBegin()
            reader.skip(TType.STRUCT)
            return content, method
    raise OSError("closed")


def exception_reply(text):
    writer = TBinaryProtocol(buffer := TMemoryBuffer())
    writer.writeMessageBegin(ALTER, TMessageType.REPLY, 0)
    getattr(ThriftHiveMetastore, f"{ALTER}_result")(o2=MetaException(text)).write(writer)
    return buffer.getvalue()


@contextmanager
def hive_faults(server, faults):
    """Runs a Thrift proxy that injects faults.

    A status that is not in EXCEPTION_MESSAGES is reported as a failure of the metastore's database. Responses to the
    methods in `faults.unanswered` are dropped, and `faults.edit_answer` may change the others.
    """
    listener = socket.create_server((HOST, 0))
    faults.methods = []
    faults.unanswered = []
    faults.edit_answer = lambda method, answer: answer

    def exchange(message):
        with socket.create_connection((HOST, server.port)) as upstream:
            upstream.sendall(message)
            return read_message(upstream)[0]

    def relay(client):
        with client, suppress(OSError):
            if faults.refuses_connections():
                return None
            message, method = read_message(client)
            answers = []
            faults.methods.append(method)
            if faults.checks_fail:
                return client.sendall(exception_reply("blind").replace(b"\x0c\0\2", b"\x0c\0\1"))
            if method not in (ALTER, "create_table"):
                answer = faults.edit_answer(method, exchange(message))
                return client.sendall(b"" if method in faults.unanswered else answer)
            fault = faults.on_commit(lambda: answers.append(exchange(message)))
            if fault != "lost":
                client.sendall(answers[0] if fault is None else exception_reply(EXCEPTION_MESSAGES.get(fault, "JDO")))

    accept_each(listener, relay)
    with listener:
        yield f"thrift://{HOST}:{listener.getsockname()[1]}"
