"""Pausing the garbage collector. Only for the `braintrust` command, since a host program's is its own."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a step that makes many objects which last. Each search of them for cycles would be in vain."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
