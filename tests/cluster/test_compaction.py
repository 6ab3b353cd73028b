"""Compaction loses, doubles and resurrects no row while Spark writes and workers are killed."""

import io
import json
import threading
from collections import Counter
from contextlib import contextmanager

import pyarrow
import pyarrow.parquet
import pytest

from support import cluster, servers
from support.product import condition
from support.proxy import HANG_UP, Proxy
from support.servers import eventually
from support.tables import data_files

SHARD_LABEL = "batch.kubernetes.io/job-completion-index"
# Without a retention, only their own rules keep the expiry and the scan from deleting a file that is needed. That is
# safe for Spark here, because it writes only while a worker is held in the compaction.
NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}
TASKS = [
    {"rewriteDataFiles": {"minInputFiles": 2}},
    {"rewriteManifests": {}},
    {"expireSnapshots": NO_RETENTION},
    {"deleteOrphanFiles": NO_RETENTION},
]


class SparkTable:
    """A merge-on-read table with two partitions that Spark writes, and a model of its rows."""

    def __init__(self, spark, site, rest):
        self.spark = spark
        self.s3 = site.s3
        self.name = f"{servers.add_rest_catalog(spark, rest, site.s3)}.`{site.team.name}`.t"
        spark.sql(
            f"CREATE TABLE {self.name} (id bigint, part bigint, note string) USING iceberg PARTITIONED BY (part) "
            "TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')"
        )
        self.table = site.client.load_table((site.team.name, "t"))
        self.ids = set()
        self.next_id = 0

    def append(self):
        """Adds one file to each partition."""
        ids = range(self.next_id, self.next_id + 100)
        self.spark.sql(
            f"INSERT INTO {self.name} SELECT id, id % 2, 'n' || id FROM range({ids.start}, {ids.stop}, 1, 1)"
        )
        self.ids.update(ids)
        self.next_id = ids.stop

    def delete(self, last_digit):
        """Deletes some rows from every file of one partition."""
        self.spark.sql(f"DELETE FROM {self.name} WHERE id % 10 = {last_digit}")
        self.ids = {id for id in self.ids if id % 10 != last_digit}

    def check_rows(self):
        expected = [(id, id % 2, f"n{id}") for id in sorted(self.ids)]
        assert sorted(map(tuple, self.spark.table(self.name).collect())) == expected
        rows = self.table.refresh().scan().to_arrow().to_pylist()
        assert sorted(tuple(row.values()) for row in rows) == expected

    def stored_files(self):
        return self.s3.files(f"{self.table.location()}/data")

    def live_files(self):
        return set(data_files(self.table.refresh()))


@contextmanager
def holding(proxy, matches, fate):
    """Holds the first matching request until the block ends, and yields a function that waits for that request.

    A `delayed` request then goes to the server. A `lost` request never does. An `unanswered` request goes to the server
    at once, but its client never receives the response.
    """
    first = threading.Lock()
    held = []
    release = threading.Event()

    def intercept(request):
        if not matches(request) or not first.acquire(blocking=False):
            return None
        if fate == "unanswered":
            proxy.forward(request)
        held.append(request)
        release.wait(120)
        return None if fate == "delayed" else HANG_UP

    proxy.intercept = intercept
    try:
        yield lambda: eventually(lambda: held)[0]
    finally:
        release.set()


def is_commit(request):
    return request.method == "POST" and b"add-snapshot" in request.body


def is_manifest_upload(request):
    return request.method == "PUT" and request.path.endswith(".avro")


def running_pod(team, labels):
    """Waits until exactly one of the pods with these labels is running, and returns it."""

    def check():
        running = [pod for pod in team.all("pods", labels) if pod["status"]["phase"] == "Running"]
        assert len(running) == 1
        return running[0]

    return eventually(check)


def results_of(run):
    return {kind: result for task in run["status"]["tasks"] for kind, result in task.items()}


class Rounds:
    """Requests the rounds of a policy that has one Table, and ends them."""

    def __init__(self, team):
        self.team = team
        self.names = []
        team.apply(cluster.policy(tasks=TASKS))

    def start(self):
        def new_runs():
            runs = self.team.all("lwrun", "lakewarden.io/policy=p")
            return {run["metadata"]["name"] for run in runs} - set(self.names)

        self.team.request("lwpolicy/p", len(self.names))
        (name,) = eventually(new_runs)
        self.names.append(name)

    def wait_for_results(self):
        name = f"lwrun/{self.names[-1]}"
        eventually(lambda: "completionTime" in self.team.get(name).get("status", {}))
        run = self.team.get(name)
        reasons = [condition(run, kind).get("reason") for kind in ("Succeeded", "Committed")]
        assert reasons == ["Completed", "CommitSucceeded"], run["status"]
        return results_of(run)

    def kill(self, *committed):
        """Kills the worker, and waits until its run and the Table have this `Committed` status and reason.

        The first `resolveCommits` run must find that outcome, so that the next round can compact without a delay.
        """

        def resolvers():
            runs = self.team.all("lwrun", "!lakewarden.io/policy")
            return {run["metadata"]["name"] for run in runs}

        earlier_resolvers = resolvers()
        name = self.names[-1]
        cluster.kill_container(running_pod(self.team, f"lakewarden.io/run={name}"))
        self.team.wait_for_condition(f"lwrun/{name}", "Succeeded", "False", "WorkerFailed")
        self.team.wait_for_condition(f"lwrun/{name}", "Committed", *committed)
        self.team.wait_for_condition("table/t", "Committed", *committed)
        assert "unsettledCommits" not in self.team.get("table/t")["status"]
        assert len(resolvers() - earlier_resolvers) == 1


@pytest.fixture
def rest_proxy(rest):
    with Proxy(rest) as proxy:
        yield proxy


def test_a_policy_compacts_while_spark_writes_and_workers_are_killed(team, site, spark, rest, rest_proxy):
    table = SparkTable(spark, site, rest)
    site.connect(rest={"uri": rest_proxy.url})
    team.apply(cluster.table("t", f"{team.name}.t"))
    table.append()
    table.append()
    table.delete(1)
    team.wait_for_condition("table/t", "Ready", "True", "Surveyed")
    rounds = Rounds(team)

    # Spark deletes rows that one of the two groups has already rewritten, so that group is redone.
    with holding(rest_proxy, is_commit, "delayed") as wait_for_request:
        rounds.start()
        wait_for_request()
        table.delete(2)
    result = rounds.wait_for_results()["rewriteDataFiles"]
    assert result.items() >= {"conflictedGroups": 1, "commits": 2, "rewrittenFiles": 4, "filesAfter": 2}.items()
    assert table.stored_files() == table.live_files()
    table.check_rows()

    # The worker dies after it has written its data files, and before it tries to commit them.
    table.append()
    inputs = table.live_files()
    with holding(site.proxy, is_manifest_upload, "lost") as wait_for_request:
        rounds.start()
        wait_for_request()
        rounds.kill("False", "CommitFailed")
    uncommitted = table.stored_files() - inputs
    assert len(uncommitted) == 2 and table.live_files() == inputs

    # Spark's delete overtakes the dead worker's commit, which would bring the rows back if it landed later.
    earlier_files = table.stored_files()
    with holding(rest_proxy, is_commit, "lost") as wait_for_request:
        rounds.start()
        commit = wait_for_request()
        uncommitted |= table.stored_files() - earlier_files
        table.delete(3)
        rounds.kill("False", "CommitFailed")
    assert rest_proxy.forward(commit)[0] == 409
    assert len(uncommitted) == 4 and table.live_files() == inputs

    # Nothing overtakes this commit, so the operator has it sent again instead of waiting for the next writer.
    with holding(rest_proxy, is_commit, "lost") as wait_for_request:
        rounds.start()
        wait_for_request()
        rounds.kill("True", "CommitSucceeded")
    assert len(table.live_files()) == 2
    table.check_rows()

    # This commit lands, and Spark builds on it, but the worker never learns of that.
    table.append()
    with holding(rest_proxy, is_commit, "unanswered") as wait_for_request:
        rounds.start()
        wait_for_request()
        assert len(table.live_files()) == 2
        table.append()
        table.delete(4)
        rounds.kill("True", "CommitSucceeded")

    # An append conflicts with no group.
    with holding(rest_proxy, is_commit, "delayed") as wait_for_request:
        rounds.start()
        wait_for_request()
        table.append()
    results = rounds.wait_for_results()
    result = results["rewriteDataFiles"]
    assert result.items() >= {"conflictedGroups": 0, "commits": 1, "rewrittenFiles": 4, "addedFiles": 2}.items()
    assert result["removedDeleteFiles"] and results["rewriteManifests"]["rewrittenManifests"]
    assert results["expireSnapshots"]["expiredSnapshots"] and len(table.table.refresh().snapshots()) == 1
    table.check_rows()

    # The scan keeps the dead workers' files until their pending writes expire. All replaced files are gone.
    assert table.stored_files() == table.live_files() | uncommitted
    assert results["deleteOrphanFiles"]["keptByReason"]["PendingWrite"]["files"] >= len(uncommitted)
    team.wait_for_condition("table/t", "Committed", "True", "CommitSucceeded")
    team.wait_for_condition("table/t", "Ready", "True", "Surveyed")
    team.wait_for_condition("lwpolicy/p", "Degraded", "False", "NoFailedRuns")
    assert not {"unsettledCommits", "committingRun"} & set(team.get("table/t")["status"])


def log_of(team, pod, message):
    lines = map(json.loads, team.kubectl("logs", pod["metadata"]["name"]).splitlines())
    return [line for line in lines if line.get("message") == message]


def scratch_bytes(pid):
    """Returns the size of the files that a worker has open in its scratch volume. They have no names."""
    sizes = cluster.on_node(
        "find", f"/proc/{pid}/fd", "-lname", "/tmp/*", "-exec", "stat", "-Lc%s", "{}", "+", check=False
    )
    return sum(map(int, sizes.stdout.split()))


def wide_rows(ids):
    """Returns rows in four partitions. They take far more memory than their files take storage."""
    return pyarrow.table({"id": ids, "part": [id % 4 for id in ids], "note": [f"{id:0400}" for id in ids]})


def test_a_killed_shard_of_a_spilling_sort_is_retried_alone_and_each_input_counts_once(team, site, s3):
    memory_limit = 128 << 20
    group_rows = 40_000
    rows = wide_rows(range(4 * group_rows))
    table = site.client.create_table((team.name, "t"), rows.schema)
    table.update_spec().add_identity("part").commit()
    site.connect()
    team.apply(cluster.table("t", f"{team.name}.t"))
    for batch in rows.to_batches(len(rows) // 5):
        earlier_files = set(data_files(table))
        table.append(pyarrow.Table.from_batches([batch]))
    inputs = [task.file for task in table.scan().plan_files()]

    # Each shard has two groups. One group waits for its newest file, after it has sorted the rows of the other four.
    held = min(set(data_files(table)) - earlier_files).rsplit("/", 1)[1]
    arrived, release = site.proxy.hold(lambda request: request.method == "GET" and held in request.path)
    task = {"rewriteDataFiles": {"sortBy": ["id DESC"], "shards": 2}}
    team.apply(cluster.run("r", tasks=[task], resources={"limits": {"memory": str(memory_limit)}}))
    assert arrived.wait(90)
    eventually(lambda: team.get("lwrun/r")["status"].get("sharding", {}).get("completedShards") == 1)
    victim = running_pod(team, SHARD_LABEL)
    index = victim["metadata"]["labels"][SHARD_LABEL]

    pid = cluster.process_of(victim)
    variable = cluster.on_node("grep", "-z", "^LAKEWARDEN_MEMORY_LIMIT=", f"/proc/{pid}/environ")
    assert variable == f"LAKEWARDEN_MEMORY_LIMIT={memory_limit}\0"
    assert victim["spec"]["containers"][0]["securityContext"]["readOnlyRootFilesystem"]
    eventually(lambda: any(f"-done-{index}-" in file for file in s3.files(table.location(), include_state=True)))
    eventually(lambda: scratch_bytes(pid) > 1 << 20, 30)

    def shows_progress():
        lines = log_of(team, victim, "progress")
        return any(group_rows < line["finished_rows"] < line["rows"] == 2 * group_rows for line in lines)

    eventually(shows_progress, 30)
    assert len(data_files(table.refresh())) == len(inputs) == 20
    cluster.kill_container(victim)
    release.set()

    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    team.wait_for_condition("lwrun/r", "Committed", "True", "CommitSucceeded")
    pods = team.all("pods", SHARD_LABEL)
    attempts = Counter(pod["metadata"]["labels"][SHARD_LABEL] for pod in pods)
    assert attempts[index] == 2 and sorted(attempts.values()) == [1, 2]
    groups = [line["group"] for pod in pods for line in log_of(team, pod, "A group was rewritten.")]
    assert sorted(groups) == [0, 1, 2, 3]

    outputs = [task.file for task in table.refresh().scan().plan_files()]
    assert results_of(team.get("lwrun/r"))["rewriteDataFiles"] == {
        "groups": 4,
        "rewrittenFiles": 20,
        "rewrittenBytes": sum(file.file_size_in_bytes for file in inputs),
        "addedFiles": 4,
        "addedBytes": sum(file.file_size_in_bytes for file in outputs),
        "removedDeleteFiles": 0,
        "filesBefore": 20,
        "filesAfter": 4,
        "skippedFiles": 0,
        "commits": 1,
        "conflictedGroups": 0,
        "failedGroups": 0,
    }
    assert sorted(file.partition[0] for file in outputs) == [0, 1, 2, 3]
    for file in outputs:
        written = pyarrow.parquet.read_table(io.BytesIO(s3.read(file.file_path)))
        assert written.cast(rows.schema).equals(wide_rows(range(file.partition[0], len(rows), 4)[::-1]))
    assert not any("/compaction/shards/" in file for file in s3.files(table.location(), include_state=True))
