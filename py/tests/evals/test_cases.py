"""What an eval does with the cases that it is given."""

import io
import sys
import threading
from dataclasses import dataclass

import pytest

from braintrust import Eval, init_function


def run(data, task, scores=(), **options):
    return Eval("p", data, task, scores, no_send_logs=True, **options)


@dataclass
class Chat:
    messages: list


def test_each_trial_has_its_own_copy_and_shares_what_cannot_be_copied():
    lock = threading.Lock()
    case = {"input": {"chat": Chat([]), "lock": lock}, "expected": [], "metadata": {"seen": []}}

    def task(input, hooks):
        lists = [input["chat"].messages, hooks.expected, hooks.metadata["seen"]]
        for each in lists:
            each.append(1)
        return input["lock"] is lock and list(map(len, lists))

    assert [each.output for each in run([case], task, trial_count=3).results] == [[1, 1, 1]] * 3
    assert case == {"input": {"chat": Chat([]), "lock": lock}, "expected": [], "metadata": {"seen": []}}


def test_unknown_keys_draw_one_warning(capsys):
    run([{"input": 1, "expect": 1}, {"input": 2, "expect": 2, "label": 0}, {"input": 3, "_xact_id": "1", "x": 1}], str)
    [warning] = capsys.readouterr().err.splitlines()
    assert "['expect', 'label'] are ignored" in warning


@pytest.mark.parametrize("no_send_logs", [True, False])
@pytest.mark.parametrize("tags", ["slow", [1], ["a", "a"]])
def test_bad_tags_crash_the_case(braintrust_local, tags, no_send_logs):
    result = Eval("p", [{"input": 1}], lambda _, hooks: setattr(hooks, "tags", tags), [], no_send_logs=no_send_logs)
    assert "tags must be" in str(result.results[0].error)


def test_a_console_that_is_not_utf8(monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", console)
    run([{"input": 1}], str, [lambda: {"name": "正", "score": 1}])
    assert rb"100.00% '\u6b63' score" in console.buffer.getvalue()


@pytest.mark.parametrize(("answer", "score"), [("0.45", 0.45), ({"score": " 1\n"}, 1), ("good", None), ("nan", None)])
def test_a_hosted_scorer_may_answer_in_text(braintrust_local, answer, score):
    braintrust_local.register_function("p", "judge", lambda input: answer)
    [result] = Eval("p", [{"input": 1}], str, [init_function("p", "judge")]).results
    assert (list(result.scores.values()), len(result.scorer_errors)) == (([score], 0) if score else ([], 1))
