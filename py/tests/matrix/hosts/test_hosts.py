"""Real servers and workers. No test flushes afterwards unless it says so: the disk may go with the process."""

import contextlib
import os
import socket
import subprocess
import sys
import textwrap
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import braintrust
from programs import until

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

WSGI = """
    import braintrust, time
    logger = braintrust.init_logger("p")
    logger.log(input="boot", output="done")

    def app(environ, respond):
        with braintrust.start_span(input=environ["PATH_INFO"]) as span:
            time.sleep(1 if "slow" in environ["PATH_INFO"] else 0)
            span.log(output="done")
        respond("200 OK", [])
        return [b"ok"]
"""
ASGI = """
    import asyncio, contextlib, os, braintrust
    from starlette.applications import Starlette
    from starlette.responses import Response
    from starlette.routing import Route

    STYLE = os.environ["STYLE"]
    if "lifespan" not in STYLE:
        braintrust.init_logger("p")

    @contextlib.asynccontextmanager
    async def lifespan(app):
        if "lifespan" in STYLE:
            braintrust.init_logger("p")
        yield
        if "flush" in STYLE:
            await braintrust.flush_async()

    async def serve(request):
        with braintrust.start_span(input=request.url.path) as span:
            await asyncio.sleep(1 if "slow" in request.url.path else 0)
            span.log(output="done")
        return Response()

    app = Starlette(routes=[Route("/{name}", serve)], lifespan=lifespan)
"""


@pytest.fixture
def backend(braintrust_local):
    braintrust_local.before_read = None
    return braintrust_local


@contextlib.contextmanager
def running(source, *arguments, env=(), pass_fds=()):
    (Path.home() / "app.py").write_text(textwrap.dedent(source))
    with open(Path.home() / "output", "w+") as output:
        options = {"cwd": Path.home(), "env": {**os.environ, **dict(env)}, "stdout": output, "stderr": output}
        process = subprocess.Popen([sys.executable, "-m", *arguments], pass_fds=pass_fds, **options)
        try:
            yield process
            process.wait(60)
        finally:
            process.kill()
            output.seek(0)
            print(text := output.read())
    assert "Traceback" not in text and "braintrust:" not in text


def finished(backend):
    return sorted({row["input"] for row in backend.rows() if row["output"] == "done"} - {"boot"})


def serve_and_stop(backend, source, command, **options):
    """Returns the paths that were answered, the last of them during the stop."""
    paths = [f"/{n}" for n in range(6)]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url, arguments = f"http://127.0.0.1:{listener.getsockname()[1]}", command.format(fd=listener.fileno()).split()

        def get(path):
            urllib.request.urlopen(url + path, timeout=90).read()

        with (
            running(source, *arguments, pass_fds=[listener.fileno()], **options) as server,
            ThreadPoolExecutor() as pool,
        ):
            list(map(get, paths))
            last = pool.submit(get, "/slow")
            until(lambda: any(row["input"] == "/slow" for row in backend.rows()))
            server.terminate()
            last.result()
    return [*paths, "/slow"]


@pytest.mark.parametrize("preload", ["", "--preload"])
@pytest.mark.parametrize("worker", ["sync", "gthread", "gevent"])
def test_gunicorn(backend, worker, preload):
    paths = serve_and_stop(backend, WSGI, f"gunicorn app:app -w2 -k {worker} -b fd://{{fd}} {preload}")
    assert finished(backend) == paths


UVICORN = "uvicorn app:app --fd {fd}"
UNDER_GUNICORN = "gunicorn app:app -w2 -k uvicorn_worker.UvicornWorker -b fd://{fd}"


@pytest.mark.parametrize(
    ("command", "style"),
    [
        (UVICORN, "module"),
        (UVICORN, "lifespan flush"),
        (f"{UVICORN} --workers 2", "module flush"),
        (UNDER_GUNICORN, "lifespan flush"),
        (f"{UNDER_GUNICORN} --preload", "module"),
    ],
)
def test_uvicorn_delivers_before_it_has_stopped(backend, command, style):
    assert serve_and_stop(backend, ASGI, command, env={"STYLE": style}) == finished(backend)


@pytest.mark.parametrize(
    ("command", "style"), [(UVICORN, "lifespan"), (f"{UVICORN} --workers 2", "module"), (UNDER_GUNICORN, "module")]
)
def test_without_a_flush_in_its_lifespan_uvicorn_still_loses_nothing(backend, command, style):
    paths = serve_and_stop(backend, ASGI, command, env={"STYLE": style})
    assert braintrust.flush().ok and finished(backend) == paths


@pytest.mark.parametrize("outbox", ["", "off"])
def test_celery_with_recycled_children(backend, outbox):
    source = """
        import braintrust, celery
        app = celery.Celery("app", broker="filesystem://")
        folders = dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), "queue")
        app.conf.broker_transport_options = {**folders, "polling_interval": 0.05}
        app.conf.worker_prefetch_multiplier = 50
        logger = braintrust.init_logger("p")

        @app.task(name="work")
        def work(n):
            logger.log(input=n, output="done")
            open(f"{n}.done", "w").close()

        if __name__ == "__main__":
            [work.delay(n) for n in range(12)]
    """
    (Path.home() / "queue").mkdir()
    with running(source, "app"):
        pass
    command = "celery -A app worker -c2 --max-tasks-per-child 3 --without-mingle --without-gossip --without-heartbeat"
    with running(source, *command.split(), env={"BRAINTRUST_OUTBOX_DIR": outbox, "C_FORCE_ROOT": "1"}) as worker:
        until(lambda: len(list(Path.home().glob("*.done"))) == 12, 90)
        worker.terminate()
    assert finished(backend) == list(range(12))
