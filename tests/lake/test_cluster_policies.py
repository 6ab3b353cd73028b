"""The command line reads cluster policies, labels from table properties, and the fields that time a round."""

import json

import pytest
import yaml

from support.product import lakewarden, resource

SCAN = {"deleteOrphanFiles": {}}
EXPIRE_ALL = {"expireSnapshots": {"olderThan": "0s", "allowShortRetention": True}}
KEEP_A_MONTH = {"expireSnapshots": {"olderThan": "30d"}}


def call(command, *documents):
    output = [] if command == "validate" else ["-o", "json"]
    return lakewarden(command, "-f", "-", *output, stdin=yaml.safe_dump_all(documents))


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def team(name, lake):
    table = {"catalogRef": {"name": "lake"}, "identifier": f"db.{name}"}
    return resource("Catalog", "lake", lake.spec, namespace=name), resource("Table", "t", table, namespace=name)


def cluster_policy(*tasks, **spec):
    selectors = {"namespaceSelector": {"matchLabels": {"lake": "yes"}}, "tableSelector": {}}
    return resource("ClusterMaintenancePolicy", "default", selectors | {"tasks": list(tasks)} | spec)


def tasks_of_runs(done):
    assert done.returncode == 0, done.stdout + done.stderr
    runs = json.loads(done.stdout)["items"]
    return sorted(
        (run["metadata"]["namespace"], *(name for task in run["spec"]["tasks"] for name in task)) for run in runs
    )


def test_a_cluster_policy_runs_only_in_the_namespaces_that_it_selects(lake):
    selected, other = lake.create("a"), lake.create("b")
    documents = namespace("a", lake="yes"), *team("a", lake), namespace("b"), *team("b", lake)
    assert tasks_of_runs(call("run", cluster_policy(EXPIRE_ALL), *documents)) == [("a", "expireSnapshots")]
    assert [len(table.refresh().snapshots()) for table in (selected, other)] == [1, 2]


@pytest.mark.parametrize("is_namespace_known", [True, False])
def test_a_team_policy_displaces_a_task_but_cannot_shorten_its_retention(lake, is_namespace_known):
    table = lake.create("a")
    own = resource("MaintenancePolicy", "own", {"tableSelector": {}, "tasks": [EXPIRE_ALL]}, namespace="a")
    known = [namespace("a", lake="yes")] if is_namespace_known else []
    done = call("run", cluster_policy(KEEP_A_MONTH, SCAN), own, *known, *team("a", lake))
    assert tasks_of_runs(done) == [("a", "deleteOrphanFiles")] * is_namespace_known + [("a", "expireSnapshots")]
    assert len(table.refresh().snapshots()) == 2


@pytest.mark.parametrize(
    "spec, field",
    [
        ({"namespaceSelector": None}, "namespaceSelector"),
        ({"namespaceSelector": {"matchLabels": None}}, "namespaceSelector"),
        ({"schedule": "@hourly", "window": "61m"}, "spec.window"),
        ({"schedule": "0 1,2 * * *", "window": "2h"}, "spec.window"),
        ({"window": "0s"}, "spec.window"),
        ({"schedule": "@daily", "window": "1h", "jitter": "1h"}, "spec.jitter"),
        ({"retries": -1}, "spec.retries"),
        ({"runWhen": "Sometimes"}, "Sometimes"),
        ({"retry": 1}, "retry"),
    ],
)
def test_an_invalid_field_is_named(spec, field):
    done = call("validate", cluster_policy(SCAN, **spec))
    assert done.returncode == 2 and field in done.stderr, done.stderr


def test_a_table_with_an_invalid_label_gets_the_retention_of_every_policy_that_it_may_have_meant(lake):
    tables = [lake.create(name, properties={"owner.tier": tier}) for name, tier in [("odd", "gold "), ("b", "bronze")]]
    discovery = {"labelsFromProperties": {"tier": "owner.tier"}}
    broad = resource("MaintenancePolicy", "broad", {"tableSelector": {}, "tasks": [EXPIRE_ALL]})
    gold = {"tableSelector": {"matchLabels": {"tier": "gold"}}, "tasks": [KEEP_A_MONTH]}
    catalog = resource("Catalog", "lake", lake.spec | {"discovery": discovery})
    assert call("run", catalog, broad, resource("MaintenancePolicy", "gold", gold)).returncode == 0
    assert [len(table.refresh().snapshots()) for table in tables] == [2, 1]


def test_a_property_chooses_a_label_and_an_invalid_one_stops_no_discovery(lake):
    lake.create("gold", properties={"owner.tier": "gold"})
    lake.create("plain")
    lake.create("odd", properties={"owner.tier": "not a label!"})
    discovery = {"labels": {"tier": "bronze"}, "labelsFromProperties": {"tier": "owner.tier"}}

    done = call("status", resource("Catalog", "lake", lake.spec | {"discovery": discovery}))

    tables = json.loads(done.stdout)["items"]
    tiers = {table["spec"]["identifier"]: table["metadata"]["labels"].get("tier") for table in tables}
    assert (done.returncode, tiers) == (0, {"db.gold": "gold", "db.plain": "bronze", "db.odd": None})
    assert "owner.tier" in done.stderr and "not a label!" not in done.stdout + done.stderr
