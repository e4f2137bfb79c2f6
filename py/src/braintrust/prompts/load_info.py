"""Where a loaded prompt or set of parameters came from."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

T = TypeVar("T")
Source = Literal["api", "memory_cache", "disk_cache"]


@dataclass(frozen=True)
class LoadInfo:
    source: Source
    #: When the server last confirmed a cached copy, in UTC. None when `source` is "api".
    cached_at: datetime | None = None
    #: The failure that the copy stands in for: its `type`, `message` and attributes, such as `status_code`.
    fallback_error: dict[str, Any] | None = None


@dataclass(frozen=True)
class LoadedResource(LoadInfo, Generic[T]):
    """A value with the record of where it came from."""

    value: T = field(kw_only=True)

    @property
    def load_info(self) -> LoadInfo:
        return LoadInfo(self.source, self.cached_at, self.fallback_error)
