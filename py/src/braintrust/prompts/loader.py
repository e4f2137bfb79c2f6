"""Decides when to ask the server, and when a cached copy may stand in for its answer."""

import copy as copying
import logging
import time
from datetime import datetime, timezone

from braintrust._runtime.process import ForkSafeLock, reset_after_fork
from braintrust._runtime.threads import start_thread
from braintrust._session.account import Account
from braintrust.api.errors import (
    BraintrustAPIError,
    BraintrustHTTPError,
    BraintrustLoginError,
    BraintrustOrganizationError,
    is_outage,
)
from braintrust.api.options import call_options

from .cache import CACHES, Copy
from .load_info import LoadedResource, Source
from .selector import Record, Selector, fetch

#: The longest wait for the server, login included, when a copy could be served instead.
WAIT_WITH_A_COPY = 5.0
# The service answers 400 or 403 for what does not exist.
_ABSENT_OR_FORBIDDEN = (400, 403, 404)
_log = logging.getLogger("braintrust")


class Load:
    """One request for a prompt or a set of parameters."""

    def __init__(self, account: Account, selector: Selector, ttl: float | None, fallback: bool | None) -> None:
        self._account = account
        self._selector = selector
        self._ttl = ttl
        self._may_fall_back = selector.is_latest if fallback is None else fallback
        self._cache = CACHES[selector.kind]
        self._scope = account.credential.scope

    def run(self) -> LoadedResource[Record]:
        cache, scope, selector = self._cache, self._scope, self._selector
        copy = cache.in_memory(scope, selector)
        if copy is not None and self._serves_without_asking(copy):
            return _from_copy(copy, "memory_cache")
        try:
            if self._may_fall_back and (copy or cache.best(scope, selector)):
                with call_options(deadline=WAIT_WITH_A_COPY):
                    return LoadedResource("api", value=self._ask())
            return LoadedResource("api", value=self._ask())
        except BraintrustAPIError as error:
            if not (self._may_fall_back and is_outage(error)):
                raise
            if found := self._fall_back(error):
                return _from_copy(*found)
            raise ValueError(f"Could not load {selector}, and no usable copy of it is cached: {error}") from error

    def _serves_without_asking(self, copy: Copy) -> bool:
        if copy.error is None and copy.version == self._selector.version:
            return True
        if not self._ttl or (copy.error is not None and not self._may_fall_back):
            return False
        interval = self._ttl if copy.error is None else min(self._ttl, WAIT_WITH_A_COPY)
        if time.monotonic() - copy.asked_at >= interval:
            _refreshes.start((self._scope, self._selector), self)
        return True

    def _ask(self) -> Record:
        """The server's answer. Whatever it shows about the cached copies is applied to them."""
        sent_at = time.time_ns()
        try:
            record = fetch(self._account, self._selector)
        except BraintrustAPIError as error:
            status = error.status_code if isinstance(error, BraintrustHTTPError) else None
            if status == 401 or isinstance(error, BraintrustLoginError | BraintrustOrganizationError):
                for cache in CACHES.values():
                    cache.withdraw_all(self._scope)
            elif status in _ABSENT_OR_FORBIDDEN:
                self._withdraw(is_forbidden=status == 403)
            raise
        if record is None:
            self._withdraw(is_forbidden=False)
            raise ValueError(f"Braintrust does not have {self._selector}, or this API key may not read it: not found")
        self._cache.store(self._scope, self._selector, record, sent_at)
        return record

    def _withdraw(self, is_forbidden: bool) -> None:
        # A version or environment that never worked is a wrong request, and says nothing about the object.
        if is_forbidden or self._selector.is_latest or self._cache.best(self._scope, self._selector):
            self._cache.withdraw(self._scope, self._selector)

    def _fall_back(self, error: BraintrustAPIError) -> tuple[Copy, Source] | None:
        found = self._cache.best(self._scope, self._selector)
        if found is None:
            self._cache.forget(self._scope, self._selector)
            return None
        copy = found[0]
        if copy.error is None:
            _log.warning("Using the copy of %s from %s, because: %s", self._selector, _cached_at(copy), error)
        copy.error, copy.asked_at = error.as_dict(), time.monotonic()
        self._cache.remember(self._scope, self._selector, copy)
        return found

    def refresh(self) -> None:
        try:
            self._ask()
        except Exception as error:
            if self._may_fall_back and isinstance(error, BraintrustAPIError) and is_outage(error):
                self._fall_back(error)
            else:
                # The next load asks the server itself, and so raises where the caller can see it.
                self._cache.forget(self._scope, self._selector)


class _Refreshes:
    """At most one background refresh for each copy."""

    def __init__(self) -> None:
        self._lock = ForkSafeLock()
        self._running: set[object] = set()
        reset_after_fork(self)

    def _after_fork(self) -> None:
        self._running = set()

    def start(self, key: object, load: Load) -> None:
        with self._lock:
            if key not in self._running and start_thread(lambda: self._run(key, load), "refresh"):
                self._running.add(key)

    def _run(self, key: object, load: Load) -> None:
        try:
            load.refresh()
        finally:
            with self._lock:
                self._running.discard(key)


_refreshes = _Refreshes()


def _cached_at(copy: Copy) -> datetime:
    return datetime.fromtimestamp(copy.confirmed_at / 1e9, timezone.utc)


def _from_copy(copy: Copy, source: Source) -> LoadedResource[Record]:
    return LoadedResource(source, _cached_at(copy), copy.error and copying.deepcopy(copy.error), value=copy.record())
