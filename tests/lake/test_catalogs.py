"""Tests for the SQL and REST catalogs: first those that they share, then those for each kind."""

import json
import sqlite3
import time
from urllib.parse import quote

import pytest
from pyiceberg.catalog import load_catalog

from support import product, servers
from support.proxy import Proxy
from support.servers import POSTGRES_PASSWORD, unique
from support.tables import SCHEMA, append, edit_json, ids, local, put_file

TOKEN = {"token": "static-bearer"}


@pytest.fixture(params=["sqlite", "postgres", "rest"])
def client_and_spec(request, s3, tmp_path):
    """Returns a PyIceberg client for a catalog, and the Catalog spec and secrets that Lakewarden needs for it."""
    storage = s3.properties | {"warehouse": f"s3://lake/{unique('w')}"}
    if request.param == "rest":
        uri = request.getfixturevalue("rest")
        client = {"uri": uri, **TOKEN}
        spec = {"rest": {"uri": f"{uri}/"}}
        keys = TOKEN
    else:
        uri = f"sqlite:///{tmp_path}/catalog.db"
        if request.param == "postgres":
            address = request.getfixturevalue("postgres")
            uri = f"postgresql+psycopg2://lake:{quote(POSTGRES_PASSWORD, safe='')}@{address}"
        client = {"uri": uri}
        spec = {"sql": {"uri": uri, "catalogName": "it's"}}
        keys = {}
    return load_catalog("it's", **client, **storage), spec | {"properties": s3.settings}, keys | s3.keys


def test_each_catalog_finds_its_tables_and_no_others(client_and_spec, s3):
    client, spec, keys = client_and_spec
    namespace = (unique("n"), "eu west")
    name = "o'rders; --ż"
    client.create_namespace(namespace)
    table = client.create_table((*namespace, name), SCHEMA, location=f"s3://lake/{unique('t')}")
    append(table, 1)
    s3.backdate(table.location())
    live = s3.files(table.location())
    s3.put(f"{table.location()}/data/orphan")

    outcome = product.run_task(spec, ".".join((*namespace, name)), secrets=keys)

    assert outcome.reason == "Completed", outcome.message
    assert (s3.files(table.location()), ids(table)) == (live, [1])
    for absent in "other", "x' OR '1'='1", "%", "a?b#c":
        assert product.run_task(spec, ".".join((*namespace, absent)), secrets=keys).reason == "TableNotFound"


def test_a_table_in_javas_jdbc_catalog_on_postgres_is_cleaned(spark, postgres, tmp_path):
    login = {"jdbc.user": "lake", "jdbc.password": POSTGRES_PASSWORD}
    uri = f"jdbc:postgresql://{postgres}"
    name = servers.add_catalog(spark, unique("c"), login | {"type": "jdbc", "uri": uri, "warehouse": str(tmp_path)})
    spark.sql(f"CREATE TABLE {name}.db.t USING iceberg AS SELECT 1 AS id")
    put_file(tmp_path / "db/t/data/orphan")
    spec = {"sql": {"uri": uri, "catalogName": name}}

    assert product.run_task(spec, "db.t", secrets=login).result["deletedFiles"] == 1
    denied = product.run_task(spec, "db.t", secrets=login | {"jdbc.password": "not-the-password"})
    assert denied.reason == "AccessDenied" and "not-the-password" not in denied.output
    assert name in product.run_task({"sql": {"uri": uri}}, "db.t", secrets=login).message


def test_a_view_is_not_found_and_the_v0_sql_schema_is_supported(lake):
    orphan = put_file(local(lake.create().location()) / "data/orphan")
    with sqlite3.connect(lake.folder / "default.db") as database:
        database.execute("UPDATE iceberg_tables SET iceberg_type = 'VIEW'")
    lake.refuses("TableNotFound")
    with sqlite3.connect(lake.folder / "default.db") as database:
        database.execute("ALTER TABLE iceberg_tables DROP COLUMN iceberg_type")
    assert lake.clean().deleted == {orphan}


def test_an_absent_catalog_is_reported_as_unavailable(tmp_path):
    missing = product.run_task({"sql": {"uri": f"sqlite://{tmp_path}/typo.db"}}, "db.t")
    assert (missing.reason, list(tmp_path.iterdir())) == ("CatalogUnavailable", [])
    refused = product.run_task({"rest": {"uri": f"http://me:hunter2@127.0.0.1:{servers.free_port()}"}}, "db.t")
    assert refused.reason == "CatalogUnavailable" and "refused" in refused.message and "hunter2" not in refused.message


@pytest.fixture
def rest_table(rest, s3):
    """Yields a table in the Java REST catalog, a proxy for that catalog, and a function that runs an orphan scan."""
    client = load_catalog("rest", uri=rest, **TOKEN, **s3.properties)
    namespace = unique("n")
    client.create_namespace(namespace)
    table = client.create_table((namespace, "t"), SCHEMA)
    append(table, 1)
    s3.backdate(table.location())
    with Proxy(rest) as proxy:
        spec = {"rest": {"uri": proxy.url, "warehouse": "a&b"}, "properties": s3.settings}
        yield table, proxy, lambda keys: product.run_task(spec, f"{namespace}.t", secrets=s3.keys | keys)


def test_a_token_is_renewed_before_it_expires(rest_table):
    _, proxy, clean = rest_table
    statuses = []

    def slow(request):
        answer = proxy.forward(request)
        statuses.append(answer[0])
        time.sleep(1.1 if "/tables/" in request.path else 0)
        return answer

    proxy.intercept = slow
    assert clean({"credential": "brief:client-secret"}).reason == "Completed"
    assert sum("oauth" in request.path for request in proxy.requests) >= 3 and set(statuses) == {200}


def test_a_revoked_token_is_replaced_once(rest_table):
    _, proxy, clean = rest_table
    assert clean({"credential": "client-secret", "token": "revoked"}).reason == "Completed"
    assert sum("oauth" in request.path for request in proxy.requests) == 1


@pytest.mark.parametrize("keys", [{}, {"token": "hunter2"}, {"credential": "me:hunter2"}])
def test_wrong_rest_credentials_are_denied_and_not_leaked(rest_table, keys):
    outcome = rest_table[2](keys)
    assert outcome.reason == "AccessDenied" and "hunter2" not in outcome.output


def test_a_fetched_token_is_redacted_from_an_error(rest_table):
    _, proxy, clean = rest_table

    def forbid(request):
        if "oauth" not in request.path:
            return 403, json.dumps({"error": {"message": request.headers["authorization"]}}).encode()

    proxy.intercept = forbid
    outcome = clean({"credential": "me:client-secret"})
    assert outcome.reason == "AccessDenied" and proxy.requests[-1].headers["authorization"] not in outcome.output


def test_the_servers_prefix_is_used_and_all_snapshots_are_requested(rest_table):
    _, proxy, clean = rest_table
    transient_errors = [(503, b"")]

    def prefixed(request):
        if request.path == "/v1/config?warehouse=a%26b":
            return (
                transient_errors.pop()
                if transient_errors
                else (200, b'{"defaults": {}, "overrides": {"prefix": "ws/1"}}')
            )
        if not request.path.startswith("/v1/ws/1/") or not request.path.endswith("?snapshots=all"):
            return 400, b""
        request.path = request.path.replace("/ws/1", "")

    proxy.intercept = prefixed
    assert clean(TOKEN).reason == "Completed"


def test_a_file_that_the_servers_response_omits_is_still_referenced(rest_table, s3, tmp_path):
    table, _, clean = rest_table
    statistics = s3.put(f"{table.location()}/metadata/partition-stats.parquet")
    file = put_file(tmp_path / "metadata.json", s3.read(table.metadata_location))
    entry = {
        "snapshot-id": table.current_snapshot().snapshot_id,
        "statistics-path": statistics,
        "file-size-in-bytes": 6,
    }
    edit_json(file, lambda metadata: metadata.update({"partition-statistics": [entry]}))
    s3.put(table.metadata_location, local(file).read_bytes())
    rest_table[1].intercept = lambda request: (
        200,
        rest_table[1].forward(request)[1].replace(b"partition-statistics", b"unknown"),
    )
    assert clean(TOKEN).result["orphanFiles"] == 0
