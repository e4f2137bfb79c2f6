import base64
import uuid

import pytest
from hypothesis import given, strategies as st

import braintrust
from braintrust.tracing.parents import Parent, from_export, to_export
from programs import run

TRACE, SPAN = "00112233445566778899aabbccddeeff", "0123456789abcdef"
VERSION_4 = "BAECAwEjRWeJq83vBAARIjNEVWZ3iJmqu8zd7v97Im9iamVjdF9pZCI6ImUxIiwicm93X2lkIjoicjEifQ=="


@pytest.mark.parametrize(
    ("text", "parent", "legacy"),
    [
        (VERSION_4, Parent("experiment", "e1", None, "r1", SPAN, TRACE), False),
        ("AwEBAQAAAAAAAAAAAAAAAAAAAAE=", Parent("experiment", str(uuid.UUID(int=1))), True),
    ],
)
def test_known_export_strings(text, parent, legacy):
    assert (from_export(text), to_export(parent, legacy)) == (parent, text)


ids = st.text(min_size=1) | st.uuids().map(str) | st.sampled_from([TRACE, SPAN, SPAN.upper()])


@given(ids, ids, ids, ids, st.booleans())
def test_any_ids_survive_an_export(object_id, row_id, span_id, root_span_id, legacy):
    parent = Parent("project_logs", object_id, None, row_id, span_id, root_span_id, {"metadata": {"a": 1}})
    assert from_export(to_export(parent, legacy)) == parent


@pytest.mark.parametrize("data", [b"", b"\2\1\0", b"\4\7\0{}", b"\4\1\1\3ab", b"\4\1\0[]", b'\4\1\0{"object_id":1}'])
def test_a_broken_export_string_is_a_clear_error(data):
    with pytest.raises(ValueError, match=r"not a string from export\(\)"):
        from_export(base64.b64encode(data).decode())


@pytest.mark.parametrize("legacy", ["", "true"])
def test_another_process_continues_a_trace(braintrust_local, monkeypatch, legacy):
    monkeypatch.setenv("BRAINTRUST_LEGACY_IDS", legacy)
    span = braintrust.init_logger("p").start_span()
    run("braintrust.start_span(input='remote', parent=sys.argv[1]).end()", span.export())
    (row,) = [row for row in braintrust_local.rows(project="p") if row["input"] == "remote"]
    assert (row["span_parents"], row["root_span_id"]) == ([span.span_id], span.root_span_id)
    assert (span.span_id == span.root_span_id) == bool(legacy)


def test_headers_carry_the_span_and_keep_other_baggage(braintrust_local):
    name = "a,b;c=d é\r\n"
    with braintrust.init_logger(name, set_current=False).start_span() as span:
        headers = braintrust.inject_trace_context({"Baggage": "x=1,braintrust.parent=old"})
    assert headers["traceparent"] == f"00-{span.root_span_id}-{span.span_id}-01"
    assert headers["baggage"].startswith("x=1,braintrust.parent=project_") and headers["baggage"].count(",") == 1
    parent = braintrust.extract_trace_context({key.upper().encode(): value.encode() for key, value in headers.items()})
    braintrust.start_span(parent=parent).end()
    assert [row["span_parents"] for row in braintrust_local.rows(project=name)] == [None, [span.span_id]]


def test_a_foreign_trace_continues_in_the_current_logger_with_its_flags_and_state(braintrust_local):
    braintrust.init_logger("p")
    parent = braintrust.extract_trace_context({"traceparent": f"00-{TRACE}-{SPAN}-00", "tracestate": "a=b"})
    with braintrust.start_span(parent=parent), braintrust.start_span() as inner:
        headers = inner.inject()
    assert (headers["traceparent"], headers["tracestate"]) == (f"00-{TRACE}-{inner.span_id}-00", "a=b")
    assert braintrust_local.rows(project="p")[0]["span_parents"] == [SPAN]


@pytest.mark.parametrize(
    "header", ["", "junk", f"ff-{TRACE}-{SPAN}-01", f"00-{'0' * 32}-{SPAN}-01", f"00-{TRACE}-{SPAN}-01-more"]
)
def test_an_invalid_traceparent_is_ignored(header):
    assert braintrust.extract_trace_context({"traceparent": header}) is None


@pytest.mark.parametrize(
    ("members", "kept"),
    [
        ([f"k{n}=v" for n in range(100)], slice(63)),
        ([f"k{n}={'é' * 500}" for n in range(10)], slice(8)),
        (["big=" + "x" * 9000, "small=1"], slice(1, 2)),
        (["fits=" + "x" * 8150], slice(1)),
        (["fits=" + "x" * 8151], slice(0)),
    ],
)
def test_baggage_keeps_to_the_w3c_limits_with_room_for_the_parent(braintrust_local, members, kept):
    with braintrust.init_logger(project_id="12345").start_span():
        headers = braintrust.inject_trace_context({"baggage": ", ".join(members)})
    assert headers["baggage"].split(",") == [*members[kept], "braintrust.parent=project_id%3A12345"]
