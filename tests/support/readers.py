"""Reads a `JavaTable` with other projects' readers, each of which returns rows as `columns` describes them."""

import functools

import pyarrow
from pyiceberg.table import StaticTable

from support import columns, copies, servers

# Each reader rejects a whole table that has one of these types, whoever wrote its files.
UNSUPPORTED_TYPES = {
    "with_spark": {"time", "timestamp_ns", "timestamptz_ns", "unknown", "variant", "geometry", "geography"},
    "with_pyiceberg": {"variant", "geometry", "geography"},
    "with_duckdb": {"timestamptz_ns", "unknown", "variant", "geometry", "geography"},
}


def with_java(table, snapshot_id=None, has_lineage=False):
    """Reads with Iceberg's generic Java reader.

    Java writes the rows to a Parquet file for PyArrow, because a call through the gateway for each value would be slow.
    """
    iceberg = table.iceberg
    schema = table.refresh().schema()
    if has_lineage:
        schema = iceberg.MetadataColumns.schemaWithRowLineage(schema)
    scan = iceberg.data.IcebergGenerics.read(table.java)
    if snapshot_id:
        scan = scan.useSnapshot(snapshot_id)
    path = table.folder / servers.unique("rows-")
    output = iceberg.encryption.EncryptedFiles.plainAsEncryptedOutput(iceberg.Files.localOutput(str(path)))
    record = table.spark._jvm.Class.forName("org.apache.iceberg.data.Record")
    builder = iceberg.formats.FormatModelRegistry.dataWriteBuilder(iceberg.FileFormat.PARQUET, record, output)
    builder.schema(schema).spec(iceberg.PartitionSpec.unpartitioned())
    writer = builder.set("write.parquet.compression-codec", "uncompressed").build()
    records = scan.project(schema).build()
    # The gateway would choose the overload of `write` that takes one record.
    arguments = table.spark.sparkContext._gateway.new_array(table.spark._jvm.Object, 1)
    arguments[0] = records
    table.spark._jvm.java.beans.Statement(writer, "write", arguments).execute()
    writer.close()
    records.close()
    if not path.exists():
        return []
    rows = columns.from_parquet(path.read_bytes())
    path.unlink()
    return rows


def from_spark(frame):
    batches = frame._collect_as_arrow()
    return columns.from_arrow(pyarrow.Table.from_batches(batches)) if batches else []


def with_spark(table, where="true"):
    """Reads with Spark, which uses its vectorized reader unless the table has nested columns."""
    return from_spark(table.spark.sql(f"SELECT * FROM {table.name} WHERE {where}"))


def in_pyiceberg(table):
    return StaticTable.from_metadata(table.metadata_location, table.s3.properties if table.s3 else {})


def with_pyiceberg(table, where="true"):
    return columns.from_arrow(in_pyiceberg(table).scan(where).to_arrow())


@functools.cache
def duckdb():
    return copies.connect_duckdb()


def with_duckdb(table, where="true"):
    scan = duckdb().sql(f"FROM iceberg_scan('{table.metadata_location}') WHERE {where}")
    return columns.from_arrow(scan.to_arrow_table())


ALL = with_java, with_spark, with_pyiceberg, with_duckdb


def able_to_read(schema):
    """Returns the readers that support every type of a schema."""
    kinds = {columns.kind_of(field["type"]) for field in columns.all_fields(schema).values()}
    return [reader for reader in ALL if not kinds & UNSUPPORTED_TYPES.get(reader.__name__, set())]
