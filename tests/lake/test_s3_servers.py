"""Behaviour in which S3's bucket types and compatible servers differ."""

import random

import pytest

from support import copies, faults, product
from support.proxy import Proxy, s3_error
from support.servers import unique


def lower_case_headers(request):
    return {name.lower(): value for name, value in request.headers.items()}


def test_a_bucket_with_a_default_retention_takes_a_copy_with_checksums(s3_lake, s3, s3_proxy):
    """MinIO does not demand the checksums as S3 does, so the proxy does that. MinIO checks their values."""
    bucket = unique("locked")
    s3.client.create_bucket(Bucket=bucket, ObjectLockEnabledForBucket=True)
    rule = {"ObjectLockEnabled": "Enabled", "Rule": {"DefaultRetention": {"Mode": "GOVERNANCE", "Days": 1}}}
    s3.client.put_object_lock_configuration(Bucket=bucket, ObjectLockConfiguration=rule)

    def demand_checksum(request):
        headers = lower_case_headers(request)
        if request.method == "PUT" and not {"x-amz-checksum-sha256", "x-amz-copy-source"} & set(headers):
            return s3_error(400, "InvalidRequest")

    table = s3_lake.create()
    s3_lake.use_proxy(s3_proxy).intercept = demand_checksum
    task = {"prefixes": copies.prefix_pairs((s3_lake.warehouse, f"s3://{bucket}/r"))}
    assert "InvalidRequest" in s3_lake.clean(task, kind="copyTable").message

    s3_lake.spec["properties"]["s3.checksum-enabled"] = "true"
    outcome = s3_lake.clean(task, kind="copyTable")
    assert outcome.reason == "Completed", outcome.message
    for task in table.scan().plan_files():
        copy = task.file.file_path.replace(s3_lake.warehouse, f"s3://{bucket}/r")
        assert s3.read(copy) == s3.read(task.file.file_path)


@pytest.mark.parametrize("on_same_server", [True, False])
def test_a_file_of_several_parts_is_copied_with_checksums(s3_delta, s3, other_s3, on_same_server):
    """Within one server, only a file of more than 128 MiB is copied in parts."""
    content = random.Random(0).randbytes(1 << 20) * (129 if on_same_server else 17)
    s3_delta.write(1)
    add = {"path": s3_delta.put_file("large.parquet", content), "size": len(content), "partitionValues": {}}
    s3_delta.commit({"add": add | {"modificationTime": 0, "dataChange": True}})
    server = s3 if on_same_server else other_s3
    root = f"s3://lake/{unique('r')}"
    checksums = {"s3.checksum-enabled": "true"}
    target = {"filesystem": {"warehouse": root}, "properties": server.settings | checksums}, server.keys
    task = {"prefixes": copies.prefix_pairs((s3_delta.parent, root)), "targetCatalogRef": {"name": "dr"}}
    outcome = product.run_task(
        s3_delta.spec, s3_delta.root, task, kind="copyTable", format="Delta", secrets=s3.keys, target=target
    )
    assert outcome.reason == "Completed", outcome.message
    assert server.read(f"{root}/t/large.parquet") == content


def ignore_conditions(proxy):
    def intercept(request):
        # The header is signed, so it cannot be removed. The proxy responds as such a server would.
        if "if-none-match" in lower_case_headers(request):
            status, *rest = proxy.forward(request)
            return (200, b"", ("ETag", '"0"')) if status == 412 else (status, *rest)

    proxy.intercept = intercept


def test_a_server_that_ignores_conditional_writes_gets_no_commit(s3_lake, s3_proxy, tmp_path):
    table = s3_lake.create()
    ignore_conditions(s3_lake.use_proxy(s3_proxy))
    outcome = s3_lake.expire()
    assert (outcome.reason, outcome.deleted) == ("UnsafeCommit", set())
    assert "If-None-Match" in outcome.message and len(table.refresh().snapshots()) == 2
    assert s3_lake.expire(catalog={"stateLocation": f"{tmp_path}/state"}).committed == "True"


def test_another_state_location_does_not_make_a_delta_commit_safe_on_such_a_server(s3_delta, s3_proxy, tmp_path):
    ignore_conditions(s3_delta.write(1).write(2).use_proxy(s3_proxy))
    s3_delta.spec |= {"stateLocation": f"{tmp_path}/state", "conditionalWriters": True}
    assert (s3_delta.run("enableRowTracking").reason, s3_delta.versions()) == ("UnsafeCommit", [0, 1])


def test_a_server_that_rejects_conditional_writes_is_named_as_the_cause(s3_lake, s3_proxy):
    table = s3_lake.create()
    s3_lake.use_proxy(s3_proxy)
    s3_proxy.intercept = lambda sent: "if-none-match" in lower_case_headers(sent) and s3_error(501, "NotImplemented")
    outcome = s3_lake.expire()
    assert "does not support conditional writes" in outcome.message
    assert (outcome.deleted, len(table.refresh().snapshots())) == (set(), 2)


def test_a_directory_bucket_is_refused_by_name(s3):
    root = "s3://lake--use1-az4--x-s3/w"
    catalog = {"filesystem": {"warehouse": root}, "properties": s3.settings}
    assert "directory bucket" in product.run_task(catalog, "db.t", secrets=s3.keys).message


def test_the_region_of_glue_is_the_default_for_s3(request, s3, s3_proxy, tmp_path):
    def signed_regions():
        scopes = {lower_case_headers(sent)["authorization"].split("/")[2] for sent in s3_proxy.requests}
        s3_proxy.requests.clear()
        return scopes

    with faults.table_under_test("glue", s3, request.getfixturevalue, tmp_path) as subject:
        properties = subject.spec["properties"]
        subject.spec["glue"] = {"region": properties.pop("glue.region")}
        properties["s3.endpoint"] = s3_proxy.url
        subject.clean()
        assert signed_regions() == {properties.pop("client.region")}
        subject.clean()
        assert signed_regions() == {"eu-west-1"}


def test_the_instance_metadata_service_is_not_asked_if_it_is_disabled(s3, monkeypatch):
    with Proxy("") as metadata_service:
        metadata_service.intercept = lambda request: (404, b"")
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", metadata_service.url)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        outcome = product.run_task({"filesystem": {"warehouse": "s3://lake/w"}, "properties": s3.settings}, "db.t")
    assert (outcome.reason, metadata_service.requests) == ("ReadFailed", [])
    assert "AWS_EC2_METADATA_DISABLED" in outcome.message
