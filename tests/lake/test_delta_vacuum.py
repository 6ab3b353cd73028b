"""Runs deleteOrphanFiles on Delta tables. Tests that reproduce a bug in another tool name its issue."""

import json
import os
import random
import shutil
import time
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from support import fixtures, product
from support.delta import NO_RETENTION, RETENTION, Delta, of_kind
from support.tables import OLD, Lake, local

# This is before the fixtures were written, so every version is within the retention period whenever the test runs.
FIXTURE_CUTOFF = {"olderThan": "2026-01-01T00:00:00Z"}
DAY = 86_400


def check_versions(table, expected):
    for version, digest in expected["rows"].items():
        assert fixtures.digest(table.rows(int(version))) == digest


@pytest.mark.parametrize("name", fixtures.EXPECTED_DELTA)
def test_only_the_orphans_of_a_fixture_are_deleted_and_its_copy_is_readable_without_the_source(
    unpacked, tmp_path, name
):
    expected = fixtures.EXPECTED_DELTA[name]
    table = Delta(expected["location"])
    replica = Delta(tmp_path / name)
    outcome = table.vacuum(FIXTURE_CUTOFF)
    assert {f"{table.root}/{file}" for file in outcome.deleted} == set(expected["orphans"])
    assert outcome.result["deletedFiles"] == len(expected["orphans"]) and all(map(os.path.exists, expected["kept"]))
    check_versions(table, expected)

    assert table.copy(replica, verify="Content").result["version"] == len(expected["rows"]) - 1
    shutil.rmtree(unpacked / "delta")
    check_versions(replica, expected)
    assert replica.succeeds("verifyTable").result["checkedFiles"]


@pytest.mark.parametrize("store", ["delta", "s3_delta"])
@pytest.mark.parametrize("value", ["2024-01-01 12:30:00", "a b", "a%20b+c"])
def test_trino_24872_and_delta_rs_4646_a_path_is_decoded_once_and_the_file_is_deleted(request, store, value):
    table = request.getfixturevalue(store)
    options = {"columns": {"k": [value]}, "partition_by": ["k"]}
    (old,) = table.write(1, **options).live_files()
    table.write(2, mode="overwrite", **options)
    outcome = table.vacuum(NO_RETENTION)
    assert "%" in old and (outcome.deleted, outcome.result["deletedFiles"], table.ids()) == ({old}, 1, [2])


def test_delta_rs_4290_an_old_file_that_was_just_compacted_is_kept(delta):
    delta.write(1).write(2).backdate()
    delta.open().optimize.compact()
    delta.open().create_checkpoint()
    assert delta.vacuum().deleted == set() and delta.ids(1) == [1, 2]


def iceberg_metadata(**properties):
    return json.dumps({"format-version": 2, "table-uuid": "u-1", "location": "/x", "properties": properties}).encode()


def test_delta_2273_uniform_metadata_is_kept_even_after_uniform_is_disabled(delta):
    delta.write(1).set({"delta.universalFormat.enabledFormats": "hudi,iceberg"})
    delta.put_file("metadata/v1.metadata.json", iceberg_metadata(**{"delta-version": "0"}))
    for name in "metadata/snap-1.avro", ".hoodie/hoodie.properties":
        delta.put_file(name)
    orphan = delta.put_file("metadata_2/orphan")
    assert delta.vacuum(NO_RETENTION | {"location": delta.root}).deleted == {orphan}
    delta.refuses("LocationNotAllowed", "deleteOrphanFiles", {"location": f"{delta.root}/metadata"})
    delta.set({"delta.universalFormat.enabledFormats": "hudi"})
    assert set(delta.vacuum(NO_RETENTION).kept().values()) == {"NestedTable"}
    delta.refuses("LocationNotAllowed", "deleteOrphanFiles", {"location": f"{delta.root}/metadata"})


def test_delta_1365_the_loss_of_change_data_is_shown_and_a_longer_retention_keeps_it(delta):
    delta.write(1, 2, configuration={"delta.enableChangeDataFeed": "true"}).open().update(
        {"id": "3"}, predicate="id = 2"
    )
    delta.backdate_data()
    assert delta.vacuum().deleted == set()
    delta.backdate()
    preview = delta.vacuum({}, "--dry-run")
    assert (preview.result["changeDataFiles"], preview.deleted) == (1, set()) and "change data" in preview.message
    assert delta.vacuum({"olderThan": "2023-12-01T00:00:00Z"}).deleted == set()
    assert pyarrow.table(delta.open().load_cdf(starting_version=0).read_all()).num_rows == 4
    assert len(delta.vacuum().deleted) == 2 and delta.ids() == [1, 3]


def test_delta_1248_many_partitions_need_only_one_flat_listing(s3_delta, s3_proxy):
    columns = {"a": [id % 2 for id in range(60)], "b": list(range(60))}
    s3_delta.write(*range(60), columns=columns, partition_by=["a", "b"]).use_proxy(s3_proxy)
    orphan = s3_delta.put_file("a=1/b=7/orphan")
    assert s3_delta.vacuum().deleted == {orphan}
    listings = [request for request in s3_proxy.requests if "list-type" in request.path]
    assert sum(request.is_scan for request in listings) == 1 and not any("a%3D" in each.path for each in listings)


def test_a_tombstone_that_a_checkpoint_has_dropped_still_counts_for_a_longer_retention(delta):
    delta.write(1).write(2, mode="overwrite").backdate()
    delta.edit(1, lambda action: action.get("remove", {}).update(deletionTimestamp=int(time.time() - 10 * DAY) * 1000))
    delta.open().create_checkpoint()
    (checkpoint,) = Path(delta.root).glob("_delta_log/*.parquet")
    assert not any(pyarrow.parquet.read_table(checkpoint)["remove"].to_pylist())
    assert delta.vacuum({"olderThan": "11d"}).deleted == set() and delta.ids(0) == [1]
    assert len(delta.vacuum().deleted) == 1


def test_a_tombstone_without_a_timestamp_uses_the_time_of_its_commit(delta):
    delta.write(1).write(2, mode="overwrite").backdate()
    delta.edit(1, lambda action: action.get("remove", {}).pop("deletionTimestamp", None))
    assert delta.vacuum().deleted == set()
    os.utime(Path(delta.root, f"_delta_log/{1:020}.json"), (OLD, OLD))
    assert len(delta.vacuum().deleted) == 1


def test_deletion_vectors_of_live_files_and_of_tombstones_are_kept(delta):
    (add,) = delta.write(1, 2, 3).live_files().values()
    delta.set_features(readers=["deletionVectors"])
    relative = delta.put_file("a%b/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin")
    absolute = delta.put_file("a b/absolute.bin")
    _orphan = delta.put_file("deletion_vector_orphan.bin")
    for kind, text in (
        ("i", "wi5b=000010000siXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"),
        ("u", "a%b^-aqEH.-t@S}K{vb[*k^"),
        ("p", f"file:{delta.root}/a%20b/absolute.bin"),
    ):
        new = add | {
            "deletionVector": {"storageType": kind, "pathOrInlineDv": text, "sizeInBytes": 1, "cardinality": 1}
        }
        delta.commit({"add": new}, {"remove": add | {"deletionTimestamp": int(time.time() * 1000) - 1}})
        add = new
    delta.backdate_data()
    assert delta.vacuum().deleted == {"deletion_vector_orphan.bin"}
    assert delta.vacuum(NO_RETENTION).deleted == {relative}
    os.remove(Path(delta.root, absolute))
    assert absolute in delta.refuses("LiveFilesMissing")


@pytest.mark.parametrize("retention,days", [("interval 1 day 240 hours", 11), ("30 days", 30), (None, 7)])
def test_the_retention_comes_from_the_table_property(delta, retention, days):
    delta.write(1).set({RETENTION: retention})
    delta.put_file("inside", modified=time.time() - days * DAY + 600)
    delta.put_file("outside", modified=time.time() - days * DAY - 600)
    assert "allowShortRetention" in delta.refuses(
        "RetentionTooShort", "deleteOrphanFiles", {"olderThan": f"{days * 24 - 1}h"}
    )
    assert delta.vacuum().deleted == {"outside"}


def test_a_retention_of_zero_still_keeps_a_write_in_progress(delta):
    (removed,) = delta.write(1, configuration={RETENTION: "interval 0 seconds"}).live_files()
    delta.write(2, mode="overwrite").put_file("being-written", modified=time.time() - 3600)
    outcome = delta.vacuum()
    assert (outcome.deleted, list(outcome.kept().values())) == ({removed}, ["TooRecent"])
    assert delta.vacuum({"allowShortRetention": True}).deleted == {"being-written"}


@pytest.mark.parametrize(
    "alter,reason,named",
    [
        (lambda table: table.set_features("teleportation"), "UnsupportedTable", "teleportation"),
        (
            lambda table: table.set_features("inCommitTimestamp", readers=["catalogManaged"]),
            "UnsupportedTable",
            "managed by a catalog",
        ),
        (
            lambda table: table.commit({"protocol": {"minReaderVersion": 1, "minWriterVersion": 8}}),
            "UnsupportedTable",
            "writer 8",
        ),
        (lambda table: table.set({RETENTION: "interval 1 month"}), "UnsupportedTable", "1 month"),
        (lambda table: table.set({"gc.enabled": "false"}), "GarbageCollectionDisabled", "gc.enabled"),
        (lambda table: table.commit({"add": {"path": "%ff"}}), "UnsupportedTable", "%ff"),
        (lambda table: table.commit({"add": {"size": 1}}), "ReadFailed", "3.json"),
        (lambda table: table.commit(), "ReadFailed", "3.json"),
        (
            lambda table: table.put_file(f"_delta_log/{2:020}.json", table.read(f"_delta_log/{2:020}.json")[:-30]),
            "ReadFailed",
            "2.json",
        ),
        (lambda table: os.remove(f"{table.root}/_delta_log/{1:020}.json"), "ReadFailed", "1.json"),
        (lambda table: os.remove(f"{table.root}/_delta_log/{0:020}.json"), "ReadFailed", "0.json"),
        (lambda table: table.put_file(f"_delta_log/{3:020}.crc", b"{}"), "ReadFailed", "3.json"),
        (lambda table: table.put_file("_delta_log/_last_checkpoint", b'{"version": 5}'), "ReadFailed", "3.json"),
        (lambda table: table.put_file(f"_delta_log/{2:020}.checkpoint.parquet"), "ReadFailed", "checkpoint.parquet"),
        (
            lambda table: table.put_file(f"_delta_log/{2:020}.crc", b'{"numFiles": 4, "tableSizeBytes": 1}'),
            "ReadFailed",
            "2.crc",
        ),
        (lambda table: os.remove(f"{table.root}/{min(table.live_files())}"), "LiveFilesMissing", ".parquet"),
        (lambda table: table.put_file("metadata/v1.metadata.json", iceberg_metadata()), "SharedLocation", "u-1"),
        (lambda table: table.put_file(".hoodie/hoodie.properties"), "SharedLocation", ".hoodie"),
        (lambda table: shutil.rmtree(f"{table.root}/_delta_log"), "TableNotFound", "format"),
    ],
)
def test_a_refusal_names_its_cause_and_deletes_nothing(delta, alter, reason, named):
    delta.write(1).write(2).write(3).put_file("orphan")
    alter(delta)
    delta.backdate_data()
    assert named in delta.refuses(reason)


@pytest.mark.parametrize("page_version", ["1.0", "2.0"])
@pytest.mark.parametrize("seed", range(3))
def test_a_checkpoint_is_read_completely_with_any_layout_of_rows_row_groups_and_pages(
    delta, tmp_path, seed, page_version
):
    options = {"columns": {"k": [str(number) for number in range(30)]}, "partition_by": ["k"]}
    delta.write(*range(30), configuration={RETENTION: "interval 9 days"}, **options).open().delete("id % 3 = 0")
    delta.make_absolute()
    delta.open().create_checkpoint()
    delta.clean_log()
    (checkpoint,) = Path(delta.root).glob("_delta_log/*.parquet")
    rows = pyarrow.parquet.read_table(checkpoint)
    rows = rows.take(random.Random(seed).sample(range(len(rows)), len(rows)))
    layout = {"row_group_size": 13, "write_batch_size": 2, "data_page_size": 1, "data_page_version": page_version}
    pyarrow.parquet.write_table(rows, checkpoint, **layout)
    orphan = delta.put_file("k=1/orphan")
    replica = Delta(tmp_path / "replica/t")
    delta.backdate_data()

    assert delta.vacuum().deleted == {orphan}
    delta.copy(replica)
    shutil.rmtree(delta.root)
    assert {row["k"] for row in replica.rows()} == {str(number) for number in range(30) if number % 3}
    assert replica.open().metadata().configuration[RETENTION] == "interval 9 days"


def test_a_damaged_checkpoint_never_panics(delta):
    delta.write(1, columns={"k": ["a"]}, partition_by=["k"]).open().create_checkpoint()
    name = f"_delta_log/{0:020}.checkpoint.parquet"
    rng = random.Random(6)
    intact = delta.read(name)
    reasons = set()
    for _ in range(300):
        damaged = bytearray(intact)
        damaged[rng.randrange(len(intact))] ^= 1 << rng.randrange(8)
        delta.put_file(name, damaged)
        reasons.add(delta.run("verifyTable").reason)
    assert {"Completed", "ReadFailed"} <= reasons


def test_the_log_is_never_scanned_and_hidden_files_and_nested_tables_are_kept(delta, tmp_path):
    delta.write(1, columns={"_k": ["a"]}, partition_by=["_k"])
    inner = Delta(f"{delta.root}/inner").write(5)
    iceberg = Lake(tmp_path).create(location=f"file://{delta.root}/ice")
    for name in "_delta_index/bloom", "_spark_metadata/0", "_k=a/.part.crc", "_delta_log/_sidecars/x.parquet":
        delta.put_file(name)
    orphans = {delta.put_file(name) for name in ("_k=a/orphan", "_change_data/_k=a/orphan", "inner_2/orphan")}
    delta.backdate()
    for location in "_delta_log", "_delta_log/_sidecars", "inner":
        delta.refuses("LocationNotAllowed", "deleteOrphanFiles", {"location": f"{delta.root}/{location}"})
    assert delta.vacuum({"location": f"{delta.root}/inner_2"}).deleted == {"inner_2/orphan"}
    outcome = delta.vacuum()
    assert outcome.deleted == orphans - {"inner_2/orphan"} and inner.ids() == [5]
    assert set(map(local, outcome.report()[0]["nestedTables"])) == {Path(inner.root), local(iceberg.location())}


def test_files_that_the_log_has_removed_do_not_count_towards_the_deletion_limit(delta):
    names = [delta.put_file(f"small-{number}") for number in range(1100)]
    delta.write(1)
    delta.refuses("TooManyOrphans")
    delta.commit(*({"remove": {"path": name, "deletionTimestamp": OLD * 1000, "dataChange": False}} for name in names))
    assert len(delta.vacuum().deleted) == 1100


def test_a_file_that_is_committed_during_the_listing_is_kept(s3_delta, s3_proxy):
    (add,) = s3_delta.write(1).live_files().values()
    late = s3_delta.put_file("late.parquet", s3_delta.read(add["path"]))
    orphan = s3_delta.put_file("orphan")
    s3_delta.use_proxy(s3_proxy).intercept = lambda request: (
        request.is_scan and s3_delta.commit({"add": add | {"path": late}})
    )
    assert s3_delta.vacuum().deleted == {orphan} and s3_delta.ids() == [1, 1]


def test_restore_files_restores_only_referenced_files_unless_a_trash_is_named(delta):
    (removed,) = delta.write(1).live_files()
    delta.write(2, mode="overwrite").put_file("orphan")
    before = delta.contents()
    trashed = delta.vacuum(NO_RETENTION | {"trash": {"keepFor": "1d"}})
    assert trashed.deleted == {removed, "orphan"}
    assert delta.succeeds("restoreFiles").created == {removed} and delta.ids(0) == [1]
    delta.succeeds("restoreFiles", {"trashLocation": trashed.result["trashLocation"]})
    assert delta.contents() == before


def test_a_table_is_found_by_name_and_tasks_that_do_not_apply_are_skipped(delta, lake):
    delta.write(1).put_file("orphan")
    warehouse = {"filesystem": {"warehouse": str(Path(delta.root).parents[1])}}
    assert product.run_task(warehouse, "source.t", format="Delta").result["deletedFiles"] == 1
    assert "spec.location" in product.run_task(lake.spec, "source.t", format="Delta").message
    assert "Delta" in delta.succeeds("expireSnapshots").result["skipped"]
    assert "copyTable" in delta.succeeds("rewriteTablePath", delta.copy_task(delta.sibling("dr"))).result["skipped"]
    assert len(of_kind("commitInfo", delta.history())) == 1
    lake.create()
    assert "Iceberg" in lake.clean(kind="enableRowTracking").result["skipped"]
