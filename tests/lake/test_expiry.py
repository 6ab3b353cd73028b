"""Expires snapshots, and checks the tables with Spark and PyIceberg."""

import json
import os
import shutil

import pytest
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable

from support import faults, fixtures, product, servers
from support.fixtures import EXPECTED, digest
from support.tables import append, data_files, edit_avro, edit_json, ids, local, manifests_of, put_file

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in ("gc_disabled", "empty")])
def test_spark_and_pyiceberg_read_and_write_each_table_after_an_expiry(name, spark, in_spark, unpacked):
    expected = EXPECTED[name]
    table = in_spark(name)
    preview = fixtures.clean(name, NO_RETENTION, "--dry-run", kind="expireSnapshots")
    outcome = fixtures.clean(name, NO_RETENTION, kind="expireSnapshots")

    assert (preview.deleted, preview.committed, outcome.reason) == (set(), None, "Completed")
    for count in "expiredSnapshots", "expiredFiles", "expiredBytes":
        assert preview.result[count] == outcome.result[count]
    remaining = spark.sql(f"SELECT snapshot_id FROM {table}.snapshots").count()
    assert remaining == len(expected["rows"]["snapshots"]) - outcome.result["expiredSnapshots"]
    assert remaining == 1 or len(expected["rows"]["refs"]) > 1
    deleted = {file for file in outcome.deleted if not file.endswith(".crc")}
    assert deleted <= set(expected["reachable"]) and len(deleted) == outcome.result["deletedFiles"]
    assert fixtures.clean(name).deleted - set(expected["orphans"]) <= {f for f in expected["reachable"] if ".json" in f}
    for ref, rows in expected["rows"]["refs"].items():
        assert digest(spark.sql(f"SELECT * FROM {table} VERSION AS OF '{ref}'").collect()) == rows

    rows = expected["rows"]["current"]["rows"]
    if expected["catalog"] == "sql":
        uri = fixtures.CATALOGS["sql"]["sql"]["uri"].replace("://", ":///")
        by_python = SqlCatalog("py", uri=uri).load_table(fixtures.identifier(name))
        by_python.append(by_python.scan(limit=1).to_arrow())
        rows += 1
    elif "pyiceberg" in expected["also_read_by"] and name != "gzip_metadata":
        assert StaticTable.from_metadata(expected["location"]).scan().to_arrow().num_rows == rows
    spark.sql(f"INSERT INTO {table} SELECT * FROM {table} LIMIT 1")
    assert len(spark.table(table).collect()) == rows + 1


@pytest.mark.parametrize("kind", ["rest", "postgres"])
def test_spark_and_pyiceberg_write_after_a_commit_through_a_server(kind, request, spark, s3, tmp_path):
    with faults.table_under_test(kind, s3, request.getfixturevalue, tmp_path) as subject:
        assert subject.expire().committed == "True"
    if kind == "rest":
        catalog = servers.add_rest_catalog(spark, request.getfixturevalue("rest"), s3)
    else:
        login = {"jdbc.user": "lake", "jdbc.password": servers.POSTGRES_PASSWORD, "warehouse": "s3://lake/unused"}
        jdbc = {"type": "jdbc", "uri": f"jdbc:postgresql://{request.getfixturevalue('postgres')}"}
        catalog = servers.add_catalog(spark, "default", s3.properties | login | jdbc | {"io-impl": servers.S3_IO})
    spark.sql(f"INSERT INTO {catalog}.{subject.identifier} VALUES (7)")
    subject.write()
    assert (
        sorted(id for (id,) in spark.table(f"{catalog}.{subject.identifier}").collect())
        == ids(subject.table)
        == [1, 2, 7]
    )


def rewritten(lake, **options):
    """Creates a table with three snapshots. Returns it, and a data file that only the first snapshot references."""
    table = lake.create(commits=1, **options)
    (unreferenced,) = data_files(table)
    table.delete("true")
    append(table, 1)
    return table, str(local(unreferenced))


def test_unknown_metadata_fields_are_preserved(lake):
    table, _ = rewritten(lake)
    exotic = '{"big": 123456789012345678901234567890.10, "text": "\\u00e9"}'

    def add(metadata):
        for parent in metadata, metadata["snapshots"][-1], metadata["refs"]["main"], metadata["metadata-log"][-1]:
            parent["x-future"] = "EXOTIC"

    edit_json(table.metadata_location, add)
    file = local(table.metadata_location)
    file.write_text(file.read_text().replace('"EXOTIC"', exotic))
    before = json.loads(file.read_text())
    assert lake.expire().committed == "True"

    text = local(table.refresh().metadata_location).read_text()
    changed = {key for key, value in json.loads(text).items() if before[key] != value}
    assert (text.count(exotic), changed) == (4, {"snapshots", "snapshot-log", "metadata-log", "last-updated-ms"})


def test_a_longer_retention_on_the_table_wins(lake):
    table = lake.create(commits=4, properties={"history.expire.min-snapshots-to-keep": "3"})
    assert lake.expire({"retainLast": 2}).result["expiredSnapshots"] == 1
    table.refresh().transaction().set_properties({"history.expire.max-snapshot-age-ms": "3600000"}).commit_transaction()
    nothing = lake.expire({"retainLast": 1})
    assert (nothing.result["expiredSnapshots"], nothing.committed) == (0, None)
    assert lake.expire({"retainLast": 2, "overrideTableRetention": True}).result["expiredSnapshots"] == 1


def test_a_file_that_was_removed_and_added_again_is_kept(lake):
    """apache/iceberg#17304"""
    table = lake.create(commits=1)
    (task,) = table.scan().plan_files()
    with table.transaction() as transaction, transaction.update_snapshot().overwrite() as overwrite:
        overwrite.delete_data_file(task.file)
        overwrite.append_data_file(task.file)
    append(table, 1)
    assert (lake.expire().result["expiredSnapshots"], ids(table)) == (2, [0, 1])


def test_flink_can_still_find_its_checkpoint(lake):
    """Flink follows parent snapshots from the head of the branch to find its checkpoint (apache/amoro#930)."""
    table = lake.create(commits=1)
    for checkpoint in "1", "2":
        append(table, 1, snapshot_properties={"flink.job-id": "j", "flink.max-committed-checkpoint-id": checkpoint})
    append(table, 2)
    append(table, 3)
    assert lake.expire().result["expiredSnapshots"] == 2
    snapshot = table.refresh().current_snapshot()
    while snapshot.summary["flink.job-id"] is None:
        snapshot = table.snapshot_by_id(snapshot.parent_snapshot_id)
    assert snapshot.summary["flink.max-committed-checkpoint-id"] == "2"
    assert lake.expire({"ignoreFlinkCheckpoints": True}).result["expiredSnapshots"] == 2


def test_a_refused_expiry_commits_nothing(lake):
    table, _ = rewritten(lake)

    def refusal(**settings):
        outcome = lake.expire(**settings)
        assert (outcome.deleted, outcome.committed, len(table.refresh().snapshots())) == (set(), None, 3)
        return outcome.reason

    assert refusal(table=table.metadata_location) == "UnsupportedTable"
    assert refusal(catalog={"allowedLocations": [f"{table.location()}/data"]}) == "LocationNotAllowed"
    local(table.current_snapshot().manifest_list).unlink()
    assert refusal() == "ReadFailed"
    table.transaction().set_properties({"history.expire.max-ref-age-ms": "7d"}).commit_transaction()
    assert refusal() == "UnsupportedTable"
    table.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    assert refusal() == "GarbageCollectionDisabled"


def test_files_in_a_write_path_are_deleted_unless_allowed_locations_excludes_them(lake, tmp_path):
    outside = {"write.data.path": f"file://{tmp_path}/outside"}
    _, unreferenced = rewritten(lake, properties=outside)
    size = os.path.getsize(unreferenced)
    confined = lake.expire({}, "--dry-run", catalog={"allowedLocations": [lake.warehouse]})
    assert confined.kept() == {unreferenced: "LocationNotAllowed"}
    outcome = lake.expire()
    assert unreferenced in outcome.deleted and outcome.report()[1][unreferenced] == {"size": size, "outcome": "deleted"}
    assert len(outcome.report()[0]["expiredSnapshots"]) == 2


def test_a_table_on_s3_never_deletes_from_the_workers_disk(s3_lake, s3, tmp_path):
    table = s3_lake.create(commits=1)
    victim = put_file(tmp_path / "victim")
    (manifest,) = manifests_of(table)
    table.delete("true")
    copy = put_file(tmp_path / "manifest", s3.read(manifest))
    edit_avro(copy, lambda entry: entry["data_file"].update(file_path=victim))
    s3.put(manifest, local(copy).read_bytes())
    assert s3_lake.expire().report(s3.read)[1][victim]["reason"] == "UnsupportedStore"
    assert os.path.exists(victim)


def test_a_file_that_is_referenced_through_a_symbolic_link_is_kept(lake, tmp_path):
    table, unreferenced = rewritten(lake)
    (tmp_path / "alias").symlink_to(os.path.dirname(unreferenced))
    alias = f"{tmp_path}/alias/{os.path.basename(unreferenced)}"
    edit_avro(manifests_of(table)[0], lambda entry: entry["data_file"].update(file_path=alias))
    outcome = lake.expire()
    assert outcome.committed == "True" and unreferenced not in outcome.deleted


def test_a_file_that_a_writer_adds_back_right_after_the_commit_is_kept(s3, rest, tmp_path):
    with faults.table_under_test("rest", s3, lambda _: rest, tmp_path) as subject:
        (task,) = subject.table.scan(snapshot_id=subject.table.snapshots()[0].snapshot_id).plan_files()

        def add_back(deliver):
            deliver()
            with subject.table.refresh().transaction() as change, change.update_snapshot().fast_append() as added:
                added.append_data_file(task.file)

        subject.faults.script = [add_back]
        assert (len(subject.expire().deleted), ids(subject.table)) == (4, [0, 1])


def test_each_manifest_is_read_once(s3_lake, s3_proxy):
    s3_lake.create(commits=20)
    s3_lake.use_proxy(s3_proxy)
    assert s3_lake.expire().result["deletedFiles"] == 19
    reads = [request.path for request in s3_proxy.requests if request.path.endswith(".avro")]
    assert len(reads) == len(set(reads)) == 40


def test_an_intent_in_format_version_1_is_still_resolved(lake, tmp_path):
    """The intent is written by hand, so that a change to the stored format fails this test."""
    table, _ = rewritten(lake)
    new = shutil.copy(local(table.metadata_location), local(table.location()) / "metadata/00009-new.metadata.json")
    intent = {
        "formatVersion": 1,
        "id": "old",
        "attempt": 1,
        "sequence": 1,
        "tableUuid": str(table.metadata.table_uuid),
        "base": table.metadata_location,
        "request": {"type": "swap", "table": "db.t", "file": f"file://{new}"},
        "state": "Open",
    }
    state = local(table.location()) / "_lakewarden"
    put_file(state / "unsettled/old.1", b"")
    put_file(state / "commits/old/1.json", json.dumps(intent | {"formatVersion": 2}).encode())
    lake.refuses("ReadFailed")
    put_file(state / "commits/old/1.json", json.dumps(intent).encode())
    lake.refuses("CommitStateUnknown")
    assert product.run_task(lake.spec, "db.t", kind="resolveCommits").result["succeeded"] == 1
    assert table.refresh().metadata_location == f"file://{new}"
