"""The comparisons for rewriteDataFiles and rewriteManifests.

Every run starts from the same version of its table, and rewrites all of its files. DuckDB computes a checksum of the
rows in the new files. Lakewarden runs in a cgroup with a memory limit.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import duckdb_extension_avro  # type: ignore[import-untyped]
from runners import (
    Comparison,
    Json,
    Run,
    Sample,
    delayed,
    hadoop,
    jdbc,
    measured,
    minio,
    on_disk,
    ours,
    peer,
    rclone,
    table,
    upload,
)

BIN_PACK = "Bin-pack 1,000 small files"
COLUMNS = "event_id, user_id, epoch_us(ts), day, amount, score, quantity, kind, page, session"
METRICS = "column_sizes value_counts null_value_counts nan_value_counts lower_bounds upper_bounds"
Checksum = Callable[[Sample, list[Path]], Sample]


def small_files() -> Path:
    return table("events", 1000, 10_000)


def with_row_checksum(sample: Sample, new_files: list[Path], columns: str = COLUMNS) -> Sample:
    files = [path for path in new_files if path.suffix == ".parquet" and path.parent.name != "_delta_log"]
    query = f"select count(*), sum(hash({columns})) from read_parquet(?, hive_partitioning = false)"
    sample.answer = str(duckdb.execute(query, [list(map(str, files))]).fetchone())
    sample.written_bytes = sum(path.stat().st_size for path in files)
    return sample


def with_entry_checksum(sample: Sample, new_files: list[Path]) -> Sample:
    files = [path for path in new_files if path.suffix == ".avro" and not path.name.startswith("snap-")]
    (extension,) = Path(duckdb_extension_avro.__file__).parent.rglob("*.duckdb_extension")
    duckdb.load_extension(str(extension))
    # Spark changes the order of the entries in each map of metrics.
    sorted_maps = ", ".join(f"{name} := list_sort(map_entries(data_file.{name}))" for name in METRICS.split())
    entry = f"snapshot_id, sequence_number, struct_update(data_file, {sorted_maps})"
    query = f"select count(*), sum(hash({entry})) from read_avro(?)"
    sample.answer = str(duckdb.execute(query, [list(map(str, files))]).fetchone())
    sample.written_bytes = sum(path.stat().st_size for path in files)
    return sample


@contextmanager
def restored(root: Path) -> Iterator[Callable[[], list[Path]]]:
    """Yields a function that lists the table's new files, and afterwards undoes every commit."""
    before = set(root.rglob("*"))
    hints = {path: path.read_bytes() for path in root.glob("metadata/*version-hint.text*")}

    def new_files() -> list[Path]:
        return [path for path in root.rglob("*") if path not in before and path.is_file()]

    try:
        yield new_files
    finally:
        for path in new_files():
            path.unlink()
        for path, content in hints.items():
            path.write_bytes(content)


def repeatable(root: Path, run: Run, checksum: Checksum = with_row_checksum) -> Run:
    def run_and_restore() -> Sample:
        with restored(root) as new_files:
            return checksum(run(), new_files())

    return run_and_restore


def measure_task(scratch: Path, catalogs: Json, task: Json, name: str = "t", format: str = "Iceberg") -> Sample:
    return ours(scratch, catalogs, task, format=format, name=name)[0]


def compact(scratch: Path, warehouse: Path, name: str, sort_column: str | None = None) -> Run:
    task = {"rewriteDataFiles": {"strategy": "Sort", "sortBy": [sort_column]} if sort_column else {}}
    return repeatable(warehouse / "db" / name, partial(measure_task, scratch, on_disk(warehouse), task, name))


def against_spark(scratch: Path) -> Iterator[Comparison]:
    warehouse = small_files()
    with peer("spark", hadoop(warehouse)) as spark:
        for work, target, name, sort_column in [
            (BIN_PACK, 3, "t", None),
            ("The same with 5% deleted by position", 3, "positions", None),
            ("The same with 1M equality deletes", 3, "equality", None),
            ("Sort the same files", 2, "t", "user_id"),
        ]:
            theirs = repeatable(warehouse / "db" / name, partial(spark.run, "compact", name, sort_column))
            yield work, "Spark", target, compact(scratch, warehouse, name, sort_column), theirs


def against_others(scratch: Path) -> Iterator[Comparison]:
    warehouse = small_files()
    root = warehouse / "db/t"
    mine = compact(scratch, warehouse, "t")
    command = "iceberg", "--catalog=hadoop", f"--warehouse={warehouse}", "compact", "run", "db.t"
    yield BIN_PACK, "iceberg-go", 2.5, mine, repeatable(root, lambda: measured(*command)[0])
    with peer("arrow", {}) as arrow:
        yield BIN_PACK, "Arrow C++", 1, mine, repeatable(root, partial(arrow.run, "concatenate", str(root)))


def large_row_groups(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("events", 1, 3_500_000)
    with peer("spark", hadoop(warehouse)) as spark:
        theirs = repeatable(warehouse / "db/six", partial(spark.run, "compact", "six", None))
        yield "Bin-pack 6 files with large row groups", "Spark", 8, compact(scratch, warehouse, "six"), theirs


def remote(scratch: Path) -> Iterator[Comparison]:
    with minio(scratch) as server, delayed(server) as port:
        catalog = upload(scratch, small_files(), server) | {"properties": server.properties(port)}
        shutil.copy(scratch / "catalog.db", scratch / "original.db")

        def run_and_restore(run: Run) -> Sample:
            sample = run()
            outputs = scratch / "outputs"
            rclone("move", "--fast-list", "--exclude=data-*.parquet", server.remote("w/db/t/data"), outputs)
            with_row_checksum(sample, list(outputs.rglob("*")))
            shutil.rmtree(outputs)
            shutil.copy(scratch / "original.db", scratch / "catalog.db")
            return sample

        with peer("spark", jdbc(scratch, catalog)) as spark:
            mine = partial(run_and_restore, partial(measure_task, scratch, {"lake": catalog}, {"rewriteDataFiles": {}}))
            theirs = partial(run_and_restore, partial(spark.run, "compact", "t", None))
            yield "Bin-pack the small files on MinIO, 30 ms away", "Spark", 3, mine, theirs


def per_repeat(sample: Sample, times: int) -> Sample:
    """Divides the row count and the checksum by the number of times that the table has each row."""
    sample.answer = str([divmod(int(number), times) for number in sample.answer.strip("()").split(",")])
    return sample


def scale(scratch: Path) -> Iterator[Comparison]:
    def run(name: str, times: int, sort_column: str | None) -> Sample:
        return per_repeat(compact(scratch, small_files(), name, sort_column)(), times)

    for work, sort_column in ("Bin-pack 10,000 small files", None), ("Sort 10,000 small files", "user_id"):
        ten_times = partial(run, "ten", 10, sort_column)
        yield work, "Lakewarden, 1,000", 1 / 11, ten_times, partial(run, "t", 1, sort_column)


def manifests(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("manifests", 200_000, 100)
    root = warehouse / "db/t"
    mine = repeatable(
        root, partial(measure_task, scratch, on_disk(warehouse), {"rewriteManifests": {}}), with_entry_checksum
    )
    with peer("spark", hadoop(warehouse)) as spark:
        theirs = repeatable(root, partial(spark.run, "rewrite_manifests"), with_entry_checksum)
        yield "Rewrite 2,000 manifests with 200k entries", "Spark", 5, mine, theirs
