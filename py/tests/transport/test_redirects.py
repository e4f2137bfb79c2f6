import gzip

import pytest

from braintrust.api import BraintrustHTTPError, BraintrustResponseTooLargeError, BraintrustTransportError, call_options
from scripted_server import redirect, reply, unused_port
from transport_calls import KEY, SIGNED_PATH, idempotent_write, ingest, post_read, read, store, unsafe_write

OK = {"ok": True}


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_read_follows_a_redirect_and_keeps_the_key_on_its_origin(serve, connect, status):
    server = serve(redirect(status, "/moved?a=1#part"))
    assert read(connect(server)) == OK
    assert (server.requests[1].target, server.requests[1].headers["authorization"]) == ("/moved?a=1", f"Bearer {KEY}")


def test_no_credential_follows_a_redirect_to_another_origin_or_back(serve, connect):
    api = serve()
    storage = serve(redirect(307, api.url + "/back"))
    api.steps.append(redirect(303, storage.url + SIGNED_PATH))
    client = connect(api, headers={"x-static": "1"}, header_providers=[lambda: {"x-provided": "1"}])
    with call_options(headers={"x-option": "1"}):
        assert post_read(client) == OK
    secret = {"authorization", "x-static", "x-provided", "x-option"}
    assert [secret & set(seen.headers) for seen in api.requests + storage.requests] == [secret, set(), set()]
    assert [(seen.method, seen.target, seen.body) for seen in storage.requests] == [("GET", SIGNED_PATH, b"")]


def test_a_page_in_storage_is_unpacked_within_the_limit_and_keeps_its_cursor(serve, connect):
    storage = serve(then=reply(body=gzip.compress(b'{"id":"a"}\n' * 100)))
    api = serve(then=redirect(303, storage.url + SIGNED_PATH, {"X-BT-Cursor": "next"}))
    assert connect(api).queries.query("select: id", fmt="jsonl") == {"data": [{"id": "a"}] * 100, "cursor": "next"}
    with pytest.raises(BraintrustResponseTooLargeError):
        connect(api, max_response_bytes=500).queries.query("select: id", fmt="jsonl")


def test_a_downloaded_gzip_file_stays_packed(serve, connect):
    packed = gzip.compress(b"data")
    server = serve(redirect(302, serve(reply(body=packed)).url + "/file.gz"))
    assert store(connect(server)).get(server.url + "/file.gz") == packed


@pytest.mark.parametrize("status", [307, 308])
def test_a_write_moves_with_its_method_and_body(serve, connect, status):
    server = serve(redirect(status, "/moved"))
    assert unsafe_write(connect(server)) == OK
    assert [(seen.method, seen.body) for seen in server.requests] == [("PATCH", b'{"name":"q"}')] * 2


@pytest.mark.parametrize(
    ("call", "status"), [(unsafe_write, 301), (idempotent_write, 302), (ingest, 303), (post_read, 301)]
)
def test_a_request_is_not_turned_into_a_get_that_means_something_else(serve, connect, call, status):
    server = serve(redirect(status, "/moved"))
    with pytest.raises(BraintrustHTTPError, match="not safe to follow"):
        call(connect(server))
    assert len(server.requests) == 1


def test_the_body_of_a_write_does_not_go_to_another_origin(serve, connect):
    other = serve()
    with pytest.raises(BraintrustHTTPError, match="not safe to follow"):
        unsafe_write(connect(serve(redirect(307, other.url + "/moved"))))
    assert other.connections == []


def test_an_upload_follows_storage_to_another_origin(serve, connect):
    other = serve()
    server = serve(redirect(307, other.url + "/file"))
    store(connect(server)).put(server.url + "/file", b"data", {"If-None-Match": "*"})
    assert [(seen.body, seen.headers["if-none-match"]) for seen in other.requests] == [(b"data", "*")]


@pytest.mark.parametrize("location", ["", "ftp://127.0.0.1/x", "http://127.0.0.1:1\\@{host}/x", "http://[bad/x"])
def test_an_unusable_location_is_an_error(serve, connect, location):
    server = serve()
    server.steps.append(redirect(302, location.format(host=f"127.0.0.1:{server.port}")))
    with pytest.raises((BraintrustHTTPError, BraintrustTransportError)) as caught:
        read(connect(server))
    assert not caught.value.transient and len(server.requests) == 1


@pytest.mark.parametrize(("suffix", "requests"), [("", 1), ("x", 11)], ids=["loop", "endless"])
def test_redirects_without_end_are_final(serve, connect, suffix, requests):
    server = serve(then=lambda sock, seen: redirect(302, seen.target + suffix))
    with pytest.raises(BraintrustTransportError, match="loop"):
        read(connect(server))
    assert len(server.requests) == requests


def test_a_failure_behind_a_redirect_is_retried_from_the_start(serve, connect):
    server = serve(redirect(302, f"http://127.0.0.1:{unused_port()}/gone"))
    assert read(connect(server)) == OK
    assert [seen.target for seen in server.requests] == ["/v1/project/p"] * 2


def test_an_unsafe_write_is_not_repeated_when_its_redirect_is_refused(serve, connect):
    def redirect_and_stop(sock, seen):
        server.stop_listening()
        return redirect(307, "/moved", {"Connection": "close"})

    server = serve(redirect_and_stop)
    with pytest.raises(BraintrustTransportError) as caught:
        unsafe_write(connect(server))
    assert (caught.value.attempts, caught.value.request_sent) == (1, True)
