"""Runs tasks against the REST server of Iceberg 1.10.1, the library that Polaris 1.0 to 1.5 are built on.

Unlike later versions, this server stamps a commit with the time of the snapshot that the commit adds. It rejects the
commit if that time is more than a minute before the table's previous update.
"""

import json
import time
import uuid

import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import write_manifest_list

from support import copies, product
from support.proxy import Proxy
from support.servers import unique
from support.tables import SCHEMA, Lake, append, edit_json, files, ids, local, put_file

TOKEN = {"token": "static-bearer"}
ZERO_AGE = {"olderThan": "0s", "allowShortRetention": True}
MINUTE_MS = 60_000


def minutes_ago(minutes):
    return int(time.time() * 1000) - minutes * MINUTE_MS


def backdate(table, minutes):
    """Edits the table's metadata, so that all commits of the last `minutes` were made that long ago."""
    latest = minutes_ago(minutes)

    def edit(metadata):
        metadata["last-updated-ms"] = min(metadata["last-updated-ms"], latest)
        for entry in metadata["snapshots"] + metadata["snapshot-log"] + metadata["metadata-log"]:
            entry["timestamp-ms"] = min(entry["timestamp-ms"], latest)

    edit_json(table.metadata_location, edit)
    table.refresh()


class Site:
    """One namespace on the server, behind a recording proxy, and a SQLite catalog that is the source of copies."""

    def __init__(self, uri, proxy, folder):
        self.client = load_catalog("older", uri=uri, **TOKEN)
        self.proxy = proxy
        self.spec = {"rest": {"uri": proxy.url}}
        self.namespace = unique("n")
        self.identifier = f"{self.namespace}.t"
        self.root = f"file://{folder}/served"
        self.source = Lake(folder)
        self.client.create_namespace(self.namespace)

    def table(self):
        return self.client.load_table(self.identifier)

    def run(self, kind, task=None):
        outcome = product.run_task(self.spec, self.identifier, task, kind=kind, secrets=TOKEN)
        assert outcome.reason == "Completed", outcome.message
        return outcome.result

    def copy(self, catalog=None, **task):
        task["prefixes"] = copies.prefix_pairs((self.source.warehouse, self.root))
        task["targetCatalogRef"] = {"name": "dr"}
        task["targetIdentifier"] = self.identifier
        target = self.spec | {"ownershipCheck": {"include": [f"{self.namespace}.*"]}}, TOKEN
        outcome = product.run_task(catalog or self.source.spec, "db.t", task, kind="copyTable", target=target)
        assert outcome.reason == "Completed", outcome.message

    def updates(self, action):
        """Returns the updates with this action from all commits that Lakewarden has sent."""
        commits = [sent for sent in self.proxy.requests if sent.method == "POST" and "/tables/" in sent.path]
        updates = [update for commit in commits for update in json.loads(commit.body)["updates"]]
        return [update for update in updates if update["action"] == action]


@pytest.fixture
def site(older_rest, tmp_path):
    with Proxy(older_rest) as proxy:
        yield Site(older_rest, proxy, tmp_path)


def metadata_with_empty_snapshots(lake, location, times, format_version=2):
    """Returns the metadata of a table with one snapshot for each time. In format version 3, each reserves a row id."""
    template = lake.create(unique("template"), commits=0)
    metadata = copies.read_json(template.metadata_location)
    empty_list = f"{template.location()}/metadata/empty.avro"
    with write_manifest_list(2, template.io.new_output(empty_list), 1, None, 1, "null"):
        pass
    content = local(empty_list).read_bytes()
    for id, timestamp in enumerate(times, 1):
        manifest_list = f"{location}/metadata/snap-{id}.avro"
        put_file(local(manifest_list), content)
        snapshot = {"snapshot-id": id, "sequence-number": id, "timestamp-ms": timestamp, "manifest-list": manifest_list}
        snapshot["summary"] = {"operation": "append"}
        if id > 1:
            snapshot["parent-snapshot-id"] = id - 1
        if format_version == 3:
            snapshot |= {"first-row-id": id - 1, "added-rows": 1}
            metadata["next-row-id"] = id
        metadata["snapshots"].append(snapshot)
        metadata["snapshot-log"].append({"snapshot-id": id, "timestamp-ms": timestamp})
    return metadata | {
        "format-version": format_version,
        "location": location,
        "last-updated-ms": times[-1],
        "last-sequence-number": len(times),
        "current-snapshot-id": len(times),
        "refs": {"main": {"type": "branch", "snapshot-id": len(times)}},
    }


def test_a_table_is_compacted_expired_and_cleaned(site):
    table = site.client.create_table(site.identifier, SCHEMA, location=f"{site.root}/t")
    for id in range(3):
        append(table, id)
    orphan = put_file(local(table.location()) / "data/orphan.parquet")

    assert site.run("rewriteManifests")["rewrittenManifests"] == 3
    assert site.run("rewriteDataFiles", {"minInputFiles": 2})["rewrittenFiles"] == 3
    assert site.run("expireSnapshots", ZERO_AGE)["expiredSnapshots"] == 4
    assert site.run("deleteOrphanFiles")["deletedFiles"] == 1
    assert site.run("verifyTable")["missingFiles"] == 0

    assert ids(table) == [0, 1, 2]
    assert orphan not in files(local(site.root))
    assert len(files(local(table.location()) / "data")) == 1


def test_a_replica_is_registered_updated_and_promoted(site):
    source = site.source.create()
    site.copy()
    append(source, 2)
    site.copy()
    site.run("promoteReplica")

    replica = site.table()
    copies.audit(replica.metadata_location, site.root)
    append(replica, 3)
    assert ids(replica) == [0, 1, 2, 3]


@pytest.mark.parametrize("tag", ["daily", "nightly"])
def test_a_copy_adds_a_tag_that_is_minutes_older_than_main(site, tag):
    """The two names sort before and after "main", so the order of the updates must not depend on the name."""
    source = site.source.create()
    backdate(source, minutes=10)
    site.copy()
    append(source, 2)
    tagged = source.current_snapshot().snapshot_id
    source.manage_snapshots().create_tag(tagged, tag).commit()
    backdate(source, minutes=5)
    append(source, 3)

    site.copy()

    replica = site.table()
    assert ids(replica) == [0, 1, 2, 3]
    assert replica.refs()[tag].snapshot_id == tagged


def test_a_copy_adds_a_snapshot_that_is_minutes_older_than_the_previous_copy(site):
    """The previous copy has no new snapshot, so the server stamps it with its own clock."""
    source = site.source.create()
    backdate(source, minutes=10)
    site.copy()
    source.transaction().set_properties(owner="sales").commit_transaction()
    backdate(source, minutes=8)
    without_new_snapshots = source.metadata_location.rsplit("/", 1)[1]
    append(source, 2)
    backdate(source, minutes=5)
    site.copy(endVersion=without_new_snapshots)
    assert site.table().properties["owner"] == "sales"

    site.copy()

    assert ids(site.table()) == [0, 1, 2]
    append(source, 3)
    site.copy()
    assert ids(site.table()) == [0, 1, 2, 3]


def test_a_placeholder_for_an_expired_snapshot_is_not_newer_than_the_next_snapshot(site):
    """This server accepts any order, but iceberg-rust rejects a snapshot that is older than the one before it."""
    location = f"{site.source.warehouse}/db/t"
    times = [minutes_ago(minutes) for minutes in (20, 15, 10)]
    identity = {"table-uuid": str(uuid.uuid4())}
    first = metadata_with_empty_snapshots(site.source, location, times[:1], format_version=3) | identity
    second = metadata_with_empty_snapshots(site.source, location, times, format_version=3) | identity
    # The second snapshot has expired just now, before it was ever copied.
    del second["snapshots"][1]
    del second["snapshot-log"][:2]
    second["last-updated-ms"] = minutes_ago(0)
    second["metadata-log"] = [{"metadata-file": f"{location}/metadata/v1.metadata.json", "timestamp-ms": times[0]}]

    for version, metadata in enumerate((first, second), 1):
        put_file(local(location) / f"metadata/v{version}.metadata.json", json.dumps(metadata).encode())
        site.copy({"filesystem": {"warehouse": site.source.warehouse}})

    replica = site.table()
    assert sorted(snapshot.snapshot_id for snapshot in replica.snapshots()) == [1, 3]
    assert replica.metadata.next_row_id == 3
    placeholder, added = (update["snapshot"]["timestamp-ms"] for update in site.updates("add-snapshot"))
    assert times[0] <= placeholder <= added


def test_an_expiry_of_thousands_of_snapshots_is_one_update(site):
    """The server walks all snapshots for each update, so one update for each id would take quadratic time."""
    count = 3000
    location = f"{site.root}/t"
    times = [minutes_ago(120 + count - index) for index in range(count)]
    metadata = metadata_with_empty_snapshots(site.source, location, times)
    file = put_file(local(location) / f"metadata/00001-{uuid.uuid4()}.metadata.json", json.dumps(metadata).encode())
    site.client.register_table(site.identifier, f"file://{file}")

    assert site.run("expireSnapshots", {"olderThan": "1h"})["expiredSnapshots"] == count - 1

    assert [snapshot.snapshot_id for snapshot in site.table().snapshots()] == [count]
    removals = site.updates("remove-snapshots")
    assert len(removals) == 1
    assert sorted(removals[0]["snapshot-ids"]) == list(range(1, count))
