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


def write_metadata(root: Path, snapshots: list[Record]) -> None:
    metadata = {"format-version": 2, "table-uuid": "bench", "location": str(root), "last-updated-ms": len(snapshots)}
    (root / "metadata/v1.metadata.json").write_text(
        json.dumps(metadata | {"current-snapshot-id": len(snapshots), "snapshots": snapshots})
    )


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
