"""A replica belongs to one source table, and a copy never overwrites or adopts files by accident."""

import json
import os
import shutil
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from pyiceberg.table import StaticTable

from support import copies, fixtures, product
from support.copies import prefix_pairs
from support.delta import Delta
from support.tables import SCHEMA, append, data_files, files, ids, local, put_file

ADOPT = {"adoptExistingFiles": True}
EVERY_OPTION = {}, {"onDiverged": "Replace"}, ADOPT, ADOPT | {"onDiverged": "Replace"}
DAY = 86400


@pytest.fixture
def replica(delta):
    return delta.sibling("dr")


def write_parquet(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"id": values}, schema=SCHEMA), path)


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("target", ["sql", "sql with a stateLocation", "filesystem"])
def test_a_recreated_source_never_replaces_its_replica(pair, target):
    catalog = {
        "sql": {},
        "sql with a stateLocation": {"stateLocation": str(pair.folder / "state")},
        "filesystem": {"sql": None, "filesystem": {"warehouse": pair.target.warehouse}},
    }[target]
    pair.source.create()
    published = pair.copy(catalog=catalog).result["metadataLocation"]
    pair.source.catalog.purge_table("db.t")
    pair.source.create(commits=0)
    for options in EVERY_OPTION:
        assert "another table" in pair.refuses("TargetDiverged", catalog=catalog, prune=True, **options)
    assert sorted(StaticTable.from_metadata(published).scan().to_arrow()["id"].to_pylist()) == [0, 1]


@pytest.mark.parametrize("promoted", [False, True])
def test_a_recreated_source_is_copied_once_the_old_replica_is_purged(pair, promoted):
    pair.source.create()
    pair.copy()
    if promoted:
        pair.on_replica("promoteReplica")
    pair.source.catalog.purge_table("db.t")
    table = pair.source.create(commits=3)
    old_metadata = pair.replica().metadata_location
    pair.target.catalog.drop_table("db.t")
    for options in EVERY_OPTION:
        assert "holds a table" in pair.refuses("TargetDiverged", **options)

    pair.target.catalog.register_table("db.t", old_metadata)
    pair.target.catalog.purge_table("db.t")
    assert pair.copy().committed == "True"
    append(table, 3)
    assert pair.copy().committed == "True" and ids(pair.replica()) == [0, 1, 2, 3]
    assert "replica" in pair.target.expire().result["skipped"]


def test_a_recreated_delta_source_never_replaces_its_replica(delta, replica):
    delta.write(1).copy(replica)
    shutil.rmtree(delta.root)
    delta.write(2).write(3).write(4)
    for options in EVERY_OPTION:
        assert "another table" in delta.refuses_to_copy("TargetDiverged", replica, **options)
    assert replica.ids() == [1]


def test_a_delta_commit_that_changes_the_id_is_part_of_the_same_history(delta, replica):
    delta.write(1).copy(replica)
    delta.commit({"metaData": delta.latest("metaData") | {"id": str(uuid.uuid4())}})
    delta.write(2).copy(replica)
    delta.write(3).copy(replica)
    assert (replica.ids(0), replica.ids()) == ([1], [1, 2, 3])
    assert "replica" in replica.vacuum().result["skipped"]


@pytest.mark.parametrize("is_behind", [False, True])
def test_a_source_at_another_location_must_share_the_replicas_history(pair, is_behind):
    table = pair.source.create()
    moved = f"file://{pair.folder}/moved"
    duplicate = pair.copy(prefixes=prefix_pairs((pair.source.warehouse, moved)), targetIdentifier="db.twin")
    if is_behind:
        append(table, 2)
    pair.copy()
    append(pair.source.catalog.register_table("db.twin", duplicate.result["metadataLocation"]), 7)

    def copy_duplicate(**task):
        task |= {"prefixes": prefix_pairs((moved, pair.target.warehouse)), "targetCatalogRef": {"name": "dr"}}
        task["targetIdentifier"] = "db.t"
        return product.run_task(pair.source.spec, "db.twin", task, kind="copyTable", target=(pair.target.spec, {}))

    outcome = copy_duplicate()
    if is_behind:
        assert outcome.reason == "TargetDiverged" and ids(pair.replica()) == [0, 1, 2]
        outcome = copy_duplicate(onDiverged="Replace")
    assert outcome.reason == "Completed", outcome.message
    assert ids(pair.replica()) == [0, 1, 7]


def test_a_new_table_in_the_location_of_a_purged_replica_is_maintained(pair):
    pair.source.create()
    pair.copy()
    pair.target.catalog.purge_table("db.t")
    table = pair.target.create(commits=3)
    orphan = put_file(pair.replica_root / "data/orphan.parquet")
    assert orphan in pair.target.clean().deleted
    assert pair.target.expire().result["expiredSnapshots"] == 2
    assert pair.on_replica("promoteReplica").reason == "NotAReplica"
    pair.refuses("TargetDiverged", onDiverged="Replace")
    assert ids(table) == [0, 1, 2]


def test_a_new_delta_table_in_the_location_of_a_replica_is_vacuumed(delta, replica):
    delta.write(1).copy(replica)
    for name in replica.files():
        Path(replica.root, name).unlink()
    orphan = replica.write(5).put_file("orphan.parquet")
    assert replica.vacuum().deleted == {orphan} and replica.ids() == [5]


@pytest.mark.parametrize("theirs", [[7], range(100)], ids=["same size", "other size"])
def test_a_first_copy_neither_overwrites_nor_publishes_someone_elses_file(pair, theirs):
    table = pair.source.create(commits=0)
    ours = local(table.location()) / "000000_0.parquet"
    write_parquet(ours, 1)
    table.add_files([f"file://{ours}"])
    write_parquet(pair.replica_root / ours.name, *theirs)
    for options in EVERY_OPTION:
        assert ours.name in pair.refuses("TargetDiverged", **options)
    assert pair.copy("--dry-run", **ADOPT).reason == "TargetDiverged"


def test_a_file_of_the_same_size_outside_the_replica_is_compared(pair):
    table = pair.source.create(properties={"write.data.path": f"{pair.source.warehouse}/shared"})
    original = data_files(table)[0]
    at_target = local(original.replace(pair.source.warehouse, pair.target.warehouse))
    put_file(at_target, local(original).read_bytes())
    flip_a_byte(at_target)
    pair.refuses("TargetDiverged", onDiverged="Replace")
    flip_a_byte(at_target)
    assert pair.copy().committed == "True"
    at_target.write_bytes(b"cut")
    assert pair.copy(verifyInterval="0s").reason == "Completed" and ids(pair.replica()) == [0, 1]


def test_nested_tables_and_empty_folders_do_not_occupy_a_target(pair):
    pair.source.create()
    iceberg = pair.target.create("nested", location=f"file://{pair.replica_root}/sub/iceberg")
    nested = Delta(pair.replica_root / "delta").write(9)
    (pair.replica_root / "data/empty").mkdir(parents=True)
    stray = put_file(pair.replica_root / "sub/notes.txt")
    assert stray in pair.refuses("TargetDiverged")
    os.remove(stray)
    assert pair.copy().committed == "True"
    assert (ids(pair.replica()), ids(iceberg), nested.ids()) == ([0, 1], [0, 1], [9])


def test_an_interrupted_first_copy_does_not_occupy_its_target(pair):
    table = pair.source.create()
    lost = local(data_files(table)[0])
    aside = lost.rename(pair.folder / "aside")
    assert pair.copy().reason == "ReadFailed" and files(pair.replica_root)
    aside.rename(lost)
    assert pair.copy().committed == "True" and ids(pair.replica()) == [0, 1]


@pytest.mark.parametrize("seed", ["data files", "directory", "rewritten", "registered"])
def test_a_seeded_target_is_adopted_after_its_files_are_compared(pair, seed):
    table = pair.source.create()
    if seed in ("rewritten", "registered"):
        metadata = copies.copy_listed(pair.stage())[-1][1]
        if seed == "registered":
            pair.target.catalog.register_table("db.t", metadata)
    else:
        folder = "data" if seed == "data files" else ""
        shutil.copytree(local(table.location()) / folder, pair.replica_root / folder)
    seeded = {file: file.stat().st_ino for file in pair.replica_root.glob("data/*")}
    append(table, 2)
    pair.refuses("TargetDiverged")
    flip_a_byte(min(seeded))
    assert min(seeded).name in pair.refuses("TargetDiverged", **ADOPT)
    flip_a_byte(min(seeded))

    assert pair.copy(**ADOPT).committed == "True" and ids(pair.replica()) == [0, 1, 2]
    assert seeded == {file: file.stat().st_ino for file in seeded}
    assert pair.copy().result["copiedFiles"] == 0
    append(pair.replica(), 99)
    pair.refuses("TargetDiverged", **ADOPT)


def test_a_seeded_table_that_someone_has_written_to_is_not_adopted(pair):
    pair.source.create()
    append(pair.target.catalog.register_table("db.t", copies.copy_listed(pair.stage())[-1][1]), 99)
    pair.refuses("TargetDiverged", **ADOPT)
    pair.target.catalog.drop_table("db.t")
    pair.refuses("TargetDiverged", **ADOPT)


def test_a_table_in_hadoops_layout_that_was_copied_byte_for_byte_is_adopted(unpacked, tmp_path):
    name = "v2_mor_parquet"
    shutil.copytree(unpacked / "warehouse/db" / name, tmp_path / "db" / name)
    task = {"prefixes": prefix_pairs((unpacked / "warehouse", tmp_path))}
    assert fixtures.clean(name, task, kind="copyTable").reason == "TargetDiverged"
    published = fixtures.clean(name, task | ADOPT, kind="copyTable").result["metadataLocation"]
    assert published.endswith("/v6.metadata.json")
    copies.audit(published, str(tmp_path))
    original = StaticTable.from_metadata(fixtures.EXPECTED[name]["metadata"])
    rows = [table.scan().to_arrow().to_pylist() for table in (original, StaticTable.from_metadata(published))]
    assert fixtures.digest(rows[0]) == fixtures.digest(rows[1])
    assert fixtures.clean(name, task, kind="copyTable").result["copiedFiles"] == 0


@pytest.mark.parametrize("with_log", [False, True])
@pytest.mark.parametrize("is_current", [False, True])
def test_a_seeded_delta_target_is_adopted_after_its_files_are_compared(delta, replica, with_log, is_current):
    (overwritten,) = delta.write(1).live_files()
    (live,) = delta.write(2, mode="overwrite").live_files()
    shutil.copytree(delta.root, replica.root, ignore=None if with_log else shutil.ignore_patterns("_delta_log"))
    if not is_current:
        delta.write(3)
    delta.refuses_to_copy("TargetDiverged", replica)
    for name in overwritten, live:
        flip_a_byte(Path(replica.root, name))
        assert name in delta.refuses_to_copy("TargetDiverged", replica, **ADOPT)
        flip_a_byte(Path(replica.root, name))
    delta.copy(replica, **ADOPT)
    assert delta.copy(replica).result["copiedFiles"] == 0
    assert (replica.ids(0), replica.ids()) == ([1], delta.ids())
    replica.write(99)
    delta.write(4).refuses_to_copy("TargetDiverged", replica, **ADOPT)


def test_a_seeded_delta_log_that_references_the_sources_files_is_not_adopted(delta, replica):
    delta.write(1).make_absolute()
    shutil.copytree(delta.root, replica.root)
    delta.refuses_to_copy("TargetDiverged", replica, **ADOPT)
    shutil.rmtree(f"{replica.root}/_delta_log")
    delta.copy(replica, **ADOPT)
    shutil.rmtree(delta.root)
    assert replica.ids() == [1]


def as_of(table, days_ago):
    opened = table.open()
    opened.load_as_version(datetime.fromtimestamp(time.time() - days_ago * DAY, UTC))
    return sorted(opened.to_pyarrow_table(engine="datafusion")["id"].to_pylist())


def test_time_travel_by_timestamp_gives_the_sources_rows(delta, replica):
    for version, days_ago in enumerate([6, 4, 2]):
        then = time.time() - days_ago * DAY
        os.utime(f"{delta.write(version).root}/_delta_log/{version:020}.json", (then, then))
        if version > 0:
            assert "timeTravelWarning" not in delta.copy(replica).result
    assert [as_of(replica, days) for days in (5, 3, 1)] == [as_of(delta, days) for days in (5, 3, 1)]
    assert as_of(replica, 3) == [0, 1]


def test_a_replica_in_an_object_store_warns_that_time_travel_needs_in_commit_timestamps(s3_delta):
    replica = s3_delta.sibling("dr")
    warning = s3_delta.write(1).copy(replica).result["timeTravelWarning"]
    assert "in-commit timestamps" in warning

    def status(manifests):
        return json.loads(product.lakewarden("status", "-f", "-", "-o", "json", stdin=manifests).stdout)["items"][0]

    source = status(s3_delta.manifests("copyTable", s3_delta.copy_task(replica)))
    assert source["status"]["replicas"][0]["timeTravelWarning"] == warning
    assert warning in product.condition(source, "Replicated")["message"]
    assert status(replica.manifests("verifyTable"))["status"]["replicaOf"]["timeTravelWarning"] == warning

    s3_delta.set({"delta.enableInCommitTimestamps": "true", "delta.inCommitTimestampEnablementVersion": "1"})
    assert "start at version 1" in s3_delta.copy(replica).result["timeTravelWarning"]
    from_the_start = s3_delta.sibling("new").write(1)
    from_the_start.set({"delta.enableInCommitTimestamps": "true"})
    assert "timeTravelWarning" not in from_the_start.copy(s3_delta.sibling("new-dr")).result


def test_a_first_copy_into_an_occupied_prefix_of_a_bucket_is_refused(s3_delta):
    replica = s3_delta.sibling("dr")
    replica.put_file("backup/2020/rows.csv")
    assert "rows.csv" in s3_delta.write(1).refuses_to_copy("TargetDiverged", replica)
    s3_delta.copy(replica, **ADOPT)
    assert replica.ids() == [1] and replica.read("backup/2020/rows.csv") == b"orphan"
