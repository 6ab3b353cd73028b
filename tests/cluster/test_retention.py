"""The API server and the operator reject empty selectors, and combine the retention of policies that share a table."""

import json

import pytest
import yaml

from support import cluster
from support.product import BINARY, condition, resource
from support.servers import eventually

CONFLICT = ("Warning", "RetentionConflict")


def expiry(name, older_than, **spec):
    return cluster.policy(name, tasks=[{"expireSnapshots": {"olderThan": older_than}}], **spec)


def catalog(**spec):
    return resource("Catalog", "c", {"filesystem": {"warehouse": "/warehouse"}, **spec})


@pytest.mark.parametrize("command", [["apply"], ["apply", "--server-side"], ["create"]], ids=" ".join)
def test_an_empty_selector_is_rejected_or_invalid_however_it_is_applied(team, command):
    for document in [
        cluster.policy("null-include", tables={"include": None}),
        cluster.policy("null-include-with-exclude", tables={"include": None, "exclude": ["a.*"]}),
        cluster.policy("no-globs", tables={}),
        cluster.policy("null-labels", tableSelector={"matchLabels": None}),
        cluster.policy("no-labels", tableSelector={"matchLabels": {}}),
        cluster.policy("null-expressions", tableSelector={"matchExpressions": None}),
        catalog(discovery={"include": None}),
        catalog(allowedLocations=None),
    ]:
        name = f"{document['kind']}.lakewarden.io/{document['metadata']['name']}"
        done = team.kubectl(*command, "-f", "-", stdin=yaml.safe_dump(document), check=False)
        if done.returncode:
            assert "at least" in done.stderr, (document, done.stderr)
        else:
            assert "at least one" in team.wait_for_condition(name, "Ready", "False", "InvalidSpec", timeout=20), (
                document
            )
            team.kubectl("delete", name)


def test_a_retention_that_will_be_refused_gets_a_warning(team):
    team.apply(expiry("weeks", "3w", jitter="1w"), expiry("minutes", "3m"))
    team.wait_for_condition("lwpolicy/weeks", "Ready", "True", "Active")
    eventually(lambda: ("Warning", "RetentionTooShort") in team.events("minutes"))
    assert ("Warning", "RetentionTooShort") not in team.events("weeks")


def test_the_longer_retention_wins_and_both_policies_are_warned(team, site, tmp_path):
    site.add("gold")
    site.add("bronze")
    site.connect()
    audit = expiry("audit", "4w", tables={"include": ["*.gold"]}, suspend=True)
    team.apply(audit, expiry("trial", "90d", dryRun=True), expiry("nightly", "2d"))
    team.wait_for_condition("lwtable/gold", "Ready", "True", "Surveyed")
    team.request("lwpolicy/nightly", "now")

    runs = {run["spec"]["tableRef"]["name"]: run for run in team.wait_for_finished_runs(2)}
    ages = {table: run["spec"]["tasks"][0]["expireSnapshots"]["olderThan"] for table, run in runs.items()}
    assert ages == {"gold": "4w", "bronze": "2d"}
    assert "from the policy audit" in condition(runs["gold"], "Succeeded")["message"]
    assert CONFLICT in team.events("audit") and CONFLICT in team.events("nightly")
    assert CONFLICT not in team.events("trial")

    plugin = tmp_path / "kubectl-lakewarden"
    plugin.symlink_to(BINARY)
    made = cluster.call(plugin, "run", "table/gold", "--policy", "nightly", "-n", team.name, "-o", "json")
    (run,) = json.loads(made)["items"]
    assert run["spec"]["tasks"] == [{"expireSnapshots": {"olderThan": "4w"}}]
    assert "audit" in run["metadata"]["annotations"]["lakewarden.io/retention"]


def test_a_broken_policy_still_protects_its_tables(team, site):
    site.add()
    site.connect()
    no_values = {"matchExpressions": [{"key": "tier", "operator": "In", "values": []}]}
    team.apply(expiry("audit", "4w", tableSelector=no_values), expiry("nightly", "2d"))
    team.wait_for_condition("lwpolicy/audit", "Ready", "False", "InvalidSpec")
    team.request("lwpolicy/nightly", "first")
    (run,) = team.wait_for_finished_runs(1)
    assert run["spec"]["tasks"] == [{"expireSnapshots": {"olderThan": "4w"}}]

    team.apply(expiry("audit", "4 weeks"))
    assert "olderThan" in team.wait_for_condition("lwpolicy/audit", "Ready", "False", "InvalidSpec")
    team.request("lwpolicy/nightly", "second")
    outcomes = {
        outcome["reason"]: outcome
        for outcome in (condition(run, "Succeeded") for run in team.wait_for_finished_runs(2))
    }
    assert "from the policy audit" in outcomes["InvalidSpec"]["message"]
