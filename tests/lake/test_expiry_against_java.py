"""Compares expiry with Spark's expire_snapshots on seeded random histories.

Lakewarden must keep the snapshots that Spark keeps, plus those that were current at some time after the cutoff.
"""

import json
import random
import shutil
import time
from datetime import UTC, datetime
from itertools import dropwhile, pairwise

import pytest

from support import product
from support.tables import edit_json, files, put_file

HOUR = 3_600_000


def write_history(java, root, rng):
    iceberg = java.org.apache.iceberg
    schema = iceberg.SchemaParser.fromJson(
        '{"type":"struct","fields":[{"id":1,"name":"id","required":true,"type":"long"}]}'
    )
    properties = {
        "format-version": rng.choice("123"),
        "commit.manifest.min-count-to-merge": rng.choice(["3", "100"]),
    }
    for name, value in (
        ("max-snapshot-age-ms", 20.5 * HOUR),
        ("min-snapshots-to-keep", 3),
        ("max-ref-age-ms", 25.5 * HOUR),
    ):
        if rng.random() < 0.4:
            properties[f"history.expire.{name}"] = str(int(value))
    spec = iceberg.PartitionSpec.unpartitioned()
    table = iceberg.hadoop.HadoopTables().create(schema, spec, properties, str(root))
    written = []
    branches = ["main"]

    def data_file():
        file = iceberg.DataFiles.builder(spec).withPath(put_file(root / f"data/{len(written)}.parquet"))
        written.append(file.withFileSizeInBytes(6).withRecordCount(1).build())
        return written[-1]

    table.newAppend().appendFile(data_file()).commit()
    for step in range(30):
        branch = rng.choice(branches)
        manage = table.manageSnapshots()
        earlier = rng.choice([snapshot.snapshotId() for snapshot in table.snapshots()])
        match rng.choice(
            ["append"] * 4 + ["delete"] * 3 + ["again", "compact", "stage", "branch", "tag", "reset", "stats"]
        ):
            case "append":
                table.newAppend().appendFile(data_file()).toBranch(branch).commit()
            case "delete":
                table.newDelete().deleteFile(rng.choice(written)).toBranch(branch).commit()
            case "again":
                file = rng.choice(written)
                table.newDelete().deleteFile(file).toBranch(branch).commit()
                table.newFastAppend().appendFile(file).toBranch(branch).commit()
            case "compact":
                table.newDelete().deleteFromRowFilter(iceberg.expressions.Expressions.alwaysTrue()).toBranch(
                    branch
                ).commit()
            case "stage":
                table.newAppend().appendFile(data_file()).stageOnly().commit()
            case "branch":
                branches.append(f"b{step}")
                manage.createBranch(branches[-1], earlier).commit()
            case "tag":
                manage.createTag(f"t{step}", earlier).commit()
            case "reset":
                manage.setCurrentSnapshot(earlier).commit()
            case "stats":
                file = iceberg.GenericStatisticsFile(earlier, put_file(root / f"metadata/{step}.stats"), 6, 1, [])
                table.updateStatistics().setStatistics(file).commit()
    return table.operations().current().metadataFileLocation()


def spread_over_hours(metadata, rng):
    """Puts snapshots on whole hours in the past, a few of them out of order, and every age limit on a half hour."""
    now = int(time.time() * 1000)
    for age, snapshot in enumerate(reversed(metadata["snapshots"]), 1):
        snapshot["timestamp-ms"] = now - (age + rng.choice([0, 0, 0, 9])) * HOUR
    # Java rejects a snapshot log that is out of order. The log's entries are further apart than the snapshots.
    for age, entry in enumerate(reversed(metadata["snapshot-log"]), 1):
        entry["timestamp-ms"] = now - 2 * age * HOUR
    for ref in metadata["refs"].values():
        limits = {"max-ref-age-ms": int((rng.randrange(30) + 0.5) * HOUR)}
        if ref["type"] == "branch":
            limits["max-snapshot-age-ms"] = int((rng.randrange(30) + 0.5) * HOUR)
            limits["min-snapshots-to-keep"] = rng.randint(1, 5)
        ref.update({name: value for name, value in limits.items() if rng.random() < 0.3})


def state(root):
    version = (root / "metadata/version-hint.text").read_text()
    metadata = json.loads((root / f"metadata/v{version}.metadata.json").read_text())
    del metadata["last-updated-ms"]
    metadata["statistics"].sort(key=lambda file: file["snapshot-id"])
    return metadata, {file for file in files(root) if not file.endswith(".crc")}


def restore(saved, root):
    shutil.rmtree(root)
    shutil.copytree(saved, root)


def drop_branch_limits(metadata):
    for ref in metadata["refs"].values():
        ref.pop("max-snapshot-age-ms", None)


def also_current_after(cutoff, retain_last, before, by_java):
    """Returns the snapshots that Java expires although a query that began after the cutoff may have read them."""
    snapshots = {snapshot["snapshot-id"]: snapshot for snapshot in before["snapshots"]}

    def cutoff_of(ref):
        return time.time() * 1000 - ref["max-snapshot-age-ms"] if "max-snapshot-age-ms" in ref else cutoff

    def ancestors(id):
        while id in snapshots:
            yield snapshots[id]
            id = snapshots[id].get("parent-snapshot-id")

    extra = set()
    in_ancestry = set()
    # On each branch, the head at the cutoff is the parent of the oldest snapshot that is newer than the cutoff.
    for ref in by_java["refs"].values():
        ancestry = list(ancestors(ref["snapshot-id"]))[: None if ref["type"] == "branch" else 1]
        in_ancestry.update(snapshot["snapshot-id"] for snapshot in ancestry)
        min_snapshots = ref.get("min-snapshots-to-keep", retain_last)
        for newer, (child, parent) in enumerate(pairwise(ancestry), 1):
            if newer >= min_snapshots and max(child["timestamp-ms"], parent["timestamp-ms"]) < cutoff_of(ref):
                break
            extra.add(parent["snapshot-id"])
    # The same applies to recent snapshots that are not in the ancestry of any branch or tag.
    recent = [snapshot for snapshot in snapshots.values() if snapshot["timestamp-ms"] > cutoff]
    extra |= {snapshot.get("parent-snapshot-id") for snapshot in recent} - in_ancestry
    # On main, this also includes each log entry that was superseded after the cutoff, and every commit since.
    main = before["refs"]["main"]
    log = before["snapshot-log"]
    logged = {entry["snapshot-id"] for entry, next in pairwise(log) if next["timestamp-ms"] > cutoff_of(main)}
    oldest_first = reversed([snapshot["snapshot-id"] for snapshot in ancestors(main["snapshot-id"])])
    extra |= logged | set(dropwhile(lambda id: id not in logged, oldest_first))
    return extra & set(snapshots) - {snapshot["snapshot-id"] for snapshot in by_java["snapshots"]}


@pytest.mark.parametrize("seed", range(12))
def test_expiry_matches_java_except_for_snapshots_that_were_current_after_the_cutoff(seed, spark, tmp_path):
    rng = random.Random(seed)
    root = tmp_path / "t"
    java = spark._jvm
    metadata_file = write_history(java, root, rng)
    edit_json(metadata_file, lambda metadata: spread_over_hours(metadata, rng))
    for checksum in root.rglob(".*.crc"):
        checksum.unlink()
    shutil.copytree(root, tmp_path / "saved")
    before, _ = state(root)

    table = java.org.apache.iceberg.hadoop.HadoopTables().load(str(root))
    action = java.org.apache.iceberg.spark.actions.SparkActions.get(spark._jsparkSession).expireSnapshots(table)
    task = {"overrideTableRetention": True, "allowShortRetention": True}
    properties = before["properties"]
    cutoff = time.time() - int(properties.get("history.expire.max-snapshot-age-ms", 0)) / 1000
    if rng.random() < 0.8 or not table.properties().containsKey("history.expire.max-snapshot-age-ms"):
        cutoff = int(time.time() - (rng.randrange(12) + 0.5) * 3600)
        task["olderThan"] = datetime.fromtimestamp(cutoff, UTC).isoformat()
        action.expireOlderThan(cutoff * 1000)
    if rng.random() < 0.5:
        task["retainLast"] = rng.randint(1, 4)
        action.retainLast(task["retainLast"])
    action.execute()
    by_java, _ = state(root)
    retain_last = task.get("retainLast", int(properties.get("history.expire.min-snapshots-to-keep", 1)))
    extra = also_current_after(cutoff * 1000, retain_last, before, by_java)
    kept = extra | {snapshot["snapshot-id"] for snapshot in by_java["snapshots"]}
    expiring = [snapshot["snapshot-id"] for snapshot in before["snapshots"] if snapshot["snapshot-id"] not in kept]
    assert expiring

    # Without the branches' own age limits, Java expires exactly these snapshots. Its result is the expected state.
    restore(tmp_path / "saved", root)
    edit_json(metadata_file, drop_branch_limits)
    table = java.org.apache.iceberg.hadoop.HadoopTables().load(str(root))
    action = java.org.apache.iceberg.spark.actions.SparkActions.get(spark._jsparkSession).expireSnapshots(table)
    for id in expiring:
        action.expireSnapshotId(id)
    action.expireOlderThan(0).execute()
    expected, expected_files = state(root)

    restore(tmp_path / "saved", root)
    outcome = product.run_task({"filesystem": {"warehouse": str(tmp_path)}}, root, task, kind="expireSnapshots")
    assert outcome.committed == "True", outcome.message
    assert state(root) == (expected | {"refs": by_java["refs"]}, expected_files)
