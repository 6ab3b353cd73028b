"""Spark writes Delta tables with features that delta-rs lacks, and reads them after each task."""

import shutil
import subprocess
from pathlib import Path

import pytest
from pyspark.sql.functions import udf

from support import product, servers
from support.delta import NO_RETENTION, Delta, of_kind
from support.delta_spark import InSpark

FEATURES = {
    "vectors, change data and v2 checkpoints in JSON": (
        {"delta.enableDeletionVectors": "true", "delta.enableChangeDataFeed": "true", "delta.checkpointPolicy": "v2"},
        {"checkpointV2.topLevelFileFormat": "json"},
        "*.checkpoint.*.json",
    ),
    "vectors, column mapping and v2 checkpoints in Parquet": (
        {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name", "delta.checkpointPolicy": "v2"},
        {"checkpointV2.topLevelFileFormat": "parquet"},
        "_sidecars/*.parquet",
    ),
    "checkpoints in parts": ({}, {"checkpoint.partSize": "2"}, "*.checkpoint.0*.parquet"),
}


@pytest.fixture
def spark(spark_context):
    return servers.delta_session(spark_context)


@pytest.mark.parametrize("case", FEATURES)
def test_a_table_is_vacuumed_and_copied_and_reads_the_same(spark, delta, case):
    properties, settings, checkpoint = FEATURES[case]
    replica = delta.sibling("dr")
    for key, value in settings.items():
        spark.conf.set(f"spark.databricks.delta.{key}", value)
    source = InSpark(spark, delta).create(properties | {"delta.checkpointInterval": "2"})
    copy = InSpark(spark, replica)
    for statement in "DELETE FROM $t WHERE id = 1", "UPDATE $t SET id = 33 WHERE id = 3", "DELETE FROM $t WHERE id = 5":
        source.sql(statement)
    has_changes = "delta.enableChangeDataFeed" in properties
    expected = {version: source.rows(version) for version in (1, 3)}
    changes = has_changes and source.changes()
    assert list(Path(delta.root, "_delta_log").glob(checkpoint))
    assert ("vectors" in case) == any("deletion_vector" in name for name in delta.files())

    orphans = {delta.put_file(name) for name in ("orphan.parquet", "_change_data/orphan", "deletion_vector_orphan.bin")}
    delta.backdate_data()
    assert delta.vacuum().deleted == orphans
    delta.copy(replica)
    if has_changes:
        assert source.changes() == changes

    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    by_spark = {row.path.split("/source/t/")[1] for row in source.sql("VACUUM $t RETAIN 0 HOURS DRY RUN")}
    delta.clean_log()
    deleted = delta.vacuum(NO_RETENTION).deleted
    assert deleted and deleted == {name for name in by_spark if "." in name} and source.rows() == expected[3]

    shutil.rmtree(delta.root)
    assert {version: copy.rows(version) for version in expected} == expected
    assert not has_changes or copy.changes() == changes


def test_a_shallow_clone_is_copied_with_the_files_and_deletion_vectors_that_it_references(spark, delta):
    properties = {"delta.enableDeletionVectors": "true", "delta.checkpointPolicy": "v2"}
    original = InSpark(spark, delta).create(properties)
    clone = Delta(f"{delta.parent}/clone")
    replica = delta.sibling("dr 1")
    original.sql("DELETE FROM $t WHERE id = 1")
    source = InSpark(spark, clone)
    source.sql(f"CREATE TABLE $t SHALLOW CLONE {original.name} TBLPROPERTIES ('delta.checkpointInterval' = '1')")
    source.sql("DELETE FROM $t WHERE id = 2")
    assert "p" in {add.get("deletionVector", {}).get("storageType") for add in clone.live_files().values()}
    expected = [source.rows(0), source.rows()]
    assert clone.vacuum(NO_RETENTION).deleted == set()

    replica = Delta(f"{replica.parent}/clone")
    clone.copy(replica)
    shutil.rmtree(delta.parent)
    copy = InSpark(spark, replica)
    assert [copy.rows(0), copy.rows()] == expected
    replica.succeeds("promoteReplica")
    copy.sql("DELETE FROM $t WHERE k = 'a:1'")
    assert [id for id, _ in copy.rows()] == [0, 4, 6, 8]


@pytest.mark.parametrize(
    "properties",
    [
        {"delta.columnMapping.mode": "name"},
        {"delta.enableDeletionVectors": "true", "delta.enableInCommitTimestamps": "true"},
    ],
    ids=["a legacy protocol", "vectors and in-commit timestamps"],
)
def test_spark_sees_unique_row_ids_and_continues_from_the_high_water_mark(spark, delta, properties):
    table = InSpark(spark, delta).create(properties | {"delta.checkpointInterval": "2"})
    spark.conf.set("spark.databricks.delta.stats.collect", "false")
    table.sql("INSERT INTO $t VALUES (10, 'b'), (11, 'b')")
    spark.conf.unset("spark.databricks.delta.stats.collect")
    table.sql("DELETE FROM $t WHERE id = 1")
    assert not all("stats" in add for add in delta.live_files().values())

    mark = delta.succeeds("enableRowTracking", {"maxFilesPerCommit": 2}).result["rowIdHighWaterMark"]
    ids = table.row_ids()
    assert len(set(ids.values())) == len(ids) == 11 and max(ids.values()) <= mark
    times = [info.get("inCommitTimestamp") for info in of_kind("commitInfo", delta.history())]
    assert "delta.enableInCommitTimestamps" not in properties or times == sorted(set(times))

    table.sql("INSERT INTO $t VALUES (20, 'c')")
    table.sql("UPDATE $t SET k = 'd' WHERE id = 4")
    assert table.row_ids() == ids | {20: mark + 1}
    delta.succeeds("verifyTable")

    # Files of earlier versions have been vacuumed, so the copy writes its own checkpoint for the replica.
    table.sql("DELETE FROM $t WHERE k = 'b'")
    expected = table.row_ids()
    mark = delta.high_water_mark()
    replica = delta.sibling("dr")
    if delta.versions()[-1] % 2 == 0:
        table.sql("ALTER TABLE $t SET TBLPROPERTIES ('note' = 'Spark checkpoints only even versions')")
    assert delta.vacuum(NO_RETENTION).deleted and delta.copy(replica)
    assert f"_delta_log/{delta.versions()[-1]:020}.checkpoint.parquet" in replica.files() - delta.files()
    shutil.rmtree(delta.root)
    replica.succeeds("promoteReplica")
    copy = InSpark(spark, replica)
    copy.sql("INSERT INTO $t VALUES (21, 'c')")
    assert copy.row_ids() == expected | {21: mark + 1}


def test_a_spark_write_that_began_before_row_tracking_was_enabled_commits_with_row_ids(spark, delta):
    table = InSpark(spark, delta).create({})
    manifests = delta.manifests("enableRowTracking")
    command = [str(product.BINARY), "run", "-f", "-"]

    def enable_meanwhile(id):
        return id + subprocess.run(command, input=manifests, text=True, capture_output=True).returncode

    spark.udf.register("enable_meanwhile", udf(enable_meanwhile, "long").asNondeterministic())
    table.sql("INSERT INTO $t SELECT enable_meanwhile(id), 'c' FROM range(20, 21, 1, 1)")
    ids = table.row_ids()
    assert delta.versions()[-1] == 4 and sorted(ids.values()) == list(range(11)) and ids[20] == 10
