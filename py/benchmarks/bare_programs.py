"""The least that some cases could cost: library calls alone, with no checks, retries, order or SDK."""

import os

from programs import _values, timed

URL = os.environ["BRAINTRUST_APP_URL"]


def first_response(n, shape):
    with timed():
        import json

        import urllib3

        answer = urllib3.request("GET", f"{URL}/v1/project/00000000-0000-4000-8000-000000000001")
        return json.loads(answer.data)["name"] == "bench"


def store_rows(n, shape):
    import time
    import uuid
    from datetime import datetime, timezone

    import msgspec

    input, output = _values(shape)
    with open("rows", "ab", buffering=0) as file, timed():
        for index in range(n):
            row = {"id": uuid.uuid4(), "created": datetime.now(timezone.utc), "metrics": {"end": time.time()}}
            file.write(msgspec.json.encode({**row, "input": input, "output": output, "metadata": {"index": index}}))
    return n


def pages(n, shape):
    import msgspec
    import urllib3

    pool, count, after = urllib3.connection_from_url(URL), 0, ""
    pool.request("GET", "/version")
    with timed():
        while objects := msgspec.json.decode(pool.request("GET", f"/v1/project?limit=100{after}").data)["objects"]:
            count += sum(project["name"] == "bench" for project in objects)
            after = f"&starting_after={objects[-1]['id']}"
    return count


def attach(n, shape):
    from concurrent.futures import ThreadPoolExecutor

    import urllib3

    pool, data = urllib3.connection_from_url(URL, maxsize=6), os.urandom(100_000)

    def upload(key):
        pool.request("POST", "/attachment", json={"key": key}).json()
        pool.request("PUT", "/store", body=data)
        return pool.request("POST", "/attachment/status", json={"key": key}).status == 200

    upload(-1)
    with timed(), ThreadPoolExecutor(6) as threads:
        return sum(threads.map(upload, range(n)))
