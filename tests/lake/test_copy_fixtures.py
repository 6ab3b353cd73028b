"""Every test table, by both tasks, to a longer and a shorter prefix, and then read with the source gone."""

import shutil
import tempfile
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

from support import copies, fixtures, product, servers
from support.fixtures import EXPECTED, ROOT, digest

WAYS = [(task, length) for task in ("copyTable", "rewriteTablePath") for length in ("longer", "shorter")]
READABLE = [name for name in EXPECTED if name != "v2_mor_orc"]
# What follows from the paths and their lengths.
DERIVED = {"file_path", "referenced_data_file", "manifest_path", "manifest_length"}
DERIVED_IN_DELETES = {"file_size_in_bytes", "column_sizes", "split_offsets", "lower_bounds", "upper_bounds"}


def run(task, name, root):
    catalog = fixtures.CATALOGS[EXPECTED[name]["catalog"]]
    spec = {"prefixes": copies.prefix_pairs((ROOT, root))}
    if task == "rewriteTablePath":
        outcome = product.run_task(catalog, fixtures.identifier(name), spec, kind=task)
        if outcome.reason == "Completed":
            outcome.metadata = copies.copy_listed(outcome)[-1][1]
            assert outcome.metadata.endswith("/" + outcome.result["latestVersion"])
        return outcome
    spec |= {"targetCatalogRef": {"name": "dr"}, "targetIdentifier": f"db.{name}"}
    target = {"sql": {"uri": f"sqlite://{root}/dr.db", "catalogName": "dr"}}, {}
    outcome = product.run_task(catalog, fixtures.identifier(name), spec, kind=task, target=target)
    outcome.metadata = outcome.result["metadataLocation"] if outcome.reason == "Completed" else None
    return outcome


def from_before_an_upgrade(table, snapshot):
    """DuckDB fails on these in the original too, for their lack of a sequence number."""
    return table.format_version > 1 and table.snapshot_by_id(snapshot).sequence_number == 0


@pytest.fixture(scope="module")
def copied():
    """Each way's root and outcomes, and the place that the source has been moved to."""
    folder = Path(tempfile.mkdtemp(dir="/tmp", prefix=""))
    roots = {way: folder / (str(n) if way[1] == "shorter" else f"{n}-long" * 20) for n, way in enumerate(WAYS)}
    assert all((len(str(root)) < len(str(ROOT))) == (way[1] == "shorter") for way, root in roots.items())
    with fixtures.unpacked():
        for root in roots.values():
            root.mkdir()
        outcomes = {way: {name: run(way[0], name, root) for name in EXPECTED} for way, root in roots.items()}
        shutil.move(ROOT, folder / "away")
        yield roots, outcomes, folder / "away"
    shutil.rmtree(folder)


@pytest.mark.parametrize("way", WAYS, ids="-".join)
@pytest.mark.parametrize("name", READABLE)
def test_every_reader_finds_the_same_rows(name, way, copied, spark):
    expected = EXPECTED[name]
    root = copied[0][way]
    outcome = copied[1][way][name]
    assert outcome.reason == "Completed", outcome.message
    assert outcome.committed == ("True" if way[0] == "copyTable" else None)
    referenced = {path.replace(str(root), str(ROOT)) for path in copies.audit(outcome.metadata, str(root))}
    assert referenced == {path for path in expected["reachable"] if ".metadata.json" not in path}

    servers.add_catalog(spark, "dr", {"type": "jdbc", "uri": f"jdbc:sqlite:{root}/dr.db", "warehouse": str(root)})
    if way[0] == "rewriteTablePath":
        spark.sql(f"CALL dr.system.register_table('db.{name}', '{outcome.metadata}')")
    snapshots = expected["rows"]["snapshots"]
    refs = expected["rows"]["refs"]
    for version, rows in (snapshots | {f"'{ref}'": rows for ref, rows in refs.items()}).items():
        assert digest(spark.sql(f"SELECT * FROM dr.db.{name} VERSION AS OF {version}").collect()) == rows
    assert digest(spark.table(f"dr.db.{name}").collect()) == expected["rows"]["current"]

    table = StaticTable.from_metadata(outcome.metadata)
    duck = copies.connect_duckdb()
    for id, rows in [*snapshots.items(), *((table.refs()[ref].snapshot_id, rows) for ref, rows in refs.items())]:
        if "pyiceberg" in expected["also_read_by"]:
            assert digest(table.scan(snapshot_id=int(id)).to_arrow().to_pylist()) == rows
        if "duckdb" in expected["also_read_by"] and not from_before_an_upgrade(table, int(id)):
            scan = duck.sql(f"FROM iceberg_scan('{outcome.metadata}', snapshot_from_id={id})")
            assert digest(scan.to_arrow_table().to_pylist()) == rows


@pytest.mark.parametrize("name", READABLE)
def test_nothing_changes_but_paths_and_what_derives_from_them(name, copied):
    """Sequence numbers, row lineage, the order of entries and the Avro header among it."""
    root = str(copied[0][WAYS[0]])
    away = str(copied[2])

    def underived(record):
        derived = DERIVED | (DERIVED_IN_DELETES if "file_path" in record and record.get("content") == 1 else set())
        return {k: underived(v) if k == "data_file" else v for k, v in record.items() if k not in derived}

    for path in copies.audit(copied[1][WAYS[0]][name].metadata, root):
        new = Path(path).read_bytes()
        old = Path(path.replace(root, away)).read_bytes()
        if path.endswith(".avro") and "/data/" not in path:
            assert new[: new.index(new[-16:])] == old[: old.index(old[-16:])]
            assert [*map(underived, copies.records(new))] == [*map(underived, copies.records(old))]
        elif "deletes" not in path:
            assert new == old


@pytest.mark.parametrize("way", WAYS, ids="-".join)
def test_orc_position_deletes_are_refused_before_anything_is_written(way, copied):
    outcome = copied[1][way]["v2_mor_orc"]
    assert outcome.reason == "UnsupportedTable" and "ORC" in outcome.message
    assert not (copied[0][way] / "warehouse/db/v2_mor_orc").exists()
    assert not list(copied[2].glob("warehouse/db/v2_mor_orc/metadata/copy-table-staging-*"))
