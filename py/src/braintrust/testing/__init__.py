"""A local Braintrust backend for tests and demos: real HTTP on loopback, with scripted faults."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from braintrust._local.backend import LocalBraintrust

__all__ = ["LocalBraintrust"]


def __getattr__(name: str) -> Any:
    # pytest imports this package in every run, for the plugin, so the server is loaded only when asked for.
    if name == "LocalBraintrust":
        from braintrust._local.backend import LocalBraintrust

        return LocalBraintrust
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
