"""Ids and timestamps for rows. They come from `os.urandom`, so neither a fork nor `random.seed` repeats them."""

import itertools
import os
from datetime import datetime, timezone

from braintrust._runtime import env

#: Orders the spans that start within one tick of the clock.
exec_counter = itertools.count(1)
_VARIANT = {digit: "89ab"[int(digit, 16) % 4] for digit in "0123456789abcdef"}


def new_uuid() -> str:
    """A version 4 UUID, several times faster than `str(uuid.uuid4())`."""
    h = os.urandom(16).hex()
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{_VARIANT[h[16]]}{h[17:20]}-{h[20:]}"


def uses_legacy_ids() -> bool:
    return env.flag("LEGACY_IDS") and not env.flag("OTEL_COMPAT")


def new_span_ids(legacy: bool, root_span_id: str | None, now: float) -> tuple[str, str]:
    """A span id, and the id of its trace: the given one, or a new version 7 UUID without dashes."""
    if legacy:
        span_id = new_uuid()
        return span_id, root_span_id or span_id
    if root_span_id:
        return os.urandom(8).hex(), root_span_id
    h = os.urandom(18).hex()
    return h[:16], f"{int(now * 1000):012x}7{h[16:19]}{_VARIANT[h[19]]}{h[20:35]}"


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, timezone.utc).isoformat()
