"""Keeping the gate's `Baseline` between runs.

It is an attachment, so that a run need not read the rows of ten others. The object store may be down or absent, so a
passing run also lists the runs that its baseline came from, and it can be worked out again from their rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import msgspec

from braintrust._rows.ids import new_uuid
from braintrust._session.account import Account
from braintrust.api.errors import BraintrustAPIError
from braintrust.api.options import call_options
from braintrust.evals.gate.baseline import Baseline, Identity
from braintrust.evals.gate.verdict import Gate
from braintrust.evals.marks import note_of
from braintrust.evals.stored import stored_trials
from braintrust.experiments import ReadonlyExperiment
from braintrust.tracing.attachments import ReadonlyAttachment

from .observing import observe_stored

Json = Mapping[str, Any]
_STORE_SECONDS = 30
#: Five runs show which cases are steady. Each source is a whole experiment to read.
_MOST_POOLED, _MOST_SOURCES = 5, 12


class Source(TypedDict):
    id: str
    #: Whether its scores were pooled. If not, it is the first, or it brought new cases or gains.
    pooled: bool


def upload(account: Account, baseline: Baseline) -> Json:
    """Not through the outbox: a note may point at it only once it is there."""
    attachments, org_id = account.client.attachments, account.org.id
    names = {"type": "braintrust_attachment", "filename": "baseline.json", "content_type": "application/json"}
    reference = {**names, "key": new_uuid()}
    with call_options(deadline=_STORE_SECONDS):
        attachments.upload(attachments.init(reference, org_id), msgspec.json.encode(baseline))
        attachments.set_status(reference["key"], org_id, {"upload_status": "done"})
    return reference


def download(account: Account, run: Json) -> Baseline | None:
    """None if the run has none, or it cannot be read."""
    if not (reference := note_of(run).get("baseline")):
        return None
    try:
        with call_options(deadline=_STORE_SECONDS):
            return msgspec.json.decode(ReadonlyAttachment(reference, account=account).data, type=Baseline)
    except (BraintrustAPIError, msgspec.MsgspecError, LookupError, RuntimeError, ValueError):
        return None


def sources_of(run: Json) -> list[Source]:
    return list(note_of(run).get("sources") or [Source(id=run["id"], pooled=False)])


def with_source(sources: Sequence[Source], new: Source) -> list[Source]:
    """The first always stays, so that small drops add up against it."""
    is_listed = any(each["id"] == new["id"] for each in sources)
    if is_listed or (new["pooled"] and all(each["pooled"] for each in sources[-_MOST_POOLED:])):
        return list(sources)
    return [sources[0], *[*sources[1:], new][1 - _MOST_SOURCES :]]


def from_rows(account: Account, run: Json, known: Mapping[str, Identity]) -> Baseline:
    """One experiment alone. `known` is as for `observe_stored`."""
    return Baseline.of(observe_stored(stored_trials(_rows(account, run)), known))


def from_sources(account: Account, latest: Json, known: Mapping[str, Identity]) -> Baseline:
    baseline = Baseline([])
    for source in sources_of(latest):
        run = latest if source["id"] == latest["id"] else account.api.experiments.get_experiment_id(source["id"])
        note = note_of(run)
        if note and note.get("passed") is not True:
            raise ValueError(f"experiment '{run['name']}', which it rests on, has been run again")
        trials = [trial for trial in stored_trials(_rows(account, run)) if trial.started >= note.get("since", 0)]
        cases = observe_stored(trials, known)
        if not baseline.cases:
            baseline = Baseline.of(cases)
        else:
            gate = Gate(cases, baseline)
            baseline = gate.pooled_baseline() if source["pooled"] else gate.next_baseline(is_gated=False)
    return baseline


def _rows(account: Account, run: Json) -> Any:
    return ReadonlyExperiment(account, run["name"], None, run["project_id"]).fetch()
