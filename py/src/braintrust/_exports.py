"""The public names of this package. It holds nothing but imports, which are made on first use."""

from ._delivery.results import BraintrustDeliveryError as BraintrustDeliveryError, FlushResult as FlushResult
from ._session.state import (
    BraintrustState as BraintrustState,
    flush as flush,
    flush_async as flush_async,
    login as login,
    org_id as org_id,
    register_otel_flush as register_otel_flush,
    set_masking_function as set_masking_function,
    user_info as user_info,
)
from .api import ClientConfig as ClientConfig, call_options as call_options, set_http_adapter as set_http_adapter
from .datasets.dataset import Dataset as Dataset, init_dataset as init_dataset
from .datasets.summary import DatasetSummary as DatasetSummary, DataSummary as DataSummary
from .evals.score import Classification as Classification, Score as Score, Scorer as Scorer
from .experiments import (
    Experiment as Experiment,
    GitMetadataSettings as GitMetadataSettings,
    ReadonlyExperiment as ReadonlyExperiment,
    RepoInfo as RepoInfo,
    current_experiment as current_experiment,
    init as init,
    init_experiment as init_experiment,
    log as log,
    summarize as summarize,
)
from .experiments.summaries import (
    CaseCounts as CaseCounts,
    ExperimentSummary as ExperimentSummary,
    MetricSummary as MetricSummary,
    ScoreSummary as ScoreSummary,
    SummaryFailed as SummaryFailed,
    SummarySkipped as SummarySkipped,
    SummarySuccess as SummarySuccess,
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
from .generated_types import SpanAttributes as SpanAttributes
from .integrations.anthropic import wrap_anthropic as wrap_anthropic
from .integrations.auto import auto_instrument as auto_instrument
from .integrations.litellm import wrap_litellm as wrap_litellm
from .integrations.openai import wrap_openai as wrap_openai
from .integrations.pydantic_ai import setup_pydantic_ai as setup_pydantic_ai
from .prompts.load_info import LoadedResource as LoadedResource, LoadInfo as LoadInfo
from .prompts.loading import (
    get_prompt_versions as get_prompt_versions,
    load_parameters as load_parameters,
    load_prompt as load_prompt,
    load_prompt_async as load_prompt_async,
)
from .prompts.parameters import RemoteEvalParameters as RemoteEvalParameters
from .prompts.prompt import Prompt as Prompt, PromptData as PromptData
from .tracing.attachments import (
    Attachment as Attachment,
    BaseAttachment as BaseAttachment,
    ExternalAttachment as ExternalAttachment,
    JSONAttachment as JSONAttachment,
    ReadonlyAttachment as ReadonlyAttachment,
)
from .tracing.context import (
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
