"""Small OpenAPI documents, and repositories around them, for the generator's tests."""

import hashlib
import json
import shutil
from dataclasses import replace

from openapi_codegen.config import load_config
from reference import REPO

STRING = {"type": "string"}
COMMIT = "a" * 40


def ref(name, kind="schemas"):
    return {"$ref": f"#/components/{kind}/{name}"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def content(schema):
    return {"content": {"application/json": {"schema": schema}}}


def operation(operation_id, tag="Widgets", returns=None, **fields):
    responses = {"200": content(returns or ref("Widget")), "400": {"content": {"text/plain": {}}}}
    return {"operationId": operation_id, "tags": [tag], "responses": responses, **fields}


def parameter(name, place="query", schema=STRING, **fields):
    return {"name": name, "in": place, "schema": schema, **fields}


def widget_spec():
    """Two resources that share the type Owner, and a tag that is not selected and could not be generated."""
    listing = record(["objects"], objects={"type": "array", "items": ref("Widget")})
    spec = {
        "openapi": "3.0.3",
        "paths": {
            "/v1/widget": {
                "get": operation("getWidget", returns=listing, parameters=[ref("After", "parameters")]),
                "post": operation("postWidget", requestBody=content(record(["name"], name=STRING))),
            },
            "/v1/widget/{widget_id}": {
                "parameters": [parameter("widget_id", "path")],
                "delete": operation("deleteWidgetId", description="Upstream's own prose"),
            },
            "/v1/gadget": {"get": operation("getGadget", "Gadgets", ref("Gadget"))},
            "/v1/proxy/{path+}": {"post": operation("proxy{path+}", "Proxy", ref("Nowhere"))},
        },
        "components": {
            "parameters": {"After": parameter("starting_after")},
            "schemas": {
                "Widget": {**record(["id"], id=STRING, owner=ref("Owner")), "description": "Upstream's own prose"},
                "Gadget": record(owner=ref("Owner")),
                "Owner": record(name=STRING),
                "Unused": record(name=STRING),
            },
        },
    }
    return json.loads(json.dumps(spec))


_DECISIONS = {
    "tags": ["Gadgets", "Widgets"],
    "safe_reads": [],
    "idempotent_writes": [],
    "slow_reads": [],
    "specialized_operations": [],
    "payload_types": [],
}


def widget_config(**decisions):
    return replace(load_config(REPO), **{**_DECISIONS, **decisions})


def make_repo(folder, spec, **decisions):
    """A repository with the real scripts, pinned to `spec`, which has been fetched."""
    document = json.dumps(spec).encode()
    config = {**json.loads((REPO / "openapi/config.json").read_bytes()), **_DECISIONS, **decisions}
    config["spec"] = {"repository": "acme/spec", "commit": COMMIT, "sha256": hashlib.sha256(document).hexdigest()}
    (folder / "openapi").mkdir(parents=True)
    (folder / "openapi/config.json").write_text(json.dumps(config, indent=2))
    (folder / "openapi/spec.json").write_bytes(document)
    shutil.copy(REPO / ".pre-commit-config.yaml", folder)
    shutil.copytree(REPO / "py/scripts", folder / "py/scripts", ignore=shutil.ignore_patterns("__pycache__"))
    return folder


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
