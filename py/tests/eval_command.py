"""Helpers for the tests that run `braintrust eval` through the `command` fixture."""

import json
from pathlib import Path
from typing import NamedTuple

HEAD = """\
import os, sys
from braintrust import *
def acc(output): return output
def declare(values=(1, 0), name="p", task=lambda input: input, scores=(acc,), **options):
    data = values if callable(values) else [{"input": n, "metadata": {"v": v}} for n, v in enumerate(values)]
    Eval(name, data, lambda input, hooks: task(hooks.metadata["v"]), scores, **options)
"""


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]


def write(body, name="eval_a.py"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(HEAD + body, encoding="utf-8")


def gated(command, body, *flags):
    return command("--fail-on-regression", *flags, body=body)
