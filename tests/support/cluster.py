"""Runs kubectl and helm against the cluster that hack/cluster.sh starts."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from support.product import condition, resource, secret
from support.servers import ROOT, eventually

CHART = ROOT / "charts/lakewarden"
OPERATOR_NAMESPACE = "lakewarden"


def call(*command, stdin=None, check=True):
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, text=True, timeout=300)
    if check and done.returncode:
        raise RuntimeError(f"{command}: {done.stderr}")
    return done.stdout if check else done


def install(*values, release="lakewarden", namespace=OPERATOR_NAMESPACE, chart=CHART, check=True):
    repository, tag = os.environ["LAKEWARDEN_IMAGE"].split(":")
    values = [f"image.repository={repository}", f"image.tag={tag}", "image.pullPolicy=Never", *values]
    settings = [f"--set={value}" for value in values]
    return call("helm", "upgrade", "--install", "--wait", "-n", namespace, release, chart, *settings, check=check)


def kill_operator():
    """Sends SIGKILL to the operator. The kubelet then restarts its container."""
    call(ROOT / "hack/cluster.sh", "enter", "pkill", "-KILL", "-f", "^/lakewarden operator")


def signal_operator(pod, signal):
    for pid in call("pgrep", "-f", "^/lakewarden operator").split():
        if f"POD_NAME={pod}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes():
            call("kill", f"-{signal}", pid)


def signal_worker(signal):
    """Sends the signal to the running workers, and returns whether there were any."""
    command = ROOT / "hack/cluster.sh", "enter", "pkill", f"-{signal}", "-f", "^/lakewarden worker"
    return call(*command, check=False).returncode == 0


def kill_worker():
    assert signal_worker("KILL")


def on_node(*command, **options):
    """Runs a command in all of the node's namespaces."""
    return call(ROOT / "hack/cluster.sh", "enter", *command, **options)


def container_of(pod):
    return pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")


def process_of(pod):
    """Returns the id that the process of a running pod has on the node."""
    tasks = map(str.split, on_node("ctr", "-n", "k8s.io", "tasks", "list").splitlines())
    return next(pid for container, pid, _ in tasks if container == container_of(pod))


def kill_container(pod):
    """Sends SIGKILL to the process of one pod, and leaves the pod's resource as it is."""
    on_node("ctr", "-n", "k8s.io", "tasks", "kill", "--signal=SIGKILL", container_of(pod))


class Namespace:
    def __init__(self, name):
        self.name = name

    def create(self, security="restricted"):
        labels = {"pod-security.kubernetes.io/enforce": security}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels}})
        eventually(lambda: self.all("serviceaccounts"))
        return self

    def kubectl(self, *arguments, **options):
        return call("kubectl", "-n", self.name, *arguments, **options)

    def apply(self, *documents, **options):
        return self.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(documents), **options)

    def patch(self, name, **spec):
        self.kubectl("patch", name, "--type=merge", "-p", json.dumps({"spec": spec}))

    def get(self, name):
        return json.loads(self.kubectl("get", name, "-o", "json"))

    def all(self, kind, labels=""):
        return json.loads(self.kubectl("get", kind, "-l", labels, "-o", "json"))["items"]

    def wait_for_condition(self, name, kind, status, reason, timeout=90):
        """Waits until a condition has this status and reason for the current generation, and returns its message."""

        def check():
            current = self.get(name)
            actual = condition(current, kind)
            wanted = (status, reason, current["metadata"]["generation"])
            assert (actual.get("status"), actual.get("reason"), actual.get("observedGeneration")) == wanted, actual
            return actual

        return eventually(check, timeout)["message"]

    def wait_for_finished_runs(self, count, timeout=90):
        """Waits until the namespace has exactly `count` runs and all have finished, and returns them."""

        def check():
            runs = self.all("maintenanceruns")
            assert len(runs) == count and all("completionTime" in run["status"] for run in runs), runs
            return runs

        return eventually(check, timeout)

    def events(self, name):
        return [
            (event["type"], event["reason"]) for event in self.all("events") if event["involvedObject"]["name"] == name
        ]

    def metrics(self, pod):
        page = self.kubectl("get", "--raw", f"/api/v1/namespaces/{self.name}/pods/{pod}:8080/proxy/metrics")
        return [line for line in page.splitlines() if not line.startswith("#")]

    def request(self, name, token):
        """Requests a round from a policy, or a survey from a Catalog."""
        self.kubectl("annotate", "--overwrite", name, f"lakewarden.io/requestedAt={token}")


def catalog(spec):
    return resource("Catalog", "lake", spec | {"propertiesFrom": [{"secretRef": {"name": "keys"}}]})


def table(name, identifier, **metadata):
    return resource("Table", name, {"catalogRef": {"name": "lake"}, "identifier": identifier}, **metadata)


def run(name, table="t", **spec):
    return resource("MaintenanceRun", name, {"tableRef": {"name": table}, "tasks": [{"deleteOrphanFiles": {}}], **spec})


def policy(name="p", **spec):
    return resource("MaintenancePolicy", name, {"tableSelector": {}, "tasks": [{"deleteOrphanFiles": {}}], **spec})


def keys(s3, **changes):
    return secret("keys", s3.keys | {"credential": "operator:client-secret"} | changes)


def read_downward_api_file(pod, volume, name):
    """Reads a file of a pod's downward API volume from the node, because the worker's image has no shell."""
    folder = f"{os.environ['LAKEWARDEN_CACHE']}/cluster/kubelet/pods/{pod['metadata']['uid']}/volumes"
    return call(ROOT / "hack/cluster.sh", "enter", "cat", f"{folder}/kubernetes.io~downward-api/{volume}/{name}")
