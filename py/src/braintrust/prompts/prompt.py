"""`Prompt`, and the read-only views of its template."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from braintrust._rows.serializable import Serializable
from braintrust._session.once import Once

from .load_info import LoadedResource, LoadInfo
from .rendering import model_arguments
from .selector import Record


@dataclass(frozen=True)
class PromptMessage(Serializable):
    role: str
    content: str | list[dict[str, Any]] | None = None
    name: str | None = None
    function_call: dict[str, Any] | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_call_id: str | None = None


@dataclass(frozen=True)
class PromptChatBlock(Serializable):
    messages: list[PromptMessage]
    #: JSON text.
    tools: str | None = None
    type: Literal["chat"] = "chat"


@dataclass(frozen=True)
class PromptCompletionBlock(Serializable):
    content: str = ""
    type: Literal["completion"] = "completion"


@dataclass(frozen=True)
class PromptData(Serializable):
    prompt: PromptChatBlock | PromptCompletionBlock | None = None
    options: dict[str, Any] | None = None
    template_format: str | None = None
    parser: dict[str, Any] | None = None
    tool_functions: list[dict[str, Any]] | None = None
    mcp: dict[str, Any] | None = None
    origin: dict[str, Any] | None = None


class Prompt:
    """A prompt that is loaded when it is first used, and then stays at that version."""

    def __init__(
        self,
        load: Callable[[], LoadedResource[Record]],
        defaults: Mapping[str, Any] | None = None,
        no_trace: bool = False,
    ) -> None:
        self._load = load
        self._once: Once[LoadedResource[Record]] = Once("the prompt")
        self.defaults = defaults or {}
        self.no_trace = no_trace

    @classmethod
    def from_prompt_data(cls, name: str, prompt_data: Mapping[str, Any] | PromptData) -> "Prompt":
        """A prompt that is defined in code. It has no id, version or `load_info`."""
        data = prompt_data if isinstance(prompt_data, Mapping) else prompt_data.as_dict()
        return _loaded_prompt(LoadedResource("api", value={"name": name, "slug": name, "prompt_data": data}), {}, False)

    def build(self, /, **variables: Any) -> dict[str, Any]:
        """The arguments for a model call, with the variables filled in.

        With `strict=True`, a variable that the template uses and that is not given is a ValueError. Otherwise it
        is left blank, with one warning.
        """
        record = self._record
        label = f"The prompt {record.get('slug')!r}"
        arguments = model_arguments(record.get("prompt_data") or {}, self.defaults, variables, label)
        if not self.no_trace:
            source = {
                "variables": variables,
                "id": record.get("id"),
                "project_id": record.get("project_id"),
                "version": record.get("_xact_id"),
            }
            arguments["span_info"] = {"metadata": {"prompt": source}}
        return arguments

    @property
    def _record(self) -> Record:
        return self._once.get(self._load).value

    @property
    def load_info(self) -> LoadInfo | None:
        """Where this copy came from. None for a prompt that is defined in code."""
        loaded = self._once.get(self._load)
        return loaded.load_info if "id" in loaded.value else None

    @property
    def id(self) -> str | None:
        return self._record.get("id")

    @property
    def project_id(self) -> str | None:
        return self._record.get("project_id")

    @property
    def version(self) -> str | None:
        return self._record.get("_xact_id")

    @property
    def name(self) -> str:
        return str(self._record["name"])

    @property
    def slug(self) -> str:
        return str(self._record["slug"])

    @property
    def description(self) -> str | None:
        return self._record.get("description")

    @property
    def tags(self) -> list[str] | None:
        return self._record.get("tags")

    @property
    def prompt_data(self) -> PromptData:
        return PromptData.from_dict({**(self._record.get("prompt_data") or {}), "prompt": self.prompt})

    @property
    def options(self) -> dict[str, Any]:
        """`model` and `params`."""
        return (self._record.get("prompt_data") or {}).get("options") or {}

    @property
    def prompt(self) -> PromptChatBlock | PromptCompletionBlock | None:
        """The template, before any variable is filled in."""
        block = (self._record.get("prompt_data") or {}).get("prompt")
        if not block:
            return None
        if block.get("type") != "chat":
            return PromptCompletionBlock.from_dict(block)
        return PromptChatBlock(
            [PromptMessage.from_dict(each) for each in block.get("messages") or ()], block.get("tools")
        )

    def _logged_value(self) -> Record:
        return self._record

    def __reduce__(self) -> tuple[Any, ...]:
        # The loader holds the API key, which must not travel with a pickle.
        return _loaded_prompt, (self._once.get(self._load), self.defaults, self.no_trace)

    def __repr__(self) -> str:
        return "<Prompt, not loaded yet>" if self._once.value is None else f"<Prompt {self.slug!r} at {self.version}>"


def _loaded_prompt(loaded: LoadedResource[Record], defaults: Mapping[str, Any], no_trace: bool) -> Prompt:
    prompt = Prompt(lambda: loaded, defaults, no_trace)
    prompt._once.value = loaded
    return prompt
