"""Tests for the trash and restoreFiles: on a local disk, on MinIO, and between the two."""

import os
import time
from pathlib import Path

import pytest

from support import product
from support.proxy import s3_error
from support.tables import data_files, edit_json, ids, local, manifests_of, put_file
from support.trash import TRASH, TableWithTrash

AWKWARD = ["a b+c%20d%", "ünï/中文 😀", "p=a%3Ab/q?x=1&y#z", "quote'\"<&>", "back\\slash*[x]", "-rf", "n" * 250, "a#1"]


@pytest.fixture(params=["local-local", "s3-s3", "local-s3", "s3-local"])
def anywhere(request, tmp_path, s3):
    return TableWithTrash(tmp_path, s3, *request.param.split("-"))


@pytest.fixture(params=["local", "s3"])
def one_store(request, tmp_path, s3):
    return TableWithTrash(tmp_path, s3, request.param, request.param)


def test_orphans_with_any_name_and_size_are_restored_byte_for_byte(anywhere):
    orphans = anywhere.orphans(AWKWARD) | anywhere.orphans(["empty"], 0) | anywhere.orphans(["large"], 9 << 20)
    assert anywhere.clean(TRASH, "--dry-run").deleted == anywhere.trash() == set()

    trashed = anywhere.clean()
    lines = trashed.report(anywhere.read)[1]
    kept = {file for file, line in lines.items() if line.get("reason") == "IrregularName"}
    assert kept == ({f"{anywhere.root}/data/a#1"} if anywhere.state[:3] == "s3:" != anywhere.root[:3] else set())
    assert (trashed.reason, trashed.deleted) == ("Completed", set(orphans) - kept), trashed.message
    assert all(anywhere.read(lines[file]["trashPath"]) == orphans[file] for file in trashed.deleted)

    trash = trashed.result["trashLocation"]
    count = len(trashed.deleted)
    assert anywhere.restore().result["restoredFiles"] == 0
    assert anywhere.restore("--dry-run", trashLocation=trash).result["restoredFiles"] == count
    assert not trashed.deleted & anywhere.lake.files()
    restored = anywhere.restore(trashLocation=trash + "/")
    assert (restored.reason, restored.result["restoredFiles"]) == ("Completed", count), restored.message
    assert {
        file: anywhere.read(file) for file in anywhere.lake.files() if "/data/0" not in file
    }.items() >= orphans.items()
    assert not [file for file in anywhere.lake.files() if "lakewarden-restoring" in file]
    assert anywhere.restore(trashLocation=trash).result["presentFiles"] == count
    assert ids(anywhere.table) == [0, 1]


def test_a_local_name_may_contain_a_line_break(on_disk):
    orphans = on_disk.orphans(["two\nlines\t\x01"])
    trash = on_disk.clean().result["trashLocation"]
    assert on_disk.restore(trashLocation=trash).result["restoredFiles"] == 1
    assert all(on_disk.read(file) == content for file, content in orphans.items())


@pytest.mark.parametrize("size", [5, 9 << 20])
def test_a_file_that_appears_during_the_restore_is_not_overwritten(on_s3, s3_proxy, size):
    (file,) = on_s3.orphans(["x"], size)
    trash = on_s3.clean().result["trashLocation"]

    def write_first(request):
        if request.method in ("PUT", "POST") and "/data/x" in request.path:
            on_s3.put(file, b"newer")

    s3_proxy.intercept = write_first
    outcome = on_s3.restore(trashLocation=trash)
    assert (outcome.reason, outcome.result["presentFiles"], on_s3.read(file)) == ("Completed", 1, b"newer")


def test_a_missing_referenced_file_is_restored_from_any_trash_and_is_never_emptied(one_store):
    table = one_store.table
    live = [table.current_snapshot().manifest_list, *manifests_of(table), *data_files(table)]
    one_store.trash_live_files(*live[:3])
    (orphan,) = one_store.orphans(["orphan"])
    one_store.trash_live_files(*live[3:], orphan)
    assert one_store.clean().reason == "ReadFailed"

    restored = one_store.restore()
    assert (restored.reason, restored.result["restoredFiles"]) == ("Completed", 5), restored.message
    assert ids(table) == [0, 1] and orphan not in one_store.lake.files()

    one_store.trash_live_files(live[-1])
    one_store.make_due()
    assert "restoreFiles" in one_store.lake.refuses("LiveFilesMissing", TRASH)
    emptied = one_store.clean({"allowMissingFiles": True})
    assert b"NeededByTable" in one_store.read(emptied.result["trashReportLocation"])
    assert one_store.restore().result["restoredFiles"] == 1 and ids(table) == [0, 1]


def test_a_file_that_no_trash_holds_fails_the_restore(on_disk):
    file = local(data_files(on_disk.table)[0])
    file.unlink()
    outcome = on_disk.restore()
    assert (outcome.reason, outcome.result["missingFiles"]) == ("VerificationFailed", 1)
    assert file.name in outcome.message


def test_the_trash_record_decides_when_it_is_due_and_file_times_do_not(anywhere):
    anywhere.orphans("abc")
    trash = anywhere.clean().result["trashLocation"]
    held = anywhere.trash()
    for file in held:
        anywhere.put(file, anywhere.read(file))
    assert anywhere.clean({"trash": {"keepFor": "1s"}}).result["emptiedFiles"] == 0

    anywhere.make_due()
    assert anywhere.clean({}, "--dry-run").result["emptiedFiles"] == 3 and anywhere.trash() == held
    assert anywhere.clean({}).result["emptiedFiles"] == 3 and anywhere.trash() == set()
    assert "emptied" in anywhere.restore(trashLocation=trash).message


def test_a_restored_file_is_young_again(on_disk):
    (file,) = on_disk.orphans(["x"])
    on_disk.restore(trashLocation=on_disk.clean().result["trashLocation"])
    assert product.run_task(on_disk.lake.spec, "db.t").kept() == {file: "TooRecent"}


@pytest.mark.parametrize("edit", [{"formatVersion": 2}, {"files": [{"path": "relative", "size": 1}]}])
def test_a_record_that_cannot_be_read_keeps_its_files(on_disk, edit):
    on_disk.orphans("a")
    on_disk.clean()
    on_disk.make_due()
    held = on_disk.trash()
    (record,) = (file for file in held if file.endswith(".json"))
    edit_json(record, lambda content: content.update(edit))
    outcome = on_disk.clean()
    assert (outcome.reason, on_disk.trash()) == ("ReadFailed", held) and record in outcome.message


def test_another_tables_trash_is_refused(on_disk):
    on_disk.orphans("a")
    task = {"trashLocation": on_disk.clean().result["trashLocation"]}
    on_disk.lake.create("other")
    assert on_disk.root in on_disk.lake.refuses("InvalidSpec", task, kind="restoreFiles", table="db.other")


@pytest.mark.parametrize("fault", ["record", "copy", "other bytes"])
def test_a_file_is_kept_unless_its_copy_in_the_trash_is_verified(on_s3, s3_proxy, fault):
    on_s3.orphans("a")

    def intercept(request):
        if (
            request.method == "PUT"
            and "/trash/" in request.path
            and request.path.endswith(".json") == (fault == "record")
        ):
            if fault != "other bytes":
                return s3_error(403, "AccessDenied")
            answer = s3_proxy.forward(request)
            on_s3.put(f"s3:/{request.path}", bytes(50))
            return answer

    s3_proxy.intercept = intercept
    assert on_s3.lake.refuses("DeleteFailed", TRASH)


def test_a_kill_at_any_write_to_s3_leaves_each_file_in_the_table_or_in_the_trash(on_s3, s3_proxy):
    orphans = on_s3.orphans(AWKWARD[:3])
    scan = TRASH | {"olderThan": "0s", "allowShortRetention": True}

    def is_killed_at(number, kind, task):
        writes = iter(range(1000))

        def intercept(request):
            if request.method not in ("GET", "HEAD") and next(writes) == number:
                process.kill()

        s3_proxy.intercept = intercept
        process = on_s3.start(kind, task)
        code = process.wait(60)
        assert code in (0, -9) and on_s3.can_recover(orphans)
        return code != 0

    kills = 0
    while is_killed_at(kills, "deleteOrphanFiles", scan):
        kills += 1
    assert kills >= 6 and not set(orphans) & on_s3.lake.files()
    for trash in {file.rsplit("/", 1)[0] for file in on_s3.trash() if file.endswith(".json")}:
        s3_proxy.intercept = lambda request: None
        if on_s3.restore("--dry-run", trashLocation=trash).reason == "Completed":
            while is_killed_at(0, "restoreFiles", {"trashLocation": trash}):
                pass
    assert all(on_s3.read(file) == content for file, content in orphans.items())


def test_kills_on_a_local_disk_leave_each_file_in_the_table_or_in_the_trash(on_disk):
    orphans = on_disk.orphans([f"{number} ü#" for number in range(3000)])
    folder = f"{on_disk.root}/data"
    interrupted = 0

    def kill_once_it_has_moved_a_file(kind, task):
        before = len(os.listdir(folder))
        process = on_disk.start(kind, task)
        while process.poll() is None and len(os.listdir(folder)) == before:
            time.sleep(0.001)
        process.kill()
        assert process.wait() in (0, -9) and on_disk.can_recover(orphans)

    for _ in range(3):
        kill_once_it_has_moved_a_file("deleteOrphanFiles", TRASH | {"maxDeletePercent": 100, "maxConcurrentDeletes": 1})
        interrupted += 0 < len(set(orphans) & on_disk.lake.files()) < len(orphans)
    assert interrupted and on_disk.clean(TRASH | {"maxDeletePercent": 100}).reason == "Completed"
    for trash in Path(on_disk.state, "trash").iterdir():
        kill_once_it_has_moved_a_file("restoreFiles", {"trashLocation": str(trash)})
        on_disk.restore(trashLocation=str(trash))
    assert all(on_disk.read(file) == content for file, content in orphans.items())


def test_a_pause_config_map_in_the_manifests_stops_deletion_but_not_copies(pair):
    table = pair.source.create()
    orphan = put_file(local(table.location()) / "data/orphan")
    tasks = [{"expireSnapshots": {"olderThan": "0s", "allowShortRetention": True}}, {"deleteOrphanFiles": {}}]
    tasks.append({"copyTable": {"prefixes": pair.prefixes}})
    pause = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: lakewarden-pause}}"
    done = product.lakewarden(
        "run", "-f", "-", "-o", "json", stdin=product.manifests(pair.source.spec, "db.t", tasks=tasks) + pause
    )
    outcome = product.Outcome(done.returncode, done.stdout, done.stderr)
    assert outcome.reason == "DeletionPaused" and outcome.run["status"]["tasks"][2]["copyTable"]["copiedFiles"]
    assert os.path.exists(orphan) and len(table.refresh().snapshots()) == 2
