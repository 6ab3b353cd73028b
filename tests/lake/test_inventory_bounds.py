"""The inventory holds values from a table's rows only where both the task and the table allow it."""

import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake

from support.inventory import KINDS, Postgres, Sqlite

PEOPLE = pyarrow.table({"ssn": ["078-05-1120"], "e mail": ["al@example.com"], "home": [{"city": "Ulm", "zip": 89}]})
ALL = {"ssn", "e mail", "home.city", "home.zip"}
WITH_BOUNDS = {"level": "RowGroup", "columnBounds": True}
METRICS = "write.metadata.metrics"


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "inventory.db")


def with_bounds(inventory):
    """Returns the columns that have a lower or upper bound in any unit."""
    found = [unit["columns_statistics"] or {} for kind in KINDS for unit in inventory.units(kind)]
    return {name for columns in found for name, known in columns.items() if known.keys() & {"min", "max"}}


@pytest.mark.parametrize("level", ["File", "RowGroup"])
@pytest.mark.parametrize("format", ["Iceberg", "Delta"])
def test_by_default_the_inventory_holds_counts_but_no_values(lake, delta, sqlite, format, level):
    if format == "Iceberg":
        lake.catalog.create_table("db.t", PEOPLE.schema).append(PEOPLE)
        sqlite.update(lake.spec, task={"level": level})
    else:
        write_deltalake(delta.root, PEOPLE)
        sqlite.update(delta.spec, "t", {"level": level}, format="Delta")
    (table,) = sqlite.units("tables")
    assert table["columns_statistics"]["ssn"]["null_count"] == 0
    assert not with_bounds(sqlite) and b"078-05-1120" not in sqlite.file.read_bytes()


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({f"{METRICS}.column.e mail": "none"}, ALL - {"e mail"}),
        ({f"{METRICS}.column.home": "Counts", f"{METRICS}.column.home.zip": "full"}, ALL - {"home.city"}),
        ({f"{METRICS}.default": "counts", f"{METRICS}.column.ssn": "truncate(4)"}, {"ssn"}),
        ({f"{METRICS}.max-inferred-column-defaults": "2"}, {"ssn", "e mail"}),
    ],
)
def test_iceberg_columns_lose_their_bounds_when_their_metrics_are_turned_off(lake, sqlite, properties, expected):
    table = lake.catalog.create_table("db.t", PEOPLE.schema)
    table.append(PEOPLE)
    sqlite.update(lake.spec, task=WITH_BOUNDS)
    assert with_bounds(sqlite) == ALL
    table.transaction().set_properties(properties).commit_transaction()
    sqlite.update(lake.spec, task=WITH_BOUNDS)
    assert with_bounds(sqlite) == expected


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ({"delta.dataSkippingNumIndexedCols": "0"}, set()),
        ({"delta.dataSkippingNumIndexedCols": "3"}, ALL - {"home.zip"}),
        ({"delta.dataSkippingNumIndexedCols": "-1"}, ALL),
        ({"delta.dataSkippingStatsColumns": "`E Mail`, home", "delta.dataSkippingNumIndexedCols": "1"}, ALL - {"ssn"}),
    ],
)
def test_delta_columns_lose_their_bounds_when_their_statistics_are_turned_off(delta, sqlite, properties, expected):
    write_deltalake(delta.root, PEOPLE)
    sqlite.update(delta.spec, "t", WITH_BOUNDS, format="Delta")
    assert with_bounds(sqlite) == ALL
    DeltaTable(delta.root).alter.set_table_properties(properties)
    sqlite.update(delta.spec, "t", WITH_BOUNDS, format="Delta")
    assert with_bounds(sqlite) == expected


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_next_update_removes_the_bounds_of_an_unchanged_table(lake, request, database):
    given = request.getfixturevalue(database)
    inventory = given if database == "sqlite" else Postgres(given)
    lake.catalog.create_table("db.t", PEOPLE.schema).append(PEOPLE)
    inventory.update(lake.spec, task=WITH_BOUNDS)
    assert with_bounds(inventory) == ALL
    inventory.update(lake.spec, task={"level": "RowGroup"})
    assert not with_bounds(inventory) and len(inventory.units("row_groups")) == 1
    assert database == "postgres" or b"078-05-1120" not in inventory.file.read_bytes()
