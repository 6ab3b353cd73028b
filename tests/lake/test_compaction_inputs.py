"""The files that compaction reads: those of older schemas and other writers, and those that it must leave alone."""

import json
import random
from decimal import Decimal

import pytest

from support import columns, metrics, readers
from support.columns import MICROSECONDS_PER_DAY
from support.java_tables import bulky_rows, id_rows, pick
from support.random_tables import COMMON_TYPES, random_primitive, random_rows
from support.tables import local


def map_names(table):
    mapping = table.iceberg.mapping
    text = mapping.NameMappingParser.toJson(mapping.MappingUtil.create(table.refresh().schema()))
    table.set({"schema.name-mapping.default": text})
    return json.loads(text)


def test_files_without_field_ids_are_read_through_the_name_mapping(create):
    table = create(
        {"id": "long", "a.b": "string", "s": {"x": "int"}, "l": [{"y": "int"}], "m": ("string", {"z": "int"})}
    )
    mapping = map_names(table)
    table.append(random_rows(random.Random(0), table.schema, range(20)), has_ids=False)
    table.rename_column("s", "renamed")
    table.append(random_rows(random.Random(1), table.schema, range(20, 40)), has_ids=False)
    mapping[2]["names"] = ["s", "renamed"]
    table.set({"schema.name-mapping.default": json.dumps(mapping)})
    assert table.rewrite_all()["rewrittenFiles"] == 2
    table.java.updateProperties().remove("schema.name-mapping.default").commit()
    table.check(*readers.ALL)


def test_files_without_field_ids_or_a_name_mapping_are_skipped(create):
    table = create()
    (unmapped,) = table.append(id_rows([0], k="a"), has_ids=False)
    table.append(id_rows([1]), id_rows([2]))
    result = table.compact(minInputFiles=2)
    assert pick(result, "rewrittenFiles", "skippedFiles", "failedGroups") == (2, 1, 0)
    (skipped,) = result["skippedByReason"]
    assert "field ids" in skipped["reason"] and unmapped.path in table.paths()


def test_imported_hive_partitions_get_their_values_from_the_manifest(create, tmp_path, spark):
    table = create({"id": "long", "k": "string", "n": "int"}, partition=["k", "n"])
    rows = [{"id": id, "k": ["a", "b c", None][id % 3], "n": id % 2} for id in range(12)]
    query = "SELECT id, array('a', 'b c', NULL)[id % 3] AS k, int(id % 2) AS n FROM range(0, 12, 1, 2)"
    spark.sql(query).write.partitionBy("k", "n").parquet(str(tmp_path / "hive"))
    table.sql(f"CALL {table.catalog}.system.add_files('db.t', '`parquet`.`{tmp_path}/hive`')")
    before = readers.with_spark(table)
    assert len(before) == len(rows)

    result = table.succeed("rewriteDataFiles", {"minInputFiles": 2}).result

    assert pick(result, "rewrittenFiles", "addedFiles") == (12, 6)
    stored = [row for file in table.data_files() for row in table.rows_in(file)]
    for found in stored, *(reader(table) for reader in readers.ALL):
        assert columns.comparable(found) == columns.comparable(before) == columns.comparable(rows)


def test_an_absent_column_takes_the_partition_value_of_an_older_spec(create):
    table = create(partition=["k"])
    table.append(id_rows([1], k="a") + id_rows([2], k="b"), schema=columns.select(table.schema, ["id"]))
    table.partition_by("bucket[2]:id")
    table.rewrite_all()
    table.check(*readers.ALL)


def test_a_file_in_sparks_legacy_calendar_is_skipped(create, tmp_path, spark):
    table = create({"day": "date"})
    spark.conf.set("spark.sql.parquet.datetimeRebaseModeInWrite", "LEGACY")
    spark.sql("SELECT date'1000-01-01' AS day").write.parquet(str(tmp_path / "legacy"))
    (written,) = (tmp_path / "legacy").glob("*.parquet")
    map_names(table)
    table.commit_files([table.describe([{}], written.read_bytes(), has_metrics=False)])
    result = table.assert_unchanged_by("rewriteDataFiles", {"rewriteAll": True}).result
    assert result["skippedFiles"] == 1 and "calendar" in result["skippedByReason"][0]["reason"]


def test_old_rows_get_the_initial_default_and_never_the_write_default(create):
    table = create({"id": "long", "s": {"x": "int"}}, version=3)
    table.append([{"id": 0, "s": {"x": 1}}, {"id": 1, "s": None}])
    chooser = random.Random(3)
    for index, type in enumerate([*COMMON_TYPES, "time", "timestamp_ns", "timestamptz_ns"]):
        default = -1.5 if type in ("float", "double") else random_primitive(chooser, type)
        table.add_column(f"c{index}", type, default)
    table.add_column("s.y!", "string", "inner", **{"write-default": "wrong"})
    table.add_column("unset", "int", **{"write-default": 7})
    table.append([{"id": 2, "s": {"x": 2, "y": "own"}}])
    table.rewrite_all()
    (file,) = table.data_files()
    stored = [{name: row[name] for name in row if not name.startswith("_")} for row in table.rows_in(file)]
    assert columns.comparable(stored) == columns.comparable(table.rows)
    metrics.check_file(table, file)


def test_promoted_columns_keep_their_values_and_partitions(create):
    table = create(
        {"n": "int", "f": "float", "d": "decimal(9, 2)", "l": [{"n": "int"}]}, partition=["bucket[2]:n", "d"]
    )
    tenth = 0.10000000149011612
    table.append([{"n": -(2**31), "f": tenth, "d": Decimal("-9999999.99"), "l": [{"n": -1}]}])
    for name, type in {"n": "long", "f": "double", "d": "decimal(38, 2)", "l.element.n": "long"}.items():
        table.promote(name, type)
    table.append([{"n": -(2**31), "f": 0.1, "d": Decimal("-9999999.99"), "l": [{"n": 2**62}]}])
    assert table.compact(minInputFiles=2)["addedFiles"] == 1
    table.check(*readers.ALL)
    metrics.check_file(table, *table.data_files())


def test_a_date_and_an_unknown_column_can_be_promoted_in_version_3(create):
    table = create({"id": "long", "us": "date", "ns": "date", "u": "unknown", "still": "unknown"}, version=3)
    table.append([{"id": 0, "us": columns.LAST_DAY, "ns": -1}, {"id": 1}])
    table.promote("us", "timestamp", lambda day: day * MICROSECONDS_PER_DAY)
    table.promote("ns", "timestamp_ns", lambda day: day * MICROSECONDS_PER_DAY * 1000)
    table.promote("u", "string")
    table.append([{"id": 2, "us": 1, "ns": 1, "u": "known"}])
    table.rewrite_all()
    assert "still" not in metrics.footer_of(table, *table.data_files()).schema.names


def test_a_date_that_overflows_its_new_type_is_not_rewritten(create):
    table = create({"day": "date"}, version=3)
    table.append([{"day": columns.LAST_DAY}])
    table.promote("day", "timestamp_ns")
    outcome = table.assert_unchanged_by("rewriteDataFiles", {"rewriteAll": True})
    assert outcome.result["skippedFiles"] + outcome.result["failedGroups"] == 1


def test_a_struct_whose_stored_fields_were_all_dropped_is_still_null_or_not(create):
    table = create({"id": "long", "s": {"old": "int"}, "l": [{"old": "int"}]})
    table.append([{"id": 0, "s": {"old": 1}, "l": [{"old": 1}, None]}, {"id": 1, "s": None, "l": []}, {"id": 2}])
    for parent in "s", "l.element":
        table.add_column(f"{parent}.new", "string")
        table.drop_column(f"{parent}.old")
    table.rewrite_all()
    table.check(*readers.ALL)


@pytest.mark.parametrize(
    "options",
    [
        {"data_page_version": "2.0", "compression": "lz4"},
        {"store_decimal_as_integer": False, "compression": "brotli", "write_statistics": False},
        {"use_compliant_nested_type": False, "store_schema": True, "write_page_checksum": True},
        {"use_dictionary": False, "column_encoding": {"id": "DELTA_BINARY_PACKED", "c4": "BYTE_STREAM_SPLIT"}},
    ],
    ids=["version 2 pages", "fixed decimals", "arrow schema", "other encodings"],
)
def test_other_parquet_dialects_are_read(create, options):
    table = create({"id": "long", "l": [["int"]]} | {f"c{index}": type for index, type in enumerate(COMMON_TYPES)})
    table.append(random_rows(random.Random(0), table.schema, range(30)), **options)
    assert table.rewrite_all()["rewrittenFiles"] == 1


def test_equality_deletes_apply_on_nested_promoted_added_and_dropped_keys(create):
    table = create({"id": "long", "n": "int", "gone": "string", "s": {"x": "int"}})
    table.append([{"id": id, "n": id, "gone": str(id), "s": {"x": id}} for id in range(6)] + [{"id": 6}])
    table.delete_keys(["n"], [{"n": 0}])
    table.promote("n", "long")
    table.delete_keys(["n"], [{"n": 1}])
    table.delete_keys(["gone"], [{"gone": "2"}])
    table.drop_column("gone")
    table.delete_keys(["s.x"], [{"s": {"x": 3}}, {"s": {"x": None}}])
    table.add_column("added", "string")
    table.delete_keys(["id", "added"], [{"id": 4, "added": None}, {"id": 5, "added": "no"}])
    table.rewrite_all()
    assert [row["id"] for row in table.rows] == [5] and table.delete_files() == []


def damage(path, how):
    content = local(path).read_bytes()
    middle = len(content) // 3
    if how == "missing":
        return local(path).unlink()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    damaged = {
        "truncated": content[:middle],
        "footer": content[:footer] + bytes(16) + content[footer + 16 :],
        "page": content[:middle] + bytes(16) + content[middle + 16 :],
    }
    local(path).write_bytes(damaged[how])


@pytest.mark.parametrize("how", ["missing", "truncated", "footer", "page"])
def test_a_corrupt_file_fails_only_its_own_group(create, how):
    table = create({"id": "long", "k": "string", "part": "int"}, partition=["part"])
    first, corrupt, *others = table.append(
        *([row | {"part": part} for row in bulky_rows(range(500))] for part in (0, 0, 1, 1)), write_page_checksum=True
    )
    content = table.read(corrupt.path)
    damage(corrupt.path, how)

    outcome = table.run("rewriteDataFiles", {"minInputFiles": 2})

    assert outcome.reason != "Completed" and corrupt.path in outcome.message, outcome.message
    assert pick(outcome.result, "groups", "failedGroups", "rewrittenFiles") == (2, 1, 2)
    assert {first.path, corrupt.path} < table.paths() and table.abandoned() == set()
    local(corrupt.path).write_bytes(content)
    table.check()


def test_a_footer_that_ends_in_zeros_is_not_reported_as_encrypted(create):
    """Only optional fields are lost, so other readers still read the file."""
    table = create()
    (file,) = table.append(id_rows([1], k="a"))
    content = table.read(file.path)
    # Two bytes precede the text of `created_by`: its field header and its length.
    intact = content[: content.rindex(b"parquet-cpp") - 2]
    local(file.path).write_bytes(intact.ljust(len(content) - 8, b"\0") + content[-8:])
    table.check()
    assert pick(table.rewrite_all(), "rewrittenFiles", "skippedFiles") == (1, 0)


@pytest.mark.parametrize("kind", ["positions", "vector", "keys"])
def test_a_corrupt_delete_file_fails_its_group(create, kind):
    table = create(version=3 if kind == "vector" else 2)
    (file,) = table.append(id_rows(range(10)))
    if kind == "keys":
        table.delete_keys(["id"], id_rows([3]))
    else:
        table.delete_positions({file: [3]})
    (delete,) = table.delete_files()
    content = bytearray(table.read(delete["file_path"]))
    if kind == "vector":
        # This changes the deleted position, which only the checksum can reveal.
        content[delete["content_offset"] + delete["content_size_in_bytes"] - 6] ^= 1
    else:
        content[4:40] = bytes(36)
    local(delete["file_path"]).write_bytes(content)
    outcome = table.assert_unchanged_by("rewriteDataFiles", {"rewriteAll": True})
    assert outcome.reason != "Completed" and delete["file_path"] in outcome.message, outcome.message


def test_a_file_with_more_rows_than_its_entry_says_is_not_rewritten(create):
    table = create()
    content = columns.to_parquet(table.schema, id_rows(range(3)))
    (file,) = table.commit_files([table.describe(id_rows(range(2)), content, has_metrics=False)])
    outcome = table.assert_unchanged_by("rewriteDataFiles", {"rewriteAll": True})
    assert outcome.reason != "Completed" and file.path in outcome.message


def test_a_null_in_a_required_column_is_not_rewritten(create):
    table = create({"id!": "long"})
    table.append([{"id": 1}, {"id": None}], schema=columns.parse_schema({"id": "long"}))
    outcome = table.assert_unchanged_by("rewriteDataFiles", {"rewriteAll": True})
    assert outcome.result["skippedFiles"] + outcome.result["failedGroups"] == 1


def test_an_empty_data_file_is_removed(create):
    table = create()
    table.append(id_rows([1]))
    table.commit_files([table.describe([], columns.to_parquet(table.schema, []), has_metrics=False)])
    assert pick(table.rewrite_all(), "rewrittenFiles", "addedFiles") == (2, 1)
