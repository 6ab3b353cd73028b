"""Orphan scans on S3: unusual keys, listings, credentials, throttling and interruptions."""

import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import fixtures, product
from support.proxy import s3_error
from support.servers import eventually, unique
from support.tables import data_files, ids


def test_keys_are_deleted_byte_for_byte(s3_lake, s3):
    table = s3_lake.create()
    data = f"{table.location()}/data"
    names = ["p=a%3Ab/f", "a b+c", "sp ", " lead", "a~b#c?d", "<&>\"'", "żółć🧊", "100%", "marked"]
    orphans = {s3.put(f"{data}/{name}") for name in names}
    decoys = [s3.put(f"{data}/{name}", old=False) for name in ["p=a:b/f", "a b c", "sp", "lead"]]
    tab = s3.put(f"{data}/tab\there")
    s3.put(f"{data}/folder/", b"")

    outcome = s3_lake.clean({"olderThan": "3d"})

    assert outcome.deleted == orphans
    kept = {path: line["reason"] for path, line in outcome.report(s3.read)[1].items() if "reason" in line}
    assert kept == dict.fromkeys(decoys, "TooRecent") | {tab: "IrregularName"}
    assert ids(table) == [0, 1]


def test_a_large_tree_is_listed_by_its_folders_and_no_key_is_missed(s3_lake, s3, s3_proxy):
    table = s3_lake.create()
    data = f"{table.location()}/data"
    names = [f"{folder}/{number}" for folder in ["a b+%41", "a/deep", "ż"] for number in range(350)]
    with ThreadPoolExecutor(8) as pool:
        orphans = set(pool.map(s3.put, (f"{data}/{name}" for name in [*names, "a-beside", "a/beside", "z"])))
    s3.put(f"{data}/marker/", b"")
    s3_lake.use_proxy(s3_proxy)

    assert s3_lake.clean({"maxDeletePercent": 100}).deleted == orphans

    assert any(request.is_scan and "a%20b%2B%2541" in request.path for request in s3_proxy.requests)
    assert ids(table) == [0, 1]


def test_keys_that_a_server_might_normalise_are_kept(s3_lake, s3, s3_proxy):
    """MinIO cannot hold such keys, so they are added to its listing."""
    root = s3_lake.create().location()
    orphan = s3.put(f"{root}/data/orphan")
    prefix = root.removeprefix("s3://lake/")
    entry = "<Contents><Key>{}</Key><Size>1</Size><LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
    odd = "".join(entry.format(f"{prefix}/{key}") for key in ["data//x", "data/./x", "data/../../x", "data/"]).encode()
    s3_lake.use_proxy(s3_proxy).intercept = lambda request: (
        (200, s3_proxy.forward(request)[1].replace(b"<Contents>", odd + b"<Contents>", 1)) if request.is_scan else None
    )
    assert s3_lake.clean().deleted == {orphan}
    assert [request.body.count(b"<Key>") for request in s3_proxy.requests if request.is_delete] == [1]


def test_a_denied_delete_fails_the_run_and_is_reported(s3_lake, s3):
    orphan = s3.put(f"{s3_lake.create().location()}/data/orphan")
    outcome = s3_lake.clean(secrets=s3.keys_allowing("s3:GetObject", "s3:ListBucket", "s3:PutObject"))
    assert (outcome.reason, outcome.deleted) == ("DeleteFailed", set())
    assert (outcome.result["deletedFiles"], outcome.result["failedFiles"]) == (0, 1)
    line = outcome.report(s3.read)[1][orphan]
    assert line["outcome"] == "failed" and "AccessDenied" in line["error"]


def test_read_only_credentials_can_preview_but_not_delete(s3_lake, s3, tmp_path):
    s3.put(f"{s3_lake.create().location()}/data/orphan")
    keys = s3.keys_allowing("s3:GetObject", "s3:ListBucket")
    preview = s3_lake.clean(secrets=keys, dryRun=True)
    assert (preview.reason, preview.result["orphanFiles"], len(preview.report()[1])) == ("Completed", 1, 1)
    assert len(s3_lake.clean({}, "--report-dir", tmp_path / "out", secrets=keys, dryRun=True).report()[1]) == 1
    assert keys["s3.session-token"] not in s3_lake.refuses("WriteFailed", secrets=keys)


@pytest.mark.parametrize(
    ("key", "code"), [("s3.access-key-id", "InvalidAccessKeyId"), ("s3.secret-access-key", "SignatureDoesNotMatch")]
)
def test_wrong_keys_are_reported_as_the_cause(s3_lake, s3, key, code):
    s3_lake.create()
    message = s3_lake.refuses("ReadFailed", secrets=s3.keys | {key: "wrong-wrong"})
    assert code in message and "credentials" in message


def test_credentials_are_read_from_the_environment(s3_lake, s3, monkeypatch):
    orphan = s3.put(f"{s3_lake.create().location()}/data/orphan")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", s3.keys["s3.access-key-id"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", s3.keys["s3.secret-access-key"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)
    assert s3_lake.clean(secrets=None, catalog={"properties": {}}).deleted == {orphan}


def test_throttled_requests_are_retried(s3_lake, s3, s3_proxy):
    orphan = s3.put(f"{s3_lake.create().location()}/data/orphan")
    key = orphan.removeprefix("s3://lake/")
    throttled_key = 200, f"<DeleteResult><Error><Key>{key}</Key><Code>SlowDown</Code></Error></DeleteResult>".encode()
    faults = {"is_scan": s3_error(503, "SlowDown"), "is_delete": throttled_key}
    s3_lake.use_proxy(s3_proxy).intercept = lambda request: next(
        (faults.pop(kind) for kind in list(faults) if getattr(request, kind)), None
    )
    outcome = s3_lake.clean()
    assert (outcome.reason, outcome.deleted, faults) == ("Completed", {orphan}, {})


def test_a_listing_that_lacks_live_files_is_refused(s3_lake, s3):
    table = s3_lake.create()
    s3.put(f"{table.location()}/data/orphan")
    table.io.delete(data_files(table)[0])
    s3_lake.refuses("LiveFilesMissing")


def test_a_table_that_is_replaced_during_the_scan_is_refused(s3_lake, s3_proxy):
    root = s3_lake.create().location()

    def replace(request):
        if request.is_scan:
            s3_lake.catalog.drop_table("db.t")
            s3_lake.create(location=root)

    s3_lake.use_proxy(s3_proxy).intercept = replace
    assert "replaced" in s3_lake.refuses("ReadFailed")


def test_a_table_in_a_filesystem_catalog_on_s3_is_cleaned(s3, unpacked):
    warehouse = f"s3://lake/{unique('w')}"
    metadata = (unpacked / "warehouse/db/empty/metadata/v1.metadata.json").read_text()
    metadata = metadata.replace(fixtures.EXPECTED["empty"]["location"], f"{warehouse}/db/t")
    kept = s3.put(f"{warehouse}/db/t/metadata/v1.metadata.json", metadata.encode())
    s3.put(f"{warehouse}/db/t/data/orphan")
    catalog = {"filesystem": {"warehouse": f"{warehouse}/"}, "properties": s3.settings}
    assert product.run_task(catalog, "db.t", secrets=s3.keys).result["deletedFiles"] == 1
    assert s3.files(warehouse) == {kept}
    assert product.run_task(catalog, "db.absent", secrets=s3.keys).reason == "TableNotFound"


def test_a_scan_that_times_out_deletes_nothing(s3_lake, s3, s3_proxy):
    s3.put(f"{s3_lake.create().location()}/data/orphan")
    _, release = s3_lake.use_proxy(s3_proxy).hold(lambda request: request.is_scan)
    s3_lake.refuses("TimedOut", timeout="1s")
    release.set()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_while_deleting_leaves_an_accurate_report(s3_lake, s3, s3_proxy, ending):
    root = s3_lake.create().location()
    for number in range(1001):
        s3.put(f"{root}/metadata/{number}")
    arrived, release = s3_lake.use_proxy(s3_proxy).hold(lambda request: request.is_delete)
    text = product.manifests(
        s3_lake.spec, "db.t", {"maxConcurrentDeletes": 1, "trash": {"keepFor": "0s"}}, secrets=s3.keys
    )
    (s3_lake.folder / "run.yaml").write_text(text)
    command = [product.BINARY, "run", "-f", s3_lake.folder / "run.yaml", "-o", "json", "--report-dir", s3_lake.folder]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert arrived.wait(30)
    process.send_signal(ending)
    if ending == signal.SIGTERM:
        assert "stopping" in process.stderr.readline()
    release.set()
    stdout, stderr = process.communicate()

    (report,) = (file.read_text() for file in s3_lake.folder.glob("*.jsonl"))
    if ending == signal.SIGKILL:
        assert report.count('"pending"') == 1001
    else:
        assert product.Outcome(process.returncode, stdout, stderr).reason == "Interrupted"
        assert (report.count('"deleted"'), report.count('"notAttempted"')) == (1000, 1)
    eventually(lambda: sum(file.rsplit("/", 1)[1].isdigit() for file in s3.files(root)) == 1)
