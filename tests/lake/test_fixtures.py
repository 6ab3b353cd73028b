"""Runs orphan scans on tables that Spark and PyIceberg wrote, and compares the results with Spark's."""

import os

import pytest
from py4j.protocol import Py4JJavaError

from support import fixtures, servers, tables
from support.fixtures import EXPECTED, digest


def sparks_orphans(spark, table):
    catalog = table.split(".")[0]
    found = spark.sql(f"CALL {catalog}.system.remove_orphan_files(table => '{table}', dry_run => true)").collect()
    return {str(tables.local(path)) for (path,) in found}


@pytest.mark.parametrize("name", [name for name in EXPECTED if name != "gc_disabled"])
def test_exactly_the_orphans_are_deleted_and_spark_finds_the_same(name, spark, in_spark):
    expected = EXPECTED[name]
    table = in_spark(name)
    orphans = set(expected["orphans"])
    sizes = {path: os.path.getsize(path) for path in orphans}

    only_spark = sparks_orphans(spark, table) ^ orphans
    if name == "nest_outer":
        assert only_spark >= set(EXPECTED["nest_inner"]["reachable"]), "Spark would delete the nested table."
        only_spark = {path for path in only_spark if "/nest_inner/" not in path}
    assert only_spark == set()

    preview = fixtures.clean(name, {}, "--dry-run")
    assert preview.deleted == set()
    assert {path for path, line in preview.report()[1].items() if line["outcome"] == "wouldDelete"} == orphans

    outcome = fixtures.clean(name)
    assert outcome.deleted == orphans
    assert {
        path: line["size"] for path, line in outcome.report()[1].items() if line["outcome"] in ("deleted", "trashed")
    } == sizes
    assert (outcome.result["deletedFiles"], outcome.result["deletedBytes"]) == (len(sizes), sum(sizes.values()))
    assert fixtures.clean(name).result["orphanFiles"] == 0

    for snapshot, rows in expected["rows"]["snapshots"].items():
        assert digest(spark.sql(f"SELECT * FROM {table} VERSION AS OF {snapshot}").collect()) == rows


def test_a_table_with_gc_disabled_is_refused_as_it_is_by_spark(spark, in_spark):
    with pytest.raises(Py4JJavaError, match="GC is disabled"):
        sparks_orphans(spark, in_spark("gc_disabled"))
    for arguments in [], ["--dry-run"]:
        outcome = fixtures.clean("gc_disabled", {}, *arguments)
        assert (outcome.reason, outcome.deleted) == ("GarbageCollectionDisabled", set())


@pytest.mark.parametrize("name", ["external_data_path", "spark_external_paths"])
def test_a_path_outside_the_table_is_cleaned_only_when_allowed(name, unpacked):
    outside = unpacked / "external" / name
    assert fixtures.clean(name, {"location": str(outside)}).reason == "LocationNotAllowed"
    outcome = fixtures.clean(name, {"location": f"{outside}/", "allowOutsideTable": True})
    assert outcome.deleted and {os.path.basename(path) for path in outcome.deleted} == {"orphan-external"}
    assert not list(outside.rglob("orphan-external"))


@pytest.mark.parametrize("codec", ["uncompressed", "gzip", "snappy", "zstd"])
def test_the_files_of_a_staged_snapshot_are_kept_with_each_avro_codec(codec, spark, tmp_path):
    catalog = servers.add_catalog(spark, servers.unique("c"), {"type": "hadoop", "warehouse": str(tmp_path)})
    table = f"{catalog}.db.t"
    root = tmp_path / "db/t"
    properties = f"'write.wap.enabled'='true', 'write.manifest.compression-codec'='{codec}'"
    spark.sql(f"CREATE TABLE {table} (id int) USING iceberg TBLPROPERTIES ({properties})")
    spark.sql(f"INSERT INTO {table} VALUES (1)")
    spark.conf.set("spark.wap.id", "audit")
    spark.sql(f"INSERT INTO {table} VALUES (2)")
    spark.conf.unset("spark.wap.id")
    in_avro = {"uncompressed": b"null", "gzip": b"deflate", "snappy": b"snappy", "zstd": b"zstandard"}[codec]
    assert all(in_avro in file.read_bytes().split(b"avro.codec")[1][:12] for file in root.glob("metadata/*-m0.avro"))
    rows = servers.rows_by_snapshot(spark, table)
    orphan = tables.put_file(root / "data/orphan")
    assert len(rows) == 2 and spark.table(table).count() == 1

    outcome = tables.Lake(tmp_path).clean(table=root)

    assert outcome.deleted == {orphan}
    assert servers.rows_by_snapshot(spark, table) == rows
