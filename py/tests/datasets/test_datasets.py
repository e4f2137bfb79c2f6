import gc
import itertools
import sys

import pytest

import braintrust
from braintrust.api import BraintrustHTTPError
from braintrust.testing.faults import Status
from programs import run, until


@pytest.fixture
def dataset(braintrust_local):
    return braintrust.init_dataset("p", "d")


def fill(dataset, count, **fields):
    for n in range(count):
        dataset.insert(id=str(n), input=n, **fields)
    dataset.flush()


def inputs(rows):
    return [row["input"] for row in rows]


def limits(backend):
    return [request.json()["limit"] for request in backend.requests("postDatasetIdFetch")]


@pytest.mark.parametrize("flushes", [False, True])
def test_reads_see_inserts_updates_and_deletes(dataset, flushes):
    steps = [
        lambda: dataset.insert("a", output="x", metadata={"m": 1}, id="kept"),
        lambda: dataset.insert("b", id="gone"),
        lambda: dataset.update("kept", expected="y", metadata={"n": 2}, tags=["t"]),
        lambda: dataset.delete("gone"),
    ]
    for step in steps:
        assert step() in ("kept", "gone")
        if flushes:
            dataset.flush()
    assert [(r["input"], r["expected"], r["metadata"], r["tags"]) for r in dataset] == [
        ("a", "y", {"m": 1, "n": 2}, ["t"])
    ]
    summary = dataset.summarize()
    assert (summary.data_summary.new_records, summary.data_summary.total_records) == (2, 1)
    assert dataset.summarize(summarize_data=False).data_summary is None


def test_a_read_fails_rather_than_miss_its_own_writes(braintrust_local, dataset):
    braintrust_local.fault("logs3", Status(400))
    dataset.insert(input=1)
    with pytest.raises(braintrust.BraintrustDeliveryError):
        list(dataset)
    with pytest.raises(braintrust.BraintrustDeliveryError, match="dataset 'd'"):
        braintrust.init("p", dataset=dataset).summarize()


def test_the_first_row_comes_with_one_page_and_only_the_next_is_fetched_ahead(braintrust_local, dataset):
    fill(dataset, 50)
    rows = dataset.fetch(batch_size=10)
    assert next(rows)["input"] == 49
    until(lambda: len(limits(braintrust_local)) == 2)
    assert inputs(itertools.islice(rows, 9)) == list(range(48, 39, -1))
    assert limits(braintrust_local) == [10, 10]
    assert len(list(rows)) == 40


def test_a_replaced_row_comes_once_in_its_newest_version(braintrust_local, dataset):
    fill(dataset, 20)
    dataset.insert(id="0", input="new")
    assert inputs(dataset.fetch(5)) == ["new", *range(19, 0, -1)]


def test_writing_during_a_read_neither_repeats_nor_skips_a_row(dataset):
    fill(dataset, 40)
    seen = []
    for row in dataset.fetch(5):
        seen.append(row["id"])
        dataset.insert(id=str(len(seen) * 7 % 40), input="replaced")
        dataset.update(row["id"], expected=1)
        dataset.insert(input="added")
        dataset.flush()
    assert sorted(seen) == sorted(map(str, range(40)))


@pytest.mark.parametrize("same_iterator", [True, False])
def test_a_read_resumes_after_a_wait_that_was_too_long(braintrust_local, dataset, same_iterator):
    fill(dataset, 30)
    braintrust_local.fault("postDatasetIdFetch", None, Status(429, {"Retry-After": "3600"}))
    rows, seen = dataset.fetch(10), []
    with pytest.raises(BraintrustHTTPError) as caught:
        seen.extend(rows)
    assert (len(seen), caught.value.retry_after) == (10, 3600)
    seen.extend(rows if same_iterator else dataset.fetch(10, cursor=caught.value.cursor))
    assert inputs(seen) == list(range(29, -1, -1))


def test_pages_shrink_when_the_server_or_the_size_limit_refuses_them(braintrust_local, dataset):
    braintrust.login(config=braintrust.ClientConfig(max_response_bytes=100_000))
    fill(dataset, 40, expected="x" * 5000)
    braintrust_local.fault("postDatasetIdFetch", Status(500, {"Retry-After": "0"}), times=4)
    assert len(list(dataset)) == 40
    assert limits(braintrust_local) == [1000] * 4 + [100] + [10] * 5


def test_versions_cover_merges_and_deletions_without_reading_rows(braintrust_local, dataset):
    assert dataset.version == "0"
    fill(dataset, 3)
    versions = [dataset.version]
    dataset.update("0", input="merged")
    versions.append(dataset.version)
    dataset.delete("2")
    versions.append(dataset.version)
    assert limits(braintrust_local) == []
    pinned = [braintrust.init_dataset(dataset_id=dataset.id, version=int(version)) for version in versions]
    assert [inputs(each) for each in pinned] == [[2, 1, 0], [2, 1, "merged"], [1, "merged"]]
    assert (pinned[0].version, pinned[0].name, pinned[0].project.name) == (versions[0], "d", "p")


@pytest.mark.parametrize("batch_size", [None, 10])
@pytest.mark.parametrize("limit", [None, 25, 2000])
def test_a_sorted_read_is_one_request_for_its_limit(braintrust_local, dataset, batch_size, limit):
    fill(dataset, 30)
    clauses = {"sort": [{"expr": {"op": "ident", "name": ["input"]}, "dir": "asc"}], "limit": limit}
    assert inputs(braintrust.init_dataset("p", "d", _internal_btql=clauses).fetch(batch_size)) == [*range(30)][:limit]
    assert [request.json()["query"]["limit"] for request in braintrust_local.requests("btql")] == [limit or 1000]


def test_a_filtered_read_shrinks_its_pages_like_a_plain_one(braintrust_local, dataset):
    braintrust.login(config=braintrust.ClientConfig(max_response_bytes=100_000))
    fill(dataset, 40, expected="x" * 5000)
    braintrust_local.fault("btql", Status(500, {"Retry-After": "0"}), times=4)
    everything = {"filter": {"op": "isnotnull", "expr": {"op": "ident", "name": ["id"]}}}
    assert len(list(braintrust.init_dataset("p", "d", _internal_btql=everything))) == 40
    asked = [request.json()["query"]["limit"] for request in braintrust_local.requests("btql")]
    assert asked == [1000] * 4 + [100] + [10] * 5


@pytest.mark.parametrize("padding", ["", "x" * 500_000, "_" * 500_000], ids=["small", "prose", "underscores"])
def test_attachments_are_opened_in_pages_of_any_size(dataset, padding):
    dataset.insert(input=[padding, braintrust.Attachment(data=b"a", filename="a", content_type="text/plain")])
    assert next(iter(dataset))["input"][1].data == b"a"


@pytest.mark.parametrize("is_on", [True, False])
def test_a_read_leaves_the_garbage_collector_as_it_was(braintrust_local, dataset, is_on):
    fill(dataset, 1, expected="x" * 10_000)
    braintrust_local.fault("postDatasetIdFetch", None, Status(200, body="[" * 10_000))
    (gc.enable if is_on else gc.disable)()
    try:
        with pytest.raises(braintrust.api.BraintrustJSONDecodeError):
            list(dataset)
        assert gc.isenabled() == is_on
    finally:
        gc.enable()


def test_an_environment_is_resolved_once_and_an_unassigned_one_raises(braintrust_local, dataset):
    fill(dataset, 1)
    braintrust_local.assign_environment("dataset", dataset.id, "staging", dataset.version)
    dataset.insert(input="later")
    staging = braintrust.init_dataset("p", "d", environment="staging")
    assert inputs(staging) == [0]
    braintrust_local.assign_environment("dataset", dataset.id, "staging", dataset.version)
    assert inputs(staging) == [0]
    assert len(braintrust_local.requests("getEnvironmentObject")) == 1
    with pytest.raises(BraintrustHTTPError):
        list(braintrust.init_dataset("p", "d", environment="production"))
    assert len(list(braintrust.init_dataset("p", "d", version=dataset.version, environment="production"))) == 2


def test_filters_limits_and_use_output(dataset):
    fill(dataset, 30, expected="e")
    at_least = {"op": "ge", "left": {"op": "ident", "name": ["input"]}, "right": {"op": "literal", "value": 20}}

    def read(clauses, batch_size=None):
        return inputs(braintrust.init_dataset("p", "d", _internal_btql=clauses).fetch(batch_size))

    assert read({"filter": at_least}, 3) == list(range(29, 19, -1))
    assert read({"filter": at_least, "limit": 4}, 3) == read({"limit": 4}) == [29, 28, 27, 26]
    assert read({"limit": 0}) == []
    row = next(iter(braintrust.init_dataset("p", "d", use_output=True)))
    assert row["output"] == "e" and "expected" not in row


@pytest.mark.parametrize(
    "options", [{"project": None}, {"version": -1}, {"version": "v1"}, {"environment": ""}, {"metadata": 5}]
)
def test_wrong_arguments_fail_at_once(options):
    with pytest.raises(ValueError):
        braintrust.init_dataset(**{"project": "p", **options})


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_million_rows_are_read_in_flat_memory_apart_from_their_ids(braintrust_local, dataset):
    def page(request):
        start = int(request.json().get("cursor") or 0)
        rows = ",".join(f'{{"id":"{n:036}","input":"{"x" * 300}"}}' for n in range(start, min(start + 1000, 10**6)))
        return Status(200, body=f'{{"events":[{rows}],"cursor":"{start + 1000}"}}' if rows else '{"events":[]}')

    braintrust_local.fault("postDatasetIdFetch", page, times=None)
    output = run("""
        count = sum(1 for _ in braintrust.init_dataset("p", "d"))
        print(count, next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
    """)
    count, peak_kib = map(int, output.stdout.split())
    # The rows would take 600 MB; their ids take about 130.
    assert count == 10**6 and peak_kib < 230_000
