"""The public names of this package. It holds nothing but imports, which are made on first use."""

from .breaker import CircuitBreaker as CircuitBreaker
from .budget import RetryBudget as RetryBudget
from .capabilities import Capabilities as Capabilities
from .config import ClientConfig as ClientConfig
from .errors import (
    BraintrustCircuitOpenError as BraintrustCircuitOpenError,
    BraintrustTransportError as BraintrustTransportError,
    BraintrustTransportRetryExhaustedError as BraintrustTransportRetryExhaustedError,
)
from .failures import FailureKind as FailureKind
from .native import build as build, build_sync as build_sync, inspect as inspect
from .observers import LoggingObserver as LoggingObserver, Observer as Observer
from .options import call_options as call_options
from .policies import RetryMode as RetryMode, RetryPolicy as RetryPolicy
from .telemetry import OpenTelemetryObserver as OpenTelemetryObserver, PrometheusObserver as PrometheusObserver
