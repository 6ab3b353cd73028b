"""One interface to a local disk, MinIO, fake-gcs-server and Azurite. No client here shares code with Lakewarden."""

import base64
import hmac
import http.client
import json
import os
import random
import re
import time
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlencode, urlsplit
from xml.etree import ElementTree

import requests
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.io.pyarrow import PyArrowFileIO

from support import tables
from support.delta import Delta
from support.proxy import Proxy
from support.servers import HOST, free_port, key_of, serving, unique

STORES = ["disk", "s3", "gcs", "azure"]
TRASH = {"trash": {"keepFor": "7d"}}
# This fills two parts of a multipart upload and starts a third.
LARGE = random.Random(0).randbytes((16 << 20) + 5)
ACCOUNT = "account"
ACCOUNT_KEY = base64.b64encode(b"azurite-secret-key").decode()
AZURE_HOST = f"{ACCOUNT}.dfs.core.windows.net"
# With this service account key, object_store does not request a token.
NO_GOOGLE_ACCOUNT = {"disable_oauth": True, "client_email": "", "private_key": "", "private_key_id": ""}


class HostlessIO(PyArrowFileIO):
    """Removes the host from Azure locations, because PyArrow would read `container@host` as the container's name."""

    @staticmethod
    def parse_location(location, properties=None):
        return PyArrowFileIO.parse_location(re.sub(r"^(\w+://\w+)@[^/]+", r"\1", location))


class Store:
    """The base class of the stores.

    `settings` and `keys` are the properties that a Catalog needs for the store. `settings_for(url)` returns the
    settings for a different endpoint, such as a proxy.
    """

    endpoint = None
    keys = {}
    for_pyiceberg = {}
    for_delta = None

    @property
    def settings(self):
        return self.settings_for(self.endpoint)

    def new_location(self):
        return f"{self.root}/{unique('w')}"

    def files(self, location, include_state=False):
        """Lists the files below `location`. Lakewarden's state is left out unless `include_state` is set."""
        found = (f"{location}/{name}" for name in self.list_names(location))
        return {file for file in found if include_state or "/_lakewarden/" not in file}


class Disk(Store):
    def __init__(self, folder):
        self.root = f"file://{folder}"

    def settings_for(self, url):
        return {}

    def put(self, location, body=b"orphan"):
        tables.put_file(tables.local(location), body, time.time())
        return location

    def read(self, location):
        return tables.local(location).read_bytes()

    def list_names(self, location):
        folder = tables.local(location)
        return [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]


class S3(Store):
    root = "s3://lake"

    def __init__(self, minio):
        self.minio = minio
        self.endpoint = minio.endpoint
        self.keys = minio.keys
        self.put = partial(minio.put, old=False)
        self.read = minio.read
        self.files = minio.files
        self.for_delta = Delta(self.root, minio).options

    def settings_for(self, url):
        return self.minio.settings | {"s3.endpoint": url}


class Emulator(Store):
    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.session = requests.Session()
        self.session.trust_env = False

    def call(self, method, path, **options):
        answer = self.session.request(method, self.endpoint + path, **options)
        answer.raise_for_status()
        return answer


class Gcs(Emulator):
    """A client for the GCS emulator, which does not check tokens."""

    root = "gs://lake"
    keys = {"gcs.oauth2.token": "google-bearer"}
    for_pyiceberg = {"gcs.oauth2.token-expires-at": "4102444800000"}

    def __init__(self, endpoint):
        super().__init__(endpoint)
        self.for_delta = {
            "google_service_account_key": json.dumps(NO_GOOGLE_ACCOUNT | {"gcs_base_url": endpoint}),
            "allow_http": "true",
        }
        self.call("POST", "/storage/v1/b", json={"name": "lake"})

    def settings_for(self, url):
        return {"gcs.service.host": url}

    def put(self, location, body=b"orphan"):
        self.call(
            "POST", "/upload/storage/v1/b/lake/o", params={"uploadType": "media", "name": key_of(location)}, data=body
        )
        return location

    def read(self, location):
        return self.call("GET", f"/download/storage/v1/b/lake/o/{quote(key_of(location), safe='')}").content

    def list_names(self, location):
        prefix = f"{key_of(location)}/"
        items = self.call("GET", "/storage/v1/b/lake/o", params={"prefix": prefix}).json().get("items", [])
        return [item["name"].removeprefix(prefix) for item in items]


class Azure(Emulator):
    root = f"abfss://lake@{AZURE_HOST}"
    keys = {"adls.account-key": ACCOUNT_KEY}

    def __init__(self, endpoint):
        super().__init__(endpoint)
        self.for_pyiceberg = {
            "adls.dfs-storage-authority": urlsplit(endpoint).netloc,
            "adls.dfs-storage-scheme": "http",
        }
        self.for_delta = {
            "azure_storage_account_key": ACCOUNT_KEY,
            "azure_storage_endpoint": f"{endpoint}/{ACCOUNT}",
            "allow_http": "true",
        }
        self.on_container("PUT", "", params={"restype": "container"})

    def settings_for(self, url):
        address = {"adls.blob-storage-authority": urlsplit(url).netloc, "adls.blob-storage-scheme": "http"}
        return address | {"adls.account-name": ACCOUNT}

    @staticmethod
    def signature(permissions="rwdlc", year=2100):
        """Returns an account SAS token. Azurite checks its permissions and its expiry."""
        fields = {"sp": permissions, "ss": "b", "srt": "co", "se": f"{year}-01-01T00:00:00Z", "sv": "2019-12-12"}
        signed = "{}\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format(ACCOUNT, **fields)
        digest = hmac.digest(base64.b64decode(ACCOUNT_KEY), signed.encode(), "sha256")
        return urlencode(fields | {"sig": base64.b64encode(digest)})

    def on_container(self, method, path, **options):
        return self.call(method, f"/{ACCOUNT}/lake{quote(path)}?{self.signature()}", **options)

    def put(self, location, body=b"orphan", **metadata):
        headers = {"x-ms-blob-type": "BlockBlob"} | {f"x-ms-meta-{key}": value for key, value in metadata.items()}
        self.on_container("PUT", f"/{key_of(location)}", data=body, headers=headers)
        return location

    def read(self, location):
        return self.on_container("GET", f"/{key_of(location)}").content

    def list_names(self, location):
        prefix = f"{key_of(location)}/"
        listing = self.on_container("GET", "", params={"restype": "container", "comp": "list", "prefix": prefix})
        return [name.text.removeprefix(prefix) for name in ElementTree.fromstring(listing.content).iter("Name")]


@contextmanager
def fake_gcs(folder):
    port = free_port()
    # Because the public host has no port, the emulator also serves requests that arrive through a proxy.
    address = ["-scheme", "http", "-host", HOST, "-port", str(port), "-public-host", HOST]
    with serving(["fake-gcs-server", *address, "-backend", "memory", "-log-level", "error"], port, folder):
        yield Gcs(f"http://{HOST}:{port}")


@contextmanager
def azurite(folder):
    port = free_port()
    programs = Path(os.environ["LAKEWARDEN_TOOLS"], "azurite/bin")
    command = [programs / "node", programs / "azurite-blob", "--blobHost", HOST, "--blobPort", str(port)]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--silent", "--skipApiVersionCheck"]
    with serving(command, port, folder, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{ACCOUNT_KEY}"}):
        yield Azure(f"http://{HOST}:{port}")


class StoreProxy(Proxy):
    """A proxy that forwards all response headers, because GCS uploads and Azure errors depend on them."""

    def forward(self, request):
        with closing(http.client.HTTPConnection(self.upstream)) as connection:
            connection.request(request.method, request.path, request.body, request.headers)
            response = connection.getresponse()
            framing = ["connection", "transfer-encoding"] + ["content-length"] * (request.method != "HEAD")
            kept = [header for header in response.getheaders() if header[0].lower() not in framing]
            return response.status, response.read(), *kept


class StoreLake(tables.Lake):
    """A SQLite catalog whose warehouse is in any of the stores."""

    def __init__(self, folder, store, name="default", warehouse=None):
        self.folder = folder
        self.store = store
        self.warehouse = warehouse or store.new_location()
        # Lake uses `s3` for any store in which it cannot change modification times.
        self.s3 = store
        uri = f"sqlite:///{folder}/{name}.db"
        self.io = store.settings | store.keys | store.for_pyiceberg | {"py-io-impl": f"{__name__}.HostlessIO"}
        self.catalog = SqlCatalog("default", uri=uri, warehouse=self.warehouse, **self.io)
        self.catalog.create_namespace_if_not_exists("db")
        self.spec = {"sql": {"uri": uri}, "properties": store.settings}

    def orphan(self, name="orphan", body=b"orphan"):
        return self.store.put(f"{self.warehouse}/db/t/data/{name}", body)

    def succeeds(self, *arguments, **settings):
        outcome = self.clean(*arguments, **settings)
        assert outcome.reason == "Completed", outcome.message
        return outcome

    @contextmanager
    def proxied(self):
        with StoreProxy(self.store.endpoint) as proxy:
            self.spec["properties"] = self.spec["properties"] | self.store.settings_for(proxy.url)
            yield proxy
