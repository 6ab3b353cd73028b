"""One Iceberg table's place in a catalog, with the client or engine that writes and reads it."""

from contextlib import contextmanager

import pytest
from pyiceberg.catalog import load_catalog

from compat.services import TOKEN
from support import product, tables
from support.faults import QUICK_RETRIES, Faults, http_faults
from support.metastores import hive_faults
from support.servers import unique

ZERO_AGE = {"olderThan": "0s", "allowShortRetention": True}
SITES = "hive3", "hive3-unlocked", "hive4", "hive4-unlocked", "rest", "unity", "flink", "trino"


def on(*names):
    """Runs a test with each of these as its `site`, and marks it with the server that the site needs."""
    parameters = [pytest.param(name, marks=getattr(pytest.mark, name.partition("-")[0])) for name in names]
    return pytest.mark.parametrize("site", parameters, indirect=True)


def disconnect_after_commit():
    """Returns faults that let the next commit land, lose its response, and then set `checks_fail`."""
    faults = Faults()

    def land_unseen(deliver):
        deliver()
        faults.checks_fail = True
        return "lost"

    faults.script = [land_unseen]
    return faults


class RestCatalog:
    def __init__(self, server, path="", warehouse=None):
        self.server = server
        self.path = path
        self.settings = {"warehouse": warehouse} if warehouse else {}
        self.spec = self.spec_at(server)
        self.secrets = {"token": TOKEN}
        self.client = load_catalog("rest", uri=server + path, **self.settings, **self.secrets)

    def spec_at(self, server):
        return {"rest": {"uri": server + self.path} | self.settings}

    @contextmanager
    def spec_with_faults(self, faults):
        with http_faults(self.server, faults, lambda request: request.method == "POST", lambda _: True) as url:
            yield self.spec_at(url)


class HiveCatalog:
    def __init__(self, server, locks):
        self.server = server
        self.locks = locks
        self.spec = self.spec_at(server.uri)
        self.secrets = {}
        self.client = load_catalog("hive", uri=server.uri)

    def spec_at(self, uri):
        properties = {"iceberg.engine.hive.lock-enabled": str(self.locks), "iceberg.hive.lock-timeout-ms": "2000"}
        return {"hive": {"uri": uri}, "properties": properties}

    @contextmanager
    def spec_with_faults(self, faults):
        with hive_faults(self.server, faults) as uri:
            yield self.spec_at(uri)


class Site:
    """A table with the column `id`, in a namespace of its own. PyIceberg writes and reads it."""

    def __init__(self, catalog, folder):
        self.catalog = catalog
        self.folder = folder
        self.namespace = unique("n")
        self.identifier = f"{self.namespace}.t"
        self.warehouse = f"file://{folder}/served"
        self.location = f"{self.warehouse}/db/t"
        catalog.client.create_namespace(self.namespace)

    def table(self):
        return self.catalog.client.load_table(self.identifier)

    def create(self):
        self.catalog.client.create_table(self.identifier, tables.SCHEMA, location=self.location)

    def append(self, *ids):
        tables.append(self.table(), *ids)

    def ids(self):
        return tables.ids(self.table())

    def fill(self, commits=3):
        """Creates the table, and appends the ids from 0 onwards in one commit each."""
        self.create()
        for id in range(commits):
            self.append(id)

    def retry_quickly(self):
        self.table().transaction().set_properties(QUICK_RETRIES).commit_transaction()

    def files(self, folder=""):
        """Lists the table's files, except for the checksum files that Hadoop's local file system adds."""
        return {file for file in tables.files(tables.local(self.location) / folder) if not file.endswith(".crc")}

    def attempt(self, kind, task=None, spec=None, **settings):
        spec = spec or self.catalog.spec
        return product.run_task(spec, self.identifier, task, kind=kind, secrets=self.catalog.secrets, **settings)

    def run(self, kind, task=None, spec=None):
        """Asserts that a task completes, and returns its result."""
        outcome = self.attempt(kind, task, spec)
        assert outcome.reason == "Completed", outcome.message
        return outcome.result

    def copy_from(self, source):
        """Copies the table db.t of a `Lake` to this site."""
        task = {"prefixes": [{"source": source.warehouse, "target": self.warehouse}]}
        task |= {"targetCatalogRef": {"name": "dr"}, "targetIdentifier": self.identifier}
        target = self.catalog.spec | {"ownershipCheck": {"include": [f"{self.namespace}.*"]}}, self.catalog.secrets
        return product.run_task(source.spec, "db.t", task, kind="copyTable", target=target)


class EngineSite(Site):
    """A site whose table an engine writes and reads with SQL."""

    def __init__(self, catalog, folder, engine):
        super().__init__(catalog, folder)
        self.engine = engine

    def create(self):
        self.engine.sql(f"CREATE TABLE {self.identifier} (id BIGINT) WITH ({self.location_option})")

    def append(self, *ids):
        self.engine.sql(f"INSERT INTO {self.identifier} VALUES {', '.join(f'({id})' for id in ids)}")

    def rows(self):
        return sorted(map(tuple, self.engine.sql(f"SELECT * FROM {self.identifier}")))

    def ids(self):
        return [row[0] for row in self.rows()]


class TrinoSite(EngineSite):
    @property
    def location_option(self):
        return f"location = '{self.location}'"


class FlinkSite(EngineSite):
    @property
    def location_option(self):
        return f"'location' = '{self.location}'"
