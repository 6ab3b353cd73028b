"""Copies every fixture table with both copy tasks, to a longer and to a shorter prefix.

The source is moved away before the copies are read.
"""

import shutil
import tempfile
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

from support import copies, fixtures, product, servers
from support.fixtures import EXPECTED, ROOT, digest

VARIANTS = [(task, length) for task in ("copyTable", "rewriteTablePath") for length in ("longer", "shorter")]
READABLE = [name for name in EXPECTED if name != "v2_mor_orc"]
# These fields depend on file paths or on their lengths, so a copy changes them.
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


def predates_format_upgrade(table, snapshot):
    """Returns whether the snapshot has no sequence number. DuckDB cannot read such a snapshot in the source either."""
    return table.format_version > 1 and table.snapshot_by_id(snapshot).sequence_number == 0


@pytest.fixture(scope="module")
def copied():
    """Yields the root and the outcomes of each variant, and the folder that the source was moved to."""
    folder = Path(tempfile.mkdtemp(dir="/tmp", prefix=""))
    roots = {
        variant: folder / (str(n) if variant[1] == "shorter" else f"{n}-long" * 20)
        for n, variant in enumerate(VARIANTS)
    }
    assert all((len(str(root)) < len(str(ROOT))) == (variant[1] == "shorter") for variant, root in roots.items())
    with fixtures.unpacked():
        for root in roots.values():
            root.mkdir()
        outcomes = {
            variant: {name: run(variant[0], name, root) for name in EXPECTED} for variant, root in roots.items()
        }
        shutil.move(ROOT, folder / "away")
        yield roots, outcomes, folder / "away"
    shutil.rmtree(folder)


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
@pytest.mark.parametrize("name", READABLE)
def test_every_reader_finds_the_same_rows(name, variant, copied, spark):
    expected = EXPECTED[name]
    root = copied[0][variant]
    outcome = copied[1][variant][name]
    assert outcome.reason == "Completed", outcome.message
    assert outcome.committed == ("True" if variant[0] == "copyTable" else None)
    referenced = {path.replace(str(root), str(ROOT)) for path in copies.audit(outcome.metadata, str(root))}
    assert referenced == {path for path in expected["reachable"] if ".metadata.json" not in path}

    servers.add_catalog(spark, "dr", {"type": "jdbc", "uri": f"jdbc:sqlite:{root}/dr.db", "warehouse": str(root)})
    if variant[0] == "rewriteTablePath":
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
        if "duckdb" in expected["also_read_by"] and not predates_format_upgrade(table, int(id)):
            scan = duck.sql(f"FROM iceberg_scan('{outcome.metadata}', snapshot_from_id={id})")
            assert digest(scan.to_arrow_table().to_pylist()) == rows


@pytest.mark.parametrize("name", READABLE)
def test_a_copy_changes_only_paths_and_the_fields_that_depend_on_them(name, copied):
    """Sequence numbers, row lineage, the order of entries and the Avro header must all be unchanged."""
    root = str(copied[0][VARIANTS[0]])
    moved_source = str(copied[2])

    def underived(record):
        derived = DERIVED | (DERIVED_IN_DELETES if "file_path" in record and record.get("content") == 1 else set())
        return {k: underived(v) if k == "data_file" else v for k, v in record.items() if k not in derived}

    for path in copies.audit(copied[1][VARIANTS[0]][name].metadata, root):
        new = Path(path).read_bytes()
        old = Path(path.replace(root, moved_source)).read_bytes()
        if path.endswith(".avro") and "/data/" not in path:
            assert new[: new.index(new[-16:])] == old[: old.index(old[-16:])]
            assert [*map(underived, copies.records(new))] == [*map(underived, copies.records(old))]
        elif "deletes" not in path:
            assert new == old


@pytest.mark.parametrize("variant", VARIANTS, ids="-".join)
def test_orc_position_deletes_are_refused_before_anything_is_written(variant, copied):
    outcome = copied[1][variant]["v2_mor_orc"]
    assert outcome.reason == "UnsupportedTable" and "ORC" in outcome.message
    assert not (copied[0][variant] / "warehouse/db/v2_mor_orc").exists()
    assert not list(copied[2].glob("warehouse/db/v2_mor_orc/metadata/copy-table-staging-*"))
