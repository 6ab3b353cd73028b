"""A table keeps its trash when its location changes, and no table empties the trash of another."""

import json
import shutil
from pathlib import Path

import pytest

from support import product
from support.delta import Delta
from support.tables import Lake, append, data_files, edit_json, ids, local, put_file
from support.trash import TableWithTrash


@pytest.fixture(params=["in the table", "stateLocation"])
def subject(request, tmp_path, s3):
    subject = TableWithTrash(tmp_path, s3, "local", "local")
    if request.param == "stateLocation":
        subject.state = subject.lake.spec["stateLocation"] = f"{tmp_path}/_lakewarden"
    return subject


def set_location(table, location):
    """Edits the location in the current metadata file and commits, because PyIceberg cannot change a location."""
    edit_json(table.metadata_location, lambda metadata: metadata.update(location=f"file://{location}"))
    table.refresh().transaction().set_properties(moved="yes").commit_transaction()


def test_a_moved_table_restores_from_its_old_trash_and_empties_only_the_rest(subject, tmp_path):
    subject.trash_live_files(data_files(subject.table)[0])
    subject.orphans("a")
    subject.clean({"allowMissingFiles": True})
    set_location(subject.table, tmp_path / "moved")
    subject.make_due()

    assert subject.clean({"allowMissingFiles": True}).result["emptiedFiles"] == 1
    assert subject.restore().result["restoredFiles"] == 1 and ids(subject.table) == [0, 1]
    assert subject.clean({}).result["emptiedFiles"] == 1
    subject.clean({})
    assert subject.trash() == set() and not list(tmp_path.rglob("inherited.json"))


def test_the_old_trash_is_found_after_the_metadata_stops_mentioning_the_old_location(subject, tmp_path):
    subject.orphans("a")
    subject.clean({})
    set_location(subject.table, tmp_path / "moved")
    assert subject.clean({}, "--dry-run").reason == "Completed" and not list(tmp_path.rglob("inherited.json"))
    assert subject.clean({}).result["emptiedFiles"] == 0

    subject.table.transaction().set_properties({"write.metadata.previous-versions-max": "1"}).commit_transaction()
    subject.table.delete("id < 5")
    append(subject.table, 7)
    subject.table.maintenance.expire_snapshots().by_ids(
        [s.snapshot_id for s in subject.table.snapshots()[:-1]]
    ).commit()
    assert subject.root not in local(subject.table.refresh().metadata_location).read_text()

    subject.make_due()
    assert subject.clean({}).result["emptiedFiles"] == 1


def test_a_moved_table_and_a_new_table_at_its_old_location_each_empty_only_their_own_trash(subject, tmp_path):
    subject.orphans("a")
    own = subject.clean({}).result["trashLocation"]
    set_location(subject.table, tmp_path / "moved")
    shutil.move(f"{subject.root}/metadata", tmp_path / "aside")
    subject.lake.catalog.create_table("db.new", subject.table.schema(), location=f"file://{subject.root}")
    put_file(Path(subject.root, "data/b"))
    keep_parquet = {"exclude": ["*.parquet"]}
    others = subject.lake.clean(keep_parquet, table="db.new").result["trashLocation"]
    subject.make_due()

    assert subject.lake.clean(keep_parquet, "--dry-run", table="db.new").result["emptiedFiles"] == 1
    shutil.copytree(tmp_path / "aside", f"{subject.root}/metadata", dirs_exist_ok=True)
    assert subject.clean({}).result["emptiedFiles"] == 1
    assert not Path(own).exists() and Path(others.removeprefix("file://"), "0/0").exists()


def test_a_second_registration_that_has_moved_does_not_empty_the_trash_of_the_first(subject, tmp_path):
    other = Lake(tmp_path, name="other")
    other.spec |= {key: value for key, value in subject.lake.spec.items() if key == "stateLocation"}
    content = json.loads(local(subject.table.metadata_location).read_text()) | {"location": f"file://{tmp_path}/moved"}
    start = put_file(tmp_path / "moved/metadata/00003-second.metadata.json", json.dumps(content).encode())
    other.catalog.register_table("db.t", f"file://{start}")
    append(subject.table, 2)
    subject.orphans("a")
    subject.clean({})
    subject.make_due()

    assert other.clean({}).result["emptiedFiles"] == 0
    assert subject.clean({}).result["emptiedFiles"] == 1


def test_the_trash_of_a_dropped_table_is_emptied_once_its_uuid_is_named(tmp_path, s3):
    subject = TableWithTrash(tmp_path, s3, "local", "local")
    subject.orphans("a")
    subject.clean({})
    subject.make_due()
    dropped = str(subject.table.metadata.table_uuid)
    subject.lake.catalog.purge_table("db.t")
    subject.lake.create()

    outcome = subject.clean({})
    assert outcome.result["emptiedFiles"] == 0 and dropped in outcome.output
    assert subject.clean({"ignoreTableUuids": [dropped]}).result["emptiedFiles"] == 1


@pytest.mark.parametrize("has_state_location", [False, True])
def test_a_moved_delta_table_inherits_its_trash_but_a_copy_does_not(delta, tmp_path, has_state_location):
    state = {"stateLocation": f"{tmp_path}/state"} if has_state_location else {}

    def run(table, kind, task=None):
        return product.run_task(table.spec | state, table.root, task, kind=kind, format="Delta")

    delta.write(1).write(2)
    commit = Path(delta.root, "_delta_log", f"{1:020}.json")
    content = commit.read_bytes()
    commit.unlink()
    assert run(delta, "deleteOrphanFiles", {"olderThan": "0s", "allowShortRetention": True}).result["trashedFiles"] == 1
    commit.write_bytes(content)

    moved = Delta(tmp_path / "elsewhere/t")
    shutil.copytree(delta.root, moved.root)
    if has_state_location:
        assert run(moved, "restoreFiles").reason == "VerificationFailed"
    shutil.rmtree(delta.root)
    assert run(moved, "restoreFiles").result["restoredFiles"] == 1
    assert moved.ids() == [1, 2] and not Path(delta.root).exists()
