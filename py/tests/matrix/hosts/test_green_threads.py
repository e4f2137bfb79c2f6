"""gevent and eventlet replace threads, locks and sockets, at any moment of a program's life."""

import contextlib
import os
import select
import socket
import ssl
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import pytest
import trustme

PATCHES = {
    "gevent": "import gevent as green; from gevent import monkey; monkey.patch_all()",
    "eventlet": "import eventlet as green; green.monkey_patch()",
}
STEPS = [
    "import braintrust",
    "logger = braintrust.init_logger('p')",
    "logger.log(input=0)",
    "assert logger.flush().ok",
    "logger.log(input=1)",
]
REST = """
def work(n):
    logger.log(input=n)
    assert logger.flush().ok and braintrust.user_info()

tasks = [green.spawn(work, n) for n in range(2, 6)]
[task.get() if hasattr(task, "get") else task.wait() for task in tasks]
logger.log(input=6)
"""


@pytest.fixture(params=["http", "https"])
def settings(request, braintrust_local, tmp_path):
    braintrust_local.before_read = None
    if request.param == "http":
        yield {}
        return
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def relay(connection):

        inner = socket.create_connection(("127.0.0.1", urlsplit(braintrust_local.url).port))
        with inner, contextlib.suppress(OSError), context.wrap_socket(connection, server_side=True) as outer:
            while data := (source := select.select([outer, inner], [], [])[0][0]).recv(2**16):
                (inner if source is outer else outer).sendall(data)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        yield {"BRAINTRUST_APP_URL": url, "BRAINTRUST_API_URL": url, "SSL_CERT_FILE": str(tmp_path / "ca.pem")}


def run(program, settings, status=0):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("CA_BUNDLE")}
    command = [sys.executable, "-W", "ignore", "-c", program]
    done = subprocess.run(command, env={**environment, **settings}, capture_output=True, text=True, timeout=60)
    assert done.returncode == status and "raintrust" not in done.stderr, done.stderr


@pytest.mark.parametrize("after", range(len(STEPS)))
@pytest.mark.parametrize("library", PATCHES)
def test_patching_at_any_step(braintrust_local, settings, library, after):
    run("\n".join([*STEPS[:after], PATCHES[library], *STEPS[after:], REST]), settings)
    assert sorted(row["input"] for row in braintrust_local.rows()) == list(range(7))


@pytest.mark.parametrize("after", [1, len(STEPS)])
def test_a_signal_handler_of_gevent_s_own_stays(braintrust_local, after):
    handler = "green.signal_handler(15, os._exit, 7)"
    ending = "green.sleep(0.5); os.kill(os.getpid(), 15); green.sleep(30)"
    run("\n".join(["import os", PATCHES["gevent"], *STEPS[:after], handler, *STEPS[after:], ending]), {}, status=7)


@pytest.mark.parametrize("settings", ["http"], indirect=True)
@pytest.mark.parametrize("library", PATCHES)
def test_a_fork_and_then_sigterm_in_the_event_loop(braintrust_local, settings, library):
    ending = """
import os, subprocess, sys, time
if os.fork() == 0:
    logger.log(input=2)
    sys.exit()
assert os.waitpid(-1, 0)[1] == 0
logger.log(input=3)
subprocess.Popen(["kill", str(os.getpid())])
time.sleep(60)
"""
    run("\n".join([PATCHES[library], *STEPS, ending]), {"BRAINTRUST_SYNC_FLUSH": "1"}, status=-15)
    assert sorted(row["input"] for row in braintrust_local.rows()) == list(range(4))
