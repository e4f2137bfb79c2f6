"""Which prompt or set of parameters is wanted, and how the server is asked for it."""

from typing import Any, Literal, NamedTuple

from braintrust._rows.xact_ids import load_pretty_xact
from braintrust._session.account import Account

Kind = Literal["prompt", "parameters"]
#: A prompt or function as the server returns it.
Record = dict[str, Any]


class Selector(NamedTuple):
    """Holds only what decides the answer, so that two spellings of one request are equal."""

    kind: Kind
    id: str | None = None
    project_id: str | None = None
    project: str | None = None
    slug: str | None = None
    version: str | None = None
    environment: str | None = None

    @property
    def is_latest(self) -> bool:
        return self.version is None and self.environment is None

    def __str__(self) -> str:
        name = f"with id {self.id!r}" if self.id else f"{self.slug!r} in project {self.project or self.project_id!r}"
        if self.version:
            name += f" at version {self.version}"
        elif self.environment:
            name += f" in environment {self.environment!r}"
        return f"the {self.kind} {name}"


def select(
    kind: Kind,
    project: str | None,
    slug: str | None,
    version: str | int | None,
    project_id: str | None,
    id: str | None,
    environment: str | None,
) -> Selector:
    # An unset variable often arrives as "", and must not quietly select the latest version.
    if version == "" or (environment == "" and version is None):
        raise ValueError("version and environment cannot be empty. Pass None to load the latest version.")
    if version is not None:
        version, environment = load_pretty_xact(str(version)), None
    if id:
        return Selector(kind, str(id), None, None, None, version, environment)
    if not slug or not (project or project_id):
        raise ValueError(f"Say which {kind} to load: pass id, or slug with project or project_id")
    for name, value in (("project", project), ("slug", slug)):
        if not isinstance(value, str | None):
            raise TypeError(f"{name} must be a string, got {value!r:.200}")
    if project_id:
        return Selector(kind, None, str(project_id), None, slug, version, environment)
    return Selector(kind, None, None, project, slug, version, environment)


def fetch(account: Account, selector: Selector) -> Record | None:
    """The server's record, or None if it lists no match. An id that it does not know is an HTTP error."""
    api, is_prompt = account.api, selector.kind == "prompt"
    if selector.id:
        get = api.prompts.get_prompt_id if is_prompt else api.functions.get_function_id
        return _checked(get(selector.id, version=selector.version, environment=selector.environment), selector)
    page: Any = (api.prompts.get_prompt if is_prompt else api.functions.get_function)(
        project_name=selector.project,
        project_id=selector.project_id,
        slug=selector.slug,
        version=selector.version,
        environment=selector.environment,
        org_name=account.credential.org_name,
    )
    found = page.get("objects") if isinstance(page, dict) else None
    if not isinstance(found, list):
        raise ValueError(f"The server's answer for {selector} is not a list of objects")
    records = [_checked(each, selector) for each in found]
    if len(records) > 1:
        # A key that belongs to several organizations sees the same project name in each.
        records = [each for each in records if each.get("org_id") == account.org.id]
        if len(records) != 1:
            raise ValueError(f"More than one object matches {selector}. Pass org_name, project_id or id.")
    return records[0] if records else None


def is_record(value: object) -> bool:
    return isinstance(value, dict) and all(key in value for key in ("id", "project_id", "name", "slug", "_xact_id"))


def _checked(value: Any, selector: Selector) -> Record:
    if not is_record(value):
        raise ValueError(f"The server's answer for {selector} lacks its id, project, name, slug or version")
    record: Record = value
    return record
