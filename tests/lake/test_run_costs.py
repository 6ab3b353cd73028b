"""A run's requests and memory follow what has changed, and its commit gets through beside a fast writer."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from support import faults, product
from support.proxy import Proxy
from support.tables import append, ids

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}
COMMITTING_TASKS = {
    "expireSnapshots": NO_RETENTION,
    "rewriteDataFiles": {"minInputFiles": 2},
    "rewriteManifests": {},
}


def reads(proxy, part):
    """Returns the paths of the reads that contain `part`, and forgets all requests."""
    paths = [sent.path for sent in proxy.requests if sent.method == "GET" and "?" not in sent.path]
    proxy.requests.clear()
    return [path for path in paths if part in path]


def test_a_second_scan_does_not_read_old_metadata_files_again(s3_lake, s3_proxy):
    table = s3_lake.create(commits=1, properties={"write.metadata.previous-versions-max": "1"})
    for number in range(20):
        table.transaction().set_properties(number=str(number)).commit_transaction()
    s3_lake.use_proxy(s3_proxy)
    recent = {"olderThan": "3d", "allowShortRetention": False}
    for _ in range(2):
        s3_proxy.requests.clear()
        assert s3_lake.clean(recent).reason == "Completed"
    assert len(set(reads(s3_proxy, ".metadata.json"))) <= 3


def test_a_second_scan_reads_only_the_trash_records_that_are_new_or_due(on_s3, s3, s3_proxy):
    on_s3.orphans(["first"])
    assert len(on_s3.clean().deleted) == 1
    (record,) = (file for file in on_s3.trash() if file.endswith(".json"))
    run = record.rsplit("/", 2)[1]

    def add_run(number, **fields):
        copy = record.replace(run, f"20260101T0000{number:02}Z-r-00000000")
        s3.put(copy, json.dumps(json.loads(s3.read(record)) | fields).encode())
        return s3.put(f"{copy.removesuffix('.json')}/0", b"x" * 50)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_run, range(40)))
    s3_proxy.requests.clear()
    on_s3.clean()
    assert len(reads(s3_proxy, "Z-r-")) >= 40

    due = add_run(59, dueAt="2024-01-01T00:00:00Z")
    assert on_s3.clean().result["emptiedFiles"] == 1
    assert {path.split("/")[-2] for path in reads(s3_proxy, "Z-r-")} == {due.split("/")[-3]}
    assert due not in on_s3.trash() and len(on_s3.trash()) == 82


def count_concurrent_requests(proxy, matches):
    """Delays the matching requests. Returns a list that gets the number of those in flight as each one ends."""
    in_flight = set()
    counts = []

    def measure(request):
        if request.method == "GET" and matches(request.path):
            in_flight.add(request.path)
            time.sleep(0.2)
            counts.append(len(in_flight))
            in_flight.discard(request.path)

    proxy.intercept = measure
    return counts


@pytest.mark.parametrize(("commit_bytes", "is_one_at_a_time"), [(9 << 20, True), (9 << 10, False)])
@pytest.mark.parametrize("task", ["deleteOrphanFiles", "copyTable"])
def test_large_delta_commits_are_read_one_at_a_time(s3_delta, s3_proxy, task, commit_bytes, is_one_at_a_time):
    s3_delta.write(1)
    for _ in range(3):
        s3_delta.commit({"commitInfo": {"padding": "x" * commit_bytes}})
    s3_delta.write(2).use_proxy(s3_proxy)
    names = tuple(f"/source/t/_delta_log/{version:020}.json" for version in (1, 2, 3))
    counts = count_concurrent_requests(s3_proxy, lambda path: path.endswith(names))
    copy = {"prefixes": [{"source": s3_delta.parent, "target": s3_delta.sibling("target").parent}]}
    assert s3_delta.run(task, copy if task == "copyTable" else {}).reason == "Completed"
    # A vacuum reads the log twice at the same time: for the current state, and for the history.
    readers = 2 if task == "deleteOrphanFiles" else 1
    assert (max(counts) <= readers) == is_one_at_a_time


@pytest.mark.parametrize(("memory_limit", "is_one_at_a_time"), [(32 << 20, True), (512 << 20, False)])
def test_tables_with_large_metadata_are_examined_one_at_a_time(
    s3_lake, s3_proxy, monkeypatch, memory_limit, is_one_at_a_time
):
    """A table's manifests are read after its metadata file, while that is in memory."""
    for name in "abc":
        s3_lake.create(name, commits=1, properties={"padding": "x" * (2 << 20)})
    monkeypatch.setenv("LAKEWARDEN_MEMORY_LIMIT", str(memory_limit))
    counts = count_concurrent_requests(s3_lake.use_proxy(s3_proxy), lambda path: path.endswith(".avro"))
    catalog = product.catalog_with_secret("lake", s3_lake.spec | {"discovery": {}}, s3_lake.s3.keys, "keys")
    assert product.lakewarden("status", "-f", "-", stdin=yaml.safe_dump_all(catalog)).returncode == 0
    assert (max(counts) == 1) == is_one_at_a_time


@pytest.mark.parametrize("task", COMMITTING_TASKS)
def test_a_commit_outlasts_many_conflicts_without_repeating_its_work(request, s3, tmp_path, task):
    with faults.table_under_test("rest", s3, request.getfixturevalue, tmp_path) as subject, Proxy(s3.endpoint) as store:
        subject.write(times=2)
        subject.set({"commit.retry.max-wait-ms": "10"})
        subject.spec["properties"]["s3.endpoint"] = store.url

        def lose_to_a_writer(deliver):
            append(subject.table.refresh(), 3)
            return 409

        subject.faults.script = [lose_to_a_writer] * 6
        outcome = subject.run(task, COMMITTING_TASKS[task])

    assert (outcome.reason, subject.faults.commits) == ("Completed", 7), outcome.message
    assert ids(subject.table) == [1, 2, 2] + [3] * 6
    written = [sent.path for sent in store.requests if sent.method == "PUT" and sent.path.endswith(".parquet")]
    assert len(written) == (task == "rewriteDataFiles")


def test_after_two_conflicts_one_round_of_writes_precedes_the_commit(request, s3, tmp_path):
    """The metadata file, the intent and its flag are all held until each of them has arrived."""
    with faults.table_under_test("postgres", s3, request.getfixturevalue, tmp_path) as subject:
        together = threading.Barrier(3, timeout=20)
        arrivals = []

        def hold_third_attempt(sent):
            is_of_attempt = sent.path.endswith(("/3.json", ".3", ".metadata.json"))
            if sent.method == "PUT" and subject.faults.commits == 2 and is_of_attempt and len(arrivals) < 3:
                arrivals.append(sent.path)
                together.wait()

        def lose_to_a_writer(deliver):
            subject.write()
            deliver()

        with Proxy(s3.endpoint) as store:
            store.intercept = hold_third_attempt
            subject.spec["properties"]["s3.endpoint"] = store.url
            subject.faults.script = [lose_to_a_writer] * 2
            assert subject.expire().committed == "True"
        assert len(arrivals) == 3 and not together.broken


def test_a_copy_reads_each_data_manifest_once(s3_lake, s3_proxy, tmp_path):
    s3_lake.create(commits=3)
    s3_lake.use_proxy(s3_proxy)
    task = {"prefixes": [{"source": s3_lake.warehouse, "target": f"{tmp_path}/copy"}]}
    assert s3_lake.clean(task, kind="copyTable").reason == "Completed"
    manifests = reads(s3_proxy, "-m0.avro")
    assert len(manifests) == len(set(manifests)) == 3
