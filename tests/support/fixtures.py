"""The tables in tests/fixtures."""

import json
import tarfile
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


def clean(name, task=None, *arguments):
    before = tables.files(ROOT)
    outcome = product.clean(CATALOGS[EXPECTED[name]["catalog"]], identifier(name), task, *arguments)
    outcome.gone = before - tables.files(ROOT)
    return outcome
