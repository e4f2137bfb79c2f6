"""Fetching and updating the spec, from a local git repository and a file server on loopback."""

import hashlib
import json
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from openapi_codegen.changes import describe_changes
from openapi_codegen.config import CodegenError, load_config
from openapi_codegen.output import GENERATED_DIR
from openapi_codegen.spec import fetch_spec
from openapi_codegen.update import update_spec
from small_specs import COMMIT, STRING, make_repo, operation, parameter, snapshot, widget_spec

NEXT = "b" * 40


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.delenv("BRAINTRUST_OPENAPI_ROOT", raising=False)
    return make_repo(tmp_path / "repo", widget_spec(), idempotent_writes=["postWidget"])


@pytest.fixture
def upstream(tmp_path):
    def publish(commit, spec):
        path = tmp_path / "raw/acme/spec" / commit / "openapi/spec.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(spec if isinstance(spec, bytes) else json.dumps(spec).encode())
        return path.read_bytes()

    publish(COMMIT, widget_spec())
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "raw")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        update = partial(update_spec, raw_host=url, git_host=str(tmp_path / "git"))
        yield SimpleNamespace(url=url, publish=publish, update=update)
        server.shutdown()


def test_fetch_stores_only_the_pinned_document(repo, upstream):
    stored = repo / "openapi/spec.json"
    stored.unlink()
    fetch_spec(repo, load_config(repo), upstream.url)
    upstream.publish(COMMIT, {"changed": True})
    with pytest.raises(CodegenError, match="has SHA-256"):
        fetch_spec(repo, load_config(repo), upstream.url)
    assert json.loads(stored.read_bytes()) == widget_spec()


def test_update_pins_the_latest_commit_and_regenerates(repo, upstream, tmp_path):
    git = ["git", "-C", str(tmp_path / "git/acme/spec"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    (tmp_path / "git/acme/spec").mkdir(parents=True)
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "spec"], check=True)
    latest = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    spec = widget_spec()
    spec["paths"]["/v1/widget"]["put"] = operation("putWidget")
    document = upstream.publish(latest, spec)

    report = upstream.update(repo, None)

    config = load_config(repo)
    assert (config.commit, config.sha256) == (latest, hashlib.sha256(document).hexdigest())
    assert config.idempotent_writes == ["postWidget"]
    assert (repo / "openapi/spec.json").read_bytes() == document
    source = (repo / GENERATED_DIR / "widgets.py").read_text()
    assert latest in source
    assert 'Operation("putWidget", "PUT", "/v1/widget", RetryMode.NONE)' in source
    assert "Generated 5 operations" in report
    assert "- Added `putWidget (PUT /v1/widget)`" in report


def test_a_new_commit_with_the_same_document_changes_nothing(repo, upstream):
    upstream.publish(NEXT, widget_spec())
    before = snapshot(repo)
    assert upstream.update(repo, NEXT) is None
    assert snapshot(repo) == before


def test_a_spec_that_cannot_be_generated_is_reported(repo, upstream):
    spec = widget_spec()
    del spec["paths"]["/v1/widget"]["post"]
    upstream.publish(NEXT, spec)
    report = upstream.update(repo, NEXT)
    assert "**Generation failed**" in report
    assert "idempotent_writes lists ['postWidget']" in report
    assert "- **Removed** `postWidget (POST /v1/widget)`" in report
    assert load_config(repo).commit == NEXT
    assert not (repo / GENERATED_DIR).exists()


@pytest.mark.parametrize(
    ("commit", "message"),
    [
        ("main", "full 40-digit id"),
        ("c" * 40, "cannot download .*404"),
        (NEXT, "not valid JSON"),
        (None, "cannot read the latest commit"),
    ],
)
def test_a_failed_update_changes_nothing(repo, upstream, commit, message):
    upstream.publish(NEXT, b"<html>")
    before = snapshot(repo)
    with pytest.raises(CodegenError, match=message):
        upstream.update(repo, commit)
    assert snapshot(repo) == before


def test_a_long_report_fits_a_pull_request(repo, upstream):
    spec = widget_spec()
    spec["components"]["schemas"].update({f"Unused{number}": STRING for number in range(5000)})
    upstream.publish(NEXT, spec)
    report = upstream.update(repo, NEXT)
    assert len(report) < 65_536
    assert "The list is cut short" in report


def test_changes_list_structure_and_ignore_prose():
    spec = widget_spec()
    schemas = spec["components"]["schemas"]
    spec["paths"]["/v1/widget/{widget_id}"]["delete"]["description"] = "Reworded"
    spec["paths"]["/v1/gadget"]["get"]["parameters"] = [parameter("limit")]
    schemas["Gadget"]["description"] = "Reworded"
    schemas["Widget"]["properties"] = {"id": {"type": "integer"}, "description": STRING}
    schemas["Owner"]["required"] = ["name"]
    schemas["Odd`\n@name"] = schemas.pop("Unused")
    assert describe_changes(widget_spec(), spec).splitlines() == [
        "## Operations",
        "",
        "- Changed `getGadget (GET /v1/gadget)`: `parameters`",
        "",
        "## Schemas",
        "",
        "- Added `Odd @name`",
        "- **Removed** `Unused`",
        "- Changed `Owner`: `required`",
        "- Changed `Widget`: added `description`, changed `id`, removed `owner`",
        "",
        "## Parameters",
        "",
        "No changes.",
    ]
