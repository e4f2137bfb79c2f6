"""Sends OpenTelemetry spans to Braintrust, and joins them with Braintrust's own. Names are imported on first use."""

import warnings as _warnings
from typing import TYPE_CHECKING

from braintrust._runtime import lazy as _lazy

_MISSING = "braintrust.otel needs OpenTelemetry: pip install opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"

try:
    import opentelemetry.sdk.trace as _sdk  # noqa: F401
except ImportError:
    OTEL_AVAILABLE = False
    _warnings.warn(_MISSING, stacklevel=2)
else:
    OTEL_AVAILABLE = True


class _Unavailable:
    """Stands for every name, so that a program can import it and still run without OpenTelemetry."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ImportError(_MISSING)


if TYPE_CHECKING:
    from ._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if not OTEL_AVAILABLE and name in _lazy.exports(__name__):
            return _Unavailable
        return _lazy.load_export(__name__, name)

    def __dir__() -> list[str]:
        return sorted(_lazy.exports(__name__))
