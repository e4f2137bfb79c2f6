"""What is measured, and how much faster than the official SDK it is meant to be."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """One line of the report: the program's figure of that `name`, for each `per` if given, else in total."""

    label: str
    goal: float = 2
    name: str = "wall"
    per: str | None = None
    #: How many `per` there are in one unit of the program's work. 0 if the figure is that of a single one.
    times: int = 1


@dataclass(frozen=True)
class Case:
    name: str
    program: str
    n: int
    #: What the server must have counted after `n` units of work, warm-up included.
    counts: Callable[[int], dict[str, int]]
    figures: list[Figure]
    shape: str | None = None
    #: Seconds that the server waits before each answer.
    latency: float = 0
    #: Slow cases run once, whatever `--repeats` says.
    once: bool = False
    ours_only: bool = False
    tls: bool = False
    #: It runs in the environments that have the providers' libraries.
    needs_providers: bool = False


def _each(name: str, times: int = 1) -> Callable[[int], dict[str, int]]:
    return lambda n: {name: times * (n + 1)}


def _exactly(name: str, count: int) -> Callable[[int], dict[str, int]]:
    return lambda n: {name: count}


def _served(n: int) -> dict[str, int]:
    return {"served": n}


def _attached(n: int) -> dict[str, int]:
    return {"rows": n + 1, "uploaded bytes": 100_000 * (n + 1), "POST /attachment/status": n + 1}


def _nothing(n: int) -> dict[str, int]:
    return {}


def _log(name: str, n: int, shape: str, label: str, once: bool = False) -> Case:
    return Case(name, "log", n, _each("rows"), [Figure(f"Logging {label}", per="row")], shape, once=once)


def _read(name: str, n: int, shape: str, label: str, **options: bool) -> Case:
    return Case(name, "read", n, _served, [Figure(f"Iterating {label}", per="row")], shape, **options)


def _trace(name: str, n: int, label: str, goal: float = 2) -> Case:
    figure = Figure(label, goal, per="span", times=3)
    return Case(name, name.replace("-", "_"), n, _each("rows", 3), [figure], "100 B")


def _eval(name: str, program: str, n: int, label: str, goal: float = 2, once: bool = False) -> Case:
    return Case(name, program, n, _each("rows", 4), [Figure(label, goal, per="case")], once=once)


def _calls(name: str, program: str, n: int, counts: Callable, label: str, goal: float = 2) -> Case:
    return Case(name, program, n, counts, [Figure(label, goal, per="call")])


def _wrapper_cases(library: str, title: str) -> list[Case]:
    def added(kind: str, n: int, label: str, goal: float) -> Case:
        figures = [Figure(f"CPU added to {label}", goal, "added", "call")]
        program, shape = "wrapper_programs:wrapper_cost", f"{library} {kind}"
        return Case(f"{library}-{kind}", program, n, _each("rows"), figures, shape, needs_providers=True)

    wrapping = [Figure(f"Wrapping an {title} client")]
    return [
        added("call", 1000, f"an {title} call", 4),
        added("socket", 1000, f"an {title} call over a socket", 4),
        added("long", 200, f"an {title} call with a long history", 4),
        added("stream", 40, f"an {title} stream of 500 chunks", 3),
        Case(f"{library}-wrap", "wrapper_programs:wrap_client", 1, _nothing, wrapping, library, needs_providers=True),
    ]


_GET, _PROMPT, _INVOKE = "GET /v1/project/ID", "GET /v1/prompt", "POST /function/invoke"
_START = [Figure("`import braintrust`", 10, "import"), Figure("From that import to the first REST response", 3)]
_TRACED_STREAM = [
    Figure("A traced generator of 200 items, through `flush()`", per="stream"),
    Figure("The same: caller's CPU", 2, "caller", "stream"),
]
_LOG = [
    Figure("`Experiment.log` of a 1 KB row, caller's CPU", 10, "caller", "row"),
    Figure("10,000 such rows through `flush()`, 30 ms latency", 12, per="row"),
]
_BUSY = [
    Figure("Logging 1 KB rows beside a CPU-bound thread, through `flush()`", per="row"),
    Figure("The same: the median `log()`", name="median", per="call", times=0),
    Figure("The same: the slowest `log()`", name="slowest", per="call", times=0),
]
_READ = [
    Figure("Iterating 100,000 dataset rows of 1 KB", 3),
    Figure("The same: time to first row", 20, "first"),
    Figure("The same: peak memory", 4, "memory"),
]
_LOCAL_PAGES = [
    Figure("Local pages: regressions among 100,000 rows of 1 KB, first visit", name="first"),
    Figure("The same, later visits"),
    Figure("The same: the project's page", name="project"),
    Figure("The same: a log of 100,000 rows", name="logs"),
    Figure("The same: one trace", name="trace"),
]
_REDACTED = [Figure("`@traced` with 1 KB arguments that hold a credential", per="span", times=3)]
_LOCAL = [
    Figure("Local backend: logging 5,000 rows of 1 KB", per="row"),
    Figure("The same: summarizing them", name="summary", per="row"),
    Figure("The same: reading them back", name="read", per="row"),
]


def _otel(name: str, n: int, shape: str) -> Case:
    figures = [Figure(f"CPU that `BraintrustSpanProcessor` adds to a span with {shape}", name="added", per="span")]
    return Case(name, "otel_programs:span_processor", n, _each("spans"), figures, shape, needs_providers=True)


def _bare(name: str, program: str, n: int, label: str, per: str | None, shape: str | None = None) -> Case:
    figures = [Figure(f"No SDK: {label}", per=per)]
    return Case(f"bare-{name}", f"bare_programs:{program}", n, _nothing, figures, shape, ours_only=True)


CASES = [
    Case("start", "first_response", 1, _exactly(_GET, 1), _START),
    Case("rest", "rest", 1000, _each(_GET), [Figure("CPU for one small REST call", 2.5, "cpu", "call")]),
    Case("log", "log", 10_000, _each("rows"), _LOG, "1 KB", latency=0.03),
    _trace("trace", 2000, "Nested `@traced` calls through `flush()`", 4),
    Case("read", "read", 100_000, _served, _READ, "1 KB"),
    _calls("prompt-latest", "load_latest", 500, _each(_PROMPT), "`load_prompt().build()`, latest", 2.5),
    # How often a pinned version is requested is up to the SDK.
    _calls("prompt-pinned", "load_pinned", 500, _nothing, "`load_prompt().build()`, pinned version", 20),
    _calls("prompt-build", "build", 3000, _exactly(_PROMPT, 1), "`Prompt.build()` alone"),
    _eval("eval", "evaluate", 1000, "`Eval`, trivial task and two scorers, 1,000 cases of 1 KB", 8),
    *_wrapper_cases("openai", "OpenAI"),
    *_wrapper_cases("anthropic", "Anthropic"),
    _otel("otel", 6000, "1 KB"),
    _otel("otel-1mb", 40, "1 MB of text"),
    Case("first-row", "first_row", 1, _exactly("rows", 1), [Figure("From import to the first row delivered")]),
    Case("cli-help", "cli_help", 1, _nothing, [Figure("`braintrust --help`")]),
    Case("cli-eval", "cli_eval", 1, _exactly("rows", 30), [Figure("`braintrust eval`, 10 cases")]),
    _calls("rest-threads", "rest_threads", 1000, _each(_GET), "REST calls from 32 threads"),
    Case("pages", "pages", 30_000, _served, [Figure("Listing 30,000 projects, 100 a page", per="item")]),
    Case("btql", "query", 30_000, _served, [Figure("A BTQL filter over 30,000 rows of 1 KB", per="row")], "1 KB"),
    Case("insert", "insert", 5000, _each("rows"), [Figure("`Dataset.insert` of 1 KB rows", per="row")], "1 KB"),
    _calls("invoke", "invoke", 500, _each(_INVOKE), "`invoke`"),
    Case("stream", "stream", 10_000, _exactly(_INVOKE, 2), [Figure("Streaming `invoke`", per="event")]),
    Case("attach", "attach", 200, _attached, [Figure("Rows with a 100 KB attachment", per="row")]),
    _trace("trace-async", 1000, "`@traced` in 1,000 async tasks"),
    Case("trace-stream", "trace_stream", 100, _each("rows"), _TRACED_STREAM),
    _trace("trace-threads", 1000, "`@traced` in 32 threads"),
    Case(
        "trace-chat",
        "trace",
        1000,
        _each("rows", 3),
        [Figure("`@traced` with 1 KB of chat messages", 10, per="span", times=3)],
        "chat",
    ),
    Case("trace-redacted", "trace", 1000, _each("rows", 3), _REDACTED, "with a key"),
    _eval("eval-async", "evaluate_async", 500, "`Eval` with an async task, 500 cases"),
    Case("rest-tls", "rest", 1000, _each(_GET), [Figure("A small REST call over TLS", per="call")], tls=True),
    Case("log-tls", "log", 10_000, _each("rows"), [Figure("Logging 1 KB rows over TLS", per="row")], "1 KB", tls=True),
    Case("log-busy", "log_busy", 500, _each("rows"), _BUSY, "1 KB"),
    _log("log-100b", 3000, "100 B", "100 B rows"),
    _log("log-1mb-text", 100, "1 MB of text", "1 MB rows of text"),
    _log("log-1mb-objects", 20, "1 MB of objects", "1 MB rows of 10,000 objects"),
    _log("log-embedding", 500, "embedding", "rows of 1,536 floats"),
    _log("log-deep", 1000, "deep", "rows nested 80 deep"),
    _log("log-non-ascii", 3000, "non-ASCII", "1 KB rows of non-ASCII text"),
    _log("log-dataclasses", 2000, "dataclasses", "1 KB rows of dataclasses"),
    _read("read-100b", 100_000, "100 B", "100,000 dataset rows of 100 B"),
    _read("read-chat", 100_000, "chat", "100,000 dataset rows of 1 KB of nested chat messages"),
    _read("read-1mb", 100, "1 MB of text", "100 dataset rows of 1 MB"),
    _read("read-deep", 5000, "deep", "dataset rows nested 80 deep"),
    _read("read-non-ascii", 30_000, "non-ASCII", "1 KB dataset rows of non-ASCII text"),
    _log("log-x10", 100_000, "1 KB", "100,000 rows of 1 KB", once=True),
    _eval("eval-x10", "evaluate", 10_000, "`Eval`, 10,000 cases", once=True),
    # The official SDK keeps every row, and would need about 3 GB.
    _read("read-x10", 1_000_000, "1 KB", "1,000,000 dataset rows of 1 KB", once=True, ours_only=True),
    Case(
        "replay",
        "replay",
        10_000,
        lambda n: {"rows": n},
        [Figure("Outbox replay of 10,000 rows of 1 KB", per="row")],
        "1 KB",
        ours_only=True,
    ),
    Case("local-pages", "local_pages", 100_000, _nothing, _LOCAL_PAGES, "1 KB", once=True, ours_only=True),
    Case("gate", "gate", 10_000, _nothing, [Figure("CPU that the gate adds, 10,000 cases")], once=True, ours_only=True),
    Case("resume", "resume", 10_000, _nothing, [Figure("`--resume`, 1 of 10,000 left")], once=True, ours_only=True),
    Case("local", "local_backend", 5000, _nothing, _LOCAL, "1 KB", ours_only=True),
    _bare("start", "first_response", 1, "importing `urllib3` and `json`, and one request", None),
    _bare(
        "log", "store_rows", 10_000, "giving a 1 KB row an id, encoding it and appending it to a file", "row", "1 KB"
    ),
    _bare("pages", "pages", 30_000, "listing projects with `urllib3` and `msgspec`", "item"),
    _bare("attach", "attach", 200, "an attachment's three requests with `urllib3`, on six threads", "row"),
]
