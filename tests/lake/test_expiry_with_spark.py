"""After an expiry, Spark can still time travel, publish staged snapshots and resume streams."""

import time
from datetime import UTC, datetime

import pytest

from support import product, servers


class SparkTable:
    def __init__(self, spark, folder):
        self.spark = spark
        self.folder = folder
        self.catalog = servers.add_catalog(spark, servers.unique("e"), {"type": "hadoop", "warehouse": str(folder)})
        self.name = f"{self.catalog}.db.t"
        self.sql("CREATE TABLE {t} (id bigint, k int) USING iceberg PARTITIONED BY (k)")

    def sql(self, statement):
        return self.spark.sql(statement.format(t=self.name, catalog=self.catalog)).collect()

    def ids(self, clause=""):
        return sorted(row.id for row in self.sql(f"SELECT id FROM {{t}} {clause}"))

    def expire(self, cutoff):
        task = {"olderThan": datetime.fromtimestamp(cutoff, UTC).isoformat(), "allowShortRetention": True}
        return product.run_task({"filesystem": {"warehouse": str(self.folder)}}, "db.t", task, kind="expireSnapshots")


@pytest.fixture
def table(spark, tmp_path):
    return SparkTable(spark, tmp_path)


def next_second():
    cutoff = int(time.time()) + 1
    time.sleep(cutoff + 0.1 - time.time())
    return cutoff


def test_on_a_linear_history_exactly_one_more_snapshot_is_kept_than_by_java(table):
    for id in range(3):
        table.sql(f"INSERT INTO {{t}} VALUES ({id}, 0)")
    cutoff = next_second()
    table.sql("INSERT INTO {t} VALUES (3, 0)")
    query = "SELECT snapshot_id FROM {t}.snapshots ORDER BY committed_at"
    before = table.sql(query)

    table.expire(cutoff)
    assert table.sql(query) == before[2:] and table.ids(f"TIMESTAMP AS OF {cutoff}") == [0, 1, 2]
    by_java = table.spark._jvm.org.apache.iceberg.hadoop.HadoopTables().load(f"{table.folder}/db/t")
    by_java.expireSnapshots().expireOlderThan(cutoff * 1000).commit()
    assert table.sql(query) == before[3:]


def test_time_travel_to_the_cutoff_survives_create_or_replace(table):
    table.sql("INSERT INTO {t} VALUES (0, 0)")
    table.sql("INSERT INTO {t} VALUES (1, 0)")
    cutoff = next_second()
    table.sql("CREATE OR REPLACE TABLE {t} USING iceberg AS SELECT 7L AS id, 0 AS k")
    assert table.expire(cutoff).result["expiredSnapshots"] == 1
    assert (table.ids(f"TIMESTAMP AS OF {cutoff}"), table.ids()) == ([0, 1], [7])


def test_a_staged_overwrite_can_be_published_after_an_expiry(table):
    table.sql("INSERT INTO {t} VALUES (0, 0)")
    table.sql("INSERT INTO {t} VALUES (1, 1)")
    table.sql("ALTER TABLE {t} SET TBLPROPERTIES ('write.wap.enabled'='true')")
    table.spark.conf.set("spark.wap.id", "audit")
    try:
        table.spark.sql("SELECT 5L AS id, 0 AS k").writeTo(table.name).overwritePartitions()
    finally:
        table.spark.conf.unset("spark.wap.id")
    table.sql("INSERT INTO {t} VALUES (2, 2)")
    table.sql("INSERT INTO {t} VALUES (3, 3)")
    assert table.expire(next_second()).result["expiredSnapshots"] == 1

    table.sql("CALL {catalog}.system.publish_changes('db.t', 'audit')")
    assert table.ids() == [1, 2, 3, 5]
    assert table.expire(next_second()).result["expiredSnapshots"] == 4


def test_a_stream_that_repeats_its_last_batch_writes_no_row_twice(table, tmp_path):
    table.sql("INSERT INTO {t} VALUES (0, 0)")
    table.spark.sql("SELECT 1L AS id, 0 AS k").write.parquet(str(tmp_path / "input"))

    def stream():
        rows = table.spark.readStream.schema("id bigint, k int").parquet(str(tmp_path / "input"))
        writer = rows.writeStream.trigger(availableNow=True).option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.format("iceberg").toTable(table.name).awaitTermination()

    stream()
    table.sql("INSERT INTO {t} VALUES (2, 0)")
    assert table.expire(next_second()).result["expiredSnapshots"] == 1
    # This simulates a stream that died after it committed to the table but before it wrote its checkpoint.
    for file in (tmp_path / "checkpoint/commits").iterdir():
        file.unlink()
    stream()
    assert table.ids() == [0, 1, 2]
