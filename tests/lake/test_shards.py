"""Runs the plan, copy and publish Jobs of a sharded copy by calling the worker as their pods do."""

import json

import pytest

from support import copies, product
from support.jobs import SHARDS, Jobs
from support.tables import SCHEMA, append, data_files, files, ids, local


def jobs_of(pair, before=(), after=(), **fields):
    copy = {"prefixes": pair.prefixes, "targetCatalogRef": {"name": "dr"}, "shards": SHARDS} | fields
    tasks = [*before, {"copyTable": copy}, *after]
    return Jobs(pair.folder, pair.source.spec, {"identifier": "db.t"}, tasks, {"dr": pair.target.spec})


def test_shards_are_balanced_by_bytes_and_give_the_same_result_as_one_pod(pair, tmp_path):
    table = pair.source.catalog.create_table("db.t", SCHEMA)
    for rows in 1, 2, 3, 50_000, 50_000, 100_000, 100_000:
        append(table, *range(0, rows * 7919, 7919))
    jobs = jobs_of(pair, verify="Content")
    assert jobs.plan()["tasks"] == []
    first = jobs.shard(0)
    second = jobs.shard(1)
    retried = jobs.shard(1)["tasks"]
    assert retried == second["tasks"] != first["tasks"], "A retry must count the files that the first attempt copied."
    assert "Shard 2 is not done" in jobs.publish()["failure"]["message"]
    assert not pair.target.catalog.table_exists("db.t")

    shares = [share["copiedBytes"] for share in jobs.shards()]
    assert sum(shares) == sum(local(file).stat().st_size for file in data_files(table)) > 2.5 * max(shares)
    sharded = jobs.publish()["tasks"][0]["copyTable"]
    assert ids(pair.replica()) == ids(table) and not list(pair.replica_root.glob("_lakewarden/replica/shards/*"))

    # The command line runs the same task in one process. The prefix has the same length, so all file sizes match.
    whole = copies.prefix_pairs((pair.source.warehouse, pair.target.warehouse.replace("target", "single")))
    single = product.run_task(pair.source.spec, "db.t", {"prefixes": whole, "shards": SHARDS}, kind="copyTable").result
    assert sharded["copiedFiles"] == single["copiedFiles"]

    def data(side):
        return {file.name: file.read_bytes() for file in (tmp_path / side).rglob("*.parquet")}

    assert data("target") == data("single") == data("source")
    again = jobs.plan()
    assert jobs.digest is None and again["tasks"][0]["copyTable"]["copiedFiles"] == 0


def test_the_planned_version_is_published_and_the_other_tasks_run_once(pair):
    table = pair.source.create(commits=3)
    expire = {"expireSnapshots": {"olderThan": "0s", "allowShortRetention": True}}
    jobs = jobs_of(pair, before=[expire], after=[expire])
    assert [task["expireSnapshots"]["expiredSnapshots"] for task in jobs.plan()["tasks"]] == [2]
    append(table.refresh(), 3)
    jobs.shards()
    summary = jobs.publish()
    assert "failure" not in summary and summary["tasks"][1]["expireSnapshots"]["expiredSnapshots"] == 1
    assert (ids(pair.replica()), ids(table)) == ([0, 1, 2], [0, 1, 2, 3])


@pytest.mark.parametrize("meanwhile", ["the source expires its files", "another copy publishes"])
def test_an_outdated_plan_is_replaced_by_the_current_version(pair, meanwhile):
    table = pair.source.create()
    jobs = jobs_of(pair)
    jobs.plan()
    table.delete("id == 0")
    append(table, 2)
    outcome = pair.source.expire() if "expires" in meanwhile else pair.copy()
    assert outcome.reason == "Completed"
    jobs.shards()
    assert "failure" not in jobs.publish() and ids(pair.replica()) == [1, 2]


def test_a_shard_list_that_was_changed_at_the_target_is_refused(pair):
    pair.source.create(commits=3)
    jobs = jobs_of(pair)
    jobs.plan()
    for file in pair.replica_root.glob("_lakewarden/replica/shards/*"):
        file.write_text(file.read_text().replace("/db/t/data", "/db/other/data"))
    before = files(pair.target.folder)
    assert "is damaged" in jobs.shard(0)["failure"]["message"] and files(pair.target.folder) == before


def test_a_delta_table_is_copied_by_shards(delta, tmp_path):
    for id in range(4):
        delta.write(id)
    replica = delta.sibling("target")
    copy = {"prefixes": copies.prefix_pairs((delta.parent, replica.parent)), "shards": SHARDS}
    jobs = Jobs(tmp_path, delta.spec, {"location": delta.root, "format": "Delta"}, [{"copyTable": copy}])
    jobs.plan()
    delta.write(4)
    assert sorted(share["copiedFiles"] for share in jobs.shards()) == [1, 1, 2] and replica.versions() == []
    assert jobs.publish()["tasks"][0]["copyTable"]["version"] == 3 and replica.ids() == [0, 1, 2, 3]


@pytest.mark.parametrize("shards, problem", [([0], "shards: give 1 to 100"), ([2, 2], "only one task")])
def test_the_number_of_shards_is_checked(shards, problem):
    tasks = [{"copyTable": {"prefixes": copies.prefix_pairs(("/a", "/b")), "shards": count}} for count in shards]
    run = product.resource("MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": tasks})
    done = product.lakewarden("validate", "-f", "-", stdin=json.dumps(run))
    assert done.returncode == 2 and problem in done.stderr
