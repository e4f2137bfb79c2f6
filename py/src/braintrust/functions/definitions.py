"""What the builders make, and the entries that `insert-functions` takes for them."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol, get_args

from braintrust._session.account import Account
from braintrust.prompts.declared import default_data, model_schema, parameters_schema


class NamedProject(Protocol):
    name: str
    project_group_name: str | None


IfExists = Literal["error", "ignore", "replace"]
Entry = dict[str, Any]
ProjectIds = Callable[[NamedProject], str]
# Latin letters that Unicode does not split into a base and an accent.
_PLAIN_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ð": "d", "ł": "l", "þ": "th", "ı": "i"})


def slugify(name: str) -> str:
    """A name must keep the slug that the official SDK gave it, or a push would add a second function."""
    letters = (each for each in unicodedata.normalize("NFKD", name) if not unicodedata.combining(each))
    plain = re.sub(r"(?<=\d),(?=\d)", "", "".join(letters).casefold().translate(_PLAIN_LETTERS))
    return re.sub(r"[^a-z0-9]+", "-", plain).strip("-")


def check_if_exists(if_exists: str | None) -> None:
    if if_exists not in (None, *get_args(IfExists)):
        raise ValueError(f"if_exists must be 'error', 'ignore' or 'replace', got {if_exists!r}")


def without_nulls(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(kw_only=True, eq=False)
class Definition:
    project: NamedProject
    name: str
    slug: str
    description: str | None
    if_exists: IfExists | None
    metadata: Mapping[str, Any] | None
    tags: Sequence[str] | None = None

    def __post_init__(self) -> None:
        check_if_exists(self.if_exists)
        self.slug = self.slug or slugify(self.name)
        if not self.slug:
            raise ValueError(f"The name {self.name!r} has no Latin letter or digit to make a slug from. Pass slug=.")
        if isinstance(self.tags, str):
            raise TypeError(f"tags must be a list, such as [{self.tags!r}]")

    def _entry(self, project_ids: ProjectIds, if_exists: IfExists | None, **fields: Any) -> Entry:
        return {
            "project_id": project_ids(self.project),
            "name": self.name,
            "slug": self.slug,
            "if_exists": self.if_exists or if_exists,
            **without_nulls(description=self.description, metadata=self.metadata, tags=self.tags, **fields),
        }


@dataclass(kw_only=True, eq=False)
class CodeFunction(Definition):
    """A tool, scorer or classifier that runs Python code. Only `braintrust push` can publish it."""

    handler: Callable[..., Any]
    type_: str
    parameters: Any
    returns: Any
    _schema: dict[str, Any] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.handler):
            raise TypeError(f"handler must be a function, got {self.handler!r}")
        models = without_nulls(parameters=self.parameters, returns=self.returns)
        self._schema = {key: model_schema(model) for key, model in models.items()}

    def entry(self, project_ids: ProjectIds, if_exists: IfExists | None, code: Mapping[str, Any]) -> Entry:
        return self._entry(
            project_ids, if_exists, function_type=self.type_, function_data=code, function_schema=self._schema or None
        )


@dataclass(kw_only=True, eq=False)
class CodePrompt(Definition):
    """A prompt, or a scorer that a model grades."""

    prompt: dict[str, Any]
    tool_functions: list[CodeFunction | Mapping[str, Any]]
    function_type: str | None
    id: str | None

    def entry(self, project_ids: ProjectIds, if_exists: IfExists | None) -> Entry:
        tools = [
            {"type": "slug", "project_id": project_ids(tool.project), "slug": tool.slug}
            if isinstance(tool, CodeFunction)
            else tool
            for tool in self.tool_functions
        ]
        return self._entry(
            project_ids,
            if_exists,
            function_type=self.function_type,
            function_data={"type": "prompt"},
            prompt_data=self.prompt | without_nulls(tool_functions=tools or None),
        )


@dataclass(kw_only=True, eq=False)
class CodeParameters(Definition):
    schema: Mapping[str, Any]
    _data: dict[str, Any] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        schema = parameters_schema(self.schema)
        self._data = {"type": "parameters", "data": default_data(self.schema), "__schema": schema}

    def entry(self, project_ids: ProjectIds, if_exists: IfExists | None) -> Entry:
        return self._entry(project_ids, if_exists, function_type="parameters", function_data=self._data)


def project_ids_of(account: Account) -> ProjectIds:
    """Finds or creates each project once."""
    known: dict[str, str] = {}

    def project_id(project: NamedProject) -> str:
        if project.name not in known:
            group = without_nulls(project_group_name=project.project_group_name)
            known[project.name] = account.project(project.name, **group)["id"]
        return known[project.name]

    return project_id


def check_unique(slugs: Sequence[tuple[str, str]]) -> None:
    """Two functions with one project and slug would fail halfway, or one would silently replace the other."""
    seen = set()
    for project, slug in slugs:
        if (project, slug) in seen:
            raise ValueError(f"Two functions in the project {project!r} have the slug {slug!r}. Rename one.")
        seen.add((project, slug))
