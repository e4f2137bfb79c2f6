"""Fetches and queries, for a reader that wants a page's bytes beside its value."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from braintrust.api._generated.datasets import POST_DATASET_ID_FETCH
from braintrust.api._generated.experiments import POST_EXPERIMENT_ID_FETCH
from braintrust.api._http.service import Service

from .btql import ENGINE_HINTS
from .queries import BTQL, query_result

Fetchable = Literal["dataset", "experiment"]
_OPERATIONS = {"dataset": POST_DATASET_ID_FETCH, "experiment": POST_EXPERIMENT_ID_FETCH}


class RawPage(NamedTuple):
    value: Any
    body: bytes
    #: The response's Date header.
    date: str | None


class EventPagesAPI(Service):
    def fetch(self, kind: Fetchable, object_id: str, body: Mapping[str, Any]) -> RawPage:
        response = self._send(_OPERATIONS[kind], path=(object_id,), body=body)
        return RawPage(response.json(), response.body, response.headers.get("date"))

    def query(self, query: Mapping[str, Any], version: str | None) -> RawPage:
        response = self._send(BTQL, body={"query": query, **ENGINE_HINTS, **({"version": version} if version else {})})
        return RawPage(query_result(response), response.body, response.headers.get("date"))
