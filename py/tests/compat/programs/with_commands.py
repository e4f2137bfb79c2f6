import json
import subprocess
import sys
from pathlib import Path

from observing import see

FILES = {
    "eval_halves.py": """
from braintrust import Eval

data = [{"input": 1, "metadata": {"size": "small"}}, {"input": 2, "metadata": {"size": "large"}}]
Eval("shop", data, lambda input: input / 2, [lambda output: output], experiment_name="halves")
""",
    "reported.py": """
from braintrust import Eval, Reporter

def report_eval(evaluator, result, verbose, jsonl):
    print(evaluator.project_name, evaluator.experiment_name, len(result.results), verbose, jsonl)
    return result.results[0].output

Reporter("strict", report_eval, lambda results, verbose, jsonl: results == ["good"])
Eval("shop", [{"input": "bad"}], lambda input: input, [], experiment_name="reported")
""",
    "crashed_task.py": "from braintrust import Eval\nEval('shop', [{'input': 0}], lambda input: 1 / input, [])",
    "crashed_scorer.py": "from braintrust import Eval\nEval('shop', [{'input': 0}], abs, [lambda output: 1 / output])",
    "broken.py": "import missing_module",
    "published.py": """
import braintrust

braintrust.projects.create("shop").prompts.create(name="Reply", description="Short", model="m", prompt="Hi {{name}}")
""",
}
for name, code in FILES.items():
    Path(name).write_text(code)


def command(*arguments):
    program = Path(sys.executable).with_name("braintrust")
    return subprocess.run([program, *arguments], capture_output=True, text=True)


see("found in the folder", json.loads(command("eval", "--jsonl", "--filter", "metadata.size=sm").stdout))
see("local", json.loads(command("eval", "eval_halves.py", "--jsonl", "--no-send-logs").stdout))
see("list", command("eval", "--list").stdout)
reported = command("eval", "reported.py", "--no-send-logs")
see("reporter", [reported.returncode, reported.stdout])
for name in ("eval_halves", "crashed_task", "crashed_scorer", "broken"):
    see(f"status of {name}", command("eval", f"{name}.py", "--no-send-logs").returncode)
see("pushes", [command("push", "published.py", *more).returncode for more in ([], [], ["--if-exists", "replace"])])
