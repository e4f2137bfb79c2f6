import os
from importlib.util import find_spec
from pathlib import Path

import pytest

import braintrust
from braintrust.tracing import faults
from recorded_provider import Provider

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
# Older versions of LiteLLM download a tokenizer unless they are pointed at the copy that they ship.
os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(find_spec("litellm").origin).parent / "litellm_core_utils" / "tokenizers")


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


@pytest.fixture
def spans(braintrust_local, caplog):
    """Gives the spans so far, in the order in which they started. No test may hide a fault behind the guard."""
    faults._reported.clear()
    braintrust.init_logger("models")
    yield lambda: sorted(braintrust_local.rows(), key=lambda row: row["span_attributes"]["exec_counter"])
    assert [record.message for record in caplog.get_records("call") if "Could not" in record.message] == []


@pytest.fixture
def new_client(provider):
    """Makes an unwrapped client from its class."""
    return lambda kind: kind(base_url=provider.url, api_key="provider-key", max_retries=0)
