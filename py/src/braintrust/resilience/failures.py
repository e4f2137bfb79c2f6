"""How an attempt can fail, in terms that are the same for every HTTP library."""

import enum
from collections.abc import Iterable, Iterator


class FailureKind(str, enum.Enum):
    DNS = "dns"
    CONNECT = "connect"
    TLS = "tls"
    #: Waiting for one of the `max_concurrency` slots.
    POOL_TIMEOUT = "pool_timeout"
    CONNECT_TIMEOUT = "connect_timeout"
    WRITE_TIMEOUT = "write_timeout"
    READ_TIMEOUT = "read_timeout"
    #: The time for the whole call ran out before the attempt's own.
    DEADLINE = "deadline"
    #: The connection ended before the response's headers had come.
    RESET = "reset"
    CUT_BODY = "cut_body"
    #: The answer is not HTTP, or cannot be decompressed.
    PROTOCOL = "protocol"
    STATUS = "status"
    TOO_MANY_REDIRECTS = "too_many_redirects"
    TOO_LARGE = "too_large"
    INVALID_REQUEST = "invalid_request"

    def __str__(self) -> str:
        return self.value


ATTEMPT_TIMEOUTS = frozenset({FailureKind.CONNECT_TIMEOUT, FailureKind.WRITE_TIMEOUT, FailureKind.READ_TIMEOUT})
TIMEOUTS = ATTEMPT_TIMEOUTS | {FailureKind.POOL_TIMEOUT, FailureKind.DEADLINE}


class AttemptError(Exception):
    """No complete response came. `sent` is false only if the request provably never left."""

    def __init__(
        self, kind: FailureKind, reason: str, *, transient: bool = False, sent: bool = True, advice: str = ""
    ) -> None:
        super().__init__(reason)
        self.kind = kind
        self.transient = transient
        self.sent = sent
        self.advice = advice


def checked_kinds(name: str, kinds: Iterable[FailureKind | str] | None) -> frozenset[FailureKind] | None:
    try:
        return None if kinds is None else frozenset(map(FailureKind, kinds))
    except ValueError:
        raise ValueError(f"{name} must be a set of failure kinds ({', '.join(FailureKind)}), got {kinds!r}") from None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """`error` and what it wraps, outermost first."""
    seen: set[int] = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        wrapped = (getattr(error, "reason", None), error.__cause__, *error.args)
        error = next((inner for inner in wrapped if isinstance(inner, BaseException)), None)


def caused_by(error: BaseException, *types: type[BaseException]) -> bool:
    return any(isinstance(link, types) for link in causes(error))
