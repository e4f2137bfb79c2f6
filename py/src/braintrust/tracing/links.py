"""Links to spans in the web app. They never raise: a failure gives a placeholder that names it."""

from urllib.parse import urlencode

from braintrust._runtime import env
from braintrust._session.account import web_url
from braintrust._session.destinations import Destination

NOOP_LINK = f"{env.DEFAULT_APP_URL}/noop-span"


def error_link(reason: str) -> str:
    return f"{env.DEFAULT_APP_URL}/error-generating-link?{urlencode({'msg': reason})}"


def span_link(
    destination: Destination,
    row_id: str | None,
    *,
    may_request: bool,
    org_name: str | None = None,
    app_url: str | None = None,
) -> str:
    account = destination.account
    try:
        org_name = org_name or account.known_org_name or (account.org.name if may_request else None)
        object_id = destination.id if may_request else destination.known_id
    except Exception as error:
        return error_link(type(error).__name__)
    if org_name is None:
        return error_link("login-or-provide-org-name")
    app_url = app_url or account.app_public_url
    if object_id is None:
        logs = web_url(app_url, org_name, "p", destination.project_name or "", "logs")
        return f"{logs}?{urlencode({'oid': row_id})}"
    query = {"object_type": destination.kind, "object_id": object_id, **({"id": row_id} if row_id else {})}
    return f"{web_url(app_url, org_name, 'object')}?{urlencode(query)}"
