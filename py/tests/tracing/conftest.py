import pytest

import braintrust


@pytest.fixture
def rows(braintrust_local):
    """Starts a logger, and gives its rows by span name."""
    braintrust.init_logger("p")
    return lambda: {row["span_attributes"]["name"]: row for row in braintrust_local.rows(project="p")}
