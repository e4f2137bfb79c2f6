"""Overrides for the calls made in a `with` block."""

from braintrust.resilience.options import (
    CallOptions as CallOptions,
    call_options as call_options,
    current_options as current_options,
    delivery_options as delivery_options,
    time_left as time_left,
)
