"""JSON bodies."""

import gc
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

# msgspec decodes pages several times faster, but importing it costs more than it saves on small bodies.
_LARGE = 8 * 1024


def _plain(value: object) -> object:
    """The request types promise to take any mapping or sequence."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
        return list(value)
    if hasattr(value, "_as_fetched"):
        return value._as_fetched()  # An attachment in a row that was read from a dataset.
    raise TypeError(f"A request body cannot hold a {type(value).__name__}: convert it to JSON values first")


_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_plain).encode


def encode_json(value: object) -> bytes:
    return _encode(value).encode()


def decode_json(body: bytes) -> Any:
    """Raises ValueError if `body` is not JSON."""
    try:
        if len(body) >= _LARGE or "msgspec" in sys.modules:
            import msgspec

            try:
                decode = partial(msgspec.json.decode, body)
                return _without_collecting(decode) if len(body) >= _LARGE else decode()
            except msgspec.DecodeError:
                pass  # It refuses a lone surrogate, which JavaScript clients can store.
        return json.loads(body)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def _without_collecting(decode: Callable[[], Any]) -> Any:
    """Before Python 3.12, the collector runs inside the decoder and visits a page's new objects over and over."""
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return decode()
    try:
        # No bytecode runs between the three calls, so no other thread or forked child finds the collector off.
        return list(map(methodcaller("__call__"), (gc.disable, decode, gc.enable)))[1]
    except BaseException:
        gc.enable()
        raise
