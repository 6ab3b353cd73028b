"""Other writers and other maintenance tasks act on a table between the plan of a compaction and its commit."""

import copy
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import faults, metrics, product, readers
from support.java_tables import ZERO_AGE, id_rows, pick
from support.proxy import Proxy

TASK = {"minInputFiles": 2}
MOMENTS = ["while writing", "during the commit", "after the shards"]


class Race:
    """Creates a table with two groups, and compacts it while an action runs at one of the `MOMENTS`."""

    def __init__(self, moment, create, fixture):
        self.moment = moment
        self.create_table = create
        self.fixture = fixture

    def create(self, version=2):
        """Returns the table. Its files 0 and 1 are in the partition "a", and its files 2 and 3 are in "b"."""
        servers = {} if self.moment == "after the shards" else {name: self.fixture(name) for name in ("rest", "s3")}
        self.table = self.create_table(version=version, partition=["k"], properties=faults.QUICK_RETRIES, **servers)
        self.table.append(*(id_rows([first, first + 1], k=k) for first, k in zip((0, 2, 4, 6), "aabb", strict=True)))
        self.inputs = self.table.paths()
        return self.table

    def conflicts(self, action):
        """Returns the number of groups that conflicted. The run must redo them, so that no input is left."""
        result = self.run(action)
        assert not self.inputs & self.table.paths()
        return result["conflictedGroups"]

    def run(self, action, kind="rewriteDataFiles", task=TASK):
        """Returns the task's result, after asserting that it succeeded, kept the rows, and abandoned no file."""
        result = self.run_in_shards(action) if self.moment == "after the shards" else self.run_held(action, kind, task)
        self.table.check()
        assert self.table.abandoned() == set()
        metrics.check_totals(self.table)
        return result

    def run_in_shards(self, action):
        jobs = self.table.jobs(**TASK)
        jobs.plan()
        jobs.shards()
        action()
        summary = jobs.publish()
        assert "failure" not in summary, summary
        return summary["tasks"][0]["rewriteDataFiles"]

    def run_held(self, action, kind, task):
        table = self.table
        is_writing = self.moment == "while writing"
        upstream = table.s3.endpoint if is_writing else table.spec["rest"]["uri"]
        with Proxy(upstream) as proxy, ThreadPoolExecutor(1) as pool:
            if is_writing:
                spec = table.spec | {"properties": table.s3.settings | {"s3.endpoint": proxy.url}}
                arrived, release = hold_responses(proxy, lambda request: request.path.endswith((".parquet", ".avro")))
            else:
                spec = table.spec | {"rest": {"uri": proxy.url}}
                arrived, release = proxy.hold(lambda request: request.method == "POST")
            running = pool.submit(product.run_task, spec, table.identifier, task, kind=kind, secrets=table.secrets)
            try:
                assert arrived.wait(60), running.result().message
                action()
            finally:
                release.set()
            outcome = running.result()
        assert outcome.reason == "Completed", outcome.message
        return outcome.result


def hold_responses(proxy, matches):
    """Like `Proxy.hold`, but for uploads, and the file is stored before the response is held."""
    arrived = threading.Event()
    release = threading.Event()

    def intercept(request):
        if request.method == "PUT" and matches(request):
            response = proxy.forward(request)
            arrived.set()
            release.wait(120)
            return response

    proxy.intercept = intercept
    return arrived, release


@pytest.fixture(params=MOMENTS)
def race(request, create):
    return Race(request.param, create, request.getfixturevalue)


def only(*moments):
    return pytest.mark.parametrize("race", moments, indirect=True)


def test_an_append_never_conflicts(race):
    table = race.create(version=3)
    lineage = {}

    def append():
        table.append(id_rows([8], k="a"))
        lineage.update(table.lineage())

    assert race.conflicts(append) == 0
    table.append(id_rows([9], k="a"))
    after = table.lineage()
    assert after.items() > lineage.items() and len({row_id for row_id, _ in after.values()}) == 10


def test_an_equality_delete_still_applies_to_the_new_files(race):
    """apache/iceberg#10312"""
    table = race.create()

    def delete_and_append():
        table.upsert(id_rows([2], k="b"))
        table.delete_keys(["id"], id_rows([4]), beside=table.files[2])
        table.append(id_rows([8], k="a"))

    assert race.conflicts(delete_and_append) == 0


@pytest.mark.parametrize("race, version", [*zip(MOMENTS, [2, 3, 2], strict=True), (MOMENTS[2], 3)], indirect=["race"])
def test_a_position_delete_makes_only_its_own_group_conflict(race, version):
    """nimtable/iceberg-compaction#163"""
    table = race.create(version)
    table.delete_positions({table.files[0]: [0]})
    assert race.conflicts(lambda: table.delete_positions({table.files[0]: [1]})) == 1
    assert table.delete_files() == []


@only("after the shards")
@pytest.mark.parametrize("bounds", ["full", "none"])
def test_a_delete_file_that_covers_two_inputs_is_noticed(race, bounds):
    """apache/iceberg-go#1428"""
    table = race.create()
    assert race.conflicts(lambda: table.delete_positions(dict.fromkeys(table.files[:2], [0]), bounds)) == 1


def test_a_removed_file_is_not_brought_back(race):
    table = race.create()
    assert pick(race.run(lambda: table.remove(table.files[0])), "rewrittenFiles", "conflictedGroups") == (2, 1)


def test_a_rollback_is_not_undone(race):
    """The inputs are still live after the rollback, but the new files lack a row that it has restored."""
    table = race.create()
    earlier = table.head()["snapshot-id"]
    table.delete_positions({table.files[0]: [0]})

    def roll_back():
        table.refresh().manageSnapshots().rollbackTo(earlier).commit()
        table.files[0].deleted.clear()

    assert race.run(roll_back)["conflictedGroups"] >= 1


@only("while writing", "after the shards")
def test_a_delete_whose_snapshot_has_expired_is_still_noticed(race):
    table = race.create()

    def delete_and_expire():
        table.delete_positions({table.files[0]: [0]})
        table.append(id_rows([8], k="c"))
        assert table.succeed("expireSnapshots", ZERO_AGE).result["expiredSnapshots"]

    assert race.run(delete_and_expire)["conflictedGroups"] >= 1


def test_an_orphan_scan_keeps_the_new_files_whatever_their_age(race):
    table = race.create()

    def scan():
        before = table.stored()
        outcome = table.run("deleteOrphanFiles", ZERO_AGE)
        assert outcome.reason == ("CommitStateUnknown" if race.moment == "during the commit" else "Completed")
        assert table.abandoned() and table.stored() >= before

    assert race.conflicts(scan) == 0


@only("during the commit", "after the shards")
def test_an_equality_delete_on_a_new_column_is_applied_as_before(race):
    table = race.create()

    def add_and_delete():
        table.add_column("added", "int")
        table.append(id_rows([8], k="a", added=1))
        table.delete_keys(["id", "added"], id_rows([0], added=None) + id_rows([1, 8], added=1))

    race.run(add_and_delete)
    assert len(table.rows) == 7


@only("after the shards")
@pytest.mark.parametrize(("name", "conflicts"), [("added", 0), ("hidden", 1)])
def test_a_new_name_in_the_mapping_conflicts_only_with_an_imported_file_that_has_it(race, name, conflicts):
    table = race.create()
    table.add_column("hidden", "int")
    table.append(id_rows([8], k="a", hidden=None), has_ids=False)
    table.drop_column("hidden")

    def map_names():
        mapping = [{"field-id": field["id"], "names": [field["name"]]} for field in table.schema["fields"]]
        table.set({"schema.name-mapping.default": json.dumps(mapping)})

    def add_and_map():
        table.add_column(name, "int")
        map_names()

    map_names()
    assert race.conflicts(add_and_map) == conflicts


@only("after the shards")
def test_an_equality_delete_on_a_column_that_the_new_files_lack_conflicts(race):
    table = race.create()
    table.add_column("gone", "int")
    table.append(id_rows([8], k="a", gone=1))
    with_column = table.java.schema().schemaId()
    schema = copy.deepcopy(table.schema)
    table.drop_column("gone")

    def restore_and_delete():
        operations = table.java.operations()
        base = operations.refresh()
        operations.commit(base, table.iceberg.TableMetadata.buildFrom(base).setCurrentSchema(with_column).build())
        table.schema = schema
        table.files[-1].rows[0]["gone"] = 1
        table.delete_keys(["gone"], [{"gone": 1}])

    assert race.run(restore_and_delete)["conflictedGroups"] >= 1


@only("during the commit", "after the shards")
def test_an_equality_delete_in_an_older_spec_conflicts_with_rows_that_change_spec(race):
    table = race.create()
    table.partition_by("bucket[2]:id")
    result = race.run(lambda: table.delete_keys(["id"], id_rows([0]), beside=table.files[0]))
    assert result["conflictedGroups"] >= 1


@only("during the commit")
def test_a_commit_to_another_branch_only_causes_a_retry(race):
    table = race.create(version=3)
    table.java.manageSnapshots().createBranch("audit").commit()
    before = table.lineage()
    assert race.conflicts(lambda: table.append(id_rows([8], k="a"), branch="audit")) == 0
    assert table.lineage() == before and len(table.paths("audit")) == 5


@only("while writing", "during the commit")
def test_rewriting_manifests_keeps_a_concurrent_append(race):
    table = race.create()
    table.append(id_rows([8], k="a"))
    assert race.run(lambda: table.append(id_rows([9], k="a")), "rewriteManifests", {})["rewrittenManifests"] >= 2


@only("while writing", "during the commit")
def test_rewriting_manifests_does_not_bring_back_a_removed_file(race):
    table = race.create()
    table.append(id_rows([8], k="a"))
    race.run(lambda: table.remove(table.files[0]), "rewriteManifests", {})
    assert len(table.paths()) == 4


def test_a_writer_that_started_before_a_compaction_can_still_append_and_upsert(create):
    table = create()
    table.append(id_rows([0]), id_rows([1]))
    update = table.row_delta().validateNoConflictingDataFiles().validateNoConflictingDeleteFiles()
    table.compact(**TASK)
    table.row_delta = lambda: update
    table.upsert(id_rows([1, 2], k="new"))
    table.check()


def test_groups_are_committed_as_they_finish(create, monkeypatch):
    monkeypatch.setenv("LAKEWARDEN_COMMIT_INTERVAL", "0s")
    table = create(version=3, partition=["k"])
    # On a busy machine, groups of equal size can all finish at once. This one takes many more steps than the others.
    large = id_rows(list(range(24, 30_024)), k="0")
    table.append(large, *(id_rows([id], k=str(id % 12)) for id in range(24)))
    table.delete_keys(["id"], id_rows([0, 23]))
    before = table.lineage()
    result = table.compact(**TASK)
    assert pick(result, "groups", "addedFiles", "removedDeleteFiles") == (12, 12, 1) and result["commits"] > 1
    snapshots = sorted(table.metadata["snapshots"], key=lambda snapshot: snapshot["sequence-number"])[2:]
    assert len(snapshots) == result["commits"] and table.lineage() == before
    for snapshot in snapshots:
        assert len(readers.with_java(table, snapshot_id=snapshot["snapshot-id"])) == 30_022
