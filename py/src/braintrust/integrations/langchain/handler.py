"""The callback handler, which makes a span of each run."""

import logging
import time
import weakref
from collections.abc import Sequence
from typing import Any, Literal
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler  # type: ignore[import-not-found]

from braintrust._rows.capture import capture
from braintrust.tracing.context import current_span, start_span
from braintrust.tracing.logger import Logger
from braintrust.tracing.model_runs import ModelRun, count_once, enclosing_run
from braintrust.tracing.span import NOOP_SPAN, Span

from .._core.call import origin
from .._core.endpoint import Fields
from .._core.models import json_or_text, logged, plain
from .._core.tools import checked_tool_logging, logged_tools
from ..anthropic.messages import tool_in_openai_form
from . import results


class _Run:
    #: For a model: the run that it is part of, if another traced model made the call, and its own.
    outer: ModelRun | None = None
    model_run: ModelRun | None = None
    first_token: float | None = None

    def __init__(self, span: Span, is_hidden: bool = False) -> None:
        #: A hidden run has its parent's span, for its children.
        self.span = span
        self.is_hidden = is_hidden
        self.start = time.time()
        self.finalizer: Any = None


#: Shared, so that a run which two handlers of one logger hear about gets one span.
_runs: dict[tuple[object, str], _Run] = {}
#: The spans of the open runs that have no parent run.
_roots: set[Span] = set()


class BraintrustCallbackHandler(BaseCallbackHandler):  # type: ignore[misc]
    """Traces LangChain and LangGraph runs. LangChain keeps a fault in a handler from the run.

    `tool_logging` says how much of a model's tool definitions is logged. `debug` also reports each run to `logging`.
    """

    run_inline = True

    def __init__(
        self,
        logger: Logger | Span | None = None,
        debug: bool = False,
        *,
        tool_logging: Literal["full", "names", "none"] = "full",
    ) -> None:
        self.logger = logger
        self.debug = debug
        self.tool_logging = checked_tool_logging(tool_logging)

    def on_chain_start(self, serialized: Fields | None, inputs: Any, **run: Any) -> None:
        name = run.get("name") or (run.get("metadata") or {}).get("langgraph_node") or _name(serialized, run, "Chain")
        self._start(run, name, "task", _captured(inputs), is_hidden="langsmith:hidden" in (run.get("tags") or ()))

    def on_chain_end(self, outputs: Any, **run: Any) -> None:
        # A chain that streams knows its input only now.
        self._end(run["run_id"], input=_captured(run.get("inputs")), output=_captured(outputs))

    def on_chain_error(self, error: BaseException, **run: Any) -> None:
        self._end(run["run_id"], error, input=_captured(run.get("inputs")))

    def on_tool_start(self, serialized: Fields | None, input_str: str, **run: Any) -> None:
        inputs = run.get("inputs")
        self._start(
            run,
            _name(serialized, run, "Tool"),
            "tool",
            _captured(json_or_text(input_str) if inputs is None else inputs),
        )

    def on_tool_end(self, output: Any, **run: Any) -> None:
        self._end(run["run_id"], output=_captured(output))

    def on_retriever_start(self, serialized: Fields | None, query: str, **run: Any) -> None:
        self._start(run, _name(serialized, run, "Retriever"), "function", query)

    def on_retriever_end(self, documents: Sequence[Any], **run: Any) -> None:
        self._end(run["run_id"], output=_captured(documents))

    def on_tool_error(self, error: BaseException, **run: Any) -> None:
        self._end(run["run_id"], error)

    on_retriever_error = on_tool_error

    def on_chat_model_start(self, serialized: Fields | None, messages: Any, **run: Any) -> None:
        self._start_model(run, _name(serialized, run, "Chat Model"), logged(messages))

    def on_llm_start(self, serialized: Fields | None, prompts: Any, **run: Any) -> None:
        self._start_model(run, _name(serialized, run, "LLM"), prompts)

    def on_llm_new_token(self, token: Any, **run: Any) -> None:
        found = _runs.get(self._key(run["run_id"]))
        if found is not None and found.first_token is None:
            found.first_token = time.time()
            # The code that reads the stream runs next, and its calls are not the model's.
            found.span.unset_current()
            if found.model_run is not None:
                found.model_run.close()

    def on_llm_end(self, response: Any, **run: Any) -> None:
        self._end_model(run["run_id"], response, None)

    def on_llm_error(self, error: BaseException, **run: Any) -> None:
        self._end_model(run["run_id"], run.get("response"), error)

    def _key(self, run_id: UUID | None) -> tuple[object, str]:
        return self.logger, str(run_id)

    def _start(
        self, run: Fields, name: str, type: str, input: Any, about: Fields | None = None, is_hidden: bool = False
    ) -> _Run | None:
        run_id, parent_id = run["run_id"], run.get("parent_run_id")
        key = self._key(run_id)
        if key in _runs:
            return None
        if self.debug:
            logging.getLogger("braintrust").info("LangChain run %s (%s) started under %s", run_id, name, parent_id)
        parent_run = _runs.get(self._key(parent_id))
        parent = _current_parent(name) if parent_run is None else parent_run.span
        if is_hidden:
            started = _Run(parent, is_hidden)
        else:
            ids = {"run_id": str(run_id), "parent_run_id": parent_id and str(parent_id)}
            metadata = capture({"tags": run.get("tags"), **ids, "metadata": run.get("metadata"), **(about or {})})
            start = (
                parent.start_span if parent is not NOOP_SPAN else self.logger.start_span if self.logger else start_span
            )
            started = _Run(start(name, type, input=input, metadata=metadata, context=origin("langchain")))
            started.span.set_current()
            if parent_run is None:
                _roots.add(started.span)
        _runs[key] = started
        if isinstance(run_id, UUID):
            # LangChain says nothing when some runs are cancelled. Their id is freed then.
            started.finalizer = weakref.finalize(run_id, _end_run, key, None, {"metadata": {"cancelled": True}})
        return started

    def _start_model(self, run: Fields, name: str, input: Any) -> None:
        parameters, own = dict(run.get("invocation_params") or {}), run.get("metadata") or {}
        tools = parameters.pop("tools", None) or parameters.pop("functions", None)
        about = {
            "model": own.get("ls_model_name") or parameters.get("model") or parameters.get("model_name"),
            "provider": own.get("ls_provider"),
            "invocation_params": parameters,
            "tools": self._tools(tools) if tools else None,
            "tool_choice": parameters.get("tool_choice"),
        }
        # The runs of a batch start one after another, and none is inside the one before.
        outer = enclosing_run() if run.get("batch_size", 1) == 1 else None
        about = {key: value for key, value in about.items() if value is not None}
        if started := self._start(run, name, "llm" if outer is None else "function", input, about):
            started.outer, started.model_run = outer, ModelRun()

    def _tools(self, tools: Any) -> Any:
        return logged_tools([tool_in_openai_form(tool) for tool in tools], self.tool_logging)

    def _end_model(self, run_id: UUID, result: Any, error: BaseException | None) -> None:
        row: Fields = {}
        try:
            if result is not None and any(result.generations):
                row["metrics"] = results.usage(result)
                row["metadata"] = results.model_and_provider(result)
                row["output"] = logged(result)
        finally:
            self._end(run_id, error, **row)

    def _end(self, run_id: UUID, error: BaseException | None = None, /, **row: Any) -> None:
        _end_run(self._key(run_id), error, row)


def _current_parent(name: str) -> Span:
    """The runs of a batch start one after another, so the current span may be a sibling's."""
    span = current_span()
    if span in _roots and span.name == name:
        span.unset_current()
    return current_span()


def _end_run(key: tuple[object, str], error: BaseException | None, row: Fields) -> None:
    run = _runs.pop(key, None)
    if run is None:
        return
    if run.finalizer is not None:
        run.finalizer.detach()
    if run.is_hidden:
        return
    _roots.discard(run.span)
    if run.model_run is not None:
        run.model_run.close()
        metrics = row["metrics"] = count_once(row.get("metrics", {}), run.model_run, run.outer)
        if run.first_token is not None:
            metrics["time_to_first_token"] = run.first_token - run.start
    run.span.unset_current()  # Unlike the end of a block, this may be out of order, as the runs of a batch are.
    try:
        run.span.log(**row)
    finally:
        run.span.__exit__(None if error is None else type(error), error, None)


def _name(serialized: Fields | None, run: Fields, default: str) -> str:
    serialized = serialized or {}
    return str(run.get("name") or serialized.get("name") or (serialized.get("id") or [default])[-1])


def _captured(value: Any) -> Any:
    """A user's value, by the usual rules, and then with attachments for its inline media."""
    return plain(capture(value))
