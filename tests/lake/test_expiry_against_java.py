"""On seeded random histories, the same snapshots, refs and files go as with Spark's expire_snapshots action."""

import json
import random
import shutil
import time
from datetime import UTC, datetime

import pytest

from support import product
from support.tables import edit_json, files, plant

HOUR = 3_600_000


def write_history(java, root, chance):
    iceberg = java.org.apache.iceberg
    schema = iceberg.SchemaParser.fromJson(
        '{"type":"struct","fields":[{"id":1,"name":"id","required":true,"type":"long"}]}'
    )
    properties = {
        "format-version": chance.choice("123"),
        "commit.manifest.min-count-to-merge": chance.choice(["3", "100"]),
    }
    for name, value in (
        ("max-snapshot-age-ms", 20.5 * HOUR),
        ("min-snapshots-to-keep", 3),
        ("max-ref-age-ms", 25.5 * HOUR),
    ):
        if chance.random() < 0.4:
            properties[f"history.expire.{name}"] = str(int(value))
    spec = iceberg.PartitionSpec.unpartitioned()
    table = iceberg.hadoop.HadoopTables().create(schema, spec, properties, str(root))
    written, branches = [], ["main"]

    def data_file():
        file = iceberg.DataFiles.builder(spec).withPath(plant(root / f"data/{len(written)}.parquet"))
        written.append(file.withFileSizeInBytes(6).withRecordCount(1).build())
        return written[-1]

    table.newAppend().appendFile(data_file()).commit()
    for step in range(30):
        branch, manage = chance.choice(branches), table.manageSnapshots()
        earlier = chance.choice([snapshot.snapshotId() for snapshot in table.snapshots()])
        match chance.choice(
            ["append"] * 4 + ["delete"] * 3 + ["again", "compact", "stage", "branch", "tag", "reset", "stats"]
        ):
            case "append":
                table.newAppend().appendFile(data_file()).toBranch(branch).commit()
            case "delete":
                table.newDelete().deleteFile(chance.choice(written)).toBranch(branch).commit()
            case "again":
                file = chance.choice(written)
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
                file = iceberg.GenericStatisticsFile(earlier, plant(root / f"metadata/{step}.stats"), 6, 1, [])
                table.updateStatistics().setStatistics(file).commit()
    return table.operations().current().metadataFileLocation()


def spread_over_hours(metadata, chance):
    """Snapshots fall on whole hours before now, a few out of order, and every limit on a half hour."""
    now = int(time.time() * 1000)
    for age, snapshot in enumerate(reversed(metadata["snapshots"]), 1):
        snapshot["timestamp-ms"] = now - (age + chance.choice([0, 0, 0, 9])) * HOUR
    for ref in metadata["refs"].values():
        limits = {"max-ref-age-ms": int((chance.randrange(30) + 0.5) * HOUR)}
        if ref["type"] == "branch":
            limits["max-snapshot-age-ms"] = int((chance.randrange(30) + 0.5) * HOUR)
            limits["min-snapshots-to-keep"] = chance.randint(1, 5)
        ref.update({name: value for name, value in limits.items() if chance.random() < 0.3})


def state(root):
    version = (root / "metadata/version-hint.text").read_text()
    metadata = json.loads((root / f"metadata/v{version}.metadata.json").read_text())
    del metadata["last-updated-ms"]
    metadata["statistics"].sort(key=lambda file: file["snapshot-id"])
    return metadata, {file for file in files(root) if not file.endswith(".crc")}


@pytest.mark.parametrize("seed", range(12))
def test_we_expire_what_java_expires(seed, spark, tmp_path):
    chance, root, java = random.Random(seed), tmp_path / "t", spark._jvm
    edit_json(write_history(java, root, chance), lambda metadata: spread_over_hours(metadata, chance))
    for checksum in root.rglob(".*.crc"):
        checksum.unlink()
    shutil.copytree(root, tmp_path / "saved")
    before = state(root)

    table = java.org.apache.iceberg.hadoop.HadoopTables().load(str(root))
    action = java.org.apache.iceberg.spark.actions.SparkActions.get(spark._jsparkSession).expireSnapshots(table)
    task = {"overrideTableRetention": True}
    if chance.random() < 0.8 or not table.properties().containsKey("history.expire.max-snapshot-age-ms"):
        cutoff = int(time.time() - (chance.randrange(12) + 0.5) * 3600)
        task["olderThan"] = datetime.fromtimestamp(cutoff, UTC).isoformat()
        action.expireOlderThan(cutoff * 1000)
    if chance.random() < 0.5:
        task["retainLast"] = chance.randint(1, 4)
        action.retainLast(task["retainLast"])
    action.execute()
    by_java = state(root)
    assert by_java != before

    shutil.rmtree(root)
    shutil.copytree(tmp_path / "saved", root)
    outcome = product.clean({"filesystem": {"warehouse": str(tmp_path)}}, root, task, kind="expireSnapshots")
    assert outcome.committed == "True", outcome.message
    assert state(root) == by_java
