"""Runs the guide to failing over a fleet, on two MinIO servers and two PostgreSQL catalogs.

`make cluster-drill` sets DRILL_TABLES to 20, and also lets Spark read the tables.
"""

import itertools
import os
import subprocess
import threading
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from pyiceberg.catalog import load_catalog

from support import manual, servers
from support.delta import Delta
from support.product import BINARY, catalog_with_secret, condition, resource
from support.proxy import HANG_UP, Proxy
from support.servers import eventually
from support.tables import SCHEMA, append, ids

TABLES = int(os.environ.get("DRILL_TABLES", "4"))
DELTA_NAMES = [f"d{number}" for number in range(TABLES // 2)]


class Site:
    """A bucket behind a proxy that can cut it off, and a SQL catalog."""

    def __init__(self, name, team, bucket, s3, proxy, postgres, spark):
        self.name = name
        self.team = team
        self.s3 = s3
        self.spark = spark
        self.warehouse = f"s3://{bucket}/{team.name}"
        self.catalog_name = f"{name}_{team.name.removeprefix('team-')}"
        uri = f"postgresql+psycopg2://lake:{quote(servers.POSTGRES_PASSWORD, safe='')}@{postgres}"
        self.catalog = load_catalog(self.catalog_name, uri=uri, warehouse=self.warehouse, **s3.properties)
        self.spec = {
            "sql": {"uri": f"postgresql://lake@{postgres}?sslmode=disable", "catalogName": self.catalog_name},
            "properties": s3.settings | {"s3.endpoint": proxy.url},
            "discovery": {"labels": {"site": name}},
        }
        if spark:
            jdbc = {"type": "jdbc", "uri": f"jdbc:postgresql://{postgres}", "warehouse": self.warehouse}
            jdbc |= {"jdbc.user": "lake", "jdbc.password": servers.POSTGRES_PASSWORD, "io-impl": servers.S3_IO}
            servers.add_catalog(spark, self.catalog_name, s3.properties | jdbc)

    def connect(self):
        secrets = self.s3.keys | {"jdbc.password": servers.POSTGRES_PASSWORD}
        self.team.apply(*catalog_with_secret(self.name, self.spec, secrets, self.name))

    def delta(self, name):
        return Delta(f"{self.warehouse}/delta/{name}", self.s3)

    def describe_delta_tables(self):
        for name in DELTA_NAMES:
            spec = {"catalogRef": {"name": self.name}, "location": self.delta(name).root, "format": "Delta"}
            self.team.apply(resource("Table", f"{self.name}-{name}", spec, labels={"site": self.name}))

    def names(self):
        return sorted([*DELTA_NAMES, *(name for _, name in self.catalog.list_tables("db"))])

    def write(self, name, id):
        self.delta(name).write(id) if name in DELTA_NAMES else append(self.catalog.load_table(f"db.{name}"), id)

    def read(self, name):
        return self.delta(name).ids() if name in DELTA_NAMES else ids(self.catalog.load_table(f"db.{name}"))

    def read_with_spark(self, name):
        if name not in DELTA_NAMES:
            return sorted(id for (id,) in self.spark.sql(f"SELECT id FROM {self.catalog_name}.db.{name}").collect())
        session = servers.delta_session(self.spark)
        servers.use_s3a(session, self.s3)
        session._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()
        return sorted(id for (id,) in session.sql(f"SELECT id FROM delta.`{self.delta(name).root}`").collect())

    def rows(self):
        rows = {name: self.read(name) for name in self.names()}
        assert not self.spark or rows == {name: self.read_with_spark(name) for name in rows}
        return rows

    def wait_for_tables(self, predicate):
        """Surveys the site, and waits until it has a ready Table for each table, for which `predicate` holds."""

        def check():
            tables = self.team.all("lwtable", f"site={self.name}")
            ready = [table for table in tables if condition(table, "Ready").get("status") == "True"]
            return len(ready) == TABLES and all(predicate(table["status"]) for table in ready)

        self.team.request(f"lwcatalog/{self.name}", servers.unique("r"))
        eventually(check)


@contextmanager
def writing(site, first_id):
    """Commits to the site's tables in turn."""
    stop = threading.Event()

    def write():
        for id, name in enumerate(itertools.cycle(site.names()), first_id):
            site.write(name, id)
            if stop.wait(0.5):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


@pytest.fixture
def step(team, tmp_path):
    """Returns a function that runs the commands of a numbered step of the guide, and returns their output."""
    (tmp_path / "kubectl-lakewarden").symlink_to(BINARY)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "NAMESPACE": team.name}

    def run(number, code=0, answer="yes", **variables):
        (commands,) = manual.code_blocks(manual.numbered_steps("guides/fleet-failover.md")[number - 1], "sh")
        options = {"input": f"{answer}\n", "capture_output": True, "text": True, "timeout": 600}
        done = subprocess.run(["bash", "-ec", commands], env=environment | variables, **options)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def is_replica(status):
    return "replicaOf" in status and not status["replicaOf"].get("promoted")


def test_a_fleet_fails_over_and_back(request, team, step, s3, other_s3, postgres):
    spark = request.getfixturevalue("spark") if "DRILL_TABLES" in os.environ else None
    other_s3.client.create_bucket(Bucket="lake-dr")
    with Proxy(s3.endpoint) as to_east, Proxy(other_s3.endpoint) as to_west:
        east = Site("east", team, "lake", s3, to_east, postgres, spark)
        west = Site("west", team, "lake-dr", other_s3, to_west, postgres, spark)
        east.catalog.create_namespace("db")
        for number in range(TABLES // 2):
            east.catalog.create_table(f"db.i{number}", SCHEMA)
        for name in east.names():
            east.write(name, 0)
        east.connect()
        west.connect()
        east.describe_delta_tables()
        east.wait_for_tables(lambda status: True)

        with writing(east, 1000):
            step(1)
        source_rows = east.rows()
        assert all(rows and rows == source_rows[name][: len(rows)] for name, rows in west.rows().items())

        east.catalog.rename_table("db.i0", "db.renamed")
        old_table = next(table for table in team.all("lwtable") if table["spec"].get("identifier") == "db.i0")
        team.kubectl("delete", "lwtable", old_table["metadata"]["name"])
        east.wait_for_tables(lambda status: True)
        step(1)
        replicated = west.rows()
        assert replicated == east.rows() and "renamed" in replicated and "i0" not in replicated
        west.describe_delta_tables()
        west.wait_for_tables(is_replica)

        for name in "d1", "i1":
            east.write(name, 666)
        east.wait_for_tables(lambda status: True)
        eventually(lambda: [line.split()[0] for line in step(2).splitlines()[1:]].count("Behind") == 2)
        assert step(2).count("Current") == TABLES - 2

        to_east.intercept = lambda request: HANG_UP
        assert "nothing was promoted" in step(3, code=1, answer="no")
        assert "LAST SOURCE COMMIT" in step(3)
        west.wait_for_tables(lambda status: status["replicaOf"].get("promoted"))
        assert "Already promoted" in step(3)
        for name in west.names():
            west.write(name, 2000)
        assert west.rows() == {name: [*rows, 2000] for name, rows in replicated.items()}

        to_east.intercept = lambda request: None
        east.wait_for_tables(lambda status: True)
        assert "that the source lacks" in step(4, code=1)
        assert [name for name, rows in east.rows().items() if 666 in rows] == ["d1", "i1"]
        by_identifier = {table["spec"].get("identifier"): table for table in team.all("lwtable", "site=east")}
        step(5, code=1, TABLE="east-d1")
        step(5, TABLE=by_identifier["db.i1"]["metadata"]["name"])
        assert east.rows() == west.rows()

        for name in west.names():
            west.write(name, 3000)
        east.wait_for_tables(is_replica)
        step(6)
        for name in east.names():
            east.write(name, 4000)
        assert east.rows() == {name: [*rows, 2000, 3000, 4000] for name, rows in replicated.items()}
