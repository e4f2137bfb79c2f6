"""Input for mypy and pyright. They must report each line marked `rejected`, and no other."""

from typing import Any

from typing_extensions import assert_type

from braintrust.api import BraintrustClient, BraintrustOpenApiClient, paginate
from braintrust.api.types import Acl, CreateProject, DatasetEvent, Environment, Project
from braintrust.generated_types import PromptData


def right(client: BraintrustOpenApiClient, outer: BraintrustClient) -> None:
    body: CreateProject = {"name": "demo", "description": None}
    assert_type(client.projects.post_project(body=body), Project)
    assert_type(outer.openapi.projects.get_project(ids=["a", "b"], limit=1)["objects"][0]["name"], str)
    assert_type(client.projects.patch_project_id("id", body={"name": "x"}).get("description"), str | None)
    client.acls.get_acl(object_type="project", object_id="id", permission="read")
    client.experiments.post_experiment_id_insert(
        "id",
        body={
            "events": [
                {"_is_merge": True, "metadata": {"mine": 1}, "metrics": {"cost": 2}, "span_attributes": {"own": 1}}
            ]
        },
    )
    client.functions.post_function(
        body={
            "project_id": "id",
            "name": "n",
            "slug": "s",
            "function_data": {"type": "parameters", "data": {}, "__schema": {"type": "object", "properties": {}}},
        }
    )


def payload() -> PromptData:
    return {"prompt": {"type": "chat", "messages": [{"role": "user", "content": "Hi"}]}, "options": {"model": "m"}}


def pages(client: BraintrustOpenApiClient) -> None:
    assert_type(next(paginate(client.projects.get_project, limit=10)), Project)
    assert_type(next(paginate(client.environments.list_environments)), Environment)
    assert_type(next(paginate(client.acls.acl_list_org)), Acl)
    events = paginate(client.datasets.post_dataset_id_fetch, "id", body={"limit": 10})
    assert_type(next(events.pages()), list[DatasetEvent])
    for event in events:
        assert_type(event["_xact_id"], str)
        client.datasets.post_dataset_id_insert("other", body={"events": [event, {"id": "new", "input": 1}]})
    assert_type(next(client.queries.iterate("select: *", fmt="jsonl")), dict[str, Any])


def wrong(client: BraintrustOpenApiClient) -> None:
    client.projects.post_project(body={"name": "x", "descripton": "y"})  # rejected
    client.projects.post_project(body={"description": "no name"})  # rejected
    client.projects.post_project(body={"name": None})  # rejected
    client.projects.post_project()  # rejected
    client.datasets.post_dataset_id_insert("id", body={"events": [{"inptu": 1}]})  # rejected
    client.acls.get_acl(object_type="porject", object_id="id")  # rejected
    client.acls.post_acl(body={"object_type": "project", "object_id": "id", "permission": "fly"})  # rejected
    client.acls.get_acl(object_type="project")  # rejected
    client.projects.get_project(10)  # rejected
    client.projcets.get_project()  # rejected
    print(client.projects.get_project_id("id")["nmae"])  # rejected
    paginate(client.projects.get_project, limt=10)  # rejected
    paginate(client.projects.get_project_id, "id")  # rejected
    client.queries.query("select: *", fmt="csv")  # rejected
    from braintrust.api.types import Projcet  # rejected

    print(Projcet)
