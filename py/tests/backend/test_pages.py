"""The pages, read over plain HTTP. tests/matrix/pages has them in a browser."""

import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from urllib.parse import urljoin

import pytest
import requests
from hypothesis import HealthCheck, given, settings, strategies as st

from braintrust.testing import LocalBraintrust

MARKUP = "\"'></title></style></svg><script onload=x>alert(1)</script>"
LOGS = "/app/local/p/shop/logs"


class Page(HTMLParser):
    """`texts` has the text of each element, by tag and by class."""

    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response.text
        self.url, self.texts, self.attributes, self._open = response.url, {}, [], []
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        self.attributes.append({"tag": tag, **dict(attrs)})
        if tag not in ("img", "input", "meta"):
            self._open.append([])
            for name in {tag, *dict(attrs).get("class", "").split()}:
                self.texts.setdefault(name, []).append(self._open[-1])

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        for pieces in self._open:
            pieces.append(data)

    def __getitem__(self, name):
        return [" ".join(" ".join(pieces).split()) for pieces in self.texts.get(name, [])]

    def links(self, **wanted):
        found = [each for each in self.attributes if "href" in each and wanted.items() <= each.items()]
        return [urljoin(self.url, each["href"]).partition("#")[0] for each in found]

    def column(self, heading):
        return self["td"][self["th"].index(heading) :: len(self["th"])]


@pytest.fixture
def show(http, project):
    def show(*rows):
        http.log(*({"id": "a", **row} for row in rows), project_id=project, log_id="g")
        return Page(http.get(f"{LOGS}?id=a"))

    return show


@pytest.fixture
def run(http, project):
    def run(name, *rows, **fields):
        id = http.create("experiment", project_id=project, name=name, **fields)["id"]
        http.log(*rows, experiment_id=id)
        return id

    return run


def case(input, output, score, **fields):
    return {"input": input, "output": output, "scores": {"right": score}, **fields}


@pytest.mark.parametrize("name", [f"a/b?#{MARKUP}", ".."])
def test_every_link_from_the_front_page_works_and_text_stays_text(local, http, name):
    project = http.create("project", name=name)["id"]
    call = {"id": MARKUP, "function": {"name": MARKUP, "arguments": MARKUP}}
    row = {
        **dict.fromkeys(("id", "error", "expected", "created"), MARKUP),
        "input": [{"role": MARKUP, "content": MARKUP, "tool_calls": [call]}],
        "output": {MARKUP: "\ud800", "file": {"type": "braintrust_attachment", "key": MARKUP, "filename": MARKUP}},
        "span_attributes": {"name": MARKUP, "type": MARKUP},
        "metrics": {"start": 1, "end": 2, MARKUP: 1},
        "metadata": {"model": MARKUP},
        "tags": [MARKUP],
    }
    for suffix, score in (("", 1), ("\ud800", 0.25)):
        made = http.create("experiment", project_id=project, name=name + suffix, description=MARKUP)["id"]
        http.log({**row, "scores": {MARKUP: score}}, experiment_id=made)
    http.log(row, dataset_id=http.create("dataset", project_id=project, name=name)["id"])
    http.log(row, {"origin": {"id": MARKUP}, "comment": {"text": MARKUP}}, project_id=project, log_id="g")
    pending, pages = [local.url], {}
    while pending:
        if (url := pending.pop()) not in pages and "format=json" not in url:
            assert url.startswith(local.url)
            response = requests.get(url)
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            pages[url] = Page(response)
            pending += pages[url].links()
    assert sum(MARKUP in text for page in pages.values() for text in page["card"]) == 4
    assert not [
        each for page in pages.values() for each in page.attributes if each["tag"] == "script" or "onload" in each
    ]


def test_pages_are_not_served_under_another_host_name(local, project):
    for path in ("/", "/app/local/p/shop", "/app/local/attachment?key=k"):
        url = local.url + path
        assert "Access-Control-Allow-Origin" not in requests.get(url, headers={"Origin": "http://example.com"}).headers
        assert requests.get(url, headers={"Host": "example.com"}).status_code == 403


def test_long_lists_continue_and_a_permalink_shows_one_trace(http, project):
    rows = [{"id": str(number), "input": f"row-{number}"} for number in range(201)]
    http.log(*rows, {"id": "7", "error": "Bad", "_is_merge": True}, project_id=project, log_id="g")
    first = Page(http.get(LOGS))
    http.log({"input": "newer"}, project_id=project, log_id="g")
    assert len(first.column("Input")) == 200
    assert Page(requests.get(first.links(rel="next")[0])).column("Input") == ["row-0"]
    assert Page(http.get(f"{LOGS}?filter=errors")).column("Input") == ["row-7"]
    one = http.get("/app/local/object", params={"object_type": "project_logs", "object_id": project, "id": "7"})
    assert re.findall(r"row-\d+", one.text) == ["row-7"]
    assert http.get(f"{LOGS}?id=absent").status_code == 404


def span(id, parent, start, end, **fields):
    times = {"start": start, "end": end, **fields.pop("metrics", {})}
    ids = {"id": id, "span_id": id, "root_span_id": "t", "span_parents": parent and [parent]}
    return {**ids, "span_attributes": {"name": id}, "metrics": times, **fields}


def test_the_timeline_nests_spans_and_shows_their_figures(show, http, project):
    usage = {"prompt_tokens": 1200, "completion_tokens": 34, "time_to_first_token": 0.25}
    spans = [span("late", "a", 13, None, error="Boom"), span("inner", "model", 11.5, 12), span("a", None, 10, 14)]
    show(*spans, span("model", "a", 11, 12, metrics=usage), span("x", "y", 9, 9), span("y", "x", 9, 9))
    feedback = {"id": "a", "scores": {"thumb": 0}, "comment": "Too slow", "metadata": {"user": "ada"}}
    http.ok("POST", f"/v1/project_logs/{project}/feedback", {"feedback": [feedback]})
    page = Page(http.get(f"{LOGS}?id=a"))
    assert page["name"] == ["a", "model", "inner", "late", "x", "y"]
    assert [text for text in page["span"] if text.startswith(("model ", "late "))] == [
        "model 1.00 s 1,234",
        "late open",
    ]
    bars = [re.findall(r"\d+(?=\.00%)", each["style"]) for each in page.attributes if each.get("class") == "bar"]
    assert bars[:2] == [["20", "80"], ["40", "20"]]
    assert "Time to first token 250 ms" in page["card"][1] and page["error"] == ["Error Boom"]
    assert all(text in page["feedback"][0] for text in ("Too slow", "ada", '{"thumb": 0}'))


def test_a_large_trace_is_paged_and_shortened(show, http):
    page = show(span("a", None, 0, 1, input="x" * 2_000_000), *(span(f"s{n}", "a", n, n) for n in range(150)))
    assert len(page["card"]) == 100 and len(page["input"][0]) < 20_000
    assert len(http.get(f"{LOGS}?id=a&format=json").json()["input"]) == 2_000_000
    assert Page(http.get(f"{LOGS}?id=s140"))["selected"][0].startswith("s140")


CITY, CITY_TEXT = {"city": "Oslo"}, '{"city":"Oslo"}'
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "weather", "input": CITY}
SHAPES = {
    "chat": {
        "input": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": [{"type": "text", "text": "Rain?"}]},
            {
                "role": "assistant",
                "tool_calls": [{"id": "c1", "function": {"name": "weather", "arguments": CITY_TEXT}}],
            },
            {"role": "tool", "tool_call_id": "c1", "content": "wet"},
        ],
        "output": [{"index": 0, "message": {"role": "assistant", "content": "Yes"}}],
    },
    "responses": {
        "input": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": [{"type": "input_text", "text": "Rain?"}]},
            {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": CITY_TEXT},
            {"type": "function_call_output", "call_id": "c1", "output": "wet"},
        ],
        "output": [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Yes"}]}],
    },
    "anthropic": {
        "input": [
            {"role": "user", "content": "Rain?"},
            {"role": "assistant", "content": [TOOL_USE]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"text": "wet"}]}]},
            {"role": "system", "content": "Be brief"},
        ],
        "output": {"role": "assistant", "content": [{"type": "text", "text": "Yes"}]},
        "metadata": {"provider": "anthropic"},
    },
    "google": {
        "input": {
            "model": "m",
            "config": {"system_instruction": "Be brief"},
            "contents": [
                "Rain?",
                {"role": "model", "parts": [{"function_call": {"id": "c1", "name": "weather", "args": CITY}}]},
                {"role": "user", "parts": [{"function_response": {"id": "c1", "name": "weather", "response": "wet"}}]},
            ],
        },
        "output": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Yes", "function_call": None}]}}]},
    },
    "langchain": {
        "input": [
            [
                {"type": "system", "content": "Be brief"},
                {"lc": 1, "type": "constructor", "kwargs": {"type": "human", "content": "Rain?"}},
                {"type": "ai", "content": [TOOL_USE], "tool_calls": [{"id": "c1", "name": "weather", "args": CITY}]},
                {"type": "tool", "tool_call_id": "c1", "content": "wet"},
            ]
        ],
        "output": {"generations": [[{"text": "Yes", "message": {"type": "ai", "content": "Yes"}}]]},
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_providers_messages_read_as_the_same_conversation(show, shape):
    assert show(SHAPES[shape])["message"] == [
        "system Be brief",
        "user Rain?",
        'assistant Tool call weather c1 {"city": "Oslo"}',
        "tool Result weather c1 wet",
        "assistant Yes",
    ]


WORDS = st.sampled_from(sorted({*re.findall(r"'(\w+)'", str(SHAPES)), "reasoning", "messages", "choices"}))
VALUES = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(VALUES, st.dictionaries(WORDS, VALUES, max_size=3))
def test_nothing_that_resembles_a_message_breaks_a_page(show, value, fields):
    message = {"role": "user", "content": [value, fields], "tool_calls": value, **fields}
    assert show({"input": [message], "output": fields, "expected": value, "metrics": fields})["card"]


@pytest.mark.parametrize(
    ("type", "served"),
    [("image/png", "image/png"), *((each, "application/octet-stream") for each in ("image/svg+xml", "text/html"))],
)
def test_only_harmless_attachments_open_in_the_browser(show, http, local, type, served):
    reference = {"key": "k", "filename": 'a"\r\nX: y', "content_type": type}
    upload = http.ok("POST", "/attachment", {**reference, "org_id": local.objects("organization")[0]["id"]})
    requests.put(upload["signedUrl"], MARKUP, headers=upload["headers"])
    http.ok("POST", "/attachment/status", {"key": "k", "status": {"upload_status": "done"}})
    page = show({"input": {**reference, "type": "braintrust_attachment", "content_type": "image/png"}})
    answer = requests.get(next(link for link in page.links() if "attachment" in link))
    assert (answer.text, answer.headers["Content-Type"], answer.headers.get("X")) == (MARKUP, served, None)
    assert answer.headers["Content-Security-Policy"].startswith("sandbox")
    assert any(each["tag"] == "img" for each in page.attributes) == (type == served)


def test_an_experiment_filters_to_regressions_and_errors(http, run):
    flaky = [case("flaky", "good", 1), case("flaky", "bad", 0)]
    before = [case("same", "s", 1), case("slips", "s1", 1), case("breaks", "b1", 1), case("heals", "h1", 0)]
    first = run("one", *before, case("crashes", "c1", 1), case("gone", "g", 1), *flaky)
    after = [case("same", "s", 1), case("breaks", "b2", 0), case("slips", "s2", 0.75), case("heals", "h2", 1)]
    run("two", *after, {"input": "crashes", "error": "Boom"}, case("new", "n", 0), *reversed(flaky))

    def rows(query):
        page = Page(http.get(f"/app/local/p/shop/experiments/two?{query}"))
        return list(zip(*map(page.column, ("Input", "Output", "Baseline output")), strict=True))

    assert rows("filter=regressions") == [("breaks", "b2", "b1"), ("slips", "s2", "s1")]
    assert rows("filter=improvements") == [("heals", "h2", "h1")]
    assert rows("filter=errors") == [("crashes", "Boom", "c1")]
    page = Page(http.get("/app/local/p/shop/experiments/two"))
    assert page["tabs"] == ["All 8 Regressions 2 Improvements 1 Errors 1"]
    assert page["tile"] == ["right 53.57% -5.00% 7 of 8 scored · 2 worse · 1 better"]
    assert "Compared to one New cases 1 Missing cases 1" in page["facts"][0]
    http.log(case("new", "n0", 1), experiment_id=first)
    assert ("new", "n", "n0") in rows("filter=regressions")
    assert rows(f"filter=regressions&baseline={run('other', case('flaky', 'f', 1))}") == [("flaky", "bad", "f")]


def test_cases_pair_by_id_before_input(http, run):
    def attached(key):
        return {"type": "braintrust_attachment", "key": key, "filename": "a.png"}

    def cases(wording, key, score):
        yield case(wording, "by id", score, origin={"id": "record"})
        yield case(None, "by test", score, span_attributes={"test_id": "a.py::test_one"})
        yield case(None, "steady", 0, span_attributes={"test_id": "a.py::test_two"})
        yield case(attached(key), "by file", score)
        yield case("twin", "by expected", score, expected=1)
        yield case("twin", "its twin", 1 - score, expected=2)

    run("one", *cases("Old wording", "k1", 1))
    run("two", *cases("New wording", "k2", 0))
    page = Page(http.get("/app/local/p/shop/experiments/two?filter=regressions"))
    assert page.column("Output") == page.column("Baseline output") == ["by id", "by test", "by file", "by expected"]


GATED = """
import os
from braintrust import Eval

wording, wrong = os.environ["RUN"].split()
data = [{"id": str(n), "input": [wording, n], "expected": n} for n in range(4)]
task = lambda input: -1 if str(input[1]) in wrong else input[1]
Eval("shop", data, task, [lambda output, expected: output == expected], experiment_name=wording)
"""


def test_the_page_agrees_with_the_gate(local, http, tmp_path):
    (tmp_path / "eval_shop.py").write_text(GATED)
    for run, status in (("good -", 0), ("bad 2", 1), ("still 2", 1)):
        command = [
            sys.executable,
            "-m",
            "braintrust",
            "eval",
            "--fail-on-regression" if status else "--accept",
            "eval_shop.py",
        ]
        done = subprocess.run(command, cwd=tmp_path, env={**os.environ, **local.env, "RUN": run}, capture_output=True)
        assert done.returncode == status, done.stdout + done.stderr
    page = Page(http.get("/app/local/p/shop/experiments/still?filter=regressions"))
    assert "Compared to good Run regressed" in page["facts"][0]
    assert [page.column(name) for name in ("Input", "Output", "Baseline output")] == [['["still", 2]'], ["-1"], ["2"]]
    assert Page(http.get("/app/local/p/shop")).column("Name") == ["still regressed", "bad regressed", "good passed"]


def test_a_project_plots_its_scores_oldest_first(http, run):
    for name, score in (("one", 0.5), ("two", 1), ("three", 0)):
        run(name, case("q", "a", score))
    page = Page(http.get("/app/local/p/shop"))
    assert page["circle"] == ["one right: 50.00%", "two right: 100.00%", "three right: 0.00%"]
    xs, ys = ([float(each[name]) for each in page.attributes if each["tag"] == "circle"] for name in ("cx", "cy"))
    assert xs == sorted(xs) and ys[1] < ys[0] == (ys[1] + ys[2]) / 2


def test_pages_follow_what_another_process_writes_to_the_file(tmp_path, connect):
    with LocalBraintrust(db=tmp_path / "db") as one, LocalBraintrust(db=tmp_path / "db") as two:
        http = connect(one)
        id = http.create("experiment", project_id=http.create("project", name="shop")["id"], name="run")["id"]
        edits = [case("a", "", 1, id="a"), case("b", "", 0, id="b"), {"id": "a", "_object_delete": True}]
        for row, mean in zip(edits, ("100.00%", "50.00%", "0.00%"), strict=True):
            http.log(row, experiment_id=id)
            assert Page(connect(two).get("/app/local/p/shop")).column("right") == [mean]
