"""Which of the client's methods are traced."""

from typing import TypeVar

from .._core.patching import is_installed
from .._core.setup import ensure_logger
from .._core.stainless import is_wrapped, patch_classes, wrap_client
from .chat import Chat, TextCompletion
from .media import Images, Speech, Transcription
from .responses import Responses
from .simple import Embedding, Moderation

C = TypeVar("C")
_CHAT = dict.fromkeys(("create", "parse", "stream"), Chat("Chat Completion"))
_RESPONSE = Responses("openai.responses.create")
#: The path from a client, the class under `openai.resources`, and the methods.
_RESOURCES = (
    ("chat.completions", "chat.completions.Completions", _CHAT),
    ("completions", "completions.Completions", {"create": TextCompletion("Completion")}),
    (
        "responses",
        "responses.Responses",
        {"create": _RESPONSE, "stream": _RESPONSE, "parse": Responses("openai.responses.parse")},
    ),
    ("embeddings", "embeddings.Embeddings", {"create": Embedding("Embedding")}),
    ("moderations", "moderations.Moderations", {"create": Moderation("Moderation")}),
    ("audio.speech", "audio.speech.Speech", {"create": Speech("Speech")}),
    ("audio.transcriptions", "audio.transcriptions.Transcriptions", {"create": Transcription("Transcription")}),
    ("audio.translations", "audio.translations.Translations", {"create": Transcription("Translation")}),
    (
        "images",
        "images.Images",
        {
            "generate": Images("Image Generation"),
            "edit": Images("Image Edit"),
            "create_variation": Images("Image Variation"),
        },
    ),
)
_PATHS = {path: methods for path, _, methods in _RESOURCES} | {"beta.chat.completions": _CHAT}


class _WrappedClients(type):
    def __instancecheck__(cls, client: object) -> bool:
        return is_wrapped(client)


class NamedWrapper(metaclass=_WrappedClients):
    """Every wrapped client counts as an instance, which is how `autoevals` tells that it may pass `span_info`."""


def wrap_openai(client: C) -> C:
    """Trace the model calls of a sync or async client, and of its copies. It returns the same client."""
    return wrap_client(client, _PATHS)


def patch_openai() -> bool:
    """Trace every client, those that exist already too. False if `openai` is not installed."""
    if not is_installed("openai"):
        return False
    patch_classes("openai", {f"resources.{name}": methods for _, name, methods in _RESOURCES})
    return True


def setup_openai(api_key: str | None = None, project_id: str | None = None, project_name: str | None = None) -> bool:
    """Start a logger if there is need for one, and trace every client."""
    ensure_logger(api_key, project_id, project_name)
    return patch_openai()
