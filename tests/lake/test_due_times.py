"""A run reports when its tasks have work again on a table that does not change."""

import time
from datetime import datetime

import pytest

from support import product
from support.tables import local, put_file

HOUR = 3600
DAY = 86_400


def seconds_until_due(outcome):
    return datetime.fromisoformat(outcome.result["nextDueTime"]).timestamp() - time.time()


def about(seconds):
    return pytest.approx(seconds, abs=120)


def test_expiry_is_due_when_the_next_snapshot_reaches_its_age(lake):
    lake.create(commits=3)
    assert seconds_until_due(lake.expire({"olderThan": "2d"})) == about(2 * DAY)


def test_expiry_is_due_after_thirty_days_if_no_snapshot_will_expire(lake):
    lake.create(commits=3)
    assert seconds_until_due(lake.expire({"olderThan": "2d", "retainLast": 3})) == about(30 * DAY)


def test_a_scan_is_due_when_a_recent_orphan_reaches_its_age(lake):
    data = local(lake.create().location()) / "data"
    assert seconds_until_due(lake.clean()) == about(30 * DAY)
    put_file(data / "young.parquet", modified=time.time() - DAY)
    assert seconds_until_due(lake.clean({"olderThan": "3d"})) == about(2 * DAY)


def test_a_scan_is_due_when_its_trash_can_be_emptied(lake):
    put_file(local(lake.create().location()) / "data/orphan.parquet")
    task = {"trash": {"keepFor": "5h"}}
    assert seconds_until_due(lake.clean(task)) == about(5 * HOUR)
    assert seconds_until_due(lake.clean(task)) == about(5 * HOUR)


def test_a_vacuum_is_due_when_a_removed_file_leaves_the_retention(delta):
    delta.write(1).write(2, mode="overwrite")
    assert seconds_until_due(product.run_task(delta.spec, delta.root, format="Delta")) == about(7 * DAY)


@pytest.mark.parametrize("rewrites_all", [False, True])
def test_a_compaction_with_a_budget_is_due_at_once_unless_it_would_only_start_again(lake, rewrites_all):
    lake.create(commits=6)
    outcome = lake.clean({"maxBytes": "1Gi", "rewriteAll": rewrites_all}, kind="rewriteDataFiles")
    assert outcome.result["rewrittenFiles"] == 6
    assert seconds_until_due(outcome) == about(30 * DAY if rewrites_all else 0)
