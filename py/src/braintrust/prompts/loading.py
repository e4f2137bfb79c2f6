"""The functions that load prompts, parameters and their versions."""

from collections.abc import Mapping
from typing import Any

from braintrust._rows.xact_ids import prettify_xact
from braintrust._runtime.threads import on_worker_thread
from braintrust._session.state import BraintrustState, get_state
from braintrust.api._services.btql import ENGINE_HINTS, equals, select_all
from braintrust.api.policies import require_seconds

from .load_info import LoadedResource
from .loader import Load
from .parameters import RemoteEvalParameters
from .prompt import Prompt
from .selector import Record, select

_HISTORY_PAGE = 1000


def load_prompt(
    project: str | None = None,
    slug: str | None = None,
    version: str | int | None = None,
    project_id: str | None = None,
    id: str | None = None,
    defaults: Mapping[str, Any] | None = None,
    no_trace: bool = False,
    environment: str | None = None,
    app_url: str | None = None,
    api_key: str | None = None,
    org_name: str | None = None,
    *,
    cache_ttl: float | None = None,
    fallback_to_cache: bool | None = None,
    state: BraintrustState | None = None,
) -> Prompt:
    """A prompt by `id`, or by project and `slug`. The server is asked when the result is first used.

    Args:
        version: A transaction id or its short form. It wins over `environment`. With neither, the latest is loaded.
        defaults: Model arguments that the prompt's own overlay.
        no_trace: Leave `span_info` out of what `build` returns.
        cache_ttl: Serve from memory, and refresh in the background once the copy is this many seconds old.
        fallback_to_cache: Whether a cached copy stands in during an outage. By default, only for the latest version.
    """
    selector = select("prompt", project, slug, version, project_id, id, environment)
    _check_ttl(cache_ttl)

    def load() -> LoadedResource[Record]:
        account = get_state(state).account(api_key=api_key, app_url=app_url, org_name=org_name)
        return Load(account, selector, cache_ttl, fallback_to_cache).run()

    return Prompt(load, defaults, no_trace)


load_prompt_async = on_worker_thread(load_prompt, then=lambda prompt: prompt.load_info)


def load_parameters(
    project: str | None = None,
    slug: str | None = None,
    version: str | int | None = None,
    project_id: str | None = None,
    id: str | None = None,
    environment: str | None = None,
    app_url: str | None = None,
    api_key: str | None = None,
    org_name: str | None = None,
    *,
    cache_ttl: float | None = None,
    fallback_to_cache: bool | None = None,
    state: BraintrustState | None = None,
) -> RemoteEvalParameters:
    """Load saved eval parameters now. They are selected and cached as `load_prompt` does it."""
    selector = select("parameters", project, slug, version, project_id, id, environment)
    _check_ttl(cache_ttl)
    account = get_state(state).account(api_key=api_key, app_url=app_url, org_name=org_name)
    loaded = Load(account, selector, cache_ttl, fallback_to_cache).run()
    record = loaded.value
    stored = record.get("function_data") or {}
    if stored.get("type") != "parameters":
        raise ValueError(f"Could not load {selector}: it is a function of type {stored.get('type')!r}")
    return RemoteEvalParameters(
        id=record["id"],
        project_id=record["project_id"],
        name=record["name"],
        slug=record["slug"],
        version=record["_xact_id"],
        schema=stored.get("__schema") or {},
        data=stored.get("data") or {},
        load_info=loaded.load_info,
    )


def get_prompt_versions(project_id: str, prompt_id: str, *, state: BraintrustState | None = None) -> list[str]:
    """The short ids of a prompt's versions, in the server's order."""
    query = select_all("project_prompts", project_id, {"filter": equals("id", prompt_id), "limit": _HISTORY_PAGE})
    queries, history = get_state(state).account().client.queries, []
    for page in queries.iterate(query, audit_log=True, extra_body=ENGINE_HINTS).pages():
        history += page
        if len(page) < _HISTORY_PAGE:
            break  # Queries are rationed, and the service is not known to page a history.
    return [
        prettify_xact(entry["_xact_id"])
        for entry in history
        if (entry.get("audit_data") or {}).get("action") in ("upsert", "merge")
    ]


def _check_ttl(cache_ttl: float | None) -> None:
    if cache_ttl is not None:
        require_seconds("cache_ttl", cache_ttl, allow_zero=True)
