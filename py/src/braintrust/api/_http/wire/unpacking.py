"""Unpacks and joins the pieces of a body, within a limit on its size."""

import io
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from braintrust.resilience.classify import undecodable
from braintrust.resilience.failures import AttemptError, FailureKind

READ_SIZE = 256 * 1024


def too_large(limit: int) -> AttemptError:
    advice = "Ask for a smaller page, or raise ClientConfig.max_response_bytes"
    return AttemptError(FailureKind.TOO_LARGE, f"the response is larger than {limit} bytes", advice=advice)


def gunzip(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """urllib3 can do this too, but takes data that stops early for complete."""
    inflater = None
    for data in chunks:
        has_more = False
        while data or has_more:
            if inflater is None or inflater.eof:
                inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # gzip or deflate, by its header.
            try:
                plain = inflater.decompress(data, READ_SIZE)
            except zlib.error as error:
                raise undecodable(error) from error
            if plain:
                yield plain
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            has_more = len(plain) == READ_SIZE and not inflater.eof
    if inflater is not None and not inflater.eof:
        raise AttemptError(FailureKind.CUT_BODY, "the compressed response was cut short", transient=True)


def join_within(chunks: Iterator[bytes], limit: int) -> bytes:
    first = next(chunks, b"")
    second = next(chunks, None) if len(first) <= limit else b""
    if second is None:
        return first
    # It grows in place and hands its buffer over, where a list and a join would hold the body twice.
    with io.BytesIO() as body:
        for chunk in chain((first, second), chunks):
            if body.tell() + len(chunk) > limit:
                raise too_large(limit)
            body.write(chunk)
        return body.getvalue()


def gunzip_within(packed: bytes, limit: int) -> bytes:
    pieces = (packed[start : start + READ_SIZE] for start in range(0, len(packed), READ_SIZE))
    return join_within(gunzip(pieces), limit)
