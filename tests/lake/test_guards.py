"""Each guard refuses before any file is deleted, and each override disables only its own guard."""

import gzip
import json
import os
import shutil

import pytest

from support import fixtures, product
from support.tables import append, data_files, edit_avro, edit_json, files, ids, local, manifests_of, put_file


@pytest.fixture
def table(lake):
    return lake.create()


@pytest.fixture
def root(table):
    return local(table.location())


@pytest.fixture(autouse=True)
def orphan(root):
    """Creates an orphan, which would be deleted if a guard refused too late."""
    return put_file(root / "data/orphan")


def test_a_dropped_table_can_be_ignored_by_its_uuid(lake, table, orphan):
    before = lake.files()
    uuid = str(lake.create("dropped", location=table.location()).metadata.table_uuid)
    lake.catalog.drop_table("db.dropped")
    leftovers = lake.files() - before
    assert uuid in lake.refuses("SharedLocation")
    lake.refuses("SharedLocation", {"location": f"{table.location()}/data"})
    assert lake.clean({"ignoreTableUuids": [uuid.upper()]}).deleted == leftovers | {orphan}


def test_another_table_is_detected_by_gzipped_metadata_of_any_format_version(lake, root):
    foreign = {"format-version": 4, "table-uuid": "other"}
    put_file(root / "metadata/1.gz.metadata.json", gzip.compress(json.dumps(foreign).encode()))
    lake.refuses("SharedLocation")


def test_tables_may_share_a_metadata_folder_outside_them(lake, tmp_path):
    shared = {"write.metadata.path": f"file://{tmp_path}/metadata"}
    stray = put_file(local(lake.create("a", properties=shared).location()) / "data/stray")
    lake.create("b", properties=shared)
    assert lake.clean(table="db.a").deleted == {stray}


def test_failed_and_truncated_commits_are_ordinary_orphans(lake, table, root, orphan):
    before = lake.files()
    append(lake.catalog.register_table("db.loser", table.metadata_location), 7)
    lake.catalog.drop_table("db.loser")
    put_file(root / "metadata/00009-cut.metadata.json", local(table.metadata_location).read_bytes()[:200])
    put_file(root / "metadata/00009-cut.gz.metadata.json", gzip.compress(b"{}" * 99)[:12])
    leftovers = lake.files() - before
    assert lake.clean().deleted == leftovers | {orphan}


def test_a_single_commit_by_another_kind_of_catalog_is_detected(lake, unpacked):
    taken_over = lake.catalog.register_table("db.taken", fixtures.EXPECTED["t"]["metadata"])
    taken_over.delete("true")
    assert "second catalog" in fixtures.clean("t").message


def test_a_nested_delta_table_is_kept_and_one_in_the_same_location_is_refused(lake, root, orphan):
    part = put_file(root / "delta/part-0.parquet")
    put_file(root / "delta/_delta_log/00000000000000000000.json")
    outcome = lake.clean()
    assert (outcome.deleted, outcome.kept()) == ({orphan}, {part: "NestedTable"})
    lake.refuses("LocationNotAllowed", {"location": f"{root}/delta"})
    put_file(root / "_delta_log/00000000000000000000.json")
    lake.refuses("SharedLocation")
    lake.refuses("SharedLocation", {"location": f"{root}/data"})


def test_an_iceberg_view_of_a_delta_table_is_not_expired(lake):
    lake.create("view", properties={"delta-version": "1"})
    refusal = lake.refuses(
        "SharedLocation",
        {"olderThan": "0s", "allowShortRetention": True},
        kind="expireSnapshots",
        table="db.view",
    )
    assert "UniForm" in refusal

    table = lake.create("translated")
    put_file(local(table.location()) / "_delta_log/00000000000000000000.json")
    lake.refuses(
        "SharedLocation",
        {"olderThan": "0s", "allowShortRetention": True},
        kind="expireSnapshots",
        table="db.translated",
    )
    assert len(table.refresh().snapshots()) == 2


@pytest.mark.parametrize("dry_run", [False, True])
@pytest.mark.parametrize("kind", ["rewriteDataFiles", "rewriteManifests"])
@pytest.mark.parametrize(
    "properties, other_file, reason, cause",
    [
        ({"delta-version": "1"}, None, "SharedLocation", "UniForm"),
        ({"XTABLE_METADATA": "{}"}, None, "SharedLocation", "XTable"),
        ({"encryption.key-id": "key"}, None, "UnsupportedTable", "encryption.key-id"),
        ({}, "_delta_log/00000000000000000000.json", "SharedLocation", "_delta_log"),
    ],
)
def test_no_file_is_added_to_a_view_or_an_encrypted_table(lake, dry_run, kind, properties, other_file, reason, cause):
    table = lake.create("refused", commits=5, properties=properties)
    if other_file:
        put_file(local(table.location()) / other_file)
    before = lake.files()
    assert cause in lake.refuses(reason, kind=kind, table="db.refused", dryRun=dry_run)
    assert lake.files() == before


def test_a_nested_tables_data_path_and_a_nested_copy_are_kept(lake, root, orphan):
    shutil.copytree(root / "metadata", root / "backup/metadata")
    inner = lake.create("inner", location=f"file://{root}/inner", properties={"write.data.path": f"file://{root}/x"})
    assert lake.clean().deleted == {orphan}
    assert ids(inner) == [0, 1]


def test_a_missing_live_file_is_refused_unless_it_is_allowed(lake, table, orphan):
    missing = local(data_files(table)[0])
    missing.unlink()
    assert missing.name in lake.refuses("LiveFilesMissing")
    assert lake.clean({"allowMissingFiles": True}).deleted == {orphan}


def test_a_missing_file_is_refused_only_while_a_branch_or_tag_references_it(lake, table, orphan):
    missing = local(data_files(table)[0])
    old = table.current_snapshot().snapshot_id
    table.delete("true")
    missing.unlink()
    assert lake.clean().deleted == {orphan}
    table.manage_snapshots().create_tag(old, "audit").commit()
    lake.refuses("LiveFilesMissing")


def test_too_many_orphans_are_refused_unless_the_limit_is_raised(lake, root):
    for number in range(1500):
        put_file(root / f"metadata/{number}.avro")
    for number in range(999):
        put_file(root / f"data/{number}")
    assert lake.clean({"maxDeletePercent": 0}, "--dry-run").result["orphanFiles"] == 2500
    put_file(root / "data/one-more")
    assert lake.clean({}, "--dry-run").reason == "Completed", "1,001 is less than half of the files."
    for number in range(1500):
        os.remove(root / f"metadata/{number}.avro")
    lake.refuses("TooManyOrphans")
    lake.refuses("TooManyOrphans", {"maxDeletePercent": 99})
    assert len(lake.clean({"maxDeletePercent": 100}).deleted) == 1001


def test_a_scan_location_inside_another_table_is_refused(lake, root, orphan):
    other = local(lake.create("t_2").location())
    for location in other, other / "data", f"{root}/../t_2/data":
        lake.refuses("LocationNotAllowed", {"location": str(location)})
        lake.refuses("LocationNotAllowed", {"location": str(location), "allowOutsideTable": True})
    assert lake.clean({"location": str(lake.folder), "allowOutsideTable": True}).deleted == {orphan}


def test_a_location_inside_the_table_narrows_the_scan(lake, root, orphan):
    put_file(root / "metadata/orphan")
    assert lake.clean({"location": f"file:{root}//data/"}).deleted == {orphan}


def test_allowed_locations_restrict_deletions_and_reports(lake, root, orphan):
    lake.refuses("LocationNotAllowed", catalog={"allowedLocations": [f"{root}_2"]})
    only_data = {"location": f"{root}/data"}
    lake.refuses("LocationNotAllowed", only_data, catalog={"allowedLocations": [f"{root}/data"]})
    assert not (root / "_lakewarden").exists()
    assert lake.clean(catalog={"allowedLocations": [f"file://{root}/"]}).deleted == {orphan}


def test_a_state_location_inside_the_table_is_never_scanned(lake, root):
    settings = {"stateLocation": f"{root}/ops"}
    report = lake.clean(catalog=settings).result["reportLocation"]
    assert report.startswith(f"{root}/ops/")
    assert lake.clean(catalog=settings).deleted == set()
    lake.refuses("LocationNotAllowed", {"location": os.path.dirname(report)}, catalog=settings)
    lake.refuses("LocationNotAllowed", {"location": f"{root}/_lakewarden/reports"})


def test_nothing_is_deleted_unless_the_report_can_be_written(lake, root):
    put_file(root / "_lakewarden")
    lake.refuses("WriteFailed")
    assert lake.clean({}, "--dry-run").report()[0]["dryRun"]


@pytest.mark.parametrize(
    "change",
    [
        {"format-version": 4},
        {"format-version": 4, "location": None},
        {"encryption-keys": [{"key-id": "k", "encrypted-key-metadata": "AA=="}]},
        {"location": "db/t"},
        {"statistics": [{"statistics-path": "metadata/1.stats"}]},
        {"location": "hdfs://node/t"},
    ],
)
def test_unsupported_metadata_is_refused(lake, table, change):
    edit_json(table.metadata_location, lambda metadata: metadata.update(change))
    lake.refuses("UnsupportedTable")


@pytest.mark.parametrize(
    "edit",
    [
        lambda entry: entry.update(status=4),
        lambda entry: entry["data_file"].update(content=3),
        lambda entry: entry["data_file"].update(file_path="data/relative.parquet"),
    ],
)
def test_an_unsupported_manifest_entry_is_refused(lake, table, edit):
    edit_avro(manifests_of(table)[0], edit)
    lake.refuses("UnsupportedTable")


@pytest.mark.parametrize("change", [{"content": 2}, {"key_metadata": b"key"}])
def test_an_unsupported_manifest_is_refused(lake, table, change):
    edit_avro(table.current_snapshot().manifest_list, lambda manifest: manifest.update(change))
    lake.refuses("UnsupportedTable")


def without_last_block(content):
    sync = content[-16:]
    return content[: content.rindex(sync, 0, -16) + 16]


@pytest.mark.parametrize("damage", [None, lambda _: b"", lambda content: content[:-5], without_last_block])
@pytest.mark.parametrize("victim", ["manifest", "list", "old list"])
def test_a_missing_or_truncated_manifest_or_manifest_list_is_refused(lake, table, victim, damage):
    old, current = (snapshot.manifest_list for snapshot in table.snapshots())
    file = local({"manifest": manifests_of(table)[0], "list": current, "old list": old}[victim])
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert file.name in lake.refuses("ReadFailed")


def test_wrong_totals_that_later_snapshots_inherit_are_not_treated_as_damage(lake, table, orphan):
    def overcount(metadata):
        for summary in (snapshot["summary"] for snapshot in metadata["snapshots"]):
            summary["total-data-files"] = str(int(summary["total-data-files"]) + 5)

    edit_json(table.metadata_location, overcount)
    assert lake.clean().deleted == {orphan}


def test_format_version_1_snapshots_with_inline_manifests_are_supported(lake):
    table = lake.create("v1", commits=1, properties={"format-version": "1"})
    manifests = manifests_of(table)
    unused_list = table.current_snapshot().manifest_list

    def inline(metadata):
        del metadata["snapshots"][0]["manifest-list"]
        metadata["snapshots"][0]["manifests"] = manifests

    edit_json(table.metadata_location, inline)
    assert lake.clean(table="db.v1").deleted == {str(local(unused_list))}


def test_a_table_whose_current_version_cannot_be_determined_is_refused(lake, table):
    lake.refuses("UnsupportedTable", table=table.metadata_location)
    lake.refuses("UnsupportedTable", table=table.location())


def test_excluded_files_are_kept(lake, root, orphan):
    kept = [put_file(root / name) for name in ["notes/a/b", "data/x.keep", "data/deep/_x/../KEEP", "data/tmp/a"]]
    outcome = lake.clean({"exclude": ["notes/", "*.keep", "KEEP", "data/tmp/**"]})
    assert (outcome.deleted, outcome.kept()) == ({orphan}, {os.path.normpath(path): "Excluded" for path in kept})


def test_symbolic_links_are_neither_followed_nor_deleted(lake, root, tmp_path, orphan):
    put_file(tmp_path / "elsewhere/victim")
    (root / "data/folder").symlink_to(tmp_path / "elsewhere")
    (root / "data/file").symlink_to(tmp_path / "elsewhere/victim")
    (root / "data/loop").symlink_to("loop")
    outcome = lake.clean()
    assert (outcome.deleted, set(outcome.kept().values())) == ({orphan}, {"SymbolicLink"})
    lake.refuses("LocationNotAllowed", {"location": f"{root}/data/folder", "allowOutsideTable": True})


@pytest.mark.parametrize("linked", ["file", "folder", "metadata"])
def test_a_file_that_is_referenced_through_a_symbolic_link_is_kept(lake, table, root, linked):
    path = {"file": local(data_files(table)[0]), "folder": root / "data", "metadata": root / "metadata"}[linked]
    path.rename(root / "moved")
    path.symlink_to(root / "moved")
    # A default scan would keep everything in moved/, whether or not it is referenced, so the location is given.
    deleted = lake.clean({"location": str(root)}).deleted
    assert [os.path.basename(path) for path in deleted] == ["orphan"]
    assert ids(table) == [0, 1]


def test_files_that_are_referenced_through_a_link_outside_the_table_are_kept(lake, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "alias").symlink_to(tmp_path / "real")
    table = lake.create("a", location=f"file://{tmp_path}/real", properties={"write.data.path": f"{tmp_path}/alias/d"})
    assert lake.clean(table="db.a").deleted == set()
    assert ids(table) == [0, 1]


def test_unusual_local_names_are_deleted_but_non_utf8_names_and_pipes_are_kept(lake, root, orphan):
    names = ["b#123", "tab\there", "new\nline", "p=a%3Ab", "sp ", "日本"]
    odd = {put_file(root / "data" / name) for name in names}
    put_file(root / "data" / os.fsdecode(b"\xff"))
    os.mkfifo(root / "data/pipe")
    outcome = lake.clean()
    assert (outcome.deleted, list(outcome.kept().values())) == (odd | {orphan}, ["IrregularName"] * 2)


@pytest.mark.parametrize("hint", [None, "", "junk", "1", "3\r\n"])
def test_a_missing_stale_or_malformed_version_hint_is_tolerated(unpacked, hint):
    file = unpacked / "warehouse/db/t/metadata/version-hint.text"
    file.unlink() if hint is None else put_file(file, hint.encode())
    assert fixtures.clean("t").deleted == set(fixtures.EXPECTED["t"]["orphans"])


def test_the_versions_that_java_reads_after_a_stale_hint_are_kept(unpacked):
    put_file(unpacked / "warehouse/db/short_metadata_log/metadata/version-hint.text", b"2")
    versions = {os.path.basename(path) for path in fixtures.clean("short_metadata_log").deleted if ".json" in path}
    assert versions == {"v1.metadata.json"}


@pytest.mark.parametrize(("hint", "removed"), [("3", "v3"), ("1", "v2")])
def test_a_version_hint_that_contradicts_the_metadata_folder_is_refused(unpacked, hint, removed):
    put_file(unpacked / "warehouse/db/t/metadata/version-hint.text", hint.encode())
    (unpacked / f"warehouse/db/t/metadata/{removed}.metadata.json").unlink()
    outcome = fixtures.clean("t")
    assert (outcome.reason, outcome.deleted) == ("UnsupportedTable", set())


def test_a_copied_folder_does_not_clean_its_original(unpacked):
    shutil.copytree(unpacked / "warehouse/db/t", unpacked / "warehouse/db/copy")
    before = files(unpacked)
    assert product.run_task(fixtures.CATALOGS["filesystem"], "db.copy").reason == "UnsupportedTable"
    assert files(unpacked) == before
