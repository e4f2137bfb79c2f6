"""The experiments of a pytest run: one for each project, however many workers pytest-xdist starts."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from braintrust.experiments import Experiment
from braintrust.experiments.opening import init


class Experiments:
    """`shared_file` is where workers note the experiments that they made. SQLite gives it a lock on every system."""

    def __init__(self, name: str | None, api_key: str | None, shared_file: str | None) -> None:
        self.shared_file = shared_file
        self.by_project: dict[str, Experiment] = {}
        self.problems: list[str] = []
        self._name = name
        self._api_key = api_key

    def of(self, project: str) -> Experiment:
        if project not in self.by_project:
            with self._shared() as db:
                self.by_project[project] = self._join_or_create(db, project)
        return self.by_project[project]

    def join_all(self) -> None:
        """Open the experiments that the workers made."""
        with self._shared() as db:
            for project, name in db.execute("SELECT project, name FROM experiments ORDER BY project"):
                self.by_project[project] = self._open(project, name, update=True)

    def flush(self) -> None:
        for project, experiment in list(self.by_project.items()):
            try:
                experiment.flush()
            except Exception as error:
                self.problems.append(f"The results for {project} did not all arrive: {error}")
                del self.by_project[project]

    @contextmanager
    def _shared(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.shared_file or ":memory:", timeout=3600)) as db, db:
            db.execute("BEGIN IMMEDIATE")
            db.execute("CREATE TABLE IF NOT EXISTS experiments (project PRIMARY KEY, name)")
            yield db

    def _open(self, project: str, name: str | None, update: bool) -> Experiment:
        return init(project, name, update=update, api_key=self._api_key, set_current=False)

    def _join_or_create(self, db: sqlite3.Connection, project: str) -> Experiment:
        known = db.execute("SELECT name FROM experiments WHERE project = ?", (project,)).fetchone()
        experiment = self._open(project, known[0] if known else self._name, update=bool(known))
        try:
            # This registers it now, before a fixture can change the environment.
            db.execute("INSERT OR IGNORE INTO experiments VALUES (?, ?)", (project, experiment.name))
        except Exception as error:
            # The tests still run. In one process, `flush` will tell whether their rows arrived after all.
            if self.shared_file:
                self.problems.append(f"The workers could not share one experiment for {project}: {error}")
        return experiment
