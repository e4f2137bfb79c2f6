from typing import TypedDict

import pytest
from fastapi import HTTPException
from langgraph.checkpoint.memory import MemorySaver
from langgraph.errors import GraphRecursionError, ParentCommand
from langgraph.graph import StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred

import braintrust


def test_a_langgraph_interrupt_is_a_pause(braintrust_local):
    class State(TypedDict):
        n: int

    @braintrust.traced
    def approve(state):
        return {"n": interrupt("go on?")}

    braintrust.init_logger("p")
    graph = StateGraph(State).add_node("approve", approve).set_entry_point("approve").compile(MemorySaver())
    assert "__interrupt__" in graph.invoke({"n": 0}, {"configurable": {"thread_id": "1"}})
    [row] = braintrust_local.rows()
    assert (row["error"], row["metadata"]) == (None, {"interrupted": True})


@pytest.mark.parametrize(
    ("error", "is_failure"),
    [
        (ParentCommand(Command()), False),
        (GraphRecursionError(), True),
        (ApprovalRequired(), False),
        (CallDeferred(), False),
        (HTTPException(307), False),
        (HTTPException(404), True),
    ],
)
def test_only_failures_are_errors(braintrust_local, error, is_failure):
    with pytest.raises(type(error)), braintrust.init_logger("p").start_span():
        raise error
    assert bool(braintrust_local.rows()[0]["error"]) is is_failure


def test_a_pydantic_model_may_have_a_traced_generator_method(braintrust_local):
    class Model(BaseModel):
        @braintrust.traced
        def stream(self):
            yield 1

    braintrust.init_logger("p")
    assert list(Model().stream()) == braintrust_local.rows()[0]["output"] == [1]
