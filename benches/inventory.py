"""inventory.py BINARY [FILES...]: measures a first inventory load into SQLite, and compares it with a dry orphan scan.

The table has one partition per 200 files, in random order. Its manifests have 5,000 entries with statistics for eight
columns. The times are the medians of three runs. Without FILES, it also measures the memory for a table with a
partition for each file, and for one with thousands of columns.
"""

import json
import random
import sqlite3
import statistics
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from generated import LIST_ENTRY, Record, run_measured, schema, write_avro, write_metadata

COLUMNS = dict(enumerate(["date", "long", "long", "int", "timestamptz", "long", "string", "string"], start=1))
COUNTS = {108: "column_sizes", 109: "value_counts", 110: "null_value_counts"}
BOUNDS = {125: "lower_bounds", 128: "upper_bounds"}
MANIFEST_ENTRIES = 5000
PARTITION_FILES = 200
RUNS = 3


def map_of(id: int, values: str) -> Record:
    return {"type": "array", "items": schema(f"map{id}", {id * 10: ("key", "int"), id * 10 + 1: ("value", values)})}


FIELDS: dict[int, tuple[str, Any]] = {
    100: ("file_path", "string"),
    101: ("file_format", "string"),
    102: ("partition", schema("r102", {1000: ("day", ["null", "int"])})),
    103: ("record_count", "long"),
    104: ("file_size_in_bytes", "long"),
    **{id: (name, map_of(id, "long")) for id, name in COUNTS.items()},
    **{id: (name, map_of(id, "bytes")) for id, name in BOUNDS.items()},
}
ENTRY = schema("manifest_entry", {0: ("status", "int"), 1: ("snapshot_id", "long"), 2: ("file", schema("r2", FIELDS))})


def bound(kind: str, rng: random.Random) -> bytes:
    if kind == "string":
        return rng.randbytes(8).hex().encode()
    return rng.randrange(20000).to_bytes(4, "little") if kind in ("date", "int") else rng.randbytes(6) + bytes(2)


def add_data_file(root: Path, day: int, columns: dict[int, str], rng: random.Random) -> Record:
    path = root / f"data/day={day}/00000-0-{rng.randbytes(18).hex()}-0-00001.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    file = {
        "file_path": str(path),
        "file_format": "PARQUET",
        "partition": {"day": day},
        "record_count": rng.randrange(10**6),
        "file_size_in_bytes": rng.randrange(10**8),
        **{name: [{"key": id, "value": rng.randrange(10**6)} for id in columns] for name in COUNTS.values()},
        **{name: [{"key": id, "value": bound(columns[id], rng)} for id in columns] for name in BOUNDS.values()},
    }
    return {"status": 1, "snapshot_id": 1, "file": file}


def write_table(root: Path, count: int, partitions: int, columns: dict[int, str]) -> None:
    (root / "metadata").mkdir(parents=True)
    rng = random.Random(0)
    manifests = []
    for start in range(0, count, MANIFEST_ENTRIES):
        days = [rng.randrange(partitions) for _ in range(min(MANIFEST_ENTRIES, count - start))]
        entries = [add_data_file(root, day, columns, rng) for day in days]
        manifests.append(write_avro(root / f"metadata/m{start}.avro", ENTRY, entries))
    manifest_list = write_avro(root / "metadata/snap-1.avro", LIST_ENTRY, manifests)["manifest_path"]
    write_metadata(root, [{"snapshot-id": 1, "timestamp-ms": 1, "manifest-list": manifest_list}])
    shape = {
        "schema": {"fields": [{"id": id, "name": f"column_{id}", "type": kind} for id, kind in columns.items()]},
        "partition-spec": [{"name": "day", "transform": "identity", "source-id": 1, "field-id": 1000}],
    }
    metadata = root / "metadata/v1.metadata.json"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | shape))


def compare(binary: str, folder: str, count: int) -> None:
    scans = []
    loads = []
    for number in range(RUNS):
        scans.append(run_measured(binary, folder, {"deleteOrphanFiles": {}}, dryRun=True))
        assert scans[-1].result["listedFiles"] > count and scans[-1].result["orphanFiles"] == 0, scans[-1]
        file = Path(folder, f"inventory-{number}.db")
        catalog = {"inventory": {"uri": str(file)}}
        loads.append(run_measured(binary, folder, {"updateInventory": {"columnBounds": True}}, catalog))
        with closing(sqlite3.connect(file)) as database:
            assert database.execute("SELECT count(columns_statistics) FROM files").fetchone() == (count,)
    unchanged = run_measured(binary, folder, {"updateInventory": {"columnBounds": True}}, catalog)
    assert unchanged.result["overwrittenUnits"] == 0, unchanged
    scan, load = (statistics.median(run.seconds for run in runs) for runs in (scans, loads))
    print(
        f"{count} files: dry orphan scan {scan:.2f} s, first load {load:.2f} s ({load / scan:.1f} times) in at most "
        f"{max(run.mib for run in loads)} MiB, unchanged {unchanged.seconds:.2f} s, "
        f"database {file.stat().st_size >> 20} MiB"
    )


@contextmanager
def generated_table(count: int, partitions: int, columns: dict[int, str]) -> Iterator[str]:
    """Yields the warehouse. Another process writes the table, so that this one stays small."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        pool.submit(write_table, Path(folder, "db/t"), count, partitions, columns).result()
        yield folder


def measure_memory(binary: str, description: str, count: int, partitions: int, columns: dict[int, str]) -> None:
    with generated_table(count, partitions, columns) as folder:
        catalog = {"inventory": {"uri": f"{folder}/inventory.db"}}
        print(f"{description}: {run_measured(binary, folder, {'updateInventory': {}}, catalog).mib} MiB")


def main(binary: str, *counts: str) -> None:
    for count in map(int, counts or ["200000"]):
        with generated_table(count, count // PARTITION_FILES + 1, COLUMNS) as folder:
            compare(binary, folder, count)
    if not counts:
        measure_memory(binary, "200,000 partitions", 200_000, 2_000_000_000, {1: "int"})
        measure_memory(binary, "300 files of 5,000 columns", 300, 2, dict.fromkeys(range(1, 5001), "int"))


if __name__ == "__main__":
    main(*sys.argv[1:])
