"""A loopback server that answers with exactly the bytes that a test gives it, for what the local backend cannot do."""

import contextlib
import json
import os
import select
import socket
import struct
import threading
import time
from collections import deque
from typing import NamedTuple
from urllib.parse import urlsplit


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


def reply(status=200, body=b'{"ok":true}', headers=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"{name}: {value}\r\n" for name, value in {"Content-Length": len(body), **(headers or {})}.items()]
    return f"HTTP/1.1 {status} Scripted\r\n{''.join(lines)}\r\n".encode() + body


def redirect(status, location, headers=None):
    return reply(status, b"", {"Location": location, **(headers or {})})


def chunked(*pieces, headers=""):
    """A chunked 200. It is complete only if the last piece is empty."""
    head = f"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n{headers}\r\n".encode()
    return head + b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces)


def hang_up(data=b""):
    def step(sock, seen):
        sock.sendall(data)
        sock.shutdown(socket.SHUT_RDWR)

    return step


def reset(sock, seen):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    raise ConnectionAbortedError


def silence(sock, seen):
    """Never answer, and keep the connection."""


def drip(start, rest, interval=0.02):
    def step(sock, seen):
        sock.sendall(start)
        for byte in rest:
            time.sleep(interval)
            sock.sendall(bytes([byte]))

    return step


def proxying(sock, seen):
    """Act as an HTTP proxy: tunnel a CONNECT, and forward anything else."""
    url = urlsplit("//" + seen.target if seen.method == "CONNECT" else seen.target)
    assert url.hostname == "127.0.0.1"
    with socket.create_connection((url.hostname, url.port)) as upstream:
        if seen.method == "CONNECT":
            sock.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            path = seen.target.split("/", 3)[3]
            headers = "".join(f"{name}: {value}\r\n" for name, value in seen.headers.items() if "proxy" not in name)
            upstream.sendall(f"{seen.method} /{path} HTTP/1.1\r\n{headers}\r\n".encode() + seen.body)
        while True:
            source = select.select([sock, upstream], [], [])[0][0]
            if source is sock and seen.method != "CONNECT":
                return
            data = source.recv(65536)
            if not data:
                raise ConnectionAbortedError
            (upstream if source is sock else sock).sendall(data)


class ScriptedServer:
    """Each request takes the next of `steps`, and then `then`. A step is bytes, or a function of socket and request."""

    def __init__(self, *steps, then=None, tls=None, port=0):
        self.steps = deque(steps)
        self.then = then or reply()
        self.requests = []
        self.connections = []
        self._tls = tls
        self._listener = socket.create_server(("127.0.0.1", port), backlog=128)
        self.port = self._listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def hang_up_on_all(self):
        for sock in self.connections:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def stop_listening(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def close(self):
        self.stop_listening()
        self.hang_up_on_all()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                sock = self._listener.accept()[0]
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._tls:
                    sock = self._tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
                self.connections.append(sock)
                threading.Thread(target=self._serve, args=(sock,), daemon=True).start()

    def _serve(self, sock):
        with contextlib.suppress(OSError, ValueError), sock, sock.makefile("rb") as file:
            while line := file.readline().decode("latin-1"):
                headers = {}
                while header := file.readline().decode("latin-1").strip():
                    name, _, value = header.partition(":")
                    headers[name.lower()] = value.strip()
                method, target, _ = line.split()
                seen = Seen(method, target, headers, file.read(int(headers.get("content-length", 0))))
                self.requests.append(seen)
                try:
                    step = self.steps.popleft()
                except IndexError:
                    step = self.then
                answer = step(sock, seen) if callable(step) else step
                if answer:
                    sock.sendall(answer)


def unused_port():
    """Below the ports that the system hands out, so that no other test's server gets it. Each worker has its own."""
    for port in range(20_000 + os.getpid() % 10_000, 32_768):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


@contextlib.contextmanager
def stalled_port():
    """A port whose backlog is full, so that a connect neither succeeds nor fails."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener, contextlib.ExitStack() as waiting:
        with contextlib.suppress(TimeoutError):
            for _ in range(300):
                waiting.enter_context(socket.create_connection(listener.getsockname(), timeout=0.1))
        yield listener.getsockname()[1]
