"""Puts prompts and parameters on the local backend."""

from braintrust.api import BraintrustClient


class Shelf:
    def __init__(self, backend, api_key=None):
        self._client = BraintrustClient(api_key=api_key or backend.api_key, app_url=backend.url)
        self._client.auth.login()
        self.api = self._client.openapi
        self.project_id = self.api.projects.post_project(body={"name": "app"})["id"]

    def put(self, text, slug="greet"):
        data = {"prompt": {"type": "completion", "content": text}, "options": {"model": "m"}}
        body = {"project_id": self.project_id, "name": slug, "slug": slug, "prompt_data": data}
        return self.api.prompts.put_prompt(body=body)

    def put_parameters(self, data, schema, slug="settings"):
        stored = {"type": "parameters", "data": data, "__schema": schema}
        body = {"project_id": self.project_id, "name": slug, "slug": slug, "function_type": "parameters"}
        return self.api.functions.put_function(body={**body, "function_data": stored})

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._client.close()
