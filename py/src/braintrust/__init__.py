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
    from .prompts.load_info import LoadedResource as LoadedResource, LoadInfo as LoadInfo
    from .prompts.loading import (
        get_prompt_versions as get_prompt_versions,
        load_parameters as load_parameters,
        load_prompt as load_prompt,
        load_prompt_async as load_prompt_async,
    )
    from .prompts.parameters import RemoteEvalParameters as RemoteEvalParameters
    from .prompts.prompt import Prompt as Prompt, PromptData as PromptData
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
    ".prompts.load_info": ("LoadedResource", "LoadInfo"),
    ".prompts.loading": ("get_prompt_versions", "load_parameters", "load_prompt", "load_prompt_async"),
    ".prompts.parameters": ("RemoteEvalParameters",),
    ".prompts.prompt": ("Prompt", "PromptData"),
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
