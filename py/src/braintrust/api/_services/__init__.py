"""Handwritten services, for routes that stream or that the spec lacks."""
