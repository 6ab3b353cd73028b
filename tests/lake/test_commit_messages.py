"""A run reports the outcome of a commit, or of an interruption, accurately."""

import hashlib
import json
import re
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import pytest

from support import faults, product
from support.proxy import accept_each, s3_error
from support.servers import HOST
from support.tables import Lake

EXPIRE = {"expireSnapshots": {"olderThan": "0s", "allowShortRetention": True}}


def run_worker(folder, lake, identifier, task, id, **fields):
    """Runs the worker as its pod does, and returns the summary in its termination message."""
    run = product.BASIC_WORK_ORDER | {"id": id} | fields
    run |= {"table": {"catalogRef": {"name": "lake"}, "identifier": identifier}}
    run |= {"spec": {"tableRef": {"name": "t"}, "tasks": [task]}}
    work_order = json.dumps({"formatVersion": 1, "catalog": lake.spec, "work": {"run": run}})
    (folder / "order.json").write_text(work_order)
    arguments = "--order", folder / "order.json", "--sha256", hashlib.sha256(work_order.encode()).hexdigest()
    product.lakewarden("worker", *arguments, "--termination-log", folder / "summary.json")
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize(
    ("edit", "was_sent", "state"),
    [
        ("identifier", True, "Succeeded"),
        ("identifier", False, "Failed"),
        ("catalog", True, "Succeeded"),
        ("renamed", True, "Succeeded"),
        ("renamed", False, "Failed"),
        ("dropped", True, "Unprovable"),
        ("recreated", True, "Unprovable"),
    ],
)
def test_a_commit_is_resolved_in_the_table_that_it_was_sent_to(tmp_path, lake, edit, was_sent, state):
    table = lake.create()
    if was_sent:
        assert run_worker(tmp_path, lake, "db.t", EXPIRE, "silent")["commits"] == [
            {"id": "silent", "state": "Succeeded"}
        ]
    sent_to = {"catalogRef": {"name": "lake"}, "identifier": "db.t", "uuid": str(table.metadata.table_uuid)}
    current = lake
    identifier = "db.other"
    targets = {}
    if edit == "catalog":
        current = Lake(tmp_path, name="second")
        sent_to["catalogRef"] = {"name": "first"}
        targets = {"first": lake.spec}
    if edit in ("dropped", "recreated"):
        lake.catalog.drop_table("db.t")
    if edit == "renamed":
        lake.catalog.rename_table("db.t", "db.other")
    elif edit == "recreated":
        identifier = "db.t"
        lake.create(location=f"{lake.warehouse}/elsewhere")
    else:
        current.create("other")

    def resolve(**task):
        unsettled = [{"id": "silent", "since": "2026-01-01T00:00:00Z", "canLand": True, "tables": [sent_to]}]
        fields = {"unsettled": unsettled, "targets": targets}
        return run_worker(tmp_path, current, identifier, {"resolveCommits": task}, "resolver", **fields)["commits"]

    assert resolve() == [{"id": "silent", "state": state}]
    if state == "Unprovable":
        assert resolve(abandon=["silent"]) == [{"id": "silent", "state": "Abandoned"}]


def test_a_lost_run_stays_unsettled_until_it_has_been_fenced_off(tmp_path, s3_lake, s3, s3_proxy):
    """A run that is only cut off could otherwise commit again after its outcome has been reported."""

    def deny_updates_of_intents(request):
        is_conditional = "if-none-match" in map(str.lower, request.headers)
        if request.method == "PUT" and "/_lakewarden/commits/" in request.path and not is_conditional:
            return s3_error(403, "AccessDenied")

    def resolve():
        unsettled = [{"id": "lost", "since": "2026-01-01T00:00:00Z", "canLand": True}]
        return run_worker(tmp_path, s3_lake, "db.t", {"resolveCommits": {}}, "resolver", unsettled=unsettled)["commits"]

    table = s3_lake.create()
    s3_lake.use_proxy(s3_proxy).intercept = deny_updates_of_intents
    s3_lake.spec["properties"] |= s3.keys
    run_worker(tmp_path, s3_lake, "db.t", EXPIRE, "lost")
    assert len(table.refresh().snapshots()) == 1
    assert resolve() == [{"id": "lost", "state": "Open"}]

    s3_proxy.intercept = lambda request: None
    assert resolve() == [{"id": "lost", "state": "Succeeded"}]
    fence = json.loads(s3.read(f"{table.location()}/_lakewarden/commits/lost/2.json"))
    assert (fence["request"], fence["state"]) == (None, "Succeeded")


class Relay:
    """A TCP relay to one of the test's servers. After it is closed, connections to it are refused."""

    def __init__(self, port):
        self.listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self.listener.getsockname()[1]}"
        self.sockets = [self.listener]

        def pump(source, target):
            with suppress(OSError):
                while data := source.recv(65536):
                    target.sendall(data)
                target.shutdown(socket.SHUT_WR)

        def relay(client):
            server = socket.create_connection((HOST, port))
            self.sockets += [client, server]
            threading.Thread(target=pump, args=(server, client), daemon=True).start()
            pump(client, server)

        accept_each(self.listener, relay)

    def close(self):
        for each in self.sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("kind", ["rest", "postgres", "glue", "hive"])
def test_a_commit_whose_connection_is_refused_is_reported_as_failed(request, kind, s3, s3_proxy, tmp_path):
    with faults.table_under_test(kind, s3, request.getfixturevalue, tmp_path) as subject:
        spec = subject.spec
        uri = spec["properties"].get("glue.endpoint") or spec[kind.replace("postgres", "sql")]["uri"]
        port = int(re.search(r":(\d+)", uri)[1])
        relay = Relay(port)
        subject.spec = json.loads(json.dumps(spec).replace(f"{HOST}:{port}", relay.address))
        subject.spec["properties"]["s3.endpoint"] = s3_proxy.url

        def go_down_once_the_intent_is_stored(request):
            if request.method == "PUT" and "/commits/" in request.path:
                relay.close()

        s3_proxy.intercept = go_down_once_the_intent_is_stored
        outcome = subject.expire()
        assert (outcome.reason, outcome.committed, outcome.deleted) == ("CommitFailed", "False", set()), outcome.message
        assert "was not sent" in outcome.message and subject.faults.commits == 0

        subject.spec = spec
        assert subject.resolve().result["succeeded"] == 0 and subject.snapshots() == 3
        assert subject.expire().committed == "True"


def test_an_interrupted_run_still_reports_the_files_that_an_earlier_task_deleted(s3, s3_proxy, tmp_path):
    lake = Lake(tmp_path, s3)
    lake.create()
    lake.use_proxy(s3_proxy)
    manifests = product.manifests(lake.spec, "db.t", secrets=s3.keys, tasks=[EXPIRE, {"deleteOrphanFiles": {}}])
    (tmp_path / "run.yaml").write_text(manifests)
    arrived, release = s3_proxy.hold(lambda request: request.is_scan)
    command = [product.BINARY, "run", "-f", tmp_path / "run.yaml", "-o", "json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert arrived.wait(60)
        process.send_signal(signal.SIGTERM)
        stdout, stderr = process.communicate(timeout=60)
    release.set()
    outcome = product.Outcome(process.returncode, stdout, stderr)
    assert outcome.result["deletedFiles"] > 0
    assert (outcome.reason, outcome.message) == ("Interrupted", "The run was stopped before this task had finished.")
