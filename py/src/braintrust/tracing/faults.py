"""A fault of ours costs part of a span, and never reaches the traced program."""

import logging

_log = logging.getLogger("braintrust")
_reported: set[tuple[str, type]] = set()


def report(step: str, error: Exception) -> None:
    """Warn once for each kind of fault. The error's text is left out, because it could quote a prompt."""
    if (step, type(error)) not in _reported:
        _reported.add((step, type(error)))
        _log.warning("Could not %s (%s). The program is not affected.", step, type(error).__name__)
        _log.debug("The fault was:", exc_info=error)
