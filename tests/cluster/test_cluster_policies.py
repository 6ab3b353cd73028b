"""A ClusterMaintenancePolicy is a default for many namespaces, whose runs stay in those namespaces."""

import pytest

from support import cluster
from support.product import condition, resource
from support.servers import eventually, unique

TASKS = [{"expireSnapshots": {"olderThan": "30d"}}, {"deleteOrphanFiles": {}}]


@pytest.fixture
def other(team):
    namespace = cluster.Namespace(unique("other-")).create()
    yield namespace
    team.kubectl("delete", "lwclusterpolicy", "--all")
    namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")


def test_a_cluster_policy_follows_namespace_labels_and_yields_to_a_team_policy(team, site, other):
    table = site.add()
    site.connect()
    # This namespace names the same table and the same Secret, but has no such Secret.
    other.apply(cluster.catalog(site.spec), cluster.table("t", f"{team.name}.t"))
    spec = {"namespaceSelector": {"matchLabels": {"lake": team.name}}, "tableSelector": {}, "tasks": TASKS}
    team.apply(resource("ClusterMaintenancePolicy", "default", spec | {"timeout": "20s"}))
    team.wait_for_condition("lwclusterpolicy/default", "Ready", "True", "Active")
    assert team.get("lwclusterpolicy/default")["status"]["selectedTables"] == 0

    team.kubectl("label", "namespace", team.name, other.name, f"lake={team.name}")
    team.apply(cluster.policy("own", tasks=[{"expireSnapshots": {"olderThan": "7d"}}]))
    default = {"kind": "ClusterMaintenancePolicy", "name": "default", "tasks": ["deleteOrphanFiles"]}
    own = {"kind": "MaintenancePolicy", "name": "own", "tasks": ["expireSnapshots"]}
    governing = [default | {"displacedTasks": ["expireSnapshots"]}, own]

    def governed_by():
        return sorted(team.get("lwtable/t")["status"].get("governedBy", []), key=lambda policy: policy["name"])

    eventually(lambda: governed_by() == governing)
    eventually(lambda: team.get("lwclusterpolicy/default")["status"]["selectedTables"] == 2)

    team.request("lwclusterpolicy/default", "now")
    (run,) = team.wait_for_finished_runs(1)
    assert (run["spec"]["tasks"], condition(run, "Succeeded")["reason"]) == ([TASKS[1]], "Completed")
    assert f"{table.location()}/data/orphan" not in site.s3.files(table.location())
    (denied,) = other.wait_for_finished_runs(1)
    assert condition(denied, "Succeeded")["status"] == "False" and "keys" in condition(denied, "Succeeded")["message"]
    assert f"{other.name}/t" in team.wait_for_condition("lwclusterpolicy/default", "Degraded", "True", "RunsFailed")

    team.request("lwpolicy/own", "now")
    (run,) = eventually(lambda: team.all("lwrun", "lakewarden.io/policy=own"))
    assert run["spec"]["tasks"] == [TASKS[0]], "The cluster policy's longer retention applies."


def test_an_empty_namespace_selector_selects_nothing_by_accident(other):
    def apply(**selector):
        policy = resource("ClusterMaintenancePolicy", "default", selector | {"tableSelector": {}, "tasks": TASKS})
        return other.apply(policy, check=False)

    assert "namespaceSelector: {}" in apply().stderr
    assert "namespaceSelector: {}" in apply(namespaceSelector={"matchLabels": {}}).stderr
    # kubectl removes the null before the API server sees it.
    apply(namespaceSelector={"matchLabels": None})
    message = other.wait_for_condition("lwclusterpolicy/default", "Ready", "False", "InvalidSpec")
    assert "namespaceSelector" in message
