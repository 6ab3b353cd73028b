"""A run outlasts throttling and outages of every store and catalog, and a run's timeout ends every wait."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import psycopg2
import pytest
from pyiceberg.catalog import load_catalog

from support import faults, product
from support.clouds import StoreProxy
from support.metastores import glue_error
from support.proxy import HANG_UP, Proxy, s3_error
from support.servers import HOST, POSTGRES_PASSWORD, free_port, unique
from support.tables import SCHEMA, Lake, append, ids

PATIENT = {"lakewarden.retry.timeout": "60s"}
NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}
TROUBLES = {
    "throttling": s3_error(503, "SlowDown"),
    "internal errors": s3_error(500, "InternalError"),
    "closed connections": HANG_UP,
}
EMPTY_DELTA_TABLE = (
    b'{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}\n'
    b'{"metaData":{"id":"0b5b8f4e-6d3e-4c38-9d0a-3f0c1f1d2a11","format":{"provider":"parquet","options":{}},'
    b'"schemaString":"{\\"type\\":\\"struct\\",\\"fields\\":[]}","partitionColumns":[],"configuration":{}}}\n'
)


def failing_for(seconds, response, matches=lambda request: True):
    """Returns an interceptor that fails all requests for some time, from the first one that `matches`."""
    starts = []

    def intercept(request):
        if not starts and matches(request):
            starts.append(time.monotonic())
        return response if starts and time.monotonic() < starts[0] + seconds else None

    return intercept


@pytest.fixture
def proxied(s3_lake, s3_proxy):
    s3_lake.spec["properties"] = s3_lake.spec["properties"] | {"s3.endpoint": s3_proxy.url} | PATIENT
    return s3_lake


@pytest.mark.parametrize(
    ("trouble", "start"),
    [
        ("throttling", lambda request: request.path.endswith(".avro")),
        ("internal errors", lambda request: request.is_scan),
        ("closed connections", lambda request: request.is_delete),
    ],
    ids=["read", "listing", "delete"],
)
def test_a_scan_outlasts_trouble_in_the_store(proxied, s3_proxy, s3, trouble, start):
    table = proxied.create()
    orphan = s3.put(f"{table.location()}/data/orphan")
    s3_proxy.intercept = failing_for(4, TROUBLES[trouble], start)
    outcome = proxied.clean()
    assert (outcome.reason, outcome.deleted) == ("Completed", {orphan}), outcome.message


@pytest.mark.parametrize("name", ["gcs", "azure"])
def test_other_stores_have_the_same_policy(stores, name):
    store = stores(name)
    root = store.new_location()
    store.put(f"{root}/t/_delta_log/{0:020}.json", EMPTY_DELTA_TABLE)
    orphan = store.put(f"{root}/t/orphan.parquet")
    with StoreProxy(store.endpoint) as proxy:
        proxy.intercept = failing_for(4, (429, b"{}"))
        catalog = {"filesystem": {"warehouse": root}, "properties": store.settings_for(proxy.url) | PATIENT}
        outcome = product.run_task(catalog, f"{root}/t", NO_RETENTION, secrets=store.keys, format="Delta")
    assert outcome.reason == "Completed", outcome.message
    assert orphan not in store.files(root)


def test_a_scan_outlasts_an_outage_of_a_rest_catalog(rest, s3):
    client = load_catalog("rest", uri=rest, token="static-bearer", **s3.properties)
    client.create_namespace(namespace := unique("n"))
    client.create_table((namespace, "t"), SCHEMA, location=f"s3://lake/{unique('t')}")
    with Proxy(rest) as proxy:
        proxy.intercept = failing_for(4, (502, b""), lambda request: "/tables/" in request.path)
        catalog = {"rest": {"uri": proxy.url}, "properties": s3.settings | PATIENT}
        outcome = product.run_task(catalog, f"{namespace}.t", secrets=s3.keys | {"token": "static-bearer"})
    assert outcome.reason == "Completed", outcome.message


def test_a_scan_outlasts_throttling_by_glue(request, s3, tmp_path, glue):
    with faults.table_under_test("glue", s3, request.getfixturevalue, tmp_path) as subject, Proxy(glue.url) as proxy:
        proxy.intercept = failing_for(4, glue_error(400, "ThrottlingException"))
        subject.spec["properties"] |= {"glue.endpoint": proxy.url} | PATIENT
        assert subject.clean().reason == "Completed"


@pytest.mark.parametrize("kind", ["hive", "postgres"])
def test_a_scan_outlasts_a_database_that_refuses_its_connections(request, s3, tmp_path, kind):
    with faults.table_under_test(kind, s3, request.getfixturevalue, tmp_path) as subject:
        subject.spec["properties"] |= PATIENT | {"lakewarden.retry.first-connection-timeout": "60s"}
        subject.faults.refuses_until = time.monotonic() + 4
        outcome = subject.clean()
        assert outcome.reason == "Completed", outcome.message
        assert time.monotonic() > subject.faults.refuses_until


def test_retry_after_is_honored(proxied, s3_proxy):
    proxied.create()
    times = []

    def intercept(request):
        if request.is_scan:
            times.append(time.monotonic())
            return (429, b"", ("Retry-After", "2")) if len(times) == 1 else None

    s3_proxy.intercept = intercept
    assert proxied.clean().reason == "Completed"
    assert times[1] - times[0] >= 2


def test_a_throttled_run_lowers_its_concurrency(proxied, s3_proxy, s3):
    """The server takes two requests at a time. Without a lower limit, most requests would be refused."""
    table = proxied.create()
    for number in range(150):
        s3.put(f"{table.location()}/data/orphan-{number}")
    capacity = threading.Semaphore(2)
    refused = []

    def intercept(request):
        if not capacity.acquire(blocking=False):
            refused.append(request)
            return s3_error(503, "SlowDown")
        try:
            return s3_proxy.forward(request)
        finally:
            capacity.release()

    s3_proxy.intercept = intercept
    outcome = proxied.clean({"trash": {"keepFor": "1d"}})
    assert (outcome.reason, len(outcome.deleted)) == ("Completed", 150), outcome.message
    assert 0 < len(refused) < len(s3_proxy.requests) / 2


def test_trouble_that_outlasts_the_timeout_fails_the_run_with_its_cause(proxied, s3_proxy, s3):
    s3.put(f"{proxied.create().location()}/data/orphan")
    proxied.spec["properties"]["lakewarden.retry.timeout"] = "1s"
    s3_proxy.intercept = lambda request: TROUBLES["throttling"] if request.path.endswith(".avro") else None
    outcome = proxied.clean()
    assert outcome.deleted == set() and "SlowDown" in outcome.message


def test_a_wrong_address_is_reported_without_the_wait_for_an_outage(lake, monkeypatch):
    monkeypatch.delenv("LAKEWARDEN_RETRY_TIMEOUT")
    catalog = {"rest": {"uri": f"http://{HOST}:{free_port()}"}}
    catalog["properties"] = {"lakewarden.retry.first-connection-timeout": "1s"}
    # The test's own limit of two minutes is shorter than the default for an outage.
    assert product.run_task(catalog, "db.t").reason == "CatalogUnavailable"


@pytest.mark.parametrize("value", ["soon", "11m"])
def test_an_invalid_retry_timeout_is_refused(value):
    catalog = {"rest": {"uri": f"http://{HOST}:1"}, "properties": {"lakewarden.retry.timeout": value}}
    done = product.lakewarden("run", "-f", "-", stdin=product.manifests(catalog, "db.t"))
    assert done.returncode == 2 and "lakewarden.retry.timeout is invalid" in done.stderr


@contextmanager
def silent_server():
    with socket.create_server((HOST, 0)) as listener:
        yield f"{HOST}:{listener.getsockname()[1]}"


def test_the_timeout_ends_a_run_whatever_it_waits_for(s3, tmp_path):
    """The runs wait at the same time. Each would otherwise wait for longer than the test's limit of two minutes."""
    over = threading.Event()

    def run_until_silence(name, kind, task, is_first):
        (tmp_path / name).mkdir()
        lake = Lake(tmp_path / name, s3)
        table = lake.create()
        s3.put(f"{table.location()}/data/orphan")
        silenced = []

        def intercept(request):
            if silenced or is_first(request):
                silenced.append(request)
                over.wait(200)
                return HANG_UP

        with Proxy(s3.endpoint) as proxy:
            proxy.intercept = intercept
            lake.spec["properties"] = lake.spec["properties"] | {"s3.endpoint": proxy.url} | PATIENT
            outcome = lake.clean(task(lake), kind=kind, timeout="10s")
        assert silenced and ids(table) == [0, 1]
        return outcome.reason

    def writes(part):
        return lambda request: request.method == "PUT" and part in request.path

    def copy(lake):
        return {"prefixes": [{"source": lake.warehouse, "target": f"s3://lake/{unique('r')}"}]}

    def delta_lookup():
        with silent_server() as address:
            catalog = {"hive": {"uri": f"thrift://{address}"}, "properties": PATIENT}
            return product.run_task(catalog, "db.t", kind="verifyTable", format="Delta", timeout="10s").reason

    cases = [
        ("delete", "deleteOrphanFiles", lambda _: NO_RETENTION, lambda request: request.is_delete),
        ("intent", "expireSnapshots", lambda _: NO_RETENTION, writes("/commits/")),
        ("copy", "copyTable", copy, writes("/versions/")),
    ]
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(run_until_silence, *case) for case in cases] + [pool.submit(delta_lookup)]
        try:
            reasons = [run.result() for run in runs]
        finally:
            over.set()
    # The store may have received the intent, and resolveCommits would then send its request.
    assert reasons == ["TimedOut", "CommitStateUnknown", "TimedOut", "TimedOut"]


def test_a_locked_table_in_postgres_does_not_hold_a_command_for_ever(postgres, tmp_path):
    """`status` has no timeout of its own."""
    database = unique("d")
    server = f"lake:{quote(POSTGRES_PASSWORD, safe='')}@{postgres.split('/')[0]}"
    admin = psycopg2.connect(f"postgresql://{server}/postgres")
    admin.autocommit = True
    admin.cursor().execute(f"CREATE DATABASE {database}")
    admin.close()
    client = load_catalog("default", uri=f"postgresql+psycopg2://{server}/{database}", warehouse=f"file://{tmp_path}")
    client.create_namespace("db")
    append(client.create_table("db.t", SCHEMA), 1)
    client.close()
    catalog = {"sql": {"uri": f"postgresql://lake@{postgres.split('/')[0]}/{database}?sslmode=disable"}}
    manifests = product.manifests(catalog, "db.t", secrets={"jdbc.password": POSTGRES_PASSWORD})
    locker = psycopg2.connect(f"postgresql://{server}/{database}")
    locker.cursor().execute("LOCK TABLE iceberg_tables")
    try:
        done = product.lakewarden("status", "-f", "-", "-o", "json", stdin=manifests)
    finally:
        locker.close()
    assert "no response came within 20 seconds" in done.stdout
