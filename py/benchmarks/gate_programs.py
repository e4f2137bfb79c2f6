"""The release gate and `--resume`, through the command and against the local backend."""

import os
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout

_EVAL = """import os, random
from braintrust import Eval
def task(input):
    if input.startswith("7 ") and os.environ.get("CRASH"):
        raise TimeoutError
    return input
def exact(output, expected): return output == expected
def judge(output): return random.random()
Eval("bench", [dict(input=f"{{n}} " + "x" * 1000, expected="y") for n in range({count})], task, [exact, judge])
"""


@contextmanager
def _command(count):
    from braintrust.cli import main
    from braintrust.testing import LocalBraintrust

    def run(*flags):
        sys.modules.pop("eval_bench", None)
        with open(os.devnull, "w") as nowhere, redirect_stdout(nowhere), redirect_stderr(nowhere):
            return main(["eval", "eval_bench.py", *flags])

    with open("eval_bench.py", "w") as file:
        file.write(_EVAL.format(count=count))
    with LocalBraintrust(record_requests=False) as backend:
        os.environ.update(backend.env)
        yield run


def gate(n, timed):
    """Times each step that the gate adds to a run. The run itself takes ten times as long, and would drown them."""
    from braintrust.evals.command.comparison import Comparison
    from braintrust.evals.command.tracking import Tracking

    def time_calls(owner, name):
        original = getattr(owner, name)

        def call(*args):
            with timed():
                return original(*args)

        async def awaited(*args):
            with timed():
                return await original(*args)

        setattr(owner, name, awaited if name == "judge" else call)

    with _command(n) as run:
        run()
        steps = {
            Tracking: ("on_open", "place", "_choose_and_download", "choose_baseline"),
            Comparison: ("__init__", "judge", "record"),
        }
        for owner, names in steps.items():
            for name in names:
                time_calls(owner, name)
        # With a tolerance, chance does not fail the run before it has stored its baseline.
        return n * (run("--fail-on-regression", "--tolerance", "0.05") == 0)


def resume(n, timed):
    with _command(n) as run:
        os.environ["CRASH"] = "1"
        crashed = run()
        del os.environ["CRASH"]
        with timed():
            return n * ((crashed, run("--resume")) == (1, 0))
