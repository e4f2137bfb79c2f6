"""An independent Python SDK for Braintrust. Names are imported on first use."""

from braintrust._lazy import load_export

# Importing `typing` for this name alone would be most of the package's import time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._state import (
        BraintrustState as BraintrustState,
        flush as flush,
        login as login,
        org_id as org_id,
        set_masking_function as set_masking_function,
        user_info as user_info,
    )
    from .api import ClientConfig as ClientConfig, call_options as call_options, set_http_adapter as set_http_adapter
    from .summaries import (
        CaseCounts as CaseCounts,
        DatasetSummary as DatasetSummary,
        DataSummary as DataSummary,
        ExperimentSummary as ExperimentSummary,
        MetricSummary as MetricSummary,
        ScoreSummary as ScoreSummary,
        SummaryFailed as SummaryFailed,
        SummarySkipped as SummarySkipped,
        SummarySuccess as SummarySuccess,
    )

_EXPORTS = {
    ".summaries": (
        "CaseCounts",
        "DatasetSummary",
        "DataSummary",
        "ExperimentSummary",
        "MetricSummary",
        "ScoreSummary",
        "SummaryFailed",
        "SummarySkipped",
        "SummarySuccess",
    ),
    "._state": ("BraintrustState", "flush", "login", "org_id", "set_masking_function", "user_info"),
    ".api": ("ClientConfig", "call_options", "set_http_adapter"),
}

if not TYPE_CHECKING:
    __all__ = [name for names in _EXPORTS.values() for name in names]

    def __getattr__(name: str) -> object:
        return load_export(__name__, _EXPORTS, name)

    def __dir__() -> list[str]:
        return sorted(__all__)
