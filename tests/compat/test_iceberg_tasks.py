"""Runs every task for Iceberg tables on every site. The site's own client or engine judges the rows."""

import json
import sqlite3
from contextlib import closing

import yaml

from compat.sites import SITES, ZERO_AGE, disconnect_after_commit, on
from support import copies, product, tables
from support.faults import Faults
from support.tables import Lake, local, put_file

everywhere = on(*SITES)
# Unity Catalog has no call that registers a table. test_unity.py checks how a copy to it is refused.
where_tables_can_be_registered = on(*(name for name in SITES if name != "unity"))


@everywhere
def test_compaction_and_expiry_keep_the_rows_and_the_table_stays_writable(site):
    site.fill()

    assert site.run("rewriteManifests")["rewrittenManifests"] == 3
    assert site.ids() == [0, 1, 2]
    assert site.run("rewriteDataFiles", {"minInputFiles": 2})["rewrittenFiles"] == 3
    assert site.ids() == [0, 1, 2]
    site.append(3)
    assert site.run("expireSnapshots", ZERO_AGE | {"keepWriterMarkersFor": "0s"})["expiredSnapshots"] >= 5

    assert len(site.table().snapshots()) == 1
    assert len(site.files("data")) == 2
    site.append(4)
    assert site.ids() == [0, 1, 2, 3, 4]


@everywhere
def test_an_orphan_is_deleted_and_restored(site):
    site.fill(commits=2)
    live = site.files()
    orphan = put_file(local(site.location) / "data/orphan.parquet")

    cleaned = site.run("deleteOrphanFiles", ZERO_AGE)

    assert site.files() == live
    assert site.ids() == [0, 1]
    assert site.run("restoreFiles", {"trashLocation": cleaned["trashLocation"]})["restoredFiles"] == 1
    assert site.files() == live | {orphan}


@everywhere
def test_verification_finds_a_missing_file(site):
    site.fill(commits=1)
    assert site.run("verifyTable")["missingFiles"] == 0
    (file,) = site.files("data")
    local(file).unlink()

    outcome = site.attempt("verifyTable")

    assert outcome.reason == "VerificationFailed"
    assert local(file).name in outcome.message


@everywhere
def test_the_inventory_counts_the_rows_and_files(site):
    site.fill(commits=2)
    database = site.folder / "inventory.db"

    site.run(
        "updateInventory", {"level": "RowGroup"}, site.catalog.spec | {"inventory": {"uri": f"sqlite://{database}"}}
    )

    with closing(sqlite3.connect(database)) as inventory:
        recorded = inventory.execute("SELECT workspace, table_name, row_count, file_count FROM tables").fetchall()
    assert recorded == [(site.namespace, "t", len(site.ids()), 2)]


@everywhere
def test_discovery_finds_the_table(site):
    site.fill(commits=1)
    spec = site.catalog.spec | {"discovery": {"include": [f"{site.namespace}.*"]}}
    manifests = yaml.safe_dump_all(product.catalog_with_secret("lake", spec, site.catalog.secrets, "keys"))

    done = product.lakewarden("status", "-f", "-", "-o", "json", stdin=manifests)

    assert done.returncode == 0, done.stderr
    (found,) = json.loads(done.stdout)["items"]
    assert found["spec"]["identifier"] == site.identifier
    assert product.condition(found, "Ready")["status"] == "True", found


@everywhere
def test_a_table_with_rewritten_paths_is_readable_without_its_source(site):
    site.fill(commits=2)
    target = Lake(site.folder)

    staged = site.attempt("rewriteTablePath", {"prefixes": copies.prefix_pairs((site.warehouse, target.warehouse))})

    assert staged.reason == "Completed", staged.message
    copies.copy_listed(staged)
    local(site.warehouse).rename(site.folder / "lost")
    metadata_location = f"{target.warehouse}/db/t/metadata/{staged.result['latestVersion']}"
    assert tables.ids(target.catalog.register_table("db.t", metadata_location)) == [0, 1]


@everywhere
def test_a_table_is_copied_out_of_the_catalog(site):
    site.fill(commits=2)
    target = Lake(site.folder)
    task = {"prefixes": copies.prefix_pairs((site.warehouse, target.warehouse))}
    task |= {"targetCatalogRef": {"name": "dr"}, "targetIdentifier": "db.t"}

    outcome = site.attempt("copyTable", task, target=(target.spec, {}))

    assert outcome.reason == "Completed", outcome.message
    local(site.warehouse).rename(site.folder / "lost")
    assert tables.ids(target.catalog.load_table("db.t")) == [0, 1]


@where_tables_can_be_registered
def test_a_replica_is_copied_into_the_catalog_updated_and_promoted(site):
    source = Lake(site.folder)
    table = source.create()
    first = site.copy_from(source)
    assert first.reason == "Completed", first.message
    assert site.ids() == [0, 1]

    tables.append(table, 2)
    source.expire()
    second = site.copy_from(source)
    assert second.reason == "Completed", second.message
    assert len(site.table().snapshots()) == 1

    local(source.warehouse).rename(site.folder / "lost")
    site.run("promoteReplica")
    site.append(3)
    assert site.ids() == [0, 1, 2, 3]


@everywhere
def test_a_commit_whose_response_is_lost_is_resolved(site):
    site.fill(commits=2)
    site.retry_quickly()
    faults = disconnect_after_commit()

    with site.catalog.spec_with_faults(faults) as spec:
        assert site.attempt("rewriteManifests", spec=spec).reason == "CommitStateUnknown"
        faults.checks_fail = False

        assert site.run("resolveCommits", spec=spec)["succeeded"] == 1

        site.run("deleteOrphanFiles", ZERO_AGE, spec)
    assert site.table().current_snapshot().summary.operation.value == "replace"
    assert site.ids() == [0, 1]


# A writer cannot commit while Lakewarden holds the Hive lock, and Hive 3 has no other protection. See test_hive.py.
@on("hive4-unlocked", "rest", "unity", "flink", "trino")
def test_a_writer_that_commits_first_keeps_its_rows(site):
    site.fill(commits=2)
    site.retry_quickly()
    faults = Faults()

    def write_first(deliver):
        site.append(2)
        deliver()

    faults.script = [write_first]
    with site.catalog.spec_with_faults(faults) as spec:
        assert site.run("rewriteDataFiles", {"minInputFiles": 2}, spec)["commits"] == 1

    assert faults.commits == 2
    assert site.ids() == [0, 1, 2]
