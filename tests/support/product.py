"""Builds manifests, and runs the lakewarden binary as a user would."""

import json
import os
import subprocess
from pathlib import Path

import yaml

BINARY = Path(os.environ.get("LAKEWARDEN_BINARY", f"{os.environ['CARGO_TARGET_DIR']}/debug/lakewarden"))
# Many tests stop a server for good, and must not wait for the default of 150 seconds.
os.environ.setdefault("LAKEWARDEN_RETRY_TIMEOUT", "3s")
# The fields of a run's work order that most tests need not choose. With these claims, no other table shares files.
BASIC_WORK_ORDER = {
    "name": "r",
    "id": "run-1",
    "deadline": "2999-01-01T00:00:00Z",
    "unsettled": [],
    "targets": {},
    "stage": "whole",
    "ownership": {"neighbours": [], "unknown": {}, "directories": []},
}


def resource(kind, name, spec, **metadata):
    return {"apiVersion": "lakewarden.io/v1alpha1", "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec}


def secret(name, values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}


def condition(found, kind):
    conditions = found.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), {})


def lakewarden(*arguments, stdin=""):
    done = subprocess.run([BINARY, *arguments], input=stdin, capture_output=True, text=True, timeout=120)
    assert "panicked" not in done.stderr, done.stderr
    return done


def catalog_with_secret(name, spec, secrets, secret_name):
    reference = {"propertiesFrom": [{"secretRef": {"name": secret_name}}]} if secrets else {}
    return secret(secret_name, secrets or {}), resource("Catalog", name, spec | reference)


def within_namespace(catalog, table):
    """Limits the ownership check to the table's namespace if the catalog is on a server that all tests share.

    Without that limit, the check would read the tables of every earlier test.
    """
    is_on_server = any(catalog.get(kind) for kind in ("rest", "glue", "hive"))
    if not is_on_server and "postgres" not in str(catalog.get("sql")):
        return catalog
    namespace = table.get("identifier", "").partition(".")[0]
    return {"ownershipCheck": {"include": [f"{namespace}.*"]}} | catalog


def manifests(catalog, table, task=None, secrets=None, kind="deleteOrphanFiles", target=None, format=None, **run):
    """Returns the manifests for one run of one task.

    `table` is an identifier or a location. `target` holds the spec and the secrets of a second Catalog, named dr.
    """
    table = {"location" if "/" in str(table) else "identifier": str(table)} | ({"format": format} if format else {})
    return yaml.safe_dump_all(
        [
            *catalog_with_secret("lake", within_namespace(catalog, table), secrets, "keys"),
            *(catalog_with_secret("dr", within_namespace(target[0], table), target[1], "dr-keys") if target else []),
            resource("Table", "t", {"catalogRef": {"name": "lake"}} | table),
            resource("MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": [{kind: task or {}}], **run}),
        ]
    )


class Outcome:
    """The JSON output of `lakewarden run` for one run. The exit code must agree with the run's conditions."""

    def __init__(self, code, stdout, stderr):
        assert stdout, stderr
        (self.run,) = json.loads(stdout)["items"]
        self.output = stdout + stderr
        succeeded = condition(self.run, "Succeeded")
        self.reason = succeeded["reason"]
        self.message = succeeded["message"]
        self.committed = condition(self.run, "Committed").get("status")
        assert code == {"Completed": 0, "CommitStateUnknown": 3}.get(self.reason, 1)
        assert succeeded["status"] == str(code == 0)

    @property
    def result(self):
        assert "tasks" in self.run["status"], self.message
        (result,) = self.run["status"]["tasks"][0].values()
        return result

    def report(self, read=lambda location: Path(location.removeprefix("file://")).read_bytes()):
        """Returns the report's header, and its other lines keyed by file path."""
        header, *lines = map(json.loads, read(self.result["reportLocation"]).splitlines())
        return header, {line.pop("path").removeprefix("file://"): line for line in lines}

    def kept(self):
        """Returns the reason for each file that the report lists as kept."""
        return {path: line["reason"] for path, line in self.report()[1].items() if line["outcome"] == "kept"}


def run_task(catalog, table, task=None, *arguments, **settings):
    """Runs one task with the command line. The task is deleteOrphanFiles unless `kind` names another."""
    done = lakewarden("run", "-f", "-", "-o", "json", *arguments, stdin=manifests(catalog, table, task, **settings))
    return Outcome(done.returncode, done.stdout, done.stderr)
