"""A policy with `runWhen: Needed` runs only on the tables that have work, and their health follows."""

from support import cluster
from support.delta import Delta
from support.product import condition, resource
from support.servers import eventually, unique
from support.tables import SCHEMA, append, data_files, ids

TASKS = [{"rewriteDataFiles": {}}, {"expireSnapshots": {}}]


def run_round(team):
    """Requests a round and waits for its end. Returns the names of the Tables that got a run."""
    earlier = {run["metadata"]["name"] for run in team.all("lwrun")}
    token = unique("now")
    team.request("lwpolicy/p", token)

    def has_ended():
        status = team.get("lwpolicy/p")["status"]
        return status.get("lastHandledRequestedAt") == token and "round" not in status and status["activeRuns"] == 0

    eventually(has_ended, 300)
    runs = [run for run in team.all("lwrun") if run["metadata"]["name"] not in earlier]
    assert [condition(run, "Succeeded")["reason"] for run in runs] == ["Completed"] * len(runs)
    return sorted(run["spec"]["tableRef"]["name"] for run in runs)


def versions(team):
    return {table["metadata"]["name"]: table["metadata"]["resourceVersion"] for table in team.all("lwtable")}


def test_one_fragmented_table_of_fifty_turns_unhealthy_and_the_next_tick_compacts_it_alone(team, site):
    names = sorted(f"t{number}" for number in range(50))
    tables = {name: site.client.create_table((team.name, name), SCHEMA) for name in names}
    team.apply(*(cluster.table(name, f"{team.name}.{name}") for name in names))
    site.connect(worker={"resources": {"requests": {"cpu": "10m"}}})
    team.apply(cluster.policy(tasks=TASKS, runWhen="Needed", maxConcurrentRuns=8))
    assert run_round(team) == names

    eventually(lambda: all(run["status"].get("recorded") for run in team.all("lwrun")))
    before = versions(team)
    assert run_round(team) == []
    assert versions(team) == before, "A survey that finds no change must not update a Table."

    for id in range(6):
        append(tables["t7"], id)
    team.request("lwcatalog/lake", "now")
    assert "6 small files" in team.wait_for_condition("lwtable/t7", "Healthy", "False", "SmallFiles")
    assert "SmallFiles" in team.kubectl("get", "lwtable/t7")
    site.proxy.requests.clear()

    team.patch("lwpolicy/p", schedule="@every 10s")
    team.wait_for_condition("lwtable/t7", "Healthy", "True", "NothingToImprove")
    assert (ids(tables["t7"]), len(data_files(tables["t7"]))) == (list(range(6)), 1)
    team.patch("lwpolicy/p", schedule=None)
    assert run_round(team) == []
    assert len(team.all("lwrun")) == 51 and team.get("lwpolicy/p")["status"]["staleTables"] == 0
    assert all("/t7" in request.path for request in site.proxy.requests if ".avro" in request.path)


def test_skipped_files_cause_no_further_run_and_a_changed_task_does(team, site, s3):
    delta = Delta(f"s3://lake/rest/{team.name}/events", s3).write(0)
    for id in range(1, 6):
        delta.add_file({"id": [f"not a number {id}"]})
    site.connect(conditionalWriters=True)
    team.apply(resource("Table", "events", {"catalogRef": {"name": "lake"}, "location": delta.root, "format": "Delta"}))
    team.apply(cluster.policy(tasks=TASKS, runWhen="Needed"))
    assert run_round(team) == ["events"]
    assert run_round(team) == []
    team.patch("lwpolicy/p", tasks=[{"rewriteDataFiles": {"minInputFiles": 2}}])
    assert run_round(team) == ["events"]


def test_a_table_that_does_not_change_gets_a_run_when_a_snapshot_becomes_old_enough(team, site):
    table = site.add()
    site.connect()
    team.wait_for_condition("lwtable/t", "Ready", "True", "Surveyed")
    append(table, 2)
    expiry = {"expireSnapshots": {"olderThan": "25s", "allowShortRetention": True}}
    team.apply(cluster.policy(tasks=[expiry], runWhen="Needed", schedule="@every 5s"))
    eventually(lambda: len(table.refresh().snapshots()) == 1)
    assert len(team.all("lwrun")) <= 2 and ids(table) == [1, 2]
