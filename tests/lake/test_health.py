"""A table's health agrees with what the tasks do to it, and with what other readers count."""

import json

import pytest
import yaml

from support import product
from support.product import condition, lakewarden, resource
from support.tables import append, data_files, ids, local, manifests_of


def status_of(catalog, table, *arguments):
    documents = resource("Catalog", "lake", catalog), resource("Table", "t", {"catalogRef": {"name": "lake"}} | table)
    return lakewarden("status", "-f", "-", *arguments, stdin=yaml.safe_dump_all(documents)).stdout


def measure(catalog, table):
    """Returns the reason of the Healthy condition, and the figures."""
    (found,) = json.loads(status_of(catalog, table, "-o", "json"))["items"]
    healthy = condition(found, "Healthy")
    assert (healthy["status"] == "True") == (healthy["reason"] == "NothingToImprove")
    return healthy["reason"], found["status"].get("health")


def measure_iceberg(lake):
    return measure(lake.spec, {"identifier": "db.t"})


def measure_delta(delta):
    return measure(delta.spec, {"location": delta.root, "format": "Delta"})


@pytest.mark.parametrize("commits", [0, 1, 4, 5, 8])
def test_an_iceberg_table_has_small_files_exactly_if_compaction_would_merge_them(lake, commits):
    table = lake.create(commits=commits)
    sizes = [local(file).stat().st_size for file in data_files(table)]
    before = lake.files()

    reason, health = measure_iceberg(lake)

    assert lake.files() == before
    expected = {"dataFiles": commits, "dataBytes": sum(sizes), "manifests": commits, "snapshots": commits}
    assert health.items() >= expected.items()
    assert health["smallFiles"] == lake.clean(kind="rewriteDataFiles").result["rewrittenFiles"]
    assert reason == ("SmallFiles" if commits >= 5 else "NothingToImprove")
    reason, health = measure_iceberg(lake)
    assert (reason, health["dataFiles"]) == ("NothingToImprove", len(data_files(table.refresh())))
    assert ids(table) == list(range(commits))


def test_the_table_of_statuses_shows_the_health_and_explains_it(lake):
    lake.create(commits=6)
    header, row, *notes = status_of(lake.spec, {"identifier": "db.t"}).splitlines()
    assert "HEALTH" in header and "SmallFiles" in row
    assert "t: SmallFiles: 6 small files in 1 partition could be merged into 1." in notes


def test_many_manifests_are_unhealthy_until_they_are_rewritten(lake):
    table = lake.create(commits=0)
    table.update_spec().add_identity("id").commit()
    for id in range(12):
        append(table, id)
    reason, health = measure_iceberg(lake)
    assert (reason, health["manifests"], health["smallFiles"]) == ("FragmentedManifests", 12, 0)

    lake.clean(kind="rewriteManifests")
    reason, health = measure_iceberg(lake)
    assert (reason, health["manifests"]) == ("NothingToImprove", len(manifests_of(table.refresh())))


def test_files_that_compaction_has_to_skip_do_not_make_a_table_unhealthy(delta):
    delta.write(0)
    for id in range(1, 6):
        delta.add_file({"id": [f"not a number {id}"]})
    result = product.run_task(delta.spec, delta.root, kind="rewriteDataFiles", format="Delta").result
    assert result["rewrittenFiles"] == 0
    reason, health = measure_delta(delta)
    assert (reason, health["dataFiles"], health["smallFiles"]) == ("NothingToImprove", 6, 0)


def test_a_delta_table_is_unhealthy_until_it_has_been_compacted_and_has_a_checkpoint(delta):
    for id in range(12):
        delta.write(id)
    reason, health = measure_delta(delta)
    assert (reason, health["dataFiles"], health["smallFiles"]) == ("SmallFiles", 12, 12)

    product.run_task(delta.spec, delta.root, kind="rewriteDataFiles", format="Delta")
    reason, health = measure_delta(delta)
    assert (reason, health["dataFiles"]) == ("LongLog", len(delta.open().file_uris()))
    assert health["commitsSinceCheckpoint"] >= 12

    product.run_task(delta.spec, delta.root, kind="checkpointLog", format="Delta")
    reason, health = measure_delta(delta)
    assert (reason, health["commitsSinceCheckpoint"], delta.ids()) == ("NothingToImprove", 0, list(range(12)))


def test_a_table_whose_manifest_is_damaged_is_neither_healthy_nor_unhealthy(lake):
    local(manifests_of(lake.create(commits=6))[0]).write_bytes(b"damaged")
    (found,) = json.loads(status_of(lake.spec, {"identifier": "db.t"}, "-o", "json"))["items"]
    healthy = condition(found, "Healthy")
    assert healthy["status"] == "Unknown" and ".avro" in healthy["message"]
