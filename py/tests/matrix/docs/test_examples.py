"""The manual's examples that need OpenAI, FastAPI or Celery. Those for agent frameworks run in ../otel."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

import manual
import programs
from provider_replies import CHAT_STREAM, completion
from recorded_provider import Provider, reply
from reference import REPO

GUIDES = REPO / "docs" / "guides"
TRACING = GUIDES / "trace-an-application.md"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")


@pytest.fixture
def model(monkeypatch):
    with Provider() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "provider-key")
        server.answer(completion())
        yield server


def script(page):
    (code,) = manual.examples(page, "py")[1]
    return code


@contextmanager
def serving(name, *arguments, **options):
    """Runs a server beside the guide's file of that name, and stops it as a host does."""
    (Path.home() / name).write_text(manual.examples(TRACING, "py")[0][name], encoding="utf-8")
    process = subprocess.Popen([sys.executable, "-m", *arguments], cwd=Path.home(), **options)
    try:
        yield
        process.terminate()
        process.wait(60)
    finally:
        process.kill()


def by_name(rows):
    return {row["span_attributes"]["name"]: row for row in rows}


def test_no_example_is_without_a_test():
    counts = {page.name: len(manual.blocks(page, "py")) for page in manual.PAGES}
    assert {name: count for name, count in counts.items() if count} == {
        "README.md": 1,
        "prompts-and-datasets.md": 1,
        "protect-your-http-calls.md": 1,
        "trace-an-application.md": 4,
    }


def test_the_readme_traces_a_model_call(braintrust_local, model):
    programs.run(script(REPO / "README.md"))
    (row,) = braintrust_local.rows(project="support-bot")
    assert row["input"] == [{"role": "user", "content": "Where is my order?"}]
    assert row["metrics"]["tokens"] == 7


def test_a_model_call_links_to_its_prompt(braintrust_local, model):
    page = GUIDES / "prompts-and-datasets.md"
    assert programs.run(manual.blocks(page, "python")[0] + script(page)).stdout == "Hello\n"
    (row,), (prompt,) = braintrust_local.rows(project="Support"), braintrust_local.objects("prompt")
    assert row["input"] == [{"role": "user", "content": "Answer Ann: Where is my order?"}]
    assert row["metadata"]["prompt"]["id"] == prompt["id"]


def test_the_engine_retries_under_openai(model):
    model.answer(reply({}, status=503), completion())
    assert programs.run(script(GUIDES / "protect-your-http-calls.md")).stdout == "Hello\n"
    assert [request["headers"]["x-stainless-retry-count"] for request in model.requests] == ["0", "0"]


@posix_only
def test_a_streamed_request_is_one_trace(braintrust_local, model):
    model.answer(CHAT_STREAM)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, fd = f"http://127.0.0.1:{listener.getsockname()[1]}/ask", listener.fileno()
        with serving("app.py", "uvicorn", "app:app", "--fd", str(fd), pass_fds=[fd]):
            assert httpx.get(url, params={"question": "Hi"}, timeout=90).text == "Hello"
    spans = by_name(braintrust_local.rows(project="Shop", flush=False))
    assert spans["answer"]["span_parents"] == [spans["ask"]["span_id"]]
    assert spans["answer"]["output"] == ["Hel", "lo"]
    assert spans["Chat Completion"]["span_parents"] == [spans["answer"]["span_id"]]
    assert spans["Chat Completion"]["metrics"]["tokens"] == 7


@posix_only
def test_a_celery_task_continues_the_trace(braintrust_local, monkeypatch):
    folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), "queue")
    (Path.home() / "queue").mkdir()
    (Path.home() / "celeryconfig.py").write_text(f"broker_url = 'filesystem://'\nbroker_transport_options = {folders}")
    monkeypatch.setenv("CELERY_CONFIG_MODULE", "celeryconfig")
    monkeypatch.setenv("C_FORCE_ROOT", "1")
    command = "celery -A tasks worker -c1 --without-mingle --without-gossip --without-heartbeat"
    with serving("tasks.py", *command.split()):
        programs.run("import tasks\ntasks.check_out(7)")
        programs.until(lambda: "sent" in [row["output"] for row in braintrust_local.rows(flush=False)], 90)
    spans = by_name(braintrust_local.rows(project="Shop"))
    assert spans["send_receipt"]["span_parents"] == [spans["check_out"]["span_id"]]
