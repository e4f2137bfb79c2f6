"""Importing this fills the table in `routing`: each module adds its own routes."""

from . import (  # noqa: F401
    accounts,
    btql,
    environments,
    evals,
    fetch,
    functions,
    ingest,
    invoke,
    legacy_routes,
    object_store,
    otlp,
    resources,
    summaries,
)
