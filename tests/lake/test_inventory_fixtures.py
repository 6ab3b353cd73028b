"""Compares the inventory of every fixture table with what Spark, PyIceberg, delta-rs and PyArrow report."""

import json
from collections import Counter
from datetime import UTC
from urllib.parse import unquote

import pyarrow
import pyarrow.parquet
import pytest
from deltalake import DeltaTable
from pyiceberg.table import StaticTable

from support import fixtures
from support.fixtures import CATALOGS, EXPECTED, EXPECTED_DELTA
from support.inventory import Sqlite
from support.tables import local

CONTENTS = "data", "position_deletes", "equality_deletes"


@pytest.fixture
def inventory(tmp_path):
    return Sqlite(tmp_path / "inventory.db")


def check_sums_and_row_groups(inventory, name):
    files = inventory.units("files", name)

    def check(unit, files):
        data = [file for file in files if file["content"] == "data"]
        assert (unit["file_count"], unit["delete_file_count"]) == (len(files), len(files) - len(data))
        assert unit["size_bytes"] == sum(file["size_bytes"] for file in files)
        assert unit["row_count"] == sum(file["row_count"] for file in data)

    (table,) = inventory.units("tables", name)
    check(table, files)
    segments = inventory.units("segments", name)
    partitions = inventory.units("partitions", name)
    assert {segment["metadata_key"] for segment in segments} == {file["metadata_key"] for file in files}
    for segment in segments:
        check(segment, [file for file in files if file["metadata_key"] == segment["metadata_key"]])
    assert len(partitions) == len({json.dumps(file["partition_values"]) for file in files if file["partition_values"]})
    for partition in partitions:
        check(partition, [file for file in files if file["partition_values"] == partition["partition_values"]])

    expected = []
    for path in (file["path"] for file in files if file["file_format"] == "parquet"):
        footer = pyarrow.parquet.read_metadata(local(path))
        for index, group in enumerate(map(footer.row_group, range(footer.num_row_groups))):
            size = sum(group.column(column).total_compressed_size for column in range(group.num_columns))
            expected.append((path, index, group.num_rows, size))
    found = inventory.units("row_groups", name)
    columns = "path", "row_group_index", "row_count", "size_bytes"
    assert sorted(tuple(map(group.get, columns)) for group in found) == sorted(expected)
    return table


def test_each_iceberg_table_agrees_with_pyiceberg_or_spark(inventory, spark, in_spark):
    for name, expected in EXPECTED.items():
        catalog = CATALOGS[expected["catalog"]]
        identifier = fixtures.identifier(name)
        result = inventory.update(catalog, identifier, {"level": "RowGroup"}).result

        table = StaticTable.from_metadata(expected["metadata"])
        # PyIceberg does not report the size of a deletion vector within its Puffin file, so Spark reads version 3.
        if "pyiceberg" in expected["also_read_by"] and table.format_version < 3:
            snapshot = table.current_snapshot()
            manifests = snapshot.manifests(table.io) if snapshot else []
            listed = [entry.data_file for one in manifests for entry in one.fetch_manifest_entry(table.io)]
            listed = [
                (one.file_path, one.content, one.file_format.name, one.record_count, one.file_size_in_bytes)
                for one in listed
            ]
        else:
            size = "coalesce(content_size_in_bytes, file_size_in_bytes)"
            query = f"SELECT file_path, content, file_format, record_count, {size} FROM {in_spark(name)}.files"
            listed = spark.sql(query).collect()
        columns = "path", "content", "file_format", "row_count", "size_bytes"
        assert Counter(tuple(map(file.get, columns)) for file in inventory.units("files", name)) == Counter(
            (path, CONTENTS[content], format.lower(), rows, size) for path, content, format, rows, size in listed
        ), name

        unit = check_sums_and_row_groups(inventory, name)
        snapshot = table.current_snapshot()
        assert unit["deleted_row_count"] == sum(rows for _, content, _, rows, _ in listed if content == 1)
        assert (unit["table_uuid"], unit["location"]) == (str(table.metadata.table_uuid), table.location())
        assert unit["partition_keys"] == [field.name for field in table.spec().fields]
        assert [field["name"] for field in unit["schema"]["fields"]] == [one.name for one in table.schema().fields]
        assert unit["version"] == (snapshot and str(snapshot.snapshot_id))
        assert unit["last_modified_time"] == (snapshot.timestamp_ms if snapshot else table.metadata.last_updated_ms)
        kinds = "tables", "segments", "partitions", "files", "row_groups"
        assert result["overwrittenUnits"] == sum(len(inventory.units(kind, name)) for kind in kinds)
    assert len(inventory.sql("SELECT * FROM tables")) == len(EXPECTED)


def test_partition_values_with_special_characters_agree_with_spark(inventory, spark, in_spark):
    def in_utc(time):
        return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

    for name in "v2_awkward_partitions", "py_awkward_partitions":
        inventory.update(CATALOGS[EXPECTED[name]["catalog"]], fixtures.identifier(name))
        listed = spark.sql(f"SELECT file_path, partition FROM {in_spark(name)}.files").collect()
        assert {file["path"]: file["partition_values"] for file in inventory.units("files", name)} == {
            path: json.loads(json.dumps(partition.asDict(), default=in_utc)) for path, partition in listed
        }


def test_each_delta_table_agrees_with_delta_rs(inventory, unpacked):
    for name, expected in EXPECTED_DELTA.items():
        root = expected["location"]
        task = {"level": "RowGroup", "columnBounds": True}
        outcome = inventory.update(CATALOGS["filesystem"], root, task, format="Delta")
        assert outcome.reason == "Completed", outcome.message

        table = DeltaTable(root)
        adds = pyarrow.table(table.get_add_actions(flatten=True)).to_pylist()
        files = {file["path"]: file for file in inventory.units("files", name)}
        assert sorted(files) == sorted(f"{root}/{unquote(add['path'])}" for add in adds), name
        for add in adds:
            file = files[f"{root}/{unquote(add['path'])}"]
            assert (file["size_bytes"], file["row_count"]) == (add["size_bytes"], add["num_records"])
            assert file["last_modified_time"] == add["modification_time"]
            identifiers = file["columns_statistics"]["id"]
            assert identifiers == {kind: add[f"{kind}.id"] for kind in ("min", "max", "null_count")}
            partition = {key.removeprefix("partition."): add[key] for key in add if key.startswith("partition.")}
            assert (file["partition_values"] or {}) == json.loads(json.dumps(partition, default=str))

        unit = check_sums_and_row_groups(inventory, name)
        assert (unit["version"], unit["table_uuid"]) == (str(table.version()), table.metadata().id)
        assert unit["partition_keys"] == table.metadata().partition_columns
