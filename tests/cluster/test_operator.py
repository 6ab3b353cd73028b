"""The operator's lifecycle: crashes, leader election, RBAC, and chart upgrades."""

import json
import random
import shutil
import time

import pytest
import yaml

from support import cluster
from support.cluster import OPERATOR_NAMESPACE, call
from support.servers import eventually


def restart(operator):
    """Kills the operator, and deletes its pod to avoid the kubelet's restart backoff."""
    cluster.kill_operator()
    operator.kubectl("delete", "pods", "--all", "--wait=false")


def test_a_run_that_finishes_while_the_operator_is_down_is_completed_after_its_restart(operator, team, site):
    site.add()
    site.connect()
    _, release = site.hold_scans()
    team.apply(cluster.run("r"))
    team.wait_for_condition("lwrun/r", "Succeeded", "Unknown", "Running")
    operator.kubectl("scale", "deployment/lakewarden", "--replicas=0")
    eventually(lambda: not operator.all("pods"))
    assert not operator.get("lease/lakewarden")["spec"].get("holderIdentity"), "A clean shutdown releases the Lease."
    release.set()
    team.kubectl("wait", "--for=condition=Complete", "job", "-l", "lakewarden.io/run=r")
    team.wait_for_condition("lwrun/r", "Succeeded", "Unknown", "Running")

    operator.kubectl("scale", "deployment/lakewarden", "--replicas=1")
    assert team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed").startswith("Trashed 1 of")
    assert len(site.scans()) == 1


def test_a_run_is_cancelled_if_its_table_is_created_again_while_the_operator_is_down(operator, team, site):
    table = site.add()
    site.connect()
    _, release = site.hold_scans()
    try:
        team.apply(cluster.run("r"))
        eventually(site.scans)
        operator.kubectl("scale", "deployment/lakewarden", "--replicas=0")
        eventually(lambda: not operator.all("pods"))
        team.kubectl("delete", "lwtable/t")
        team.apply(cluster.table("t", f"{team.name}.t"))
        operator.kubectl("scale", "deployment/lakewarden", "--replicas=1")
        assert "cancelled" in team.wait_for_condition("lwrun/r", "Succeeded", "False", "Interrupted")
        eventually(lambda: not team.all("pods", "lakewarden.io/run=r"))
    finally:
        release.set()
    assert site.s3.read(f"{table.location()}/data/orphan")


def test_an_operator_that_is_killed_at_random_times_starts_each_run_exactly_once(operator, team, site):
    names = [f"t{number}" for number in range(10)]
    for name in names:
        site.add(name)
    site.connect()
    team.apply(cluster.policy(maxConcurrentRuns=2))
    team.request("lwpolicy/p", "now")
    rng = random.Random(2)
    for _ in range(4):
        time.sleep(rng.uniform(0, 2))
        leader = operator.get("lease/lakewarden")["spec"].get("holderIdentity")
        restart(operator)
        eventually(lambda old=leader: operator.get("lease/lakewarden")["spec"].get("holderIdentity") not in (old, None))

    runs = team.wait_for_finished_runs(len(names), timeout=180)
    assert sorted(run["spec"]["tableRef"]["name"] for run in runs) == names
    assert [run["status"]["tasks"][0]["deleteOrphanFiles"]["deletedFiles"] for run in runs] == [1] * len(names)
    assert len(site.scans()) == len(team.all("pods", "lakewarden.io/run")) == len(names)
    team.kubectl("wait", "--for=condition=Ready", "lwtable", "--all", "--timeout=90s")


def test_the_leader_is_killed_during_a_run_and_the_standby_takes_over(operator, team, site):
    def leader():
        return operator.get("lease/lakewarden")["spec"].get("holderIdentity")

    cluster.install("replicaCount=2")
    site.add()
    site.connect()
    _, release = site.hold_scans()
    team.apply(cluster.run("r"))
    team.wait_for_condition("lwrun/r", "Succeeded", "Unknown", "Running")
    first = leader()
    (standby,) = {pod["metadata"]["name"] for pod in operator.all("pods")} - {first}
    assert operator.metrics(standby) == ["lakewarden_leader 0"] and "lakewarden_leader 1" in operator.metrics(first)

    # The leader is frozen first, as on a dead node. Otherwise, the kubelet would restart it before its Lease expires.
    cluster.signal_operator(first, "STOP")
    release.set()
    eventually(lambda: leader() == standby)
    cluster.signal_operator(first, "KILL")
    assert team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed").startswith("Trashed 1 of")
    assert len(site.scans()) == 1 and leader() == standby
    assert f'lakewarden_removed_files_total{{namespace="{team.name}"}} 1' in operator.metrics(standby)
    cluster.install()


@pytest.mark.parametrize("values", [[], ["--set=watchNamespace=team"]])
def test_the_roles_have_no_wildcard_and_no_secrets(values):
    documents = list(yaml.safe_load_all(call("helm", "template", cluster.CHART, *values)))
    rules = json.dumps([document["rules"] for document in documents if document["kind"].endswith("Role")])
    assert "jobs" in rules and "*" not in rules and "secrets" not in rules
    assert any(document["kind"] == "ClusterRole" for document in documents) != bool(values)


def test_an_unknown_chart_value_is_rejected():
    assert "replicas" in cluster.install("replicas=2", check=False).stderr


def test_an_upgrade_updates_the_crds_and_an_uninstall_keeps_them_and_all_data(team, site, tmp_path):
    newer = shutil.copytree(cluster.CHART, tmp_path / "chart")
    crd = newer / "files/tables.lakewarden.io.yaml"
    crd.write_text(crd.read_text().replace("existing table", "newer table"))
    cluster.install(chart=newer)
    assert "newer table" in call("kubectl", "get", "crd/tables.lakewarden.io", "-o", "json")

    location = site.add().location()
    site.connect(discovery={"include": [f"{team.name}.*"]})
    team.apply(cluster.policy())
    team.wait_for_condition("lwtable/t", "Ready", "True", "Surveyed")
    files = site.s3.files(location, include_state=True)
    call("helm", "uninstall", "--wait", "-n", OPERATOR_NAMESPACE, "lakewarden")
    try:
        assert len(team.all("lakewarden")) == 3
        team.kubectl("delete", "lwcatalog,lwpolicy", "--all", "--cascade=foreground")
        assert site.s3.files(location, include_state=True) == files and site.client.table_exists((team.name, "t"))
        assert_namespaced_install_watches_only_its_namespace(team, site)
    finally:
        cluster.install()


def assert_namespaced_install_watches_only_its_namespace(team, site):
    outside = cluster.Namespace("default")
    outside.apply(cluster.policy())
    cluster.install(f"watchNamespace={team.name}", "crds.enabled=false", release="own", namespace=team.name)
    site.connect()
    team.apply(cluster.run("r"))
    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    assert outside.get("lwpolicy/p")["status"] == {
        "observedGeneration": -1,
        "activeRuns": 0,
        "failingTables": 0,
        "selectedTables": 0,
        "staleTables": 0,
        "waitingTables": 0,
    }
    account = f"--as=system:serviceaccount:{team.name}:own-lakewarden"
    for namespace, verb, kind in (outside, "create", "jobs"), (outside, "list", "lwtable"), (team, "get", "secrets"):
        assert namespace.kubectl("auth", "can-i", verb, kind, account, check=False).stdout.strip() == "no"
    call("helm", "uninstall", "--wait", "-n", team.name, "own")
    outside.kubectl("delete", "lwpolicy/p")
