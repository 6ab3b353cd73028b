"""main.py [--runs N] [--chart FILE] [CASE...]: runs Lakewarden and its peers alternately on the same tables.

The first run of each side is a warm-up. Every result must match that of the other side, and an orphan scan must find
exactly the orphans that were generated.
"""

import argparse
import csv
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import compaction
import delta
import routine
from runners import (
    Comparison,
    Json,
    Run,
    Sample,
    delayed,
    digest,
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

# Each part then has one checksum that the target verifies, as Lakewarden's parts do. By default, rclone sends a file of
# up to 200 MiB in one piece, and without any checksum if the source's ETag is that of a multipart upload.
RCLONE_CHECKSUMS = "--s3-upload-cutoff=8M", "--s3-chunk-size=8M", "--s3-use-unsigned-payload=true"


@dataclass
class Row:
    work: str
    peer: str
    target: float
    ours: list[Sample]
    theirs: list[Sample]

    @property
    def ratio(self) -> float:
        return median(each.seconds for each in self.theirs) / median(each.seconds for each in self.ours)

    def __str__(self) -> str:
        def cell(samples: list[Sample]) -> str:
            times = sorted(each.seconds for each in samples)
            text = f"{median(times):.2f} s ({times[0]:.2f}–{times[-1]:.2f}), {max(s.mebibytes for s in samples)} MiB"
            written = samples[-1].written_bytes
            return f"{text}, writes {written / (1 << 20):.1f} MiB" if written else text

        cells = self.work, cell(self.ours), self.peer, cell(self.theirs), f"{self.ratio:.3g}", f"{self.target:.3g}"
        return f"| {' | '.join(cells)} |"


def scan(
    scratch: Path, catalogs: Json, orphan_names: list[str], task: Json, *flags: str, format: str = "Iceberg"
) -> Sample:
    flags = *flags, f"--report-dir={scratch}"
    sample, result = ours(scratch, catalogs, {"deleteOrphanFiles": task}, *flags, format=format)
    with open(result["reportLocation"]) as report:
        lines = [line for line in map(json.loads, report) if line.get("outcome", "kept") != "kept"]
    sample.answer = digest(line["path"].rsplit("/", 1)[1] for line in lines)
    assert sample.answer == digest(orphan_names)
    return sample


def dry_scan(scratch: Path, warehouse: Path, format: str = "Iceberg") -> Run:
    orphan_names = json.loads((warehouse / "orphans.json").read_text())
    return lambda: scan(scratch, on_disk(warehouse), orphan_names, {}, "--dry-run", format=format)


def orphans(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("wide", 1_000_000)
    with peer("spark", hadoop(warehouse)) as spark:
        yield "Orphan scan, 1M files", "Spark", 10, dry_scan(scratch, warehouse), lambda: spark.run("orphans", True)


def iceberg_go(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("wide", 1_000_000)

    def theirs() -> Sample:
        catalog = "--catalog=hadoop", f"--warehouse={warehouse}", "--output=json"
        sample, output = measured("iceberg", *catalog, "clean-orphan-files", "db.t", "--dry-run")
        sample.answer = digest(file["path"].rsplit("/", 1)[1] for file in json.loads(output)["orphan_files"])
        return sample

    yield "Orphan scan, 1M files", "iceberg-go", 3, dry_scan(scratch, warehouse), theirs


def rewrite(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("wide", 200_000)
    target = "s3://lake-dr"

    def mine() -> Sample:
        task = {"prefixes": [{"source": str(warehouse), "target": target}], "stagingLocation": staging()}
        sample, result = ours(scratch, on_disk(warehouse), {"rewriteTablePath": task})
        with open(result["fileListLocation"]) as listed:
            sample.answer = digest(target for _, target in csv.reader(listed))
        return sample

    def staging() -> str:
        return tempfile.mkdtemp(dir=scratch)

    with peer("spark", hadoop(warehouse)) as spark:
        yield (
            "Path rewrite, 200k files",
            "Spark",
            7,
            mine,
            lambda: spark.run("rewrite", str(warehouse), target, staging()),
        )


def vacuum(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("delta", 200_000)
    with peer("delta-rs", {}) as delta_rs:
        mine = dry_scan(scratch, warehouse, "Delta")
        yield "Delta vacuum, 200k files", "delta-rs", 5, mine, lambda: delta_rs.run("vacuum", f"{warehouse}/db/t")


def remote(scratch: Path) -> Iterator[Comparison]:
    warehouse = table("wide", 20_000, 100)
    orphan_names = [f"orphan-{number}.parquet" for number in range(1000)]
    for name, folder in zip(orphan_names, sorted((warehouse / "db/t/data").iterdir()) * 10, strict=True):
        (scratch / "orphans" / folder.name).mkdir(parents=True, exist_ok=True)
        (scratch / "orphans" / folder.name / name).write_text("orphan")
    with minio(scratch) as server, delayed(server) as port:
        catalog = upload(scratch, warehouse, server) | {"properties": server.properties(port)}

        def with_orphans(run: Run) -> Sample:
            data = server.remote("w/db/t/data")
            rclone("copy", "--no-check-dest", "--s3-no-head", "--transfers=16", scratch / "orphans", data)
            sample = run()
            assert json.loads(rclone("size", "--json", "--fast-list", data)[1])["count"] == 20_000
            return sample

        now = {"olderThan": "0s", "allowShortRetention": True}
        with peer("spark", jdbc(scratch, catalog)) as spark:

            def mine(task: Json) -> Run:
                return lambda: with_orphans(lambda: scan(scratch, {"lake": catalog}, orphan_names, now | task))

            def theirs() -> Sample:
                return with_orphans(lambda: spark.run("orphans", False))

            yield "Scan 20k and delete 1k on MinIO, 30 ms away", "Spark", 5, mine({"trash": {"keepFor": "0s"}}), theirs
            # Spark has no trash, so it does less work here.
            yield "Scan 20k and trash 1k on MinIO, 30 ms away", "Spark", 1, mine({}), theirs


def copy(scratch: Path, work: str, files: int, size: int, target_ratio: float) -> Iterator[Comparison]:
    with minio(scratch / "a") as source, minio(scratch / "b") as target:
        catalogs = {"lake": upload(scratch, table("wide", files, size), source)}
        catalogs["dr"] = {"filesystem": {"warehouse": "s3://lake"}, "properties": target.properties()}

        def checked(run: Callable[[str], Sample]) -> Sample:
            folder = f"copy-{len(list((scratch / 'b/data/lake').iterdir()))}"
            sample = run(folder)
            listing = rclone("lsf", "-R", "--files-only", "--format=ps", target.remote(folder))[1]
            sample.answer = digest(line for line in listing.splitlines() if ".parquet;" in line)
            return sample

        def mine(folder: str) -> Sample:
            prefixes = [{"source": "s3://lake/w", "target": f"s3://lake/{folder}"}]
            return ours(scratch, catalogs, {"copyTable": {"prefixes": prefixes, "targetCatalogRef": {"name": "dr"}}})[0]

        def theirs(folder: str) -> Sample:
            tuned = "--transfers=32", "--fast-list", "--size-only", "--use-server-modtime", "--s3-no-head"
            return rclone(
                "copy", *tuned, *RCLONE_CHECKSUMS, "--s3-no-check-bucket", source.remote("w"), target.remote(folder)
            )[0]

        yield work, "rclone", target_ratio, lambda: checked(mine), lambda: checked(theirs)


def scale(scratch: Path) -> Iterator[Comparison]:
    def run(files: int) -> Run:
        scan = dry_scan(scratch, table("slim", files))
        return lambda: Sample((sample := scan()).seconds, sample.mebibytes)

    yield "Orphan scan, 10M files without statistics", "Lakewarden, 1M", 1 / 12, run(10_000_000), run(1_000_000)


def requests(scratch: Path) -> Iterator[Comparison]:
    """This case has no peer, and prints its own table."""
    routine.print_requests(scratch)
    return iter(())


CASES: dict[str, Callable[[Path], Iterator[Comparison]]] = {
    "orphans": orphans,
    "iceberg-go": iceberg_go,
    "rewrite": rewrite,
    "vacuum": vacuum,
    "remote": remote,
    "small": lambda scratch: copy(scratch, "Copy 4,000 files of 16 KiB", 4000, 16 << 10, 0.9),
    "large": lambda scratch: copy(scratch, "Copy 10 files of 64 MiB", 10, 64 << 20, 1.1),
    "scale": scale,
    "compact": compaction.against_spark,
    "compact-peers": compaction.against_others,
    "compact-large": compaction.large_row_groups,
    "compact-remote": compaction.remote,
    "compact-scale": compaction.scale,
    "manifests": compaction.manifests,
    "delta-compact": delta.against_delta_rs,
    "delta-spark": delta.against_spark,
    "delta-scale": delta.scale,
    "checkpoint": delta.checkpoint,
    "requests": requests,
}


def chart(rows: list[Row]) -> str:
    """Returns an SVG chart with a bar for each ratio and a mark at its target."""
    unit = 330 / max(max(row.ratio, row.target) for row in rows)
    shapes = ['<rect width="100%" height="100%" fill="white"/><text x="8" y="18">Times as fast; | is the target</text>']
    for y, row in zip(range(30, 1000, 26), rows, strict=False):
        shapes += [
            f'<text x="362" y="{y + 14}" text-anchor="end">{row.work}, against {row.peer}</text>',
            f'<rect x="370" y="{y}" width="{row.ratio * unit:.0f}" height="18" fill="#4477aa"/>',
            f'<rect x="{370 + row.target * unit:.0f}" y="{y - 2}" width="2" height="22"/>',
            f'<text x="{378 + max(row.ratio, row.target) * unit:.0f}" y="{y + 14}">{row.ratio:.1f}</text>',
        ]
    size = f'width="750" height="{36 + 26 * len(rows)}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--chart", type=Path)
    arguments = parser.parse_args()
    rows = []
    print("| Work | Lakewarden | Peer | Its time and memory | Ratio | Target |\n|---|---|---|---|---|---|", flush=True)
    for case in arguments.cases or CASES:
        scratch = Path(tempfile.mkdtemp())
        try:
            for work, name, target, mine, theirs in CASES[case](scratch):
                pairs = [(mine(), theirs()) for _ in range(1 + arguments.runs)]
                assert len({sample.answer for pair in pairs for sample in pair}) == 1, f"The results differ: {pairs}"
                rows.append(Row(work, name, target, [pair[0] for pair in pairs[1:]], [pair[1] for pair in pairs[1:]]))
                print(rows[-1], flush=True)
        finally:
            shutil.rmtree(scratch)
    if arguments.chart:
        arguments.chart.write_text(chart([row for row in rows if not row.peer.startswith("Lakewarden")]))


if __name__ == "__main__":
    main()
