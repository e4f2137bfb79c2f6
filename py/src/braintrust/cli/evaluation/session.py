"""One `braintrust eval` command: import the files, run their evals together, report, and give the exit status."""

import asyncio
import json
import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from braintrust.api.errors import BraintrustAPIError
from braintrust.cli import INTERRUPTED, CommandError
from braintrust.cli.common import import_file
from braintrust.evals.calls import call_named
from braintrust.evals.definition import Evaluator
from braintrust.evals.registry import Collected, collecting
from braintrust.evals.reporters import ReporterDef, describe, print_report, print_tracebacks
from braintrust.evals.threads import run_blocking

from .discovery import eval_files, line_of_eval_call
from .history import History
from .job import Job
from .namesakes import Namesakes

_COMMAND = "braintrust eval"
_USERS_ERRORS = (Exception, SystemExit, asyncio.CancelledError)


class Session:
    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._has_failed = False
        self._namesakes = Namesakes()
        # Read now, because an eval file may change it.
        self._folder = Path.cwd().resolve()

    def run(self) -> int:
        collected = self._collect()
        if self._has_failed and (self._args.terminate_on_failure or not collected):
            return 1
        if self._args.list:
            for evaluator in collected:
                print(json.dumps({"eval_name": evaluator.eval_name}) if self._args.jsonl else evaluator.eval_name)
            return int(self._has_failed)
        jobs = list(self._jobs(collected))
        stop = self._execute(jobs)
        is_interrupted = isinstance(stop, KeyboardInterrupt)
        stopped_by = "interrupted" if is_interrupted else describe(stop) if stop else None
        for job in jobs:
            job.judge(stopped_by)
        self._check_thresholds_apply(jobs)
        run_blocking(self._report(jobs))
        if is_interrupted:
            return INTERRUPTED
        for job in jobs:
            self._record(job)
        return int(self._has_failed or stop is not None or any(job.failures for job in jobs))

    def _fail(self, name: str, reason: str) -> None:
        """Report a failure that is not in any one eval's results."""
        self._has_failed = True
        print_report(name, None, [reason], self._args.jsonl)

    def _users_output(self) -> AbstractContextManager[Any]:
        return _stdout_to_stderr() if self._args.jsonl else nullcontext()

    def _collect(self) -> Collected:
        files: dict[str, str] = {}
        for path in self._args.files or ["."]:
            try:
                found = list(eval_files(path))
            except OSError as error:
                self._fail(path, f"cannot be searched for evals: {error}")
                continue
            if not found:
                self._fail(path, f"no evals found: there is no eval_*.py in {os.path.abspath(path)}")
            files.update({os.path.realpath(file): file for file in found})
        with collecting() as collected:
            imported = {}
            for real_path, file in files.items():
                if self._import(file, real_path):
                    imported[real_path] = file
                elif self._args.terminate_on_failure:
                    break
        involved = set(map(os.path.realpath, collected.files_involved))
        for real_path, file in imported.items():
            if real_path not in involved and (line := line_of_eval_call(real_path)):
                hint = 'It must run on import: not under `if __name__ == "__main__"`, and EvalAsync must be awaited'
                self._fail(file, f"no evals found: the call at line {line} did not declare one. {hint}")
            for reason in self._namesakes.wrong_imports(real_path):
                self._fail(file, reason)
        if not collected and not self._has_failed:
            self._fail(_COMMAND, f"no evals found in {', '.join(files.values())}")
        return collected

    def _import(self, file: str, real_path: str) -> bool:
        self._namesakes.make_way_for(real_path)
        try:
            with self._users_output():
                import_file(real_path, shown_as=file)
        except CommandError as error:
            if self._args.verbose:
                traceback.print_exception(error.__cause__ or error)
            self._fail(file, str(error))
            return False
        return True

    def _jobs(self, collected: Collected) -> Iterator[Job]:
        args = self._args
        for evaluator in collected:
            try:
                reporter = _reporter_of(evaluator, collected.reporters)
            except ValueError as error:
                self._fail(evaluator.eval_name, str(error))
                continue
            evaluator.no_send_logs |= args.no_send_logs
            siblings = [other for other in collected if _project_of(other) == _project_of(evaluator)]
            # A run over some of the cases is no baseline for a run over all of them.
            filters = sorted(f" --filter {path}={pattern.pattern}" for path, pattern in args.filter)
            key = _key_of(evaluator, siblings, collected, self._folder) + "".join(filters)
            yield Job(evaluator, History(evaluator, key, len(siblings) == 1 and not filters), reporter, args)

    def _execute(self, jobs: list[Job]) -> BaseException | None:
        """Run the evals at the same time. Returns what stopped them early, if anything did."""

        async def execute_all() -> None:
            await asyncio.gather(*(job.execute() for job in jobs))

        try:
            with self._users_output():
                run_blocking(execute_all())
        except (KeyboardInterrupt, SystemExit, asyncio.CancelledError) as stop:
            return stop
        return None

    def _check_thresholds_apply(self, jobs: list[Job]) -> None:
        """A threshold on a score that no eval has fails every eval that finished."""
        known = sorted({name for job in jobs for name in job.means})
        if all(job.result for job in jobs):
            for name in dict(self._args.fail_under):
                if name not in known:
                    for job in jobs:
                        job.failures.append(f"--fail-under: no eval has a score called '{name}'. There are: {known}")

    async def _report(self, jobs: list[Job]) -> None:
        args = self._args
        reports: dict[ReporterDef, list[Any]] = {}
        options = {"verbose": args.verbose, "jsonl": args.jsonl}
        for job in jobs:
            summary = job.result.summary if job.result and not job.reporter else None
            if job.result and job.reporter:
                try:
                    report = await call_named(
                        job.reporter.report_eval, evaluator=job.evaluator, result=job.result, **options
                    )
                    reports.setdefault(job.reporter, []).append(report)
                except _USERS_ERRORS as error:
                    job.failures.append(self._reporter_crash(job.reporter, error))
            else:
                print_tracebacks(job.finished_cases, args.verbose)
            if summary and len(jobs) > 1 and not args.jsonl:
                print(f"\n{job.evaluator.eval_name}", end="")  # A summary does not say whose it is.
            print_report(job.evaluator.eval_name, summary, job.failures, args.jsonl)
        for reporter, results in reports.items():
            try:
                verdict = await call_named(reporter.report_run, results=results, **options)
                if verdict:
                    continue
                reason = f"reporter '{reporter.name}' failed the run: report_run returned {verdict!r:.200}"
            except _USERS_ERRORS as error:
                reason = self._reporter_crash(reporter, error)
            self._fail(_COMMAND, reason)
            for job in jobs:
                if job.reporter is reporter:
                    job.failures.append(reason)

    def _reporter_crash(self, reporter: ReporterDef, error: BaseException) -> str:
        if self._args.verbose:
            traceback.print_exception(error)
        return f"reporter '{reporter.name}' crashed: {describe(error)}"

    def _record(self, job: Job) -> None:
        experiment = job.run.target.experiment if job.run else None
        # A new experiment starts out as not passed. One that is updated may still say that it has.
        if experiment is None or (job.failures and not job.evaluator.update):
            return
        try:
            job.history.record(experiment, passed=not job.failures)
        except BraintrustAPIError as error:
            message = f"the outcome could not be saved for later runs to compare with: {error}"
            if self._args.fail_on_regression:
                self._fail(job.evaluator.eval_name, message)
            else:
                print(f"Warning: {job.evaluator.eval_name}: {message}", file=sys.stderr)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """The descriptor too, which is what subprocesses and C libraries write to."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _reporter_of(evaluator: Evaluator, reporters: dict[str, ReporterDef]) -> ReporterDef | None:
    chosen = evaluator.reporter
    if isinstance(chosen, str):
        if chosen not in reporters:
            raise ValueError(f"there is no reporter called '{chosen}'. There are: {list(reporters)}")
        return reporters[chosen]
    if chosen is None and len(reporters) > 1:
        raise ValueError(f"there are several reporters, {list(reporters)}: choose one with reporter=")
    return chosen or next(iter(reporters.values()), None)


def _project_of(evaluator: Evaluator) -> str:
    return evaluator.project_id or evaluator.name


def _key_of(evaluator: Evaluator, siblings: list[Evaluator], collected: Collected, folder: Path) -> str:
    """What tells an eval from the others of its project in every run: its file, then its name or place there."""
    file = collected.files[evaluator]
    key = Path(file or "").resolve()
    if key.is_relative_to(folder):
        key = key.relative_to(folder)
    in_file = [other for other in siblings if collected.files[other] == file]
    if len(in_file) == 1:
        return key.as_posix()
    names = [other.experiment_name for other in in_file]
    is_named = evaluator.experiment_name and names.count(evaluator.experiment_name) == 1
    place = f"{in_file.index(evaluator) + 1} of {len(in_file)}"
    return f"{key.as_posix()}: {evaluator.experiment_name if is_named else place}"
