"""HTTP/1.1 on loopback, and what each fault does to a connection."""

import errno
import logging
import os
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, urlsplit

from braintrust._runtime.process import reset_after_fork
from braintrust._runtime.threads import start_thread

from .fault_queue import FaultQueue
from .faults import CutBody, Delay, Drip, Fault, LoseResponse, Reset, Status
from .http_types import END_OF_STREAM, Refusal, Request, Response

HOST = "127.0.0.1"
MAX_BODY_BYTES = 512 * 1024 * 1024

log = logging.getLogger("braintrust.testing")

# Names the request's operation, and returns the function that does its work.
Application = Callable[[Request], Callable[[], Response]]


class Server:
    """One origin, with a thread for each connection."""

    def __init__(self, port: int, application: Application, faults: FaultQueue) -> None:
        self.application = application
        self.faults = faults
        self.stopped = False
        self._listener = socket.create_server((HOST, port), backlog=4096)
        self.port: int = self._listener.getsockname()[1]
        self._connections: dict[socket.socket, threading.Thread] = {}
        self._registering = threading.Lock()
        acceptor = start_thread(self._accept, "local")
        if acceptor is None:
            self._listener.close()
            raise OSError(errno.EAGAIN, "No thread could be started for the local backend")
        self._acceptor = acceptor
        reset_after_fork(self)

    def _accept(self) -> None:
        while not self.stopped:
            try:
                connection, address = self._listener.accept()
            except OSError:
                time.sleep(0.01)  # The client gave up, or the process is out of descriptors for now.
                continue
            with self._registering:  # Or a short connection could end before it is listed.
                if thread := start_thread(partial(self._serve, connection, address), "local-connection"):
                    self._connections[connection] = thread
                else:
                    connection.close()

    def _serve(self, connection: socket.socket, address: Any) -> None:
        try:
            with connection, suppress(OSError):
                _Exchange(connection, address, self)  # type: ignore[arg-type]
        finally:
            with self._registering:
                del self._connections[connection]

    def stop(self) -> None:
        self.stopped = True
        with socket.socket() as waker:  # Closing a listener does not end a blocked accept() everywhere.
            waker.connect_ex((HOST, self.port))
            self._acceptor.join()
        self._listener.close()
        connections = self._connections.copy()
        for connection in connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.faults.interrupt()
        deadline = time.monotonic() + 1  # A registered function may never return.
        for thread in connections.values():
            thread.join(max(0, deadline - time.monotonic()))

    def _after_fork(self) -> None:
        """Drop a forked child's copies of the sockets, which would keep them open after the parent closes them."""
        for inherited in (self._listener, *self._connections):
            with suppress(OSError):
                os.close(inherited.detach())


def _scripted(fault: Status, path: str) -> Response:
    if fault.code in (204, 304):
        response = Response()
    elif fault.body is None:
        response = Refusal(fault.code, "A fault scripted on the local backend").response(path)
    elif isinstance(fault.body, bytes):
        response = Response(fault.body)
    else:
        response = Response.text(fault.body) if isinstance(fault.body, str) else Response.json(fault.body)
    response.status = fault.code
    response.headers.update(fault.headers or {})
    return response


class _Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server  # type: ignore[assignment]

    def log_message(self, format: str, *args: Any) -> None:
        log.debug(format, *args)

    def _answer(self) -> None:
        try:
            request = self._read()
        except Refusal as refusal:
            self.close_connection = True
            self._send(refusal.response(self.path), None)
            return
        fault, self._interrupted = None, self.server.faults.interrupted
        try:
            work = self.server.application(request)
            fault = self.server.faults.take(request)
            if isinstance(fault, Delay) and not self.server.stopped:
                self._interrupted.wait(min(fault.seconds, threading.TIMEOUT_MAX))
            if isinstance(fault, Reset) or self.server.stopped:
                self._reset()
                return
            response = _scripted(fault, request.path) if isinstance(fault, Status) else work()
        except Refusal as refusal:
            response = refusal.response(request.path)
        except Exception as error:
            log.exception("The local backend failed on %s %s", request.method, request.path)
            response = Refusal(500, f"The local backend failed: {error!r}").response(request.path)
        request.status = response.status
        if isinstance(fault, LoseResponse):
            if not isinstance(response.body, bytes):
                list(response.body)  # A stream does its work as it is read.
            self._reset()
        else:
            self._send(response, fault)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _answer

    def _read(self) -> Request:
        body = bytearray()
        try:
            url = urlsplit(self.path)
            if self.headers.get("Transfer-Encoding", "").lower() == "chunked":
                while size := int(self.rfile.readline(1024).split(b";")[0], 16):
                    body += self._read_exactly(size, len(body))
                    self.rfile.readline(2)
                self.rfile.readline(2)
            else:
                body += self._read_exactly(int(self.headers.get("Content-Length", 0)), 0)
        except ValueError as error:
            raise Refusal(400, f"Malformed request: {error}") from None
        query = parse_qs(url.query, keep_blank_values=True)
        port = self.client_address[1]
        return Request(self.command, url.path, query, self.headers, bytes(body), time.monotonic(), port)

    def _read_exactly(self, size: int, so_far: int) -> bytes:
        if size + so_far > MAX_BODY_BYTES:
            raise Refusal(413, f"The local backend accepts bodies of up to {MAX_BODY_BYTES} bytes")
        data = self.rfile.read(max(size, 0))
        if len(data) != size:
            raise ValueError("the body does not have its stated length")
        return data

    def _reset(self) -> None:
        self.close_connection = True
        linger = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    def _send(self, response: Response, fault: Fault | None) -> None:
        body, cut = response.body, isinstance(fault, CutBody)
        headers = {"content-type": response.content_type, "date": self.date_time_string()}
        if isinstance(body, bytes):
            headers["content-length"] = str(max(len(body), cut))
        else:
            headers["transfer-encoding"] = "chunked"
        headers.update((name.lower(), value) for name, value in response.headers.items())
        self.send_response_only(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.close_connection |= cut
        if not isinstance(body, bytes):
            self._stream(body, fault)
        elif self.command != "HEAD":
            for piece in self._pieces(body[: len(body) // 2] if cut else body, fault):
                self.wfile.write(piece)

    def _stream(self, events: Generator[bytes, None, None], fault: Fault | None) -> None:
        with closing(events):
            for event in events:
                if event == END_OF_STREAM and isinstance(fault, CutBody):
                    return
                for piece in self._pieces(event, fault):
                    self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def _pieces(self, data: bytes, fault: Fault | None) -> Generator[bytes, None, None]:
        sent = 0
        while isinstance(fault, Drip) and sent < len(data) and not self._interrupted.wait(fault.interval):
            yield data[sent : sent + 1]
            sent += 1
        if sent < len(data):
            yield data[sent:]
