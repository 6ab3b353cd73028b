"""The files that the trash holds by default, how they are copied, and the order in which old metadata is deleted."""

import json
import re
import threading
import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from support.proxy import s3_error
from support.servers import key_of
from support.tables import data_files, ids, local, put_file
from support.trash import TRASH, TableWithTrash

SHORT_LOG = {"write.metadata.previous-versions-max": "1"}


def supersede(subject, commits=6):
    """Commits repeatedly, and returns the metadata files that are no longer in the metadata log, oldest first."""
    for number in range(commits):
        subject.table.transaction().set_properties(SHORT_LOG | {"number": str(number)}).commit_transaction()
    return sorted(file for file in subject.lake.files() if file.endswith(".metadata.json"))[:-2]


def outcomes(subject, outcome):
    return {file: line["outcome"] for file, line in outcome.report(subject.read)[1].items()}


def test_by_default_orphans_are_trashed_for_a_week_and_superseded_metadata_is_deleted(on_disk):
    old = supersede(on_disk)
    (orphan,) = on_disk.orphans("a")
    failed_commit = put_file(local(on_disk.root) / f"metadata/00001-{uuid.uuid4()}.metadata.json", b"")
    put_file(local(on_disk.root) / "data/young", b"123", time.time())

    outcome = on_disk.clean({})

    expected = dict.fromkeys(old, "deleted") | {orphan: "trashed", failed_commit: "trashed"}
    assert outcomes(on_disk, outcome) == expected | {f"{on_disk.root}/data/young": "kept"}
    result = outcome.result
    assert (result["deletedFiles"], result["trashedFiles"], result["trashedBytes"]) == (len(old) + 2, 2, 50)
    assert result["keptByReason"] == {"TooRecent": {"files": 1, "bytes": 3}}
    remaining = datetime.fromisoformat(result["trashDueTime"]) - datetime.now(UTC)
    assert abs(remaining - timedelta(days=7)) < timedelta(minutes=5)
    assert on_disk.restore(trashLocation=result["trashLocation"]).result["restoredFiles"] == 2


@pytest.mark.parametrize(("keep_for", "expected"), [("0s", "deleted"), ("1d", "trashed")])
def test_an_explicit_trash_setting_applies_to_all_files(on_disk, keep_for, expected):
    garbage = [*supersede(on_disk), *on_disk.orphans("a")]
    outcome = on_disk.clean({"trash": {"keepFor": keep_for}})
    assert outcomes(on_disk, outcome) == dict.fromkeys(garbage, expected)
    assert bool(on_disk.trash()) == ("trashLocation" in outcome.result) == (expected == "trashed")


@pytest.mark.parametrize(("task", "trashed"), [({}, 1), (TRASH, 2)])
def test_a_file_that_a_delta_log_has_removed_skips_the_default_trash(delta, task, trashed):
    delta.write(1).write(2, mode="overwrite")
    put_file(local(delta.root) / "part-orphan.parquet")
    result = delta.vacuum(task | {"olderThan": "0s", "allowShortRetention": True}).result
    assert (result["deletedFiles"], result["trashedFiles"], delta.ids()) == (2, trashed, [2])


@pytest.mark.parametrize("kind", ["plain", "multipart", "kms"])
def test_copies_run_in_parallel_on_the_server_and_nothing_is_downloaded(on_s3, s3, s3_proxy, kind):
    orphans = on_s3.orphans(f"orphan-{number}" for number in range(8))
    for file, content in orphans.items() if kind == "multipart" else ():
        upload = {"Bucket": "lake", "Key": key_of(file)}
        upload["UploadId"] = s3.client.create_multipart_upload(**upload)["UploadId"]
        etag = s3.client.upload_part(**upload, PartNumber=1, Body=content)["ETag"]
        s3.client.complete_multipart_upload(**upload, MultipartUpload={"Parts": [{"PartNumber": 1, "ETag": etag}]})
    all_in_flight = threading.Barrier(len(orphans), timeout=20)

    def intercept(request):
        if "x-amz-copy-source" in request.headers:
            all_in_flight.wait()
        if kind == "kms" and request.method == "HEAD":
            status, body, *headers = s3_proxy.forward(request)
            headers = [(name, value) for name, value in headers if name.lower() != "etag"]
            return status, body, *headers, ("etag", uuid.uuid4().hex), ("x-amz-server-side-encryption", "aws:kms")

    s3_proxy.intercept = intercept
    outcome = on_s3.clean({})

    assert outcome.deleted == set(orphans) and on_s3.can_recover(orphans) and not all_in_flight.broken
    reads = [request.path for request in s3_proxy.requests if request.method == "GET" and "?" not in request.path]
    assert not [path for path in reads if "/orphan-" in path or "/trash/" in path]


def test_an_archived_object_is_kept_and_counted_and_the_others_are_trashed(on_s3, s3_proxy):
    archived, *others = on_s3.orphans(["archived", *"abc"])

    def intercept(request):
        source = request.path if request.method == "GET" else request.headers.get("x-amz-copy-source", "")
        return s3_error(403, "InvalidObjectState") if source.endswith("/archived") else None

    s3_proxy.intercept = intercept
    outcome = on_s3.clean({})

    assert (outcome.reason, outcome.deleted) == ("Completed", set(others)), outcome.message
    assert outcome.result["keptByReason"] == {"CannotBeCopied": {"files": 1, "bytes": 50}}
    assert (outcome.result["orphanFiles"], outcome.result["keptFiles"], outcome.result["failedFiles"]) == (3, 1, 0)
    assert outcome.report(on_s3.read)[1][archived]["reason"] == "CannotBeCopied"


def test_the_records_of_many_runs_are_read_in_parallel(on_s3, s3_proxy):
    for name in "abcd":
        on_s3.orphans(name)
        on_s3.clean({})
    all_in_flight = threading.Barrier(4, timeout=20)

    def intercept(request):
        if request.method == "GET" and request.path.endswith("/0.json"):
            all_in_flight.wait()

    s3_proxy.intercept = intercept
    assert on_s3.clean({}).reason == "Completed" and not all_in_flight.broken


def refuse_to_delete(proxy, key):
    """Makes S3 deny the deletion of one key, and asserts that no other key is in the same bulk request."""

    def intercept(request):
        if request.is_delete and f"<Key>{key}</Key>".encode() in request.body:
            others = [other for other in re.findall("<Key>(.*?)</Key>", request.body.decode()) if other != key]
            assert not others, "Order is not guaranteed within a bulk delete."
            return (
                200,
                f"<DeleteResult><Error><Key>{key}</Key><Code>AccessDenied</Code></Error></DeleteResult>".encode(),
            )

    proxy.intercept = intercept


@pytest.mark.parametrize("task", [{"maxConcurrentDeletes": 64}, TRASH])
def test_newer_metadata_files_are_kept_if_an_older_one_cannot_be_deleted(on_s3, s3_proxy, task):
    old = supersede(on_s3)
    (orphan,) = on_s3.orphans("a")
    refuse_to_delete(s3_proxy, key_of(old[3]))

    outcome = on_s3.clean(task)
    assert (outcome.reason, outcome.deleted) == ("DeleteFailed", {orphan, *old[:3]})
    assert [outcomes(on_s3, outcome)[file] for file in old[3:]] == ["failed"] + ["notAttempted"] * len(old[4:])

    s3_proxy.intercept = lambda request: None
    assert on_s3.clean(task).deleted == set(old[3:])


def test_emptying_the_trash_deletes_metadata_files_oldest_first(on_s3, s3_proxy):
    old = supersede(on_s3, commits=12)
    lines = on_s3.clean().report(on_s3.read)[1]
    copies = [lines[file]["trashPath"] for file in old]
    on_s3.make_due()
    refuse_to_delete(s3_proxy, key_of(copies[3]))
    assert on_s3.clean().reason == "DeleteFailed"
    assert on_s3.trash() & set(copies) == set(copies[3:])


def test_newer_metadata_files_are_kept_if_an_older_one_is_too_recent(on_disk):
    old = supersede(on_disk)
    for file in old:
        put_file(local(file), local(file).read_bytes())
    local(old[2]).touch()
    outcome = on_disk.run({})
    assert outcome.kept() == dict.fromkeys(old[2:], "TooRecent")
    assert on_disk.lake.files() & set(old) == set(old[2:])


@pytest.mark.parametrize("store", ["local", "s3"])
def test_expiry_with_a_trash_can_be_undone_and_empties_it_without_an_orphan_scan(tmp_path, s3, store):
    subject = TableWithTrash(tmp_path, s3, store, store)
    replaced = data_files(subject.table)
    subject.table.delete("id < 5")
    earlier = subject.table.metadata_location
    earlier_content = subject.read(earlier)
    snapshot = subject.table.snapshots()[1].snapshot_id

    expired = subject.lake.expire(TRASH, secrets=s3.keys)
    result = expired.result
    assert {file.removeprefix("file://") for file in replaced} <= expired.deleted
    assert result["trashedFiles"] == len(expired.deleted) and result["trashedBytes"] > 0 and result["trashDueTime"]
    assert earlier_content in map(subject.read, subject.trash())

    assert subject.restore(trashLocation=result["trashLocation"]).result["restoredFiles"] == len(expired.deleted)
    before = subject.lake.catalog.register_table("db.before", earlier)
    assert sorted(before.scan(snapshot_id=snapshot).to_arrow()["id"].to_pylist()) == [0, 1]
    subject.lake.catalog.drop_table("db.before")

    subject.make_due()
    emptied = subject.lake.expire({}, secrets=s3.keys).result
    assert (emptied["expiredSnapshots"], emptied["emptiedFiles"], subject.trash()) == (
        0,
        len(expired.deleted) + 1,
        set(),
    )
    assert json.loads(subject.read(emptied["trashReportLocation"]).splitlines()[0])["task"] == "expireSnapshots"


def test_expiry_keeps_a_trashed_file_that_the_table_references(on_disk):
    on_disk.trash_live_files(data_files(on_disk.table)[0])
    on_disk.make_due()
    outcome = on_disk.lake.expire({"retainLast": 10})
    assert b"NeededByTable" in on_disk.read(outcome.result["trashReportLocation"])
    assert on_disk.restore().result["restoredFiles"] == 1 and ids(on_disk.table) == [0, 1]
