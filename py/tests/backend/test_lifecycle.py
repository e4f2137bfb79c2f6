import os
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlsplit

import pytest
import requests

from braintrust.testing import LocalBraintrust


def test_stop_closes_connections_and_start_resumes(connect):
    threads = set(threading.enumerate())
    with LocalBraintrust() as local:
        http = connect(local)
        project = http.create("project", name="p")
        local.stop()
        assert set(threading.enumerate()) <= threads
        with pytest.raises(requests.ConnectionError):
            http.get("/ping")
        local.start()
        assert http.ok("GET", "/v1/project")["objects"] == [project]
    assert local.objects("project") == [project]


def test_a_file_keeps_the_data_but_not_the_keys(tmp_path, connect):
    db = tmp_path / "local.db"
    with LocalBraintrust(db=db, api_key="first-secret-key") as local:
        http = connect(local)
        first = http.log({"input": 1}, project_id=http.create("project", name="p")["id"], log_id="g")
    assert b"first-secret-key" not in db.read_bytes()
    assert os.name == "nt" or db.stat().st_mode & 0o077 == 0
    with LocalBraintrust(db=db) as local:
        assert connect(local, "first-secret-key").get("/ping").status_code == 401
        http = connect(local)
        assert http.log({"input": 2}, project_id=http.create("project", name="p")["id"], log_id="g") > first
    assert [row["input"] for row in local.rows(project="p")] == [1, 2]


@pytest.mark.parametrize(
    ("ours", "change", "cause"),
    [(True, "PRAGMA user_version = 99", "format 99"), (False, "CREATE TABLE mine (a)", "another program")],
)
def test_a_database_of_another_format_is_left_alone(tmp_path, ours, change, cause):
    db = tmp_path / "local.db"
    if ours:
        LocalBraintrust(db=db).stop()
    with closing(sqlite3.connect(db)) as connection:
        connection.execute(change)
    before = db.read_bytes()
    with pytest.raises(ValueError, match=cause):
        LocalBraintrust(db=db)
    assert db.read_bytes() == before


def test_a_taken_port_is_an_error(local):
    with pytest.raises(OSError):
        LocalBraintrust(port=urlsplit(local.url).port).start()


def test_recording_can_be_turned_off(connect):
    with LocalBraintrust(record_requests=False) as local:
        connect(local).ok("GET", "/ping")
        with pytest.raises(RuntimeError, match="record_requests=False"):
            local.requests()


def test_concurrent_writers_lose_nothing(local, connect):
    def write(number):
        http = connect(local)
        http.log({"input": number}, project_id=http.create("project", name="p")["id"], log_id="g")

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(write, range(64)))
    assert sorted(row["input"] for row in local.rows(project="p")) == list(range(64))


@pytest.mark.parametrize(("length", "status"), [(10**12, b"413"), (100, b"400"), (-1, b"400")])
def test_a_huge_or_unfinished_body_does_no_work(local, length, status):
    url = urlsplit(local.url)
    with socket.create_connection((url.hostname, url.port)) as client:
        head = f"POST /v1/project HTTP/1.1\r\nAuthorization: Bearer {local.api_key}\r\nContent-Length: {length}\r\n\r\n"
        client.sendall(head.encode() + b'{"name": "p"}')
        client.shutdown(socket.SHUT_WR)
        assert client.recv(100).split()[1] == status
    assert local.objects("project") == []


FORK = """
import os, socket
from braintrust.testing import LocalBraintrust

with LocalBraintrust() as local:
    waiting, release = os.pipe()
    ready, announce = os.pipe()
    if os.fork() == 0:
        os.close(release)
        os.write(announce, b"x")
        os.read(waiting, 1)
        os._exit(0)
    os.read(ready, 1)
    local.stop()
    local.start()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_does_not_hold_the_port():
    subprocess.run([sys.executable, "-c", FORK], check=True, timeout=60)
