"""Expiry with default settings keeps what readers and writers need, and still frees space. PyIceberg checks it."""

import os
import time

import pyarrow
import pyarrow.parquet
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.table.snapshots import ancestors_of

from support import copies, faults
from support.tables import SCHEMA, append, data_files, edit_avro, edit_json, ids, local, manifests_of

DAY = 86_400_000
MARKERS = {
    "Flink job a": {"flink.job-id": "a" * 32, "flink.operator-id": "1" * 32, "flink.max-committed-checkpoint-id": "7"},
    "Kafka Connect": {"kafka.connect.offsets.control-iceberg.connect-sink": '{"0":42}'},
    "Spark": {"spark.sql.streaming.queryId": "q", "spark.sql.streaming.epochId": "3"},
}


def expire(lake, **task):
    return lake.clean(task, kind="expireSnapshots")


def days_pass(table, days):
    def shift(metadata):
        metadata["last-updated-ms"] -= days * DAY
        for item in metadata["snapshots"] + metadata["snapshot-log"] + metadata["metadata-log"]:
            item["timestamp-ms"] -= days * DAY

    edit_json(table.refresh().metadata_location, shift)
    table.refresh()


def snapshot_ids(table):
    return [snapshot.snapshot_id for snapshot in table.refresh().snapshots()]


def rows_of(table, snapshot_id):
    return sorted(table.refresh().scan(snapshot_id=snapshot_id).to_arrow()["id"].to_pylist())


def rows_days_ago(table, days):
    snapshot = table.refresh().snapshot_as_of_timestamp(int(time.time() * 1000 - days * DAY))
    return rows_of(table, snapshot.snapshot_id)


def compact(table):
    table.overwrite(table.scan().to_arrow())


def test_a_snapshot_ages_from_when_it_was_replaced(lake):
    table = lake.create(commits=3)
    days_pass(table, 8)
    query = table.scan(snapshot_id=table.current_snapshot().snapshot_id)
    table.delete()
    assert expire(lake).result["expiredSnapshots"] == 2
    assert sorted(query.to_arrow()["id"].to_pylist()) == rows_days_ago(table, 4.9) == [0, 1, 2]

    days_pass(table, 6)
    assert expire(lake).result["expiredSnapshots"] == 1
    assert not list(local(table.location()).rglob("*.parquet"))


def test_time_travel_works_across_a_rollback(lake):
    table = lake.create(commits=3)
    first, _, third = snapshot_ids(table)
    days_pass(table, 20)
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    days_pass(table, 2)
    append(table, 7)
    assert expire(lake).result["expiredSnapshots"] == 1
    assert [rows_days_ago(table, days) for days in (4.9, 1, 0)] == [[0, 1, 2], [0], [0, 7]]

    days_pass(table, 4)
    assert expire(lake).result["expiredSnapshots"] == 1
    assert third not in snapshot_ids(table) and rows_days_ago(table, 4.9) == [0]


def test_time_travel_to_the_cutoff_works_after_an_expiry_in_a_rest_catalog(s3, rest, tmp_path):
    with faults.table_under_test("rest", s3, lambda _: rest, tmp_path) as subject:
        table = subject.table.refresh()
        append(table, 5)
        head = table.current_snapshot().snapshot_id
        oldest = min(table.snapshots(), key=lambda snapshot: snapshot.sequence_number).snapshot_id
        time.sleep(1.1)
        cutoff = int(time.time())
        table.manage_snapshots().rollback_to_snapshot(oldest).commit()
        append(table, 6)
        older_than = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(cutoff))
        outcome = subject.run("expireSnapshots", {"olderThan": older_than, "allowShortRetention": True})
        assert outcome.committed == "True"
        assert table.refresh().snapshot_as_of_timestamp(cutoff * 1000).snapshot_id == head
        assert 5 in rows_of(table, head)


@pytest.mark.parametrize("log", ["kept", "cleared"])
@pytest.mark.parametrize("new_rows", [[], [7]])
def test_create_or_replace_can_be_undone(lake, log, new_rows):
    table = lake.create(commits=2)
    days_pass(table, 20)
    replaced = table.current_snapshot().snapshot_id

    def replace(metadata):
        metadata.update({"current-snapshot-id": -1, "refs": {}, "last-updated-ms": int(time.time() * 1000)})
        if log == "cleared":
            metadata["snapshot-log"] = []

    edit_json(table.metadata_location, replace)
    if new_rows:
        append(table.refresh(), *new_rows)
    assert expire(lake).result["expiredSnapshots"] == 1
    assert rows_of(table, replaced) == [0, 1]

    days_pass(table, 6)
    assert expire(lake).result["expiredSnapshots"] == 1
    assert len(list(local(table.location()).rglob("*.parquet"))) == len(new_rows)


def test_a_branch_keeps_the_head_that_it_had_at_the_cutoff(lake):
    table = lake.create(commits=1)
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "work").commit()
    append(table, 1, branch="work")
    append(table, 2, branch="work")
    former_head = table.refs()["work"].snapshot_id
    days_pass(table, 20)
    append(table, 3, branch="work")
    assert expire(lake).result["expiredSnapshots"] == 1
    assert rows_of(table, former_head) == [0, 1, 2]


def test_a_cutoff_under_an_hour_is_refused(lake):
    table = lake.create(commits=3)
    days_pass(table, 10)
    for older_than in "3m", "59m", "2100-01-01T00:00:00Z":
        assert "allowShortRetention" in lake.refuses(
            "RetentionTooShort", {"olderThan": older_than}, kind="expireSnapshots"
        )
    table.transaction().set_properties({"history.expire.max-snapshot-age-ms": "1000"}).commit_transaction()
    assert "max-snapshot-age-ms" in lake.refuses("RetentionTooShort", kind="expireSnapshots")
    assert len(snapshot_ids(table)) == 3
    assert expire(lake, olderThan="1h").result["expiredSnapshots"] == 2


def test_a_short_age_on_a_branch_is_raised_to_an_hour(lake):
    table = lake.create(commits=3)
    edit_json(table.metadata_location, lambda metadata: metadata["refs"]["main"].update({"max-snapshot-age-ms": 1}))
    assert expire(lake).result["expiredSnapshots"] == 0
    assert expire(lake, allowShortRetention=True).result["expiredSnapshots"] == 2


def test_the_result_names_the_table_property_that_extended_the_retention(lake):
    age = "history.expire.max-snapshot-age-ms"
    days_pass(lake.create(commits=3, properties={age: str(30 * DAY)}), 10)
    kept = expire(lake, olderThan="7d").result
    assert (kept["expiredSnapshots"], kept["retentionExtendedBy"]) == (0, [age])
    assert "retentionExtendedBy" not in expire(lake, olderThan="40d").result


@pytest.mark.parametrize("writer", MARKERS)
def test_a_streaming_writer_finds_its_marker_from_the_head(lake, writer):
    table = lake.create(commits=1)
    for id in 1, 2:
        append(table, id, snapshot_properties=MARKERS[writer])
    marker = table.current_snapshot().snapshot_id
    append(table, 3)
    append(table, 4, snapshot_properties=MARKERS["Flink job a"] | {"flink.job-id": "b" * 32})
    days_pass(table, 6)
    result = expire(lake).result
    assert (result["expiredSnapshots"], result["snapshotsKeptForWriters"]) == (2, 2)
    assert list(ancestors_of(table.refresh().current_snapshot(), table.metadata))[-1].snapshot_id == marker

    days_pass(table, 2)
    assert expire(lake, keepWriterMarkersFor="9d").result["expiredSnapshots"] == 0
    assert expire(lake).result["expiredSnapshots"] == 2


def stage(table, id, **summary):
    before = snapshot_ids(table)
    append(table, id, snapshot_properties={"wap.id": "month-end"} | summary, branch=None)
    (staged,) = set(snapshot_ids(table)) - set(before)
    return staged


def test_a_staged_snapshot_is_kept_until_it_is_published_or_thirty_days_old(lake):
    table = lake.create(commits=1)
    waiting = stage(table, 1)
    published = stage(table, 2)
    append(table, 2, snapshot_properties={"published-wap-id": "month-end", "source-snapshot-id": str(published)})
    days_pass(table, 6)
    assert expire(lake).result["snapshotsKeptForPublishing"] == 1
    assert published not in snapshot_ids(table) and 1 in rows_of(table, waiting)

    days_pass(table, 25)
    assert expire(lake, keepStagedSnapshotsFor="40d").result["expiredSnapshots"] == 0
    assert expire(lake).result["expiredSnapshots"] == 1


def test_the_commits_that_publishing_a_staged_overwrite_validates_are_kept(lake):
    table = lake.create(commits=2)
    parent = table.current_snapshot().snapshot_id
    staged = stage(table, 2, **{"replace-partitions": "true"})

    def set_parent(metadata):
        next(s for s in metadata["snapshots"] if s["snapshot-id"] == staged)["parent-snapshot-id"] = parent

    edit_json(table.metadata_location, set_parent)
    append(table.refresh(), 3)
    append(table, 4)
    days_pass(table, 6)
    assert expire(lake).result["expiredSnapshots"] == 1
    assert list(ancestors_of(table.refresh().current_snapshot(), table.metadata))[-1].snapshot_id == parent


@pytest.mark.parametrize("route", ["direct", "through a link in the table"])
def test_imported_files_are_kept(lake, tmp_path, route):
    source = tmp_path / "other-team/sales"
    write_deltalake(source, pyarrow.table({"id": [5]}, schema=SCHEMA))
    (imported,) = source.glob("*.parquet")
    table = lake.create(commits=1)
    (own,) = data_files(table)
    if route != "direct":
        (local(own).parent / "link").symlink_to(source)
        imported = local(own).parent / "link" / imported.name
    table.add_files([str(imported)])
    compact(table)
    allowed = lake.expire({"allowOutsideTable": True}, "--dry-run")
    assert allowed.report()[1][str(imported)]["outcome"] != "kept"

    outcome = lake.expire()
    assert outcome.kept() == {str(imported): "OutsideTable"} and str(local(own)) in outcome.deleted
    assert outcome.result["keptByReason"]["OutsideTable"] == {"files": 1, "bytes": imported.stat().st_size}
    assert DeltaTable(source).to_pyarrow_table()["id"].to_pylist() == [5]


def test_expired_files_in_a_former_table_location_are_deleted(lake, tmp_path):
    table = lake.create(commits=1)
    (old,) = data_files(table)
    edit_json(table.metadata_location, lambda metadata: metadata.update(location=f"file://{tmp_path}/moved"))
    compact(table.refresh())
    outcome = lake.expire()
    assert str(local(old)) in outcome.deleted and (outcome.kept(), ids(table)) == ({}, [0])


def test_a_metadata_path_in_the_warehouse_does_not_make_other_tables_files_deletable(lake):
    table = lake.create(commits=1, properties={"write.metadata.path": f"{lake.warehouse}/metadata"})
    table.transaction().remove_properties("write.metadata.path").commit_transaction()
    neighbour = lake.create("neighbour", commits=1)
    table.add_files(data_files(neighbour))
    compact(table)
    outcome = lake.expire()
    assert outcome.kept() == {str(local(data_files(neighbour)[0])): "OutsideTable"} and ids(neighbour) == [0]


@pytest.mark.parametrize("damage", ["the file is lost", "the manifest names it wrongly"])
def test_old_files_are_kept_while_their_replacement_is_missing(lake, damage):
    table = lake.create(commits=3)
    compact(table)
    (compacted,) = data_files(table)
    if damage == "the file is lost":
        local(compacted).unlink()
    else:
        edit_avro(manifests_of(table)[0], lambda entry: entry["data_file"].update(file_path=compacted + "x"))
    append(table, 3)
    before = snapshot_ids(table)
    refused = lake.expire()
    assert (refused.reason, refused.deleted, snapshot_ids(table)) == ("LiveFilesMissing", set(), before)
    assert os.path.basename(compacted) in refused.message and rows_of(table, before[2]) == [0, 1, 2]
    assert lake.expire({"allowMissingFiles": True}).result["expiredSnapshots"] == len(before) - 1


def test_only_files_that_were_added_after_the_expired_snapshots_are_checked_for_existence(s3_lake, s3_proxy):
    table = s3_lake.create(commits=5)
    s3_lake.expire()
    old = set(data_files(table.refresh()))
    table.delete("id = 0")
    append(table, 9)
    (new,) = set(data_files(table)) - old
    s3_lake.use_proxy(s3_proxy)
    assert s3_lake.expire().result["expiredSnapshots"] == 2
    asked = [request.path for request in s3_proxy.requests if request.path.endswith(".parquet")]
    assert [os.path.basename(path) for path in asked] == [os.path.basename(new)]


@pytest.mark.parametrize("damage", ["list is lost", "list is cut", "manifest is lost"])
def test_a_damaged_snapshot_can_be_expired(lake, damage):
    table = lake.create(commits=2)
    manifest = local(manifests_of(table)[0])
    manifest_list = local(table.current_snapshot().manifest_list)
    table.delete("id = 1")
    if damage == "list is cut":
        manifest_list.write_bytes(manifest_list.read_bytes()[:-20])
    else:
        (manifest_list if damage == "list is lost" else manifest).unlink()
    assert lake.expire({"retainLast": 2}).reason == "ReadFailed"

    result = lake.expire().result
    assert (result["expiredSnapshots"], result["unreadableManifests"], ids(table)) == (2, 1, [0])
    assert lake.clean(kind="verifyTable").reason == "Completed"
    lake.clean()
    assert len(list((local(table.location()) / "data").rglob("*.parquet"))) == 1


def test_the_trash_undoes_an_expiry(lake):
    table = lake.create(commits=2)
    former = table.current_snapshot().snapshot_id
    table.delete()
    earlier_metadata = table.metadata_location
    outcome = lake.expire({"trash": {"keepFor": "7d"}})
    assert outcome.result["trashedFiles"] == len(outcome.deleted) > 0

    local(earlier_metadata).unlink()
    assert lake.clean({"trashLocation": outcome.result["trashLocation"]}, kind="restoreFiles").reason == "Completed"
    assert rows_of(lake.catalog.register_table("db.recovered", earlier_metadata), former) == [0, 1]


@pytest.mark.parametrize("allowed", [False, True])
def test_pruning_keeps_a_copy_outside_the_replica_unless_allowed(pair, allowed):
    imported = pair.source.folder / "imported/a.parquet"
    imported.parent.mkdir()
    pyarrow.parquet.write_table(pyarrow.table({"id": [5]}, schema=SCHEMA), imported)
    table = pair.source.create(commits=1)
    table.add_files([f"file://{imported}"])
    pair.prefixes += copies.prefix_pairs((f"file://{imported.parent}", f"file://{pair.target.folder}/imported"))
    assert pair.copy().committed == "True"
    compact(table)
    pair.source.expire()

    outcome = pair.copy(prune=True, allowOutsideTable=allowed)
    copy = str(pair.target.folder / "imported/a.parquet")
    assert outcome.result["prunedFiles"] > 0 and (copy in outcome.deleted) == allowed
    assert outcome.kept() == ({} if allowed else {copy: "OutsideTable"})


def test_a_file_whose_recorded_size_is_wrong_is_moved_to_the_trash(s3_lake, s3):
    """Tools that rewrite a table's paths often leave the old file sizes in its metadata."""
    table = s3_lake.create(commits=1)
    (file,) = data_files(table)
    s3.put(file, s3.read(file) + b"longer")
    table.delete()
    outcome = s3_lake.expire({"trash": {"keepFor": "7d"}})
    assert outcome.reason == "Completed", outcome.message
    assert file in outcome.deleted and outcome.result["trashedFiles"] == len(outcome.deleted)


def test_an_expiry_empties_the_trash_that_is_due(lake):
    lake.create(commits=2).delete()
    trashed = lake.expire({"trash": {"keepFor": "1s"}}).result
    time.sleep(1.1)
    result = lake.expire().result
    assert (result["expiredSnapshots"], result["emptiedFiles"]) == (0, trashed["trashedFiles"] + 1)
    assert not local(trashed["trashLocation"]).exists()
