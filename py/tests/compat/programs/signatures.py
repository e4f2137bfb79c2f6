"""The parameters of each dotted name in the arguments, and of the public methods of those that are classes."""

import enum
import inspect
import pkgutil
import sys

from observing import see

import braintrust


def parameters(function):
    found = []
    for parameter in inspect.signature(function).parameters.values():
        marks = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}
        if parameter.kind in marks:
            found.append(marks[parameter.kind])
        elif parameter.name != "self":
            is_plain = type(parameter.default) in (bool, int, float, str, type(None))
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}" if is_plain else "=..."
            found.append(f"{'keyword ' if parameter.kind is parameter.KEYWORD_ONLY else ''}{parameter.name}{default}")
    return found


def members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("braintrust")]
    # A declared field counts, because the other SDK may have it as a property.
    fields = [name for base in own for name in getattr(base, "__annotations__", ())]
    return {name for base in own for name in (*vars(base), *fields) if not name.startswith("_")}


project = braintrust.projects.create("shop")
builders = {
    f"project.{name}": getattr(project, name) for name in ("tools", "classifiers", "prompts", "scorers", "parameters")
}
seen = {"projects": None}
request = {"method": "GET", "url": "/", "attempts": 1}
response = {**request, "status_code": 500, "response_body": "", "response_headers": {}}
# Their attributes exist only on instances.
for path, arguments in {
    "EndpointRouter": {"app_url": "http://127.0.0.1:1"},
    "BraintrustJSONDecodeError": response,
    "BraintrustHTTPError": {**response, "retryable": True},
    "BraintrustRetryExhaustedError": {**response, "retryable": True},
    "BraintrustTransportError": {**request, "retryable": True},
    "BraintrustTransportRetryExhaustedError": {**request, "retryable": True},
}.items():
    instance = pkgutil.resolve_name(f"braintrust.api.{path}")(**arguments)
    seen.update({f"api.{path}.{name}": None for name in vars(instance) if not name.startswith("_")})
for path, instance in {"projects": braintrust.projects, "project": project, **builders}.items():
    for name in members(type(instance)):
        seen[f"{path}.{name}"] = parameters(getattr(instance, name)) if callable(getattr(instance, name)) else None
for path in sys.argv[2:]:
    try:
        value = pkgutil.resolve_name(f"braintrust.{path}")
    except (AttributeError, ImportError):
        continue
    try:
        seen[path] = None if isinstance(value, enum.EnumMeta) else parameters(value)
    except (TypeError, ValueError):
        seen[path] = None
    for name in members(value) if inspect.isclass(value) else ():
        member = getattr(value, name, None)
        seen[f"{path}.{name}"] = parameters(member) if inspect.isfunction(member) or inspect.ismethod(member) else None
see("signatures", seen)
