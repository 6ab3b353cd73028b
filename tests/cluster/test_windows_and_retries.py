"""A policy's `window` ends its runs at a safe point, and its `retries` repeat those that may succeed."""

from support import cluster
from support.product import condition
from support.proxy import s3_error
from support.servers import eventually


def reasons(runs):
    return sorted((run["spec"]["tableRef"]["name"], condition(run, "Succeeded")["reason"]) for run in runs)


def test_a_window_stops_its_run_and_starts_no_other_and_that_is_no_failure(team, site):
    table = site.add("a")
    site.add("b")
    site.connect()
    team.wait_for_condition("lwcatalog/lake", "OwnershipChecked", "True", "Surveyed")
    before = site.s3.files(table.location())
    _, release = site.hold_scans()
    team.apply(cluster.policy(window="15s", maxConcurrentRuns=1, retries=2))
    team.request("lwpolicy/p", "now")
    try:
        assert reasons(team.wait_for_finished_runs(1)) == [("a", "WindowClosed")]
    finally:
        release.set()
    eventually(lambda: team.get("lwtable/a")["status"]["policies"][0].get("closedWindows") == 1)
    eventually(lambda: "round" not in team.get("lwpolicy/p")["status"])
    team.wait_for_condition("lwpolicy/p", "Degraded", "False", "NoFailedRuns")
    assert len(team.all("lwrun")) == 1 and site.s3.files(table.location()) == before


def test_a_temporary_failure_is_retried_and_a_refusal_is_not(team, site):
    site.add("flaky")
    site.add("refused", **{"gc.enabled": "false"})
    site.spec["properties"]["s3.retry.num-retries"] = "1"
    site.connect()
    site.proxy.intercept = lambda request: s3_error(503, "SlowDown") if request.is_scan else None
    team.apply(cluster.policy(retries=3))
    team.request("lwpolicy/p", "now")
    first = [("flaky", "ReadFailed"), ("refused", "GarbageCollectionDisabled")]
    assert reasons(team.wait_for_finished_runs(2)) == first

    site.proxy.intercept = lambda request: None
    assert reasons(team.wait_for_finished_runs(3)) == [("flaky", "Completed"), *first]
    eventually(lambda: "round" not in team.get("lwpolicy/p")["status"])
    assert team.get("lwpolicy/p")["status"]["failingTables"] == 1


def test_invalid_values_are_rejected_with_the_name_of_their_field(team):
    assert "spec.retries" in team.apply(cluster.policy(retries=-1), check=False).stderr
    assert "spec.runWhen" in team.apply(cluster.policy(runWhen="Often"), check=False).stderr
    team.apply(cluster.policy(schedule="@hourly", window="2h"))
    assert "spec.window" in team.wait_for_condition("lwpolicy/p", "Ready", "False", "InvalidSpec")
