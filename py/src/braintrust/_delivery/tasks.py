"""What the machine hands out, and what it is told."""

import enum
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from .protocols import Destination
from .results import FlushResult

#: When a write was made, where it is in the journal, and its size. Entries sort in the order of writing.
Entry = tuple[int, int, int]
#: The writes of each row, oldest first, under a hash of the row's id.
Rows = dict[int, list[Entry]]
TaskKind = Literal["register", "rows", "upload", "probe"]
#: Positions from here on are this process's own writes. Those below were taken over from ended processes.
OWN = 1 << 62
#: A row that has failed so often while the server took others is set aside.
SET_ASIDE_AFTER = 7


class Verdict(enum.Enum):
    OK = enum.auto()
    #: It will pass, and has nothing to do with what was sent.
    OUTAGE = enum.auto()
    #: It may be an outage, or about what was sent.
    FAILED = enum.auto()
    #: Waiting will not help: the key, the URL or a certificate is wrong.
    BLOCKED = enum.auto()
    #: The service has turned down what was sent, for good. The next two are kinds of this.
    REFUSED = enum.auto()
    FORBIDDEN = enum.auto()
    TOO_LARGE = enum.auto()


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    error: BaseException | None = None
    retry_after: float = 0.0
    #: The failure came with a status, so the server can be asked whether it takes other requests.
    was_answered: bool = False
    #: The attachments that each of the rows refers to.
    references: Mapping[int, set[int]] = field(default_factory=dict)
    #: The key that an attachment has arrived under, if its own could not be used.
    new_key: str | None = None


@dataclass(eq=False)
class Task:
    """One request, until it is settled. A probe is a request without rows."""

    kind: TaskKind
    destination: Destination
    lane: object
    rows: Rows
    #: Its oldest write.
    first: Entry
    created_at: float
    due: float = 0.0
    started_at: float | None = None
    failures: int = 0
    #: Failures that had a success of another request between them, and so were no outage.
    strikes: int = 0
    failed_at: float = math.inf
    last: Outcome | None = None
    #: What a sender achieved in earlier attempts, such as an upload URL.
    notes: dict[str, Any] = field(default_factory=dict)

    @property
    def is_set_aside(self) -> bool:
        return self.strikes >= SET_ASIDE_AFTER and len(self.rows) == 1

    @property
    def is_blocked(self) -> bool:
        return self.last is not None and self.last.verdict is Verdict.BLOCKED

    @property
    def is_inherited(self) -> bool:
        return self.first[1] < OWN

    def entries(self) -> list[Entry]:
        return sorted(chain.from_iterable(self.rows.values()))


@dataclass(eq=False)
class Flush:
    """A caller's wait for what was written before it."""

    is_own: Callable[[Destination], bool]
    #: The keys of the tallies that it reports, or None for all.
    counted: Callable[[], tuple[object, ...]] | None
    began: float
    deadline: float
    #: It gives up after so many seconds without progress.
    patience: float
    #: It also waits for other destinations' rows, unless they are failing.
    waits_for_others: bool = False
    #: Rows that were set aside before it began are no concern of it.
    only_new: bool = False
    #: Rows that were set aside are tried at once, and waited for.
    insists: bool = False
    #: It waits for writes from before this stamp.
    up_to: float = math.inf
    progress_at: float | None = None
    #: When it gives up, as things stand.
    give_up_at: float = math.inf
    result: FlushResult | None = None
    is_abandoned: bool = False

    @property
    def patience_ends_at(self) -> float:
        """When it gives up if it makes no progress at all."""
        return min(self.deadline, self.began + self.patience)
