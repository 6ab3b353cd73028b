"""Runs a real Prometheus with the chart's ServiceMonitor settings and rules, and evaluates the dashboard's queries."""

import json
import math
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from support import chart, servers
from support.cluster import CHART, OPERATOR_NAMESPACE

DASHBOARD = json.loads((CHART / "dashboards/lakewarden.json").read_text())


class Prometheus:
    def __init__(self, port):
        self.url = f"http://{servers.HOST}:{port}/api/v1"

    def get(self, path, **parameters):
        try:
            with build_opener(ProxyHandler({})).open(f"{self.url}/{path}?{urlencode(parameters)}") as answer:
                return json.load(answer)["data"]
        except HTTPError as refusal:
            raise AssertionError(f"{parameters}: {refusal.read()}") from refusal

    def values(self, query):
        return [float(series["value"][1]) for series in self.get("query", query=query)["result"]]

    def dashboard(self, namespace):
        """Returns the values that Grafana would show, keyed by panel title, with one list for each query."""

        def numbers(target):
            query = target["expr"].replace("$namespace", namespace).replace("$__rate_interval", "5m")
            return [value for value in self.values(query) if not math.isnan(value)]

        return {panel["title"]: list(map(numbers, panel.get("targets", []))) for panel in DASHBOARD["panels"]}

    def firing(self, namespace):
        (group,) = self.get("rules")["groups"]
        assert {rule["health"] for rule in group["rules"]} == {"ok"}, group
        alerts = [alert for rule in group["rules"] for alert in rule["alerts"] if alert["state"] == "firing"]
        return {alert["labels"]["alertname"] for alert in alerts if alert["labels"]["namespace"] == namespace}


@contextmanager
def prometheus(folder, addresses):
    """Starts Prometheus with alerts that fire immediately. Targets are labelled as by the Prometheus operator."""
    monitor = chart.render(metrics={"serviceMonitor": {"enabled": True}})["ServiceMonitor/lakewarden"]
    (endpoint,) = monitor["spec"]["endpoints"]
    alerts = yaml.safe_load((CHART / "alerts.yaml").read_text())
    (folder / "rules.json").write_text(json.dumps(chart.rules(alerts={name: {"for": "0s"} for name in alerts})))
    scrape = {
        "job_name": "lakewarden-metrics",
        "metrics_path": endpoint["path"],
        "honor_labels": endpoint["honorLabels"],
        "static_configs": [{"targets": addresses, "labels": {"namespace": OPERATOR_NAMESPACE}}],
    }
    intervals = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config = folder / "prometheus.json"
    config.write_text(json.dumps({"global": intervals, "rule_files": ["rules.json"], "scrape_configs": [scrape]}))
    port = servers.free_port()
    flags = (
        f"--config.file={config}",
        f"--storage.tsdb.path={folder}/data",
        f"--web.listen-address={servers.HOST}:{port}",
    )
    with servers.serving(["prometheus", *flags], port, folder):
        yield Prometheus(port)
