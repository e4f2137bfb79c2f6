"""Explains the names and modules of the official SDK that this package does not have."""

_REASONS = {
    "it has no wrapper for that library. Use wrap_openai on the client under it, or @braintrust.traced": (
        "contrib setup_ai_sdk wrap_instructor wrap_openrouter"
    ),
    "every request goes through one REST client. Use braintrust.api.BraintrustClient": (
        "HTTPConnection api_conn app_conn proxy_conn"
    ),
    "the client retries by itself, and only what is safe to repeat. Configure it with braintrust.ClientConfig": (
        "RetryRequestExceptionsAdapter"
    ),
    "it has no dev server for remote evals. Run them with `braintrust eval`": "devserver",
    "it has no workflow evals, dataset pipelines, simulations or span customizers": (
        "DatasetPipeline SpanCustomizer WorkflowEval create_simulated_user dataset_pipeline define_workflow_eval "
        "set_span_customizers simulate_conversation simulation span_customizer workflow_eval"
    ),
    "it is in braintrust.api. Import it from there": (
        "BraintrustAPIError BraintrustClient BraintrustHTTPError BraintrustJSONDecodeError BraintrustOpenApiClient "
        "BraintrustTransportError LoginResult OrganizationInfo"
    ),
}


def explain(path: str) -> str | None:
    """Why there is no such dotted name, if the official SDK has it."""
    package, _, name = path.partition(".")
    if package == "braintrust":
        for reason, names in _REASONS.items():
            if name in names.split():
                return f"{path} is left out of braintrust-resilient, which is installed here: {reason}."
    return None
