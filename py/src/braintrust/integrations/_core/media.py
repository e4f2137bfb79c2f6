"""Turns the inline media in a logged copy into attachments. It never reads a file or fetches a URL."""

import base64
import io
import mimetypes
import os
from typing import Any

from braintrust._runtime import env
from braintrust.tracing.attachments import Attachment

from .endpoint import Fields

USER_AUDIO, AGENT_AUDIO = "CAPTURE_USER_AUDIO_ATTACHMENTS", "CAPTURE_AGENT_AUDIO_ATTACHMENTS"
OMITTED_AUDIO = "<audio omitted>"
_UNKNOWN = "application/octet-stream"
_URL_KEYS = ("url", "image_url", "file_data")
#: A dict that has none of these holds no media.
MEDIA_KEYS = frozenset({*_URL_KEYS, "source", "input_audio", "inline_data", "base64", "source_type", "audio", "result"})


def attachment(data: Any, content_type: Any, filename: Any = None, audio: str = USER_AUDIO) -> Any:
    """For bytes or base64 text. Other data is given back as it is. `audio` is the setting that lets sound in."""
    content_type = content_type or (filename and mimetypes.guess_type(filename)[0]) or _UNKNOWN
    kind, _, subtype = content_type.partition("/")
    if kind == "audio" and not env.flag(audio):
        return OMITTED_AUDIO
    try:
        content = data if isinstance(data, bytes | bytearray) else base64.b64decode(data, validate=True)
    except (ValueError, TypeError):
        return data
    extension = {"octet-stream": "bin", "plain": "txt"}.get(subtype) or subtype.partition("+")[0]
    filename = filename or f"{'image' if kind == 'image' else 'file'}.{extension}"
    return Attachment(data=content, filename=filename, content_type=content_type)


def upload(file: Any, content_type: str | None = None) -> Any:
    """For a file argument. Only what is in memory already is attached, and any other file is logged by its name."""
    if isinstance(file, list):
        return [upload(each, content_type) for each in file]
    name, content, *rest = file if isinstance(file, tuple) else (None, file)
    name = name or (content if isinstance(content, os.PathLike) else getattr(content, "name", None))
    name = os.path.basename(name) if isinstance(name, str | os.PathLike) else None
    if isinstance(content, io.BytesIO):
        content = content.getvalue()
    if not isinstance(content, bytes | bytearray):
        return {"filename": name}
    if content_type and content_type.startswith("audio/") and not env.flag(USER_AUDIO):
        return {"filename": name}  # Whatever its name says, as `.webm` and `.mp4` would pass for video.
    return attachment(content, (rest and rest[0]) or (name and mimetypes.guess_type(name)[0]) or content_type, name)


def with_attachments(part: Fields) -> Fields:
    """Changes a part of a message, in any provider's form, that the caller has copied."""
    for key in _URL_KEYS:
        if type(url := part.get(key)) is str:
            part[key] = _from_url(url, part.get("filename"), is_file=key == "file_data")
    kind = part.get("type")
    if kind == "input_image" and part.get("image_url") is not None:
        detail = {"detail": part["detail"]} if "detail" in part else {}
        return {"type": "image_url", "image_url": {"url": part["image_url"], **detail}}
    if kind == "image_generation_call" and part.get("result"):
        part["result"] = attachment(part["result"], f"image/{part.get('output_format') or 'png'}")
    elif type(source := part.get("source")) is dict and source.get("type") == "base64":  # Anthropic
        if isinstance(found := attachment(source.get("data"), source.get("media_type")), Attachment):
            part["source"] = found
    elif type(sound := part.get("input_audio")) is dict and type(sound.get("data")) is str:
        sound["data"] = attachment(sound["data"], f"audio/{sound.get('format') or 'wav'}")
    elif type(sound := part.get("audio")) is dict and type(sound.get("data")) is str and "transcript" in sound:
        sound["data"] = attachment(sound["data"], "audio/wav", audio=AGENT_AUDIO)
    elif type(blob := part.get("inline_data")) is dict and "data" in blob:  # Google
        return _google_part(part, blob)
    elif "mime_type" in part and (part.get("source_type") == "base64" or "base64" in part):  # LangChain
        key = "base64" if "base64" in part else "data"
        part[key] = attachment(part.get(key), part["mime_type"], part.get("filename"))
    return part


def _from_url(url: str, filename: Any, is_file: bool) -> Any:
    if not url.startswith("data:"):
        return attachment(url, None, filename) if is_file and filename else url
    header, _, data = url.partition(",")
    found = attachment(data, header[5:].partition(";")[0], filename) if header.endswith(";base64") else data
    return url if found is data else found


def _google_part(part: Fields, blob: Fields) -> Fields:
    found = attachment(blob["data"], blob.get("mime_type"), blob.get("display_name"))
    if not isinstance(found, Attachment):
        blob["data"] = found
        return part
    del part["inline_data"]
    if found.reference["content_type"].startswith("image/"):
        return {**part, "image_url": {"url": found}}
    return {**part, "file": {"file_data": found, "filename": found.reference["filename"]}}
