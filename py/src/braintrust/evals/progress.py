"""What a running eval shows on stderr."""

import sys
from typing import Any

from .text import write


class Progress:
    """A bar, if it is wanted and stderr is a terminal."""

    def __init__(self, is_wanted: bool) -> None:
        self._is_shown = is_wanted and sys.stderr is not None and sys.stderr.isatty()
        self._bar: Any = None

    def start(self, name: str, total: int | None) -> None:
        if self._is_shown:
            from tqdm import tqdm

            self._bar = tqdm(desc=name, total=total, unit="case", leave=False)

    def set_total(self, total: int) -> None:
        if self._bar is not None:
            self._bar.total = total

    def advance(self) -> None:
        if self._bar is not None:
            self._bar.update()

    def say(self, message: str) -> None:
        if self._is_shown:
            from tqdm import tqdm

            with tqdm.external_write_mode(sys.stderr):  # Above the bars of other evals.
                write(message, sys.stderr)
        else:
            write(message, sys.stderr)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
