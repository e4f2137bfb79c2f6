"""Ctrl-C and SIGTERM during an eval."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from braintrust._runtime.process import handling_signals
from braintrust._runtime.threads import start_thread

_BLOCKED_SECONDS = 0.5


class _Handler:
    """A signal handler for this process only. A forked worker inherits it, and must still end when its pool says so."""

    def __init__(self, act: Callable[[int], None]) -> None:
        self._act = act
        self._process = os.getpid()

    def __call__(self, number: int, frame: object) -> None:
        if os.getpid() == self._process:
            self._act(number)
        elif number == signal.SIGINT:
            raise KeyboardInterrupt
        else:
            os._exit(128 + number)


class _Interrupt(_Handler):
    def __init__(self) -> None:
        super().__init__(lambda number: signal.default_int_handler(number, None))


def sigterm_as_ctrl_c() -> AbstractContextManager[object]:
    """For the command. In a program of the user's, what SIGTERM does is theirs to say."""
    return handling_signals([signal.SIGTERM], _Interrupt())


def _raises_keyboard_interrupt(number: int) -> bool:
    handler = signal.getsignal(number)
    return handler is signal.default_int_handler or isinstance(handler, _Interrupt)


@contextmanager
def ctrl_c_cancels(task: "asyncio.Task[object]", pressed: threading.Event) -> Iterator[None]:
    """Put off `KeyboardInterrupt` until the block ends. Raised at a random line, it breaks asyncio and spans."""
    loop, noticed = task.get_loop(), threading.Event()

    def handle(number: int) -> None:
        if pressed.is_set():
            raise asyncio.CancelledError if asyncio.current_task(loop) else KeyboardInterrupt
        pressed.set()
        if not loop.is_closed():
            loop.call_soon_threadsafe(cancel)
            start_thread(lambda: insist(number), "ctrl-c")

    def cancel() -> None:
        noticed.set()
        task.cancel()

    def insist(number: int) -> None:
        """A second signal is the only way into code that blocks the loop."""
        while not noticed.wait(_BLOCKED_SECONDS):
            if hasattr(signal, "pthread_kill"):
                signal.pthread_kill(threading.main_thread().ident or 0, number)
            else:
                signal.raise_signal(number)

    numbers = list(filter(_raises_keyboard_interrupt, (signal.SIGINT, signal.SIGTERM)))
    try:
        with handling_signals(numbers, _Handler(handle)):
            try:
                yield
            finally:
                noticed.set()
    finally:
        if pressed.is_set():
            raise KeyboardInterrupt from None
