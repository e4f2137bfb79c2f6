"""Storing functions and their code.

Only the upload is safe to send again. An error from any step has `publishing`, a dict of what was being stored,
and repeats it in its message, so that someone can check what the server did with it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from braintrust.api._http.routing import RequestTarget
from braintrust.api._http.service import Operation, Service
from braintrust.api.errors import BraintrustAPIError
from braintrust.api.policies import RetryMode

from .object_store import ObjectStore

INSERT_FUNCTIONS = Operation("insertFunctions", "POST", "/insert-functions", RetryMode.NONE)
ALLOCATE_BUNDLE = Operation("allocateBundle", "POST", "/function/code", RetryMode.NONE, target=RequestTarget.PROXY)
LIST_SANDBOX_EVALS = Operation(
    "listSandboxEvals",
    "POST",
    "/function/sandbox-list",
    RetryMode.NONE,
    target=RequestTarget.PROXY,
    # It starts a sandbox and imports the user's files there.
    idle_timeout=300.0,
    runs_user_code=True,
)


class PublishingAPI(Service):
    def insert_functions(self, functions: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """Store the functions. The answer's `functions` have `id`, `project_id`, `slug` and `found_existing`."""
        facts: dict[str, Any] = {
            "functions": [{key: each.get(key) for key in ("project_id", "slug", "if_exists")} for each in functions]
        }
        code = (data for each in functions if (data := each.get("function_data") or {}).get("type") == "code")
        bundles = {bundle_id for data in code if (bundle_id := data["data"].get("bundle_id"))}
        with _explained("storing", facts | ({"bundle_ids": sorted(bundles)} if bundles else {})):
            response = self._send(INSERT_FUNCTIONS, body={"functions": functions})
            result = response.json()
            if not isinstance(result, dict) or result.get("status", "success") != "success":
                raise response.unexpected("a confirmation")
            return result

    def allocate_bundle(self, org_id: str, runtime_context: Mapping[str, str]) -> dict[str, Any]:
        """Reserve a new bundle, and get its `bundleId` and the `url` to upload it to."""
        body = {"org_id": org_id, "runtime_context": runtime_context}
        with _explained("reserving a code bundle, before any function was changed", body):
            response = self._send(ALLOCATE_BUNDLE, body=body)
            bundle = response.json()
            if not (isinstance(bundle, dict) and bundle.get("url") and bundle.get("bundleId")):
                raise response.unexpected("an upload URL")
            return bundle

    def upload_bundle(self, bundle: Mapping[str, Any], data: bytes) -> None:
        """Send the zip to what `allocate_bundle` returned."""
        with _explained("uploading a code bundle, before any function was changed", {"bundle_id": bundle["bundleId"]}):
            ObjectStore(self._channel.transport).put(bundle["url"], data)

    def list_sandbox_evals(self, *, body: Mapping[str, Any], org_name: str) -> dict[str, Any]:
        """Start the sandbox, and get the `parameters` and `scores` of each eval in it, by name."""
        with _explained("listing a sandbox's evals, before any function was changed", dict(body)):
            response = self._send(LIST_SANDBOX_EVALS, body=body, headers={"x-bt-org-name": org_name})
            evals = response.json()
            if not isinstance(evals, dict) or not all(isinstance(each, dict) for each in evals.values()):
                raise response.unexpected("a list of evals")
            return evals


@contextmanager
def _explained(step: str, facts: Mapping[str, Any]) -> Iterator[None]:
    try:
        yield
    except BraintrustAPIError as error:
        vars(error)["publishing"] = facts
        error.args = (f"{error} This happened while {step}: {facts}",)
        raise
