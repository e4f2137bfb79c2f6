import gzip
import json
import pickle

import pytest
from hypothesis import given, strategies as st

from braintrust.api import BraintrustHTTPError, BraintrustPaginationError, paginate
from braintrust.testing import LocalBraintrust
from braintrust.testing.faults import Status
from rest_surface import OPERATIONS, RESOURCES, snake

FETCH = "postDatasetIdFetch"
NEWEST_FIRST = list("6543210")


def ids(items):
    return [item["id"] for item in items]


def page(row_ids, cursor=None):
    return Status(200, body={"events": [{"id": one} for one in row_ids], **({"cursor": cursor} if cursor else {})})


@pytest.fixture
def fetch(client, dataset):
    return lambda **body: paginate(client.datasets.post_dataset_id_fetch, dataset, body={"limit": 3, **body})


def test_a_list_is_read_lazily_until_an_empty_page(client, backend):
    created = [client.roles.post_role(body={"name": str(number)})["id"] for number in range(5)]
    roles = paginate(client.roles.get_role, limit=2, org_name="local")
    assert backend.requests("getRole") == []
    assert next(roles)["name"] == "4"
    assert len(backend.requests("getRole")) == 1
    assert [role["name"] for role in roles] == list("3210")
    cursors = [{}, *({"starting_after": [created[at]]} for at in (3, 1, 0))]
    expected = [{"limit": ["2"], "org_name": ["local"], **cursor} for cursor in cursors]
    assert [request.query for request in backend.requests("getRole")] == expected
    assert list(roles) == []
    assert len(backend.requests("getRole")) == 4


def test_a_list_without_a_cursor_is_read_whole(client, backend, project):
    for name in "ABC":
        body = {"object_type": "project", "object_id": project, "name": name, "value": "x"}
        client.env_vars.post_env_var(body=body)
    assert len(list(paginate(client.env_vars.get_env_var, limit=2))) == 3
    assert len(backend.requests("getEnvVar")) == 1


def test_a_fetch_ends_only_on_an_empty_page(fetch, backend):
    assert [ids(items) for items in fetch().pages()] == [list("654"), list("321"), ["0"]]
    assert len(backend.requests(FETCH)) == 4


def test_pages_go_on_where_items_stopped(fetch):
    events = fetch()
    next(events)
    assert [ids(items) for items in events.pages()] == [list("54"), list("321"), ["0"]]


def test_only_the_newest_version_of_a_row_is_yielded(fetch, client, dataset):
    client.datasets.post_dataset_id_insert(dataset, body={"events": [{"id": "0", "input": "new"}]})
    assert [(event["id"], event["input"]) for event in fetch()] == [("0", "new"), *((n, int(n)) for n in "654321")]


def test_writing_while_reading_repeats_no_id(fetch, client, dataset):
    read = []
    for event in fetch():
        read.append(event["id"])
        client.datasets.post_dataset_id_insert(dataset, body={"events": [{"id": event["id"], "input": "new"}]})
    assert read == NEWEST_FIRST


def test_the_callers_body_is_sent_with_each_page_and_not_changed(client, backend, dataset):
    version = client.datasets.post_dataset_id_fetch(dataset)["events"][0]["_xact_id"]
    client.datasets.post_dataset_id_insert(dataset, body={"events": [{"id": "later"}]})
    body = {"limit": 4, "version": version}
    assert ids(paginate(client.datasets.post_dataset_id_fetch, dataset_id=dataset, body=body)) == NEWEST_FIRST
    assert body == {"limit": 4, "version": version}
    assert all(request.json().items() >= body.items() for request in backend.requests(FETCH)[1:])


def test_any_run_of_pages_yields_each_id_once(fetch, backend):
    @given(st.lists(st.lists(st.sampled_from("abcdef"), max_size=4), max_size=4))
    def check(pages):
        backend.fault(FETCH, *(page(row_ids, f"c{at}") for at, row_ids in enumerate(pages)), page([]))
        assert ids(fetch()) == list(dict.fromkeys(one for row_ids in pages for one in row_ids))

    check()


def test_a_failure_carries_the_cursor_and_the_pager_can_go_on(fetch, backend):
    backend.fault(FETCH, None, Status(403))
    events, read = fetch(), []
    with pytest.raises(BraintrustHTTPError) as failure:
        read.extend(events)
    cursor = pickle.loads(pickle.dumps(failure.value)).cursor
    assert cursor == events.cursor == backend.requests(FETCH)[1].json()["cursor"]
    assert ids(read) + ids(fetch(cursor=cursor)) == NEWEST_FIRST
    assert ids(read) + ids(events) == NEWEST_FIRST


def test_a_list_resumes_from_the_cursor_of_its_failure(client, backend):
    for name in "abc":
        client.roles.post_role(body={"name": name})
    backend.fault("getRole", None, Status(403))
    with pytest.raises(BraintrustHTTPError) as failure:
        list(paginate(client.roles.get_role, limit=1))
    rest = paginate(client.roles.get_role, starting_after=failure.value.cursor)
    assert [role["name"] for role in rest] == ["b", "a"]


def test_a_transient_failure_between_pages_is_retried(fetch, backend):
    backend.fault(FETCH, None, Status(503))
    assert ids(fetch()) == NEWEST_FIRST
    assert len(backend.requests(FETCH)) == 5


@pytest.mark.parametrize(
    ("answers", "message", "yielded"),
    [
        ([page("a", "x"), page("b", "x")], "repeated the cursor 'x'", ["a"]),
        ([page("a", "x"), page("b", "y"), page("c", "x")], "repeated the cursor 'x'", ["a", "b"]),
        ([page("a", "x"), page("b")], "events but no cursor", ["a", "b"]),
        ([Status(200, body={})], "no list of events", []),
        ([Status(200, body=[])], "no list of events", []),
        ([Status(200, body={"events": [{"input": 1}], "cursor": "x"})], "item without an id", []),
        ([page([None], "x")], "item without an id", []),
    ],
)
def test_pages_that_cannot_be_followed_raise(fetch, backend, answers, message, yielded):
    backend.fault(FETCH, *answers)
    read = []
    with pytest.raises(BraintrustPaginationError, match=message):
        read.extend(fetch())
    assert ids(read) == yielded
    assert len(backend.requests(FETCH)) == len(answers)


def test_a_server_that_ignores_starting_after_raises(client, backend):
    backend.fault("getRole", Status(200, body={"objects": [{"id": "a"}]}), times=None)
    with pytest.raises(BraintrustPaginationError, match="repeated the cursor 'a'"):
        list(paginate(client.roles.get_role))
    assert len(backend.requests("getRole")) == 2


def test_a_large_page_is_read_from_storage_without_the_key(fetch, backend):
    stored = gzip.compress(json.dumps({"events": [{"id": "big"}], "cursor": "x"}).encode())
    with LocalBraintrust() as storage:
        storage.fault("*", Status(200, body=stored))
        backend.fault(FETCH, Status(303, {"location": f"{storage.url}/page?signature=s"}), page([]))
        assert ids(fetch()) == ["big"]
        (download,) = storage.requests()
    assert (download.method, download.headers["authorization"]) == ("GET", None)


def test_every_list_and_post_fetch_is_paged(client):
    paged = {name for resource in RESOURCES for name in getattr(getattr(client, resource), "_paging", {})}
    lists = {snake(name) for name, one in OPERATIONS.items() if one.method == "GET" and "{" not in one.path}
    fetches = {snake(name) for name in OPERATIONS if name.startswith("post") and name.endswith("Fetch")}
    assert paged == lists | fetches


def test_wrong_use_is_refused_before_any_request(client, backend):
    with pytest.raises(TypeError, match="post_project is neither"):
        paginate(client.projects.post_project, body={"name": "x"})
    with pytest.raises(TypeError, match="use post_dataset_id_fetch"):
        paginate(client.datasets.get_dataset_id_fetch, "id")
    with pytest.raises(TypeError, match="takes a list or POST fetch method"):
        paginate({"objects": []})
    with pytest.raises(ValueError, match="ending_before"):
        paginate(client.projects.get_project, ending_before="id")
    with pytest.raises(ValueError, match="at least 1"):
        paginate(client.projects.get_project, limit=0)
    with pytest.raises(ValueError, match="at least 1"):
        paginate(client.datasets.post_dataset_id_fetch, "id", body={"limit": 0})
    assert backend.requests() == []
