"""`projects.create(...)`: declaring prompts, tools, scorers and parameters in code."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from braintrust._session.state import BraintrustState, get_state

from .definitions import CodeFunction, CodeParameters, CodePrompt, IfExists, check_unique, project_ids_of, without_nulls

AnyDefinition = CodeFunction | CodePrompt | CodeParameters
D = TypeVar("D", bound=AnyDefinition)
Schema = TypeVar("Schema", bound=Mapping[str, Any])
_log = logging.getLogger("braintrust")
_collectors: list[list[AnyDefinition]] = []


@contextmanager
def collecting() -> Iterator[list[AnyDefinition]]:
    """Yield a list of what any project declares inside the block. `publish()` sends nothing there."""
    _collectors.append([])
    try:
        yield _collectors[-1]
    finally:
        _collectors.pop()


class Project:
    """Holds declarations until `publish()` or `braintrust push` sends them."""

    def __init__(self, name: str, project_group_name: str | None = None) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"A project needs a name, got {name!r}")
        self.name = name
        self.project_group_name = project_group_name
        self._definitions: list[AnyDefinition] = []
        self.tools = CodeBuilder(self, "tool")
        self.classifiers = CodeBuilder(self, "classifier")
        self.prompts = PromptBuilder(self, "prompt")
        self.scorers = ScorerBuilder(self, "scorer")
        self.parameters = ParametersBuilder(self, "parameters")

    def publish(self, *, state: BraintrustState | None = None) -> dict[str, Any] | None:
        """Send the prompts, model-graded scorers and parameters in one request, once, and return the answer.

        Under `braintrust push` it returns None, and the command sends them with everything else.
        """
        if _collectors:
            return None
        check_unique([(self.name, each.slug) for each in self._definitions])
        if skipped := [each.slug for each in self._definitions if isinstance(each, CodeFunction)]:
            _log.warning("Code functions are not published by publish(). Use `braintrust push` for: %s", skipped)
        account = get_state(state).account()
        project_ids = project_ids_of(account)
        entries = [each.entry(project_ids, None) for each in self._definitions if not isinstance(each, CodeFunction)]
        return account.client.publishing.insert_functions(entries)

    def __repr__(self) -> str:
        return f"<Project {self.name!r}>"


class ProjectBuilder:
    def create(self, name: str, project_group_name: str | None = None) -> Project:
        """A project to declare functions in. It makes no request."""
        return Project(name, project_group_name)


projects = ProjectBuilder()


class _Builder:
    def __init__(self, project: Project, kind: str) -> None:
        self._project = project
        self._kind = kind
        self._count = 0

    def _add(self, cls: type[D], name: str | None, slug: str | None, **fields: Any) -> D:
        self._count += 1
        own_name = getattr(fields.get("handler"), "__name__", "<lambda>")
        name = name or (f"{self._kind.capitalize()} {self._count}" if own_name == "<lambda>" else own_name)
        definition: Any = cls(project=self._project, name=name, slug=slug or "", **fields)
        for definitions in (self._project._definitions, *_collectors[-1:]):
            definitions.append(definition)
        return definition  # type: ignore[no-any-return]


class CodeBuilder(_Builder):
    def create(
        self,
        *,
        handler: Callable[..., Any],
        name: str | None = None,
        slug: str | None = None,
        description: str | None = None,
        parameters: Any = None,
        returns: Any = None,
        if_exists: IfExists | None = None,
        metadata: Mapping[str, Any] | None = None,
        tags: Sequence[str] | None = None,
    ) -> CodeFunction:
        """Declare a function. `parameters` and `returns` are pydantic classes."""
        shared = {"description": description, "if_exists": if_exists, "metadata": metadata, "tags": tags}
        return self._add(
            CodeFunction,
            name,
            slug,
            handler=handler,
            type_=self._kind,
            parameters=parameters,
            returns=returns,
            **shared,
        )


class PromptBuilder(_Builder):
    def create(
        self,
        *,
        name: str | None = None,
        slug: str | None = None,
        description: str | None = None,
        id: str | None = None,
        prompt: str | None = None,
        messages: Sequence[Mapping[str, Any]] | None = None,
        model: str,
        params: Mapping[str, Any] | None = None,
        tools: Sequence[CodeFunction | Mapping[str, Any]] | None = None,
        if_exists: IfExists | None = None,
        metadata: Mapping[str, Any] | None = None,
        tags: Sequence[str] | None = None,
    ) -> CodePrompt:
        """Declare a completion `prompt` or chat `messages`.

        A tool is what `tools.create` returned, a reference such as `{"type": "function", "id": ...}`, or a
        definition in OpenAI's format.
        """
        data = _prompt_data(prompt, messages, model, params)
        if isinstance(tools, Mapping):
            raise TypeError(f"tools must be a list of tools, got {tools!r:.200}")
        stored = [tool for tool in tools or () if _is_stored(tool)]
        if inline := [tool for tool in tools or () if tool not in stored]:
            if messages is None:
                raise ValueError("Tool definitions need a chat prompt: pass messages in place of prompt")
            data["prompt"]["tools"] = json.dumps(inline)
        shared = {"description": description, "if_exists": if_exists, "metadata": metadata, "tags": tags}
        return self._add(
            CodePrompt, name, slug, prompt=data, tool_functions=stored, function_type=None, id=id, **shared
        )


class ScorerBuilder(_Builder):
    def create(
        self,
        *,
        name: str | None = None,
        slug: str | None = None,
        description: str | None = None,
        if_exists: IfExists | None = None,
        metadata: Mapping[str, Any] | None = None,
        tags: Sequence[str] | None = None,
        handler: Callable[..., Any] | None = None,
        parameters: Any = None,
        returns: Any = None,
        prompt: str | None = None,
        messages: Sequence[Mapping[str, Any]] | None = None,
        model: str | None = None,
        params: Mapping[str, Any] | None = None,
        use_cot: bool | None = None,
        choice_scores: Mapping[str, float] | None = None,
    ) -> CodeFunction | CodePrompt:
        """Declare a scorer that runs `handler`, or one where `model` picks one of `choice_scores`."""
        fields = {"description": description, "if_exists": if_exists, "metadata": metadata, "tags": tags}
        graded = {"model": model, "use_cot": use_cot, "choice_scores": choice_scores}
        if handler is not None:
            if unused := without_nulls(prompt=prompt, messages=messages, params=params, **graded):
                raise ValueError(f"A scorer with a handler cannot also have {', '.join(unused)}")
            code = {"handler": handler, "type_": "scorer", "parameters": parameters, "returns": returns}
            return self._add(CodeFunction, name, slug, **code, **fields)
        if missing := [key for key, value in graded.items() if value is None]:
            raise ValueError(f"A scorer without a handler needs {', '.join(missing)}")
        data = _prompt_data(prompt, messages, model, params)
        data["parser"] = {"type": "llm_classifier", "use_cot": use_cot, "choice_scores": choice_scores}
        return self._add(
            CodePrompt, name, slug, prompt=data, tool_functions=[], function_type="scorer", id=None, **fields
        )


class ParametersBuilder(_Builder):
    def create(
        self,
        *,
        name: str,
        schema: Schema,
        slug: str | None = None,
        description: str | None = None,
        if_exists: IfExists | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Schema:
        """Declare eval parameters. It returns `schema`, which `Eval` takes as `parameters`."""
        self._add(
            CodeParameters, name, slug, schema=schema, description=description, if_exists=if_exists, metadata=metadata
        )
        return schema


def _is_stored(tool: object) -> bool:
    """Whether the tool is a function in Braintrust. Otherwise the prompt holds its definition."""
    if isinstance(tool, Mapping) and "function" in tool:
        return False
    if isinstance(tool, CodeFunction) or (
        isinstance(tool, Mapping) and ("id" in tool or tool.get("type") in ("global", "slug"))
    ):
        return True
    raise TypeError(
        "A tool must be the result of tools.create, {'type': 'function', 'id': ...} or "
        f"{{'type': 'function', 'function': {{...}}}}, got {tool!r:.200}"
    )


def _prompt_data(
    prompt: str | None,
    messages: Sequence[Mapping[str, Any]] | None,
    model: str | None,
    params: Mapping[str, Any] | None,
) -> dict[str, Any]:
    if (prompt is None) == (messages is None):
        raise ValueError("Pass either prompt or messages")
    if not isinstance(prompt, str | None):
        raise TypeError(f"prompt must be a string, and a chat goes in messages. Got {prompt!r:.200}")
    listed = list(messages or ())
    if isinstance(messages, str | Mapping) or any(isinstance(message, str) for message in listed):
        raise TypeError(f"messages must be a list of messages, each a dict, got {messages!r:.200}")
    if not model:
        raise ValueError("A prompt needs a model")
    # Copied, because callers commonly extend one list for the next prompt.
    chat = {"type": "chat", "messages": [dict(message) for message in listed]}
    block = chat if prompt is None else {"type": "completion", "content": prompt}
    return {"prompt": block, "options": without_nulls(model=model, params=params and dict(params))}
