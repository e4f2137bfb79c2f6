"""A canned Braintrust on loopback that counts what it is asked to do. It prints its URL and serves until stopped.

While a program is timed it only copies bytes: a page is encoded once, and logged rows are decoded afterwards.
"""

import functools
import json
import re
import socket
import socketserver
import ssl
import threading
import time
from collections import Counter, defaultdict
from urllib.parse import parse_qsl

import model_replies
from payloads import SHAPES

ID = "00000000-0000-4000-8000-000000000001"
VERSION = "1000192656880881099"
CREATED = "2026-01-02T03:04:05.678Z"
OBJECT = {"id": ID, "project_id": ID, "org_id": ID, "name": "bench", "created": CREATED, "description": None}
MESSAGES = [
    {"role": "system", "content": "You are a {{tone}} assistant for {{user.name}}. Answer in one sentence."},
    {"role": "user", "content": "{{#facts}}- {{.}}\n{{/facts}}Question: {{question}}"},
]
PROMPT_DATA = {"prompt": {"type": "chat", "messages": MESSAGES}, "options": {"model": "m", "params": {"top_p": 1}}}
PROMPT = {**OBJECT, "_xact_id": VERSION, "slug": "bench", "tags": None, "prompt_data": PROMPT_DATA}
SUMMARY = dict.fromkeys(("project_name", "experiment_name", "project_url", "experiment_url"), "bench")


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


@functools.lru_cache(maxsize=4)
def page_of(shape: str | None, size: int) -> list[bytes]:
    """The items of a page of rows of that shape, or of projects, cut where the page's number goes in each id."""
    item = OBJECT
    if shape:
        input, expected = SHAPES[shape]()
        item = {"_xact_id": VERSION, "created": CREATED, "input": input, "expected": expected}
        item |= {"metadata": {"split": "test"}, "tags": None, "is_root": True}
    rest = encode({name: value for name, value in item.items() if name != "id"})[1:]
    return b",".join(b'{"id":"\0-0000-4000-8000-%012d",%b' % (index, rest) for index in range(size)).split(b"\0")


class Run:
    """What one run of a program is served, and what it has done so far."""

    def __init__(self, url: str, n: int = 0, shape: str | None = None, latency: float = 0, paged: bool = False) -> None:
        self.url, self.n, self.shape, self.latency = url, n, shape, latency
        self.counts: Counter[str] = Counter()
        self.logged: list[bytes] = []
        self.lock = threading.Lock()
        if paged:
            page_of(shape, min(n, 1000))  # Before the clock starts.

    def count(self, name: str, amount: int = 1) -> None:
        with self.lock:
            self.counts[name] += amount

    def tally(self) -> dict[str, int]:
        """A row counts once it has its input, its result and, if it is a span, its end."""
        fields = defaultdict(set)
        for body in self.logged:
            for row in json.loads(body)["rows"]:
                fields[row["id"]].update(name for name, value in row.items() if value is not None)
                fields[row["id"]].update(row.get("metrics") or ())
        span, record = {"input", "output", "end"}, {"input", "expected"}
        whole = sum(has >= (record if "dataset_id" in has else span) for has in fields.values())
        return {**self.counts, "rows": whole}

    def login(self, query: dict, body: bytes) -> bytes:
        return encode({"org_info": [{"id": ID, "name": "bench", "api_url": self.url, "proxy_url": self.url}]})

    def logs(self, query: dict, body: bytes) -> bytes:
        self.logged.append(body)
        return b'{"ids":[],"xact_id":"%b"}' % VERSION.encode()

    def traces(self, query: dict, body: bytes) -> bytes:
        self.count("spans", body.count(b"gen_ai.output.messages"))
        return b""

    def projects(self, query: dict, body: bytes) -> bytes:
        last = query.get("starting_after")
        start = int(last[:8]) + int(last[-12:]) + 1 if last else 0
        return self._page(b"objects", start, int(query["limit"]))

    def fetch(self, query: dict, body: bytes) -> bytes:
        return self._rows(b"events", json.loads(body))

    def btql(self, query: dict, body: bytes) -> bytes:
        return self._rows(b"data", json.loads(body)["query"])

    def invoke(self, query: dict, body: bytes) -> bytes:
        if not json.loads(body).get("stream"):
            return b'{"answer":"word"}'
        return b'event: text_delta\ndata: "word"\n\n' * self.n + b"event: done\ndata: \n\n"

    def attachment(self, query: dict, body: bytes) -> bytes:
        return encode({"signedUrl": f"{self.url}/store", "headers": {}})

    def upload(self, query: dict, body: bytes) -> bytes:
        self.count("uploaded bytes", len(body))
        return b"{}"

    def _rows(self, key: bytes, request: dict) -> bytes:
        start, limit = int(request.get("cursor") or 0), request["limit"]
        cursor = b',"cursor":"%d"' % (start + limit) if start < self.n else b""
        return self._page(key, start, limit, cursor)

    def _page(self, key: bytes, start: int, limit: int, cursor: bytes = b"") -> bytes:
        size = max(0, min(limit, self.n - start))
        self.count("served", size)
        parts = page_of(self.shape, size).copy()
        parts[0] = b'{"%b":[%b' % (key, parts[0])
        parts[-1] += b"]%b}" % cursor
        return (b"%08d" % start).join(parts)


#: A request is counted under its route's name.
ROUTES = {
    "POST /api/apikey/login": Run.login,
    "POST /logs3": Run.logs,
    "POST /otel/v1/traces": Run.traces,
    "GET /v1/project": Run.projects,
    "POST /v1/dataset/ID/fetch": Run.fetch,
    "POST /btql": Run.btql,
    "POST /function/invoke": Run.invoke,
    "POST /attachment": Run.attachment,
    "PUT /store": Run.upload,
    "POST /attachment/status": b"{}",
    "GET /version": encode({"logs3_payload_max_bytes": 5 * 2**20}),
    "GET /v1/prompt": encode({"objects": [PROMPT]}),
    "GET /v1/experiment/ID/summarize": encode({**SUMMARY, "scores": {}, "metrics": {}}),
    "POST /api/base_experiment/get_id": encode({**OBJECT, "base_exp_id": ID, "base_exp_name": "bench"}),
    "GET /v1/project/ID": encode(OBJECT),
    "POST /v1/project": encode(OBJECT),
    "POST /v1/dataset": encode(OBJECT),
    "POST /v1/experiment": encode(OBJECT),
    "GET /v1/experiment": encode({"objects": []}),
    "GET /v1/experiment/ID": encode(OBJECT),
    "PATCH /v1/experiment/ID": encode(OBJECT),
    **model_replies.ROUTES,
}


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.run = Run(self.url)

    def _trust_anew(self) -> str:
        """Take TLS on the same port, and give the certificate that a client has to trust."""
        import trustme

        authority, self.tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        return authority.cert_pem.bytes().decode()

    def answer(self, route: str, query: dict, body: bytes) -> bytes | None:
        if route == "POST /bench/start":
            options = json.loads(body)
            roots = self._trust_anew() if options.pop("tls", False) else None
            self.run = Run(self.url.replace("http:", "https:") if roots else self.url, **options)
            return encode({"url": self.run.url, "roots": roots})
        run = self.run
        if route == "POST /bench/tally":
            return encode(run.tally())
        reply = ROUTES.get(route)
        run.count(route if reply else f"unknown {route}")
        if run.latency:
            time.sleep(run.latency)
        return reply(run, query, body) if callable(reply) else reply


class Handler(socketserver.StreamRequestHandler):
    """Only as much HTTP as the two clients use, since `http.server` costs about as much as the calls being timed."""

    disable_nagle_algorithm = True

    def setup(self) -> None:
        if self.request.recv(1, socket.MSG_PEEK) == b"\x16":  # A TLS handshake starts so.
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def handle(self) -> None:
        while line := self.rfile.readline():
            method, target, _ = line.decode().split()
            length = 0
            while header := self.rfile.readline().strip():
                if header[:15].lower() == b"content-length:":
                    length = int(header[15:])
            path, _, query = target.partition("?")
            route = f"{method} {path.replace(ID, 'ID')}"
            self.reply(self.server.answer(route, dict(parse_qsl(query)), self.rfile.read(length)))

    def reply(self, body: bytes | None) -> None:
        if body is None:
            self.wfile.write(b"HTTP/1.1 501 Not Implemented\r\nContent-Length: 0\r\n\r\n")
        elif body.startswith((b"event:", b"data:")):
            # One chunk for each event, as a model's tokens arrive.
            head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
            events = re.findall(rb"(?:.+\n)+\n", body)
            self.wfile.write(head + b"".join(b"%x\r\n%b\r\n" % (len(event), event) for event in [*events, b""]))
        else:
            head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
            # One write is quickest, unless joining means copying a large page.
            for part in (head + body,) if len(body) < 2**16 else (head, body):
                self.wfile.write(part)


if __name__ == "__main__":
    with Server() as server:
        print(server.url, flush=True)
        server.serve_forever()
