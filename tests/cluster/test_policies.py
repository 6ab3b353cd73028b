"""A MaintenancePolicy selects Tables, schedules runs, limits their concurrency and prunes their history."""

import time
from datetime import datetime

from support import cluster
from support.product import condition
from support.servers import eventually


def tables_of(runs):
    return sorted(run["spec"]["tableRef"]["name"] for run in runs)


def test_a_requested_round_respects_selection_concurrency_and_history_limits_and_sets_degraded(team, site):
    for name in "a", "b", "c", "skipped":
        site.add(name, **{"gc.enabled": str(name != "c")})
    site.connect()
    limits = {"maxConcurrentRuns": 2, "successfulRunsHistoryLimit": 1, "failedRunsHistoryLimit": 0}
    team.apply(cluster.policy(tables={"exclude": ["*.skip*"]}, **limits), cluster.run("by-hand", table="a"))
    team.wait_for_finished_runs(1)

    _, release = site.hold_scans()
    team.request("lwpolicy/p", "first")
    eventually(lambda: len(site.scans()) == 3)
    assert tables_of(team.all("lwrun", "lakewarden.io/policy=p")) == ["a", "b"]
    assert team.get("lwpolicy/p")["status"].items() >= {"activeRuns": 2, "lastHandledRequestedAt": "first"}.items()
    release.set()
    message = team.wait_for_condition("lwpolicy/p", "Degraded", "True", "RunsFailed")
    assert "1 of 3" in message and "c (GarbageCollectionDisabled)" in message
    first = {run["metadata"]["name"] for run in team.wait_for_finished_runs(3)}

    site.client.load_table((team.name, "c")).transaction().set_properties({"gc.enabled": "true"}).commit_transaction()
    team.request("lwpolicy/p", "second")
    team.wait_for_condition("lwpolicy/p", "Degraded", "False", "NoFailedRuns")
    assert {run["metadata"]["name"] for run in team.wait_for_finished_runs(4)} & first == {"by-hand"}

    before = site.s3.files("s3://lake/rest")
    team.kubectl("delete", "lwpolicy,lwtable,lwcatalog", "--all")
    team.wait_for_finished_runs(1)
    assert site.s3.files("s3://lake/rest") == before


def test_a_cancelled_run_is_not_recreated_and_suspend_stops_the_round(team, site):
    for name in "a", "b", "c":
        site.add(name)
    site.connect()
    _, release = site.hold_scans()
    team.apply(cluster.policy(maxConcurrentRuns=1, dryRun=True))
    team.request("lwpolicy/p", "now")
    eventually(site.scans)
    team.kubectl("delete", "lwrun", "-l", "lakewarden.io/table=a")
    eventually(lambda: len(site.scans()) == 2)
    team.patch("lwpolicy/p", suspend=True)
    team.wait_for_condition("lwpolicy/p", "Ready", "True", "Suspended")
    release.set()
    (run,) = team.wait_for_finished_runs(1)
    assert tables_of([run]) == ["b"] and run["status"]["tasks"][0]["deleteOrphanFiles"]["deletedFiles"] == 0
    assert "round" not in team.get("lwpolicy/p")["status"]


def test_missed_schedules_are_merged_into_one_run(team, site):
    site.add()
    site.connect()
    arrived, release = site.hold_scans()
    team.apply(cluster.policy(schedule="@every 2s", jitter="1s", timeZone="Asia/Tokyo"))
    assert arrived.wait(60)
    time.sleep(7)
    assert len(team.all("lwrun")) == 1
    team.patch("lwpolicy/p", schedule=None)
    team.wait_for_condition("lwpolicy/p", "Ready", "True", "Active")
    release.set()
    assert [condition(run, "Succeeded")["status"] for run in team.wait_for_finished_runs(2)] == ["True", "True"]
    eventually(lambda: "round" not in team.get("lwpolicy/p")["status"])


def test_an_invalid_schedule_stalls_the_policy_and_a_schedule_past_its_deadline_is_skipped(team, site):
    site.add()
    team.apply(cluster.policy(schedule="61 * * * *"))
    assert "spec.schedule" in team.wait_for_condition("lwpolicy/p", "Ready", "False", "InvalidSpec")
    team.wait_for_condition("lwpolicy/p", "Stalled", "True", "InvalidSpec")
    team.apply(cluster.policy(schedule="@every 10s", startingDeadlineSeconds=1, suspend=True))
    created = datetime.fromisoformat(team.get("lwpolicy/p")["metadata"]["creationTimestamp"]).timestamp()
    time.sleep(max(0, created + 12.5 - time.time()))
    team.patch("lwpolicy/p", suspend=False)
    eventually(lambda: ("Warning", "MissedSchedule") in team.events("p"))
    assert team.all("lwrun") == []
