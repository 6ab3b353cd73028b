"""Restores a streaming Flink job from a checkpoint after its table has been maintained.

A checkpoint holds the files that the sink has yet to commit. When the job is restored, the sink looks for its marker in
the table's history, and commits those files if it finds none. It therefore depends on both snapshots and orphan files.
"""

import pytest

from compat.services import call
from compat.sites import ZERO_AGE, on
from support import tables
from support.proxy import Proxy
from support.servers import eventually, unique

pytestmark = on("flink")
both_sinks = pytest.mark.parametrize("sink", ["FlinkSink", "IcebergSink"])


class Stream:
    """A job that inserts the rows of the CSV files in a folder. It takes a checkpoint only when the test asks."""

    def __init__(self, site, proxy, sink):
        self.site = site
        self.proxy = proxy
        self.columns = "id BIGINT"
        self.input = site.folder / "input"
        self.input.mkdir()
        self.url = None
        self.settings = {
            "execution.runtime-mode": "streaming",
            "execution.checkpointing.interval": "365d",
            "execution.checkpointing.dir": f"file://{site.folder}/checkpoints",
            "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
            # Without chaining, the job's metrics show how many rows have left the source.
            "pipeline.operator-chaining.enabled": "false",
            # These two give each operator the same id in every start, so that it finds its state.
            "table.exec.uid.generation": "ALWAYS",
            "table.exec.uid.format": "<type>_<transformation>",
            "table.exec.iceberg.use-v2-sink": str(sink == "IcebergSink").lower(),
        }

    def start(self, checkpoint=None):
        options = f"'connector'='filesystem', 'format'='csv', 'path'='{self.input}', 'source.monitor-interval'='100ms'"
        job = self.site.engine.script(
            self.settings | ({"execution.state-recovery.path": checkpoint} if checkpoint else {}),
            f"CREATE TEMPORARY TABLE default_catalog.default_database.source ({self.columns}) WITH ({options})",
            f"INSERT INTO {self.site.identifier} SELECT * FROM default_catalog.default_database.source",
            catalog_uri=self.proxy.url,
        )
        self.url = f"{self.site.engine.rest_url}/jobs/{job}"
        self.rows_sent = 0

    def state(self):
        return call(self.url)["state"]

    def running_job(self):
        job = call(self.url)
        if job["state"] == "FAILED":
            raise RuntimeError(call(f"{self.url}/exceptions")["exceptionHistory"]["entries"][0]["stacktrace"])
        assert all(vertex["status"] == "RUNNING" for vertex in job["vertices"])
        return job

    def checkpoint(self, *rows):
        """Sends these rows through the job, takes a checkpoint, and returns its location."""
        staged = self.site.folder / unique("rows")
        staged.write_text("".join(f"{row}\n" for row in rows))
        staged.rename(self.input / staged.name)
        self.rows_sent += len(rows)
        eventually(lambda: self.running_job()["vertices"][0]["metrics"]["write-records"] >= self.rows_sent)
        request = call(f"{self.url}/checkpoints", {})["request-id"]
        id = eventually(lambda: call(f"{self.url}/checkpoints/{request}").get("operation"))["checkpointId"]
        return eventually(lambda: call(f"{self.url}/checkpoints/details/{id}").get("external_path"))

    def commit(self, *rows):
        """Takes a checkpoint with these rows, waits until the sink has committed them, and returns its location."""
        eventually(self.running_job)
        before = self.added_records()
        checkpoint = self.checkpoint(*rows)
        eventually(lambda: self.running_job() and self.added_records() >= before + len(rows))
        return checkpoint

    def added_records(self):
        return sum(int(snapshot.summary["added-records"] or 0) for snapshot in self.site.table().snapshots())

    def stop(self):
        if self.url and self.state() not in ("FAILED", "CANCELED"):
            call(f"{self.url}?mode=cancel", method="PATCH")
            eventually(lambda: self.state() in ("FAILED", "CANCELED"))


@pytest.fixture
def stream(site, sink):
    with Proxy(site.catalog.server) as proxy:
        stream = Stream(site, proxy, sink)
        yield stream
        stream.stop()


def maintain(site, **expiry):
    """Compacts, expires and cleans the table with no retention, and returns the outcomes of the last two tasks."""
    assert site.run("rewriteDataFiles", {"minInputFiles": 2})["commits"] == 1
    expired = site.run("expireSnapshots", ZERO_AGE | {"keepWriterMarkersFor": "0s"} | expiry)
    cleaned = site.attempt("deleteOrphanFiles", ZERO_AGE)
    assert cleaned.reason == "Completed", cleaned.message
    return expired, cleaned


@both_sinks
def test_a_job_is_restored_from_a_committed_checkpoint_without_duplicates(site, stream):
    site.create()
    stream.start()
    stream.commit(0)
    checkpoint = stream.commit(1, 2)
    stream.stop()

    expired, _ = maintain(site)
    assert (expired["expiredSnapshots"], expired["snapshotsKeptForWriters"]) == (1, 1)

    stream.start(checkpoint)
    stream.commit(3)
    assert site.ids() == tables.ids(site.table()) == [0, 1, 2, 3]


@both_sinks
def test_a_job_is_restored_from_an_uncommitted_checkpoint_without_loss(site, stream):
    site.create()
    stream.start()
    stream.commit(0)
    stream.commit(1)
    stream.proxy.intercept = lambda request: (503, b"") if request.method == "POST" else None
    checkpoint = stream.checkpoint(2, 3)
    eventually(lambda: stream.state() == "FAILED")
    stream.proxy.intercept = lambda request: None
    assert tables.ids(site.table()) == [0, 1]

    _, cleaned = maintain(site)
    assert list(cleaned.kept().values()) == ["PendingFlinkCheckpoint"] * 2
    assert cleaned.result["deletedFiles"] > 0

    stream.start(checkpoint)
    stream.commit(4)
    eventually(lambda: 4 in tables.ids(site.table()))
    assert site.ids() == tables.ids(site.table()) == [0, 1, 2, 3, 4]


@both_sinks
def test_upserts_continue_after_their_equality_deletes_were_compacted(site, stream):
    options = f"'location'='{site.location}', 'write.upsert.enabled'='true'"
    site.engine.sql(
        f"CREATE TABLE {site.identifier} (id BIGINT, k STRING, PRIMARY KEY (id) NOT ENFORCED) WITH ({options})"
    )
    stream.columns = "id BIGINT, k STRING"
    stream.start()
    stream.commit("0,a", "1,a", "1,b")
    checkpoint = stream.commit("0,c", "2,c")
    stream.stop()

    maintain(site)
    assert site.rows() == [(0, "c"), (1, "b"), (2, "c")]

    stream.start(checkpoint)
    stream.commit("1,d")
    assert site.rows() == [(0, "c"), (1, "d"), (2, "c")]


@pytest.mark.parametrize("sink", ["FlinkSink"])
def test_a_restore_fails_once_the_marker_has_expired(site, stream):
    """This is the control for the tests above. It shows that their restores do depend on what the expiry keeps."""
    site.create()
    stream.start()
    stream.commit(0)
    checkpoint = stream.commit(1)
    stream.stop()

    maintain(site, ignoreFlinkCheckpoints=True)

    stream.start(checkpoint)
    with pytest.raises(RuntimeError, match="NotFoundException"):
        stream.commit(2)
