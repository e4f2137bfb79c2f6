"""`cache_v1` was written by version 0.1.0 against the local backend. Every later version must read it as it is."""

import os
import shutil
from pathlib import Path

import pytest
from requests.adapters import HTTPAdapter

import braintrust

# The files' names are made from these.
LOGIN = {"api_key": "sample-key", "app_url": "http://braintrust.invalid"}


@pytest.fixture(autouse=True)
def _released_cache(braintrust_local, restart, outage, monkeypatch):
    class ToLocal(HTTPAdapter):
        def send(self, request, **options):
            request.url = braintrust_local.url + request.path_url
            return super().send(request, **options)

    home = shutil.copytree(Path(__file__).with_name("cache_v1"), Path.home() / ".braintrust", dirs_exist_ok=True)
    # The times are part of the format, and git does not keep them.
    for suffix, seconds in (("json", 1_700_000_000), ("gone", 1_700_000_001)):
        for path in home.rglob(f"*.{suffix}"):
            os.utime(path, (seconds, seconds))
    for name in ("BRAINTRUST_API_URL", "BRAINTRUST_ORG_NAME"):
        monkeypatch.delenv(name, raising=False)
    braintrust.set_http_adapter(ToLocal())
    outage()


@pytest.mark.parametrize("version", [None, "1000198485804253184"])
def test_prompts_are_served_in_an_outage(version):
    prompt = braintrust.load_prompt("app", "greet", version=version, fallback_to_cache=True, **LOGIN)
    assert (prompt.build(name="Ann")["prompt"], prompt.load_info.source) == ("Grüß Ann", "disk_cache")
    assert prompt.load_info.cached_at.timestamp() == 1_700_000_000


def test_parameters_are_served_in_an_outage():
    assert braintrust.load_parameters("app", "settings", **LOGIN).data == {"n": 1}


def test_a_deleted_prompt_stays_withdrawn():
    def load():
        return braintrust.load_prompt("app", "gone", version="1000198485804253186", fallback_to_cache=True, **LOGIN)

    with pytest.raises(ValueError, match="no usable copy"):
        load().build()
    for path in Path.home().rglob("*.gone"):
        path.unlink()
    assert load().build()["prompt"] == "x"
