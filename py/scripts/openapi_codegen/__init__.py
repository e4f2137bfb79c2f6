"""Turns the pinned OpenAPI document into the REST client's resources, types and reference."""
