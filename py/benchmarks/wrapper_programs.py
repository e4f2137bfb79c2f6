"""What a provider's wrapper adds to a plain client. The shape is the library and the kind of call."""

import functools
import os
import statistics
import time
from importlib import import_module

from model_replies import CHUNKS, ROUTES

from programs import figures, timed

MESSAGES = [
    {"role": "system", "content": "You are a friendly assistant. Answer in one sentence."},
    {"role": "user", "content": "Why is the sky blue? " * 10},
]
#: How many chunks one stream reads before the other has its turn.
STRIDE = 25


def _client(library, over_socket=True):
    """Without a socket, the client's own work is least and steadiest."""
    module = import_module(library)
    options = {"base_url": os.environ["BRAINTRUST_APP_URL"], "api_key": "bench"}
    if not over_socket:
        import httpx2

        def answer(request):
            body = ROUTES[f"POST {request.url.path}"](None, None, request.content)
            if body.startswith(b"{"):
                return httpx2.Response(200, headers={"content-type": "application/json"}, content=body)
            return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=iter(_events(body)))

        options["http_client"] = httpx2.Client(transport=httpx2.MockTransport(answer))
    return (module.OpenAI if library == "openai" else module.Anthropic)(**options)


@functools.cache
def _events(body):
    return [event + b"\n\n" for event in body.split(b"\n\n")[:-1]]


def _wrap(library, client):
    import braintrust

    return getattr(braintrust, f"wrap_{library}")(client)


def _caller(library, client, kind):
    """A generator function that makes one call in steps. Its last says whether all of the reply came."""
    resource = client.chat.completions if library == "openai" else client.messages
    messages = MESSAGES[library == "anthropic" :] * (50 if kind == "long" else 1)
    arguments = {"model": "bench", "max_tokens": 500, "messages": messages}

    def call():
        yield resource.create(**arguments).model == "bench"

    def stream():
        for count, _ in enumerate(resource.create(**arguments, stream=True), 1):
            if count % STRIDE == 0:
                yield False
        yield count > CHUNKS

    return stream if kind == "stream" else call


def wrapper_cost(n, shape):
    """The client's own cost drifts by more than a wrapper adds, so a plain and a wrapped one take turns at each step.

    It is the sum of the steps' median differences, the flush, and all that other threads did.
    """
    import braintrust

    library, kind = shape.split()
    braintrust.init_logger("bench")
    plain, wrapped = (_client(library, over_socket=kind == "socket") for _ in range(2))
    callers = [_caller(library, plain, kind), _caller(library, _wrap(library, wrapped), kind)]
    (steps,) = {len(list(caller())) for caller in callers}
    braintrust.flush()

    done, differences = 0, [[] for _ in range(steps)]
    in_background = time.process_time() - time.thread_time()
    for turn in range(n):
        calls = [caller() for caller in callers]
        for step in range(steps):
            spent = [0, 0]
            for which in (0, 1) if turn % 2 else (1, 0):
                start = time.thread_time()
                done += next(calls[which]) and which
                spent[which] = time.thread_time() - start
            differences[step].append(spent[1] - spent[0])
    with timed("added", time.thread_time):
        braintrust.flush()
    figures["caller"] = n * sum(_typical(each) for each in differences)
    figures["added"] += figures["caller"] + time.process_time() - time.thread_time() - in_background
    return done


def _typical(differences):
    """The second of a pair finds the caches warm, so each order has a median of its own."""
    return statistics.mean(statistics.median(half) for half in (differences[::2], differences[1::2]) if half)


def wrap_client(n, shape):
    import braintrust

    client = _client(shape)
    braintrust.init_logger("bench")
    with timed():
        return _wrap(shape, client) is not None
