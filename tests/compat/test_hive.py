"""Tests what only a Hive Metastore has: locks, the expected-parameter check, and entries for Delta tables."""

import time

import pytest
from hive_metastore.ttypes import (
    GetTableRequest,
    LockComponent,
    LockLevel,
    LockRequest,
    LockState,
    LockType,
    ShowLocksRequest,
    UnlockRequest,
)

from compat.sites import ZERO_AGE, HiveCatalog, Site, disconnect_after_commit, on
from support.delta import Delta
from support.faults import Faults


def locks_on(site):
    with site.catalog.server.client() as thrift:
        return thrift.show_locks(ShowLocksRequest(dbname=site.namespace, tablename="t")).locks


@pytest.mark.hive4
def test_a_commit_under_a_lock_succeeds_on_derby(hive4_on_derby, tmp_path):
    """Hive 4.0.1 checks the expected parameter with a SQL comparison of two CLOBs, which Derby rejects."""
    site = Site(HiveCatalog(hive4_on_derby, locks=True), tmp_path)
    site.fill(commits=2)

    assert site.run("rewriteManifests")["rewrittenManifests"] == 2

    site.append(2)
    assert site.ids() == [0, 1, 2]


@on("hive3", "hive4")
def test_the_commit_is_made_under_a_lock_that_is_then_released(site):
    site.fill(commits=2)
    faults = Faults()
    held = []

    def record_locks(deliver):
        held.extend((lock.type, lock.state) for lock in locks_on(site))
        deliver()

    faults.script = [record_locks]
    with site.catalog.spec_with_faults(faults) as spec:
        site.run("rewriteManifests", spec=spec)

    assert held == [(LockType.EXCLUSIVE, LockState.ACQUIRED)]
    assert locks_on(site) == []


@on("hive3", "hive4")
def test_nothing_is_committed_while_another_writer_holds_the_lock(site):
    site.fill(commits=2)
    site.table().transaction().set_properties({"commit.retry.num-retries": "0"}).commit_transaction()
    before = site.table().metadata_location
    table = LockComponent(LockType.EXCLUSIVE, LockLevel.TABLE, site.namespace, "t", isTransactional=True)

    with site.catalog.server.client() as thrift:
        lock = thrift.lock(LockRequest([table], user="writer", hostname="localhost"))
        blocked = site.attempt("rewriteManifests")
        assert [held.lockid for held in locks_on(site)] == [lock.lockid]
        thrift.unlock(UnlockRequest(lock.lockid))

    assert blocked.committed == "False", blocked.message
    assert site.table().metadata_location == before
    assert site.run("rewriteManifests")["rewrittenManifests"] == 2


@on("hive3", "hive4")
def test_a_lock_that_a_disconnected_worker_left_is_released(site):
    site.fill(commits=2)
    site.retry_quickly()
    faults = disconnect_after_commit()

    with site.catalog.spec_with_faults(faults) as spec:
        assert site.attempt("rewriteManifests", spec=spec).reason == "CommitStateUnknown"
        (lock,) = locks_on(site)
        # If a commit has not landed, the release depends on this time being in milliseconds since 1970.
        assert lock.lastheartbeat / 1000 == pytest.approx(time.time(), abs=24 * 3600)
        faults.checks_fail = False

        site.run("resolveCommits", spec=spec)

    assert locks_on(site) == []
    site.append(2)
    assert site.ids() == [0, 1, 2]


@on("hive3-unlocked")
def test_hive_3_ignores_the_expected_parameter(site):
    """This is why the manual requires locks on Hive 3: without them, a concurrent writer's commit is overwritten."""
    site.fill(commits=2)
    faults = Faults()

    def write_first(deliver):
        site.append(2)
        deliver()

    faults.script = [write_first]
    with site.catalog.spec_with_faults(faults) as spec:
        site.run("rewriteManifests", spec=spec)

    assert site.ids() == [0, 1]


@on("hive3", "hive4")
def test_a_delta_table_is_found_by_its_name_and_maintained(site):
    delta = Delta(site.folder / "delta").write(0).write(1).write(2)
    orphan = delta.put_file("orphan.parquet")
    site.create()
    with site.catalog.server.client() as thrift:
        entry = thrift.get_table_req(GetTableRequest(site.namespace, "t")).table
        entry.tableName = "d"
        entry.id = None
        entry.parameters = {"spark.sql.sources.provider": "delta", "EXTERNAL": "TRUE"}
        entry.sd.location = f"{site.warehouse}/d-__PLACEHOLDER__"
        entry.sd.serdeInfo.parameters = {"path": f"file:{delta.root}"}
        thrift.create_table(entry)
    site.identifier = f"{site.namespace}.d"

    def run(kind, task=None):
        outcome = site.attempt(kind, task, format="Delta")
        assert outcome.reason == "Completed", outcome.message
        assert delta.ids() == [0, 1, 2]
        return outcome.result

    assert run("enableRowTracking")["backfilledFiles"] == 3
    assert run("rewriteDataFiles", {"minInputFiles": 2})["rewrittenFiles"] == 3
    run("checkpointLog")
    assert run("deleteOrphanFiles", ZERO_AGE)["deletedFiles"] == 4
    assert orphan not in delta.files()
    assert run("verifyTable")["checkedFiles"] == 1
