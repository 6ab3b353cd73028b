"""Starts real instances of MinIO, PostgreSQL, Iceberg's Java REST catalog and Spark."""

import json
import os
import signal
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import boto3
from botocore.config import Config

ROOT = Path(__file__).parents[2]
TOOLS = Path(os.environ["LAKEWARDEN_TOOLS"])
JARS = TOOLS / "jars"
# In the test cluster's network, pods connect to these servers through the node's address.
HOST = os.environ.get("LAKEWARDEN_NODE_IP", "127.0.0.1")
ACCESS_KEY = "lakewarden"
SECRET_KEY = "minio-secret-key"
KMS_KEY = "lake-key"
POSTGRES_PASSWORD = "p@ss/word"
# On two cores, the optimising JIT compiler costs more time than it saves during a test run.
QUICK_JAVA = [
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
]
LONG_AGO = "2024-01-01T00:00:00Z"
S3_IO = "org.apache.iceberg.aws.s3.S3FileIO"


def eventually(check, timeout=90):
    """Calls `check` until it returns a true value, and returns that value.

    Failed assertions and OSErrors are retried until the timeout.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            assert value, "The condition was not met before the timeout."
            return value
        except (AssertionError, OSError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, folder, env=None, cwd=None):
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | (env or {}), cwd=cwd)
    try:

        def listens():
            if process.poll() is not None:
                raise RuntimeError(log.read_text())
            with socket.create_connection((HOST, port)):
                return True

        eventually(listens)
        yield
    finally:
        # On SIGTERM, PostgreSQL would wait for every idle client.
        process.send_signal(signal.SIGINT if "postgres" in command else signal.SIGTERM)
        process.wait()


class Minio:
    def __init__(self, port, user, password):
        self.endpoint = f"http://{HOST}:{port}"
        self.keys = {"s3.access-key-id": user, "s3.secret-access-key": password}
        self.settings = {"s3.endpoint": self.endpoint, "s3.path-style-access": "true", "client.region": "us-east-1"}
        self.properties = self.settings | self.keys
        self.client = self.boto("s3")
        self.backdating = self.boto("s3")
        # MinIO's replication header is the only way to give an object a modification time in the past.
        self.backdating.meta.events.register(
            "before-sign.s3.PutObject",
            lambda request, **_: request.headers.add_header("x-minio-source-mtime", LONG_AGO),
        )
        self.client.create_bucket(Bucket="lake")

    def boto(self, service):
        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            aws_access_key_id=self.keys["s3.access-key-id"],
            aws_secret_access_key=self.keys["s3.secret-access-key"],
            region_name="us-east-1",
            config=Config(max_pool_connections=16),
        )

    def keys_allowing(self, *actions):
        statement = {"Effect": "Allow", "Action": actions, "Resource": ["arn:aws:s3:::*"]}
        policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
        role = self.boto("sts").assume_role(RoleArn="arn:xxx:xxx:xxx:xxxx", RoleSessionName="test", Policy=policy)
        keys = role["Credentials"]
        return {
            "s3.access-key-id": keys["AccessKeyId"],
            "s3.secret-access-key": keys["SecretAccessKey"],
            "s3.session-token": keys["SessionToken"],
        }

    def put(self, location, body=b"orphan", old=True):
        (self.backdating if old else self.client).put_object(Bucket="lake", Key=key_of(location), Body=body)
        return location

    def read(self, location):
        return self.client.get_object(Bucket=location.split("/")[2], Key=key_of(location))["Body"].read()

    def files(self, location, include_state=False):
        """Lists the files below `location`. Lakewarden's state is left out unless `include_state` is set."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket="lake", Prefix=key_of(location) + "/")
        keys = (found["Key"] for page in pages for found in page.get("Contents", []))
        return {f"s3://lake/{key}" for key in keys if include_state or "/_lakewarden/" not in key}

    def backdate(self, location, include_state=False):
        for file in self.files(location, include_state):
            self.put(file, self.read(file))


def key_of(location):
    return location.split("/", 3)[3]


def unique(prefix):
    return f"{prefix}{uuid.uuid4().hex[:8]}"


@contextmanager
def minio(folder, user=ACCESS_KEY, password=SECRET_KEY):
    port = free_port()
    env = {"MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": password, "MINIO_BROWSER": "off"}
    env["MINIO_KMS_SECRET_KEY"] = f"{KMS_KEY}:{'A' * 43}="
    command = ["minio", "server", "--address", f"{HOST}:{port}", "--certs-dir", folder / "certs", folder / "data"]
    with serving(command, port, folder, env):
        yield Minio(port, user, password)


@contextmanager
def postgres(folder):
    """Starts PostgreSQL, and yields the address of the database `postgres`. Its user is `lake`."""
    port = free_port()
    # PostgreSQL refuses to run as root.
    as_user = ["unshare", "--map-user=nobody"] if os.geteuid() == 0 else []
    (folder / "password").write_text(POSTGRES_PASSWORD)
    init = ["initdb", "-D", folder / "data", "-U", "lake", "-A", "scram-sha-256", "--pwfile", folder / "password", "-N"]
    subprocess.run(as_user + init, check=True, capture_output=True)
    # Connections from pods do not come from the loopback address.
    (folder / "data/pg_hba.conf").write_text("host all all all scram-sha-256\n")
    with serving([*as_user, "postgres", "-D", folder / "data", "-h", HOST, "-p", str(port), "-k", ""], port, folder):
        eventually(lambda: "ready to accept" in (folder / "server.log").read_text())
        yield f"{HOST}:{port}/postgres"


@contextmanager
def java_rest_server(folder, jars, properties):
    port = free_port()
    properties = properties | {"uri": f"jdbc:sqlite:{folder}/catalog.db", "jdbc.schema-version": "V1"}
    command = ["java", *QUICK_JAVA, "-Xmx512m", "-cp", jars, ROOT / "hack/java/RestCatalog.java", HOST, str(port)]
    with serving(command + [f"{key}={value}" for key, value in properties.items()], port, folder):
        yield f"http://{HOST}:{port}"


def rest_catalog(folder, s3):
    properties = s3.properties | {"warehouse": "s3://lake/rest", "io-impl": S3_IO}
    return java_rest_server(folder, f"{JARS}/server/*", properties)


def older_rest_catalog(folder):
    """Starts the REST server of Iceberg 1.10.1, for tables on the local disk."""
    libraries = [str(jar) for jar in sorted(JARS.glob("server/*.jar")) if not jar.name.startswith("iceberg-")]
    jars = ":".join([f"{TOOLS}/older-rest/*", *libraries])
    return java_rest_server(folder, jars, {"warehouse": f"file://{folder}/warehouse"})


@contextmanager
def spark(folder):
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    jars = ["iceberg-spark-runtime", "server/iceberg-aws-bundle", "server/sqlite-jdbc", "server/postgresql"]
    jars += ["delta-spark_2.12", "delta-storage"]
    jars += ["s3a/hadoop-aws", "s3a/aws-java-sdk-core", "s3a/aws-java-sdk-s3", "s3a/aws-java-sdk-dynamodb"]
    settings = {
        "spark.master": "local[2]",
        "spark.driver.extraJavaOptions": " ".join([*QUICK_JAVA, "-XX:ReservedCodeCacheSize=256m", "-Xms1g"]),
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraClassPath": ":".join(f"{JARS}/{jar}.jar" for jar in jars),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.shuffle.partitions": "2",
        # On small tables, generating code takes longer than the queries do.
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": str(folder),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    session = SparkSession.builder.config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    try:
        yield session
    finally:
        session.stop()


def delta_session(session):
    """Returns a session with Delta's extensions instead of Iceberg's. With both loaded, UPDATE statements fail."""
    settings = session.sparkContext._jsc.sc().conf()
    key = "spark.sql.extensions"
    usual = settings.get(key)
    settings.set(key, "io.delta.sql.DeltaSparkSessionExtension")
    in_java = session._jvm.SparkSession(session.sparkContext._jsc.sc())
    settings.set(key, usual)
    for key, value in {
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": "1",
    }.items():
        in_java.conf().set(key, value)
    return type(session)(session.sparkContext, in_java)


def add_catalog(session, name, properties):
    session.conf.set(f"spark.sql.catalog.{name}", "org.apache.iceberg.spark.SparkCatalog")
    for key, value in (properties | {"cache-enabled": "false"}).items():
        session.conf.set(f"spark.sql.catalog.{name}.{key}", value)
    return name


def add_rest_catalog(session, uri, s3):
    properties = {"type": "rest", "uri": uri, "credential": "spark:client-secret"}
    return add_catalog(session, "rest", s3.properties | properties | {"io-impl": S3_IO})


def use_s3a(session, s3):
    """Configures the S3A file system of all sessions to use MinIO with static keys."""
    settings = {
        "endpoint": s3.endpoint,
        "endpoint.region": "us-east-1",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": s3.keys["s3.access-key-id"],
        "secret.key": s3.keys["s3.secret-access-key"],
    }
    hadoop = session.sparkContext._jsc.hadoopConfiguration()
    hadoop.set("fs.s3.impl", "org.apache.hadoop.fs.s3a.S3AFileSystem")
    for key, value in settings.items():
        hadoop.set(f"fs.s3a.{key}", value)


def rows_by_snapshot(session, table):
    snapshots = session.sql(f"SELECT snapshot_id FROM {table}.snapshots").collect()
    read = "SELECT * FROM {} VERSION AS OF {}"
    return {id: sorted(map(repr, session.sql(read.format(table, id)).collect())) for (id,) in snapshots}
