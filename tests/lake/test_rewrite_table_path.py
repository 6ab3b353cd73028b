"""Tests for rewriteTablePath. A number in a test's name is that of an issue in apache/iceberg."""

import io
import shutil

import fastavro
import pyarrow
import pyarrow.parquet
import pytest
from pyiceberg.table import StaticTable

from support import copies, fixtures, product, servers
from support.copies import audit, copy_listed, prefix_pairs, read_json, records
from support.fixtures import EXPECTED, ROOT
from support.tables import append, data_files, edit_avro, edit_json, local, manifests_of


def name_of(table):
    return table.metadata_location.rsplit("/", 1)[1]


def rows(metadata):
    return sorted(StaticTable.from_metadata(metadata).scan().to_arrow()["id"].to_pylist())


def expire_all(table):
    old = [snapshot.snapshot_id for snapshot in table.snapshots()[:-1]]
    lists = [snapshot.manifest_list for snapshot in table.snapshots()[:-1]]
    table.maintenance.expire_snapshots().by_ids(old).commit()
    for file in lists:
        local(file).unlink()


def test_the_start_version_is_excluded_and_the_end_version_is_included(pair):
    table = pair.source.create(commits=1)
    versions = [name_of(table)]
    for id in 1, 2:
        append(table, id)
        versions.append(name_of(table))
    first = pair.stage(endVersion=versions[0])
    assert first.result["stagingLocation"].startswith(f"{table.location()}/metadata/copy-table-staging-")
    assert rows(copy_listed(first)[-1][1]) == [0]

    second = pair.stage(startVersion=versions[0], endVersion=versions[1])
    lines = copy_listed(second)
    assert (len(lines), second.result["stagedFiles"], second.result["latestVersion"]) == (4, 3, versions[1])
    assert rows(lines[-1][1]) == [0, 1]
    assert copy_listed(pair.stage(startVersion=versions[2])) == []

    for task, words in [
        ({"startVersion": "v9.metadata.json"}, "startVersion: v9.metadata.json is not in"),
        ({"endVersion": "v9.metadata.json"}, "endVersion: v9.metadata.json is not in"),
        ({"startVersion": versions[2], "endVersion": versions[1]}, "comes after"),
    ]:
        outcome = pair.stage(**task)
        assert outcome.reason == "InvalidSpec" and words in outcome.message


def test_the_file_list_is_quoted_only_where_needed(pair):
    pair.source.create(commits=1)
    plain = pair.stage(stagingLocation=str(pair.folder / "staging"))
    text = local(plain.result["fileListLocation"]).read_text()
    assert plain.result["fileListLocation"] == f"{pair.folder}/staging/file-list"
    assert '"' not in text and all(line.count(",") == 1 for line in text.splitlines())

    awkward = f'{pair.folder}/a,"b"\nc'
    lines = copy_listed(pair.stage(prefixes=prefix_pairs((pair.source.warehouse, awkward))))
    assert len(audit(lines[-1][1], awkward)) == 3


def test_a_dry_run_counts_and_a_target_may_be_in_any_store(pair):
    pair.source.create()
    before = pair.everything()
    task = {"prefixes": prefix_pairs((pair.source.warehouse, "gs://bucket/w/"))}
    preview = pair.stage("--dry-run", **task)
    assert pair.everything() == before and "fileListLocation" not in preview.result
    real = pair.stage(**task)
    lines = local(real.result["fileListLocation"]).read_text().splitlines()
    assert len(lines) == preview.result["listedFiles"] and all(",gs://bucket/w/db/t/" in line for line in lines)


def test_staging_never_overwrites_the_table(pair):
    pair.source.create()
    before = pair.everything()
    # The first failure abandons the other writes at a random point, and they must leave no temporary file.
    for _ in range(10):
        outcome = pair.stage(stagingLocation=pair.source.warehouse)
        assert outcome.reason == "WriteFailed" and "stagingLocation" in outcome.message
    assert pair.everything() == before


def test_the_orphan_scan_keeps_staged_files(pair):
    pair.source.create()
    pair.stage()
    outcome = pair.source.clean()
    assert outcome.reason == "Completed" and not [file for file in outcome.deleted if not file.endswith("file-list")]


@pytest.mark.parametrize("codec", ["null", "deflate", "snappy", "zstandard"])
def test_unknown_fields_and_the_codec_are_preserved(pair, codec):
    table = pair.source.create(commits=1)
    (manifest,) = manifests_of(table)
    reader = fastavro.reader(io.BytesIO(local(manifest).read_bytes()))
    schema = reader.writer_schema
    entries = [entry | {"future": "x"} for entry in reader]
    schema["fields"].insert(0, {"name": "future", "field-id": 9000, "type": "string"})
    with local(manifest).open("wb") as file:
        fastavro.writer(file, schema, entries, codec="deflate" if codec == "zstandard" else codec)
    if codec == "zstandard":
        table.transaction().set_properties({"write.avro.compression-codec": "zstd"}).commit_transaction()
        append(table, 1)
    edit_json(table.metadata_location, lambda metadata: metadata["snapshots"][0].update(future=10**30))

    metadata = copy_listed(pair.stage())[-1][1]
    assert read_json(metadata)["snapshots"][0]["future"] == 10**30
    assert rows(metadata) == ([0, 1] if codec == "zstandard" else [0])
    content = local(manifest.replace(pair.source.warehouse, pair.target.warehouse)).read_bytes()
    assert records(content)[0]["future"] == "x"
    newest = manifests_of(StaticTable.from_metadata(metadata))[0]
    assert codec.encode() in local(newest).read_bytes()


def test_inline_manifests_of_format_version_1_are_rewritten(pair):
    table = pair.source.create(commits=1, properties={"format-version": "1"})
    manifests = manifests_of(table)

    def inline(metadata):
        del metadata["snapshots"][0]["manifest-list"]
        metadata["snapshots"][0]["manifests"] = manifests

    edit_json(table.metadata_location, inline)
    (moved,) = read_json(copy_listed(pair.stage())[-1][1])["snapshots"][0]["manifests"]
    assert local(records(local(moved).read_bytes())[0]["data_file"]["file_path"]).is_relative_to(pair.replica_root)


def test_14458_files_that_expired_snapshots_added_are_listed(pair):
    table = pair.source.create(commits=3, properties={"write.metadata.previous-versions-max": "1"})
    expire_all(table)
    append(table, 3)
    assert rows(copy_listed(pair.stage())[-1][1]) == [0, 1, 2, 3]


def test_16220_files_that_expired_snapshots_added_are_listed_in_an_incremental_run(pair):
    table = pair.source.create(commits=1, properties={"commit.manifest-merge.enabled": "true"})
    start = pair.stage()
    copy_listed(start)
    table.transaction().set_properties({"commit.manifest.min-count-to-merge": "2"}).commit_transaction()
    append(table, 1)
    append(table, 2)
    expire_all(table)
    metadata = copy_listed(pair.stage(startVersion=start.result["latestVersion"]))[-1][1]
    shutil.rmtree(pair.source.folder)
    assert rows(metadata) == [0, 1, 2] and audit(metadata, pair.target.warehouse)


@pytest.mark.parametrize("earlier_copy", ["ours", "another's", "out of reach"])
def test_13719_and_16910_lengths_are_correct_for_new_and_carried_over_manifests(pair, earlier_copy):
    table = pair.source.create(commits=1)
    target = pair.folder / ("long" * 30)
    task = {"prefixes": prefix_pairs((pair.source.warehouse, target))}
    start = pair.stage(**task)
    manifest, manifest_list = (line[1] for line in copy_listed(start)[1:3])
    if earlier_copy == "another's":
        edit_avro(manifest, codec="null")
        edit_avro(manifest_list, lambda entry: entry.update(manifest_length=local(manifest).stat().st_size))
    append(table, 1)
    away = target.rename(pair.folder / "away") if earlier_copy == "out of reach" else target
    outcome = pair.stage(startVersion=start.result["latestVersion"], **task)
    away.rename(target)
    lines = copy_listed(outcome)
    assert len(lines) == 4 and len(audit(lines[-1][1], str(target))) == 6


def stage_fixture(name, *prefixes):
    catalog = fixtures.CATALOGS[EXPECTED[name]["catalog"]]
    task = {"prefixes": prefix_pairs(*prefixes)}
    return product.run_task(catalog, fixtures.identifier(name), task, kind="rewriteTablePath")


def entries_of(metadata):
    manifests = {path for path in audit(metadata, "/") if path.endswith("-m0.avro") or "-m1.avro" in path}
    return [entry for path in manifests for entry in records(local(path).read_bytes())]


def test_12554_a_rewritten_delete_file_has_its_new_size(unpacked, tmp_path):
    metadata = copy_listed(stage_fixture("v2_mor_single_delete", (ROOT, tmp_path)))[-1][1]
    (file,) = (entry["data_file"] for entry in entries_of(metadata) if entry["data_file"]["content"] == 1)
    old = local(file["file_path"].replace(str(tmp_path), str(ROOT)))
    assert file["file_size_in_bytes"] == local(file["file_path"]).stat().st_size != old.stat().st_size


def test_14351_a_deletion_vector_references_the_new_data_file_in_the_manifest_and_the_puffin_file(unpacked, tmp_path):
    metadata = copy_listed(stage_fixture("v3_dv_lineage", (ROOT, tmp_path)))[-1][1]
    vectors = [entry["data_file"] for entry in entries_of(metadata) if entry["data_file"]["file_format"] == "PUFFIN"]
    assert vectors and all(local(vector["referenced_data_file"]).is_relative_to(tmp_path) for vector in vectors)
    assert not [vector for vector in vectors if str(ROOT).encode() in local(vector["file_path"]).read_bytes()]


def test_16662_a_deleted_entry_is_preserved_and_its_file_is_never_opened(unpacked, tmp_path):
    metadata = copy_listed(stage_fixture("v2_mor_expired", (ROOT, tmp_path)))[-1][1]
    deleted_entries = [entry["data_file"] for entry in entries_of(metadata) if entry["status"] == 2]
    missing = [
        file for file in deleted_entries if not local(file["file_path"].replace(str(tmp_path), str(ROOT))).exists()
    ]
    assert [file for file in missing if file["content"] == 1] and str(ROOT) not in repr(deleted_entries)


def test_13881_statistics_come_from_the_source_and_every_source_is_checked(unpacked, tmp_path):
    lines = copy_listed(stage_fixture("table_stats", (ROOT, tmp_path)))
    statistics = [source for source, _ in lines if source.endswith(".stats")]
    assert len(statistics) == 2 and set(statistics) <= set(EXPECTED["table_stats"]["reachable"])
    local(statistics[0]).unlink()
    outcome = stage_fixture("table_stats", (ROOT, tmp_path))
    assert outcome.reason == "VerificationFailed" and statistics[0] in outcome.message


def test_17794_each_root_has_its_own_prefix(unpacked, tmp_path):
    roots = [(ROOT / "warehouse", tmp_path / "meta"), (ROOT / "external", tmp_path / "data")]
    outcome = stage_fixture("external_data_path", roots[0])
    assert outcome.reason == "PathOutsidePrefix" and f"{ROOT}/external" in outcome.message
    metadata = copy_listed(stage_fixture("external_data_path", *roots))[-1][1]
    assert all(path.startswith(f"{tmp_path}/data/") for path in data_files(StaticTable.from_metadata(metadata)))


def with_row_column(path):
    """Rewrites a position delete file with an extra nested column and several row groups.

    This imitates a writer that also stores the deleted rows.
    """
    table = pyarrow.parquet.read_table(path)

    def field(name, type, id):
        return pyarrow.field(name, type, metadata={"PARQUET:field_id": str(id)})

    tags = field("tags", pyarrow.list_(field("element", pyarrow.int64(), 102)), 101)
    extra = field("extra", pyarrow.struct([tags, field("x", pyarrow.float64(), 103)]), 100)
    rows = [{"tags": [n, None][: n % 3], "x": n / 2} if n % 4 else None for n in range(len(table))]
    pyarrow.parquet.write_table(table.append_column(extra, pyarrow.array(rows, extra.type)), path, row_group_size=3)


@pytest.mark.parametrize("format", ["parquet", "avro"])
def test_position_deletes_remain_sorted_when_the_new_prefixes_change_their_order(spark, tmp_path, format):
    source = tmp_path / "source"
    target = tmp_path / "target"
    servers.add_catalog(spark, "c", {"type": "hadoop", "warehouse": str(source)})
    settings = "'write.delete.mode'='merge-on-read', 'write.delete.granularity'='partition', "
    settings += f"'write.delete.format.default'='{format}'"
    spark.sql(f"CREATE TABLE c.db.t (id bigint) USING iceberg TBLPROPERTIES ({settings})")
    for folder, start in ("a", 0), ("b", 20):
        spark.sql(f"ALTER TABLE c.db.t SET TBLPROPERTIES ('write.data.path'='{source}/{folder}')")
        spark.sql(f"INSERT INTO c.db.t SELECT * FROM range({start}, {start + 20}, 1, 1)")
    spark.sql("DELETE FROM c.db.t WHERE id % 3 = 0")
    (deletes,) = source.glob(f"b/*-deletes.{format}")
    if format == "parquet":
        with_row_column(deletes)

    prefixes = prefix_pairs((source, target), (source / "a", target / "z"))
    outcome = product.run_task(
        {"filesystem": {"warehouse": str(source)}}, "db.t", {"prefixes": prefixes}, kind="rewriteTablePath"
    )
    assert copies.audit(copy_listed(outcome)[-1][1], str(target))
    read = (
        (lambda path: records(path.read_bytes()))
        if format == "avro"
        else lambda path: pyarrow.parquet.read_table(path).to_pylist()
    )
    old = read(deletes)
    new = read(target / "b" / deletes.name)
    assert [row | {"file_path": None} for row in new] == [row | {"file_path": None} for row in old[7:] + old[:7]]
    shutil.rmtree(source)
    servers.add_catalog(spark, "moved", {"type": "hadoop", "warehouse": str(target)})
    assert sorted(id for (id,) in spark.table("moved.db.t").collect()) == [id for id in range(40) if id % 3]
