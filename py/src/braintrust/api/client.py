"""The two clients. Neither touches the network until a method is called."""

from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from braintrust.resilience.drivers import blocking

from ._client_base import ClientBase
from ._generated.resources import Resources
from ._http.routing import EndpointRouter, router_for_api, router_from_settings
from ._http.service import Channel
from ._http.transport import Transport
from ._keys import required_api_key
from .config import ClientConfig

if TYPE_CHECKING:
    import requests
    from requests.adapters import BaseAdapter

    from ._services.attachments import AttachmentsAPI
    from ._services.baselines import BaselinesAPI
    from ._services.environment_objects import EnvironmentObjectsAPI
    from ._services.event_pages import EventPagesAPI
    from ._services.ingestion import IngestionAPI
    from ._services.invocation import InvocationAPI
    from ._services.publishing import PublishingAPI
    from ._services.queries import QueriesAPI

C = TypeVar("C", bound="_Client")


class _Client(ClientBase):
    _owns_transport = False

    request = blocking(ClientBase._request)

    def _connect(
        self,
        api_key: str | None,
        router: EndpointRouter,
        transport: Transport | None,
        session: "requests.Session | None",
        adapter: "BaseAdapter | None",
        enable_sdk_retries: bool | None,
        config: ClientConfig | None,
    ) -> None:
        api_key = required_api_key(api_key)
        if transport is None:
            transport = Transport(
                session=session, adapter=adapter, enable_sdk_retries=enable_sdk_retries, config=config
            )
            self._owns_transport = True
        elif any(setting is not None for setting in (session, adapter, enable_sdk_retries, config)):
            raise ValueError("transport already fixes session, adapter, enable_sdk_retries and config: set them there")
        self._channel = Channel(transport, router, api_key)

    @property
    def transport(self) -> Transport:
        transport: Transport = self._channel.transport
        return transport

    @cached_property
    def queries(self) -> "QueriesAPI":
        from ._services.queries import QueriesAPI

        return QueriesAPI(self._channel)

    def close(self) -> None:
        """Close the transport, if this client made it."""
        if self._owns_transport:
            self.transport.close()

    def __enter__(self: C) -> C:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


class BraintrustOpenApiClient(_Client, Resources):
    """The REST resources, for a known API URL and without login."""

    def __init__(
        self,
        *,
        api_key: str | None = None,
        api_url: str | None = None,
        proxy_url: str | None = None,
        session: "requests.Session | None" = None,
        adapter: "BaseAdapter | None" = None,
        transport: Transport | None = None,
        enable_sdk_retries: bool | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        router = router_for_api(api_url, proxy_url)
        self._connect(api_key, router, transport, session, adapter, enable_sdk_retries, config)

    @classmethod
    def from_transport(cls, *, transport: Transport, router: EndpointRouter, api_key: str) -> "BraintrustOpenApiClient":
        """A view on another client's transport and router. Closing it closes nothing."""
        client = cls.__new__(cls)
        client._connect(api_key, router, transport, None, None, None, None)
        return client


class BraintrustClient(_Client):
    """Login (`auth`), the REST resources (`openapi`) and the handwritten services, over one transport."""

    def __init__(
        self,
        *,
        api_key: str | None = None,
        app_url: str | None = None,
        api_url: str | None = None,
        proxy_url: str | None = None,
        session: "requests.Session | None" = None,
        adapter: "BaseAdapter | None" = None,
        transport: Transport | None = None,
        enable_sdk_retries: bool | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        from .auth import AuthAPI

        router = router_from_settings(app_url, api_url, proxy_url)
        self._connect(api_key, router, transport, session, adapter, enable_sdk_retries, config)
        self.auth = AuthAPI(self._channel, router.api_url, router.proxy_url)
        self._log_in = self.auth.login
        self.openapi = BraintrustOpenApiClient.from_transport(
            transport=self.transport, router=router, api_key=self.api_key
        )

    @cached_property
    def attachments(self) -> "AttachmentsAPI":
        from ._services.attachments import AttachmentsAPI

        return AttachmentsAPI(self._channel)

    @cached_property
    def baselines(self) -> "BaselinesAPI":
        from ._services.baselines import BaselinesAPI

        return BaselinesAPI(self._channel)

    @cached_property
    def environment_objects(self) -> "EnvironmentObjectsAPI":
        from ._services.environment_objects import EnvironmentObjectsAPI

        return EnvironmentObjectsAPI(self._channel)

    @cached_property
    def event_pages(self) -> "EventPagesAPI":
        from ._services.event_pages import EventPagesAPI

        return EventPagesAPI(self._channel)

    @cached_property
    def ingestion(self) -> "IngestionAPI":
        from ._services.ingestion import IngestionAPI

        return IngestionAPI(self._channel)

    @cached_property
    def invocation(self) -> "InvocationAPI":
        from ._services.invocation import InvocationAPI

        return InvocationAPI(self._channel)

    @cached_property
    def publishing(self) -> "PublishingAPI":
        from ._services.publishing import PublishingAPI

        return PublishingAPI(self._channel)
