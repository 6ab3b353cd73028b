"""Input that exceeds a limit is refused with the limit's name, within a worker's default memory and a few seconds."""

import gzip
import json
import os
import subprocess
import zlib

import pytest

from support import product
from support.proxy import Proxy
from support.tables import data_files, edit_avro, local, manifests_of, put_file

RESOURCE_LIMITS = ["prlimit", f"--data={1 << 30}", "--cpu=30"]
MIB = 1 << 20
SYNC = b"0123456789abcdef"


def integer(number):
    number = number << 1
    encoded = b""
    while number > 127:
        encoded += bytes([number & 127 | 128])
        number >>= 7
    return encoded + bytes([number])


def sized(content):
    return integer(len(content)) + content


def avro(schema="long", records=1, block=b"\0", codec=b"null", blocks=1):
    schema = schema if isinstance(schema, bytes) else json.dumps(schema).encode()
    header = b"".join(map(sized, [b"avro.schema", schema, b"avro.codec", codec]))
    return b"Obj\1" + integer(2) + header + b"\0" + SYNC + (integer(records) + sized(block) + SYNC) * blocks


def deflated_zeros(mib, start=b""):
    deflater = zlib.compressobj(wbits=-15)
    start = deflater.compress(start) + deflater.flush(zlib.Z_FULL_FLUSH)
    return start + (deflater.compress(bytes(MIB)) + deflater.flush(zlib.Z_FULL_FLUSH)) * mib + deflater.flush()


def doubling(levels):
    """Returns a schema whose size doubles with each level, because each level uses the level below it twice."""
    schema = {"type": "record", "name": "r0", "fields": []}
    for level in range(1, levels):
        fields = [{"name": "a", "type": schema}, {"name": "b", "type": f"r{level - 1}"}]
        schema = {"type": "record", "name": f"r{level}", "fields": fields}
    return schema


def padded_entries(count, mib):
    fields = [{"name": "status", "type": "int", "field-id": 0}, {"name": "padding", "type": "bytes"}]
    deleted_entry = deflated_zeros(mib, start=integer(2) + integer(mib * MIB))
    return avro({"type": "record", "name": "r", "fields": fields}, block=deleted_entry, codec=b"deflate", blocks=count)


def puffin(footer):
    return b"PFA1PFA1" + footer + len(footer).to_bytes(4, "little") + bytes(4) + b"PFA1"


DELETE_FILES = {
    "100000000 rows in an Avro position delete file": ("AVRO", lambda: avro(records=100_000_001)),
    "64 MiB for a Puffin footer": ("PUFFIN", lambda: puffin(b" " * 65 * MIB)),
}
AVRO_FILES = {
    "4096 MiB for an inflated Avro file": lambda: padded_entries(1000, mib=64),
    "256 MiB for an inflated Avro block": lambda: avro(block=deflated_zeros(4000), codec=b"deflate"),
    "4 MiB for an Avro schema": lambda: avro({"type": "long", "doc": "x" * 5 * MIB}),
    "64 levels of nesting in an Avro schema": lambda: avro({"type": "record", "name": "r", "fields": [{"type": "r"}]}),
    "127 levels of nesting in JSON": lambda: avro(b"[" * 100_000),
    "50000 types in an Avro schema": lambda: avro(doubling(25)),
    "4000000 entries in a manifest": lambda: avro(records=4_000_001),
}


def refusal(lake, file, kind="deleteOrphanFiles", task=None):
    before = lake.files()
    manifests = product.manifests(lake.spec, "db.t", task, kind=kind)
    command = [*RESOURCE_LIMITS, product.BINARY, "run", "-f", "-", "-o", "json"]
    done = subprocess.run(command, input=manifests, capture_output=True, text=True)
    outcome = product.Outcome(done.returncode, done.stdout, done.stderr)
    assert (outcome.reason, lake.files()) == ("UnsupportedTable", before), outcome.message
    assert local(file).name in outcome.message
    return outcome.message


@pytest.fixture
def table(lake):
    table = lake.create()
    put_file(local(table.location()) / "data/orphan")
    return table


@pytest.mark.parametrize("limit", AVRO_FILES)
def test_a_manifest_that_exceeds_a_limit_is_refused(lake, table, limit):
    file = manifests_of(table)[0]
    put_file(local(file), AVRO_FILES[limit]())
    assert f"limit of {limit}" in refusal(lake, file)


@pytest.mark.parametrize("limit", DELETE_FILES)
def test_a_delete_file_that_exceeds_a_limit_is_refused(lake, table, limit):
    kind, content = DELETE_FILES[limit]
    file = data_files(table)[0]
    changes = {"content": 1, "file_format": kind, "file_size_in_bytes": len(content())}
    edit_avro(manifests_of(table)[0], lambda entry: entry["data_file"].update(changes))
    put_file(local(file), content())
    copy = {"prefixes": [{"source": lake.warehouse, "target": f"{lake.folder}/copy"}]}
    assert f"limit of {limit}" in refusal(lake, file, "copyTable", copy)


def test_an_oversized_rest_response_is_refused_by_its_content_length(lake, table):
    with Proxy("") as server:
        server.intercept = lambda request: (200, b"{", ("Content-Length", str(50 << 30)))
        lake.spec = {"rest": {"uri": server.url}}
        assert "limit of 512 MiB" in refusal(lake, "v1/config")
        assert len(server.requests) == 1


def test_an_oversized_manifest_list_stops_each_task(lake, table):
    file = table.current_snapshot().manifest_list
    put_file(local(file), avro(records=1_000_001))
    copy = {"prefixes": [{"source": lake.warehouse, "target": f"{lake.folder}/copy"}]}
    for kind, task in {
        "deleteOrphanFiles": {},
        "expireSnapshots": {"olderThan": "0s", "allowShortRetention": True},
        "copyTable": copy,
    }.items():
        assert "limit of 1000000 manifests" in refusal(lake, file, kind, task)


def test_metadata_of_fifty_gigabytes_is_not_read(lake, table):
    os.truncate(local(table.metadata_location), 50 << 30)
    assert "limit of 512 MiB" in refusal(lake, table.metadata_location)


def test_gzipped_metadata_is_measured_before_it_is_loaded_into_memory(lake, table):
    file = put_file(local(table.location()) / "metadata/stray.gz.metadata.json", gzip.compress(bytes(MIB)) * 10_000)
    assert "limit of 512 MiB" in refusal(lake, file)


DEEP_JSON = b"[" * 100_000 + b"]" * 100_000


def test_deeply_nested_json_in_an_unknown_field_is_skipped_by_a_scan_and_preserved_by_a_copy(lake, table):
    file = local(table.metadata_location)
    put_file(file, b'{"unknown":' + DEEP_JSON + b"," + file.read_bytes()[1:])
    assert len(lake.clean().deleted) == 1
    copy = {"prefixes": [{"source": lake.warehouse, "target": f"{lake.folder}/copy"}]}
    manifests = product.manifests(lake.spec, "db.t", copy, kind="copyTable")
    subprocess.run([*RESOURCE_LIMITS, product.BINARY, "run", "-f", "-"], input=manifests, text=True, check=True)
    (copied,) = (lake.folder / "copy").rglob("*.metadata.json")
    assert DEEP_JSON in copied.read_bytes()


def test_deeply_nested_json_in_a_schema_stops_only_a_copy(lake, table):
    file = local(table.metadata_location)
    content = file.read_bytes()
    assert b'"schemas":[{' in content
    put_file(file, content.replace(b'"schemas":[{', b'"schemas":[{"unknown":' + DEEP_JSON + b","))
    assert len(lake.clean().deleted) == 1
    copy = {"prefixes": [{"source": lake.warehouse, "target": f"{lake.folder}/copy"}]}
    assert "limit of 127 levels" in refusal(lake, file, "copyTable", copy)


@pytest.mark.parametrize("opening", ["[", "{a: ", "- "])
def test_deeply_nested_yaml_is_refused_at_once(opening):
    command = ["prlimit", "--cpu=5", product.BINARY, "validate", "-f", "-"]
    done = subprocess.run(command, input=f"a:\n  {opening * 200_000}", capture_output=True, text=True)
    assert done.returncode == 2 and "line 2: the YAML is nested too deeply" in done.stderr


def test_a_run_completes_although_it_cannot_write_its_log(lake, table):
    """The Namespace is logged as skipped."""
    manifests = product.manifests(lake.spec, "db.t") + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: n}}"
    reader, closed_pipe = os.pipe()
    os.close(reader)
    for log in closed_pipe, os.open("/dev/full", os.O_WRONLY):
        command = [product.BINARY, "run", "-f", "-"]
        assert subprocess.run(command, input=manifests, stdout=subprocess.PIPE, stderr=log, text=True).returncode == 0
        os.close(log)
