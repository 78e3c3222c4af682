"""Calls every operation of an OpenAPI document, and checks each request and answer against it.

Usage: call_openapi.py DOCUMENT RAW_IMAGE. In the lab at $UNDERCROFT_URL, node0 has IPMI and runs the stack
`site`, node1 has Redfish, and node2 has failed because its BMC refuses the login.
"""

import base64
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import yaml
from jsonschema import Draft202012Validator
from openapi_spec_validator import OpenAPIV31SpecValidator

Json = dict[str, Any]
Body = Json | bytes | None
Headers = dict[str, str]

TOKEN = os.environ["UNDERCROFT_TOKEN"]
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PARSERS: dict[str, Callable[[bytes], Any]] = {"application/json": json.loads, "application/yaml": yaml.safe_load}


def closed(schema: Json) -> Json:
    """The schema of a value, made to refuse properties that it does not name, at any depth."""
    return {**closed_within(schema), "unevaluatedProperties": False}


def closed_within(schema: Json) -> Json:
    """Leaves the top open, since a schema that refers to this one may add properties."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: closed(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = closed(schema["items"])
    return schema


class Api:
    """A client that knows only the document, and notes which parts of it are still untried."""

    def __init__(self, document: Json) -> None:
        self.components = document["components"]
        self.closed_schemas = {name: closed_within(it) for name, it in self.components["schemas"].items()}
        self.operations: dict[str, Json] = {}
        self.untried: set[tuple[str, str]] = set()
        for path, item in document["paths"].items():
            for method in item.keys() - {"parameters"}:
                operation = {"security": document["security"], **item[method], "method": method, "path": path}
                parameters = map(self.resolve, item.get("parameters", []) + operation.get("parameters", []))
                operation["parameters"] = {parameter["name"]: parameter for parameter in parameters}
                self.operations[operation["operationId"]] = operation
                successes = [status for status in operation["responses"] if status.startswith("2")]
                self.untried |= {(operation["operationId"], it) for it in [*successes, *operation["parameters"]]}

    def resolve(self, part: Json) -> Json:
        if "$ref" not in part:
            return part
        section, name = part["$ref"].split("/")[2:]
        return self.components[section][name]

    def check(self, value: object, schema: Json) -> None:
        root = {**closed(schema), "components": {"schemas": self.closed_schemas}}
        Draft202012Validator(root, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)

    def target(self, name: str, arguments: Json) -> str:
        operation, query = self.operations[name], {}
        for key, value in arguments.items():
            parameter = operation["parameters"][key]
            self.check(value, parameter["schema"])
            if parameter["in"] == "query":
                query[key] = value if isinstance(value, str) else json.dumps(value)
        return operation["path"].format(**arguments) + (f"?{urlencode(query)}" if query else "")

    def encode(self, name: str, body: Body) -> tuple[bytes | None, Headers]:
        if body is None:
            assert "requestBody" not in self.operations[name], f"{name} needs a body"
            return None, {}
        content = self.operations[name]["requestBody"]["content"]
        if isinstance(body, bytes):
            assert content.keys() & {"application/octet-stream", "*/*"}, f"{name} takes no bytes"
            return body, {"Content-Type": "application/octet-stream"}
        self.check(body, content["application/json"]["schema"])
        return json.dumps(body).encode(), {"Content-Type": "application/json"}

    @contextmanager
    def open(
        self, name: str, status: int, body: Body, login: Headers, /, **arguments: Any
    ) -> Iterator[tuple[HTTPResponse, Json | None]]:
        """Checks an answer up to its body, and gives it with the document's entry for its media type."""
        operation = self.operations[name]
        data, headers = self.encode(name, body)
        with closing(HTTPConnection(urlsplit(os.environ["UNDERCROFT_URL"]).netloc, timeout=60)) as connection:
            connection.request(operation["method"].upper(), self.target(name, arguments), data, headers | login)
            answer = connection.getresponse()
            assert answer.status == status, f"{name} gave {answer.status}, not {status}: {answer.read()!r}"
            is_listed = status < 400 or str(status) in operation["responses"]
            response = self.resolve(operation["responses"][str(status) if is_listed else "default"])
            for header, described in response.get("headers", {}).items():
                self.check(answer.headers[header], described["schema"])
            yield answer, response["content"][answer.headers.get_content_type()] if "content" in response else None
        if status < 400:
            self.untried -= {(name, it) for it in [str(status), *arguments]}

    def call(self, name: str, status: int, body: Body = None, login: Headers = BEARER, /, **arguments: Any) -> Any:
        """The answer's body, which is parsed if it has a schema."""
        print(name, status, arguments)
        with self.open(name, status, body, login, **arguments) as (answer, media):
            data = answer.read()
            assert bool(data) == (media is not None), f"{name} gave {data!r}"
            if not media:
                return data
            value = PARSERS[answer.headers.get_content_type()](data)
            self.check(value, media["schema"])
            return value


def logins(api: Api) -> None:
    basic = base64.b64encode(f"admin:{TOKEN}".encode()).decode()
    for login in [{"X-Auth-Token": TOKEN}, {"Authorization": f"Basic {basic}"}]:
        api.call("listKeys", 200, None, login)
    for name, operation in api.operations.items():
        if "requestBody" not in operation:
            keys = [key for key, parameter in operation["parameters"].items() if parameter["in"] == "path"]
            path = {key: "0" * 64 if key == "digest" else "absent" for key in keys}
            api.call(name, 401 if operation["security"] else 200, None, {}, **path)
            if path:
                api.call(name, 404, **path)


def tokens(api: Api) -> None:
    caller = {"name": "tried", "role": "reader"}
    login = {"X-Auth-Token": api.call("createToken", 201, caller)["token"]}
    api.call("createToken", 409, caller)
    assert api.call("getCaller", 200, None, login) == caller
    api.call("listTokens", 403, None, login)
    assert api.call("listTokens", 200)["tokens"]
    api.call("revokeToken", 204, name="tried")
    assert api.call("listAuditEntries", 200, token="tried", before=1 << 40, limit=1)["entries"]


def nodes(api: Api) -> None:
    fleet = api.call("getFleet", 200)
    assert {node["state"] for node in fleet["nodes"]} == {"active", "available", "deploy failed"}
    assert not api.call("getFleet", 200, cursor=fleet["cursor"])["complete"]
    assert api.call("listServers", 200, stack="site")["servers"]
    for node, verdict in [("node0", "fine"), ("node2", "stopped")]:
        assert api.call("getDiagnosis", 200, node=node)["verdict"] == verdict
        assert api.call("listPhases", 200, node=node)["operations"]
        first = api.call("listEvents", 200, node=node)["events"][0]
        assert first not in api.call("listEvents", 200, node=node, after=first["id"])["events"]
    hardware = api.call("getHardware", 200, node="node0")
    assert hardware["nics"] and hardware["disks"]


def bmcs(api: Api) -> None:
    for node in ["node0", "node1"]:
        assert api.call("listSensors", 200, node=node)["sensors"]
    assert api.call("listLogEntries", 200, node="node0")["entries"]
    api.call("getConsoleLog", 200, node="node0")
    with api.open("readConsole", 200, None, BEARER, node="node0", force=True) as (console, _):
        api.call("writeConsole", 204, b"knock\n", node="node0")
        assert any(b"knock" in line for line in console)
    for name in ["listSensors", "listLogEntries", "readConsole"]:
        api.call(name, 502, node="node2")


def node_lists(api: Api) -> None:
    exported = api.call("exportNodes", 200)
    assert exported["nodes"] and api.call("exportNodes", 200, format="yaml") == exported
    sheet = api.call("exportNodes", 200, format="csv")
    assert api.call("importNodes", 200, sheet, dry_run=True, only_new=True)["problems"]
    api.call("importNodes", 400, sheet, only_new=True)

    sheet = b"name,type,bmc_address,colour\nnew,ipmi,127.0.0.1,red\nvm,pxe_ssh,127.0.0.1,red\n"
    report = api.call("importNodes", 200, sheet, dry_run=True)
    assert report["nodes"] and report["skipped"] and report["warnings"], report
    exported["nodes"] = [node | {"description": "tried"} for node in exported["nodes"] if node["name"] == "node1"]
    assert api.call("importNodes", 200, json.dumps(exported).encode())["nodes"][0]["changes"]


def catalog(api: Api, image: bytes) -> None:
    api.call("importImage", 400, image, name="tried", format="qcow2")
    digest = api.call("importImage", 201, image, name="tried", format="raw", max_gib=1)["digest"]
    manifest = json.loads(api.call("getManifest", 200, digest=digest))
    assert api.call("getChunk", 200, digest=manifest["chunks"][0]["digest"])
    api.call("getChunk", 404, digest=digest)
    assert api.call("listImages", 200)["images"]
    api.call("deleteImage", 204, name="tried")

    pools = [{"start": "198.19.200.10", "end": "198.19.200.20"}]
    network = {"cidr": "198.19.200.0/24", "pools": pools, "dns": ["198.19.200.1"], "ntp": [], "mtu": 1500}
    entries: dict[str, Json] = {
        "Flavor": {"cpus": 2, "traits": ["CUSTOM_FAST"], "capabilities": {"profile": "compute"}},
        "Key": {"public_key": "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 tried"},
        "Network": network | {"external": False},
    }
    for kind, fields in entries.items():
        for status in [201, 409]:
            api.call(f"add{kind}", status, {"name": "tried", **fields})
        assert api.call(f"list{kind}s", 200)[f"{kind.lower()}s"]
        api.call(f"delete{kind}", 204, name="tried")


def main() -> None:
    text, image = (Path(argument).read_bytes() for argument in sys.argv[1:])
    document = yaml.safe_load(text)
    OpenAPIV31SpecValidator(document).validate()
    api = Api(document)
    for calls in [logins, tokens, nodes, bmcs, node_lists]:
        calls(api)
    catalog(api, image)
    api.call("getMetrics", 200)
    assert api.call("getOpenApi", 200) == text, "the server was built with another document"
    assert not api.untried, f"no successful call had {sorted(api.untried)}"


if __name__ == "__main__":
    main()
