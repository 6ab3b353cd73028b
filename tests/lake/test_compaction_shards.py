"""Runs the plan, shard and commit Jobs of a sharded compaction by calling the worker as their pods do."""

import pytest

from support import metrics
from support.java_tables import ZERO_AGE, id_rows, pick
from support.jobs import SHARDS
from support.tables import local

TASK = {"minInputFiles": 2}


@pytest.fixture
def table(create):
    """A table with six groups of two files, and a delete file that applies to all of them."""
    table = create(version=3, partition=["k"])
    table.append(*(id_rows([id, id + 100], k=str(id % 6)) for id in range(12)))
    table.delete_keys(["id"], id_rows([0, 105]))
    return table


def result_of(summary):
    assert "failure" not in summary, summary
    return summary["tasks"][0]["rewriteDataFiles"]


def test_shards_share_the_groups_and_the_last_job_commits_them(table):
    lineage = table.lineage()
    start = table.metadata_location
    jobs = table.jobs(**TASK)
    assert jobs.plan()["tasks"] == []
    written = []
    for number in range(SHARDS):
        assert "failure" not in jobs.shard(number)
        written.append(len(table.abandoned()))
    assert written == [2, 4, 6] and table.metadata_location == start

    result = result_of(jobs.publish())

    fields = "groups", "rewrittenFiles", "addedFiles", "removedDeleteFiles", "filesBefore", "filesAfter"
    assert pick(result, *fields) == (6, 12, 6, 1, 12, 6)
    assert table.lineage() == lineage and table.abandoned() == set()
    table.check()
    for file in table.data_files():
        metrics.check_file(table, file)
    assert result_of(jobs.plan())["groups"] == 0 and jobs.digest is None


def test_a_shard_that_runs_twice_counts_once(table):
    jobs = table.jobs(**TASK)
    jobs.plan()
    jobs.shard(1)
    jobs.shards()
    assert pick(result_of(jobs.publish()), "rewrittenFiles", "addedFiles", "conflictedGroups") == (12, 6, 0)
    table.check()
    table.succeed("deleteOrphanFiles", ZERO_AGE)
    assert table.abandoned() == set()


def test_a_commit_job_that_runs_twice_neither_doubles_rows_nor_deletes_its_files(table):
    jobs = table.jobs(**TASK)
    jobs.plan()
    jobs.shards()
    state = {path: path.read_bytes() for path in local(table.location).glob("_lakewarden/**/*") if path.is_file()}
    result_of(jobs.publish())
    committed = table.head()
    # This is the state that the Job leaves if it is killed right after its commit.
    for path, content in state.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    jobs.publish()
    assert table.head() == committed
    table.check()


def test_the_commit_waits_for_every_shard(table):
    jobs = table.jobs(**TASK)
    jobs.plan()
    jobs.shard(0)
    jobs.shard(1)
    assert "Shard 2" in jobs.publish()["failure"]["message"]
    table.check()


def test_a_corrupt_file_fails_only_its_own_group(table):
    corrupt = local(table.files[0].path)
    content = corrupt.read_bytes()
    corrupt.write_bytes(content[:4] + bytes(40) + content[44:])
    jobs = table.jobs(**TASK)
    jobs.plan()
    for number in range(SHARDS):
        jobs.shard(number)
    summary = jobs.publish()
    assert str(corrupt) in summary["failure"]["message"]
    corrupt.write_bytes(content)
    table.check()
    assert len(table.paths()) == 7 and table.abandoned() == set()


def test_the_command_line_runs_all_shards_in_one_process(table):
    assert table.compact(**TASK, shards=SHARDS)["rewrittenFiles"] == 12
