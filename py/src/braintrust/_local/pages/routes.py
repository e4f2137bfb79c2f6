"""The addresses of the pages. Importing this adds them to the route table."""

from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from braintrust._local.http_types import Json, Refusal, Request, Response
from braintrust._local.service import resources
from braintrust._local.service.call import Call, Caller, Service
from braintrust._local.service.resource_kinds import KINDS
from braintrust._local.service.routing import route
from braintrust._local.service.rows import CONTAINER_TYPES, open_container
from braintrust._local.service.validation import required

from .attachments import download
from .experiment import experiment_page
from .layout import Subject, document, empty, object_url, project_url
from .projects import project_page, projects_page
from .trace import trace_page
from .trace_table import rows_page

Page = Callable[..., Response]


def _named(call: Call, kind: str, name: str, project_id: str | None = None) -> Json:
    found = resources.lookup(call, KINDS[kind], {"name": name, "project_id": project_id})
    found = found or call.store.get(kind, name, call.org_id)
    if found is None:
        raise Refusal(404, f"No {kind} is named {name}")
    return found


def _container_page(call: Call, type: str, id: str) -> Response:
    container = open_container(call, type, id)
    project = call.find("project", container.routing["project_id"])
    found = {"name": "Logs"} if type == "project_logs" else call.find(type, id)
    url = project_url(call.org, project, "logs") if type == "project_logs" else object_url(call, project, type, found)
    subject = Subject(call, project, container, found["name"], url)
    if row_id := call.query.get("id") or call.query.get("oid"):
        return trace_page(subject, row_id)
    return experiment_page(subject, found) if type == "experiment" else rows_page(subject)


def _logs_page(call: Call, project: str) -> Response:
    return _container_page(call, "project_logs", _named(call, "project", project)["id"])


def _named_page(kind: str, call: Call, project: str, name: str) -> Response:
    return _container_page(call, kind, _named(call, kind, name, _named(call, "project", project)["id"])["id"])


def _object_page(call: Call) -> Response:
    if call.query.get("object_type") not in CONTAINER_TYPES:
        raise Refusal(400, f"object_type must be one of {', '.join(CONTAINER_TYPES)}")
    return _container_page(call, call.query["object_type"], required(call.query, "object_id"))


def _show(page: Page, service: Service, request: Request, org_name: str | None = None, *names: str) -> Response:
    # A link carries no key. Another site could read it by pointing its own host name at this machine.
    own = urlsplit(service.url)
    if request.headers.get("Host") not in (own.netloc, f"localhost:{own.port}"):
        raise Refusal(403, f"These pages are served only at {service.url}", text=True)
    try:
        org = service.store.named_org(org_name) if org_name else next(service.store.newer("organization", None))
        if org is None:
            raise Refusal(404, f"No organization is named {org_name}")
        return page(Call(service, Caller(org["id"], user_id="", key_id=""), request), *names)
    except Refusal as refusal:
        response = document("Not found" if refusal.status == 404 else "Cannot show this page", [], empty(str(refusal)))
        response.status = refusal.status
        return response


_PAGES: dict[str, Page] = {
    **dict.fromkeys(("/", "/app", "/app/{}"), projects_page),
    "/app/{}/p/{}": lambda call, name: project_page(call, _named(call, "project", name)),
    "/app/{}/p/{}/logs": _logs_page,
    "/app/{}/p/{}/experiments/{}": partial(_named_page, "experiment"),
    "/app/{}/p/{}/datasets/{}": partial(_named_page, "dataset"),
    "/app/{}/object": _object_page,
    "/app/{}/attachment": download,
    "/favicon.ico": lambda call: Response(status=204),
}
for _path, _page in _PAGES.items():
    route("page", f"GET,HEAD {_path}", keyless=True)(partial(_show, _page))
