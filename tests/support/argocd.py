"""Runs the Argo CD health check in Lua 5.1, with only the functions that Argo CD gives to a script in argocd-cm."""

import yaml

from support.cluster import call
from support.servers import ROOT

HEALTH = ROOT / "gitops/argocd/health"
PATCH = yaml.safe_load((HEALTH / "argocd-cm-patch.yaml").read_text())
SANDBOX = """
local check = assert(loadstring(script))
getmetatable("").__index = nil
local health = setfenv(check, {obj = obj, table = table, ipairs = ipairs, pairs = pairs, tostring = tostring})()
io.write(health.status, "\\n", health.message)
"""


def to_lua(value):
    if isinstance(value, list):
        value = dict(enumerate(value, 1))
    if isinstance(value, dict):
        return "{" + ",".join(f"[{to_lua(key)}]={to_lua(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return '"' + "".join(f"\\{byte:03}" for byte in value.encode()) + '"'
    return "nil" if value is None else str(value).lower()


def health(resource):
    script = PATCH["data"][f"resource.customizations.health.lakewarden.io_{resource['kind']}"]
    program = f"local obj, script = {to_lua(resource)}, {to_lua(script)}{SANDBOX}"
    status, message = call("lua", "-", stdin=program).split("\n", 1)
    return {"status": status, "message": message}
