"""Spark writes Delta tables with features that delta-rs lacks, and judges their compaction and their checkpoints."""

import json
import os
from pathlib import Path

import pyarrow.parquet
import pytest

from support import servers
from support.delta import of_kind
from support.delta_spark import InSpark
from support.java_tables import pick
from support.tables import OLD

TRACKED = "*, _metadata.row_id, _metadata.row_commit_version"


@pytest.fixture
def spark(spark_context):
    session = servers.delta_session(spark_context)
    for kind in "datetime", "int96":
        session.conf.set(f"spark.sql.parquet.{kind}RebaseModeInWrite", "CORRECTED")
    # A stream takes its catalog from the thread's active session.
    sessions = session._jvm.SparkSession
    sessions.setActiveSession(session._jsparkSession)
    yield session
    sessions.setActiveSession(spark_context._jsparkSession)


def create(spark, delta, definition, properties):
    table = InSpark(spark, delta)
    pairs = ", ".join(f"'delta.{key}' = '{value}'" for key, value in ({"checkpointInterval": 99} | properties).items())
    table.sql(f"CREATE TABLE $t {definition} TBLPROPERTIES ({pairs})")
    return table


def keep_only_our_checkpoint(delta):
    delta.set({"delta.checkpointInterval": "1"})
    assert delta.checkpoint().result["checkpointVersion"] == delta.versions()[-1]
    delta.clean_log()


@pytest.mark.parametrize("mode", ["name", "id"])
def test_rows_keep_their_ids_through_vectors_renames_and_drops(spark, delta, mode):
    features = {"columnMapping.mode": mode, "enableDeletionVectors": True, "enableRowTracking": True}
    features |= {"enableChangeDataFeed": True, "enableInCommitTimestamps": mode == "name"}
    definition = "(id LONG, old STRING, s STRUCT<a: INT, b: ARRAY<STRUCT<c: INT>>>, k STRING) USING delta"
    table = create(spark, delta, f"{definition} PARTITIONED BY (k)", features)
    nested = "named_struct('a', 1, 'b', array(named_struct('c', id)))"
    table.sql(f"INSERT INTO $t SELECT id, 'dropped', {nested}, concat('a:', id % 2) FROM range(0, 12, 1, 2)")
    table.sql("UPDATE $t SET s.a = 2 WHERE id IN (3, 4)")
    table.sql("ALTER TABLE $t DROP COLUMN old")
    table.sql("ALTER TABLE $t ADD COLUMN old STRING")
    table.sql("ALTER TABLE $t RENAME COLUMN s.a TO `x y`")
    version = delta.versions()[-1]
    before = table.rows(columns=TRACKED)
    mark = delta.high_water_mark()

    result = delta.compact().result

    assert pick(result, "addedFiles", "removedDeleteFiles", "skippedFiles") == (2, 2, 0)
    assert table.rows(columns=TRACKED) == table.rows(version, TRACKED) == before
    assert delta.high_water_mark() == mark + 12 and {add["baseRowId"] for add in delta.live_files().values()} == {
        mark + 1,
        mark + 7,
    }
    assert table.sql(f"SELECT * FROM table_changes('{table.name}', {version + 1})") == []
    times = [info.get("inCommitTimestamp") for info in of_kind("commitInfo", delta.history())]
    assert mode == "id" or times == sorted(set(times))
    assert delta.ids() == list(range(12))

    # The second compaction reads the ids that the first has stored.
    delta.compact(rewriteAll=True, sortBy=["s.`x y` DESC"])
    table.sql("DELETE FROM $t WHERE id = 0")
    assert table.rows(columns=TRACKED) == before[1:]

    # The checkpoint's statistics and partition values have the physical names.
    table.sql("ALTER TABLE $t SET TBLPROPERTIES ('delta.checkpoint.writeStatsAsStruct' = true)")
    table.sql("ALTER TABLE $t SET TBLPROPERTIES ('delta.checkpointInterval' = 1)")
    for path in Path(delta.root, "_delta_log").glob("*checkpoint*"):
        path.unlink()
    assert delta.checkpoint().result["checkpointVersion"] == delta.versions()[-1]
    delta.clean_log()
    assert table.rows(columns=TRACKED) == before[1:] and delta.ids() == list(range(1, 12))
    assert [row.id for row in table.sql("SELECT id FROM $t WHERE k = 'a:1' AND s.`x y` = 2")] == [3]


def test_spark_reads_every_type_and_prunes_correctly(spark, delta):
    """This includes delta-io/delta-rs#1286, because Spark writes its timestamps as INT96."""
    definition = "(id BYTE, f FLOAT, d DECIMAL(38, 2), day DATE, at TIMESTAMP, ntz TIMESTAMP_NTZ, s STRING, b BOOLEAN"
    table = create(
        spark, delta, f"{definition}, m MAP<STRING, ARRAY<SHORT>>) USING delta", {"enableTypeWidening": True}
    )
    long_text = "é" * 40
    table.sql(f"""INSERT INTO $t VALUES
        (1, float('NaN'), {"9" * 36}.01, '1000-01-01', '1500-01-01 00:00:00.000001', '2026-01-01',
            '{long_text}', true, NULL),
        (2, 0.1F, -0.01, '9999-12-31', '9999-12-30 23:59:59.123456', NULL, '', false, map('k', array(1, NULL)))""")
    table.sql("ALTER TABLE $t ALTER COLUMN id TYPE INT")
    table.sql("INSERT INTO $t (id) VALUES (100000)")
    as_text = "to_json(struct(*)), unix_micros(at)"
    before = table.rows(columns=as_text)

    assert pick(delta.compact().result, "addedFiles", "skippedFiles") == (1, 0)

    assert table.rows(columns=as_text) == before
    filters = f"f > 1e30 AND s = '{long_text}' AND d > {'9' * 36} AND day < '1001-01-01' AND at < '1501-01-01'"
    assert [row.id for row in table.sql(f"SELECT id FROM $t WHERE {filters}")] == [1]
    assert [row.id for row in table.sql("SELECT id FROM $t WHERE at > '9999-12-30 23:59:59.1234' AND f >= 0.1F")] == [2]
    assert spark.sql(f"SELECT * FROM {table.name} WHERE id > 100000").inputFiles() == []


def test_a_clustered_table_uses_its_columns_and_keeps_what_spark_has_clustered(spark, delta):
    table = create(spark, delta, "(id LONG, x LONG, y LONG) USING delta CLUSTER BY (x, y)", {})
    insert = "INSERT INTO $t SELECT id, id % 10, id % 7 FROM range({}, {}, 1, 2)"
    table.sql(insert.format(0, 50))
    table.sql("OPTIMIZE $t")
    clustered = set(delta.live_files())
    table.sql(insert.format(50, 100))
    delta.set({"delta.dataSkippingNumIndexedCols": "0"})

    assert pick(delta.compact(rewriteAll=True).result, "rewrittenFiles", "addedFiles") == (2, 1)

    add = delta.latest("add")
    assert clustered < set(delta.live_files()) and add["clusteringProvider"] == "lakewarden"
    assert json.loads(add["stats"])["maxValues"] == {"x": 9, "y": 6}
    assert json.loads(delta.latest("commitInfo")["operationParameters"]["clusterBy"]) == ["x", "y"]
    keep_only_our_checkpoint(delta)
    assert table.rows() == [(id, id % 10, id % 7) for id in range(100)]
    assert table.sql("DESCRIBE DETAIL $t")[0].clusteringColumns == ["x", "y"]
    assert delta.compact(rewriteAll=True).result["rewrittenFiles"] == 1


def test_a_stream_that_runs_across_the_commit_gets_no_duplicate(spark, delta, tmp_path):
    delta.write(0).write(1)
    name = servers.unique("stream")
    stream = spark.readStream.format("delta").load(delta.root).writeStream.format("memory").queryName(name)
    query = stream.option("checkpointLocation", str(tmp_path / "offsets")).start()
    try:
        query.processAllAvailable()
        assert delta.compact().result["rewrittenFiles"] == 2
        delta.write(2)
        query.processAllAvailable()
    finally:
        query.stop()
    assert sorted(row.id for row in spark.table(name).collect()) == [0, 1, 2]


def test_statistics_survive_a_checkpoint_that_has_them_only_as_columns(spark, delta):
    properties = {"checkpoint.writeStatsAsJson": False, "checkpoint.writeStatsAsStruct": True, "checkpointInterval": 1}
    definition = "(id SHORT, f DOUBLE, d DECIMAL(20, 2), at TIMESTAMP, s STRUCT<t: STRING>, k DATE) USING delta"
    table = create(spark, delta, f"{definition} PARTITIONED BY (k)", properties | {"enableDeletionVectors": True})
    table.sql("INSERT INTO $t VALUES (1, 0.5, 1.25, '2026-01-01 01:02:03.456', struct('a'), '2026-01-01')")
    expected = json.loads(delta.latest("add")["stats"])
    rows = table.rows()

    # Spark 3 writes only JSON or nothing, so the first of our checkpoints reads the commits.
    for path in Path(delta.root, "_delta_log").glob("*checkpoint*"):
        path.unlink()
    keep_only_our_checkpoint(delta)
    (checkpoint,) = Path(delta.root, "_delta_log").glob("0*.parquet")
    (add,) = filter(None, pyarrow.parquet.read_table(checkpoint)["add"].to_pylist())
    assert "stats" not in add and str(add["partitionValues_parsed"]["k"]) == "2026-01-01"
    assert table.rows() == rows and delta.ids() == [1]

    delta.set({"delta.checkpoint.writeStatsAsJson": "true", "delta.checkpoint.writeStatsAsStruct": "false"})
    keep_only_our_checkpoint(delta)
    (checkpoint,) = Path(delta.root, "_delta_log").glob("0*.parquet")
    (add,) = filter(None, pyarrow.parquet.read_table(checkpoint)["add"].to_pylist())
    assert json.loads(add["stats"]) == expected


def test_v2_checkpoints_and_their_sidecars_are_cleaned_up_and_spark_continues(spark, delta):
    features = {"checkpointPolicy": "v2", "checkpointInterval": 2, "enableRowTracking": True}
    table = create(spark, delta, "(id LONG) USING delta", features | {"enableDeletionVectors": True})
    for id in range(3):
        table.sql(f"INSERT INTO $t SELECT id FROM range({id * 2}, {id * 2 + 2}, 1, 1)")
    table.sql("DELETE FROM $t WHERE id = 0")
    log = Path(delta.root, "_delta_log")
    for path in log.rglob("*"):
        os.utime(path, (OLD, OLD))
    assert len(list(log.glob("_sidecars/*.parquet"))) == 2
    ids = table.row_ids()
    delta.set({"owner": "a"})
    delta.set({"owner": "b"})

    result = delta.checkpoint().result

    assert result["checkpointVersion"] == 6 and delta.versions() == [4, 5, 6]
    assert len(list(log.glob("_sidecars/*.parquet"))) == 1
    assert not [path for path in log.iterdir() if path.name.lstrip(".") < f"{4:020}"]
    assert dict(table.rows(4, "id, _metadata.row_id")) == ids
    delta.clean_log()
    table.sql("INSERT INTO $t VALUES (9)")
    assert table.row_ids() == ids | {9: 6}
