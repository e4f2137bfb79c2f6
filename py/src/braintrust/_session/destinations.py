"""Where rows go, and how that object is registered when it is first needed."""

import contextlib
import os
import weakref
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from braintrust._delivery.ledger import SENT, UNSENT, Ledger
from braintrust._delivery.outbox import ledger_path
from braintrust._rows.encoding import EncodedRow, encode_row
from braintrust._rows.values import Snapshot
from braintrust.api.errors import BraintrustAPIError, may_have_run
from braintrust.api.options import call_options, current_options

from .once import Once

if TYPE_CHECKING:
    from .account import Account

Kind = Literal["experiment", "dataset", "project_logs", "playground_logs"]
_ROUTING: dict[Kind, tuple[str, dict[str, str]]] = {
    "experiment": ("experiment_id", {}),
    "dataset": ("dataset_id", {}),
    "project_logs": ("project_id", {"log_id": "g"}),
    "playground_logs": ("prompt_session_id", {"log_id": "x"}),
}
_by_token: "weakref.WeakValueDictionary[str, Destination]" = weakref.WeakValueDictionary()
_unregistered_logs: "weakref.WeakValueDictionary[tuple[Account, str], Destination]" = weakref.WeakValueDictionary()


class RegistrationError(BraintrustAPIError, ValueError):
    """An experiment cannot be registered, and trying again would not help or would not be safe."""


class Destination:
    """An experiment, a dataset or a log, known by its id or by what is needed to register it.

    `fields` is the body of the registration. `late_fields` adds what takes requests or the working directory to
    find, so it is left out when another process registers from the outbox.
    """

    def __init__(
        self,
        account: "Account",
        kind: Kind,
        *,
        id: str | None = None,
        project_name: str | None = None,
        project_id: str | None = None,
        fields: dict[str, Any] | None = None,
        base_experiment: str | None = None,
        late_fields: Callable[[], dict[str, Any]] = dict,
        token: str | None = None,
    ) -> None:
        self.account = account
        self.writer = account.writer
        self.kind = kind
        self.known_id = id
        self.project_name = project_name
        self.project_id = project_id
        self.fields: dict[str, Any] = Snapshot().copy(fields or {})
        self.token = token or os.urandom(8).hex()
        #: Two destinations of a kind whose names differ are different objects. None if it was given by its id.
        self.name: str | None = None
        if self.known_id is None:
            self.name = project_name if kind == "project_logs" else self.fields.get("name", "")
        self._base_experiment = base_experiment
        self._late_fields = late_fields
        self._project: Once[dict[str, Any]] = Once("the project")
        self._data: Once[dict[str, Any]] = Once(f"the {kind}")
        self._lost_answer: BaseException | None = None
        self._ledger = None
        if kind == "experiment" and id is None and (self.fields.get("ensure_new") or "name" not in self.fields):
            name = self.token
            self._ledger = Ledger(lambda: ledger_path(account.credential, name), recovered=token is not None)
        _by_token[self.token] = self

    @classmethod
    def logs_of(cls, account: "Account", project_name: str, project_id: str | None) -> "Destination":
        """Loggers that are made before their project is registered share one registration, and their batches."""
        if project_id is not None:
            return cls(account, "project_logs", id=project_id, project_name=project_name)
        found = _unregistered_logs.get((account, project_name))
        if found is None or found.known_id is not None:
            found = _unregistered_logs[account, project_name] = cls(account, "project_logs", project_name=project_name)
        return found

    @classmethod
    def recover(cls, account: "Account", description: dict[str, Any]) -> "Destination":
        """The destination of a batch in the outbox. One that this process holds already is registered only once."""
        known = _by_token.get(description["token"])
        if known is None or known.account is not account:
            return cls(account, **description)
        known.known_id = known.known_id or description.get("id")
        return known

    def describe(self) -> dict[str, Any]:
        """What the outbox stores."""
        if self._ledger is not None and self.known_id is None:
            self._ledger.share()
        description = {
            "kind": self.kind,
            "token": self.token,
            "id": self.known_id,
            "project_name": self.project_name,
            "project_id": self.project_id,
            "fields": self.fields,
            "base_experiment": self._base_experiment,
        }
        return {name: value for name, value in description.items() if value}

    def write(self, row: dict[str, Any], mask: Callable[[Any], Any] | None) -> EncodedRow:
        """Hand a row that has an `id` to the writer. Returns what will be sent, which an eval keeps for its scorers."""
        data, attachments = encode_row(row, mask)
        self.writer.add(self, row["id"], data)
        for attachment in attachments:
            attachment._queue_upload(self.writer, self)
        return data, attachments

    @property
    def id(self) -> str:
        return self.known_id or str(self.data["id"])

    @property
    def keys(self) -> tuple[object, ...]:
        """What its rows are counted under, best first. Two destinations that turn out to be one share the first."""
        return (self.token,) if self.known_id is None else ((self.kind, self.known_id), self.token)

    def may_be(self, other: "Destination") -> bool:
        """Whether they are, or may turn out to be, the same dataset."""
        if self.known_id and other.known_id:
            return self.keys[0] == other.keys[0]
        names = ((self.name, other.name), (self.project_name, other.project_name))
        return self.kind == other.kind == "dataset" and all(None in pair or pair[0] == pair[1] for pair in names)

    @cached_property
    def routing(self) -> dict[str, str]:
        field, others = _ROUTING[self.kind]
        return {field: self.id, **others}

    @property
    def project(self) -> dict[str, Any]:
        return self._project.get(self._find_project)

    @property
    def data(self) -> dict[str, Any]:
        """The server's object, which is registered first if need be."""
        return self._data.get(self._find_data)

    def _find_project(self) -> dict[str, Any]:
        if self.kind == "project_logs":
            return self.account.project(self.project_name, self.known_id)
        by_name = self.project_id is None and self.known_id is None
        return self.account.project(self.project_name, None if by_name else self.data["project_id"])

    def _find_data(self) -> dict[str, Any]:
        data: Any
        if self.kind == "project_logs":
            data = self.project
        elif self.kind == "dataset":
            datasets = self.account.api.datasets
            data = datasets.get_dataset_id(self.known_id) if self.known_id else datasets.post_dataset(body=self._body())
        elif self.known_id is not None:
            data = self.account.api.experiments.get_experiment_id(self.known_id)
        elif self._ledger is None:
            with call_options(idempotent=current_options.get().idempotent is not False):
                data = self.account.api.experiments.post_experiment(body=self._body())
        else:
            data = self._create_once(self._ledger)
        self.known_id = data["id"]
        return dict(data)

    def _body(self) -> Any:
        project_id = self.project_id or self.project["id"]
        body = {"project_id": project_id, **self.fields, **self._late_fields()}
        if self._base_experiment is not None:
            found = self.account.api.experiments.get_experiment(
                project_id=project_id, experiment_name=self._base_experiment
            )["objects"]
            if not found:
                raise RegistrationError(f"The project has no base experiment named {self._base_experiment!r}")
            body["base_exp_id"] = found[0]["id"]
        return body

    def _create_once(self, ledger: Ledger) -> Any:
        experiments = self.account.api.experiments
        with ledger.turn() as state:
            if state == SENT:
                raise self._in_doubt() from self._lost_answer
            if state != UNSENT:
                return experiments.get_experiment_id(state)
            body = self._body()
            # A caller's `idempotent=True` is about its own writes, and would create the experiment twice.
            vouched = current_options.get().idempotent
            ledger.record(SENT)
            try:
                with call_options(idempotent=False) if vouched else contextlib.nullcontext():
                    data = experiments.post_experiment(body=body)
            except BraintrustAPIError as error:
                if may_have_run(error):
                    self._lost_answer = error
                else:
                    ledger.record(UNSENT)
                raise
            ledger.record(data["id"])
            self.known_id = data["id"]
            return data

    def _in_doubt(self) -> RegistrationError:
        cause = f" ({self._lost_answer})" if self._lost_answer else ""
        return RegistrationError(
            f"The request to create {self} got no clear answer{cause}. It may exist, so it is not created again. "
            "Look for it in the project; `braintrust outbox list` shows the rows that were kept for it."
        )

    def __str__(self) -> str:
        return label(self.kind, self.fields.get("name") or self.known_id, self.project_name or self.project_id)


def label(kind: str, name: str | None, project: str | None) -> str:
    if kind == "project_logs":
        return f"the logs of project {project or name!r}"
    place = f" in project {project!r}" if project else ""
    return f"{kind} {name!r}{place}" if name else f"an unnamed {kind}{place}"
