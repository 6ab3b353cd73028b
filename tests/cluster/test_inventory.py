"""A policy updates an inventory in PostgreSQL from several Jobs at once."""

from support import cluster, tables
from support.inventory import Postgres
from support.product import condition
from support.servers import POSTGRES_PASSWORD, eventually

NAMES = "a", "b", "c"


def is_footer(request):
    return request.path.endswith(".parquet")


def results(runs):
    assert all(condition(run, "Succeeded")["reason"] == "Completed" for run in runs), runs
    return {run["spec"]["tableRef"]["name"]: run["status"]["tasks"][0]["updateInventory"] for run in runs}


def test_a_policy_records_several_tables_in_one_postgres_at_once(team, site, postgres):
    inventory = Postgres(postgres)
    lake = {name: site.add(name) for name in NAMES}
    team.apply(cluster.keys(site.s3, **inventory.secrets), cluster.catalog(site.spec | {"inventory": inventory.spec}))

    def check_files():
        for name, table in lake.items():
            for kind in "files", "row_groups":
                assert sorted(unit["path"] for unit in inventory.units(kind, name)) == sorted(tables.data_files(table))

    # Each worker is held at its table's Parquet footer, so that all workers connect to the empty database together.
    _, release = site.proxy.hold(is_footer)
    team.apply(cluster.policy(tasks=[{"updateInventory": {"level": "RowGroup"}}]))
    team.request("lwpolicy/p", "first")
    eventually(lambda: len({request.path for request in site.proxy.requests if is_footer(request)}) == len(NAMES))
    assert POSTGRES_PASSWORD not in team.kubectl("get", "lakewarden,jobs,pods,configmaps,events", "-o", "json")
    release.set()
    first = team.wait_for_finished_runs(3)
    assert results(first) == {name: {"overwrittenUnits": 4, "deletedUnits": 0} for name in NAMES}
    keys = inventory.sql("SELECT storage_plugin, workspace, table_name FROM tables ORDER BY table_name")
    assert [tuple(key.values()) for key in keys] == [("lake", team.name, name) for name in NAMES]
    check_files()

    tables.append(lake["b"], 2)
    team.request("lwpolicy/p", "second")
    known = {run["metadata"]["name"] for run in first}
    second = results([run for run in team.wait_for_finished_runs(6) if run["metadata"]["name"] not in known])
    assert {name: result["overwrittenUnits"] for name, result in second.items()} == {"a": 0, "b": 6, "c": 0}
    check_files()
