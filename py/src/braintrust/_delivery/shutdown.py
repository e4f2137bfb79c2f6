"""Delivers or saves what is left when the process ends: normally, as a `multiprocessing` worker, or by SIGTERM."""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from braintrust._runtime import env, exit_hook

from . import sigterm
from .backlog import count_rows
from .results import FlushResult

if TYPE_CHECKING:
    from .writer import Writer

LONGEST_EXIT = 25.0
EXIT_PATIENCE = 5.0

_writers: "list[Writer]" = []
_hooked_pid = 0


def watch(writer: "Writer") -> None:
    """Called again in each process that logs, since a child has hooks of its own."""
    global _hooked_pid
    if writer not in _writers:
        _writers.append(writer)
    sigterm.install(_save_all)
    multiprocessing = sys.modules.get("multiprocessing")
    if _hooked_pid != os.getpid() and multiprocessing is not None and multiprocessing.parent_process() is not None:
        from multiprocessing.util import Finalize

        # A worker leaves through `os._exit`, which skips `atexit`.
        Finalize(None, exit_hook.run, exitpriority=0)
        _hooked_pid = os.getpid()


def forget(writer: "Writer") -> None:
    if writer in _writers:
        _writers.remove(writer)


def wait_for_all(writers: "Sequence[Writer]", deadline: float, patience: float | None = None) -> list[FlushResult]:
    """All send at once, so the waits overlap."""
    for writer in writers:
        writer.wait_for_late_writes(deadline, patience)
    with contextlib.ExitStack() as stack:
        begin_by = min(deadline, time.monotonic() + (patience or math.inf))
        waits = [(writer, stack.enter_context(writer.waiting(begin_by))) for writer in writers]
        for writer, wait in waits:
            writer.wait_for(wait, bool, deadline, patience)
        return [writer.result(wait, bool) for writer, wait in waits]


def finish_late(writer: "Writer") -> None:
    """For a row that is logged after the exit hook has run, such as by a later hook."""
    can_send = not (sys.is_finalizing() or threading.current_thread().daemon)
    if can_send and not writer.flush(timeout=0).error:
        wait_for_all([writer], time.monotonic() + EXIT_PATIENCE)
    writer.save()


def _finish() -> None:
    writers = [writer for writer in _writers if writer.has_work]
    results: list[FlushResult] = []
    try:
        if not env.flag("DISABLE_ATEXIT_FLUSH"):
            results = wait_for_all(writers, time.monotonic() + LONGEST_EXIT, EXIT_PATIENCE)
    finally:
        for writer in _writers:
            if writer.has_work:
                writer.save()
                _report(writer, dict(zip(writers, results, strict=False)).get(writer))
            if not writer.has_work:
                writer.backlog.release()


def _report(writer: "Writer", result: FlushResult | None) -> None:
    backlog = writer.backlog
    batches = list(backlog.unfinished.values())
    outbox = backlog.outbox()
    lines = []
    if outbox and (rows := sum(batch.rows for batch in batches if not batch.writes)):
        lines.append(
            f"braintrust: {rows} undelivered rows are saved in {outbox.scope}. The next process with this API key "
            "sends them, and so does `braintrust outbox send`."
        )
    if rows := sum(count_rows(batch.writes) for batch in batches):
        lines.append(f"braintrust: {rows} undelivered rows are LOST: they could not be saved ({backlog.disk_error}).")
    if writer.late_writes:
        lines.append(f"braintrust: {writer.late_writes} logged streams had not ended, so their spans have no output.")
    if lines and result and result.error:
        lines.append(f"braintrust: delivery failed: {result.error}")
    # Not through `logging`, whose handlers may be closed by now, or may log back to us.
    with contextlib.suppress(OSError, ValueError, RuntimeError, AttributeError):
        sys.stderr.write("".join(line + "\n" for line in lines))
        sys.stderr.flush()


def _save_all() -> None:
    for writer in _writers:
        if writer.has_work:
            writer.save()


exit_hook.finish = _finish
