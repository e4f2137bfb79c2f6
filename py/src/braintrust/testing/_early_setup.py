"""What an application set up while pytest was importing it, before any fixture could isolate it."""

import gc

import pytest

from braintrust._session.destinations import Destination
from braintrust._session.state import BraintrustState, get_state
from braintrust.tracing.sink import GLOBAL_PROJECT, Sink


class EarlySetup:
    """Left alone, `logger = init_logger(...)` at the top of a module would send a test's rows to the real service."""

    def __init__(self) -> None:
        # One scan for each pytest run spares programs a registry of their loggers.
        self._sinks = [each for each in gc.get_objects() if type(each) is Sink]
        self._current_logger = get_state().current_logger
        self._masking_function = get_state().masking_function

    def carry_into(self, state: BraintrustState, monkeypatch: pytest.MonkeyPatch) -> None:
        state.current_logger, state.masking_function = self._current_logger, self._masking_function
        for sink in self._sinks:
            real = sink.destination
            if real.kind == "project_logs":
                name = real.known_id if real.project_name in (None, GLOBAL_PROJECT) else None
                local = Destination(state.account(), real.kind, project_name=name or real.project_name)
                monkeypatch.setattr(sink, "destination", local)
                monkeypatch.setattr(sink, "state", state)
