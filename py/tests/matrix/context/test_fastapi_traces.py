import subprocess
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from scripted_server import unused_port

#: For each route: how many spans of each name a request gives, and under which parent.
ASYNC = {("request", None): 1, ("async_words", "request"): 1, ("model", "async_words"): 1, ("word", "model"): 3}
SHAPES = {
    "async": ASYNC,
    "sync": {("request", None): 1, ("sync_words", "request"): 1, ("model", "sync_words"): 1, ("word", "model"): 3},
    "untraced": {("request", None): 1, ("word", "request"): 3},
    "yielding": {("request", None): 1, ("word", "request"): 3},
    "background": {**ASYNC, ("word", "request"): 1},
    "left": {("request", None): 1, ("endless", "request"): 1, ("word", "endless"): 1},
    "tenant": ASYNC,
}


@pytest.fixture
def client(braintrust_local, tmp_path):
    port = unused_port()
    command = [sys.executable, "-m", "uvicorn", "shop_app:app", "--port", str(port), "--log-level", "warning"]
    with (
        subprocess.Popen(command, cwd=Path(__file__).parent, stderr=(tmp_path / "log").open("w")) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        try:
            while True:
                assert server.poll() is None, (tmp_path / "log").read_text()
                try:
                    client.get("/flush")
                    break
                except httpx.ConnectError:
                    time.sleep(0.1)
            yield client
        finally:
            server.terminate()
    assert (tmp_path / "log").read_text() == ""


def visit(client, route, n):
    with client.stream("GET", f"/{route}/{n}") as response:
        if route == "left":
            assert next(response.iter_lines()) == "one "
        else:
            assert response.read() == b"one two three"


def settled_rows(client, backend):
    """Spans of streams that were left, and of background tasks, end a little after their responses."""
    deadline = time.monotonic() + 30
    while True:
        assert client.get("/flush").json()
        projects = [project["name"] for project in backend.objects("project")]
        rows = [{**row, "project": name} for name in projects for row in backend.rows(project=name)]
        if all("end" in row["metrics"] for row in rows):
            return rows
        assert time.monotonic() < deadline, "some spans never ended"
        time.sleep(0.2)


@pytest.mark.parametrize(
    "routes", [["async", "sync", "untraced", "yielding", "background", "left"], ["tenant"]], ids=["shop", "tenants"]
)
def test_every_request_gives_one_well_formed_trace(client, braintrust_local, routes):
    route_of = dict(enumerate(routes * 40))
    with ThreadPoolExecutor(40) as visitors:
        list(visitors.map(lambda n: visit(client, route_of[n], n), route_of))
    rows = settled_rows(client, braintrust_local)
    by_request = defaultdict(list)
    for row in rows:
        by_request[row["input"]["n"]].append(row)
    assert len({row["root_span_id"] for row in rows}) == len(by_request) == len(route_of)
    for n, spans in by_request.items():
        route = route_of[n]
        names = {span["span_id"]: span["span_attributes"]["name"] for span in spans}
        shape = Counter(
            (names[span["span_id"]], span["span_parents"] and names[span["span_parents"][0]]) for span in spans
        )
        if route == "left":
            shape["word", "endless"] = min(shape["word", "endless"], 1)  # As many as there was time for.
        assert shape == SHAPES[route]
        assert len({span["root_span_id"] for span in spans}) == 1
        assert {(span["project"], span["error"]) for span in spans} == {
            (f"tenant {n % 3}" if route == "tenant" else "shop", None)
        }
        for span in spans:
            if names[span["span_id"]].endswith("_words"):
                assert span["output"] == ["one ", "two ", "three"]
