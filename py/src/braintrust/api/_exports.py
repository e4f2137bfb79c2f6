"""The public names of this package. It holds nothing but imports, which are made on first use."""

from ._http.routing import EndpointRouter as EndpointRouter, RequestTarget as RequestTarget
from ._http.transport import Transport as Transport
from ._http.wire.selection import set_http_adapter as set_http_adapter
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
