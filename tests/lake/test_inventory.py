"""Runs updateInventory and `lakewarden inventory` on SQLite and PostgreSQL."""

import json
import os
import pty
import re
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow
import pyarrow.parquet
import pytest
from deltalake import write_deltalake

from support import product, servers, tables
from support.inventory import Postgres, Sqlite

NOTHING = {"overwrittenUnits": 0, "deletedUnits": 0}
ROW_GROUPS = {"level": "RowGroup"}
BOUNDS = {"columnBounds": True}


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "not/yet/inventory.db")


@pytest.fixture(params=["sqlite", "postgres"])
def inventory(request):
    given = request.getfixturevalue(request.param)
    return given if request.param == "sqlite" else Postgres(given)


def rows(*regions, id=1):
    return pyarrow.table({"id": [id] * len(regions), "region": pyarrow.array(regions, pyarrow.string())})


def by_region(lake, *regions, name="t"):
    table = lake.catalog.create_table(f"db.{name}", rows("x").schema)
    table.update_spec().add_identity("region").commit()
    table.append(rows(*regions))
    return table


def paths(inventory):
    return sorted(file["path"] for file in inventory.units("files"))


def test_only_what_has_changed_is_written(lake, inventory, tmp_path):
    table = by_region(lake, "eu", "us", "asia")
    assert inventory.update(lake.spec, "db.t", None, "--dry-run").result == {"overwrittenUnits": 10, "deletedUnits": 0}
    assert "there is no inventory" in inventory.command("list").stderr
    assert inventory.update(lake.spec).result == {"overwrittenUnits": 10, "deletedUnits": 0}

    def marked():
        return [unit["metadata_key"] for kind in ("tables", "files") for unit in inventory.units(kind) if unit[mark]]

    mark = "additional_metadata"
    for kind in "tables", "files":
        inventory.sql(f"UPDATE {kind} SET {mark} = 'untouched'")
    table.transaction().set_properties(comment="no part of the inventory").commit_transaction()
    assert inventory.update(lake.spec).result == NOTHING
    assert marked() == ["GENERAL_INFO", "region=asia", "region=eu", "region=us"]

    table.append(rows("eu", id=7))
    table.delete("region = 'us'")
    assert inventory.update(lake.spec).result == {"overwrittenUnits": 5, "deletedUnits": 3}
    assert marked() == ["region=asia"]
    assert paths(inventory) == sorted(tables.data_files(table))

    inventory.sql(f"UPDATE files SET {mark} = NULL")
    fresh = Sqlite(tmp_path / "fresh.db")
    fresh.update(lake.spec)
    assert inventory.everything() == fresh.everything()

    lake.expire()
    assert inventory.update(lake.spec).result == NOTHING
    table.refresh().append(rows("us"))
    assert inventory.update(lake.spec).result == {"overwrittenUnits": 4, "deletedUnits": 0}


def test_deleted_units_are_written_again_and_the_level_can_change(lake, sqlite):
    by_region(lake, "eu", "us")
    sqlite.update(lake.spec)
    at_first = sqlite.everything()
    sqlite.sql("DELETE FROM files WHERE metadata_key = 'region=eu'")
    assert sqlite.update(lake.spec).result == {"overwrittenUnits": 4, "deletedUnits": 0}
    assert sqlite.update(lake.spec, task=ROW_GROUPS).result == {"overwrittenUnits": 9, "deletedUnits": 0}
    assert len(sqlite.units("row_groups")) == 2 and sqlite.update(lake.spec, task=ROW_GROUPS).result == NOTHING
    sqlite.update(lake.spec)
    assert sqlite.everything() == at_first


def test_footers_are_read_only_in_changed_segments_and_nothing_is_written_to_the_lake(s3_lake, s3_proxy, sqlite):
    table = by_region(s3_lake, "eu", "us")
    keys = s3_lake.s3.keys_allowing("s3:GetObject")
    s3_lake.use_proxy(s3_proxy)

    def reads(suffix):
        s3_proxy.requests.clear()
        assert sqlite.update(s3_lake.spec, task=ROW_GROUPS, secrets=keys).reason == "Completed"
        return {request.path for request in s3_proxy.requests if request.path.endswith(suffix)}

    assert len(reads(".parquet")) == 2 and reads((".avro", ".parquet")) == set()
    table.append(rows("asia"))
    (footer,) = reads(".parquet")
    assert "asia" in footer


def test_a_failure_leaves_the_old_state(lake, inventory):
    table = by_region(lake, "eu", "us")
    inventory.update(lake.spec, task=ROW_GROUPS)
    before = inventory.everything()
    table.append(rows("eu", "asia"))

    # This failure occurs after the old units are deleted and the new files are inserted.
    if isinstance(inventory, Sqlite):
        inventory.sql("CREATE TRIGGER refuse BEFORE INSERT ON row_groups BEGIN SELECT RAISE(ABORT, 'refuse'); END")
    else:
        inventory.sql("ALTER TABLE row_groups ADD CONSTRAINT refuse CHECK (FALSE) NOT VALID")
    outcome = inventory.update(lake.spec, task=ROW_GROUPS)
    assert outcome.reason == "WriteFailed" and "refuse" in outcome.message

    for file in tables.data_files(table)[0], tables.manifests_of(table)[0]:
        content = tables.local(file).read_bytes()
        tables.local(file).write_bytes(content[:-20] + bytes(20))
        outcome = inventory.update(lake.spec, task=ROW_GROUPS)
        assert outcome.reason == "ReadFailed" and tables.local(file).name in outcome.message
    assert inventory.everything() == before


def test_a_slow_run_does_not_overwrite_a_newer_snapshot(s3_lake, s3_proxy, inventory):
    table = by_region(s3_lake, "eu")
    direct = dict(s3_lake.spec)
    keys = s3_lake.s3.keys
    arrived, release = s3_lake.use_proxy(s3_proxy).hold(lambda request: request.path.endswith(".avro"))
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(inventory.update, s3_lake.spec, secrets=keys)
        assert arrived.wait(60)
        table.append(rows("us"))
        assert inventory.update(direct, secrets=keys).result["overwrittenUnits"] == 7
        release.set()
        assert slow.result().result == NOTHING
    assert paths(inventory) == sorted(tables.data_files(table))


def test_concurrent_updates_of_several_tables_succeed_in_a_new_database(lake, inventory):
    names = [f"t{number}" for number in range(4)]
    for name in names:
        lake.create(name, commits=1)
    with ThreadPoolExecutor(8) as pool:
        outcomes = list(pool.map(lambda name: inventory.update(lake.spec, f"db.{name}"), names * 2))
    assert sorted(outcome.result["overwrittenUnits"] for outcome in outcomes) == [0] * 4 + [3] * 4
    assert sorted(file["table_name"] for file in inventory.sql("SELECT * FROM files")) == names


def test_unusual_partition_values_remain_distinct_and_a_file_may_be_listed_twice(s3_lake, inventory):
    table = by_region(s3_lake, None, "null", "%6Eull", "", "a/b=c", "'; DROP TABLE files; --", "\0")
    noise = "".join(uuid.uuid4().hex for _ in range(200))
    # These values are too long for a directory name, so the files are added to the manifest directly.
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for region in noise + "a", noise + "b", noise + "b":
            file = next(iter(table.scan().plan_files())).file
            file.partition[0] = region
            append.append_data_file(file)
    assert inventory.update(s3_lake.spec, secrets=s3_lake.s3.keys).reason == "Completed"
    found = [(one["partition_values"]["region"], one["file_count"]) for one in inventory.units("partitions")]
    listed = [task.file.partition[0] for task in table.refresh().scan().plan_files()]
    assert len(found) == 9 and dict(found) == {region: listed.count(region) for region in listed}


TYPES = {
    "flag": (pyarrow.bool_(), [False, True], [False, True]),
    "small": (pyarrow.int32(), [-9, 10], [-9, 10]),
    "id": (pyarrow.int64(), [2**53, 2**53 + 1], [2**53, 2**53 + 1]),
    "ratio": (pyarrow.float32(), [-0.5, 1.25], [-0.5, 1.25]),
    "weight": (pyarrow.float64(), [9.5, 1e30], [9.5, 1e30]),
    "price": (pyarrow.decimal128(9, 2), [Decimal("-0.05"), Decimal("12.50")], [-0.05, 12.5]),
    "name": (pyarrow.string(), ['a"b', "żó"], ['a"b', "żó"]),
    "day": (pyarrow.date32(), [date(1969, 12, 31), date(2026, 1, 2)], ["1969-12-31", "2026-01-02"]),
    "at": (
        pyarrow.timestamp("us", "UTC"),
        [datetime(2025, 1, 2, 3, tzinfo=UTC), datetime(2026, 2, 3, 4, 5, 6, 7000, UTC)],
        ["2025-01-02T03:00:00.000000Z", "2026-02-03T04:05:06.007000Z"],
    ),
    "local": (
        pyarrow.timestamp("us"),
        [datetime(2025, 1, 2), datetime(2026, 1, 2)],
        ["2025-01-02T00:00:00.000000", "2026-01-02T00:00:00.000000"],
    ),
}
ONLY_ICEBERG = {
    "clock": (pyarrow.time64("us"), [time(1), time(23, 59)], ["01:00:00.000000", "23:59:00.000000"]),
    "blob": (pyarrow.binary(), [b"\x00", b"\xfe\x01"], ["00", "fe01"]),
}


def typed_rows(types):
    """Returns three rows: the lowest values, the highest values, and nulls."""
    return pyarrow.table({name: pyarrow.array([*values, None], kind) for name, (kind, values, _) in types.items()})


def check_statistics(inventory, types):
    expected = {name: [*bounds, 1] for name, (_, _, bounds) in types.items()}

    def figures(unit):
        known = unit["columns_statistics"]
        return {name: [known[name].get(figure) for figure in ("min", "max", "null_count")] for name in known}

    (table,) = inventory.units("tables")
    assert figures(table) == expected and table["interesting_columns"] == sorted(expected)
    for kind in "files", "row_groups":
        found = [figures(unit) for unit in inventory.units(kind)]
        for side in 0, 1:
            assert {name: [bounds[side]] * 2 + [0] for name, bounds in expected.items()} in found, (kind, found)


def test_iceberg_statistics_and_partitions_of_every_type_are_recorded(lake, sqlite):
    types = TYPES | ONLY_ICEBERG
    data = typed_rows(types)
    table = lake.catalog.create_table("db.t", data.schema)
    for row in range(3):
        table.append(data.slice(row, 1))
    table.update_schema().rename_column("name", "title").commit()
    sqlite.update(lake.spec, task=ROW_GROUPS | BOUNDS)
    check_statistics(sqlite, {"title" if name == "name" else name: facts for name, facts in types.items()})

    table = lake.catalog.create_table("db.parts", data.schema)
    table.append(data.slice(0, 1))
    with table.update_spec() as spec:
        for name in types:
            spec.add_identity(name)
    table.append(data.slice(1, 2))
    sqlite.update(lake.spec, "db.parts")
    found = [file["partition_values"] for file in sqlite.units("files", "parts")]
    assert found == [None, dict.fromkeys(types), {name: bounds[1] for name, (_, _, bounds) in types.items()}]


def test_sparks_transforms_nested_columns_and_deletion_vectors_are_recorded(spark, sqlite, tmp_path):
    catalog = servers.add_catalog(spark, servers.unique("c"), {"type": "hadoop", "warehouse": str(tmp_path)})
    # A manifest's schema names the second decimal's type only by reference.
    spark.sql(
        f"""CREATE TABLE {catalog}.db.t USING iceberg
        PARTITIONED BY (years(a), months(b), days(c), hours(d), bucket(4, id), e, f, truncate(2, name))
        AS SELECT id, 'abc' name, at a, at b, at c, at d, 1.50 e, -2.25 f, named_struct('inner', 5) nest
        FROM VALUES (34, TIMESTAMP '2026-02-03 04:05:06') v(id, at)"""
    )
    sqlite.update({"filesystem": {"warehouse": str(tmp_path)}}, task=BOUNDS)
    ((path,),) = spark.sql(f"SELECT file_path FROM {catalog}.db.t.files").collect()
    (partition,) = sqlite.units("partitions")
    assert os.path.dirname(path) == f"{tmp_path}/db/t/data/{partition['metadata_identifier']}"
    assert (partition["metadata_key"], partition["column"]) == ("a_year=2026", "name_trunc")
    assert partition["columns_statistics"]["nest.inner"].items() >= {"min": 5, "max": 5, "value_count": 1}.items()

    session = servers.delta_session(spark)
    root = tmp_path / "mapped"
    properties = "'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = 'true'"
    session.sql(
        f"""CREATE TABLE delta.`{root}` USING delta PARTITIONED BY (part) TBLPROPERTIES ({properties})
        AS SELECT id, named_struct('a b', id + 10) nest, 7 part FROM range(0, 5, 1, 1)"""
    )
    session.sql(f"DELETE FROM delta.`{root}` WHERE id IN (1, 2)")
    sqlite.update({"filesystem": {"warehouse": str(tmp_path)}}, root, ROW_GROUPS | BOUNDS, format="Delta")
    (file,) = sqlite.units("files", "mapped")
    (group,) = sqlite.units("row_groups", "mapped")
    assert (file["row_count"], file["deleted_row_count"], file["partition_values"]) == (5, 2, {"part": 7})
    for unit in file, group:
        assert [unit["columns_statistics"][name]["max"] for name in ("id", "nest.a b")] == [4, 14]


def test_delta_statistics_of_every_type_are_recorded_before_and_after_a_checkpoint(delta, sqlite):
    for row in range(3):
        write_deltalake(delta.root, typed_rows(TYPES).slice(row, 1), mode="append")
    sqlite.update(delta.spec, "t", ROW_GROUPS | BOUNDS, format="Delta")
    check_statistics(sqlite, TYPES)
    delta.open().create_checkpoint()
    delta.open().alter.set_table_description("no file changes")
    assert sqlite.update(delta.spec, "t", ROW_GROUPS | BOUNDS, format="Delta").result["overwrittenUnits"] == 1
    check_statistics(sqlite, TYPES)


def test_a_total_is_null_unless_every_file_has_statistics(delta, sqlite):
    delta.write(1)
    pyarrow.parquet.write_table(pyarrow.table({"id": range(10, 15)}), f"{delta.root}/bare.parquet", row_group_size=2)
    add = {"path": "bare.parquet", "size": os.path.getsize(f"{delta.root}/bare.parquet"), "partitionValues": {}}
    assert delta.try_commit(1, [{"add": add | {"modificationTime": 1, "dataChange": True}}])
    sqlite.update(delta.spec, "t", ROW_GROUPS | BOUNDS, format="Delta")
    (table,) = sqlite.units("tables")
    assert (table["file_count"], table["row_count"], table["columns_statistics"]) == (2, None, None)
    groups = [group for group in sqlite.units("row_groups") if group["path"].endswith("bare.parquet")]
    assert [(one["row_count"], one["columns_statistics"]["id"]["min"]) for one in groups] == [(2, 10), (2, 12), (1, 14)]


def test_database_errors_are_reported_without_the_password(lake, postgres, tmp_path):
    lake.create()
    outcome = product.run_task(lake.spec, "db.t", kind="updateInventory")
    assert outcome.reason == "InvalidSpec" and "spec.inventory.uri" in outcome.message

    inventory = Postgres(postgres)
    outcome = inventory.update(lake.spec, secrets={"inventory.password": "not-the-password"})
    assert outcome.reason == "AccessDenied" and "not-the-password" not in outcome.output
    inventory.sql("CREATE TABLE files (theirs TEXT)")
    assert "no other application" in inventory.update(lake.spec).message
    assert inventory.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [{"tablename": "files"}]

    outcome = Sqlite(tables.put_file(tmp_path / "notes.txt", b"no database" * 100)).update(lake.spec)
    assert outcome.reason == "ReadFailed" and "notes.txt" in outcome.message

    inventory.spec = {"uri": "mysql://lake:hunter2@127.0.0.1/lake"}
    done = product.lakewarden("validate", "-f", "-", stdin=inventory.manifests(lake.spec, "db.t"))
    assert done.returncode == 2 and "spec.inventory.uri" in done.stderr and "hunter2" not in done.stderr


def test_an_inventory_inside_a_table_is_not_an_orphan(lake):
    inventory = Sqlite(tables.local(lake.create().location()) / "inventory.db")
    inventory.update(lake.spec)
    outcome = lake.clean(catalog={"inventory": inventory.spec})
    assert (outcome.reason, outcome.deleted) == ("Completed", set())


def populate(lake, inventory):
    """Records two tables in the inventory: one with three small files, and one with a single large file."""
    by_region(lake, "eu", "us", name="many").append(rows("eu", id=5))
    tables.append(lake.create("large", commits=0), *range(0, 5000**4, 5000**3))
    for name in "many", "large":
        inventory.update(lake.spec, f"db.{name}", ROW_GROUPS)


def test_the_summary_list_delete_and_purge_commands_work(lake, inventory):
    populate(lake, inventory)

    def output_of(*arguments):
        done = inventory.command(*arguments, "-o", "json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    summary = output_of("summary", "--small-bytes", "10000")
    assert [table["table_name"] for table in summary["by_size"]] == ["large", "many"]
    assert [(table["table_name"], table["small_file_count"]) for table in summary["by_small_files"]] == [("many", 3)]
    assert re.findall(r"db\.\w+", inventory.command("summary", "--top", "1").stdout) == ["db.large", "db.many"]

    for kind in "tables", "segments", "partitions", "files", "row_groups":
        assert output_of("list", "--type", kind, "--table", "db.many")["items"] == inventory.units(kind, "many")
        assert len(inventory.command("list", "--type", kind, "--limit", "1").stdout.splitlines()) == 2
    filters = "--where", "size_bytes < 10000", "--where", "metadata_key=region=eu", "--where", "path is not null"
    assert len(output_of("list", "--type", "files", *filters)["items"]) == 2
    assert output_of("list", "--where", "table_name=' OR ''='")["items"] == []

    before = inventory.everything()
    in_lake = tables.files(lake.folder / "warehouse")
    for arguments, remedy in [
        (["delete"], "--table"),
        (["delete", "--where", "content!=data"], "tables has no column content"),
        (["delete", "--where", "size_bytes<small"], "holds integers"),
        (["delete", "--table", "db..t"], "not a table identifier"),
        (["list", "--where", "size>1"], "size_bytes"),
        (["purge"], "--yes"),
    ]:
        done = inventory.command(*arguments)
        assert done.returncode == 2 and remedy in done.stderr, done.stderr
    assert inventory.everything() == before

    assert output_of("delete", "--type", "row_groups", "--table", "db.many") == {"deleted_units": 3}
    assert output_of("delete", "--table", "db.large") == {"deleted_units": 4}
    assert inventory.command("purge", "--yes").stdout == "Deleted 8 units.\n"
    assert not any(inventory.everything().values()) and tables.files(lake.folder / "warehouse") == in_lake


def test_purge_asks_for_confirmation(lake, inventory):
    lake.create()
    inventory.update(lake.spec)
    for answer, code, left in (b"\n", 1, 2), (b"y\n", 0, 0):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [product.BINARY, "inventory", "purge", "--uri", inventory.spec["uri"]]
        environment = os.environ | {"PGPASSWORD": servers.POSTGRES_PASSWORD}
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, env=environment, timeout=60)
        os.close(keyboard), os.close(terminal)
        assert (done.returncode, len(paths(inventory))) == (code, left) and "[y/N]" in done.stderr


def test_the_five_queries_in_the_manual_return_the_expected_rows(lake, inventory):
    populate(lake, inventory)
    inventory.sql("UPDATE tables SET last_modified_time = 86400000 WHERE table_name = 'many'")
    inventory.sql("UPDATE tables SET deleted_row_count = 1250 WHERE table_name = 'large'")
    manual = (servers.ROOT / "docs/guides/querying-the-inventory.md").read_text()
    largest, small, stale, deletes, groups = map(inventory.sql, re.findall(r"```sql\n(.*?)```", manual, re.DOTALL))

    assert [(one["table_name"], one["row_count"]) for one in largest] == [("large", 5000), ("many", 3)]
    assert [(one["partition_values"], one["small_files"]) for one in small] == [({"region": "eu"}, 2)]
    assert [one["table_name"] for one in stale] == ["many"] and stale[0]["days_behind"] > 365
    assert [(one["table_name"], one["percent_deleted"]) for one in deletes] == [("large", 25)]
    assert [(one["table_name"], one["row_groups"], one["rows_each"]) for one in groups] == [
        ("many", 3, 1),
        ("large", 1, 5000),
    ]
