"""Keeps the query of a signed URL, which is a credential, out of errors and of urllib3's log."""

import logging
from contextvars import ContextVar
from functools import partial
from urllib.parse import unquote

from braintrust.api._http.messages import Response
from braintrust.resilience.drivers import Flow
from braintrust.resilience.failures import AttemptError, causes
from braintrust.resilience.urls import HIDDEN, hide_queries

from .exchange import Exchange, Wire

# Shorter values are settings, such as an expiry, and may be ordinary words of the error.
_SHORTEST_SECRET = 16
_is_sending: ContextVar[bool] = ContextVar("braintrust_signed_url", default=False)


def send_signed(wire: Wire, exchange: Exchange, body: bytes | None) -> Flow[Response]:
    for name in ("connection", "connectionpool", "util.retry"):
        logging.getLogger(f"urllib3.{name}").addFilter(_hide_in_record)
    token = _is_sending.set(True)
    try:
        response: Response = yield partial(wire.send, exchange, body)
    except AttemptError as error:
        # The outer layers quote the URL. The innermost is the socket's own error.
        *_, root = causes(error)
        error.__cause__ = None if root is error or "?" in str(root) else root
        raise
    finally:
        _is_sending.reset(token)
    if response.status >= 300:
        # S3 quotes the signature that it refuses.
        for pair in exchange.url.partition("?")[2].split("&"):
            value = pair.partition("=")[2]
            for spelling in (value, unquote(value)) if len(value) >= _SHORTEST_SECRET else ():
                response.body = response.body.replace(spelling.encode(), HIDDEN.encode())
    return response


def _hide_in_record(record: logging.LogRecord) -> bool:
    if _is_sending.get():
        record.msg, record.args = hide_queries(record.getMessage()), ()
    return True
