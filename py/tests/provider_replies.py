"""Small replies in the providers' formats, for what the recordings lack."""

from recorded_provider import events, reply

MESSAGES = [{"role": "user", "content": "Hi"}]
CHAT = {"model": "gpt-4o", "messages": MESSAGES}
CLAUDE = {"model": "claude", "max_tokens": 9, "messages": MESSAGES}
USAGE = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}
PNG = "aW1hZ2U="  # The bytes b"image".


def completion(content="Hello", finish_reason="stop", **more):
    choice = {"index": 0, "finish_reason": finish_reason, "message": {"role": "assistant", "content": content}}
    body = {"id": "c", "object": "chat.completion", "created": 1, "model": "gpt-4o-1", "choices": [choice]}
    return reply({**body, "usage": USAGE}, **more)


def chunk(index=0, finish_reason=None, **delta):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason}
    return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "gpt-4o-1", "choices": [choice]}


CHUNKS = [
    chunk(role="assistant", content="Hel"),
    chunk(content="lo"),
    chunk(finish_reason="stop"),
    {**chunk(), "choices": [], "usage": USAGE},
]
_MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "claude-1"}


def message(*content, **usage):
    content = content or [{"type": "text", "text": "Hello"}]
    usage = {"input_tokens": 5, "output_tokens": 2, **usage}
    return reply({**_MESSAGE, "content": content, "stop_reason": "end_turn", "usage": usage})


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def message_events(*blocks):
    text = [{"type": "text_delta", "text": piece} for piece in ("Hel", "lo")]
    usage = {"input_tokens": 5, "output_tokens": 1}
    return [
        {"type": "message_start", "message": {**_MESSAGE, "content": [], "usage": usage}},
        *(event for each in blocks or [block(0, {"type": "text", "text": ""}, *text)] for event in each),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]


def gemini(*parts, **more):
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 2, "totalTokenCount": 7}
    return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}], "usageMetadata": usage}


CHAT_STREAM, MESSAGE_STREAM = events(*CHUNKS), events(*message_events())
