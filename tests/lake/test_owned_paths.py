"""A default orphan scan deletes only where the table's format writes, and never from a view of another format."""

import json
import os
import time
import uuid
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from support.delta import NO_RETENTION, Delta
from support.tables import OLD, SCHEMA, append, data_files, edit_json, ids, local, put_file

DAY = 86_400
CHECKPOINT = ["checkpoint/metadata", "checkpoint/offsets/0", "checkpoint/commits/0", "checkpoint/sources/0/0"]
PAIMON = ["schema/schema-0", "snapshot/snapshot-1", "snapshot/LATEST", "manifest/manifest-1-0", "bucket-0/data-2.orc"]


def put_files(root, names):
    return {put_file(local(root) / name) for name in names}


def unrecognized(paths):
    return dict.fromkeys(paths, "UnrecognizedPath")


def test_foreign_files_are_kept_until_a_location_is_named(lake):
    table = lake.create()
    foreign = put_files(table.location(), [*CHECKPOINT, "export.parquet", "data_2/f", "other=1/f", "database"])
    orphans = put_files(table.location(), ["data/orphan", "data/a/b/orphan", "metadata/orphan.avro"])
    outcome = lake.clean()
    assert (outcome.deleted, outcome.kept()) == (orphans, unrecognized(foreign))
    assert outcome.result["keptByReason"] == {"UnrecognizedPath": {"files": 8, "bytes": 48}}
    assert lake.clean({"location": table.location()}).deleted == foreign
    assert ids(table) == [0, 1]


def test_an_explicit_location_may_contain_only_orphans(lake):
    root = lake.create().location()
    staged = put_files(root, ["staging/f"])
    assert lake.clean({"location": f"{root}/staging"}).deleted == staged


def test_folders_of_current_and_former_partition_fields_are_scanned_in_each_encoding(lake):
    table = lake.create(commits=0)
    for name in "Order Day/é", "bucket":
        with table.update_spec() as update:
            update.add_field("id", "bucket[4]" if name == "bucket" else "identity", name)
    with table.update_spec() as update:
        update.remove_field("Order Day/é")
    folders = ["bucket=1", "Order+Day%2F%C3%A9=1", "Order%20Day%2F%C3%A9=1", "order day%2Fé=a=b"]
    orphans = put_files(table.location(), [f"{folder}/f" for folder in folders])
    foreign = put_files(table.location(), ["bucket/f", "buckets=1/f", "export/bucket=1/f", "bucket=1.csv"])
    outcome = lake.clean()
    assert (outcome.deleted, outcome.kept()) == (orphans, unrecognized(foreign))


def test_write_paths_are_scanned_only_inside_the_table_location(lake, tmp_path):
    root = f"file://{tmp_path}/t"
    paths = {"write.data.path": f"{root}/a/files/", "write.metadata.path": f"{root}/meta"}
    table = lake.create(location=root, properties=paths | {"write.folder-storage.path": f"file://{tmp_path}"})
    orphans = put_files(root, ["a/files/f", "meta/f", "data/f"])
    foreign = put_files(root, ["a/f", "a/files_2/f", "../outside.parquet"])
    assert lake.clean().deleted == orphans and all(map(os.path.exists, foreign))
    assert ids(table) == [0, 1]


@pytest.mark.parametrize("object_storage", ["true", "false"])
def test_write_paths_that_equal_the_location_do_not_make_foreign_files_deletable(lake, tmp_path, object_storage):
    root = f"file://{tmp_path}/t"
    paths = {"write.data.path": root, "write.metadata.path": root, "write.object-storage.enabled": object_storage}
    table = lake.create(location=root, properties=paths)
    before = lake.files()
    append(table.transaction(), 9)
    orphans = lake.files() - before | put_files(root, ["0a1b2c3d/00000-0-a.parquet", "rOO_Yw/00000-0-a.parquet"])
    foreign = put_files(root, [*CHECKPOINT, "notes.txt", "export/f.parquet", "20240101/part-0.parquet"])
    outcome = lake.clean()
    assert len(orphans) == 5 and (outcome.deleted, outcome.kept()) == (orphans, unrecognized(foreign))
    assert ids(table) == [0, 1]


def test_a_table_at_the_warehouse_root_keeps_other_tables_and_does_not_count_their_files(lake):
    lake.create(location=lake.warehouse)
    nested = lake.create("big")
    put_files(nested.location(), [f"data/{number}" for number in range(1200)])
    put_files(lake.warehouse, [f"finance.db/ledger/day=1/{number}_0" for number in range(1200)])
    outcome = lake.clean()
    assert (outcome.reason, outcome.deleted) == ("Completed", set())
    put_files(lake.warehouse, [f"data/{number}" for number in range(1001)])
    lake.refuses("TooManyOrphans")


def test_a_default_vacuum_deletes_only_in_the_folders_that_delta_writes(delta):
    delta.write(1, columns={"my key": ["a"]}, partition_by=["my key"])
    orphans = {delta.put_file(name) for name in ["top", "my key=b/f", "my%20key=b/f", "_change_data/x/f"]}
    foreign = {delta.put_file(name) for name in [*CHECKPOINT, "ab/f", "k=1/f", "my key=b/export/f", "_change_data2/f"]}
    outcome = delta.vacuum()
    assert (outcome.deleted, outcome.kept()) == (orphans, unrecognized(f"{delta.root}/{name}" for name in foreign))
    assert delta.vacuum({"location": delta.root}).deleted == foreign
    assert delta.ids() == [1]


@pytest.mark.parametrize(
    ("properties", "owned"),
    [
        ({"delta.randomizeFilePrefixes": "TRUE"}, {"aZ/f"}),
        ({"delta.randomizeFilePrefixes": "true", "delta.randomPrefixLength": "3"}, {"a1Z/f"}),
        ({"delta.columnMapping.mode": "name"}, {"aZ/f", "col-1=a/f"}),
    ],
)
def test_random_prefixes_and_physical_column_names_are_scanned(delta, properties, owned):
    metadata = delta.write(1, columns={"k": ["a"]}, partition_by=["k"]).latest("metaData")
    schema = json.loads(metadata["schemaString"])
    if "delta.columnMapping.mode" in properties:
        for number, field in enumerate(schema["fields"]):
            field["metadata"] = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
        delta.commit({"protocol": {"minReaderVersion": 2, "minWriterVersion": 5}})
    delta.commit({"metaData": metadata | {"schemaString": json.dumps(schema), "configuration": properties}})
    for name in "aZ/f", "a1Z/f", "a-/f", "aZ/deep/f", "col-1=a/f":
        delta.put_file(name)
    assert delta.vacuum().deleted == owned


def test_removed_files_of_a_former_partition_column_are_deleted(delta):
    (old,) = delta.write(1, columns={"k": ["a"]}, partition_by=["k"]).live_files()
    metadata = delta.latest("metaData") | {"partitionColumns": []}
    delta.commit({"metaData": metadata}, {"remove": {"path": old, "deletionTimestamp": OLD * 1000, "dataChange": True}})
    assert delta.vacuum(NO_RETENTION).deleted == {old}


def test_pruning_a_delta_replica_keeps_foreign_files(delta, tmp_path):
    replica = Delta(tmp_path / "replica/t")
    delta.write(1).copy(replica)
    foreign = replica.put_file("export-2024/part-0.csv")
    orphan = replica.put_file("orphan.parquet")
    delta.write(2).copy(replica, prune=True, verifyInterval="0s")
    assert replica.files() & {foreign, orphan} == {foreign}
    assert replica.ids() == [1, 2]


@pytest.mark.parametrize("folder", ["", "data/", "files/"])
@pytest.mark.parametrize("markers", [PAIMON, [".hoodie/hoodie.properties"], ["_delta_log/00000000000000000000.json"]])
def test_a_view_of_another_formats_files_is_refused(lake, tmp_path, folder, markers):
    root = f"file://{tmp_path}/t"
    table = lake.create(location=root, properties={"write.data.path": f"{root}/files"})
    table.delete("true")
    put_files(root, [folder + name for name in markers])
    lake.refuses("SharedLocation")
    lake.refuses("SharedLocation", {"location": root})
    expiry = lake.expire()
    assert (expiry.reason, expiry.deleted, len(table.refresh().snapshots())) == ("SharedLocation", set(), 3)
    for kind in "rewriteDataFiles", "rewriteManifests":
        lake.refuses("SharedLocation", kind=kind)


def test_folders_that_only_have_paimons_names_are_not_treated_as_a_view(lake):
    root = lake.create().location()
    put_files(root, ["schema/v1.avsc", "snapshot/snapshot-1"])
    orphans = put_files(root, ["data/orphan"])
    assert lake.clean().deleted == orphans


def test_xtable_views_are_detected_by_their_property(lake, delta):
    lake.create(properties={"XTABLE_METADATA": "{}"})
    assert "XTable" in lake.refuses("SharedLocation")
    assert lake.expire().reason == "SharedLocation"
    delta.write(1).set({"XTABLE_METADATA": "{}"})
    assert "XTable" in delta.refuses("SharedLocation")


def test_a_location_that_holds_none_of_the_tables_files_is_refused(lake, tmp_path):
    table = lake.create()
    elsewhere = f"file://{tmp_path}/elsewhere"
    edit_json(table.metadata_location, lambda metadata: metadata.update(location=elsewhere))
    assert lake.clean().reason == "Completed", "An empty directory must not be refused."
    theirs = put_files(elsewhere, ["data/part-0.parquet"])
    assert "none of the table's own files" in lake.refuses("LiveFilesMissing", {"allowMissingFiles": True})
    assert lake.clean({"location": elsewhere}).deleted == theirs


def test_a_listing_in_which_no_name_matches_a_referenced_file_is_refused(s3_lake, s3_proxy):
    table = s3_lake.create()

    def change_every_key(request):
        if request.is_scan:
            body = s3_proxy.forward(request)[1]
            return 200, body.replace(b"</Key>", b"~</Key>")

    s3_lake.use_proxy(s3_proxy).intercept = change_every_key
    assert "none of the table's own files" in s3_lake.refuses("LiveFilesMissing")
    assert len(data_files(table)) == 2


def write_like_the_sink(table, days_ago):
    """Writes a file as Kafka Connect names it. The folder is "young", so that Lake.clean does not backdate the file."""
    written = time.time() - days_ago * DAY
    path = local(table.location()) / f"data/young/00001-{int(written * 1000)}-{uuid.uuid4()}-00001.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pyarrow.table({"id": [7]}, schema=SCHEMA), path)
    os.utime(path, (written, written))
    return str(path)


def test_the_files_of_a_pending_kafka_connect_commit_are_kept(lake):
    table = lake.create(commits=0)
    marker = {"kafka.connect.offsets.control-iceberg.connect-sink": '{"0":42}'}
    append(table, 1, snapshot_properties=marker)
    last_commit_ms = int(time.time() - 40 * DAY) * 1000
    edit_json(table.metadata_location, lambda found: found["snapshots"][0].update({"timestamp-ms": last_commit_ms}))
    pending = write_like_the_sink(table, 39)
    late = write_like_the_sink(table, 40.5)
    abandoned = write_like_the_sink(table, 42)
    from_spark = put_file(Path(pending).with_name("00001-7-a-00001.parquet"), modified=time.time() - 39 * DAY)

    outcome = lake.clean()
    assert outcome.deleted == {abandoned, from_spark}
    assert outcome.kept() == dict.fromkeys([pending, late], "PendingKafkaConnectCommit")

    table.refresh().add_files([f"file://{pending}"], snapshot_properties=marker)
    assert (lake.clean().deleted, ids(table)) == ({late}, [1, 7])


def test_the_files_of_a_sink_that_has_not_committed_yet_are_kept_for_thirty_days(lake):
    table = lake.create()
    pending = write_like_the_sink(table, 29)
    abandoned = write_like_the_sink(table, 31)
    outcome = lake.clean()
    assert (outcome.deleted, outcome.kept()) == ({abandoned}, {pending: "PendingKafkaConnectCommit"})
