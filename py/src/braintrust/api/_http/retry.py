"""The engine's backoff, for background delivery, which owns its retry loop."""

from braintrust.resilience.retry import backoff as backoff, system_draw as system_draw
