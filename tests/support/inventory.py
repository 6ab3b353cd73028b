"""Accesses an inventory as its users do: through the task, through the command, and with SQL."""

import json
import sqlite3
from contextlib import closing

import psycopg2

from support import product, servers

KINDS = "tables", "segments", "partitions", "files", "row_groups"
JSON_COLUMNS = "partition_keys", "interesting_columns", "partition_values", "schema", "columns_statistics"


class Inventory:
    def sql(self, query, *values):
        """Runs a query, and returns each row as a dictionary. JSON columns are parsed."""
        with closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(query.replace("?", self.placeholder), *([values] if values else []))
            names = [column[0] for column in cursor.description or []]
            rows = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()] if names else []
            connection.commit()
        return [row | {name: json.loads(row[name]) for name in JSON_COLUMNS if row.get(name)} for row in rows]

    def units(self, kind, table="t"):
        order = "metadata_key" + (", metadata_identifier" if kind != "tables" else "")
        return self.sql(f"SELECT * FROM {kind} WHERE table_name = ? ORDER BY {order}", table)

    def everything(self):
        return {kind: sorted(self.sql(f"SELECT * FROM {kind}"), key=repr) for kind in KINDS}

    def manifests(self, catalog, table, task=None, secrets=None, **settings):
        catalog = catalog | {"inventory": self.spec}
        secrets = self.secrets | (secrets or {})
        return product.manifests(catalog, table, task, secrets, "updateInventory", **settings)

    def update(self, catalog, table="db.t", task=None, *arguments, **settings):
        manifests = self.manifests(catalog, table, task, **settings)
        done = product.lakewarden("run", "-f", "-", "-o", "json", *arguments, stdin=manifests)
        return product.Outcome(done.returncode, done.stdout, done.stderr)

    def command(self, *arguments):
        manifests = self.manifests({"filesystem": {"warehouse": "/nowhere"}}, "db.t")
        return product.lakewarden("inventory", *arguments, "-f", "-", stdin=manifests)


class Sqlite(Inventory):
    placeholder = "?"

    def __init__(self, file):
        self.file = file
        self.spec = {"uri": f"sqlite://{file}"}
        self.secrets = {}

    def connect(self):
        return sqlite3.connect(self.file)


class Postgres(Inventory):
    """An inventory in a new database on the PostgreSQL server at this address."""

    placeholder = "%s"

    def __init__(self, address):
        self.spec = {"uri": f"postgresql://lake@{address}"}
        self.secrets = {"inventory.password": servers.POSTGRES_PASSWORD}
        name = servers.unique("inventory")
        with closing(self.connect()) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        self.spec = {"uri": f"postgresql://lake@{address.removesuffix('postgres')}{name}"}

    def connect(self):
        return psycopg2.connect(self.spec["uri"], password=servers.POSTGRES_PASSWORD)
