"""Send the local backend what the hosted service was sent, and expect what the hosted service answered."""

import json
import re
from urllib.parse import urlsplit

import yaml

import reference
from braintrust.testing import LocalBraintrust

LEFT_OUT = {
    # Other tests were writing to the same dataset.
    "go/dataset_api_populates_dataset_fields",
    "go/datasets_event_fields",
    "go/datasets_fetch",
    "go/datasets_fetch_pagination",
    "go/datasets_full_lifecycle",
    # They use objects from earlier runs. So does every Java scenario.
    "go/dataset_api_query",
    "go/datasets_query_with_all_params",
    "go/eval_dataset_by_id",
    "python/eval_sse_streaming",
    "python/eval_with_dataset_id_completes_successfully",
    "python/fresh_experiment_has_no_base",
    "python/to_bt_safe_special_objects",
    # Races in the service: a get-or-create that created, and a read that missed a write.
    "go/experiments_list",
    "go/fetch_right_after_insert",
}

# The server chooses these. Later requests and responses must use the local value in place of the recorded one.
MAPPED = {"id", "org_id", "_xact_id", "xact_id", "cursor", "row_ids", "span_id", "root_span_id"}
# Only the type of these can match.
VOLATILE = re.compile(
    r"created|deleted_at|_pagination_key|.*_url|.*user_id|created_by_api_key_id|InternalTraceId|Message"
)
# Fields that the service gained after some of the recordings were made.
NEWER = {"url_slug", "audit_data", "warnings"}
# Not reproduced, and listed in docs/reference/testing.md.
SKIPPED = {"schema", "realtime_state", "freshness_state", "realtime_url", "git_metadata"}


class Replay:
    def __init__(self, backend, http):
        self.backend, self.http = backend, http
        self.ids = {}
        self.differences = []

    def localize(self, text):
        for recorded, local in self.ids.items():
            text = text.replace(recorded, local)
        return text

    def exchange(self, request, recorded):
        url = urlsplit(request["uri"])
        target = self.localize(f"{url.path}?{url.query}")
        body, where = recorded["body"]["string"], f"{request['method']} {url.path}"
        status = recorded["status"]["code"]
        if url.path.endswith("/invoke"):
            self.stand_in_for_the_model(target.split("/")[3], json.loads(body))
        if status == 200 and (request["method"], url.path) == ("POST", "/v1/experiment"):
            self.take_the_name_if_it_was_taken(json.loads(self.localize(request["body"])), json.loads(body))
        headers = {"Authorization": "Bearer wrong"} if status == 401 else {}
        sent = self.localize(request["body"] or "").encode()
        response = self.http.request(request["method"], target, data=sent, headers=headers)
        recorded_headers = {name.lower(): values[0] for name, values in recorded["headers"].items()}
        self.same(f"{where} status", status, response.status_code)
        media_type = recorded_headers["content-type"].split(";")[0]
        self.same(f"{where} type", media_type, response.headers["content-type"].split(";")[0])
        if "x-bt-cursor" in recorded_headers:
            self.same(f"{where} x-bt-cursor", True, "x-bt-cursor" in response.headers)
        if media_type == "application/json" and response.status_code == status and url.path != "/version":
            self.compare(where, None, json.loads(body), response.json())

    def stand_in_for_the_model(self, id, result):
        for function in self.backend.objects("function"):
            if function["id"] == id:
                self.backend.register_function(function["project_id"], function["slug"], lambda input: result)

    def take_the_name_if_it_was_taken(self, asked, recorded):
        if asked.get("ensure_new") and asked.get("name", recorded["name"]) != recorded["name"]:
            self.http.post("/v1/experiment", json={"project_id": asked["project_id"], "name": asked["name"]})

    def same(self, where, recorded, local):
        if recorded != local:
            self.differences.append(f"{where}: recorded {recorded!r:.200}, local {local!r:.200}")

    def compare(self, where, key, recorded, local):
        if key == "repo_info" and (recorded, local) == ({}, None):
            return  # The service has since changed to null, where none was given.
        if isinstance(recorded, dict) and isinstance(local, dict):
            extra = {name for name in local.keys() - recorded.keys() - NEWER if local[name] is not None}
            self.same(f"{where} keys", recorded.keys() - SKIPPED, ((local.keys() & recorded.keys()) | extra) - SKIPPED)
            shared = [name for name in recorded if name in local and name not in SKIPPED]
            for name in sorted(shared, key=lambda name: name not in MAPPED):
                self.compare(f"{where}.{name}", name, recorded[name], local[name])
        elif isinstance(recorded, list) and isinstance(local, list):
            if key == "objects" and any(each["id"] not in self.ids for each in recorded):
                # The list also holds what other tests made, which can push this scenario's objects off the page.
                recorded = [each for each in recorded if each["id"] in self.ids]
                local = local[: len(recorded)]
            self.same(f"{where} length", len(recorded), len(local))
            for pair in zip(recorded, local, strict=False):
                self.compare(f"{where}[]", key, *pair)
        elif VOLATILE.fullmatch(key or ""):
            self.same(where, type(recorded), type(local))
        elif isinstance(recorded, str) and isinstance(local, str):
            if key in MAPPED or (key == "name" and self.is_invented(recorded, local)):
                self.ids.setdefault(recorded, local)
            self.same(where, self.ids.get(recorded) or self.localize(recorded), local)
        else:
            self.same(where, recorded, local)

    @staticmethod
    def is_invented(*names):
        return all(re.search(r"-([0-9a-f]{8}|[0-9]{10})$", name) for name in names)


def load(path):
    return yaml.load(path.read_text(encoding="utf-8"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["interactions"]


def replay(path, connect):
    interactions = load(path)
    logins = [each["response"]["body"]["string"] for each in interactions if each["request"]["uri"].endswith("/login")]
    org_name = next((json.loads(body)["org_info"][0]["name"] for body in logins if body.startswith("{")), "local")
    with LocalBraintrust(org_name=org_name) as backend:
        run = Replay(backend, connect(backend))
        for each in interactions:
            run.exchange(each["request"], each["response"])
    return run.differences


def test_self_contained_scenarios_get_the_recorded_answers(connect):
    paths = {f"{path.parent.name}/{path.stem}": path for path in reference.recordings().glob("*/*.yaml")}
    chosen = {name: path for name, path in paths.items() if name not in LEFT_OUT and not name.startswith("java/")}
    assert len(chosen) == 50
    assert {name: found for name, path in chosen.items() if (found := replay(path, connect))} == {}


def test_the_comparison_notices_a_difference(connect):
    (difference,) = replay(reference.recordings() / "python" / "fresh_experiment_has_no_base.yaml", connect)
    assert "experiment.commit: recorded 'abc202" in difference


def test_recorded_queries_give_rows_of_the_recorded_shape(http, project, dataset):
    """The queries read rows that no scenario wrote, so the rows that came back are written first."""
    exchanges = [each for path in sorted(reference.recordings().glob("*/*.yaml")) for each in load(path)]
    queries = [each for each in exchanges if "/btql" in each["request"]["uri"]]
    checked = 0
    for each in queries:
        query, recorded = each["request"]["body"], json.loads(each["response"]["body"]["string"])
        if not recorded.get("data"):
            continue
        source, id = re.search(r"(dataset|project_logs)\b.*?([0-9a-f-]{36})", query).groups()
        container = dataset if source == "dataset" else project
        http.ok("POST", f"/v1/{source}/{container}/insert", {"events": recorded["data"]})
        answer = http.ok("POST", "/btql", json.loads(query.replace(id, container)))
        assert answer.keys() - NEWER == recorded.keys() - NEWER
        assert answer["data"][0].keys() >= recorded["data"][0].keys() - {"_async_scoring_state"}
        if "created ASC" in query:
            assert {row["id"] for row in answer["data"]} >= {row["id"] for row in recorded["data"]}
            assert [row["created"] for row in answer["data"]] == sorted(row["created"] for row in answer["data"])
        checked += 1
    assert checked > 25
