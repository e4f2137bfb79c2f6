"""Which version of a dataset or prompt an environment points at."""

from typing import Any, Literal

from braintrust.api._http.service import Operation, Service
from braintrust.api.policies import RetryMode

_PATH = "/environment-object/{object_type}/{object_id}/{environment}"
GET_ENVIRONMENT_OBJECT = Operation("getEnvironmentObject", "GET", _PATH, RetryMode.SAFE_READ)
PUT_ENVIRONMENT_OBJECT = Operation("putEnvironmentObject", "PUT", _PATH, RetryMode.IDEMPOTENT_WRITE)

ObjectType = Literal["dataset", "prompt"]


class EnvironmentObjectsAPI(Service):
    def get(
        self, object_type: ObjectType, object_id: str, environment: str, *, org_name: str | None = None
    ) -> dict[str, Any]:
        """The assignment, whose `object_version` is the version. The service answers 400 when there is none."""
        path = (object_type, object_id, environment)
        assignment: dict[str, Any] = self._call(GET_ENVIRONMENT_OBJECT, path=path, query={"org_name": org_name})
        return assignment

    def assign(
        self, object_type: ObjectType, object_id: str, environment: str, version: str, *, org_name: str | None = None
    ) -> dict[str, Any]:
        """Point the environment at a version, creating or moving the assignment."""
        body = {"object_version": version, **({"org_name": org_name} if org_name else {})}
        path = (object_type, object_id, environment)
        assignment: dict[str, Any] = self._call(PUT_ENVIRONMENT_OBJECT, path=path, body=body)
        return assignment
