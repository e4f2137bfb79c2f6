"""A FastAPI application that streams in each way that programs do. Every span carries its request's number."""

import asyncio
from contextlib import asynccontextmanager

from fastapi import BackgroundTasks, Depends, FastAPI
from fastapi.responses import StreamingResponse

import braintrust
from braintrust import start_span, traced

WORDS = ["one ", "two ", "three"]


@asynccontextmanager
async def lifespan(app):
    braintrust.init_logger("shop")
    yield


app = FastAPI(lifespan=lifespan)


@traced
def word(n, at):
    return WORDS[at]


@traced
async def async_words(n):
    with start_span("model", input={"n": n}):
        for at in range(3):
            await asyncio.sleep(0.002)
            yield word(n, at)


@traced
def sync_words(n):
    with start_span("model", input={"n": n}):
        for at in range(3):
            yield word(n, at)


@app.get("/async/{n}")
@traced(name="request")
async def in_the_loop(n: int):
    return StreamingResponse(async_words(n))


@app.get("/sync/{n}")
@traced(name="request")
def on_threads(n: int):
    return StreamingResponse(sync_words(n))


@app.get("/yielding/{n}", response_class=StreamingResponse)
@traced(name="request")
async def as_a_generator(n: int):
    for at in range(3):
        yield word(n, at)


@app.get("/untraced/{n}")
@traced(name="request")
async def with_an_untraced_body(n: int):
    return StreamingResponse(word(n, at) for at in range(3))


@app.get("/tenant/{n}")
async def for_a_tenant(n: int):
    braintrust.init_logger(f"tenant {n % 3}")
    await asyncio.sleep(0.002)
    with start_span("request", input={"n": n}):
        return StreamingResponse(async_words(n))


async def request_span(n: int):
    with start_span("request", input={"n": n}):
        yield


@app.get("/background/{n}", dependencies=[Depends(request_span)])
async def with_a_dependency_and_a_task(n: int, tasks: BackgroundTasks):
    tasks.add_task(word, n, 0)
    return StreamingResponse(async_words(n))


@app.get("/left/{n}")
@traced(name="request")
async def never_ending(n: int):
    @traced
    async def endless(n):
        while True:
            yield word(n, 0) + "\n"
            await asyncio.sleep(0.2)

    return StreamingResponse(endless(n))


@app.get("/flush")
def flush():
    return braintrust.flush().ok
