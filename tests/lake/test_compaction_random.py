"""Compacts tables with random schemas and histories, and compares what other readers find with a model.

COMPACTION_SEEDS=100-200 runs a range of seeds instead of the few that cover each version with each strategy.
"""

import os
import random

import pytest

from support import columns, metrics, readers
from support.random_tables import COMMON_TYPES, KEY_KINDS, VERSION_3_TYPES, History

SEEDS = range(*map(int, os.environ.get("COMPACTION_SEEDS", "0-12").split("-")))
STRATEGIES = ["BinPack", "Sort", "ZOrder"]


def random_task(chooser, strategy, schema):
    task = {"strategy": strategy, "minInputFiles": 2, "verify": chooser.choice(["Counts", "Content"])}
    kinds = KEY_KINDS | {"float", "double", "time", "fixed", "timestamp_ns"}
    names = [name for name, field in columns.scalar_fields(schema).items() if columns.kind_of(field["type"]) in kinds]
    if strategy == "Sort":
        orders = ["", " DESC", " NULLS LAST", " DESC NULLS FIRST"]
        task["sortBy"] = [name + chooser.choice(orders) for name in chooser.sample(names, 2)]
    if strategy == "ZOrder":
        task["sortBy"] = ["id", *chooser.sample([name for name in names if name != "id"], 2)]
    return task


@pytest.mark.parametrize("seed", SEEDS)
def test_every_reader_finds_the_rows_of_the_model(seed, create, monkeypatch):
    chooser = random.Random(seed)
    version = 3 - seed % 3
    types = COMMON_TYPES
    if seed % 12 >= 9:
        types = types + ["time"] + (VERSION_3_TYPES if version == 3 else [])
    history = History(chooser, types)
    first_version = chooser.randint(1, version) if types == COMMON_TYPES else version
    table = create(history.random_schema(), version=first_version)
    if chooser.random() < 0.5:
        history.repartition(table)
    history.play(table, version)
    print("The history is", history.steps)
    table.check()
    lineage = table.lineage() if version == 3 else None
    task = random_task(chooser, STRATEGIES[seed // 3 % 3], table.schema)
    if chooser.random() < 0.3:
        monkeypatch.setenv("LAKEWARDEN_MEMORY_LIMIT", str(1 << 20))

    result = table.rewrite_all(**task)

    assert result["skippedFiles"] == 0 and not table.paths() & {file.path for file in table.files}
    assert table.delete_files() == []
    table.check(*readers.able_to_read(table.schema))
    metrics.check_totals(table)
    partition_of = table.partitioner()
    partitions = []
    for file in table.data_files():
        metrics.check_file(table, file)
        (partition,) = set(map(partition_of, table.rows_in(file)))
        partitions.append(partition)
        assert file["spec_id"] == table.metadata["default-spec-id"]
    assert len(partitions) == len(set(partitions))
    assert sorted(map(repr, partitions)) == sorted(map(repr, table.recorded_partitions()))
    table.assert_compacted(**task)

    # The second rewrite reads files that the first one wrote.
    history.append(table)
    table.succeed("rewriteManifests")
    table.rewrite_all()
    table.expire_and_scan()
    table.check()
    if lineage:
        after = table.lineage()
        assert after.items() > lineage.items()
        assert len({row_id for row_id, _ in after.values()}) == len(after)
