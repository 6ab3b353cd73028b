"""Other writers act on a Delta table on S3 while a compaction's requests are held."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.delta import NO_RETENTION, of_kind
from support.java_tables import pick
from support.proxy import HANG_UP

CONDITIONAL = {"conditionalWriters": True}


@pytest.fixture
def table(s3_delta, s3_proxy):
    for id in range(4):
        s3_delta.write(id, id + 10, columns={"k": ["ab"[id % 2]] * 2}, partition_by=["k"])
    s3_delta.use_proxy(s3_proxy)
    return s3_delta


def is_commit(request):
    return request.method == "PUT" and "/_delta_log/" in request.path


def compact_while(table, proxy, act, holds=is_commit):
    """Calls `act` while the first matching request is held, and returns the outcome of the compaction."""
    arrived, release = proxy.hold(holds)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(table.run, "rewriteDataFiles", catalog=CONDITIONAL)
        assert arrived.wait(60)
        proxy.intercept = lambda request: None
        try:
            act()
        finally:
            release.set()
        return running.result()


def uncommitted(table):
    committed = {add["path"] for add in of_kind("add", table.history())}
    return {name for name in table.files() if name.endswith(".parquet") and "_delta_log" not in name} - committed


def test_an_append_never_conflicts(table, s3_proxy):
    outcome = compact_while(table, s3_proxy, lambda: table.write(7, columns={"k": ["a"]}))
    assert pick(outcome.result, "rewrittenFiles", "conflictedGroups", "commits") == (4, 0, 1)
    assert table.ids() == [0, 1, 2, 3, 7, 10, 11, 12, 13]


def test_the_in_commit_timestamp_follows_that_of_a_writer_whose_clock_is_ahead(table, s3_proxy):
    def stamp(milliseconds):
        return {"commitInfo": {"inCommitTimestamp": milliseconds}}

    now = int(time.time() * 1000)
    table.set_features("inCommitTimestamp")
    table.commit(
        stamp(now),
        {"metaData": table.latest("metaData") | {"configuration": {"delta.enableInCommitTimestamps": "true"}}},
    )
    outcome = compact_while(table, s3_proxy, lambda: table.commit(stamp(now + 3_600_000)))
    assert pick(outcome.result, "rewrittenFiles", "commits") == (4, 1)
    assert table.actions(table.versions()[-1])[0]["commitInfo"]["inCommitTimestamp"] == now + 3_600_001


def test_an_append_that_raises_the_mark_of_an_identity_column_does_not_conflict(table, s3_proxy):
    def set_mark(mark):
        metadata = table.latest("metaData")
        schema = json.loads(metadata["schemaString"])
        schema["fields"][0]["metadata"] = {"delta.identity.start": 0, "delta.identity.highWaterMark": mark}
        table.commit({"metaData": {**metadata, "schemaString": json.dumps(schema)}})

    set_mark(13)
    outcome = compact_while(table, s3_proxy, lambda: set_mark(14))
    assert pick(outcome.result, "rewrittenFiles", "conflictedGroups", "commits") == (4, 0, 1)


@pytest.mark.parametrize(
    ("change", "conflicts", "first_id"),
    [
        (lambda table: table.open().delete("id = 0"), 1, 1),
        (lambda table: table.open().update(updates={"id": "-1"}, predicate="id = 0"), 1, -1),
        (lambda table: table.set({"owner": "x"}), 2, 0),
    ],
    ids=["a delete", "an update", "new metadata"],
)
def test_a_conflicted_group_is_dropped_and_done_again(table, s3_proxy, change, conflicts, first_id):
    outcome = compact_while(table, s3_proxy, lambda: change(table))
    assert (outcome.reason, outcome.result["conflictedGroups"]) == ("Completed", conflicts), outcome.message
    assert table.ids() == sorted({first_id, 1, 2, 3, 10, 11, 12, 13})
    assert len(table.live_files()) == 2 and uncommitted(table) == set()


def test_of_two_compactions_of_the_same_files_only_one_commits(table, s3_proxy):
    """delta-io/delta#7163"""
    outcome = compact_while(table, s3_proxy, lambda: table.open().optimize.compact())
    assert pick(outcome.result, "commits", "conflictedGroups") == (0, 2)
    assert table.ids() == [0, 1, 2, 3, 10, 11, 12, 13] and uncommitted(table) == set()


def test_nothing_is_committed_on_top_of_commits_that_have_been_cleaned_up(table, s3_proxy, s3):
    def delete_and_clean_up():
        table.open().delete("id = 0")
        table.write(7, columns={"k": ["c"]}).open().create_checkpoint()
        for version in range(5):
            s3.client.delete_object(Bucket="lake", Key=f"{table.root[10:]}/_delta_log/{version:020}.json")

    def is_upload(request):
        return request.method == "PUT" and request.path.endswith(".parquet")

    outcome = compact_while(table, s3_proxy, delete_and_clean_up, is_upload)
    assert (outcome.reason, outcome.result["conflictedGroups"]) == ("Completed", 2), outcome.message
    assert table.versions() == [5, 6] and table.ids() == [1, 2, 3, 7, 10, 11, 12, 13]


def test_a_vacuum_keeps_the_files_of_a_running_compaction(table, s3_proxy):
    def vacuum():
        scan = table.vacuum(NO_RETENTION)
        assert scan.deleted == set() and scan.result["keptByReason"]["PendingWrite"]["files"] == 2

    def is_check_of_an_output(request):
        return request.method == "HEAD" and request.path.endswith(".parquet")

    assert compact_while(table, s3_proxy, vacuum, is_check_of_an_output).result["commits"] == 1
    assert table.ids() == [0, 1, 2, 3, 10, 11, 12, 13]


def test_a_commit_whose_response_is_lost_counts_once_and_keeps_its_files(table, s3_proxy):
    def lose_response(request):
        if is_commit(request):
            s3_proxy.forward(request)
            return HANG_UP

    s3_proxy.intercept = lose_response
    assert table.compact(catalog=CONDITIONAL).result["commits"] == 1
    assert table.versions()[-1] == 4 and table.ids() == [0, 1, 2, 3, 10, 11, 12, 13]
