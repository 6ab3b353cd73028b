"""Counts the requests of routine copies, for tables with a short and a long history."""

import sys
from collections.abc import Callable
from pathlib import Path

import tables
from runners import HERE, Json, delayed, minio, on_disk, ours

sys.path.append(str(HERE.parent))
from generated import ENTRY, LIST_ENTRY, add_data_file, write_avro, write_metadata

COMMITS = 30, 3000


def iceberg_writer(root: Path) -> Callable[[int], None]:
    """Returns a function that extends the table to a number of snapshots, each of which replaces its one file."""
    snapshots: list[Json] = []
    for folder in "data", "metadata":
        (root / folder).mkdir(parents=True)

    def extend(count: int) -> None:
        for id in range(len(snapshots) + 1, count + 1):
            manifest = write_avro(root / f"metadata/m{id}.avro", ENTRY, [add_data_file(root / f"data/{id}.parquet")])
            listed = write_avro(root / f"metadata/snap-{id}.avro", LIST_ENTRY, [manifest])["manifest_path"]
            snapshots.append({"snapshot-id": id, "parent-snapshot-id": id - 1, "timestamp-ms": id})
            snapshots[-1]["manifest-list"] = listed
        write_metadata(root, snapshots)

    return extend


def delta_writer(root: Path) -> Callable[[int], None]:
    """Returns a function that extends the table to a number of commits, each of which adds one file."""
    tables.delta_log(root, 0, 1)

    def extend(count: int) -> None:
        for version in range(len(list(root.glob("_delta_log/*.json"))), count + 1):
            tables.touch(root / (path := f"day=0/{version}.parquet"))
            tables.commit(root, version, [{"path": path, "partitionValues": {"day": "0"}, "size": 0}])

    return extend


def count(scratch: Path, format: str, commits: int) -> tuple[int, int]:
    """Returns the requests of a copy with nothing new, and of a copy with one new commit.

    The table is written on a disk and copied to MinIO. That copy is the source of the measured copies.
    """
    warehouse = scratch / "warehouse"
    extend = (iceberg_writer if format == "Iceberg" else delta_writer)(warehouse / "db/t")
    log = scratch / "requests.txt"
    with minio(scratch) as server, delayed(server, 0, log) as port:

        def catalog(name: str, port: int | None) -> Json:
            kind: Json = {"sql": {"uri": f"sqlite://{scratch}/{name}.db"}}
            if format == "Delta":
                kind = {"filesystem": {"warehouse": f"s3://lake/{name}"}}
            return kind | {"properties": server.properties(port)}

        def copy(catalogs: Json, source: str, target: str) -> int:
            log.write_text("")
            task = {"prefixes": [{"source": source, "target": target}], "targetCatalogRef": {"name": "dr"}}
            ours(scratch, catalogs, {"copyTable": task | {"prune": True}}, format=format)
            return len(log.read_text().splitlines())

        def write(commits: int) -> None:
            extend(commits)
            copy(on_disk(warehouse) | {"dr": catalog("a", None)}, str(warehouse), "s3://lake/a")

        def replicate() -> int:
            return copy({"lake": catalog("a", port), "dr": catalog("b", port)}, "s3://lake/a", "s3://lake/b")

        write(commits)
        replicate()
        unchanged = replicate()
        write(commits + 1)
        return unchanged, replicate()


def print_requests(scratch: Path) -> None:
    print("\n| Format | Commits | Requests with nothing new | Requests for one new commit |\n|---|---|---|---|")
    for format in "Iceberg", "Delta":
        for commits in COMMITS:
            unchanged, changed = count(scratch / f"{format}-{commits}", format, commits)
            print(f"| {format} | {commits:,} | {unchanged} | {changed} |", flush=True)
