"""Ways for one request to go wrong. Queue them with `LocalBraintrust.fault`."""

from braintrust._local.faults import CutBody, Delay, Drip, Fault, LoseResponse, Reset, Status

__all__ = ["CutBody", "Delay", "Drip", "Fault", "LoseResponse", "Reset", "Status"]
