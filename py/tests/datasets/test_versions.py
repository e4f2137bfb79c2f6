"""An experiment records the version whose rows were read, and needs no query for it."""

import pytest

import braintrust
from braintrust.testing.faults import Reset, Status

REFUSALS = [Status(429, {"Retry-After": "48.63"}), Status(400), Status(500), Reset(), Status(200, body='{"data":[{}]}')]


@pytest.fixture
def editor(braintrust_local):
    """Another user's handle on a dataset of three rows."""
    dataset = braintrust.init_dataset("p", "d")
    for n in range(3):
        dataset.insert(id=str(n), input=n)
    dataset.flush()
    return dataset


@pytest.fixture
def dataset(editor):
    return braintrust.init_dataset("p", "d")


def edit(editor, id="0", input="edited"):
    editor.update(id, input=input)
    editor.flush()


def inputs(rows):
    return [row["input"] for row in rows]


def inputs_at(version, **options):
    assert version
    return inputs(braintrust.init_dataset("p", "d", version=version, **options))


def evaluate(backend, data, task=lambda input: input):
    """The inputs that ran, and the version that was recorded."""
    result = braintrust.Eval("p", data, task, [])
    (experiment,) = (each for each in backend.objects("experiment") if each["id"] == result.summary.experiment_id)
    return [each.input for each in result.results], experiment["dataset_version"]


def test_an_eval_makes_no_query_and_one_fetch_more_than_the_read(braintrust_local, editor, dataset):
    edit(editor)
    ran, version = evaluate(braintrust_local, dataset)
    assert [len(braintrust_local.requests(name)) for name in ("btql", "postDatasetIdFetch")] == [0, 3]
    assert (ran, version) == ([2, 1, "edited"], editor.version)


@pytest.mark.parametrize("refusal", REFUSALS[:3])
def test_the_fetch_that_checks_the_version_cannot_fail_the_eval(braintrust_local, editor, dataset, refusal):
    braintrust_local.fault(
        "postDatasetIdFetch", lambda request: refusal if "version" in request.json() else None, times=None
    )
    assert evaluate(braintrust_local, dataset) == ([2, 1, 0], editor.version)
    assert len(braintrust_local.requests("postDatasetIdFetch")) <= 4  # A 500 is tried with a smaller page too.


@pytest.mark.parametrize("refusal", [None, REFUSALS[0]])
def test_a_trailing_deletion_is_neither_run_nor_in_the_version(braintrust_local, editor, dataset, refusal):
    editor.delete("0")
    editor.flush()
    braintrust_local.fault("btql", refusal, times=None)
    ran, version = evaluate(braintrust_local, dataset)
    edit(editor, "1")
    assert ran == inputs_at(version) == [2, 1]


@pytest.mark.parametrize("refusal", REFUSALS)
def test_version_falls_back_on_the_rows_after_one_query(braintrust_local, editor, dataset, refusal):
    edit(editor)
    newest = dataset.version
    braintrust_local.fault("btql", refusal, times=None)
    assert dataset.version == newest
    assert len(braintrust_local.requests("btql")) <= 4


def test_a_write_before_the_evals_experiment_exists_is_not_in_its_version(braintrust_local, editor, dataset):
    braintrust_local.fault("postExperiment", lambda request: edit(editor))
    ran, version = evaluate(braintrust_local, dataset)
    assert ran == inputs_at(version) == [2, 1, 0]
    ran, version = evaluate(braintrust_local, dataset)
    assert ran == inputs_at(version) == [2, 1, "edited"]


@pytest.mark.parametrize("kept_pages", [10, 1])
def test_writes_between_the_pages_of_a_read(braintrust_local, editor, dataset, monkeypatch, kept_pages):
    monkeypatch.setattr("braintrust.datasets.reading._PAGE_ROWS", 2)
    monkeypatch.setattr("braintrust.datasets.versions._KEPT_PAGES", kept_pages)

    def edit_a_row_of_each_page(request):
        edit(editor, "2", "on the first page")
        edit(editor, "0", "on the second page")

    braintrust_local.fault("postDatasetIdFetch", None, edit_a_row_of_each_page)
    ran, version = evaluate(braintrust_local, dataset)
    assert ran == inputs_at(version) == ["on the first page", 1, "on the second page"]


def test_a_filtered_dataset_records_a_version_with_its_rows(braintrust_local, editor):
    edit(editor, "1", 0)
    only = {"filter": {"op": "ge", "left": {"op": "ident", "name": ["input"]}, "right": {"op": "literal", "value": 1}}}
    ran, version = evaluate(braintrust_local, braintrust.init_dataset("p", "d", _internal_btql=only))
    assert ran == inputs_at(version, _internal_btql=only) == [2]


@pytest.mark.parametrize("refusal", REFUSALS[:2])
def test_registering_on_a_filtered_dataset_needs_no_query(braintrust_local, editor, refusal):
    only = {"filter": {"op": "ge", "left": {"op": "ident", "name": ["input"]}, "right": {"op": "literal", "value": 1}}}
    dataset = braintrust.init_dataset("p", "d", _internal_btql=only)
    braintrust_local.fault("btql", refusal, times=None)
    version = braintrust.init("p", dataset=dataset).dataset_version
    assert not braintrust_local.requests("btql")
    braintrust_local.clear_faults()
    edit(editor, "1", 0)
    assert inputs(dataset) == inputs_at(version, _internal_btql=only) == [2, 1]


def test_experiments_on_rows_that_were_read_before_record_their_version(editor, dataset):
    cases = inputs(dataset)
    for name in ("first", "second"):
        edit(editor, input=name)
        assert inputs_at(braintrust.init("p", name, dataset=dataset).dataset_version) == cases


@pytest.mark.parametrize("registers_first", [False, True])
def test_each_experiment_of_a_loop_reads_and_records_current_rows(editor, dataset, registers_first):
    for name in ("first", "second"):
        edit(editor, input=name)
        experiment = braintrust.init("p", name, dataset=dataset)
        if registers_first:
            assert experiment.id
            edit(editor, input="too late")
        cases = inputs(dataset)
        edit(editor, input="too late")
        assert cases == inputs_at(experiment.dataset_version) == [2, 1, name]
    assert inputs(dataset) == [2, 1, "too late"]


def test_the_datasets_own_writes_are_seen_by_its_next_read_and_experiment(dataset):
    assert braintrust.init("p", dataset=dataset).id
    dataset.insert(input=3)
    assert inputs(dataset) == [3, 2, 1, 0]
    dataset.insert(input=4)
    assert inputs_at(braintrust.init("p", dataset=dataset).dataset_version) == [4, 3, 2, 1, 0]
