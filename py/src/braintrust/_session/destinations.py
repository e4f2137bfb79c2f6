"""Where rows go, and how that object is registered when it is first needed."""

import contextlib
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from braintrust._delivery.results import FlushResult, RegistrationError
from braintrust._delivery.verdicts import is_final
from braintrust._rows.encoding import EncodedRow, encode_row
from braintrust._rows.uploads import Upload
from braintrust._rows.values import Snapshot
from braintrust.api.errors import BraintrustAPIError, BraintrustHTTPError, may_have_run
from braintrust.api.options import call_options, current_options

from . import otlp_headers
from .once import Once
from .provenance import DatasetLink, git_fields, permitted_git, stored_version
from .registration_file import SENT, UNSENT, RegistrationFile

if TYPE_CHECKING:
    from .account import Account

#: The last two are for OpenTelemetry spans, and for attachments that are uploaded without a row.
Kind = Literal["experiment", "dataset", "project_logs", "playground_logs", "otlp", "attachments"]
T = TypeVar("T")
_ROUTING: dict[Kind, tuple[str, dict[str, str]]] = {
    "experiment": ("experiment_id", {}),
    "dataset": ("dataset_id", {}),
    "project_logs": ("project_id", {"log_id": "g"}),
    "playground_logs": ("prompt_session_id", {"log_id": "x"}),
}
_by_token: "weakref.WeakValueDictionary[str, Destination]" = weakref.WeakValueDictionary()
_unregistered_logs: "weakref.WeakValueDictionary[tuple[Account, str], Destination]" = weakref.WeakValueDictionary()


class Destination:
    """An experiment, a dataset or a log, known by its id or by what is needed to register it.

    `fields` is the body of the registration. An experiment's `git` and `dataset` add to it, as far as the
    organization allows and once their requests can be made.
    """

    #: For OpenTelemetry spans of this process. The outbox does not hold them.
    _headers: Mapping[str, str] | None = None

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
        git: dict[str, Any] | None = None,
        dataset: DatasetLink | dict[str, Any] | None = None,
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
        self._git = git
        self._dataset = self._recover_link(dataset) if isinstance(dataset, dict) else dataset
        self._project: Once[dict[str, Any]] = Once("the project")
        self._data: Once[dict[str, Any]] = Once(f"the {kind}")
        self._lost_answer: BaseException | None = None
        self._registration = None
        if kind == "experiment" and id is None and (self.fields.get("ensure_new") or "name" not in self.fields):
            self._registration = RegistrationFile(self.token, recovered=token is not None)
        _by_token[self.token] = self

    @classmethod
    def logs_of(cls, account: "Account", project_name: str, project_id: str | None) -> "Destination":
        """Loggers that are made before their project is registered share one registration."""
        account.writer.watch()
        if project_id is not None:
            return cls(account, "project_logs", id=project_id, project_name=project_name)
        found = _unregistered_logs.get((account, project_name))
        if found is None or found.known_id is not None:
            found = _unregistered_logs[account, project_name] = cls(account, "project_logs", project_name=project_name)
        return found

    @classmethod
    def otlp(cls, account: "Account", parent: str, headers: Mapping[str, str]) -> "Destination":
        """For `write_encoded`, with serialized `ExportTraceServiceRequest`s."""
        account.writer.watch()
        destination = cls(account, "otlp", id=parent, fields=otlp_headers.describe(headers))
        destination._headers = headers
        return destination

    @classmethod
    def recover(cls, account: "Account", description: dict[str, Any]) -> "Destination":
        """The destination of rows in the outbox. One that this process holds already is registered only once."""
        known = _by_token.get(description["token"])
        if known is None or known.account is not account:
            return cls(account, **{name: value for name, value in description.items() if name != "reason"})
        known.known_id = known.known_id or description.get("id")
        return known

    def _recover_link(self, stored: dict[str, Any]) -> DatasetLink:
        account, dataset = self.account, Destination.recover(self.account, stored["destination"])

        def version() -> str | None:
            try:
                return stored_version(account.client, account.org.name, dataset.id, stored)
            except BraintrustHTTPError as error:
                if error.status_code not in (400, 403) or not is_final(error):
                    raise
                return None  # The dataset is gone or hidden by now, which must not cost the experiment its rows.

        return DatasetLink(lambda: dataset.id, version, lambda: stored)

    def describe(self) -> dict[str, Any]:
        """What the outbox stores."""
        if self._registration is not None and self.known_id is None:
            self._registration.share()
        description = {
            "kind": self.kind,
            "token": self.token,
            "id": self.known_id,
            "project_name": self.project_name,
            "project_id": self.project_id,
            "fields": self.fields,
            "base_experiment": self._base_experiment,
        }
        if self.known_id is None:
            git = self._git
            if git and self.account.is_logged_in:
                git = permitted_git(git, self.account.org.git_metadata)
            description |= {"git": git, "dataset": self._dataset and self._dataset.describe()}
        return {name: value for name, value in description.items() if value}

    def write(self, row: dict[str, Any], mask: Callable[[Any], Any] | None) -> EncodedRow:
        """Hand a row that has an `id` to the writer. Returns what will be sent, which an eval keeps for its scorers."""
        data, attachments = encode_row(row, mask)
        if attachments:
            self.attach(attachments)
        self.writer.write(self, row["id"], data)
        return data, attachments

    def attach(self, attachments: Iterable[Upload]) -> None:
        for attachment in attachments:
            attachment._account = self.account
            self.writer.attach(self, attachment)

    def write_encoded(self, row_id: str, data: bytes) -> None:
        self.writer.write(self, row_id, data)

    def flush(self, timeout: float | None = None) -> FlushResult:
        """Wait for its rows so far, and for other destinations' unless they are failing. Counts its own."""
        return self.writer.flush(self, timeout, waits_for_others=True)

    def flush_for_reading(self) -> None:
        """A read has to see what was written, also through another object for the same dataset."""
        result = self.writer.flush(self, is_own=lambda other: other.keys[0] in self.keys or self._may_be(other))
        result.raise_unless_ok(str(self))

    def delivering(self, write: Callable[[], T]) -> T:
        """Wait for what `write` writes, and raise if that does not arrive. Earlier rows do not make it raise."""
        before = self.writer.settled(self)
        value = write()
        self.writer.flush(self, only_new=True).since(before).raise_unless_ok(str(self))
        return value

    @property
    def id(self) -> str:
        return self.known_id or str(self.data["id"])

    @property
    def keys(self) -> tuple[object, ...]:
        """What its rows are counted under, best first. Two destinations that turn out to be one share the first."""
        if self.known_id is None:
            return (self.token,)
        # An experiment's OpenTelemetry spans are among its rows: its flush waits for them, and fails without them.
        spans = [("otlp", f"experiment_id:{self.known_id}")] if self.kind == "experiment" else []
        return ((self.kind, self.known_id), self.token, *spans)

    def is_same_as(self, other: "Destination") -> bool:
        """As far as can be told without a request."""
        if self.known_id and other.known_id:
            return self.keys[0] == other.keys[0]
        is_same_log = self.kind == other.kind == "project_logs" and self.project_name == other.project_name
        return self is other or (is_same_log and self.account is other.account)

    def _may_be(self, other: Any) -> bool:
        """Whether they are, or may turn out to be, the same dataset."""
        if self.known_id and other.known_id:
            return bool(self.keys[0] == other.keys[0])
        names = ((self.name, other.name), (self.project_name, other.project_name))
        return self.kind == other.kind == "dataset" and all(None in pair or pair[0] == pair[1] for pair in names)

    @property
    def routing(self) -> dict[str, str]:
        if self.kind == "otlp":
            headers = self._headers or otlp_headers.find(self.account.credential.api_url, self.fields)
            return {**headers, "x-bt-parent": self.id}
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
        elif self._registration is None:
            with call_options(idempotent=current_options.get().idempotent is not False):
                data = self.account.api.experiments.post_experiment(body=self._body())
        else:
            data = self._create_once(self._registration)
        self.known_id = data["id"]
        return dict(data)

    def _body(self) -> Any:
        project_id = self.project_id or self.project["id"]
        body = {"project_id": project_id, **self.fields}
        if self._git is not None:
            body |= git_fields(self._git, self.account.org.git_metadata)
        if self._dataset is not None:
            body["dataset_id"] = self._dataset.id()
            if version := self._dataset.version():
                body["dataset_version"] = version
        if self._base_experiment is not None:
            found = self.account.api.experiments.get_experiment(
                project_id=project_id, experiment_name=self._base_experiment
            )["objects"]
            if not found:
                raise RegistrationError(f"The project has no base experiment named {self._base_experiment!r}")
            body["base_exp_id"] = found[0]["id"]
        return body

    def _create_once(self, registration: RegistrationFile) -> Any:
        experiments = self.account.api.experiments
        with registration.turn() as state:
            if state == SENT:
                raise self._in_doubt() from self._lost_answer
            if state != UNSENT:
                return experiments.get_experiment_id(state)
            body = self._body()
            # A caller's `idempotent=True` is about its own writes, and would create the experiment twice.
            vouched = current_options.get().idempotent
            registration.record(SENT)
            try:
                with call_options(idempotent=False) if vouched else contextlib.nullcontext():
                    data = experiments.post_experiment(body=body)
            except BraintrustAPIError as error:
                if may_have_run(error):
                    self._lost_answer = error
                else:
                    registration.record(UNSENT)
                raise
            registration.record(data["id"])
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
    if kind in ("otlp", "attachments"):
        return "attachments" if kind == "attachments" else f"the OpenTelemetry spans of {name!r}"
    if kind == "project_logs":
        return f"the logs of project {project or name!r}"
    place = f" in project {project!r}" if project else ""
    return f"{kind} {name!r}{place}" if name else f"an unnamed {kind}{place}"
