import pytest

from recorded_provider import Provider, events, reply

USAGE = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12, "prompt_tokens_details": {"cached_tokens": 4}}
CALL = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}
TURNS = [({"tool_calls": [CALL]}, "tool_calls"), ({"content": "It is 3"}, "stop")]


def answer(message, reason, stream):
    head = {"id": "c", "created": 1, "model": "gpt-5-2026"}
    message = {"role": "assistant", **message}
    if not stream:
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return reply({**head, "object": "chat.completion", "choices": [choice], "usage": USAGE})
    head["object"] = "chat.completion.chunk"
    choice = {"index": 0, "delta": message, "finish_reason": reason}
    return events({**head, "choices": [choice]}, {**head, "choices": [], "usage": USAGE})


@pytest.fixture
def model():
    """An OpenAI server. After `script()` it asks for the tool `add`, then answers. Each reply costs 12 tokens."""
    with Provider() as server:
        server.script = lambda stream=False: server.answer(*(answer(*turn, stream) for turn in TURNS))
        yield server
