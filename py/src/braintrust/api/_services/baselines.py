"""Which experiment another one is compared to."""

from typing import NamedTuple

from braintrust.api._http.routing import RequestTarget
from braintrust.api._http.service import Operation, Service
from braintrust.api.errors import BraintrustHTTPError
from braintrust.api.policies import RetryMode

GET_BASE_EXPERIMENT = Operation(
    "getBaseExperiment", "POST", "/api/base_experiment/get_id", RetryMode.SAFE_READ, target=RequestTarget.APP
)


class Baseline(NamedTuple):
    id: str
    name: str


class BaselinesAPI(Service):
    def get(self, experiment_id: str) -> Baseline | None:
        """The experiment's baseline. The service answers 400 when there is none; every other failure raises."""
        try:
            found = self._call(GET_BASE_EXPERIMENT, body={"id": experiment_id})
        except BraintrustHTTPError as error:
            if error.status_code == 400:
                return None
            raise
        return Baseline(found["base_exp_id"], found["base_exp_name"]) if found and found.get("base_exp_id") else None
