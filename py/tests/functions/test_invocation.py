import asyncio
import dataclasses
import json
import threading

import pytest

import braintrust
from braintrust import BraintrustInvokeError, invoke
from braintrust.api import BraintrustClient, BraintrustHTTPError, BraintrustTransportError
from braintrust.testing.faults import CutBody, Delay, LoseResponse, Reset, Status

ECHO = {"project_name": "app", "slug": "echo"}


@pytest.fixture
def backend(braintrust_local):
    braintrust_local.runs = []
    braintrust_local.echo_id = braintrust_local.register_function(
        "app", "echo", lambda input: braintrust_local.runs.append(input) or input
    )
    return braintrust_local


def sent(backend):
    return [json.loads(request.body) for request in backend.requests("invoke")]


def test_each_way_to_name_a_function(backend):
    backend.register_function(None, "Upper", str.upper)
    project_id = backend.objects("project")[0]["id"]
    assert invoke(**ECHO, input={"a": "é"}) == {"a": "é"}
    assert invoke(backend.echo_id, input=2) == 2
    assert invoke(project_id=project_id, slug="echo") is None
    assert invoke(global_function="Upper", input="a") == "A"
    with pytest.raises(ValueError, match="Say which function"):
        invoke(slug="echo")
    with pytest.raises(ValueError, match="version cannot be empty"):
        invoke(**ECHO, version="")
    assert len(sent(backend)) == 4


def test_the_request_is_what_the_official_sdk_sends(backend):
    invoke(**ECHO, input=1)
    extras = {"messages": [{"role": "user", "content": "x"}], "mode": "text", "strict": False, "overrides": {"a": 1}}
    invoke(**ECHO, **extras, tags=["t"], metadata={"m": 1}, parent="exported", org_name="local")
    base = {**ECHO, "api_version": 1, "input": None, "metadata": None, "tags": None, "parent": "", "stream": False}
    assert sent(backend) == [
        {**base, "input": 1},
        {**base, **extras, "tags": ["t"], "metadata": {"m": 1}, "parent": "exported"},
    ]
    assert [request.headers.get("x-bt-org-name") for request in backend.requests("invoke")] == [None, "local"]


def test_the_parent_defaults_to_what_is_being_traced(backend):
    logger = braintrust.init_logger("app")
    assert logger.id  # Or its export would change from the name to the id on the way.
    with logger.start_span("outer") as span:
        invoke(**ECHO)
        invoke(**ECHO, parent=logger)
    assert [body["parent"] for body in sent(backend)] == [span.export(), logger.export()]


def test_input_may_hold_dataclasses_and_attachments(backend):
    @dataclasses.dataclass
    class Question:
        file: object

    attachment = braintrust.Attachment(data=b"abc", filename="a.txt", content_type="text/plain")
    assert invoke(**ECHO, input=Question(attachment)) == {"file": attachment.reference}
    operations = [request.operation for request in backend.requests()]
    assert operations.index("setAttachmentStatus") < operations.index("invoke")


def test_the_function_is_not_run_without_its_attachment(backend):
    backend.fault("initAttachment", Status(403))
    with pytest.raises(OSError, match="attachment was not uploaded"):
        invoke(**ECHO, input=braintrust.Attachment(data=b"abc", filename="a.txt", content_type="text/plain"))
    assert sent(backend) == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [408, 429, 502, 503, 504, 400])
def test_a_failing_status_surfaces_after_one_attempt(backend, status, stream):
    backend.fault("invoke", Status(status, {"Retry-After": "0"}))
    with pytest.raises(BraintrustHTTPError) as raised:
        invoke(**ECHO, stream=stream)
    assert (raised.value.status_code, len(sent(backend))) == (status, 1)


@pytest.mark.parametrize(("fault", "runs"), [(LoseResponse(), 1), (CutBody(), 1), (Reset(), 0)])
def test_a_lost_answer_is_not_paid_for_twice(backend, fault, runs):
    backend.fault("invoke", fault)
    with pytest.raises(BraintrustTransportError, match="not sent again"):
        invoke(**ECHO, input="long enough to cut")
    assert (len(sent(backend)), len(backend.runs)) == (1, runs)


def test_a_timeout_is_not_retried(backend):
    braintrust.login()
    backend.fault("invoke", Delay(120))
    with braintrust.call_options(timeout=0.5), pytest.raises(BraintrustTransportError) as raised:
        invoke(**ECHO)
    assert raised.value.attempts == 1


def test_a_failing_function_is_its_own_error_and_never_opens_the_breaker(backend):
    backend.register_function("app", "divide", lambda input: 1 / input)
    for _ in range(8):
        with pytest.raises(BraintrustInvokeError, match="ZeroDivisionError") as raised:
            invoke(project_name="app", slug="divide", input=0)
        assert raised.value.__cause__.status_code == 500
    assert invoke(project_name="app", slug="divide", input=2) == 0.5
    assert len(sent(backend)) == 9


def test_async_calls_all_run_at_once_in_the_callers_span(backend):
    barrier = threading.Barrier(40, timeout=60)
    backend.register_function("app", "meet", lambda input: barrier.wait())

    logger = braintrust.init_logger("app")
    assert logger.id  # Or its export would change from the name to the id on the way.
    assert logger.id  # Until the project is known, an export string names it in another way.

    async def main():
        with logger.start_span("outer") as span:
            calls = [braintrust.invoke_async(project_name="app", slug="meet") for _ in range(40)]
            return sorted(await asyncio.gather(*calls)), span.export()

    results, parent = asyncio.run(main())
    assert results == list(range(40))
    assert {body["parent"] for body in sent(backend)} == {parent}


def test_stored_functions_as_task_and_scorer(backend):
    backend.register_function("app", "same", lambda input: float(input["output"] == input["expected"]))
    cases = [{"input": "a", "expected": "a"}, {"input": "b", "expected": "c"}]
    result = braintrust.Eval(
        "app", cases, braintrust.init_function("app", "echo"), [braintrust.init_function("app", "same")]
    )
    assert result.summary.scores["init_function-app-same-latest"].score == 0.5
    scored = next(body["input"] for body in sent(backend) if body["slug"] == "same")
    assert scored["trace"]["trace_ref"]["object_id"] == result.summary.experiment_id


@pytest.fixture
def client(backend):
    with BraintrustClient() as client:
        client.auth.login()
        yield client


def test_invoking_by_id_through_the_rest_client(backend, client):
    assert client.invocation.post_function_id_invoke(backend.echo_id, body={"input": [1]}) == [1]
    with client.invocation.post_function_id_invoke(backend.echo_id, body={"input": "a", "stream": True}) as events:
        assert list(events) == [("text_delta", '"a"'), ("done", "")]
    backend.fault("postFunctionIdInvoke", Status(503))
    with pytest.raises(BraintrustHTTPError):
        client.invocation.post_function_id_invoke(backend.echo_id)
    assert len(backend.requests("postFunctionIdInvoke")) == 3


def test_launching_an_eval(backend, client):
    body = {
        "project_id": backend.objects("project")[0]["id"],
        "data": {"data": [{"input": 1}]},
        "task": {"function_id": backend.echo_id},
        "scores": [{"function_id": backend.register_function("app", "half", lambda input: 0.5)}],
    }
    assert client.invocation.eval_launch(body=body)["scores"]["half"]["score"] == 0.5
    backend.fault("evalLaunch", LoseResponse())
    with pytest.raises(BraintrustTransportError):
        client.invocation.eval_launch(body=body)
    assert len(backend.requests("evalLaunch")) == 2

    started = b"event: start\ndata: {}\n\n"
    backend.fault("evalLaunch", Status(200, body=started + b"event: summary\ndata: {}\n\n"), Status(200, body=started))
    assert [each.event for each in client.invocation.eval_launch(body={**body, "stream": True})] == ["start", "summary"]
    with pytest.raises(BraintrustTransportError, match="ended before"):
        list(client.invocation.eval_launch(body={**body, "stream": True}))


def test_force_login_makes_the_account_the_default(braintrust_local):
    braintrust_local.register_function(None, "Echo", lambda input: input)
    braintrust.login()
    key = braintrust_local.add_api_key()
    braintrust.invoke(global_function="Echo", api_key=key)
    braintrust.invoke(global_function="Echo")
    braintrust.invoke(global_function="Echo", api_key=key, force_login=True)
    braintrust.invoke(global_function="Echo")
    used = [request.headers["authorization"].split()[1] for request in braintrust_local.requests("invoke")]
    assert used == [key, braintrust_local.api_key, key, key]
    assert len(braintrust_local.requests("login")) == 3


def test_metadata_and_tags_are_masked_but_the_function_gets_its_input(backend):
    braintrust.set_masking_function(lambda value: json.loads(json.dumps(value).replace("Ada", "***")))
    assert invoke(**ECHO, input="Ada", metadata={"user": "Ada"}, tags=["for Ada"]) == "Ada"
    [body] = sent(backend)
    assert (body["metadata"], body["tags"]) == ({"user": "***"}, ["for ***"])
