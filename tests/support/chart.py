"""The chart as `helm template` renders it."""

import json

import yaml

from support.cluster import CHART, HOME, call


def template(values, chart=CHART, check=True):
    return call("helm", "template", "lakewarden", chart, "-n", HOME, "-f", "-", stdin=json.dumps(values), check=check)


def render(chart=CHART, **values):
    """Each object, by `Kind/name`."""
    found = yaml.load_all(template(values | {"crds": {"enabled": False}}, chart), yaml.CSafeLoader)
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in found if each}


def rules(watch="", **settings):
    """What a Prometheus rule file holds."""
    objects = render(watchNamespace=watch, metrics={"prometheusRule": {"enabled": True, **settings}})
    return objects["PrometheusRule/lakewarden"]["spec"]
