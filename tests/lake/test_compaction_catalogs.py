"""Compacts tables in every catalog and every store, also when a commit's request or response is lost."""

import random

import pyarrow
import pytest

from support import faults
from support.clouds import STORES, StoreLake
from support.java_tables import ZERO_AGE, pick
from support.tables import append, data_files, ids

TASK = {"minInputFiles": 2}


@pytest.fixture(params=["rest", "postgres", "glue", "hive", "filesystem"])
def subject(request, s3, tmp_path):
    """A table with the ids 1 and 2 in two files."""
    with faults.table_under_test(request.param, s3, request.getfixturevalue, tmp_path) as subject:
        subject.write()
        yield subject


def new_files(subject):
    return {path for path in subject.s3.files(subject.table.location()) if path.endswith(".parquet")} - subject.inputs


def compact(subject):
    subject.inputs = subject.s3.files(subject.table.location())
    return subject.run("rewriteDataFiles", TASK)


@pytest.mark.parametrize("answer", [None, "lost"])
def test_an_applied_commit_succeeds_whatever_the_response(subject, answer):
    subject.faults.script = [lambda deliver: deliver() or answer]
    outcome = compact(subject)
    assert (outcome.reason, outcome.committed, subject.faults.commits) == ("Completed", "True", 1), outcome.message
    assert pick(outcome.result, "rewrittenFiles", "addedFiles", "commits") == (2, 1, 1)
    assert set(data_files(subject.table)) == new_files(subject)

    subject.write()
    subject.faults.script = [lambda deliver: deliver() or answer]
    assert subject.run("rewriteManifests", {}).result["addedManifests"] == 1
    assert ids(subject.table) == [1, 2, 2]


def test_the_files_of_a_lost_request_are_kept_until_it_is_sent_again(subject):
    subject.faults.script = [lambda deliver: "lost"]
    assert compact(subject).reason == "CommitStateUnknown"
    written = new_files(subject)
    assert len(written) == 1 and subject.clean().deleted == set()
    assert subject.resolve().result["succeeded"] == 1
    assert set(data_files(subject.table)) == written and ids(subject.table) == [1, 2]


def test_a_commit_that_loses_a_race_is_retried_with_the_same_files(subject):
    subject.faults.script = [lambda deliver: subject.write() or deliver()]
    outcome = compact(subject)
    assert (outcome.committed, outcome.result["rewrittenFiles"], subject.faults.commits) == ("True", 2, 2)
    assert set(data_files(subject.table)) == new_files(subject) and ids(subject.table) == [1, 2, 2]


@pytest.mark.parametrize("subject", ["rest"], indirect=True)
@pytest.mark.parametrize("kind", ["rewriteDataFiles", "rewriteManifests"])
def test_the_files_of_a_lost_request_are_kept_although_its_branch_has_moved(subject, kind):
    """The request would land if the branch were set back before it arrived."""
    before = subject.s3.files(subject.table.location())
    at_request = set()

    def empty_the_table(_deliver):
        at_request.update(subject.s3.files(subject.table.location()) - before)
        subject.table.refresh().delete("true")
        return "lost"

    subject.faults.script = [empty_the_table]
    outcome = subject.run(kind, TASK if kind == "rewriteDataFiles" else {})
    assert outcome.reason == "Completed", outcome.message
    subject.clean()
    written = {path for path in at_request if path.endswith((".avro", ".parquet"))}
    assert len(written) >= 2 and written <= subject.s3.files(subject.table.location())


@pytest.mark.parametrize("subject", ["rest", "glue", "hive", "filesystem"], indirect=True)
def test_the_files_of_a_rejected_commit_are_deleted(subject):
    subject.faults.script = [lambda deliver: 403]
    outcome = compact(subject)
    assert (outcome.reason, outcome.committed, new_files(subject)) == ("CommitFailed", "False", set())


@pytest.mark.parametrize("store", STORES)
def test_a_table_is_compacted_in_each_store(tmp_path, stores, store):
    lake = StoreLake(tmp_path, stores(store))
    table = lake.create(commits=5)
    inputs = set(data_files(table))
    assert lake.succeeds(kind="rewriteDataFiles").result["rewrittenFiles"] == 5
    append(table.refresh(), 5)
    assert lake.succeeds(kind="rewriteManifests").result["addedManifests"] == 1
    assert lake.succeeds(ZERO_AGE, kind="expireSnapshots").deleted > inputs
    assert lake.succeeds().deleted == set()
    assert ids(table) == list(range(6))


@pytest.mark.parametrize("store", ["s3", "gcs", "azure"])
def test_a_file_that_needs_several_upload_parts_is_complete(tmp_path, stores, store):
    lake = StoreLake(tmp_path, stores(store))
    chooser = random.Random(0)
    rows = pyarrow.table({"id": range(180), "blob": [chooser.randbytes(100_000) for _ in range(180)]})
    table = lake.catalog.create_table("db.t", rows.schema)
    table.append(rows[:90])
    table.append(rows[90:])
    assert lake.succeeds(TASK, kind="rewriteDataFiles").result["addedBytes"] > 16 << 20
    assert table.refresh().scan().to_arrow().sort_by("id").to_pylist() == rows.to_pylist()


def test_a_failed_upload_commits_nothing(s3_lake, s3_proxy):
    table = s3_lake.create()
    s3_lake.use_proxy(s3_proxy).intercept = lambda request: (
        faults.s3_error(403, "AccessDenied") if request.method == "PUT" and ".parquet" in request.path else None
    )
    before = s3_lake.files()
    outcome = s3_lake.clean(TASK, kind="rewriteDataFiles")
    assert outcome.reason != "Completed" and s3_lake.files() == before
    assert len(data_files(table.refresh())) == 2
