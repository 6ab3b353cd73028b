"""Checks what Flux and other users of the kstatus library conclude from Lakewarden's conditions."""

import json
import subprocess

import pytest
import yaml

from support import argocd, product
from support.servers import ROOT

pytestmark = pytest.mark.kstatus
SAMPLES = argocd.HEALTH / "resource_customizations/lakewarden.io/_/testdata"
CRDS_WITH_CONDITIONS = sorted(crd for crd in (ROOT / "crds").iterdir() if "conditions:" in crd.read_text())
# These agree with the table of health states in docs/guides/gitops.md.
EXPECTED = {
    "catalog-edited": "InProgress",
    "catalog-new": "InProgress",
    "catalog-ready": "Current",
    "catalog-surveying": "InProgress",
    "catalog-unavailable": "InProgress",
    "catalog-without-secret": "Failed",
    "policy-active": "Current",
    "policy-failing": "Current",
    "policy-invalid": "Failed",
    "policy-suspended": "Current",
    "run-commit-unknown": "Failed",
    "run-queued": "InProgress",
    "run-succeeded": "Current",
    "table-commit-failed": "Current",
    "table-commit-unknown": "Current",
    "table-mended": "InProgress",
    "table-ready": "Current",
    "table-replica-failed": "Current",
    "table-surveying": "InProgress",
    "table-without-catalog": "Failed",
}


def kstatus(resource):
    done = subprocess.run(["kstatus"], input=json.dumps(resource), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def surveyed_table(catalog, identifier):
    manifests = product.manifests(catalog, identifier)
    (table,) = json.loads(product.lakewarden("status", "-f", "-", "-o", "json", stdin=manifests).stdout)["items"]
    return table


@pytest.mark.parametrize("name", sorted(sample.stem for sample in SAMPLES.iterdir()))
def test_each_sample_of_the_health_check_has_its_documented_status(name):
    resource = yaml.safe_load((SAMPLES / f"{name}.yaml").read_text())
    assert kstatus(resource)["status"] == EXPECTED[name]


@pytest.mark.parametrize("file", CRDS_WITH_CONDITIONS, ids=lambda file: file.name.partition(".")[0])
def test_a_resource_with_the_default_status_of_its_crd_is_in_progress(file):
    crd = yaml.safe_load(file.read_text())["spec"]
    resource = product.resource(crd["names"]["kind"], "new", {}, generation=1)
    resource["status"] = crd["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]["default"]
    assert kstatus(resource)["status"] == "InProgress"


def test_a_completed_run_is_current(lake):
    lake.create()
    assert kstatus(lake.expire().run)["status"] == "Current"


def test_a_refused_run_has_failed_with_its_message(lake):
    lake.create()
    refused = lake.clean({"olderThan": "1m"})
    assert refused.reason == "RetentionTooShort"
    assert kstatus(refused.run) == {"status": "Failed", "message": refused.message}


def test_a_readable_table_is_current(lake):
    lake.create()
    assert kstatus(surveyed_table(lake.spec, "db.t"))["status"] == "Current"


def test_a_table_whose_catalog_is_down_is_in_progress(tmp_path):
    table = surveyed_table({"sql": {"uri": f"sqlite://{tmp_path}/absent.db"}}, "db.t")
    assert product.condition(table, "Ready")["reason"] == "CatalogUnavailable"
    assert kstatus(table)["status"] == "InProgress"
