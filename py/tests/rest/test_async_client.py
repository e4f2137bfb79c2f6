"""The async clients against the local backend, and `request` on both kinds of client."""

import asyncio
import gc
import inspect
import subprocess
import sys

import pytest

from braintrust.api import (
    AsyncBraintrustClient,
    AsyncBraintrustOpenApiClient,
    BraintrustClient,
    BraintrustHTTPError,
    BraintrustTransportError,
    RetryMode,
    paginate,
)
from braintrust.testing import LocalBraintrust
from rest_surface import RESOURCES
from scripted_server import ScriptedServer, chunked, reply, silence


@pytest.fixture(scope="module")
def local():
    with LocalBraintrust() as local:
        yield local


@pytest.fixture
def server():
    server = ScriptedServer()
    yield server
    server.close()


def test_every_operation_is_a_coroutine_with_the_same_signature():
    blocking = BraintrustClient(api_key="key").openapi
    twin = AsyncBraintrustClient(api_key="key").openapi
    for resource in RESOURCES:
        for name in (name for name in dir(getattr(blocking, resource)) if not name.startswith("_")):
            method, coroutine = (getattr(getattr(client, resource), name) for client in (blocking, twin))
            assert inspect.iscoroutinefunction(coroutine) and inspect.signature(coroutine) == inspect.signature(method)


def test_login_resources_pages_and_queries(local):
    async def main():
        async with AsyncBraintrustClient(api_key=local.api_key, app_url=local.url) as client:
            assert (await client.auth.login()).organization.name == "local"
            api = client.openapi
            project = await api.projects.post_project(body={"name": "async"})
            dataset = await api.datasets.post_dataset(body={"project_id": project["id"], "name": "d"})
            await api.datasets.post_dataset_id_insert(dataset["id"], body={"events": [{"input": n} for n in range(5)]})
            assert [one async for one in paginate(api.datasets.get_dataset, project_id=project["id"])] == [dataset]
            rows = paginate(api.datasets.post_dataset_id_fetch, dataset["id"], body={"limit": 2})
            assert [len(page) async for page in rows.pages()] == [2, 2, 1]
            query = f"SELECT * FROM dataset('{dataset['id']}') LIMIT 2"
            assert len((await client.queries.query(query))["data"]) == 2
            assert sorted([row["input"] async for row in client.queries.iterate(query)]) == [0, 1, 2, 3, 4]
            with pytest.raises(BraintrustHTTPError):
                await api.projects.get_project_id("missing")

    asyncio.run(main())


def test_a_stream_that_ends_before_done_raises(server):
    async def main():
        async with AsyncBraintrustClient(api_key="key", api_url=server.url) as client:
            events = await client.invocation.invoke(body={"stream": True})
            assert await anext(events) == ("text_delta", "a")
            with pytest.raises(BraintrustTransportError, match="before its 'done'"):
                await anext(events)

    server.steps.append(chunked(b"event: text_delta\ndata: a\n\n", b""))
    asyncio.run(main())


def test_a_second_loop_is_refused_unless_the_client_was_closed(server):
    client, first = AsyncBraintrustOpenApiClient(api_key="key", api_url=server.url), asyncio.new_event_loop()
    first.run_until_complete(client.projects.get_project_id("p"))
    with pytest.raises(RuntimeError, match="another event loop"):
        asyncio.run(client.projects.get_project_id("p"))
    first.run_until_complete(client.close())
    first.close()

    async def again():
        async with client:
            return await client.projects.get_project_id("p")

    assert asyncio.run(again()) == {"ok": True} and len(server.requests) == 2


@pytest.mark.timeout(60)
@pytest.mark.parametrize("stall", [silence, reply()[:-3]], ids=["headers", "body"])
def test_closing_ends_a_call_under_way_and_its_retries(server, stall):
    async def main():
        async with AsyncBraintrustOpenApiClient(api_key="key", api_url=server.url) as client:
            call = asyncio.ensure_future(client.projects.get_project())
            while not server.requests:
                await asyncio.sleep(0.01)
        with pytest.raises(BraintrustTransportError, match=r"the client was closed\.$"):
            await call

    server.steps.append(stall)
    asyncio.run(main())
    assert len(server.connections) == 1


@pytest.mark.timeout(60)
def test_closing_wakes_the_reader_of_a_stream(server):
    async def main():
        async with AsyncBraintrustOpenApiClient(api_key="key", api_url=server.url) as client:
            reader = asyncio.ensure_future(anext(await client.invocation.invoke(body={"stream": True})))
            await asyncio.sleep(0)
        with pytest.raises(BraintrustTransportError):
            await reader

    server.steps.append(chunked())
    asyncio.run(main())


def test_aiohttp_is_loaded_with_the_async_client_and_not_on_the_loop():
    program = """if True:
        import sys
        from braintrust.api import BraintrustClient
        print("aiohttp" in sys.modules)
        from braintrust.api import AsyncBraintrustClient
        print("aiohttp" in sys.modules)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["False", "True"]


def test_a_client_left_open_says_so(server):
    async def main():
        await AsyncBraintrustOpenApiClient(api_key="key", api_url=server.url).projects.get_project_id("p")
        gc.collect()

    with pytest.warns(ResourceWarning) as caught:
        asyncio.run(main())
    assert any("await client.close()" in str(warning.message) for warning in caught)


def test_request_logs_in_and_calls_any_endpoint(local):
    with BraintrustClient(api_key=local.api_key, app_url=local.url) as client:
        project = client.request("post", "/v1/project", body={"name": "a b"})
        assert client.request("GET", "/v1/project?limit=5", query={"project_name": "a b"})["objects"] == [project]


def test_request_retries_only_when_told_that_it_is_safe(server):
    server.steps.extend([reply(503, headers={"Retry-After": "0"})] * 2 + [reply(200, b"")])
    with BraintrustClient(api_key="key", api_url=server.url) as client:
        with pytest.raises(BraintrustHTTPError):
            client.request("GET", "/x")
        assert client.request("GET", "/x", retry_mode=RetryMode.SAFE_READ) is None
    assert len(server.requests) == 3


@pytest.mark.parametrize("path", ["x", ".other.test/x", "http://other.test/", "//other.test", "/a b", "/a\r\n", "/a#b"])
def test_request_takes_only_a_path(server, path):
    with pytest.raises(ValueError, match="path must be"):
        BraintrustClient(api_key="key", api_url=server.url).request("GET", path)
