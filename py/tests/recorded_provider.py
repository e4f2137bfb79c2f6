"""A model provider on loopback, which answers with recorded exchanges or with what a test scripts."""

import inspect
import json
import operator
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def recordings(provider):
    import reference  # Not at the top: it needs pytest, which the official SDK's environment lacks.

    lines = (reference.provider_recordings() / f"{provider}.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def recording(provider, cassette, index=0):
    return [each for each in recordings(provider) if each["cassette"] == cassette][index]


def replay(client, exchange, plain_client=None):
    """Make a recorded request with an OpenAI or Anthropic client. `plain_client` shows a hidden signature."""
    create = operator.attrgetter(exchange["path"].partition("/v1/")[2].replace("/", ".") + ".create")
    known = inspect.signature(create(plain_client or client)).parameters
    arguments = {name: value for name, value in exchange["request"].items() if name in known}
    others = {name: value for name, value in exchange["request"].items() if name not in known}
    return create(client)(**arguments, extra_body=others or None)


def reply(body, **more):
    return {"status": 200, "content_type": "application/json", "body": json.dumps(body), **more}


def events(*bodies, **more):
    """A stream of server-sent events. With `cut=True` the connection ends before the body does."""
    names = [f"event: {body['type']}\n" if "type" in body else "" for body in bodies]
    text = "".join(f"{name}data: {json.dumps(body)}\n\n" for name, body in zip(names, bodies, strict=True))
    return {"status": 200, "content_type": "text/event-stream", "body": text, **more}


class Provider(ThreadingHTTPServer):
    """Gives its answers in order, the last one over and over, and keeps the requests."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.requests = [], []

    def answer(self, *answers):
        self.answers = list(answers)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on streams."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append({"path": self.path, "headers": dict(self.headers), "body": body})
        answers = self.server.answers
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        data = answer["body"].encode()
        self.send_response(answer["status"])
        headers = {"Content-Type": answer["content_type"], "Content-Length": len(data) + answer.get("cut", 0)}
        for name, value in {**headers, **answer.get("headers", {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
