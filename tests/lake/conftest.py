"""Fixtures that several lake test files share."""

import pytest

from support import copies, fixtures, servers
from support.delta import Delta
from support.java_tables import JavaTable
from support.trash import TableWithTrash


@pytest.fixture
def unpacked():
    with fixtures.unpacked() as root:
        yield root


@pytest.fixture
def delta(tmp_path):
    return Delta(tmp_path / "source/t")


@pytest.fixture
def s3_delta(s3):
    return Delta(f"s3://lake/{servers.unique('w')}/source/t", s3)


@pytest.fixture
def pair(tmp_path):
    return copies.SourceAndTarget(tmp_path)


@pytest.fixture
def on_disk(tmp_path, s3):
    return TableWithTrash(tmp_path, s3, "local", "local")


@pytest.fixture
def on_s3(tmp_path, s3, s3_proxy):
    table = TableWithTrash(tmp_path, s3, "s3", "s3")
    table.lake.use_proxy(s3_proxy)
    return table


@pytest.fixture
def in_spark(spark, unpacked):
    """Registers the fixture catalogs in Spark, and returns a function that gives a fixture table's name there."""
    servers.add_catalog(spark, "filesystem", {"type": "hadoop", "warehouse": f"{unpacked}/warehouse"})
    jdbc = {"type": "jdbc", "uri": f"jdbc:sqlite:{unpacked}/pyiceberg/catalog.db", "warehouse": f"{unpacked}/pyiceberg"}
    servers.add_catalog(spark, "py", jdbc)
    return lambda name: (
        f"{'py' if fixtures.EXPECTED[name]['catalog'] == 'sql' else 'filesystem'}.{fixtures.identifier(name)}"
    )


@pytest.fixture
def create(spark, tmp_path):
    """Returns a function that creates a `JavaTable`, by default with an id and a string."""

    def create(schema=None, **options):
        folder = tmp_path / servers.unique("t")
        folder.mkdir()
        return JavaTable(spark, folder, schema or {"id": "long", "k": "string"}, **options)

    return create


@pytest.fixture
def little_memory(monkeypatch):
    """Makes compaction use scratch space wherever it can, and log that it does."""
    monkeypatch.setenv("LAKEWARDEN_MEMORY_LIMIT", str(1 << 20))
    monkeypatch.setenv("LAKEWARDEN_LOG", "lakewarden=debug")
