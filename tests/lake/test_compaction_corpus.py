"""Compacts every Iceberg table in tests/fixtures, and reads it with Spark, PyIceberg and DuckDB."""

import pytest
from pyiceberg.table import StaticTable

from support import copies, fixtures, readers
from support.fixtures import EXPECTED, digest
from support.java_tables import ZERO_AGE, live_files, manifests_in, pick

SKIPPED_FORMATS = {"v2_mor_orc": "ORC", "v2_mor_avro": "Avro"}


class FixtureTable:
    def __init__(self, spark, name, name_in_spark):
        self.spark = spark
        self.name = name
        self.name_in_spark = name_in_spark
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)

    def metadata_location(self):
        load = self.spark._jvm.org.apache.iceberg.spark.Spark3Util.loadIcebergTable
        return load(self.spark._jsparkSession, self.name_in_spark).operations().current().metadataFileLocation()

    def live_files(self):
        return live_files(manifests_in(copies.read_json(self.metadata_location())))

    def succeed(self, kind, task=None):
        outcome = fixtures.clean(self.name, task, kind=kind)
        assert outcome.reason == "Completed", outcome.message
        return outcome

    def check(self, other_readers):
        """Asserts that Spark and these other readers find the rows that the table was created with."""
        expected = EXPECTED[self.name]["rows"]["current"]
        assert digest(self.spark.table(self.name_in_spark).collect()) == expected
        if "pyiceberg" in other_readers:
            assert digest(StaticTable.from_metadata(self.metadata_location()).scan().to_arrow().to_pylist()) == expected
        if "duckdb" in other_readers:
            scan = readers.duckdb().sql(f"FROM iceberg_scan('{self.metadata_location()}')")
            assert digest(scan.to_arrow_table().to_pylist()) == expected


@pytest.fixture
def table(name, spark, in_spark):
    return FixtureTable(spark, name, in_spark(name))


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in SKIPPED_FORMATS])
def test_every_reader_finds_the_same_rows_after_compaction_expiry_and_an_orphan_scan(name, table, spark):
    before = table.live_files()
    inputs = [file for file in before if file["content"] == 0]

    outcome = table.succeed("rewriteDataFiles", {"rewriteAll": True, "verify": "Content"})

    after = table.live_files()
    # A commit removes Hadoop's checksum of the version hint, which would not match the new hint.
    assert all(path.endswith("/.version-hint.text.crc") for path in outcome.deleted)
    assert not {file["file_path"] for file in before} & {file["file_path"] for file in after}
    assert all(file["content"] == 0 for file in after)
    expected = {
        "rewrittenFiles": len(inputs),
        "rewrittenBytes": sum(file["file_size_in_bytes"] for file in inputs),
        "addedFiles": len(after),
        "addedBytes": sum(file["file_size_in_bytes"] for file in after),
        "removedDeleteFiles": len(before) - len(inputs),
        "filesBefore": len(inputs),
        "filesAfter": len(after),
        "skippedFiles": 0,
    }
    assert {field: outcome.result[field] for field in expected} == expected
    table.check(["pyiceberg", "duckdb"])

    compacted = table.metadata_location()
    assert table.succeed("rewriteDataFiles", {"minInputFiles": 2}).result["groups"] == 0
    assert table.metadata_location() == compacted

    table.succeed("rewriteManifests")
    if name != "gc_disabled":
        table.succeed("expireSnapshots", ZERO_AGE)
        table.succeed("deleteOrphanFiles", ZERO_AGE)
    table.check(["pyiceberg", "duckdb"])
    for ref, rows in EXPECTED[name]["rows"]["refs"].items():
        if ref != "main":
            assert digest(spark.sql(f"SELECT * FROM {table.name_in_spark} VERSION AS OF '{ref}'").collect()) == rows


@pytest.mark.parametrize("name", SKIPPED_FORMATS)
def test_orc_and_avro_files_are_skipped_with_their_reason(name, table):
    before = table.live_files()
    count = sum(file["content"] == 0 for file in before)
    result = table.succeed("rewriteDataFiles", {"rewriteAll": True}).result
    assert pick(result, "rewrittenFiles", "skippedFiles") == (0, count)
    (skipped,) = result["skippedByReason"]
    assert SKIPPED_FORMATS[name] in skipped["reason"] and skipped["files"] == count
    table.check(EXPECTED[name]["also_read_by"])


@pytest.mark.parametrize("name", ["v3_dv_lineage"])
def test_spark_finds_the_same_row_lineage(name, table, spark):
    query = f"SELECT _row_id, _last_updated_sequence_number, * FROM {table.name_in_spark} ORDER BY _row_id"
    before = spark.sql(query).collect()
    assert table.succeed("rewriteDataFiles", {"rewriteAll": True}).result["rewrittenFiles"]
    assert spark.sql(query).collect() == before


@pytest.mark.parametrize(
    "name",
    ["v1_unpartitioned", "v1_upgraded_v2", "v2_mor_parquet", "v2_mor_orc", "v2_equality_deletes", "v3_dv_lineage"],
)
def test_rewriting_manifests_changes_no_entry(name, table):
    def entries():
        fields = "file_path", "record_count", "lower_bounds", "sequence_number", "file_sequence_number", "snapshot_id"
        return sorted(repr(pick(file, *fields)) for file in table.live_files())

    before = entries()
    assert table.succeed("rewriteManifests").result["rewrittenManifests"]
    assert entries() == before
    table.check(EXPECTED[name]["also_read_by"])
