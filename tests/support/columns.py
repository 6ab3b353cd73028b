"""Iceberg schemas in their JSON form, and rows as plain Python values that can hold every value exactly.

Dates, times and timestamps are integers in their type's unit. A UUID is its text, a struct is a dict, and a map is a
list of pairs. A variant is a dict of its `metadata` and `value`, and a geometry is its well-known binary.
"""

import io
import itertools
import re
import uuid
from datetime import date, datetime, timedelta

import pyarrow
import pyarrow.parquet

ARROW_TYPES = {
    "boolean": pyarrow.bool_(),
    "int": pyarrow.int32(),
    "long": pyarrow.int64(),
    "float": pyarrow.float32(),
    "double": pyarrow.float64(),
    "date": pyarrow.date32(),
    "time": pyarrow.time64("us"),
    "timestamp": pyarrow.timestamp("us"),
    "timestamptz": pyarrow.timestamp("us", "UTC"),
    "timestamp_ns": pyarrow.timestamp("ns"),
    "timestamptz_ns": pyarrow.timestamp("ns", "UTC"),
    "string": pyarrow.string(),
    "binary": pyarrow.binary(),
    "geometry": pyarrow.binary(),
    "geography": pyarrow.binary(),
    "variant": pyarrow.struct([pyarrow.field(name, pyarrow.binary(), False) for name in ("metadata", "value")]),
}
EPOCH = datetime(1970, 1, 1)
FIRST_DAY = (date.min - EPOCH.date()).days
LAST_DAY = (date.max - EPOCH.date()).days
MICROSECONDS_PER_DAY = 86_400_000_000
LAST_MICROSECOND = (LAST_DAY + 1) * MICROSECONDS_PER_DAY - 1


def parse_type(short, ids):
    """Converts a short notation to Iceberg's JSON, with field ids from the iterator `ids`.

    A dict is a struct, in which a name that ends with "!" is required. `[element]` is a list, and `(key, value)` is a
    map. A string is the name of a primitive type.
    """
    if isinstance(short, dict):
        fields = [
            {"id": next(ids), "name": name.rstrip("!"), "required": name.endswith("!"), "type": parse_type(inner, ids)}
            for name, inner in short.items()
        ]
        return {"type": "struct", "fields": fields}
    if isinstance(short, list):
        element = {"element-id": next(ids), "element": parse_type(short[0], ids), "element-required": False}
        return {"type": "list"} | element
    if isinstance(short, tuple):
        key = {"key-id": next(ids), "key": parse_type(short[0], ids)}
        value = {"value-id": next(ids), "value": parse_type(short[1], ids), "value-required": False}
        return {"type": "map"} | key | value
    return short


def parse_schema(short):
    return parse_type(short, itertools.count(1))


def kind_of(type):
    """Returns a type's name without its parameters, such as "decimal" or "struct"."""
    return type["type"] if isinstance(type, dict) else re.match(r"\w+", type)[0]


def parameters_of(type):
    return [int(number) for number in re.findall(r"\d+", type)]


def children(type):
    """Returns the fields of a struct, the element of a list, or the key and value of a map, all as fields."""
    if kind_of(type) == "struct":
        return type["fields"]
    names = {"list": ["element"], "map": ["key", "value"]}.get(kind_of(type), [])
    return [
        {"id": type[f"{name}-id"], "name": name, "type": type[name], "required": type.get(f"{name}-required", True)}
        for name in names
    ]


def all_fields(type, prefix=""):
    """Returns the fields at every depth by their dotted names."""
    found = {}
    for field in children(type):
        name = prefix + field["name"]
        found |= {name: field} | all_fields(field["type"], f"{name}.")
    return found


def scalar_fields(struct, prefix=""):
    """Returns the primitive fields that are not inside a list or a map, by their dotted names."""
    found = {}
    for field in struct["fields"]:
        if kind_of(field["type"]) == "struct":
            found |= scalar_fields(field["type"], f"{prefix}{field['name']}.")
        elif isinstance(field["type"], str):
            found[prefix + field["name"]] = field
    return found


def value_at(row, name):
    """Returns the value of a dotted name, which is None if one of its parents is."""
    for part in name.split("."):
        row = None if row is None else row.get(part)
    return row


def select(struct, names):
    """Returns a struct with only the fields that have these dotted names, and their parents."""
    fields = []
    for field in struct["fields"]:
        inner = [name.split(".", 1)[1] for name in names if name.startswith(field["name"] + ".")]
        if inner:
            fields.append(field | {"type": select(field["type"], inner)})
        elif field["name"] in names:
            fields.append(field)
    return {"type": "struct", "fields": fields}


def to_json(type, value):
    """Returns a primitive value as the specification's JSON single-value serialization has it."""
    kind = kind_of(type)
    if value is None:
        return None
    if kind == "date":
        return (EPOCH + timedelta(days=value)).date().isoformat()
    if kind == "time":
        return (EPOCH + timedelta(microseconds=value)).time().isoformat()
    if kind.startswith("timestamp"):
        micros, nanos = divmod(value, 1000 if kind.endswith("_ns") else 1)
        text = (EPOCH + timedelta(microseconds=micros)).isoformat(timespec="microseconds")
        return text + (f"{nanos:03}" if kind.endswith("_ns") else "") + ("+00:00" if "tz" in kind else "")
    if kind == "decimal":
        return format(value, "f")
    return value.hex().upper() if isinstance(value, bytes) else value


def placeholder(type):
    """Returns a value for a required field whose parent is null. Arrow needs one, but Parquet does not store it."""
    kind = kind_of(type)
    if kind == "fixed":
        return bytes(*parameters_of(type))
    others = {"struct": {}, "list": [], "map": [], "boolean": False, "string": "", "uuid": str(uuid.UUID(int=0))}
    others |= {"variant": {"metadata": b"", "value": b""}, "binary": b"", "geometry": b"", "geography": b""}
    return others.get(kind, 0)


def to_arrow(field, values, has_ids):
    """Returns the Arrow field and the array for the values of an Iceberg field."""
    type = field["type"]
    kind = kind_of(type)
    if field["required"]:
        values = [placeholder(type) if value is None else value for value in values]
    nulls = pyarrow.array([value is None for value in values], pyarrow.bool_())
    if kind == "struct":
        stored = [child for child in type["fields"] if child["type"] != "unknown"]
        parts = [to_arrow(child, [(value or {}).get(child["name"]) for value in values], has_ids) for child in stored]
        fields, arrays = zip(*parts, strict=True)
        array = pyarrow.StructArray.from_arrays(arrays, fields=fields, mask=nulls)
    elif kind in ("list", "map"):
        offsets = pyarrow.array([0, *itertools.accumulate(len(value or []) for value in values)], pyarrow.int32())
        items = [item for value in values for item in value or []]
        if kind == "list":
            element, elements = to_arrow(children(type)[0], items, has_ids)
            array = pyarrow.ListArray.from_arrays(offsets, elements, pyarrow.list_(element), mask=nulls)
        else:
            key, keys = to_arrow(children(type)[0], [item[0] for item in items], has_ids)
            item, mapped = to_arrow(children(type)[1], [item[1] for item in items], has_ids)
            array = pyarrow.MapArray.from_arrays(offsets, keys, mapped, pyarrow.map_(key, item), mask=nulls)
    elif kind == "uuid":
        storage = pyarrow.array([value and uuid.UUID(value).bytes for value in values], pyarrow.binary(16))
        array = pyarrow.ExtensionArray.from_storage(pyarrow.uuid(), storage)
    elif kind == "decimal":
        array = pyarrow.array(values, pyarrow.decimal128(*parameters_of(type)))
    elif kind == "fixed":
        array = pyarrow.array(values, pyarrow.binary(*parameters_of(type)))
    else:
        array = pyarrow.array(values, ARROW_TYPES[kind])
    metadata = {"PARQUET:field_id": str(field["id"])} if has_ids else None
    return pyarrow.field(field["name"], array.type, not field["required"], metadata), array


def to_parquet(schema, rows, has_ids=True, **options):
    """Returns the content of a Parquet file that PyArrow has written with these options."""
    _, array = to_arrow({"id": 0, "name": "row", "required": True, "type": schema}, rows, has_ids)
    table = pyarrow.Table.from_arrays(array.flatten(), schema=pyarrow.schema(array.type))
    defaults = {"compression": "zstd", "store_decimal_as_integer": True, "store_schema": False}
    content = io.BytesIO()
    pyarrow.parquet.write_table(table, content, **(defaults | options))
    return content.getvalue()


def from_scalar(scalar):
    type = scalar.type
    if not scalar.is_valid:
        return None
    if type == pyarrow.uuid():
        return str(scalar.as_py())
    if isinstance(type, pyarrow.BaseExtensionType):
        return from_scalar(scalar.value)
    if pyarrow.types.is_temporal(type):
        return scalar.value
    if pyarrow.types.is_struct(type):
        return {field.name: from_scalar(scalar[index]) for index, field in enumerate(type)}
    if pyarrow.types.is_map(type):
        return [(from_scalar(entry[0]), from_scalar(entry[1])) for entry in scalar.values]
    if pyarrow.types.is_nested(type):
        return [from_scalar(element) for element in scalar.values]
    return scalar.as_py()


def from_arrow(table):
    """Returns the rows of an Arrow table."""

    def values(column):
        is_plain = column.type in (pyarrow.int64(), pyarrow.string())
        return column.to_pylist() if is_plain else [from_scalar(scalar) for scalar in column]

    return [dict(zip(table.column_names, row, strict=True)) for row in zip(*map(values, table.columns), strict=True)]


def from_parquet(content):
    return from_arrow(pyarrow.parquet.ParquetFile(io.BytesIO(content)).read())


def comparable(rows):
    """Returns the rows as sorted text, in which NaN equals NaN, -0 differs from 0, and a null field is left out."""

    def normalize(value):
        if isinstance(value, dict):
            return {name: normalize(inner) for name, inner in sorted(value.items()) if inner is not None}
        if isinstance(value, tuple):
            return tuple(map(normalize, value))
        if isinstance(value, list):
            items = list(map(normalize, value))
            return sorted(items, key=repr) if items and isinstance(items[0], tuple) else items
        return value

    return sorted(repr(normalize(row)) for row in rows)
