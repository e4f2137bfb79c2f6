"""Embeddings and moderations."""

import base64
from typing import Any

from .._core.endpoint import Fields
from .._core.models import fields, plain
from .base import OpenAIEndpoint, outcome


class Embedding(OpenAIEndpoint):
    parameters = frozenset({"model", "dimensions", "encoding_format"})
    iterables = ("input",)
    task = "embed"

    def result(self, reply: Any) -> Fields:
        reply = fields(reply)
        if not reply.get("data"):
            return outcome(reply, None)
        vector = fields(reply["data"][0])["embedding"]
        # As base64, it is an array of 32-bit floats.
        length = len(base64.b64decode(vector)) // 4 if isinstance(vector, str) else len(vector)
        return outcome(reply, {"embedding_length": length})


class Moderation(OpenAIEndpoint):
    parameters = frozenset({"model"})
    iterables = ("input",)
    task = "moderate"

    def result(self, reply: Any) -> Fields:
        reply = fields(reply)
        return outcome(reply, plain(reply.get("results"), nulls=True))
