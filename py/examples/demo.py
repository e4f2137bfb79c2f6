"""Store a dataset and a prompt, run two experiments over them, and compare the second with the first.

python demo.py            against a local backend, which is told to fail on the way
python demo.py --hosted   against Braintrust, with BRAINTRUST_API_KEY
"""

import argparse

import braintrust
from braintrust.api import BraintrustClient
from braintrust.testing import LocalBraintrust
from braintrust.testing.faults import Status

PROJECT = "Capitals demo"
CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Australia": "Canberra", "Brazil": "Brasília"}


def store(client):
    dataset = braintrust.init_dataset(PROJECT, "capitals")
    for country, capital in CAPITALS.items():
        dataset.insert(id=country, input=country, expected=capital)
    dataset.flush()
    message = {"role": "user", "content": "What is the capital of {{country}}?"}
    client.openapi.prompts.put_prompt(
        body={
            "project_id": dataset.project.id,
            "name": "Capital",
            "slug": "capital",
            "prompt_data": {"prompt": {"type": "chat", "messages": [message]}, "options": {"model": "any-model"}},
        }
    )
    return dataset


def run(name, dataset, knowledge):
    prompt = braintrust.load_prompt(PROJECT, "capital")
    experiment = braintrust.init(PROJECT, name, dataset=dataset)
    for case in dataset:
        question = prompt.build(country=case["input"])["messages"][0]["content"]
        # A real program calls its model here.
        answer = next((city for country, city in knowledge.items() if country in question), "I don't know")
        scores = {"correct": answer == case["expected"]}
        experiment.log(input=case["input"], output=answer, expected=case["expected"], scores=scores)
    return experiment.summarize()


def main(**login):
    braintrust.login(**login)
    with BraintrustClient(**login) as client:
        client.auth.login()
        dataset = store(client)
    run("guesses", dataset, {"France": "Paris", "Japan": "Tokyo", "Australia": "Sydney"})
    print(run("looks it up", dataset, CAPITALS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--hosted", action="store_true", help="use the hosted service, with BRAINTRUST_API_KEY")
    if parser.parse_args().hosted:
        main()
    else:
        with LocalBraintrust() as backend:
            backend.fault("logs3", Status(503))
            backend.fault("getExperimentIdSummarize", Status(429, {"Retry-After": "0.5"}))
            main(app_url=backend.url, api_key=backend.api_key)
            for operation in ("logs3", "getExperimentIdSummarize"):
                print(f"Statuses of {operation}:", *(request.status for request in backend.requests(operation)))
