"""The ConfigMap lakewarden-pause stops all deletion."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import cluster, copies
from support.servers import eventually

ORPHANS = 3000


@pytest.fixture
def pause(operator):
    yield lambda: operator.kubectl("create", "configmap", "lakewarden-pause")
    operator.kubectl("delete", "configmap", "lakewarden-pause", "--ignore-not-found")


def test_a_pause_interrupts_a_large_deletion_but_allows_restores_and_copies(operator, team, site, pause):
    root = site.add().location()
    s3 = site.s3
    site.connect()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(s3.put, (f"{root}/data/orphan-{number}" for number in range(ORPHANS))))
    before = s3.files(root)
    deletes = []
    worker_was_notified = threading.Event()

    def hold_second_delete(request):
        if request.is_delete:
            deletes.append(time.monotonic())
            worker_was_notified.wait(20 if len(deletes) > 1 else 0)

    site.proxy.intercept = hold_second_delete
    scan = {"deleteOrphanFiles": {"maxDeletePercent": 100, "maxConcurrentDeletes": 1, "trash": {"keepFor": "0s"}}}
    team.apply(cluster.run("large", tasks=[scan]))
    eventually(lambda: len(deletes) >= 2)
    (pod,) = team.all("pods", "lakewarden.io/run=large")
    paused_at = time.monotonic()
    pause()
    eventually(lambda: cluster.read_downward_api_file(pod, "lakewarden-pause", "paused"))
    notified_at = time.monotonic()
    worker_was_notified.set()
    message = team.wait_for_condition("lwrun/large", "Succeeded", "False", "DeletionPaused")
    print(
        f"The worker saw the pause after {notified_at - paused_at:.1f} s, "
        f"and the run had finished after {time.monotonic() - paused_at:.1f} s."
    )

    result = team.get("lwrun/large")["status"]["tasks"][0]["deleteOrphanFiles"]
    remaining = s3.files(root)
    assert len(deletes) == 2 and 0 < result["deletedFiles"] == len(before - remaining) < ORPHANS
    assert f"{result['deletedFiles']} of {ORPHANS + 1}" in message
    assert s3.read(result["reportLocation"]).count(b'"notAttempted"') == ORPHANS + 1 - result["deletedFiles"]
    assert ("Warning", "DeletionPaused") in team.events("large")

    site.proxy.intercept = lambda request: None
    copy = {"copyTable": {"prefixes": copies.prefix_pairs(("s3://lake/rest", "s3://lake/dr"))}}
    team.apply(cluster.run("later", tasks=[scan, {"restoreFiles": {}}, copy]))
    team.wait_for_condition("lwrun/later", "Succeeded", "False", "DeletionPaused")
    assert team.get("lwrun/later")["status"]["tasks"][2]["copyTable"]["copiedFiles"] and s3.files(root) == remaining

    operator.kubectl("delete", "configmap", "lakewarden-pause")
    team.apply(cluster.run("resumed", tasks=[scan]))
    team.wait_for_condition("lwrun/resumed", "Succeeded", "True", "Completed")
    assert len(before - s3.files(root)) == ORPHANS + 1
