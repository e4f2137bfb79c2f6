"""The base of the dataclasses that users turn into JSON and back."""

import dataclasses
import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import Self


class Serializable:
    __dataclass_fields__: ClassVar[dict[str, "dataclasses.Field[Any]"]]

    def as_dict(self) -> dict[str, Any]:
        return {field.name: _plain(getattr(self, field.name)) for field in dataclasses.fields(self)}

    def as_json(self, **dumps_options: Any) -> str:
        return json.dumps(self.as_dict(), **{"default": repr, **dumps_options})

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except AttributeError:
            raise KeyError(name) from None

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Self":
        """Rebuild the object, and the ones inside it, from `as_dict()`. Unknown keys are ignored."""
        names = (field.name for field in dataclasses.fields(cls) if field.init)
        return cls(**{name: data[name] for name in names if name in data})

    @classmethod
    def from_dict_deep(cls, data: Mapping[str, Any]) -> "Self":
        """The same as `from_dict`."""
        return cls.from_dict(data)


def _plain(value: Any) -> Any:
    if isinstance(value, Serializable):
        return value.as_dict()
    if type(value) is dict:
        return {key: _plain(item) for key, item in value.items()}
    if type(value) is list:
        return [_plain(item) for item in value]
    return value
