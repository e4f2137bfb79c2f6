"""Tracing for model providers and frameworks. No module imports its library before it is used."""
