"""seed.py FOLDER: seeds the corpus of each fuzz target with files from the tables in tests/fixtures."""

import hashlib
import io
import json
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import fastavro

ARCHIVE = Path(__file__).parents[1] / "tests/fixtures/tables.tar.gz"
LOCATIONS = [
    "s3a://b/t/p=a%3Ab/f\ns3://b/t/\nfile:/x",
    "file:///w/../w//f\n/w\ns3://d/a//b",
    "1h30m",
    "2026-01-01T00:00:00Z",
]
EXPRESSIONS = [
    "c1 LIKE 'a\\_%' OR NOT (c2 BETWEEN -1 AND 1e3 AND c8)",
    "c3 <> 1.5 AND `c4` NOT IN (1.25, '2') AND c1 IS NOT NULL",
    "DATE '2026-01-01' <= c5 AND c6 < TIMESTAMP '2026-01-01 00:00:00.5+01:00'",
    "c7 = '00000000-0000-0000-0000-000000000001'",
    "bucket(16, a.`b.c`) DESC NULLS LAST",
]
VECTOR_MAGIC = bytes.fromhex("d1d33964")
TIME = "2026-01-01T00:00:00Z"
RECORDS: list[dict[str, Any]] = [
    {"id": "a", "attempt": 1, "sequence": 1, "base": "/v1", "state": "Open"}
    | {"request": {"type": "update", "table": "db.t", "body": {"updates": []}, "premises": "x"}},
    {"tableLocation": "/t", "trashedAt": TIME, "dueAt": TIME, "files": [{"path": "/t/a", "size": 1}]},
    {"location": "/t", "sourceLocation": "/s", "inCatalog": True}
    | {"latest": {"metadataLocation": "/t/v1", "sourceVersion": "v1", "sourceUpdatedMs": 1}},
    {"files": [["/t/a", 1]], "prefixes": [{"source": "/s", "target": "/t"}]},
    {"catalog": {"filesystem": {"warehouse": "/w"}}, "work": {"survey": {}}},
]
DELETES = {
    "type": "record",
    "name": "row",
    "fields": [{"name": "file_path", "type": "string", "field-id": 2147483546}, {"name": "pos", "type": "long"}],
}


def avro(schema: Any, records: list[Any], codec: str) -> bytes:
    file = io.BytesIO()
    fastavro.writer(file, schema, records, codec=codec, sync_marker=bytes(16))
    return file.getvalue()


def first_bitmap(puffin: bytes) -> bytes:
    """Returns the bitmap of the first deletion vector, whose length precedes its magic and includes it."""
    start = puffin.index(VECTOR_MAGIC)
    length = int.from_bytes(puffin[start - 4 : start], "big")
    return puffin[start + len(VECTOR_MAGIC) : start + length]


def seeds() -> Iterator[tuple[str, bytes]]:
    yield from (("expressions", text.encode()) for text in EXPRESSIONS)
    yield from (("locations", text.encode()) for text in LOCATIONS)
    yield from (("records", json.dumps({"formatVersion": 1} | record).encode()) for record in RECORDS)
    for codec in "null", "deflate":
        rows = avro(DELETES, [{"file_path": path, "pos": 1} for path in ("/a/x", "/a/x", "/b")], codec)
        yield "manifests", rows
        yield from (
            ("avro", rows.replace(b"\x08null", name)) for name in (b"\x08null", b"\x0csnappy", b"\x12zstandard")
        )
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            file = archive.extractfile(member) if member.isfile() else None
            content = file.read() if file else b""
            if member.name.endswith(f"_delta_log/{0:020}.json"):
                yield "commits", content
            elif member.name.endswith(".checkpoint.parquet"):
                yield "checkpoints", content
            elif content.startswith(b"PFA1"):
                yield "puffin", content
                if VECTOR_MAGIC in content:
                    yield "vectors", first_bitmap(content)
            elif content.startswith(b"PAR1") and "/db/v" in member.name:
                # The first page follows the magic bytes.
                yield "pages", content[4:128]
            elif member.name.endswith(".metadata.json") and content.startswith(b"{"):
                yield "records", content
            elif content.startswith(b"Obj\1") and "/db/v" in member.name:
                # The seed is not compressed, so that a mutated byte changes only one field.
                reader = fastavro.reader(io.BytesIO(content))
                seed = avro(json.loads(reader.metadata["avro.schema"]), list(reader)[:2], "null")
                yield "avro", seed
                yield "manifests", seed


if __name__ == "__main__":
    for target, seed in seeds():
        Path(sys.argv[1], target).mkdir(parents=True, exist_ok=True)
        Path(sys.argv[1], target, hashlib.sha1(seed).hexdigest()).write_bytes(seed)
