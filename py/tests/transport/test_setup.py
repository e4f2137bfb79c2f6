"""Keys, login, routing, settings, and errors that say what to do."""

import pickle
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from braintrust import api
from braintrust.api import (
    BraintrustClient,
    BraintrustOpenApiClient,
    ClientConfig,
    RequestTarget,
    RetryMode,
    RetryPolicy,
    call_options,
)
from braintrust.util import AugmentedHTTPError
from scripted_server import reply, reset, silence, unused_port
from transport_calls import KEY, invoke, organizations, read, unsafe_write, waiting_at_most


@pytest.fixture
def wire():
    return "urllib3"


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def login(client):
    return client.auth.login()


def test_a_missing_key():
    with pytest.raises(ValueError, match=r"No Braintrust API key.*BRAINTRUST_API_KEY.*braintrust local"):
        BraintrustClient()


def test_a_wrong_key(backend):
    with pytest.raises(api.BraintrustLoginError, match=r"HTTP 401.*Check BRAINTRUST_API_KEY") as caught:
        login(BraintrustClient(api_key="sk-wrong-key", app_url=backend.url))
    assert isinstance(caught.value, AugmentedHTTPError) and isinstance(caught.value, ValueError)
    assert caught.value.__suppress_context__ and len(backend.requests()) == 1


def test_an_unknown_organization(backend, connect):
    with pytest.raises(ValueError, match=r"no organization named 'acme'.*BRAINTRUST_ORG_NAME to one of: 'local'"):
        connect(backend).auth.login(org_name="acme")


def test_an_unreachable_host(connect):
    url = f"http://127.0.0.1:{unused_port()}"
    with pytest.raises(api.BraintrustTransportError, match=f"{url}.*could not connect.*BRAINTRUST_APP_URL"):
        login(connect(url))


@pytest.mark.parametrize("body", [b"<html>", [], {"org_info": None}, {"org_info": [{"id": "1"}]}])
def test_a_login_answer_from_something_else(serve, connect, body):
    with pytest.raises(api.BraintrustJSONDecodeError, match="Check the URL"):
        login(connect(serve(reply(body=body))))


def test_constructors_touch_no_network_and_rest_needs_a_url(serve):
    server = serve()
    BraintrustOpenApiClient(api_key=KEY, api_url=server.url).close()
    with pytest.raises(RuntimeError, match=r"auth\.login"):
        read(BraintrustClient(api_key=KEY, app_url=server.url))
    with pytest.raises(ValueError, match="BRAINTRUST_API_URL"):
        BraintrustOpenApiClient(api_key=KEY)
    assert server.connections == []


def test_urls_come_from_argument_constructor_environment_then_login(serve, monkeypatch):
    app = serve(then=reply(body=organizations("http://login.test/", names=("first", "second"))))

    def found(constructor=None, argument=None):
        with BraintrustClient(api_key=KEY, app_url=app.url + "/", api_url=constructor) as client:
            name = client.auth.login(api_url=argument).organization.name
            return name, client.router.base_url(RequestTarget.API), client.router.base_url(RequestTarget.PROXY)

    assert found() == ("first", "http://login.test", "http://login.test")
    monkeypatch.setenv("BRAINTRUST_API_URL", "http://env.test")
    monkeypatch.setenv("BRAINTRUST_PROXY_URL", "http://proxy.test/v1/proxy/")
    monkeypatch.setenv("BRAINTRUST_ORG_NAME", "second")
    assert found() == ("second", "http://env.test", "http://proxy.test")
    assert found("http://constructor.test")[1] == "http://constructor.test"
    assert found("http://constructor.test", "http://argument.test")[1] == "http://argument.test"


def test_two_keys_share_a_transport_and_a_view_closes_nothing(serve):
    server = serve()
    with BraintrustClient(api_key="first", api_url=server.url) as owner:
        with BraintrustClient(api_key="second", api_url=server.url, transport=owner.transport) as guest:
            read(guest)
        owner.openapi.close()
        read(owner)
    assert [seen.headers["authorization"] for seen in server.requests] == ["Bearer second", "Bearer first"]
    assert len(server.connections) == 1


@pytest.mark.parametrize(
    "content",
    [
        "BRAINTRUST_API_KEY={}",
        "\ufeffBRAINTRUST_API_KEY={}\r\nOTHER=1\r\n",
        '# my key\r\n\r\nexport BRAINTRUST_API_KEY="{}"\r\n',
        "  BRAINTRUST_API_KEY = '{} ' # rotated in May\n",
        "BRAINTRUST_API_KEY=old\nnot a setting\nBRAINTRUST_API_KEY={}  \n",
    ],
)
def test_the_key_file_is_read_as_people_save_it(tmp_path, monkeypatch, content):
    (tmp_path / ".env.braintrust").write_bytes(content.format("sk-a${HOME}").encode())
    (tmp_path / "a" / "b").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "a" / "b")
    monkeypatch.setenv("BRAINTRUST_API_KEY", " ")
    assert BraintrustClient().api_key == "sk-a${HOME}"
    monkeypatch.setenv("BRAINTRUST_API_KEY", "from-environment")
    assert BraintrustClient().api_key == "from-environment"


def test_a_key_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / ".env.braintrust").write_text(f"BRAINTRUST_API_KEY={KEY}\n", encoding="utf-16")
    with pytest.raises(ValueError, match=r"\.env\.braintrust is not UTF-8"):
        BraintrustClient()


@pytest.mark.parametrize("value", ["", " ", ".", "..", "../experiment/1", "a/..", "a/", "..\\x", None, {"id": "1"}])
def test_a_path_value_that_could_change_the_route_is_refused(serve, connect, value):
    server = serve()
    with pytest.raises(ValueError, match="project_id must identify one object"):
        connect(server).openapi.projects.delete_project_id(value)
    assert server.connections == []


@pytest.mark.parametrize("wire", ["urllib3", "session"])
@pytest.mark.parametrize("text", ["a/b", "a?b=c#d&e", "%2e%2e", "a b+c", "x\r\nHost: y", "é😀", "{project_id}"])
def test_text_in_a_url_stays_text(serve, connect, text):
    server = serve()
    projects = connect(server).openapi.projects
    projects.delete_project_id(text)
    projects.get_project(project_name=text, ids=[text, "2"], limit=0)
    path, query = server.requests[0].target, urlsplit(server.requests[1].target).query
    assert [unquote(part) for part in path.split("/")] == ["", "v1", "project", text] and "?" not in path
    assert parse_qs(query) == {"project_name": [text], "ids": [text, "2"], "limit": ["0"]}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: RetryPolicy(timeout=60), "leaves no room for a retry"),
        (lambda: RetryPolicy(max_attempts=0), "max_attempts"),
        (lambda: RetryPolicy(timeout=float("nan")), "timeout"),
        (lambda: RetryPolicy(retryable_statuses={200}), "retryable_statuses"),
        (lambda: ClientConfig(ingestion_policy=RetryPolicy()), "max_attempts=1"),
        (lambda: ClientConfig(breaker=False), "CircuitBreaker or None"),
        (lambda: ClientConfig(max_concurrency=0), "max_concurrency"),
        (lambda: ClientConfig(verify="no-such.pem"), "no-such.pem"),
        (lambda: ClientConfig(cert=("no-such.pem", "key.pem")), "no-such.pem"),
        (lambda: ClientConfig(headers={"Authorization": "x"}), "cannot be replaced"),
        (lambda: ClientConfig(headers={"x-a": "b\r\nx-c: d"}), "without line breaks"),
        (lambda: ClientConfig(header_providers=[{}]), "callables"),
        (lambda: ClientConfig(observers=[api.LoggingObserver]), "instances"),
        (lambda: api.CircuitBreaker(open_for=60), "max_open_for"),
        (lambda: call_options(deadline=-1).__enter__(), "deadline"),
        (lambda: api.set_http_adapter("adapter"), "requests adapter"),
        (lambda: BraintrustClient(api_key=KEY, api_url="api.test"), "must look like https://"),
        (lambda: BraintrustClient(api_key=KEY, app_url="https://me:secret@app.test"), "user name or password"),
    ],
)
def test_a_bad_setting_is_named_when_it_is_given(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(("value", "timeout", "budget"), [("5", 5, 60), ("100", 100, 300), ("soon", 20, 60)])
def test_the_timeout_variable(serve, connect, monkeypatch, value, timeout, budget):
    monkeypatch.setenv("BRAINTRUST_HTTP_TIMEOUT", value)
    policy = RetryPolicy.for_mode(RetryMode.SAFE_READ)
    assert (policy.timeout, policy.max_elapsed_time) == (timeout, budget)
    assert unsafe_write(connect(serve())) == {"ok": True}


def test_the_timeout_variable_replaces_idle_timeouts_too(serve, connect, monkeypatch):
    monkeypatch.setenv("BRAINTRUST_HTTP_TIMEOUT", "0.1")
    with waiting_at_most(0.3), pytest.raises(api.BraintrustTransportError, match="timed out"):
        invoke(connect(serve(silence), connect_timeout=0.1), idle_timeout=3600)


def test_every_error_survives_pickling(serve, connect):
    steps = [reply(400), *[reply(503)] * 4, reset, reply(body=b"<"), reply(body=bytes(999)), reply(401)]
    server = serve(*steps, reply(body={"org_info": []}), then=reset)
    client = connect(server, max_response_bytes=100, breaker=api.CircuitBreaker(failures=2))
    errors = []
    for call in (read, read, unsafe_write, read, read, login, login, read, read, read):
        with pytest.raises(api.BraintrustAPIError) as caught:
            call(client)
        errors.append(caught.value)
    kinds = {kind for kind in vars(api.errors).values() if isinstance(kind, type) and "Braintrust" in kind.__name__}
    assert set(map(type, errors)) == kinds - {api.BraintrustAPIError}
    for error in errors:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_an_error_crosses_a_process_pool(serve, connect):
    with pytest.raises(api.BraintrustHTTPError) as original:
        read(connect(serve(reply(403, b"no"))))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool, pytest.raises(api.BraintrustHTTPError) as caught:
        pool.submit(exec, "raise error", {"error": original.value}).result()
    assert (caught.value.status_code, caught.value.response_body) == (403, "no")
