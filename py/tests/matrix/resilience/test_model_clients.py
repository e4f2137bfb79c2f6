"""The native clients under the real OpenAI and Anthropic clients, whose own retries are off."""

import asyncio
import contextlib
import json

import anthropic
import openai
import pytest

from braintrust.resilience import ClientConfig, RetryPolicy, build, build_sync, call_options
from scripted_server import ScriptedServer, chunked, reply, silence
from transport_calls import waiting_at_most

POLICY = RetryPolicy(timeout=600, max_elapsed_time=1800, retryable_statuses={429, 503, 529}, backoff_factor=0)
CONFIG = ClientConfig(idempotent_methods={"POST"}, idempotent_write_policy=POLICY)
ASK = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "hi"}]}
JSON = {"Content-Type": "application/json"}
EVENT = (
    f"event: message_start\ndata: {json.dumps({'id': 'first', 'type': 'message_start', 'message': {}})}\n\n".encode()
)


@pytest.fixture
def server():
    with contextlib.closing(ScriptedServer(then=reply(body={"id": "answer"}, headers=JSON))) as server:
        yield server


def creator(sdk, server, http_client, prefix=""):
    name = prefix + ("OpenAI" if sdk is openai else "Anthropic")
    client = getattr(sdk, name)(api_key="key", base_url=server.url, http_client=http_client, max_retries=0)
    return (client.chat.completions if sdk is openai else client.messages).create


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_a_blocking_client(server, sdk):
    with build_sync("httpx2", CONFIG) as http:
        create = creator(sdk, server, http)
        server.steps.extend(
            [reply(503), reply(body={"id": "answer"}, headers=JSON), reply(429), chunked(EVENT), silence]
        )
        assert create(**ASK).id == "answer"
        with create(**ASK, stream=True) as stream:
            assert next(iter(stream)).id == "first"  # The rest never comes.
        assert len(server.requests) == 4
        with waiting_at_most(0.2), call_options(deadline=0.2), pytest.raises(sdk.APITimeoutError):
            create(**ASK)


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_an_async_client(server, sdk):
    async def main():
        async with build("httpx2", CONFIG) as http:
            create = creator(sdk, server, http, "Async")
            assert (await create(**ASK)).id == "answer"
            async with await create(**ASK, stream=True) as stream:
                assert (await anext(stream)).id == "first"

    server.steps.extend([reply(529), reply(body={"id": "answer"}, headers=JSON), reply(429), chunked(EVENT)])
    asyncio.run(main())
    assert len(server.requests) == 4


@pytest.mark.parametrize("sdk", [openai, anthropic])
def test_by_default_a_model_call_is_sent_once_and_gets_the_sdks_ten_minutes(server, sdk):
    server.steps.append(reply(503))
    with build_sync("httpx2", ClientConfig(deadline_header="x-left")) as http, pytest.raises(sdk.InternalServerError):
        creator(sdk, server, http)(**ASK)
    (request,) = server.requests
    assert int(request.headers["x-left"]) > 500_000
