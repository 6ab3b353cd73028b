"""Checks the chart's alert rules with promtool."""

import json

import pytest
import yaml

from support import chart
from support.cluster import call
from support.servers import ROOT

CASES = ROOT / "tests/alerts"
TUNED = {
    "runbookUrl": "https://wiki.example.com/lakewarden",
    "job": "operators",
    "alerts": {
        "maintenanceStale": {"enabled": False},
        "replicaLagging": {"threshold": 0, "for": "0s", "severity": "critical", "labels": {"team": "data"}},
    },
}


@pytest.mark.parametrize("cases, settings", [("defaults.yaml", {}), ("tuned.yaml", TUNED | {"watch": "sales"})])
def test_each_alert_fires_only_in_its_expected_cases(cases, settings, tmp_path):
    (tmp_path / "rules.json").write_text(json.dumps(chart.rules(**settings)))
    (tmp_path / cases).write_text((CASES / cases).read_text())
    done = call("promtool", "test", "rules", tmp_path / cases, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_has_a_firing_case_a_silent_case_and_a_section_in_the_manual():
    tests = yaml.safe_load((CASES / "defaults.yaml").read_text())["tests"]
    cases = {(case["alertname"], "exp_alerts" in case) for test in tests for case in test["alert_rule_test"]}
    names = [rule["alert"] for rule in chart.rules()["groups"][0]["rules"]]
    assert cases == {(name, fires) for name in names for fires in (True, False)}
    assert all(f"\n### {name}\n" in (ROOT / "docs/operations/monitoring.md").read_text() for name in names)
