"""Shows attachments and serves their bytes. Only types that cannot hold script are shown inline."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from braintrust._local.http_types import Json, Refusal, Response
from braintrust._local.service.call import Call
from braintrust._local.service.object_store import attachment_file, read_file
from braintrust._local.service.summaries import link

from .layout import HEADERS, query
from .markup import Html, tag
from .text import label

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/avif")
_SOUNDS = ("audio/mpeg", "audio/mp3", "audio/wav", "audio/ogg", "audio/flac", "audio/aac", "audio/mp4", "audio/webm")
_INLINE_IMAGE = re.compile(rf"data:(?:{'|'.join(_IMAGES)});base64,[A-Za-z0-9+/=]{{1,200000}}")


def find_media(value: Any) -> Iterator[Json | str]:
    """The attachment references and small inline images in a value, in order."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            if value.get("type") == "braintrust_attachment" and isinstance(value.get("key"), str):
                yield value
            else:
                pending.extend(reversed(value.values()))
        elif isinstance(value, list):
            pending.extend(reversed(value))
        elif isinstance(value, str) and value.startswith("data:") and _INLINE_IMAGE.fullmatch(value):
            yield value


def show_media(call: Call, media: Json | str) -> Html:
    if isinstance(media, str):
        return tag("figure", tag("img", src=media, alt="An inline image"))
    name, stored = (
        label(media.get("filename")) or "attachment",
        call.store.match("attachment", call.org_id, media["key"]),
    )
    if stored is None or stored["status"]["upload_status"] != "done":
        return tag("figure", tag("figcaption.quiet", f"{name} (not uploaded)"))
    url, type = link(call.org["name"], "attachment") + query(key=media["key"]), stored["content_type"]
    return tag(
        "figure",
        tag("img", src=url, alt=name, loading="lazy") if type in _IMAGES else None,
        tag("audio", src=url, controls=True, preload="none") if type in _SOUNDS else None,
        tag("figcaption", tag("a", name, href=url), " ", tag("span.quiet", label(type))),
    )


def download(call: Call) -> Response:
    stored = call.store.match("attachment", call.org_id, call.query.get("key"))
    data = read_file(call.store, attachment_file(stored)) if stored else None
    if stored is None or data is None:
        raise Refusal(404, "No attachment was uploaded under this key")
    is_inline = stored["content_type"] in _IMAGES + _SOUNDS
    name = quote(stored["filename"][:200], safe="", errors="replace")
    headers = {
        **HEADERS,
        "Content-Security-Policy": f"sandbox; {HEADERS['Content-Security-Policy']}",
        "Content-Disposition": f"{'inline' if is_inline else 'attachment'}; filename*=UTF-8''{name}",
    }
    return Response(data, stored["content_type"] if is_inline else "application/octet-stream", headers=headers)
