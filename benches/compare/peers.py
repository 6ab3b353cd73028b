"""peers.py NAME SETTINGS: keeps Spark, delta-rs or Arrow running, and runs one operation for each line of input.

Each line of output has the operation's duration in seconds, the peak memory in MiB, and the files that it found.
"""

import csv
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

JARS = Path(os.environ["LAKEWARDEN_TOOLS"], "jars")
CORES = len(os.sched_getaffinity(0))
# This is the level that Iceberg and Lakewarden use by default.
ZSTD_LEVEL = 3


def names(paths: Any) -> list[str]:
    return sorted(path.rsplit("/", 1)[-1] for path in paths)


class Spark:
    def __init__(self, catalog: dict[str, str]) -> None:
        """Starts Spark with this Iceberg catalog, or with Delta if it is empty."""
        from pyspark.sql import SparkSession

        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        jars = (
            "iceberg-spark-runtime",
            "server/iceberg-aws-bundle",
            "server/sqlite-jdbc",
            "delta-spark_2.12",
            "delta-storage",
        )
        settings: dict[str, Any] = {
            "spark.master": f"local[{CORES}]",
            "spark.driver.memory": "4g",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
            "spark.driver.extraClassPath": ":".join(f"{JARS}/{jar}.jar" for jar in jars),
            "spark.sql.shuffle.partitions": str(CORES),
            "spark.sql.warehouse.dir": tempfile.gettempdir(),
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
            "spark.sql.catalog.lake.cache-enabled": "false",
        } | {f"spark.sql.catalog.lake.{key}": value for key, value in catalog.items()}
        if not catalog:
            settings |= {
                "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
                "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
                "spark.sql.parquet.compression.codec": "zstd",
                "spark.databricks.delta.snapshotPartitions": str(CORES),
            }
        session: Any = SparkSession.builder.config(map=settings).getOrCreate()
        session.sparkContext.setLogLevel("ERROR")
        self.java = session._jvm
        self.session = session._jsparkSession
        self.actions = self.java.org.apache.iceberg.spark.actions.SparkActions.get(self.session)

    def table(self, name: str = "t") -> Any:
        return self.java.org.apache.iceberg.spark.Spark3Util.loadIcebergTable(self.session, f"lake.db.{name}")

    def orphans(self, is_local: bool) -> Callable[[], list[str]]:
        """Runs an orphan scan. On a local disk, it deletes nothing. On S3, it lists by prefix and deletes in bulk."""
        action = self.actions.deleteOrphanFiles(self.table())
        if is_local:
            action = action.deleteWith(self.java.java.util.stream.Stream.builder())
        else:
            action = action.olderThan(int(time.time() * 1000)).usePrefixListing(True)
        found = action.execute().orphanFileLocations()
        return lambda: names(self.java.java.lang.String.join("\n", found).split())

    def rewrite(self, source: str, target: str, staging: str) -> Callable[[], list[str]]:
        action = self.actions.rewriteTablePath(self.table()).rewriteLocationPrefix(source, target)
        threads = self.java.java.util.concurrent.Executors.newFixedThreadPool(CORES)
        listed = action.stagingLocation(staging).executeWith(threads).execute().fileListLocation()
        threads.shutdown()
        return lambda: sorted(target for _, target in csv.reader(Path(listed).read_text().splitlines()))

    def compact(self, name: str, sort_column: str | None) -> Callable[[], list[str]]:
        table = self.table(name)
        action = self.actions.rewriteDataFiles(table)
        if sort_column:
            order = self.java.org.apache.iceberg.SortOrder.builderFor(table.schema())
            action = action.sort(order.asc(sort_column).build())
        action.execute()
        return list

    def optimize(self, root: str) -> Callable[[], list[str]]:
        self.java.org.apache.spark.sql.delta.DeltaLog.clearCache()
        self.session.sql(f"OPTIMIZE delta.`{root}`").collect()
        return list

    def rewrite_manifests(self) -> Callable[[], list[str]]:
        self.actions.rewriteManifests(self.table()).execute()
        return list

    def peak(self) -> int:
        status = Path(f"/proc/{self.java.java.lang.ProcessHandle.current().pid()}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10


def vacuum(root: str) -> Callable[[], list[str]]:
    from deltalake import DeltaTable

    found = DeltaTable(root).vacuum(dry_run=True, full=True)
    return lambda: names(found)


def optimize(root: str, z_order: list[str] | None) -> Callable[[], list[str]]:
    from deltalake import DeltaTable, WriterProperties

    properties = WriterProperties(compression="ZSTD", compression_level=ZSTD_LEVEL)
    options: dict[str, Any] = {"target_size": 1 << 30, "writer_properties": properties}
    optimizer = DeltaTable(root).optimize
    optimizer.z_order(z_order, **options) if z_order else optimizer.compact(**options)
    return list


def checkpoint(root: str) -> Callable[[], list[str]]:
    from deltalake import DeltaTable

    DeltaTable(root).create_checkpoint()
    return list


def concatenate(root: str) -> Callable[[], list[str]]:
    """Reads each partition's files with Arrow C++ and writes them as one, with as many partitions at once as cores."""
    import pyarrow.parquet as parquet  # type: ignore[import-untyped]

    def rewrite(folder: Path) -> None:
        rows = parquet.read_table(sorted(folder.iterdir()), partitioning=None)
        options = {"compression": "zstd", "compression_level": ZSTD_LEVEL, "store_decimal_as_integer": True}
        parquet.write_table(rows, folder / "arrow.parquet", **options)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(rewrite, Path(root, "data").iterdir()))
    return list


def main(name: str, settings: dict[str, Any]) -> None:
    spark = Spark(settings) if name == "spark" else None
    functions: dict[str, Any] = {each.__name__: each for each in (vacuum, optimize, checkpoint, concatenate)}
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        started = time.monotonic()
        answer = getattr(spark, method)(*arguments) if spark else functions[method](*arguments)
        seconds = time.monotonic() - started
        peak = spark.peak() if spark else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(json.dumps([seconds, peak, answer()]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
