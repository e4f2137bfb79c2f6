"""One `braintrust eval` command: import the files, run their evals together, report, and give the exit status."""

import asyncio
import json
import os
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from braintrust._rows.ids import new_uuid
from braintrust._runtime.user_files import FileImportError, import_file
from braintrust.evals.calls import call_named
from braintrust.evals.definition import Evaluator, ReporterDef
from braintrust.evals.registry import Collected, collecting
from braintrust.evals.reporters import print_tracebacks
from braintrust.evals.reports.console import print_report
from braintrust.evals.reports.report import Report
from braintrust.evals.results import describe
from braintrust.evals.threads import run_blocking

from .code_version import code_version
from .discovery import eval_files, line_of_eval_call
from .history import History
from .job import Job
from .local_modules import LocalModules
from .options import Options
from .output import ReportFiles, stdout_to_stderr

_COMMAND = "braintrust eval"
_USERS_ERRORS = (Exception, SystemExit, asyncio.CancelledError)


class Session:
    def __init__(self, args: Options) -> None:
        self._args = args
        self._reports: list[Report] = []
        self._modules = LocalModules()
        #: Whether Ctrl-C or SIGTERM stopped the evals.
        self.was_interrupted = False
        # Read now, because an eval file may change it.
        self._folder = Path.cwd().resolve()

    def run(self) -> bool:
        """Whether everything passed."""
        files = ReportFiles(self._args)
        try:
            self._run_evals()
        except BaseException as error:
            self._reports.append(Report(_COMMAND, [describe(error)]))
            raise
        finally:
            files.write(self._reports)
        return not self._has_failed

    def _run_evals(self) -> None:
        collected = self._collect()
        if self._has_failed and (self._args.terminate_on_failure or not collected):
            return
        if self._args.list:
            for evaluator in collected:
                print(json.dumps({"eval_name": evaluator.eval_name}) if self._args.jsonl else evaluator.eval_name)
            return
        jobs = list(self._jobs(collected))
        histories, command_id = [job.history for job in jobs if job.has_experiment], new_uuid()
        for history in histories if len(histories) > 1 else ():
            history.join(histories, command_id)
        stop = self._execute(jobs)
        self.was_interrupted = isinstance(stop, KeyboardInterrupt)
        stopped_by = "interrupted" if self.was_interrupted else describe(stop) if stop else None
        for job in jobs:
            if job.result is None:
                job.explain_unfinished(stopped_by)
        if stopped_by and all(job.result for job in jobs):
            self._fail(_COMMAND, stopped_by)
        self._check_thresholds_apply(jobs)
        if any(job.reporter for job in jobs):
            run_blocking(self._call_reporters(jobs))
        for job in jobs:
            # After an interruption all stay unfinished, so that `--resume` pays for none of them again.
            if not self.was_interrupted:
                job.record()
            self._print(job, has_company=len(jobs) > 1)

    @property
    def _has_failed(self) -> bool:
        return any(report.failures for report in self._reports)

    def _fail(self, name: str, reason: str) -> None:
        """Report a failure that is not in any one eval's results."""
        self._reports.append(report := Report(name, [reason]))
        print_report(report, jsonl=self._args.jsonl)

    def _users_output(self) -> AbstractContextManager[Any]:
        return stdout_to_stderr() if self._args.jsonl else nullcontext()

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
            for reason in self._modules.wrong_imports(real_path):
                self._fail(file, reason)
        if not collected and not self._has_failed:
            self._fail(_COMMAND, f"no evals found in {', '.join(files.values())}")
        return collected

    def _import(self, file: str, real_path: str) -> bool:
        self._modules.make_way_for(real_path)
        try:
            with self._users_output():
                import_file(real_path, shown_as=file)
        except FileImportError as error:
            if self._args.verbose:
                traceback.print_exception(error.__cause__ or error)
            self._fail(file, str(error))
            return False
        return True

    def _jobs(self, collected: Collected) -> Iterator[Job]:
        args = self._args
        code = None if args.no_send_logs else code_version(self._folder, self._outputs())
        for evaluator in collected:
            try:
                reporter = _reporter_of(evaluator, collected.reporters)
            except ValueError as error:
                self._fail(evaluator.eval_name, str(error))
                continue
            evaluator.no_send_logs |= args.no_send_logs
            siblings = [other for other in collected if _project_of(other) == _project_of(evaluator)]
            selection = "".join(sorted(f" --filter {path}={pattern.pattern}" for path, pattern in args.filter))
            key = _key_of(evaluator, siblings, collected, self._folder)
            history = History(evaluator, key, selection, len(siblings) == 1, args.baseline, code)
            yield Job(evaluator, history, reporter, args)

    def _outputs(self) -> list[Path]:
        args = self._args
        stored = [f"{args.db}{suffix}" for suffix in ("", "-wal", "-shm", "-outbox")] if args.db else []
        return [(self._folder / name).resolve() for name in (args.junit, args.markdown, *stored) if name]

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
                    reason = f"--fail-under: no eval has a score called '{name}'. There are: {known}"
                    for job in jobs:
                        job.report.failures.append(reason)

    def _print(self, job: Job, has_company: bool) -> None:
        args, report = self._args, job.report
        self._reports.append(report)
        if job.result and job.reporter:
            print_report(Report(report.name, report.failures), jsonl=args.jsonl)
        else:
            print_tracebacks(job.finished_cases, args.verbose)
            if report.summary and has_company and not args.jsonl:
                print(f"\n{report.name}", end="")  # A summary does not say whose it is.
            print_report(report, jsonl=args.jsonl, verbose=args.verbose)

    async def _call_reporters(self, jobs: list[Job]) -> None:
        reports: dict[ReporterDef, list[Any]] = {}
        options = {"verbose": self._args.verbose, "jsonl": self._args.jsonl}
        for job in jobs:
            if job.result and job.reporter:
                try:
                    report = await call_named(
                        job.reporter.report_eval, evaluator=job.evaluator, result=job.result, **options
                    )
                    reports.setdefault(job.reporter, []).append(report)
                except _USERS_ERRORS as error:
                    job.report.failures.append(self._reporter_crash(job.reporter, error))
        for reporter, results in reports.items():
            try:
                verdict = await call_named(reporter.report_run, results=results, **options)
                if verdict:
                    continue
                reason = f"reporter '{reporter.name}' failed the run: report_run returned {verdict!r:.200}"
            except _USERS_ERRORS as error:
                reason = self._reporter_crash(reporter, error)
            for job in jobs:
                if job.reporter is reporter:
                    job.report.failures.append(reason)

    def _reporter_crash(self, reporter: ReporterDef, error: BaseException) -> str:
        if self._args.verbose:
            traceback.print_exception(error)
        return f"reporter '{reporter.name}' crashed: {describe(error)}"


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
