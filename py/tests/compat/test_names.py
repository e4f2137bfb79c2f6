"""The names that programs written for the official SDK use, and their parameters."""

import pkgutil
import subprocess
import sys

import pytest

import both_sdks
import braintrust

LOGIN = "app_url api_key org_name"
SPAN = "name type span_attributes start_time set_current parent propagated_event"
ROW = "input output expected error tags scores metadata metrics id"
FEEDBACK = "id! scores expected tags comment metadata source"
INIT = (
    f"project experiment description dataset parameters open=False base_experiment is_public=False {LOGIN} metadata "
    "tags git_metadata_settings set_current=True update project_id base_experiment_id repo_info state"
)
LOAD_PROMPT = f"project slug version project_id id defaults no_trace=False environment {LOGIN}"
EVAL = (
    "name! data! task! scores classifiers experiment_name trial_count=1 metadata tags is_public=False update=False "
    "reporter timeout max_concurrency project_id base_experiment_name base_experiment_id git_metadata_settings "
    "repo_info error_score_handler description summarize_scores=True no_send_logs=False parameters on_start stream "
    "parent state enable_cache=True cancel_event"
)
INVOKE = (
    "function_id version prompt_session_id prompt_session_function_id project_name project_id slug global_function "
    "function_type input messages metadata tags parent stream=False mode strict overrides org_name api_key app_url "
    "force_login=False"
)
CONNECTION = "api_url proxy_url session adapter transport enable_sdk_retries"
CODE = "* handler! name slug description parameters returns if_exists metadata tags"

# `!` marks a required parameter, and the default is None unless shown. Those after `*` are keywords. `**` takes more.
PARAMETERS = {
    "api.BraintrustClient": f"* api_key app_url {CONNECTION}",
    "api.BraintrustOpenApiClient": f"* api_key {CONNECTION}",
    "api.BraintrustOpenApiClient.from_transport": "* transport! router! api_key!",
    "api.EndpointRouter": "app_url! api_url proxy_url is_universal_api=False",
    "api.EndpointRouter.base_url": "target!",
    "api.EndpointRouter.resolve": "target! path!",
    "api.LoginResult": "organization! api_url! proxy_url! response!",
    "api.OrganizationInfo": "id! name! api_url! proxy_url! realtime_url! is_universal_api! git_metadata! raw!",
    "api.RetryPolicy": (
        "max_attempts=4 max_elapsed_time=60.0 timeout=20.0 retryable_statuses=... backoff_factor=0.5 max_backoff=10.0"
    ),
    "api.RetryPolicy.for_mode": "mode!",
    "login": f"{LOGIN} force_login=False",
    "set_http_adapter": "adapter!",
    **dict.fromkeys(("wrap_openai", "wrap_anthropic"), "client!"),
    "wrap_litellm": "litellm!",
    "auto_instrument": "* span_customizers",
    **dict.fromkeys(("init", "init_experiment"), INIT),
    "GitMetadataSettings": "collect='all' fields=...",
    "RepoInfo": "commit branch tag dirty author_name author_email commit_message commit_time git_diff",
    "Experiment.log": f"{ROW} dataset_record_id allow_concurrent_with_spans=False",
    **dict.fromkeys(("Experiment.log_feedback", "Logger.log_feedback"), FEEDBACK),
    **dict.fromkeys(("Experiment.update_span", "Logger.update_span"), "id! **"),
    **dict.fromkeys(("Experiment.start_span", "Logger.start_span", "Span.start_span"), f"{SPAN} **"),
    **dict.fromkeys(("Experiment.fetch", "Dataset.fetch", "ReadonlyExperiment.fetch"), "batch_size"),
    **dict.fromkeys(("Experiment.summarize", "summarize"), "summarize_scores=True comparison_experiment_id"),
    "ReadonlyExperiment.as_dataset": "batch_size",
    "init_dataset": (
        f"project name description version {LOGIN} project_id metadata use_output=False _internal_btql state "
        "environment dataset_id"
    ),
    "Dataset.insert": "input expected tags metadata id output",
    "Dataset.update": "id! input expected tags metadata",
    "Dataset.delete": "id!",
    "Dataset.summarize": "summarize_data=True",
    "init_logger": f"project project_id async_flush=True {LOGIN} force_login=False set_current=True state environment",
    "Logger.log": f"{ROW} allow_concurrent_with_spans=False",
    "Logger.emit_log": "body! level! metadata **",
    **{f"Logger.{level}": "body! metadata **" for level in ("trace", "debug", "info", "warn", "error", "fatal")},
    "start_span": f"{SPAN} state **",
    **dict.fromkeys(("log", "Span.log", "Span.log_feedback", "Prompt.build"), "**"),
    "Span.set_attributes": "name type span_attributes",
    **dict.fromkeys(("Span.end", "Span.close"), "end_time"),
    "Span.inject": "carrier",
    "update_span": "exported! **",
    "inject_trace_context": "carrier span",
    "extract_trace_context": "headers!",
    "permalink": "slug! org_name app_url",
    **dict.fromkeys(("load_prompt", "load_prompt_async"), LOAD_PROMPT),
    "Prompt.from_prompt_data": "name! prompt_data!",
    "load_parameters": f"project slug version project_id id environment {LOGIN}",
    "RemoteEvalParameters": "id! project_id! name! slug! version! schema! data!",
    "RemoteEvalParameters.validate": "data!",
    "get_prompt_versions": "project_id! prompt_id!",
    **dict.fromkeys(("Eval", "EvalAsync"), EVAL),
    "EvalCase": "input! expected metadata tags trial_count id _xact_id created origin upsert_id",
    "BaseExperiment": "name",
    "framework.EvalResult": "input! output! scores! classifications expected metadata tags error exc_info origin",
    "framework.EvalResultWithSummary": "summary! results!",
    "Reporter": "name! report_eval! report_run!",
    "Score": "name! score metadata=... error",
    "Classification": "id! name label metadata",
    **dict.fromkeys(("score.Scorer.eval", "score.Scorer.eval_async"), "output! expected **"),
    **dict.fromkeys(("invoke", "invoke_async"), INVOKE),
    "init_function": "project_name! slug! version",
    "Attachment": "* data! filename! content_type!",
    "JSONAttachment": "data! * filename='data.json' pretty=False",
    "ExternalAttachment": "* url! filename! content_type!",
    "ReadonlyAttachment": "reference!",
    "projects.create": "name! project_group_name",
    **dict.fromkeys(("project.tools.create", "project.classifiers.create"), CODE),
    "project.prompts.create": "* name slug description id prompt messages model! params tools if_exists metadata tags",
    "project.parameters.create": "* name! schema! slug description if_exists metadata",
    "register_sandbox": (
        "name! project! sandbox! * entrypoints description metadata if_exists api_key app_url org_name state"
    ),
    "SandboxConfig": "provider! snapshot_ref!",
    "RegisterSandboxResult": "project_id! functions!",
    "RegisteredSandboxFunction": "eval_name! id! name! slug!",
}
OTHER_NAMES = """
    api.BraintrustAPIError api.BraintrustHTTPError api.BraintrustJSONDecodeError api.BraintrustRetryExhaustedError
    api.BraintrustTransportError api.BraintrustTransportRetryExhaustedError api.RequestTarget api.RetryMode api.types
    util.AugmentedHTTPError xact_ids.load_pretty_xact xact_ids.prettify_xact score.Scorer framework.ReporterDef
    framework.default_error_score_handler BraintrustState current_experiment current_logger org_id user_info Experiment
    ReadonlyExperiment ExperimentSummary SummarySuccess SummarySkipped ScoreSummary MetricSummary DatasetSummary
    DataSummary Dataset Logger BraintrustLogHandler Span NOOP_SPAN SpanTypeAttribute TracedThreadPoolExecutor
    parent_context traced current_span flush set_masking_function Prompt EvalHooks BraintrustInvokeError
    BraintrustStream BraintrustTextChunk BraintrustJsonChunk BraintrustErrorChunk BraintrustConsoleChunk
    BraintrustProgressChunk BaseAttachment projects SpanAttributes register_otel_flush setup_pydantic_ai
""".split()  # noqa: SIM905
ADDED_NAMES = """
    BraintrustDeliveryError BraintrustStreamChunk CaseCounts ClientConfig CodeFunction CodeParameters CodePrompt
    EvalResult EvalResultWithSummary Evaluator FlushResult
    flush_async LoadedResource LoadInfo PromptData Scorer SummaryFailed Trace
    call_options
""".split()  # noqa: SIM905

#: What the official SDK has beyond the documented names, on classes that both have.
NOT_KEPT = {
    "the internals of its state": """
        BraintrustState.api_client BraintrustState.api_conn BraintrustState.app_conn BraintrustState.context_manager
        BraintrustState.copy_state BraintrustState.enforce_queue_size_limit BraintrustState.flush
        BraintrustState.flush_otel BraintrustState.global_bg_logger BraintrustState.id_generator
        BraintrustState.loader_api_client BraintrustState.login_replace_api_conn BraintrustState.proxy_conn
        BraintrustState.register_otel_flush BraintrustState.reset_login_info BraintrustState.reset_parent_state
        BraintrustState.set_masking_function BraintrustState.user_info Dataset.logging_state Experiment.logging_state
        Logger.logging_state ReadonlyExperiment.logging_state""",
    "its cache of rows": "Dataset.fetched_data Experiment.fetched_data ReadonlyExperiment.fetched_data",
    "helpers for its own use": """
        Classification.as_item GitMetadataSettings.merge RemoteEvalParameters.from_function_row
        api.OrganizationInfo.from_dict framework.ReporterDef.as_dict framework.ReporterDef.as_json
        framework.ReporterDef.from_dict framework.ReporterDef.from_dict_deep project.add_code_function
        project.add_parameters project.add_prompt""",
    "what the pinned OpenAPI document lacks": "api.BraintrustOpenApiClient.project_groups SpanAttributes.log_level",
}
#: Programs get these from the SDK and do not construct them.
HANDLES = {"Dataset", "EvalHooks", "Experiment", "Logger", "Prompt", "ReadonlyExperiment"}
UNDOCUMENTED_PARAMETERS = {
    "internal=None": {"start_span", "Span.start_span", "Experiment.start_span", "Logger.start_span"},
    "span_id=None": {"Logger.start_span"},
    "root_span_id=None": {"Logger.start_span"},
    "_create_in_project_group=None": {"init_logger"},
    "keyword message=None": {"api.BraintrustJSONDecodeError"},
}


def signatures(side):
    paths = {path for path in (*PARAMETERS, *OTHER_NAMES) if not path.startswith("project")}
    return both_sdks.run(side, "signatures", *paths)["signatures"]


def expanded(text):
    positional, _, keywords = f" {text} ".partition(" * ")
    words = positional.split() + [f"keyword {word}" for word in keywords.split()]
    return [word if "=" in word or word == "**" else word[:-1] if "!" in word else f"{word}=None" for word in words]


def accepts(ours, theirs):
    """Whether each call that fits `theirs` means the same to `ours`, which may add parameters that have defaults."""
    by_position = [[each for each in side if not each.startswith(("keyword ", "*"))] for side in (ours, theirs)]
    is_in_order = all(mine.startswith(other) for mine, other in zip(*by_position, strict=False))
    ours_by_name, theirs_by_name = ({each.partition("=")[0]: each for each in side} for side in (ours, theirs))
    keeps_all = all(ours_by_name.get(name, "").startswith(each) for name, each in theirs_by_name.items())
    needs_no_more = all("=" in each or "*" in each for name, each in ours_by_name.items() if name not in theirs_by_name)
    return is_in_order and keeps_all and needs_no_more


def test_documented_names_take_their_parameters_in_order():
    ours = signatures("ours")
    assert [name for name in (*PARAMETERS, *OTHER_NAMES) if name not in ours] == []
    assert {name: ours[name] for name, text in PARAMETERS.items() if not accepts(ours[name], expanded(text))} == {}


def test_a_call_that_fits_the_official_signature_fits_ours():
    official, ours = signatures("official"), signatures("ours")
    assert set(PARAMETERS) <= set(official)
    assert set(official) - set(ours) == {name for names in NOT_KEPT.values() for name in names.split()}

    wrong = {}
    for name in official.keys() & ours.keys() - HANDLES:
        theirs = [each for each in official[name] or () if name not in UNDOCUMENTED_PARAMETERS.get(each, ())]
        # Their one parameter has another name, and a pure pass-through shows none.
        is_renamed = name.endswith((".from_dict", ".from_dict_deep", ".report_progress")) and len(ours[name]) == 1
        if official[name] not in (None, ["*", "**"]) and not is_renamed and not accepts(ours[name], theirs):
            wrong[name] = (theirs, ours[name])
    assert wrong == {}


def test_the_export_list():
    kept = {name for name in (*PARAMETERS, *OTHER_NAMES) if "." not in name}
    assert sorted(braintrust.__all__) == sorted(kept | set(ADDED_NAMES))


@pytest.mark.parametrize("package", ["braintrust", "braintrust.api", "braintrust.experiments", "braintrust.testing"])
def test_no_export_has_the_name_of_a_module_that_would_replace_it(package):
    package = pkgutil.resolve_name(package)
    assert {module.name for module in pkgutil.iter_modules(package.__path__)} & set(package.__all__) == set()
    assert all(hasattr(package, name) for name in package.__all__)


def test_importing_the_package_loads_almost_nothing_yet_its_modules_are_attributes():
    code = """
import importlib, sys
before = set(sys.modules)
import braintrust
print(*sorted(set(sys.modules) - before - {"atexit"}))
braintrust.api.BraintrustClient, braintrust.util.AugmentedHTTPError, braintrust.framework.ReporterDef
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == [
        "braintrust",
        "braintrust._runtime",
        "braintrust._runtime.lazy",
        "braintrust._runtime.left_out",
        "braintrust._runtime.process",
    ]
