"""Fixtures for `make compat`. Every test has the marker of the server that it needs, by which the script selects it."""

import pytest
from hive_metastore import ThriftHiveMetastore
from hive_metastore.ttypes import GetTableRequest

from compat import services
from compat.sites import FlinkSite, HiveCatalog, RestCatalog, Site, TrinoSite
from support import servers

SERVERS = "hive3", "hive4", "rest", "unity", "flink", "trino", "kstatus"


def pytest_configure(config):
    for server in SERVERS:
        config.addinivalue_line("markers", f"{server}: `make compat SERVERS={server}` runs this test")


@pytest.fixture(scope="session")
def hive3(tmp_path_factory):
    with services.hive("hive3", tmp_path_factory.mktemp("hive3")) as server:
        yield server


@pytest.fixture(scope="session")
def client_for_hive4():
    """PyIceberg calls `get_table`, which Hive 4.0.1 has removed, so its Thrift client makes the newer call instead."""

    def get_table(client, dbname, tbl_name):
        return client.get_table_req(GetTableRequest(dbname, tbl_name)).table

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ThriftHiveMetastore.Client, "get_table", get_table)
        yield


@pytest.fixture(scope="session")
def hive4(tmp_path_factory, postgres, client_for_hive4):
    with services.hive("hive4", tmp_path_factory.mktemp("hive4"), postgres) as server:
        yield server


@pytest.fixture
def hive4_on_derby(tmp_path_factory, client_for_hive4):
    with services.hive("hive4", tmp_path_factory.mktemp("derby")) as server:
        yield server


@pytest.fixture(scope="session")
def older_rest(tmp_path_factory):
    with servers.older_rest_catalog(tmp_path_factory.mktemp("older-rest")) as uri:
        yield uri


@pytest.fixture(scope="session")
def unity(tmp_path_factory):
    with services.unity(tmp_path_factory.mktemp("unity"), tmp_path_factory.getbasetemp()) as url:
        yield url


@pytest.fixture(scope="session")
def trino(tmp_path_factory, older_rest):
    with services.trino(tmp_path_factory.mktemp("trino"), older_rest) as server:
        yield server


@pytest.fixture(scope="session")
def flink(tmp_path_factory, older_rest):
    with services.flink(tmp_path_factory.mktemp("flink"), older_rest) as server:
        yield server


@pytest.fixture
def site(request, tmp_path):
    """Returns the site that the test's parameter names. See `sites.on`."""
    server, _, variant = request.param.partition("-")
    fixture = request.getfixturevalue
    if server in ("hive3", "hive4"):
        return Site(HiveCatalog(fixture(server), locks=variant != "unlocked"), tmp_path)
    if server == "unity":
        return Site(RestCatalog(fixture("unity"), "/api/2.1/unity-catalog/iceberg", "lake"), tmp_path)
    catalog = RestCatalog(fixture("older_rest"))
    if server == "rest":
        return Site(catalog, tmp_path)
    return {"trino": TrinoSite, "flink": FlinkSite}[server](catalog, tmp_path, fixture(server))
