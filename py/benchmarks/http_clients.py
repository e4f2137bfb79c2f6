"""Times the native clients beside `clientwright`, and the async REST client beside `braintrust-api`.

All sides run in one process and take turns, so that a busy machine slows each alike. A peer that is not installed
is left out.
"""

import argparse
import asyncio
import importlib
import importlib.util
import json
import statistics
import subprocess
import sys
import time

from braintrust import resilience
from braintrust.api import AsyncBraintrustOpenApiClient

ID = "00000000-0000-4000-8000-000000000001"
BODY = json.dumps({"id": ID, "org_id": ID, "name": "bench"}).encode()
ANSWER = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
LATENCY = 0.2
BATCH = 50
SYNC = {"httpx": "Client", "httpx2": "Client", "requests": "Session", "urllib3": "PoolManager"}
ASYNC = {"httpx": "AsyncClient", "httpx2": "AsyncClient", "aiohttp": "ClientSession"}
LAYOUT = "{:46}{:>10}{:>10}{:>10}  {}"


class Answering(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        if b"/slow " in data:
            asyncio.get_running_loop().call_later(LATENCY, self.transport.write, ANSWER)
        else:
            self.transport.write(ANSWER)


async def serve():
    server = await asyncio.get_running_loop().create_server(Answering, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


def peer(name):
    return importlib.import_module(name) if importlib.util.find_spec(name) else None


async def cpu_per_call(calls, rounds):
    """For each side, the microseconds of CPU that a call took in each round."""
    times = {side: [] for side in calls}
    for _ in range(rounds + 1):
        for side, call in calls.items():
            began = time.process_time()
            for _ in range(BATCH):
                if await call() not in (BODY, ID):
                    sys.exit(f"{side} gave a wrong answer")
            times[side].append((time.process_time() - began) / BATCH * 1e6)
    return {side: each[1:] for side, each in times.items()}


def getter(library, client, url, is_async):
    async def get():
        response = client.request("GET", url)
        response = await response if is_async else response
        if library == "aiohttp":
            return await response.read()
        return response.data if library == "urllib3" else response.content

    return get


async def close(client):
    closed = next(filter(None, (getattr(client, name, None) for name in ("aclose", "close", "clear"))))()
    if closed is not None:
        await closed


def report(label, bare, theirs, ours, share):
    verdict = "-" if theirs is None else f"{'met' if ours <= theirs * share else 'MISSED'} (at most {share:g} of it)"
    print(
        LAYOUT.format(label, *("-" if n is None else f"{n:.0f} us" for n in (bare, theirs, ours)), verdict), flush=True
    )


async def native(url, library, is_async, rounds):
    builder = "build" if is_async else "build_sync"
    clients = {
        "bare": getattr(importlib.import_module(library), (ASYNC if is_async else SYNC)[library])(),
        "ours": getattr(resilience, builder)(library),
    }
    if other := peer("clientwright"):
        clients["peer"] = getattr(other, builder)(library, other.ClientConfig(service_name="bench"))
    times = await cpu_per_call({side: getter(library, c, url + "/x", is_async) for side, c in clients.items()}, rounds)
    added = {side: statistics.median(a - b for a, b in zip(times[side], times["bare"], strict=True)) for side in times}
    label = f"CPU added to a call: {library}{', async' if is_async else ''}"
    report(label, statistics.median(times["bare"]), added.get("peer"), added["ours"], 0.5)
    for client in clients.values():
        await close(client)


async def rest(url, rounds):
    import aiohttp

    async def ours():
        return (await client.projects.get_project_id(ID))["id"]

    async def theirs():
        return (await official.projects.retrieve(ID)).id

    async with AsyncBraintrustOpenApiClient(api_key="bench", api_url=url) as client, aiohttp.ClientSession() as bare:
        calls = {"bare": getter("aiohttp", bare, url + "/x", True), "ours": ours}
        if other := peer("braintrust_api"):
            official, calls["peer"] = other.AsyncBraintrust(api_key="bench", base_url=url), theirs
        cpu = {side: statistics.median(each) for side, each in (await cpu_per_call(calls, rounds)).items()}
        report("CPU for an async REST call", cpu["bare"], cpu.get("peer"), cpu["ours"], 0.25)


async def concurrent(url, count):
    import aiohttp

    async def timed(call):
        began, cpu_began = time.perf_counter(), time.process_time()
        projects = await asyncio.gather(*(call() for _ in range(count)))
        if [project["id"] for project in projects] != [ID] * count:
            sys.exit("a concurrent call gave a wrong answer")
        return (
            f"{time.perf_counter() - began:.2f} s, {(time.process_time() - cpu_began) / count * 1e6:.0f} us of CPU each"
        )

    async def bare_call():
        return await (await session.get(url + "/slow")).json()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        bare = await timed(bare_call)
    async with AsyncBraintrustOpenApiClient(api_key="bench", api_url=url) as client:
        ours = await timed(lambda: client.projects.get_project_id("slow"))
    print(f"{count} concurrent calls at {LATENCY * 1e3:.0f} ms: {ours} (bare aiohttp: {bare})")


async def compare(url, rounds):
    print(LAYOUT.format("Work", "Bare call", "Peer", "This SDK", "Goal"))
    for libraries, is_async in ((SYNC, False), (ASYNC, True)):
        for library in libraries:
            await native(url, library, is_async, rounds)
    await rest(url, rounds)
    for count in (200, 2000):
        await concurrent(url, count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40, help=f"turns of {BATCH} calls for each side (default: 40)")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (8192 if most < 0 else min(most, 8192), most))
    if arguments.serve:
        return asyncio.run(serve())
    with subprocess.Popen([sys.executable, __file__, "--serve"], stdout=subprocess.PIPE, text=True) as server:
        try:
            asyncio.run(compare(server.stdout.readline().strip(), arguments.rounds))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
