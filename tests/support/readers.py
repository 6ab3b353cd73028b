"""Reads a `JavaTable` with other projects' readers, each of which returns rows as `columns` describes them."""

import functools

import pyarrow
import pyarrow.parquet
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
    # Java escapes a dot in a name, as Avro requires.
    rows = pyarrow.parquet.read_table(path)
    path.unlink()
    return columns.from_arrow(rows.rename_columns([name.replace("_x2E", ".") for name in rows.column_names]))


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


def as_pyiceberg_reads(type, value):
    """Returns a value with the one change that PyIceberg makes to it, whoever wrote the file.

    `ArrowProjectionVisitor` rebuilds a list or a map of structs without its null mask, so null becomes empty.
    """
    kind = columns.kind_of(type)
    inner = columns.children(type)
    if kind == "struct" and value is not None:
        return {field["name"]: as_pyiceberg_reads(field["type"], value.get(field["name"])) for field in inner}
    if kind not in ("list", "map") or columns.kind_of(inner[-1]["type"]) != "struct":
        return value
    if kind == "list":
        return [as_pyiceberg_reads(inner[0]["type"], element) for element in value or []]
    return [(key, as_pyiceberg_reads(inner[1]["type"], item)) for key, item in value or []]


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
