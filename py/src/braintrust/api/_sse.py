"""The `text/event-stream` format.

sseclient-py takes twice as long, and passes off the half of an event that a cut stream ends in as a whole one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class ServerEvent(NamedTuple):
    event: str
    data: str


def parse_events(chunks: Iterable[bytes]) -> Iterator[list[ServerEvent]]:
    """For each chunk that completes any events, those events."""
    name, data = "", list[str]()
    for lines in _whole_lines(chunks):
        events = []
        for line in lines:
            field, _, value = line.partition(":")
            if field == "data":
                data.append(value.removeprefix(" "))
            elif field == "event":
                name = value.removeprefix(" ")
            elif not line and (name or data):
                events.append(ServerEvent(name or "message", "\n".join(data)))
                name, data = "", []
        if events:
            yield events


def _whole_lines(chunks: Iterable[bytes]) -> Iterator[list[str]]:
    """Only whole lines are decoded, so a character is never split."""
    pending = bytearray()
    encoding, after_return = "utf-8-sig", False
    for chunk in filter(None, chunks):
        if after_return:
            chunk = chunk.removeprefix(b"\n")
        after_return = chunk.endswith(b"\r")
        complete, newline, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").rpartition(b"\n")
        if newline:
            yield (pending + complete).decode(encoding, "replace").split("\n")
            pending.clear()
            encoding = "utf-8"
        pending += rest
