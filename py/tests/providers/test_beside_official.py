"""For the same calls, our spans hold all that the official SDK's do, but for the differences that are listed here."""

import os
import re
import subprocess
import sys
from pathlib import Path

import reference
from braintrust.testing import LocalBraintrust

#: Patterns of `library: path`, by the reason why our value is another, or absent.
DIFFERENCES = {
    "we log the model that answered": r"(openai|anthropic|litellm): /metadata/model$",
    "headers may hold credentials": r"google: /output/sdk_http_response/",
    "it is a setting of the client, and none of the model": r"litellm: /metadata/max_retries$",
    "the span's origin says that": r"langchain: /metadata/braintrust/",
    "`tokens` is the total": r"langchain: /metrics/total_tokens$",
    "LangChain makes up new ids in each run": r"langchain: /(input|output)/.*\bid$",
    "the official SDK counts the characters of a vector in base64": r"openai: /output/embedding_length$",
}
_VARYING = re.compile(r"/(start|end|duration|time_to_first_token|key|run_id|parent_run_id)$")


def leaves(value, path):
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{path}/{key}")
    elif value is not None:
        yield path, "<varies>" if _VARYING.search(path) else value


def spans(python):
    """Each value of each span, by the call, the span's place in it and the path."""
    tests = Path(__file__).parents[1]
    with LocalBraintrust() as backend:
        offline = dict.fromkeys(("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True")
        env = {**os.environ, **backend.env, **offline, "PYTHONPATH": str(tests)}
        command = [python, tests / "providers" / "replay.py", reference.provider_recordings()]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        rows = sorted(backend.rows(), key=lambda row: row["span_attributes"]["exec_counter"])
    places, found = {}, {}
    for row in rows:
        name, kind = row["span_attributes"]["name"], row["span_attributes"].get("type")
        place = places[row["span_id"]] = (*places.get((row["span_parents"] or [None])[0], ()), name)
        fields = {field: row[field] for field in ("input", "output", "metadata", "metrics")}
        origin = row["context"]["span_origin"]["instrumentation"]
        for path, value in leaves({**fields, "type": kind, "failed": bool(row["error"]), "origin": origin}, ""):
            found[place, path] = value
    return found


def test_the_same_calls_make_the_same_spans():
    official, ours = spans(reference.official_python(".venv-official-matrix")), spans(sys.executable)
    assert {place for place, _ in ours} == {place for place, _ in official}
    assert len({place[0] for place, _ in ours}) == 112

    unexplained, used = {}, set()
    for (place, path), value in official.items():
        if ours.get((place, path)) != value:
            label = f"{place[0].split()[0]}: {path}"
            patterns = {pattern for pattern in DIFFERENCES.values() if re.match(pattern, label)}
            used |= patterns
            if not patterns:
                unexplained[label] = (place, value, ours.get((place, path)))
    assert not unexplained, "\n".join(f"{label}: {values}"[:250] for label, values in unexplained.items())
    assert used == set(DIFFERENCES.values())
