"""Runs copyTable, verifyTable and promoteReplica on Delta tables, and checks the results with delta-rs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pyarrow
import pytest
from deltalake.exceptions import TableNotFoundError

from support import copies, product
from support.delta import NO_RETENTION, RETENTION, Delta
from support.faults import QUICK_RETRIES
from support.proxy import HANG_UP, s3_error


@pytest.fixture
def replica(delta):
    return delta.sibling("dr")


def without_hint(table):
    return {name: content for name, content in table.contents().items() if "_last_checkpoint" not in name}


def is_log_put(request):
    return request.method == "PUT" and "/dr/t/_delta_log/" in request.path


def test_a_copy_is_incremental_and_byte_for_byte_and_writes_nothing_at_the_source(delta, replica):
    delta.write(1).write(2).open().create_checkpoint()
    preview = delta.copy(replica, "--dry-run").result
    assert not os.path.exists(replica.root) and "version" not in preview
    first = delta.copy(replica)
    assert (first.result["copiedFiles"], first.result["version"], first.committed) == (5, 1, "True")
    assert preview["copiedBytes"] == first.result["copiedBytes"]
    assert delta.copy(replica).result["copiedFiles"] == 0
    delta.write(3, mode="overwrite")
    assert delta.copy(replica).result["copiedFiles"] == 2
    assert without_hint(replica) == without_hint(delta) and not os.path.exists(f"{delta.root}/_lakewarden")
    assert (
        json.loads(replica.read("_delta_log/_last_checkpoint"))["size"]
        == json.loads(delta.read("_delta_log/_last_checkpoint"))["size"]
    )
    assert [replica.ids(version) for version in range(3)] == [[1], [1, 2], [3]]


def test_the_end_version_must_be_a_number_and_cannot_roll_a_replica_back(delta, replica):
    delta.write(1).write(2).write(3)
    for wrong in "3", "-1", "v1.metadata.json":
        assert "from 0 to 2" in delta.refuses_to_copy("InvalidSpec", replica, endVersion=wrong)
    assert delta.copy(replica, endVersion="1").result["version"] == 1 and replica.ids() == [1, 2]
    assert "cannot go back" in delta.refuses_to_copy("InvalidSpec", replica, endVersion="0")


@pytest.mark.parametrize("is_vacuumed", [False, True])
def test_the_replica_is_readable_after_each_write_to_its_log(s3_delta, s3_proxy, is_vacuumed):
    replica = s3_delta.sibling("dr")
    seen = []

    def read_replica(request):
        if is_log_put(request):
            answer = s3_proxy.forward(request)
            try:
                seen.append(replica.ids())
            except Exception as error:
                seen.append(error)
            return answer

    s3_delta.use_proxy(s3_proxy).intercept = read_replica
    for ids in (0, 1, 2), (3, 4, 5):
        for id in ids:
            s3_delta.write(id, mode="overwrite")
        if is_vacuumed:
            s3_delta.vacuum(NO_RETENTION)
        s3_delta.copy(replica)
    assert seen == ([[2]] * 5 + [[5]] * 5 if is_vacuumed else [[id] for id in range(6)])
    assert replica.versions() == s3_delta.versions()


def test_a_checkpoint_replaces_the_commits_of_a_long_or_cleaned_log(delta, replica):
    delta.write(1, columns={"k": pyarrow.array([None], pyarrow.string())}, partition_by=["k"])
    for number in range(150):
        delta.commit({"txn": {"appId": "stream", "version": number}})
    assert delta.copy(replica).result["copiedFiles"] == 153
    assert len(list(Path(replica.root).glob("_lakewarden/commits/*/*.json"))) == 1
    assert replica.ids(0) == [1]
    replica.clean_log()
    assert replica.open().transaction_version("stream") == 149
    assert replica.rows() == [{"id": 1, "k": None}]

    for id in 2, 3:
        delta.write(id, columns={"k": ["a"]})
    delta.open().create_checkpoint()
    delta.clean_log()
    assert delta.copy(replica).result["version"] == 152 and replica.ids() == [1, 2, 3]


def test_absolute_paths_are_mapped_in_commits_compacted_logs_checksums_and_checkpoints(tmp_path):
    delta = Delta(tmp_path / "source/t")
    replica = Delta(tmp_path / "dr/t")
    options = {"partition_by": ["k"], "configuration": {"delta.enableChangeDataFeed": "true"}}
    delta.write(1, 2, columns={"k": ["a b", "a b"]}, **options).open().delete("id = 1")
    delta.make_absolute()
    delta.open().create_checkpoint()
    (add,) = delta.live_files().values()
    delta.put_file(
        f"_delta_log/{1:020}.crc",
        json.dumps({"numFiles": 1, "tableSizeBytes": add["size"], "allFiles": [add]}).encode(),
    )
    delta.put_file(
        f"_delta_log/{0:020}.{1:020}.compacted.json",
        b"".join(delta.read(f"_delta_log/{n:020}.json").strip() + b"\n" for n in (0, 1)),
    )
    delta.copy(replica)
    assert replica.files() == delta.files()
    shutil.rmtree(delta.root)
    assert not any(delta.parent.encode() in content for content in replica.contents().values())
    assert (replica.ids(0), replica.ids()) == ([1, 2], [2])
    assert replica.succeeds("verifyTable").result["checkedFiles"] == 1 and replica.succeeds("promoteReplica")
    assert len(replica.vacuum(NO_RETENTION).deleted) == 2 and replica.ids() == [2]


def test_a_path_outside_the_table_needs_a_prefix_that_never_changes(delta, replica, tmp_path):
    other = Delta(tmp_path / "other/t").write(7)
    other.make_absolute()
    delta.write(1).commit({"add": other.latest("add")})
    assert other.root in delta.refuses_to_copy("PathOutsidePrefix", replica)

    def prefixes(target):
        return copies.prefix_pairs((delta.parent, replica.parent), (other.root, tmp_path / target))

    delta.copy(replica, prefixes=prefixes("shared"))
    delta.commit({"remove": other.latest("add")})
    delta.refuses_to_copy("InvalidPrefix", replica, prefixes=prefixes("elsewhere"))
    delta.copy(replica, prefixes=prefixes("shared"))
    shutil.rmtree(other.root)
    assert (replica.ids(1), replica.ids()) == ([1, 7], [1])
    delta.commit({"add": delta.latest("add") | {"path": "../escaped.parquet"}})
    assert "relative path" in delta.refuses_to_copy("PathOutsidePrefix", replica, prefixes=prefixes("shared"))


def test_a_target_that_someone_else_has_written_is_refused_or_replaced(delta, replica):
    delta.write(1).copy(replica)
    replica.write(99)
    delta.write(2)
    assert "no copy published" in delta.refuses_to_copy("TargetDiverged", replica)
    assert "only grows" in delta.refuses_to_copy("TargetDiverged", replica, onDiverged="Replace")
    delta.write(3).write(4).copy(replica, onDiverged="Replace")
    delta.write(5).copy(replica)
    assert (replica.ids(), replica.ids(1), replica.versions()) == ([1, 2, 3, 4, 5], [1, 99], [0, 1, 3, 4])


def test_a_target_that_is_only_one_version_behind_is_replaced_whole(delta, replica):
    delta.write(1).copy(replica)
    replica.write(99)
    delta.write(2).write(3).copy(replica, onDiverged="Replace")
    assert (replica.ids(), replica.ids(1)) == ([1, 2, 3], [1, 99])
    delta.write(4).copy(replica, prune=True)
    assert replica.ids() == [1, 2, 3, 4]


def test_an_adopted_copy_of_a_replaced_table_can_be_pruned(delta, replica):
    delta.write(1).copy(replica)
    replica.write(99)
    delta.write(2).write(3).copy(replica, onDiverged="Replace")
    adopted = delta.sibling("adopted")
    shutil.copytree(replica.root, adopted.root, ignore=shutil.ignore_patterns("_lakewarden"))
    replica.copy(adopted, adoptExistingFiles=True)
    replica.clean_log()
    replica.copy(adopted, prune=True, verifyInterval="0s")
    assert adopted.ids() == [1, 2, 3]


def test_a_replica_of_a_replaced_table_is_replaced_too_and_a_new_one_starts_at_the_replacement(delta, replica):
    chained = delta.sibling("chained")
    delta.write(1).copy(replica)
    replica.write(99).copy(chained)
    delta.write(2).write(3).copy(replica, onDiverged="Replace")
    delta.write(4).copy(replica)

    replica.copy(chained)
    assert (chained.ids(), chained.versions()) == ([1, 2, 3, 4], [0, 1, 3])
    delta.write(5).copy(replica)
    replica.copy(chained, prune=True)
    assert chained.ids() == [1, 2, 3, 4, 5]

    new = delta.sibling("new")
    replica.copy(new)
    assert (new.ids(), new.ids(2), new.versions()) == ([1, 2, 3, 4, 5], [1, 2, 3], [2, 3, 4])


def test_a_recreated_source_or_an_occupied_directory_is_refused(delta, replica, lake):
    delta.write(1).copy(replica)
    shutil.rmtree(delta.root)
    assert "another table" in delta.write(2).write(3).refuses_to_copy("TargetDiverged", replica)
    occupied = delta.sibling("iceberg")
    lake.create(location=f"file://{occupied.root}")
    assert "holds a table" in delta.refuses_to_copy("TargetDiverged", occupied)
    delta.refuses_to_copy("InvalidPrefix", Delta(f"{delta.root}/inside/t"))


def test_damage_to_a_replica_is_detected_and_repaired_and_a_damaged_source_is_not_published(delta, replica):
    delta.write(1).write(2).copy(replica)
    lost, truncated = delta.live_files()
    os.remove(f"{replica.root}/{lost}")
    replica.put_file(truncated)
    assert replica.run("verifyTable").result == {"checkedFiles": 2, "missingFiles": 1, "wrongSizeFiles": 1}
    replica.refuses("VerificationFailed", "promoteReplica")
    assert delta.copy(replica, verifyInterval="0s").result["copiedFiles"] == 2 and replica.ids() == [1, 2]
    delta.write(3).put_file(delta.latest("add")["path"])
    delta.refuses_to_copy("ReadFailed", replica)


def test_other_tasks_do_not_change_a_replica_until_it_is_promoted(delta, replica):
    delta.write(1).copy(replica)
    replica.put_file("orphan")
    delta.refuses("NotAReplica", "promoteReplica")
    for kind in "deleteOrphanFiles", "enableRowTracking":
        outcome = replica.succeeds(kind)
        assert "replica" in outcome.result["skipped"] and not outcome.deleted | outcome.created
    shown = product.lakewarden(
        "status", "-f", "-", "-o", "json", stdin=delta.write(2).manifests("copyTable", delta.copy_task(replica))
    )
    status = json.loads(shown.stdout)["items"][0]["status"]
    assert (status["version"], status["replicas"][0]["version"], status["replicas"][0]["sourceVersion"]) == (1, 0, "0")
    copied_at = status["replicas"][0]["sourceUpdateTime"]
    promoted = {"version": 0, "registered": False, "checkedFiles": 1, "sourceUpdateTime": copied_at}
    assert replica.succeeds("promoteReplica").result == promoted
    assert "promoted" in delta.refuses_to_copy("TargetDiverged", replica, onDiverged="Replace")
    assert replica.write(9).vacuum().deleted == {"orphan"} and replica.ids() == [1, 9]


def test_pruning_follows_the_tables_retention_and_the_sources_log(delta, replica):
    (removed,) = delta.write(1).live_files()
    assert delta.write(2, mode="overwrite").copy(replica, prune=True).result["prunedFiles"] == 0
    delta.set({RETENTION: "interval 0 seconds"})
    assert delta.copy(replica).result["prunedFiles"] == 0 and removed in replica.files()
    delta.open().create_checkpoint()
    delta.clean_log()
    assert delta.copy(replica, prune=True).result["prunedFiles"] == 3
    assert replica.files() == delta.files() - {removed} and replica.ids() == [2]
    again = delta.copy(replica, prune=True).result
    assert (again["copiedFiles"], again["prunedFiles"]) == (0, 0)


def test_source_and_target_use_their_own_stores_and_credentials(delta, other_s3):
    replica = Delta("s3://lake/delta-dr/t", other_s3)
    task = delta.write(1, columns={"k": ["a b:"]}, partition_by=["k"]).copy_task(
        replica, targetCatalogRef={"name": "dr"}
    )
    delta.succeeds("copyTable", task, target=(replica.spec, other_s3.keys))
    assert replica.contents() == delta.contents() and replica.ids() == [1]


@pytest.mark.parametrize("lands", [False, True])
def test_a_commit_whose_response_is_lost_is_resolved_by_reading_the_log(s3_delta, s3_proxy, lands):
    replica = s3_delta.sibling("dr")
    s3_delta.write(1).set(QUICK_RETRIES)

    def lose(request):
        if is_log_put(request) and request.path.endswith("1.json"):
            return (lands and s3_proxy.forward(request), HANG_UP)[1]

    s3_delta.use_proxy(s3_proxy).intercept = lose
    outcome = s3_delta.run("copyTable", s3_delta.copy_task(replica))
    assert (outcome.committed, replica.open().version()) == (("True", 1) if lands else ("Unknown", 0))
    s3_proxy.intercept = lambda request: None
    assert s3_delta.write(2).copy(replica).result["version"] == 2 and replica.ids() == [1, 2]


def test_promotion_completes_a_copy_that_was_killed_between_a_checkpoint_and_its_commit(s3_delta, s3_proxy):
    replica = s3_delta.sibling("dr")
    s3_delta.write(1).write(2, mode="overwrite").vacuum(NO_RETENTION)
    arrived, release = s3_delta.use_proxy(s3_proxy).hold(
        lambda request: is_log_put(request) and ".json" in request.path
    )
    with subprocess.Popen([product.BINARY, "run", "-f", "-"], stdin=subprocess.PIPE, text=True) as copy:
        copy.stdin.write(s3_delta.manifests("copyTable", s3_delta.copy_task(replica)))
        copy.stdin.close()
        assert arrived.wait(30)
        copy.kill()
    assert replica.versions() == []
    assert replica.succeeds("promoteReplica").result["version"] == 1
    assert (replica.versions(), replica.ids()) == ([1], [2])
    release.set()


def test_a_target_that_denies_the_commit_holds_no_table(s3_delta, s3_proxy):
    replica = s3_delta.sibling("dr")
    s3_delta.write(1).use_proxy(s3_proxy).intercept = lambda request: (
        is_log_put(request) and s3_error(403, "AccessDenied")
    )
    outcome = s3_delta.run("copyTable", s3_delta.copy_task(replica))
    assert (outcome.reason, outcome.committed) == ("CommitFailed", "False")
    with pytest.raises(TableNotFoundError):
        replica.open()
