"""Eval parameters as they are declared in code: their default values, and their JSON Schema.

A declaration maps each name to a pydantic class, to `{"type": "prompt" | "model", "default": ...}` or to None.
A class whose only field is `value` stands for that one value.
"""

import copy
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from .parameters import RemoteEvalParameters, schema_violation
from .prompt import Prompt

Declared = Mapping[str, Any] | RemoteEvalParameters
_JSON_TYPES = {"prompt": "object", "model": "string"}
_KINDS = tuple(_JSON_TYPES)


def resolve_parameters(declared: Declared) -> dict[str, Any]:
    """The validated defaults, as eval hooks get them. Prompts arrive as `Prompt`."""
    if isinstance(declared, RemoteEvalParameters):
        return _saved_values(declared)
    return {name: _default(name, spec) for name, spec in _checked(declared).items()}


def parameters_schema(declared: Mapping[str, Any]) -> dict[str, Any]:
    """The JSON Schema of an object that holds every parameter."""
    properties = {name: _property(spec) for name, spec in _checked(declared).items()}
    required = [name for name, spec in declared.items() if _needs_a_value(spec)]
    schema = {"type": "object", "properties": properties, "additionalProperties": True}
    return {**schema, "required": required} if required else schema


def default_data(declared: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that exist, as JSON."""
    from braintrust._rows.values import ArgumentCopy

    data = {}
    for name, spec in _checked(declared).items():
        if isinstance(spec, Mapping) and spec.get("default") is not None:
            _default(name, spec)  # A default that no eval could use must not be published.
            data[name] = _json_default(spec)
        elif isinstance(spec, type) and not _schema_of(spec).get("required"):
            model = _default_model(name, spec)
            is_v2 = hasattr(model, "model_dump")
            values = ArgumentCopy().copy(
                model.model_dump(mode="json", by_alias=True) if is_v2 else model.dict(by_alias=True)
            )
            data[name] = _only_value(values) if _is_single_value(spec) else values
    return data


def describe_parameters(declared: Declared) -> dict[str, Any]:
    """The form in which a published eval tells the web app which controls to show."""
    if isinstance(declared, RemoteEvalParameters):
        source = {
            "parametersId": declared.id,
            "slug": declared.slug,
            "name": declared.name,
            "projectId": declared.project_id,
            "version": declared.version,
        }
        return {"type": "braintrust.parameters", "schema": declared.schema, "source": source}
    controls = {}
    for name, schema in parameters_schema(declared)["properties"].items():
        control = {"type": schema["x-bt-type"]} if "x-bt-type" in schema else {"type": "data", "schema": schema}
        controls[name] = control | {key: schema[key] for key in ("description", "default") if key in schema}
    return {"type": "braintrust.staticParameters", "schema": controls, "source": None}


def model_schema(model: Any) -> dict[str, Any]:
    """The JSON Schema of a pydantic class."""
    if not _is_model(model):
        raise TypeError(f"Expected a pydantic model class, got {model!r}")
    return _schema_of(model)


def _checked(declared: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(declared, Mapping):
        raise TypeError(f"parameters must be a dict or what load_parameters returns, got {type(declared).__name__}")
    for name, spec in declared.items():
        if not (spec is None or _is_model(spec) or (isinstance(spec, Mapping) and spec.get("type") in _KINDS)):
            raise ValueError(
                f"Invalid parameter {name!r}: expected a pydantic class, "
                f"{{'type': 'prompt' or 'model', 'default': ...}} or None, got {spec!r}"
            )
    return declared


def _default(name: str, spec: Any) -> Any:
    if spec is None:
        return None
    if not isinstance(spec, Mapping):
        model = _default_model(name, spec)
        return model.value if _is_single_value(spec) else model
    default = spec.get("default")
    if default is None:
        raise ValueError(f"Invalid parameter {name!r}: it is required, and has no default")
    if spec["type"] == "prompt":
        return _as_prompt(name, default, spec.get("name"))
    if not isinstance(default, str):
        raise ValueError(f"Invalid parameter {name!r}: a model is named by a string, got {default!r}")
    return default


def _default_model(name: str, model: Any) -> Any:
    try:
        return model()
    except ValueError as error:
        raise ValueError(f"Invalid parameter {name!r}: it is required, and has no complete default. {error}") from error


def _as_prompt(name: str, value: Any, title: str | None = None) -> Prompt:
    if isinstance(value, Prompt):
        return value
    data = value.as_dict() if hasattr(value, "as_dict") else copy.deepcopy(value)
    if not (isinstance(data, Mapping) and isinstance(data.get("prompt"), Mapping)):
        raise ValueError(
            f"Invalid parameter {name!r}: expected {{'prompt': {{...}}, 'options': {{...}}}}, got {value!r}"
        )
    return Prompt.from_prompt_data(title or name, data)


def _saved_values(saved: RemoteEvalParameters) -> dict[str, Any]:
    properties = {name: each for name, each in (saved.schema.get("properties") or {}).items() if isinstance(each, dict)}
    defaults = {name: each["default"] for name, each in properties.items() if "default" in each}
    values = copy.deepcopy({**defaults, **saved.data})
    if missing := [name for name in saved.schema.get("required") or () if name not in values]:
        raise ValueError(f"Invalid parameter {missing[0]!r}: it is required, and {saved.slug!r} has no value for it")
    if find_spec("jsonschema") and (violation := schema_violation(saved.schema, values)):
        raise ValueError(f"Invalid parameters in {saved.slug!r}: {violation}")
    prompts = (name for name, each in properties.items() if each.get("x-bt-type") == "prompt" and name in values)
    return values | {name: _as_prompt(name, values[name]) for name in prompts}


def _property(spec: Any) -> dict[str, Any]:
    if spec is None:
        return {}
    if isinstance(spec, Mapping):
        given = {"default": _json_default(spec), "description": spec.get("description")}
        base = {"type": _JSON_TYPES[spec["type"]], "x-bt-type": spec["type"]}
        return base | {key: value for key, value in given.items() if value is not None}
    schema = _schema_of(spec)
    schema = _inlined(schema, schema, ())
    result: dict[str, Any] = _only_value(schema["properties"]) if _is_single_value(spec) else schema
    return result


def _json_default(spec: Mapping[str, Any]) -> Any:
    default = spec.get("default")
    default = default.prompt_data if isinstance(default, Prompt) else default
    return _without_nulls(default.as_dict()) if default is not None and hasattr(default, "as_dict") else default


def _without_nulls(data: dict[str, Any]) -> dict[str, Any]:
    """Drops the unset fields of a `PromptData`, of its template and of its messages."""
    kept = {key: value for key, value in data.items() if value is not None}
    if "prompt" in kept:
        kept["prompt"] = _without_nulls(kept["prompt"])
    if "messages" in kept:
        kept["messages"] = [_without_nulls(message) for message in kept["messages"]]
    return kept


def _needs_a_value(spec: Any) -> bool:
    if isinstance(spec, Mapping):
        return spec.get("default") is None
    return spec is not None and bool(_schema_of(spec).get("required"))


def _inlined(node: Any, root: dict[str, Any], expanding: tuple[str, ...]) -> Any:
    """The schema without `$ref`s, which would point nowhere once it is a property of another schema."""
    if isinstance(node, list):
        return [_inlined(item, root, expanding) for item in node]
    if not isinstance(node, dict):
        return node
    skipped = ("$defs", "definitions") if node is root else ()
    own = {key: _inlined(value, root, expanding) for key, value in node.items() if key not in skipped}
    if not isinstance(own.get("$ref"), str):
        return own
    reference = own.pop("$ref")
    if reference in expanding:
        # A model that contains itself cannot be written out, so the inner one is only said to be an object.
        return {"type": "object", **own}
    _, section, name = reference.split("/")
    return {**_inlined(root[section][name], root, (*expanding, reference)), **own}


def _is_model(spec: Any) -> bool:
    return isinstance(spec, type) and (hasattr(spec, "model_json_schema") or hasattr(spec, "__fields__"))


def _is_single_value(model: Any) -> bool:
    return list(model.model_fields if hasattr(model, "model_json_schema") else model.__fields__) == ["value"]


def _only_value(fields: dict[str, Any]) -> Any:
    """It is under the field's alias, if that has one."""
    return next(iter(fields.values()))


def _schema_of(model: Any) -> dict[str, Any]:
    return dict(model.model_json_schema() if hasattr(model, "model_json_schema") else model.schema())
