"""Tests for rewriteManifests."""

import io
import json

import fastavro
import pytest

from support import metrics, product, readers
from support.java_tables import id_rows, pick

EXISTING_STATUS = 0


def entries_of(table):
    """Returns all that the live entries say, except for the row ids, which may be inherited or written out."""
    files = table.data_files() + table.delete_files()
    kept = [{name: value for name, value in file.items() if value and name != "first_row_id"} for file in files]
    return sorted(kept, key=lambda file: (file["file_path"], file.get("content_offset", 0)))


@pytest.mark.parametrize("version", [1, 2, 3])
def test_data_manifests_and_delete_manifests_are_each_combined(create, version):
    table = create(version=version, partition=["k"])
    for id, k in enumerate(["b", None, "a"]):
        table.append(id_rows([id, id + 10], k=k), id_rows([id + 20], k="c"))
    table.remove(table.files[-1])
    if version > 1:
        table.delete_positions({table.files[0]: [0], table.files[2]: [1]})
        table.delete_keys(["id"], id_rows([2]), beside=table.files[4])
    before = entries_of(table)
    count = len(table.manifests())
    expected = {"rewrittenManifests": count, "addedManifests": min(version, 2)}
    assert table.assert_unchanged_by("rewriteManifests", {}, "--dry-run").result == expected

    assert table.succeed("rewriteManifests").result == expected

    assert entries_of(table) == before
    summary = table.head()["summary"]
    assert pick(summary, "operation", "manifests-replaced", "manifests-kept") == ("replace", str(count), "0")
    metrics.check_totals(table)
    for manifest in table.manifests():
        assert {entry["status"] for entry in manifest["entries"]} == {EXISTING_STATUS}
        assert manifest["existing_files_count"] == len(manifest["entries"])
        assert manifest["existing_rows_count"] == sum(e["data_file"]["record_count"] for e in manifest["entries"])
        assert manifest.get("min_sequence_number", 0) == min(e.get("sequence_number", 0) for e in manifest["entries"])
        content = table.read(manifest["manifest_path"])
        header = fastavro.reader(io.BytesIO(content)).metadata
        assert len(content) == manifest["manifest_length"]
        assert pick(header, "format-version", "partition-spec-id") == (str(version), "1")
        assert json.loads(header["schema"])["fields"] == table.schema["fields"]
        assert [field["name"] for field in json.loads(header["partition-spec"])] == ["k"]
    # PyIceberg refuses equality deletes. DuckDB fails on them if a partition is null, also with Java's manifests.
    table.check(*(readers.ALL if version == 1 else [readers.with_java, readers.with_spark]))
    assert table.assert_unchanged_by("rewriteManifests").result == {"rewrittenManifests": 0, "addedManifests": 0}
    table.expire_and_scan()
    table.check()


def test_manifests_of_different_specs_are_never_mixed(create):
    table = create(partition=["k"])
    for id in range(4):
        if id == 2:
            table.partition_by("id")
        table.append(id_rows([id], k="a"))
    before = entries_of(table)
    assert table.succeed("rewriteManifests").result["rewrittenManifests"] >= 2
    assert entries_of(table) == before
    table.check(*readers.ALL)


def test_the_target_size_of_the_table_splits_a_manifest_into_ranges_that_prune(create):
    table = create({"id": "int"}, partition=["id"])
    table.append_entries(range(0, 600, 2), range(1, 600, 2))
    total = sum(manifest["manifest_length"] for manifest in table.manifests())
    target = total // 2
    table.set({"commit.manifest.target-size-bytes": target})
    assert table.succeed("rewriteManifests").result["addedManifests"] > 1
    assert all(manifest["manifest_length"] <= target for manifest in table.manifests())
    partitions = [[entry["data_file"]["partition"]["id"] for entry in found["entries"]] for found in table.manifests()]
    assert sum(sorted(partitions), []) == list(range(600))
    for id in 0, 299, 599:
        assert len(list(readers.in_pyiceberg(table).scan(f"id = {id}").plan_files())) == 1
    assert table.assert_unchanged_by("rewriteManifests").result["rewrittenManifests"] == 0


def test_only_the_chosen_branch_is_rewritten(create):
    table = create()
    table.append(id_rows([0]))
    table.java.manageSnapshots().createBranch("audit").commit()
    table.append(id_rows([1]), branch="audit")
    main = table.head()
    assert table.succeed("rewriteManifests", {"branch": "audit"}).result["rewrittenManifests"] == 2
    assert table.head() == main and len(table.manifests("audit")) == 1 and len(table.paths("audit")) == 2


@pytest.mark.parametrize("field, value", [("targetManifestSize", "1"), ("branch", ""), ("shards", 2)])
def test_an_invalid_field_is_named(field, value):
    spec = {"tableRef": {"name": "t"}, "tasks": [{"rewriteManifests": {field: value}}]}
    done = product.lakewarden("validate", "-f", "-", stdin=json.dumps(product.resource("MaintenanceRun", "r", spec)))
    assert done.returncode == 2 and field in done.stderr, done.stderr
