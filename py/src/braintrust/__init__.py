"""An independent Python SDK for Braintrust. Names are imported on first use."""

from ._runtime import lazy as _lazy, left_out as _left_out, process as _process

#: Reachable as attributes after a bare `import braintrust`.
_MODULES = (
    *("api", "framework", "framework2", "functions", "generated_types", "git_fields", "logger", "logs", "parameters"),
    *("prompt", "sandbox", "score", "span_types", "trace", "util", "version", "xact_ids"),
    *("auto", "integrations", "oai", "otel", "wrappers"),
)

_process.on_exit_after_workers = lambda: _lazy.import_module("._session.state", __name__).take_over_from_workers()

# Importing `typing` for this name alone would be most of the package's import time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return _lazy.import_module(f".{name}", __name__)
        if reason := _left_out.explain(f"{__name__}.{name}"):
            raise AttributeError(reason)
        return _lazy.load_export(__name__, name)

    def __dir__() -> list[str]:
        return sorted(_lazy.exports(__name__))
