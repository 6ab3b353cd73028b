"""Delta tables that delta-rs writes and reads, on a local disk or MinIO, with methods that edit their logs."""

import json
import os
import time
import uuid
from pathlib import Path
from urllib.parse import quote, unquote

import pyarrow
import pyarrow.parquet
from botocore.exceptions import ClientError
from deltalake import DeltaTable, QueryBuilder, write_deltalake

from support import product
from support.copies import prefix_pairs
from support.servers import key_of
from support.tables import OLD, files, put_file

NO_RETENTION = {"olderThan": "0s", "allowShortRetention": True}
RETENTION = "delta.deletedFileRetentionDuration"


def high_water_mark_action(mark):
    configuration = json.dumps({"rowIdHighWaterMark": mark})
    return {"domainMetadata": {"domain": "delta.rowTracking", "configuration": configuration, "removed": False}}


def of_kind(kind, actions):
    return [action[kind] for action in actions if kind in action]


def field(name, kind):
    return {"name": name, "type": kind, "nullable": True, "metadata": {}}


class Delta:
    def __init__(self, root, s3=None):
        self.root = str(root)
        self.s3 = s3
        self.parent = self.root.rsplit("/", 1)[0]
        self.spec = {"filesystem": {"warehouse": self.parent}, "properties": s3.settings if s3 else {}}
        self.options = s3 and {
            "aws_endpoint_url": s3.endpoint,
            "aws_access_key_id": s3.keys["s3.access-key-id"],
            "aws_secret_access_key": s3.keys["s3.secret-access-key"],
            "aws_region": "us-east-1",
            "aws_allow_http": "true",
        }

    def sibling(self, folder):
        """Returns a table of the same name in the warehouse `folder`, which is next to this table's warehouse."""
        return Delta(f"{self.parent.rsplit('/', 1)[0]}/{folder}/{self.root.rsplit('/', 1)[1]}", self.s3)

    def use_proxy(self, proxy):
        self.spec["properties"] = self.spec["properties"] | {"s3.endpoint": proxy.url, "s3.retry.num-retries": "1"}
        return proxy

    def write(self, *ids, mode="append", columns=None, **options):
        rows = pyarrow.table({"id": pyarrow.array(ids, pyarrow.int64()), **(columns or {})})
        write_deltalake(self.root, rows, mode=mode, storage_options=self.options, **options)
        return self

    def create(self, fields, partition_columns=(), properties=None):
        """Commits version 0 by hand, for a schema that delta-rs cannot create."""
        metadata = {"id": str(uuid.uuid4()), "format": {"provider": "parquet", "options": {}}}
        metadata |= {"schemaString": json.dumps({"type": "struct", "fields": fields})}
        metadata |= {"partitionColumns": list(partition_columns), "configuration": properties or {}}
        if not self.s3:
            Path(self.root, "_delta_log").mkdir(parents=True)
        assert self.try_commit(
            0, [{"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}}, {"metaData": metadata}]
        )
        return self

    def add_file(self, columns, footer=None, **fields):
        """Commits a Parquet file with exactly these columns, and returns its path."""
        rows = pyarrow.table(columns, metadata=footer)
        content = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(rows, content)
        content = content.getvalue().to_pybytes()
        add = {"path": self.put_file(f"{uuid.uuid4()}.parquet", content), "size": len(content), "partitionValues": {}}
        add |= {"modificationTime": 0, "dataChange": True, "stats": json.dumps({"numRecords": len(rows)})}
        self.commit({"add": add | fields})
        return add["path"]

    def open(self, version=None):
        return DeltaTable(self.root, version=version, storage_options=self.options)

    def arrow(self, version=None):
        """Reads the rows with DataFusion, which supports deletion vectors and absolute paths."""
        query = QueryBuilder().register("t", self.open(version)).execute("SELECT * FROM t")
        return pyarrow.table(query.read_all())

    def rows(self, version=None):
        return self.arrow(version).to_pylist()

    def ids(self, version=None):
        return sorted(row["id"] for row in self.rows(version))

    def files(self):
        found = self.s3.files(self.root) if self.s3 else files(self.root)
        return {file.removeprefix(f"{self.root}/") for file in found}

    def read(self, name):
        return self.s3.read(f"{self.root}/{name}") if self.s3 else Path(self.root, name).read_bytes()

    def contents(self):
        return {name: self.read(name) for name in self.files()}

    def put_file(self, name, content=b"orphan", **options):
        self.s3.put(f"{self.root}/{name}", content) if self.s3 else put_file(Path(self.root, name), content, **options)
        return name

    def versions(self):
        names = (name.removeprefix("_delta_log/").removesuffix(".json") for name in self.files())
        return sorted(int(name) for name in names if name.isdigit())

    def actions(self, version):
        return [json.loads(line) for line in self.read(f"_delta_log/{version:020}.json").splitlines()]

    def history(self):
        return [action for version in self.versions() for action in self.actions(version)]

    def latest(self, kind):
        return of_kind(kind, self.history())[-1]

    def live_files(self):
        """Replays the commits, and returns the `add` action of each live file by its path."""
        live = {}
        for action in self.history():
            if "add" in action:
                live[unquote(action["add"]["path"])] = action["add"]
            elif "remove" in action:
                live.pop(unquote(action["remove"]["path"]), None)
        return live

    def high_water_mark(self):
        domains = of_kind("domainMetadata", self.history())
        return json.loads(domains[-1]["configuration"])["rowIdHighWaterMark"] if domains else -1

    def try_commit(self, version, actions):
        """Writes this version with put-if-absent, and returns whether it was written."""
        file = f"{self.root}/_delta_log/{version:020}.json"
        content = "".join(f"{json.dumps(a)}\n" for a in actions)
        try:
            if self.s3:
                self.s3.client.put_object(Bucket="lake", Key=key_of(file), Body=content, IfNoneMatch="*")
            else:
                staged = Path(self.root, f"_delta_log/.{uuid.uuid4()}")
                staged.write_text(content)
                try:
                    os.link(staged, file)
                finally:
                    staged.unlink()
        except (FileExistsError, ClientError):
            return False
        return True

    def commit(self, *actions):
        assert self.try_commit(self.versions()[-1] + 1, actions)

    def set(self, properties):
        metadata = self.latest("metaData")
        self.commit({"metaData": metadata | {"configuration": metadata["configuration"] | properties}})

    def set_features(self, *features, readers=()):
        protocol = {"minReaderVersion": 3 if readers else 1, "minWriterVersion": 7}
        protocol |= {"writerFeatures": [*features, *readers]} | ({"readerFeatures": readers} if readers else {})
        self.commit({"protocol": protocol})

    def edit(self, version, edit):
        actions = self.actions(version)
        for action in actions:
            edit(action)
        content = "".join(f"{json.dumps(action)}\n" for action in actions).encode()
        self.put_file(f"_delta_log/{version:020}.json", content, modified=time.time())

    def make_absolute(self):
        """Rewrites every file path in the commits as an absolute URI."""

        def edit(action):
            for file in filter(None, map(action.get, ("add", "remove", "cdc"))):
                file["path"] = f"file://{quote(self.root)}/{file['path']}"

        for version in self.versions():
            self.edit(version, edit)

    def backdate_data(self):
        for name in self.files():
            if not name.startswith("_delta_log/") and not Path(self.root, name).is_symlink():
                os.utime(Path(self.root, name), (OLD, OLD))

    def backdate(self):
        """Moves the times of all commits, tombstones and files far into the past."""
        for version in self.versions():
            self.edit(version, lambda action: action.get("remove", {}).update(deletionTimestamp=OLD * 1000))
            self.edit(version, lambda action: action.get("commitInfo", {}).update(timestamp=OLD * 1000))
        for name in self.files():
            os.utime(Path(self.root, name), (OLD, OLD))

    def clean_log(self):
        """Deletes the log files before the latest checkpoint, as a writer's log cleanup does."""
        log = sorted(Path(self.root, "_delta_log").glob("0*"))
        start = max(file.name[:20] for file in log if "checkpoint" in file.name)
        for file in log:
            if file.name < start:
                file.unlink()

    def manifests(self, kind, task=None, catalog=None, **settings):
        settings = {"kind": kind, "format": "Delta", "secrets": self.s3 and self.s3.keys} | settings
        return product.manifests(self.spec | (catalog or {}), self.root, task, **settings)

    def run(self, kind, task=None, *arguments, **settings):
        """Runs one task. The outcome also has the names of the files that were `deleted` and `created`."""
        before = self.files()
        done = product.lakewarden(
            "run", "-f", "-", "-o", "json", *arguments, stdin=self.manifests(kind, task, **settings)
        )
        outcome = product.Outcome(done.returncode, done.stdout, done.stderr)
        outcome.deleted = before - self.files()
        outcome.created = self.files() - before
        return outcome

    def succeeds(self, *arguments, **settings):
        outcome = self.run(*arguments, **settings)
        assert outcome.reason == "Completed", outcome.message
        return outcome

    def compact(self, *arguments, catalog=None, **task):
        return self.succeeds("rewriteDataFiles", task, *arguments, catalog=catalog)

    def checkpoint(self, *arguments, **settings):
        return self.succeeds("checkpointLog", {}, *arguments, **settings)

    def vacuum(self, *arguments, **settings):
        return self.succeeds("deleteOrphanFiles", *arguments, **settings)

    def refuses(self, reason, kind="deleteOrphanFiles", *arguments, **settings):
        """Asserts that a task fails with this reason and deletes or creates no file, and returns its message."""
        outcome = self.run(kind, *arguments, **settings)
        assert (outcome.reason, outcome.deleted, outcome.created) == (reason, set(), set()), outcome.message
        return outcome.message

    def copy_task(self, replica, **task):
        return {"prefixes": prefix_pairs((self.parent, replica.parent))} | task

    def copy(self, replica, *arguments, **task):
        return self.succeeds("copyTable", self.copy_task(replica, **task), *arguments)

    def refuses_to_copy(self, reason, replica, **task):
        before = replica.contents()
        message = self.refuses(reason, "copyTable", self.copy_task(replica, **task))
        assert replica.contents() == before
        return message
