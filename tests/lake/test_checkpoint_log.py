"""checkpointLog on Delta tables that delta-rs writes and reads."""

import json
import os
import time
from datetime import datetime
from pathlib import Path

import pyarrow.parquet
import pytest
from deltalake import CommitProperties, Transaction

from support import product
from support.delta import NO_RETENTION, field, of_kind
from support.proxy import s3_error
from support.tables import OLD

DAY = 86_400


def write_versions(delta, count, checkpoints=()):
    """Writes versions from 0 on, each of which adds the row with its number."""
    for version in range(count):
        delta.write(version)
        if version in checkpoints:
            delta.open().create_checkpoint()
    return delta


def expire(delta, last_version, modified=OLD):
    for path in Path(delta.root, "_delta_log").glob("0*"):
        if int(path.name[:20]) <= last_version:
            os.utime(path, (modified, modified))


def checkpoints(delta):
    return sorted(int(name[11:31]) for name in delta.files() if ".checkpoint." in name)


def test_a_checkpoint_is_written_when_due_and_is_enough_to_load_the_table(delta):
    delta.write(0, columns={"k": ["a b"]}, partition_by=["k"])
    for id in range(1, 9):
        transactions = CommitProperties(app_transactions=[Transaction("sink", id)])
        delta.write(id, columns={"k": [str(id % 2)]}, commit_properties=transactions)
    delta.open().delete("id = 1")
    assert "checkpointVersion" not in delta.checkpoint().result
    delta.open().delete("id = 2")
    delta.edit(9, lambda action: action.get("remove", {}).update(deletionTimestamp=OLD * 1000))
    before = pyarrow.table(delta.open().get_add_actions(flatten=True)).sort_by("path")
    preview = delta.checkpoint("--dry-run")
    assert (preview.result["checkpointVersion"], preview.created) == (10, set())

    outcome = delta.checkpoint()

    name = f"_delta_log/{10:020}.checkpoint.parquet"
    assert outcome.created == {name, "_delta_log/_last_checkpoint"} and outcome.deleted == set()
    hint = {"version": 10, "size": 11, "sizeInBytes": len(delta.read(name)), "numOfAddFiles": 7}
    assert json.loads(delta.read("_delta_log/_last_checkpoint")) == hint
    removes = filter(None, pyarrow.parquet.read_table(Path(delta.root, name))["remove"].to_pylist())
    assert [remove["path"] for remove in removes] == [delta.latest("remove")["path"]]
    assert delta.checkpoint().created == set()

    delta.clean_log()
    assert pyarrow.table(delta.open().get_add_actions(flatten=True)).sort_by("path") == before
    assert delta.open().transaction_version("sink") == 8
    delta.write(20, columns={"k": ["a b"]}).open().create_checkpoint()
    assert delta.ids() == [0, *range(3, 9), 20]


def test_only_files_before_a_checkpoint_that_has_itself_expired_are_deleted(delta):
    """delta-io/delta-rs#3692"""
    write_versions(delta, 10, checkpoints=[9])
    expire(delta, 5)
    assert delta.checkpoint().deleted == set()

    delta.open(3).create_checkpoint()
    delta.open().create_checkpoint()
    crossing = delta.put_file(f"_delta_log/{3:020}.{4:020}.compacted.json", b"{}")
    delta.put_file("_delta_log/notes.txt")
    preview = delta.checkpoint("--dry-run")
    assert (preview.result["expiredFiles"], preview.deleted) == (4, set())

    outcome = delta.checkpoint()

    assert outcome.deleted == {crossing, *(f"_delta_log/{version:020}.json" for version in range(3))}
    assert outcome.result["deletedFiles"] == len(outcome.report()[1]) == 4
    assert [delta.ids(version) for version in range(3, 10)] == [list(range(end)) for end in range(4, 11)]


def test_an_idle_log_shrinks_to_the_new_checkpoint_and_a_replica_catches_up(delta):
    replica = delta.sibling("dr")
    write_versions(delta, 3).copy(replica)
    for id in range(3, 12):
        delta.write(id)
    expire(delta, 11)
    assert "replica" in replica.checkpoint().result["skipped"]
    assert delta.checkpoint("--dry-run").result["expiredFiles"] == 11

    assert delta.checkpoint().result["deletedFiles"] == 11

    assert delta.versions() == checkpoints(delta) == [11]
    assert delta.vacuum(NO_RETENTION).deleted == set()
    delta.write(12).copy(replica)
    assert replica.ids() == delta.ids() == list(range(13))


def test_the_retention_ends_at_midnight_and_a_recent_commit_protects_later_ones(delta):
    write_versions(delta, 6, checkpoints=[1, 3, 5]).set({"delta.logRetentionDuration": "interval 2 days"})
    midnight = time.time() // DAY * DAY - 2 * DAY
    expire(delta, 5)
    expire(delta, 2, midnight + 1)
    expire(delta, 1, midnight)
    delta.checkpoint()
    assert delta.versions()[0] == 1


@pytest.mark.parametrize(
    ("properties", "first_version"),
    [
        ({"delta.enableExpiredLogCleanup": "false"}, 0),
        ({"delta.requireCheckpointProtectionBeforeVersion": "4"}, 0),
        ({"delta.requireCheckpointProtectionBeforeVersion": "3"}, 3),
    ],
)
def test_the_table_can_protect_its_log(delta, properties, first_version):
    write_versions(delta, 5, checkpoints=[1, 3]).set_features("checkpointProtection")
    delta.set(properties)
    expire(delta, 4)
    delta.checkpoint()
    assert delta.versions()[0] == first_version and checkpoints(delta)[0] == max(first_version, 1)


def test_old_sidecars_are_deleted_unless_a_remaining_checkpoint_references_them(delta):
    write_versions(delta, 2, checkpoints=[1])
    content = delta.read(f"_delta_log/{1:020}.checkpoint.parquet")
    needed, unused = (delta.put_file(f"_delta_log/_sidecars/{name}.parquet", content) for name in ("a b", "unused"))
    delta.put_file("_delta_log/_sidecars/in-progress.parquet", modified=time.time() - DAY / 2)
    top = {"sidecar": {"path": "a%20b.parquet", "sizeInBytes": len(content), "modificationTime": 0}}
    lines = [{"protocol": delta.latest("protocol")}, {"metaData": delta.latest("metaData")}, top]
    name = f"_delta_log/{1:020}.checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"
    delta.put_file(name, "\n".join(map(json.dumps, lines)).encode())
    expire(delta, 1)
    assert delta.checkpoint().deleted == {unused, f"_delta_log/{0:020}.json"} and needed in delta.files()


@pytest.mark.parametrize("damage", ["a lost file", "a corrupt page"])
def test_the_commits_of_a_faulty_checkpoint_are_kept(delta, damage):
    write_versions(delta, 4, checkpoints=[2, 3])
    path = Path(delta.root, f"_delta_log/{2:020}.checkpoint.parquet")
    if damage == "a lost file":
        rows = pyarrow.parquet.read_table(path)
        lost = [row is not None for row in rows["add"].to_pylist()].index(True)
        pyarrow.parquet.write_table(pyarrow.concat_tables([rows[:lost], rows[lost + 1 :]]), path)
    else:
        group = pyarrow.parquet.read_metadata(path).row_group(0)
        chunk = next(c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == "add.stats")
        with open(path, "r+b") as file:
            file.seek(chunk.data_page_offset)
            file.write(b"\xff" * 16)
    expire(delta, 2)
    delta.refuses("VerificationFailed" if damage == "a lost file" else "ReadFailed", "checkpointLog")


@pytest.mark.parametrize(
    ("change", "reason", "culprit"),
    [
        (lambda delta: delta.edit(1, lambda action: action.pop("add", None)), "VerificationFailed", "inconsistent"),
        (lambda delta: delta.set_features("collations"), "UnsupportedTable", "collations"),
        (lambda delta: delta.set({"delta.checkpointInterval": "0"}), "UnsupportedTable", "checkpointInterval"),
        (lambda delta: delta.set({"delta.logRetentionDuration": "1 month"}), "UnsupportedTable", "logRetention"),
        (lambda delta: delta.set({"gc.enabled": "false"}), "GarbageCollectionDisabled", "gc.enabled"),
    ],
)
def test_a_log_in_doubt_gets_no_checkpoint(delta, change, reason, culprit):
    write_versions(delta, 2).set({"delta.checkpointInterval": "1"})
    change(delta)
    for arguments in [], ["--dry-run"]:
        assert culprit in delta.refuses(reason, "checkpointLog", {}, *arguments)


def test_the_pause_stops_the_task_and_an_iceberg_table_is_skipped(delta, lake):
    write_versions(delta, 2, checkpoints=[1])
    expire(delta, 1)
    pause = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: lakewarden-pause}}"
    done = product.lakewarden("run", "-f", "-", "-o", "json", stdin=delta.manifests("checkpointLog") + pause)
    assert "DeletionPaused" in done.stdout and delta.versions() == [0, 1]
    lake.create()
    assert "Iceberg" in lake.clean(kind="checkpointLog").result["skipped"]


def test_a_failed_deletion_leaves_no_gap_on_s3(s3_delta, s3_proxy, s3):
    write_versions(s3_delta, 11).use_proxy(s3_proxy)
    s3.backdate(s3_delta.root)
    refused = f"{4:020}.json".encode()
    s3_proxy.intercept = lambda request: request.is_delete and refused in request.body and s3_error(403, "AccessDenied")
    outcome = s3_delta.run("checkpointLog")
    assert (outcome.reason, outcome.result["checkpointVersion"]) == ("DeleteFailed", 10)
    assert s3_delta.versions() == list(range(4, 11)) and s3_delta.ids() == list(range(11))
    s3_proxy.intercept = lambda request: None
    assert s3_delta.checkpoint().result["deletedFiles"] == 6


def test_a_large_checkpoint_on_s3_is_read_in_ranges(s3_delta, s3_proxy):
    s3_delta.create([field("id", "long")], properties={"delta.checkpointInterval": "1"})
    files = [{"path": f"{number}.parquet", "partitionValues": {}, "size": 1} for number in range(5000)]
    padded = {"modificationTime": 0, "dataChange": True}
    s3_delta.commit(*({"add": file | padded | {"tags": {"note": os.urandom(1000).hex()}}} for file in files))
    s3_delta.checkpoint()
    s3_delta.commit({"remove": files[0] | {"dataChange": True}})
    s3_delta.use_proxy(s3_proxy)
    assert s3_delta.checkpoint().result["checkpointVersion"] == 2
    reads = [each for each in s3_proxy.requests if each.method == "GET" and each.path.endswith("checkpoint.parquet")]
    assert reads and all("range" in map(str.lower, request.headers) for request in reads)
    assert len(s3_delta.open().file_uris()) == 4999
    checkpoint = pyarrow.BufferReader(s3_delta.read(f"_delta_log/{2:020}.checkpoint.parquet"))
    adds = filter(None, pyarrow.parquet.read_table(checkpoint)["add"].to_pylist())
    tags = {add["path"]: add["tags"] for add in of_kind("add", s3_delta.actions(1))[1:]}
    assert {add["path"]: dict(add["tags"]) for add in adds} == tags


@pytest.mark.parametrize(
    ("kind", "unit", "expected"),
    [
        ("timestamp", "ms", {"at": "2026-01-01T10:00:00.000Z"}),
        ("timestamp", "us", {"at": "2026-01-01T10:00:00.000Z"}),
        ("timestamp_ntz", "us", {"at": "2026-01-01T10:00:00.000"}),
        ("timestamp_ntz", "ms", None),
    ],
)
def test_a_bound_that_a_checkpoint_stores_without_a_time_zone_gets_the_type_of_its_column(delta, kind, unit, expected):
    delta.create([field("at", kind)], properties={"delta.checkpointInterval": "1"})
    delta.set_features(readers=["timestampNtz"])
    delta.commit({"add": {"path": "a", "size": 1, "partitionValues": {}, "modificationTime": 0, "dataChange": True}})
    delta.checkpoint()
    file = Path(delta.root, f"_delta_log/{2:020}.checkpoint.parquet")
    actions = pyarrow.parquet.read_table(file)
    adds = actions["add"].combine_chunks()
    bounds = pyarrow.struct({"minValues": pyarrow.struct({"at": pyarrow.timestamp(unit)})})
    parsed = pyarrow.array([{"minValues": {"at": datetime(2026, 1, 1, 10)}}] * len(adds), bounds)
    members = [*adds.type, pyarrow.field("stats_parsed", bounds)]
    columns = [*map(adds.field, range(adds.type.num_fields)), parsed]
    adds = pyarrow.StructArray.from_arrays(columns, fields=members, mask=adds.is_null())
    pyarrow.parquet.write_table(actions.drop_columns("add").append_column("add", adds), file)
    delta.set({"owner": "a"})

    delta.checkpoint()

    actions = pyarrow.parquet.read_table(Path(delta.root, f"_delta_log/{3:020}.checkpoint.parquet"))
    (add,) = filter(None, actions["add"].to_pylist())
    assert json.loads(add["stats"] or "{}").get("minValues") == expected
