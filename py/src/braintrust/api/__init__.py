"""The REST client. Names are imported on first use."""

from braintrust._lazy import load_export

# Importing `typing` for this name alone would be most of the package's import time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._routing import EndpointRouter as EndpointRouter, RequestTarget as RequestTarget
    from ._transport import Transport as Transport
    from ._wire.selection import set_http_adapter as set_http_adapter
    from .auth import LoginResult as LoginResult, OrganizationInfo as OrganizationInfo
    from .breaker import CircuitBreaker as CircuitBreaker
    from .budget import RetryBudget as RetryBudget
    from .client import BraintrustClient as BraintrustClient, BraintrustOpenApiClient as BraintrustOpenApiClient
    from .config import ClientConfig as ClientConfig
    from .errors import (
        BraintrustAPIError as BraintrustAPIError,
        BraintrustCircuitOpenError as BraintrustCircuitOpenError,
        BraintrustHTTPError as BraintrustHTTPError,
        BraintrustJSONDecodeError as BraintrustJSONDecodeError,
        BraintrustLoginError as BraintrustLoginError,
        BraintrustOrganizationError as BraintrustOrganizationError,
        BraintrustResponseTooLargeError as BraintrustResponseTooLargeError,
        BraintrustRetryExhaustedError as BraintrustRetryExhaustedError,
        BraintrustTransportError as BraintrustTransportError,
        BraintrustTransportRetryExhaustedError as BraintrustTransportRetryExhaustedError,
    )
    from .observers import LoggingObserver as LoggingObserver, Observer as Observer
    from .options import call_options as call_options
    from .pagination import BraintrustPaginationError as BraintrustPaginationError, Pager as Pager, paginate as paginate
    from .policies import RetryMode as RetryMode, RetryPolicy as RetryPolicy
    from .telemetry import OpenTelemetryObserver as OpenTelemetryObserver, PrometheusObserver as PrometheusObserver

_EXPORTS = {
    "._routing": ("EndpointRouter", "RequestTarget"),
    "._transport": ("Transport",),
    "._wire.selection": ("set_http_adapter",),
    ".auth": ("LoginResult", "OrganizationInfo"),
    ".breaker": ("CircuitBreaker",),
    ".budget": ("RetryBudget",),
    ".client": ("BraintrustClient", "BraintrustOpenApiClient"),
    ".config": ("ClientConfig",),
    ".errors": (
        "BraintrustAPIError",
        "BraintrustCircuitOpenError",
        "BraintrustHTTPError",
        "BraintrustJSONDecodeError",
        "BraintrustLoginError",
        "BraintrustOrganizationError",
        "BraintrustResponseTooLargeError",
        "BraintrustRetryExhaustedError",
        "BraintrustTransportError",
        "BraintrustTransportRetryExhaustedError",
    ),
    ".observers": ("LoggingObserver", "Observer"),
    ".options": ("call_options",),
    ".pagination": ("BraintrustPaginationError", "Pager", "paginate"),
    ".policies": ("RetryMode", "RetryPolicy"),
    ".telemetry": ("OpenTelemetryObserver", "PrometheusObserver"),
}

if not TYPE_CHECKING:
    __all__ = [name for names in _EXPORTS.values() for name in names]

    def __getattr__(name: str) -> object:
        return load_export(__name__, _EXPORTS, name)

    def __dir__() -> list[str]:
        return sorted(__all__)
