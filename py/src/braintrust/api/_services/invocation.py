"""Running functions and evals on the server. A call runs code and costs money, so it is never sent twice."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from braintrust.api._http.messages import Stream
from braintrust.api._http.routing import RequestTarget
from braintrust.api._http.service import Operation, Response, Service
from braintrust.api.errors import BraintrustTransportError
from braintrust.api.policies import RetryMode

from .sse import Event, ServerEvent, parse_events

# A model can think for minutes before its first byte, and giving up does not stop the bill.
_IDLE = 300.0


def _operation(id: str, path: str, target: RequestTarget = RequestTarget.API) -> Operation:
    return Operation(id, "POST", path, RetryMode.NONE, target=target, idle_timeout=_IDLE, runs_user_code=True)


INVOKE = _operation("invoke", "/function/invoke", RequestTarget.PROXY)
POST_FUNCTION_ID_INVOKE = _operation("postFunctionIdInvoke", "/v1/function/{function_id}/invoke")
EVAL_LAUNCH = _operation("evalLaunch", "/v1/eval")


class EventStream:
    """Server-sent events, each as it arrives. It raises `BraintrustTransportError` if they stop before `done`."""

    def __init__(self, response: Response, final_events: tuple[str, ...] = ("done",)) -> None:
        assert response.stream is not None
        self._close = response.stream.close
        #: The same events, grouped by the read that brought them.
        self.batches = _until_done(response, response.stream, final_events)
        self._events = chain.from_iterable(self.batches)

    def __iter__(self) -> "EventStream":
        return self

    def __next__(self) -> ServerEvent:
        return ServerEvent(*next(self._events))

    def close(self) -> None:
        """Drop the connection. Any thread may call it."""
        self._close()

    def __enter__(self) -> "EventStream":
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _until_done(response: Response, stream: Stream, final_events: tuple[str, ...]) -> Iterator[list[Event]]:
    last = None
    try:
        for batch in parse_events(stream.chunks):
            for last, data in batch:
                if last == "done":
                    yield batch[: batch.index((last, data)) + 1]
                    return
            yield batch
    finally:
        stream.close()
    if last not in final_events:
        raise BraintrustTransportError(
            method="POST",
            url=response.request.shown_url,
            attempts=response.attempts,
            retryable=False,
            transient=True,
            reason="the stream ended before its 'done' event, so the result is incomplete",
            note="The request was not sent again, because it may have taken effect",
        )


class InvocationAPI(Service):
    """Each method returns the decoded JSON, or an `EventStream` when the body has `"stream": True`."""

    def invoke(self, *, body: Mapping[str, Any], project_id: str | None = None, org_name: str | None = None) -> Any:
        """Run the function that the body names. `project_id` says where a bare `slug` is looked up."""
        scope = {"x-bt-project-id": project_id, "x-bt-org-name": org_name}
        return self._run(INVOKE, body, headers={name: value for name, value in scope.items() if value})

    def post_function_id_invoke(self, function_id: str, *, body: Mapping[str, Any] | None = None) -> Any:
        """Run the function with this id."""
        return self._run(POST_FUNCTION_ID_INVOKE, body or {}, path=(function_id,))

    def eval_launch(self, *, body: Mapping[str, Any]) -> Any:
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
    ) -> Any:
        if not body.get("stream"):
            return self._call(operation, path=path, body=body, headers=headers)
        headers = {**(headers or {}), "accept": "text/event-stream"}
        return EventStream(self._send(operation, path=path, body=body, headers=headers, stream=True), final_events)
