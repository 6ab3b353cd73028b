"""The tables in tests/fixtures."""

import hashlib
import json
import tarfile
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
    EXPECTED = json.load(archive.extractfile(f"{ROOT.name}/expected.json"))["iceberg"]


def identifier(name):
    return "db." + EXPECTED[name]["location"].split("/db/")[1].replace("/", ".")


def clean(name, task=None, *arguments, **settings):
    before = tables.files(ROOT)
    outcome = product.clean(CATALOGS[EXPECTED[name]["catalog"]], identifier(name), task, *arguments, **settings)
    outcome.gone = before - tables.files(ROOT)
    return outcome


def digest(rows):
    def text(value):
        return (value.astimezone(UTC).replace(tzinfo=None) if isinstance(value, datetime) else value).isoformat()

    lines = sorted(
        json.dumps(row.asDict(), sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=text)
        for row in rows
    )
    return {"rows": len(lines), "sha256": hashlib.sha256("\n".join(lines).encode()).hexdigest()}
