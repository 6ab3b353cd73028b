"""Discovers tables in each kind of catalog, through `status` and `run` with a Catalog that sets `discovery`."""

import json
import re
import sqlite3
from urllib.parse import quote, unquote

import pytest
import yaml
from pyiceberg.catalog import load_catalog

from support import faults, product
from support.delta import Delta
from support.metastores import GLUE_KEYS, action_of, glue_error, hive_faults
from support.proxy import Proxy, s3_error
from support.servers import POSTGRES_PASSWORD, unique
from support.tables import SCHEMA, Lake

TOKEN = {"token": "static-bearer"}
LONG = "l" * 120
ODD = {"v1.0": "`v1.0`", "Orders": "Orders", "注文": "注文", "a b&c+d": "a b&c+d", LONG: LONG}
pytestmark = pytest.mark.usefixtures("invalid_credentials")


class Site:
    """Two namespaces for one test, in a catalog that other tests may share."""

    def __init__(self, kind, s3, fixture, folder):
        self.kind = kind
        self.s3 = s3
        self.folder = folder
        self.root = f"s3://lake/{unique('w')}"
        self.namespace = unique("n")
        self.other_namespace = f"{self.namespace}_2"
        self.keys = dict(s3.keys)
        self.settings = dict(s3.settings)
        if kind == "filesystem":
            self.spec = {"filesystem": {"warehouse": self.root}}
            self.writer = Lake(folder, s3)
        elif kind == "rest":
            self.spec = {"rest": {"uri": fixture("rest")}}
            self.keys = s3.keys | TOKEN
            self.client = load_catalog("rest", uri=fixture("rest"), **TOKEN, **s3.properties)
        elif kind in ("glue", "hive"):
            self.server = fixture(kind)
            self.client = self.server.catalog(s3)
            self.spec = {kind: {"uri": self.server.uri} if kind == "hive" else {}}
            if kind == "glue":
                self.keys = s3.keys | GLUE_KEYS
                self.settings = s3.settings | self.server.settings
        else:
            uri = f"sqlite:///{folder}/catalog.db"
            if kind == "postgres":
                uri = f"postgresql+psycopg2://lake:{quote(POSTGRES_PASSWORD, safe='')}@{fixture('postgres')}"
            self.spec = {"sql": {"uri": uri}}
            self.client = load_catalog("default", uri=uri, **s3.properties)

    def iceberg(self, *levels):
        if self.kind == "filesystem":
            location = "/".join((self.root, *levels))
            table = self.writer.create(unique("t"), commits=0, location=f"{self.root}-first/{unique('t')}")
            metadata = json.loads(self.s3.read(table.metadata_location)) | {"location": location}
            self.s3.put(f"{location}/metadata/v1.metadata.json", json.dumps(metadata).encode())
            return location
        for depth in range(1, len(levels)):
            self.client.create_namespace_if_not_exists(levels[:depth])
        return self.client.create_table(levels, SCHEMA, location=f"{self.root}/{unique('t')}").location()

    def entry(self, name, parameters, location, kind="EXTERNAL_TABLE"):
        """Creates a metastore entry in the namespace that holds the table `orders`."""
        if self.kind == "glue":
            storage = {"StorageDescriptor": {"Location": location}, "TableType": kind}
            entry = {"Name": name, "Parameters": parameters} | storage
            return self.server.client.create_table(DatabaseName=self.namespace, TableInput=entry)
        with self.server.client() as thrift:
            entry = thrift.get_table(self.namespace, "orders")
            entry.tableName = name
            entry.tableType = kind
            entry.sd.location = location
            entry.parameters = parameters | {"EXTERNAL": "TRUE"}
            thrift.create_table(entry)

    def command(self, command, *resources, **discovery):
        discovery = {"include": [f"{self.namespace}*"]} | discovery
        spec = self.spec | {"properties": self.settings, "discovery": discovery}
        manifests = yaml.safe_dump_all([*product.catalog_with_secret("lake", spec, self.keys, "keys"), *resources])
        done = product.lakewarden(command, "-f", "-", "-o", "json", stdin=manifests)
        assert done.stdout, done.stderr
        return done, json.loads(done.stdout)["items"]

    def tables(self, *resources, **discovery):
        """Asserts that every discovered Table is ready, and returns them by identifier or location."""
        done, tables = self.command("status", *resources, **discovery)
        assert done.returncode == 0, done.stderr
        for table in tables:
            assert product.condition(table, "Ready")["status"] == "True", table
        found = {table["spec"].get("identifier") or table["spec"]["location"]: table for table in tables}
        assert len(found) == len(tables)
        return found

    def assert_listing_fails(self, why):
        """Asserts that the listing fails with this text, and returns the identifiers that were still found."""
        done, tables = self.command("status")
        assert done.returncode == 1 and "not every table could be listed" in done.stderr and why in done.stderr
        return {table["spec"]["identifier"] for table in tables}


@pytest.fixture(params=["filesystem", "sqlite", "postgres", "rest", "glue", "hive"])
def site(request, s3, tmp_path):
    site = Site(request.param, s3, request.getfixturevalue, tmp_path)
    site.orders = site.iceberg(site.namespace, "orders")
    site.iceberg(site.other_namespace, "people")
    site.default_tables = {f"{site.namespace}.orders", f"{site.other_namespace}.people"}
    yield site
    if request.param == "postgres":
        site.client.close()


def only(*kinds):
    return pytest.mark.parametrize("site", kinds, indirect=True)


def declared(name, **spec):
    return product.resource("Table", name, {"catalogRef": {"name": "lake"}} | spec)


def test_any_table_is_found_and_has_a_valid_and_stable_name(site):
    odd = {LONG: LONG} if site.kind in ("glue", "hive") else ODD
    for name in odd:
        site.iceberg(site.namespace, name)
    expected = site.default_tables | {f"{site.namespace}.{spelled}" for spelled in odd.values()}
    if site.kind not in ("glue", "hive"):
        site.iceberg(site.namespace, "eu", "west", "orders")
        expected.add(f"{site.namespace}.eu.west.orders")

    names = {identifier: table["metadata"]["name"] for identifier, table in site.tables().items()}
    assert set(names) == expected and len(set(names.values())) == len(names)
    assert all(re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in names.values())

    fewer = site.tables(include=[f"{site.namespace}.*"], exclude=["*.ll*", "*.eu.*"])
    assert set(fewer) == expected - {
        f"{site.other_namespace}.people",
        f"{site.namespace}.{LONG}",
        f"{site.namespace}.eu.west.orders",
    }
    assert all(table["metadata"]["name"] == names[identifier] for identifier, table in fewer.items())


def test_a_policy_runs_on_discovered_tables_and_a_declared_table_replaces_its_duplicate(site, s3):
    people = site.tables()[f"{site.other_namespace}.people"]["status"]["location"]
    orphans = [s3.put(f"{location}/data/orphan") for location in (site.orders, people)]
    gold = {"tier": "gold"}
    policy = {"tableSelector": {"matchLabels": gold}, "tasks": [{"deleteOrphanFiles": {}}]}
    exempt = declared("exempt", identifier=f"{site.namespace}.`orders`")

    done, runs = site.command("run", exempt, product.resource("MaintenancePolicy", "p", policy), labels=gold)

    assert (done.returncode, len(runs)) == (0, 1), done.stderr
    assert [orphan in s3.files(site.root) for orphan in orphans] == [True, False]


@only("filesystem", "hive")
def test_a_duplicate_table_is_recognised_by_its_location_or_its_name_in_another_case(site):
    field, value = (
        ("location", site.orders) if site.kind == "filesystem" else ("identifier", f"{site.namespace}.ORDERS")
    )
    assert set(site.tables(declared("own", **{field: value}))) == {value, f"{site.other_namespace}.people"}


@only("glue", "hive")
def test_a_metastores_delta_tables_are_found_and_its_views_and_other_tables_are_not(site, s3):
    root = Delta(f"{site.root}/d", s3).write(1).root
    site.entry("by_spark", {"spark.sql.sources.provider": "delta"}, root)
    site.entry("uniform", {"spark.sql.sources.provider": "DELTA", "table_type": "ICEBERG"}, root)
    site.entry("iceberg_view", {"table_type": "ICEBERG-VIEW", "metadata_location": root}, root, "VIRTUAL_VIEW")
    for number in range(51):
        site.entry(f"csv_{number}", {"spark.sql.sources.provider": "csv"} if number else {}, root)
    formats = {name: table["spec"].get("format", "Iceberg") for name, table in site.tables().items()}
    deltas = f"{site.namespace}.by_spark", f"{site.namespace}.uniform"
    assert formats == dict.fromkeys(site.default_tables, "Iceberg") | dict.fromkeys(deltas, "Delta")


@only("filesystem")
def test_a_warehouses_delta_tables_are_found_and_its_other_folders_are_not(site, s3):
    Delta(f"{site.root}/{site.namespace}/d", s3).write(1).put_file("metadata/v1.metadata.json")
    for file in "csv/part-0.csv", "_tmp/t/metadata/v1.metadata.json", "in_hive/metadata/00001-a.metadata.json":
        s3.put(f"{site.root}/{site.namespace}/{file}")
    site.iceberg(site.namespace, "orders", "backup")
    tables = site.tables()
    assert (
        set(tables) == site.default_tables | {f"{site.namespace}.d"}
        and tables[f"{site.namespace}.d"]["spec"]["format"] == "Delta"
    )


def test_a_local_warehouse_is_listed_and_a_missing_one_is_an_error(tmp_path):
    Delta(tmp_path / "lake/db/d").write(1)
    for warehouse, code, identifiers in ("lake", 0, ["db.d"]), ("typo", 1, []):
        spec = {"filesystem": {"warehouse": f"{tmp_path}/{warehouse}"}, "discovery": {}}
        manifest = yaml.safe_dump(product.resource("Catalog", "lake", spec))
        done = product.lakewarden("status", "-f", "-", "-o", "json", stdin=manifest)
        found = [table["spec"]["identifier"] for table in json.loads(done.stdout)["items"]]
        assert (done.returncode, found) == (code, identifiers), done.stderr


@only("sqlite")
def test_views_and_tables_of_another_catalog_name_are_not_discovered_in_a_sql_catalog(site):
    site.iceberg(site.namespace, "view")
    site.iceberg(site.namespace, "foreign")
    with sqlite3.connect(site.folder / "catalog.db") as database:
        database.execute("UPDATE iceberg_tables SET iceberg_type = 'VIEW' WHERE table_name = 'view'")
        database.execute("UPDATE iceberg_tables SET catalog_name = 'other' WHERE table_name = 'foreign'")
    assert set(site.tables()) == site.default_tables
    with sqlite3.connect(site.folder / "catalog.db") as database:
        database.execute("DROP TABLE iceberg_tables")
    assert site.assert_listing_fails("iceberg_tables") == set()


@only("rest")
def test_rest_pages_are_followed_and_one_that_fails_is_an_error(site):
    for levels in ("a",), ("b",), ("x", "t"), ("y", "t"), ("z", "t"):
        site.iceberg(site.namespace, *levels)
        site.default_tables.add(".".join((site.namespace, *levels)))
    broken = {}

    def in_twos(request):
        """Requests pages of two entries, because the Java server paginates only on request."""
        if not re.search(r"/(namespaces|tables)(\?|$)", request.path):
            return None
        if "pageToken" in request.path and f"/{site.namespace}/tables" in request.path and broken:
            return broken["answer"]
        first = "" if "pageToken" in request.path else "&pageToken="
        request.path += f"{'&' if '?' in request.path else '?'}pageSize=2{first}"

    with Proxy(site.spec["rest"]["uri"]) as proxy:
        site.spec = {"rest": {"uri": proxy.url}}
        proxy.intercept = in_twos
        assert set(site.tables()) == site.default_tables
        assert sum(site.namespace in each.path and "pageToken=2" in each.path for each in proxy.requests) == 2
        for why, broken["answer"] in {
            "HTTP 404": (404, b"{}"),
            "as the protocol says": (200, b"<html>"),
            "does not end": (200, b'{"identifiers": [], "next-page-token": "2"}'),
        }.items():
            assert site.assert_listing_fails(why) == {f"{site.other_namespace}.people"}


@only("glue")
def test_glue_pages_are_followed_and_one_that_fails_is_an_error(site, glue):
    site.iceberg(site.namespace, "returns")
    denied = []

    def one_by_one(request):
        """Adds pagination, which moto lacks. The first page is empty, as it can be under Lake Formation."""
        field = {"GetDatabases": "DatabaseList", "GetTables": "TableList"}.get(action_of(request))
        if field:
            asked = json.loads(request.body)
            if "NextToken" in asked and asked.get("DatabaseName") in denied:
                return glue_error(400, "AccessDeniedException")
            items = json.loads(proxy.forward(request)[1])[field]
            page = int(asked.get("NextToken", 0))
            items = [item for item in items if field == "TableList" or site.namespace in item["Name"]]
            more = {"NextToken": str(page + 1)} if page < len(items) else {}
            return 200, json.dumps({field: items[page - 1 : page] if page else []} | more).encode()

    with Proxy(glue.url) as proxy:
        site.settings["glue.endpoint"] = proxy.url
        proxy.intercept = one_by_one
        assert set(site.tables()) == site.default_tables | {f"{site.namespace}.returns"}
        denied.append(site.namespace)
        assert site.assert_listing_fails(f"glue:GetTables on {site.namespace}") == {f"{site.other_namespace}.people"}
        assert set(site.tables(exclude=[f"{site.namespace}.*"])) == {f"{site.other_namespace}.people"}


@only("hive")
def test_a_metastore_that_closes_the_connection_is_an_error(site, hive):
    with hive_faults(hive, script := faults.Faults()) as uri:
        site.spec = {"hive": {"uri": uri}}
        script.unanswered.append("get_table_objects_by_name_req")
        assert site.assert_listing_fails("get_table_objects_by_name_req") == set()


@only("filesystem")
def test_a_run_maintains_the_listed_tables_and_then_fails_for_the_incomplete_listing(site, s3, s3_proxy):
    orphan = s3.put(f"{site.orders}/data/orphan")
    site.settings["s3.endpoint"] = s3_proxy.url
    s3_proxy.intercept = lambda request: (
        s3_error(403, "AccessDenied") if site.other_namespace in unquote(request.path) else None
    )
    policy = product.resource("MaintenancePolicy", "p", {"tableSelector": {}, "tasks": [{"deleteOrphanFiles": {}}]})
    done, (run,) = site.command("run", policy)
    assert product.condition(run, "Succeeded")["status"] == "True" and orphan not in s3.files(site.root)
    assert done.returncode == 1 and f"{site.root}/{site.other_namespace}" in done.stderr
