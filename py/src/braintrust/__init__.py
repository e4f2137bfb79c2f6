"""An independent Python SDK for Braintrust. Names are imported on first use."""

import sys
from importlib import import_module

from braintrust import _exit, _left_out  # noqa: F401
from braintrust._lazy import load_export

# Importing `typing` for this name alone would be most of the package's import time.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._ingest.results import BraintrustDeliveryError as BraintrustDeliveryError, FlushResult as FlushResult
    from ._state import (
        BraintrustState as BraintrustState,
        flush as flush,
        login as login,
        org_id as org_id,
        set_masking_function as set_masking_function,
        user_info as user_info,
    )
    from .api import ClientConfig as ClientConfig, call_options as call_options, set_http_adapter as set_http_adapter
    from .datasets import Dataset as Dataset, init_dataset as init_dataset
    from .experiments import (
        Experiment as Experiment,
        GitMetadataSettings as GitMetadataSettings,
        ReadonlyExperiment as ReadonlyExperiment,
        RepoInfo as RepoInfo,
        init as init,
        init_experiment as init_experiment,
        log as log,
        summarize as summarize,
    )
    from .framework import (
        BaseExperiment as BaseExperiment,
        Eval as Eval,
        EvalAsync as EvalAsync,
        EvalCase as EvalCase,
        EvalHooks as EvalHooks,
        EvalResult as EvalResult,
        EvalResultWithSummary as EvalResultWithSummary,
        Evaluator as Evaluator,
        Reporter as Reporter,
        Trace as Trace,
    )
    from .functions.chunks import (
        BraintrustConsoleChunk as BraintrustConsoleChunk,
        BraintrustErrorChunk as BraintrustErrorChunk,
        BraintrustInvokeError as BraintrustInvokeError,
        BraintrustJsonChunk as BraintrustJsonChunk,
        BraintrustProgressChunk as BraintrustProgressChunk,
        BraintrustStreamChunk as BraintrustStreamChunk,
        BraintrustTextChunk as BraintrustTextChunk,
    )
    from .functions.definitions import (
        CodeFunction as CodeFunction,
        CodeParameters as CodeParameters,
        CodePrompt as CodePrompt,
    )
    from .functions.invocation import init_function as init_function, invoke as invoke, invoke_async as invoke_async
    from .functions.projects import projects as projects
    from .functions.sandboxes import (
        RegisteredSandboxFunction as RegisteredSandboxFunction,
        RegisterSandboxResult as RegisterSandboxResult,
        SandboxConfig as SandboxConfig,
        register_sandbox as register_sandbox,
    )
    from .functions.stream import BraintrustStream as BraintrustStream
    from .prompts.load_info import LoadedResource as LoadedResource, LoadInfo as LoadInfo
    from .prompts.loading import (
        get_prompt_versions as get_prompt_versions,
        load_parameters as load_parameters,
        load_prompt as load_prompt,
        load_prompt_async as load_prompt_async,
    )
    from .prompts.parameters import RemoteEvalParameters as RemoteEvalParameters
    from .prompts.prompt import Prompt as Prompt, PromptData as PromptData
    from .score import Classification as Classification, Score as Score, Scorer as Scorer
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
    from .tracing.attachments import (
        Attachment as Attachment,
        BaseAttachment as BaseAttachment,
        ExternalAttachment as ExternalAttachment,
        JSONAttachment as JSONAttachment,
        ReadonlyAttachment as ReadonlyAttachment,
    )
    from .tracing.context import (
        current_experiment as current_experiment,
        current_logger as current_logger,
        current_span as current_span,
        inject_trace_context as inject_trace_context,
        parent_context as parent_context,
        permalink as permalink,
        start_span as start_span,
        update_span as update_span,
    )
    from .tracing.decorator import traced as traced
    from .tracing.log_handler import BraintrustLogHandler as BraintrustLogHandler
    from .tracing.logger import Logger as Logger, init_logger as init_logger
    from .tracing.span import NOOP_SPAN as NOOP_SPAN, Span as Span, SpanTypeAttribute as SpanTypeAttribute
    from .tracing.threads import TracedThreadPoolExecutor as TracedThreadPoolExecutor
    from .tracing.w3c import extract_trace_context as extract_trace_context

_EXPORTS = {
    ".framework": (
        "BaseExperiment",
        "Eval",
        "EvalAsync",
        "EvalCase",
        "EvalHooks",
        "EvalResult",
        "EvalResultWithSummary",
        "Evaluator",
        "Reporter",
        "Trace",
    ),
    ".score": ("Classification", "Score", "Scorer"),
    ".tracing.w3c": ("extract_trace_context",),
    ".tracing.threads": ("TracedThreadPoolExecutor",),
    ".tracing.span": ("NOOP_SPAN", "Span", "SpanTypeAttribute"),
    ".tracing.logger": ("Logger", "init_logger"),
    ".tracing.log_handler": ("BraintrustLogHandler",),
    ".tracing.decorator": ("traced",),
    ".tracing.context": (
        "current_experiment",
        "current_logger",
        "current_span",
        "inject_trace_context",
        "parent_context",
        "permalink",
        "start_span",
        "update_span",
    ),
    ".tracing.attachments": (
        "Attachment",
        "BaseAttachment",
        "ExternalAttachment",
        "JSONAttachment",
        "ReadonlyAttachment",
    ),
    ".experiments": (
        "Experiment",
        "GitMetadataSettings",
        "ReadonlyExperiment",
        "RepoInfo",
        "init",
        "init_experiment",
        "log",
        "summarize",
    ),
    ".datasets": ("Dataset", "init_dataset"),
    "._ingest.results": ("BraintrustDeliveryError", "FlushResult"),
    ".functions.chunks": (
        "BraintrustConsoleChunk",
        "BraintrustErrorChunk",
        "BraintrustInvokeError",
        "BraintrustJsonChunk",
        "BraintrustProgressChunk",
        "BraintrustStreamChunk",
        "BraintrustTextChunk",
    ),
    ".functions.definitions": ("CodeFunction", "CodeParameters", "CodePrompt"),
    ".functions.invocation": ("init_function", "invoke", "invoke_async"),
    ".functions.projects": ("projects",),
    ".functions.sandboxes": ("RegisteredSandboxFunction", "RegisterSandboxResult", "SandboxConfig", "register_sandbox"),
    ".functions.stream": ("BraintrustStream",),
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
#: Reachable as attributes after a bare `import braintrust`.
_MODULES = ("api", "framework", "generated_types", "score", "util", "version", "xact_ids")

sys.meta_path.append(_left_out.Finder)

if not TYPE_CHECKING:
    __all__ = [name for names in _EXPORTS.values() for name in names]

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return import_module(f".{name}", __name__)
        if reason := _left_out.explain(f"{__name__}.{name}"):
            raise AttributeError(reason)
        return load_export(__name__, _EXPORTS, name)

    def __dir__() -> list[str]:
        return sorted(__all__)
