"""A span of either SDK is the parent of a span in the other, against a `braintrust local` process."""

import json
import subprocess
import sys
from contextlib import contextmanager

import pytest

import both_sdks
from braintrust.testing import LocalBraintrust

CONTAINER = ("project_id", "experiment_id", "log_id")


@contextmanager
def served(db):
    command = [sys.executable, "-m", "braintrust", "local", "--port", "0", "--db", db]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield dict(server.stdout.readline().strip().split("=", 1) for _ in range(2))
        finally:
            server.terminate()


@pytest.mark.parametrize("legacy", ["neither", "exporter", "both"])
@pytest.mark.parametrize(("exporter", "receiver"), [("official", "ours"), ("ours", "official")])
def test_a_trace_continues_in_the_other_sdk(exporter, receiver, legacy, tmp_path):
    db = str(tmp_path / "local.db")
    with served(db) as env:
        exports = both_sdks.run(exporter, "exports", env={**env, "BRAINTRUST_LEGACY_IDS": str(legacy != "neither")})
        env["BRAINTRUST_LEGACY_IDS"] = str(legacy == "both")
        both_sdks.run(receiver, "continues", json.dumps(exports), env=env)
    with LocalBraintrust(db=db) as backend:
        rows = {row["id"]: row for row in backend.rows()}

    assert list(exports) == ["new logger", "logger", "experiment"]
    for name, exported in exports.items():
        parent = rows[exported["id"]]
        assert (parent["output"], len(parent["span_id"])) == ("updated", 16 if legacy == "neither" else 36)
        # Legacy ids do not fit a traceparent header.
        assert bool(exported["headers"]) == (legacy == "neither")
        for way in ("export", "headers") if exported["headers"] else ("export",):
            child = rows[f"{name} by {way}"]
            assert (child["span_parents"], child["root_span_id"]) == ([parent["span_id"]], parent["root_span_id"])
            assert [child.get(key) for key in CONTAINER] == [parent.get(key) for key in CONTAINER]
        assert rows[f"{name} by export"]["metadata"] == {"user": "é"}
        root = rows[f"{name} by container"]
        assert not root["span_parents"]
        assert [root.get(key) for key in CONTAINER] == [parent.get(key) for key in CONTAINER]
