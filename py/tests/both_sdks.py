"""Runs the programs in compat/programs on the official SDK or on this package, and makes their results comparable."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reference

_PROGRAMS = Path(__file__).parent / "compat" / "programs"
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MEASURED = re.compile(r"(exec_counter|metrics / duration( / (metric|diff|improvements|regressions))?)$")
_VARYING = (
    (_UUID, "<uuid>"),
    (re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)"), "<time>"),
    (re.compile(r"^1000\d{15}$"), "<version>"),
    (re.compile(r"http://127\.0\.0\.1:\d+"), "<url>"),
    # The frames are each SDK's own. The last line names the error.
    (re.compile(r"Traceback \(most recent call last\):\n( .*\n)+"), "<traceback> "),
)


def run(side, program, *arguments, env=None):
    """What the program saw. `side` is "official" or "ours"."""
    python = {"official": reference.official_python, "ours": lambda: sys.executable}[side]()
    with tempfile.TemporaryDirectory() as folder:
        seen = Path(folder, "seen.json")
        seen.write_text("{}")
        command = [python, _PROGRAMS / f"{program}.py", seen, *arguments]
        env = {**os.environ, "HOME": folder, "USERPROFILE": folder, "PYTHONUTF8": "1", **(env or {})}
        done = subprocess.run(command, env=env, cwd=folder, capture_output=True, encoding="utf-8", timeout=150)
        assert done.returncode == 0, f"{side}: {done.stderr}"
        return json.loads(seen.read_bytes())


def snapshot(backend, seen):
    """What a program saw, and each object and row that it left, as values by path. Ids become what they name."""
    names, stored = {}, {}
    for kind in ("project", "dataset", "experiment", "function"):
        for item in backend.objects(kind):
            name = re.sub(r"-[0-9a-f]{8}$", "-<suffix>", item["name"])
            names[item["id"]] = f"{kind} {name}"
            stored[f"{kind} {name}"] = {**item, "name": name}
    rows = backend.rows()
    labels = _labels(rows, names)
    for row in rows:
        label = labels[row["id"]]
        # How many writes made up a row depends on batching. Those of feedback are the program's doing.
        audit = [entry for entry in row.get("audit_data") or () if entry["source"] != "api"]
        stored[label] = {**row, "audit_data": audit, "_pagination_key": None}
        context = row.get("context") or {}
        if "caller_filename" in context and Path(context["caller_filename"]).parent != _PROGRAMS:
            # A line of the standard library, which depends on the version of Python and on who schedules the call.
            stored[label]["context"] = {**context, **{key: "<outside>" for key in context if key.startswith("caller")}}
        # An id that the program chose stays as it is.
        generated = [row["id"]] if _UUID.fullmatch(row["id"]) else []
        names.update(dict.fromkeys(generated, f"<id of {label}>"))
        names.setdefault(row["span_id"], f"<span of {label}>")
        names.setdefault(row["root_span_id"], f"<trace {label.partition(' > ')[0]}>")
    # The backend gives null for a column that is not set.
    stored = {name: {key: value for key, value in item.items() if value is not None} for name, item in stored.items()}
    return {
        name: {path: _steady(path, value, names) for path, value in _leaves(item)}
        for name, item in {"saw": seen, **stored}.items()
    }


def _labels(rows, names):
    """For each row id, where the row is and the chain of spans that leads to it."""
    spans = {row["span_id"]: row for row in rows if (row.get("span_attributes") or {}).get("type") != "log"}
    labels = {}

    def label(row):
        if row["id"] not in labels:
            name = (row.get("span_attributes") or {}).get("name") or ""
            if row.get("span_parents"):
                base = f"{label(spans[row['span_parents'][0]])} > {name}"
            else:
                owner = names[row.get("experiment_id") or row.get("dataset_id") or row["project_id"]]
                told_by = row["id"] if row.get("dataset_id") else row["input"] or (None if name else row["output"])
                text = told_by if isinstance(told_by, str) else json.dumps(told_by, sort_keys=True) if told_by else ""
                base = f"{owner}: {name}({text.splitlines()[0] if text else ''})"
            earlier = sum(re.sub(r" #\d+$", "", other) == base for other in labels.values())
            labels[row["id"]] = f"{base} #{earlier + 1}" if earlier else base
        return labels[row["id"]]

    for row in rows:
        label(row)
    return labels


def _leaves(value, path=""):
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, f"{path} / {key}" if path else key)
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        yield from _leaves(dict(enumerate(value)), path)
    else:
        yield path, value


def _steady(path, value, names):
    if isinstance(value, list):
        return [_steady(path, item, names) for item in value]
    if isinstance(value, str):
        value = names.get(value) or _UUID.sub(lambda match: names.get(match[0], match[0]), value)
        for pattern, replacement in _VARYING:
            value = pattern.sub(replacement, value)
        return value
    if isinstance(value, float) and abs(value - time.time()) < 3600:
        return "<now>"
    return "<number>" if value is not None and _MEASURED.search(path) else value
