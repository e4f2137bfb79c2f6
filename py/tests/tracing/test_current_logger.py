import asyncio
import contextvars
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import braintrust
from braintrust import current_experiment, current_logger, init_logger, start_span


def as_tasks(*steps):
    """Run generators as tasks that take turns at each `yield`."""

    async def run(generator):
        for _ in generator:
            await asyncio.sleep(0)

    async def main():
        await asyncio.gather(*map(run, steps))

    asyncio.run(main())


def as_threads(*steps):
    turn = threading.Barrier(len(steps))
    with ThreadPoolExecutor(len(steps)) as pool:
        list(pool.map(lambda generator: [turn.wait(30) for _ in generator], steps))


def names(rows):
    return sorted(row["span_attributes"]["name"] for row in rows)


@pytest.mark.parametrize("side_by_side", [as_tasks, as_threads])
def test_each_task_or_thread_writes_where_it_chose(braintrust_local, side_by_side):
    def serve(name, init, current):
        own = init(name)
        yield
        assert current() is own
        start_span(name).end()

    side_by_side(
        serve("a", init_logger, current_logger),
        serve("b", init_logger, current_logger),
        serve("c", lambda name: braintrust.init("p", name), current_experiment),
        serve("d", lambda name: braintrust.init("p", name), current_experiment),
    )
    assert [names(braintrust_local.rows(project=name)) for name in "ab"] == [["a"], ["b"]]
    assert [names(braintrust_local.rows(experiment=name)) for name in "cd"] == [["c"], ["d"]]


def test_code_that_chose_nothing_gets_the_latest(braintrust_local):
    def lifespan(name):
        init_logger(name)
        yield

    as_tasks(lifespan("earlier"), lifespan("app"))
    start_span("request").end()
    assert names(braintrust_local.rows(project="app")) == ["request"]


def test_a_tenant_s_logger_does_not_replace_the_one_that_other_requests_inherit(braintrust_local):
    usual = init_logger("usual")
    contextvars.copy_context().run(init_logger, "tenant")
    assert contextvars.copy_context().run(current_logger) is usual
    with braintrust.TracedThreadPoolExecutor(1) as pool:
        pool.submit(init_logger, "tenant").result()
        assert pool.submit(current_logger).result() is usual


def test_a_state_has_its_own_logger_and_is_not_kept_by_the_context(braintrust_local):
    usual, state = init_logger("usual"), braintrust.BraintrustState()
    logger, experiment = init_logger("apart", state=state), braintrust.init("p", state=state, set_current=False)
    assert logger.state is experiment.state is state is not usual.state
    assert (current_logger(), state.current_logger) == (usual, logger)
    reference = weakref.ref(state)
    del state, logger, experiment
    gc.collect()
    assert reference() is None


@pytest.fixture
def keys(braintrust_local):
    return {org: braintrust_local.add_api_key(org_name=org) for org in ("a", "b")}


def rows_of(backend, key):
    braintrust.flush()
    with braintrust.api.BraintrustOpenApiClient(api_key=key, api_url=backend.url) as api:
        [project] = api.projects.get_project()["objects"]
        return api.logs.get_project_logs_id_fetch(project["id"])["events"]


@pytest.mark.parametrize("side_by_side", [as_tasks, as_threads])
@pytest.mark.parametrize("force_login", [False, True])
def test_tenants_with_a_key_each_and_one_project_name_stay_apart(braintrust_local, keys, side_by_side, force_login):
    def serve(org):
        logger = init_logger("app", api_key=keys[org], force_login=force_login)
        with start_span(f"{org} root") as span:
            exported = span.export()
        yield
        start_span(f"{org} exported", parent=exported).end()
        headers = {"traceparent": f"00-{org * 32}-{org * 16}-01", "baggage": "braintrust.parent=project_name:app"}
        start_span(f"{org} remote", parent=braintrust.extract_trace_context(headers)).end()
        braintrust.update_span(exported, output=org)
        assert braintrust.org_id() == logger.org_id

    side_by_side(serve("a"), serve("b"))
    for org, key in keys.items():
        rows = rows_of(braintrust_local, key)
        assert names(rows) == [f"{org} exported", f"{org} remote", f"{org} root"]
        assert {row["output"] for row in rows} == {None, org}


def test_a_key_that_the_program_set_up_first_stays_the_default(braintrust_local, keys):
    first = init_logger("app", api_key=keys["a"])
    exported = first.start_span("root").export()

    def serve():
        init_logger("app", api_key=keys["b"])
        yield
        assert braintrust.org_id() == first.org_id

    as_tasks(serve())
    list(serve())
    start_span("child", parent=exported).end()
    assert names(rows_of(braintrust_local, keys["a"])) == ["child", "root"]


def test_an_eval_s_spans_go_to_its_experiment_and_leave_the_logger_current(braintrust_local):
    logger = init_logger("app")
    task = braintrust.traced(name="work")(lambda input: current_logger() is logger)
    [result] = braintrust.Eval("p", data=[{"input": 1}], task=task, scores=[], experiment_name="e").results
    assert result.output and current_experiment() is None
    assert "work" in names(braintrust_local.rows(experiment="e"))
