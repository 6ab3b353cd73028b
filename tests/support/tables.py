"""Small Iceberg tables that PyIceberg writes, and functions that edit their files."""

import json
import os
from pathlib import Path

import fastavro
import pyarrow
from pyiceberg.catalog.sql import SqlCatalog

from support import product
from support.servers import unique

SCHEMA = pyarrow.schema([("id", pyarrow.int64())])
OLD = 1_704_067_200


def local(location):
    return Path(str(location).removeprefix("file:").removeprefix("//"))


def files(root):
    """Lists the files below `root`, except for Lakewarden's state."""
    found = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {str(path) for path in found if "_lakewarden" not in path.parts}


def put_file(path, content=b"orphan", modified=OLD):
    """Writes a file and returns its path. By default, the file is old enough for an orphan scan to delete it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (modified, modified))
    return str(path)


def append(table, *ids, **options):
    table.append(pyarrow.table({"id": ids}, schema=SCHEMA), **options)


def ids(table):
    return sorted(table.refresh().scan().to_arrow()["id"].to_pylist())


def edit_json(path, edit):
    content = json.loads(local(path).read_bytes())
    edit(content)
    put_file(local(path), json.dumps(content).encode())


def edit_avro(path, edit=lambda record: None, **writer):
    with local(path).open("rb") as file:
        reader = fastavro.reader(file)
        records = list(reader)
        schema = json.loads(reader.metadata["avro.schema"])
        header = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
    for record in records:
        edit(record)
    with local(path).open("wb") as file:
        fastavro.writer(file, schema, records, metadata=header, **writer)


def manifests_of(table):
    return [manifest.manifest_path for manifest in table.current_snapshot().manifests(table.io)]


def data_files(table):
    return [task.file.file_path for task in table.scan().plan_files()]


class Lake:
    """A SQLite catalog whose warehouse is a local folder, or a prefix on MinIO."""

    def __init__(self, folder, s3=None, name="default"):
        self.folder = folder
        self.s3 = s3
        self.warehouse = f"s3://lake/{unique('w')}" if s3 else f"file://{folder}/warehouse"
        uri = f"sqlite:///{folder}/{name}.db"
        self.catalog = SqlCatalog("default", uri=uri, warehouse=self.warehouse, **(s3.properties if s3 else {}))
        self.catalog.create_namespace_if_not_exists("db")
        self.spec = {"sql": {"uri": uri}, "properties": s3.settings if s3 else {}}

    def create(self, name="t", commits=2, **options):
        table = self.catalog.create_table(f"db.{name}", SCHEMA, **options)
        for id in range(commits):
            append(table, id)
        return table

    def use_proxy(self, proxy):
        self.spec["properties"] = self.spec["properties"] | {"s3.endpoint": proxy.url, "s3.retry.num-retries": "1"}
        return proxy

    def files(self):
        return self.s3.files(self.warehouse) if self.s3 else files(self.folder)

    def clean(self, task=None, *arguments, table="db.t", catalog=None, **settings):
        """Runs one task, by default deleteOrphanFiles.

        The outcome also has the `deleted` files. No file is protected by its age, so that only the rule under test can
        keep it. Local files are backdated first, unless their path contains "young". On an object store, the orphan
        scan's `olderThan` defaults to zero.
        """
        if self.s3:
            settings.setdefault("secrets", self.s3.keys)
        if self.s3 and "kind" not in settings:
            task = {"olderThan": "0s", "allowShortRetention": True} | (task or {})
        before = self.files()
        for file in () if self.s3 else before:
            if not os.path.islink(file) and "young" not in file:
                os.utime(file, (OLD, OLD))
        outcome = product.run_task(self.spec | (catalog or {}), table, task, *arguments, **settings)
        outcome.deleted = before - self.files()
        return outcome

    def expire(self, task=None, *arguments, **settings):
        task = {"olderThan": "0s", "allowShortRetention": True} | (task or {})
        return self.clean(task, *arguments, kind="expireSnapshots", **settings)

    def refuses(self, reason, *arguments, **settings):
        """Asserts that a task fails with this reason and deletes no file, and returns its message."""
        outcome = self.clean(*arguments, **settings)
        assert (outcome.reason, outcome.deleted) == (reason, set()), outcome.message
        return outcome.message
