"""Copies between two MinIO servers and within one server, with and without injected faults."""

import itertools
import random
import subprocess
import threading

import pytest
from pyiceberg.exceptions import NoSuchTableError
from pyiceberg.table import StaticTable

from support import copies, faults, product, servers
from support.proxy import HANG_UP, Proxy
from support.servers import unique
from support.tables import SCHEMA, Lake, append, data_files, edit_avro, ids, local, manifests_of

MIB = 1 << 20


class Route:
    """A copy from a source lake to a SQLite catalog whose storage is on a MinIO server behind a proxy."""

    def __init__(self, source, s3, proxy):
        self.source = source
        self.s3 = s3
        self.proxy = proxy
        self.target = Lake(source.folder, s3, "dr")
        self.keys = s3.keys
        self.target.use_proxy(proxy)

    def manifests(self, **task):
        task |= {
            "prefixes": copies.prefix_pairs((self.source.warehouse, self.target.warehouse)),
            "targetCatalogRef": {"name": "dr"},
        }
        keys = self.source.s3.keys_allowing("s3:GetObject", "s3:ListBucket") if self.source.s3 else None
        return product.manifests(self.source.spec, "db.t", task, keys, "copyTable", (self.target.spec, self.keys))

    def copy(self, **task):
        done = product.lakewarden("run", "-f", "-", "-o", "json", stdin=self.manifests(**task))
        return product.Outcome(done.returncode, done.stdout, done.stderr)

    def replica(self):
        table = self.target.catalog.load_table("db.t")
        copies.audit(table.metadata_location, self.target.warehouse, self.s3.read)
        return table

    def data_puts(self):
        return [request for request in self.proxy.requests if request.method == "PUT" and "/data/" in request.path]


@pytest.fixture
def route(s3_lake, other_s3):
    with Proxy(other_s3.endpoint) as proxy:
        yield Route(s3_lake, other_s3, proxy)


def kill_at(route, number, lands):
    """Runs a copy, and kills it at the given write to the target. Returns whether it was killed before it finished."""
    command = [product.BINARY, "run", "-f", "-"]
    writes = itertools.count()
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )

    def intercept(request):
        if request.method in ("PUT", "POST") and next(writes) == number:
            if lands:
                route.proxy.forward(request)
            process.kill()
            return HANG_UP

    route.proxy.intercept = intercept
    output = process.communicate(route.manifests(prune=True), timeout=60)[0]
    assert process.returncode in (0, -9), output
    route.proxy.intercept = lambda request: None
    return process.returncode != 0


@pytest.mark.parametrize("seed", range(4))
def test_a_copy_that_is_killed_at_any_write_leaves_a_consistent_replica_and_resumes(route, seed):
    rng = random.Random(seed)
    table = route.source.create(commits=3)
    states = [None]
    kills = 0
    for round in range(3):
        states.append(ids(table))
        for _ in range(4):
            kills += kill_at(route, rng.randrange(14), rng.random() < 0.5)
            try:
                assert ids(route.replica()) in states[-2:]
            except NoSuchTableError:
                assert round == 0
        already_copied = {path.removeprefix("s3:/") for path in route.s3.files(route.target.warehouse)}
        route.proxy.requests.clear()
        assert route.copy(prune=True).reason == "Completed"
        assert not already_copied & {request.path for request in route.data_puts()}, "No file may be copied twice."
        assert ids(route.replica()) == states[-1]
        referenced = copies.audit(route.replica().metadata_location, "s3://", route.s3.read)
        assert {file for file in route.s3.files(route.target.warehouse) if not file.endswith(".json")} == referenced
        table.delete(f"id == {round}")
        append(table, 10 + round)
        route.source.expire()
    assert kills >= 3


def test_source_and_target_use_their_own_credentials_and_none_is_leaked(route):
    route.source.create()
    route.keys = route.source.s3.keys
    outcome = route.copy()
    assert outcome.reason == "ReadFailed" and servers.SECRET_KEY not in outcome.output
    route.keys = route.s3.keys_allowing("s3:GetObject", "s3:ListBucket")
    assert route.copy().reason == "WriteFailed"


def test_the_existing_files_of_a_large_replica_are_found_by_listing(route):
    table = route.source.catalog.create_table("db.t", SCHEMA)
    table.update_spec().add_identity("id").commit()
    append(table, *range(210))
    assert route.copy().result["copiedFiles"] == 212
    assert not [request for request in route.proxy.requests if request.method == "HEAD"]
    route.s3.put(data_files(route.replica())[0])
    route.proxy.requests.clear()
    assert route.copy(verifyInterval="0s").reason == "Completed" and len(route.data_puts()) == 1 and route.replica()


def grow_first_file(table, size):
    """Replaces the table's only data file with `size` random bytes, and returns them."""
    content = random.Random(0).randbytes(size)
    (file,) = data_files(table)
    (manifest,) = manifests_of(table)
    local(file).write_bytes(content)
    edit_avro(manifest, lambda entry: entry["data_file"].update(file_size_in_bytes=size))
    return content


def test_large_files_use_multipart_uploads_and_a_server_side_copy_where_it_is_allowed(lake, s3, s3_proxy, tmp_path):
    content = grow_first_file(lake.create(commits=1), 130 * MIB)
    upload = Route(lake, s3, s3_proxy)
    assert upload.copy(verify="Content").reason == "Completed"
    assert [len(request.body) for request in upload.data_puts()].count(8 * MIB) == 16

    for name, is_on_server in ("allowed", True), ("denied", False):
        s3_proxy.requests.clear()
        s3_proxy.intercept = lambda request, denied=not is_on_server: (
            (403, b"") if denied and "x-amz-copy-source" in request.headers else None
        )
        onward = Route(upload.target, s3, s3_proxy)
        onward.target = Lake(tmp_path, s3, name)
        onward.target.use_proxy(s3_proxy)
        assert onward.copy().reason == "Completed"
        assert sum(len(request.body) for request in onward.data_puts()) == (0 if is_on_server else len(content))
        assert s3.read(data_files(onward.target.catalog.load_table("db.t"))[0]) == content
    assert "Uploads" not in s3.client.list_multipart_uploads(Bucket="lake")


def test_keys_with_special_characters_are_copied_server_side_to_another_bucket(s3_lake, s3, s3_proxy):
    s3_lake.create(properties={"write.data.path": f"{s3_lake.warehouse}/data/a b+c%3A=ż&"})
    s3_lake.use_proxy(s3_proxy)
    route = Route(s3_lake, s3, s3_proxy)
    route.target.warehouse = f"s3://{unique('bucket')}"
    s3.client.create_bucket(Bucket=route.target.warehouse[5:])
    assert route.copy(verify="Content").reason == "Completed"
    assert [request.body for request in route.data_puts()] == [b"", b""] and ids(route.replica()) == [0, 1]


def test_a_write_that_the_store_loses_or_corrupts_is_not_published(route):
    route.source.create()

    def lose(request):
        return (200, b"", ("ETag", '"0"')) if request in route.data_puts() else None

    def corrupt(request):
        if request.method == "GET" and "/data/" in request.path:
            status, body, *headers = route.proxy.forward(request)
            return status, bytes(len(body)), *headers

    for fault, task in (lose, {}), (corrupt, {"verify": "Content"}):
        route.proxy.intercept = fault
        outcome = route.copy(**task)
        assert (outcome.reason, outcome.committed) == ("VerificationFailed", None)
        assert not route.target.catalog.table_exists("db.t")


@pytest.mark.parametrize("pinned", [False, True])
def test_a_copy_restarts_when_the_source_expires_its_files_unless_its_version_is_pinned(route, pinned):
    table = route.source.create()
    once = threading.Lock()
    task = {"endVersion": table.metadata_location} if pinned else {}

    def expire(request):
        if request.method == "PUT" and request.path.endswith(".avro") and once.acquire(blocking=False):
            table.delete("true")
            append(table, 5)
            route.source.expire()

    route.proxy.intercept = expire
    outcome = route.copy(**task)
    if pinned:
        assert outcome.reason == "ReadFailed" and not route.target.catalog.table_exists("db.t")
    else:
        assert outcome.reason == "Completed" and ids(route.replica()) == [5]


def test_a_slow_copy_does_not_roll_back_a_newer_one(route):
    table = route.source.create()
    once = threading.Lock()
    route.copy()
    append(table, 2)

    def overtake(request):
        if request.method == "PUT" and request.path.endswith(".metadata.json") and once.acquire(blocking=False):
            append(table, 3)
            assert route.copy().committed == "True"

    route.proxy.intercept = overtake
    outcome = route.copy()
    assert (outcome.reason, outcome.committed, ids(route.replica())) == ("Completed", "False", [0, 1, 2, 3])


@pytest.fixture(params=["rest", "postgres", "filesystem"])
def faulty(request, lake, s3):
    """Yields a function that copies into one kind of catalog, through a proxy that injects faults into commits."""
    script = faults.Faults()
    root = f"s3://lake/{unique('w')}"
    identifier = f"{unique('n')}.t"
    spec = {"properties": s3.settings | {"s3.retry.num-retries": "1"}}
    keys = s3.keys
    task = {"targetIdentifier": identifier}
    if request.param == "rest":
        is_commit = lambda request: request.method == "POST" and not request.path.endswith("/namespaces")  # noqa: E731
        proxy = faults.http_faults(request.getfixturevalue("rest"), script, is_commit, lambda _: True)
        keys = keys | {"token": "static-bearer"}
    elif request.param == "postgres":
        proxy = faults.postgres_faults(request.getfixturevalue("postgres"), script)
        keys = keys | {"jdbc.password": servers.POSTGRES_PASSWORD}
    else:
        proxy = faults.http_faults(s3.endpoint, script, faults.is_version_put, lambda r: r.method == "GET")
        task = {}
    with proxy as address:
        spec |= {
            "rest": {"rest": {"uri": address}},
            "postgres": {"sql": {"uri": f"postgresql://lake@{address}?sslmode=disable"}},
            "filesystem": {
                "filesystem": {"warehouse": root},
                "properties": spec["properties"] | {"s3.endpoint": address},
            },
        }[request.param]
        task |= {"prefixes": copies.prefix_pairs((lake.warehouse, root)), "targetCatalogRef": {"name": "dr"}}

        def copy(*commits):
            script.script = list(commits)
            script.checks_fail = False
            return product.run_task(lake.spec, "db.t", task, kind="copyTable", target=(spec, keys))

        copy.script = script
        yield copy


@pytest.mark.parametrize("first", [True, False], ids=["register", "update"])
@pytest.mark.parametrize("fault", ["lost request", "lost answer", "false conflict", "no check"])
def test_the_committed_condition_is_accurate_and_the_next_copy_resolves_the_commit(lake, s3, faulty, fault, first):
    table = lake.create(properties=faults.QUICK_RETRIES)
    if not first:
        faulty()
        append(table, 2)

    def inject_fault(deliver):
        if fault != "lost request":
            deliver()
        faulty.script.checks_fail = fault == "no check"
        return 409 if fault == "false conflict" else "lost"

    outcome = faulty(inject_fault)
    known = fault in ("lost answer", "false conflict")
    assert (outcome.reason, outcome.committed) == (
        ("Completed", "True") if known else ("CommitStateUnknown", "Unknown")
    )

    sent = faulty.script.commits
    outcome = faulty()
    assert (outcome.reason, outcome.committed, outcome.result["copiedFiles"]) == ("Completed", None, 0), outcome.message
    assert faulty.script.commits - sent == (fault == "lost request")
    replica = StaticTable.from_metadata(outcome.result["metadataLocation"], s3.properties)
    assert sorted(replica.scan().to_arrow()["id"].to_pylist()) == ids(table)
