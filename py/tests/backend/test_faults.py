import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from braintrust.testing.faults import CutBody, Delay, Drip, LoseResponse, Reset, Status


def statuses(http, count, path="/ping"):
    return [http.get(path).status_code for _ in range(count)]


def test_faults_apply_in_order_to_their_operation(local, http):
    local.fault("ping", Status(503), None, times=2)
    local.fault("version", Status(500))
    assert statuses(http, 5) == [503, 200, 503, 200, 200]
    local.fault("*", Status(429), times=None)
    assert statuses(http, 3, "/version") == [500, 429, 429]
    local.clear_faults()
    assert statuses(http, 1) == [200]


def test_a_status_has_the_given_headers_and_body(local, http):
    local.fault("ping", Status(429, {"Retry-After": "1.5"}), Status(502, {"Content-Type": "text/html"}, "<p>"))
    limited, gateway = http.get("/ping"), http.get("/ping")
    assert (limited.headers["Retry-After"], limited.json()["Code"]) == ("1.5", "TooManyRequestsError")
    assert (gateway.headers["Content-Type"], gateway.text) == ("text/html", "<p>")


def test_a_function_chooses_by_content(local, http):
    local.fault("postProject", lambda request: Status(400) if request.json()["name"] == "bad" else None, times=None)
    assert [http.post("/v1/project", json={"name": name}).status_code for name in ("good", "bad")] == [200, 400]


@pytest.mark.parametrize(
    ("fault", "error", "status"),
    [
        (Reset(), requests.ConnectionError, None),
        (LoseResponse(), requests.ConnectionError, 200),
        (CutBody(), requests.exceptions.ChunkedEncodingError, 200),
    ],
)
def test_broken_connections_with_and_without_the_work(local, http, fault, error, status):
    local.fault("postProject", fault)
    with pytest.raises(error):
        http.create("project", name="p")
    assert [request.status for request in local.requests()] == [status]
    assert len(local.objects("project")) == (status == 200)


def test_a_delay_holds_the_answer(local, http):
    local.fault("ping", Delay(0.1))
    assert http.get("/ping").elapsed.total_seconds() >= 0.09


def test_a_drip_sends_one_byte_at_a_time(local, http):
    local.fault("ping", Drip(0.01))
    start = time.monotonic()
    response = http.get("/ping", stream=True)
    head = response.raw.read(10)
    assert time.monotonic() - start >= 0.05
    local.clear_faults()
    assert (head + response.raw.read()).endswith(b"}")


@pytest.mark.parametrize("ending", ["clear_faults", "stop"])
def test_a_long_delay_can_be_ended(local, http, ending):
    arrived = []
    local.fault("postProject", lambda request: arrived.append(request) or Delay(600))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(http.create, "project", name="p")
        while not arrived:
            time.sleep(0.01)
        getattr(local, ending)()
        assert isinstance(call.exception(), requests.ConnectionError) == (ending == "stop")
    assert len(local.objects("project")) == (ending == "clear_faults")


def test_mistakes_in_a_script_are_errors(local):
    with pytest.raises(ValueError, match="Did you mean postProject"):
        local.fault("postProjects", Status(500))
    with pytest.raises(ValueError, match="Unknown operation"):
        local.requests("logs")
    for wrong in (503, Reset):
        with pytest.raises(TypeError, match="Expected a fault"):
            local.fault("ping", wrong)


def test_requests_are_recorded(local, http):
    http.ok("POST", "/v1/project", {"name": "p"})
    http.ok("GET", "/v1/project", ids=["a", "b"])
    post, get = local.requests()
    assert (post.operation, post.method, post.json(), post.status) == ("postProject", "POST", {"name": "p"}, 200)
    assert (get.path, get.query) == ("/v1/project", {"ids": ["a", "b"]})
    assert get.headers["authorization"] == f"Bearer {local.api_key}" and local.api_key not in repr(get)
    assert post.connection == get.connection and post.time <= get.time
    assert local.requests("getProject") == [get]
