"""The operator resolves a commit whose worker died before it received the catalog's response."""

import pytest

from support import cluster
from support.product import condition
from support.proxy import Gate
from support.servers import eventually
from support.tables import append

EXPIRE = [{"expireSnapshots": {"olderThan": "0s", "allowShortRetention": True}}, {"deleteOrphanFiles": {}}]


def is_commit(request):
    return request.method == "POST" and "/tables/" in request.path


@pytest.fixture
def gate(team, site, rest):
    with Gate(rest) as gate:
        gate.table = site.add()
        append(gate.table, 2)
        site.connect(rest={"uri": gate.url})
        team.wait_for_condition("table/t", "Ready", "True", "Surveyed")
        yield gate


def test_a_policy_expires_snapshots_and_reports_the_commit(team, gate):
    team.apply(cluster.policy(tasks=EXPIRE))
    team.request("lwpolicy/p", "now")
    (run,) = team.wait_for_finished_runs(1)
    assert [condition(run, kind)["reason"] for kind in ("Succeeded", "Committed")] == ["Completed", "CommitSucceeded"]
    assert run["status"]["tasks"][0]["expireSnapshots"]["expiredSnapshots"] == 1
    team.wait_for_condition("table/t", "Committed", "True", "CommitSucceeded")
    assert not {"unsettledCommits", "committingRun"} & set(team.get("table/t")["status"])


@pytest.mark.parametrize("fate", ["landed", "lost", "overtaken", "unsent"])
def test_the_commit_of_a_killed_worker_is_unknown_until_the_operator_resolves_it(team, site, gate, fate):
    gate.hold_first(
        (lambda request: "/tables/" in request.path) if fate == "unsent" else is_commit, lands=fate == "landed"
    )
    files = site.s3.files(gate.table.location())
    team.apply(cluster.run("r", tasks=EXPIRE))
    assert gate.caught.wait(60)
    cluster.kill_worker()

    team.wait_for_condition("table/t", "Committed", "Unknown", "CommitStateUnknown")
    team.wait_for_condition("lwrun/r", "Committed", "Unknown", "CommitStateUnknown")
    (unsettled,) = team.get("table/t")["status"]["unsettledCommits"]
    assert (unsettled["id"], unsettled["canLand"]) == (team.get("lwrun/r")["metadata"]["uid"], True)
    assert ("Warning", "CommitStateUnknown") in team.events("t")
    eventually(lambda: "AccessDenied" in team.kubectl("get", "lwrun"))
    if fate == "overtaken":
        append(gate.table, 3)
    gate.reopen.set()

    expected = ("True", "CommitSucceeded") if fate in ("landed", "lost") else ("False", "CommitFailed")
    team.wait_for_condition("table/t", "Committed", *expected)
    team.wait_for_condition("lwrun/r", "Committed", *expected)
    assert "unsettledCommits" not in team.get("table/t")["status"]
    assert len(gate.table.refresh().snapshots()) == {"overtaken": 3, "unsent": 2}.get(fate, 1)
    assert files <= site.s3.files(gate.table.location())


def test_the_commit_of_a_deleted_run_is_still_resolved(team, gate):
    gate.hold_first(is_commit, lands=True)
    team.apply(cluster.run("r", tasks=EXPIRE))
    assert gate.caught.wait(60)
    team.kubectl("delete", "lwrun/r")
    team.wait_for_condition("table/t", "Committed", "Unknown", "CommitStateUnknown")
    gate.reopen.set()
    team.wait_for_condition("table/t", "Committed", "True", "CommitSucceeded")


def test_a_commit_is_resolved_in_its_original_table_after_the_identifier_is_edited(team, site, gate):
    site.client.create_table((team.name, "other"), gate.table.schema())
    gate.hold_first(is_commit, lands=True)
    team.apply(cluster.run("r", tasks=EXPIRE))
    assert gate.caught.wait(60)
    team.patch("table/t", identifier=f"{team.name}.other")
    cluster.kill_worker()
    team.wait_for_condition("lwrun/r", "Committed", "Unknown", "CommitStateUnknown")
    gate.reopen.set()
    team.wait_for_condition("lwrun/r", "Committed", "True", "CommitSucceeded")
