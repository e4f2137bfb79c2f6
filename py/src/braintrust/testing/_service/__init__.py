"""What the local backend answers. Each module adds its routes to the table in `core` when it is imported."""

from . import accounts, environments, fetch, files, functions, ingest, invoke, legacy, resources, summaries  # noqa: F401
