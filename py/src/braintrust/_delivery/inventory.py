"""Looks over the whole outbox, and changes it on a person's request."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from braintrust._runtime.files import make_private_folder, remove_quietly
from braintrust._session.destinations import label

from . import batch_file, outbox

State = Literal["waiting", "sending", "rejected"]


@dataclass
class Entry:
    """The batches in one state for one destination. Those that are `sending` belong to a running process."""

    id: str
    scope: str
    state: State
    destination: dict[str, Any]
    rows: int = 0
    bytes: int = 0
    reason: str | None = None
    paths: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        to = self.destination
        if not to:
            return "attachments" if self.rows else "damaged files"
        name = to.get("fields", {}).get("name") or to.get("id")
        return label(to["kind"], name, to.get("project_name") or to.get("project_id"))


def scopes() -> list[str]:
    root = outbox.root_folder()
    return [path for path in outbox.entries(root) if os.path.isdir(path)] if root else []


def about(scope: str) -> dict[str, Any]:
    """The scope's `app_url`, `org_name` and `api_url`."""
    with contextlib.suppress(OSError, ValueError), open(os.path.join(scope, "scope.json"), "rb") as file:
        return dict(json.load(file))
    return {}


@contextlib.contextmanager
def entries(scope: str) -> Iterator[list[Entry]]:
    """No process takes over waiting batches until the block ends."""
    with outbox.exclusively(scope):
        folders: list[tuple[str, State]] = [(os.path.join(scope, outbox.REJECTED), "rejected")]
        folders += [
            (path, "waiting" if outbox.is_orphan(path) else "sending") for path in outbox.process_folders(scope)
        ]
        found: dict[tuple[str, State], Entry] = {}
        for folder, state in folders:
            for path in outbox.entries(folder):
                # A running process removes its files as they are delivered.
                with contextlib.suppress(FileNotFoundError):
                    if path.endswith(outbox.BATCH):
                        _count(found, scope, state, path)
        yield list(found.values())


def _count(found: dict[tuple[str, State], Entry], scope: str, state: State, path: str) -> None:
    size = os.path.getsize(path)
    header = batch_file.read_header(path) or {"rows": 0, "reason": "The file's header is torn"}
    destination = header.get("destination") or {}
    id = destination.get("token", os.path.basename(scope))[:8]
    entry = found.setdefault((id, state), Entry(id, scope, state, destination))
    entry.rows += header["rows"]
    entry.bytes += size
    entry.reason = header.get("reason") or entry.reason
    entry.paths.append(path)


def delete(entry: Entry) -> None:
    for path in entry.paths:
        remove_quietly(path)
        remove_quietly(path + outbox.TARGET)


def release(entry: Entry, is_named: bool, experiment_id: str | None) -> None:
    """Make rejected batches wait again.

    If a person named the entry, those of an experiment in doubt go to `experiment_id`, or to a new one.
    """
    folder = os.path.join(entry.scope, outbox.PROCESS + "released")
    make_private_folder(folder)
    destination = entry.destination
    if is_named and destination.get("kind") == "experiment" and "id" not in destination:
        outbox.overrule_registration(entry.scope, destination["token"], experiment_id)
    for path in entry.paths:
        shutil.move(path, folder)
