import json
import os
import stat
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import pytest

from braintrust import load_parameters, load_prompt
from braintrust.api import BraintrustHTTPError, BraintrustRetryExhaustedError
from braintrust.prompts import loader
from braintrust.testing.faults import CutBody, Delay, Drip, Reset, Status
from stored_prompts import Shelf

pytestmark = pytest.mark.usefixtures("restart")
NO_COPY = "no usable copy"
LOAD = """
import braintrust, sys
try:
    with braintrust.call_options(idempotent=False):
        prompt = braintrust.load_prompt("app", "greet")
        print(prompt.prompt.content, prompt.load_info.source)
except ValueError as error:
    print(error)
"""


def text(**selector):
    return load_prompt(
        **(selector if "id" in selector else {"project": "app", "slug": "greet", **selector})
    ).prompt.content


def files():
    return sorted(path for path in (Path.home() / ".braintrust").rglob("*") if path.is_file())


def in_another_process():
    return subprocess.run([sys.executable, "-c", LOAD], capture_output=True, text=True, check=True).stdout.strip()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def refreshes_ended():
    return all(thread.name != "braintrust-refresh" for thread in threading.enumerate())


def test_an_outage_is_served_from_memory_then_disk_and_says_so(braintrust_local, shelf, outage, restart, caplog):
    shelf.put("one")
    assert text() == "one"
    shelf.put("two")
    before = datetime.now(timezone.utc)
    assert text() == "two"
    outage()
    for source in ("memory_cache", "disk_cache"):
        prompt = load_prompt("app", "greet")
        assert (prompt.prompt.content, prompt.load_info.source) == ("two", source)
        assert before <= prompt.load_info.cached_at <= datetime.now(timezone.utc)
        assert (prompt.load_info.fallback_error["status_code"], prompt.load_info.fallback_error["attempts"]) == (503, 4)
        restart()
    assert caplog.text.count("Using the copy of the prompt 'greet'") == 2
    braintrust_local.clear_faults()
    assert load_prompt("app", "greet").load_info.source == "api"


@pytest.mark.parametrize(
    "fault", [Delay(120), Drip(1), Reset(), CutBody(), Status(429, {"Retry-After": "30"}), Status(522)]
)
def test_a_copy_bounds_the_wait(braintrust_local, shelf, monkeypatch, fault):
    shelf.put("one")
    text()
    monkeypatch.setattr(loader, "WAIT_WITH_A_COPY", 0.2)
    braintrust_local.fault("getPrompt", fault, times=None)
    started = time.monotonic()
    assert load_prompt("app", "greet").load_info.source == "memory_cache"
    assert time.monotonic() - started < 10


def test_a_new_process_has_the_copy_while_login_hangs(braintrust_local, shelf):
    shelf.put("one")
    assert in_another_process() == "one api"
    braintrust_local.fault("login", Delay(120), times=None)
    started = time.monotonic()
    assert in_another_process() == "one disk_cache"
    assert time.monotonic() - started < 18  # One attempt without a copy would take 20 s.


def test_a_miss_keeps_the_servers_error_as_cause(shelf, outage):
    outage()
    with pytest.raises(ValueError, match=NO_COPY) as raised:
        text()
    assert raised.value.__cause__.status_code == 503
    assert "not found" not in str(raised.value)


def test_other_selectors_never_replace_the_latest(braintrust_local, shelf, outage, restart):
    old, _ = shelf.put("staging text"), shelf.put("production text")
    braintrust_local.assign_environment("prompt", old["id"], "staging", old["_xact_id"])
    for selector in ({}, {"id": old["id"]}):
        text(**selector), text(**selector, environment="staging"), text(**selector, version=old["_xact_id"])
    outage()
    assert text() == text(id=old["id"]) == "production text"
    restart()
    assert text() == text(id=old["id"]) == "production text"


@pytest.mark.parametrize("pin", ["version", "environment"])
def test_pinned_loads_fall_back_only_when_asked(braintrust_local, shelf, outage, restart, pin):
    old, _ = shelf.put("old"), shelf.put("new")
    braintrust_local.assign_environment("prompt", old["id"], "staging", old["_xact_id"])
    selector = {pin: old["_xact_id"] if pin == "version" else "staging"}
    text(**selector)
    restart()
    outage()
    assert text(**selector, fallback_to_cache=True) == "old"
    with pytest.raises(BraintrustRetryExhaustedError, match="503"):
        text(**selector)


def test_the_fallback_can_be_refused(shelf, outage):
    shelf.put("one")
    text()
    outage()
    with pytest.raises(BraintrustRetryExhaustedError):
        text(fallback_to_cache=False)


def test_a_pinned_version_is_asked_for_once_and_cannot_be_changed_by_a_caller(braintrust_local, shelf):
    version = shelf.put("one")["_xact_id"]
    for source in ("api", "memory_cache", "memory_cache"):
        prompt = load_prompt("app", "greet", version)
        assert (prompt.load_info.source, prompt.load_info.fallback_error) == (source, None)
        assert prompt.options.pop("model") == "m"
    assert len(braintrust_local.requests("getPrompt")) == 1


def test_keys_do_not_share_copies(braintrust_local, shelf, outage, restart):
    other, unused = braintrust_local.add_api_key(org_name="other"), braintrust_local.add_api_key()
    shelf.put("ours")
    with Shelf(braintrust_local, other) as theirs:
        theirs.put("theirs")
    text(), text(api_key=other)
    outage()
    restart()
    assert (text(), text(api_key=other)) == ("ours", "theirs")
    with pytest.raises(ValueError, match=NO_COPY):
        text(api_key=unused)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_revoked_key_loses_every_copy(braintrust_local, shelf, outage, restart, restarts):
    version = shelf.put("one")["_xact_id"]
    shelf.put("two", slug="other")
    shelf.put_parameters({}, {})
    text(), text(slug="other"), text(version=version), load_parameters("app", "settings")
    braintrust_local.revoke_api_key(braintrust_local.api_key)
    with pytest.raises(BraintrustHTTPError, match="401"):
        text()
    assert not [path for path in files() if path.suffix == ".json"]
    outage()
    if restarts:
        restart()
    for selector in ({}, {"slug": "other"}, {"version": version, "fallback_to_cache": True}):
        with pytest.raises(ValueError, match=NO_COPY):
            text(**selector)
    with pytest.raises(ValueError, match=NO_COPY):
        load_parameters("app", "settings")


def test_a_key_refused_at_another_process_login_loses_its_copies_here(braintrust_local, shelf, outage):
    shelf.put("one")
    text()
    braintrust_local.revoke_api_key(braintrust_local.api_key)
    assert "401" in in_another_process()
    outage()
    with pytest.raises(ValueError, match=NO_COPY):
        text()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("noticed_by", range(3))
def test_a_deleted_prompt_is_gone_under_every_name(braintrust_local, shelf, outage, restart, noticed_by, restarts):
    stored = shelf.put("one")
    shelf.put("kept", slug="other")
    braintrust_local.assign_environment("prompt", stored["id"], "staging", stored["_xact_id"])
    selectors = [{}, {"id": stored["id"]}, {"environment": "staging"}, {"version": stored["_xact_id"]}]
    for selector in (*selectors, {"slug": "other"}):
        text(**selector)
    shelf.api.prompts.delete_prompt_id(stored["id"])
    with pytest.raises((ValueError, BraintrustHTTPError), match=r"not found|400"):
        text(**selectors[noticed_by])
    outage()
    if restarts:
        restart()
    assert text(slug="other") == "kept"
    for selector in selectors:
        with pytest.raises(ValueError, match=NO_COPY):
            text(**selector, fallback_to_cache=True)


def test_a_deletion_that_another_process_saw_holds_here(shelf, outage):
    stored = shelf.put("one")
    text()
    shelf.api.prompts.delete_prompt_id(stored["id"])
    assert "not found" in in_another_process()
    outage()
    with pytest.raises(ValueError, match=NO_COPY):
        text()


def test_an_answer_in_flight_does_not_bring_a_deleted_prompt_back(braintrust_local, shelf, outage):
    stored = shelf.put("one")
    asked, deleted = threading.Event(), threading.Event()

    def late_answer(request):
        asked.set()
        deleted.wait(30)
        return Status(200, body=stored)

    shelf.api.prompts.delete_prompt_id(stored["id"])
    braintrust_local.fault("getPromptId", late_answer)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(text, id=stored["id"])
        assert asked.wait(30)
        with pytest.raises(BraintrustHTTPError):
            text(id=stored["id"])
        deleted.set()
        assert slow.result() == "one"
    outage()
    with pytest.raises(ValueError, match=NO_COPY):
        text(id=stored["id"])


def test_a_forbidden_prompt_is_withdrawn_until_access_returns(braintrust_local, shelf):
    shelf.put("one")
    text()
    braintrust_local.fault("getPrompt", Status(403), Status(522), None, Status(522))
    with pytest.raises(BraintrustHTTPError, match="403"):
        text()
    with pytest.raises(ValueError, match=NO_COPY):
        text()
    time.sleep(0.02)  # The clock on Windows ticks every 16 ms.
    assert [load_prompt("app", "greet").load_info.source for _ in range(2)] == ["api", "memory_cache"]


def test_a_wrong_environment_costs_no_copy(shelf, outage):
    shelf.put("one")
    text()
    with pytest.raises(ValueError, match="not found"):
        text(environment="typo")
    outage()
    assert text() == "one"


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:40],
        lambda data: b"\xff\x00",
        lambda data: b"[]",
        lambda data: b'{"format":1,"record":{}}',
        lambda data: data.replace(b'"format":1', b'"format":2'),
    ],
)
def test_a_corrupt_entry_is_a_miss_and_is_repaired(braintrust_local, shelf, outage, restart, damage):
    shelf.put("one")
    text()
    [path] = files()
    good = path.read_bytes()
    path.write_bytes(damage(good))
    restart()
    outage()
    with pytest.raises(ValueError, match=NO_COPY) as raised:
        text()
    assert raised.value.__cause__.status_code == 503
    braintrust_local.clear_faults()
    text()
    assert path.read_bytes() == good


@pytest.mark.parametrize("slug", ["a/b", "../../escape", "..", "a&slug=b#c", "é" * 300], ids=range(5))
def test_any_slug_stays_in_the_folder(shelf, outage, restart, slug):
    shelf.put("one", slug=slug)
    text(slug=slug)
    assert [path.parent for path in files()] == [Path.home() / ".braintrust" / "prompt_cache" / "v1"]
    restart()
    outage()
    assert text(slug=slug) == "one"


@pytest.mark.skipif(os.name == "nt", reason="file modes are POSIX")
def test_entries_are_private_hold_no_key_and_are_not_rewritten_unchanged(braintrust_local, shelf, restart):
    shelf.put("one")
    text()
    [path] = files()
    first = path.stat()
    assert (stat.S_IMODE(first.st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
    assert braintrust_local.api_key not in f"{path}{path.read_text()}"
    restart()
    text()
    assert path.stat().st_ino == first.st_ino
    assert path.stat().st_mtime_ns > first.st_mtime_ns


def test_an_unwritable_folder_costs_only_the_disk_copy(shelf, outage, monkeypatch, tmp_path, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BRAINTRUST_PROMPT_CACHE_DIR", str(tmp_path / "file"))
    shelf.put("one")
    assert text() == text() == "one"
    assert caplog.text.count("Cannot write the cache") == 1
    outage()
    assert text() == "one"


def test_both_levels_keep_the_most_recent(shelf, outage, monkeypatch):
    monkeypatch.setenv("BRAINTRUST_PROMPT_CACHE_MEMORY_MAX_SIZE", "1")
    monkeypatch.setenv("BRAINTRUST_PROMPT_CACHE_DISK_MAX_SIZE", "2")
    foreign = Path.home() / ".braintrust" / "prompt_cache" / "v1" / "notes.json"
    foreign.parent.mkdir(parents=True)
    foreign.touch()
    for slug in "abc":
        shelf.put(slug, slug=slug)
        text(slug=slug)
    assert (len(files()), foreign.exists()) == (3, True)
    outage()
    assert [load_prompt("app", slug).load_info.source for slug in "cb"] == ["memory_cache", "disk_cache"]
    with pytest.raises(ValueError, match=NO_COPY):
        text(slug="a")


def test_concurrent_writers_never_leave_half_an_entry(shelf, outage):
    shelf.put("0" * 50_000)
    text()
    [path] = files()
    loop = "import braintrust\nwhile braintrust.load_prompt('app', 'greet').prompt.content != 'last': print(flush=True)"
    writers = [subprocess.Popen([sys.executable, "-c", loop], stdout=subprocess.PIPE) for _ in range(3)]
    try:
        for writer in writers:
            writer.stdout.readline()
        for number in range(30):
            shelf.put(str(number % 10) * 50_000)
            for _ in range(20):
                assert len(json.loads(path.read_bytes())["record"]["prompt_data"]["prompt"]["content"]) == 50_000
    finally:
        shelf.put("last")
        for writer in writers:
            writer.communicate(timeout=60)
    assert [writer.returncode for writer in writers] == [0, 0, 0]
    assert files() == [path]
    outage()
    assert text() == "last"  # The disk knows something later than this process's memory.


def test_a_ttl_serves_from_memory_and_refreshes_once_in_the_background(braintrust_local, shelf):
    shelf.put("one")
    text(cache_ttl=600)
    shelf.put("two")
    assert text(cache_ttl=600) == "one"
    assert len(braintrust_local.requests("getPrompt")) == 1
    braintrust_local.fault("getPrompt", Delay(120))
    time.sleep(0.02)
    assert [text(cache_ttl=0.001) for _ in range(20)] == ["one"] * 20
    wait_until(lambda: len(braintrust_local.requests("getPrompt")) == 2)
    braintrust_local.clear_faults()
    wait_until(refreshes_ended)
    assert text(cache_ttl=600) == "two"
    assert len(braintrust_local.requests("getPrompt")) == 2


def expire_and_refresh(**selector):
    time.sleep(0.02)
    text(**selector, cache_ttl=0.001)
    wait_until(refreshes_ended)


def test_a_failed_refresh_shows_in_later_loads(braintrust_local, shelf, outage):
    stored = shelf.put("one")
    braintrust_local.assign_environment("prompt", stored["id"], "staging", stored["_xact_id"])
    text(), text(environment="staging")
    outage()
    expire_and_refresh(), expire_and_refresh(environment="staging")
    assert load_prompt("app", "greet", cache_ttl=600).load_info.fallback_error["status_code"] == 503
    with pytest.raises(BraintrustRetryExhaustedError):
        text(environment="staging", cache_ttl=600)


def test_a_refresh_notices_a_deletion(shelf):
    stored = shelf.put("one")
    text()
    shelf.api.prompts.delete_prompt_id(stored["id"])
    expire_and_refresh()
    with pytest.raises(ValueError, match="not found"):
        text(cache_ttl=600)


@pytest.mark.parametrize("fault", [Status(200, body="<html>Sign in</html>"), Status(522)])
def test_a_gateway_s_own_answer_is_an_outage(braintrust_local, shelf, fault):
    shelf.put("one")
    assert text() == "one"
    braintrust_local.fault("getPrompt", fault)
    assert load_prompt("app", "greet").load_info.source == "memory_cache"
    assert len(braintrust_local.requests("getPrompt")) == 2
