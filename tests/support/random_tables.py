"""Seeded random schemas, values and histories for a `JavaTable`."""

import itertools
import math
import struct
import uuid
from decimal import Context, Decimal

from support import columns
from support.columns import FIRST_DAY, LAST_DAY, LAST_MICROSECOND, MICROSECONDS_PER_DAY, kind_of

# Every reader supports these types.
COMMON_TYPES = ["boolean", "int", "long", "float", "double", "date", "timestamp", "timestamptz", "string", "uuid"]
COMMON_TYPES += ["binary", "fixed[3]", "decimal(9, 2)", "decimal(18, 0)", "decimal(20, 5)", "decimal(38, 10)"]
VERSION_3_TYPES = ["timestamp_ns", "timestamptz_ns", "variant", "geometry", "geography"]
PROMOTIONS = {"int": "long", "float": "double", "decimal(9, 2)": "decimal(19, 2)", "decimal(18, 0)": "decimal(38, 0)"}
STRINGS = ["", "a", "A b/c=d%", "żółć", "\U0001f600" * 17, "\U0010ffff" * 20, "a" * 15 + "\ud7ff!", "\uffff", "z" * 300]
FLOATS = [0.0, -0.0, math.nan, math.inf, -math.inf, 1.0, -1.5, 2.0**-149, (2 - 2.0**-23) * 2.0**127]
EMPTY_VARIANT_METADATA = b"\x01\x00\x00"
TRANSFORMS = {
    "boolean": ["identity"],
    "int": ["identity", "bucket[3]", "truncate[1000]"],
    "long": ["identity", "bucket[3]"],
    "date": ["identity", "bucket[2]", "year", "month"],
    "timestamp": ["identity", "bucket[2]", "month", "day", "hour"],
    "timestamptz": ["identity", "year", "day"],
    "string": ["identity", "bucket[3]", "truncate[2]"],
    "uuid": ["bucket[3]"],
    "binary": ["bucket[2]"],
    "decimal": ["identity", "bucket[3]"],
}
KEY_KINDS = {"boolean", "int", "long", "date", "timestamp", "timestamptz", "string", "uuid", "decimal", "binary"}


def random_primitive(random, type):
    """Returns a value of a primitive type, which is often an extreme one."""

    def between(low, high):
        near_zero = random.randint(max(low, -3), 3)
        return random.choice([low, high, near_zero, near_zero, random.randint(low, high)])

    kind = kind_of(type)
    if kind == "boolean":
        return random.random() < 0.5
    if kind == "int":
        # The truncation of a lower value would overflow.
        return between(-(2**31) + 648, 2**31 - 1)
    if kind == "long":
        return between(-(2**63), 2**63 - 1)
    if kind == "float":
        return random.choice([*FLOATS, *struct.unpack("f", struct.pack("f", random.uniform(-9, 9)))])
    if kind == "double":
        return random.choice([*FLOATS, 5e-324, -1.7976931348623157e308, random.uniform(-9, 9)])
    if kind == "date":
        return between(FIRST_DAY, LAST_DAY)
    if kind == "time":
        return between(0, MICROSECONDS_PER_DAY - 1)
    if kind.endswith("_ns"):
        return between(-(9 * 10**18), 9 * 10**18)
    if kind.startswith("timestamp"):
        return between(FIRST_DAY * MICROSECONDS_PER_DAY, LAST_MICROSECOND)
    if kind == "decimal":
        precision, scale = columns.parameters_of(type)
        return Decimal(between(1 - 10**precision, 10**precision - 1)).scaleb(-scale, Context(prec=38))
    if kind == "string":
        return random.choice([*STRINGS, random.randbytes(12).hex()])
    if kind == "uuid":
        return str(uuid.UUID(int=between(0, 2**128 - 1)))
    if kind == "fixed":
        (length,) = columns.parameters_of(type)
        return random.choice([bytes(length), b"\xff" * length, random.randbytes(length)])
    if kind == "binary":
        return random.choice([b"", b"\0", b"\xff" * 20, b"\1" + b"\xff" * 70, random.randbytes(20)])
    if kind == "variant":
        # These are an 8-bit integer and a short string.
        value = random.choice([b"\x0c" + random.randbytes(1), b"\x09hi"])
        return {"metadata": EMPTY_VARIANT_METADATA, "value": value}
    if kind in ("geometry", "geography"):
        return struct.pack("<bIdd", 1, 1, random.uniform(-180, 180), random.uniform(-90, 90))
    assert kind == "unknown"
    return None


def random_value(random, field):
    type = field["type"]
    kind = kind_of(type)
    if not field["required"] and random.random() < 0.2:
        return None
    inner = columns.children(type)
    if kind == "struct":
        return {child["name"]: random_value(random, child) for child in inner}
    if kind == "list":
        return [random_value(random, inner[0]) for _ in range(random.randrange(4))]
    if kind == "map":
        keys = dict.fromkeys(random_value(random, inner[0]) for _ in range(random.randrange(3)))
        return [(key, random_value(random, inner[1])) for key in keys]
    return random_primitive(random, type)


def random_rows(random, schema, ids):
    return [{field["name"]: random_value(random, field) for field in schema["fields"]} | {"id": id} for id in ids]


class History:
    """Makes random schemas of some primitive types, and random changes to a table."""

    def __init__(self, random, types):
        self.random = random
        self.types = types
        self.names = (f"c{number}" for number in itertools.count())
        self.ids = itertools.count()
        # Java cannot read a table from which a source of a partition field or of an equality delete was dropped.
        self.needed_ids = set()
        self.partition_sources = set()
        self.steps = []

    def random_type(self, depth):
        shape = self.random.choice(["struct", "struct", "list", "map"]) if depth else "primitive"
        if shape == "struct":
            return self.random_struct([self.random_type(self.random.randrange(depth)) for _ in range(3)])
        if shape == "list":
            return [self.random_type(depth - 1)]
        if shape == "map":
            return self.random.choice(["string", "int", "date"]), self.random_type(depth - 1)
        return self.random.choice(self.types)

    def random_struct(self, types):
        return {next(self.names) + self.random.choice(["", "", "", "!"]): type for type in types}

    def random_schema(self):
        """Returns a schema with an id, a column of each type, and some nested columns."""
        types = self.types + [self.random_type(depth) for depth in (1, 2, 3)]
        return {"id!": "long"} | self.random_struct(self.random.sample(types, len(types)))

    def play(self, table, version):
        """Makes each kind of change at least once, in a random order, and ends in this format version."""
        changes = [self.append] * 3 + [self.add, self.drop, self.rename, self.promote, self.move, self.repartition]
        changes += [self.add, self.upgrade, self.delete_positions, self.delete_positions, self.delete_keys, self.upsert]
        self.version = version
        for change in [self.append, *self.random.sample(changes, len(changes)), self.delete_positions, self.append]:
            self.steps.append(change.__name__)
            change(table)

    def new_rows(self, table, count):
        return random_rows(self.random, table.schema, itertools.islice(self.ids, count))

    def append(self, table):
        options = {
            "row_group_size": self.random.choice([3, 100]),
            "compression": self.random.choice(["none", "snappy", "gzip", "zstd"]),
            "use_dictionary": self.random.random() < 0.7,
        }
        table.append(self.new_rows(table, self.random.randint(2, 12)), **options)

    def struct_fields(self, table):
        """Returns the fields of structs at every depth by their dotted names, except for the id."""
        fields = columns.all_fields(table.schema)
        return {name: field for name, field in fields.items() if field["name"].startswith("c")}

    def add(self, table):
        structs = [
            name for name, field in columns.all_fields(table.schema).items() if kind_of(field["type"]) == "struct"
        ]
        name = self.random.choice(["", *(f"{name}." for name in structs)]) + next(self.names)
        if table.version < 3:
            return table.add_column(name, self.random_type(self.random.randrange(2)))
        # A float has no JSON form if it is NaN or infinite, and a promotion would have to convert the default.
        type = self.random.choice([type for type in COMMON_TYPES if type not in ("double", *PROMOTIONS)])
        table.add_column(name, type, random_primitive(self.random, type))

    def drop(self, table):
        """Drops a field, unless it is the oldest of its struct. Java reads a struct without stored fields as null."""

        def can_be_dropped(name, field):
            ids = {field["id"]} | {inner["id"] for inner in columns.all_fields(field["type"]).values()}
            oldest = min(sibling["id"] for sibling in table.parent_of(name)[0]["fields"])
            return field["id"] != oldest and not ids & self.needed_ids

        names = [name for name, field in self.struct_fields(table).items() if can_be_dropped(name, field)]
        name = self.random.choice(names)
        table.drop_column(name)
        if self.random.random() < 0.5:
            table.add_column(name, "string")

    def rename(self, table):
        fields = self.struct_fields(table)
        names = [name for name, field in fields.items() if field["id"] not in self.partition_sources]
        table.rename_column(self.random.choice(names), next(self.names))

    def promote(self, table):
        for name, field in self.struct_fields(table).items():
            if str(field["type"]) in PROMOTIONS and self.random.random() < 0.5:
                table.promote(name, PROMOTIONS[field["type"]])

    def move(self, table):
        table.move_first(self.random.choice(list(self.struct_fields(table))))

    def upgrade(self, table):
        if table.version < self.version:
            table.upgrade(self.version)

    def repartition(self, table):
        fields = {
            name: field
            for name, field in columns.scalar_fields(table.schema).items()
            if kind_of(field["type"]) in TRANSFORMS and field["id"] not in self.partition_sources and "." not in name
        }
        terms = []
        for name in self.random.sample(list(fields), self.random.choice([1, 1, 2])):
            terms.append(f"{self.random.choice(TRANSFORMS[kind_of(fields[name]['type'])])}:{name}")
            self.partition_sources.add(fields[name]["id"])
        self.needed_ids |= self.partition_sources
        table.partition_by(*terms)

    def delete_positions(self, table):
        if table.version > 1:
            targets = self.random.sample(table.files, min(3, len(table.files)))
            table.delete_positions(
                {file: self.random.sample(range(len(file.rows)), len(file.rows) // 4 + 1) for file in targets},
                self.random.choice(["full", "none"]),
            )

    def delete_keys(self, table):
        if table.version > 1:
            fields = columns.scalar_fields(table.schema)
            candidates = [name for name, field in fields.items() if kind_of(field["type"]) in KEY_KINDS]
            names = self.random.sample(candidates, self.random.choice([1, 2]))
            self.needed_ids |= {fields[name]["id"] for name in names}
            file = self.random.choice(table.files)
            table.delete_keys(names, file.rows[:2], beside=self.random.choice([file, None]))

    def upsert(self, table):
        if table.version > 1:
            table.upsert(random_rows(self.random, table.schema, [row["id"] for row in table.rows[::5]] or [-1]))
