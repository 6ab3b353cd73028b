"""A dry run of any task writes nothing into the table's directory."""

import hashlib
import json
from datetime import UTC, datetime, timedelta

import pytest

from support import product
from support.copies import prefix_pairs
from support.tables import Lake, local, put_file

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


def contents(folder):
    """Returns the content of each file below the folder. Subfolders are included, so that a new one is noticed."""
    return {path: path.is_file() and path.read_bytes() for path in local(folder).rglob("*")}


def all_tasks(source, target):
    moved = {"prefixes": prefix_pairs((source, target))}
    return {
        "deleteOrphanFiles": NO_RETENTION,
        "expireSnapshots": NO_RETENTION | {"trash": {"keepFor": "1d"}},
        "restoreFiles": {},
        "resolveCommits": {},
        "verifyTable": {},
        "enableRowTracking": {},
        "rewriteTablePath": moved,
        "copyTable": moved | {"prune": True},
    }


@pytest.mark.parametrize("format", ["Iceberg", "Delta"])
def test_no_task_writes_and_the_reports_are_local(pair, delta, tmp_path, monkeypatch, format):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    if format == "Delta":
        spec = delta.spec
        table = delta.write(1).write(2, mode="overwrite").root
        root = delta.root
        source = delta.parent
    else:
        spec = pair.source.spec
        table = "db.t"
        root = pair.source.create().location()
        source = pair.source.warehouse
    orphan = put_file(local(root) / ("part-0.parquet" if format == "Delta" else "data/orphan"))
    before = contents(source), contents(pair.target.folder)

    for kind, task in all_tasks(source, pair.target.warehouse).items():
        task |= {"targetCatalogRef": {"name": "dr"}} if kind == "copyTable" else {}
        target = delta.sibling("target").spec if format == "Delta" else pair.target.spec, {}
        outcome = product.run_task(spec, table, task, "--dry-run", kind=kind, format=format, target=target)
        assert outcome.reason == "Completed", (kind, outcome.message)
        assert (contents(source), contents(pair.target.folder)) == before, kind
        if kind == "deleteOrphanFiles":
            assert local(outcome.result["reportLocation"]).is_relative_to(tmp_path / "scratch")
            assert outcome.report()[1][orphan]["outcome"] == "wouldDelete"


def test_the_command_line_prints_where_the_report_is(tmp_path):
    lake = Lake(tmp_path)
    lake.create()
    done = product.lakewarden("run", "-f", "-", stdin=product.manifests(lake.spec, "db.t", dryRun=True))
    (report,) = (line.split("report: ")[1] for line in done.stdout.splitlines() if "report: " in line)
    assert json.loads(local(report).read_text())["dryRun"] and not local(report).is_relative_to(tmp_path / "warehouse")


def in_worker(folder, catalog):
    """Runs an orphan scan as a dry run in a worker, and returns its result and its log messages."""
    spec = {"tableRef": {"name": "t"}, "dryRun": True, "tasks": [{"deleteOrphanFiles": {"maxDeletePercent": 100}}]}
    deadline = (datetime.now(UTC) + timedelta(minutes=5)).strftime("%Y-%m-%dT%H:%M:%SZ")
    run = product.BASIC_WORK_ORDER | {
        "table": {"catalogRef": {"name": "c"}, "identifier": "db.t"},
        "spec": spec,
        "deadline": deadline,
    }
    work_order = json.dumps({"formatVersion": 1, "catalog": catalog, "work": {"run": run}})
    (folder / "order.json").write_text(work_order)
    digest = hashlib.sha256(work_order.encode()).hexdigest()
    summary = folder / "summary.json"
    done = product.lakewarden(
        "worker", "--order", folder / "order.json", "--sha256", digest, "--termination-log", summary
    )
    messages = [json.loads(line)["message"] for line in done.stderr.splitlines()]
    return json.loads(summary.read_text())["tasks"][0]["deleteOrphanFiles"], messages


def test_a_worker_lists_the_files_in_its_log_unless_there_is_a_state_location(tmp_path):
    lake = Lake(tmp_path)
    root = local(lake.create().location())
    orphans = {put_file(root / f"data/orphan-{number}") for number in range(1001)}
    before = contents(lake.warehouse)

    result, messages = in_worker(tmp_path, lake.spec)
    listed = {
        message.split('"')[1].removeprefix("file://") for message in messages if message.startswith("Would delete")
    }
    assert "reportLocation" not in result and len(listed) == 1000 and listed < orphans
    assert any("only 1000 of 1001 files" in message and "stateLocation" in message for message in messages)

    result, messages = in_worker(tmp_path, lake.spec | {"stateLocation": f"{tmp_path}/state"})
    assert local(result["reportLocation"]).is_relative_to(tmp_path / "state")
    assert len(local(result["reportLocation"]).read_text().splitlines()) == 1002
    assert not any("orphan-" in message for message in messages) and contents(lake.warehouse) == before
