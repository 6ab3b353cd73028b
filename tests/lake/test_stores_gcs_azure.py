"""Behaviour that is specific to GCS and Azure: credentials, URI schemes, pagination and errors."""

import json
import threading
import time
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from support import copies
from support.clouds import ACCOUNT, ACCOUNT_KEY, AZURE_HOST, LARGE, TRASH, StoreLake
from support.proxy import HANG_UP, Proxy
from support.servers import key_of, unique
from support.tables import data_files, ids


@pytest.fixture
def gcs_lake(tmp_path, stores):
    return StoreLake(tmp_path, stores("gcs"))


@pytest.fixture
def azure_lake(tmp_path, stores):
    return StoreLake(tmp_path, stores("azure"))


@pytest.fixture(params=["gcs", "azure"])
def lake(request):
    return request.getfixturevalue(f"{request.param}_lake")


def query(request):
    return {name: value for name, (value,) in parse_qs(urlsplit(request.path).query).items()}


def is_listing(request):
    return request.method == "GET" and "prefix" in query(request)


def is_scan(request):
    return is_listing(request) and "delimiter" not in query(request)


def changeable_keys(lake):
    """Returns credentials that do not sign the whole request, so that a proxy can change it."""
    return {"adls.sas-token": lake.store.signature()} if lake.warehouse.startswith("abfss") else lake.store.keys


def test_a_listing_is_followed_through_short_and_empty_pages(lake):
    table = lake.create()
    is_gcs = lake.warehouse.startswith("gs")
    orphans = {lake.orphan(f"{number} +&=") for number in range(7)}
    size, token = ("maxResults", "pageToken") if is_gcs else ("maxresults", "marker")
    empty = {"kind": "storage#objects", "nextPageToken": "start"}
    empty = json.dumps(empty) if is_gcs else "<R><Blobs/><NextMarker>start</NextMarker></R>"

    def shorten(request):
        if is_scan(request):
            if token not in query(request):
                return 200, empty.encode()
            request.path = request.path.replace(f"&{token}=start", "") + f"&{size}=2"

    with lake.proxied() as proxy:
        proxy.intercept = shorten
        assert lake.succeeds(secrets=changeable_keys(lake)).deleted == orphans
    assert sum(map(is_scan, proxy.requests)) > 7 and ids(table) == [0, 1]


def test_the_folders_of_a_large_tree_are_listed_at_the_same_time(lake):
    """The listing of each folder is held until the other one has arrived."""
    table = lake.create()
    names = [f"{folder}/{number}" for folder in ["a b+%41", "ż"] for number in range(130)]
    orphans = {lake.orphan(name) for name in [*names, "a-beside"]}
    size = "maxResults" if lake.warehouse.startswith("gs") else "maxresults"
    together = threading.Barrier(2, timeout=20)

    def shorten(request):
        if is_scan(request):
            if query(request)["prefix"].endswith(("/a b+%41/", "/ż/")):
                together.wait()
            request.path += f"&{size}=220"

    with lake.proxied() as proxy:
        proxy.intercept = shorten
        assert lake.succeeds({"maxDeletePercent": 100}, secrets=changeable_keys(lake)).deleted == orphans
    assert any(is_scan(request) and query(request)["prefix"].endswith("/ż/") for request in proxy.requests)
    assert not together.broken and ids(table) == [0, 1]


def test_throttled_requests_and_broken_connections_are_retried(lake):
    lake.create()
    orphan = lake.orphan()
    seen = set()

    def fail_once(request):
        kind = request.method, is_scan(request)
        if kind not in seen:
            seen.add(kind)
            return {"DELETE": HANG_UP, "POST": (429, b"")}.get(request.method, (503, b""))

    with lake.proxied() as proxy:
        proxy.intercept = fail_once
        assert lake.succeeds().deleted == {orphan}
    assert len(seen) >= 4


@pytest.mark.parametrize("field", ["config", "storage-credentials"])
def test_vended_credentials_are_used_and_renewed_before_they_expire(lake, mock_rest_catalog, field):
    table = lake.create()
    orphan = lake.orphan()
    vended = []

    def vend():
        expiry = str(int(time.time() * 1000) + 2000)
        if lake.warehouse.startswith("gs"):
            vended.append(unique("bearer"))
            keys = {"gcs.oauth2.token": vended[-1], "gcs.oauth2.token-expires-at": expiry}
        else:
            signature = lake.store.signature(year=2101 + len(vended))
            vended.append(parse_qs(signature)["sig"][0])
            keys = {f"adls.sas-token.{AZURE_HOST}": signature, f"adls.sas-token-expires-at-ms.{AZURE_HOST}": expiry}
        return {field: keys if field == "config" else [{"prefix": table.location(), "config": keys}]}

    lake.spec = {"rest": {"uri": mock_rest_catalog(table, vend)}, "properties": {}}
    with lake.proxied() as proxy:
        proxy.intercept = lambda request: time.sleep(1.1 * is_scan(request))
        outcome = lake.succeeds(secrets={})
    used = {query(each).get("sig") or each.headers["authorization"].removeprefix("Bearer ") for each in proxy.requests}
    assert outcome.deleted == {orphan} and len(used) >= 2 and used <= set(vended)
    assert not any(secret in unquote(outcome.output) for secret in vended)


@pytest.fixture
def mock_rest_catalog(gcs):
    """Yields a mock REST catalog, because the Java REST server has no client for these stores.

    It serves a single table, and adds the result of `vend()` to each response that loads it.
    """
    with Proxy(gcs.endpoint) as server:

        def serve(table, vend):
            metadata = json.loads(table.metadata.model_dump_json())

            def answer(request):
                if "/v1/config" in request.path:
                    return 200, b"{}"
                if "/tables/t" not in request.path:
                    return 404, b"{}"
                loaded = {"metadata-location": table.metadata_location, "metadata": metadata}
                return 200, json.dumps(loaded | vend()).encode()

            server.intercept = answer
            return server.url

        yield serve


def test_a_vended_account_key_is_used_only_if_the_catalog_has_no_credentials(azure_lake, mock_rest_catalog):
    table = azure_lake.create()
    uri = mock_rest_catalog(table, lambda: {"config": azure_lake.store.keys})
    azure_lake.spec = {"rest": {"uri": uri}, "properties": {}}
    with azure_lake.proxied() as proxy:
        azure_lake.succeeds(secrets={})
        proxy.requests.clear()
        azure_lake.refuses("ReadFailed", secrets={"adls.token": "ours"})
    assert {request.headers["authorization"] for request in proxy.requests} == {"Bearer ours"}


@pytest.mark.parametrize(
    ("call", "matches"),
    [
        ("storage.objects.list", is_listing),
        ("storage.objects.create", lambda request: request.method == "POST"),
        ("storage.objects.delete", lambda request: request.method == "DELETE"),
        ("Cannot read", lambda request: "metadata" in request.path),
    ],
)
def test_a_denial_by_gcs_names_the_call_and_the_location(gcs_lake, call, matches):
    root = gcs_lake.create().location()
    _ = gcs_lake.orphan()
    with gcs_lake.proxied() as proxy:
        proxy.intercept = lambda request: (403, b'{"error": {"message": "Not you"}}') if matches(request) else None
        outcome = gcs_lake.clean()
    assert all(part in outcome.message for part in (call, root, "denied", "Not you")), outcome.message
    assert not outcome.deleted and "google-bearer" not in outcome.output


@pytest.mark.parametrize(
    ("allowed", "call"), [("l", "Cannot read"), ("r", "List Blobs"), ("rl", "Cannot write"), ("rlw", "Delete Blob")]
)
def test_a_denial_by_azure_names_the_call_and_the_location(azure_lake, azure, allowed, call):
    root = azure_lake.create().location()
    _ = azure_lake.orphan()
    signature = azure.signature(allowed)
    outcome = azure_lake.clean(secrets={"adls.sas-token": signature})
    assert all(part in outcome.message for part in (call, root, "PermissionMismatch")), outcome.message
    assert not outcome.deleted and parse_qs(signature)["sig"][0] not in unquote(outcome.output)


def test_azures_documented_permissions_are_enough(azure_lake, azure, tmp_path):
    def only(permissions):
        return {"adls.sas-token": azure.signature(permissions)}

    azure_lake.create()
    orphan = azure_lake.orphan()
    target = StoreLake(tmp_path, azure, "dr")
    assert "reportLocation" in azure_lake.succeeds(secrets=only("rl"), dryRun=True).result
    assert azure_lake.succeeds(TRASH, secrets=only("rlwd")).deleted == {orphan}
    task = {
        "prefixes": copies.prefix_pairs((azure_lake.warehouse, target.warehouse)),
        "targetCatalogRef": {"name": "dr"},
    }
    azure_lake.succeeds(task, kind="copyTable", secrets=only("rl"), target=(target.spec, only("rlwd")))
    assert ids(target.catalog.load_table("db.t")) == [0, 1]


@pytest.mark.parametrize("broken", ["metadata", "comp=list"])
def test_an_error_does_not_leak_the_sas_signature(azure_lake, broken):
    azure_lake.create()
    keys = changeable_keys(azure_lake)
    with azure_lake.proxied() as proxy:
        proxy.intercept = lambda request: (400, b"") if broken in request.path else None
        outcome = azure_lake.clean(secrets=keys)
    assert outcome.reason == "ReadFailed" and "sig=" not in outcome.output


@pytest.mark.parametrize(
    "root",
    [
        f"abfs://lake@{AZURE_HOST}",
        "abfss://lake",
        *(f"wasb{s}://lake@{ACCOUNT}.blob.core.windows.net" for s in ("", "s")),
    ],
)
def test_each_azure_uri_scheme_is_supported(stores, tmp_path, root):
    lake = StoreLake(tmp_path, stores("azure"), warehouse=f"{root}/{unique('w')}")
    table = lake.create(commits=1)
    orphan = lake.orphan()
    assert lake.succeeds().deleted == {orphan} and ids(table) == [0]


def test_a_file_that_is_referenced_by_another_azure_scheme_is_kept(azure_lake):
    data = f"{azure_lake.warehouse}/db/t/data".replace("abfss:", "wasbs:").replace(".dfs.", ".blob.")
    table = azure_lake.create(properties={"write.data.path": data})
    orphan = azure_lake.orphan()
    assert data_files(table)[0].startswith("wasbs:")
    assert azure_lake.succeeds().deleted == {orphan} and ids(table) == [0, 1]


def test_each_kind_of_azure_credential_is_supported(azure_lake, azure, monkeypatch):
    azure_lake.create(commits=0)
    url = f"{azure.endpoint}/{ACCOUNT}"
    signature = azure.signature()
    for settings, keys in [
        ({}, {"adls.connection-string": f"AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};BlobEndpoint={url};"}),
        ({}, {"adls.connection-string": f"BlobEndpoint={url}/;SharedAccessSignature={signature}"}),
        ({}, {f"adls.connection-string.{AZURE_HOST}": f"{url}?{signature}"}),
        (azure.settings, {f"adls.sas-token.{ACCOUNT}": f"?{signature}"}),
        (azure.settings, {"adls.auth.shared-key.account.key": ACCOUNT_KEY}),
    ]:
        orphan = azure_lake.orphan()
        assert azure_lake.succeeds(catalog={"properties": settings}, secrets=keys).deleted == {orphan}
    monkeypatch.delenv("AZURE_STORAGE_TOKEN")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", ACCOUNT_KEY)
    assert {azure_lake.orphan()} == azure_lake.succeeds(secrets={}).deleted

    assert "denied" in azure_lake.refuses("ReadFailed", secrets={"adls.account-key": "AAAA"})
    assert "not base64" in azure_lake.refuses("InvalidSpec", secrets={"adls.account-key": "?"})


def test_azure_directories_and_names_that_azure_would_normalise_are_kept(azure_lake, azure):
    root = azure_lake.create().location()
    orphan = azure_lake.orphan()
    azure.put(f"{root}/data", b"", hdi_isfolder="true")
    azure_lake.orphan("k=Inc./f")
    assert azure_lake.succeeds().deleted == {orphan}


def drop_trailing_dots(request):
    """Drops the dots at the end of each path segment, as Azure does. Azurite keeps them."""
    request.path = request.path.replace("./", "/")


def test_a_live_file_that_azure_lists_without_its_trailing_dot_is_kept(azure_lake):
    with azure_lake.proxied() as proxy:
        proxy.intercept = drop_trailing_dots
        keys = changeable_keys(azure_lake)
        table = azure_lake.create(commits=1, properties={"write.data.path": f"{azure_lake.warehouse}/db/t/Inc."})
        (file,) = data_files(table)
        azure_lake.store.put(file.replace("./", "/"), azure_lake.store.read(file))
        table.io.delete(file)
        orphan = azure_lake.orphan()
        assert azure_lake.succeeds(secrets=keys).deleted == {orphan}


def test_an_emptied_trash_leaves_no_directories_in_a_hierarchical_namespace(azure_lake):
    """Azurite has no hierarchical namespace, so the proxy reports the trash's folders as directories."""
    azure_lake.create(commits=0)
    azure_lake.orphan()
    trash = azure_lake.succeeds({"trash": {"keepFor": "1s"}}).result["trashLocation"]
    (record,) = (file for file in azure_lake.store.files(trash, include_state=True) if file.endswith(".json"))
    folders = [f"/{ACCOUNT}/lake/{key_of(folder)}" for folder in (record.removesuffix(".json"), trash)]
    time.sleep(1)
    with azure_lake.proxied() as proxy:
        directory = 200, b"", ("x-ms-resource-type", "directory")
        proxy.intercept = lambda request: directory if request.path in folders else None
        assert azure_lake.succeeds().result["emptiedFiles"] == 1
    assert [each.path for each in proxy.requests if each.method == "DELETE" and each.path in folders] == folders


def test_a_large_file_that_appears_during_the_restore_is_not_overwritten(azure_lake):
    azure_lake.create(commits=0)
    file = azure_lake.orphan("large", LARGE)
    trash = azure_lake.succeeds(TRASH).result["trashLocation"]

    def write_first(request):
        if "/data/large?comp=block" in request.path and file not in azure_lake.files():
            azure_lake.orphan("large", b"newer")

    with azure_lake.proxied() as proxy:
        proxy.intercept = write_first
        assert azure_lake.succeeds({"trashLocation": trash}, kind="restoreFiles").result["presentFiles"] == 1
    assert azure_lake.store.read(file) == b"newer"


def test_gcs_copies_take_several_calls_and_a_restore_has_a_precondition(gcs_lake):
    """The emulator finishes each copy in one call and ignores preconditions, so the proxy imitates GCS."""
    gcs_lake.create(commits=0)
    file = gcs_lake.orphan("large", LARGE)

    def as_gcs(request):
        if "/rewriteTo/" in request.path:
            if query(request).get("rewriteToken") != "a&b":
                return 200, b'{"done": false, "rewriteToken": "a&b"}'
            if query(request).get("ifGenerationMatch") == "0":
                gcs_lake.orphan("large", b"newer")
                return 412, b""

    with gcs_lake.proxied() as proxy:
        proxy.intercept = as_gcs
        trash = gcs_lake.succeeds(TRASH).result["trashLocation"]
        assert gcs_lake.succeeds({"trashLocation": trash}, kind="restoreFiles").result["presentFiles"] == 1
    assert gcs_lake.store.read(file) == b"newer"
    assert sum("/rewriteTo/" in request.path for request in proxy.requests) == 4


def test_an_upload_to_gcs_resumes_from_the_offset_that_the_server_stored(stores, gcs_lake, tmp_path):
    lake = StoreLake(tmp_path, stores("disk"), "local")
    gcs = gcs_lake.store
    lake.create(commits=0)
    lake.orphan("large", LARGE)

    def keep_a_mebibyte(request):
        if request.headers.get("content-range", "").startswith("bytes 0-"):
            request.body = request.body[: 1 << 20]
            request.headers |= {"content-range": "bytes 0-1048575/*", "content-length": "1048576"}

    with gcs_lake.proxied() as proxy:
        proxy.intercept = keep_a_mebibyte
        lake.spec |= {"stateLocation": gcs.new_location(), "properties": gcs.settings_for(proxy.url)}
        trash = lake.succeeds(TRASH, secrets=gcs.keys).result["trashLocation"]
    assert LARGE in map(gcs.read, gcs.files(trash, include_state=True))
    starts = [each.headers["content-range"].split("-")[0] for each in proxy.requests if each.method == "PUT"]
    assert starts == [f"bytes {mebibytes << 20}" for mebibytes in (0, 1, 8, 16)]


def test_the_kms_key_and_the_billing_project_are_sent_to_gcs(gcs_lake):
    gcs_lake.create()
    gcs_lake.orphan()
    key = "projects/p/locations/eu/keyRings/r/cryptoKeys/k"
    gcs_lake.spec["properties"] |= {"gcs.kms-key-name": key, "gcs.user-project": "payer"}
    with gcs_lake.proxied() as proxy:
        gcs_lake.succeeds(TRASH)
    asked = {(name, value) for each in proxy.requests for name, value in query(each).items() if "msKeyName" in name}
    assert asked == {("kmsKeyName", key), ("destinationKmsKeyName", key)}
    assert all("msKeyName" in each.path for each in proxy.requests if each.method == "POST")
    assert {each.headers["x-goog-user-project"] for each in proxy.requests} == {"payer"}


def test_gcs_without_authentication_is_sent_no_token(gcs_lake):
    gcs_lake.create()
    orphan = gcs_lake.orphan()
    with gcs_lake.proxied() as proxy:
        assert gcs_lake.succeeds(secrets={"gcs.no-auth": "true"}).deleted == {orphan}
    assert not any("authorization" in request.headers for request in proxy.requests)


def test_a_dry_run_on_gcs_only_reads(gcs_lake):
    gcs_lake.create()
    gcs_lake.orphan()
    with gcs_lake.proxied() as proxy:
        gcs_lake.succeeds(dryRun=True)
    assert [each.method for each in proxy.requests if each.method not in ("GET", "HEAD")] == []


def test_the_server_copies_into_the_trash_and_nothing_is_downloaded(lake):
    lake.create(commits=0)
    orphan = lake.orphan("large", LARGE)
    with lake.proxied() as proxy:
        trashed = lake.succeeds(secrets=changeable_keys(lake))
    assert trashed.deleted == {orphan} and lake.store.read(f"{trashed.result['trashLocation']}/0/0") == LARGE
    reads = [each for each in proxy.requests if each.method == "GET" and not is_listing(each)]
    downloads = [unquote(each.path) for each in reads if query(each).get("alt") != "json"]
    assert downloads and not [path for path in downloads if "/large" in path or "/trash/" in path]


@pytest.mark.parametrize("ending", ["success", "failed"])
def test_an_original_on_azure_is_deleted_only_after_its_copy_has_finished(azure_lake, ending):
    """Azurite finishes each copy immediately, so the proxy reports the copy as pending."""
    azure_lake.create(commits=0)
    orphan = azure_lake.orphan()
    statuses = [ending, "pending"]

    def as_azure(request):
        if "x-ms-copy-source" in request.headers:
            proxy.forward(request)
            return 202, b"", ("x-ms-copy-status", "pending")
        if request.method == "HEAD" and "/trash/" in request.path and statuses:
            assert orphan in azure_lake.files()
            return 200, b"", ("x-ms-copy-status", statuses.pop())

    with azure_lake.proxied() as proxy:
        proxy.intercept = as_azure
        assert azure_lake.succeeds(secrets=changeable_keys(azure_lake)).deleted == {orphan} and not statuses
    was_streamed = any(each.method == "GET" and "/data/orphan" in each.path for each in proxy.requests)
    assert was_streamed == (ending == "failed")
