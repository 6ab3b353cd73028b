"""tables.py KIND WAREHOUSE FILES SIZE: writes the table db.t, and a list of its orphans."""

import itertools
import json
import os
import random
import subprocess
import sys
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

OLD = 1_704_067_200
FILES_PER_PARTITION = 200
HERE = Path(__file__).parent
JARS = Path(os.environ["LAKEWARDEN_TOOLS"], "jars")


def touch(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (OLD, OLD))
    return path


def java(program: str, root: Path, *numbers: int) -> None:
    import pyspark

    classes = f"{JARS}/iceberg-spark-runtime.jar:{Path(pyspark.__file__).parent}/jars/*"
    subprocess.run(["java", "-cp", classes, HERE / program, root.parents[1], *map(str, numbers)], check=True)


def wide(root: Path, files: int, size: int) -> None:
    """Writes an Iceberg table with column statistics, using Iceberg's Java library."""
    java("WideTable.java", root, files, size, 5000)


def manifests(root: Path, files: int, files_per_manifest: int) -> None:
    """Writes the same table as `wide`, with smaller manifests."""
    java("WideTable.java", root, files, 0, files_per_manifest)


def events(root: Path, files: int, rows: int) -> None:
    """Writes Iceberg tables with real rows, using Iceberg's Java library."""
    java("EventTable.java", root, files, rows)


def slim(root: Path, files: int, _size: int) -> None:
    """Writes an Iceberg table without statistics. Its files are hard links, so ten million take few inodes."""
    sys.path.append(str(HERE.parent))
    from generated import ENTRY, LIST_ENTRY, write_avro, write_metadata

    (root / "metadata").mkdir(parents=True)
    manifests = []
    for first in range(0, files, 10_000):
        folder = f"{root}/data/day={first}/{uuid.uuid4()}"
        paths = [f"{folder}-{number:05}.parquet" for number in range(10_000)]
        touch(Path(paths[0]))
        for path in paths[1:]:
            os.link(paths[0], path)
        entries = [{"status": 1, "data_file": {"file_path": path, "file_size_in_bytes": 0}} for path in paths]
        manifests.append(write_avro(root / f"metadata/m{first}.avro", ENTRY, entries))
    manifest_list = write_avro(root / "metadata/snap.avro", LIST_ENTRY, manifests)["manifest_path"]
    write_metadata(root, [{"snapshot-id": 1, "timestamp-ms": 1, "manifest-list": manifest_list}])


def commit(root: Path, version: int, adds: Iterable[dict[str, Any]]) -> None:
    fixed = {"modificationTime": OLD * 1000, "dataChange": True}
    lines = (json.dumps({"add": add | fixed}, separators=(",", ":")) + "\n" for add in adds)
    (root / f"_delta_log/{version:020}.json").write_text("".join(lines))


def delta_log(root: Path, files: int, files_per_commit: int) -> list[str]:
    """Writes the log of a Delta table with statistics for 20 columns, and returns the paths of its files."""
    import deltalake

    columns = [f"c{number}" for number in range(20)]
    fields = [deltalake.Field(name, deltalake.schema.PrimitiveType("long")) for name in ["day", *columns]]
    properties = {"delta.enableExpiredLogCleanup": "false"}
    deltalake.DeltaTable.create(root, deltalake.Schema(fields), partition_by="day", configuration=properties)
    paths = []

    def add(number: int) -> dict[str, Any]:
        day = str(number // FILES_PER_PARTITION)
        paths.append(f"day={day}/part-{number:05}-{uuid.uuid4()}.snappy.parquet")
        stats = {kind: {name: random.getrandbits(30) for name in columns} for kind in ("minValues", "maxValues")}
        text = json.dumps({"numRecords": 1000, "nullCount": dict.fromkeys(columns, 0), **stats})
        return {"path": paths[-1], "partitionValues": {"day": day}, "size": 0, "stats": text}

    for version, first in enumerate(range(0, files, files_per_commit), 1):
        commit(root, version, map(add, range(first, first + files_per_commit)))
    return paths


def delta(root: Path, files: int, _size: int) -> None:
    """Writes a Delta table with empty files, 1,000 in each commit. delta-rs writes its checkpoint."""
    import deltalake

    for path in delta_log(root, files, 1000):
        touch(root / path)
    deltalake.DeltaTable(root).create_checkpoint()


def delta_events(root: Path, files: int, rows: int) -> None:
    """Links the files of the Iceberg event table into db.t, and six times into the unpartitioned db.six."""
    import deltalake
    import pyarrow.parquet  # type: ignore[import-untyped]

    sources = sorted(root.parents[2].glob(f"events-{files}-{rows}/db/t/data/*/data-*.parquet"))
    schema = pyarrow.schema(field.remove_metadata() for field in pyarrow.parquet.read_schema(sources[0]))
    for table, links, partition_columns in (root, 1, ["day"]), (root.with_name("six"), 6, []):
        deltalake.DeltaTable.create(table, schema, partition_by=partition_columns)
        adds = []
        for source, link in itertools.product(sources, range(links)):
            path = f"{source.parent.name}/{link}-{source.name}"
            (table / path).parent.mkdir(exist_ok=True)
            os.link(source, table / path)
            values = dict.fromkeys(partition_columns, source.parent.name.removeprefix("day="))
            stats = json.dumps({"numRecords": rows})
            adds.append({"path": path, "partitionValues": values, "size": source.stat().st_size, "stats": stats})
        commit(table, 1, adds)


if __name__ == "__main__":
    kind = sys.argv[1]
    warehouse = Path(sys.argv[2])
    files = int(sys.argv[3])
    size = int(sys.argv[4])
    random.seed(7)
    writers: dict[str, Any] = {"wide": wide, "manifests": manifests, "events": events, "slim": slim, "delta": delta}
    writers |= {"delta-log": delta_log, "delta-events": delta_events}
    writers[kind](warehouse / "db/t", files, size)
    folders = sorted((warehouse / "db/t").glob("day=*" if kind == "delta" else "data/*"))
    count = 0 if kind in ("events", "delta-log", "delta-events") else files // 100
    orphans = [touch(random.choice(folders) / f"{uuid.uuid4()}.parquet") for _ in range(count)]
    (warehouse / "orphans.json").write_text(json.dumps(sorted(orphan.name for orphan in orphans)))
