"""The bridge from the standard `logging` module."""

import logging
import threading
from collections.abc import Mapping
from typing import Any

from braintrust.api.options import current_options

from .logger import TEMPLATE, Logger

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime"}
_LEVELS = ((50, "fatal"), (40, "error"), (30, "warn"), (20, "info"), (10, "debug"))


class BraintrustLogHandler(logging.Handler):
    """Logs each record as a row of type `log`, with its arguments and `extra` fields as metadata."""

    def __init__(self, logger: Logger, level: int | str = logging.NOTSET) -> None:
        super().__init__(level)
        self._logger = logger

    def filter(self, record: logging.LogRecord) -> Any:
        # Delivering a row logs too, which would never end. This runs before the handler's lock is taken.
        source = record.name.partition(".")[0]
        # A request's own records would wait for a row whose delivery may be waiting for that request.
        is_in_request = source == "urllib3" and self._logger._sink.is_synchronous
        return not (source == "braintrust" or is_in_request or current_options.get().delivering) and super().filter(
            record
        )

    def emit(self, record: logging.LogRecord) -> None:
        try:
            level = next((name for floor, name in _LEVELS if record.levelno >= floor), "trace")
            logger, body, metadata = self._logger, self.format(record), _metadata(record)
            logger._sent(lambda: logger._log_message(body, level, metadata, record.created))
        except Exception:
            self.handleError(record)

    def flush(self) -> None:
        # `logging` calls this at exit too, where the SDK's own hook waits, and for a bounded time.
        if threading.main_thread().is_alive():
            self._logger.flush()


def _metadata(record: logging.LogRecord) -> dict[str, Any]:
    metadata = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
    if record.args:
        arguments = record.args.items() if isinstance(record.args, Mapping) else enumerate(record.args)
        metadata.update({f"{TEMPLATE}.parameter.{name}": value for name, value in arguments})
        metadata[TEMPLATE] = record.msg
    return {
        **metadata,
        "logger.name": record.name,
        "code.file.path": record.pathname,
        "code.function.name": record.funcName,
        "code.line.number": record.lineno,
    }
