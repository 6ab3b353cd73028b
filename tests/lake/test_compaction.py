"""The fields of rewriteDataFiles: which files it selects, and how it orders their rows."""

import itertools
import json
import math
import random

import pytest

from support import metrics, product, readers
from support.columns import MICROSECONDS_PER_DAY, comparable
from support.java_tables import bulky_rows, id_rows, pick
from support.random_tables import COMMON_TYPES, random_rows
from support.tables import append, edit_json, ids, local


def small_files(table, count, first_id=0, **others):
    return table.append(*(id_rows([id], **others) for id in range(first_id, first_id + count)))


def paths_of(files):
    return {file.path for file in files}


def test_a_partition_is_rewritten_once_it_has_enough_small_files(create):
    table = create(partition=["k"])
    five = small_files(table, 5, k="five")
    four = small_files(table, 4, k="four")
    one = small_files(table, 1, k="one")
    start = table.head()

    result = table.compact()

    (added,) = (file for file in table.data_files() if file["partition"] == {"k": "five"})
    input_bytes = sum(file.java.fileSizeInBytes() for file in five)
    assert {name: count for name, count in result.items() if count and name != "nextDueTime"} == {
        "groups": 1,
        "rewrittenFiles": 5,
        "rewrittenBytes": input_bytes,
        "addedFiles": 1,
        "addedBytes": added["file_size_in_bytes"],
        "filesBefore": 10,
        "filesAfter": 6,
        "commits": 1,
    }
    assert table.paths() == paths_of(four + one) | {added["file_path"]}
    assert paths_of(five) <= table.stored(), "Only expiry may delete the inputs."
    assert pick(added, "sequence_number", "file_sequence_number") == (3, 4)
    assert table.head()["parent-snapshot-id"] == start["snapshot-id"]
    summary = {"operation": "replace", "added-data-files": "1", "deleted-data-files": "5", "added-records": "5"}
    summary |= {"deleted-records": "5", "removed-files-size": str(input_bytes), "changed-partition-count": "1"}
    assert table.head()["summary"].items() >= summary.items()
    metrics.check_totals(table)
    table.assert_compacted()

    assert table.compact(minInputFiles=4)["rewrittenFiles"] == 4
    table.assert_compacted(minInputFiles=1)
    assert table.rewrite_all()["rewrittenFiles"] == 3


def test_a_table_without_a_snapshot_has_nothing_to_compact(create):
    table = create()
    table.assert_compacted(rewriteAll=True)
    assert table.assert_unchanged_by("rewriteManifests").result["rewrittenManifests"] == 0


@pytest.mark.parametrize("source", ["task", "table"])
@pytest.mark.parametrize("files", [1, 40])
def test_files_are_split_or_combined_to_the_target_size(create, source, files):
    target = 32 << 10
    table = create(properties={"write.target-file-size-bytes": str(target if source == "table" else 1 << 30)})
    table.append(*(bulky_rows(range(first, 8000, files)) for first in range(files)))
    task = {"targetFileSize": "32Ki"} if source == "task" else {}
    assert table.compact(**task)["rewrittenFiles"] == files
    sizes = sorted(file["file_size_in_bytes"] for file in table.data_files())
    assert len(sizes) > 2 and 0.75 * target <= sizes[1] and sizes[-1] <= 1.8 * target
    table.assert_compacted(**task)


def test_files_between_the_minimum_and_the_maximum_size_are_left_alone(create):
    table = create()
    small = small_files(table, 2)
    medium = table.append(bulky_rows(range(100, 600)), bulky_rows(range(600, 1100)))
    large = table.append(bulky_rows(range(2000, 5000)))
    sizes = {"minFileSize": "4Ki", "targetFileSize": "16Ki", "maxFileSize": "100Ki", "minInputFiles": 2}
    table.compact(**sizes)
    assert table.paths() & paths_of(small + medium + large) == paths_of(medium + large)
    table.compact(**sizes | {"maxFileSize": 30_000})
    assert table.paths() & paths_of(medium + large) == paths_of(medium)


def test_a_file_is_rewritten_when_enough_delete_files_apply_to_it(create):
    table = create()
    (file,) = table.append(id_rows(range(100)))
    table.delete_keys(["id"], *(id_rows([id]) for id in range(8)))
    table.delete_positions({file: [50]})
    table.assert_compacted()
    assert table.run("rewriteDataFiles", {"deleteFileThreshold": 9}, "--dry-run").result["rewrittenFiles"] == 1
    table.delete_positions({file: [51]})
    assert pick(table.compact(), "rewrittenFiles", "removedDeleteFiles") == (1, 10)
    assert table.delete_files() == []


@pytest.mark.parametrize("version", [2, 3])
def test_a_file_is_rewritten_when_enough_of_its_rows_are_deleted(create, version):
    table = create(version=version, partition=["k"])
    below, above = table.append(id_rows(range(100), k="below"), id_rows(range(100, 200), k="above"))
    table.delete_positions({below: range(29), above: range(30)})
    assert pick(table.compact(), "rewrittenFiles", "removedDeleteFiles") == (1, 1)
    assert below.path in table.paths() and len(table.delete_files()) == 1
    metrics.check_totals(table)
    assert pick(table.compact(deletedRowsPercent=29), "rewrittenFiles", "removedDeleteFiles") == (1, 1)


def test_a_group_whose_rows_are_all_deleted_leaves_no_file(create):
    table = create()
    table.append(id_rows([1]), id_rows([2]))
    table.delete_keys(["id"], id_rows([1, 2]))
    assert pick(table.rewrite_all(), "rewrittenFiles", "addedFiles", "removedDeleteFiles") == (2, 0, 1)
    assert table.data_files() == table.delete_files() == []


def test_a_delete_file_is_kept_until_it_applies_to_no_file(create):
    table = create(partition=["k"])
    table.append(id_rows([1, 2], k="a"), id_rows([1, 3], k="b"))
    table.delete_keys(["id"], id_rows([1]))
    assert table.rewrite_all(where="k = 'a'")["removedDeleteFiles"] == 0
    assert table.rewrite_all(where="k = 'b'")["removedDeleteFiles"] == 1


def test_a_delete_file_of_a_removed_data_file_is_dropped(create):
    table = create()
    removed, _ = table.append(id_rows([1, 2]), id_rows([3]))
    table.delete_positions({removed: [0]})
    table.remove(removed)
    assert pick(table.compact(), "rewrittenFiles", "removedDeleteFiles") == (0, 1)
    assert table.delete_files() == []


def test_where_selects_the_files_whose_partitions_may_match(create):
    table = create({"id": "long", "k": "string", "ts": "timestamptz"}, partition=["k", "day:ts"])
    partitions = list(itertools.product(["a", "it's", None], [-1, 0, 1]))
    table.append([{"id": 0, "k": k, "ts": day * MICROSECONDS_PER_DAY} for k, day in partitions])
    for where, matches in {
        "k = 'a'": lambda k, day: k == "a",
        "k IN ('it''s', 'z') AND ts >= '1970-01-01'": lambda k, day: k == "it's" and day >= 0,
        "k IS NULL OR ts < '1970-01-01 00:00:00'": lambda k, day: k is None or day < 0,
        "NOT (k IS NULL) AND ts > '1970-01-02T12:00:00Z'": lambda k, day: k is not None and day == 1,
        "k = 'z'": lambda k, day: False,
    }.items():
        before = table.paths()
        table.rewrite_all(where=where)
        added = [table.rows_in(file)[0] for file in table.data_files() if file["file_path"] not in before]
        expected = {partition for partition in partitions if matches(*partition)}
        assert {(row["k"], row["ts"] // MICROSECONDS_PER_DAY) for row in added} == expected, where


def test_partitions_that_were_written_recently_are_left_alone(create):
    table = create(partition=["k"])
    idle, appended, deleted = (table.append(id_rows([1, 2], k=k), id_rows([3], k=k)) for k in "abc")
    table.assert_compacted(minInputFiles=2, partitionIdleFor="1h")
    small_files(table, 1, k="b")
    table.delete_positions({deleted[0]: [0]})

    def backdate_the_first_appends(metadata):
        for entry in metadata["snapshots"][:3] + metadata["snapshot-log"][:3]:
            entry["timestamp-ms"] -= 2 * 3_600_000

    path = local(table.metadata_location)
    edit_json(path, backdate_the_first_appends)
    path.with_name(f".{path.name}.crc").unlink()
    table.compact(minInputFiles=2, partitionIdleFor="1h")
    assert table.paths() & paths_of(idle + appended + deleted) == paths_of(appended + deleted)


def test_a_budget_is_spent_on_the_groups_with_the_most_benefit(create):
    table = create(partition=["k"])
    large = table.append(*([{"id": id * 7919**3, "k": "a"} for id in range(first, 5000, 2)] for first in range(2)))
    small = small_files(table, 6, k="b")
    budget = sum(file.java.fileSizeInBytes() for file in large) + 1
    result = table.compact(minInputFiles=2, maxBytes=budget)
    assert result["rewrittenBytes"] <= budget
    assert table.paths() & paths_of(large + small) == paths_of(large)
    assert table.compact(minInputFiles=2, maxBytes=budget)["rewrittenFiles"] == 2


def test_a_dry_run_reports_the_plan_and_writes_nothing(create):
    table = create(partition=["k"])
    files = small_files(table, 5, k="a") + small_files(table, 5, k="b") + small_files(table, 1, k="c")
    table.delete_positions({files[0]: [0]})
    before = sorted(table.folder.rglob("*"))
    preview = table.succeed("rewriteDataFiles", {}, "--dry-run")
    assert sorted(table.folder.rglob("*")) == before
    fields = (
        "groups",
        "rewrittenFiles",
        "rewrittenBytes",
        "addedFiles",
        "removedDeleteFiles",
        "filesBefore",
        "filesAfter",
    )
    assert pick(preview.result, "groups", "filesBefore", "filesAfter", "commits") == (2, 11, 3, 0)
    assert pick(preview.result, *fields) == pick(table.compact(), *fields)


def test_only_the_chosen_branch_is_compacted(create):
    table = create()
    on_main = small_files(table, 2)
    snapshots = table.java.manageSnapshots().createBranch("audit").setMinSnapshotsToKeep("audit", 7)
    snapshots.createTag("release", table.head()["snapshot-id"]).commit()
    table.append(id_rows([7]), branch="audit")
    before = table.metadata

    assert table.compact(branch="audit", minInputFiles=2)["rewrittenFiles"] == 3

    assert table.paths() == paths_of(on_main) and len(table.paths("audit")) == 1
    assert comparable(readers.with_java(table, table.head("audit")["snapshot-id"])) == comparable(id_rows([0, 1, 7]))
    assert table.metadata["refs"]["audit"]["min-snapshots-to-keep"] == 7
    assert pick(table.metadata, "current-snapshot-id", "snapshot-log") == pick(
        before, "current-snapshot-id", "snapshot-log"
    )
    for kind, branch in itertools.product(["rewriteDataFiles", "rewriteManifests"], ["release", "missing"]):
        outcome = table.assert_unchanged_by(kind, {"branch": branch})
        assert outcome.reason != "Completed" and branch in outcome.message


def test_a_compaction_can_be_rolled_back(create):
    table = create()
    files = small_files(table, 5)
    table.delete_positions({files[0]: [0]})
    start = table.head()["snapshot-id"]
    table.compact()
    table.java.manageSnapshots().rollbackTo(start).commit()
    assert table.paths() == paths_of(files)
    table.check()


def assert_ordered(rows, key_of):
    keys = [key_of(row) for row in rows]
    assert keys == sorted(keys)


def test_the_tables_sort_order_is_used_and_recorded(create):
    table = create({"id": "long", "s": {"n": "int"}})
    table.sort_by(("truncate[10]:s.n", "desc", "NULLS_FIRST"), ("id", "asc", "NULLS_LAST"))
    chooser = random.Random(0)
    rows = [{"id": id, "s": chooser.choice([None, {"n": None}, {"n": chooser.randint(-30, 30)}])} for id in range(90)]
    table.append(rows[1::2], rows[::2])

    def key_of(row):
        n = (row["s"] or {}).get("n")
        return -math.inf if n is None else -(n // 10), row["id"]

    table.rewrite_all()
    (file,) = table.data_files()
    assert_ordered(table.rows_in(file), key_of)
    assert file["sort_order_id"] == table.metadata["default-sort-order-id"] != 0

    table.rewrite_all(sortBy=["id DESC"])
    (file,) = table.data_files()
    assert_ordered(table.rows_in(file), lambda row: -row["id"])
    assert not file["sort_order_id"]

    table.rewrite_all(strategy="BinPack")
    (file,) = table.data_files()
    assert_ordered(table.rows_in(file), lambda row: -row["id"])
    assert not file["sort_order_id"]


def test_each_type_is_sorted_in_icebergs_order(create):
    types = [*COMMON_TYPES, "time", "timestamp_ns"]
    table = create({"id": "long"} | {f"c{index}": type for index, type in enumerate(types)}, version=3)
    table.append(random_rows(random.Random(1), table.schema, range(60)))
    for index, (direction, nulls) in zip(
        range(len(types)), itertools.cycle(itertools.product(["ASC", "DESC"], ["FIRST", "LAST"])), strict=False
    ):
        table.succeed("rewriteDataFiles", {"rewriteAll": True, "sortBy": [f"c{index} {direction} NULLS {nulls}"]})
        (file,) = table.data_files()
        values = [row[f"c{index}"] for row in table.rows_in(file)]
        present = [value for value in values if value is not None]
        present.sort(key=metrics.order_of, reverse=direction == "DESC")
        absent = [None] * (len(values) - len(present))
        assert repr(values) == repr(absent + present if nulls == "FIRST" else present + absent), types[index]
    table.check()


def test_sorted_files_cover_separate_ranges(create):
    table = create()
    table.append(*(bulky_rows(range(first, 6000, 5)) for first in range(5)))
    table.rewrite_all(sortBy=["k"], targetFileSize="24Ki")
    files = sorted([row["k"] for row in table.rows_in(file)] for file in table.data_files())
    assert len(files) > 2
    assert_ordered(itertools.chain(*files), lambda k: k)


def test_z_order_visits_one_square_after_another(create):
    table = create({"x": "int", "y": "long"})
    points = [{"x": x, "y": y} for x in range(-8, 8) for y in range(16)]
    random.Random(0).shuffle(points)
    table.append(points[:100], points[100:])
    table.rewrite_all(strategy="ZOrder", sortBy=["x", "y"])
    (file,) = table.data_files()
    rows = table.rows_in(file)
    for side in 2, 4, 8:
        squares = [square for square, _ in itertools.groupby((row["x"] // side, row["y"] // side) for row in rows)]
        assert len(squares) == (16 // side) ** 2
    assert not file["sort_order_id"]


@pytest.mark.parametrize(
    "task, field",
    [
        ({"strategy": "Hilbert"}, "strategy"),
        ({"strategy": "BinPack", "sortBy": ["id"]}, "sortBy"),
        ({"strategy": "ZOrder", "sortBy": ["id DESC"]}, "sortBy[0]"),
        ({"sortBy": ["id", "k UP"]}, "sortBy[1]"),
        ({"targetFileSize": "1023"}, "targetFileSize"),
        ({"targetFileSize": "256MB"}, "targetFileSize"),
        ({"minFileSize": "2Mi", "targetFileSize": "1Mi"}, "minFileSize"),
        ({"maxFileSize": "1Mi", "targetFileSize": "1Mi"}, "maxFileSize"),
        ({"minInputFiles": 0}, "minInputFiles"),
        ({"deleteFileThreshold": 0}, "deleteFileThreshold"),
        ({"deletedRowsPercent": 101}, "deletedRowsPercent"),
        ({"rewriteAll": "please"}, "rewriteAll"),
        ({"where": "k = "}, "where"),
        ({"where": "(" * 100_000}, "where"),
        ({"partitionIdleFor": "soon"}, "partitionIdleFor"),
        ({"maxBytes": "-1"}, "maxBytes"),
        ({"branch": ""}, "branch"),
        ({"shards": 101}, "shards"),
        ({"verify": "Everything"}, "verify"),
        ({"targetSize": "1Mi"}, "targetSize"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_field_is_named(task, field):
    spec = {"tableRef": {"name": "t"}, "tasks": [{"rewriteDataFiles": task}]}
    done = product.lakewarden("validate", "-f", "-", stdin=json.dumps(product.resource("MaintenanceRun", "r", spec)))
    assert done.returncode == 2 and field in done.stderr, done.stderr


def test_a_field_that_does_not_fit_the_table_is_refused_before_anything_is_written(create):
    table = create({"id": "long", "k": "int", "tags": ["string"]}, partition=["k"])
    small_files(table, 5, k=1)
    for task, culprit in [
        ({"strategy": "Sort"}, "sortBy"),
        ({"strategy": "ZOrder"}, "sortBy"),
        ({"sortBy": ["missing"]}, "missing"),
        ({"sortBy": ["tags"]}, "tags"),
        ({"sortBy": ["day(id)"]}, "id"),
        ({"where": "missing = 1"}, "missing"),
        ({"where": "k = 'one'"}, "one"),
        ({"minFileSize": "1Gi"}, "minFileSize"),
    ]:
        outcome = table.assert_unchanged_by("rewriteDataFiles", task)
        assert outcome.reason == "InvalidSpec" and culprit in outcome.message, (task, outcome.message)


def test_a_delta_table_has_no_manifests_to_rewrite(delta):
    delta.write(0)
    outcome = product.run_task(delta.spec, delta.root, kind="rewriteManifests", format="Delta")
    assert outcome.reason == "Completed" and "Delta" in outcome.result["skipped"]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_spark_can_write_to_a_compacted_table(create, version):
    modes = {f"write.{operation}.mode": "merge-on-read" for operation in ("delete", "update") if version > 1}
    table = create(version=version, partition=["k"], properties=modes)
    small_files(table, 5, k="a")
    table.compact()
    table.succeed("rewriteManifests")
    table.sql("INSERT INTO {t} VALUES (5, 'a')")
    table.sql("UPDATE {t} SET id = 10 WHERE id = 0")
    table.files[0].rows = id_rows([10, 5], k="a")
    table.check(readers.with_spark)
    table.rewrite_all()
    assert table.delete_files() == []
    table.sql(f"CALL {table.catalog}.system.rewrite_data_files(table => 'db.t', options => map('rewrite-all', 'true'))")
    table.check(*readers.ALL)


def test_pyiceberg_can_write_to_a_compacted_table_and_its_replica_follows(pair):
    table = pair.source.create(commits=5)
    assert pair.copy().reason == "Completed"
    assert pair.source.clean(kind="rewriteDataFiles").result["rewrittenFiles"] == 5
    append(table.refresh(), 5)
    assert pair.source.clean(kind="rewriteManifests").result["addedManifests"] == 1
    table.refresh().delete("id == 0")
    assert pair.copy().reason == "Completed"
    assert ids(pair.replica()) == ids(table) == [1, 2, 3, 4, 5]

    before = pair.replica().metadata_location
    pair.on_replica("rewriteDataFiles", {"rewriteAll": True})
    pair.on_replica("rewriteManifests")
    assert pair.replica().metadata_location == before, "A replica must change only when it is copied to."
