"""These tests speak plain HTTP, so that the backend is checked apart from our own client."""

import pytest
import requests

from braintrust.testing import LocalBraintrust


class Http(requests.Session):
    def __init__(self, url, key):
        super().__init__()
        self.url = url
        self.headers["Authorization"] = f"Bearer {key}"

    def request(self, method, url, **options):
        return super().request(method, self.url + url, **{"timeout": 30, **options})

    def ok(self, method, path, body=None, **query):
        response = self.request(method, path, json=body, params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def create(self, kind, **fields):
        return self.ok("POST", f"/v1/{kind}", fields)

    def log(self, *rows, **routing):
        return self.ok("POST", "/logs3", {"rows": [{**routing, **row} for row in rows], "api_version": 2})["xact_id"]


@pytest.fixture
def local():
    with LocalBraintrust() as backend:
        yield backend


@pytest.fixture
def connect():
    sessions = []

    def connect(backend, key=None):
        sessions.append(Http(backend.url, key or backend.api_key))
        return sessions[-1]

    yield connect
    for session in sessions:
        session.close()


@pytest.fixture
def http(local, connect):
    return connect(local)


@pytest.fixture
def project(http):
    return http.create("project", name="shop")["id"]


@pytest.fixture
def dataset(http, project):
    return http.create("dataset", project_id=project, name="cases")["id"]


@pytest.fixture
def experiment(http, project):
    return http.create("experiment", project_id=project, name="first")["id"]
