"""What a provider supplies: how one kind of request and its reply read as a span."""

from collections.abc import Mapping
from time import time
from typing import Any

from braintrust.tracing.faults import report

Fields = dict[str, Any]


class Collector:
    """Folds the chunks of one stream into the reply that the same request would have had without streaming."""

    first_token_at: float | None = None
    last_heard_at = 0.0

    def hear(self, chunk: Any) -> None:
        """Gets each chunk as it passes, and never raises. A subclass may cut it short for one that only adds text."""
        self.last_heard_at = time()
        try:
            if self.add(chunk) and self.first_token_at is None:
                self.first_token_at = self.last_heard_at
        except Exception as error:
            report("log a chunk of a stream", error)

    def add(self, chunk: Any) -> bool:
        """Take in a chunk, which is a model or a dict, and say whether it had any content."""
        return False

    def reply(self) -> Any:
        return None


class Endpoint:
    #: Spans name it in their origin, as in `openai-auto`.
    library = ""
    provider = ""
    #: The arguments that go into the metadata. Any other might hold a credential.
    parameters: frozenset[str] = frozenset()
    #: The arguments that the library takes as any iterable, and so as generators.
    iterables: tuple[str, ...] = ()
    #: The names of the arguments that may be given by position.
    positional: tuple[str, ...] = ()
    #: A framework's call covers only the inner calls that have the same task: see `tracing.model_runs`.
    task = "generate"
    #: Whether the call may be made through another client that is traced.
    is_framework = False
    collector: type[Collector] = Collector

    def __init__(self, name: str) -> None:
        self.name = name

    def span_name(self, arguments: Mapping[str, Any]) -> str:
        return self.name

    def input(self, arguments: Mapping[str, Any]) -> Any:
        return arguments.get("input")

    def metadata(self, arguments: Mapping[str, Any]) -> Fields:
        """It gets only the arguments that are in `parameters`."""
        return dict(arguments)

    def usage(self, reply: Any) -> dict[str, float]:
        """The token metrics. This and the next two get the library's result, its JSON or a collector's reply."""
        return {}

    def result(self, reply: Any) -> Fields:
        """The span's `output`, with `metadata` and `error` if the reply has any."""
        return {}

    def tools(self, reply: Any) -> list[Fields]:
        """The arguments of `start_span` for each tool call that gets a span of its own."""
        return []


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def numbers(values: Mapping[str, Any]) -> dict[str, float]:
    """Without what was not reported, or is no number."""
    return {name: value for name, value in values.items() if type(value) is int or type(value) is float}


def total(*counts: Any) -> float | None:
    reported = [count for count in counts if type(count) is int or type(count) is float]
    return sum(reported) if reported else None


def function_tool(name: Any, description: Any, parameters: Any, **more: Any) -> Fields:
    """A tool in OpenAI's form, which is the one that Braintrust shows."""
    function = {"name": name, "description": description, "parameters": parameters, **more}
    return {"type": "function", "function": {key: value for key, value in function.items() if value is not None}}
