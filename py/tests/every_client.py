"""The seven native clients and both REST clients behind one blocking interface, so that one suite runs on all."""

import asyncio
import functools
from typing import NamedTuple

import aiohttp
import httpx
import httpx2
import requests
import urllib3

from braintrust.api import (
    AsyncBraintrustOpenApiClient,
    BraintrustClient,
    BraintrustHTTPError,
    BraintrustOpenApiClient,
    RetryMode,
)
from braintrust.resilience import BraintrustTransportError, build, build_sync
from transport_calls import KEY

#: Besides ours: the base of the library's errors, and its class for a read timeout.
ERRORS = {
    "httpx": (httpx.RequestError, httpx.TimeoutException),
    "httpx2": (httpx2.RequestError, httpx2.TimeoutException),
    "aiohttp": (aiohttp.ClientError, asyncio.TimeoutError),
    "requests": (requests.RequestException, requests.Timeout),
    "urllib3": (urllib3.exceptions.HTTPError, urllib3.exceptions.TimeoutError),
    "rest": (BraintrustTransportError, BraintrustTransportError),
}
NATIVE = ["httpx", "httpx2", "requests", "urllib3", "async httpx", "async httpx2", "async aiohttp"]
EVERY = [*NATIVE, "rest", "async rest"]


class Answer(NamedTuple):
    status: int
    body: object


class Client:
    """`call` reads a whole answer. `stream` gives an iterator of chunks, which can be closed."""

    def __init__(self, name, url, config, **arguments):
        self.url, self.library, self.is_async = url, name.split()[-1], name.startswith("async")
        self.family, self.timeout_error = ERRORS[self.library]
        self.loop = asyncio.new_event_loop()
        self.client = self.wait(self._build(config, arguments))

    async def _build(self, config, arguments):
        if self.library != "rest":
            return (build if self.is_async else build_sync)(self.library, config, **arguments)
        kind = AsyncBraintrustOpenApiClient if self.is_async else BraintrustOpenApiClient
        return kind(api_key=KEY, api_url=self.url, config=config)

    def wait(self, result):
        return self.loop.run_until_complete(result) if hasattr(result, "__await__") else result

    def close(self):
        self.wait(next(filter(None, (getattr(self.client, n, None) for n in ("aclose", "close", "clear"))))())
        self.wait(self.loop.shutdown_asyncgens())
        self.loop.close()

    def call(self, method="GET", path="/x", body=None, **settings):
        return self.wait(self.acall(method, path, body, **settings))

    async def acall(self, method="GET", path="/x", body=None, **settings):
        if self.library == "rest":
            mode = RetryMode.SAFE_READ if method == "GET" else RetryMode.NONE
            try:
                result = self.client.request(method, path, body=body, retry_mode=mode, **settings)
                return Answer(200, await result if self.is_async else result)
            except BraintrustHTTPError as error:
                return Answer(error.status_code, error.response_body)
        keyword = {"aiohttp": "data", "requests": "data", "urllib3": "body"}.get(self.library, "content")
        response = self.client.request(method, self.url + path, **{keyword: body}, **settings)
        response = await response if self.is_async else response
        if self.library == "aiohttp":
            async with response:
                return Answer(response.status, await response.json(content_type=None))
        data = response.data if self.library == "urllib3" else response.content
        return Answer(getattr(response, "status_code", None) or response.status, response.json() if data else None)

    def stream(self):
        url, client = self.url + "/x", self.client
        if self.library == "rest":
            events = self.wait(client.invocation.invoke(body={"stream": True}) if self.is_async else self._invoke())
            return Chunks(self, events, events.close, lambda event: f"data: {event.data}\n\n".encode())
        if self.library == "aiohttp":
            response = self.wait(client.get(url))
            return Chunks(self, response.content.iter_any(), response.close)
        if self.library == "requests":
            response = client.get(url, stream=True)
            return Chunks(self, response.iter_content(None), response.close)
        if self.library == "urllib3":
            response = client.request("GET", url, preload_content=False)
            return Chunks(self, response.stream(), response.close)
        response = self.wait(client.send(client.build_request("GET", url), stream=True))
        if self.is_async:
            return Chunks(self, response.aiter_bytes(), response.aclose)
        return Chunks(self, response.iter_bytes(), response.close)

    def _invoke(self):
        whole = BraintrustClient(api_key=KEY, api_url=self.url, transport=self.client.transport)
        return whole.invocation.invoke(body={"stream": True})


class Chunks:
    def __init__(self, client, source, close, convert=bytes):
        self._wait, self._close, self._convert = client.wait, close, convert
        self._next = functools.partial(anext if client.is_async else next, source, None)

    def __iter__(self):
        return self

    def __next__(self):
        chunk = self._wait(self._next())
        if chunk is None:
            raise StopIteration
        return self._convert(chunk)

    def close(self):
        self._wait(self._close())
