"""The format of one file in the outbox: a JSON header on the first line, then a row a line or an attachment's bytes."""

import os
from builtins import open  # noqa: UP029 - the builtin is gone by the time the last finalizers log
from collections.abc import Iterator
from typing import Any

import msgspec

from braintrust._rows.merging import Write
from braintrust._rows.values import encode

FORMAT = 1


class _Identified(msgspec.Struct):
    id: str


_decode_id = msgspec.json.Decoder(_Identified).decode


def parts(rows: int, header: dict[str, Any], writes: list[Write]) -> Iterator[bytes]:
    """The file's content. An attachment is a single write, of its bytes."""
    is_attachment = header.get("attachment")
    yield _opening(rows) + encode({**header, "bytes": len(writes[0][1])} if is_attachment else header)[1:] + b"\n"
    yield writes[0][1] if is_attachment else _lines(writes)


def append(path: str, rows: int, writes: list[Write]) -> None:
    """Add writes to a file from `parts`, which then has `rows` distinct rows. A failure leaves it as it was."""
    with open(path, "r+b", buffering=0) as file:
        end = file.seek(0, os.SEEK_END)
        try:
            rest = memoryview(_lines(writes))
            while rest:
                rest = rest[file.write(rest) :]
            file.seek(0)
            file.write(_opening(rows))
        except OSError:
            file.truncate(end)
            raise


def read_header(path: str) -> dict[str, Any] | None:
    """None if the header is torn."""
    with open(path, "rb") as file:
        return _header(file.readline())


def read_writes(path: str) -> list[Write]:
    """The writes that are whole."""
    with open(path, "rb") as file:
        header = _header(file.readline())
        if header is None:
            return []
        if header.get("attachment"):
            data = file.read()
            return [(header["attachment"]["key"], data)] if len(data) == header["bytes"] else []
        writes = []
        for line in file:
            try:
                line.decode()  # The decoder skips over values without checking their bytes.
                writes.append((_decode_id(line).id, line.strip()))
            except (ValueError, msgspec.DecodeError):
                continue
        return writes


def _opening(rows: int) -> bytes:
    """Of a fixed length, so that the count can change in place."""
    return b'{"format":%d,"rows":%-9d,' % (FORMAT, rows)


def _lines(writes: list[Write]) -> bytes:
    return b"\n".join([*(data for _, data in writes), b""])


def _header(line: bytes) -> dict[str, Any] | None:
    try:
        header = msgspec.json.decode(line)
    except (ValueError, msgspec.DecodeError):
        return None
    if not isinstance(header, dict) or header.get("format") != FORMAT or not isinstance(header.get("rows"), int):
        return None
    return header if header.get("destination") or header.get("attachment") else None
