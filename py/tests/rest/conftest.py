import pytest

from braintrust.testing import LocalBraintrust
from rest_surface import client_for


@pytest.fixture
def backend():
    with LocalBraintrust() as local:
        yield local


@pytest.fixture
def waits():
    return []


@pytest.fixture
def client(backend, waits):
    client = client_for(backend, waits)
    with client.transport:
        yield client


@pytest.fixture
def project(client):
    return client.projects.post_project(body={"name": "demo"})["id"]


@pytest.fixture
def dataset(client, project):
    """The id of a dataset with the rows "0" to "6", written in that order."""
    dataset = client.datasets.post_dataset(body={"project_id": project, "name": "cases"})["id"]
    client.datasets.post_dataset_id_insert(dataset, body={"events": [{"id": str(n), "input": n} for n in range(7)]})
    return dataset
