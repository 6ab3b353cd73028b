"""No output contains a credential, or a control character that came from a table or a server."""

import json
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from support import product, tables
from support.inventory import Sqlite

SECRET = "SEKRET0value"
ESCAPES = "\x1b[2J\x9b2J\x7f\r\nforged"
CATALOG = "apiVersion: lakewarden.io/v1alpha1\nkind: Catalog\nmetadata: {name: lake}\nspec:\n  "


class Echo(BaseHTTPRequestHandler):
    """Rejects every request with an error that quotes the whole request."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        message = f"echo {self.path} {body} {' '.join(self.headers.values())} {ESCAPES}"
        answer = json.dumps({"error": {"message": message}, "message": message}).encode()
        self.send_response(400)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def echo(monkeypatch):
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def printed(manifests, *arguments):
    done = product.lakewarden(*arguments, "-f", "-", stdin=manifests)
    return done.stdout + done.stderr


def check_escaped(text):
    assert {character for character in text if unicodedata.category(character) == "Cc"} <= {"\n"}, text
    assert "\nforged" not in text, text


def check_hidden(catalog, table, secrets):
    for command in "run", "status":
        text = printed(product.manifests(catalog, table, secrets=secrets, kind="verifyTable"), command)
        assert "echo" in text and "SEKRET" not in text, text
        check_escaped(text)


@pytest.mark.parametrize(
    "secrets",
    [
        {"credential": f"id:{SECRET}+/= é"},
        {"credential": "id:other-value", "oauth2-server-uri": "{url}/t?client_secret=" + SECRET},
        {"token": SECRET},
        {"header.X-Api-Key": SECRET},
    ],
)
def test_credentials_are_redacted_when_a_rest_catalog_quotes_the_request(echo, secrets):
    check_hidden({"rest": {"uri": echo}}, "db.t", {key: value.format(url=echo) for key, value in secrets.items()})


@pytest.mark.parametrize("service", ["s3", "glue", "sts"])
@pytest.mark.parametrize("source", ["secret", "environment"])
def test_the_session_token_is_redacted_when_an_aws_service_quotes_it(echo, monkeypatch, service, source):
    keys = {"access-key-id": "id", "secret-access-key": "other-value", "session-token": f"{SECRET}+/=" * 60}
    secrets = {f"client.{name}": value for name, value in keys.items()} if source == "secret" else {}
    if source == "environment":
        for name, value in keys.items():
            monkeypatch.setenv(f"AWS_{name.upper().replace('-', '_')}", value)
    properties = {f"{name}.endpoint": echo for name in ("s3", "glue", "sts")} | {"client.region": "us-east-1"}
    if service == "sts":
        properties["client.assume-role.arn"] = "arn:aws:iam::1:role/r"
    catalog = {"glue": {}} if service == "glue" else {"filesystem": {"warehouse": "s3://bucket/lake"}}
    check_hidden(catalog | {"properties": properties}, "db.t", secrets)


def test_credentials_are_redacted_when_gcs_or_azure_quotes_the_request(echo, monkeypatch):
    gcs = {"filesystem": {"warehouse": "gs://bucket/lake"}, "properties": {"gcs.service.host": echo}}
    check_hidden(gcs, "db.t", {"gcs.oauth2.token": SECRET})
    properties = {"adls.connection-string.account": echo}
    azure = {"filesystem": {"warehouse": "abfss://c@account.dfs.core.windows.net/lake"}, "properties": properties}
    check_hidden(azure, "db.t", {"adls.sas-token.account": f"sv=1&sig={SECRET}%2B%3D"})
    monkeypatch.setenv("AZURE_STORAGE_TOKEN", SECRET)
    check_hidden(azure, "db.t", {})


@pytest.mark.parametrize("location", [f"s3a://key:{SECRET}/rest@b/t", f"s3a://key:{SECRET}@b/t"])
def test_credentials_in_a_location_are_redacted(lake, location):
    text = printed(product.manifests(lake.spec, location), "run")
    assert "spec.location" in text and SECRET not in text, text

    table = lake.catalog.create_table("db.t", tables.SCHEMA)
    tables.edit_json(table.metadata_location, lambda metadata: metadata.update(location=location))
    for command in "run", "status":
        text = printed(product.manifests(lake.spec, "db.t"), command, "-o", "json")
        assert "s3a://" in text and SECRET not in text, text


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (f"properties: token={SECRET}", "spec.properties: invalid type, expected a map at line 5"),
        (f"sql: host=db password={SECRET}", "spec.sql: invalid type"),
        (f"properties: {{token: !!int {SECRET}}}", "line 5"),
        (f"glue: {{}}\n  properties: {{token:{SECRET}}}", "token:[redacted]"),
        (f"rest: {{uri: 'http://127.0.0.1:1', token={SECRET}}}", "unknown field"),
        (f"stateLocation: 's3a://key:{SECRET}/rest@b'", "spec.stateLocation"),
        (f"inventory: {{uri: 'postgresql://me:{SECRET}/x@127.0.0.1:1/db'}}", "spec.inventory.uri"),
    ],
)
def test_an_error_in_a_manifest_does_not_print_its_secrets(spec, words):
    text = printed(CATALOG + spec, "validate")
    assert words in text and SECRET not in text, text


def test_the_command_line_accepts_inline_credentials_with_a_warning(lake):
    tables.append(lake.catalog.create_table("db.t", tables.SCHEMA), 1)
    outcome = product.run_task(lake.spec | {"properties": {"token": SECRET}}, "db.t", kind="verifyTable")
    assert outcome.reason == "Completed"
    assert "spec.propertiesFrom" in outcome.output and SECRET not in outcome.output


def test_control_characters_in_a_location_are_escaped(lake, tmp_path):
    location = f"{tmp_path}/t\x1b[2J\x9b2J\x7f"
    table = lake.catalog.create_table("db.t", tables.SCHEMA)
    tables.edit_json(table.metadata_location, lambda metadata: metadata.update(location=location))
    inventory = Sqlite(tmp_path / "inventory.db")
    inventory.update(lake.spec)
    manifests = product.manifests(lake.spec | {"inventory": inventory.spec}, "db.t")
    for command in ["run"], ["status"], ["inventory", "list"]:
        assert "t\\u001b[2J\\u009b2J\\u007f" in printed(manifests, *command)
        for format in "table", "json", "yaml":
            check_escaped(printed(manifests, *command, "-o", format))
    for format, parse in ("json", json.loads), ("yaml", yaml.safe_load):
        (table,) = parse(product.lakewarden("status", "-f", "-", "-o", format, stdin=manifests).stdout)["items"]
        assert location in product.condition(table, "Ready")["message"]


def test_control_characters_from_a_server_are_escaped_in_the_log(echo):
    manifests = yaml.safe_dump(product.resource("Catalog", "lake", {"rest": {"uri": echo}, "discovery": {}}))
    text = printed(manifests, "run")
    assert "not every table could be listed" in text and "\\u000aforged" in text, text
    check_escaped(text)
