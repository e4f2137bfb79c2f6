"""The `text/event-stream` format.

sseclient-py takes twice as long, and passes off the half of an event that a cut stream ends in as a whole one.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

#: An event's name and its data. A named tuple would cost as much as parsing them.
Event = tuple[str, str]


class ServerEvent(NamedTuple):
    event: str
    data: str


class EventParser:
    """Turns the chunks of one stream into events. It does no I/O."""

    def __init__(self) -> None:
        self._name = ""
        self._data: list[str] = []
        self._unfinished: list[bytes] = []
        self._encoding = "utf-8-sig"
        self._after_return = False
        #: Between two events: the first line of the last one, and its name.
        self._last_line: str | None = None
        self._last_name = ""

    def feed(self, chunk: bytes) -> list[Event]:
        """The events that `chunk` completes."""
        # A model's tokens arrive as one event for each chunk, each named like the last. That takes a third of the time.
        line, _, rest = chunk.decode("utf-8", "replace").partition("\ndata: ")
        if line == self._last_line and rest[-2:] == "\n\n" and (data := rest[:-2]).isprintable():
            return [(self._last_name, data)]
        events = self._read_lines(self._whole_lines(chunk)) if chunk else []
        self._last_line = None
        if events and not (self._name or self._data or self._unfinished or self._after_return):
            self._last_name = events[-1][0]
            self._last_line = f"event: {self._last_name}"
        return events

    def _whole_lines(self, chunk: bytes) -> list[str]:
        if self._after_return or b"\r" in chunk:
            ends_in_return = chunk.endswith(b"\r")
            chunk = chunk.removeprefix(b"\n") if self._after_return else chunk
            chunk, self._after_return = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), ends_in_return
        # Only whole lines are decoded, so a character is never split.
        whole, newline, rest = chunk.rpartition(b"\n")
        lines = []
        if newline:
            lines = b"".join((*self._unfinished, whole)).decode(self._encoding, "replace").split("\n")
            self._unfinished, self._encoding = [], "utf-8"
        if rest:
            self._unfinished.append(rest)
        return lines

    def _read_lines(self, lines: list[str]) -> list[Event]:
        events, name, data = [], self._name, self._data
        for line in lines:
            if line:
                field, _, value = line.partition(":")
                if field == "data":
                    data.append(value.removeprefix(" "))
                elif field == "event":
                    name = value.removeprefix(" ")
            elif name or data:
                events.append((name or "message", "\n".join(data)))
                name, data = "", []
        self._name, self._data = name, data
        return events


def parse_events(chunks: Iterable[bytes]) -> Iterator[list[Event]]:
    """For each chunk that completes any events, those events."""
    return filter(None, map(EventParser().feed, chunks))
