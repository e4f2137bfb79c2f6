"""The table of REST resources: each one's fields, what makes it unique, and the methods that it has."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from braintrust._local.http_types import Json

from .call import Call
from .database import now
from .validation import optional

# A field that is in neither of these two tables must be a string.
FIELD_TYPES: dict[str, type] = {
    **dict.fromkeys(["config", "function_data", "function_schema", "internal_metadata", "metadata"], dict),
    **dict.fromkeys(["options", "origin", "prompt_data", "repo_info", "settings", "view_data"], dict),
    **dict.fromkeys(["member_groups", "member_permissions", "member_roles", "member_users", "tags"], list),
    **dict.fromkeys(["is_dataplane_private", "is_universal_api", "post_message", "public"], bool),
}
UNTYPED_FIELDS = {"categories"}


@dataclass(frozen=True)
class Kind:
    name: str
    methods: str
    required: str
    optional: str = ""
    filled: str = ""
    """Fields that the caller does not set, besides `id` and `created`."""
    unique: str = "name"
    parent: str | None = None
    derive: Callable[[Call, Json, Json], None] | None = None
    """Given the call, the object and the request's body, sets the fields that follow from others."""

    @property
    def writable(self) -> list[str]:
        return f"{self.required} {self.optional}".split()

    @property
    def fields(self) -> list[str]:
        return ["id", "created", *self.writable, *self.filled.split()]


def _slug(name: str) -> str:
    return re.sub(r"[\W_]+", "-", name.lower()).strip("-")


def preview(secret: str) -> str:
    return f"...{secret[-4:]}" if len(secret) > 12 else "..."


def _experiment(call: Call, experiment: Json, body: Json) -> None:
    repo = {key: value for key, value in (experiment["repo_info"] or {}).items() if value or key != "git_diff"}
    experiment.update(
        repo_info=None if experiment["repo_info"] is None else repo,
        commit=repo.get("commit"),
        public=bool(experiment["public"]),
    )
    if body.get("base_exp_id"):
        call.find("experiment", body["base_exp_id"])


def _dataset(call: Call, dataset: Json, body: Json) -> None:
    dataset["url_slug"] = dataset["url_slug"] or _slug(dataset["name"])


def _agent(call: Call, agent: Json, body: Json) -> None:
    agent.update(slug=agent["slug"] or _slug(agent["name"]), kind="custom")


def _acl(call: Call, acl: Json, body: Json) -> None:
    acl["_object_org_id"] = call.org_id
    for name in ("permission", "restrict_object_type"):  # These may be missing, but not null.
        if acl[name] is None:
            del acl[name]


def _secret(call: Call, holder: Json, body: Json) -> None:
    """Only a preview of a secret is kept, as no route gives one back."""
    secret = optional(body, "secret") or optional(body, "value")
    if secret:
        user = call.caller.user_id
        holder.update(preview_secret=preview(secret), secret_updated_at=now(), secret_updated_by_user_id=user)


def _env_var(call: Call, variable: Json, body: Json) -> None:
    _secret(call, variable, body)
    variable["secret_category"] = "env_var"


_READ = "list get"
_NO_PUT = "list get post patch delete"
_ALL = f"{_NO_PUT} put"
_OWNED = "user_id deleted_at"
_SECRET = "preview_secret secret_updated_at secret_updated_by_user_id"
_GRANT = "user_id group_id permission restrict_object_type role_id"
_EXPERIMENT = (
    "description repo_info base_exp_id dataset_id dataset_version internal_metadata parameters_id parameters_version "
    "public metadata tags"
)
_ORGANIZATION = "api_url is_universal_api is_dataplane_private proxy_url realtime_url image_rendering_mode"


def _in_project(
    name: str, methods: str, required: str, optional: str, filled: str, derive: Callable[..., None] | None = None
) -> Kind:
    return Kind(name, methods, f"project_id name {required}", optional, filled, "project_id name", "project", derive)


KINDS = {
    kind.name: kind
    for kind in [
        Kind("project", _NO_PUT, "name", "description settings", f"org_id {_OWNED}"),
        _in_project("experiment", _NO_PUT, "", _EXPERIMENT, f"commit {_OWNED}", _experiment),
        _in_project("dataset", _NO_PUT, "", "description tags metadata", f"url_slug {_OWNED}", _dataset),
        _in_project("agent", _ALL, "", "description metadata", "user_id slug kind", _agent),
        _in_project("project_automation", _ALL, "config", "description", "user_id"),
        _in_project("project_score", _ALL, "score_type", "description categories config", "user_id position"),
        _in_project("project_tag", _ALL, "", "description color", "user_id position"),
        _in_project("span_iframe", _ALL, "url", "description post_message", _OWNED),
        _in_project("mcp_server", _ALL, "url", "description", _OWNED),
        Kind("dataset_snapshot", _ALL, "dataset_id name xact_id", "description", "", "dataset_id name", "dataset"),
        Kind("role", _ALL, "name", "description member_permissions member_roles", f"org_id {_OWNED}"),
        Kind("group", _ALL, "name", "description member_users member_groups", f"org_id {_OWNED}"),
        Kind(
            "acl",
            "list get post delete",
            "object_type object_id",
            _GRANT,
            unique=f"object_type object_id {_GRANT}",
            derive=_acl,
        ),
        Kind("view", _ALL, "object_type object_id view_type name", "view_data options", _OWNED, "object_id name"),
        Kind("ai_secret", _ALL, "name", "type metadata", f"org_id updated_at {_SECRET}", derive=_secret),
        Kind(
            "env_var",
            _ALL,
            "object_type object_id name",
            "metadata secret_type",
            f"used {_SECRET}",
            unique="object_id name",
            derive=_env_var,
        ),
        Kind("environment", _NO_PUT, "name slug", "description", "org_id deleted_at", "slug"),
        Kind("organization", f"{_READ} patch", "name", _ORGANIZATION),
        Kind("user", _READ, "email", "given_name family_name avatar_url", unique="email"),
        Kind("api_key", f"{_READ} delete", "name preview_name", "", "org_id user_id", "id"),
        Kind("service_token", f"{_READ} delete", "name preview_name service_account_id", "", "org_id", "id"),
    ]
}
