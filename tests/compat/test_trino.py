"""Maintains tables with the delete files, statistics and column types that Trino writes."""

from compat.sites import ZERO_AGE, on
from support import copies


def maintain(site):
    """Runs a full round of maintenance, and returns the result of its compaction."""
    compacted = site.run("rewriteDataFiles", {"rewriteAll": True, "verify": "Content"})
    assert compacted["skippedFiles"] == 0, compacted
    site.run("rewriteManifests")
    site.run("expireSnapshots", ZERO_AGE)
    site.run("deleteOrphanFiles", ZERO_AGE)
    site.run("verifyTable")
    return compacted


@on("trino")
def test_trinos_position_deletes_are_applied_and_trino_can_delete_again(site):
    table = site.identifier
    sql = site.engine.sql
    sql(f"CREATE TABLE {table} (id BIGINT, k VARCHAR) WITH (location = '{site.location}', partitioning = ARRAY['k'])")
    sql(f"INSERT INTO {table} VALUES (0, 'a b'), (1, 'a b'), (2, 'c/d'), (3, 'c/d'), (4, NULL)")
    sql(f"DELETE FROM {table} WHERE id = 0")
    sql(f"UPDATE {table} SET id = 5 WHERE id = 2")

    assert maintain(site)["removedDeleteFiles"] == 2

    assert site.rows() == [(1, "a b"), (3, "c/d"), (4, None), (5, "c/d")]
    assert len(site.files("data")) == 3
    sql(f"DELETE FROM {table} WHERE id = 3")
    sql(f"ALTER TABLE {table} EXECUTE optimize")
    assert site.ids() == [1, 4, 5]


@on("trino")
def test_trino_reads_and_filters_each_column_type_after_a_compaction(site):
    values = [
        "true",
        "REAL '1.5'",
        "DOUBLE '-2.25'",
        "CAST('12.34' AS DECIMAL(9, 2))",
        "CAST('-1234567890123456789012.5' AS DECIMAL(30, 1))",
        "DATE '1969-12-31'",
        "TIME '01:02:03.456789'",
        "TIMESTAMP '2026-01-02 03:04:05.678901'",
        "TIMESTAMP '2026-01-02 03:04:05.678901 UTC'",
        "UUID 'f79c3e09-677c-4bbd-a479-3f349cb785e7'",
        "VARCHAR 'żółw'",
        "X'00ff'",
        "ARRAY[1, 2]",
        "MAP(ARRAY[VARCHAR 'k'], ARRAY[1])",
        "CAST(ROW(1, 'x') AS ROW(a INTEGER, b VARCHAR))",
    ]
    columns = ", ".join(f"{value} AS c{index}" for index, value in enumerate(values))
    site.engine.sql(f"CREATE TABLE {site.identifier} WITH (location = '{site.location}') AS SELECT 0 AS id, {columns}")
    site.engine.sql(f"INSERT INTO {site.identifier} (id) VALUES (1)")
    before = site.rows()

    assert maintain(site)["rewrittenFiles"] == 2

    assert site.rows() == before
    # Trino skips a file whose bounds exclude the value, so a wrong bound would lose the row.
    matches = " AND ".join(f"c{index} = {value}" for index, value in enumerate(values))
    assert site.engine.sql(f"SELECT id FROM {site.identifier} WHERE {matches}") == [[0]]


@on("trino")
def test_trinos_statistics_are_kept_while_their_snapshot_is(site):
    site.fill()
    site.engine.sql(f"ANALYZE {site.identifier}")

    site.run("expireSnapshots", ZERO_AGE)
    site.run("deleteOrphanFiles", ZERO_AGE)

    (statistics,) = site.table().metadata.statistics
    assert {f"file://{file}" for file in site.files() if file.endswith(".stats")} == {statistics.statistics_path}
    column, _, distinct_values, *_ = site.engine.sql(f"SHOW STATS FOR {site.identifier}")[0]
    assert (column, distinct_values) == ("id", 3)


@on("trino")
def test_trinos_position_deletes_still_apply_in_a_replica(site):
    site.create()
    site.append(0, 1, 2)
    site.engine.sql(f"DELETE FROM {site.identifier} WHERE id = 1")
    task = {"prefixes": copies.prefix_pairs((site.warehouse, f"file://{site.folder}/replica"))}
    task["targetIdentifier"] = f"{site.namespace}.replica"

    site.run("copyTable", task)

    (site.folder / "served").rename(site.folder / "lost")
    assert site.engine.sql(f"SELECT id FROM {site.namespace}.replica ORDER BY id") == [[0], [2]]
