"""Each test reproduces a fault that was reported against another compactor, and cites the report.

Faults that need a concurrent writer are in test_compaction_concurrency.py.
"""

import math
import random
import struct
import time

import pytest

from support import columns, faults, metrics, readers
from support.java_tables import bulky_rows, id_rows, pick
from support.tables import ids


def test_a_file_above_the_target_size_keeps_all_its_rows(create):
    """apache/iceberg#2195"""
    table = create()
    (file,) = table.append(bulky_rows(range(2200)), row_group_size=200)
    target = file.java.fileSizeInBytes() * 10 // 11
    assert table.compact(targetFileSize=target, maxFileSize=target + 1)["rewrittenFiles"] == 1


def test_a_filter_selects_files_and_never_rows(create):
    """StarRocks/starrocks#77797"""
    table = create(partition=["bucket[4]:id"])
    table.append(id_rows(range(0, 200, 2)), id_rows(range(1, 200, 2)))
    assert table.rewrite_all(where="id < 100")["rewrittenFiles"] == 8
    assert table.rewrite_all(where="id = 100")["rewrittenFiles"] == 1


def test_a_commit_that_was_applied_but_not_recorded_keeps_its_files(request, s3, tmp_path):
    """apache/amoro#938"""
    with faults.table_under_test("rest", s3, request.getfixturevalue, tmp_path) as subject:
        subject.write()

        def apply_and_fail_checks(deliver):
            deliver()
            subject.faults.checks_fail = True
            return "lost"

        subject.faults.script = [apply_and_fail_checks]
        assert subject.run("rewriteDataFiles", {"minInputFiles": 2}).reason == "CommitStateUnknown"
        again = subject.run("rewriteDataFiles", {"minInputFiles": 2})
        assert (again.reason, again.deleted, subject.faults.commits) == ("Completed", set(), 1)
        assert subject.clean().reason == "Completed" and ids(subject.table) == [1, 2]


def test_a_null_key_matches_only_null(create):
    """apache/iceberg-rust#2780"""
    table = create()
    table.append([{"id": 0, "k": None}, {"id": 1, "k": "a"}, {"id": 2, "k": ""}])
    table.delete_keys(["k"], [{"k": "a"}])
    table.rewrite_all()
    table.delete_keys(["k"], [{"k": None}])
    table.rewrite_all()
    assert table.rows == [{"id": 2, "k": ""}]


def test_an_equality_delete_spares_its_own_commit_and_other_specs(create):
    """apache/iceberg-rust#1758"""
    table = create({"id": "long", "a": "int", "b": "int"}, partition=["a"])
    table.append(id_rows([1, 2], a=7, b=7))
    table.upsert(id_rows([1], a=7, b=8))
    table.partition_by("b")
    (newer,) = table.append(id_rows([2, 3], a=7, b=7))
    table.delete_keys(["id"], id_rows([2]), beside=newer)
    table.rewrite_all()
    assert sorted(row["id"] for row in table.rows) == [1, 2, 3]


def test_equality_deletes_that_exceed_the_memory_are_all_applied(create, little_memory):
    """apache/amoro#1751"""
    table = create()
    table.append(bulky_rows(range(6000)))
    table.delete_keys(["k"], bulky_rows(range(0, 12_000, 2)), insert=bulky_rows(range(0, 6000, 10)))
    table.delete_keys(["k"], bulky_rows(range(0, 6000, 3)))
    assert "scratch" in table.succeed("rewriteDataFiles", {"rewriteAll": True}).output
    table.check()


def test_two_plans_of_the_same_files_do_not_double_the_rows(create):
    """apache/amoro#1119"""
    table = create(partition=["k"])
    table.append(*(id_rows([id], k=str(id % 3)) for id in range(6)))
    jobs = table.jobs(minInputFiles=2)
    jobs.plan()
    jobs.shards()
    assert table.compact(minInputFiles=2)["rewrittenFiles"] == 6
    result = jobs.publish()["tasks"][0]["rewriteDataFiles"]
    assert pick(result, "rewrittenFiles", "conflictedGroups", "commits") == (0, 3, 0)
    table.check()
    assert table.abandoned() == set()


def test_a_new_column_keeps_its_values(create):
    """apache/amoro#728"""
    table = create()
    table.append(id_rows([1]))
    table.add_column("added", "string")
    table.append(id_rows([2], added="value"))
    assert table.rewrite_all()["addedFiles"] == 1


def test_renamed_columns_keep_their_values(create):
    """ClickHouse/ClickHouse#110069"""
    table = create({"id": "long", "a": "string", "b": "string"})
    (file,) = table.append(id_rows([1, 2], a="was a", b="was b"))
    for old, new in ("a", "c"), ("b", "a"), ("c", "b"):
        table.rename_column(old, new)
    table.delete_positions({file: [0]})
    table.rewrite_all()
    assert readers.with_spark(table) == [{"id": 2, "a": "was b", "b": "was a"}]


def test_a_filter_on_one_partition_column_keeps_the_value_of_the_other(create):
    """delta-io/delta-rs#4556"""
    table = create({"id": "long", "a": "int", "b": "string"}, partition=["a", "b"])
    table.append(*(id_rows([id], a=1, b=b) for id, b in enumerate([None, None, "null", "null"])))
    assert table.compact(where="a = 1", minInputFiles=2)["addedFiles"] == 2
    assert set(table.recorded_partitions()) == {(1, None), (1, "null")}


def test_rows_from_before_an_upgrade_keep_their_row_ids(create):
    """apache/iceberg-go#1295"""
    table = create()
    removed, *_ = table.append(id_rows([0, 1]), id_rows([2, 3]), id_rows([4]))
    table.remove(removed)
    table.upgrade(3)
    table.append(id_rows([5, 6]))
    before = table.lineage()
    assert sorted(row_id for row_id, _ in before.values()) == [0, 1, 2, 3, 4]
    table.rewrite_all()
    assert table.lineage() == before


def test_the_last_update_of_a_row_is_its_data_sequence_number(create):
    """apache/iceberg#17039"""
    table = create()
    table.append(id_rows([0]), id_rows([1]))
    table.rewrite_all()
    assert pick(*table.data_files(), "sequence_number", "file_sequence_number") == (1, 2)
    table.upgrade(3)
    table.append(id_rows([2]))
    table.rewrite_all()
    assert {id: number for id, (_, number) in table.lineage().items()} == {0: 1, 1: 1, 2: 3}


@pytest.mark.parametrize("kind", ["rewriteDataFiles", "rewriteManifests"])
def test_the_first_commit_after_an_upgrade_assigns_row_ids(create, kind):
    table = create(partition=["k"])
    table.append(id_rows([0, 1], k="a"), id_rows([2], k="b"))
    table.append(id_rows([3], k="a"))
    table.upgrade(3)
    assert table.succeed(kind, {"minInputFiles": 2} if kind == "rewriteDataFiles" else {}).committed == "True"
    table.append(id_rows([4], k="a"))
    row_ids = {row_id for row_id, _ in table.lineage().values()}
    assert len(row_ids) == 5 and None not in row_ids


def test_rewriting_manifests_neither_changes_nor_reuses_row_ids(create):
    """apache/iceberg-rust#2543"""
    table = create(version=3)
    table.append(id_rows([0, 1]), id_rows([2]))
    table.append(id_rows([3, 4]))
    before = table.lineage()
    assert table.succeed("rewriteManifests").result["rewrittenManifests"] == 2
    assert table.lineage() == before
    assert table.metadata["next-row-id"] == table.head()["first-row-id"] + table.head()["added-rows"]
    table.append(id_rows([5]))
    assert len({row_id for row_id, _ in table.lineage().values()}) == 6


def test_an_entry_that_is_carried_over_keeps_both_its_sequence_numbers(create):
    """duckdb/duckdb-iceberg#1035"""
    table = create(partition=["k"])
    table.append(id_rows([0], k="a"), id_rows([1], k="b"))
    table.rewrite_all()
    table.rewrite_all(where="k = 'a'")
    for _ in range(2):
        (kept,) = (file for file in table.data_files() if file["partition"] == {"k": "b"})
        assert pick(kept, "sequence_number", "file_sequence_number") == (1, 2)
        table.succeed("rewriteManifests")


@pytest.mark.parametrize("mode", ["truncate(16)", "full"])
def test_bounds_cover_a_row_group_without_statistics(create, mode):
    """trinodb/trino#19052"""
    properties = {"write.parquet.row-group-size-bytes": "4096", "write.metadata.metrics.default": mode}
    table = create(properties=properties)
    longest = "z" + random.Random(0).randbytes(5000).hex()
    (file,) = table.append(bulky_rows(range(300)) + [{"id": 300, "k": longest}], row_group_size=300)
    table.rewrite_all()
    (file,) = table.data_files()
    assert len(file["split_offsets"]) > 1
    metrics.check_file(table, file, mode)
    assert readers.with_spark(table, "k > 'z'") == table.rows[-1:]


@pytest.mark.parametrize("type, code", [("float", "f"), ("double", "d")])
def test_z_order_keeps_neighbouring_floats_in_order(create, type, code):
    """apache/iceberg#17070"""
    size = struct.calcsize(code)
    one = int.from_bytes(struct.pack(f">{code}", 1.0))
    near_one = [struct.unpack(f">{code}", (one + step).to_bytes(size))[0] for step in range(-300, 300)]
    values = sorted([-math.inf, 0.0, math.inf, *near_one, *(-value for value in near_one)])
    table = create({"f": type, "same": "int"})
    table.append([{"f": value, "same": 1} for value in random.Random(0).sample(values, len(values))])
    table.rewrite_all(strategy="ZOrder", sortBy=["f", "same"])
    assert [row["f"] for row in table.rows_in(*table.data_files())] == values


def test_manifests_with_a_null_partition_are_rewritten(create):
    """trinodb/trino#26185"""
    table = create(partition=["k"])
    table.append(id_rows([0], k=None))
    table.append(id_rows([1], k="a"))
    assert table.succeed("rewriteManifests").result["addedManifests"] == 1
    ((summary,),) = (manifest["partitions"] for manifest in table.manifests())
    assert pick(summary, "contains_null", "lower_bound", "upper_bound") == (True, b"a", b"a")
    assert readers.with_pyiceberg(table, "k IS NULL") == id_rows([0], k=None)


def test_int96_timestamps_are_read_as_microseconds(create):
    """delta-io/delta-rs#1286"""
    table = create({"ts": "timestamptz", "l": ["timestamptz"]})
    values = [columns.LAST_MICROSECOND, columns.FIRST_DAY * columns.MICROSECONDS_PER_DAY, -1, 0, None]
    rows = [{"ts": value, "l": [value]} for value in values]
    table.append(rows[:2], rows[2:], use_deprecated_int96_timestamps=True)
    table.rewrite_all()
    table.check(*readers.ALL)
    metrics.check_file(table, *table.data_files())


def test_the_time_does_not_grow_with_rows_times_equality_keys(create):
    """apache/iceberg-rust#2950. Comparing each row with each key would take a billion steps."""
    table = create()
    table.append(id_rows(range(40_000)))
    table.delete_keys(["id"], *(id_rows(range(first, 50_000, 200)) for first in range(100)))
    started = time.monotonic()
    table.succeed("rewriteDataFiles")
    assert time.monotonic() - started < 30
    table.check()
    assert table.delete_files() == []


def test_many_delete_files_are_applied_in_little_memory(create, little_memory):
    """apache/iceberg#13674"""
    table = create()
    files = table.append(*(bulky_rows(range(first, 4000, 40)) for first in range(40)))
    table.delete_keys(["k"], *(bulky_rows(range(first, 12_000, 61)) for first in range(30)))
    for position in range(8):
        table.delete_positions(dict.fromkeys(files, [position]), "none")
    outcome = table.succeed("rewriteDataFiles")
    assert pick(outcome.result, "rewrittenFiles", "removedDeleteFiles") == (40, 38) and "scratch" in outcome.output
    table.check()


def test_manifests_of_many_partitions_cover_sorted_ranges_in_little_memory(create, little_memory):
    """trinodb/trino#26323, trinodb/trino#27358"""
    table = create({"id": "int"}, partition=["id"])
    partitions = random.Random(0).sample(range(-1000, 1000), 2000)
    table.append_entries(partitions[:700], partitions[700:1400], partitions[1400:])
    task = {"targetManifestSize": sum(manifest["manifest_length"] for manifest in table.manifests()) // 4}
    assert table.succeed("rewriteManifests", task).result["addedManifests"] > 2
    ranges = []
    for manifest in table.manifests():
        values = sorted(entry["data_file"]["partition"]["id"] for entry in manifest["entries"])
        bounds = pick(*manifest["partitions"], "lower_bound", "upper_bound")
        assert bounds == (struct.pack("<i", values[0]), struct.pack("<i", values[-1]))
        ranges.append(values)
    assert sum(sorted(ranges), []) == sorted(partitions)
    assert table.assert_unchanged_by("rewriteManifests", task).result["rewrittenManifests"] == 0


@pytest.mark.parametrize("task", [{"strategy": "ZOrder", "sortBy": ["id", "same"]}, {"sortBy": ["id"]}], ids=str)
def test_a_sort_that_exceeds_the_memory_spills_and_finishes(create, little_memory, task):
    """delta-io/delta-rs#2284"""
    table = create({"id": "long", "k": "string", "same": "int"})
    rows = bulky_rows(random.Random(0).sample(range(4000), 4000))
    table.append(rows[:1000], rows[1000:])
    assert "scratch" in table.succeed("rewriteDataFiles", task | {"rewriteAll": True}).output
    assert table.rows_in(*table.data_files()) == [row | {"same": None} for row in bulky_rows(range(4000))]
