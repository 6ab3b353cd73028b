"""Commits through a fault proxy. Reports of other tools' faults are named beside the tests that they are reduced to."""

import json
import re

import pytest

from support import faults


@pytest.fixture(params=["rest", "postgres", "glue", "hive", "filesystem"])
def subject(request, s3, tmp_path):
    with faults.table_under_test(request.param, s3, request.getfixturevalue, tmp_path) as made:
        made.kind = request.param
        yield made


def only(*kinds):
    return pytest.mark.parametrize("subject", kinds, indirect=True)


def counts(outcome):
    return {state: count for state, count in outcome.result.items() if count}


def assert_unknown(outcome):
    assert (outcome.reason, outcome.committed, outcome.deleted) == ("CommitStateUnknown", "Unknown", set()), (
        outcome.message
    )
    return re.search("commit ([0-9a-f-]{36})", outcome.message)[1]


def lose(subject):
    subject.faults.script = [lambda deliver: "lost"]
    return assert_unknown(subject.expire())


@pytest.mark.parametrize("answer", [None, "lost", 500, 502, 503, 504, 409])
def test_it_lands_whatever_the_answer(subject, answer):
    """Lost: apache/iceberg#2328, #12792. 5xx: apache/iceberg#15050, duckdb/duckdb-iceberg#1120.
    409, from a resent copy: apache/iceberg#11866, #7151."""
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
def test_it_lands_after_the_check(subject, resent_first):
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
def test_the_check_itself_fails(subject, answer):
    def land_and_go_blind(deliver):
        deliver()
        subject.faults.checks_fail = True
        return answer

    subject.faults.script = [land_and_go_blind]
    assert_unknown(subject.expire())
    assert (counts(subject.resolve()), subject.faults.commits) == ({"succeeded": 1}, 1)


@pytest.mark.parametrize("answer", [None, "lost"])
def test_another_writer_comes_first_and_the_change_is_planned_again(subject, answer):
    subject.faults.script = [lambda deliver: subject.write() or deliver() or answer]
    outcome = subject.expire()
    # The snapshot that the writer replaced was current when the run began, so it is kept.
    assert (outcome.committed, outcome.result["expiredSnapshots"], subject.faults.commits) == ("True", 2, 2)
    assert subject.table.scan().to_arrow().num_rows == 2 and (subject.snapshots(), len(outcome.deleted)) == (2, 5)


def test_conflicts_end_in_failure_by_the_tables_retry_limit(subject):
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
def test_a_short_log_is_walked_back_to_the_base(subject, lands):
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
def test_a_history_that_is_gone_proves_nothing_and_blocks_nothing(subject, lands):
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
def test_a_conflict_is_no_failure_where_history_could_hide_our_success(subject):
    subject.set({"write.metadata.previous-versions-max": "1"})

    def land_and_lose_the_trace(deliver):
        deliver()
        ours = subject.table.refresh().metadata_location
        for number in range(3):
            subject.set({"lakewarden.commit-id": f"replaced-{number}"})
        subject.table.io.delete(ours)
        return 409

    subject.faults.script = [land_and_lose_the_trace]
    assert_unknown(subject.expire())
    assert subject.snapshots() == 1


@only("glue")
def test_a_throttled_commit_is_not_given_up_while_an_earlier_copy_can_land(subject):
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
def test_a_rollback_is_not_lost_to_our_commit(subject):
    first = subject.table.snapshots()[0].snapshot_id

    def roll_back(deliver):
        subject.table.manage_snapshots().rollback_to_snapshot(first).commit()
        deliver()

    subject.faults.script = [roll_back]
    assert subject.expire().committed == "True"
    assert subject.table.scan().to_arrow()["id"].to_pylist() == [0]


@only("rest")
def test_a_request_is_not_sent_again_over_a_new_tag(subject):
    id = lose(subject)
    subject.table.manage_snapshots().create_tag(subject.table.snapshots()[0].snapshot_id, "audit").commit()
    assert (counts(subject.resolve()), subject.faults.commits) == ({"unknown": 1}, 1)
    assert subject.resolve(abandon=["no-such-id"]).reason == "InvalidSpec"
    subject.write()
    assert counts(subject.resolve(abandon=[id])) == {"failed": 1}
    assert "audit" in subject.table.refs()


@only("postgres")
def test_a_pointer_is_never_moved_to_a_file_that_is_gone(subject):
    before = subject.s3.files(subject.table.location())
    id = lose(subject)
    (staged,) = subject.s3.files(subject.table.location()) - before
    subject.table.io.delete(staged)
    assert (counts(subject.resolve()), subject.faults.commits) == ({"unknown": 1}, 1)
    assert counts(subject.resolve(abandon=[id])) == {"abandoned": 1}
    assert subject.expire().committed == "True"


@only("filesystem")
def test_a_version_number_that_was_used_and_cleaned_away_is_no_success(subject):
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

    def look(deliver):
        state = f"{subject.table.location()}/_lakewarden".removeprefix("s3://lake/")
        (found,) = subject.s3.client.list_objects_v2(Bucket="lake", Prefix=f"{state}/commits/")["Contents"]
        seen.append(json.loads(subject.s3.read(f"s3://lake/{found['Key']}")))
        deliver()

    base = subject.table.metadata_location
    subject.faults.script = [look]
    assert subject.expire().committed == "True"
    expected = {"formatVersion": 1, "base": base, "tableUuid": str(subject.table.metadata.table_uuid), "state": "Open"}
    assert seen[0].items() >= expected.items()


@only("rest")
def test_nothing_is_sent_without_an_intent(subject):
    subject.secrets |= subject.s3.keys_allowing("s3:GetObject", "s3:ListBucket")
    outcome = subject.expire()
    assert (outcome.reason, outcome.committed, subject.faults.commits) == ("WriteFailed", "False", 0)
