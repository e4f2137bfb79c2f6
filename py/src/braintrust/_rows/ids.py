"""Ids and timestamps for rows."""

import itertools
import os
import random
import time
from datetime import datetime, timezone
from functools import lru_cache

from braintrust._runtime import env

#: Orders the spans that start within one tick of the clock.
exec_counter = itertools.count(1)
_VARIANT = {digit: "89ab"[int(digit, 16) % 4] for digit in "0123456789abcdef"}
_generator = (os.getpid(), random.Random())


def _random_hex(size: int) -> str:
    """At least 8 random bytes. `os.urandom` would give up the interpreter's lock, which can take 5 ms to get back.

    The generator is our own, so `random.seed` does not touch it. The process id shows a fork, also one by a server
    that runs no fork hooks, and the clock tells apart the copies of a restored snapshot, which share their id.
    """
    global _generator
    pid, generator = _generator
    if pid != os.getpid():
        _, generator = _generator = (os.getpid(), random.Random())
    return (generator.getrandbits(size * 8) ^ time.time_ns()).to_bytes(size, "little").hex()


def new_uuid() -> str:
    """A version 4 UUID, several times faster than `str(uuid.uuid4())`."""
    return _uuid(_random_hex(16))


def _uuid(h: str) -> str:
    return f"{h[:8]}-{h[8:12]}-4{h[13:16]}-{_VARIANT[h[16]]}{h[17:20]}-{h[20:32]}"


def uses_legacy_ids() -> bool:
    return env.flag("LEGACY_IDS") and not env.flag("OTEL_COMPAT")


def new_span_ids(legacy: bool, root_span_id: str | None, now: float) -> tuple[str, str, str]:
    """A row id, a span id, and the id of their trace: the given one, or a new version 7 UUID without dashes."""
    if legacy:
        span_id = new_uuid()
        return new_uuid(), span_id, root_span_id or span_id
    # The first digits are the ones that the clock changes, so every id gets some of them.
    h = _random_hex(31)
    trace_id = root_span_id or f"{hex(int(now * 1000))[2:].zfill(12)}7{h[4:7]}{_VARIANT[h[7]]}{h[8:10]}{h[48:61]}"
    return _uuid(h), h[:4] + h[36:48], trace_id


def timestamp(now: float) -> str:
    # A format such as `:06` is measurably slower, and every row has one.
    return f"{_second(int(now))}.{str(int(now % 1 * 1e6)).zfill(6)}+00:00"


@lru_cache(maxsize=4)
def _second(unix_seconds: int) -> str:
    return datetime.fromtimestamp(unix_seconds, timezone.utc).isoformat()[:19]
