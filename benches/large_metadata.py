"""large_metadata.py BINARY: measures each task on a table whose metadata file has over 110 MB and 70,000 snapshots.

Each snapshot has a manifest list, a manifest and a data file of its own, and a summary of forty entries.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from generated import ENTRY, LIST_ENTRY, Record, add_data_file, measure, write_avro, write_metadata

SNAPSHOTS = 70_000


def write_table(root: Path) -> None:
    for folder in "data", "metadata":
        (root / folder).mkdir(parents=True)
    snapshots: list[Record] = []
    for id in range(1, SNAPSHOTS + 1):
        manifest = write_avro(root / f"metadata/m{id}.avro", ENTRY, [add_data_file(root / f"data/{id}.parquet")])
        manifest_list = write_avro(root / f"metadata/snap-{id}.avro", LIST_ENTRY, [manifest])["manifest_path"]
        summary = {"operation": "overwrite"} | {f"engine-counter-{number:02}": f"{id:012}" for number in range(39)}
        links = {"snapshot-id": id, "parent-snapshot-id": id - 1, "sequence-number": id}
        snapshots.append(links | {"timestamp-ms": id, "manifest-list": manifest_list, "summary": summary})
    write_metadata(root, snapshots)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as pool:
        pool.submit(write_table, Path(folder, "db/t")).result()
        print(f"{Path(folder, 'db/t/metadata/v1.metadata.json').stat().st_size / 1e6:.0f} MB")
        copy = {"prefixes": [{"source": f"{folder}/db", "target": f"{folder}/copy"}]}
        steps: list[tuple[str, Record, str, int]] = [
            ("deleteOrphanFiles", {}, "listedFiles", 3 * SNAPSHOTS + 1),
            ("copyTable", copy, "copiedFiles", 3 * SNAPSHOTS),
            ("expireSnapshots", {"retainLast": SNAPSHOTS - 1000}, "expiredSnapshots", 1000),
            ("copyTable", copy | {"prune": True}, "prunedFiles", 3000),
        ]
        for kind, task, field, expected in steps:
            result, cost = measure(sys.argv[1], folder, {kind: task})
            assert result[field] == expected, result
            print(f"{kind}, {field} {expected}: {cost}", flush=True)
