"""Spark and PyIceberg write while a policy runs and pods are killed. `make cluster-soak` runs this, but CI does not."""

import itertools
import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support import cluster, copies, servers
from support.product import condition
from support.servers import eventually
from support.tables import SCHEMA, append, ids

SECONDS = int(os.environ.get("SOAK_SECONDS", 600))


def test_every_committed_row_is_in_the_source_and_the_replica(operator, team, site, spark, rest, s3):
    name = "soak.t"
    replica = "soak.replica"
    site.client.create_namespace("soak")
    properties = {"write.delete.mode": "merge-on-read", "write.metadata.previous-versions-max": "20"}
    root = site.client.create_table(name, SCHEMA, properties=properties).location()
    catalog = servers.add_rest_catalog(spark, rest, s3)
    tasks = [
        {"rewriteDataFiles": {}},
        {"rewriteManifests": {}},
        {"expireSnapshots": {"olderThan": "40s", "allowShortRetention": True}},
        {"deleteOrphanFiles": {"olderThan": "90s", "allowShortRetention": True, "trash": {"keepFor": "1m"}}},
        {
            "copyTable": {
                "prefixes": copies.prefix_pairs(("s3://lake/rest", "s3://lake/dr")),
                "prune": True,
            }
        },
    ]
    site.connect(properties=s3.settings)
    team.apply(cluster.table("t", name), cluster.policy(tasks=tasks))
    team.wait_for_condition("table/t", "Ready", "True", "Surveyed")

    # A write that raised an exception may still have committed.
    committed = set()
    uncertain = set()
    counts = Counter()
    runs = {}
    numbers = itertools.count(step=10)
    end = time.monotonic() + SECONDS

    def write(what, act, added=(), removed=()):
        try:
            act()
        except Exception as error:
            print(f"{what}: {str(error)[:200]}")
            counts[f"{what} that raised an exception"] += 1
            uncertain.update([*added, *removed])
        else:
            counts[what] += 1
            committed.update(added)
        committed.difference_update(removed)

    def with_pyiceberg():
        rows = range(first := next(numbers), first + 10)
        write("PyIceberg appends", lambda: append(site.client.load_table(name), *rows), rows)
        s3.put(f"{root}/data/abandoned-{first}.parquet", old=False)
        time.sleep(2)

    def with_spark():
        rows = range(first := next(numbers), first + 10)
        insert = f"INSERT INTO {catalog}.{name} SELECT id FROM range({first}, {first + 10}, 1, 1)"
        write("Spark inserts", lambda: spark.sql(insert), rows)
        write("Spark deletes", lambda: spark.sql(f"DELETE FROM {catalog}.{name} WHERE id = {first}"), removed=[first])
        if random.random() < 0.2:
            write("Spark compactions", lambda: spark.sql(f"CALL {catalog}.system.rewrite_data_files('{name}')"))
        time.sleep(2)

    def record_runs():
        found = team.all("maintenanceruns")
        runs.update({run["metadata"]["uid"]: run for run in found})
        return all("completionTime" in run.get("status", {}) for run in found)

    def request_rounds():
        if record_runs():
            team.request("lwpolicy/p", str(time.monotonic()))
        time.sleep(2)

    def kill_pods():
        while time.monotonic() < end and not cluster.signal_worker("0"):
            time.sleep(0.1)
        time.sleep(random.uniform(0, 2.5))
        counts["workers killed"] += random.random() < 0.4 and cluster.signal_worker("KILL")
        if random.random() < 0.1:
            operator.kubectl("delete", "pods", "--all", "--force", "--grace-period=0")
            counts["operators killed"] += 1
        time.sleep(5)

    def repeat(step):
        while time.monotonic() < end:
            step()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(repeat, [with_pyiceberg, with_spark, request_rounds, kill_pods]))

    eventually(record_runs, 300)
    team.apply(cluster.run("last", tasks=[{"resolveCommits": {}}, *tasks, {"verifyTable": {}}]))
    team.wait_for_condition("lwrun/last", "Succeeded", "True", "Completed", 300)
    record_runs()
    for run in runs.values():
        counts[f"runs: {condition(run, 'Succeeded').get('reason')}"] += 1
        for task in run.get("status", {}).get("tasks", []):
            for kind, result in task.items():
                wanted = "expiredSnapshots", "deletedFiles", "emptiedFiles", "copiedFiles", "prunedFiles"
                wanted += "rewrittenFiles", "conflictedGroups", "rewrittenManifests"
                counts.update({f"{kind}.{field}": result[field] for field in wanted if field in result})
    print(*(f"{count:>7} {what}" for what, count in sorted(counts.items())), sep="\n")
    print(f"{len(committed):>7} rows committed, and {len(uncertain)} in writes that raised an exception")

    published = team.get("lwrun/last")["status"]["tasks"][-2]["copyTable"]["metadataLocation"]
    site.client.register_table(replica, published)
    by_snapshot = [servers.rows_by_snapshot(spark, f"{catalog}.{table}") for table in (name, replica)]
    assert by_snapshot[0] == by_snapshot[1]
    for table in name, replica:
        rows = sorted(row.id for row in spark.table(f"{catalog}.{table}").collect())
        assert rows == ids(site.client.load_table(table)) == sorted(set(rows))
        assert committed <= set(rows) <= committed | uncertain
    copies.audit(site.client.load_table(replica).metadata_location, "s3://lake/dr/", s3.read)
    assert counts["Spark inserts"] and counts["Spark deletes"] and counts["PyIceberg appends"]
    assert counts["workers killed"] and counts["deleteOrphanFiles.deletedFiles"] and counts["copyTable.prunedFiles"]
    assert counts["rewriteDataFiles.rewrittenFiles"] and counts["rewriteManifests.rewrittenManifests"]
    assert not any(commit["canLand"] for commit in team.get("table/t")["status"].get("unsettledCommits", []))
