"""An inconsistent Delta log is detected, and the logs that real engines write are never mistaken for one."""

import json
import os
import time
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from deltalake.transaction import AddAction

from support import servers
from support.delta import NO_RETENTION, RETENTION, Delta, of_kind
from support.inventory import Sqlite
from support.tables import OLD

ROW_TRACKING = "enableRowTracking"


def log_file(table, version, kind="json"):
    return Path(table.root, f"_delta_log/{version:020}.{kind}")


def write_partitions(table, *ids, **options):
    return table.write(*ids, columns={"k": [str(id) for id in ids]}, partition_by=["k"], **options)


def added_by(table, version):
    return [add["path"] for add in of_kind("add", table.actions(version))]


def drop_last(table, version, kind):
    """Removes the last action of this kind from a commit, deletes the commit's checksum, and returns the action."""
    actions = table.actions(version)
    lost = [action for action in actions if kind in action][-1]
    actions.remove(lost)
    log_file(table, version).write_text("".join(f"{json.dumps(action)}\n" for action in actions))
    log_file(table, version, "crc").unlink(missing_ok=True)
    return lost[kind]


def omit_from_checkpoint(table, version, path):
    file = log_file(table, version, "checkpoint.parquet")
    rows = pyarrow.parquet.read_table(file)
    pyarrow.parquet.write_table(rows.filter([not add or add["path"] != path for add in rows["add"].to_pylist()]), file)


def delete_last_checkpoint(table):
    Path(table.root, "_delta_log/_last_checkpoint").unlink()


def kept_as_inconsistent(table, outcome):
    kept = outcome.kept().items()
    return {path.removeprefix(f"{table.root}/") for path, reason in kept if reason == "InconsistentLog"}


def inconsistency(outcome):
    return outcome.report()[0].get("inconsistentLog")


def assert_is_consistent(table):
    orphan = table.put_file("orphan.parquet")
    outcome = table.vacuum()
    assert (inconsistency(outcome), outcome.deleted) == (None, {orphan})


def overwrite_with_the_same_file(table):
    (add,) = table.write(1).live_files().values()
    again = AddAction(add["path"], add["size"], {}, add["modificationTime"], True, add["stats"])
    table.open().create_write_transaction([again], "overwrite", table.open().schema())
    return add["path"]


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_delta_rs_4713_a_file_that_one_commit_adds_and_removes_is_kept_until_a_later_one_removes_it(
    delta, has_checkpoint
):
    path = overwrite_with_the_same_file(delta)
    if has_checkpoint:
        delta.open().create_checkpoint()
    orphan = delta.put_file("orphan.parquet")
    assert delta.vacuum(NO_RETENTION).deleted == {orphan} and delta.ids() == [1]
    delta.write(2, mode="overwrite")
    assert delta.vacuum(NO_RETENTION).deleted == {path} and delta.ids() == [2]


def test_row_tracking_refuses_a_file_that_one_commit_adds_and_removes_until_a_checkpoint(delta):
    path = overwrite_with_the_same_file(delta)
    assert path in delta.refuses("VerificationFailed", ROW_TRACKING)
    delta.open().create_checkpoint()
    assert delta.succeeds(ROW_TRACKING).result["backfilledFiles"] == 1 and delta.ids() == [1]


def test_the_files_of_a_truncated_commit_are_kept_while_removed_files_are_still_deleted(delta):
    (removed,) = write_partitions(delta, 0).live_files()
    write_partitions(delta, 1, mode="overwrite")
    original = log_file(write_partitions(delta, 2, 3, 4), 2).read_bytes()
    lost = drop_last(delta, 2, "add")["path"]
    orphan = delta.put_file("orphan.parquet")

    outcome = delta.vacuum(NO_RETENTION)
    assert (outcome.deleted, kept_as_inconsistent(delta, outcome)) == ({removed}, {lost, orphan})
    assert "2.json adds 2 files, but its own metric num_added_files counts 3" in inconsistency(outcome)
    assert "The vacuum keeps every file that the log has not removed" in outcome.output
    assert "2.json" in delta.refuses("VerificationFailed", ROW_TRACKING)

    log_file(delta, 2).write_bytes(original)
    assert delta.vacuum(NO_RETENTION).deleted == {orphan} and delta.ids() == [1, 2, 3, 4]


def test_a_checkpoint_does_not_hide_a_truncated_commit_until_the_log_is_cleaned(delta):
    lost = drop_last(write_partitions(delta, 1, 2), 0, "add")["path"]
    write_partitions(delta, 3).open().create_checkpoint()
    assert kept_as_inconsistent(delta, delta.vacuum(NO_RETENTION)) == {lost}
    delta.clean_log()
    assert delta.vacuum(NO_RETENTION).deleted == {lost}
    delta.succeeds(ROW_TRACKING)


def test_the_files_that_a_truncated_commit_removes_are_kept(delta):
    delta.write(1).write(2).open().optimize.compact()
    drop_last(delta, 2, "add")
    assert delta.vacuum(NO_RETENTION).deleted == set() and delta.ids(1) == [1, 2]


def test_a_commit_that_has_lost_a_remove_is_inconsistent(delta):
    write_partitions(delta, 1, 2)
    drop_last(write_partitions(delta, 3, mode="overwrite"), 1, "remove")
    assert "num_removed_files" in inconsistency(delta.vacuum(NO_RETENTION))


def test_no_earlier_tombstone_is_trusted_after_a_truncated_restore(delta):
    delta.write(1).write(2, mode="overwrite").open().restore(0)
    drop_last(delta, 2, "add")
    assert delta.vacuum(NO_RETENTION).deleted == set() and delta.ids(0) == [1]


def test_the_metrics_of_an_unknown_engine_are_not_checked(delta):
    info = {"engineInfo": "Other/1", "operation": "WRITE", "operationMetrics": {"num_added_files": 9, "numFiles": 9}}
    delta.write(1).commit({"commitInfo": info})
    assert_is_consistent(delta)


def test_the_trash_is_not_emptied_while_the_log_is_inconsistent(delta):
    original = log_file(write_partitions(delta, 1, 2), 0).read_bytes()
    delta.put_file("orphan.parquet")
    delta.vacuum({"trash": {"keepFor": "1s"}})
    time.sleep(1.5)
    drop_last(delta, 0, "add")
    assert delta.vacuum().result["emptiedFiles"] == 0
    log_file(delta, 0).write_bytes(original)
    assert delta.vacuum().result["emptiedFiles"] == 1


@pytest.mark.parametrize("evidence", ["commits", "hint", "earlier checkpoint"])
def test_delta_1727_a_file_that_a_checkpoint_omits_is_kept(delta, evidence):
    delta.write(0).write(1)
    (omitted,) = added_by(delta, 0)
    if evidence == "earlier checkpoint":
        delta.open().create_checkpoint()
        delta.clean_log()
    delta.write(2).write(3).open().create_checkpoint()
    omit_from_checkpoint(delta, 3, omitted)
    if evidence == "hint":
        delta.clean_log()
    else:
        delete_last_checkpoint(delta)

    outcome = delta.vacuum(NO_RETENTION)
    assert outcome.deleted == set() and "checkpoint of version 3" in inconsistency(outcome)
    delta.refuses("VerificationFailed", ROW_TRACKING)
    if evidence != "hint":
        log_file(delta, 3, "checkpoint.parquet").unlink()
        assert_is_consistent(delta)
        assert delta.ids() == [0, 1, 2, 3]


def test_a_restored_file_that_a_checkpoint_omits_is_kept_despite_its_old_tombstone(delta):
    (restored,) = delta.write(1).live_files()
    delta.write(2, mode="overwrite").open().restore(0)
    delta.open().create_checkpoint()
    omit_from_checkpoint(delta, 2, restored)
    assert delta.vacuum(NO_RETENTION).deleted == set(added_by(delta, 1)) and delta.ids(0) == [1]


def test_a_checkpoint_that_adds_a_removed_file_is_inconsistent(delta):
    (path,) = delta.write(1).live_files()
    delta.write(2).open().create_checkpoint()
    with log_file(delta, 1).open("a") as commit:
        commit.write("\n" + json.dumps({"remove": {"path": path, "dataChange": True}}))
    assert "commits have removed" in inconsistency(delta.vacuum(NO_RETENTION))


def test_a_copy_writes_no_checkpoint_of_an_inconsistent_log(delta):
    (removed,) = write_partitions(delta, 0).live_files()
    write_partitions(delta, 1, mode="overwrite")
    os.remove(Path(delta.root, removed))
    drop_last(write_partitions(delta, 2, 3), 2, "add")
    replica = delta.sibling("dr")
    assert "2.json" in delta.refuses("VerificationFailed", "copyTable", delta.copy_task(replica))
    assert not any(name.startswith("_delta_log") for name in replica.files())


def test_pruning_does_not_clean_an_inconsistent_log(delta):
    replica = delta.sibling("dr")
    drop_last(write_partitions(delta, 1, 2), 0, "add")
    delta.copy(replica)
    write_partitions(delta, 3).open().create_checkpoint()
    delta.clean_log()
    assert "0.json" in delta.refuses("VerificationFailed", "copyTable", delta.copy_task(replica, prune=True))
    assert replica.versions() == [0, 1]
    replica.clean_log()
    delta.copy(replica, prune=True)


def test_the_old_history_of_a_replaced_replica_is_not_an_inconsistency(delta):
    replica = delta.sibling("dr")
    delta.write(1).set({RETENTION: "interval 0 seconds"})
    delta.copy(replica)
    replica.write(99)
    delta.write(2).write(3).copy(replica, onDiverged="Replace")
    assert replica.versions() == [0, 1, 2, 3]
    replica.succeeds("promoteReplica")
    assert_is_consistent(replica)


@pytest.mark.parametrize("change_feed", ["false", "true"])
def test_no_operation_of_delta_rs_looks_inconsistent(delta, change_feed):
    columns = {"k": ["a b", "a:%", "a:%", "c"]}
    configuration = {"delta.enableChangeDataFeed": change_feed, "delta.checkpointInterval": "3"}
    delta.write(1, 2, 3, 4, columns=columns, partition_by=["k"], configuration=configuration)
    delta.write(5, 6, 7, 8, columns=columns)
    delta.open().update({"id": "20"}, predicate="id = 2")
    delta.open().delete("id = 3")
    delta.open().delete("k = 'c'")
    delta.write(9, columns={"k": ["a b"]}, mode="overwrite", predicate="id = 9 OR id = 1")
    source = pyarrow.table({"id": [6, 30], "k": ["a:%", "d"], "new": [1, 2]})
    merge = delta.open().merge(source, "s.id = t.id", source_alias="s", target_alias="t", merge_schema=True)
    merge.when_matched_update_all().when_not_matched_insert_all().execute()
    delta.open().optimize.compact(min_commit_interval=0)
    delta.open().optimize.z_order(["id"])
    delta.open().restore(3)
    assert_is_consistent(delta)
    delta.open().create_checkpoint()
    delta.clean_log()
    delta.write(1, 2, 3, 4, columns=columns, mode="overwrite", schema_mode="merge").open().create_checkpoint()
    assert_is_consistent(delta)


@pytest.mark.parametrize("features", ["false", "true"], ids=["plain", "vectors and change data"])
def test_no_operation_of_spark_looks_inconsistent_but_a_truncated_commit_does(spark_context, delta, features):
    spark = servers.delta_session(spark_context)
    spark.conf.set("spark.databricks.delta.writeChecksumFile.enabled", "false")
    clone = Delta(f"{delta.parent}/clone")
    properties = f"delta.enableDeletionVectors = {features}, delta.enableChangeDataFeed = {features}"
    for statement in (
        f"CREATE TABLE $t USING delta TBLPROPERTIES ({properties}, delta.checkpointInterval = 4) "
        "AS SELECT id FROM range(0, 12, 1, 2)",
        # The first task has no rows, so Spark counts a file that it does not commit.
        "INSERT INTO $t SELECT id FROM range(20, 26, 1, 3) WHERE id > 21",
        "DELETE FROM $t WHERE id IN (1, 22, 23)",
        "UPDATE $t SET id = 33 WHERE id = 3",
        "MERGE INTO $t t USING (SELECT id FROM range(10, 14)) s ON s.id = t.id "
        "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT *",
        "INSERT INTO $t REPLACE WHERE id = 7 VALUES (7)",
        f"CREATE TABLE delta.`{clone.root}` SHALLOW CLONE $t TBLPROPERTIES (delta.checkpointInterval = 1)",
        f"DELETE FROM delta.`{clone.root}` WHERE id = 2",
        "OPTIMIZE $t",
        "RESTORE $t TO VERSION AS OF 2",
        "INSERT OVERWRITE $t SELECT id FROM range(0, 4, 1, 2)",
    ):
        spark.sql(statement.replace("$t", f"delta.`{delta.root}`")).collect()
    (info,) = of_kind("commitInfo", delta.actions(1))
    assert int(info["operationMetrics"]["numFiles"]) == len(added_by(delta, 1)) + 1
    assert_is_consistent(delta)
    assert_is_consistent(clone)

    drop_last(delta, 0, "add")
    assert "0.json adds 1 files" in inconsistency(delta.vacuum())


@pytest.mark.parametrize("where", ["another partition", "another directory"])
def test_removed_files_are_kept_if_their_replacement_outside_the_scan_is_missing(delta, where):
    (old,) = write_partitions(delta, 1).live_files().values()
    is_inside = where == "another partition"
    file = Path(delta.root, "k=2/new.parquet") if is_inside else Path(delta.parent, "elsewhere/new.parquet")
    task = NO_RETENTION | ({"location": f"{delta.root}/k=1"} if is_inside else {})
    delta.commit({"remove": old | {"deletionTimestamp": OLD * 1000}}, {"add": old | {"path": f"file://{file}"}})
    assert "new.parquet" in delta.refuses("LiveFilesMissing", "deleteOrphanFiles", task)
    file.parent.mkdir()
    file.write_bytes(delta.read(old["path"]))
    assert delta.vacuum(task).deleted == {old["path"]}


@pytest.mark.parametrize("feature", ["collations", "collations-preview", "liquid"])
def test_a_writer_feature_blocks_only_commits_unless_the_protocol_applies_it_to_vacuum_or_readers(delta, feature):
    delta.write(1).set_features(feature, "domainMetadata")
    assert_is_consistent(delta)
    replica = delta.sibling("dr")
    delta.copy(replica)
    assert replica.ids() == [1]
    assert feature in delta.refuses("UnsupportedTable", ROW_TRACKING)
    delta.set_features(feature, readers=["vacuumProtocolCheck"])
    assert "vacuumProtocolCheck" in delta.refuses("UnsupportedTable")
    delta.succeeds("verifyTable")
    delta.set_features(readers=[feature])
    delta.refuses("UnsupportedTable", "verifyTable")


def test_an_unknown_writer_feature_blocks_no_task_that_only_reads(delta, tmp_path):
    delta.write(1).set_features("teleportation")
    assert delta.succeeds("verifyTable").result["checkedFiles"] == 1
    assert Sqlite(tmp_path / "inventory.db").update(delta.spec, delta.root, format="Delta").reason == "Completed"
    delta.refuses("UnsupportedTable")
    delta.refuses_to_copy("UnsupportedTable", delta.sibling("dr"))


def test_a_newer_commit_with_an_unknown_file_extension_is_not_ignored(delta):
    delta.write(1).write(2)
    log_file(delta, 1).rename(log_file(delta, 1, "json.zst"))
    assert "1.json.zst" in delta.refuses("UnsupportedTable", "deleteOrphanFiles", NO_RETENTION)
    log_file(delta, 1, "json.zst").rename(log_file(delta, 1))
    for name in f"{1:020}.json.zst", f"{2:020}.json.tmp", f"{2:020}.json#1":
        delta.put_file(f"_delta_log/{name}")
    assert_is_consistent(delta)


def test_part_of_a_later_checkpoint_shows_that_commits_are_missing(delta):
    (newest,) = added_by(delta.write(1).write(2), 1)
    log_file(delta, 1).rename(log_file(delta, 1, "checkpoint.0000000001.0000000002.parquet"))
    assert kept_as_inconsistent(delta, delta.vacuum(NO_RETENTION)) == {newest}
