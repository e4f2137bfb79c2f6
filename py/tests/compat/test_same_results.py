"""One program on both SDKs sees the same values and leaves the same rows, apart from the differences named here."""

import json
import re
from typing import Any, NamedTuple
from unittest.mock import ANY

import pytest

import both_sdks
from braintrust.testing import LocalBraintrust

ABSENT = "<absent>"


class Difference(NamedTuple):
    why: str
    #: A regular expression for the end of a path in `both_sdks.snapshot`.
    path: str
    official: Any
    ours: Any


def nested(depth):
    return json.loads("[" * depth + '"<max depth exceeded>"' + "]" * depth)


SPANS = [
    Difference("A span names its SDK", "span_origin / name", "braintrust.sdk.python", "braintrust-resilient"),
    Difference("A span names its SDK", "span_origin / version", "0.58.0", ANY),
]
NARROWER_ERROR = Difference("The error is a subclass", "log after a span", "raises Exception", "raises ValueError")
OWN_WORDS = Difference("Messages are worded anew", "comparison / reason", ANY, "summarize_scores is off")
CASE_COUNTS = Difference("Crashed cases are counted", "cases / (total|crashed|scorer_errors.*)", ABSENT, ANY)
DIFFERENCES = {
    "datasets": [
        Difference("Reads yield each id once", "rows in small pages", 7, 6),
        Difference("Reads see the dataset's own writes", "reads a row that it deleted", True, False),
        Difference("hasattr works", "unknown attribute", "raises KeyError", "raises AttributeError"),
    ],
    "experiments": [
        *SPANS,
        NARROWER_ERROR,
        Difference("as_dataset finds roots by their parents", "as dataset", [], [["a", "A"], ["b", "A"], ["c", "C"]]),
        Difference("output=None is allowed", "saw / no output", "raises ValueError", None),
        Difference("output=None is allowed", r"root\(no output\)", ABSENT, "<present>"),
        Difference("A NaN score is refused", "score of NaN", None, "raises ValueError"),
        Difference("A missing baseline raises", "missing baseline", "orphan", "raises ValueError"),
        Difference("A missing baseline raises", "experiment orphan", "<present>", ABSENT),
        OWN_WORDS,
        Difference("Metrics that are zero and unchanged are not printed", "printed / has zeros", True, False),
        Difference(
            "A metric's diff is printed in its unit",
            "second printed / 2.25s  'duration'",
            "2.25s (+75.00%) 'duration'\t(0 improvements, 3 regressions)",
            "2.25s (+0.75s) 'duration'\t(0 improvements, 3 regressions)",
        ),
    ],
    "tracing": [
        *SPANS,
        NARROWER_ERROR,
        Difference("parent= wins over the current span", "parent of another kind", "raises AssertionError", None),
        Difference("parent= wins over the current span", r"experiment elsewhere: far\(\)", ABSENT, "<present>"),
        Difference("A logger's label outlasts login", "span_origin / environment / type", ABSENT, "server"),
        Difference("A logger's label outlasts login", "span_origin / environment / name", ABSENT, "test"),
    ],
    "log_messages": SPANS,
    "masking": [
        *SPANS,
        Difference("Tags are masked", "tags", ["e secret"], ["e ***"]),
        Difference("Errors are masked", "error", "d secret", "d ***"),
    ],
    "values": [
        *SPANS,
        Difference("Datetimes are ISO 8601", r"\(datetime\) / output", "2024-01-02 03:04:05", "2024-01-02T03:04:05"),
        Difference("A frozen set is a list", r"\(frozenset\) / output", "frozenset({1})", [1]),
        Difference("Bytes are text", r"\(bytes\) / output", "b'ab'", "ab"),
        Difference("Enums log their value", r"\(enum\) / output", "Colour.RED", "red"),
        Difference("The row is no level of nesting", r"\(deep\) / output", nested(95), nested(96)),
    ],
    "attachments": [
        *SPANS,
        Difference("JSON is compact UTF-8", "JSON text", '{"\\u00e9": [1, null]}', '{"é":[1,null]}'),
    ],
    "prompts": [
        Difference("Nothing is HTML-escaped", "markup", "&lt;a &amp; &quot;b&quot;&gt;", '<a & "b">'),
        Difference("Values other than text render as JSON", "structure", "{'k': None} True", '{"k":null} true'),
        Difference("tool_call_id is kept", "rich / messages / 1 / tool_call_id", ABSENT, "c-1"),
        Difference("A description that is not given is not sent", "function Settings / description", "", ABSENT),
        Difference("Stored tool calls render", "tool call", "raises AttributeError", '{"n": 1}'),
        Difference(
            "PromptData keeps every stored field",
            "prompt data / .*(tool_call_id|template_format|parser|tool_functions|mcp|origin)",
            ABSENT,
            None,
        ),
    ],
    "invocation": SPANS,
    "evals": [
        *SPANS,
        CASE_COUNTS,
        Difference("An eval with no cases raises", "no cases", None, "raises ValueError"),
        Difference("A crashed task keeps its input", r"eval\(b\) > task / input", ABSENT, "b"),
    ],
    "eval_controls": [*SPANS, OWN_WORDS],
    "commands": [
        *SPANS,
        CASE_COUNTS,
        Difference("A failure is not a success", "status of (broken|crashed_scorer)", 0, 1),
        Difference("A run records whether it passed", "metadata / braintrust_eval / .*", ABSENT, ANY),
        Difference("Each line has a report", "report / .*", ABSENT, ANY),
        Difference("It is the name given", "local / experiment_name", "shop [experiment_name=halves]", "halves"),
    ],
    "rest_client": [
        Difference("The error is a subclass", "another login", "raises Exception", "raises ValueError"),
        Difference("Every call has a deadline", "(none|log_ingestion) / max_elapsed_time", None, 60.0),
        Difference("Backoff can be tuned", r"policies / \w+ / backoff_multiplier", ABSENT, 2.0),
        Difference("Backoff can be tuned", r"policies / \w+ / jitter", ABSENT, 0.5),
        Difference("Kinds of failure can be chosen", r"policies / \w+ / retry_on", ABSENT, None),
        Difference("More tags are generated", r"methods of (agents|cross_object|logs) / \w+", ABSENT, True),
        Difference("Resources have only operations", r"methods of \w+ / execute", True, ABSENT),
        Difference(
            "The pinned OpenAPI document lacks them",
            "post_dataset_id_restore(_preview)?|get_organization_api_keys",
            True,
            ABSENT,
        ),
    ],
}


def words(input):
    yield "Hot "
    yield input


def broken(input):
    raise KeyError(input)


def echo(input, messages=None, metadata=None, tags=None, mode=None, strict=None):
    return {"input": input, "messages": messages, "metadata": metadata, "tags": tags, "mode": mode, "strict": strict}


def results(side, topic):
    with LocalBraintrust() as backend:
        if topic == "invocation":
            for handler in (echo, words, broken):
                backend.register_function("shop", handler.__name__, handler)
            backend.register_function("shop", "parent", lambda input, parent: parent)
            backend.register_function(None, "Upper", lambda input: input.upper())
        return both_sdks.snapshot(backend, both_sdks.run(side, f"with_{topic}", env=backend.env))


def differing(official, ours):
    """(path, official value, our value). A row or object that only one side has counts once."""
    found = []
    for name in {**official, **ours}:
        if name not in official or name not in ours:
            found.append((name, *("<present>" if name in side else ABSENT for side in (official, ours))))
            continue
        for path in {**official[name], **ours[name]}:
            pair = official[name].get(path, ABSENT), ours[name].get(path, ABSENT)
            if repr(pair[0]) != repr(pair[1]):  # As text, because True == 1 == 1.0.
                found.append((f"{name} / {path}", *pair))
    return found


def explains(difference, path, official, ours):
    return re.search(f"({difference.path})$", path) and (difference.official, difference.ours) == (official, ours)


@pytest.mark.parametrize("topic", DIFFERENCES)
def test_both_sdks_give_the_same_results(topic):
    official, ours = results("official", topic), results("ours", topic)
    found, named = differing(official, ours), DIFFERENCES[topic]
    assert [each for each in found if not any(explains(difference, *each) for difference in named)] == []
    assert [difference for difference in named if not any(explains(difference, *each) for each in found)] == []
