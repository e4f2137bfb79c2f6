"""Keeps OpenTelemetry's instrumentation of HTTP libraries off our own requests."""

import sys
from contextlib import AbstractContextManager, nullcontext

_NOTHING = nullcontext()


def untraced() -> AbstractContextManager[object]:
    """A span for a request that carries spans would have to be sent too, and so on for ever.

    Every instrumentation imports this module, so without it there is nothing to suppress.
    """
    suppress = getattr(sys.modules.get("opentelemetry.instrumentation.utils"), "suppress_instrumentation", None)
    return _NOTHING if suppress is None else suppress()
