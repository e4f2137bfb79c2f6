"""Running functions and evals on the server. A call runs code and costs money, so it is never sent twice."""

from collections.abc import Mapping
from typing import Any

from braintrust.api._http.routing import RequestTarget
from braintrust.api._http.service import BaseService, Operation
from braintrust.api.policies import RetryMode
from braintrust.resilience.drivers import Flow, awaited, blocking

from .event_streams import AsyncEventStream, EventStream as EventStream

# A model can think for minutes before its first byte, and giving up does not stop the bill.
_IDLE = 300.0


def _operation(id: str, path: str, target: RequestTarget = RequestTarget.API) -> Operation:
    return Operation(id, "POST", path, RetryMode.NONE, target=target, idle_timeout=_IDLE, runs_user_code=True)


INVOKE = _operation("invoke", "/function/invoke", RequestTarget.PROXY)
POST_FUNCTION_ID_INVOKE = _operation("postFunctionIdInvoke", "/v1/function/{function_id}/invoke")
EVAL_LAUNCH = _operation("evalLaunch", "/v1/eval")


class _Invocation(BaseService):
    """Each method returns the decoded JSON, or an `EventStream` when the body has `"stream": True`."""

    _stream_type: type[EventStream | AsyncEventStream]

    def _invoke(
        self, *, body: Mapping[str, Any], project_id: str | None = None, org_name: str | None = None
    ) -> Flow[Any]:
        """Run the function that the body names. `project_id` says where a bare `slug` is looked up."""
        scope = {"x-bt-project-id": project_id, "x-bt-org-name": org_name}
        return self._run(INVOKE, body, headers={name: value for name, value in scope.items() if value})

    def _post_function_id_invoke(self, function_id: str, *, body: Mapping[str, Any] | None = None) -> Flow[Any]:
        """Run the function with this id."""
        return self._run(POST_FUNCTION_ID_INVOKE, body or {}, path=(function_id,))

    def _eval_launch(self, *, body: Mapping[str, Any]) -> Flow[Any]:
        """Run an eval whose data, task and scorers are stored in Braintrust, and return its summary."""
        # The spec promises a last event "upon completion", and does not say that `done` follows it.
        return self._run(EVAL_LAUNCH, body, final_events=("summary", "done"))

    def _run(
        self,
        operation: Operation,
        body: Mapping[str, Any],
        path: tuple[str, ...] = (),
        headers: Mapping[str, str] | None = None,
        final_events: tuple[str, ...] = ("done",),
    ) -> Flow[Any]:
        if not body.get("stream"):
            return (yield self._step(operation, path=path, body=body, headers=headers)).json()
        headers = {**(headers or {}), "accept": "text/event-stream"}
        response = yield self._step(operation, path=path, body=body, headers=headers, stream=True)
        return self._stream_type(response, final_events)


class InvocationAPI(_Invocation):
    _stream_type = EventStream
    invoke = blocking(_Invocation._invoke)
    post_function_id_invoke = blocking(_Invocation._post_function_id_invoke)
    eval_launch = blocking(_Invocation._eval_launch)


class AsyncInvocationAPI(_Invocation):
    _stream_type = AsyncEventStream
    invoke = awaited(_Invocation._invoke)
    post_function_id_invoke = awaited(_Invocation._post_function_id_invoke)
    eval_launch = awaited(_Invocation._eval_launch)
