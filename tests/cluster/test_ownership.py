"""The operator protects tables that share files: claims, `sharedWith`, and runs that wait for a survey."""

import pyarrow

from support import cluster, servers
from support.product import condition, resource
from support.proxy import s3_error
from support.servers import eventually
from support.tables import SCHEMA, append, data_files, ids

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}


def results(team, policy, count):
    """Runs the policy once, and returns the reason of each run by its table's identifier or location."""
    team.request(f"lwpolicy/{policy}", "1")
    specs = {table["metadata"]["name"]: table["spec"] for table in team.all("tables")}
    names = {name: spec.get("identifier") or spec["location"] for name, spec in specs.items()}
    runs = [
        run
        for run in team.wait_for_finished_runs(count, 240)
        if run["metadata"]["ownerReferences"][0]["name"] == policy
    ]
    return {names[run["spec"]["tableRef"]["name"]]: condition(run, "Succeeded")["reason"] for run in runs}


def shared_with(team):
    tables = team.all("tables")
    return {t["spec"].get("identifier") or t["spec"]["location"]: t["status"].get("sharedWith") for t in tables}


def test_a_default_policy_keeps_every_row_of_sparks_clones_and_imports(team, spark, spark_context, rest, s3):
    namespace = team.name.replace("-", "_")
    root = f"s3://lake/rest/{namespace}"
    hadoop_root = f"s3a://lake/rest/{namespace}"
    servers.add_rest_catalog(spark, rest, s3)
    servers.use_s3a(spark, s3)
    orders, clone, imported = (f"{namespace}.{name}" for name in ["orders", "clone", "imported"])
    spark.sql(f"CREATE NAMESPACE rest.{namespace}")
    spark.sql(f"CREATE TABLE rest.{orders} USING iceberg AS SELECT id FROM range(0, 10)")
    spark.sql(f"CREATE TABLE {namespace}_files (id bigint) USING parquet LOCATION '{hadoop_root}/orders/data'")
    spark.sql(f"CALL rest.system.snapshot('spark_catalog.default.{namespace}_files', 'rest.{clone}')")
    spark.range(10, 20).write.parquet(f"{hadoop_root}/orders/data/landing")
    spark.sql(f"CREATE TABLE rest.{imported} (id bigint) USING iceberg")
    spark.sql(f"CALL rest.system.add_files('{imported}', '`parquet`.`{hadoop_root}/orders/data/landing`')")
    spark.sql(f"INSERT OVERWRITE rest.{orders} SELECT id FROM range(20, 30)")

    delta = servers.delta_session(spark_context)
    events = f"{hadoop_root}/events"
    copy = f"{hadoop_root}/events_clone"
    no_retention = "TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 seconds')"
    delta.sql(f"CREATE TABLE delta.`{events}` USING delta {no_retention} AS SELECT id FROM range(30, 40)")
    delta.sql(f"CREATE TABLE delta.`{copy}` SHALLOW CLONE delta.`{events}`")
    delta.sql(f"INSERT OVERWRITE delta.`{events}` SELECT id FROM range(40, 50)")

    def rows():
        spark.catalog.clearCache()
        frames = [spark.table(f"rest.{name}") for name in (orders, clone, imported)]
        frames += [delta.read.format("delta").load(path) for path in (copy, events)]
        return [sorted(row.id for row in frame.collect()) for frame in frames]

    expected = [list(range(first, first + 10)) for first in (20, 0, 10, 30, 40)]
    assert rows() == expected
    s3.backdate(root)
    folders = ["orders/data", "orders/data/landing", "imported/data", "events", "events_clone"]
    orphans = {s3.put(f"{root}/{folder}/orphan.parquet") for folder in folders}

    catalog = {"rest": {"uri": rest}, "properties": s3.settings, "discovery": {"include": [f"{namespace}.*"]}}
    by_location = {"catalogRef": {"name": "lake"}, "format": "Delta"}
    team.apply(
        cluster.keys(s3),
        cluster.catalog(catalog),
        resource("Table", "events", by_location | {"location": events}),
        resource("Table", "events-clone", by_location | {"location": copy}),
        cluster.policy("default", tasks=[{"expireSnapshots": {}}, {"deleteOrphanFiles": {}}]),
    )
    team.wait_for_condition("catalog/lake", "OwnershipChecked", "True", "Surveyed")
    eventually(lambda: team.get("lwpolicy/default")["status"].get("selectedTables") == 5)
    reasons = dict.fromkeys([orders, imported, events, copy], "Completed") | {clone: "GarbageCollectionDisabled"}

    assert results(team, "default", 5) == reasons
    assert not orphans & s3.files(root) and rows() == expected
    neighbours = {orders: [clone, imported], clone: [imported, orders], imported: [clone, orders]}
    assert shared_with(team) == neighbours | {events: [copy], copy: [events]}

    # The default expiry finds no snapshot that is old enough. This policy shows that expiry keeps the clone's files
    # too.
    team.apply(cluster.policy("eager", tasks=[{"expireSnapshots": NO_RETENTION}]))
    team.kubectl("delete", "lwpolicy/default", "--cascade=foreground")
    assert results(team, "eager", 5) == reasons
    assert spark.table(f"rest.{orders}.snapshots").count() == 1 and rows() == expected


def create_clone(site, source, name):
    """Creates a table that references the source's current data files. It has no Table resource."""
    clone = site.client.create_table((site.team.name, name), SCHEMA)
    with clone.transaction() as change, change.update_snapshot().fast_append() as files:
        for task in source.scan().plan_files():
            files.append_data_file(task.file)
    return clone


def test_a_run_waits_while_another_table_has_a_transient_error(team, site, s3):
    own = site.add()
    clone = create_clone(site, own, "clone")
    own.overwrite(pyarrow.table({"id": [2]}, schema=SCHEMA))
    site.spec["properties"]["s3.retry.num-retries"] = "1"
    site.proxy.intercept = lambda request: s3_error(503, "SlowDown") if f"{team.name}/clone/" in request.path else None
    site.connect()
    team.apply(cluster.run("r", tasks=[{"expireSnapshots": NO_RETENTION}]))

    assert f"{team.name}.clone" in team.wait_for_condition("lwrun/r", "Succeeded", "Unknown", "OwnershipUnknown")
    (unreadable,) = team.get("catalog/lake")["status"]["ownership"]["unreadableTables"]
    assert unreadable.startswith(f"{team.name}.clone: ") and not team.all("jobs", "lakewarden.io/run=r")

    site.proxy.intercept = lambda request: None
    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    assert (ids(clone), team.get("table/t")["status"]["sharedWith"]) == ([1], [f"{team.name}.clone"])


def test_deleted_claims_are_recomputed_and_an_unreadable_overlapping_table_emits_a_warning(team, site, s3):
    own = site.add()
    clone = create_clone(site, own, "clone")
    append(own, 2)
    own.overwrite(pyarrow.table({"id": [3]}, schema=SCHEMA))
    site.connect()
    team.wait_for_condition("catalog/lake", "OwnershipChecked", "True", "Surveyed")
    team.kubectl("delete", "tableclaimsets", "--all")

    team.apply(cluster.run("first", tasks=[{"expireSnapshots": NO_RETENTION}]))
    team.wait_for_condition("lwrun/first", "Succeeded", "True", "Completed")
    assert ids(clone) == [1] and ("Warning", "UsedByOtherTable") not in team.events("t")

    s3.backdate(own.location())
    site.proxy.intercept = lambda request: s3_error(403, "Denied") if f"{team.name}/clone/" in request.path else None
    team.apply(cluster.run("second"))
    team.wait_for_condition("lwrun/second", "Succeeded", "True", "Completed")
    assert set(data_files(clone)) <= s3.files(own.location())
    assert ("Warning", "UsedByOtherTable") in team.events("t")


def test_a_table_of_another_catalog_is_protected_and_a_broken_catalog_blocks_nothing(team, site, s3):
    own = site.add()
    clone = create_clone(site, own, "clone")
    own.overwrite(pyarrow.table({"id": [2]}, schema=SCHEMA))
    site.connect(ownershipCheck={"include": [f"{team.name}.t"]})
    keys = {"propertiesFrom": [{"secretRef": {"name": "keys"}}]}
    no_keys = {"propertiesFrom": [{"secretRef": {"name": "absent"}}]}
    team.apply(
        resource("Catalog", "other", site.spec | keys | {"ownershipCheck": {"exclude": ["*"]}}),
        resource("Table", "clone", {"catalogRef": {"name": "other"}, "identifier": f"{team.name}.clone"}),
        resource("Catalog", "broken", site.spec | no_keys),
        resource("Table", "unread", {"catalogRef": {"name": "broken"}, "identifier": "db.unread"}),
    )
    team.apply(cluster.run("r", tasks=[{"expireSnapshots": NO_RETENTION}]))

    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    result = team.get("lwrun/r")["status"]["tasks"][0]["expireSnapshots"]
    assert (result["keptByReason"]["UsedByOtherTable"]["files"], ids(clone)) == (1, [1])
    assert team.get("table/t")["status"]["sharedWith"] == [f"{team.name}.clone (Catalog other)"]


def test_a_table_that_is_declared_during_a_survey_is_read_before_anything_is_deleted(team, site):
    own = site.add()
    clone = create_clone(site, own, "clone")
    own.overwrite(pyarrow.table({"id": [2]}, schema=SCHEMA))
    site.connect(ownershipCheck={"include": [f"{team.name}.t"]}, surveyInterval="10s")
    team.wait_for_condition("catalog/lake", "OwnershipChecked", "True", "Surveyed")
    arrived, release = site.proxy.hold(lambda request: request.path.endswith(".avro"))
    try:
        append(own, 3)
        # The claims of the previous survey are fresh, and the survey that is running does not know the new Table.
        assert arrived.wait(60)
        team.apply(cluster.table("clone", f"{team.name}.clone"))
        team.apply(cluster.run("r", tasks=[{"expireSnapshots": NO_RETENTION}]))
        team.wait_for_condition("lwrun/r", "Succeeded", "Unknown", "SurveyPending")
    finally:
        release.set()

    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    assert ids(clone) == [1]


def test_deletion_waits_for_a_table_that_is_applied_before_its_catalog(team, site):
    own = site.add()
    clone = create_clone(site, own, "clone")
    own.overwrite(pyarrow.table({"id": [2]}, schema=SCHEMA))
    site.connect(ownershipCheck={"include": [f"{team.name}.t"]})
    team.apply(resource("Table", "clone", {"catalogRef": {"name": "other"}, "identifier": f"{team.name}.clone"}))
    team.apply(cluster.run("r", tasks=[{"expireSnapshots": NO_RETENTION}]))
    message = team.wait_for_condition("lwrun/r", "Succeeded", "Unknown", "OwnershipUnknown")
    assert "Catalog other does not exist" in message

    keys = {"propertiesFrom": [{"secretRef": {"name": "keys"}}]}
    team.apply(resource("Catalog", "other", site.spec | keys | {"ownershipCheck": {"exclude": ["*"]}}))
    team.wait_for_condition("lwrun/r", "Succeeded", "True", "Completed")
    assert ids(clone) == [1]

    # The Catalog that a Table leaves is surveyed at once, and not only after its interval.
    team.apply(cluster.table("clone", f"{team.name}.clone"))
    team.apply(cluster.run("later", tasks=[{"expireSnapshots": NO_RETENTION}]))
    team.wait_for_condition("lwrun/later", "Succeeded", "True", "Completed")
