"""Tests for Iceberg replicas: copyTable's refusals, pruning, verifyTable, promoteReplica and `status`."""

import json
import shutil

import pytest

from support import copies, product
from support.copies import prefix_pairs
from support.product import condition
from support.tables import Lake, append, data_files, edit_avro, files, ids, local, manifests_of, put_file


@pytest.fixture
def table(pair):
    """Creates the source table and a replica that is up to date, and returns the source."""
    table = pair.source.create()
    assert pair.copy().committed == "True"
    return table


def test_an_unchanged_source_causes_no_writes_and_a_dry_run_only_counts(pair, table):
    before = pair.everything()
    outcome = pair.copy(prune=True)
    assert (outcome.result["copiedFiles"], outcome.committed) == (0, None)
    assert outcome.result["metadataLocation"] == pair.replica().metadata_location and pair.everything() == before

    append(table, 2)
    before = pair.everything()
    preview = pair.copy("--dry-run")
    assert pair.everything() == before
    assert preview.result["copiedFiles"] == pair.copy().result["copiedFiles"] == 3
    assert ids(pair.replica()) == [0, 1, 2]


@pytest.mark.parametrize("file_exists", [False, True])
def test_a_dry_run_treats_a_target_catalog_that_the_copy_would_create_as_empty(pair, file_exists):
    pair.source.create()
    database = pair.folder / "new.db"
    if file_exists:
        database.touch()
    catalog = {"sql": {"uri": f"sqlite:///{database}"}}
    before = pair.everything()
    preview = pair.copy("--dry-run", catalog=catalog)
    assert preview.reason == "Completed", preview.message
    assert pair.everything() == before

    outcome = pair.copy(catalog=catalog)
    assert outcome.committed == "True", outcome.message
    assert preview.result["copiedFiles"] == outcome.result["copiedFiles"]


def test_a_dry_run_fails_if_the_source_catalog_is_missing_or_the_target_catalog_cannot_be_created(pair):
    pair.source.create()
    before = pair.everything()
    in_missing_folder = {"sql": {"uri": f"sqlite:///{pair.folder}/missing/new.db"}}
    assert pair.copy("--dry-run", catalog=in_missing_folder).reason == "CatalogUnavailable"
    assert pair.everything() == before

    (pair.source.folder / "default.db").unlink()
    before = pair.everything()
    assert pair.copy("--dry-run").reason == "CatalogUnavailable"
    assert pair.everything() == before


def test_a_target_that_overlaps_the_source_is_refused(pair):
    table = pair.source.create()
    source = pair.source.warehouse
    (pair.folder / "link").symlink_to(local(source))
    for target in source.removeprefix("file://"), f"{table.location()}/copy", pair.folder, pair.folder / "link/copy":
        pair.refuses("InvalidPrefix", prefixes=prefix_pairs((source, target)))
    assert "targetIdentifier" in pair.refuses("InvalidPrefix", catalog=pair.source.spec, onDiverged="Replace")

    pair.replica_root.mkdir(parents=True)
    (pair.replica_root / "metadata").symlink_to(local(table.location()) / "metadata")
    pair.refuses("InvalidPrefix", onDiverged="Replace")


def test_a_path_that_no_prefix_covers_is_refused(pair):
    table = pair.source.create()
    outside = shutil.copy(local(data_files(table)[0]), pair.folder / "outside.parquet")
    edit_avro(manifests_of(table)[0], lambda entry: entry["data_file"].update(file_path=str(outside)))
    assert str(outside) in pair.refuses("PathOutsidePrefix")


def test_two_files_that_map_to_one_target_path_are_refused(pair):
    table = pair.source.create()
    first, second = (local(file) for file in data_files(table))
    duplicate = put_file(pair.folder / "other" / second.name, first.read_bytes())
    edit_avro(manifests_of(table)[0], lambda entry: entry["data_file"].update(file_path=duplicate))
    assert "both" in pair.refuses(
        "InvalidPrefix", prefixes=pair.prefixes + prefix_pairs((pair.folder / "other", pair.replica_root / "data"))
    )


def test_another_table_at_the_target_is_never_overwritten(pair):
    pair.source.create()
    other = pair.target.create("other", location=f"file://{pair.replica_root}")
    assert "holds a table" in pair.refuses("TargetDiverged")
    assert "another table" in pair.refuses("TargetDiverged", targetIdentifier="db.other")
    pair.refuses("TargetDiverged", catalog={"sql": None, "filesystem": {"warehouse": pair.target.warehouse}})
    assert ids(other) == [0, 1]


def test_replace_never_takes_the_name_of_a_table_with_another_uuid(pair):
    pair.source.create()
    other = pair.target.create(commits=3, location=f"file://{pair.target.folder}/elsewhere")
    assert "another table" in pair.refuses("TargetDiverged", onDiverged="Replace", prune=True)
    assert ids(other) == [0, 1, 2]


@pytest.mark.parametrize("change", ["rows", "property", "tag", "name"])
def test_any_change_by_someone_else_is_a_divergence(pair, table, change):
    replica = pair.replica()
    {
        "rows": lambda: append(replica, 7),
        "property": lambda: replica.transaction().set_properties(a="b").commit_transaction(),
        "tag": lambda: replica.manage_snapshots().create_tag(replica.current_snapshot().snapshot_id, "x").commit(),
        "name": lambda: pair.target.catalog.rename_table("db.t", "db.renamed"),
    }[change]()
    pair.refuses("TargetDiverged")
    assert pair.copy(onDiverged="Replace").committed == "True"
    assert ids(pair.replica()) == [0, 1] and pair.copy().committed is None


def test_prefixes_can_be_added_but_cannot_change_the_paths_that_the_replica_holds(pair, table):
    append(table, 2)
    respelled = prefix_pairs((pair.source.warehouse, local(pair.target.warehouse)))
    moved = pair.prefixes + prefix_pairs((f"{table.location()}/data", pair.folder / "data"))
    for prefixes in respelled, moved:
        pair.refuses("InvalidPrefix", prefixes=prefixes)
    assert pair.copy(prefixes=pair.prefixes + prefix_pairs(("s3://old", "s3://new"))).result["copiedFiles"] == 3


def test_the_allowed_locations_of_the_target_catalog_restrict_the_copy(pair):
    pair.source.create(properties={"write.data.path": f"{pair.source.warehouse}/shared"})
    for allowed in pair.folder / "nowhere", pair.replica_root:
        pair.refuses("LocationNotAllowed", catalog={"allowedLocations": [str(allowed)]})


def test_a_foreign_file_outside_the_replica_is_not_overwritten(pair):
    table = pair.source.create(properties={"write.data.path": f"{pair.source.warehouse}/shared"})
    put_file(local(data_files(table)[0].replace(pair.source.warehouse, pair.target.warehouse)))
    pair.refuses("TargetDiverged")


@pytest.mark.parametrize("damage", ["missing", "short"])
def test_a_damaged_source_publishes_nothing(pair, table, damage):
    append(table, 2)
    newest = local(data_files(table)[0])
    newest.unlink() if damage == "missing" else newest.write_bytes(b"PAR1")
    outcome = pair.copy()
    assert (outcome.reason, outcome.committed) == ("ReadFailed", None) and newest.name in outcome.message
    assert ids(pair.replica()) == [0, 1]


def test_content_verification_detects_a_corrupt_file_of_the_right_size(pair, table):
    append(table, 2)
    newest = local(data_files(table)[0])
    put_file(pair.replica_root / "data" / newest.name, bytes(newest.stat().st_size))
    assert pair.copy(verify="Content").result["copiedFiles"] == 3
    assert ids(pair.replica()) == [0, 1, 2]


def test_verify_table_counts_the_damage_and_a_full_copy_repairs_it(pair, table):
    assert pair.on_replica("verifyTable").result == {"checkedFiles": 6, "missingFiles": 0, "wrongSizeFiles": 0}
    replica = pair.replica()
    new, old = map(local, data_files(replica))
    manifest = local(manifests_of(replica)[0])
    for damage, counts in [
        (old.unlink, (6, 1, 0)),
        (lambda: new.write_bytes(b"x"), (6, 1, 1)),
        (lambda: edit_avro(manifest, codec="null"), (6, 1, 2)),
        (manifest.unlink, (5, 2, 0)),
        (lambda: local(replica.snapshots()[0].manifest_list).write_bytes(b"Obj"), (5, 2, 1)),
    ]:
        damage()
        outcome = pair.on_replica("verifyTable")
        assert (outcome.reason, tuple(outcome.result.values())) == ("VerificationFailed", counts)
    assert pair.on_replica("promoteReplica").reason == "VerificationFailed"

    outcome = pair.copy(verifyInterval="0s")
    assert (outcome.reason, outcome.committed) == ("Completed", None)
    assert ids(pair.replica()) == [0, 1] and pair.on_replica("verifyTable").reason == "Completed"


def let_a_day_pass(pair):
    for file in pair.replica_root.glob("_lakewarden/replica/announced/*"):
        put_file(file, file.read_bytes())


def test_prune_deletes_the_files_of_an_unpublished_copy_after_a_day(pair):
    table = pair.source.create()
    pair.copy()
    before = files(pair.replica_root)
    append(table, 7)
    blocked = put_file(pair.replica_root / "_lakewarden/replica/retired", b"")
    table.delete("id = 0")
    pair.source.expire()
    assert pair.copy().reason == "WriteFailed"
    unpublished = files(pair.replica_root) - before
    local(blocked).unlink()
    table.refresh().delete("true")
    pair.source.expire()
    assert unpublished and not unpublished & pair.copy(prune=True).deleted
    let_a_day_pass(pair)
    deleted = pair.copy(prune=True).deleted
    referenced = {str(local(file)) for file in copies.audit(pair.replica().metadata_location, pair.target.warehouse)}
    assert unpublished - deleted <= referenced and any(file.endswith(".parquet") for file in unpublished & deleted)


def test_prune_deletes_a_metadata_file_that_only_delayed_commits_have_superseded(pair):
    table = pair.source.create(properties={"write.metadata.previous-versions-max": "1"})
    state = pair.replica_root / "_lakewarden/replica"

    def commit_like_a_delayed_request(row):
        """Moves the replica to a new version, without leaving a record or a list of the files that it supersedes."""
        record = (state / "record.json").read_bytes()
        lists = set(state.glob("announced/*"))
        append(table, row)
        assert pair.copy().committed == "True"
        (state / "record.json").write_bytes(record)
        for file in set(state.glob("announced/*")) - lists:
            file.unlink()

    pair.copy()
    append(table, 7)
    pair.copy()
    superseded = local(pair.replica().metadata_location)
    for file in state.glob("announced/*"):
        file.unlink()
    for row in 8, 9:
        commit_like_a_delayed_request(row)
        assert pair.copy().reason == "Completed"
    let_a_day_pass(pair)
    assert str(superseded) in pair.copy(prune=True).deleted
    assert ids(pair.replica()) == ids(table)


def test_prune_deletes_only_files_that_earlier_copies_wrote(pair):
    table = pair.source.create(properties={"write.metadata.previous-versions-max": "1"})
    pair.copy()
    first = files(pair.replica_root)
    foreign = {
        put_file(pair.replica_root / "data/notes"),
        put_file(pair.replica_root / "nested/metadata/v1.metadata.json"),
    }
    for id in 5, 6:
        table.delete("true")
        append(table, id)
        assert pair.source.expire().reason == "Completed"
        table.refresh()
        assert pair.copy().deleted == set()
    assert pair.copy("--dry-run", prune=True).deleted == set()

    outcome = pair.copy(prune=True)
    versions = {file for file in first if file.endswith(".metadata.json")}
    assert first - outcome.deleted == versions
    assert outcome.result["prunedFiles"] == len(outcome.deleted) == len(outcome.report()[1])
    let_a_day_pass(pair)
    assert versions <= pair.copy(prune=True).deleted
    assert (
        ids(pair.replica()) == [6]
        and foreign <= files(pair.replica_root)
        and len(files(pair.replica_root)) == 2 + 3 + 2
    )

    table.transaction().set_properties({"gc.enabled": "false"}).commit_transaction()
    pair.refuses("GarbageCollectionDisabled", prune=True)


def test_other_tasks_skip_a_replica_until_it_is_promoted(pair, table):
    orphan = put_file(pair.replica_root / "data/orphan")
    for outcome in pair.target.clean(), pair.target.expire():
        assert (outcome.reason, outcome.deleted, outcome.committed) == ("Completed", set(), None)
        assert "replica" in outcome.result["skipped"] and outcome.message.startswith("Skipped")

    pair.on_replica("promoteReplica", None, "--dry-run")
    assert "skipped" in pair.target.clean().result
    for _ in range(2):
        outcome = pair.on_replica("promoteReplica")
        assert (outcome.result["metadataLocation"], outcome.committed) == (pair.replica().metadata_location, None)
    assert pair.target.clean().deleted == {orphan}
    assert "promoted" in pair.refuses("TargetDiverged", onDiverged="Replace")
    assert product.run_task(pair.source.spec, "db.t", kind="promoteReplica").reason == "NotAReplica"


def test_a_promoted_replica_can_be_copied_back(pair, table):
    pair.on_replica("promoteReplica")
    append(pair.replica(), 2)
    append(table, 99)
    pair.source, pair.target = pair.target, pair.source
    pair.prefixes = prefix_pairs((pair.source.warehouse, pair.target.warehouse))
    pair.refuses("TargetDiverged")
    assert pair.copy(onDiverged="Replace").result["copiedFiles"] == 3
    assert ids(table) == [0, 1, 2]


def status(*documents, output="json"):
    done = product.lakewarden("status", "-f", "-", "-o", output, stdin="\n---\n".join(documents))
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["items"][0]["status"] if output == "json" else done.stdout


def test_status_shows_the_replica_with_and_without_its_source(pair, table):
    copied = table.metadata_location.rsplit("/", 1)[1]
    append(table, 2)
    task = {"prefixes": pair.prefixes, "targetCatalogRef": {"name": "dr"}}
    both = product.manifests(pair.source.spec, "db.t", task, kind="copyTable", target=(pair.target.spec, {}))
    before = pair.everything()
    found = status(both)
    assert pair.everything() == before
    assert found["replicas"][0]["sourceVersion"] == copied and found["replicas"][0]["lagSeconds"] >= 0

    shutil.rmtree(pair.source.folder)
    found = status(both)
    assert [condition({"status": found}, kind)["status"] for kind in ("Ready", "Replicated")] == ["False", "True"]
    assert found["replicas"][0]["metadataLocation"] == pair.replica().metadata_location
    assert pair.replica().metadata_location in status(both, output="table")
    origin = status(product.manifests(pair.target.spec, "db.t"))["replicaOf"]
    assert (origin["sourceVersion"], origin["promoted"]) == (copied, False)


@pytest.mark.parametrize("named_by", ["directory", "identifier"])
def test_promotion_registers_a_replica_whose_catalog_is_lost_too(pair, named_by):
    pair.source.create()
    state = {"stateLocation": str(pair.folder / "state")} if named_by == "identifier" else {}
    pair.copy(catalog=state)
    shutil.rmtree(pair.source.folder)
    (pair.target.folder / "default.db").unlink()
    catalog = {"sql": {"uri": f"sqlite:///{pair.folder}/new.db"}} | state
    table = "db.t" if state else pair.replica_root
    assert status(product.manifests(catalog, table))["replicaOf"]["promoted"] is False
    assert pair.on_replica("verifyTable", table=table, catalog=catalog).result["checkedFiles"] == 6

    before = pair.everything()
    preview = pair.on_replica("promoteReplica", None, "--dry-run", table=table, catalog=catalog)
    assert preview.reason == "Completed", preview.message
    assert preview.result["registered"] is True and pair.everything() == before

    outcome = pair.on_replica("promoteReplica", table=table, catalog=catalog)
    assert (outcome.committed, outcome.result["registered"]) == ("True", True), outcome.message
    assert pair.on_replica("promoteReplica", table=table, catalog=catalog).result["registered"] is False
    promoted = Lake(pair.folder, name="new").catalog.load_table("db.t")
    append(promoted, 2)
    assert ids(promoted) == [0, 1, 2]

    (pair.folder / "new.db").unlink()
    assert pair.on_replica("promoteReplica", table=table, catalog=catalog).reason == "TableNotFound"


def test_without_a_catalog_a_replica_is_a_directory_until_it_is_given_a_name(pair):
    pair.source.create()
    assert (
        pair.copy(targetCatalogRef=None).result["metadataLocation"]
        == f"file://{pair.replica_root}/metadata/v1.metadata.json"
    )
    outcome = pair.on_replica(
        "promoteReplica", {"identifier": "db.t"}, table=pair.replica_root, catalog=pair.source.spec
    )
    assert outcome.reason == "TargetDiverged"
    pair.on_replica("promoteReplica", {"identifier": "db.moved"}, table=pair.replica_root, catalog=pair.source.spec)
    assert ids(pair.source.catalog.load_table("db.moved")) == [0, 1]


def test_the_target_identifier_must_match_the_location_in_a_filesystem_catalog(pair):
    pair.source.create()
    catalog = {"sql": None, "filesystem": {"warehouse": pair.target.warehouse}}
    pair.refuses("InvalidPrefix", catalog=catalog, targetIdentifier="db.other")
    assert pair.copy(catalog=catalog, targetIdentifier="db.t").committed == "True"


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({}, "prefixes"),
        ({"prefixes": []}, "prefixes: give 1 to"),
        ({"prefixes": prefix_pairs(("w", "/x"))}, "prefixes[0].source"),
        ({"prefixes": prefix_pairs(("/w", "hdfs://x"))}, "prefixes[0].target"),
        ({"prefixes": prefix_pairs(("/w", "/x"), ("file:/w/", "/y"))}, "given twice"),
        ({"prefixes": prefix_pairs(("/w", "/x")), "verify": "Hash"}, "verify"),
        ({"prefixes": prefix_pairs(("/w", "/x")), "shards": 0}, "shards"),
        ({"prefixes": prefix_pairs(("/w", "/x")), "targetCatalogRef": {"name": "nope"}}, "no Catalog nope"),
    ],
)
def test_an_invalid_task_is_rejected_with_the_name_of_its_field(lake, task, words):
    done = product.lakewarden("run", "-f", "-", stdin=product.manifests(lake.spec, "db.t", task, kind="copyTable"))
    assert done.returncode == 2 and words in done.stderr, done.stderr
