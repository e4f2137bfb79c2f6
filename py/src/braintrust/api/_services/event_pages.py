"""The generated fetch operations, for a reader that wants a page's bytes beside its value."""

from collections.abc import Mapping
from typing import Any, Literal

from braintrust.api._generated.datasets import POST_DATASET_ID_FETCH
from braintrust.api._generated.experiments import POST_EXPERIMENT_ID_FETCH
from braintrust.api._http.service import Service

Fetchable = Literal["dataset", "experiment"]
_OPERATIONS = {"dataset": POST_DATASET_ID_FETCH, "experiment": POST_EXPERIMENT_ID_FETCH}


class EventPagesAPI(Service):
    def fetch(self, kind: Fetchable, object_id: str, body: Mapping[str, Any]) -> tuple[Any, bytes]:
        response = self._send(_OPERATIONS[kind], path=(object_id,), body=body)
        return response.json(), response.body
