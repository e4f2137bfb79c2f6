"""Threads and processes log under random faults and kills. `make soak` runs it for longer."""

import json
import os
import random
import time
from collections import defaultdict
from pathlib import Path

import pytest

import braintrust
from braintrust.testing.faults import CutBody, Delay, LoseResponse, Reset, Status
from programs import outbox_files, start, until
from row_model import apply

SECONDS = float(os.environ.get("SOAK_SECONDS", 4))
SEED = int(os.environ.get("SOAK_SEED", 1))
FAULTS = [Reset(), LoseResponse(), CutBody(), Delay(0.2), Status(429, {"Retry-After": "0.3"}), Status(500), Status(503)]

# Each write goes in a journal before it is logged, and an empty line goes there when the call has returned.
PROGRAM = """
import json, multiprocessing, random, threading
name, seed, seconds = sys.argv[1], sys.argv[2], float(sys.argv[3])
logger = braintrust.init_logger("soak")
dataset = braintrust.init_dataset("soak", "cases")

def work(owner):
    draw = random.Random(seed + owner)
    journal = open(f"{name}-{owner}.journal", "w", buffering=1)
    end, step = time.time() + seconds, 0
    while time.time() < end:
        step += 1
        row_id = f"{name}-{owner}-{max(0, step // 4 - draw.randrange(60))}"
        in_dataset = int(row_id[-1]) % 2
        fields = {"input": "x" * draw.choice([10, 10, 3000, 30000]), "metadata": {"step": step}}
        kind = draw.choice(["replace", "merge", "merge", "merge", "delete" if in_dataset else "merge"])
        write = {"replace": fields, "merge": {"metadata": {f"k{step}": step}}, "delete": {}}[kind]
        print(json.dumps({"id": row_id, "kind": kind, **write}), file=journal)
        calls = (dataset.insert, dataset.update) if in_dataset else (logger.log, logger.update_span)
        {"replace": calls[0], "merge": calls[1], "delete": dataset.delete}[kind](id=row_id, **write)
        print(file=journal)
        time.sleep(0.01)

def work_in_threads(process):
    threads = [threading.Thread(target=work, args=(f"{process}{n}",)) for n in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]

os.setpgid(0, 0)
logger.log(id=f"{name}-start", input="start")
child = multiprocessing.get_context("fork").Process(target=work_in_threads, args=("child",))
child.start()
work_in_threads("parent")
child.join()
"""


def allowed_states(journal):
    """For each row, what it may be: its state after all writes, with or without one that a kill interrupted."""
    lines = journal.read_text().split("\n")[:-1]
    states = defaultdict(lambda: [None])
    for index in range(0, len(lines), 2):
        write = json.loads(lines[index])
        row_id, kind = write.pop("id"), write.pop("kind")
        after = apply(states[row_id][-1], {**write, "_is_merge": kind == "merge", "_object_delete": kind == "delete"})
        is_safe = index + 1 < len(lines)
        states[row_id] = [after] if is_safe else [*states[row_id], after]
    return states


@pytest.mark.skipif(os.name != "posix", reason="needs fork and process groups")
@pytest.mark.timeout(SECONDS * 3 + 180)
def test_the_rows_end_as_the_model_says(backend):
    draw, fault_draw = random.Random(SEED), random.Random(SEED)
    backend.logs3_payload_max_bytes = 25_000
    backend.fault("*", lambda _: fault_draw.choice(FAULTS) if fault_draw.random() < 0.15 else None, times=None)
    kills = 0
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        survivor, victim = f"s{kills}", f"v{kills}"
        processes = [start(PROGRAM, survivor, SEED, 2), start(PROGRAM, victim, SEED, 600)]
        until(lambda name=victim: list(Path.home().glob(f"{name}-*.journal")))
        time.sleep(draw.uniform(1, 3))
        kills += 1
        os.killpg(processes[1].pid, 9)
        # The victim too: until it is gone, it holds the lock on its part of the outbox.
        stderr, _ = (process.communicate()[1] for process in processes)
        assert processes[0].returncode == 0, stderr
    faults_met = sum(request.status != 200 for request in backend.requests())
    backend.clear_faults()
    result = braintrust.flush()
    assert (result.pending, result.rejected, outbox_files()) == (0, 0, [])

    stored = {
        row["id"]: {name: row[name] for name in ("input", "metadata") if row[name] is not None}
        for row in backend.rows()
        if not row["id"].endswith("start")
    }
    expected = {}
    for journal in Path.home().glob("*.journal"):
        expected.update(allowed_states(journal))
    assert len(expected) > 30 and faults_met > 3
    assert stored.keys() <= expected.keys()
    assert [row_id for row_id, states in expected.items() if stored.get(row_id) not in states] == []
    print(f"\n{len(expected)} rows, {faults_met} failed requests and {kills} kills: all as the model says")
