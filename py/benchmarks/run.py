"""Times this SDK and the official one on the same programs, and compares the medians with the goals."""

import argparse
import ast
import contextlib
import fnmatch
import http.client
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cases import CASES, Case, Figure

HERE = Path(__file__).resolve().parent
HEADER = ("Case", "Work", "Official", "This SDK", "Ratio", "Goal", "Result")


class BenchmarkError(Exception):
    """A program failed or did not do all of its work, so its time means nothing."""


@contextlib.contextmanager
def canned_server() -> Iterator[str]:
    with subprocess.Popen([sys.executable, HERE / "server.py"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def ask(url: str, action: str, **body: object) -> dict:
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", f"/bench/{action}", json.dumps(body))
        return json.load(connection.getresponse())


def python_for(case: Case, side: str, usual: str) -> str:
    if not case.needs_providers:
        return usual
    python = HERE.parent / {"official": ".venv-official-matrix", "ours": ".venv-matrix"}[side] / "bin/python"
    if not python.exists():
        raise BenchmarkError(f"{case.name} needs {python}; `make bench` creates it")
    return str(python)


def run_once(case: Case, python: str, url: str, script: str = "programs.py") -> tuple[dict[str, float], str]:
    """The figures and the stderr of one fresh process, which inherits no settings but PATH."""
    counts = case.counts(case.n)
    started = ask(
        url, "start", n=case.n, shape=case.shape, latency=case.latency, paged="served" in counts, tls=case.tls
    )
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": os.environ["PATH"], "HOME": home, "BRAINTRUST_API_KEY": "bench", "BRAINTRUST_APP_URL": url}
        if case.tls:
            roots = Path(home, "roots.pem")
            roots.write_text(started["roots"])
            env |= {"BRAINTRUST_APP_URL": started["url"], "REQUESTS_CA_BUNDLE": str(roots)}
        command = [python, HERE / script, case.program, str(case.n), case.shape or ""]
        process = subprocess.run(command, cwd=home, env=env, capture_output=True, text=True, timeout=900)
    tally = ask(url, "tally")
    faults = [f"the server got an {name}" for name in tally if name.startswith("unknown")]
    if process.returncode:
        faults.append(f"the exit status is {process.returncode}")
    else:
        figures = ast.literal_eval(process.stdout.splitlines()[-1])
        tally["right results"] = figures.pop("done")
        for name, wanted in {"right results": case.n, **counts}.items():
            if tally.get(name, 0) != wanted:
                faults.append(f"{name}: {tally.get(name, 0)} instead of {wanted}")
    if faults:
        raise BenchmarkError(f"{case.name} failed on {python}: {'; '.join(faults)}\n{process.stderr[-3000:]}")
    return figures, process.stderr


def measure(case: Case, pythons: dict[str, str], url: str, repeats: int) -> Iterator[tuple[str, ...]]:
    """A line of the report for each of the case's figures."""
    runs: dict[str, list] = {side: [] for side in pythons if side == "ours" or not case.ours_only}
    for repeat in range(1 if case.once else repeats):
        for side in sorted(runs, reverse=repeat % 2 == 1):
            runs[side].append(run_once(case, python_for(case, side, pythons[side]), url)[0])
    for figure in case.figures if runs else ():
        units = case.n * figure.times if figure.per and figure.times else 1
        medians = {side: statistics.median(run[figure.name] for run in runs[side]) / units for side in runs}
        yield (case.name, figure.label, *compare(figure, medians.get("official"), medians.get("ours")))


def compare(figure: Figure, official: float | None, ours: float | None) -> tuple[str, ...]:
    amounts = ["-" if value is None else amount(figure, value) for value in (official, ours)]
    if official is None or ours is None:
        return (*amounts, "-", "-", "-")
    if ours <= 0:
        return (*amounts, "-", f"{figure.goal:g}x", "too noisy")  # It is a difference of two times.
    ratio = official / ours
    result = "met" if ratio >= figure.goal else "MISSED" if ratio >= 1 else "MISSED, slower"
    # Rounded down, so that a miss never shows as its goal.
    return (*amounts, f"{int(ratio * 10) / 10}x", f"{figure.goal:g}x", result)


def amount(figure: Figure, value: float) -> str:
    if figure.name == "memory":
        return f"{value / 1e6:.0f} MB"
    number, unit = (value * 1e6, "us") if figure.per and value < 0.01 else (value * 1e3, "ms")
    return f"{number:,.{0 if number >= 100 else 1}f} {unit}" + (f"/{figure.per}" if figure.per else "")


def describe(pythons: dict[str, str]) -> str:
    """The hardware and versions. It also compiles each SDK, so that no run pays for that."""
    parts = []
    for python in pythons.values():
        code = (
            "import braintrust, compileall, importlib.metadata as m, platform as p;"
            "compileall.compile_dir(braintrust.__path__[0], quiet=2);"
            "print(m.version('braintrust'), 'on', p.python_implementation(), p.python_version())"
        )
        parts.append(f"braintrust {subprocess.check_output([python, '-c', code], text=True).strip()}")
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    processor = models[0].partition(": ")[2] if models else platform.processor()
    return f"{processor}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}; {'; '.join(parts)}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"cases: {' '.join(case.name for case in CASES)}")
    parser.add_argument("cases", nargs="*", default=["*"], help="names or patterns such as 'log*' (default: all)")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each case on each side (default: 3)")
    parser.add_argument("--only", choices=("official", "ours"), help="run one side")
    parser.add_argument("--scale", type=float, default=1, help="multiply the amount of work in each case")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument("--profile", action="store_true", help="print this SDK's CPU profile instead of times")
    official = HERE.parent / ".venv-official/bin/python"
    parser.add_argument("--official", default=official, metavar="PYTHON", help="a Python that has the official SDK")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.scale <= 0:
        parser.error("--repeats and --scale must be above 0")
    for pattern in arguments.cases:
        if not fnmatch.filter((case.name for case in CASES), pattern):
            parser.error(f"no case is named {pattern!r}; --help lists them")
    if not (arguments.only == "ours" or arguments.profile or os.path.exists(arguments.official)):
        parser.error(f"{arguments.official} does not exist; `make bench` creates it")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    cases = [
        replace(case, n=max(1, round(case.n * arguments.scale))) if case.n > 1 else case
        for case in CASES
        if any(fnmatch.fnmatch(case.name, pattern) for pattern in arguments.cases)
    ]
    only = "ours" if arguments.profile else arguments.only
    pythons = {"official": os.path.abspath(arguments.official), "ours": sys.executable}
    pythons = {only: pythons[only]} if only else pythons
    print(describe(pythons), end="\n\n")
    with canned_server() as url:
        if arguments.profile:
            for case in cases:
                print(
                    case.name, run_once(case, python_for(case, "ours", sys.executable), url, "profiled.py")[1], sep="\n"
                )
            return
        layout = "| {} " * len(HEADER) + "|" if arguments.markdown else "{:17}{:51}{:>17}{:>17}{:>9}{:>6}  {}"
        print(layout.format(*HEADER))
        if arguments.markdown:
            print("|---|---|--:|--:|--:|--:|---|")
        results = []
        for case in cases:
            for line in measure(case, pythons, url, arguments.repeats):
                print(layout.format(*line), flush=True)
                results.append(line[-1])
    scaled = "" if arguments.scale == 1 else f" Counts are {arguments.scale:g} times those named."
    goals = len(results) - results.count("-")
    print(f"\n{results.count('met')} of {goals} goals met. Runs for each median: {arguments.repeats}.{scaled}")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
