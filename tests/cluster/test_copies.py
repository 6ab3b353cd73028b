"""A policy that keeps a replica, with a Catalog and keys of its own, and what the Tables say of it."""

import time
from collections import Counter

import pytest

from support import cluster, copies
from support.product import catalog_with_secret, resource
from support.proxy import Gate
from support.servers import eventually
from support.tables import append, data_files, ids


@pytest.fixture
def dr(team, site, rest, s3):
    """The replica's catalog, behind a gate."""
    with Gate(rest) as gate:
        gate.source, gate.name = site.add(), f"{team.name}.replica"
        site.connect()
        keys = s3.keys_allowing("s3:*") | {"token": "static-bearer"}
        team.apply(*catalog_with_secret("dr", {"rest": {"uri": gate.url}, "properties": s3.settings}, keys, "dr"))
        target = {"targetCatalogRef": {"name": "dr"}, "targetIdentifier": gate.name}
        gate.tasks = [{"copyTable": {"prefixes": copies.pairs(("s3://lake/rest", "s3://lake/dr")), **target}}]
        team.reaches("lwcatalog/dr", "Ready", "True", "Surveyed")
        yield gate


def test_a_policy_keeps_a_replica_current_until_it_is_promoted(team, site, dr):
    def shows(holds):
        return eventually(lambda: all(map(holds, team.get("table/t")["status"].get("replicas", [{}]))))

    def is_current(replica):
        return dr.source.metadata_location.endswith(replica.get("sourceVersion", "?")) and replica["lagSeconds"] == 0

    team.apply(cluster.policy(tasks=dr.tasks, tables={"include": ["*.t"]}))
    team.request("lwpolicy/p", "1")
    team.reaches("table/t", "Replicated", "True", "ReplicaPublished")
    team.reaches("table/t", "Committed", "True", "CommitSucceeded")
    shows(is_current)

    time.sleep(1)  # Lag is in whole seconds.
    append(dr.source, 2)
    team.request("lwcatalog/lake", "1")
    shows(lambda replica: replica["lagSeconds"] > 0)
    team.request("lwpolicy/p", "2")
    shows(is_current)
    replica = site.client.load_table(dr.name)
    assert ids(replica) == [1, 2] and copies.audit(replica.metadata_location, "s3://lake/dr/", site.s3.read)
    shows(lambda found: found["metadataLocation"] == replica.metadata_location)

    team.apply(resource("Table", "replica", {"catalogRef": {"name": "dr"}, "identifier": dr.name}))
    team.reaches("table/replica", "Ready", "True", "Surveyed")
    assert team.get("table/replica")["status"]["replicaOf"]["sourceLocation"] == dr.source.location()
    team.apply(cluster.run("promote", "replica", tasks=[{"verifyTable": {}}, {"promoteReplica": {}}]))
    team.reaches("lwrun/promote", "Succeeded", "True", "Completed")
    team.request("lwpolicy/p", "3")
    team.reaches("table/t", "Replicated", "False", "TargetDiverged")
    assert ("Warning", "TargetDiverged") in team.events("t")

    team.kubectl("delete", "lwpolicy/p")
    eventually(lambda: "replicas" not in team.get("table/t")["status"])


def test_a_copy_that_is_killed_as_it_publishes_is_settled_at_the_target(team, site, dr):
    dr.trap(lambda request: request.path.endswith("/register"), lands=False)
    team.apply(cluster.run("r", tasks=dr.tasks))
    assert dr.caught.wait(60)
    cluster.kill_worker()
    team.reaches("table/t", "Committed", "Unknown", "CommitStateUnknown")
    dr.reopen.set()
    team.reaches("lwrun/r", "Committed", "True", "CommitSucceeded")
    team.reaches("table/t", "Committed", "True", "CommitSucceeded")
    assert ids(site.client.load_table(dr.name)) == [1]
    assert not site.s3.client.list_objects_v2(Bucket="lake", Prefix=f"rest/{team.name}/t/_lakewarden")["KeyCount"]


def test_a_killed_shard_is_retried_alone_and_nothing_is_published_until_all_are_done(team, site, s3):
    source = site.add()
    for id in range(2, 7):
        append(source, id)
    site.connect()

    def copy(name, **fields):
        prefixes = copies.pairs(("s3://lake/rest", f"s3://lake/{name}"))
        return {"copyTable": {"prefixes": prefixes, "targetIdentifier": f"{team.name}.{name}", **fields}}

    held = data_files(source)[0].rsplit("/", 1)[1]
    arrived, release = site.proxy.hold(lambda request: request.method == "PUT" and held in request.path)
    team.apply(cluster.run("r", tasks=[{"deleteOrphanFiles": {}}, copy("many", shards=3), {"verifyTable": {}}]))
    assert arrived.wait(60)
    eventually(lambda: team.get("lwrun/r")["status"]["sharding"]["completedShards"] == 2)
    cluster.kill_worker()
    eventually(lambda: len(team.all("pods", "batch.kubernetes.io/job-completion-index")) == 4)
    assert not site.client.table_exists(f"{team.name}.many")
    assert not s3.files(f"s3://lake/many/{team.name}/t/metadata")
    release.set()

    team.reaches("lwrun/r", "Succeeded", "True", "Completed")
    team.reaches("lwrun/r", "Committed", "True", "CommitSucceeded")
    pods = team.all("pods", "batch.kubernetes.io/job-completion-index")
    attempts = Counter(pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] for pod in pods)
    assert sorted(attempts.values()) == [1, 1, 2] and len(team.all("jobs", "lakewarden.io/run=r")) == 3

    team.apply(cluster.run("one", tasks=[copy("solo")]))
    team.reaches("lwrun/one", "Succeeded", "True", "Completed")
    cleaned, sharded, verified = team.get("lwrun/r")["status"]["tasks"]
    (single,) = team.get("lwrun/one")["status"]["tasks"]
    assert cleaned["deleteOrphanFiles"]["deletedFiles"] == 1 and verified["verifyTable"]["checkedFiles"]
    assert sharded["copyTable"]["copiedFiles"] == single["copyTable"]["copiedFiles"]

    def content(name):
        replica = site.client.load_table(f"{team.name}.{name}")
        reached = copies.audit(replica.metadata_location, f"s3://lake/{name}/", s3.read)
        return ids(replica), {file.split("/", 4)[4]: ".parquet" in file and s3.read(file) for file in reached}

    assert content("many") == content("solo") and content("many")[0] == [1, 2, 3, 4, 5, 6]
