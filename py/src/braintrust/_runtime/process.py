"""All that the package does about forks, exits and signals.

No logged row depends on these hooks, because rows are on disk before their write returns. The hooks get them to the
server sooner, which matters where the disk ends with the process. `import braintrust` loads this module, since an exit
hook that is registered during the exit never runs, so it imports the rest of what it needs on first use.
"""

import _thread
import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import weakref
    from collections.abc import Callable, Iterable
    from contextlib import AbstractContextManager
    from typing import Any, Protocol

    class Resettable(Protocol):
        def _after_fork(self) -> None: ...


# Forks

#: The process that this module last saw itself in.
pid = os.getpid()
_resettable: "weakref.WeakSet[Resettable] | None" = None
_before_fork: "list[Callable[[], None]]" = []
_fork_delays: "dict[object, float]" = {}
_FORK_DELAY, _LONGEST_IMPORT = 0.5, 10.0
_forking_until = 0.0
_has_forked = _is_forked = False


def reset_after_fork(target: "Resettable") -> None:
    """Call `target._after_fork()` in every forked child, without keeping `target` alive."""
    global _resettable
    if _resettable is None:
        import weakref

        _resettable = weakref.WeakSet()
    _resettable.add(target)


def before_fork(hook: "Callable[[], None]") -> None:
    _before_fork.append(hook)


def notice_fork() -> None:
    """Start afresh if this is a new process. Servers that fork from C do not always run Python's hooks."""
    global pid, _is_forked, _has_forked, _has_exited, _has_host_hooks, _forking_until
    if pid != os.getpid():
        pid, _is_forked, _has_forked, _has_exited, _has_host_hooks = os.getpid(), True, False, False, False
        _forking_until = 0.0
        _fork_delays.clear()
        unfinished.clear()
        _release_sigterm()
        for target in list(_resettable or ()):
            target._after_fork()


class delaying_forks:
    """For a block on our own threads that may import. A child forked in mid-import could never use that module."""

    def __enter__(self) -> None:
        while True:
            _fork_delays[self] = time.monotonic() + _FORK_DELAY
            if time.monotonic() >= _forking_until:
                return
            del _fork_delays[self]
            time.sleep(0.001)

    def __exit__(self, *exc_info: object) -> None:
        _fork_delays.pop(self, None)


def _prepare_fork() -> None:
    global _has_forked, _forking_until
    limit = _forking_until = time.monotonic() + _LONGEST_IMPORT
    _has_forked = True
    # A block that has run for long and is not importing waits for the network, which a fork need not sit out.
    while (ends := _fork_delays.copy()) and (now := time.monotonic()) < limit:
        if now >= max(ends.values()) and not _is_importing():
            break
        time.sleep(0.001)
    for hook in _before_fork:
        hook()
    if _our_handler() is not None:
        # Python forgets a signal that reaches a child before it is set up. Without our handler, it ends the child.
        _arm_sigterm(False)


def _is_importing() -> bool:
    modules = (module for module in list(sys.modules.values()) if type(module) is type(sys))
    return any(getattr(vars(module).get("__spec__"), "_initializing", False) for module in modules)


def _resume_after_fork() -> None:
    global _forking_until
    _forking_until = 0.0
    _update_sigterm()


def threading_model() -> object:
    """Changes when gevent or eventlet patches the process. Threads and locks from before do not mix with later ones."""
    return _thread.allocate_lock


class ForkSafeLock:
    """A reentrant lock that is free in a forked child, even if a thread of the parent held it."""

    def __init__(self) -> None:
        self._after_fork()
        reset_after_fork(self)

    def _after_fork(self) -> None:
        import threading

        self._lock: threading.RLock = threading.RLock()
        self._model = threading_model()
        self._depth = 0

    def acquire(self, timeout: float | None = None) -> bool:
        if self._model is not _thread.allocate_lock and not self._depth:
            self._after_fork()
        is_held = self._lock.acquire(timeout=-1 if timeout is None else max(timeout, 0))
        self._depth += is_held
        return is_held

    def release(self) -> None:
        self._depth -= 1
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *exc_info: object) -> None:
        self.release()


# Exits

#: Runs when the process ends in any way that lets it.
on_exit: "Callable[[], None] | None" = None
#: Runs first, if the process has had workers. They are often ended without warning.
on_exit_after_workers: "Callable[[], None] | None" = None
#: Work that has yet to log its end, such as open streams. Each is called before `on_exit`, and must not raise.
unfinished: "dict[object, Callable[[Terminated | None], None]]" = {}
_has_exited = _has_host_hooks = False


class Terminated(BaseException):
    """Tells unfinished work that a signal has cut it short."""


def has_exited() -> bool:
    return _has_exited


def hook_into_host() -> None:
    """The workers of these hosts leave through `os._exit`, which skips `atexit`, and each has a hook in its place."""
    global _has_host_hooks
    if _has_host_hooks:
        return
    if _is_multiprocessing_worker():
        from multiprocessing.util import Finalize

        Finalize(None, _exit, exitpriority=0)
        # While it still imports the main module, a worker drops such hooks when it starts.
        _has_host_hooks = sys.modules["multiprocessing"].parent_process() is not None
    if celery_signals := sys.modules.get("celery.signals"):
        celery_signals.worker_process_shutdown.connect(_exit)


def _is_multiprocessing_worker() -> bool:
    module = sys.modules.get("multiprocessing")
    # A spawned worker has its name, but no parent yet, while it imports the main module.
    return module is not None and (
        module.parent_process() is not None or module.current_process().name != "MainProcess"
    )


def _exit(reason: Terminated | None = None, **_: object) -> None:
    global _has_exited
    try:
        for finish in reversed(unfinished.copy().values()):
            finish(reason)
        has_had_workers = _has_forked or "multiprocessing.spawn" in sys.modules
        if has_had_workers and on_exit_after_workers is not None and not _is_multiprocessing_worker():
            on_exit_after_workers()
    finally:
        try:
            if on_exit is not None:
                on_exit()
        finally:
            _has_exited = True


# Signals

_SIGTERM = 15
_handler: "weakref.ref[Any] | None" = None
_c_handler: int | None = None
_c_functions: "dict[str, Callable[..., Any]]" = {}
_has_undelivered = False


def handling_signals(
    signals: "Iterable[int]", handler: "Callable[[int, Any], object]"
) -> "AbstractContextManager[object]":
    """Use `handler` for a block, then put back what was there. Only the main thread can; elsewhere it does nothing."""
    import contextlib
    import signal

    with contextlib.ExitStack() as stack, contextlib.suppress(ValueError):
        for number in signals:
            previous = signal.signal(number, handler)
            stack.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)
        restore = stack.pop_all()
        restore.callback(catch_sigterm)
        return restore
    return contextlib.nullcontext()


class _Sigterm:
    """Finishes as at exit, then ends the process as SIGTERM would have. Only the signal module holds it."""

    def __call__(self, *_: object) -> None:
        _release_sigterm()
        if _may_wait():
            self._finish()
        else:
            _thread.start_new_thread(self._finish, ())

    def _finish(self) -> None:
        import signal

        try:
            _exit(Terminated())
        finally:
            _arm_sigterm(False)
            if _system_handler() is None and signal.getsignal(_SIGTERM) is signal.SIG_DFL:
                os.kill(os.getpid(), _SIGTERM)
            os._exit(128 + _SIGTERM)  # Process 1 gets no signal that it does not handle.


def _may_wait() -> bool:
    """Under gevent or eventlet, a handler may have interrupted their event loop, or delivery itself."""
    import threading

    try:
        time.sleep(1e-6)  # eventlet lets its loop sleep for no time.
    except Exception:
        return False
    return not threading.current_thread().name.startswith("braintrust-")


class _UnseenSigterm(int):
    """Equal to `SIG_DFL`, which the signal module then reports in its place.

    So a program that chains to the handler before its own does what it would do without us.
    """

    handler: _Sigterm

    def __call__(self, *_: object) -> None:
        self.handler()

    def __int__(self) -> int:
        raise TypeError("this is a handler")  # Or `signal.signal` would install the default in its place.


def catch_sigterm(in_worker: bool = False) -> None:
    """Deliver before SIGTERM ends the process, unless the program has a handler of its own.

    A handler has to wait for a long call into C. So workers, whose parent may wait for their end without limit and
    delivers what they leave, get one only if `in_worker` says that their rows are not on disk.
    """
    import signal
    import weakref

    from . import env

    is_worker = _is_forked or _is_multiprocessing_worker()
    if os.name != "posix" or on_exit is None or (is_worker and not in_worker) or env.flag("DISABLE_SIGTERM_HANDLER"):
        return
    global _handler, _c_handler
    if _our_handler() is None and signal.getsignal(_SIGTERM) is signal.SIG_DFL and _system_handler() is None:
        unseen = _UnseenSigterm()
        unseen.handler = _Sigterm()
        try:
            # uvicorn puts back the handler that it found, and raises the signal again once it has stopped.
            signal.signal(_SIGTERM, unseen.handler if "uvicorn" in sys.modules else unseen)
        except ValueError:
            return  # Only the main thread may set one.
        _handler, _c_handler = weakref.ref(unseen.handler), _system_handler()
        _update_sigterm()


def note_undelivered(has_any: "Callable[[], bool]") -> None:
    """While there is nothing to deliver or finish, SIGTERM ends the process at once, whatever it is doing."""
    global _has_undelivered
    # Asked again afterwards, because another thread may log in between.
    while _has_undelivered != (_has_undelivered := has_any()):
        _update_sigterm()


def _update_sigterm() -> None:
    if _our_handler() is not None:
        _arm_sigterm(_has_undelivered or bool(unfinished) or pid == 1)


def _our_handler() -> object:
    """Our handler, if it is the one that is installed."""
    if _handler is None or (handler := _handler()) is None:
        return None
    import signal

    is_ours = signal.getsignal(_SIGTERM) in (signal.SIG_DFL, handler) and _system_handler() in (None, _c_handler)
    return handler if is_ours else None


def _release_sigterm() -> None:
    global _handler
    if _our_handler() is not None:
        import signal

        try:
            signal.signal(_SIGTERM, signal.SIG_DFL)
        except ValueError:
            _arm_sigterm(False)
    _handler = None


def _system_handler() -> int | None:
    """The address of the handler in C, or None for the default. gevent, for one, sets it behind Python's back."""
    address: int | None = _c_api("PyOS_getsig")(_SIGTERM)
    return address


def _arm_sigterm(is_armed: bool) -> None:
    """Switch between Python's handler and the system's default. Unlike `signal.signal`, any thread may do this."""
    _c_api("PyOS_setsig")(_SIGTERM, _c_handler if is_armed else None)


def _c_api(name: str) -> "Callable[..., Any]":
    if name not in _c_functions:
        try:
            import ctypes

            arguments = (ctypes.c_int, ctypes.c_void_p) if name == "PyOS_setsig" else (ctypes.c_int,)
            _c_functions[name] = ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))
        except (ImportError, AttributeError):
            _c_functions[name] = lambda *_: None
    return _c_functions[name]


atexit.register(_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_prepare_fork, after_in_parent=_resume_after_fork, after_in_child=notice_fork)
