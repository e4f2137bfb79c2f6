"""A client's settings."""

from braintrust.resilience.config import ClientConfig as ClientConfig
