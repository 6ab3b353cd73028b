"""State that an earlier release stored must keep working. tests/fixtures/README.md describes the archive."""

import json
import re
from pathlib import Path

import pytest
from pyiceberg.serializers import ToOutputFile
from pyiceberg.table import CommitTableRequest, StaticTable
from pyiceberg.table.update import update_table_metadata

from support import copies, fixtures, product
from support.delta import Delta
from support.fixtures import CATALOGS, EXPECTED, EXPECTED_DELTA, ROOT, digest
from support.inventory import Sqlite
from support.proxy import Proxy
from support.tables import edit_json, files, put_file

ARCHIVE = fixtures.ARCHIVE.with_name("stored-af7f82b.tar.gz")
COPY = {"prefixes": copies.prefix_pairs((ROOT / "warehouse", ROOT / "dr/warehouse"))}
STANDBY = {"filesystem": {"warehouse": f"{ROOT}/dr/warehouse"}}


@pytest.fixture(autouse=True)
def stored():
    with fixtures.unpacked(ARCHIVE):
        yield


def assert_has_the_rows_of(name, metadata_location):
    table = StaticTable.from_metadata(metadata_location)
    for snapshot in table.snapshots():
        rows = table.scan(snapshot_id=snapshot.snapshot_id).to_arrow().to_pylist()
        assert digest(rows) == EXPECTED[name]["rows"]["snapshots"][str(snapshot.snapshot_id)]


def test_a_trash_is_kept_until_it_is_due_and_then_emptied():
    (trash,) = (ROOT / "warehouse/db/t/_lakewarden/trash").iterdir()
    assert not fixtures.clean("t").result.get("emptiedFiles")
    assert len(list(trash.glob("0/*"))) == 3
    edit_json(trash / "0.json", lambda record: record.update(dueAt=record["trashedAt"].replace("2026", "2024")))
    assert fixtures.clean("t").result["emptiedFiles"] == 3
    assert not list(trash.glob("0/*"))
    assert_has_the_rows_of("t", EXPECTED["t"]["metadata"])


def test_a_trash_is_restored():
    (trash,) = (ROOT / "warehouse/db/t/_lakewarden/trash").iterdir()
    contents = [(trash / f"0/{index}").read_bytes() for index in range(3)]
    paths = [Path(file["path"]) for file in json.loads((trash / "0.json").read_text())["files"]]
    assert not any(path.exists() for path in paths)
    assert fixtures.clean("t", {"trashLocation": str(trash)}, kind="restoreFiles").result["restoredFiles"] == 3
    assert [path.read_bytes() for path in paths] == contents


def test_an_iceberg_replica_is_recognised_updated_and_promoted():
    name = "v2_mor_parquet"
    assert "replica" in product.run_task(STANDBY, f"db.{name}").result["skipped"]
    unchanged = fixtures.clean(name, COPY, kind="copyTable")
    assert (unchanged.result["copiedFiles"], unchanged.committed) == (0, None)

    source = Path(EXPECTED[name]["metadata"])
    newer = put_file(source.with_name("v6.metadata.json"), source.read_bytes())
    edit_json(newer, lambda metadata: metadata["properties"].update(comment="new"))
    updated = fixtures.clean(name, COPY | {"prune": True}, kind="copyTable")
    assert updated.committed == "True", updated.message
    published = updated.result["metadataLocation"]
    assert copies.read_json(published)["properties"]["comment"] == "new"
    copies.audit(published, f"{ROOT}/dr/")
    assert_has_the_rows_of(name, published)
    assert product.run_task(STANDBY, f"db.{name}", kind="promoteReplica").result["metadataLocation"] == published


def test_a_delta_replica_is_recognised_and_gets_the_sources_commit_times():
    source = Delta(ROOT / "delta/deletes")
    replica = Delta(ROOT / "dr/delta/deletes")
    assert "replica" in replica.vacuum().result["skipped"]
    assert source.copy(replica).result["copiedFiles"] == 0

    def times(table):
        return {file.name: file.stat().st_mtime for file in Path(table.root).glob("_delta_log/*.json")}

    assert times(replica) == times(source)
    source.set({"comment": "new"})
    assert source.copy(replica).result["version"] == 3
    for version, rows in EXPECTED_DELTA["deletes"]["rows"].items():
        assert digest(replica.rows(int(version))) == rows


def test_a_promoted_replica_remains_an_independent_table():
    refused = fixtures.clean("t_2", COPY | {"onDiverged": "Replace"}, kind="copyTable")
    assert refused.reason == "TargetDiverged" and "promoted" in refused.message
    before = files(ROOT / "dr")
    put_file(ROOT / "dr/warehouse/db/t_2/data/orphan.parquet")
    assert product.run_task(STANDBY, "db.t_2").result["deletedFiles"] == 1
    assert files(ROOT / "dr") == before
    assert_has_the_rows_of("t_2", f"{ROOT}/dr/warehouse/db/t_2/metadata/v1.metadata.json")


class RestCatalog(Proxy):
    """A REST catalog that serves one table as db.t. PyIceberg validates and applies each commit."""

    def __init__(self, metadata_location):
        super().__init__("")
        self.table = StaticTable.from_metadata(metadata_location)

    def forward(self, request):
        path = request.path.split("?")[0]
        if path.endswith("/tables/t"):
            if request.method == "POST":
                self.commit(json.loads(request.body))
            metadata = copies.read_json(self.table.metadata_location)
            return 200, json.dumps({"metadata-location": self.table.metadata_location, "metadata": metadata}).encode()
        answers = {
            "/v1/config": {"defaults": {}, "overrides": {}},
            "/v1/namespaces": {"namespaces": [] if "parent=" in request.path else [["db"]]},
            "/v1/namespaces/db/tables": {"identifiers": [{"namespace": ["db"], "name": "t"}]},
        }
        return (200, json.dumps(answers[path]).encode()) if path in answers else (404, b"{}")

    def commit(self, body):
        commit = CommitTableRequest.model_validate(body | {"identifier": {"namespace": ["db"], "name": "t"}})
        for requirement in commit.requirements:
            requirement.validate(self.table.metadata)
        base = self.table.metadata_location
        file = re.sub(r"v(\d+)(?=\.metadata)", lambda version: f"v{int(version[1]) + 1}", base)
        metadata = update_table_metadata(self.table.metadata, commit.updates, metadata_location=base)
        ToOutputFile.table_metadata(metadata, self.table.io.new_output(file))
        self.table = StaticTable.from_metadata(file)


def test_an_unsettled_commit_blocks_deletion_until_it_is_sent_again():
    with RestCatalog(EXPECTED["compacted"]["metadata"]) as server:
        catalog = {"rest": {"uri": server.url}}
        before = files(ROOT)
        assert product.run_task(catalog, "db.t").reason == "CommitStateUnknown"
        assert files(ROOT) == before and len(server.table.snapshots()) == 6

        assert product.run_task(catalog, "db.t", kind="resolveCommits").result["succeeded"] == 1
        assert len(server.table.snapshots()) == 1
        cleaned = product.run_task(catalog, "db.t", {"maxDeletePercent": 100})
        assert cleaned.reason == "Completed", cleaned.message
        assert set(EXPECTED["compacted"]["orphans"]) <= before - files(ROOT)
        assert_has_the_rows_of("compacted", server.table.metadata_location)


def test_a_commit_that_its_run_has_withdrawn_is_never_sent_again():
    (flag,) = ROOT.rglob("_lakewarden/unsettled/*")
    commit, attempt = flag.name.split(".")
    (flag.parents[1] / f"commits/{commit}/{attempt}.fate").write_text('{"formatVersion":1,"fate":"withdrawn"}')
    with RestCatalog(EXPECTED["compacted"]["metadata"]) as server:
        assert product.run_task({"rest": {"uri": server.url}}, "db.t", kind="resolveCommits").result["failed"] == 1
        assert len(server.table.snapshots()) == 6


def test_an_inventory_is_read_and_updated_and_loses_its_bounds():
    inventory = Sqlite(ROOT / "inventory.db")
    assert inventory.units("files")[0]["columns_statistics"]["k"]["max"] == "k1"
    listed = inventory.command("list", "--type", "files")
    assert listed.returncode == 0, listed.stderr
    assert listed.stdout.count(".parquet") >= 2

    outcome = inventory.update(CATALOGS["filesystem"], EXPECTED["t"]["location"])
    assert outcome.reason == "Completed", outcome.message
    (table,) = inventory.units("tables")
    assert (table["row_count"], table["file_count"], len(inventory.units("files"))) == (200, 2, 2)
    assert '"v99"' not in json.dumps(inventory.everything())
