"""expiry.py BINARY [SNAPSHOTS...]: measures the time and peak memory of expiring all but ten snapshots.

Each commit adds a manifest of ten files. Every hundredth merges the small manifests, as Java does by default, and
drops half of their files.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from generated import ENTRY, LIST_ENTRY, Record, add_data_file, measure, write_avro, write_metadata


def write_table(root: Path, count: int) -> None:
    for folder in "data", "metadata":
        (root / folder).mkdir(parents=True)
    merged: list[Record] = []
    small: list[Record] = []
    entries: list[Record] = []
    snapshots = []
    for id in range(1, count + 1):
        added = [add_data_file(root / f"data/{id:05}-{number}.parquet") for number in range(10)]
        entries += added
        if id % 100:
            small.append(write_avro(root / f"metadata/m{id}.avro", ENTRY, added))
        else:
            merged.append(write_avro(root / f"metadata/m{id}.avro", ENTRY, entries[1::2]))
            small = []
            entries = []
        manifest_list = write_avro(root / f"metadata/snap-{id}.avro", LIST_ENTRY, merged + small)["manifest_path"]
        snapshots.append(
            {"snapshot-id": id, "parent-snapshot-id": id - 1, "timestamp-ms": id, "manifest-list": manifest_list}
        )
    write_metadata(root, snapshots)


if __name__ == "__main__":
    for count in map(int, sys.argv[2:] or ["1000", "10000"]):
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
            pool.submit(write_table, Path(folder, "db/t"), count).result()
            result, cost = measure(sys.argv[1], folder, {"expireSnapshots": {"retainLast": 10}})
            assert result["expiredSnapshots"] == count - 10, result
            print(f"{count} snapshots: {result['deletedFiles']} files deleted, {cost}")
