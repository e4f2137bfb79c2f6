"""`database_v1` holds a file that release 0.1.0 wrote, and what that release read from it. Never write it anew."""

import gzip
import json
from pathlib import Path

import pytest

from braintrust.testing import LocalBraintrust

SAMPLE = Path(__file__).parent / "database_v1"
CONTENTS = json.loads((SAMPLE / "contents.json").read_text())


@pytest.fixture
def local(tmp_path):
    (tmp_path / "local.db").write_bytes(gzip.decompress((SAMPLE / "local.db.gz").read_bytes()))
    with LocalBraintrust(db=tmp_path / "local.db") as backend:
        yield backend


def test_format_1_opens_whole(local, http):
    assert local.rows() == CONTENTS["rows"]
    assert {kind: local.objects(kind) for kind in CONTENTS["objects"]} == CONTENTS["objects"]
    assert local.attachment(CONTENTS["objects"]["attachment"][0]["key"]).data == b"bytes"
    dataset = CONTENTS["objects"]["dataset"][0]["id"]
    old = http.ok("GET", f"/v1/dataset/{dataset}/fetch", version=CONTENTS["first_version"])["events"]
    assert {row["id"]: row["expected"] for row in old} == {"kept": 1, "gone": None}


def test_format_1_takes_writes_and_shows_on_the_pages(local, http):
    http.log(
        {"id": "root", "output": "later", "_is_merge": True}, project_id=local.objects("project")[0]["id"], log_id="g"
    )
    trace = http.get("/app/local/p/shop/logs?id=root").text
    assert all(text in trace for text in ("later", "Good", "a.txt"))
    assert "Compared to" in http.get("/app/local/p/shop/experiments/two").text
