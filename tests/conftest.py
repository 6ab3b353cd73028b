"""Fixtures that start the servers and create the lakes for both the lake tests and the cluster tests."""

import json

import pytest

from support import clouds, metastores, servers
from support.proxy import Proxy
from support.tables import Lake


def pytest_itemcollected(item):
    if "spark_context" in item.fixturenames:
        item.add_marker("spark")


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    """Gives each test its own cache for the claims that the command line stores, instead of the user's cache."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def other_s3(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("other"), "other-user", "other-secret-key") as server:
        yield server


@pytest.fixture(scope="session")
def gcs(tmp_path_factory):
    with clouds.fake_gcs(tmp_path_factory.mktemp("gcs")) as server:
        yield server


@pytest.fixture(scope="session")
def azure(tmp_path_factory):
    with clouds.azurite(tmp_path_factory.mktemp("azure")) as server:
        yield server


@pytest.fixture
def invalid_credentials(monkeypatch):
    """Puts invalid credentials in the environment, so that Lakewarden never falls back to a metadata service."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "nobody")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "no-secret-key")
    monkeypatch.setenv("AZURE_STORAGE_TOKEN", "nobody")
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(clouds.NO_GOOGLE_ACCOUNT))


@pytest.fixture
def stores(request, tmp_path, invalid_credentials):
    """Returns a function that looks up a store by its name in `clouds.STORES`. Each store starts on first use."""

    def store(name):
        if name == "disk":
            return clouds.Disk(tmp_path)
        server = request.getfixturevalue(name)
        return clouds.S3(server) if name == "s3" else server

    return store


@pytest.fixture(scope="session")
def rest(tmp_path_factory, s3):
    with servers.rest_catalog(tmp_path_factory.mktemp("rest"), s3) as uri:
        yield uri


@pytest.fixture(scope="module")
def older_rest(tmp_path_factory):
    with servers.older_rest_catalog(tmp_path_factory.mktemp("older-rest")) as uri:
        yield uri


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with servers.postgres(tmp_path_factory.mktemp("postgres")) as address:
        yield address


@pytest.fixture(scope="session")
def glue():
    with metastores.moto() as server:
        yield server


@pytest.fixture(scope="session")
def hive(tmp_path_factory):
    with metastores.hive(tmp_path_factory.mktemp("hive")) as server:
        yield server


@pytest.fixture(scope="session")
def spark_context(tmp_path_factory):
    with servers.spark(tmp_path_factory.mktemp("spark")) as session:
        yield session


@pytest.fixture
def spark(spark_context):
    """Creates a new Spark session, so that no catalog keeps a database open from an earlier test."""
    return spark_context.newSession()


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)


@pytest.fixture
def s3_lake(tmp_path, s3):
    return Lake(tmp_path, s3)


@pytest.fixture
def s3_proxy(s3):
    with Proxy(s3.endpoint) as proxy:
        yield proxy
