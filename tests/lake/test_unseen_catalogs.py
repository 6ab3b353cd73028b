"""Tables in catalogs that Lakewarden cannot see are detected by their metadata files, and classified by ancestry."""

import gzip
import json
import os

import pyarrow
import pytest

from support import copies, product, servers
from support.tables import OLD, SCHEMA, Lake, append, data_files, edit_json, ids, local, put_file

SHORT_LOG = {"write.metadata.previous-versions-max": "2"}


@pytest.fixture
def unseen(tmp_path):
    return Lake(tmp_path, name="unseen")


def register(catalog, table):
    return catalog.catalog.register_table("db.t", table.metadata_location)


def versions(table):
    return sorted(local(table.location()).glob("metadata/*.metadata.json"))


def cache_of(table):
    return local(table.location()) / "_lakewarden/metadata-cache/own.json"


def assert_scan_and_expiry_are_refused(lake, text):
    for outcome in lake.clean(), lake.expire():
        assert (outcome.reason, outcome.deleted) == ("SharedLocation", set()), outcome.message
        assert text in outcome.message


@pytest.mark.parametrize("later_commits", [0, 8])
def test_a_fork_is_refused_however_old_it_is(lake, unseen, later_commits):
    ours = lake.create(commits=1, properties=SHORT_LOG)
    theirs = register(unseen, ours)
    append(theirs, 1)
    append(theirs, 2)
    ours.delete("true")
    for id in range(later_commits):
        append(ours, id)
    assert_scan_and_expiry_are_refused(lake, "second catalog")
    assert ids(theirs) == [0, 1, 2]

    abandoned = {"ignoreTableUuids": [str(ours.metadata.table_uuid)]}
    assert lake.expire(abandoned).result["deletedFiles"] > 0
    assert str(local(theirs.metadata_location)) in lake.clean(abandoned).deleted
    assert lake.clean().reason == "Completed" and ids(ours) == list(range(later_commits))


def test_a_recent_fork_is_refused_although_it_has_deleted_its_first_commits(lake, unseen):
    ours = lake.create(properties=SHORT_LOG | {"write.metadata.delete-after-commit.enabled": "true"})
    theirs = register(unseen, ours)
    ours.delete("true")
    for id in range(7):
        append(theirs, id)
    assert_scan_and_expiry_are_refused(lake, "second catalog")


def test_ancestor_metadata_files_are_deleted_whatever_their_timestamps(lake):
    table = lake.create(commits=9, properties=SHORT_LOG)
    old = versions(table)[:-3]

    def move_into_the_future(metadata):
        metadata["last-updated-ms"] += 10**10
        for entry in metadata["metadata-log"]:
            entry["timestamp-ms"] += 10**10

    for file in old:
        edit_json(file, move_into_the_future)
    old[3].unlink()
    outcome = lake.clean()
    assert outcome.deleted == {str(file) for file in old if file != old[3]}
    assert "trashLocation" not in outcome.result, "Superseded metadata must bypass the trash."


def test_a_metadata_chain_before_a_gap_in_the_history_is_kept_with_its_files(lake, unseen):
    ours = lake.create(properties=SHORT_LOG)
    theirs = register(unseen, ours)
    chain = versions(ours)
    ours.delete("true")
    for id in range(7):
        append(ours, id)
    for file in versions(ours)[3:6]:
        file.unlink()
    garbage = {put_file(local(ours.location()) / "data/orphan"), *map(str, versions(ours)[3:-3])}

    expiry = lake.expire()
    assert expiry.deleted and set(expiry.kept().values()) == {"UsedByOtherTable"}
    scan = lake.clean()
    assert scan.deleted >= garbage and all(scan.kept()[str(file)] == "UsedByOtherTable" for file in chain)
    assert lake.clean().deleted == set() and ids(theirs) == [0, 1]

    released = lake.clean({"ignoreTableUuids": [str(ours.metadata.table_uuid)]})
    assert released.deleted >= set(map(str, chain)) and released.kept() == {}
    assert ids(ours) == list(range(7))


def test_a_failed_commit_before_a_gap_in_the_history_is_deleted(lake, unseen):
    ours = lake.create(properties=SHORT_LOG | {"write.metadata.delete-after-commit.enabled": "true"})
    before = lake.files()
    append(register(unseen, ours), 9)
    failed = lake.files() - before
    for id in range(5):
        append(ours, id)
    assert lake.clean().deleted == failed


def test_a_single_commit_keeps_its_files_until_the_scan_moves_them_all_to_the_trash(lake, unseen):
    ours = lake.create(commits=1)
    (shared,) = (str(local(path)) for path in data_files(ours))
    theirs = register(unseen, ours)
    append(theirs, 1)
    ours.delete("true")
    append(ours, 2)

    expiry = lake.expire()
    assert expiry.deleted and expiry.kept()[shared] == "UsedByOtherTable"
    assert ids(theirs) == [0, 1]

    commit = local(theirs.metadata_location)
    young = commit.rename(commit.with_name("00002-young.metadata.json"))
    os.utime(young)
    assert lake.clean().deleted == set()

    young.rename(commit)
    scan = lake.clean()
    assert scan.deleted >= {shared, str(commit)}
    assert lake.clean({"trashLocation": scan.result["trashLocation"]}, kind="restoreFiles").reason == "Completed"
    assert ids(theirs) == [0, 1]


def test_a_table_that_was_dropped_and_created_again_still_expires(lake):
    dropped = lake.create()
    leftovers = lake.files()
    lake.catalog.drop_table("db.t")
    table = lake.create(location=dropped.location())
    old_files = {str(local(path)) for path in data_files(table)}
    table.delete("true")
    lake.refuses("SharedLocation")
    deleted = lake.expire().deleted
    assert deleted >= old_files and not deleted & leftovers


@pytest.mark.parametrize("name", ["00001-a.zstd.metadata.json", "00001-a.metadata.json.zst", "v1.gz.metadata.json"])
def test_metadata_that_cannot_be_decoded_is_treated_as_another_table(lake, name):
    table = lake.create()
    content = pyarrow.compress(local(table.metadata_location).read_bytes(), "zstd", asbytes=True)
    file = put_file(local(table.location()) / "metadata" / name, content)
    assert_scan_and_expiry_are_refused(lake, name)

    os.remove(file)
    nested = {
        put_file(local(table.location()) / f"data/inner/{key}", content) for key in [f"metadata/{name}", "data/f"]
    }
    orphan = put_file(local(table.location()) / "data/orphan")
    outcome = lake.clean()
    assert (outcome.deleted, outcome.kept()) == ({orphan}, dict.fromkeys(nested, "NestedTable"))


def test_empty_and_truncated_metadata_files_are_ordinary_orphans(lake):
    table = lake.create()
    whole = local(table.metadata_location).read_bytes()
    contents = {"a": b"", "b": whole[:-1], "c": whole[:99] + bytes(99), "d.gz": gzip.compress(whole)[:-9], "e.gz": b""}
    folder = local(table.location()) / "metadata"
    garbage = {put_file(folder / f"00009-{name}.metadata.json", content) for name, content in contents.items()}
    assert lake.expire().result["expiredSnapshots"] == 1
    assert lake.clean().deleted == garbage


def test_a_stray_file_is_read_once_and_most_ancestors_never(s3_lake, s3, s3_proxy):
    table = s3_lake.create(commits=24, properties={"write.metadata.previous-versions-max": "8"})
    s3.put(f"{table.location()}/metadata/00009-cut.metadata.json", b"{")
    s3_lake.use_proxy(s3_proxy)

    def files_read(*arguments):
        s3_proxy.requests.clear()
        assert s3_lake.clean({"olderThan": "3d"}, *arguments).reason == "Completed"
        paths = {request.path for request in s3_proxy.requests if request.path.endswith(".metadata.json")}
        return {path for path in paths if not table.metadata_location.endswith(path)}

    first = files_read("--dry-run")
    assert len(first) == 4
    assert files_read() == first, "A dry run must not write the cache."
    assert files_read() == set()


def test_the_cache_rereads_a_changed_file_and_recovers_from_damage(lake):
    table = lake.create()
    file = local(table.location()) / "metadata/00009-young.metadata.json"
    foreign = json.dumps({"format-version": 2, "table-uuid": "other"}).encode()
    put_file(file, foreign[:-1] + b" ", modified=2 * OLD)
    assert lake.clean().reason == "Completed"
    assert json.loads(cache_of(table).read_text())["formatVersion"] == 1

    cache_of(table).write_text("{")
    assert lake.clean().reason == "Completed"
    assert f"file://{file}" in json.loads(cache_of(table).read_text())["files"]

    put_file(file, foreign, modified=2 * OLD + 1)
    lake.refuses("SharedLocation")


def test_the_cache_does_not_hide_that_the_catalog_was_rolled_back(lake, unseen):
    table = lake.create(commits=9, properties=SHORT_LOG)
    put_file(local(table.location()) / "metadata/00009-cut.metadata.json", b"{")
    assert lake.clean({"olderThan": "2020-01-01T00:00:00Z"}).deleted == set() and cache_of(table).exists()
    unseen.catalog.register_table("db.t", f"file://{versions(table)[2]}")
    assert_scan_and_expiry_are_refused(unseen, "second catalog")


def test_the_copies_that_made_a_promoted_replica_are_not_a_fork(lake, s3, rest):
    """A REST server writes its own metadata files, beside the one that the first copy registered."""
    namespace = servers.unique("n")
    name = f"{namespace}.t"
    root = f"s3://lake/{servers.unique('dr')}"
    spec = {"rest": {"uri": rest}, "properties": s3.settings}
    keys = s3.keys | {"token": "static-bearer"}
    copy = {"prefixes": copies.prefix_pairs((lake.warehouse, root)), "targetCatalogRef": {"name": "dr"}}
    lake.catalog.create_namespace(namespace)
    table = lake.catalog.create_table(name, SCHEMA, properties=SHORT_LOG)
    for id in range(5):
        append(table, id)
        append(table, id)
        outcome = product.run_task(lake.spec, name, copy, kind="copyTable", target=(spec, keys))
        assert outcome.reason == "Completed", outcome.message
    assert product.run_task(spec, name, kind="promoteReplica", secrets=keys).reason == "Completed"

    now = {"olderThan": "0s", "allowShortRetention": True}
    for kind in "expireSnapshots", "deleteOrphanFiles":
        outcome = product.run_task(spec, name, now, kind=kind, secrets=keys)
        assert outcome.reason == "Completed", outcome.message
        assert outcome.result["deletedFiles"] > 0 and outcome.result["keptFiles"] == 0
