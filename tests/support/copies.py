"""Runs copyTable and rewriteTablePath, and checks their output with independent readers."""

import csv
import gzip
import io
import json
import shutil
import struct
from importlib.resources import files as package_files

import duckdb
import fastavro
import pyarrow.parquet

from support import product
from support.tables import Lake, files, local

FILE_PATH_FIELD_ID = 2147483546


def prefix_pairs(*prefixes):
    return [{"source": str(source), "target": str(target)} for source, target in prefixes]


def copy_listed(outcome):
    """Copies each file in a rewriteTablePath file list, as a user's script would, and returns the list's rows."""
    with local(outcome.result["fileListLocation"]).open(newline="") as file:
        lines = list(csv.reader(file))
    for source, target in lines:
        local(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(local(source), local(target))
    assert len(lines) == len({target for _, target in lines}) == outcome.result["listedFiles"]
    return lines


def connect_duckdb():
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
    for name in "avro", "iceberg":
        folder = package_files(f"duckdb_extension_{name}") / f"extensions/v{duckdb.__version__}"
        connection.load_extension(str(folder / f"{name}.duckdb_extension"))
    return connection


def read_local(location):
    return local(location).read_bytes()


def read_json(location, read=read_local):
    content = read(location)
    return json.loads(gzip.decompress(content) if ".gz" in location.rsplit("/", 1)[1] else content)


def records(content):
    return list(fastavro.reader(io.BytesIO(content)))


def check_delete_file(entry, content):
    """Checks a position delete file against its manifest entry, and returns the data files that it references."""
    if entry["file_format"] == "PUFFIN":
        (size,) = struct.unpack("<i", content[-12:-8])
        blobs = json.loads(content[-12 - size : -12])["blobs"]
        (blob,) = (blob for blob in blobs if blob["offset"] == entry["content_offset"])
        assert blob["length"] == entry["content_size_in_bytes"]
        assert content[blob["offset"] + 4 :].startswith(bytes.fromhex("D1D33964"))
        assert blob["properties"]["referenced-data-file"] == entry["referenced_data_file"]
        return [blob["properties"]["referenced-data-file"] for blob in blobs]
    if entry["file_format"] == "AVRO":
        rows = records(content)
    else:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        rows = file.read().to_pylist()
        groups = [file.metadata.row_group(n) for n in range(file.num_row_groups)]
        starts = [group.column(0).dictionary_page_offset or group.column(0).data_page_offset for group in groups]
        assert entry["split_offsets"] in (None, starts)
        size = sum(group.column(0).total_compressed_size for group in groups)
        assert all(pair["value"] == size for pair in entry["column_sizes"] or [] if pair["key"] == FILE_PATH_FIELD_ID)
    paths = [row["file_path"] for row in rows]
    assert len(rows) == entry["record_count"] and paths == sorted(paths)
    for bounds, bound in (entry["lower_bounds"], paths[:1]), (entry["upper_bounds"], paths[-1:]):
        assert all([pair["value"].decode()] == bound for pair in bounds or [] if pair["key"] == FILE_PATH_FIELD_ID)
    assert entry.get("referenced_data_file") in (None, *paths)
    return paths


def audit(metadata_location, under, read=read_local):
    """Checks a copied table, and returns the files that its snapshots and statistics reference.

    Every path must start with the prefix `under`. Every recorded size, bound and offset must match the file.
    """
    metadata = read_json(metadata_location, read)
    referenced = set()
    paths = []

    def read_referenced(path, size=None):
        content = read(path)
        assert size in (None, len(content)), path
        referenced.add(path)
        return content

    for file in metadata.get("statistics", []) + metadata.get("partition-statistics", []):
        read_referenced(file["statistics-path"], file["file-size-in-bytes"])
    lists = [records(read_referenced(snapshot["manifest-list"])) for snapshot in metadata.get("snapshots", [])]
    for manifest in {(found["manifest_path"], found["manifest_length"]) for listed in lists for found in listed}:
        for entry in records(read_referenced(*manifest)):
            file = entry["data_file"]
            paths += [file["file_path"], file.get("referenced_data_file") or file["file_path"]]
            if entry["status"] != 2:
                content = read_referenced(file["file_path"], file["file_size_in_bytes"])
                paths += check_delete_file(file, content) if file.get("content") == 1 else []
    paths += [entry["metadata-file"] for entry in metadata.get("metadata-log", [])] + [metadata["location"]]
    paths += [value for key, value in metadata.get("properties", {}).items() if key.endswith(".path")]
    assert all(path.startswith(under) for path in [*paths, *referenced])
    return referenced


class SourceAndTarget:
    """A source catalog and a target catalog for copies, each with its own folder on the local disk."""

    def __init__(self, folder):
        self.folder = folder
        for side in "source", "target":
            (folder / side).mkdir()
        self.source = Lake(folder / "source")
        self.target = Lake(folder / "target")
        self.prefixes = prefix_pairs((self.source.warehouse, self.target.warehouse))
        self.replica_root = local(self.target.warehouse) / "db/t"

    def everything(self):
        """Returns the content of every file on both sides, including Lakewarden's state."""
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def copy(self, *arguments, catalog=None, **task):
        task = {"prefixes": self.prefixes, "targetCatalogRef": {"name": "dr"}} | task
        before = files(self.target.folder)
        target = self.target.spec | (catalog or {}), {}
        outcome = product.run_task(self.source.spec, "db.t", task, *arguments, kind="copyTable", target=target)
        outcome.deleted = before - files(self.target.folder)
        return outcome

    def refuses(self, reason, **task):
        """Asserts that a copy fails with this reason and changes no file, and returns its message."""
        before = self.everything()
        outcome = self.copy(**task)
        assert outcome.reason == reason, outcome.message
        assert self.everything() == before
        return outcome.message

    def stage(self, *arguments, **task):
        """Runs rewriteTablePath on the source table."""
        task = {"prefixes": self.prefixes} | task
        return product.run_task(self.source.spec, "db.t", task, *arguments, kind="rewriteTablePath")

    def on_replica(self, kind, task=None, *arguments, table="db.t", catalog=None):
        return product.run_task(catalog or self.target.spec, table, task, *arguments, kind=kind)

    def replica(self):
        """Checks the replica with `audit`, and returns it as a PyIceberg table."""
        table = self.target.catalog.load_table("db.t")
        audit(table.metadata_location, self.target.warehouse)
        return table
