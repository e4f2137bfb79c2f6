"""Ways for one request to go wrong. Queue them with `LocalBraintrust.fault`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


class Fault:
    """The base class of every fault."""


@dataclass(frozen=True)
class Status(Fault):
    """Answer with this status and do no work. `body` is bytes, text or a JSON value; by default, a service error."""

    code: int
    headers: Mapping[str, str] | None = None
    body: Any = None


@dataclass(frozen=True)
class Delay(Fault):
    """Wait, then serve the request normally. Clearing the faults ends the wait."""

    seconds: float


@dataclass(frozen=True)
class Reset(Fault):
    """Read the request, do no work and reset the connection."""


@dataclass(frozen=True)
class LoseResponse(Fault):
    """Do the work, then reset the connection without an answer."""


@dataclass(frozen=True)
class CutBody(Fault):
    """Do the work and hang up halfway through the body. A stream is cut before its `done` event."""


@dataclass(frozen=True)
class Drip(Fault):
    """Do the work and send the body one byte every `interval` seconds. Clearing the faults sends the rest."""

    interval: float
