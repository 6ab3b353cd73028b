"""`readReport` and `listTrash`, and the ways in which `restoreFiles` selects a trash."""

import json
import subprocess
from pathlib import Path

import pytest

from support import product
from support.jobs import Jobs
from support.tables import append
from support.trash import TableWithTrash


@pytest.fixture
def subject(tmp_path, s3):
    return TableWithTrash(tmp_path, s3, "disk", "disk")


def run(subject, kind, task, **settings):
    return product.run_task(subject.lake.spec, "db.t", task, kind=kind, secrets=subject.s3.keys, **settings)


def listed(outcome, kind):
    lines = [line.partition(" listing=")[2] for line in outcome.output.splitlines()]
    return [line[kind] for line in map(json.loads, filter(None, lines)) if kind in line]


def test_a_report_is_summed_up_filtered_and_paged(subject):
    subject.orphans([f"{number}.parquet" for number in range(5)] + ["other.orc"])
    subject.put(f"{subject.root}/notes.txt", b"notes")
    subject.clean()

    outcome = run(subject, "readReport", {"files": {"paths": ["*.parquet"], "limit": 2, "offset": 4}})
    (report,) = listed(outcome, "report")
    assert outcome.result == {"reports": 1, "matchingFiles": 5} and len(listed(outcome, "file")) == 1
    assert (report["run"], report["task"]) == ("r", "deleteOrphanFiles")
    assert report["totals"] == [
        {"outcome": "kept", "reason": "UnrecognizedPath", "files": 1, "bytes": 5},
        {"outcome": "trashed", "files": 6, "bytes": 300},
    ]
    (kept,) = listed(run(subject, "readReport", {"files": {"reasons": ["unrecognizedpath"]}}), "file")
    assert kept["path"].endswith("/notes.txt")
    assert run(subject, "readReport", {"run": "other"}).result["reports"] == 0
    assert run(subject, "readReport", {"run": "r", "runUid": "other"}).result["reports"] == 0


@pytest.mark.parametrize("content", [b"", b"\xff\n", b'{"formatVersion":2}\n', None])
def test_a_damaged_report_is_named(subject, content):
    subject.orphans(["a"])
    report = Path(subject.clean().result["reportLocation"].removeprefix("file://"))
    report.write_bytes(report.read_bytes()[:-9] if content is None else content)
    outcome = run(subject, "readReport", {})
    assert outcome.reason == "ReadFailed" and report.name in outcome.message


def test_the_trash_lists_only_what_can_be_restored_and_all_of_it_is_restored(subject):
    first = subject.orphans(["a", "b"])
    subject.clean()
    second = subject.orphans(["c"], size=7)
    subject.clean()
    outcome = run(subject, "listTrash", {})
    assert outcome.result == {"folders": 2, "trashedFiles": 3, "trashedBytes": 107}
    assert {file["path"].removeprefix("file://") for file in listed(outcome, "file")} == set(first | second)

    assert run(subject, "restoreFiles", {"run": "other"}).reason == "InvalidSpec"
    assert run(subject, "restoreFiles", {"all": True}).result["restoredFiles"] == 3
    assert all(subject.read(file) == content for file, content in (first | second).items())
    assert run(subject, "restoreFiles", {"run": "r"}).result["presentFiles"] == 3

    Path(listed(outcome, "file")[0]["trashPath"].removeprefix("file://")).unlink()
    assert run(subject, "listTrash", {}).result["trashedFiles"] == 2


@pytest.mark.parametrize("trashes_without_copy", [[], [0], [1], [0, 1]])
def test_a_file_in_two_trashes_counts_once_in_a_dry_run_as_in_a_real_one(subject, trashes_without_copy):
    for _ in range(2):
        ((file, content),) = subject.orphans(["a"]).items()
        subject.clean()
    copies = listed(run(subject, "listTrash", {}), "file")
    assert len(copies) == 2
    for index in trashes_without_copy:
        Path(copies[index]["trashPath"].removeprefix("file://")).unlink()

    predicted = run(subject, "restoreFiles", {"all": True}, dryRun=True)
    assert not Path(file).exists()
    real = run(subject, "restoreFiles", {"all": True})
    assert (predicted.reason, predicted.result) == (real.reason, real.result)
    if len(trashes_without_copy) == 2:
        assert (real.reason, real.result["missingFiles"]) == ("VerificationFailed", 1)
    else:
        assert (real.reason, real.result["restoredFiles"], subject.read(file)) == ("Completed", 1, content)


def test_the_table_of_results_shows_which_task_was_skipped(subject):
    manifests = product.manifests(subject.lake.spec, "db.t", {}, subject.s3.keys, kind="checkpointLog")
    printed = product.lakewarden("run", "-f", "-", stdin=manifests).stdout
    assert printed.splitlines()[1].split()[1:] == ["Completed", "checkpointLog", "skipped"]
    assert "checkpointLog was skipped. It is an Iceberg table" in printed


def test_undoing_an_expiry_names_the_earlier_metadata_and_emptying_frees_what_was_trashed(subject):
    append(subject.table, 9)
    earlier = subject.table.metadata_location
    task = {"olderThan": "0s", "allowShortRetention": True, "trash": {"keepFor": "7d"}}
    expired = run(subject, "expireSnapshots", task).result
    restored = run(subject, "restoreFiles", {"trashLocation": expired["trashLocation"]}).result
    assert restored["earlierMetadataLocation"].removeprefix("file://") == earlier.removeprefix("file://")

    sizes = [file["size"] for file in listed(run(subject, "listTrash", {}), "file") if ".avro" in file["path"]]
    subject.make_due()
    assert run(subject, "expireSnapshots", task).result["emptiedBytes"] == sum(sizes) == expired["trashedBytes"]


def test_a_report_says_what_caused_its_run(subject, tmp_path):
    subject.orphans(["a"])
    jobs = Jobs(tmp_path, subject.lake.spec, {"identifier": "db.t"}, [{"deleteOrphanFiles": {}}])
    jobs.work_order["spec"]["cause"] = cause = {"trigger": "Schedule", "policy": "nightly"}
    report = jobs.work("whole")["tasks"][0]["deleteOrphanFiles"]["reportLocation"]
    header = json.loads(subject.read(report).splitlines()[0])
    assert (header["run"], header["runUid"], header["cause"]) == ("r", "run-1", cause)


def test_the_table_of_results_does_not_show_trashed_files_as_deleted(subject):
    subject.orphans(["a", "b"])
    manifests = product.manifests(subject.lake.spec, "db.t", {}, subject.s3.keys)
    header, row = product.lakewarden("run", "-f", "-", stdin=manifests).stdout.splitlines()[:2]
    assert dict(zip(header.split()[-4:], row.split()[-4:], strict=True)) == {
        "DELETED": "0",
        "TRASHED": "2",
        "FAILED": "0",
        "KEPT": "0",
    }


def test_the_shell_completes_a_subcommand():
    script = product.lakewarden("completion", "bash").stdout
    script += 'COMP_WORDS=(lakewarden val); COMP_CWORD=1; _lakewarden lakewarden val lakewarden; echo "$COMPREPLY"'
    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "validate\n"
