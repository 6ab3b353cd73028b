"""Tests for Glue and the Hive Metastore. Lost responses are tested for all catalogs in test_commit_status.py."""

import json
import socket
import threading
from types import SimpleNamespace

import pytest
from hive_metastore.ttypes import LockComponent, LockLevel, LockRequest, LockType, ShowLocksRequest, UnlockRequest

from support import copies, faults, product, servers
from support.metastores import GLUE_KEYS, action_of, glue_error
from support.proxy import Proxy
from support.servers import S3_IO, unique
from support.tables import SCHEMA, append, ids

EVERYTHING = {
    "expireSnapshots": {"olderThan": "0s", "allowShortRetention": True},
    "deleteOrphanFiles": {"olderThan": "0s", "allowShortRetention": True},
}


@pytest.fixture(params=["glue", "hive"])
def site(request, s3):
    server = request.getfixturevalue(request.param)
    database = unique("n")
    if request.param == "glue":
        spec = {"glue": {"region": "eu-west-1"}, "properties": s3.settings | {"glue.endpoint": server.url}}
        keys = GLUE_KEYS
    else:
        # Nothing listens on the first of these URIs.
        spec = {"hive": {"uri": f"thrift://127.0.0.1:{servers.free_port()}, {server.uri}"}, "properties": s3.settings}
        keys = {}
    client = server.catalog(s3)
    client.create_namespace(database)

    def run(kind, task=None, table="t", **settings):
        name = table if "." in table else f"{database}.{table}"
        return product.run_task(spec, name, task, kind=kind, secrets=keys | s3.keys, **settings)

    def entry():
        if request.param == "glue":
            return server.client.get_table(DatabaseName=database, Name="t")["Table"]
        with server.client() as thrift:
            return vars(thrift.get_table(database, "t"))

    root = f"s3://lake/{database}"
    table = client.create_table((database, "t"), SCHEMA, location=f"{root}/t", properties={"team": "sales"})
    return SimpleNamespace(kind=request.param, **{name: value for name, value in locals().items() if name != "request"})


def only(kind):
    return pytest.mark.parametrize("site", [kind], indirect=True)


def copy_task(site):
    return {
        "prefixes": copies.prefix_pairs((site.root, f"{site.root}-dr")),
        "targetIdentifier": f"{site.database}_dr.t",
    }


@only("hive")
def test_a_commit_removes_the_parameters_that_describe_earlier_snapshots(site):
    for id in 1, 2:
        append(site.table, id)
    stale = {"current-snapshot-id": str(site.table.current_snapshot().snapshot_id), "snapshot-count": "2"}
    with site.server.client() as thrift:
        entry = thrift.get_table(site.database, "t")
        entry.parameters |= stale
        thrift.alter_table(site.database, "t", entry)
    assert site.run("rewriteManifests", {}).committed == "True"
    parameters = site.entry()["parameters"]
    assert parameters["team"] == "sales" and not stale.keys() & parameters.keys()


def test_pyiceberg_can_write_to_a_table_that_was_expired_cleaned_and_copied(site, s3):
    append(site.table, 1)
    site.table.overwrite(site.table.scan().to_arrow())
    orphan = s3.put(f"{site.root}/t/data/orphan")
    before = site.entry()
    for kind, task in EVERYTHING.items():
        assert site.run(kind, task).result["deletedFiles"]
    after = site.entry()
    parameters = "Parameters" if site.kind == "glue" else "parameters"
    assert {key for key in before | after if before.get(key) != after.get(key)} <= {
        parameters,
        "UpdateTime",
        "VersionId",
    }
    changed = {
        key
        for key in before[parameters] | after[parameters]
        if before[parameters].get(key) != after[parameters].get(key)
    }
    assert changed == {"metadata_location", "previous_metadata_location"}
    assert after[parameters]["previous_metadata_location"] == before[parameters]["metadata_location"]
    assert orphan not in s3.files(site.root) and len(site.table.refresh().snapshots()) == 1

    for id in 2, 3:
        append(site.table, id)
        assert site.run("copyTable", copy_task(site)).committed == "True"
    assert site.run("promoteReplica", table=f"{site.database}_dr.t").reason == "Completed"
    replica = site.client.load_table(f"{site.database}_dr.t")
    append(replica, 4)
    assert (ids(site.table), ids(replica)) == ([1, 2, 3], [1, 2, 3, 4]) and replica.location() == f"{site.root}-dr/t"


def test_spark_can_write_to_a_table_that_was_expired_cleaned_and_copied(site, s3, spark):
    if site.kind == "glue":
        for name, key in ("accessKeyId", "s3.access-key-id"), ("secretAccessKey", "s3.secret-access-key"):
            spark._jvm.System.setProperty(f"aws.{name}", s3.keys[key])
    own = (
        {"glue.endpoint": site.server.url, "client.region": "eu-west-1"}
        if site.kind == "glue"
        else {"uri": site.server.uri}
    )
    catalog = servers.add_catalog(
        spark, unique("c"), s3.properties | own | {"type": site.kind, "io-impl": S3_IO, "warehouse": site.root}
    )
    source = f"{catalog}.{site.database}.t"
    replica = f"{catalog}.{site.database}_dr.t"
    spark.sql(f"INSERT INTO {source} VALUES (1)")
    spark.sql(f"INSERT OVERWRITE {source} VALUES (2)")
    assert site.run("expireSnapshots", {"olderThan": "0s", "allowShortRetention": True}).result["expiredSnapshots"] == 1
    assert site.run("deleteOrphanFiles", EVERYTHING["deleteOrphanFiles"]).reason == "Completed"
    assert site.run("copyTable", copy_task(site)).committed == "True"
    for table in source, replica:
        spark.sql(f"INSERT INTO {table} VALUES (3)")
        assert sorted(row.id for row in spark.table(table).collect()) == [2, 3]


def test_a_missing_table_an_invalid_name_and_the_wrong_format_are_refused(site):
    for table, reason in ("absent", "TableNotFound"), ("absent.t", "TableNotFound"), ("a.b.t", "InvalidSpec"):
        assert site.run("verifyTable", table=table).reason == reason
    assert "no Delta table" in site.run("verifyTable", format="Delta").message


def test_a_delta_table_is_found_by_its_name_as_spark_registers_it(site, s3_delta):
    orphan = s3_delta.write(1).put_file("orphan")
    parameters = {"spark.sql.sources.provider": "delta"}
    placeholder = f"{site.root}/d-__PLACEHOLDER__"
    if site.kind == "glue":
        storage = {"Location": placeholder, "SerdeInfo": {"Parameters": {"path": s3_delta.root}}}
        site.server.client.create_table(
            DatabaseName=site.database, TableInput={"Name": "d", "Parameters": parameters, "StorageDescriptor": storage}
        )
    else:
        with site.server.client() as thrift:
            entry = thrift.get_table(site.database, "t")
            entry.tableName = "d"
            entry.parameters = parameters | {"EXTERNAL": "TRUE"}
            entry.sd.location = placeholder
            entry.sd.serdeInfo.parameters = {"path": s3_delta.root}
            thrift.create_table(entry)
    assert site.run("deleteOrphanFiles", table="d", format="Delta").result["deletedFiles"] == 1
    assert orphan not in s3_delta.files() and "no Iceberg table" in site.run("verifyTable", table="d").message


@only("glue")
def test_glue_throttling_is_retried_the_catalog_id_is_sent_and_a_denial_names_the_action(site, glue):
    append(site.table, 1)
    append(site.table, 2)
    site.table.transaction().set_properties(faults.QUICK_RETRIES).commit_transaction()
    script = {
        "GetTable": [glue_error(400, "ThrottlingException"), (503, b"")],
        "UpdateTable": [glue_error(400, "ThrottlingException")],
    }
    with Proxy(glue.url) as proxy:
        site.spec["properties"] |= {"glue.endpoint": proxy.url, "glue.id": "123456789012"}
        proxy.intercept = lambda request: script[action_of(request)].pop() if script.get(action_of(request)) else None
        assert site.run(
            "expireSnapshots", {"olderThan": "0s", "allowShortRetention": True}
        ).committed == "True" and not any(script.values())
        assert all(json.loads(request.body)["CatalogId"] == "123456789012" for request in proxy.requests)
        assert all(
            "glue-user/" in request.headers["authorization"] and "/eu-west-1/glue/" in request.headers["authorization"]
            for request in proxy.requests
        )
        proxy.intercept = lambda request: glue_error(400, "AccessDeniedException")
        denied = site.run("verifyTable")
    assert denied.reason == "AccessDenied" and f"glue:GetTable on {site.database}.t" in denied.message


@only("hive")
def test_a_commit_waits_for_another_writers_lock_and_releases_its_own(site, hive):
    append(site.table, 1)
    append(site.table, 2)
    with hive.client() as thrift:
        table = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, site.database, "t")
        held = thrift.lock(LockRequest([table], user="other", hostname="elsewhere"))
        assert (
            site.run("expireSnapshots", {"olderThan": "0s", "allowShortRetention": True}, timeout="1s").reason
            == "TimedOut"
        )
        assert [lock.lockid for lock in thrift.show_locks(ShowLocksRequest(site.database, "t")).locks] == [held.lockid]

        site.spec["properties"] = site.spec["properties"] | {"iceberg.hive.lock-timeout-ms": "200"}
        refused = site.run(
            "expireSnapshots", {"olderThan": "0s", "allowShortRetention": True}, table=f"{site.database.upper()}.T"
        )
        assert (refused.reason, refused.committed) == ("CommitFailed", "False") and "SHOW LOCKS" in refused.message

        site.spec["properties"]["iceberg.hive.lock-timeout-ms"] = "30000"
        (unlock := threading.Timer(1.5, thrift.unlock, [UnlockRequest(held.lockid)])).start()
        assert site.run("expireSnapshots", {"olderThan": "0s", "allowShortRetention": True}).committed == "True"
        unlock.join()
        assert thrift.show_locks(ShowLocksRequest(site.database, "t")).locks == []


@pytest.fixture
def locked(request, s3, tmp_path):
    with faults.table_under_test("hive with locks", s3, request.getfixturevalue, tmp_path) as subject:
        yield subject


@pytest.mark.parametrize("answer", [None, "lost", 500, 409])
def test_with_locks_an_applied_commit_succeeds_whatever_the_response(locked, answer):
    locked.faults.script = [lambda deliver: deliver() or answer]
    assert (locked.expire().committed, locked.faults.commits, locked.snapshots()) == ("True", 1, 1)
    calls = [method for method in locked.faults.methods if not method.startswith("get_")]
    assert calls == ["show_locks", "lock", "heartbeat", "alter_table_with_environment_context", "unlock"]


def test_a_lock_whose_response_is_lost_is_found_used_and_released(locked, hive):
    locked.faults.unanswered.append("lock")
    assert (locked.expire().committed, locked.faults.methods.count("lock")) == ("True", 1)
    with hive.client() as thrift:
        assert thrift.show_locks(ShowLocksRequest(*locked.table.name())).locks == []


def test_the_lock_is_held_while_an_alter_table_may_be_in_progress(locked):
    def land_late(deliver):
        threading.Timer(0.5, lambda: locked.faults.methods.append("landing") or deliver()).start()
        return "lost"

    locked.faults.script = [land_late]
    assert locked.expire().committed == "True"
    assert locked.faults.methods.index("landing") < locked.faults.methods.index("unlock")


def test_with_locks_a_lost_request_is_never_resent_and_never_reported_as_failed(locked, s3):
    locked.spec["properties"]["iceberg.hive.lock-timeout-ms"] = "200"
    locked.faults.script = [lambda deliver: "lost"]
    assert locked.expire().committed == "Unknown"
    locked.write()
    assert (locked.resolve().result["unknown"], locked.clean().reason, locked.faults.commits) == (
        1,
        "CommitStateUnknown",
        1,
    )

    (file,) = (file for file in s3.files(locked.table.location(), include_state=True) if file.endswith("/1.json"))
    intent = json.loads(s3.read(file))
    intent["request"]["lockedMs"] -= 29 * 3_600_000
    s3.put(file, json.dumps(intent).encode())
    assert (locked.clean().reason, locked.resolve().result["unknown"]) == ("Completed", 1)


def test_a_metastore_that_requires_sasl_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as server:

        def answer_as_sasl():
            for _ in range(4):
                with server.accept()[0] as client:
                    client.sendall(b"\4\0\0\0\x13Invalid status -128")

        threading.Thread(target=answer_as_sasl, daemon=True).start()
        outcome = product.run_task({"hive": {"uri": f"thrift://127.0.0.1:{server.getsockname()[1]}"}}, "db.t")
    assert outcome.reason == "CatalogUnavailable" and "Kerberos" in outcome.message
