"""Bugs that other tools have had in orphan deletion. The docstring of each test cites the public reports."""

import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import fixtures, product, servers
from support.proxy import s3_error
from support.tables import OLD, append, data_files, edit_avro, edit_json, ids, local, manifests_of, put_file


def rewrite_data_paths(table, change):
    """Rewrites the paths of the table's data files in its manifests."""
    for manifest in manifests_of(table):
        edit_avro(manifest, lambda entry: entry["data_file"].update(file_path=change(entry["data_file"]["file_path"])))


@pytest.mark.parametrize("victim", ["db.t", "db.other"])
def test_two_tables_in_one_location_are_refused(lake, victim):
    """apache/iceberg#17213"""
    lake.create("other", location=lake.create().location())
    lake.refuses("SharedLocation", table=victim)


def test_unreferenced_metadata_is_read_and_must_be_readable(s3_lake, s3_proxy):
    """apache/amoro#4292"""
    s3_lake.create("other", location=s3_lake.create().location())
    own = s3_lake.catalog.load_table("db.t").metadata_location.rsplit("/", 1)[1]
    s3_lake.use_proxy(s3_proxy).intercept = lambda request: (
        s3_error(500, "InternalError") if request.path.endswith(".json") and own not in request.path else None
    )
    s3_lake.refuses("ReadFailed")


def test_a_nested_table_is_kept(unpacked):
    """apache/iceberg#12278"""
    outcome = fixtures.clean("nest_outer")
    assert outcome.deleted == set(fixtures.EXPECTED["nest_outer"]["orphans"])
    assert outcome.report()[0]["nestedTables"] == [fixtures.EXPECTED["nest_inner"]["location"]]


def test_a_sibling_table_whose_name_has_the_same_prefix_is_not_scanned(s3_lake, s3):
    """apache/iceberg#17448"""
    orphan = s3.put(f"{s3_lake.create('t').location()}/data/orphan")
    s3.put(f"{s3_lake.create('t_2').location()}/data/orphan")
    assert s3_lake.clean().deleted == {orphan}


def test_a_file_of_another_catalog_branch_is_protected_by_gc_enabled(lake):
    """apache/iceberg#5718"""
    put_file(local(lake.create(properties={"gc.enabled": "FALSE"}).location()) / "data/on-another-branch")
    lake.refuses("GarbageCollectionDisabled")


def test_two_diverged_histories_of_one_table_are_refused(lake):
    """projectnessie/nessie#855"""
    branch = lake.catalog.register_table("db.branch", lake.create().metadata_location)
    append(branch, 7)
    append(branch, 8)
    assert "second catalog" in lake.refuses("SharedLocation")


def test_paths_without_an_authority_match_those_with_one(lake):
    """apache/iceberg#2890"""
    table = lake.create()
    rewrite_data_paths(table, lambda path: path.replace("file:///", "file:/"))
    put_file(local(table.location()) / "data/orphan")
    assert len(lake.clean({"location": table.location().replace("file://", "file://localhost")}).deleted) == 1
    assert ids(table) == [0, 1]


def test_aliases_of_one_store_are_refused_until_they_are_declared_equal(lake):
    """apache/iceberg#1471"""
    table = lake.create()
    live = {str(local(path)) for path in data_files(table)}
    orphan = put_file(local(table.location()) / "data/orphan")
    rewrite_data_paths(table, lambda path: path.replace("file://", "hdfs://old"))
    assert "hdfs://old" in lake.refuses("PrefixMismatch")
    lake.refuses("PrefixMismatch", {"equalSchemes": {"webhdfs, hdfs": "file"}})

    declared = lake.clean({"equalSchemes": {"webhdfs, hdfs": "file"}, "equalAuthorities": {"old,older": ""}})
    assert (declared.deleted, declared.kept()) == ({orphan}, {})
    assert lake.clean({"prefixMismatchMode": "IGNORE"}).kept() == dict.fromkeys(live, "PrefixMismatch")
    assert lake.clean({"prefixMismatchMode": "Delete"}).deleted == live


def test_orphans_under_s3a_are_deleted_without_hadoop_configuration(s3_lake, s3):
    """apache/amoro#1981, apache/iceberg#10539"""
    table = s3_lake.create(location=f"{s3_lake.warehouse}/t".replace("s3:", "s3a:"))
    orphan = s3.put(f"{s3_lake.warehouse}/t/data/orphan")
    assert s3_lake.clean({"location": f"{s3_lake.warehouse}/t".replace("s3:", "s3n:")}).deleted == {orphan}
    assert ids(table) == [0, 1]


def test_table_and_partition_statistics_files_are_kept(spark, tmp_path, lake):
    """trinodb/trino#19965, apache/amoro#1959, apache/iceberg-go#835"""
    catalog = servers.add_catalog(spark, servers.unique("c"), {"type": "hadoop", "warehouse": str(tmp_path)})
    spark.sql(f"CREATE TABLE {catalog}.db.t USING iceberg PARTITIONED BY (id) AS SELECT 1 AS id")
    for procedure in "compute_table_stats", "compute_partition_stats":
        spark.sql(f"CALL {catalog}.system.{procedure}(table => 'db.t')")
    assert len(list(tmp_path.glob("db/t/metadata/[!.]*stats*"))) == 2
    orphan = put_file(tmp_path / "db/t/metadata/old.stats")
    assert lake.clean(table=tmp_path / "db/t").deleted == {orphan}


def test_files_that_are_committed_during_the_scan_are_kept(s3_lake, s3_proxy):
    """A slow writer commits old files after the table was first loaded (apache/iceberg#16324, #4194)."""
    table = s3_lake.create()
    slow_write = table.transaction()
    append(slow_write, 9)
    pending = [slow_write]
    s3_lake.use_proxy(s3_proxy).intercept = lambda request: (
        request.is_scan and pending and pending.pop().commit_transaction() and None or None
    )
    outcome = s3_lake.clean()
    assert (outcome.reason, outcome.deleted, ids(table)) == ("Completed", set(), [0, 1, 9])


def test_a_cutoff_that_may_be_shorter_than_a_write_is_refused(lake):
    """apache/iceberg#4194"""
    orphan = put_file(local(lake.create().location()) / "data/young", modified=time.time() - 4 * 3600)
    lake.refuses("RetentionTooShort", {"olderThan": "3h"})
    lake.refuses("RetentionTooShort", {"olderThan": "2099-01-01T00:00:00Z"})
    assert lake.clean({"olderThan": "24h"}).kept() == {orphan: "TooRecent"}
    assert lake.clean({"olderThan": "3h", "allowShortRetention": True}).deleted == {orphan}


def test_the_files_of_an_uncommitted_flink_checkpoint_are_kept(lake):
    """apache/amoro#915"""
    job = "a" * 32
    operator = "b" * 32
    table = lake.create()
    metadata = local(table.location()) / "metadata"
    before = lake.files()
    append(table.transaction(), 9)
    written = {re.sub(r".*(m0\.avro|parquet)$", r"\1", path): path for path in lake.files() - before}
    pending = shutil.move(written["m0.avro"], metadata / f"{job}-{operator}-00000-0-8-00001.avro")
    protected = dict.fromkeys([str(pending), written["parquet"]], "PendingFlinkCheckpoint")
    assert lake.clean().kept() == protected

    for checkpoint, kept in (7, protected), (8, {}):
        marker = {
            "flink.job-id": job,
            "flink.operator-id": operator,
            "flink.max-committed-checkpoint-id": str(checkpoint),
        }
        append(table, 1, snapshot_properties=marker)
        assert lake.clean().kept() == kept
    assert not pending.exists()


def test_nothing_is_deleted_if_the_second_page_of_a_listing_fails(s3_lake, s3, s3_proxy):
    """apache/paimon#7920"""
    s3.put(f"{s3_lake.create().location()}/data/orphan")

    def intercept(request):
        if "continuation-token" in request.path:
            return s3_error(503, "SlowDown")
        if request.is_scan:
            body = s3_proxy.forward(request)[1]
            more = b"true</IsTruncated><NextContinuationToken>more</NextContinuationToken>"
            return 200, body.replace(b"false</IsTruncated>", more)

    s3_lake.use_proxy(s3_proxy).intercept = intercept
    assert "SlowDown" in s3_lake.refuses("ReadFailed")


def test_a_partition_folder_that_starts_with_an_underscore_is_scanned(lake):
    """Covers apache/iceberg#4249. Here, the partition field is only in an old spec."""
    table = lake.create(commits=0)
    old_spec = {"spec-id": 9, "fields": [{"name": "_p", "transform": "identity", "source-id": 1, "field-id": 1000}]}
    edit_json(table.metadata_location, lambda metadata: metadata["partition-specs"].append(old_spec))
    orphan, *_hidden = (
        put_file(local(table.location()) / f"data/{name}/f") for name in ["_p=1", "_q=1", "_p", "_p=1/.x"]
    )
    assert lake.clean().deleted == {orphan}


def test_a_large_list_of_orphans_spills_to_scratch_space(lake, tmp_path, monkeypatch):
    """The run fails without scratch space, which shows that the list is not held in memory (apache/iceberg#3703)."""
    folder = local(lake.create().location()) / "data" / ("x" * 250) / ("y" * 250)
    for number in range(10_000):
        put_file(folder / f"{number:0200}", b"")
    with monkeypatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path / "absent"))
        assert "scratch" in lake.refuses("WriteFailed", {"maxDeletePercent": 100})
    assert len(lake.clean({"maxDeletePercent": 100}).deleted) == 10_000


def test_the_counts_are_true_if_scratch_space_fills_up_during_the_deletion(
    s3_lake, s3, s3_proxy, tmp_path, monkeypatch
):
    """The plan has its scratch file by then, but the final report cannot create one."""
    root = s3_lake.create().location()
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    entry = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
    folder = f"{root.removeprefix('s3://lake/')}/data/{'x' * 250}/{'y' * 250}"
    listed = "".join(entry.format(f"{folder}/{number:0200}") for number in range(20_000)).encode()
    deleted = []

    def intercept(request):
        if request.is_scan and "_lakewarden" not in request.path:
            return 200, s3_proxy.forward(request)[1].replace(b"<Contents>", listed + b"<Contents>", 1)
        if request.is_delete:
            shutil.rmtree(scratch, ignore_errors=True)
            keys = re.findall(b"<Key>.*?</Key>", request.body)
            deleted.extend(keys)
            return 200, b"<DeleteResult>%s</DeleteResult>" % b"".join(b"<Deleted>%s</Deleted>" % key for key in keys)

    s3_lake.use_proxy(s3_proxy).intercept = intercept
    outcome = s3_lake.clean({"maxDeletePercent": 100, "maxConcurrentDeletes": 4, "trash": {"keepFor": "0s"}})
    assert outcome.reason == "WriteFailed" and "scratch" in outcome.message
    assert 0 < outcome.result["deletedFiles"] == len(deleted) < 20_000


def test_deletes_are_batched_concurrent_bounded_and_resumable(s3_lake, s3, s3_proxy):
    """apache/iceberg#8910, lakekeeper/lakekeeper#1021"""
    root = s3_lake.create().location()
    with ThreadPoolExecutor(8) as pool:
        orphans = set(pool.map(s3.put, (f"{root}/data/{number}" for number in range(2100))))
    pair = threading.Barrier(2)
    in_flight = []
    peaks = []

    def intercept(request):
        if request.is_delete:
            in_flight.append(request)
            peaks.append(len(in_flight))
            is_full = request.body.count(b"<Key>") == 1000
            if is_full:
                pair.wait(30)
                time.sleep(0.2)
            answer = s3_proxy.forward(request) if is_full else s3_error(403, "AccessDenied")
            in_flight.remove(request)
            return answer

    s3_lake.use_proxy(s3_proxy).intercept = intercept
    first = s3_lake.clean({"maxDeletePercent": 100, "maxConcurrentDeletes": 2, "trash": {"keepFor": "0s"}})
    assert (first.reason, first.result["deletedFiles"], first.result["failedFiles"]) == ("DeleteFailed", 2000, 100)
    assert (len(peaks), max(peaks)) == (3, 2)
    s3_proxy.intercept = lambda request: None
    assert first.deleted | s3_lake.clean().deleted == orphans


def test_each_manifest_is_read_once(s3_lake, s3_proxy):
    """trinodb/trino#25847"""
    s3_lake.create(commits=30)
    s3_lake.use_proxy(s3_proxy)
    assert s3_lake.clean().reason == "Completed"
    reads = [request.path for request in s3_proxy.requests if request.path.endswith(".avro")]
    assert len(reads) == len(set(reads)) == 60


def test_a_dry_run_reports_counts(lake):
    """trinodb/trino#16514"""
    orphan = put_file(local(lake.create().location()) / "data/orphan", b"12345", OLD)
    outcome = lake.clean(dryRun=True)
    counts = {"listedFiles": 10, "orphanFiles": 1, "orphanBytes": 5, "deletedFiles": 0, "failedFiles": 0}
    assert outcome.deleted == set() and outcome.result.items() >= counts.items()
    assert outcome.report()[1] == {orphan: {"size": 5, "outcome": "wouldDelete"}}
    assert product.condition(outcome.run, "Succeeded")["message"].startswith("Dry run")
