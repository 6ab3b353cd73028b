"""Resources converge when Argo CD or Flux applies them, and the user roles grant the right verbs."""

import json
import time

from support import argocd, cluster
from support.servers import eventually
from support.tables import SCHEMA, append

TRACKING = {"app.kubernetes.io/instance": "lake", "kustomize.toolkit.fluxcd.io/name": "lake"}


def test_resources_applied_in_reverse_order_converge_and_a_second_sync_changes_nothing(team, site):
    for name in "a", "b":
        table = site.client.create_table((team.name, name), SCHEMA)
        append(table, 1)
        site.s3.put(f"{table.location()}/data/orphan")
    policy = cluster.policy()
    policy["metadata"]["annotations"] = {"lakewarden.io/requestedAt": "first"}
    documents = [
        cluster.run("r", "a", dryRun=True),
        policy,
        *(cluster.table(name, f"{team.name}.{name}") for name in ("b", "a")),
        cluster.catalog(site.spec),
        cluster.keys(site.s3),
    ]
    for document in documents:
        document["metadata"]["labels"] = TRACKING
    in_git = json.dumps({"apiVersion": "v1", "kind": "List", "items": documents})

    def gitops(verb, **options):
        return team.kubectl(verb, "--server-side", "--field-manager=gitops", "-f", "-", stdin=in_git, **options)

    def is_settled():
        found = team.all("lakewarden")
        assert [argocd.health(each)["status"] for each in found] == ["Healthy"] * 7, found
        return not any("round" in each["status"] for each in found)

    def generations():
        return {each["metadata"]["uid"]: each["metadata"]["generation"] for each in team.all("lakewarden")}

    gitops("apply")
    runs = team.wait_for_finished_runs(3)
    eventually(is_settled)
    assert sum(run["status"]["tasks"][0]["deleteOrphanFiles"]["deletedFiles"] for run in runs) == 2
    for label in TRACKING:
        assert [each["metadata"]["name"] for each in team.all("lwrun,jobs,pods,configmaps", label)] == ["r"]

    def shows_no_drift():
        """Asserts that `kubectl diff` is empty. Callers retry, because a status update between its reads is a diff."""
        done = gitops("diff", check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return True

    before = generations()
    assert set(before.values()) == {1}, "The operator must never write to a spec."
    eventually(shows_no_drift, 5)
    gitops("apply")
    time.sleep(2)
    assert generations() == before and len(site.scans()) == 3
    assert is_settled() and shows_no_drift()


def test_the_user_roles_grant_only_the_intended_verbs(team):
    def may(user, verb, kind, *options):
        done = team.kubectl("auth", "can-i", verb, f"{kind}.lakewarden.io", f"--as={user}", *options, check=False)
        assert done.stdout.startswith(("yes", "no")), done.stderr
        return done.stdout.startswith("yes")

    roles = "view", "lakewarden-maintain", "edit", "admin"
    for role in roles:
        team.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    eventually(lambda: may("admin", "create", "catalogs"))
    for verb, kind, allowed in [
        ("list", "catalogs", roles),
        ("create", "maintenanceruns", roles[1:]),
        ("patch", "maintenancepolicies", roles[1:]),
        ("create", "catalogs", roles[2:]),
        ("patch", "catalogs", roles[2:]),
    ]:
        assert tuple(role for role in roles if may(role, verb, kind)) == allowed, (verb, kind)
    assert not may("admin", "update", "tables", "--subresource=status")
    assert not may("admin", "list", "tables", "--all-namespaces")
