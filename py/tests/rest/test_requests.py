"""What each operation puts on a real socket, against what the spec declares."""

import inspect
from urllib.parse import quote

import pytest

from braintrust.api import BraintrustHTTPError, RetryMode
from braintrust.testing import LocalBraintrust
from braintrust.testing.faults import Status
from rest_surface import OPERATIONS, client_for, declared, method_for, resolved

AWKWARD = "a b&c=d?é#%2F+"
BODY = {"name": AWKWARD, "null": None, "not_in_the_spec": [1, {"_x": False}]}
ANSWER = {"id": "1", "added_by_a_newer_server": {"kept": True}}
each_operation = pytest.mark.parametrize("operation_id", OPERATIONS)


@pytest.fixture(scope="module")
def shared_backend():
    with LocalBraintrust() as local:
        yield local


@pytest.fixture
def call(shared_backend, operation_id):
    """Calls the operation's method, scripted with the given answers, and collects the requests in `call.sent`."""
    client = client_for(shared_backend)
    method = method_for(client, declared()[operation_id])

    def call(answers, *args, **kwargs):
        shared_backend.clear_faults()
        shared_backend.fault("*", *answers)
        earlier = len(shared_backend.requests())
        try:
            return method(*args, **kwargs)
        finally:
            call.sent = shared_backend.requests()[earlier:]

    call.method = method
    with client.transport:
        yield call


def sample(parameter):
    """A value for a query parameter, and how the server should read it."""
    schema, name = resolved(parameter["schema"]), parameter["name"]
    if any(resolved(option).get("type") == "array" for option in schema.get("anyOf", [schema])):
        return [name, AWKWARD], [name, AWKWARD]
    text = f"{name} {AWKWARD}"
    return {"integer": (0, ["0"]), "boolean": (False, ["false"])}.get(schema.get("type"), (text, [text]))


def arguments(operation, *, optional):
    path = {one["name"]: f"{one['name']} {AWKWARD}" for one in operation.parameters if one["in"] == "path"}
    query = [one for one in operation.parameters if one["in"] == "query" and (optional or one.get("required"))]
    keywords = {one["name"]: sample(one)[0] for one in query} | ({"body": BODY} if operation.has_body else {})
    return path, keywords, {one["name"]: sample(one)[1] for one in query}


@each_operation
@pytest.mark.parametrize("optional", [True, False], ids=["every parameter", "required only"])
def test_exact_request(call, shared_backend, operation_id, optional):
    operation = declared()[operation_id]
    path, keywords, query = arguments(operation, optional=optional)

    assert call([Status(200, body=ANSWER)], *path.values(), **keywords) == ANSWER

    (request,) = call.sent
    assert request.method == operation.verb
    assert request.path == operation.path.format(**{name: quote(value, safe="") for name, value in path.items()})
    assert request.query == query
    assert request.headers["authorization"] == f"Bearer {shared_backend.api_key}"
    assert request.headers["content-type"] == ("application/json" if operation.has_body else None)
    assert (request.json() if request.body else None) == (BODY if operation.has_body else None)
    kinds = {name: one.kind for name, one in inspect.signature(call.method).parameters.items()}
    if optional:
        assert list(kinds) == [*path, *keywords]
    assert all(kinds[name] is inspect.Parameter.KEYWORD_ONLY for name in keywords)


@each_operation
def test_only_safe_operations_are_sent_again(call, operation_id):
    path, keywords, _ = arguments(declared()[operation_id], optional=False)
    answers = [Status(503), Status(200, body=ANSWER)]
    if OPERATIONS[operation_id].retry_mode is RetryMode.NONE:
        with pytest.raises(BraintrustHTTPError, match="503"):
            call(answers, *path.values(), **keywords)
        assert len(call.sent) == 1
    else:
        assert call(answers, *path.values(), **keywords) == ANSWER
        assert len(call.sent) == 2


@pytest.mark.parametrize("value", ["", ".", "..", "../dataset", "a/../b", None])
def test_a_path_value_that_could_change_the_route_is_refused(client, backend, value):
    with pytest.raises(ValueError, match="project_id"):
        client.projects.delete_project_id(value)
    assert backend.requests() == []


def test_a_slash_stays_inside_its_segment(client, backend):
    with pytest.raises(BraintrustHTTPError):
        client.datasets.get_dataset_id("a/fetch")
    assert [request.path for request in backend.requests()] == ["/v1/dataset/a%2Ffetch"]


def test_an_empty_filter_does_not_list_everything(client, backend):
    with pytest.raises(ValueError, match="ids is empty"):
        client.projects.get_project(ids=[])
    assert backend.requests() == []
