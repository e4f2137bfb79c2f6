"""Opens the local backend's pages on a large experiment, its baseline and a large log."""

import json
from urllib.request import Request, urlopen

_BATCH = 2000


def browse(n, input, output, timed):
    from braintrust.testing import LocalBraintrust

    with LocalBraintrust(record_requests=False) as backend:

        def call(path, body=None):
            headers = {"Authorization": f"Bearer {backend.api_key}"}
            with urlopen(Request(backend.url + path, body and json.dumps(body).encode(), headers)) as response:
                return response.read().decode()

        def fill(path, worse_every):
            for start in range(0, n, _BATCH):
                events = [
                    {"id": str(i), "input": [i, input], "output": output, "scores": {"match": min(i % worse_every, 1)}}
                    for i in range(start, min(start + _BATCH, n))
                ]
                call(f"{path}/insert", {"events": events})

        project = json.loads(call("/v1/project", {"name": "bench"}))["id"]
        fill(f"/v1/project_logs/{project}", n)
        for name, worse_every in (("before", n), ("after", 10)):
            experiment = json.loads(call("/v1/experiment", {"project_id": project, "name": name}))["id"]
            fill(f"/v1/experiment/{experiment}", worse_every)
        regressions = "/experiments/after?filter=regressions"
        pages = {"first": regressions, "wall": regressions, "project": "", "logs": "/logs", "trace": "/logs?id=0"}
        shown = {}
        for name, path in pages.items():
            with timed(name):
                shown[name] = call(f"/app/local/p/bench{path}")
        assert f"{(n - 1) // 10:,} worse" in shown["wall"] and f"{n:,} spans" in shown["project"]
        return n
