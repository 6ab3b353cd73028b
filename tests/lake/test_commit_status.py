"""Commits through a proxy that injects faults. Tests that reproduce a bug in another tool cite its issue."""

import json
import re

import pytest

from support import faults
from support.proxy import s3_error


@pytest.fixture(params=["rest", "postgres", "glue", "hive", "filesystem"])
def subject(request, s3, tmp_path):
    with faults.table_under_test(request.param, s3, request.getfixturevalue, tmp_path) as subject:
        subject.kind = request.param
        yield subject


def only(*kinds):
    return pytest.mark.parametrize("subject", kinds, indirect=True)


def counts(outcome):
    return {state: count for state, count in outcome.result.items() if count}


def assert_unknown(outcome):
    assert (outcome.reason, outcome.committed, outcome.deleted) == ("CommitStateUnknown", "Unknown", set()), (
        outcome.message
    )
    return re.search("commit ([0-9a-f-]{36})", outcome.message)[1]


def lose_commit(subject):
    subject.faults.script = [lambda deliver: "lost"]
    return assert_unknown(subject.expire())


@pytest.mark.parametrize("answer", [None, "lost", 500, 502, 503, 504, 409])
def test_an_applied_commit_succeeds_whatever_the_response(subject, answer):
    """Covers responses that other tools have misread.

    A lost response: apache/iceberg#2328, #12792. A 5xx: apache/iceberg#15050, duckdb/duckdb-iceberg#1120. A 409 for a
    retried request: apache/iceberg#11866, #7151.
    """
    subject.faults.script = [lambda deliver: deliver() or answer]
    outcome = subject.expire()
    assert (outcome.reason, outcome.committed, subject.faults.commits) == ("Completed", "True", 1), outcome.message
    assert (outcome.result["expiredSnapshots"], subject.snapshots()) == (2, 1)
    assert outcome.result["deletedFiles"] == len(outcome.deleted) == 5
    assert counts(subject.resolve()) == {}


@pytest.mark.parametrize("answer", ["lost", 503])
def test_a_lost_request_blocks_deletion_until_it_is_sent_again(subject, answer):
    orphan = subject.s3.put(f"{subject.table.location()}/data/orphan")
    subject.faults.script = [lambda deliver: answer]
    assert_unknown(subject.expire())
    for blocked in subject.clean(), subject.expire(), subject.resolve("--dry-run"):
        assert (blocked.reason, blocked.committed, blocked.deleted) == ("CommitStateUnknown", None, set())
    assert (subject.faults.commits, subject.snapshots()) == (1, 3)

    subject.faults.script = [lambda deliver: answer]
    assert counts(subject.resolve()) == {"unknown": 1}
    assert (counts(subject.resolve()), subject.snapshots()) == ({"succeeded": 1}, 1)
    assert orphan in subject.clean().deleted


@pytest.mark.parametrize("resent_first", [False, True])
def test_a_commit_that_is_applied_after_the_status_check_is_resolved_as_succeeded(subject, resent_first):
    """apache/iceberg#3717, trinodb/trino#14118"""
    late = []
    subject.faults.script = [lambda deliver: late.append(deliver) or "lost"]
    assert_unknown(subject.expire())
    if not resent_first:
        late[0]()
    assert (counts(subject.resolve()), subject.faults.commits) == ({"succeeded": 1}, 1 + resent_first)
    if resent_first:
        late[0]()
    assert (subject.clean().reason, subject.snapshots()) == ("Completed", 1)


@pytest.mark.parametrize("answer", ["lost", 409])
def test_a_commit_is_unknown_while_the_status_check_fails(subject, answer):
    def apply_and_fail_checks(deliver):
        deliver()
        subject.faults.checks_fail = True
        return answer

    subject.faults.script = [apply_and_fail_checks]
    assert_unknown(subject.expire())
    assert (counts(subject.resolve()), subject.faults.commits) == ({"succeeded": 1}, 1)


@pytest.mark.parametrize("answer", [None, "lost"])
def test_a_commit_that_conflicts_with_another_writer_is_planned_again(subject, answer):
    subject.faults.script = [lambda deliver: subject.write() or deliver() or answer]
    outcome = subject.expire()
    # The snapshot that the writer replaced was current when the run began, so it is kept.
    assert (outcome.committed, outcome.result["expiredSnapshots"], subject.faults.commits) == ("True", 2, 2)
    assert subject.table.scan().to_arrow().num_rows == 2 and (subject.snapshots(), len(outcome.deleted)) == (2, 5)


def test_repeated_conflicts_fail_the_commit_at_the_tables_retry_limit(subject):
    subject.set({"commit.retry.num-retries": "1"})
    subject.faults.script = [lambda deliver: subject.write() or deliver()] * 9
    outcome = subject.expire()
    assert (outcome.reason, outcome.committed, subject.faults.commits, outcome.deleted) == (
        "CommitFailed",
        "False",
        2,
        set(),
    )
    assert (subject.clean().reason, subject.snapshots()) == ("Completed", 5)


@pytest.mark.parametrize("lands", [True, False])
def test_a_truncated_metadata_log_is_followed_back_to_the_commits_base(subject, lands):
    subject.set({"write.metadata.previous-versions-max": "1"})
    late = []
    subject.faults.script = [lambda deliver: late.append(deliver) or "lost"]
    assert_unknown(subject.expire())
    if lands:
        late[0]()
    subject.set({"lakewarden.commit-id": "replaced"})
    subject.write(3)
    assert counts(subject.resolve()) == {"succeeded" if lands else "failed": 1}
    assert subject.snapshots() == (4 if lands else 6)


@pytest.mark.parametrize("lands", [True, False])
def test_a_commit_whose_history_was_deleted_is_unknown_but_blocks_nothing(subject, lands):
    subject.set({"write.metadata.previous-versions-max": "1"})
    late = []
    subject.faults.script = [lambda deliver: late.append(deliver) or "lost"]
    id = assert_unknown(subject.expire())
    if lands:
        late[0]()
    subject.set({"lakewarden.commit-id": "replaced"})
    subject.write(3)
    needed = {subject.table.metadata_location, subject.table.metadata.metadata_log[0].metadata_file}
    for file in subject.s3.files(subject.table.location()) - needed:
        if file.endswith(".metadata.json"):
            subject.table.io.delete(file)

    outcome = subject.resolve()
    assert (outcome.reason, counts(outcome)) == ("CommitStateUnknown", {"unknown": 1})
    assert (subject.clean().reason, subject.expire().committed) == ("Completed", "True")
    assert counts(subject.resolve(abandon=[id])) == {"abandoned": 1}
    assert counts(subject.resolve()) == {}


@only("rest")
def test_a_conflict_is_unknown_if_missing_history_could_hide_a_success(subject):
    subject.set({"write.metadata.previous-versions-max": "1"})

    def apply_and_delete_the_evidence(deliver):
        deliver()
        ours = subject.table.refresh().metadata_location
        for number in range(3):
            subject.set({"lakewarden.commit-id": f"replaced-{number}"})
        subject.table.io.delete(ours)
        return 409

    subject.faults.script = [apply_and_delete_the_evidence]
    assert_unknown(subject.expire())
    assert subject.snapshots() == 1


@only("glue")
def test_a_throttled_commit_does_not_fail_while_an_earlier_attempt_can_still_be_applied(subject):
    late = []
    subject.faults.script = [lambda deliver: late.append(deliver) or 429, lambda deliver: late[0]() or deliver()]
    outcome = subject.expire()
    assert (outcome.committed, outcome.result["deletedFiles"], subject.faults.commits) == ("True", 5, 2)


@only("rest", "glue", "hive", "hive with locks", "filesystem")
def test_a_rejection_is_a_failure_and_is_not_retried(subject):
    subject.faults.script = [lambda deliver: 403]
    outcome = subject.expire()
    assert (outcome.reason, outcome.committed, subject.faults.commits, outcome.deleted) == (
        "CommitFailed",
        "False",
        1,
        set(),
    )
    assert subject.expire().committed == "True"


@only("rest")
def test_a_commit_does_not_undo_a_concurrent_rollback(subject):
    first = subject.table.snapshots()[0].snapshot_id

    def roll_back(deliver):
        subject.table.manage_snapshots().rollback_to_snapshot(first).commit()
        deliver()

    subject.faults.script = [roll_back]
    assert subject.expire().committed == "True"
    assert subject.table.scan().to_arrow()["id"].to_pylist() == [0]


@only("rest")
def test_a_lost_request_is_not_resent_after_a_tag_was_created(subject):
    id = lose_commit(subject)
    subject.table.manage_snapshots().create_tag(subject.table.snapshots()[0].snapshot_id, "audit").commit()
    assert (counts(subject.resolve()), subject.faults.commits) == ({"unknown": 1}, 1)
    assert subject.resolve(abandon=["no-such-id"]).reason == "InvalidSpec"
    subject.write()
    assert counts(subject.resolve(abandon=[id])) == {"failed": 1}
    assert "audit" in subject.table.refs()


@only("postgres")
def test_the_metadata_pointer_is_never_set_to_a_deleted_file(subject):
    before = subject.s3.files(subject.table.location())
    id = lose_commit(subject)
    (staged,) = subject.s3.files(subject.table.location()) - before
    subject.table.io.delete(staged)
    assert (counts(subject.resolve()), subject.faults.commits) == ({"unknown": 1}, 1)
    assert counts(subject.resolve(abandon=[id])) == {"abandoned": 1}
    assert subject.expire().committed == "True"


@only("filesystem")
def test_writing_a_version_number_that_was_used_and_deleted_is_not_a_success(subject):
    def overtake(deliver):
        taken = subject.table.catalog.version() + 1
        subject.write(2)
        subject.table.io.delete(f"{subject.table.location()}/metadata/v{taken}.metadata.json")
        deliver()

    subject.faults.script = [overtake]
    assert (subject.expire().committed, subject.faults.commits, subject.snapshots()) == ("True", 2, 3)


@only("filesystem")
def test_a_commit_that_others_could_overwrite_is_refused(subject):
    subject.spec["conditionalWriters"] = False
    outcome = subject.expire()
    assert (outcome.reason, outcome.committed, subject.faults.commits) == ("UnsafeCommit", None, 0)


def test_the_intent_is_stored_before_the_request(subject):
    seen = []

    def read_intent(deliver):
        state = f"{subject.table.location()}/_lakewarden".removeprefix("s3://lake/")
        (found,) = subject.s3.client.list_objects_v2(Bucket="lake", Prefix=f"{state}/commits/")["Contents"]
        seen.append(json.loads(subject.s3.read(f"s3://lake/{found['Key']}")))
        deliver()

    base = subject.table.metadata_location
    subject.faults.script = [read_intent]
    assert subject.expire().committed == "True"
    expected = {"formatVersion": 1, "base": base, "tableUuid": str(subject.table.metadata.table_uuid), "state": "Open"}
    assert seen[0].items() >= expected.items()


@only("rest")
def test_nothing_is_sent_without_an_intent(subject, s3_proxy):
    def deny_intents(request):
        if request.method == "PUT" and "/_lakewarden/commits/" in request.path:
            return s3_error(403, "AccessDenied")

    s3_proxy.intercept = deny_intents
    subject.spec["properties"] = subject.spec["properties"] | {"s3.endpoint": s3_proxy.url}
    outcome = subject.expire()
    assert (outcome.reason, outcome.committed, subject.faults.commits) == ("WriteFailed", "False", 0)
