"""The records of an outbox file in format 2: a header, an id, the data and an end mark."""

import struct
from collections.abc import Callable
from typing import Any

import msgspec

from braintrust._rows.values import encode

#: The data is a destination's description, one write to a row, or a line of JSON and then an attachment's bytes.
DESTINATION, ROW, ATTACHMENT = b"D", b"R", b"A"
_START, _END = b"\x1eBT2", b"\x1f\n"
# Start mark; settled bytes; strikes; retry time; kind; time of writing; the destination's token; the lengths of the
# id and the data.
_HEADER = struct.Struct("<4sIBIcq16sII")
_SETTLED, _POSTPONED = struct.Struct("<I"), struct.Struct("<BI")
_HEAD = _HEADER.size
_sizes = struct.Struct(f"<{_HEAD - 8}xII").unpack_from
OVERHEAD = _HEAD + len(_END)
_READ_AHEAD = 2**16

Read = Callable[[int, int], bytes]


#: Its offset, size, kind, time of writing in nanoseconds, destination's token, id, strikes and retry time. The times
#: are Unix time, and the last is zero unless the row has been set aside.
Record = tuple[int, int, bytes, int, bytes, bytes, int, int]


def pack(kind: bytes, token: str, id: str, data: bytes, stamp: int = 0) -> bytes:
    name = id.encode("utf-8", "surrogatepass")
    header = _HEADER.pack(_START, 0, 0, 0, kind, stamp, token.encode(), len(name), len(data))
    return b"".join((header, name, data, _END))


def pack_destination(token: str, description: dict[str, Any]) -> bytes:
    return pack(DESTINATION, token, "", encode(description))


def unpack(buffer: bytes, at: int = 0) -> tuple[str, bytes]:
    """The id and the data of a whole record."""
    id_size, data_size = _sizes(buffer, at)
    start = at + _HEAD + id_size
    return buffer[start - id_size : start].decode("utf-8", "surrogatepass"), buffer[start : start + data_size]


def attachment_data(about: dict[str, Any], data: bytes) -> bytes:
    return b"\n".join((encode(about), data))


def split_attachment(data: bytes) -> tuple[dict[str, Any], bytes]:
    about, _, content = data.partition(b"\n")
    return msgspec.json.decode(about), content


def settled_mark(offset: int, size: int) -> tuple[int, bytes]:
    """Where to write what, so that readers skip `size` bytes of records. It needs no room on the disk."""
    return offset + len(_START), _SETTLED.pack(size)


def postponed_mark(offset: int, strikes: int, retry_at: float) -> tuple[int, bytes]:
    return offset + len(_START) + _SETTLED.size, _POSTPONED.pack(min(strikes, 255), int(retry_at) + 1)


def gap(size: int) -> bytes:
    """Stands at the start of `size` bytes that hold nothing."""
    return _HEADER.pack(_START, size, 0, 0, ROW, 0, b"", 0, 0)


class Scanner:
    """Reads a file's waiting records, going on from where it stopped. A damaged record costs only itself."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self.offset = 0
        #: Places where a record is damaged. A last one that is cut short does not count: its write never returned.
        self.damaged = 0

    def scan(self, end: int, is_final: bool) -> list[Record]:
        """Unless `is_final`, a record that is not whole may still be being written."""
        found: list[Record] = []
        buffer, offset, base, length, read_header = b"", self.offset, 0, 0, _HEADER.unpack_from
        while offset + _HEAD <= end:
            at = offset - base
            if at + _HEAD > length:
                buffer = self._read(offset, min(_READ_AHEAD, end - offset)).ljust(_HEAD, b"\0")
                base, at, length = offset, 0, len(buffer)
            start, settled, strikes, retry_at, kind, stamp, token, id_size, data_size = read_header(buffer, at)
            size = OVERHEAD + id_size + data_size
            if start == _START and settled:
                offset += settled
                continue
            if start == _START and offset + size <= end:
                if at + size <= length:
                    last, name = buffer[at + size - 2 : at + size], buffer[at + _HEAD : at + _HEAD + id_size]
                else:
                    last, name = self._read(offset + size - 2, 2), self._read(offset + _HEAD, id_size)
                if last == _END:
                    found.append((offset, size, kind, stamp, token, name, strikes, retry_at))
                    offset += size
                    continue
            if not is_final:
                break
            offset = self._next_start(offset + 1, end)
            self.damaged += offset < end
        self.offset = offset
        return found

    def _next_start(self, offset: int, end: int) -> int:
        for base in range(offset, end, _READ_AHEAD):
            if (at := self._read(base, _READ_AHEAD + len(_START)).find(_START)) >= 0:
                return base + at
        return end
