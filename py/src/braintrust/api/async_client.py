"""The two async clients. They have the methods of the blocking ones as coroutines, and belong to one event loop."""

from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from braintrust.resilience.config import ClientConfig
from braintrust.resilience.drivers import awaited

from ._client_base import ClientBase
from ._generated.resources import AsyncResources
from ._http.async_transport import AsyncTransport
from ._http.routing import router_for_api, router_from_settings
from ._http.service import Channel
from ._keys import required_api_key
from .auth import AsyncAuthAPI

if TYPE_CHECKING:
    from ._services.invocation import AsyncInvocationAPI
    from ._services.queries import AsyncQueriesAPI

C = TypeVar("C", bound="_AsyncClient")


class _AsyncClient(ClientBase):
    _owns_transport = True

    request = awaited(ClientBase._request)

    @cached_property
    def queries(self) -> "AsyncQueriesAPI":
        from ._services.queries import AsyncQueriesAPI

        return AsyncQueriesAPI(self._channel)

    @cached_property
    def invocation(self) -> "AsyncInvocationAPI":
        from ._services.invocation import AsyncInvocationAPI

        return AsyncInvocationAPI(self._channel)

    async def close(self) -> None:
        """Close the connections, which fails the calls under way. A later call opens new ones, on any loop."""
        if self._owns_transport:
            await self._channel.transport.close()

    aclose = close

    async def __aenter__(self: C) -> C:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()


class AsyncBraintrustOpenApiClient(_AsyncClient, AsyncResources):
    """The REST resources, for a known API URL and without login."""

    def __init__(
        self,
        *,
        api_key: str | None = None,
        api_url: str | None = None,
        proxy_url: str | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        router = router_for_api(api_url, proxy_url)
        self._channel = Channel(AsyncTransport(config), router, required_api_key(api_key))


class AsyncBraintrustClient(_AsyncClient):
    """Login (`auth`), the REST resources (`openapi`), queries and invocation, over one transport."""

    def __init__(
        self,
        *,
        api_key: str | None = None,
        app_url: str | None = None,
        api_url: str | None = None,
        proxy_url: str | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        router = router_from_settings(app_url, api_url, proxy_url)
        self._channel = Channel(AsyncTransport(config), router, required_api_key(api_key))
        self.auth = AsyncAuthAPI(self._channel, router.api_url, router.proxy_url)
        self._log_in = self.auth.login
        self.openapi = AsyncBraintrustOpenApiClient.__new__(AsyncBraintrustOpenApiClient)
        self.openapi._channel, self.openapi._owns_transport = self._channel, False
