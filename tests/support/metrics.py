"""Computes the metrics of a data file from its rows, and compares them with its manifest entry."""

import io
import math
import struct
import uuid
from decimal import Context

import pyarrow.parquet

from support import columns
from support.columns import kind_of

FIRST_RESERVED_FIELD_ID = 2147483447
SURROGATES = range(0xD800, 0xE000)
LAST_CODE_POINT = 0x10FFFF
# The metrics of these types are not minimums and maximums of their values.
UNORDERED_TYPES = {"unknown", "variant", "geometry", "geography"}


def order_of(value):
    """Returns a key that orders the values of one type as Iceberg does: -0 is below 0, and NaN is above infinity."""
    if isinstance(value, float):
        return (1, 0, 0) if math.isnan(value) else (0, value, math.copysign(1, value))
    return value


def serialize(type, value):
    """Returns a value in the specification's binary single-value serialization."""
    kind = kind_of(type)
    if kind == "string":
        return value.encode()
    if kind == "uuid":
        return uuid.UUID(value).bytes
    if kind == "decimal":
        unscaled = int(value.scaleb(columns.parameters_of(type)[1], Context(prec=38)))
        return unscaled.to_bytes(max(unscaled, ~unscaled).bit_length() // 8 + 1, "big", signed=True)
    if kind in ("binary", "fixed"):
        return value
    return struct.pack(
        {"boolean": "?", "int": "<i", "date": "<i", "float": "<f", "double": "<d"}.get(kind, "<q"), value
    )


def truncate_upward(value, length):
    """Returns the least value of at most this length that is not below `value`, or None if there is none."""
    if len(value) <= length:
        return value
    for end in reversed(range(length)):
        if isinstance(value, bytes) and value[end] < 0xFF:
            return value[:end] + bytes([value[end] + 1])
        if isinstance(value, str) and ord(value[end]) < LAST_CODE_POINT:
            raised = ord(value[end]) + 1
            return value[:end] + chr(SURROGATES.stop if raised in SURROGATES else raised)
    return None


def metrics_of(type, values, mode):
    """Returns the metrics of one column by their names in a manifest."""
    if mode == "none":
        return {}
    present = [value for value in values if value is not None]
    ordered = sorted((value for value in present if value == value), key=order_of)
    found = {"value_counts": len(values), "null_value_counts": len(values) - len(present)}
    if type in ("float", "double"):
        found["nan_value_counts"] = len(present) - len(ordered)
    if mode == "counts" or not ordered:
        return found
    lower = ordered[0]
    upper = ordered[-1]
    # Java compares UUIDs as two signed longs, and would take such a range for an empty one.
    if type == "uuid" and struct.unpack(">qq", serialize(type, lower)) > struct.unpack(">qq", serialize(type, upper)):
        return found
    if mode != "full" and type in ("string", "binary"):
        (length,) = columns.parameters_of(mode)
        lower = lower[:length]
        upper = truncate_upward(upper, length)
    found["lower_bounds"] = serialize(type, lower)
    if upper is not None:
        found["upper_bounds"] = serialize(type, upper)
    return found


def footer_of(table, file):
    return pyarrow.parquet.read_metadata(io.BytesIO(table.read(file["file_path"])))


def row_groups_of(table, file):
    footer = footer_of(table, file)
    return [footer.row_group(index) for index in range(footer.num_row_groups)]


def start_of(chunk):
    return chunk.dictionary_page_offset or chunk.data_page_offset


def check_file(table, file, mode="truncate(16)", column_modes=None):
    """Asserts that everything in a data file's manifest entry is what the file's content implies."""
    rows = table.rows_in(file)
    groups = row_groups_of(table, file)
    assert file["file_format"] == "PARQUET"
    assert file["file_size_in_bytes"] == len(table.read(file["file_path"]))
    assert file["record_count"] == len(rows) > 0
    assert file["split_offsets"] == [start_of(group.column(0)) for group in groups]

    recorded = {}
    for metric in "value_counts", "null_value_counts", "nan_value_counts", "lower_bounds", "upper_bounds":
        for pair in file[metric] or []:
            recorded.setdefault(pair["key"], {})[metric] = pair["value"]
    sizes = {pair["key"]: pair["value"] for pair in file["column_sizes"] or []}
    for name, field in columns.scalar_fields(table.schema).items():
        found = recorded.pop(field["id"], {})
        if kind_of(field["type"]) in UNORDERED_TYPES:
            continue
        values = [columns.value_at(row, name) for row in rows]
        assert found == metrics_of(field["type"], values, (column_modes or {}).get(name, mode)), (name, field["type"])
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        size = sum(chunk.total_compressed_size for chunk in chunks if chunk.path_in_schema == name)
        assert sizes.get(field["id"]) == (size if found else None), name
    assert all(id >= FIRST_RESERVED_FIELD_ID for id in recorded), "Fields in lists and maps must have no metrics."


def check_totals(table):
    """Asserts that the totals in the summary of the current snapshot are those of its live files."""
    data = table.data_files()
    deletes = table.delete_files()
    expected = {
        "total-records": sum(file["record_count"] for file in data),
        "total-data-files": len(data),
        "total-delete-files": len(deletes),
        "total-files-size": sum(
            file.get("content_size_in_bytes") or file["file_size_in_bytes"] for file in data + deletes
        ),
        "total-position-deletes": sum(file["record_count"] for file in deletes if file["content"] == 1),
        "total-equality-deletes": sum(file["record_count"] for file in deletes if file["content"] == 2),
    }
    summary = table.head()["summary"]
    assert {name: int(summary[name]) for name in expected} == expected
