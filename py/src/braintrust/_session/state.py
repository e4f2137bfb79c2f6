"""What is current in each task or thread, and the one account that each credential has."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from braintrust._runtime.process import ForkSafeLock
from braintrust.api._keys import find_api_key
from braintrust.api.config import ClientConfig

from .account import Account, Credential
from .task_local import TaskLocal, is_in_task_or_thread

if TYPE_CHECKING:
    from braintrust._delivery.results import FlushResult
    from braintrust._delivery.writer import Writer

_lock = ForkSafeLock()
_accounts: list[Account] = []


class BraintrustState:
    """The default credential, the current experiment and logger, and the masking function.

    The process has one. Pass another as `state=` to keep a part of the program apart from it.
    """

    def __init__(self) -> None:
        self._experiment = TaskLocal("braintrust_experiment")
        self._logger = TaskLocal("braintrust_logger")
        self.masking_function: Callable[[Any], Any] | None = None
        self.otel_flush: Callable[[], Awaitable[object]] | None = None
        #: Where spans go for each exported parent that has been seen.
        self.sinks: dict[tuple[Any, ...], Any] = {}
        self._default: Account | None = None
        #: The default's key was only the first that some task or thread passed, so it may be one tenant's.
        self._is_default_incidental = False

    @property
    def current_experiment(self) -> Any:
        return self._experiment.get()

    @current_experiment.setter
    def current_experiment(self, experiment: Any) -> None:
        self._experiment.set(experiment)

    @property
    def current_logger(self) -> Any:
        return self._logger.get()

    @current_logger.setter
    def current_logger(self, logger: Any) -> None:
        self._logger.set(logger)

    def current_container(self) -> Any:
        """Where a new trace goes. A task's own logger comes before another task's experiment."""
        return self._own_container() or self._experiment.get() or self._logger.get()

    def _own_container(self) -> Any:
        return self._experiment.own() or self._logger.own()

    def _default_here(self) -> Account | None:
        container = self._own_container() if self._is_default_incidental else None
        return self._default if container is None else container._sink.destination.account

    def account(
        self,
        *,
        api_key: str | None = None,
        app_url: str | None = None,
        org_name: str | None = None,
        make_default: bool = False,
        force_login: bool = False,
    ) -> Account:
        """The account for these settings. What is not given comes from the default account, then the environment.

        It makes no request. With `make_default`, it becomes the default if there is none yet. With
        `force_login`, the environment's key is read again, and the account becomes the default and logs in anew.
        """
        if force_login:
            account = self._default = self.account(api_key=find_api_key(api_key), app_url=app_url, org_name=org_name)
            self._is_default_incidental = api_key is not None and is_in_task_or_thread()
            account.forget_login()
            return account
        default = self._default_here()
        is_implicit = api_key is None and app_url is None and org_name is None
        if is_implicit and default is not None and default.credential.api_key is not None:
            return default
        with _lock:
            credential = self._credential(api_key, app_url, org_name)
            default = self._default
            is_free = default is None or default.credential.api_key is None
            if not (is_free and (make_default or is_implicit)):
                return account_for(credential)
            if default is not None and all(account.credential != credential for account in _accounts):
                # What was set up before the program had a key gets this one, unless it is meant for another place.
                url, org = default.credential.named
                if url in (None, credential.app_url) and org in (None, credential.org_name):
                    default.credential = credential
            self._default = account_for(credential)
            self._is_default_incidental = api_key is not None and is_in_task_or_thread()
            return self._default

    def login(
        self,
        app_url: str | None = None,
        api_key: str | None = None,
        org_name: str | None = None,
        force_login: bool = False,
        *,
        config: ClientConfig | None = None,
    ) -> None:
        previous = self._default
        previous_credential = previous.credential if previous else None
        account = self.account(
            api_key=api_key, app_url=app_url, org_name=org_name, make_default=True, force_login=force_login
        )
        if not force_login and previous is not None and previous.is_logged_in and account is not previous:
            raise ValueError(
                "Already logged in with another key, URL or organization. Pass force_login=True to switch."
            )
        if config is not None:
            account.use_config(config)
        try:
            _ = account.org
        except ValueError:
            # A refused key must not become the one that later calls use.
            self._default = previous
            if previous is not None and previous_credential is not None:
                previous.credential = previous_credential
            raise
        self._default, self._is_default_incidental = account, False

    def _credential(self, api_key: str | None, app_url: str | None, org_name: str | None) -> Credential:
        default = self._default_here()
        if default is None or default.credential.api_key is None:
            url, org = default.credential.named if default else (None, None)
            return Credential.of(find_api_key(api_key), app_url or url, org_name or org)
        known = default.credential
        api_key = known.api_key if api_key is None else find_api_key(api_key)
        credential = Credential.of(api_key, app_url or known.app_url, org_name)
        is_same_login = (api_key, credential.app_url) == (known.api_key, known.app_url)
        return known if is_same_login and org_name in (None, default.known_org_name) else credential


_state = BraintrustState()


def get_state(state: BraintrustState | None = None) -> BraintrustState:
    return state or _state


def account_for(credential: Credential) -> Account:
    with _lock:
        account = next((account for account in _accounts if account.credential == credential), None)
        if account is None:
            account = Account(credential, _recover)
            _accounts.append(account)
        return account


def _recover(account: Account, description: dict[str, Any]) -> Any:
    from .destinations import Destination

    return Destination.recover(account, description)


def login(
    app_url: str | None = None,
    api_key: str | None = None,
    org_name: str | None = None,
    force_login: bool = False,
    *,
    config: ClientConfig | None = None,
) -> None:
    """Log in now, and make this credential the default. Other functions log in by themselves when they need to.

    A second call does nothing, unless it names another credential (an error without `force_login`) or a new `config`.
    """
    _state.login(app_url, api_key, org_name, force_login, config=config)


def flush(timeout: float | None = None) -> "FlushResult":
    """Wait for the rows logged so far, under every credential, and for those that earlier processes left.

    It waits while progress is made, gives up after 60 s without any or at `timeout`, and returns the counts.
    It raises only if `BRAINTRUST_SYNC_FLUSH` is set.
    """
    from braintrust._delivery.writer import flush_all, wait

    writers = _writers()
    return _checked(wait(flush_all(writers, timeout)), writers)


async def flush_async(timeout: float | None = None) -> "FlushResult":
    """`flush`, without blocking the event loop. Await it in a server's shutdown hook."""
    from braintrust._delivery.writer import flush_all, wait_async

    writers = _writers()
    return _checked(await wait_async(flush_all(writers, timeout)), writers)


def take_over_from_workers() -> None:
    """Have the exit send what this process's workers left, although it may have logged nothing itself."""
    with contextlib.suppress(ValueError):
        account = _state.account()
        if account.credential.api_key is not None:
            account.writer.flush_at_exit()


def _writers() -> "list[Writer]":
    default = _state.account()
    return [account.writer for account in list(_accounts) if account.has_writer or account is default]


def _checked(result: "FlushResult", writers: "list[Writer]") -> "FlushResult":
    return result.raise_unless_ok("Braintrust") if any(writer.is_synchronous for writer in writers) else result


def set_masking_function(masking_function: Callable[[Any], Any] | None) -> None:
    """Pass each logged field through a function, and each tag, span name and comment as a string.

    It runs when a value is logged, so the unmasked value reaches neither the outbox nor the network. None clears it.
    """
    _state.masking_function = masking_function


def register_otel_flush(callback: Callable[[], Awaitable[object]]) -> None:
    """Have `callback` awaited before a scorer reads its trace, to send the OpenTelemetry spans that are held back."""
    _state.otel_flush = callback


def org_id() -> str:
    return _state.account().org.id


def user_info() -> dict[str, Any]:
    return _state.account().client.auth.ping()


@contextmanager
def isolated() -> Iterator[BraintrustState]:
    """Run a block with fresh global state. On leaving, its writers stop and its clients close."""
    global _state, _accounts
    from braintrust.api._http.wire.selection import adapter_setting, set_http_adapter

    saved = _state, _accounts
    adapter, retries = adapter_setting()
    _state, _accounts = BraintrustState(), []
    try:
        yield _state
    finally:
        made = _accounts
        _state, _accounts = saved
        for account in made:
            account.close()
        set_http_adapter(adapter, enable_sdk_retries=retries)
