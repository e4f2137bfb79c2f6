"""No high-level operation needs more of the service than it does with the official SDK, apart from the extras here.

The hosted service is known only through what that SDK asks of it. An extra must be unable to fail its operation.
"""

from collections import Counter
from typing import NamedTuple

import pytest

import both_sdks
from braintrust.testing import LocalBraintrust
from braintrust.testing.faults import Status


class Asked(NamedTuple):
    operation: str
    #: The names in its query string and its body, and the clauses of its BTQL.
    fields: frozenset


NEWEST_TRANSACTION = ["btql", "btql"]
#: The summary is then asked for with that baseline, and again without it if that is refused.
BASELINE = ["getBaseExperiment"]
VERSION_CHECK = ["postDatasetIdFetch"]
EXTRAS = {
    "dataset version": NEWEST_TRANSACTION,
    "experiment version": NEWEST_TRANSACTION,
    "experiment summary": BASELINE,
    "experiment on a dataset": VERSION_CHECK,
    "eval": BASELINE,
    "eval on a dataset": BASELINE + VERSION_CHECK,
    "eval on a pinned dataset": BASELINE,
    "eval that reads its trace": BASELINE,
}
#: In place of a query, the request that the official SDK makes to read a whole dataset.
OTHER_ROUTE = {"read with a limit": ["postDatasetIdFetch"]}
#: The official SDK sends these only when its caller asks for the baseline or names one.
OTHER_FIELDS = {"getBaseExperiment": {"id"}, "getExperimentIdSummarize": {"comparison_experiment_id"}}


def asked(request):
    body = request.json() if request.body.startswith(b"{") else {}
    clauses = body["query"] if request.operation == "btql" else ()
    assert not isinstance(clauses, str), "Older servers refuse SQL"
    return Asked(request.operation, frozenset([*request.query, *body, *(f"query.{name}" for name in clauses)]))


def requests_by_operation(side, prepare=lambda backend: None):
    with LocalBraintrust() as backend:
        backend.register_function("shop", "echo", lambda input: input)
        backend.register_sandbox("image", ["eval"])
        prepare(backend)
        times = both_sdks.run(side, "operations", env=backend.env)
        requests = backend.requests()
    return {name: [each for each in requests if start <= each.time <= end] for name, (start, end) in times.items()}


@pytest.fixture(scope="module")
def runs():
    return {}


@pytest.fixture
def sides(runs):
    """Each SDK is run once, with a test's clean environment."""
    if not runs:
        runs.update({side: requests_by_operation(side) for side in ("official", "ours")})
    return runs["official"], runs["ours"]


def test_each_operation_makes_the_official_sdks_requests_and_the_named_extras(sides):
    def counts(requests):
        # How rows are batched depends on timing, and with it whether the size limit is asked for.
        return Counter(each.operation for each in requests if each.operation not in ("logs3", "version"))

    official, ours = sides
    more = {name: sorted((counts(ours[name]) - counts(official[name])).elements()) for name in official}
    assert {name: found for name, found in more.items() if found} == EXTRAS | OTHER_ROUTE


def test_requests_have_only_fields_that_the_official_sdk_sends_on_that_route(sides):
    official, ours = ({asked(each) for requests in side.values() for each in requests} for side in sides)
    known = {(each.operation, name) for each in official for name in each.fields}
    known |= {(operation, name) for operation, names in OTHER_FIELDS.items() for name in names}
    assert {(each.operation, name) for each in ours for name in each.fields} - known == set()


def test_both_send_as_many_ancestor_commits(sides):
    def ancestors(side):
        bodies = [each.json() for requests in side.values() for each in requests if each.operation == "postExperiment"]
        return [len(body.get("ancestor_commits", ())) for body in bodies]

    official, ours = map(ancestors, sides)
    assert ours == official and set(ours) == {0, 1}


def test_every_operation_succeeds_while_its_extras_are_refused():
    def refuse_extras(backend):
        def is_extra(request):
            body = request.json()
            # The program itself pins only a version that is no longer the newest.
            rows = backend.rows(dataset="questions", flush=False)
            checks_version = body.get("version") == max(row["_xact_id"] for row in rows)
            asks_for_newest = "_xact_id" in str(body.get("query", {}).get("select"))
            return checks_version or asks_for_newest or request.operation == "getBaseExperiment"

        for operation in {each for extras in EXTRAS.values() for each in extras}:
            backend.fault(operation, lambda request: Status(403) if is_extra(request) else None, times=None)

    requests = requests_by_operation("ours", refuse_extras)
    assert {name for name in requests if any(each.status == 403 for each in requests[name])} == EXTRAS.keys()
