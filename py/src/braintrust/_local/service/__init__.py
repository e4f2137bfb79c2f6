"""What the local backend answers. Each module adds its routes to the table in `core` when it is imported."""

from . import (  # noqa: F401
    accounts,
    btql,
    environments,
    evals,
    fetch,
    files,
    functions,
    ingest,
    invoke,
    legacy,
    otlp,
    pages,
    resources,
    summaries,
)
