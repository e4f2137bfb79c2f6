"""The format of one file in the outbox: a JSON header on the first line, then a row a line or an attachment's bytes."""

from collections.abc import Iterator
from typing import Any

import msgspec

from .merging import Write
from .values import encode

FORMAT = 1


class _Identified(msgspec.Struct):
    id: str


_decode_id = msgspec.json.Decoder(_Identified).decode


def parts(header: dict[str, Any], writes: list[Write]) -> Iterator[bytes]:
    """The file's content. An attachment is a single write, of its bytes."""
    if header.get("attachment"):
        yield encode({"format": FORMAT, **header, "bytes": len(writes[0][1])}) + b"\n"
        yield writes[0][1]
    else:
        yield b"\n".join([encode({"format": FORMAT, **header}), *(data for _, data in writes), b""])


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


def _header(line: bytes) -> dict[str, Any] | None:
    try:
        header = msgspec.json.decode(line)
    except (ValueError, msgspec.DecodeError):
        return None
    if not isinstance(header, dict) or header.get("format") != FORMAT or not isinstance(header.get("rows"), int):
        return None
    return header if header.get("destination") or header.get("attachment") else None
