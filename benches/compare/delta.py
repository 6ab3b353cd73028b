"""The comparisons for rewriteDataFiles and checkpointLog on Delta tables."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import duckdb
from compaction import COLUMNS, measure_task, per_repeat, repeatable, small_files, with_row_checksum
from runners import Comparison, Json, Run, Sample, on_disk, peer, table

BIN_PACK = "Delta bin-pack, 1,000 small files"
Z_ORDER: Json = {"strategy": "ZOrder", "sortBy": ["user_id", "ts"]}
# A Delta table does not store its partition column.
with_checksum = partial(with_row_checksum, columns=COLUMNS.replace(" day,", ""))


def events() -> Path:
    """Returns a warehouse whose Delta tables have links to the files of the Iceberg benchmarks."""
    small_files()
    return table("delta-events", 1000, 10_000)


def compact(scratch: Path, task: Json, name: str = "t") -> Run:
    warehouse = events()
    run = partial(measure_task, scratch, on_disk(warehouse), {"rewriteDataFiles": task}, name, "Delta")
    return repeatable(warehouse / "db" / name, run, with_checksum)


def against_delta_rs(scratch: Path) -> Iterator[Comparison]:
    root = events() / "db/t"
    cases: list[tuple[str, float, Json]] = [(BIN_PACK, 1.3, {}), ("Delta Z-order, the same files", 1.5, Z_ORDER)]
    for work, target, task in cases:
        with peer("delta-rs", {}) as delta:
            theirs = repeatable(root, partial(delta.run, "optimize", str(root), task.get("sortBy")), with_checksum)
            yield work, "delta-rs", target, compact(scratch, task), theirs


def against_spark(scratch: Path) -> Iterator[Comparison]:
    root = events() / "db/t"
    with peer("spark", {}) as spark:
        theirs = repeatable(root, partial(spark.run, "optimize", str(root)), with_checksum)
        yield BIN_PACK, "Spark", 3, compact(scratch, {}), theirs


def scale(scratch: Path) -> Iterator[Comparison]:
    def run(name: str, times: int) -> Sample:
        return per_repeat(compact(scratch, Z_ORDER, name)(), times)

    work = "Delta Z-order, six times the rows in one partition"
    yield work, "Lakewarden, 1,000", 1 / 6.6, partial(run, "six", 6), partial(run, "t", 1)


def with_add_checksum(sample: Sample, new_files: list[Path]) -> Sample:
    (checkpoint,) = (path for path in new_files if path.suffix == ".parquet")
    query = "select count(add), sum(hash(add.path, add.partitionValues, add.stats)) from read_parquet(?)"
    sample.answer = str(duckdb.execute(f"{query} where add is not null", [str(checkpoint)]).fetchone())
    sample.written_bytes = checkpoint.stat().st_size
    return sample


def checkpoint(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("delta-log", 1_000_000, 100)
    root = warehouse / "db/t"
    mine = partial(measure_task, scratch, on_disk(warehouse), {"checkpointLog": {}}, "t", "Delta")
    with peer("delta-rs", {}) as delta:
        runs = [repeatable(root, run, with_add_checksum) for run in (mine, partial(delta.run, "checkpoint", str(root)))]
        yield "Checkpoint 10,000 commits with 1M files", "delta-rs", 2, runs[0], runs[1]
