"""A demoted table continues from the history that it shares with its new source, and loses no commit unasked."""

import os

import pytest
from pyiceberg.types import StringType

from support import copies, product
from support.delta import Delta
from support.tables import Lake, append, data_files, ids

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


class Site:
    """One of the two tables. The subclasses write and read it with PyIceberg or delta-rs."""

    def succeeds(self, *arguments, **settings):
        outcome = self.run(*arguments, **settings)
        assert outcome.reason == "Completed", outcome.message
        return outcome.result

    def promote(self):
        return self.succeeds("promoteReplica")

    def demote(self, *arguments, **task):
        return self.succeeds("demoteTable", task, *arguments)

    def copy(self, other, *arguments, **task):
        task |= {"prefixes": copies.prefix_pairs((self.warehouse, other.warehouse)), "targetCatalogRef": {"name": "dr"}}
        return self.run("copyTable", task, *arguments, target=(other.spec, {}))

    def copies_to(self, other, *arguments, **task):
        outcome = self.copy(other, *arguments, **task)
        assert outcome.reason == "Completed", outcome.message
        return outcome.result


class IcebergSite(Site):
    def __init__(self, folder):
        folder.mkdir()
        self.lake = Lake(folder)
        self.warehouse = self.lake.warehouse
        self.spec = self.lake.spec

    def table(self):
        return self.lake.catalog.load_table("db.t")

    def write(self, id):
        if not self.lake.catalog.table_exists("db.t"):
            self.lake.create(commits=0)
        append(self.table(), id)

    def ids(self):
        copies.audit(self.table().metadata_location, self.warehouse)
        return ids(self.table())

    def last_commit(self):
        return f"snapshot {self.table().current_snapshot().snapshot_id}"

    def forget_history(self):
        self.succeeds("expireSnapshots", NO_RETENTION)

    def run(self, kind, task=None, *arguments, **settings):
        return product.run_task(self.spec, "db.t", task, *arguments, kind=kind, **settings)


class DeltaSite(Site):
    def __init__(self, folder):
        self.delta = Delta(folder / "t")
        self.warehouse = self.delta.parent
        self.spec = self.delta.spec
        self.write = self.delta.write
        self.ids = self.delta.ids
        self.run = self.delta.run

    def last_commit(self):
        return f"version {self.delta.versions()[-1]} "

    def forget_history(self):
        self.delta.open().create_checkpoint()
        self.delta.clean_log()


def replicated(site, folder):
    first, second = site(folder / "first"), site(folder / "second")
    for id in 0, 1:
        first.write(id)
    first.copies_to(second)
    return first, second


@pytest.fixture(params=[IcebergSite, DeltaSite], ids=["Iceberg", "Delta"])
def sites(request, tmp_path):
    return replicated(request.param, tmp_path)


@pytest.mark.parametrize("new_commits", [0, 1, 3])
def test_the_old_primary_receives_only_what_is_new_and_takes_over_again(sites, new_commits):
    first, second = sites
    assert second.promote()["sourceUpdateTime"]
    new_ids = list(range(2, 2 + new_commits))
    for id in new_ids:
        second.write(id)
    assert second.copy(first).reason == "TargetDiverged"

    first.demote()
    assert "skipped" in first.succeeds("deleteOrphanFiles")
    assert second.copies_to(first)["copiedFiles"] <= 3 * new_commits
    assert first.ids() == [0, 1, *new_ids]

    first.promote()
    second.demote()
    first.write(9)
    first.copies_to(second)
    assert second.ids() == [0, 1, *new_ids, 9]


def test_a_fail_back_works_after_the_new_primary_has_forgotten_the_shared_history(sites):
    first, second = sites
    second.promote()
    for id in 2, 3, 4:
        second.write(id)
    second.forget_history()
    first.demote()
    assert "discardedCommits" not in second.copies_to(first)
    assert first.ids() == [0, 1, 2, 3, 4]


def test_a_drill_without_writes_is_undone_although_the_source_has_moved_on(sites):
    first, second = sites
    second.promote()
    for id in 2, 3, 4:
        first.write(id)
    first.forget_history()
    assert "demoteTable" in first.copy(second).message
    second.demote("--dry-run")
    assert first.copy(second).reason == "TargetDiverged"
    second.demote()
    first.copies_to(second)
    assert second.ids() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("forgets", [False, True])
@pytest.mark.parametrize(("lost", "new"), [(1, 0), (1, 1), (3, 1), (1, 3)])
def test_commits_that_were_never_copied_are_named_and_discarded_only_on_request(sites, lost, new, forgets):
    first, second = sites
    for id in range(100, 100 + lost):
        first.write(id)
    rows, last_commit = first.ids(), first.last_commit()
    second.promote()
    for id in range(2, 2 + new):
        second.write(id)
    if forgets:
        second.forget_history()

    first.demote()
    refusal = second.copy(first)
    assert refusal.reason == "TargetDiverged" and last_commit in refusal.message and f"{lost} commit" in refusal.message

    first.demote(discardCommits=True)
    preview = second.copies_to(first, "--dry-run")
    assert preview["discardedCommits"] == lost and last_commit in preview["discarded"][0]
    assert first.ids() == rows

    assert second.copies_to(first)["discarded"] == preview["discarded"]
    assert first.ids() == second.ids() == list(range(2 + new))
    first.promote()
    first.write(9)
    assert first.ids() == [*range(2 + new), 9]


def test_the_permission_to_discard_covers_neither_a_later_commit_nor_a_later_copy(sites):
    first, second = sites
    second.promote()
    first.write(100)
    first.demote(discardCommits=True)
    first.write(101)
    assert "since its demotion" in second.copy(first).message

    first.demote(discardCommits=True)
    assert second.copies_to(first)["discardedCommits"] == 2
    first.write(102)
    second.write(2)
    assert second.copy(first).reason == "TargetDiverged"
    assert first.ids() == [0, 1, 102]


def test_the_writes_of_a_drill_are_discarded_on_request(sites):
    first, second = sites
    second.promote()
    second.write(100)
    first.write(2)
    second.demote()
    assert second.last_commit() in first.copy(second).message
    second.demote(discardCommits=True)
    first.copies_to(second)
    assert second.ids() == [0, 1, 2]


def test_a_commit_from_before_the_promotion_is_not_discarded_unasked(sites):
    first, second = sites
    second.write(100)
    first.write(2)
    first.write(3)
    first.forget_history()
    second.promote()
    second.demote()
    assert second.last_commit() in first.copy(second).message
    second.demote(discardCommits=True)
    first.copies_to(second)
    assert second.ids() == [0, 1, 2, 3]


def test_a_commit_from_before_the_promotion_does_not_hide_one_that_was_never_copied(sites):
    first, second = sites
    second.write(100)
    first.write(2)
    second.promote()
    second.write(101)
    second.forget_history()
    first.demote()
    assert first.last_commit() in second.copy(first).message
    assert first.ids() == [0, 1, 2]


def test_a_demoted_table_is_not_replaced_by_a_table_with_another_uuid(sites, tmp_path):
    first, _ = sites
    stranger = type(first)(tmp_path / "stranger")
    for id in 7, 8, 9:
        stranger.write(id)
    first.demote(discardCommits=True)
    assert stranger.copy(first).reason == "TargetDiverged"
    assert first.ids() == [0, 1]


def test_a_demotion_is_undone_by_a_promotion(sites):
    first, second = sites
    first.demote(discardCommits=True)
    first.promote()
    first.write(2)
    assert second.copy(first, onDiverged="Replace").reason == "TargetDiverged"
    first.copies_to(second)
    assert second.ids() == [0, 1, 2]


CHANGES = {
    "schema 1": lambda table: table.update_schema().add_column("note", StringType()).commit(),
    "property owner": lambda table: table.transaction().set_properties(owner="sales").commit_transaction(),
    "tag audit": lambda table: table.manage_snapshots().create_tag(table.snapshots()[0].snapshot_id, "audit").commit(),
    "rollback": lambda table: table.manage_snapshots().set_current_snapshot(table.snapshots()[0].snapshot_id).commit(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_iceberg_commit_without_a_snapshot_is_not_discarded_unasked(tmp_path, change):
    first, second = replicated(IcebergSite, tmp_path)
    CHANGES[change](first.table())
    second.promote()
    second.write(2)
    first.demote()
    refusal = second.copy(first)
    assert refusal.reason == "TargetDiverged" and change in refusal.message


def test_an_expiry_at_the_old_primary_is_no_obstacle(tmp_path):
    first, second = replicated(IcebergSite, tmp_path)
    second.promote()
    second.write(2)
    first.forget_history()
    first.demote()
    second.copies_to(first)
    assert first.ids() == [0, 1, 2]


def test_the_files_of_discarded_commits_are_kept(tmp_path):
    (tmp_path / "iceberg").mkdir()
    iceberg, delta = replicated(IcebergSite, tmp_path / "iceberg"), replicated(DeltaSite, tmp_path / "delta")
    for first, second in iceberg, delta:
        first.write(100)
        second.promote()
        first.demote(discardCommits=True)
    files = data_files(iceberg[0].table())
    commit = delta[0].delta.read(f"_delta_log/{2:020}.json")
    for first, second in iceberg, delta:
        second.copies_to(first, prune=True)
    assert all(map(copies.read_local, files))
    (kept,) = tmp_path.glob("delta/first/t/_lakewarden/replica/discarded/*/*")
    assert kept.read_bytes() == commit


@pytest.mark.parametrize("scheme", ["file://", "file:"])
def test_a_delta_file_with_an_absolute_path_stays_removed_after_a_fail_back(tmp_path, scheme):
    """A copy writes `file://`. A `remove` with that text does not match an `add` that has `file:`."""
    first = DeltaSite(tmp_path / "first")
    second = DeltaSite(tmp_path / "second")
    first.write(0)
    name = first.delta.add_file({"id": [1]})
    add = first.delta.latest("add")
    first.delta.commit({"remove": {"path": name, "dataChange": True}})
    first.delta.commit({"add": add | {"path": f"{scheme}{first.delta.root}/{name}"}})
    if scheme == "file:":
        first.write(2)
    first.copies_to(second)
    second.promote()
    (mapped,) = (path for path in second.delta.live_files() if path.startswith("file:"))
    second.delta.commit({"remove": {"path": mapped, "dataChange": True}})
    second.write(3)

    first.demote()
    assert not second.copies_to(first).get("discardedCommits")
    assert first.ids() == second.ids() and 1 not in first.ids()


def test_copies_go_on_after_a_fail_back_to_a_commit_with_an_absolute_path(tmp_path):
    """The commit has other bytes after its round trip, but the same actions."""
    first = DeltaSite(tmp_path / "first")
    second = DeltaSite(tmp_path / "second")
    first.write(0)
    name = first.delta.add_file({"id": [1]})
    add = first.delta.latest("add")
    first.delta.commit({"remove": {"path": name, "dataChange": True}})
    first.delta.commit({"add": add | {"path": f"file://{first.delta.root}/{name}"}})
    first.copies_to(second)
    second.promote()
    first.demote()
    second.copies_to(first)

    second.copies_to(first)
    second.write(2)
    second.copies_to(first, verifyInterval="0s")
    assert first.ids() == second.ids() and 2 in first.ids()


def test_a_fail_back_brings_none_of_the_delta_history_that_a_copy_has_replaced(tmp_path):
    first, second = replicated(DeltaSite, tmp_path)
    second.write(99).open().create_checkpoint()
    for id in 2, 3, 4:
        first.write(id)
    first.copies_to(second, onDiverged="Replace")
    second.promote()
    second.write(5)
    commit_time = os.path.getmtime(f"{first.delta.root}/_delta_log/{2:020}.json")
    first.demote()

    second.copies_to(first)

    assert [first.ids(version) for version in range(6)] == [list(range(version + 1)) for version in range(6)]
    assert os.path.getmtime(f"{first.delta.root}/_delta_log/{2:020}.json") == commit_time


def test_routine_copies_go_on_after_the_replacement_of_a_delta_replica_has_been_discarded(tmp_path):
    first, second = replicated(DeltaSite, tmp_path)
    third = DeltaSite(tmp_path / "third")
    first.copies_to(third)
    second.write(99)
    for id in range(20, 24):
        first.write(id)
    first.copies_to(second, onDiverged="Replace")
    third.promote()
    second.demote(discardCommits=True)
    third.copies_to(second)
    for id in range(2, 7):
        third.write(id)
        third.copies_to(second)
        assert second.ids() == list(range(id + 1)) == second.delta.versions()


def test_a_delta_replica_loses_the_rows_that_its_source_has_discarded(tmp_path):
    first, second = replicated(DeltaSite, tmp_path)
    third = DeltaSite(tmp_path / "third")
    first.write(99)
    first.copies_to(third)
    second.promote()
    second.write(2).write(3)
    first.demote(discardCommits=True)
    second.copies_to(first)
    first.forget_history()
    first.copies_to(third, prune=True)
    assert third.ids() == [0, 1, 2, 3]
