"""Behaviour of Polaris, Lakekeeper, Unity Catalog and older servers, which a proxy adds to the real REST server."""

import json

import pytest
from pyiceberg.catalog import load_catalog

from support import copies, product
from support.proxy import Proxy
from support.servers import unique
from support.tables import SCHEMA, Lake, append, ids

TOKEN = {"token": "static-bearer"}
NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


def header(request, name):
    return {key.lower(): value for key, value in request.headers.items()}.get(name.lower())


def error(status, message, *headers):
    return status, json.dumps({"error": {"message": message, "type": "Injected", "code": status}}).encode(), *headers


def is_commit(request):
    return request.method == "POST" and "/tables/" in request.path


class Site:
    def __init__(self, rest, proxy, s3):
        self.client = load_catalog("rest", uri=rest, **TOKEN, **s3.properties)
        self.proxy = proxy
        self.s3 = s3
        self.client.create_namespace(namespace := unique("n"))
        self.identifier = f"{namespace}.t"
        self.table = self.client.create_table(self.identifier, SCHEMA, location=f"s3://lake/{unique('t')}")
        for id in range(3):
            append(self.table, id)
        self.spec = {"rest": {"uri": proxy.url}, "properties": dict(s3.settings)}
        self.secrets = TOKEN | s3.keys

    def run(self, kind="deleteOrphanFiles", task=None):
        return product.run_task(self.spec, self.identifier, task, kind=kind, secrets=self.secrets)

    def commits(self):
        return [request for request in self.proxy.requests if is_commit(request)]

    def receive_copy(self, folder):
        """Copies a new table into this catalog, and returns the outcome and the files at the target."""
        source = Lake(folder)
        source.create()
        root = f"s3://lake/{unique('r')}"
        task = {"prefixes": copies.prefix_pairs((source.warehouse, root)), "targetCatalogRef": {"name": "dr"}}
        task["targetIdentifier"] = f"{self.identifier}_copy"
        target = self.spec | {"ownershipCheck": {"include": [f"{self.identifier}*"]}}, self.secrets
        return product.run_task(source.spec, "db.t", task, kind="copyTable", target=target), self.s3.files(root)


@pytest.fixture
def site(rest, s3):
    with Proxy(rest) as proxy:
        yield Site(rest, proxy, s3)


def token_response():
    return 200, json.dumps({"access_token": TOKEN["token"], "token_type": "bearer"}).encode()


def test_the_token_request_has_the_catalogs_headers(site):
    def intercept(request):
        if header(request, "Polaris-Realm") != "sales":
            return error(404, "Missing or invalid realm")
        return token_response() if request.path.endswith("/oauth/tokens") else None

    site.proxy.intercept = intercept
    site.spec["properties"]["header.Polaris-Realm"] = "sales"
    site.secrets = site.s3.keys | {"credential": "id:client-secret"}
    assert site.run().reason == "Completed"


def test_a_token_endpoint_on_another_server_gets_none_of_the_catalogs_headers(site):
    with Proxy("") as other:
        other.intercept = lambda request: token_response()
        site.spec["properties"] |= {"header.X-Tenant": "sales", "oauth2-server-uri": f"{other.url}/token"}
        site.secrets = site.s3.keys | {"credential": "id:client-secret"}
        assert site.run().reason == "Completed"
        assert [header(request, "X-Tenant") for request in other.requests] == [None]


@pytest.mark.parametrize("status", [400, 403])
def test_a_server_that_cannot_vend_credentials_is_asked_again_without_them(site, monkeypatch, status):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", site.s3.keys["s3.access-key-id"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", site.s3.keys["s3.secret-access-key"])
    site.secrets = TOKEN
    site.proxy.intercept = lambda request: header(request, "X-Iceberg-Access-Delegation") and error(status, "no STS")
    assert site.run().reason == "Completed"

    site.spec["properties"]["header.X-Iceberg-Access-Delegation"] = "vended-credentials"
    assert "no STS" in site.run().message


def test_remote_signing_is_named_if_the_store_then_denies_access(site, invalid_credentials):
    def intercept(request):
        status, body, *_ = site.proxy.forward(request)
        if "/tables/" in request.path:
            loaded = json.loads(body) | {"config": {"s3.remote-signing-enabled": "true"}, "storage-credentials": []}
            body = json.dumps(loaded).encode()
        return status, body

    site.proxy.intercept = intercept
    site.secrets = TOKEN
    outcome = site.run()
    assert outcome.reason == "ReadFailed" and "s3.remote-signing-enabled" in outcome.message


def test_a_server_that_takes_one_snapshot_in_each_removal_gets_them_one_by_one(site):
    def removals(request):
        return [update["snapshot-ids"] for update in json.loads(request.body)["updates"] if "snapshot-ids" in update]

    def intercept(request):
        if is_commit(request) and any(len(removal) > 1 for removal in removals(request)):
            return error(400, "Invalid set of snapshot ids to remove")

    site.proxy.intercept = intercept
    assert site.run("expireSnapshots", NO_RETENTION).result["expiredSnapshots"] == 2
    assert [list(map(len, removals(commit))) for commit in site.commits()] == [[2], [1, 1]]
    assert (len(site.table.refresh().snapshots()), ids(site.table)) == (1, [0, 1, 2])


@pytest.mark.parametrize("refusal", [error(429, "slow down"), error(503, "busy", ("Retry-After", "1"))])
def test_a_throttled_commit_is_sent_again_unchanged(site, refusal):
    site.proxy.intercept = lambda request: refusal if is_commit(request) and len(site.commits()) == 1 else None
    outcome = site.run("expireSnapshots", NO_RETENTION)
    assert (outcome.reason, outcome.committed) == ("Completed", "True")
    first, second = site.commits()
    assert first.body == second.body


@pytest.mark.parametrize("later_status", [401, 404, 409])
def test_the_refusal_of_a_later_copy_does_not_prove_that_a_throttled_commit_has_failed(site, later_status):
    """A gateway has answered the first copy, and the server applies it only after the run has ended."""

    def intercept(request):
        if is_commit(request):
            return error(503, "busy", ("Retry-After", "0")) if len(site.commits()) == 1 else error(later_status, "no")

    site.table.transaction().set_properties({"commit.status-check.min-wait-ms": "10"}).commit_transaction()
    site.proxy.intercept = intercept
    assert site.run("rewriteDataFiles", {"minInputFiles": 2}).committed == "Unknown"
    assert site.proxy.forward(site.commits()[0])[0] == 200
    assert (site.table.refresh().current_snapshot().summary.operation.value, ids(site.table)) == ("replace", [0, 1, 2])


def test_a_refusal_with_the_status_of_a_conflict_does_not_blame_other_writers(site):
    site.proxy.intercept = lambda request: is_commit(request) and error(409, "FailedToSetProperties")
    outcome = site.run("expireSnapshots", NO_RETENTION)
    assert (outcome.reason, outcome.committed) == ("CommitFailed", "False")
    assert "no other writer" in outcome.message and "FailedToSetProperties" in outcome.message


def test_a_catalog_that_cannot_register_tables_is_refused_before_any_file_is_copied(site, tmp_path):
    def intercept(request):
        if "/v1/config" in request.path:
            config = json.loads(site.proxy.forward(request)[1])
            config["endpoints"] = [endpoint for endpoint in config["endpoints"] if "register" not in endpoint]
            return 200, json.dumps(config).encode()

    site.proxy.intercept = intercept
    outcome, files = site.receive_copy(tmp_path)
    assert (outcome.reason, files) == ("UnsupportedTable", set())
    assert "/register" in outcome.message
