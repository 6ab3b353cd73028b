"""A copy costs what has changed, follows a rename, finishes beside an expiry, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest
from pyiceberg.catalog import load_catalog

from support import copies, product
from support.metastores import GLUE_KEYS
from support.servers import eventually, unique
from support.tables import OLD, Lake, append, data_files, edit_json, files, ids, local, put_file

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


def succeeded(outcome):
    assert outcome.reason == "Completed", outcome.message
    return outcome.result


def requests_of(proxy, copy):
    proxy.requests.clear()
    succeeded(copy())
    return len(proxy.requests)


def check_costs(proxy, write, copy):
    """Measures a copy with nothing new and one with a new commit, on a short history and on a longer one."""
    costs = []
    for commits in 3, 20:
        for _ in range(commits):
            write()
        succeeded(copy())
        unchanged = requests_of(proxy, copy)
        write()
        costs.append((unchanged, requests_of(proxy, copy)))
    assert costs[0] == costs[1] and costs[0][0] <= 20


def test_the_cost_of_an_iceberg_copy_does_not_grow_with_the_history(s3_lake, s3, s3_proxy):
    table = s3_lake.create(commits=0)
    s3_lake.use_proxy(s3_proxy)
    root = f"s3://lake/{unique('r')}"
    task = {"prefixes": copies.prefix_pairs((s3_lake.warehouse, root)), "targetIdentifier": "db.r", "prune": True}
    check_costs(s3_proxy, lambda: append(table, 1), lambda: s3_lake.clean(task, kind="copyTable"))
    replica = s3_lake.catalog.load_table("db.r")
    copies.audit(replica.metadata_location, root, s3.read)
    assert ids(replica) == ids(table)


def test_the_cost_of_a_delta_copy_does_not_grow_with_the_history(s3_delta, s3_proxy):
    s3_delta.use_proxy(s3_proxy)
    replica = s3_delta.sibling("target")
    check_costs(s3_proxy, lambda: s3_delta.write(1), lambda: s3_delta.copy(replica, prune=True))
    assert replica.ids() == s3_delta.ids()


def test_routine_iceberg_copies_follow_merged_manifests_rollbacks_and_expiries(pair):
    table = pair.source.create(properties={"commit.manifest-merge.enabled": "true"})
    table.transaction().set_properties({"commit.manifest.min-count-to-merge": "3"}).commit_transaction()
    first = table.snapshots()[0].snapshot_id
    steps = [
        lambda: append(table, 2),
        lambda: append(table, 3),
        lambda: table.delete("id = 2"),
        lambda: table.manage_snapshots().set_current_snapshot(first).commit(),
        lambda: append(table, 4),
        lambda: pair.source.expire(),
        lambda: append(table.refresh(), 5),
    ]
    succeeded(pair.copy(prune=True))
    for step in steps:
        step()
        succeeded(pair.copy(prune=True))
        assert ids(pair.replica()) == ids(table)
    assert len(files(pair.replica_root / "data")) == len(data_files(table))


def test_a_damaged_iceberg_replica_is_repaired_once_a_verification_is_due(pair):
    table = pair.source.create()
    succeeded(pair.copy())
    os.remove(local(data_files(pair.replica())[0]))
    assert succeeded(pair.copy())["copiedFiles"] == 0

    def backdate(record):
        record["latest"]["copy"]["verifiedMs"] -= 25 * 3_600_000

    edit_json(pair.replica_root / "_lakewarden/replica/record.json", backdate)
    assert succeeded(pair.copy())["copiedFiles"] > 0
    assert ids(pair.replica()) == ids(table)


def test_a_routine_delta_copy_follows_a_change_of_metadata_and_a_vacuumed_version(delta):
    replica = delta.write(1).sibling("target")
    delta.copy(replica)
    delta.write(2, columns={"note": ["new"]}, schema_mode="merge")
    delta.copy(replica)
    delta.write(3, mode="overwrite", columns={"note": ["gone"]})
    delta.write(4, mode="overwrite", columns={"note": ["kept"]})
    delta.vacuum(NO_RETENTION)
    delta.copy(replica)
    assert replica.rows() == [{"id": 4, "note": "kept"}]


def test_a_delta_table_that_was_created_again_is_not_taken_for_the_cached_one(delta):
    replica = delta.write(1).sibling("target")
    delta.copy(replica)
    os.rename(delta.root, f"{delta.root}-dropped")
    delta.write(7).write(8)
    assert "another table" in delta.refuses_to_copy("TargetDiverged", replica, onDiverged="Replace")


@pytest.fixture(params=["sqlite", "rest", "glue", "hive"])
def target(request, s3, tmp_path):
    """Returns a PyIceberg client for a catalog, and its Catalog's spec and secrets."""
    storage = {"properties": s3.settings, "ownershipCheck": {"exclude": ["*"]}}
    if request.param == "sqlite":
        lake = Lake(tmp_path, s3, "dr")
        return lake.catalog, lake.spec, s3.keys
    server = request.getfixturevalue(request.param)
    if request.param == "rest":
        token = {"token": "static-bearer"}
        client = load_catalog("rest", uri=server, **token, **s3.properties)
        return client, storage | {"rest": {"uri": server}}, s3.keys | token
    if request.param == "glue":
        return (
            server.catalog(s3),
            storage | {"glue": {}, "properties": s3.settings | server.settings},
            s3.keys | GLUE_KEYS,
        )
    return server.catalog(s3), storage | {"hive": {"uri": server.uri}}, s3.keys


def test_a_replica_follows_its_source_to_another_name_and_namespace(lake, target):
    client, *catalog = target
    old, new = f"{unique('n')}.orders", f"{unique('n')}.orders_v2"
    task = {"prefixes": copies.prefix_pairs((lake.warehouse, f"s3://lake/{unique('r')}"))}
    task["targetCatalogRef"] = {"name": "dr"}

    def copy(name, *arguments):
        return succeeded(product.run_task(lake.spec, name, task, *arguments, kind="copyTable", target=catalog))

    lake.create()
    for name in old, new:
        lake.catalog.create_namespace(name.split(".")[0])
    lake.catalog.rename_table("db.t", old)
    copy(old)
    location = client.load_table(old).location()
    append(lake.catalog.rename_table(old, new), 2)

    assert copy(new, "--dry-run")["renamedFrom"] == old and not client.table_exists(new)
    assert copy(new)["renamedFrom"] == old

    replica = client.load_table(new)
    assert (client.table_exists(old), replica.location(), ids(replica)) == (False, location, [0, 1, 2])
    assert "renamedFrom" not in copy(new)


def test_a_rename_replaces_no_other_table_and_leaves_a_promoted_replica_alone(pair):
    def copy():
        task = {"prefixes": pair.prefixes, "targetCatalogRef": {"name": "dr"}, "onDiverged": "Replace"}
        return product.run_task(pair.source.spec, "db.u", task, kind="copyTable", target=(pair.target.spec, {}))

    pair.source.create()
    succeeded(pair.copy())
    pair.source.catalog.rename_table("db.t", "db.u")
    other = pair.target.create("u", commits=1)
    assert "cannot be renamed" in copy().message and ids(other) == [0]
    pair.target.catalog.drop_table("db.u")
    succeeded(pair.on_replica("promoteReplica"))
    assert "promoted" in copy().message and ids(pair.replica()) == [0, 1]


def test_a_first_copy_finishes_although_the_oldest_snapshot_keeps_expiring(s3_lake, s3, s3_proxy):
    """The oldest snapshot expires whenever a plan reads more than a few manifest lists, just before its own is read."""
    table = s3_lake.create(commits=0)
    for id in range(40):
        append(table, id)
    root = f"s3://lake/{unique('r')}"
    source = s3_lake.warehouse.removeprefix("s3:/")
    lists_read = []
    one_at_a_time = threading.Lock()

    def expire_oldest(request):
        with one_at_a_time:
            if request.method != "GET" or not request.path.startswith(source):
                return
            if request.path.endswith(".metadata.json"):
                lists_read.clear()
            lists_read.extend([request.path] * ("/snap-" in request.path))
            oldest = table.snapshots()[0]
            if len(set(lists_read)) > 10 and oldest.manifest_list.removeprefix("s3:/") in lists_read:
                table.maintenance.expire_snapshots().by_id(oldest.snapshot_id).commit()
                table.io.delete(oldest.manifest_list)

    s3_lake.use_proxy(s3_proxy).intercept = expire_oldest
    task = {"prefixes": copies.prefix_pairs((s3_lake.warehouse, root)), "targetIdentifier": "db.r"}
    succeeded(s3_lake.clean(task, kind="copyTable"))
    replica = s3_lake.catalog.load_table("db.r")
    copies.audit(replica.metadata_location, root, s3.read)
    assert ids(replica) == list(range(40)) and len(replica.snapshots()) == len(table.snapshots()) < 40
    copied = [sent.path for sent in s3_proxy.requests if sent.method == "PUT" and sent.path.endswith(".parquet")]
    assert len(copied) == len(set(copied))


@pytest.mark.parametrize("prune", [True, False])
def test_the_state_of_old_copies_is_removed(pair, prune):
    table = pair.source.create()
    for id in range(8):
        table.overwrite(table.scan().to_arrow())
        append(table, id)
        pair.source.expire()
        table.refresh()
        succeeded(pair.copy(prune=prune))
    state = pair.replica_root / "_lakewarden"
    upload = put_file(pair.replica_root / "data/left.parquet#1")
    running_upload = put_file(pair.replica_root / "data/running.parquet#1", modified=datetime.now().timestamp())

    def state_files():
        return [file for file in state.rglob("*") if file.is_file() and "reports" not in file.parts]

    for file in state_files():
        os.utime(file, (OLD, OLD))
    succeeded(pair.copy(prune=prune))
    assert len(state_files()) <= 3
    assert (os.path.exists(upload), os.path.exists(running_upload)) == (False, True)

    # The lists that were merged still let a later copy prune the replica.
    for file in state_files():
        os.utime(file, (OLD, OLD))
    append(table, 99)
    succeeded(pair.copy(prune=True))
    assert len(files(pair.replica_root / "data")) == len(data_files(table)) + 1
    assert ids(pair.replica()) == ids(table)


def add_large_file(delta):
    content = bytes(20 << 20)
    add = {"path": delta.put_file("large.parquet", content), "size": len(content), "partitionValues": {}}
    delta.commit({"add": add | {"modificationTime": 0, "dataChange": True}})


def test_a_stopped_copy_aborts_its_uploads(delta, s3, s3_proxy):
    add_large_file(delta.write(1))
    root = f"s3://lake/{unique('r')}"
    # Every part is held, because a part that the server is still storing can delay or outlive the abort.
    arrived, release = s3_proxy.hold(lambda request: "partNumber=" in request.path)
    catalog = {"properties": s3.settings | {"s3.endpoint": s3_proxy.url}}
    task = {"prefixes": copies.prefix_pairs((delta.parent, root))}
    worker = subprocess.Popen([product.BINARY, "run", "-f", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    worker.stdin.write(delta.manifests("copyTable", task, catalog, secrets=s3.keys).encode())
    worker.stdin.close()

    def uploads():
        key = f"{root.removeprefix('s3://lake/')}/t/large.parquet"
        return s3.client.list_multipart_uploads(Bucket="lake", Prefix=key).get("Uploads", [])

    assert arrived.wait(60) and eventually(uploads)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(60) == 1
    assert eventually(lambda: uploads() == [])
    release.set()


def test_a_later_copy_aborts_the_old_uploads_of_a_killed_one(s3_delta, s3, s3_proxy):
    """MinIO lists only the uploads of a single key, so the proxy lists them as S3 does."""
    replica = s3_delta.write(1).sibling("target")
    key = f"{replica.root.removeprefix('s3://lake/')}/a b.parquet"
    old, recent = (s3.client.create_multipart_upload(Bucket="lake", Key=key)["UploadId"] for _ in range(2))

    def describe(id, days):
        time = (datetime.now(UTC) - timedelta(days=days)).strftime("%Y-%m-%dT%H:%M:%S.000Z")
        return f"<Upload><Key>{key}</Key><UploadId>{id}</UploadId><Initiated>{time}</Initiated></Upload>"

    listing = f"<ListMultipartUploadsResult>{describe(old, 8)}{describe(recent, 6)}</ListMultipartUploadsResult>"
    s3_delta.use_proxy(s3_proxy).intercept = lambda sent: (200, listing.encode()) if "?uploads" in sent.path else None
    s3_delta.copy(replica)
    remaining = s3.client.list_multipart_uploads(Bucket="lake", Prefix=key)["Uploads"]
    assert len(remaining) == 1
    s3.client.abort_multipart_upload(Bucket="lake", Key=key, UploadId=recent)


@pytest.mark.parametrize("format", ["Iceberg", "Delta"])
def test_the_lag_is_the_age_of_the_oldest_commit_that_the_replica_lacks(lake, delta, tmp_path, format):
    """The table was idle for days before its last two commits, and that time is no lag."""
    now = datetime.now().timestamp()
    times = [now - age for age in (5 * 86400, 7200, 60)]
    if format == "Delta":
        spec, name, source = delta.spec, delta.root, delta.parent

        def commit(number):
            delta.write(number)
            os.utime(f"{delta.root}/_delta_log/{number:020}.json", (times[number], times[number]))
    else:
        spec, name, source = lake.spec, "db.t", lake.warehouse
        table = lake.create(commits=0)

        def commit(number):
            table.transaction().set_properties(number=str(number)).commit_transaction()

            def backdate(metadata):
                metadata["last-updated-ms"] = int(times[number] * 1000)
                metadata["metadata-log"][0]["timestamp-ms"] = int(times[0] * 1000) - 1

            edit_json(table.metadata_location, backdate)
            table.refresh()

    task = {"prefixes": copies.prefix_pairs((source, tmp_path / "replica"))}
    manifests = product.manifests(spec, name, task, kind="copyTable", format=format)

    def lag():
        (found,) = json.loads(product.lakewarden("status", "-f", "-", "-o", "json", stdin=manifests).stdout)["items"]
        return found["status"]["replicas"][0]["lagSeconds"]

    commit(0)
    assert product.lakewarden("run", "-f", "-", stdin=manifests).returncode == 0
    assert lag() == 0
    commit(1)
    commit(2)
    assert 7200 <= lag() < 7320
