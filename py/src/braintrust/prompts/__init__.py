"""Prompts and parameters: loading, caching and rendering."""
