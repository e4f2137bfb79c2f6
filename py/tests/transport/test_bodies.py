"""A response that is cut, damaged, too large or not the API's is never taken for a good one."""

import gzip
import random
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

from braintrust.api import BraintrustJSONDecodeError, BraintrustResponseTooLargeError, BraintrustTransportError
from braintrust.api._http.wire.unpacking import READ_SIZE, gunzip
from scripted_server import chunked, hang_up, reply
from transport_calls import ingest, invoke, read, store

GZIP = {"Content-Encoding": "gzip"}
TEXT = b'{"ok":true}'
PACKED = gzip.compress(TEXT)


@pytest.mark.parametrize(
    "whole",
    [reply(headers={"X-A": "b"}), chunked(TEXT[:4], TEXT[4:], b"")[:-4], reply(body=PACKED, headers=GZIP)],
    ids=["length", "chunked", "gzip"],
)
def test_a_download_cut_at_any_byte_is_retried(serve, connect, whole):
    server = serve()
    downloads = store(connect(server, retry_budget=None))
    for cut in range(len(whole)):
        server.requests.clear()
        server.steps.append(hang_up(whole[:cut]))
        assert downloads.get(server.url + "/file") == TEXT, whole[:cut]
        assert len(server.requests) == 2, whole[:cut]


@pytest.mark.parametrize(
    "step",
    [hang_up(b"\x00\xffgarbage\r\n\r\n"), hang_up(chunked() + b"zz\r\n"), reply(body=PACKED[:-6], headers=GZIP)],
    ids=["not HTTP", "bad chunk", "gzip stops early"],
)
def test_a_garbled_response_is_retried(serve, connect, step):
    server = serve(step)
    assert read(connect(server)) == {"ok": True}
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    "step",
    [
        reply(body=PACKED, headers=GZIP),
        reply(body=gzip.compress(TEXT[:3]) + gzip.compress(TEXT[3:]), headers=GZIP),
        reply(body=zlib.compress(TEXT), headers={"Content-Encoding": "deflate"}),
        chunked(PACKED[:5], PACKED[5:], b"", headers="Content-Encoding: gzip\r\n"),
        b"HTTP/1.1 100 Continue\r\n\r\n" + reply(),
        hang_up(b"HTTP/1.1 200 OK\r\n\r\n" + TEXT),
        reply(body=b"\xef\xbb\xbf" + TEXT),
    ],
    ids=["gzip", "two members", "deflate", "chunked gzip", "continue", "until close", "BOM"],
)
def test_every_usual_framing_is_read(serve, connect, step):
    server = serve(step)
    assert read(connect(server)) == {"ok": True}
    assert len(server.requests) == 1


@pytest.mark.parametrize("step", [reply(200, b""), b"HTTP/1.1 204 OK\r\n\r\n", hang_up(b"HTTP/1.0 200 OK\r\n\r\n")])
def test_an_upload_may_be_answered_without_a_body(serve, connect, step):
    server = serve(step)
    store(connect(server)).put(server.url + "/file", b"data")
    assert len(server.requests) == 1


def test_large_bodies_arrive_intact_on_one_connection(serve, connect):
    data = random.Random(0).randbytes(1_000_000) + bytes(3_000_000)
    server = serve(reply(body=data), reply(body=gzip.compress(data, 1), headers=GZIP), chunked(data, b""))
    objects = store(connect(server))
    assert all(objects.get(server.url + "/file") == data for _ in range(3))
    objects.put(server.url + "/file", data)
    assert server.requests[3].body == data and len(server.connections) == 1


@pytest.mark.parametrize("body", [b"not gzip", PACKED[:-8] + bytes(8)], ids=["header", "checksum"])
def test_corrupt_gzip_is_final(serve, connect, body):
    server = serve(reply(body=body, headers=GZIP))
    with pytest.raises(BraintrustTransportError, match="could not be decompressed") as caught:
        read(connect(server))
    assert not caught.value.transient and len(server.requests) == 1


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"", b"\xff\xfe\xfd", b"[" * 200_000], ids=len)
@pytest.mark.parametrize("call", [read, ingest])
def test_a_200_that_is_not_json_raises(serve, connect, call, body):
    server = serve(reply(body=body, headers={"Content-Type": "text/html"}))
    with pytest.raises(BraintrustJSONDecodeError, match="HTTP 200 but not JSON") as caught:
        call(connect(server))
    assert caught.value.response_body == body.decode(errors="replace") and len(server.requests) == 1


@pytest.mark.parametrize("padding", [0, 100_000])
def test_small_and_large_json_decode_alike(serve, connect, padding):
    server = serve(
        reply(body=b"[18446744073709551617,0.1]" + b" " * padding), reply(body=b'"\\ud800"' + b" " * padding)
    )
    client = connect(server)
    assert (read(client), read(client)) == ([2**64 + 1, 0.1], "\ud800")


def endless(sock, seen):
    sock.sendall(chunked())
    while True:
        sock.sendall(b"10000\r\n" + bytes(0x10000) + b"\r\n")


@pytest.mark.parametrize("kind", ["declared", "endless", "bomb"])
def test_a_response_past_the_limit_is_refused_without_being_held(serve, connect, kind):
    bomb = reply(body=gzip.compress(bytes(4_000_000)) * 200, headers=GZIP)
    server = serve({"declared": reply(headers={"Content-Length": 10**12}), "endless": endless, "bomb": bomb}[kind])
    client = connect(server, max_response_bytes=1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(BraintrustResponseTooLargeError, match=r"larger than 1000000 bytes.*max_response_bytes"):
            read(client)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()
    assert read(client) == {"ok": True} and len(server.requests) == 2


def test_a_response_at_the_limit_is_read(serve, connect):
    assert read(connect(serve(), max_response_bytes=len(TEXT))) == {"ok": True}


@given(st.lists(st.sampled_from([0, 1, READ_SIZE - 1, READ_SIZE, READ_SIZE + 1]), max_size=3), st.integers(1, 700))
def test_gunzip_does_not_depend_on_how_the_bytes_arrive(sizes, step):
    packed = b"".join(gzip.compress(b"x" * size) for size in sizes)
    assert b"".join(gunzip(packed[at : at + step] for at in range(0, len(packed), step))) == b"x" * sum(sizes)


def test_a_stream_yields_what_has_arrived_and_raises_when_cut(serve, connect):
    server = serve(chunked(b"first"))
    stream = invoke(connect(server), stream=True)
    assert next(stream.chunks) == b"first"
    server.hang_up_on_all()
    with pytest.raises(BraintrustTransportError, match="connection broke"):
        next(stream.chunks)
    assert len(server.requests) == 1


def test_a_finished_stream_leaves_its_connection_for_the_next_call(serve, connect):
    server = serve(chunked(b"a", b"b", b""))
    client = connect(server)
    assert b"".join(invoke(client, stream=True).chunks) == b"ab"
    assert read(client) == {"ok": True} and len(server.connections) == 1


def test_closing_a_stream_wakes_the_thread_that_reads_it(serve, connect):
    client = connect(serve(chunked(b"first")))
    stream = invoke(client, stream=True)
    next(stream.chunks)
    with ThreadPoolExecutor() as threads:
        rest = threads.submit(list, stream.chunks)
        assert read(client) == {"ok": True}
        stream.close()
        assert rest.result(timeout=10) == []
    assert read(client) == {"ok": True}


def test_a_stream_gives_what_has_arrived_wherever_its_chunks_are_split(serve, connect):
    pieces = [b"a", b"\r\n2\r\nbb\r\n", b"c" * 17]
    head, body = chunked(*pieces), b"3;note=1\r\nddd\r\n001\r\ne\r\n0\r\nX-Trailer: 1\r\n\r\n"
    whole, server = head + body, serve()
    client = connect(server)
    for cut in range(len(chunked(b"a")), len(whole) - 1):
        server.steps.append(whole[:cut])
        chunks = invoke(client, stream=True).chunks
        first = next(chunks)
        server.connections[-1].sendall(whole[cut:])
        assert first + b"".join(chunks) == b"".join(pieces) + b"ddde", cut
    assert len(server.connections) == 1


@pytest.mark.parametrize("wire", ["urllib3"])
def test_chunks_that_arrive_together_are_read_together(serve, connect):
    server = serve(chunked(b"a", b"b", b"c")[:-2])
    assert next(invoke(connect(server), stream=True).chunks) == b"abc"
