"""Selects the operations to generate and refuses any that the client could not send faithfully."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from .catalog import Catalog
from .config import CONFIG_PATH, CodegenError, Config, Json
from .naming import Namespace, pascal_case, python_name
from .shapes import NULL, SCALARS, Shapes, union, variants
from .spec import resolve

_VERBS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
_JSON = "application/json"
_PATH = re.compile(r"(/([\w-][\w.-]*|\{\w+\}))+", re.ASCII)
# Attributes of the client, and modules that sit beside the resources.
_RESERVED_RESOURCES = (
    *("aclose", "api_key", "close", "from_transport", "invocation", "queries", "request", "router", "transport"),
    *("common", "models", "payloads", "resources"),
)


@dataclass(frozen=True)
class Argument:
    name: str
    wire_name: str
    shape: Json
    required: bool


@dataclass(frozen=True)
class Method:
    name: str
    operation_id: str
    verb: str
    path: str
    retry_mode: str
    slow: bool
    paging: str | None
    path_arguments: list[Argument]
    query_arguments: list[Argument]
    body: Argument | None
    response: Json

    @property
    def keyword_arguments(self) -> list[Argument]:
        return [*self.query_arguments, *([self.body] if self.body else [])]

    @property
    def shapes(self) -> list[Json]:
        return [self.response, *(argument.shape for argument in self.path_arguments + self.keyword_arguments)]


@dataclass(frozen=True)
class Resource:
    name: str
    methods: list[Method]

    @property
    def class_name(self) -> str:
        return f"{pascal_case(self.name)}API"


def spec_operations(spec: Json) -> Iterator[tuple[str, str, Json]]:
    """Each operation's verb, path and definition, with the parameters that its path declares for all verbs."""
    for path, item in spec.get("paths", {}).items():
        for verb in _VERBS:
            if verb in item:
                parameters = [*item.get("parameters", []), *item[verb].get("parameters", [])]
                yield verb.upper(), path, {**item[verb], "parameters": parameters}


def select_resources(spec: Json, config: Config, shapes: Shapes, catalog: Catalog) -> list[Resource]:
    selected = [entry for entry in spec_operations(spec) if set(entry[2].get("tags", [])) & set(config.tags)]
    _check_selection(selected, config)
    reader = _MethodReader(spec, config, shapes, catalog)
    resources, resource_names = [], Namespace(_RESERVED_RESOURCES)
    for tag in sorted(config.tags):
        name = resource_names.claim(python_name(tag, "tag"), f"tag {tag}")
        methods = [
            reader.read(verb, path, operation)
            for verb, path, operation in selected
            if tag in operation["tags"] and operation["operationId"] not in config.specialized_operations
        ]
        method_names = Namespace()
        for method in methods:
            method_names.claim(method.name, f"operation {method.operation_id}")
        if methods:
            resources.append(Resource(name, sorted(methods, key=lambda method: method.name)))
    return sorted(resources, key=lambda resource: resource.name)


def _check_selection(selected: list[tuple[str, str, Json]], config: Config) -> None:
    for verb, path, operation in selected:
        python_name(operation.get("operationId"), f"{verb} {path}: operationId")
        if len(set(operation["tags"]) & set(config.tags)) > 1:
            raise CodegenError(f"{verb} {path} has several selected tags, {operation['tags']}; select only one")
    counts = Counter(operation["operationId"] for _, _, operation in selected)
    if repeated := sorted(name for name, count in counts.items() if count > 1):
        raise CodegenError(f"duplicate operationId {repeated}; each selected operation needs its own")
    if unused := sorted(set(config.tags) - {tag for _, _, operation in selected for tag in operation["tags"]}):
        raise CodegenError(f"{CONFIG_PATH}: no operation has the tags {unused}; correct or remove them")

    verbs = {operation["operationId"]: verb for verb, _, operation in selected}
    generated = verbs.keys() - set(config.specialized_operations)
    reads = {name for name in generated if verbs[name] in ("GET", "HEAD") or name in config.safe_reads}
    for key, allowed, kind in (
        ("specialized_operations", set(verbs), "operation"),
        ("safe_reads", {name for name in generated if verbs[name] == "POST"}, "generated POST"),
        ("idempotent_writes", generated - reads, "generated write"),
        ("slow_reads", reads, "generated read"),
    ):
        if stray := sorted(set(getattr(config, key)) - allowed):
            raise CodegenError(f"{CONFIG_PATH}: {key} lists {stray}, which is no {kind} of a selected tag; remove it")


@dataclass(frozen=True)
class _MethodReader:
    spec: Json
    config: Config
    shapes: Shapes
    catalog: Catalog

    def read(self, verb: str, path: str, operation: Json) -> Method:
        name = operation["operationId"]
        where = f"operation {name}"
        path_arguments, query_arguments = self._arguments(path, operation, where)
        request = resolve(self.spec, operation.get("requestBody", {}), where)
        sent = self._content(request, f"{where}: the request body") if "requestBody" in operation else None
        received = self._response(operation, where)
        body = None
        if sent is not None:
            # The spec calls nearly every body optional, even one that has required keys.
            needed = request.get("required") or all(one.get("required") for one in self.shapes.expanded(sent))
            body = Argument("body", "body", self._typed(sent, name, "Request"), bool(needed))
        if verb in ("GET", "HEAD") or name in self.config.safe_reads:
            retry_mode = "SAFE_READ"
        else:
            retry_mode = "IDEMPOTENT_WRITE" if name in self.config.idempotent_writes else "NONE"
        return Method(
            name=python_name(name, "operationId"),
            operation_id=name,
            verb=verb,
            path=path,
            retry_mode=retry_mode,
            slow=name in self.config.slow_reads,
            paging=self._paging(query_arguments, sent, received) if retry_mode == "SAFE_READ" else None,
            path_arguments=path_arguments,
            query_arguments=query_arguments,
            body=body,
            response=self._typed(received, name, "Response"),
        )

    def _typed(self, shape: Json, operation_id: str, role: str) -> Json:
        register = self.catalog.add if "$ref" in shape or not shape else self.catalog.define
        return register(shape, pascal_case(operation_id) + role, f"the {role.lower()} of {operation_id}")

    def _content(self, message: Json, where: str) -> Json:
        media_types = list(message.get("content", {}))
        if media_types != [_JSON]:
            raise CodegenError(
                f"{where} has unsupported media types {media_types}, and only {_JSON} is generated; "
                "list the operation in specialized_operations and write it by hand"
            )
        return self.shapes.of(message["content"][_JSON].get("schema", {}), where)

    def _response(self, operation: Json, where: str) -> Json:
        responses = operation.get("responses", {})
        successes = [status for status in responses if status != "default" and status[:1] not in ("4", "5")]
        if len(successes) != 1 or successes[0] not in ("200", "201", "202"):
            raise CodegenError(
                f"{where} has unsupported success statuses {successes}, and needs exactly one of 200, 201 and 202; "
                "list it in specialized_operations and write it by hand"
            )
        return self._content(resolve(self.spec, responses[successes[0]], where), f"{where}: the response")

    def _arguments(self, path: str, operation: Json, where: str) -> tuple[list[Argument], list[Argument]]:
        resolved = [resolve(self.spec, parameter, where) for parameter in operation["parameters"]]
        # An operation's own parameter comes later, and replaces its path's.
        parameters = {(parameter.get("in"), parameter.get("name")): parameter for parameter in resolved}
        names = Namespace(("self", "body", "cast"))
        arguments: dict[str, dict[str, Argument]] = {"path": {}, "query": {}}
        for (place, wire_name), parameter in parameters.items():
            source = f"{where}: {place} parameter {wire_name!r}"
            if place not in arguments:
                raise CodegenError(f"{source} is unsupported; only path and query parameters are generated")
            name = names.claim(python_name(wire_name, f"{where}: parameter"), source)
            required = place == "path" or bool(parameter.get("required"))
            arguments[place][str(wire_name)] = Argument(name, str(wire_name), self._value(parameter, source), required)
        if not _PATH.fullmatch(path):
            raise CodegenError(
                f"{where}: unsupported path template {path!r}; use plain segments and whole {{name}} ones"
            )
        placeholders = re.findall(r"\{(\w+)\}", path)
        if sorted(placeholders) != sorted(arguments["path"]):
            raise CodegenError(
                f"{where}: the path template {path} needs one scalar path parameter for each placeholder, "
                f"but declares {sorted(arguments['path'])}"
            )
        return [arguments["path"][name] for name in placeholders], list(arguments["query"].values())

    def _value(self, parameter: Json, where: str) -> Json:
        in_query = parameter["in"] == "query"
        style = "form" if in_query else "simple"
        if "schema" not in parameter or parameter.get("style", style) != style:
            raise CodegenError(f"{where} is unsupported: it needs a schema and the {style} style")
        shape = self.shapes.of(parameter["schema"], where)
        return self._scalars(shape, where, lists=in_query and parameter.get("explode", True))

    def _scalars(self, shape: Json, where: str, *, lists: bool) -> Json:
        """A parameter's type. `str` reads better than an alias of it, so only enums keep their names."""
        options = []
        for variant in variants(shape):
            found = [option for option in self.shapes.expanded(variant) if option != NULL]
            if "$ref" in variant and found and all("enum" in option for option in found):
                options.append(self.catalog.add(variant, "", where))
                continue
            for option in found:
                if lists and "items" in option:
                    options.append({**option, "items": self._scalars(option["items"], where, lists=False)})
                elif "enum" in option or option.get("type") in SCALARS:
                    options.append(option)
                else:
                    allowed = "a scalar, or a list of scalars sent as a repeated parameter" if lists else "a scalar"
                    raise CodegenError(f"{where} has an unsupported shape; it must be {allowed}")
        return union(options)

    def _paging(self, query: list[Argument], sent: Json | None, received: Json) -> str | None:
        """How `paginate` walks the operation, judged by its shape alone."""

        def keys(shape: Json | None) -> set[str]:
            options = self.shapes.expanded(shape) if shape else []
            return {key for option in options for key in option.get("properties", {})}

        if {"events", "cursor"} <= keys(received) and "cursor" in keys(sent):
            return "cursor"
        if "objects" in keys(received) or any("items" in one for one in self.shapes.expanded(received)):
            return "starting_after" if any(argument.name == "starting_after" for argument in query) else "whole"
        return None
