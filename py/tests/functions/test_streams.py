import asyncio
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, strategies as st

import braintrust
from braintrust import BraintrustInvokeError, BraintrustStream, BraintrustTextChunk
from braintrust.api import BraintrustTransportError
from braintrust.api._services.sse import parse_events
from braintrust.testing.faults import CutBody, Drip, Status

DONE = b"event: done\ndata: \n\n"
TEXT = b'event: text_delta\ndata: "a"\n\n'


@pytest.fixture
def stream_of(braintrust_local):
    """Streams a handler's pieces, or these exact bytes."""

    def stream_of(source):
        if isinstance(source, bytes):
            braintrust_local.fault("invoke", Status(200, {"Content-Type": "text/event-stream"}, source))
        else:
            braintrust_local.register_function("app", "f", lambda input: (yield from source))
        return braintrust.invoke(project_name="app", slug="f", stream=True)

    return stream_of


@pytest.fixture
def gated():
    """Pieces of which the second waits until the gate is set."""
    gate = threading.Event()

    def pieces():
        yield "first"
        assert gate.wait(30)
        yield "second"

    yield gate, pieces()
    gate.set()


def test_each_event_is_delivered_as_it_arrives(stream_of, gated):
    gate, pieces = gated
    stream = stream_of(pieces)
    assert next(stream) == BraintrustTextChunk("first")
    gate.set()
    assert list(stream) == [BraintrustTextChunk("second")]
    assert stream.final_value() == "firstsecond"


def test_async_iteration_leaves_the_loop_free_and_survives_a_cancelled_wait(stream_of, gated):
    gate, pieces = gated

    async def main():
        async with stream_of(pieces) as stream:
            assert (await anext(stream)).data == "first"
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(anext(stream), 0.05)
            gate.set()
            return [chunk.data async for chunk in stream], await stream.final_value_async()

    assert asyncio.run(main()) == (["second"], "firstsecond")


def test_every_kind_of_chunk(stream_of):
    step = {
        "data": "d",
        "id": "1",
        "object_type": "tool",
        "format": "code",
        "output_type": "any",
        "name": "n",
        "event": "start",
    }
    events = [
        ("start", ""),
        ("reasoning_delta", '"hm"'),
        ("console", {"stream": "stdout", "message": "m"}),
        ("progress", {**step, "origin": {}}),
        "text",
        ("json_delta", '{"a":\n'),
        ("json_delta", " 1}"),
    ]
    stream = stream_of(events)
    assert list(stream) == [
        braintrust.BraintrustConsoleChunk("m", "stdout"),
        braintrust.BraintrustProgressChunk(**step),
        BraintrustTextChunk("text"),
        braintrust.BraintrustJsonChunk('{"a":\n'),
        braintrust.BraintrustJsonChunk(" 1}"),
    ]
    assert stream.final_value() == {"a": 1}
    assert stream_of([]).final_value() is None


def test_characters_split_across_reads_and_events(braintrust_local, stream_of):
    braintrust_local.fault("invoke", Drip(0.001))
    assert stream_of(["é日", "😀\u2028", '"\n']).final_value() == 'é日😀\u2028"\n'
    halves = b'event: text_delta\r\ndata: "\\ud83d"\r\n\r\n: ping\n\nevent: text_delta\ndata: "\\ude00"\n\n'
    assert stream_of(halves + DONE).final_value() == "😀"


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sets(st.integers(0, 90)))
def test_events_do_not_depend_on_line_endings_or_on_where_reads_end(newline, cuts):
    text = "\ufeffevent: a\ndata: 日\ndata:  x:y\n\n: ping\n\ndata\n\nevent:done\n\nevent: half\ndata: 1\n"
    body, edges = text.replace("\n", newline).encode(), [0, *sorted(cuts), None]
    batches = parse_events(body[start:end] for start, end in itertools.pairwise(edges))
    assert list(itertools.chain(*batches)) == [("a", "日\n x:y"), ("message", ""), ("done", "")]


@given(
    st.lists(
        st.sampled_from(
            [
                "event: a\ndata: 1\n\n",
                "event: a\ndata: 1\ndata: 2\n\n",
                "event: a\ndata: \r\n\n",
                "event: b\ndata:  é\n\n",
                "data: 3\n",
                "event: a",
                "\r",
                "\n",
                "",
            ]
        )
    )
)
def test_the_shortcut_for_one_event_in_a_chunk_changes_nothing(pieces):
    chunks = [piece.encode() for piece in pieces]
    assert list(itertools.chain(*parse_events(chunks))) == list(itertools.chain(*parse_events([b"".join(chunks)])))


def test_an_error_is_a_chunk_and_fails_the_final_value(stream_of):
    stream = stream_of(str(1 / number) for number in (1, 0))
    assert [chunk.type for chunk in stream] == ["text_delta", "error"]
    with pytest.raises(BraintrustInvokeError, match="ZeroDivisionError"):
        stream.final_value()


@pytest.mark.parametrize("ending", ["reset", b"", b"event: json_delta\ndata: 12"])
def test_a_cut_stream_raises_for_every_reader_every_time(braintrust_local, stream_of, ending):
    if ending == "reset":
        braintrust_local.fault("invoke", CutBody())
    stream = stream_of(["a"] if ending == "reset" else TEXT + ending)
    twin = stream.copy()
    assert next(stream).data == "a"
    for read in (stream.__next__, stream.__next__, stream.final_value, twin.final_value, lambda: list(twin)):
        with pytest.raises(BraintrustTransportError):
            read()
    assert len(braintrust_local.requests("invoke")) == 1


@pytest.mark.parametrize(
    "event", [b"text_delta\ndata: bare", b"text_delta\ndata: 1", b"console\ndata: {}", b"json_delta\ndata: {"]
)
def test_a_malformed_event_is_never_a_result(stream_of, event):
    stream = stream_of(TEXT + b"event: " + event + b"\n\n" + DONE)
    assert next(stream).data == "a"
    for _ in range(2):
        with pytest.raises(BraintrustInvokeError):
            stream.final_value()


def test_a_silent_stream_times_out(stream_of, gated):
    braintrust.login()
    with braintrust.call_options(timeout=1), pytest.raises(BraintrustTransportError):
        stream_of(gated[1]).final_value()


def test_copies_read_one_call_from_many_threads(braintrust_local, stream_of):
    words = [str(number) for number in range(500)]
    stream = stream_of(words)
    next(stream)
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda twin: [chunk.data for chunk in twin], [stream.copy() for _ in range(8)]))
    assert seen == [words[1:]] * 8
    assert len(braintrust_local.requests("invoke")) == 1


def test_closing_wakes_a_reader_and_gives_no_partial_value(stream_of, gated):
    stream = stream_of(gated[1])
    next(stream)
    with ThreadPoolExecutor(1) as pool:
        rest = pool.submit(list, stream)
        time.sleep(0.05)
        stream.close()
        assert rest.result(timeout=20) == []
    with pytest.raises(ValueError, match="closed before its end"):
        stream.final_value()


@pytest.mark.parametrize("let_go", ["close", "drop"])
def test_the_server_sees_the_connection_go(stream_of, let_go):
    stopped = threading.Event()

    def endless():
        try:
            for number in itertools.count():
                yield str(number)
                time.sleep(0.005)
        finally:
            stopped.set()

    stream = stream_of(endless())
    next(stream)
    if let_go == "close":
        stream.close()
    else:
        del stream
    assert stopped.wait(30)


def test_an_interrupted_read_is_not_taken_for_the_end():
    def chunks():
        yield BraintrustTextChunk("a")
        raise KeyboardInterrupt

    stream = BraintrustStream(chunks())
    with pytest.raises(KeyboardInterrupt):
        stream.final_value()
    with pytest.raises(ValueError, match="interrupted"):
        stream.final_value()


def test_logging_a_stream_records_its_value_and_leaves_it_readable(braintrust_local, stream_of):
    stream = stream_of(["a", "b"])
    braintrust.init_logger("app").log(input="q", output=stream)
    assert [row["output"] for row in braintrust_local.rows(project="app")] == ["ab"]
    assert [chunk.data for chunk in stream] == ["a", "b"]
