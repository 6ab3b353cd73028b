"""Iceberg tables whose recorded counts are wrong, or whose newest metadata file has an unrecognised name."""

import gzip
import shutil

import pytest

from support import product
from support.tables import append, edit_avro, edit_json, files, ids, local, manifests_of, put_file

IGNORE_TOTALS = "lakewarden.ignore-snapshot-totals"
NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


def test_clickhouse_121222_overstated_counts_matter_only_if_the_length_is_wrong_too(lake):
    table = lake.create(commits=1)
    orphan = put_file(local(table.location()) / "data/orphan.parquet")
    edit_avro(table.current_snapshot().manifest_list, lambda manifest: manifest.update(existing_files_count=1))
    assert lake.clean().deleted == {orphan} and ids(table) == [0]
    assert lake.clean(kind="verifyTable").reason == "Completed"

    manifest = local(manifests_of(table)[0])
    content = manifest.read_bytes()
    manifest.write_bytes(content[: content.rindex(content[-16:], 0, -16) + 16])
    assert manifest.name in lake.refuses("ReadFailed")


@pytest.mark.parametrize("value", ["7, {id}", "all"])
def test_the_remedy_for_a_wrong_total_works_for_an_old_snapshot_too(lake, value):
    table = lake.create()
    orphan = put_file(local(table.location()) / "data/orphan.parquet")
    wrong = table.snapshots()[0].snapshot_id
    edit_json(table.metadata_location, lambda data: data["snapshots"][0]["summary"].update({"total-data-files": "9"}))
    message = lake.refuses("ReadFailed")
    assert f"add {wrong} to" in message and IGNORE_TOTALS in message

    table.refresh().transaction().set_properties({IGNORE_TOTALS: "7"}).commit_transaction()
    lake.refuses("ReadFailed")
    table.transaction().set_properties({IGNORE_TOTALS: value.format(id=wrong)}).commit_transaction()
    assert lake.clean().deleted == {orphan}
    assert lake.clean(kind="verifyTable").reason == "Completed"
    assert lake.expire(NO_RETENTION).result["expiredSnapshots"] == 1 and ids(table) == [0, 1]


class Directory:
    """A table with three versions in the Hadoop layout. The last metadata file has the name `newest`."""

    def __init__(self, lake, newest):
        self.root = local(lake.warehouse) / "db/t"
        self.metadata = self.root / "metadata"
        self.catalog = {"filesystem": {"warehouse": str(local(lake.warehouse))}}
        append(lake.create(commits=1, location=f"file://{self.root}"), 1)
        versions = sorted(self.metadata.glob("*.metadata.json"))
        names = dict(zip(versions, ("v1.metadata.json", "v2.metadata.json", newest), strict=True))
        for file, name in names.items():
            text = file.read_text()
            for old, new in names.items():
                text = text.replace(old.name, new)
            put_file(file.with_name(name), gzip.compress(text.encode()) if "gzip" in name else text.encode())
            file.unlink()
        self.orphan = put_file(self.root / "data/orphan.parquet")

    def run(self, kind="deleteOrphanFiles"):
        before = files(self.root)
        outcome = product.run_task(self.catalog, "db.t", NO_RETENTION, kind=kind)
        outcome.deleted = before - files(self.root)
        return outcome


@pytest.mark.parametrize("hint", [None, "2", "3"])
@pytest.mark.parametrize(
    "name", ["v3.gzip.metadata.json", "v3.metadata.json.zst", "v3-1f0c.metadata.json", "3.metadata.json"]
)
def test_clickhouse_109812_an_older_version_is_never_taken_for_the_current_one(lake, name, hint):
    table = Directory(lake, name)
    if hint:
        put_file(table.metadata / "version-hint.text", hint.encode())
    for kind in "deleteOrphanFiles", "expireSnapshots":
        outcome = table.run(kind)
        assert (outcome.reason, outcome.deleted) == ("UnsupportedTable", set()) and name in outcome.message

    (table.metadata / name).rename(table.metadata / ("v3.gz.metadata.json" if "gzip" in name else "v3.metadata.json"))
    assert table.run().deleted == {table.orphan}


def test_a_hint_that_names_a_file_outside_hadoops_layout_is_not_ignored(lake):
    table = Directory(lake, "00002-newest.metadata.json")
    put_file(table.metadata / "version-hint.text", b"00002-newest\n")
    outcome = table.run()
    assert (outcome.reason, outcome.deleted) == ("UnsupportedTable", set()) and "00002-newest" in outcome.message


def test_temporary_files_and_backups_are_not_treated_as_versions(lake):
    table = Directory(lake, "v3.metadata.json")
    for name in "v4.metadata.json.tmp", "v3.metadata.json.bak", "12345678-1111-2222-3333-444444444444.metadata.json":
        shutil.copy(table.metadata / "v3.metadata.json", table.metadata / name)
    outcome = table.run()
    assert outcome.reason == "Completed" and table.orphan in outcome.deleted
