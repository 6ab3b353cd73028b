"""Checks the files in gitops/ with the real lua, kustomize and helm."""

import json
import os

import pytest
import yaml

from support import argocd, chart
from support.cluster import call
from support.product import lakewarden, resource
from support.servers import ROOT

GITOPS = ROOT / "gitops"
CHECK = argocd.HEALTH / "resource_customizations/lakewarden.io/_"
CASES = {case["inputPath"]: case for case in yaml.safe_load((CHECK / "health_test.yaml").read_text())["tests"]}


def read(path):
    return list(yaml.safe_load_all((GITOPS / path).read_text()))


def validate(manifests):
    done = lakewarden("validate", "-f", "-", stdin=manifests)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", sorted(os.listdir(CHECK / "testdata")))
def test_the_health_check_returns_the_expected_status(name):
    (found,) = read(CHECK / "testdata" / name)
    assert argocd.health(found) == CASES[f"testdata/{name}"]["healthStatus"]


def test_a_resource_without_a_status_is_progressing():
    assert argocd.health({"kind": "Table", "metadata": {"generation": 1}})["status"] == "Progressing"


def test_the_patch_holds_the_script_for_every_kind():
    assert yaml.safe_load(call("kustomize", "build", argocd.HEALTH)) == argocd.PATCH, "see its kustomization.yaml"
    with_status = [crd for crd in (ROOT / "crds").iterdir() if "conditions:" in crd.read_text()]
    assert len(argocd.PATCH["data"]) == len(with_status) == 5


@pytest.mark.parametrize("team", sorted(os.listdir(GITOPS / "kustomize/teams")))
def test_a_team_builds_to_valid_manifests_in_its_namespace(team):
    built = call("kustomize", "build", GITOPS / "kustomize/teams" / team)
    assert "1 Catalog" in validate(built)
    assert {found["metadata"]["namespace"] for found in yaml.safe_load_all(built)} == {team}


def test_references_follow_a_name_prefix_and_a_generated_name(tmp_path):
    worker = {
        "serviceAccountName": "own",
        "env": [
            {"name": kind, "valueFrom": {f"{kind}KeyRef": {"name": "own", "key": "k"}}}
            for kind in ("secret", "configMap")
        ],
        "volumes": [
            {"name": "a", "secret": {"secretName": "own"}},
            {"name": "b", "configMap": {"name": "own"}},
            {"name": "c", "persistentVolumeClaim": {"claimName": "own"}},
        ],
    }
    reference = {"name": "own"}
    copy = {"copyTable": {"prefixes": [{"source": "/a", "target": "/b"}], "targetCatalogRef": reference}}
    specs = {
        "Catalog": {
            "filesystem": {"warehouse": "/a"},
            "propertiesFrom": [{"secretRef": reference}],
            "caBundleRef": reference | {"key": "k"},
            "worker": worker,
        },
        "Table": {"catalogRef": reference, "identifier": "a.b"},
        "MaintenancePolicy": {"tableSelector": {}, "tasks": [copy]},
        "MaintenanceRun": {"tableRef": reference, "tasks": [copy]},
    }
    items = [resource(kind, "own", spec) for kind, spec in specs.items()]
    items += [
        {"apiVersion": "v1", "kind": kind, "metadata": reference}
        for kind in ("ServiceAccount", "PersistentVolumeClaim")
    ]
    (tmp_path / "all.yaml").write_text("\n---\n".join(map(json.dumps, items)))
    generated = [reference | {"literals": ["k=v"]}]
    kustomization = {
        "namePrefix": "team-",
        "resources": ["all.yaml"],
        "secretGenerator": generated,
        "configMapGenerator": generated,
        "components": [os.path.relpath(GITOPS / "kustomize/references", tmp_path)],
    }
    (tmp_path / "kustomization.yaml").write_text(json.dumps(kustomization))
    built = call("kustomize", "build", tmp_path)
    assert ": own" not in built and built.count(": team-own") == json.dumps(items).count('"own"') + 2


def test_the_argo_cd_and_flux_manifests_use_existing_folders_and_valid_chart_values():
    (application,) = read("argocd/operator.yaml")
    (applications,) = read("argocd/teams.yaml")
    _, release = read("flux/operator.yaml")
    (team,) = read("flux/teams.yaml")
    source = application["spec"]["source"]
    for path, values in [
        (source["path"], source["helm"]["valuesObject"]),
        (release["spec"]["chart"]["spec"]["chart"], release["spec"]["values"]),
    ]:
        assert chart.render(ROOT / path, **values)["Deployment/lakewarden"]["spec"]["replicas"] == 2
    (folders,) = applications["spec"]["generators"][0]["git"]["directories"]
    assert ROOT / team["spec"]["path"] in ROOT.glob(folders["path"])
