"""Assumed roles, vended credentials, request signing, encryption, private CAs, and unknown properties."""

import json
import re
import time
import uuid
from urllib.parse import parse_qs

import pytest
import yaml
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from pyiceberg.catalog import load_catalog

from support import copies, product, servers
from support.proxy import Proxy, self_signed
from support.servers import unique
from support.tables import SCHEMA, append, ids

TOKEN = {"token": "static-bearer"}
EXPIRE = {"olderThan": "0s", "allowShortRetention": True}
pytestmark = pytest.mark.usefixtures("invalid_credentials")


@pytest.fixture
def catalog(rest, s3):
    """Yields a proxy for the Java REST catalog, which holds a table with two snapshots and an orphan."""
    client = load_catalog("rest", uri=rest, **TOKEN, **s3.properties)
    namespace = unique("n")
    client.create_namespace(namespace)
    with Proxy(rest) as proxy:
        proxy.table = client.create_table((namespace, "t"), SCHEMA)
        proxy.name = f"{namespace}.t"
        append(proxy.table, 1)
        append(proxy.table, 2)
        s3.put(f"{proxy.table.location()}/data/orphan")
        proxy.run = lambda properties, secrets, task=None, **settings: product.run_task(
            {"rest": {"uri": proxy.url}, "properties": properties},
            proxy.name,
            task,
            secrets=TOKEN | secrets,
            **settings,
        )
        yield proxy


def amend(proxy, config=None, table=None):
    """Merges `config` into the server's configuration, and `table(request)` into each response that loads a table."""

    def intercept(request):
        status, body, *_ = proxy.forward(request)
        is_table = request.method == "GET" and "/tables/" in request.path and table
        more = table(request) if is_table else config if "/v1/config" in request.path else None
        return status, json.dumps(json.loads(body) | more).encode() if more and status == 200 else body

    proxy.intercept = intercept


def key_ids(proxy):
    return list(
        dict.fromkeys(re.search("Credential=([^/]+)", each.headers["authorization"])[1] for each in proxy.requests)
    )


@pytest.mark.parametrize("field", ["config", "storage-credentials"])
def test_vended_credentials_are_requested_used_and_renewed_before_they_expire(catalog, s3, s3_proxy, field):
    vended = []

    def vend(request):
        assert request.headers["x-iceberg-access-delegation"] == "vended-credentials"
        vended.append(
            s3.keys_allowing("s3:*") | {"s3.session-token-expires-at-ms": str(int(time.time() * 1000) + 2000)}
        )
        by_prefix = [
            {"prefix": "s3", "config": s3.keys_allowing("s3:ListBucket")},
            {"prefix": catalog.table.location(), "config": vended[-1]},
        ]
        return {field: vended[-1] if field == "config" else by_prefix}

    amend(catalog, {"defaults": s3.settings | {"s3.endpoint": s3_proxy.url}}, vend)
    s3_proxy.intercept = lambda request: time.sleep(1.2 * request.is_scan)
    outcome = catalog.run({}, {})
    assert outcome.result["deletedFiles"] == 1 and ids(catalog.table) == [1, 2]
    assert len(key_ids(s3_proxy)) >= 2 and set(key_ids(s3_proxy)) <= {keys["s3.access-key-id"] for keys in vended}
    assert not any(keys["s3.secret-access-key"] in outcome.output for keys in vended)


def test_a_catalog_with_its_own_credentials_uses_them_unless_it_requests_vended_ones(catalog, s3, s3_proxy):
    vended = s3.keys_allowing("s3:*")
    settings = s3.settings | {"s3.endpoint": s3_proxy.url}
    amend(catalog, table=lambda request: {"config": vended | {"s3.endpoint": s3.endpoint}})
    assert catalog.run(settings, s3.keys).reason == "Completed" and key_ids(s3_proxy) == [servers.ACCESS_KEY]
    assert not any("x-iceberg-access-delegation" in request.headers for request in catalog.requests)
    s3_proxy.requests.clear()
    assert (
        catalog.run(settings | {"header.X-Iceberg-Access-Delegation": "vended-credentials"}, s3.keys).reason
        == "Completed"
    )
    assert key_ids(s3_proxy) == [vended["s3.access-key-id"]]


def test_headers_are_sent_with_every_request_and_rank_between_the_servers_defaults_and_overrides(catalog, s3):
    amend(catalog, {"defaults": {"header.A": "default", "header.B": "default"}, "overrides": {"header.C": "override"}})
    assert catalog.run(s3.settings | {"header.B": "ours", "header.C": "ours"}, s3.keys).reason == "Completed"
    first, *others = ([request.headers.get(name) for name in "abc"] for request in catalog.requests)
    assert (
        first == [None, "ours", "ours"] and others and all(found == ["default", "ours", "override"] for found in others)
    )

    catalog.intercept = lambda request: (403, json.dumps({"message": request.headers["x-api-key"]}).encode())
    denied = catalog.run({}, {"header.X-Api-Key": "hunter2"})
    assert f"GET {catalog.url}/v1/config" in denied.message and "hunter2" not in denied.output


@pytest.mark.parametrize("is_offered", [False, True])
def test_a_commit_has_an_idempotency_key_where_the_server_offers_them(catalog, s3, is_offered):
    amend(catalog, {"idempotency-key-lifetime": "PT30M"} if is_offered else None)
    assert (
        catalog.run(
            s3.settings, s3.keys, {"olderThan": "0s", "allowShortRetention": True}, kind="expireSnapshots"
        ).committed
        == "True"
    )
    (key,) = (request.headers.get("idempotency-key") for request in catalog.requests if request.method == "POST")
    assert uuid.UUID(key).version == 7 if is_offered else key is None


@pytest.mark.parametrize(("lifetime", "distinct"), [("PT30M", 1), ("PT0.001S", 2)])
def test_a_resent_commit_reuses_its_idempotency_key_within_the_keys_lifetime(catalog, s3, lifetime, distinct):
    amend(catalog, {"idempotency-key-lifetime": lifetime})
    amended = catalog.intercept
    outages = [(503, b"")]
    catalog.intercept = lambda request: outages.pop() if request.method == "POST" and outages else amended(request)
    assert catalog.run(s3.settings, s3.keys, EXPIRE, kind="expireSnapshots").committed == "Unknown"
    assert catalog.run(s3.settings, s3.keys, kind="resolveCommits").result["succeeded"] == 1
    keys = [request.headers["idempotency-key"] for request in catalog.requests if request.method == "POST"]
    assert (len(keys), len(set(keys))) == (2, distinct)


def test_a_commit_uses_the_tables_token_and_falls_back_to_the_catalogs_token(catalog, s3):
    amend(catalog, table=lambda request: {"config": {"token": "for-this-table"}})
    assert catalog.run(s3.settings, s3.keys, EXPIRE, kind="expireSnapshots").committed == "True"
    tokens = [request.headers["authorization"] for request in catalog.requests if request.method == "POST"]
    assert tokens == ["Bearer for-this-table", "Bearer static-bearer"]


def test_a_tables_settings_take_precedence_but_the_servers_credentials_are_not_merged(catalog, s3, s3_proxy):
    theirs = {"s3.session-token": "theirs", "s3.role-arn": "theirs", "sts.endpoint": s3.endpoint}
    config = {"defaults": theirs | {"s3.endpoint": s3.endpoint}, "overrides": {"s3.region": "overridden"}}
    amend(catalog, config, lambda request: {"config": theirs | {"s3.endpoint": s3_proxy.url, "client.region": "own"}})
    assert catalog.run({"client.region": "ours"}, s3.keys).reason == "Completed"
    assert key_ids(s3_proxy) == [servers.ACCESS_KEY]
    assert all("/own/s3/" in request.headers["authorization"] for request in s3_proxy.requests)


def test_storage_restrictions_from_the_server_are_not_ignored(catalog, s3):
    before = s3.files(catalog.table.location())
    ban = {"s3.delete-enabled": "false"}
    for config, table in ({"defaults": ban}, None), (None, lambda request: {"config": ban}):
        amend(catalog, config, table)
        for kind in "deleteOrphanFiles", "expireSnapshots":
            refused = catalog.run(s3.settings, s3.keys, EXPIRE if "Snap" in kind else None, kind=kind)
            assert refused.reason == "GarbageCollectionDisabled" and "s3.delete-enabled" in refused.message
    assert catalog.run(s3.settings, s3.keys, kind="verifyTable").reason == "Completed"
    assert s3.files(catalog.table.location()) == before
    assert catalog.run(s3.settings | {"s3.delete-enabled": "true"}, s3.keys).result["deletedFiles"] == 1

    amend(catalog, table=lambda request: {"config": {"s3.sse.type": "custom", "s3.sse.key": "hunter2"}})
    refused = catalog.run(s3.settings, s3.keys)
    assert refused.reason == "UnsupportedTable" and "s3.sse.type" in refused.message and "hunter2" not in refused.output


def test_an_aws_profile_is_rejected_if_no_other_credentials_are_set(s3_lake, s3, monkeypatch):
    s3_lake.create()
    monkeypatch.setenv("AWS_PROFILE", "staging")
    assert s3_lake.clean().reason == "Completed"
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", s3.endpoint)
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "AWS_PROFILE" in s3_lake.refuses("InvalidSpec", secrets={})


def test_the_sigv4_signature_matches_botocores(catalog, s3):
    def check(request):
        scope, names, signature = re.findall("=([^,]+)", request.headers["authorization"])
        again = AWSRequest(
            request.method,
            catalog.url + request.path,
            {name: request.headers[name] for name in names.split(";")},
            request.body,
        )
        again.context["timestamp"] = request.headers["x-amz-date"]
        signer = SigV4Auth(Credentials("signer", "signing-secret"), "glue", "eu-north-1")
        if signature != signer.signature(
            signer.string_to_sign(again, signer.canonical_request(again)), again
        ) or not scope.startswith("signer/"):
            return 403, b""
        request.headers["authorization"] = request.headers["original-authorization"]

    catalog.intercept = check
    settings = s3.settings | {
        "rest.sigv4-enabled": "true",
        "rest.signing-name": "glue",
        "rest.signing-region": "eu-north-1",
    }
    keys = s3.keys | {"rest.access-key-id": "signer", "rest.secret-access-key": "signing-secret"}
    assert (
        catalog.run(settings, keys, {"olderThan": "0s", "allowShortRetention": True}, kind="expireSnapshots").committed
        == "True"
    )
    catalog.name = catalog.name.replace(".", ".a b.")
    assert catalog.run(settings, keys).reason == "TableNotFound"
    assert catalog.run(settings, keys | {"rest.secret-access-key": "wrong"}).reason == "AccessDenied"


def test_deletion_is_refused_in_nessie_and_s3_tables(s3_lake, s3):
    s3_lake.create(properties={"nessie.commit.id": "2e1c"})
    s3.client.create_bucket(Bucket=(bucket := f"{unique('b')}--table-s3"))
    s3_lake.create("managed", location=f"s3://{bucket}/t")
    for table, named in ("db.t", "Nessie"), ("db.managed", "S3 Tables"):
        for kind in "deleteOrphanFiles", "expireSnapshots":
            assert named in s3_lake.refuses("GarbageCollectionDisabled", table=table, kind=kind)
        assert s3_lake.clean(table=table, kind="verifyTable").reason == "Completed"


@pytest.mark.parametrize("name", ["client.assume-role.arn", "s3.role-arn"])
def test_a_role_is_assumed_once_and_a_denial_names_it(s3_lake, s3, s3_proxy, name):
    s3.put(f"{s3_lake.create().location()}/data/orphan")
    s3_lake.use_proxy(s3_proxy)
    with Proxy(s3.endpoint) as sts:
        s3_lake.spec["properties"] |= {
            name: "arn:xxx:xxx:xxx:xxxx",
            "client.assume-role.external-id": "a&b",
            "sts.endpoint": sts.url,
        }
        assert len(s3_lake.clean().deleted) == 1
        (request,) = sts.requests
        assert parse_qs(request.body.decode())["ExternalId"] == ["a&b"] and servers.ACCESS_KEY not in key_ids(s3_proxy)
        message = s3_lake.refuses("ReadFailed", secrets=s3.keys | {"s3.secret-access-key": "wrong"})
    assert "sts:AssumeRole on arn:xxx" in message


def test_glue_is_called_with_the_assumed_role(glue, s3):
    with Proxy(glue.url) as proxy:
        role = {
            "client.assume-role.arn": "arn:aws:iam::123456789012:role/lake",
            "sts.endpoint": glue.url,
            "glue.endpoint": proxy.url,
        }
        assert product.run_task({"glue": {"region": "eu-west-1"}, "properties": role}, "db.t").reason == "TableNotFound"
    assert key_ids(proxy)[0].startswith("ASIA") and proxy.requests[0].headers["x-amz-security-token"]


@pytest.mark.parametrize(
    "allowed,denied",
    [(["s3:GetObject"], "s3:ListBucket"), (["s3:GetObject", "s3:ListBucket", "s3:PutObject"], "s3:DeleteObject")],
)
def test_a_denial_names_the_action_and_the_location(s3_lake, s3, allowed, denied):
    s3.put(f"{(root := s3_lake.create().location())}/data/orphan")
    message = s3_lake.clean(secrets=s3.keys_allowing(*allowed)).message
    assert denied in message and root in message


@pytest.mark.parametrize(
    "kind,expected", [("kms", ("aws:kms", f"arn:aws:kms:{servers.KMS_KEY}")), ("s3", ("AES256", None))]
)
def test_every_written_object_is_encrypted_as_configured(s3_lake, s3, kind, expected):
    orphan = s3.put(f"{s3_lake.create().location()}/data/orphan")
    copy = f"s3://lake/{unique('dr')}"
    before = s3.files(s3_lake.warehouse) - {orphan}
    s3_lake.spec["properties"] = s3.settings | {"s3.sse.type": kind, "s3.sse.key": servers.KMS_KEY}
    trash = s3_lake.clean({"trash": {"keepFor": "1d"}}).result["trashLocation"]
    assert s3_lake.clean({"trashLocation": trash}, kind="restoreFiles").result["restoredFiles"] == 1
    assert (
        s3_lake.clean({"prefixes": copies.prefix_pairs((s3_lake.warehouse, copy))}, kind="copyTable").committed
        == "True"
    )
    written = (s3.files(s3_lake.warehouse, include_state=True) | s3.files(copy, include_state=True)) - before
    heads = [s3.client.head_object(Bucket="lake", Key=servers.key_of(file)) for file in written]
    assert len(heads) > 10 and {(head.get("ServerSideEncryption"), head.get("SSEKMSKeyId")) for head in heads} == {
        expected
    }


def test_a_private_ca_is_trusted_for_the_catalog_and_the_store_only_if_it_is_configured(catalog, rest, s3, tmp_path):
    pem, tls = self_signed(tmp_path)
    with Proxy(rest, tls) as secure_catalog, Proxy(s3.endpoint, tls) as secure_store:
        spec = {"rest": {"uri": secure_catalog.url}, "properties": s3.settings | {"s3.endpoint": secure_store.url}}

        def run(data, **more):
            bundle = yaml.safe_dump({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "ca"}, "data": data})
            manifests = product.manifests(spec | more, catalog.name, secrets=s3.keys | TOKEN)
            return product.lakewarden("run", "-f", "-", stdin=f"{bundle}---\n{manifests}")

        assert "certificate" in run({"ca.crt": pem}).stdout
        for data in {"other": pem}, {"ca.crt": "no PEM"}, {"ca.crt": ""}:
            refused = run(data, caBundleRef={"name": "ca", "key": "ca.crt"})
            assert refused.returncode == 2 and "spec.caBundleRef" in refused.stderr
        assert run({"ca.crt": pem}, caBundleRef={"name": "ca", "key": "ca.crt"}).returncode == 0
    assert any(request.is_delete for request in secure_store.requests)


def test_an_unknown_property_gets_a_suggestion_and_an_unsafe_one_is_an_error(lake):
    lake.create()
    pasted = {"type": "jdbc", "io-impl": servers.S3_IO, "s3.endpiont": "x", "s3.delete-enabled": "true"}
    outcome = lake.clean(catalog={"properties": pasted}, secrets={"jdbc.pasword": "hunter2"})
    warnings = re.findall(r"property (\S+) is not known.* is (\S+)\.", outcome.output)
    assert outcome.reason == "Completed" and "hunter2" not in outcome.output
    assert warnings == [("s3.endpiont", "s3.endpoint"), ("jdbc.pasword", "jdbc.password")]

    for unsafe in (
        {"s3.delete-enabled": "False"},
        {"s3.sse.type": "custom"},
        {"hive.metastore.sasl.enabled": "true"},
        {"lock-impl": "x"},
        {"client.profile-name": "staging"},
        {"hadoop.metastore.catalog.default": "spark"},
        {"gc.enabled": "false"},
    ):
        for settings in {"catalog": lake.spec | {"properties": unsafe}}, {"catalog": lake.spec, "secrets": unsafe}:
            refused = product.lakewarden("run", "-f", "-", stdin=product.manifests(table="db.t", **settings))
            assert refused.returncode == 2 and next(iter(unsafe)) in refused.stderr
