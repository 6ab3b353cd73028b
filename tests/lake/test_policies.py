"""How a policy selects tables, and which retention applies when several policies select the same table."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pyarrow
import pytest
import yaml
from deltalake import DeltaTable, write_deltalake

from support.product import condition, lakewarden, resource
from support.tables import Lake, edit_json, local, put_file

DAY = 86_400
SCAN = [{"deleteOrphanFiles": {}}]
GOLD = {"matchLabels": {"tier": "gold"}}
# Each snapshot is replaced by the next one, so the first five were replaced 40, 20, 6, 4 and 1.5 days ago.
SNAPSHOT_AGES = [50, 40, 20, 6, 4, 1.5]


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


def call(command, *documents):
    output = ["-o", "json"] if command == "run" else []
    return lakewarden(command, "-f", "-", *output, stdin=yaml.safe_dump_all(documents))


def catalog(lake, name="lake", **spec):
    return resource("Catalog", name, lake.spec | spec)


def policy(name, kind, task, **spec):
    return resource("MaintenancePolicy", name, {"tableSelector": {}, "tasks": [{kind: task}], **spec})


def expiry(name, task, **spec):
    return policy(name, "expireSnapshots", task, **spec)


def table(name, catalog="lake", **spec):
    return resource("Table", name, {"catalogRef": {"name": catalog}, **spec}, labels={"name": name})


def only(name):
    return {"matchLabels": {"name": name}}


def with_history(lake, name="t", **properties):
    created = lake.create(name, commits=len(SNAPSHOT_AGES), properties=properties)

    def backdate(metadata):
        for entries in metadata["snapshots"], metadata["snapshot-log"]:
            for entry, days in zip(entries, SNAPSHOT_AGES, strict=True):
                entry["timestamp-ms"] = int((time.time() - days * DAY) * 1000)

    edit_json(created.metadata_location, backdate)
    return created


def readable_snapshots(table):
    """Reads every remaining snapshot with PyIceberg, and returns how many there are."""
    snapshots = table.refresh().snapshots()
    rows = [len(table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()) for snapshot in snapshots]
    assert rows == list(range(1, len(SNAPSHOT_AGES) + 1))[-len(rows) :]
    return len(rows)


def messages(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return [condition(run, "Succeeded")["message"] for run in json.loads(done.stdout)["items"]]


@pytest.mark.parametrize(
    ("selection", "field"),
    [
        ({"tables": {"include": None}}, "spec.tables.include"),
        ({"tables": {"include": None, "exclude": ["x.*"]}}, "spec.tables.include"),
        ({"tables": {"include": ["db.*"], "exclude": [""]}}, "spec.tables.exclude"),
        ({"tables": {}}, "spec.tables"),
        ({"tables": {"exclude": []}}, "spec.tables"),
        ({"tables": None, "tableSelector": {}}, "spec.tables"),
        ({"tableSelector": None, "tables": {"exclude": ["x.*"]}}, "spec.tableSelector"),
        ({"tableSelector": {"matchLabels": None}}, "spec.tableSelector.matchLabels"),
        ({"tableSelector": {"matchLabels": {}}, "tables": {"include": ["db.*"]}}, "spec.tableSelector.matchLabels"),
        ({"tableSelector": {"matchExpressions": None}}, "spec.tableSelector.matchExpressions"),
        ({"tableSelector": {"matchExpressions": []}}, "spec.tableSelector.matchExpressions"),
        ({"tableSelector": {"matchExpressions": [{"key": "", "operator": "DoesNotExist"}]}}, "matchExpressions"),
        ({"tableSelector": {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": None}]}}, "NotIn"),
        ({"tableSelector": {}, "tasks": [{"deleteOrphanFiles": {"location": None}}]}, "location"),
        ({"tableSelector": {}, "tasks": [{"deleteOrphanFiles": {"location": ""}}]}, "location"),
        ({"tableSelector": {}, "tasks": None}, "tasks"),
    ],
)
def test_an_empty_selector_is_an_error_and_nothing_is_deleted(lake, selection, field):
    orphan = put_file(local(lake.create(commits=1).location()) / "data/orphan")
    done = call("run", catalog(lake, discovery={}), resource("MaintenancePolicy", "p", {"tasks": SCAN} | selection))
    assert done.returncode == 2 and field in done.stderr, done.stderr
    assert os.path.exists(orphan)


@pytest.mark.parametrize("empty", ["", "null", "[]", '[""]'])
@pytest.mark.parametrize("field", ["discovery:\n    include", "allowedLocations"])
def test_an_empty_list_in_a_catalog_is_an_error(field, empty):
    text = yaml.safe_dump(resource("Catalog", "c", {"filesystem": {"warehouse": "/w"}})) + f"  {field}: {empty}\n"
    done = lakewarden("validate", "-f", "-", stdin=text)
    assert done.returncode == 2 and f"{field.split()[-1]}: " in done.stderr, done.stderr


@pytest.mark.parametrize(
    "selection",
    [
        {"tableSelector": {}},
        {"tables": {"include": ["*"], "exclude": []}},
        {"tables": {"exclude": ["x.*"]}},
        {"tableSelector": None, "tables": {"include": ["db.*"]}},
        {"tableSelector": GOLD | {"matchExpressions": []}},
    ],
)
def test_an_explicit_selector_selects_tables(lake, selection):
    orphan = put_file(local(lake.create(commits=1).location()) / "data/orphan")
    everything = catalog(lake, discovery={"labels": {"tier": "gold"}})
    assert len(messages(call("run", everything, resource("MaintenancePolicy", "p", {"tasks": SCAN} | selection)))) == 1
    assert not os.path.exists(orphan)


@pytest.mark.parametrize(
    ("applied", "stored", "error"),
    [
        ({"tableSelector": {"matchLabels": None}}, {"tableSelector": {}}, "matchLabels"),
        ({"tableSelector": {"matchLabels": {"tier": "gold", "team": None}}}, {"tableSelector": GOLD}, "team"),
        ({"tables": {"include": None, "exclude": ["a"]}}, {"tables": {"exclude": ["a"]}}, "include"),
        ({"tableSelector": {"matchLabels": None}}, {"tableSelector": GOLD}, None),
        ({"tableSelector": {}, "schedule": None}, {"tableSelector": {}}, None),
    ],
)
def test_a_null_that_kubectl_removed_is_detected_unless_the_field_was_set_since(applied, stored, error):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"spec": applied})}
    done = call("validate", resource("MaintenancePolicy", "p", stored | {"tasks": SCAN}, annotations=annotations))
    assert done.returncode == (2 if error else 0) and (error or "") in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("kind", "task", "warns"),
    [
        ("expireSnapshots", {"olderThan": "3m"}, True),
        ("expireSnapshots", {"olderThan": "2999-01-01T00:00:00Z"}, True),
        ("expireSnapshots", {"olderThan": "1h"}, False),
        ("expireSnapshots", {"olderThan": "3m", "allowShortRetention": True}, False),
        ("deleteOrphanFiles", {"olderThan": "23h"}, True),
        ("deleteOrphanFiles", {"olderThan": "1d"}, False),
        ("deleteOrphanFiles", {"olderThan": "0s", "allowShortRetention": True}, False),
    ],
)
def test_validation_warns_of_a_retention_that_will_be_refused(kind, task, warns):
    run = resource("MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": [{kind: task}]})
    done = call("validate", policy("p", kind, task), run)
    assert done.returncode == 0
    assert done.stderr.count(f"spec.tasks[0].{kind}.olderThan") == (2 if warns else 0), done.stderr


def test_weeks_are_accepted_by_validation_and_by_the_crds():
    task = {"olderThan": "2w", "trash": {"keepFor": "1w3d"}}
    assert call("validate", policy("p", "deleteOrphanFiles", task, schedule="@every 1w", jitter="1w")).returncode == 0
    patterns = {line.split()[-1] for line in lakewarden("crds").stdout.splitlines() if "dhms" in line}
    assert patterns == {"^([0-9]+[wdhms])+$"}


def test_the_longer_retention_wins_only_on_the_table_that_both_select(lake):
    gold = with_history(lake, "gold")
    bronze = with_history(lake, "bronze")
    audit = expiry("audit", {"olderThan": "4w"}, tables={"include": ["db.gold"]})
    done = call("run", catalog(lake, discovery={}), audit, expiry("nightly", {"olderThan": "2d"}))
    of_audit, on_bronze, on_gold = messages(done)
    assert (readable_snapshots(gold), readable_snapshots(bronze)) == (5, 2)
    assert "olderThan: 4w from the policy audit" in on_gold and "policy" not in of_audit + on_bronze
    assert done.stderr.count("The policies audit and nightly both select db.gold") == 1


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


OVERRIDE = {"overrideTableRetention": True}
KEEP_30_DAYS = {"history.expire.max-snapshot-age-ms": str(30 * DAY * 1000)}
KEEP_1_DAY = {"history.expire.max-snapshot-age-ms": str(DAY * 1000)}
KEEP_4 = {"history.expire.min-snapshots-to-keep": "4"}


@pytest.mark.parametrize(
    ("running", "suspended", "properties", "expected_remaining"),
    [
        ({"olderThan": "2d"}, {"olderThan": "1d", "retainLast": 4}, {}, 4),
        ({"olderThan": "2d", "retainLast": 3}, {"olderThan": "1d", "retainLast": 2}, {}, 3),
        ({"olderThan": "2d"}, {}, {}, 3),
        ({"olderThan": "2d"}, {}, KEEP_1_DAY, 2),
        ({"olderThan": "10d"}, {}, {}, 4),
        ({}, {"olderThan": "2d"}, {}, 3),
        ({}, {"olderThan": "2d"}, KEEP_1_DAY, 2),
        ({}, {"olderThan": "10d"}, {}, 4),
        (OVERRIDE, {"olderThan": "10d"} | OVERRIDE, KEEP_30_DAYS, 5),
        ({"olderThan": "2d"} | OVERRIDE, {"olderThan": "1d"}, KEEP_30_DAYS, 5),
        ({"olderThan": "10d"} | OVERRIDE, OVERRIDE, KEEP_30_DAYS, 5),
        ({"olderThan": "2d"} | OVERRIDE, {"olderThan": "10d"} | OVERRIDE, KEEP_30_DAYS, 4),
        ({"olderThan": "1d", "retainLast": 2} | OVERRIDE, {"olderThan": "1d"} | OVERRIDE, KEEP_4, 4),
        ({"olderThan": "1d"} | OVERRIDE, {"olderThan": "1d", "retainLast": 2} | OVERRIDE, KEEP_4, 4),
        ({"olderThan": "2d"}, {"olderThan": days_ago(10)}, {}, 4),
        ({"olderThan": days_ago(2)}, {"olderThan": "10d"}, {}, 4),
    ],
)
def test_a_run_keeps_every_snapshot_that_a_suspended_policy_would_keep(
    lake, running, suspended, properties, expected_remaining
):
    history = with_history(lake, **properties)
    messages(call("run", catalog(lake, discovery={}), expiry("a", running), expiry("b", suspended, suspend=True)))
    assert readable_snapshots(history) == expected_remaining


def test_dry_run_policies_other_tasks_and_other_namespaces_do_not_extend_the_retention(lake):
    history = with_history(lake)
    elsewhere = expiry("elsewhere", {"olderThan": "90d"})
    elsewhere["metadata"]["namespace"] = "other"
    trial = expiry("trial", {"olderThan": "90d"}, dryRun=True)
    scan = policy("scan", "deleteOrphanFiles", {"olderThan": "90d"}, suspend=True)
    done = call("run", catalog(lake, discovery={}), expiry("nightly", {"olderThan": "2d"}), elsewhere, trial, scan)
    messages(done)
    assert readable_snapshots(history) == 2 and "both select" not in done.stderr


def test_a_manually_created_run_uses_its_own_retention(lake):
    history = with_history(lake)
    run = resource(
        "MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": [{"expireSnapshots": {"olderThan": "2d"}}]}
    )
    messages(call("run", catalog(lake), table("t", identifier="db.t"), run, expiry("audit", {"olderThan": "90d"})))
    assert readable_snapshots(history) == 2


def test_one_policy_does_not_allow_the_short_retention_of_another(lake):
    history = with_history(lake)
    eager = expiry("eager", {"olderThan": "0s", "allowShortRetention": True})
    done = call("run", catalog(lake, discovery={}), eager, expiry("months", {"olderThan": "3m"}, suspend=True))
    (run,) = json.loads(done.stdout)["items"]
    refusal = condition(run, "Succeeded")
    assert refusal["reason"] == "RetentionTooShort" and "the policy months" in refusal["message"]
    assert readable_snapshots(history) == 6


@pytest.mark.parametrize(
    ("catalog_name", "identifier", "expected_remaining"),
    [("lake", "db.`t`", 5), ("again", "db.t", 5), ("again", "db.u", 2)],
)
def test_the_policy_of_a_duplicate_table_extends_the_retention(lake, catalog_name, identifier, expected_remaining):
    history = with_history(lake)
    lake.create("u", commits=1)
    tables = table("first", identifier="db.t"), table("second", catalog_name, identifier=identifier)
    nightly = expiry("nightly", {"olderThan": "2d"}, tableSelector=only("first"))
    audit = expiry("audit", {"olderThan": "4w"}, tableSelector=only("second"), suspend=True)
    messages(call("run", catalog(lake), catalog(lake, "again"), *tables, nightly, audit))
    assert readable_snapshots(history) == expected_remaining


def put_orphans(folder):
    return {days: put_file(folder / f"{days}.parquet", modified=time.time() - days * DAY) for days in (2, 5, 9, 20)}


def remaining(orphans):
    return [days for days, path in orphans.items() if os.path.exists(path)]


@pytest.mark.parametrize(
    ("running", "suspended", "expected_remaining"),
    [({"olderThan": "1d"}, {}, [2]), ({}, {"olderThan": "1d"}, [2]), ({}, {"olderThan": "1w"}, [2, 5])],
)
def test_an_orphan_scan_uses_the_longest_age(lake, running, suspended, expected_remaining):
    orphans = put_orphans(local(lake.create().location()) / "data")
    policies = policy("a", "deleteOrphanFiles", running), policy("b", "deleteOrphanFiles", suspended, suspend=True)
    messages(call("run", catalog(lake, discovery={}), *policies))
    assert remaining(orphans) == expected_remaining


@pytest.mark.parametrize(
    ("running", "suspended", "expected_remaining"),
    [
        ({"olderThan": "1d", "allowShortRetention": True}, {}, [2, 5]),
        ({}, {"olderThan": "4d"}, [2, 5]),
        ({}, {"olderThan": "2w"}, [2, 5, 9]),
    ],
)
def test_a_vacuum_uses_the_longest_age_of_a_table_that_is_named_in_two_ways(
    tmp_path, running, suspended, expected_remaining
):
    root = tmp_path / "db/t"
    write_deltalake(root, pyarrow.table({"id": [1]}))
    orphans = put_orphans(root)
    warehouse = resource("Catalog", "lake", {"filesystem": {"warehouse": str(tmp_path)}})
    tables = (
        table("named", identifier="db.t", format="Delta"),
        table("placed", location=f"file://{root}/", format="Delta"),
    )
    first = policy("a", "deleteOrphanFiles", running, tableSelector=only("named"))
    second = policy("b", "deleteOrphanFiles", suspended, tableSelector=only("placed"), suspend=True)
    messages(call("run", warehouse, *tables, first, second))
    assert remaining(orphans) == expected_remaining
    assert DeltaTable(root).to_pyarrow_table()["id"].to_pylist() == [1]
