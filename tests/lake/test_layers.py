"""hack/layers.py detects imports that break the layer table or form a cycle, and the crate has none."""

import runpy

import pytest

from support.servers import ROOT

find_problems = runpy.run_path(str(ROOT / "hack/layers.py"))["find_problems"]

ARCHITECTURE = """
| `src/` | Responsibility |
|---|---|
| `cli/` | Commands |
| `operator/` | Reconcilers |
| `iceberg/`, `delta/` | Table formats |
| `storage/` | Stores |
| `api/` | Custom resources |
| `common/` | Shared types |
"""
CLEAN_TREE = {
    "lib.rs": "pub use crate::cli::main;",
    "cli/mod.rs": "use crate::{iceberg::Metadata, operator, storage::{Disk, Store}};",
    "operator/mod.rs": "use crate::api::Table;\nuse crate::common::Error;",
    "iceberg/mod.rs": "use crate::storage::Store;",
    "delta/mod.rs": "use crate::storage::Store;",
    "storage/mod.rs": "mod disk;\nmod path;\npub use disk::Disk;\npub trait Store {}",
    "storage/disk.rs": "use super::Store;\nuse super::path::Path;\npub struct Disk;",
    "storage/path.rs": "use crate::common::Error;\npub struct Path;",
    "api/mod.rs": "use crate::common::Error;",
    "common/mod.rs": "pub struct Error;",
}


@pytest.fixture
def problems_with(tmp_path):
    """Returns a function that writes the clean tree with some files added or replaced, and checks it."""

    def check(changes):
        for name, code in (CLEAN_TREE | changes).items():
            file = tmp_path / name
            file.parent.mkdir(exist_ok=True)
            file.write_text(code)
        return find_problems(tmp_path, ARCHITECTURE)

    return check


def test_a_tree_that_imports_only_from_lower_rows_has_no_problems(problems_with):
    assert problems_with({}) == []


@pytest.mark.parametrize(
    "code",
    [
        "use crate::iceberg::Metadata;",
        "use crate::{common::Error, iceberg::{self, Metadata as IcebergMetadata}};",
        "use super::super::iceberg::*;",
        "fn load() -> crate::iceberg::Metadata {}",
    ],
)
def test_an_import_from_a_higher_row_is_reported(problems_with, code):
    assert problems_with({"storage/path.rs": code}) == ["storage::path must not import iceberg."]


def test_an_import_from_the_same_row_is_reported(problems_with):
    assert problems_with({"delta/mod.rs": "use crate::iceberg::Metadata;"}) == ["delta must not import iceberg."]


def test_the_operator_must_not_import_storage_although_it_is_in_a_lower_row(problems_with):
    assert problems_with({"operator/mod.rs": "use crate::storage::Store;"}) == ["operator must not import storage."]


def test_a_cycle_between_siblings_is_reported_through_a_reexport(problems_with):
    (problem,) = problems_with({"storage/path.rs": "use super::Disk;\npub struct Path;"})
    assert problem in (
        "These modules import each other: storage::disk -> storage::path -> storage::disk.",
        "These modules import each other: storage::path -> storage::disk -> storage::path.",
    )


def test_a_module_that_is_missing_from_the_table_is_reported(problems_with):
    assert problems_with({"extra.rs": ""}) == ["The module extra is not in the table in docs/architecture.md."]


@pytest.mark.parametrize(
    "code",
    [
        "// See crate::cli::main.",
        'const NAME: &str = "crate::cli::main";',
        "#[cfg(test)]\nmod tests {\n    use crate::cli::main;\n}",
    ],
)
def test_comments_strings_and_unit_tests_are_exempt(problems_with, code):
    assert problems_with({"api/mod.rs": code}) == []


def test_the_crate_follows_the_layer_table_and_has_no_import_cycles():
    problems = find_problems(ROOT / "src", (ROOT / "docs/architecture.md").read_text())
    assert not problems, "\n".join(problems)
