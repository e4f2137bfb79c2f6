"""Real exchanges with the hosted service, replayed through the client by VCR.py."""

import functools
import json
import re
from collections import Counter
from urllib.parse import parse_qs, urlsplit

import pytest
import vcr
import yaml

from braintrust.api import BraintrustClient, BraintrustHTTPError, Transport, paginate
from reference import recordings
from rest_surface import OPERATIONS, declared, method_for

# Requests are matched without their host, so one that escaped the cassette would stay on this machine.
NOWHERE = "http://127.0.0.1:1"


def same_json(sent, recorded):
    assert json.loads(sent.body or "null") == json.loads(recorded.body or "null")


def playing(path):
    player = vcr.VCR(record_mode="none", match_on=["method", "path", "query", "json"])
    player.register_matcher("json", same_json)
    return player.use_cassette(str(path))


def new_client(**settings):
    return BraintrustClient(api_key="not-a-real-key", app_url=NOWHERE, api_url=NOWHERE, transport=Transport(**settings))


def exchanges(path):
    return yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["interactions"]


def call_for(client, request):
    """A name for the recorded request, and the call that makes it, if the client has one."""
    url, body = urlsplit(request["uri"]), json.loads(request["body"] or "null")
    if url.path == "/api/apikey/login":
        return "login", lambda: client.auth.login().response
    if url.path == "/btql":
        options = {name: body.pop(name) for name in ("query", "fmt", "version") if name in body}
        return "btql", functools.partial(client.queries.query, **options, extra_body=body)
    for operation in sorted(declared().values(), key=lambda one: "{" in one.path):
        match = re.fullmatch(re.sub(r"\{.*?\}", "([^/]+)", operation.path), url.path)
        if match and operation.verb == request["method"] and operation.id in OPERATIONS:
            query = parse_qs(url.query, keep_blank_values=True)
            if unknown := query.keys() - {parameter["name"] for parameter in operation.parameters}:
                return f"{operation.id} with the undeclared {' '.join(unknown)}", None
            keywords = {**query, **({} if body is None else {"body": body})}
            return operation.id, functools.partial(method_for(client.openapi, operation), *match.groups(), **keywords)
    return re.sub("[0-9a-f-]{36}", "{id}", url.path), None


def check(call, response):
    text = response["body"]["string"]
    if response["status"]["code"] != 200:
        with pytest.raises(BraintrustHTTPError) as failure:
            call()
        assert (failure.value.status_code, failure.value.response_body) == (response["status"]["code"], text)
    elif getattr(call, "keywords", {}).get("fmt") == "jsonl":
        assert call()["data"] == [json.loads(line) for line in text.splitlines()]
    else:
        assert call() == json.loads(text)


def test_every_exchange_that_maps_to_a_method_replays():
    replayed, others = Counter(), Counter()
    for path in sorted(recordings().glob("*/*.yaml")):
        client = new_client(enable_sdk_retries=False)
        with playing(path) as cassette, client.transport:
            earlier = replayed.total()
            for exchange in exchanges(path):
                name, call = call_for(client, exchange["request"])
                (replayed if call else others)[name] += 1
                if call:
                    check(call, exchange["response"])
            assert cassette.play_count == replayed.total() - earlier, path
    assert (replayed["login"], replayed["btql"], replayed.total()) == (25, 38, 377)
    assert set(others) == {
        "getDataset with the undeclared id",
        "getProject with the undeclared org_id",
        "/v1/function/{id}/invoke",
        "/api/base_experiment/get_id",
        "/api/dataset/register",
        "/api/experiment/register",
        "/experiment-comparison2",
        "/logs3",
        "/version",
    }


def recorded(path, route):
    found = [one for one in exchanges(path) if urlsplit(one["request"]["uri"]).path.endswith(route)]
    return found, json.loads(found[0]["request"]["body"])


def test_a_rate_limited_query_waits_as_long_as_it_is_told():
    path, waits = recordings() / "java/btql_rate_limited.yaml", []
    found, body = recorded(path, "/btql")
    with playing(path) as cassette:
        result = new_client(sleep=waits.append).queries.query(body.pop("query"), extra_body=body)
    assert result == json.loads(found[2]["response"]["body"]["string"])
    assert waits == [float(one["response"]["headers"]["retry-after"][0]) for one in found[:2]]
    assert cassette.play_count == 3


def test_a_query_follows_the_recorded_cursor():
    (path,) = recordings().glob("python/eval_with_data*.yaml")
    found, body = recorded(path, "/btql")
    with playing(path) as cassette:
        rows = list(new_client().queries.iterate(body.pop("query"), extra_body=body))
    assert rows == json.loads(found[0]["response"]["body"]["string"])["data"] != []
    assert cassette.play_count == 2


def test_a_fetch_follows_the_recorded_cursor():
    path = recordings() / "java/dataset_versioned_fetch.yaml"
    found, body = recorded(path, "/fetch")
    dataset = found[0]["request"]["uri"].split("/")[-2]
    with playing(path) as cassette:
        events = list(paginate(new_client().openapi.datasets.post_dataset_id_fetch, dataset, body=body))
    assert events == json.loads(found[0]["response"]["body"]["string"])["events"] != []
    assert cassette.play_count == 2
