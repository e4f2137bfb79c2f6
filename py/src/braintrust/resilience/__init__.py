"""Deadlines, retries, a retry budget and a circuit breaker for any HTTP library. Names are imported on first use."""

from braintrust._runtime import lazy as _lazy

# Importing `typing` for this name alone would be most of the package's import time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        return _lazy.load_export(__name__, name)

    def __dir__() -> list[str]:
        return sorted(_lazy.exports(__name__))
