"""The REST client where the standard library is patched or urllib3 is another package."""

import contextlib
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from scripted_server import ScriptedServer, drip, reply

PATCHES = {
    "gevent": "from gevent import monkey; monkey.patch_all()",
    "eventlet": "import eventlet; eventlet.monkey_patch()",
}
STEPS = [
    "import sys; from braintrust.api import BraintrustOpenApiClient, ClientConfig, call_options",
    "client = BraintrustOpenApiClient(api_key='k', api_url=sys.argv[1], config=ClientConfig(verify=sys.argv[2]))",
    "print(client.projects.get_project_id('p')['ok'])",
    "print(client.projects.get_project_id('p')['ok'])",
]


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with contextlib.closing(ScriptedServer(tls=context)) as server:
        server.run = lambda python, lines: subprocess.run(
            [python, "-c", "\n".join(lines), server.url, tmp_path / "ca.pem"],
            capture_output=True,
            text=True,
            timeout=60,
        )
        yield server


@pytest.mark.parametrize("when", [0, 1, 3], ids=["before import", "after import", "after a call"])
@pytest.mark.parametrize("patch", PATCHES)
def test_https_under_monkey_patching(secure, patch, when):
    result = secure.run(sys.executable, [*STEPS[:when], PATCHES[patch], *STEPS[when:]])
    assert (result.stdout.split(), len(secure.requests)) == (["True", "True"], 2), result.stderr


def test_requests_and_deadlines_with_urllib3_future_in_urllib3s_place(secure, tmp_path):
    uv, place = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "env"
    subprocess.run([*uv, "venv", "--python", sys.executable, place], check=True)
    subprocess.run([*uv, "pip", "install", "--python", place, "-e", Path(__file__).parents[3], "niquests"], check=True)
    secure.steps.extend([reply(503), reply(), reply(), drip(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"x" * 9000)])
    late = "with call_options(deadline=0.5): client.projects.get_project_id('p')"
    is_fork = "import urllib3; print(hasattr(urllib3, 'AsyncPoolManager'))"
    result = secure.run(place / ("Scripts" if sys.platform == "win32" else "bin") / "python", [*STEPS, is_fork, late])
    assert result.stdout.split() == ["True"] * 3 and "timed out" in result.stderr.splitlines()[-1]
