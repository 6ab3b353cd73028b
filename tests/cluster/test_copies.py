"""A policy maintains a replica that has its own Catalog and credentials, and the Tables report its state."""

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
    """Creates a source table and the replica's Catalog, whose REST server is behind a Gate."""
    with Gate(rest) as gate:
        gate.source = site.add()
        gate.name = f"{team.name}.replica"
        site.connect()
        keys = s3.keys_allowing("s3:*") | {"token": "static-bearer"}
        team.apply(*catalog_with_secret("dr", {"rest": {"uri": gate.url}, "properties": s3.settings}, keys, "dr"))
        target = {"targetCatalogRef": {"name": "dr"}, "targetIdentifier": gate.name}
        gate.tasks = [{"copyTable": {"prefixes": copies.prefix_pairs(("s3://lake/rest", "s3://lake/dr")), **target}}]
        team.wait_for_condition("lwcatalog/dr", "Ready", "True", "Surveyed")
        yield gate


def test_a_policy_keeps_a_replica_current_until_it_is_promoted(team, site, dr):
    def wait_for_replicas(predicate):
        return eventually(lambda: all(map(predicate, team.get("table/t")["status"].get("replicas", [{}]))))

    def is_current(replica):
        return dr.source.metadata_location.endswith(replica.get("sourceVersion", "?")) and replica["lagSeconds"] == 0

    team.apply(cluster.policy(tasks=dr.tasks, tables={"include": ["*.t"]}))
    team.request("lwpolicy/p", "1")
    team.wait_for_condition("table/t", "Replicated", "True", "ReplicaPublished")
    team.wait_for_condition("table/t", "Committed", "True", "CommitSucceeded")
    wait_for_replicas(is_current)

    time.sleep(1)  # The lag is reported in whole seconds.
    append(dr.source, 2)
    team.request("lwcatalog/lake", "1")
    wait_for_replicas(lambda replica: replica["lagSeconds"] > 0)
    team.request("lwpolicy/p", "2")
    wait_for_replicas(is_current)
    replica = site.client.load_table(dr.name)
    assert ids(replica) == [1, 2] and copies.audit(replica.metadata_location, "s3://lake/dr/", site.s3.read)
    wait_for_replicas(lambda found: found["metadataLocation"] == replica.metadata_location)

    team.apply(resource("Table", "replica", {"catalogRef": {"name": "dr"}, "identifier": dr.name}))
    team.wait_for_condition("table/replica", "Ready", "True", "Surveyed")
    assert team.get("table/replica")["status"]["replicaOf"]["sourceLocation"] == dr.source.location()
    team.apply(cluster.run("promote", "replica", tasks=[{"verifyTable": {}}, {"promoteReplica": {}}]))
    team.wait_for_condition("lwrun/promote", "Succeeded", "True", "Completed")
    team.request("lwpolicy/p", "3")
    team.wait_for_condition("table/t", "Replicated", "False", "TargetDiverged")
    assert ("Warning", "TargetDiverged") in team.events("t")

    team.kubectl("delete", "lwpolicy/p")
    eventually(lambda: "replicas" not in team.get("table/t")["status"])


def test_a_copy_that_is_killed_while_publishing_is_resolved_in_the_target_catalog(team, site, dr):
    dr.hold_first(lambda request: request.path.endswith("/register"), lands=False)
    team.apply(cluster.run("r", tasks=dr.tasks))
    assert dr.caught.wait(60)
    cluster.kill_worker()
    team.wait_for_condition("table/t", "Committed", "Unknown", "CommitStateUnknown")
    dr.reopen.set()
    team.wait_for_condition("lwrun/r", "Committed", "True", "CommitSucceeded")
    team.wait_for_condition("table/t", "Committed", "True", "CommitSucceeded")
    assert ids(site.client.load_table(dr.name)) == [1]
    assert not site.s3.client.list_objects_v2(Bucket="lake", Prefix=f"rest/{team.name}/t/_lakewarden")["KeyCount"]


def test_a_killed_shard_is_retried_alone_and_nothing_is_published_until_all_are_done(team, site, s3):
    source = site.add()
    for id in range(2, 7):
        append(source, id)
    site.connect()

    def copy(name, **fields):
        prefixes = copies.prefix_pairs(("s3://lake/rest", f"s3://lake/{name}"))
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

    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    team.wait_for_condition("lwrun/r", "Committed", "True", "CommitSucceeded")
    pods = team.all("pods", "batch.kubernetes.io/job-completion-index")
    attempts = Counter(pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] for pod in pods)
    assert sorted(attempts.values()) == [1, 1, 2] and len(team.all("jobs", "lakewarden.io/run=r")) == 3

    team.apply(cluster.run("one", tasks=[copy("solo")]))
    team.wait_for_condition("lwrun/one", "Succeeded", "True", "Completed")
    cleaned, sharded, verified = team.get("lwrun/r")["status"]["tasks"]
    (single,) = team.get("lwrun/one")["status"]["tasks"]
    assert cleaned["deleteOrphanFiles"]["deletedFiles"] == 1 and verified["verifyTable"]["checkedFiles"]
    assert sharded["copyTable"]["copiedFiles"] == single["copyTable"]["copiedFiles"]

    def content(name):
        replica = site.client.load_table(f"{team.name}.{name}")
        referenced = copies.audit(replica.metadata_location, f"s3://lake/{name}/", s3.read)
        return ids(replica), {file.split("/", 4)[4]: ".parquet" in file and s3.read(file) for file in referenced}

    assert content("many") == content("solo") and content("many")[0] == [1, 2, 3, 4, 5, 6]
