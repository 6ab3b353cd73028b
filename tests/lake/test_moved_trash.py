"""The trash follows a table whose location has changed, and no table takes another's trash."""

import json
import shutil
from pathlib import Path

import pytest

from support import product
from support.delta import Delta
from support.tables import Lake, append, data_files, edit_json, ids, local, put_file
from support.trash import TableWithTrash


@pytest.fixture(params=["in the table", "stateLocation"])
def found(request, tmp_path, s3):
    found = TableWithTrash(tmp_path, s3, "local", "local")
    if request.param == "stateLocation":
        found.state = found.lake.spec["stateLocation"] = f"{tmp_path}/_lakewarden"
    return found


def set_location(table, location):
    """PyIceberg cannot change a location, so this edits the current version, and the next commit follows it."""
    edit_json(table.metadata_location, lambda metadata: metadata.update(location=f"file://{location}"))
    table.refresh().transaction().set_properties(moved="yes").commit_transaction()


def test_a_moved_table_restores_from_its_old_trash_and_empties_only_the_rest(found, tmp_path):
    found.trash_live_files(data_files(found.table)[0])
    found.orphans("a")
    found.clean({"allowMissingFiles": True})
    set_location(found.table, tmp_path / "moved")
    found.make_due()

    assert found.clean({"allowMissingFiles": True}).result["emptiedFiles"] == 1
    assert found.restore().result["restoredFiles"] == 1 and ids(found.table) == [0, 1]
    assert found.clean({}).result["emptiedFiles"] == 1
    found.clean({})
    assert found.trash() == set() and not list(tmp_path.rglob("inherited.json"))


def test_the_old_trash_is_remembered_after_the_metadata_has_forgotten_the_location(found, tmp_path):
    found.orphans("a")
    found.clean({})
    set_location(found.table, tmp_path / "moved")
    assert found.clean({}, "--dry-run").reason == "Completed" and not list(tmp_path.rglob("inherited.json"))
    assert found.clean({}).result["emptiedFiles"] == 0

    found.table.transaction().set_properties({"write.metadata.previous-versions-max": "1"}).commit_transaction()
    found.table.delete("id < 5")
    append(found.table, 7)
    found.table.maintenance.expire_snapshots().by_ids([s.snapshot_id for s in found.table.snapshots()[:-1]]).commit()
    assert found.root not in local(found.table.refresh().metadata_location).read_text()

    found.make_due()
    assert found.clean({}).result["emptiedFiles"] == 1


def test_a_table_at_the_old_location_and_the_moved_one_each_empty_their_own(found, tmp_path):
    found.orphans("a")
    own = found.clean({}).result["trashLocation"]
    set_location(found.table, tmp_path / "moved")
    shutil.move(f"{found.root}/metadata", tmp_path / "aside")
    found.lake.catalog.create_table("db.new", found.table.schema(), location=f"file://{found.root}")
    put_file(Path(found.root, "data/b"))
    spare = {"exclude": ["*.parquet"]}
    others = found.lake.clean(spare, table="db.new").result["trashLocation"]
    found.make_due()

    assert found.lake.clean(spare, "--dry-run", table="db.new").result["emptiedFiles"] == 1
    shutil.copytree(tmp_path / "aside", f"{found.root}/metadata", dirs_exist_ok=True)
    assert found.clean({}).result["emptiedFiles"] == 1
    assert not Path(own).exists() and Path(others.removeprefix("file://"), "0/0").exists()


def test_a_second_registration_that_moves_away_leaves_the_first_ones_trash(found, tmp_path):
    other = Lake(tmp_path, name="other")
    other.spec |= {key: value for key, value in found.lake.spec.items() if key == "stateLocation"}
    content = json.loads(local(found.table.metadata_location).read_text()) | {"location": f"file://{tmp_path}/moved"}
    start = put_file(tmp_path / "moved/metadata/00003-second.metadata.json", json.dumps(content).encode())
    other.catalog.register_table("db.t", f"file://{start}")
    append(found.table, 2)
    found.orphans("a")
    found.clean({})
    found.make_due()

    assert other.clean({}).result["emptiedFiles"] == 0
    assert found.clean({}).result["emptiedFiles"] == 1


def test_the_trash_of_a_dropped_table_is_emptied_once_its_uuid_is_named(tmp_path, s3):
    found = TableWithTrash(tmp_path, s3, "local", "local")
    found.orphans("a")
    found.clean({})
    found.make_due()
    dropped = str(found.table.metadata.table_uuid)
    found.lake.catalog.purge_table("db.t")
    found.lake.create()

    outcome = found.clean({})
    assert outcome.result["emptiedFiles"] == 0 and dropped in outcome.output
    assert found.clean({"ignoreTableUuids": [dropped]}).result["emptiedFiles"] == 1


@pytest.mark.parametrize("has_state_location", [False, True])
def test_a_delta_table_takes_its_trash_along_and_a_copy_does_not(delta, tmp_path, has_state_location):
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
