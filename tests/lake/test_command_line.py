"""The command line reads manifests, selects tables, reports errors and sets its exit code."""

import base64
import json
import os
import pty
import subprocess

import pytest
import yaml
from pyiceberg.table import StaticTable

from support import product
from support.product import lakewarden, resource
from support.servers import ROOT
from support.tables import local, put_file

CLEAN = {"tasks": [{"deleteOrphanFiles": {}}]}


def runs(done):
    return [
        (run["spec"]["tableRef"]["name"], product.condition(run, "Succeeded")["reason"])
        for run in json.loads(done.stdout)["items"]
    ]


@pytest.fixture
def fleet(lake, tmp_path):
    """Creates three tables, with manifests in nested folders. Tables a and b are gold, and b has gc.enabled=false."""
    folder = tmp_path / "manifests"
    put_file(folder / "catalog.json", json.dumps(resource("Catalog", "lake", lake.spec)).encode())
    put_file(folder / "README.md", b"not: [yaml")
    for name, tier, gc in ("a", "gold", "true"), ("b", "gold", "false"), ("c", "tin", "true"):
        put_file(local(lake.create(name, properties={"gc.enabled": gc}).location()) / "data/orphan")
        table = resource(
            "Table", name, {"catalogRef": {"name": "lake"}, "identifier": f"db.{name}"}, labels={"tier": tier}
        )
        put_file(folder / f"tables/{name}.yml", yaml.dump(table).encode())
    (folder / "tables/circle").symlink_to(folder)

    def run(policy, *arguments, **metadata):
        text = yaml.dump(resource("MaintenancePolicy", "p", CLEAN | policy, **metadata))
        return lakewarden("run", "-f", folder, "-f", "-", *arguments, stdin=text)

    return run


def test_a_policy_runs_once_for_each_table_that_it_selects(fleet):
    def selected(policy, *arguments, **metadata):
        return "".join(name for name, _ in runs(fleet(policy, "--dry-run", "-o", "json", *arguments, **metadata)))

    gold = {"tableSelector": {"matchLabels": {"tier": "gold"}}}
    assert selected(gold) == "ab"
    assert selected(gold | {"tables": {"exclude": ["*.b"]}}) == "a"
    assert selected({"tables": {"include": ["db.[bc]"]}}) == "bc"
    assert (
        selected({"tableSelector": {"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["gold"]}]}})
        == "c"
    )
    assert selected({"tableSelector": {}}, "--table", "c") == "c"
    assert selected(gold | {"suspend": True}) == ""
    assert selected(gold, namespace="elsewhere") == ""
    assert fleet(gold, "--table", "typo").returncode == 2


def test_a_refused_table_does_not_stop_the_others_but_sets_exit_code_1(fleet):
    done = fleet({"tableSelector": {}}, "-o", "json")
    assert (done.returncode, runs(done)) == (
        1,
        [("a", "Completed"), ("b", "GarbageCollectionDisabled"), ("c", "Completed")],
    )
    assert len(yaml.safe_load(fleet({"tableSelector": {}}, "-o", "yaml").stdout)["items"]) == 3
    lines = fleet({"tableSelector": {}}).stdout.splitlines()
    assert lines[0].split()[:3] == ["TABLE", "RESULT", "TASK"] and lines[1].split()[:4] == [
        "a",
        "Completed",
        "deleteOrphanFiles",
        "0",
    ]
    assert any("gc.enabled" in line for line in lines)


def test_the_first_failure_ends_a_run(fleet):
    tasks = [{"deleteOrphanFiles": task} for task in ({"exclude": ["*"]}, {"olderThan": "1h"}, {})]
    (run,) = json.loads(fleet({"tableSelector": {}, "tasks": tasks}, "--table", "a", "-o", "json").stdout)["items"]
    assert [task["deleteOrphanFiles"]["deletedFiles"] for task in run["status"]["tasks"]] == [0]


def test_a_manifest_with_a_bom_crlf_comments_and_a_list_is_accepted(s3_lake, s3, tmp_path):
    s3.put(f"{s3_lake.create().location()}/data/orphan")
    keys = {key: base64.b64encode(f"{value}\n".encode()).decode() for key, value in s3.keys.items()}
    text = f"""---
# only a comment
---
apiVersion: v1
kind: Namespace
metadata: {{name: default}}
---
apiVersion: v1
kind: List
items: [{json.dumps({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}, "data": keys})}]
---
apiVersion: lakewarden.io/v1alpha1
kind: Catalog
metadata: {{name: lake, namespace: default}}
spec:
  sql: {json.dumps(s3_lake.spec["sql"])}
  properties:
    s3.endpoint: {s3.endpoint}/  # with a slash
    s3.path-style-access: true
    s3.retry.num-retries: 2
  propertiesFrom: [{{secretRef: {{name: keys}}}}]
---
{product.manifests({}, "db.t").split("---", 2)[2]}
---
"""
    (tmp_path / "lake.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    done = lakewarden("run", "-f", tmp_path / "lake.yaml", "-o", "json")
    assert product.Outcome(done.returncode, done.stdout, done.stderr).result["deletedFiles"] == 1


FILESYSTEM = {"filesystem": {"warehouse": "/w"}}
TABLE = {"catalogRef": {"name": "lake"}, "identifier": "db.t"}
POLICY = CLEAN | {"tableSelector": {}}


def task(**fields):
    return resource("MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": [{"deleteOrphanFiles": fields}]})


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (task(olderthan="3d"), "deleteOrphanFiles.olderthan: unknown field"),
        (task(olderThan="3 days"), "olderThan"),
        (task(olderThan=3), "olderThan"),
        (task(location="data"), "location"),
        (task(prefixMismatchMode="None"), "prefixMismatchMode"),
        (task(maxConcurrentDeletes=0), "maxConcurrentDeletes"),
        (task(maxDeletePercent=101), "maxDeletePercent"),
        (task(exclude=["[a"]), "exclude"),
        (task() | {"dryRun": True}, "dryRun: unknown field"),
        (task() | {"kind": "Maintenancerun"}, "is unknown"),
        (task() | {"apiVersion": "lakewarden.io/v1"}, "is unknown"),
        (resource("MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": []}), "spec.tasks"),
        (resource("MaintenancePolicy", "p", POLICY | {"tasks": [{"deleteOrphanFiles": None}]}), "{}"),
        (resource("MaintenancePolicy", "p", POLICY | {"schedule": "0 0 3 * * *"}), "spec.schedule"),
        (resource("MaintenancePolicy", "p", POLICY | {"tableSelector": {"tier": "gold"}}), "tableSelector.tier"),
        (resource("MaintenancePolicy", "p", POLICY | {"tableSelector": None}), "tableSelector"),
        (resource("MaintenancePolicy", "p", CLEAN), "tableSelector"),
        (resource("MaintenancePolicy", "p", CLEAN | {"tables": {"include": []}}), "spec.tables.include"),
        (resource("Table", "t", TABLE | {"location": "/t"}), "exactly one"),
        (resource("Table", "t", TABLE | {"identifier": "db..t"}), "spec.identifier"),
        (resource("Table", "My_Table", TABLE), "metadata.name"),
        (resource("Catalog", "c", {}), "exactly one"),
        (resource("Catalog", "c", {"filesystem": {"warehouse": "hdfs://host/w"}}), "spec.filesystem.warehouse"),
        (resource("Catalog", "c", {"sql": {"uri": "mysql://me:hunter2@db/x"}}), "spec.sql.uri"),
        (resource("Catalog", "c", FILESYSTEM | {"allowedLocations": []}), "spec.allowedLocations"),
        (resource("Catalog", "c", FILESYSTEM | {"worker": {"image": "mine"}}), "spec.worker.image"),
        (product.secret("s", "hunter2"), "stringData"),
        (product.secret("s", {}) | {"data": {"token": "hunter2!"}}, "data.token"),
        ("just text", "apiVersion"),
    ],
)
def test_an_invalid_manifest_exits_with_2_and_names_its_file_and_field(tmp_path, document, words):
    file = put_file(tmp_path / "bad.yaml", yaml.dump(document).encode())
    for command in "validate", "run":
        done = lakewarden(command, "-f", file)
        assert (done.returncode, done.stdout) == (2, "")
        assert "bad.yaml" in done.stderr and words in done.stderr and "hunter2" not in done.stderr, done.stderr


BOMB = "a: &a [x, x]\n" + "".join(f"{'a' * n}: &{'a' * n} [{f'*{chr(97) * (n - 1)}, ' * 9}]\n" for n in range(2, 12))


@pytest.mark.parametrize(
    "content",
    [b"", b"a: [", b"\xff\xfea\x00", b"a: 1\na: 2", b"[" * 5000, BOMB.encode(), b"#" * (33 << 20)],
    ids=["empty", "cut", "utf-16", "duplicate", "deep", "aliases", "huge"],
)
def test_a_file_that_is_not_a_manifest_exits_with_2(tmp_path, content):
    done = lakewarden("validate", "-f", put_file(tmp_path / "bad.yaml", content))
    assert done.returncode == 2 and done.stderr.startswith("error: ")


def test_a_missing_or_duplicate_resource_is_an_error():
    text = yaml.dump(task())
    assert "Table t" in lakewarden("run", "-f", "-", stdin=text).stderr
    assert lakewarden("validate", "-f", "-", stdin=text).returncode == 0
    assert "already taken" in lakewarden("validate", "-f", "-", stdin=f"{text}---\n{text}").stderr


@pytest.mark.parametrize("example", sorted(os.listdir(ROOT / "examples")))
def test_each_example_is_valid_and_complete(example):
    done = lakewarden("validate", "-f", ROOT / "examples" / example)
    assert (done.returncode, done.stderr) == (0, "")


def test_spark_and_pyiceberg_read_the_table_that_the_demo_leaves(spark, tmp_path):
    done = lakewarden("demo", "--keep", tmp_path / "demo")
    removed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("removed")]
    assert removed == ["data/failed-job.parquet", "metadata/failed-job.avro", "metadata/crashed.metadata.json"]
    root = tmp_path / "demo/warehouse/sales/orders"
    for snapshot, item in (1, "padle"), (2, "paddle"):
        by_spark = spark.read.format("iceberg").option("versionAsOf", snapshot).load(str(root)).collect()
        by_python = StaticTable.from_metadata(f"{root}/metadata/v1.metadata.json").scan(snapshot_id=snapshot).to_arrow()
        assert [row.item for row in by_spark] == by_python["item"].to_pylist() == ["kayak", item, "tent"]
    assert lakewarden("demo", "--keep", tmp_path / "demo").returncode == 2


def test_progress_is_shown_only_on_a_terminal(s3_lake, s3, s3_proxy):
    s3.put(f"{s3_lake.create().location()}/data/orphan")
    _, release = s3_lake.use_proxy(s3_proxy).hold(lambda request: request.is_delete)
    file = put_file(s3_lake.folder / "run.yaml", product.manifests(s3_lake.spec, "db.t", secrets=s3.keys).encode())
    screen, terminal = pty.openpty()
    process = subprocess.Popen([product.BINARY, "run", "-f", file], stderr=terminal, env=os.environ | {"TERM": "xterm"})
    os.close(terminal)
    shown = b""
    while b"0/1" not in shown or b"listed 10 files" not in shown:
        shown += os.read(screen, 4096)
    release.set()
    assert process.wait() == 0
    assert lakewarden("run", "-f", file).stderr == ""


def test_the_log_names_the_run_and_the_table(delta, monkeypatch):
    monkeypatch.setenv("LAKEWARDEN_LOG", "info")
    output = delta.write(1).write(2).compact().output
    assert f"run{{run=r table={delta.root}}}:task{{task=rewriteDataFiles}}: A group was rewritten." in output
