"""No task deletes a file that another table references, and every task still deletes unreferenced files."""

import hashlib
import json
import os
import shutil
import sqlite3
import time
from urllib.parse import unquote

import pyarrow
import pyarrow.parquet
import pytest
import yaml
from pyiceberg.catalog import load_catalog

from support import product, servers
from support.delta import NO_RETENTION, RETENTION, Delta
from support.product import resource
from support.proxy import Proxy, s3_error
from support.tables import OLD, SCHEMA, Lake, append, data_files, edit_json, ids, local, manifests_of, put_file

NO_TRASH = {"trash": {"keepFor": "0s"}}


def clone_of(source, catalog, name="db.clone", **options):
    """Creates a table that references the source's data files, as Spark's `snapshot` procedure does."""
    clone = catalog.create_table(name, SCHEMA, properties={"gc.enabled": "false"}, **options)
    add_data_files_of(source, clone)
    return clone


def add_data_files_of(source, clone):
    with clone.transaction() as change, change.update_snapshot().fast_append() as files:
        for task in source.scan().plan_files():
            files.append_data_file(task.file)


def overwrite(table, *values):
    table.overwrite(pyarrow.table({"id": values}, schema=SCHEMA))


def import_into(table, path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"id": values}, schema=SCHEMA), path)
    table.add_files([f"file://{path}"])
    return str(path)


def paths(locations):
    return {str(local(location)) for location in locations}


def shallow_clone(source, root):
    """Creates a Delta table with a new id and absolute paths to the source's live files, as SHALLOW CLONE does."""
    clone = Delta(root)
    os.makedirs(f"{root}/_delta_log")
    adds = [{"add": add | {"path": f"file:{source.root}/{add['path']}"}} for add in source.live_files().values()]
    metadata = source.latest("metaData") | {"id": "11111111-2222-3333-4444-555555555555"}
    assert clone.try_commit(0, [{"protocol": source.latest("protocol")}, {"metaData": metadata}, *adds])
    return clone


def run_all(*documents):
    done = product.lakewarden("run", "-f", "-", "-o", "json", stdin=yaml.safe_dump_all(documents))
    return product.Outcome(done.returncode, done.stdout, done.stderr)


def test_a_scan_keeps_another_tables_written_and_imported_files_and_deletes_the_orphans_beside_them(lake):
    own = lake.create()
    data = local(own.location()) / "data"
    writer = lake.create("writer", properties={"write.data.path": f"{own.location()}/data"})
    importer = lake.create("importer", commits=0)
    imported = import_into(importer, data / "import.parquet", 7, 8)
    orphan = put_file(data / "orphan.parquet")

    outcome = lake.clean()

    assert outcome.deleted == {orphan}
    assert outcome.kept() == dict.fromkeys(paths(data_files(writer)) | {imported}, "UsedByOtherTable")
    assert outcome.result["keptByReason"]["UsedByOtherTable"]["files"] == 3
    assert (ids(own), ids(writer), ids(importer)) == ([0, 1], [0, 1], [7, 8])


def test_expiry_keeps_what_a_clone_references_and_a_scan_deletes_it_once_the_clone_is_dropped(lake):
    own = lake.create()
    clone = clone_of(own, lake.catalog)
    shared_files = paths(data_files(clone))
    append(own, 2)
    unshared = paths(data_files(own)) - shared_files
    overwrite(own, 9)

    preview = lake.expire(None, "--dry-run")
    outcome = lake.expire()

    assert preview.kept() == outcome.kept() == dict.fromkeys(shared_files, "UsedByOtherTable")
    assert unshared <= outcome.deleted and (ids(own), ids(clone)) == ([9], [0, 1])
    assert not lake.clean().deleted & shared_files
    lake.catalog.drop_table("db.clone")
    assert lake.clean().deleted == shared_files


def test_a_clones_old_snapshots_are_protected_too(lake):
    own = lake.create()
    clone = clone_of(own, lake.catalog)
    first = clone.current_snapshot().snapshot_id
    overwrite(clone, 5)
    overwrite(own, 9)
    assert lake.expire().reason == "Completed"
    assert sorted(clone.refresh().scan(snapshot_id=first).to_arrow()["id"].to_pylist()) == [0, 1]


def test_a_second_registration_keeps_its_own_commit(lake):
    own = lake.create()
    duplicate = lake.catalog.register_table("db.twin", own.metadata_location)
    append(duplicate, 2)
    orphan = put_file(local(own.location()) / "data/orphan.parquet")
    assert lake.clean().deleted == {orphan}
    assert (ids(own), ids(duplicate)) == ([0, 1], [0, 1, 2])


def test_a_second_registration_that_has_never_committed_keeps_its_snapshots_through_an_expiry(lake):
    own = lake.create()
    duplicate = lake.catalog.register_table("db.twin", own.metadata_location)
    overwrite(own, 9)
    assert lake.expire().reason == "Completed"
    assert (ids(own), ids(duplicate)) == ([9], [0, 1])


def test_vacuum_keeps_what_a_shallow_clone_references_until_the_clones_own_retention_has_passed(delta):
    delta.write(1, 2, 3)
    shared_files = set(delta.live_files())
    clone = shallow_clone(delta, f"{delta.parent}/clone")
    delta.write(4, mode="overwrite").backdate()
    orphan = delta.put_file("orphan.parquet")

    outcome = delta.vacuum()
    assert (outcome.deleted, clone.ids()) == ({orphan}, [1, 2, 3])
    assert set(outcome.kept().values()) == {"UsedByOtherTable"}

    clone.write(5, mode="overwrite")
    assert (delta.vacuum(NO_RETENTION).deleted, clone.ids(version=0)) == (set(), [1, 2, 3])
    clone.set({RETENTION: "interval 0 seconds"})
    assert delta.vacuum().deleted == shared_files


def test_a_delta_table_and_an_iceberg_table_protect_each_others_files(lake):
    delta = Delta(lake.folder / "elsewhere/events").write(1, 2)
    importer = lake.create("importer", commits=0)
    importer.add_files([f"file://{delta.root}/{name}" for name in delta.live_files()])
    delta.write(3, mode="overwrite").backdate()
    outcome = product.run_task(lake.spec, delta.root, format="Delta")
    assert (set(outcome.kept().values()), ids(importer)) == ({"UsedByOtherTable"}, [1, 2])


@pytest.mark.parametrize("declared", ["by location", "in another Catalog"])
def test_tables_that_the_own_catalog_does_not_list_are_protected_through_their_table_resources(lake, declared):
    own = lake.create()
    other = Lake(lake.folder, name="other")
    clone = clone_of(own, other.catalog)
    overwrite(own, 9)
    if declared == "by location":
        more = [resource("Table", "clone", {"catalogRef": {"name": "lake"}, "location": clone.metadata_location})]
    else:
        table = resource("Table", "clone", {"catalogRef": {"name": "other"}, "identifier": "db.clone"})
        more = [resource("Catalog", "other", other.spec), table]
    manifests = yaml.safe_load_all(product.manifests(lake.spec, "db.t", NO_RETENTION, kind="expireSnapshots"))
    outcome = run_all(*manifests, *more)
    assert (outcome.result["keptFiles"], ids(clone)) == (2, [0, 1])


def test_a_table_that_two_catalog_resources_list_does_not_overlap_with_itself(lake):
    own = lake.create()
    replaced = paths(data_files(own))
    overwrite(own, 9)
    again = resource("Table", "again", {"catalogRef": {"name": "second"}, "identifier": "db.t"})
    manifests = yaml.safe_load_all(
        product.manifests(lake.spec, "db.t", NO_RETENTION, kind="expireSnapshots", dryRun=True)
    )
    outcome = run_all(*manifests, resource("Catalog", "second", lake.spec), again)
    assert outcome.kept() == {} and replaced <= set(outcome.report()[1])


def test_tables_that_only_share_a_write_path_outside_their_locations_still_delete_expired_files(lake):
    shared = {"write.data.path": f"file://{lake.folder}"}
    own = lake.create(properties=shared)
    broken = lake.create("broken", properties=shared)
    replaced = paths(data_files(own))
    overwrite(own, 9)
    local(manifests_of(broken)[0]).unlink()
    assert replaced <= lake.expire().deleted


def test_an_import_from_a_table_below_the_importers_write_path_is_protected(lake):
    own = lake.create()
    importer = lake.create("importer", commits=0, properties={"write.data.path": lake.warehouse})
    import_into(importer, local(own.location()) / "data/import.parquet", 7)
    assert (lake.clean().deleted, ids(importer)) == (set(), [7])


def test_a_scan_of_a_shared_write_path_keeps_the_other_tables_files(lake):
    shared = lake.folder / "shared"
    own = lake.create(properties={"write.data.path": f"file://{shared}"})
    other = lake.create("other", properties={"write.data.path": f"file://{shared}"})
    orphan = put_file(shared / "orphan.parquet")
    assert lake.clean({"location": str(shared), "allowOutsideTable": True}).deleted == {orphan}
    assert ids(own) == ids(other) == [0, 1]


def test_a_reference_through_a_symbolic_link_is_detected(lake):
    own = lake.create()
    (lake.folder / "alias").symlink_to(local(own.location()))
    importer = lake.create("importer", commits=0)
    import_into(importer, lake.folder / "alias/data/import.parquet", 7)
    assert (lake.clean().deleted, ids(importer)) == (set(), [7])


DAMAGE = {
    "no metadata file": lambda table: local(table.metadata_location).unlink(),
    "cut metadata": lambda table: local(table.metadata_location).write_text("{"),
    "format version 4": lambda table: edit_json(table.metadata_location, lambda m: m.update({"format-version": 4})),
    "no manifest list": lambda table: local(table.current_snapshot().manifest_list).unlink(),
    "cut manifest": lambda table: local(manifests_of(table)[0]).write_bytes(b"Obj"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_broken_table_that_does_not_overlap_blocks_no_deletion(lake, damage):
    own = lake.create()
    DAMAGE[damage](lake.create("broken"))
    orphan = put_file(local(own.location()) / "data/orphan.parquet")
    assert lake.clean().deleted == {orphan}


@pytest.mark.parametrize("damage", ["format version 4", "no manifest list", "cut manifest"])
def test_only_the_files_that_a_broken_table_may_reference_are_kept(lake, damage):
    own = lake.create()
    data = local(own.location()) / "data"
    broken = lake.create("broken", properties={"write.data.path": f"file://{data}/borrowed"})
    theirs = paths(data_files(broken)) | {put_file(data / "borrowed/perhaps.parquet")}
    DAMAGE[damage](broken)
    orphan = put_file(data / "orphan.parquet")

    outcome = lake.clean()

    assert (outcome.deleted, outcome.kept()) == ({orphan}, dict.fromkeys(theirs, "UsedByOtherTable"))
    assert "db.broken cannot be read" in outcome.output


def test_a_clone_that_becomes_unreadable_keeps_its_last_claim(lake):
    own = lake.create()
    clone = clone_of(own, lake.catalog)
    shared_files = paths(data_files(clone))
    overwrite(own, 9)
    lake.expire()
    local(clone.metadata_location).write_text("{")
    assert not lake.clean().deleted & shared_files


def test_a_broken_table_at_the_warehouse_root_blocks_no_table_below_it(lake):
    own = lake.create()
    DAMAGE["no manifest list"](lake.create("root", location=lake.warehouse))
    replaced = paths(data_files(own))
    overwrite(own, 9)
    assert replaced <= lake.expire().deleted


def test_with_over_a_hundred_overlapping_tables_all_files_below_their_prefixes_are_kept(lake):
    own = lake.create()
    data = local(own.location()) / "data"
    importer = lake.create("importer", commits=0)
    imported = import_into(importer, data / "imported/one.parquet", 7)
    with sqlite3.connect(lake.folder / "default.db") as database:
        rows = [(f"twin{number}", importer.metadata_location) for number in range(100)]
        columns = "catalog_name, table_namespace, table_name, metadata_location"
        database.executemany(f"INSERT INTO iceberg_tables ({columns}) VALUES ('default', 'db', ?, ?)", rows)
    unreferenced = put_file(data / "imported/unreferenced.parquet")
    orphan = put_file(data / "orphan.parquet")

    outcome = lake.clean()

    assert (outcome.deleted, set(outcome.kept())) == ({orphan}, {imported, unreferenced})
    assert "101 tables overlap" in outcome.output


def test_ownership_check_narrows_the_tables_that_are_read(lake):
    own = lake.create()
    imported = import_into(lake.create("importer", commits=0), local(own.location()) / "data/import.parquet", 7)
    assert lake.clean(catalog={"ownershipCheck": {"include": ["db.i*"]}}).deleted == set()
    assert lake.clean(catalog={"ownershipCheck": {"exclude": ["db.i*"]}}).deleted == {imported}


@pytest.mark.parametrize("check", [{"include": []}, {"include": None}, {"exclude": ["["]}])
def test_an_empty_or_malformed_ownership_check_is_an_error(lake, check):
    catalog = resource("Catalog", "lake", lake.spec | {"ownershipCheck": check})
    done = product.lakewarden("validate", "-f", "-", stdin=yaml.safe_dump(catalog))
    assert done.returncode == 2 and "spec.ownershipCheck" in done.stderr


def test_the_trash_keeps_a_missing_file_that_another_table_references(lake):
    own = lake.create()
    importer = lake.create("importer", commits=0)
    imported = import_into(importer, local(own.location()) / "data/import.parquet", 7)
    put_file(local(own.location()) / "data/orphan.parquet")
    unchecked = lake.clean({"trash": {"keepFor": "1d"}}, catalog={"ownershipCheck": {"exclude": ["db.importer"]}})
    assert imported in unchecked.deleted
    for record in local(unchecked.result["trashLocation"]).glob("*.json"):
        edit_json(record, lambda content: content.update(dueAt="2024-01-01T00:00:00Z"))

    assert lake.clean().result["emptiedFiles"] == 1

    lake.clean({"trashLocation": unchecked.result["trashLocation"]}, kind="restoreFiles")
    assert ids(importer) == [7]


@pytest.mark.parametrize("kind", ["deleteOrphanFiles", "expireSnapshots"])
def test_a_worker_empties_only_the_trash_that_its_claims_cover(tmp_path, lake, kind):
    root = local(lake.create().location())
    outside = root.parent / "outside"
    scan_outside = {"location": str(outside), "allowOutsideTable": True, "maxDeletePercent": 100}
    put_file(root / "data/orphan.parquet")
    put_file(outside / "orphan.parquet")
    put_file(outside / "young.parquet", modified=time.time())
    trashes = [lake.clean(scan | {"trash": {"keepFor": "1d"}}).result["trashLocation"] for scan in ({}, scan_outside)]
    for trash in trashes:
        for record in local(trash).glob("*.json"):
            edit_json(record, lambda content: content.update(dueAt="2024-01-01T00:00:00Z"))

    def run_worker(task, directories):
        claims = {"neighbours": [], "unknown": {}, "locations": [f"file://{root}"], "directories": directories}
        run = product.BASIC_WORK_ORDER | {
            "table": {"catalogRef": {"name": "lake"}, "identifier": "db.t"},
            "spec": {"tableRef": {"name": "t"}, "tasks": [task]},
            "ownership": claims,
        }
        work_order = json.dumps({"formatVersion": 1, "catalog": lake.spec, "work": {"run": run}})
        (tmp_path / "order.json").write_text(work_order)
        arguments = "--order", tmp_path / "order.json", "--sha256", hashlib.sha256(work_order.encode()).hexdigest()
        product.lakewarden("worker", *arguments, "--termination-log", tmp_path / "summary.json")
        summary = json.loads((tmp_path / "summary.json").read_text())
        assert "failure" not in summary, summary
        return summary

    summary = run_worker({kind: {}}, [])
    assert summary["tasks"][0][kind]["emptiedFiles"] == 1
    assert f"{outside}/orphan.parquet" in summary["ownership_warning"]

    summary = run_worker({"deleteOrphanFiles": scan_outside}, [f"file://{outside}"])
    assert summary["tasks"][0]["deleteOrphanFiles"]["emptiedFiles"] == 1
    assert "ownership_warning" not in summary


def test_a_cached_claim_is_not_trusted_for_a_table_that_was_created_again(lake):
    own = lake.create()
    data = local(own.location()) / "data"
    lake.create("other", commits=3)
    put_file(data / "orphan.parquet")
    lake.clean()
    shutil.rmtree(local(lake.catalog.load_table("db.other").location()))
    lake.catalog.drop_table("db.other")
    other = lake.create("other", commits=0)
    import_into(other, data / "import.parquet", 7)
    assert (lake.clean().deleted, ids(other)) == (set(), [7])


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_import_after_the_last_survey_extends_the_claim(lake, version):
    own = lake.create()
    data = local(own.location()) / "data"
    other = lake.create("other", properties={"format-version": version})
    put_file(data / "orphan.parquet")
    lake.clean()
    import_into(other, data / "import.parquet", 7)
    append(other, 8)
    assert (lake.clean().deleted, ids(other)) == (set(), [0, 1, 7, 8])


def test_a_damaged_claim_cache_is_ignored(lake, cache_folder):
    own = lake.create()
    importer = lake.create("importer", commits=0)
    import_into(importer, local(own.location()) / "data/import.parquet", 7)
    lake.clean()
    (file,) = cache_folder.glob("lakewarden/claims/*.json")
    assert json.loads(file.read_text())["formatVersion"] == 1
    file.write_text('{"formatVersion": 1, "claims": [')
    assert (lake.clean().deleted, ids(importer)) == (set(), [7])


def reads_of(proxy, table):
    folder = table.location().removeprefix("s3:/")
    return [unquote(request.path).rsplit("/", 1)[1] for request in proxy.requests if folder + "/" in request.path]


def test_an_unchanged_table_costs_one_load_and_a_changed_one_only_its_new_manifests(s3_lake, s3, s3_proxy):
    own = s3_lake.create()
    other = s3_lake.create("other", commits=4)
    s3_lake.use_proxy(s3_proxy)

    def reads(orphans):
        for number in range(orphans):
            s3.put(f"{own.location()}/data/orphan-{number}")
        s3_proxy.requests.clear()
        assert s3_lake.clean(NO_TRASH).result["deletedFiles"] == orphans
        return sorted(reads_of(s3_proxy, other))

    assert reads(orphans=0) == []
    assert len(reads(orphans=1)) == 1 + 4 + 4
    assert reads(orphans=1) == [os.path.basename(other.metadata_location)]
    known = set(manifests_of(other))
    append(other, 9)
    (new,) = set(manifests_of(other)) - known
    lists = [snapshot.manifest_list for snapshot in other.snapshots()[-2:]]
    assert reads(orphans=1) == sorted(map(os.path.basename, [other.metadata_location, new, *lists]))


@pytest.mark.parametrize("kind", ["deleteOrphanFiles", "expireSnapshots"])
def test_nothing_is_deleted_or_committed_while_another_table_has_a_transient_error(s3_lake, s3, s3_proxy, kind):
    own = s3_lake.create()
    s3_lake.create("other")
    s3.put(f"{own.location()}/data/orphan")
    s3_lake.use_proxy(s3_proxy)
    run = s3_lake.expire if kind == "expireSnapshots" else s3_lake.clean
    s3_proxy.intercept = lambda request: s3_error(503, "SlowDown") if "/other/" in request.path else None

    outcome = run()
    assert (outcome.reason, outcome.deleted, len(own.refresh().snapshots())) == ("OwnershipUnknown", set(), 2)
    assert "OwnershipUnknown" not in outcome.message, "the message repeats the reason"
    assert "db.other" in outcome.message and "spec.ownershipCheck" in outcome.message

    s3_proxy.intercept = lambda request: s3_error(403, "AccessDenied") if "/other/" in request.path else None
    assert run().deleted


def test_a_transient_error_does_not_hide_what_a_table_has_imported_since_its_last_claim(s3_lake, s3, s3_proxy):
    own = s3_lake.create()
    other = s3_lake.create("other")
    s3.put(f"{own.location()}/data/orphan")
    s3_lake.use_proxy(s3_proxy)
    assert s3_lake.clean().deleted
    imported = sorted(data_files(own))
    other.add_files(imported)
    overwrite(own, 9)

    s3_proxy.intercept = lambda request: s3_error(503, "SlowDown") if "/other/" in request.path else None
    assert s3_lake.expire().reason == "OwnershipUnknown"
    s3_proxy.intercept = lambda request: None
    assert s3_lake.expire().deleted
    assert set(imported) <= s3.files(own.location())


def test_a_namespace_that_may_not_be_listed_blocks_nothing_and_one_that_fails_blocks_deletion(rest, s3):
    client = load_catalog("rest", uri=rest, token="static-bearer", **s3.properties)
    own = servers.unique("own")
    closed = servers.unique("closed")
    client.create_namespace(own)
    client.create_namespace(closed)
    table = client.create_table((own, "t"), SCHEMA)
    append(table, 1)
    s3.put(f"{table.location()}/data/orphan")
    with Proxy(rest) as proxy:
        check = {"include": [f"{own}.*", f"{closed}.*"]}
        catalog = {"rest": {"uri": proxy.url}, "properties": s3.settings, "ownershipCheck": check}

        def clean(status):
            proxy.intercept = lambda request: (status, b"{}") if closed in request.path else None
            return product.run_task(catalog, f"{own}.t", NO_RETENTION, secrets=s3.keys | {"token": "static-bearer"})

        assert clean(503).reason == "OwnershipUnknown"
        assert clean(403).result["deletedFiles"] == 1


def test_pruning_a_replica_keeps_what_a_clone_of_the_replica_references(delta):
    delta.write(1, 2, configuration={RETENTION: "interval 0 seconds"})
    replica = delta.sibling("replica")
    delta.copy(replica)
    shared_files = set(replica.live_files())
    clone = shallow_clone(replica, f"{delta.parent}/clone")
    delta.write(3, mode="overwrite")

    delta.copy(replica, prune=True)
    assert clone.ids() == [1, 2]

    shutil.rmtree(clone.root)
    delta.copy(replica, prune=True)
    assert not shared_files & replica.files()


def test_a_later_prune_deletes_what_an_earlier_one_kept_for_a_clone_of_the_replica(pair):
    table = pair.source.create()
    pair.copy()
    clone = clone_of(pair.replica(), pair.target.catalog)
    shared_files = paths(data_files(clone))
    overwrite(table, 9)
    pair.source.expire()

    outcome = pair.copy(prune=True)
    assert (outcome.result["keptByReason"]["UsedByOtherTable"]["files"], ids(clone)) == (2, [0, 1])
    for record in (pair.replica_root / "_lakewarden").rglob("*"):
        os.utime(record, (OLD, OLD))
    assert not pair.copy(prune=True).deleted & shared_files

    pair.target.catalog.drop_table("db.clone")
    assert shared_files <= pair.copy(prune=True).deleted


@pytest.mark.parametrize("has_table", [True, False])
def test_another_catalog_that_is_down_blocks_deletion_only_if_it_has_a_table_that_was_never_read(lake, has_table):
    orphan = put_file(local(lake.create().location()) / "data/orphan.parquet")
    more = [resource("Catalog", "down", {"sql": {"uri": f"sqlite:///{lake.folder}/absent/catalog.db"}})]
    if has_table:
        more.append(resource("Table", "unread", {"catalogRef": {"name": "down"}, "identifier": "db.unread"}))
    outcome = run_all(*yaml.safe_load_all(product.manifests(lake.spec, "db.t")), *more)
    assert (outcome.reason, os.path.exists(orphan)) == ("OwnershipUnknown" if has_table else "Completed", has_table)
