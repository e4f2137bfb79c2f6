"""The public names of this package. It holds nothing but imports, which are made on first use."""

from braintrust.resilience.breaker import CircuitBreaker as CircuitBreaker
from braintrust.resilience.budget import RetryBudget as RetryBudget
from braintrust.resilience.config import ClientConfig as ClientConfig
from braintrust.resilience.failures import FailureKind as FailureKind
from braintrust.resilience.observers import LoggingObserver as LoggingObserver, Observer as Observer
from braintrust.resilience.options import call_options as call_options
from braintrust.resilience.policies import RetryMode as RetryMode, RetryPolicy as RetryPolicy
from braintrust.resilience.telemetry import (
    OpenTelemetryObserver as OpenTelemetryObserver,
    PrometheusObserver as PrometheusObserver,
)

from ._http.routing import EndpointRouter as EndpointRouter, RequestTarget as RequestTarget
from ._http.transport import Transport as Transport
from ._http.wire.selection import set_http_adapter as set_http_adapter
from .async_client import (
    AsyncBraintrustClient as AsyncBraintrustClient,
    AsyncBraintrustOpenApiClient as AsyncBraintrustOpenApiClient,
)
from .auth import LoginResult as LoginResult, OrganizationInfo as OrganizationInfo
from .client import BraintrustClient as BraintrustClient, BraintrustOpenApiClient as BraintrustOpenApiClient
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
from .pagination import (
    AsyncPager as AsyncPager,
    BraintrustPaginationError as BraintrustPaginationError,
    Pager as Pager,
    paginate as paginate,
)
