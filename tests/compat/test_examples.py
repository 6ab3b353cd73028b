"""Runs the examples for Polaris and Lakekeeper, neither of which `make compat` can install.

Iceberg's REST server stands in for them, behind a proxy that applies their rules on paths, headers and scopes.
"""

import json
import re
from urllib.parse import parse_qs

import pytest

from compat.sites import on
from support import product
from support.proxy import Proxy
from support.servers import ROOT

pytestmark = on("rest")
TOKENS = "/v1/oauth/tokens"


def scope_of(request):
    return parse_qs(request.body.decode())["scope"]


def as_polaris(request):
    if request.headers.get("polaris-realm") != "POLARIS" or not request.path.startswith("/api/catalog/"):
        return 404, b""
    request.path = request.path.removeprefix("/api/catalog")
    if request.path == TOKENS and scope_of(request) != ["PRINCIPAL_ROLE:ALL"]:
        return 400, b'{"error": "invalid_scope"}'


def as_lakekeeper_and_keycloak(request):
    if request.path == "/realms/iceberg/protocol/openid-connect/token" and scope_of(request) == ["lakekeeper"]:
        request.path = TOKENS
    elif request.path.startswith("/catalog/") and not request.path.endswith(TOKENS):
        request.path = request.path.removeprefix("/catalog")
    else:
        return 404, b""


@pytest.mark.parametrize("name, rules", [("polaris", as_polaris), ("lakekeeper", as_lakekeeper_and_keycloak)])
def test_an_example_discovers_a_table_and_runs_its_policy(site, name, rules):
    site.fill(commits=1)
    example = (ROOT / f"examples/{name}.yaml").read_text()
    example = example.replace("  discovery:\n", f"  discovery:\n    include: ['{site.namespace}.*']\n")
    example = example.replace(
        "  discovery:\n", f"  ownershipCheck: {{include: ['{site.namespace}.*']}}\n  discovery:\n"
    )

    with Proxy(site.catalog.server) as proxy:
        proxy.intercept = rules
        example = re.sub(r"https://\w+\.example\.com", proxy.url, example)
        assert "https://" not in example
        done = product.lakewarden("run", "-f", "-", "-o", "json", stdin=example)

    assert done.returncode == 0, done.stderr
    (run,) = json.loads(done.stdout)["items"]
    assert len(run["status"]["tasks"]) == 3
