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
    unfinished: list[bytes] = []
    encoding, after_return = "utf-8-sig", False
    for chunk in filter(None, chunks):
        if after_return or b"\r" in chunk:
            chunk, after_return = chunk.removeprefix(b"\n") if after_return else chunk, chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # Only whole lines are decoded, so a character is never split.
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            if unfinished:
                whole, unfinished = b"".join((*unfinished, whole)), []
            events = []
            for line in whole.decode(encoding, "replace").split("\n"):
                if line:
                    field, _, value = line.partition(":")
                    if field == "data":
                        data.append(value.removeprefix(" "))
                    elif field == "event":
                        name = value.removeprefix(" ")
                elif name or data:
                    events.append(ServerEvent(name or "message", "\n".join(data)))
                    name, data = "", []
            encoding = "utf-8"
            if events:
                yield events
        if rest:
            unfinished.append(rest)
