"""Unpacks the tables in tests/fixtures, and runs tasks on them."""

import fcntl
import hashlib
import json
import shutil
import subprocess
import tarfile
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from support import product, tables

ARCHIVE = Path(__file__).parents[1] / "fixtures/tables.tar.gz"
ROOT = Path("/tmp/lakewarden-fixtures")
CATALOGS = {
    "filesystem": {"filesystem": {"warehouse": f"{ROOT}/warehouse"}},
    "sql": {"sql": {"uri": f"sqlite://{ROOT}/pyiceberg/catalog.db", "catalogName": "py"}},
}

with tarfile.open(ARCHIVE) as archive:
    expected = json.load(archive.extractfile(f"{ROOT.name}/expected.json"))
EXPECTED = expected["iceberg"]
EXPECTED_DELTA = expected["delta"]


@contextmanager
def unpacked(archive=ARCHIVE):
    """Unpacks a fresh copy of the tables. Their location is fixed, so a lock keeps other checkouts out meanwhile."""
    with open(f"{ROOT}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(ROOT, ignore_errors=True)
        subprocess.run(["tar", "-C", ROOT.parent, "-xzf", archive], check=True, capture_output=True)
        yield ROOT
        shutil.rmtree(ROOT, ignore_errors=True)


def identifier(name):
    return "db." + EXPECTED[name]["location"].split("/db/")[1].replace("/", ".")


def clean(name, task=None, *arguments, **settings):
    """Runs one task on a fixture table, by default deleteOrphanFiles. The outcome also has the `deleted` files."""
    before = tables.files(ROOT)
    outcome = product.run_task(CATALOGS[EXPECTED[name]["catalog"]], identifier(name), task, *arguments, **settings)
    outcome.deleted = before - tables.files(ROOT)
    return outcome


def digest(rows):
    def text(value):
        return (value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value).isoformat()

    rows = [row if isinstance(row, dict) else row.asDict() for row in rows]
    lines = sorted(
        json.dumps(row, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=text) for row in rows
    )
    return {"rows": len(lines), "sha256": hashlib.sha256("\n".join(lines).encode()).hexdigest()}
