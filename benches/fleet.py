"""fleet.py [TABLES [NAMESPACES]]: measures the operator's time, memory and API writes on the test cluster.

    hack/image.sh release && hack/cluster.sh with python benches/fleet.py 2000

There are 40 namespaces by default. Each has a nightly policy, and a Catalog that discovers small generated tables on
the node's disk. The unchanged tables are then surveyed again, and the access times of their files show what that survey
read. With up to 2,000 tables, a full round is timed, and then a round in which only 20 tables have changed. Each table
then gets three copies of a finished run.
"""

import base64
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generated import Record, write_small_table

ROOT = Path(__file__).parents[1]
NAMESPACES = [f"fleet-{number:02}" for number in range(int(sys.argv[2]) if sys.argv[2:] else 40)]
CHANGED_TABLES = 20
MAX_TABLES_IN_ROUND = 2000
IDLE_SECONDS = 60
HISTORY = 3
TASKS: list[Record] = [{"expireSnapshots": {"retainLast": 10}}, {"deleteOrphanFiles": {}}]


def call(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def send(verb: list[str], items: list[Record]) -> None:
    call("kubectl", *verb, "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))


def get(kind: str, namespace: str) -> list[Record]:
    return list(json.loads(call("kubectl", "get", kind, "-n", namespace, "-o", "json"))["items"])


def total(page: str, pattern: str) -> float:
    return sum(float(line.rsplit(" ", 1)[1]) for line in page.splitlines() if re.match(pattern, line))


def operator(pattern: str) -> float:
    """Returns the sum of the operator's metrics that match the pattern, or 0 while the operator is not running."""
    proxy = "/api/v1/namespaces/lakewarden/services/lakewarden-metrics:metrics/proxy/metrics"
    page = subprocess.run(["kubectl", "get", "--raw", proxy], capture_output=True, text=True).stdout
    return total(page, f"lakewarden_{pattern}")


def writes() -> float:
    """Returns the number of API writes by any client to the kinds that the operator writes, except for Leases."""
    kinds = "(catalogs|tables|maintenancepolicies|maintenanceruns|tableclaimsets|jobs|pods|configmaps|events)"
    pattern = f'apiserver_request_total.*resource="{kinds}".*verb="(POST|PUT|PATCH|APPLY|DELETE)"'
    return total(call("kubectl", "get", "--raw", "/metrics"), pattern)


def cost() -> tuple[int, float]:
    """Returns the operator's peak memory in MiB, and its CPU time in seconds."""
    process = Path("/proc", call("pgrep", "-n", "-f", "^/lakewarden operator").strip())
    peak = int((process / "status").read_text().split("VmHWM:")[1].split()[0])
    return peak >> 10, sum(map(int, (process / "stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def timed(what: str, is_done: Callable[[], bool]) -> float:
    started = time.monotonic()
    while not is_done():
        time.sleep(1)
    seconds = time.monotonic() - started
    peak, cpu = cost()
    print(f"  {what}: {seconds:.0f} s; the operator has used {cpu:.1f} CPU s and at most {peak} MiB", flush=True)
    return seconds


class SurveySizes:
    """Tracks the largest survey log and the largest work order, by sampling them."""

    def __init__(self) -> None:
        self.log_bytes = 0
        self.order_bytes = 0

    def sample(self) -> None:
        find = ["find", "/var/log/pods", "-path", "*-survey-*", "-type", "f", "-printf", "%s\n"]
        found = subprocess.run([ROOT / "hack/cluster.sh", "enter", *find], capture_output=True, text=True)
        self.log_bytes = max([self.log_bytes, *map(int, found.stdout.split())])
        orders = call("kubectl", "get", "configmaps", "-A", "-l", "lakewarden.io/catalog", "-o", "json")
        for order in json.loads(orders)["items"]:
            sizes = [len(text) for text in order.get("data", {}).values()]
            sizes += [len(base64.b64decode(text)) for text in order.get("binaryData", {}).values()]
            self.order_bytes = max(self.order_bytes, sum(sizes))

    def show(self) -> None:
        print(
            f"    largest log: {self.log_bytes >> 10} KiB; largest work order: {self.order_bytes >> 10} KiB", flush=True
        )


def finished_surveys() -> set[str]:
    """Returns the Job name of each Catalog's last survey, if that survey left every table with a claim."""
    catalogs = json.loads(call("kubectl", "get", "lwcatalog", "-A", "-o", "json"))["items"]
    names = set()
    for status in (catalog["status"] for catalog in catalogs):
        conditions = {condition["type"]: condition["status"] for condition in status.get("conditions", [])}
        if conditions.get("OwnershipChecked") == "True":
            assert status["ownership"]["unreadableTableCount"] == 0, status["ownership"]
            names.add(status["lastSurvey"]["jobName"])
    return names


def time_surveys(what: str, earlier: set[str], is_ready: Callable[[], bool]) -> None:
    """Waits until each Catalog has finished a survey that is not among `earlier`."""
    sizes = SurveySizes()

    def is_done() -> bool:
        sizes.sample()
        return len(finished_surveys() - earlier) == len(NAMESPACES) and is_ready()

    timed(what, is_done)
    sizes.show()


def survey_unchanged(lake: Path) -> None:
    files = list(lake.glob("*/*/*/metadata/*"))
    for file in files:
        os.utime(file, ns=(0, file.stat().st_mtime_ns))
    earlier = finished_surveys()
    call("kubectl", "annotate", "lwcatalog", "--all", "--all-namespaces", "lakewarden.io/requestedAt=now")
    time_surveys("surveyed again, unchanged", earlier, lambda: True)
    read = Counter(file.suffix for file in files if file.stat().st_atime > 0)
    print(f"    it read {read['.json']} metadata files, and {read['.avro']} manifests or manifest lists", flush=True)


def resource(kind: str, namespace: str, name: str, spec: Record) -> Record:
    metadata = {"name": name, "namespace": namespace}
    return {"apiVersion": "lakewarden.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}


def table_root(lake: Path, number: int) -> Path:
    return lake / NAMESPACES[number % len(NAMESPACES)] / f"sales/table_{number}"


def team(namespace: str, warehouse: Path) -> list[Record]:
    worker = {
        "volumes": [{"name": "lake", "hostPath": {"path": str(warehouse)}}],
        "volumeMounts": [{"name": "lake", "mountPath": str(warehouse)}],
        "resources": {"requests": {"cpu": "10m"}},
    }
    catalog = {"filesystem": {"warehouse": str(warehouse)}, "discovery": {"labels": {"tier": "gold"}}, "worker": worker}
    schedule = f"0 {(time.gmtime().tm_hour + 12) % 24} * * *"
    policy = {"tableSelector": {"matchLabels": {"tier": "gold"}}, "schedule": schedule, "tasks": TASKS}
    policy["runWhen"] = "Needed"
    return [resource("Catalog", namespace, "lake", catalog), resource("MaintenancePolicy", namespace, "p", policy)]


def scale(replicas: int) -> None:
    call("kubectl", "-n", "lakewarden", "scale", "deployment/lakewarden", f"--replicas={replicas}")
    while len(get("pods", "lakewarden")) != replicas:
        time.sleep(0.5)


def start_and_idle(count: int) -> None:
    scale(1)
    timed("a new operator has reconciled every Table", lambda: operator('reconciles_total{kind="Table"') >= count)
    settled = -1.0
    while settled != (settled := writes()):
        time.sleep(5)
    time.sleep(IDLE_SECONDS)
    print(f"  idle for {IDLE_SECONDS} s: {writes() - settled:.0f} writes, {cost()[0]} MiB at most", flush=True)


def time_round(what: str, expected_runs: int) -> float:
    """Requests a round of every policy, and waits until all have ended."""
    before = operator("runs_total")
    call("kubectl", "annotate", "--overwrite", "lwpolicy", "--all", "-A", f"lakewarden.io/requestedAt={what}")

    def has_ended() -> bool:
        if operator("runs_total") < before + expected_runs:
            return False
        policies = json.loads(call("kubectl", "get", "lwpolicy", "-A", "-o", "json"))["items"]
        statuses = [policy["status"] for policy in policies]
        is_open = any("round" in status or status["activeRuns"] for status in statuses)
        return not is_open and all(status.get("lastHandledRequestedAt") == what for status in statuses)

    seconds = timed(what, has_ended)
    assert operator("runs_total") == before + expected_runs and operator('runs_total.*result="failed"') == 0
    return seconds


def time_rounds(count: int, lake: Path) -> None:
    full = time_round(f"a full round of {count} runs", count)
    for number in range(CHANGED_TABLES):
        metadata = table_root(lake, number) / "metadata"
        (current,) = metadata.glob("*.metadata.json")
        changed = json.loads(current.read_text()) | {"properties": {"changed": "true"}}
        (metadata / "v2.metadata.json").write_text(json.dumps(changed))
    needed = time_round(f"a round after {CHANGED_TABLES} tables have changed", CHANGED_TABLES)
    print(f"    that is {full / needed:.1f} times as fast", flush=True)
    time_round("a round after no table has changed", 0)


def finish_one_run() -> Record:
    """Runs the first namespace's policy until one run has been recorded, and returns that run."""
    namespace = NAMESPACES[0]

    def recorded() -> list[Record]:
        return [run for run in get("lwrun", namespace) if run.get("status", {}).get("recorded")]

    def suspend(value: bool) -> None:
        call(
            "kubectl",
            "-n",
            namespace,
            "patch",
            "lwpolicy/p",
            "--type=merge",
            "-p",
            json.dumps({"spec": {"suspend": value}}),
        )

    if not recorded():
        call("kubectl", "-n", namespace, "annotate", "lwpolicy/p", "lakewarden.io/requestedAt=now")
        timed("one run", lambda: bool(recorded()))
        suspend(True)
        timed("the round has stopped", lambda: operator("runs_active") == 0)
        suspend(False)
    return recorded()[0]


def add_history(namespace: str, model: Record) -> None:
    owner = model["metadata"]["ownerReferences"][0] | {"uid": get("lwpolicy", namespace)[0]["metadata"]["uid"]}
    runs = []
    for table in (table["metadata"]["name"] for table in get("lwtable", namespace)):
        for night in range(HISTORY):
            spec = model["spec"] | {"tableRef": {"name": table}}
            runs.append(resource("MaintenanceRun", namespace, f"p-{table}-{night}", spec) | {"status": model["status"]})
            runs[-1]["metadata"] |= {"ownerReferences": [owner], "labels": model["metadata"]["labels"]}
    send(["create", "--validate=false"], runs)


def add_all_history(model: Record) -> None:
    """Turns off the status subresource meanwhile, so that one request stores a run together with its status."""

    def set_subresources(value: Record) -> None:
        patch = [{"op": "replace", "path": "/spec/versions/0/subresources", "value": value}]
        call("kubectl", "patch", "crd/maintenanceruns.lakewarden.io", "--type=json", "-p", json.dumps(patch))
        time.sleep(5)

    set_subresources({})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda namespace: add_history(namespace, model), NAMESPACES))
    set_subresources({"status": {}})
    assert all(run["status"]["recorded"] for run in get("lwrun", NAMESPACES[-1]))


def measure(count: int, lake: Path) -> None:
    for number in range(count):
        write_small_table(table_root(lake, number))
    call("chmod", "-R", "a+rwX", lake)
    repository, tag = os.environ["LAKEWARDEN_IMAGE"].split(":")
    image = f"--set=image.repository={repository},image.tag={tag},image.pullPolicy=Never"
    call(
        "helm",
        "install",
        "--wait",
        "--create-namespace",
        "-n",
        "lakewarden",
        "lakewarden",
        ROOT / "charts/lakewarden",
        image,
    )
    send(["create"], [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}} for name in NAMESPACES])
    print(f"{count} tables", flush=True)
    send(["create"], [each for name in NAMESPACES for each in team(name, lake / name)])
    ready = 'tables{.*ready="True"'
    time_surveys("discovered and ready", set(), lambda: operator(ready) == count == operator("policy_tables"))
    assert operator("data_files") == count * 10, "Every Table should have its health."
    survey_unchanged(lake)
    if count <= MAX_TABLES_IN_ROUND:
        time_rounds(count, lake)
    model = finish_one_run()
    scale(0)
    add_all_history(model)
    print(f"  added {count * HISTORY} finished runs", flush=True)
    start_and_idle(count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(int(sys.argv[1]) if sys.argv[1:] else 2000, Path(folder))
