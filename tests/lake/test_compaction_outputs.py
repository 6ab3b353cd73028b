"""The files that compaction writes: their metrics, their Parquet layout, their paths, and who can read them."""

import math
import random
import shutil

import deltalake
import polars
import pyarrow
import pytest

from support import columns, metrics, parquet, readers
from support.columns import comparable
from support.java_tables import bulky_rows, id_rows
from support.random_tables import COMMON_TYPES, random_rows
from support.tables import local

EVERY_TYPE = {"id": "long"} | {f"c{index}": type for index, type in enumerate(COMMON_TYPES)}
NESTED = {"s": {"f": "float", "t": {"name": "string"}}, "l": ["double"], "m": ("string", "int")}


def only_file(table):
    (file,) = table.data_files()
    return file


def chunks_of(table, file, name):
    groups = metrics.row_groups_of(table, file)
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    return [chunk for chunk in chunks if chunk.path_in_schema == name]


def rewritten(create, rows, schema=None, **properties):
    """Returns a table and its one new file. `row_limit=1` sets the property write.parquet.row-limit."""
    table = create(schema)
    table.append(rows[::2], rows[1::2], row_group_size=100)
    table.set({f"write.parquet.{name.replace('_', '-')}": value for name, value in properties.items()})
    table.rewrite_all()
    return table, only_file(table)


@pytest.mark.parametrize("mode", ["none", "counts", "truncate(1)", "truncate(16)", "full"])
def test_metrics_are_those_of_the_rows(create, mode):
    overrides = {"s.t.name": "truncate(3)", "s.f": "counts", "id": "full"}
    properties = {f"write.metadata.metrics.column.{name}": mode for name, mode in overrides.items()}
    properties |= {"write.metadata.metrics.default": mode, "write.parquet.row-group-size-bytes": "2048"}
    table = create(EVERY_TYPE | NESTED | {"time": "time"}, partition=["truncate[100]:id"], properties=properties)
    # In the partitions that have one or two rows, each extreme value can be a bound.
    table.append(random_rows(random.Random(mode), table.schema, [*range(100), 100, 200, 300, 301, 400, 401]))
    table.rewrite_all()
    for file in table.data_files():
        metrics.check_file(table, file, mode, overrides)


def test_bounds_of_special_values_are_exact(create):
    table = create({"id": "int", "f": "float", "d": "double", "s": "string", "b": "binary"}, partition=["id"])
    floats = [[0.0], [-0.0], [0.0, -0.0], [math.nan], [math.nan, 1.0, None], [-math.inf, math.inf], [None]]
    strings = ["\U0010ffff" * 17, "a" + "\U0010ffff" * 16, "a" * 15 + "\ud7ff!", "\U0001f600" * 40, "a" * 16, "", None]
    blobs = [b"\xff" * 17, b"\0" + b"\xff" * 99, b"\xff" * 16, b"a" * 65, b"", b"\0", None]
    cases = enumerate(zip(floats, strings, blobs, strict=True))
    table.append([{"id": id, "f": f, "d": f, "s": s, "b": b} for id, (values, s, b) in cases for f in values])
    table.rewrite_all()
    for file in table.data_files():
        metrics.check_file(table, file)


def test_by_default_only_the_first_hundred_columns_and_the_sort_columns_have_metrics(create):
    table = create({f"c{index}": "int" for index in range(103)})
    table.sort_by(("c102", "asc", "NULLS_FIRST"))
    table.append([{f"c{index}": index for index in range(103)}])
    table.rewrite_all()
    metrics.check_file(table, only_file(table), column_modes={"c100": "none", "c101": "none"})


def test_filters_prune_files_but_never_a_matching_row(create):
    table = create({"id": "long", "f": "double", "s": "string", "filler": "string"})
    prefix = "\U0001f600" * 20
    special = {0: math.nan, 1500: -0.0, 1501: 0.0, 2999: math.nan}
    rows = [
        {"id": row["id"], "f": special.get(row["id"], row["id"] - 1500.0), "filler": row["k"]}
        | {"s": f"{row['id'] // 1000}{prefix}{row['id']:04}"}
        for row in bulky_rows(range(3000))
    ]
    table.append(rows[::2], rows[1::2])
    table.set({"write.parquet.row-group-size-bytes": 4096, "write.parquet.page-row-limit": 50})
    count = table.rewrite_all(sortBy=["id"], targetFileSize="16Ki")["addedFiles"]

    for where, matches in {
        "id = 2999": lambda row: row["id"] == 2999,
        "f <= -1498.0": lambda row: row["f"] <= -1498,
        "f > -1.0 AND f < 1.0": lambda row: row["f"] == 0,
        "f = 1498.0": lambda row: row["f"] == 1498,
        f"s = '2{prefix}2999'": lambda row: row["id"] == 2999,
        f"s > '2{prefix}2990'": lambda row: row["id"] > 2990,
        f"s < '0{prefix}0002'": lambda row: row["id"] < 2,
    }.items():
        expected = comparable(filter(matches, rows))
        for reader in readers.with_spark, readers.with_pyiceberg, readers.with_duckdb:
            assert comparable(reader(table, where)) == expected, (where, reader.__name__)
        assert len(list(readers.in_pyiceberg(table).scan(where).plan_files())) < count, where
    assert comparable(readers.with_spark(table, "isnan(f)")) == comparable([rows[0], rows[2999]])
    assert comparable(readers.with_pyiceberg(table, "f IS NAN")) == comparable([rows[0], rows[2999]])
    assert len(list(readers.in_pyiceberg(table).scan("f IS NAN").plan_files())) == 2


def test_float_statistics_have_the_order_that_every_reader_knows(create):
    rows = [{"f": value, "d": value} for value in (1.5, -2.0, 0.5, 3.0)]
    table, file = rewritten(create, rows, {"f": "float", "d": "double"})
    assert parquet.column_orders(table.read(file["file_path"])) == [parquet.TYPE_ORDER] * 2
    for name in "f", "d":
        (chunk,) = chunks_of(table, file, name)
        assert (chunk.statistics.min, chunk.statistics.max) == (-2.0, 3.0)


def test_row_group_statistics_have_no_nan_and_cover_both_zeros(create):
    """Readers of TYPE_ORDER compare the bounds as numbers, and expect -0 as a minimum and +0 as a maximum."""
    rows = [{"nan": math.nan, "mixed": value, "plus": 0.0, "minus": -0.0} for value in (math.nan, 1.0)]
    table, file = rewritten(create, rows, dict.fromkeys(rows[0], "double"))
    for name in rows[0]:
        (chunk,) = chunks_of(table, file, name)
        bounds = repr((chunk.statistics.min, chunk.statistics.max))
        allowed = {"nan": [], "mixed": ["(1.0, 1.0)"]}.get(name, ["(-0.0, 0.0)"])
        assert bounds in ["(None, None)", *allowed], name


@pytest.mark.parametrize("page_version", ["v1", "v2"])
def test_other_engines_read_our_files(create, tmp_path, page_version):
    """The table is flat, so that Spark uses its vectorized reader. Some columns overflow their dictionaries."""
    schema = {name: type for name, type in EVERY_TYPE.items() if type not in ("uuid", "fixed[3]")}
    rows = random_rows(random.Random(2), columns.parse_schema(schema), range(400))
    table, file = rewritten(create, rows, schema, page_version=page_version, page_row_limit=100, dict_size_bytes=600)
    path = local(file["file_path"])
    for name in schema:
        (chunk,) = chunks_of(table, file, name)
        assert {f"v{page['version']}" for page in parquet.data_pages(path.read_bytes(), chunk)} == {page_version}

    assert "ColumnarToRow" in table.sql("EXPLAIN SELECT * FROM {t}")[0][0]
    table.check(*readers.ALL)
    # Without this, Spark refuses dates before 1582 in any file that it has not written itself.
    table.spark.conf.set("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED")
    assert comparable(readers.from_spark(table.spark.read.parquet(str(path)))) == comparable(rows)

    (tmp_path / "delta").mkdir()
    shutil.copy(path, tmp_path / "delta")
    deltalake.convert_to_deltalake(tmp_path / "delta")
    in_delta = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(tmp_path / "delta"))
    for where, matches in {"true": lambda row: True, "c4 = -1.5": lambda row: row["c4"] == -1.5}.items():
        for reader, found in {
            "Polars": polars.scan_parquet(path).filter(polars.sql_expr(where)).collect().to_arrow(),
            "delta-rs": pyarrow.table(in_delta.execute(f"SELECT * FROM t WHERE {where}").read_all()),
            "DuckDB": readers.duckdb().sql(f"FROM read_parquet('{path}') WHERE {where}").to_arrow_table(),
        }.items():
            assert comparable(columns.from_arrow(found)) == comparable(filter(matches, rows)), (reader, where)


def test_columns_have_field_ids_and_the_physical_types_of_the_specification(create):
    schema = {"a!": "decimal(9, 2)", "b": "decimal(18, 0)", "c": "decimal(19, 0)", "u": "uuid"} | NESTED
    rows = random_rows(random.Random(0), columns.parse_schema(schema), range(4))
    table, file = rewritten(create, [{name: row[name] for name in row if name != "id"} for row in rows], schema)
    stored = metrics.footer_of(table, file).schema
    leaves = {leaf.path: leaf for leaf in stored}
    assert [leaves[name].physical_type for name in "abc"] == ["INT32", "INT64", "FIXED_LEN_BYTE_ARRAY"]
    assert (leaves["c"].length, leaves["a"].max_definition_level, leaves["u"].logical_type.type) == (9, 0, "UUID")
    assert {"l.list.element", "m.key_value.key", "m.key_value.value"} <= set(leaves)
    for field in columns.all_fields(table.schema).values():
        assert f"field_id={field['id']} {field['name']}" in str(stored)


def test_the_codec_is_the_tables(create):
    table = create()
    table.append(bulky_rows(range(200)))
    for codec in "uncompressed", "snappy", "gzip", "lz4_raw", "ZSTD":
        table.set({"write.parquet.compression-codec": codec})
        table.rewrite_all()
        (chunk,) = chunks_of(table, only_file(table), "k")
        assert chunk.compression == codec.upper().removesuffix("_RAW")
    table.java.updateProperties().remove("write.parquet.compression-codec").commit()
    table.rewrite_all()
    assert chunks_of(table, only_file(table), "k")[0].compression == "GZIP"


@pytest.mark.parametrize("codec, levels", [("zstd", [1, 15]), ("gzip", [1, 9])])
def test_a_higher_compression_level_gives_a_smaller_file(create, codec, levels):
    chooser = random.Random(0)
    words = [chooser.randbytes(3).hex() for _ in range(50)]
    rows = [{"id": 0, "k": " ".join(chooser.choices(words, k=30))} for _ in range(400)]
    fast, small = (rewritten(create, rows, compression_codec=codec, compression_level=level)[1] for level in levels)
    assert small["file_size_in_bytes"] < 0.98 * fast["file_size_in_bytes"]


def test_row_groups_and_pages_have_the_tables_sizes(create):
    limit = 64 << 10
    table, file = rewritten(
        create, bulky_rows(range(20_000)), row_group_size_bytes=limit, page_size_bytes=8192, page_row_limit=500
    )
    metrics.check_file(table, file)
    starts = file["split_offsets"]
    sizes = [end - start for start, end in zip(starts, starts[1:], strict=False)]
    assert len(sizes) > 2 and all(limit / 2 <= size <= limit * 1.5 for size in sizes), sizes
    content = table.read(file["file_path"])
    for name in "id", "k":
        pages = [page for chunk in chunks_of(table, file, name) for page in parquet.data_pages(content, chunk)]
        assert all(page["values"] <= 500 and page["bytes"] <= 2 * 8192 for page in pages), pages


def test_dictionaries_statistics_and_bloom_filters_are_set_by_column(create):
    rows = [{"id": id * 2, "k": "same", "plain": "same"} for id in range(1000)]
    table = create({"id": "long", "k": "string", "plain": "string"})
    table.append(rows)
    settings = {"bloom-filter-enabled.column.id": "true", "bloom-filter-fpp.column.id": "0.001"}
    settings |= {"dict-encoding-enabled.column.plain": "false", "stats-enabled.column.plain": "false"}
    table.set({f"write.parquet.{name}": value for name, value in settings.items()})
    table.rewrite_all()
    file = only_file(table)
    (usual,) = chunks_of(table, file, "k")
    (plain,) = chunks_of(table, file, "plain")
    assert usual.has_dictionary_page and usual.statistics.has_min_max
    assert not plain.has_dictionary_page and not (plain.statistics and plain.statistics.has_min_max)

    def is_excluded(name, value):
        probe = (
            f"SELECT bloom_filter_excludes FROM parquet_bloom_probe('{local(file['file_path'])}', '{name}', {value})"
        )
        return readers.duckdb().sql(probe).fetchone()[0]

    assert not any(is_excluded("id", id) for id in range(0, 2000, 100))
    assert sum(is_excluded("id", id) for id in range(1, 2000, 100)) >= 19
    assert not is_excluded("k", "'other'")
    assert readers.with_spark(table, "id = 1998") == rows[-1:]


@pytest.mark.parametrize(
    "properties",
    [
        {},
        {"write.data.path": "{table}/elsewhere/"},
        {"write.object-storage.enabled": "true"},
        {"write.object-storage.enabled": "true", "write.object-storage.partitioned-paths": "false"},
        {"write.object-storage.enabled": "true", "write.data.path": "{folder}/outside"},
    ],
    ids=["default", "data path", "object storage", "without partitions", "object storage outside"],
)
def test_paths_are_those_that_java_would_choose(create, properties):
    schema = {"k": "string", "ts": "timestamptz", "at": "timestamp", "day": "date", "b": "binary"}
    table = create(schema, partition=["k", "hour:ts", "at", "month:day", "b"])
    table.append([{"k": "a b/ż=%*~", "ts": -1, "at": 60_000_000, "day": -400, "b": b"\xfb\xff"}, {"k": ".."}, {}])
    table.set({name: value.format(table=table.location, folder=table.folder) for name, value in properties.items()})
    table.rewrite_all()
    for task in table.java.newScan().planFiles().iterator():
        path = task.file().location()
        name = path.rsplit("/", 1)[1]
        if "write.object-storage.partitioned-paths" in properties:
            # The last eight digits of the hash precede the name.
            name = name.split("-", 1)[1]
        assert path == table.java.locationProvider().newDataLocation(task.spec(), task.file().partition(), name)


@pytest.mark.parametrize(
    "name, value",
    [
        ("write.location-provider.impl", "com.example.Provider"),
        ("write.parquet.compression-codec", "rar"),
        ("write.parquet.row-group-size-bytes", "large"),
    ],
)
def test_a_write_property_that_cannot_be_followed_is_named(create, name, value):
    table = create()
    table.append(id_rows([1]))
    table.set({name: value})
    outcome = table.assert_unchanged_by("rewriteDataFiles", {"rewriteAll": True})
    assert outcome.reason != "Completed" and name in outcome.message


class TestChunkCopying:
    @pytest.fixture
    def table(self, create):
        """Two files that Spark wrote, each with one row group that is almost as large as the table allows."""
        table = create({"id": "long", "k": "string", "f": "double"})
        # Spark would store a column that cannot be null as required, and such pages do not fit an optional column.
        source = "SELECT nullif(id, -1) AS id FROM range(0, 4000, 1, 2)"
        table.sql(f"INSERT INTO {{t}} SELECT id, md5(string(id)), id + 0.5D FROM ({source})")
        largest = max(file["file_size_in_bytes"] for file in table.data_files())
        table.set({"write.parquet.row-group-size-bytes": largest})
        return table

    @staticmethod
    def chunks(table, name="k"):
        return {
            parquet.chunk_bytes(table.read(file["file_path"]), chunk)
            for file in table.data_files()
            for chunk in chunks_of(table, file, name)
        }

    @staticmethod
    def rewrite(table, **task):
        before = comparable(readers.with_java(table))
        assert table.succeed("rewriteDataFiles", {"rewriteAll": True} | task).result["addedFiles"] == 1
        assert comparable(readers.with_java(table)) == before
        metrics.check_file(table, only_file(table))
        return before

    def test_large_row_groups_are_copied_byte_for_byte(self, table):
        before = {name: self.chunks(table, name) for name in ("id", "k", "f")}
        rows = self.rewrite(table)
        assert {name: self.chunks(table, name) for name in before} == before and len(before["k"]) == 2
        for reader in readers.ALL:
            assert comparable(reader(table)) == rows
        path = local(only_file(table)["file_path"])
        assert table.spark.read.parquet(str(path)).where("id = 3999").count() == 1, "The page indexes must be moved."

    def test_small_row_groups_are_merged(self, table):
        table.set({"write.parquet.row-group-size-bytes": 128 << 20})
        self.rewrite(table)
        assert len(only_file(table)["split_offsets"]) == 1

    def test_only_a_row_group_without_deleted_rows_is_copied(self, table):
        before = self.chunks(table)
        table.set({"write.delete.mode": "merge-on-read"})
        table.sql("DELETE FROM {t} WHERE id = 5")
        self.rewrite(table)
        assert len(self.chunks(table) & before) == 1

    def test_a_row_group_whose_statistics_have_nan_still_gets_exact_metrics(self, table):
        table.sql("INSERT OVERWRITE {t} SELECT id, k, if(id = 7, double('NaN'), f) FROM {t}")
        self.rewrite(table)

    def test_content_verification_decodes_every_row_group(self, table):
        before = self.chunks(table)
        self.rewrite(table, verify="Content")
        assert not self.chunks(table) & before

    @pytest.mark.parametrize("change", ["codec", "column", "sort"])
    def test_nothing_is_copied_into_a_file_that_must_differ(self, table, change):
        before = self.chunks(table)
        if change == "codec":
            table.set({"write.parquet.compression-codec": "gzip"})
        if change == "column":
            table.drop_column("k")
            table.add_column("k", "string")
        self.rewrite(table, **{"sortBy": ["k"]} if change == "sort" else {})
        assert not self.chunks(table) & before
