"""Starts Lakewarden, its peers and the servers, and measures one run."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
TABLES = Path(os.environ["LAKEWARDEN_CACHE"], "bench")
KEY = "lakewarden"
SECRET = "bench-secret-key"
IMAGE_ENV = re.findall(r"^ENV (.+)$", (HERE.parents[1] / "Dockerfile").read_text(), re.MULTILINE)
Json = dict[str, Any]


@dataclass
class Sample:
    seconds: float
    mebibytes: int
    answer: str = ""


def digest(items: Iterable[str]) -> str:
    ordered = sorted(items)
    return f"{len(ordered)} items, {hashlib.sha256(json.dumps(ordered).encode()).hexdigest()[:16]}"


def table(kind: str, files: int, size: int = 0) -> Path:
    """Returns the warehouse of a generated table. The table is generated once and then cached."""
    warehouse = TABLES / f"{kind}-{files}-{size}"
    if not (warehouse / "orphans.json").exists():
        shutil.rmtree(warehouse, ignore_errors=True)
        subprocess.run([sys.executable, HERE / "tables.py", kind, warehouse, str(files), str(size)], check=True)
    return warehouse


def measured(*command: str | Path) -> tuple[Sample, str]:
    ended = subprocess.run([sys.executable, "-S", HERE / "measure.py", *command], stdout=subprocess.PIPE, text=True)
    if ended.returncode:
        sys.exit(f"{command} failed: {ended.stdout}")
    output, _, figures = ended.stdout.rpartition("\n")
    return Sample(*json.loads(figures)), output


def ours(scratch: Path, catalogs: Json, task: Json, *flags: str, format: str = "Iceberg") -> tuple[Sample, Json]:
    """Runs one task on db.t of the Catalog `lake`, and measures the whole process."""
    specs = [("Catalog", name, spec) for name, spec in catalogs.items()] + [
        ("Table", "t", {"catalogRef": {"name": "lake"}, "identifier": "db.t", "format": format}),
        ("MaintenanceRun", "r", {"tableRef": {"name": "t"}, "tasks": [task]}),
    ]
    documents = (
        {"apiVersion": "lakewarden.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
        for kind, name, spec in specs
    )
    (manifest := scratch / "run.yaml").write_text("\n---\n".join(map(json.dumps, documents)))
    binary = "env", *IMAGE_ENV, os.environ["LAKEWARDEN_BINARY"]
    sample, output = measured(*binary, "run", "-f", manifest, "-o", "json", *flags)
    (result,) = json.loads(output)["items"][0]["status"]["tasks"][0].values()
    return sample, result


@contextmanager
def background(*command: str | Path, **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


class Peer:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def run(self, *request: Any) -> Sample:
        assert self.process.stdin and self.process.stdout
        print(json.dumps(request), file=self.process.stdin, flush=True)
        seconds, peak, answer = json.loads(self.process.stdout.readline())
        return Sample(seconds, peak, digest(answer))


@contextmanager
def peer(name: str, settings: Json) -> Iterator[Peer]:
    command = sys.executable, str(HERE / "peers.py"), name, json.dumps(settings)
    with background(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield Peer(process)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def rclone(*arguments: str | Path) -> tuple[Sample, str]:
    return measured("rclone", "--config=", "--quiet", *arguments)


@dataclass
class Minio:
    port: int

    def properties(self, port: int | None = None) -> dict[str, str]:
        endpoint = {"s3.endpoint": f"http://127.0.0.1:{port or self.port}", "s3.path-style-access": "true"}
        return endpoint | {"client.region": "us-east-1", "s3.access-key-id": KEY, "s3.secret-access-key": SECRET}

    def remote(self, path: str) -> str:
        keys = f"access_key_id={KEY},secret_access_key={SECRET}"
        return f":s3,provider=Minio,endpoint='http://127.0.0.1:{self.port}',{keys}:lake/{path}"


@contextmanager
def minio(folder: Path) -> Iterator[Minio]:
    server = Minio(free_port())
    env = os.environ | {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_BROWSER": "off"}
    address = f"--address=127.0.0.1:{server.port}"
    with background("minio", "server", "--quiet", address, f"--certs-dir={folder}/certs", folder / "data", env=env):
        rclone("mkdir", "--low-level-retries=20", server.remote(""))
        yield server
