"""rewriteDataFiles on Delta tables that delta-rs writes and reads."""

import json
import math
import random
import struct
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import polars
import pyarrow
import pyarrow.parquet
import pytest
from deltalake import write_deltalake

from support import columns, random_tables
from support.delta import NO_RETENTION, Delta, field, of_kind
from support.java_tables import pick
from support.jobs import Jobs

Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def partitioned(delta, keys, files=2):
    for id in range(files * len(keys)):
        key = pyarrow.array([keys[id % len(keys)]], pyarrow.string())
        delta.write(id, columns={"k": key}, partition_by=["k"])
    return delta


def sorted_rows(delta, version=None):
    return sorted(delta.rows(version), key=lambda row: row["id"])


def new_files(delta):
    return [pyarrow.parquet.ParquetFile(Path(delta.root, path)) for path in delta.live_files()]


def only_statistics(delta):
    (add,) = delta.live_files().values()
    return json.loads(add["stats"], parse_float=Decimal)


def bitmap(*positions):
    """Returns the magic and a portable 64-bit Roaring bitmap that has one array container."""
    header = struct.pack("<IQIIIHHI", 1681511377, 1, 0, 12346, 1, 0, len(positions) - 1, 16)
    return header + struct.pack(f"<{len(positions)}H", *positions)


def delete_by_vector(delta, add, *positions, is_inline=True):
    """Commits a deletion vector, with the `add` before the `remove` as some engines order them."""
    content = bitmap(*positions)
    vector = {"sizeInBytes": len(content), "cardinality": len(positions)}
    if is_inline:
        numbers = struct.iter_unpack(">I", content + bytes(-len(content) % 4))
        text = "".join(Z85[number // 85**power % 85] for (number,) in numbers for power in range(4, -1, -1))
        vector |= {"storageType": "i", "pathOrInlineDv": text}
    else:
        framed = b"\1" + struct.pack(">I", len(content)) + content + struct.pack(">I", zlib.crc32(content))
        name = delta.put_file(f"vector-{delta.versions()[-1]}.bin", framed)
        vector |= {"storageType": "p", "pathOrInlineDv": f"file://{delta.root}/{name}", "offset": 1}
    delta.commit({"add": add | {"deletionVector": vector}}, {"remove": add | {"deletionTimestamp": 1}})
    return vector


def test_small_files_are_combined_and_every_version_reads_the_same(delta):
    partitioned(delta, ["a", "b c/%d:é", None], files=3)
    before = [sorted_rows(delta, version) for version in (2, 8)]
    preview = delta.compact("--dry-run")
    assert preview.created == set()

    result = delta.compact().result

    counts = "groups", "rewrittenFiles", "addedFiles", "filesBefore", "filesAfter"
    assert pick(result, *counts) == pick(preview.result, *counts) == (3, 9, 3, 9, 3)
    assert [sorted_rows(delta, version) for version in (2, 9)] == before
    assert polars.read_delta(delta.root).sort("id").to_dicts() == before[1]
    info, *files = delta.actions(9)
    assert info["commitInfo"]["operation"] == "OPTIMIZE"
    assert {file["dataChange"] for action in files for file in action.values()} == {False}
    assert {file.metadata.row_group(0).column(0).compression for file in new_files(delta)} == {"ZSTD"}
    assert delta.compact().result["commits"] == 0

    delta.write(100, columns={"k": ["a"]})
    assert len(delta.vacuum(NO_RETENTION).deleted) == 9
    assert delta.ids() == [*range(9), 100]


def test_every_type_keeps_its_values_and_gets_bounds_that_hold(delta):
    values = {
        "tiny": (pyarrow.int8(), [-128, 127]),
        "small": (pyarrow.int16(), [-32768, 5]),
        "single": (pyarrow.float32(), [0.1, -0.0]),
        "infinite": (pyarrow.float64(), [math.inf, 1.0]),
        "wide": (pyarrow.decimal128(38, 10), [Decimal("-0.0000000001"), Decimal("9" * 28 + ".0123456789")]),
        "day": (pyarrow.date32(), [date(1, 1, 1), date(9999, 12, 31)]),
        "at": (pyarrow.timestamp("us", "UTC"), [datetime(1969, 1, 1, 0, 0, 0, n, UTC) for n in (1999, 2001)]),
        "local": (pyarrow.timestamp("us"), [datetime(2026, 1, 1), datetime(2026, 1, 2)]),
        "text": (pyarrow.string(), ["a" * 40, "é" * 40]),
        "bytes": (pyarrow.binary(), [b"\xff", b""]),
        "flag": (pyarrow.bool_(), [True, False]),
        "a.b c": (pyarrow.struct({"x": pyarrow.int32()}), [{"x": None}, {"x": 7}]),
        "list": (pyarrow.list_(pyarrow.int16()), [[], [1, None]]),
        "map": (pyarrow.map_(pyarrow.string(), pyarrow.int64()), [[("k", None)], []]),
    }
    for id in range(3):
        delta.write(id, columns={name: pyarrow.array([[*two, None][id]], kind) for name, (kind, two) in values.items()})
    before = sorted_rows(delta)

    assert delta.compact(verify="Content").result["addedFiles"] == 1

    assert sorted_rows(delta) == before
    (file,) = new_files(delta)
    assert [file.schema_arrow.field(name).type for name in ("tiny", "small")] == [pyarrow.int8(), pyarrow.int16()]
    assert all(b"PARQUET:field_id" not in (column.metadata or {}) for column in file.schema_arrow)
    statistics = only_statistics(delta)
    bounds = {name: (low, statistics["maxValues"].get(name)) for name, low in statistics["minValues"].items()}
    assert bounds == {
        "id": (0, 2),
        "tiny": (-128, 127),
        "small": (-32768, 5),
        "single": (0, Decimal("0.10000000149011612")),
        "infinite": (1, None),
        "wide": tuple(values["wide"][1]),
        "day": ("0001-01-01", "9999-12-31"),
        "at": ("1969-01-01T00:00:00.001Z", "1969-01-01T00:00:00.003Z"),
        "local": ("2026-01-01T00:00:00.000", "2026-01-02T00:00:00.000"),
        "text": ("a" * 32, "é" * 31 + "ê"),
        "a.b c": ({"x": 7}, {"x": 7}),
    }
    assert pick(statistics["nullCount"], "id", "flag", "a.b c") == (0, 1, {"x": 2})


@pytest.mark.parametrize("seed", range(6))
def test_random_schemas_that_gain_columns_keep_their_rows(delta, seed, little_memory):
    generator = random.Random(seed)
    types = ["boolean", "int", "long", "double", "decimal(20, 4)", "date", "timestamptz", "string", "binary"]
    schema = columns.parse_schema(random_tables.History(generator, types).random_schema())
    # delta-rs cannot read its own statistics for a required field in an optional struct.
    for column in columns.all_fields(schema).values():
        column["required"] = False
    for number in range(4):
        known = schema | {"fields": schema["fields"][: None if number else -1]}
        rows = random_tables.random_rows(generator, known, range(number * 20, number * 20 + 20))
        content = columns.to_parquet(known, rows, has_ids=False)
        table = pyarrow.parquet.read_table(pyarrow.BufferReader(content))
        write_deltalake(delta.root, table, mode="append", schema_mode="merge")
    delta.open().delete("id % 7 = 0")

    def read():
        return columns.comparable(columns.from_arrow(delta.arrow()))

    before = read()
    result = delta.compact(rewriteAll=True, **generator.choice([{}, {"sortBy": ["id DESC"]}])).result
    assert pick(result, "addedFiles", "skippedFiles") == (1, 0) and read() == before


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"delta.dataSkippingNumIndexedCols": "2"}, {"id": 0, "s": {"x": 1}}),
        ({"delta.dataSkippingNumIndexedCols": "0"}, {}),
        ({"delta.dataSkippingStatsColumns": "`S`.y, z"}, {"s": {"y": 2}, "z": 3}),
    ],
)
def test_statistics_and_the_codec_follow_the_table(delta, properties, expected):
    for id in range(2):
        delta.write(id, columns={"s": [{"x": 1, "y": 2}], "z": [3]})
    delta.set(properties | {"delta.parquet.compression.codec": "SNAPPY"})
    delta.compact()
    assert only_statistics(delta)["minValues"] == expected and delta.ids() == [0, 1]
    assert new_files(delta)[0].metadata.row_group(0).column(0).compression == "SNAPPY"


def test_sorted_and_z_ordered_files_cover_narrow_ranges(delta):
    generator = random.Random(1)
    for number in range(4):
        ids = range(number * 2000, number * 2000 + 2000)
        xs, ys = ([generator.randrange(10**6) for _ in ids] for _ in "xy")
        delta.write(*ids, columns={"x": xs, "y": ys, "k": ["a"] * 2000}, partition_by=["k"])
    before = sorted_rows(delta)

    def share_of_files(column):
        """Returns the share of the files that a filter on one value has to read, on average."""
        statistics = [json.loads(add["stats"]) for add in delta.live_files().values()]
        return sum(each["maxValues"][column] - each["minValues"][column] for each in statistics) / 1e6 / len(statistics)

    delta.compact(sortBy=["k", "x DESC"], targetFileSize="6Ki", rewriteAll=True)
    assert share_of_files("x") < 0.15 and share_of_files("y") > 0.9
    delta.compact(strategy="ZOrder", sortBy=["x", "y", "k"], targetFileSize="6Ki", rewriteAll=True)
    assert share_of_files("x") < 0.6 and share_of_files("y") < 0.6
    assert sorted_rows(delta) == before


def test_where_keeps_every_partition_value(delta):
    """delta-io/delta-rs#4556"""
    for id in range(8):
        values = {"a": [id % 2], "b": pyarrow.array(["x" if id % 4 < 2 else None], pyarrow.string())}
        delta.write(id, columns=values, partition_by=["a", "b"])
    before = sorted_rows(delta)
    assert pick(delta.compact(where="a = 1").result, "rewrittenFiles", "addedFiles") == (4, 2)
    assert sorted_rows(delta) == before
    assert "id" in delta.refuses("InvalidSpec", "rewriteDataFiles", {"where": "id = 1"})


def test_partitions_are_compared_by_value_unless_its_meaning_is_uncertain(delta):
    delta.create([field("id", "long"), field("d", "double"), field("t", "timestamp")], ["d", "t"])
    values = [("1", "2026-01-01T00:00:00Z"), ("1.0", "2026-01-01T00:00:00.000000Z"), ("1", "2026-01-01 00:00:00")]
    for id, (number, time) in enumerate(values):
        delta.add_file({"id": [id]}, partitionValues={"d": number, "t": time})
    assert pick(delta.compact().result, "rewrittenFiles", "filesAfter") == (2, 2)


def test_a_partition_that_was_written_lately_is_left_alone(delta):
    partitioned(delta, ["a", "b"]).backdate()
    delta.write(9, columns={"k": ["a"]})
    assert delta.compact(partitionIdleFor="1h").result["rewrittenFiles"] == 2
    # The compaction's own commit does not count as a write.
    assert delta.compact(partitionIdleFor="1h", rewriteAll=True).result["rewrittenFiles"] == 1


def test_a_large_file_is_split_only_on_request(delta):
    delta.write(*random.Random(1).sample(range(10**12), 3000))
    delta.set({"delta.targetFileSize": "8kb"})
    assert delta.compact().result["groups"] == 0
    assert delta.compact(maxFileSize="12Ki").result["addedFiles"] > 1 and len(delta.ids()) == 3000


@pytest.mark.parametrize("is_inline", [True, False])
def test_a_deletion_vector_is_applied_and_repeated_in_the_remove(delta, is_inline):
    """trinodb/trino#31253"""
    delta.write(*range(100)).set_features(readers=["deletionVectors"])
    (add,) = delta.live_files().values()
    vector = delete_by_vector(delta, add, 1, 2, 3, is_inline=is_inline)
    assert delta.compact().result["groups"] == 0

    assert pick(delta.compact(deletedRowsPercent=3).result, "rewrittenFiles", "removedDeleteFiles") == (1, 1)

    assert delta.latest("remove")["deletionVector"] == vector and "deletionVector" not in delta.latest("add")
    assert delta.ids() == [0, *range(4, 100)]


def test_a_checkpoint_keeps_a_file_whose_old_vector_is_removed_after_its_new_one_is_added(delta):
    """trinodb/trino#30985"""
    delta.write(0, 1, 2, configuration={"delta.checkpointInterval": "1"}).set_features(readers=["deletionVectors"])
    (add,) = delta.live_files().values()
    vector = delete_by_vector(delta, add, 1)
    delta.checkpoint()
    delta.clean_log()
    assert delta.ids() == [0, 2]
    rows = pyarrow.parquet.read_table(Path(delta.root, f"_delta_log/{2:020}.checkpoint.parquet")).to_pylist()
    assert [row["add"]["deletionVector"] for row in rows if row["add"]] == [vector | {"offset": None}]


def test_repeated_compactions_between_checkpoints_never_plan_a_removed_file(delta):
    """delta-io/delta-rs#3047"""
    partitioned(delta, ["a", "b"])
    for _ in range(3):
        delta.open().create_checkpoint()
        delta.compact(rewriteAll=True)
        assert delta.ids() == [0, 1, 2, 3]


def test_widened_columns_are_converted_exactly(delta):
    stored = {
        "id": pyarrow.array([1], pyarrow.int8()),
        "a": pyarrow.array([-(2**31)], pyarrow.int32()),
        "b": pyarrow.array([2**63 - 1]),
        "c": pyarrow.array([Decimal("-1.25")], pyarrow.decimal128(4, 2)),
        "d": pyarrow.array([date(2026, 1, 2)]),
    }
    kinds = {"id": "long", "a": "double", "b": "decimal(22,2)", "c": "decimal(30,5)", "d": "timestamp_ntz"}
    delta.create([field(*pair) for pair in kinds.items()]).set_features(readers=["typeWidening", "timestampNtz"])
    delta.add_file(stored)
    delta.compact(rewriteAll=True)
    expected = {"id": 1, "a": -(2.0**31), "b": Decimal(2**63 - 1), "c": Decimal("-1.25"), "d": datetime(2026, 1, 2)}
    assert new_files(delta)[0].read().to_pylist() == [expected]


def test_iceberg_compatibility_gets_partition_columns_and_nested_ids(delta):
    def mapped(name, kind, id, **metadata):
        mapping = {"delta.columnMapping.id": id, "delta.columnMapping.physicalName": f"col-{id}"}
        return field(name, kind) | {"metadata": mapping | metadata}

    nested_ids = {"delta.columnMapping.nested.ids": {"col-3.element": 9}}
    array = {"type": "array", "elementType": "long", "containsNull": True}
    properties = {"delta.columnMapping.mode": "name", "delta.enableIcebergCompatV2": "true"}
    fields = [mapped("k", "integer", 1), mapped("id", "long", 2), mapped("list", array, 3, **nested_ids)]
    delta.create(fields, ["k"], properties).set_features("icebergCompatV2", readers=["columnMapping"])
    for id in range(2):
        delta.add_file({"col-2": [id], "col-3": [[id]]}, partitionValues={"col-1": "7"})
    delta.compact()
    (file,) = new_files(delta)
    assert file.read().to_pylist() == [{"col-2": id, "col-3": [id], "col-1": 7} for id in range(2)]
    assert file.schema_arrow.field("col-3").type.value_field.metadata == {b"PARQUET:field_id": b"9"}


@pytest.mark.parametrize(
    ("content", "footer", "reason"),
    [
        ({"ID": [9]}, {}, "only in case"),
        ({"id": [9], "s": [{"dropped": 1}]}, {}, "none of the fields"),
        ({"id": [9], "day": [date(1000, 1, 1)]}, {"org.apache.spark.version": "2.4.8"}, "legacy calendar"),
        ({"id": ["9"]}, {}, "cannot be promoted"),
    ],
)
def test_a_file_that_engines_read_differently_is_skipped(delta, content, footer, reason):
    nested = {"type": "struct", "fields": [field("x", "long")]}
    delta.create([field("id", "long"), field("s", nested), field("day", "date")])
    for id in range(2):
        delta.add_file({"id": [id]})
    odd = delta.add_file(content, footer)
    result = delta.compact().result
    assert pick(result, "rewrittenFiles", "skippedFiles") == (2, 1) and odd in delta.live_files()
    assert reason in result["skippedByReason"][0]["reason"]


def test_files_whose_partition_values_have_another_name_are_not_merged(delta):
    delta.create([field("id", "long"), field("Region", "string")], ["region"])
    for id, region in enumerate(["eu", "us"]):
        delta.add_file({"id": [id]}, partitionValues={"region": region})
    result = delta.compact().result
    assert pick(result, "rewrittenFiles", "skippedFiles") == (0, 2)
    assert "not named after a partition column" in result["skippedByReason"][0]["reason"]
    delta.set({"delta.checkpointInterval": "1", "delta.checkpoint.writeStatsAsStruct": "true"})
    assert "not named after a partition column" in delta.refuses("UnsupportedTable", "checkpointLog")


def test_a_file_without_statistics_is_counted_by_its_footer_and_a_damaged_one_fails_only_its_group(delta):
    partitioned(delta, ["a", "b"])
    for version in delta.versions():
        delta.edit(version, lambda action: action.get("add", {}).pop("stats", None))
    damaged = next(path for path in delta.live_files() if path.startswith("k=b"))
    content = delta.read(damaged)
    delta.put_file(damaged, bytes(len(content)))
    outcome = delta.run("rewriteDataFiles")
    assert outcome.reason == "ReadFailed" and damaged in outcome.message
    assert pick(outcome.result, "rewrittenFiles", "failedGroups") == (2, 1)
    delta.put_file(damaged, content)
    assert delta.ids() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("change", "reason", "culprit"),
    [
        (lambda delta: delta.set_features("collations"), "UnsupportedTable", "collations"),
        (lambda delta: delta.set_features("futureFeature"), "UnsupportedTable", "futureFeature"),
        (lambda delta: delta.set_features(readers=["catalogManaged"]), "UnsupportedTable", "catalogManaged"),
        (lambda delta: delta.set({"delta.universalFormat.enabledFormats": "iceberg"}), "UnsupportedTable", "universal"),
        (lambda delta: delta.set({"delta.parquet.compression.codec": "lzo"}), "UnsupportedTable", "lzo"),
        (lambda delta: delta.set({"delta.columnMapping.mode": "id"}), "UnsupportedTable", "columnMapping"),
        (lambda delta: delta.set({"XTABLE_METADATA": "{}"}), "SharedLocation", "XTable"),
        (lambda delta: delta.edit(2, lambda action: action.pop("add", None)), "VerificationFailed", "inconsistent"),
    ],
)
def test_a_table_that_we_cannot_write_is_refused_before_anything_is_written(delta, change, reason, culprit):
    change(delta.write(0).write(1).write(2))
    assert culprit in delta.refuses(reason, "rewriteDataFiles")


def test_a_branch_and_a_store_without_conditional_writers_are_refused(delta, s3_delta):
    assert "branch" in delta.write(0).refuses("InvalidSpec", "rewriteDataFiles", {"branch": "audit"})
    assert "conditionalWriters" in s3_delta.write(0).write(1).refuses("UnsafeCommit", "rewriteDataFiles")


def test_a_clone_gets_files_of_its_own_and_a_replica_follows_the_compaction(delta):
    partitioned(delta, ["a"]).make_absolute()
    clone = Delta(f"{delta.parent}/clone")
    clone.put_file(f"_delta_log/{0:020}.json", "".join(f"{json.dumps(a)}\n" for a in delta.history()[1:]).encode())
    clone.edit(0, lambda action: action.pop("commitInfo", None))
    source_files = delta.files()
    clone.compact()
    assert clone.ids() == [0, 1] and delta.files() == source_files
    assert all("/" not in path for path in clone.live_files())

    replica = delta.sibling("dr")
    delta.copy(replica)
    assert "replica" in replica.compact().result["skipped"]
    delta.compact()
    delta.copy(replica)
    assert replica.ids() == [0, 1] and len(replica.open().file_uris()) == 1


def test_shards_share_the_groups_and_a_deleted_input_drops_only_its_own(delta, tmp_path):
    partitioned(delta, list("abcdef"))
    jobs = Jobs(
        tmp_path, delta.spec, {"location": delta.root, "format": "Delta"}, [{"rewriteDataFiles": {"shards": 3}}]
    )
    jobs.plan()
    jobs.shard(1)
    jobs.shards()
    delta.open().delete("id = 0")
    summary = jobs.publish()
    assert "failure" not in summary, summary
    result = summary["tasks"][0]["rewriteDataFiles"]
    assert pick(result, "rewrittenFiles", "addedFiles", "conflictedGroups") == (10, 5, 1)
    assert delta.ids() == list(range(1, 12))
    committed = {add["path"] for add in of_kind("add", delta.history())}
    assert {name for name in delta.files() if name.endswith(".parquet")} == committed
