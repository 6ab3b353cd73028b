"""A conformance suite for the stores: a local disk, MinIO, the GCS emulator and Azurite."""

import itertools
import json
from pathlib import Path

import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.table import StaticTable

from support import copies, product
from support.clouds import LARGE, STORES, TRASH, StoreLake
from support.delta import NO_RETENTION
from support.proxy import HANG_UP
from support.tables import append, data_files, files, ids

ODD = ["p=a%3Ab/f", "a b+c", "sp ", " lead", "a~b#c?d", "<&>\"'", "żółć🧊", "100%", "q?x=1&y", "n" * 250]
LOOKALIKES = ["p=a:b/f", "p=a%253Ab/f", "a b c", "sp", "lead", "a~b", "q"]
ROUTES = list(itertools.product(STORES, STORES))
in_clouds = pytest.mark.parametrize("store", STORES[1:], indirect=True)


@pytest.fixture(params=STORES)
def store(request, stores):
    return stores(request.param)


@pytest.fixture
def lake(tmp_path, store):
    return StoreLake(tmp_path, store)


def test_orphans_with_unusual_names_are_deleted_and_similar_names_are_kept(lake, store):
    table = lake.create()
    orphans = {lake.orphan(name) for name in ODD}
    for name in LOOKALIKES:
        lake.orphan(name)
    store.put(f"{table.location()}_2/data/neighbour")
    exclusions = {"exclude": [f"data/{name}" for name in LOOKALIKES]}

    young = lake.succeeds(exclusions | {"olderThan": "5m"})
    assert not young.deleted and store.read(young.result["reportLocation"]).count(b"TooRecent") == len(ODD)
    outcome = lake.succeeds(exclusions)
    assert (outcome.deleted, outcome.result["deletedBytes"]) == (orphans, len(b"orphan") * len(ODD))
    assert ids(table) == [0, 1]


@pytest.mark.parametrize("store", ["s3", "gcs"], indirect=True)
def test_a_name_that_xml_cannot_represent_is_kept_and_blocks_no_other_deletion(lake):
    lake.create()
    orphan = lake.orphan()
    lake.orphan("tab\there")
    lake.orphan("no\uffffcharacter")
    assert lake.succeeds().deleted == {orphan}


def test_an_expiry_deletes_files_that_only_expired_snapshots_reference(lake):
    table = lake.create()
    unreferenced = data_files(table)
    table.delete()
    append(table, 7)
    outcome = lake.succeeds({"olderThan": "0s", "allowShortRetention": True}, kind="expireSnapshots")
    assert outcome.committed == "True" and set(unreferenced) <= outcome.deleted
    assert (ids(table), len(table.snapshots())) == ([7], 1)
    append(table, 8)
    assert ids(table) == [7, 8]


def use_filesystem_catalog(lake):
    """Creates a table in a filesystem catalog, and returns the location of its next metadata file."""
    table = lake.create()
    lake.store.put(f"{table.location()}/metadata/v1.metadata.json", lake.store.read(table.metadata_location))
    for file in lake.files():
        if "/metadata/0000" in file:
            table.io.delete(file)
    lake.spec = {"filesystem": {"warehouse": lake.warehouse}, "conditionalWriters": True}
    lake.spec["properties"] = lake.store.settings
    return f"{table.location()}/metadata/v2.metadata.json"


def is_commit(request):
    return request.method in ("PUT", "POST") and "v2.metadata.json" in request.path


def test_a_commit_creates_the_next_version(lake):
    version = use_filesystem_catalog(lake)
    assert lake.expire().committed == "True"
    table = StaticTable.from_metadata(version, lake.io)
    assert (len(table.snapshots()), table.scan().to_arrow().num_rows) == (1, 2)


@in_clouds
def test_a_commit_never_overwrites_a_concurrent_commit(lake, store):
    version = use_filesystem_catalog(lake)
    concurrent = json.loads(store.read(version.replace("/v2.", "/v1."))) | {"properties": {"by": "rival"}}

    def commit_first(request):
        if is_commit(request):
            store.put(version, json.dumps(concurrent).encode())

    with lake.proxied() as proxy:
        proxy.intercept = commit_first
        assert lake.expire().committed == "True"
    assert json.loads(store.read(version)) == concurrent
    ours = StaticTable.from_metadata(version.replace("/v2.", "/v3."), lake.io)
    assert (len(ours.snapshots()), ours.properties["by"]) == (1, "rival")


@in_clouds
def test_a_commit_whose_response_is_lost_is_sent_once_and_confirmed(lake):
    use_filesystem_catalog(lake)
    with lake.proxied() as proxy:
        proxy.intercept = lambda request: proxy.forward(request) and HANG_UP if is_commit(request) else None
        assert lake.expire().committed == "True"
    assert sum(map(is_commit, proxy.requests)) == 1


@pytest.mark.parametrize(
    ("table_store", "state"), [*zip(STORES, STORES, strict=True), *zip(STORES, STORES[1:] + STORES[:1], strict=True)]
)
def test_files_of_any_name_and_size_are_restored_from_the_trash(stores, tmp_path, table_store, state):
    lake = StoreLake(tmp_path, stores(table_store))
    state = stores(state)
    lake.create(commits=1)
    lake.spec |= {"stateLocation": state.new_location(), "properties": lake.store.settings | state.settings}
    keys = lake.store.keys | state.keys
    contents = {name: name.encode() for name in ODD} | {"empty": b"", "large": LARGE}
    orphans = {lake.orphan(name, content): content for name, content in contents.items()}

    trashed = lake.succeeds(TRASH, secrets=keys)
    assert trashed.deleted == set(orphans)
    orphans[lake.orphan("100%", b"newer")] = b"newer"
    before = lake.files()
    trash = trashed.result["trashLocation"]
    restored = lake.succeeds({"trashLocation": trash}, kind="restoreFiles", secrets=keys).result
    assert (restored["restoredFiles"], restored["presentFiles"]) == (len(orphans) - 1, 1)
    assert lake.files() == before | set(orphans)
    assert [file for file, content in orphans.items() if lake.store.read(file) != content] == []

    (record,) = (file for file in state.files(trash, include_state=True) if file.endswith(".json"))
    state.put(record, json.dumps(json.loads(state.read(record)) | {"dueAt": "2024-01-01T00:00:00Z"}).encode())
    assert lake.succeeds({"olderThan": "5m"}, secrets=keys).result["emptiedFiles"] == len(orphans)
    assert state.files(trash, include_state=True) == set()


@pytest.mark.parametrize(("source", "target"), ROUTES)
def test_pyiceberg_reads_and_writes_a_copy_from_any_store_to_any_other(stores, tmp_path, source, target):
    source = StoreLake(tmp_path, stores(source))
    target = StoreLake(tmp_path, stores(target), "dr")
    table = source.create(commits=1)
    task = {"prefixes": copies.prefix_pairs((source.warehouse, target.warehouse)), "targetCatalogRef": {"name": "dr"}}
    settings = {"kind": "copyTable", "target": (target.spec, target.store.keys)}
    first = source.succeeds(task, **settings).result
    if source.warehouse.startswith("file:"):
        append(table, 1)
        assert source.succeeds(task, **settings).result["copiedFiles"] == first["copiedFiles"]
        target.succeeds(kind="promoteReplica")

    replica = target.catalog.load_table("db.t")
    copies.audit(replica.metadata_location, target.warehouse, target.store.read)
    append(replica, 2)
    assert ids(replica) == [*ids(table), 2]


@pytest.fixture(scope="module")
def delta_files(tmp_path_factory):
    """Returns the files of a Delta table. Tests upload them, because delta-rs cannot write to the GCS emulator."""
    folder = tmp_path_factory.mktemp("delta")
    for id, mode in (0, "append"), (1, "overwrite"), (2, "append"):
        write_deltalake(folder, pyarrow.table({"id": [id], "p": ["a:b c"]}), mode=mode, partition_by="p")
    return {file.removeprefix(f"{folder}/"): Path(file).read_bytes() for file in files(folder)}


def upload(store, contents):
    warehouse = store.new_location()
    for name, content in contents.items():
        store.put(f"{warehouse}/t/{name}", content)
    return warehouse


def on_delta(store, warehouse, kind, task, **settings):
    catalog = {"filesystem": {"warehouse": warehouse}, "properties": store.settings}
    outcome = product.run_task(
        catalog, f"{warehouse}/t", task, kind=kind, format="Delta", secrets=store.keys, **settings
    )
    assert outcome.reason == "Completed", outcome.message
    return outcome.result


def delta_ids(store, warehouse, version=None):
    table = DeltaTable(f"{warehouse}/t", version=version, storage_options=store.for_delta)
    return sorted(table.to_pyarrow_table(engine="datafusion")["id"].to_pylist())


@pytest.mark.parametrize(("source", "target"), ROUTES)
def test_delta_rs_reads_a_copy_from_any_store_to_any_other(stores, delta_files, source, target):
    source = stores(source)
    target = stores(target)
    source_warehouse = upload(source, delta_files)
    target_warehouse = target.new_location()
    task = {"prefixes": copies.prefix_pairs((source_warehouse, target_warehouse)), "targetCatalogRef": {"name": "dr"}}
    catalog = {"filesystem": {"warehouse": target_warehouse}, "properties": target.settings}
    assert on_delta(source, source_warehouse, "copyTable", task, target=(catalog, target.keys))["version"] == 2
    assert (delta_ids(target, target_warehouse), delta_ids(target, target_warehouse, 0)) == ([1, 2], [0])


def test_delta_rs_reads_a_table_after_a_vacuum(store, delta_files):
    warehouse = upload(store, delta_files | {"orphan.parquet": b"orphan"})
    assert on_delta(store, warehouse, "deleteOrphanFiles", NO_RETENTION)["deletedFiles"] == 2
    assert delta_ids(store, warehouse) == [1, 2]
