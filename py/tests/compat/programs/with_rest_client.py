import dataclasses

from observing import outcome, see

import braintrust
from braintrust import api
from braintrust.util import AugmentedHTTPError

with api.BraintrustClient() as client:
    outcome("before login", lambda: client.openapi.projects.get_project())
    outcome("unknown organization", lambda: client.auth.login(org_name="other"))
    login = client.auth.login()
    see("login", {key: value for key, value in vars(login.organization).items() if key != "raw"})
    see("URLs", [login.api_url, login.proxy_url, client.router.resolve(api.RequestTarget.PROXY, "/function/invoke")])
    project = client.openapi.projects.post_project(body={"name": "shop"})
    dataset = client.openapi.datasets.post_dataset(body={"project_id": project["id"], "name": "cases"})
    client.openapi.datasets.post_dataset_id_insert(dataset["id"], body={"events": [{"id": "a", "input": "é"}]})
    see("patched", client.openapi.projects.patch_project_id(project["id"], body={"description": "Tea"}))
    see("listed", client.openapi.datasets.get_dataset(ids=[dataset["id"], project["id"]], limit=5))
    see("summary", client.openapi.datasets.get_dataset_id_summarize(dataset["id"], summarize_data=True))
    try:
        client.openapi.projects.get_project_id(dataset["id"])
    except AugmentedHTTPError as error:
        see(
            "error", [type(error).__name__, error.method, error.url, error.status_code, error.attempts, error.retryable]
        )
        see("its headers", [sorted(error.response_headers), error.request_id_header, error.retry_after])

    # test_names.py accounts for project_groups.
    for name in sorted(set(dir(client.openapi)) - {"project_groups"}):
        resource = None if name.startswith("_") else getattr(client.openapi, name)
        if "_generated" in type(resource).__module__:
            see(f"methods of {name}", dict.fromkeys((each for each in dir(resource) if not each.startswith("_")), True))

outcome("no API URL", lambda: api.BraintrustOpenApiClient())
outcome("budget within the timeout", lambda: api.RetryPolicy(max_elapsed_time=10))
policies = {mode.value: dataclasses.asdict(api.RetryPolicy.for_mode(mode)) for mode in api.RetryMode}
see(
    "policies",
    {mode: {**each, "retryable_statuses": sorted(each["retryable_statuses"])} for mode, each in policies.items()},
)
outcome("wrong key", lambda: braintrust.login(api_key="wrong"))
see("logins", [braintrust.login(force_login=True), braintrust.login()])
outcome("another login", lambda: braintrust.login(api_key="other"))
