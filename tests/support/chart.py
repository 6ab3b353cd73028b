"""Renders the Helm chart with `helm template`."""

import json

import yaml

from support.cluster import CHART, OPERATOR_NAMESPACE, call


def template(values, chart=CHART, check=True):
    return call(
        "helm",
        "template",
        "lakewarden",
        chart,
        "-n",
        OPERATOR_NAMESPACE,
        "-f",
        "-",
        stdin=json.dumps(values),
        check=check,
    )


def render(chart=CHART, **values):
    """Returns the rendered resources, keyed by `Kind/name`."""
    found = yaml.load_all(template(values | {"crds": {"enabled": False}}, chart), yaml.CSafeLoader)
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in found if each}


def rules(watch="", **settings):
    """Returns the chart's alerts in the form of a Prometheus rule file."""
    objects = render(watchNamespace=watch, metrics={"prometheusRule": {"enabled": True, **settings}})
    return objects["PrometheusRule/lakewarden"]["spec"]
