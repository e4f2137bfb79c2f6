"""Running a function that is stored in Braintrust."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from braintrust._rows.masking import masked_settings
from braintrust._rows.values import ArgumentCopy, encode
from braintrust._runtime.threads import on_worker_thread
from braintrust._session.state import get_state
from braintrust.api.errors import BraintrustHTTPError
from braintrust.tracing.attachments import upload_now
from braintrust.tracing.context import current_parent_export

from .chunks import BraintrustInvokeError
from .stream import BraintrustStream


def invoke(
    function_id: str | None = None,
    version: str | None = None,
    prompt_session_id: str | None = None,
    prompt_session_function_id: str | None = None,
    project_name: str | None = None,
    project_id: str | None = None,
    slug: str | None = None,
    global_function: str | None = None,
    function_type: str | None = None,
    input: Any = None,
    messages: Sequence[Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
    tags: Sequence[str] | None = None,
    parent: Any = None,
    stream: bool = False,
    mode: str | None = None,
    strict: bool | None = None,
    overrides: Mapping[str, Any] | None = None,
    org_name: str | None = None,
    api_key: str | None = None,
    app_url: str | None = None,
    force_login: bool = False,
) -> Any:
    """Run a prompt, tool or scorer on the server, once, and return its result or a `BraintrustStream`.

    Name it by `function_id`, by `slug` with a project, by `global_function`, or by the two prompt session ids.
    The function's own failure is a `BraintrustInvokeError`.

    Args:
        messages: Added after a chat prompt's own messages.
        parent: Where the call is traced: an export string, or anything with `export()`. By default, the current
            span, experiment or logger.
        mode: How tool calls are returned: "auto", "parallel", "json" or "text".
        strict: Fail if the prompt uses a variable that `input` lacks.
        overrides: Parts of the function's definition to replace for this call.
    """
    is_in_project = slug and (project_name or project_id)
    if not (function_id or global_function or is_in_project or (prompt_session_id and prompt_session_function_id)):
        raise ValueError(
            "Say which function to run: pass function_id, slug with project_name or project_id, global_function, "
            "or prompt_session_id with prompt_session_function_id"
        )
    if version == "":
        raise ValueError("version cannot be empty. Pass None to run the latest version.")
    optional = {
        "function_id": function_id,
        "version": None if version is None else str(version),
        "prompt_session_id": prompt_session_id,
        "prompt_session_function_id": prompt_session_function_id,
        "project_name": project_name,
        "slug": slug,
        "global_function": global_function,
        "function_type": function_type,
        "messages": messages,
        "mode": mode,
        "strict": strict,
        "overrides": overrides,
    }
    if parent is None:
        parent = current_parent_export()
    # The server logs them on the call's span. The input and messages are what the function works on.
    labels = masked_settings({"metadata": metadata, "tags": tags}, get_state().masking_function)
    snapshot = ArgumentCopy()
    body = snapshot.row(
        {
            "input": input,
            **labels,
            "parent": parent.export() if hasattr(parent, "export") else parent,
            "stream": bool(stream),
            "api_version": 1,
            **{name: value for name, value in optional.items() if value is not None},
        }
    )
    account = get_state().account(api_key=api_key, app_url=app_url, org_name=org_name, force_login=force_login)
    service = account.client.invocation
    for value in (input, *(input.values() if isinstance(input, dict) else ())):
        if hasattr(type(value), "_send_spans"):
            value._send_spans()  # A scorer's `trace` only refers to spans, which the function reads on the server.
    for attachment in snapshot.attachments:
        key = attachment.reference["key"]
        try:
            final_key = upload_now(attachment, account)
        except Exception as error:
            raise OSError(f"The function was not run, because an attachment was not uploaded: {error}") from error
        if final_key != key:
            body = json.loads(encode(body).replace(key.encode(), final_key.encode()))
    try:
        result = service.invoke(body=body, project_id=project_id, org_name=org_name or account.credential.org_name)
    except BraintrustHTTPError as error:
        if error.status_code == 500:
            raise BraintrustInvokeError(f"The function failed: {error}") from error
        raise
    return BraintrustStream(result) if stream else result


invoke_async = on_worker_thread(invoke)


def init_function(project_name: str, slug: str, version: str | None = None) -> Callable[..., Any]:
    """A stored function as a task or scorer. Its first positional argument, or else its keywords, become the input."""

    def function(*args: Any, **kwargs: Any) -> Any:
        return invoke(project_name=project_name, slug=slug, version=version, input=args[0] if args else kwargs)

    function.__name__ = function.__qualname__ = f"init_function-{project_name}-{slug}-{version or 'latest'}"
    return function
