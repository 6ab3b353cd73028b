"""Iceberg tables whose files PyArrow writes and Iceberg's Java library commits, with a model of their rows.

The library runs in Spark's JVM, but no Spark job is involved, so these tables are cheap. They can have everything that
PyIceberg cannot write: delete files, deletion vectors, default values and the types of format version 3.
"""

import copy
import hashlib
import itertools
import json
import struct
import uuid
import zlib
from dataclasses import dataclass, field
from decimal import Decimal

from pyiceberg.transforms import parse_transform
from pyiceberg.types import NestedField
from pyroaring import BitMap64

from support import columns, copies, product, readers, servers
from support.columns import all_fields, comparable, kind_of, value_at
from support.jobs import SHARDS, Jobs
from support.tables import files, local

POSITION_DELETE_SCHEMA = {
    "type": "struct",
    "fields": [
        {"id": copies.FILE_PATH_FIELD_ID, "name": "file_path", "required": True, "type": "string"},
        {"id": 2147483545, "name": "pos", "required": True, "type": "long"},
    ],
}
VECTOR_MAGIC = bytes.fromhex("D1D33964")
PUFFIN_MAGIC = b"PFA1"
ZERO_AGE = {"olderThan": "0s", "allowShortRetention": True}
DELETED_STATUS = 2


def id_rows(ids, **others):
    return [{"id": id} | others for id in ids]


def bulky_rows(ids):
    """Returns rows whose string `k` takes about 16 bytes after compression."""
    return [{"id": id, "k": hashlib.md5(str(id).encode()).hexdigest()} for id in ids]


def pick(result, *names):
    return tuple(result[name] for name in names)


def apply_transform(transform, type, value):
    """Applies a partition transform with PyIceberg."""
    if value is None or transform == "void":
        return None
    if transform == "identity":
        return value
    source = NestedField(field_id=1, name="source", field_type=type).field_type
    result = parse_transform(transform).transform(source)(uuid.UUID(value) if type == "uuid" else value)
    return Decimal(result) if isinstance(value, Decimal) and transform.startswith("truncate") else result


def manifests_in(metadata, read=copies.read_local, branch="main"):
    """Returns the records of a branch's manifest list, each with the `entries` of its manifest."""
    head = metadata.get("refs", {}).get(branch, {}).get("snapshot-id")
    lists = [snapshot["manifest-list"] for snapshot in metadata.get("snapshots", []) if snapshot["snapshot-id"] == head]
    listed = [manifest for path in lists for manifest in copies.records(read(path))]
    return [manifest | {"entries": copies.records(read(manifest["manifest_path"]))} for manifest in listed]


def live_files(manifests):
    """Returns the `data_file` of each live entry, with its spec id and the entry's own or inherited numbers."""
    found = []
    for manifest in manifests:
        for entry in manifest["entries"]:
            numbers = {
                name: manifest.get("sequence_number", 0) if entry.get(name) is None else entry[name]
                for name in ("sequence_number", "file_sequence_number")
            }
            numbers["snapshot_id"] = entry["snapshot_id"] or manifest["added_snapshot_id"]
            if entry["status"] != DELETED_STATUS:
                found.append({"content": 0, "spec_id": manifest["partition_spec_id"]} | entry["data_file"] | numbers)
    return found


@dataclass(eq=False)
class File:
    """A data file that a test has written. Its `rows` follow the table's schema as that evolves."""

    path: str
    java: object
    spec_id: int
    partition: tuple
    rows: list
    deleted: set = field(default_factory=set)
    vector: object = None


class JavaTable:
    """A table in a Hadoop catalog on the local disk, or in the REST catalog on MinIO if `rest` and `s3` are given.

    Its spec 0 is always unpartitioned, so that it can have global equality deletes.
    """

    def __init__(self, spark, folder, schema, version=2, partition=(), properties=None, rest=None, s3=None):
        self.spark = spark
        self.folder = folder
        self.s3 = s3
        self.iceberg = spark._jvm.org.apache.iceberg
        self.files = []
        if rest:
            self.identifier = f"{servers.unique('n')}.t"
            self.catalog = servers.add_rest_catalog(spark, rest, s3)
            self.spec = {"rest": {"uri": rest}, "properties": s3.settings}
            self.secrets = s3.keys | {"token": "static-bearer"}
        else:
            self.identifier = "db.t"
            settings = {"type": "hadoop", "warehouse": str(folder / "warehouse")}
            self.catalog = servers.add_catalog(spark, servers.unique("c"), settings)
            self.spec = {"filesystem": {"warehouse": settings["warehouse"]}}
            self.secrets = None
        self.name = f"{self.catalog}.{self.identifier}"
        # Spark looks for a catalog's settings in the thread's active session.
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)
        catalog = self.iceberg.spark.Spark3Util.loadIcebergCatalog(spark._jsparkSession, self.catalog)
        identifier = self.iceberg.catalog.TableIdentifier.parse(self.identifier)
        if rest:
            catalog.createNamespace(identifier.namespace())
        builder = catalog.buildTable(identifier, self.to_java(columns.parse_schema(schema)))
        self.java = builder.withProperties({"format-version": str(version)} | (properties or {})).create()
        self.location = self.java.location()
        self.schema = json.loads(self.iceberg.SchemaParser.toJson(self.java.schema()))
        self.version = version
        if partition:
            self.partition_by(*partition)

    def to_java(self, schema):
        return self.iceberg.SchemaParser.fromJson(json.dumps(schema))

    def term(self, text):
        """Converts "name" or "transform:name", such as "bucket[4]:id", to a term of an expression."""
        transform, _, name = text.rpartition(":")
        expressions = self.iceberg.expressions.Expressions
        if not transform:
            return expressions.ref(name)
        return expressions.transform(name, self.iceberg.transforms.Transforms.fromString(transform))

    def sql(self, statement):
        return self.spark.sql(statement.replace("{t}", self.name)).collect()

    def refresh(self):
        self.java.refresh()
        return self.java

    # These methods change the metadata.

    def set(self, properties):
        update = self.refresh().updateProperties()
        for key, value in properties.items():
            update.set(key, str(value))
        update.commit()

    def upgrade(self, version):
        self.set({"format-version": version})
        self.version = version

    def partition_by(self, *terms):
        """Replaces the partition spec. It must have no field in common with the current one."""
        update = self.refresh().updateSpec()
        for old in self.java.spec().fields():
            if old.transform().toString() != "void":
                update.removeField(old.name())
        for term in terms:
            name = servers.unique("p") if self.version == 1 and self.files else None
            update.addField(name, self.term(term))
        update.commit()

    def sort_by(self, *fields):
        """Sets the sort order. Each field is a term, "asc" or "desc", and "NULLS_FIRST" or "NULLS_LAST"."""
        update = self.refresh().replaceSortOrder()
        for term, direction, nulls in fields:
            getattr(update, direction)(self.term(term), self.iceberg.NullOrder.valueOf(nulls))
        update.commit()

    def parent_of(self, name):
        """Returns the struct that has the field with this dotted name, and all values of that struct in the model."""
        type = self.schema
        values = [row for file in self.files for row in file.rows]
        for part in name.split(".")[:-1]:
            if kind_of(type) == "struct":
                values = [value.get(part) for value in values]
            else:
                values = [item if part == "element" else item[1] for value in values for item in value]
            values = [value for value in values if value is not None]
            (type,) = (child["type"] for child in columns.children(type) if child["name"] == part)
        return type, values

    def commit_schema(self):
        operations = self.java.operations()
        base = operations.refresh()
        schema = self.to_java(self.schema)
        last_id = max(base.lastColumnId(), schema.highestFieldId())
        operations.commit(base, self.iceberg.TableMetadata.buildFrom(base).setCurrentSchema(schema, last_id).build())

    def add_column(self, name, type, default=None, **attributes):
        parent, values = self.parent_of(name)
        ids = itertools.count(self.java.operations().refresh().lastColumnId() + 1)
        (added,) = columns.parse_type({name.split(".")[-1]: type}, ids)["fields"]
        if default is not None:
            added["initial-default"] = columns.to_json(type, default)
        parent["fields"].append(added | attributes)
        for value in values:
            value[added["name"]] = default
        self.commit_schema()

    def drop_column(self, name):
        parent, values = self.parent_of(name)
        dropped = all_fields(self.schema)[name]
        parent["fields"].remove(dropped)
        for value in values:
            value.pop(dropped["name"], None)
        self.commit_schema()

    def rename_column(self, name, new_name):
        renamed = all_fields(self.schema)[name]
        for value in self.parent_of(name)[1]:
            value[new_name] = value.pop(renamed["name"], None)
        renamed["name"] = new_name
        self.commit_schema()

    def promote(self, name, type, convert=lambda value: value):
        promoted = all_fields(self.schema)[name]
        for value in self.parent_of(name)[1]:
            if value.get(promoted["name"]) is not None:
                value[promoted["name"]] = convert(value[promoted["name"]])
        promoted["type"] = type
        self.commit_schema()

    def move_first(self, name):
        self.parent_of(name)[0]["fields"].sort(key=lambda field: field["name"] != name.split(".")[-1])
        self.commit_schema()

    # These methods write files.

    def put(self, content, suffix="parquet"):
        path = f"{self.location}/data/{servers.unique('input-')}.{suffix}"
        if self.s3:
            return self.s3.put(path, content, old=False)
        local(path).parent.mkdir(exist_ok=True)
        local(path).write_bytes(content)
        return path

    def read(self, location):
        return self.s3.read(location) if self.s3 else copies.read_local(location)

    def footer_metrics(self, path, mode="truncate(16)"):
        config = self.iceberg.MetricsConfig.fromProperties({"write.metadata.metrics.default": mode})
        return self.iceberg.parquet.ParquetUtil.fileMetrics(self.java.io().newInputFile(path), config)

    def partitioner(self):
        """Returns a function that gives a row's partition under the current spec."""
        spec = json.loads(self.iceberg.PartitionSpecParser.toJson(self.java.spec()))
        by_id = {field["id"]: (name, field["type"]) for name, field in all_fields(self.schema).items()}
        sources = [(field["transform"], *by_id[field["source-id"]]) for field in spec["fields"]]
        return lambda row: tuple(apply_transform(how, type, value_at(row, name)) for how, name, type in sources)

    def describe(self, rows, content, has_metrics=True):
        """Stores `content` as the data file of these rows, which must be in one partition. It is not committed."""
        path = self.put(content)
        spec = self.java.spec()
        partition = self.partitioner()(rows[0]) if rows else ()
        builder = self.iceberg.DataFiles.builder(spec).withPath(path).withFileSizeInBytes(len(content))
        if has_metrics:
            builder.withMetrics(self.footer_metrics(path))
        if partition:
            type = spec.partitionType()
            values = {
                field.fieldId(): columns.to_json(field.type().toString(), value)
                for field, value in zip(type.fields(), partition, strict=True)
            }
            builder.withPartition(self.iceberg.SingleValueParser.fromJson(type, json.dumps(values)))
        return File(path, builder.withRecordCount(len(rows)).build(), spec.specId(), partition, copy.deepcopy(rows))

    def write(self, rows, schema=None, **options):
        """Writes one data file for each partition of the rows. The options are those of `columns.to_parquet`."""
        partition_of = self.partitioner()
        partitions = {}
        for row in rows:
            partitions.setdefault(partition_of(row), []).append(row)
        return [
            self.describe(rows, columns.to_parquet(schema or self.schema, rows, **options), "has_ids" not in options)
            for rows in partitions.values()
        ]

    def commit_files(self, written, branch="main"):
        update = self.refresh().newFastAppend().toBranch(branch)
        for file in written:
            update.appendFile(file.java)
        update.commit()
        if branch == "main":
            self.files += written
        return written

    def append(self, *batches, branch="main", **options):
        """Commits one snapshot, with separate files for each batch of rows, and returns the files."""
        return self.commit_files([file for rows in batches for file in self.write(rows, **options)], branch)

    def append_entries(self, *batches):
        """Commits a snapshot for each batch of partition values. Its data files do not exist, which makes it cheap."""
        for values in batches:
            update = self.refresh().newFastAppend()
            specs = self.java.specs()
            spec_id = self.java.spec().specId()
            parse = self.iceberg.ContentFileParser.fromJson
            to_tree = self.iceberg.util.JsonUtil.mapper().readTree
            append = update.appendFile
            for value in values:
                entry = {"spec-id": spec_id, "content": "data", "file-format": "parquet", "partition": [value]}
                entry |= {
                    "file-path": f"{self.location}/data/{uuid.uuid4()}",
                    "file-size-in-bytes": 1,
                    "record-count": 1,
                }
                append(parse(to_tree(json.dumps(entry)), specs))
            update.commit()

    def delete_builder(self, path, size, beside):
        """Starts the description of a delete file in the partition of the file `beside`, or else of a global one."""
        spec = self.java.specs().get(beside.spec_id if beside else 0)
        builder = self.iceberg.FileMetadata.deleteFileBuilder(spec).withPath(path).withFileSizeInBytes(size)
        return builder.withPartition(beside.java.partition()) if beside and beside.partition else builder

    def row_delta(self):
        return self.refresh().newRowDelta().validateFromSnapshot(self.java.currentSnapshot().snapshotId())

    def delete_positions(self, positions, metrics="full"):
        """Deletes the positions that a dict gives for each file.

        In format version 2, it writes one delete file for each partition, without `referenced_data_file`. In version 3,
        it writes one Puffin file with a deletion vector for each data file.
        """
        update = self.row_delta()
        partitions = {}
        for file, deleted in positions.items():
            file.deleted |= set(deleted)
            partitions.setdefault((file.spec_id, file.partition), []).append(file)
        if self.version == 3:
            self.add_vectors(update, list(positions))
            return update.commit()
        for members in partitions.values():
            pairs = sorted((file.path, position) for file in members for position in positions[file])
            content = columns.to_parquet(POSITION_DELETE_SCHEMA, [{"file_path": p, "pos": n} for p, n in pairs])
            path = self.put(content)
            builder = self.delete_builder(path, len(content), members[0]).ofPositionDeletes()
            update.addDeletes(builder.withMetrics(self.footer_metrics(path, metrics)).build())
        update.commit()

    def add_vectors(self, update, targets):
        content = PUFFIN_MAGIC
        blobs = []
        for file in targets:
            vector = VECTOR_MAGIC + BitMap64(file.deleted).serialize()
            blob = struct.pack(">i", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
            properties = {"referenced-data-file": file.path, "cardinality": str(len(file.deleted))}
            fixed = {"type": "deletion-vector-v1", "fields": [2147483645], "snapshot-id": -1, "sequence-number": -1}
            blobs.append(fixed | {"offset": len(content), "length": len(blob), "properties": properties})
            content += blob
        footer = json.dumps({"blobs": blobs}).encode()
        content += PUFFIN_MAGIC + footer + struct.pack("<ii", len(footer), 0) + PUFFIN_MAGIC
        path = self.put(content, "puffin")
        for file, blob in zip(targets, blobs, strict=True):
            builder = self.delete_builder(path, len(content), file).ofPositionDeletes()
            builder.withRecordCount(len(file.deleted)).withReferencedDataFile(file.path)
            if file.vector:
                update.removeDeletes(file.vector)
            file.vector = builder.withContentOffset(blob["offset"]).withContentSizeInBytes(blob["length"]).build()
            update.addDeletes(file.vector)

    def delete_keys(self, names, *key_batches, beside=None, insert=()):
        """Commits an equality delete file for each batch of rows, and the rows `insert` in the same snapshot.

        The deletes are global, or else limited to the spec and the partition of the file `beside`.
        """
        update = self.row_delta()
        ids = self.spark.sparkContext._gateway.new_array(self.spark._jvm.int, len(names))
        for index, name in enumerate(names):
            ids[index] = all_fields(self.schema)[name]["id"]
        for batch in key_batches:
            content = columns.to_parquet(columns.select(self.schema, names), batch)
            builder = self.delete_builder(self.put(content), len(content), beside).ofEqualityDeletes(ids)
            update.addDeletes(builder.withRecordCount(len(batch)).build())

        def key_of(row):
            return tuple(value_at(row, name) for name in names)

        keys = {key_of(row) for batch in key_batches for row in batch}
        for file in self.files:
            is_global = beside is None or self.java.specs().get(beside.spec_id).isUnpartitioned()
            if is_global or (file.spec_id, file.partition) == (beside.spec_id, beside.partition):
                file.deleted |= {position for position, row in enumerate(file.rows) if key_of(row) in keys}
        for file in self.write(insert):
            update.addRows(file.java)
            self.files.append(file)
        update.commit()

    def upsert(self, rows):
        self.delete_keys(["id"], rows, insert=rows)

    def remove(self, file):
        self.refresh().newDelete().deleteFile(file.java).commit()
        self.files.remove(file)

    # These methods look at the table.

    @property
    def rows(self):
        """The rows that the main branch must have, according to the model."""
        return [row for file in self.files for position, row in enumerate(file.rows) if position not in file.deleted]

    @property
    def metadata_location(self):
        return self.java.operations().refresh().metadataFileLocation()

    @property
    def metadata(self):
        return copies.read_json(self.metadata_location, self.read)

    def head(self, branch="main"):
        metadata = self.metadata
        id = metadata["refs"][branch]["snapshot-id"]
        return next(snapshot for snapshot in metadata["snapshots"] if snapshot["snapshot-id"] == id)

    def manifests(self, branch="main"):
        return manifests_in(self.metadata, self.read, branch)

    def data_files(self, branch="main"):
        return [file for file in live_files(self.manifests(branch)) if file["content"] == 0]

    def delete_files(self):
        return [file for file in live_files(self.manifests()) if file["content"] != 0]

    def paths(self, branch="main"):
        return {file["file_path"] for file in self.data_files(branch)}

    def recorded_partitions(self):
        """Returns the partition of each live data file, as Java reads it from the manifests."""
        tasks = self.refresh().newScan().planFiles().iterator()
        partitions = [task.file().partition() for task in tasks]
        return [tuple(partition.get(index) for index in range(partition.size())) for partition in partitions]

    def rows_in(self, file):
        return columns.from_parquet(self.read(file["file_path"]))

    def stored(self):
        """Returns the files in the table's location, without Lakewarden's state and Hadoop's checksums."""
        found = self.s3.files(self.location) if self.s3 else files(local(self.location))
        return {path for path in found if not path.endswith(".crc")}

    def abandoned(self):
        """Returns the data files that Lakewarden wrote, and that no snapshot references."""
        referenced = set()
        for snapshot in self.metadata["snapshots"]:
            for manifest in copies.records(self.read(snapshot["manifest-list"])):
                entries = copies.records(self.read(manifest["manifest_path"]))
                referenced |= {entry["data_file"]["file_path"] for entry in entries}
        return {path for path in self.stored() - referenced if "/data/" in path and "/input-" not in path}

    def lineage(self):
        """Returns the row id and the last updated sequence number of each row, by the row's `id`."""
        rows = readers.with_java(self, has_lineage=True)
        return {row["id"]: (row.get("_row_id"), row.get("_last_updated_sequence_number")) for row in rows}

    def check(self, *judges):
        """Asserts that these readers, by default only Java's, find the rows of the model."""
        for judge in judges or [readers.with_java]:
            expected = self.rows
            if judge == readers.with_pyiceberg:
                expected = [readers.as_pyiceberg_reads(self.schema, row) for row in expected]
            assert comparable(judge(self)) == comparable(expected), judge.__name__

    # These methods run Lakewarden.

    def run(self, kind, task=None, *arguments, **settings):
        outcome = product.run_task(
            self.spec, self.identifier, task, *arguments, kind=kind, secrets=self.secrets, **settings
        )
        self.refresh()
        return outcome

    def succeed(self, kind, task=None, *arguments):
        outcome = self.run(kind, task, *arguments)
        assert outcome.reason == "Completed", outcome.message
        return outcome

    def compact(self, *arguments, **task):
        """Runs rewriteDataFiles, asserts that it succeeds and that the rows are the model's, and returns its result."""
        result = self.succeed("rewriteDataFiles", task, *arguments).result
        self.check()
        return result

    def rewrite_all(self, **task):
        return self.compact(rewriteAll=True, **task)

    def assert_unchanged_by(self, kind, task=None, *arguments):
        """Asserts that a task neither commits nor leaves a file in the table, and returns its outcome."""
        before = self.stored()
        outcome = self.run(kind, task, *arguments)
        assert self.stored() == before
        return outcome

    def assert_compacted(self, **task):
        """Asserts that rewriteDataFiles succeeds, but finds nothing to do."""
        outcome = self.assert_unchanged_by("rewriteDataFiles", task)
        assert outcome.reason == "Completed", outcome.message
        assert pick(outcome.result, "groups", "rewrittenFiles", "commits") == (0, 0, 0)

    def jobs(self, **task):
        """Returns the Jobs that run rewriteDataFiles in shards."""
        tasks = [{"rewriteDataFiles": {"shards": SHARDS} | task}]
        return Jobs(self.folder, self.spec, {"identifier": self.identifier}, tasks)

    def expire_and_scan(self):
        self.succeed("expireSnapshots", ZERO_AGE)
        self.succeed("deleteOrphanFiles", ZERO_AGE)
