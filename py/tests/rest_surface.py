"""The generated client and the spec, each read without the generator, so that tests can compare them."""

import functools
import importlib
import json
import re
from types import SimpleNamespace

from braintrust.api import BraintrustOpenApiClient, Transport
from braintrust.api._generated.resources import Resources
from braintrust.api._http.service import Operation
from reference import spec_path

RESOURCES = [name for name in vars(Resources) if not name.startswith("_")]
OPERATIONS = {
    value.id: value
    for name in RESOURCES
    for value in vars(importlib.import_module(f"braintrust.api._generated.{name}")).values()
    if isinstance(value, Operation)
}


def snake(name):
    return re.sub("(?<=.)([A-Z])", r"_\1", name).lower()


@functools.cache
def spec():
    return json.loads(spec_path().read_bytes())


def resolved(node):
    while "$ref" in node:
        *_, kind, name = node["$ref"].split("/")
        node = spec()["components"][kind][name]
    return node


@functools.cache
def declared():
    """The spec's operations, by id."""
    return {
        operation["operationId"]: SimpleNamespace(
            id=operation["operationId"],
            verb=verb.upper(),
            path=path,
            tag=operation["tags"][0],
            parameters=[resolved(parameter) for parameter in operation.get("parameters", [])],
            has_body="requestBody" in operation,
        )
        for path, item in spec()["paths"].items()
        for verb, operation in item.items()
    }


def method_for(client, operation):
    return getattr(getattr(client, snake(operation.tag)), snake(operation.id))


def client_for(backend, waits=None):
    """A client of the local backend that notes its waits in `waits` and does not sleep."""
    transport = Transport(sleep=([] if waits is None else waits).append)
    return BraintrustOpenApiClient(api_key=backend.api_key, api_url=backend.url, transport=transport)
