"""What the canned server answers to the clients of OpenAI and Anthropic."""

import json

CHUNKS = 500
_TEXT = "The air scatters blue light more than red. " * 5
_COMPLETION = {"id": "c", "created": 1, "model": "bench", "service_tier": "default", "system_fingerprint": "fp"}
_USAGE = {
    "prompt_tokens": 70,
    "completion_tokens": 50,
    "total_tokens": 120,
    "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
}
_MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "bench", "stop_sequence": None}
_COUNTS = {"input_tokens": 70, "output_tokens": 50, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}


def _events(*bodies):
    names = (f"event: {body['type']}\n" if "type" in body else "" for body in bodies)
    return "".join(f"{name}data: {json.dumps(body)}\n\n" for name, body in zip(names, bodies, strict=True)).encode()


def _chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    return {**_COMPLETION, "object": "chat.completion.chunk", "choices": [choice], "usage": None, "obfuscation": "x"}


def _route(whole, stream):
    whole = json.dumps(whole).encode()
    return lambda run, query, body: stream if json.loads(body).get("stream") else whole


_CHOICE = {"index": 0, "message": {"role": "assistant", "content": _TEXT, "refusal": None}, "finish_reason": "stop"}
ROUTES = {
    "POST /chat/completions": _route(
        {**_COMPLETION, "object": "chat.completion", "choices": [_CHOICE], "usage": _USAGE},
        _events(
            _chunk({"role": "assistant", "content": ""}),
            *[_chunk({"content": " word"})] * CHUNKS,
            _chunk({}, "stop"),
            {**_chunk({}), "choices": [], "usage": _USAGE},
        ),
    ),
    "POST /v1/messages": _route(
        {**_MESSAGE, "content": [{"type": "text", "text": _TEXT}], "stop_reason": "end_turn", "usage": _COUNTS},
        _events(
            {"type": "message_start", "message": {**_MESSAGE, "content": [], "usage": _COUNTS}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            *[{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " word"}}] * CHUNKS,
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": CHUNKS}},
            {"type": "message_stop"},
        ),
    ),
}
