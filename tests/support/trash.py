"""A table with a trash, and methods that inspect the trash."""

import json
import random
import subprocess
from pathlib import Path

from support import product
from support.servers import key_of, unique
from support.tables import Lake, local, put_file

TRASH = {"trash": {"keepFor": "7d"}}


class TableWithTrash:
    """An Iceberg table and its state location. Each of them is either on the local disk or on MinIO."""

    def __init__(self, folder, s3, table_store, state_store):
        self.s3 = s3
        self.lake = Lake(folder, s3 if table_store == "s3" else None)
        self.table = self.lake.create()
        self.root = self.table.location().removeprefix("file://")
        self.state = f"{self.root}/_lakewarden"
        self.lake.spec["properties"] = s3.settings
        if state_store != table_store:
            self.state = f"s3://lake/{unique('state')}" if state_store == "s3" else f"{folder}/state"
            self.lake.spec["stateLocation"] = self.state

    def put(self, file, content):
        return self.s3.put(file, content) if file.startswith("s3:") else put_file(Path(file), content)

    def read(self, file):
        return self.s3.read(file) if file.startswith("s3:") else local(file).read_bytes()

    def orphans(self, names, size=50):
        contents = {f"{self.root}/data/{name}": random.Random(name).randbytes(size) for name in names}
        return {self.put(file, content): content for file, content in contents.items()}

    def trash(self):
        if not self.state.startswith("s3:"):
            found = (str(path) for path in Path(self.state).rglob("*") if path.is_file())
        else:
            listed = self.s3.client.list_objects_v2(Bucket="lake", Prefix=key_of(self.state)).get("Contents", [])
            found = (f"s3://lake/{entry['Key']}" for entry in listed)
        return {file for file in found if "/trash/" in file}

    def make_due(self):
        """Backdates the `dueAt` of every trash record, so that the next run empties the trash."""
        for record in (file for file in self.trash() if file.endswith(".json") and "inherited" not in file):
            self.put(record, json.dumps(json.loads(self.read(record)) | {"dueAt": "2024-01-01T00:00:00Z"}).encode())

    def clean(self, task=TRASH, *arguments):
        return self.lake.clean(task, *arguments, secrets=self.s3.keys)

    def run(self, task):
        """Runs an orphan scan without backdating the files first."""
        return product.run_task(self.lake.spec, "db.t", task, secrets=self.s3.keys)

    def restore(self, *arguments, **task):
        return self.lake.clean(task, *arguments, kind="restoreFiles", secrets=self.s3.keys)

    def start(self, kind, task):
        process = subprocess.Popen([product.BINARY, "run", "-f", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        process.stdin.write(product.manifests(self.lake.spec, "db.t", task, self.s3.keys, kind).encode())
        process.stdin.close()
        return process

    def can_recover(self, orphans):
        """Returns whether each orphan is intact in the table or in the trash, using only the documented layout."""
        here = self.lake.files()
        trash = self.trash()
        found = {(file, self.read(file)) for file in here & set(orphans)}
        for record in (file for file in trash if file.endswith(".json")):
            for index, origin in enumerate(json.loads(self.read(record))["files"]):
                if (copy := f"{record.removesuffix('.json')}/{index}") in trash:
                    found.add((origin["path"].removeprefix("file://"), self.read(copy)))
        return found >= set(orphans.items())

    def trash_live_files(self, *files):
        """Makes a scan move live files to the trash, as if their writer had taken longer than olderThan to commit."""
        metadata = self.table.metadata_location.removeprefix("file://")
        content = self.read(metadata)
        without_snapshots = json.loads(content) | {"snapshots": [], "refs": {}, "current-snapshot-id": -1}
        self.put(metadata, json.dumps(without_snapshots).encode())
        excluded = self.lake.files() - {file.removeprefix("file://") for file in files}
        outcome = self.clean(TRASH | {"exclude": [file.rsplit("/", 1)[1] for file in excluded]})
        self.put(metadata, content)
        assert len(outcome.deleted) == len(files)
