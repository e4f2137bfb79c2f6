"""Copies what the SDK logs without being told to: arguments, results and requests to providers.

Nobody chose these values for the log, so credentials in them are replaced.
"""

import re
from typing import Any

import msgspec

from .credentials import REDACTED, are_harmless, has_only_ordinary_keys, redact, redact_fields, redact_text
from .plain import plain_keys
from .readers.base import Lossy, names_of, per_class
from .values import Snapshot

# Their keys are the names of cookies or of fields, which do not give the values away.
_CREDENTIAL_TYPES = {
    *("http.CookieJar", "http.BaseCookie", "http.Morsel", "httpx.Cookies", "httpx2.Cookies"),
    *("werkzeug.Authorization", "aiohttp.BasicAuth", "webob.RequestCookies", "litestar.Cookie"),
}
_URL_START = re.compile(r"[\w+]{1,40}://")


class Captured:
    """Marks a field's value to be captured when its row is written, so that it costs nothing if no row is."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def _logged_value(self) -> Any:
        return capture(self.value)


def capture(value: Any) -> Any:
    """A copy as plain data, without credentials. Attachments stay objects. It never raises."""
    return msgspec.to_builtins(value) if is_harmless(value) else redacted_copy(value)


def redacted_copy(value: Any) -> Any:
    """`capture`, for a value that is known not to be harmless."""
    return _Capture().copy(value)


def is_harmless(value: Any) -> bool:
    """Whether the value is plain data in which there is nothing to replace."""
    if type(value) is str:
        return True
    keys = plain_keys(value)
    return keys is not None and (are_harmless(keys) or has_only_ordinary_keys(keys, value))


class _Capture(Snapshot):
    """It keeps attachments as objects, so that one which is redacted is never uploaded."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(keep_attachments=True)

    def _dict(self, own: dict[Any, Any]) -> dict[str, Any]:
        copied = super()._dict(own)
        if not are_harmless(list(copied)):
            redact_fields(copied)
        return copied

    def _list(self, items: Any) -> list[Any]:
        copied = super()._list(items)
        if copied and type(copied[0]) is list:
            # Pairs, as `items()` gives them and as headers are passed.
            for item, pair in zip(items, copied, strict=False):
                if type(item) is tuple and type(pair) is list and len(pair) == 2:
                    pair[1] = redact(*pair)
        return copied

    def _object(self, value: Any) -> Any:
        if _holds_credentials(type(value)):
            return REDACTED
        copied = super()._object(value)
        return redact("url", copied) if type(copied) is str and _URL_START.match(copied) else copied

    def _lossy(self, loss: Lossy) -> Any:
        placeholder = super()._lossy(loss)
        return redact_text(placeholder) if type(placeholder) is str else placeholder


@per_class
def _holds_credentials(kind: type) -> bool:
    return not _CREDENTIAL_TYPES.isdisjoint(names_of(kind))
