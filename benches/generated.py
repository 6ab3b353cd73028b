"""Generates tables, and measures one run of the binary on them."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import fastavro

Record = dict[str, Any]


def schema(name: str, fields: dict[int, tuple[str, Any]]) -> Record:
    listed = [{"field-id": id, "name": field, "type": kind} for id, (field, kind) in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


DATA_FILE = schema("r2", {100: ("file_path", "string"), 104: ("file_size_in_bytes", "long")})
ENTRY = schema("manifest_entry", {0: ("status", "int"), 2: ("data_file", DATA_FILE)})
LIST_ENTRY = schema("manifest_file", {500: ("manifest_path", "string"), 501: ("manifest_length", "long")})


def write_avro(path: Path, of: Record, records: list[Record]) -> Record:
    with path.open("wb") as file:
        fastavro.writer(file, of, records, codec="deflate")
    return {"manifest_path": str(path), "manifest_length": path.stat().st_size}


def add_data_file(path: Path) -> Record:
    path.touch()
    return {"status": 1, "data_file": {"file_path": str(path), "file_size_in_bytes": 0}}


def write_metadata(root: Path, snapshots: list[Record], fields: Record | None = None) -> None:
    metadata = {"format-version": 2, "table-uuid": "bench", "location": str(root), "last-updated-ms": len(snapshots)}
    (root / "metadata/v1.metadata.json").write_text(
        json.dumps(metadata | {"current-snapshot-id": len(snapshots), "snapshots": snapshots} | (fields or {}))
    )


# Measuring a table's health needs every required field of the specification.
WHOLE_DATA_FILE = schema(
    "r2",
    {
        134: ("content", "int"),
        100: ("file_path", "string"),
        101: ("file_format", "string"),
        102: ("partition", schema("r102", {})),
        103: ("record_count", "long"),
        104: ("file_size_in_bytes", "long"),
    },
)
WHOLE_ENTRY = schema("manifest_entry", {0: ("status", "int"), 2: ("data_file", WHOLE_DATA_FILE)})
# Each field has its id, its type, and its value for a manifest that adds ten files of one row.
MANIFEST_FIELDS = {
    "partition_spec_id": (502, "int", 0),
    "content": (517, "int", 0),
    "sequence_number": (515, "long", 1),
    "min_sequence_number": (516, "long", 1),
    "added_snapshot_id": (503, "long", 1),
    "added_files_count": (504, "int", 10),
    "existing_files_count": (505, "int", 0),
    "deleted_files_count": (506, "int", 0),
    "added_rows_count": (512, "long", 10),
    "existing_rows_count": (513, "long", 0),
    "deleted_rows_count": (514, "long", 0),
}
WHOLE_LIST_ENTRY = schema("manifest_file", {id: (name, kind) for name, (id, kind, _) in MANIFEST_FIELDS.items()})
WHOLE_LIST_ENTRY["fields"] += LIST_ENTRY["fields"]


def write_small_table(root: Path) -> None:
    """Writes a table with complete metadata, and ten data files of one byte."""
    for folder in "data", "metadata":
        (root / folder).mkdir(parents=True)
    entries = []
    for number in range(10):
        (path := root / f"data/{number}.parquet").write_bytes(b"0")
        file = {"content": 0, "file_path": str(path), "file_format": "PARQUET", "partition": {}}
        entries.append({"status": 1, "data_file": file | {"record_count": 1, "file_size_in_bytes": 1}})
    manifest = write_avro(root / "metadata/m.avro", WHOLE_ENTRY, entries)
    manifest |= {name: value for name, (_, _, value) in MANIFEST_FIELDS.items()}
    manifest_list = write_avro(root / "metadata/snap.avro", WHOLE_LIST_ENTRY, [manifest])["manifest_path"]
    snapshot = {"snapshot-id": 1, "sequence-number": 1, "timestamp-ms": 1, "manifest-list": manifest_list}
    column = {"id": 1, "name": "id", "required": False, "type": "long"}
    layout = {
        "last-sequence-number": 1,
        "last-column-id": 1,
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": [column]}],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
    }
    write_metadata(root, [snapshot | {"summary": {"operation": "append"}}], layout)


class Measured(NamedTuple):
    result: Record
    seconds: float
    mib: int


def run_measured(binary: str, warehouse: str, task: Record, catalog: Record | None = None, **run: Any) -> Measured:
    """Runs one task on the table db.t. A child inherits its parent's peak memory, so keep this process small."""
    specs = {
        "Catalog": {"filesystem": {"warehouse": warehouse}} | (catalog or {}),
        "Table": {"catalogRef": {"name": "x"}, "identifier": "db.t"},
        "MaintenanceRun": {"tableRef": {"name": "x"}, "tasks": [task]} | run,
    }
    for kind, spec in specs.items():
        resource = {"apiVersion": "lakewarden.io/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}
        Path(warehouse, f"{kind}.json").write_text(json.dumps(resource))
    files = [f"--filename={warehouse}/{kind}.json" for kind in specs]
    with tempfile.TemporaryFile() as output:
        started = time.monotonic()
        process = subprocess.Popen([binary, "run", "-o", "json", *files], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - started
        output.seek(0)
        if status:
            sys.exit(f"The run failed: {output.read().decode()}")
        (result,) = json.load(output)["items"][0]["status"]["tasks"][0].values()
    return Measured(result, seconds, usage.ru_maxrss >> 10)


def measure(binary: str, warehouse: str, task: Record) -> tuple[Record, str]:
    result, seconds, mib = run_measured(binary, warehouse, task)
    return result, f"{seconds:.2f} s, {mib} MiB"
