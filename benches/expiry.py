"""expiry.py BINARY [SNAPSHOTS...]: the time and peak memory of expiring all but ten snapshots of a generated table.

Each commit adds a manifest of ten files. Every hundredth merges the small manifests, as Java does by default, and
drops half of their files.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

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


def write_table(root: Path, count: int) -> None:
    for folder in "data", "metadata":
        (root / folder).mkdir(parents=True)
    merged: list[Record] = []
    small: list[Record] = []
    entries: list[Record] = []
    snapshots = []
    for id in range(1, count + 1):
        paths = [root / f"data/{id:05}-{number}.parquet" for number in range(10)]
        for path in paths:
            path.touch()
        added = [{"status": 1, "data_file": {"file_path": str(path), "file_size_in_bytes": 0}} for path in paths]
        entries += added
        if id % 100:
            small.append(write_avro(root / f"metadata/m{id}.avro", ENTRY, added))
        else:
            merged.append(write_avro(root / f"metadata/m{id}.avro", ENTRY, entries[1::2]))
            small, entries = [], []
        manifest_list = write_avro(root / f"metadata/snap-{id}.avro", LIST_ENTRY, merged + small)["manifest_path"]
        snapshots.append(
            {"snapshot-id": id, "parent-snapshot-id": id - 1, "timestamp-ms": id, "manifest-list": manifest_list}
        )
    metadata = {"format-version": 2, "table-uuid": "bench", "location": str(root), "last-updated-ms": count}
    (root / "metadata/v1.metadata.json").write_text(
        json.dumps(metadata | {"current-snapshot-id": count, "snapshots": snapshots})
    )


def measure(binary: str, count: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own: a child's peak memory starts from its parent's.
        subprocess.run([sys.executable, __file__, "--write", f"{folder}/db/t", str(count)], check=True)
        specs = {
            "Catalog": {"filesystem": {"warehouse": folder}},
            "Table": {"catalogRef": {"name": "x"}, "identifier": "db.t"},
            "MaintenanceRun": {"tableRef": {"name": "x"}, "tasks": [{"expireSnapshots": {"retainLast": 10}}]},
        }
        for kind, spec in specs.items():
            resource = {"apiVersion": "lakewarden.io/v1alpha1", "kind": kind, "metadata": {"name": "x"}, "spec": spec}
            Path(folder, f"{kind}.json").write_text(json.dumps(resource))
        files = [f"--filename={folder}/{kind}.json" for kind in specs]
        with tempfile.TemporaryFile() as output:
            started = time.monotonic()
            process = subprocess.Popen([binary, "run", "-o", "json", *files], stdout=output)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
            output.seek(0)
            result = json.load(output)["items"][0]["status"]["tasks"][0]["expireSnapshots"]
        if status or result["expiredSnapshots"] != count - 10:
            sys.exit(f"unexpected result: {result}")
        return (
            f"{count} snapshots: {result['deletedFiles']} files deleted, {seconds:.2f} s, {usage.ru_maxrss >> 10} MiB"
        )


if __name__ == "__main__":
    if sys.argv[1] == "--write":
        write_table(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        for snapshots in sys.argv[2:] or ["1000", "10000"]:
            print(measure(sys.argv[1], int(snapshots)))
