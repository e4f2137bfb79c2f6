"""Eval parameters that are saved in Braintrust."""

from dataclasses import dataclass, field
from typing import Any

from braintrust._rows.serializable import Serializable

from .load_info import LoadInfo


@dataclass
class RemoteEvalParameters(Serializable):
    """Saved values (`data`) with the JSON Schema that describes them. Pass it to `Eval` as `parameters`."""

    id: str | None
    project_id: str | None
    name: str
    slug: str
    version: str | None
    schema: dict[str, Any]
    data: dict[str, Any]
    load_info: LoadInfo | None = field(default=None, compare=False)

    def validate(self, data: Any) -> bool:
        """Whether `data` fits the schema. It needs the `jsonschema` extra."""
        return schema_violation(self.schema, data) is None

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().as_dict().items() if name != "load_info"}


def schema_violation(schema: dict[str, Any], data: Any) -> str | None:
    """What is most wrong with `data`, or None if it fits."""
    try:
        from jsonschema import Draft202012Validator, exceptions, validators
        from referencing import Registry
    except ImportError as error:
        raise ImportError("Checking parameters needs jsonschema: pip install jsonschema") from error
    # With a registry of its own, a `$ref` to a URL is an error and is never fetched.
    validator = validators.validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    worst = exceptions.best_match(validator.iter_errors(data))
    return None if worst is None else f"{worst.json_path}: {worst.message}"
