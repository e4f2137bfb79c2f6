"""The values that the programs log and the server returns. Sizes are those of the JSON, roughly."""

import dataclasses


@dataclasses.dataclass
class Message:
    role: str
    content: str


@dataclasses.dataclass
class Conversation:
    messages: list[Message]
    temperature: float


def _text(size: int, words: str = "the quick brown fox jumps over a lazy dog. ") -> str:
    data = words.encode()
    return (data * (size // len(data) + 1))[:size].decode(errors="ignore")


def _messages(count: int, content: str) -> list[dict]:
    return [{"role": ("user", "assistant")[index % 2], "content": content} for index in range(count)]


def _chat_turn(index: int) -> dict:
    turn = {"role": ("user", "assistant")[index % 2], "content": [{"type": "text", "text": _text(50)}]}
    call = {"id": f"call_{index}", "type": "function", "function": {"name": "search", "arguments": '{"q":"fox"}'}}
    return turn | {"tool_calls": [call]} if index % 2 else turn


def _nested(depth: int) -> dict:
    return {"level": depth, "children": [_nested(depth - 1)] if depth else []}


#: Each shape gives a row's input and its output.
SHAPES = {
    "100 B": lambda: (_text(40), _text(20)),
    "1 KB": lambda: ({"messages": _messages(3, _text(180)), "temperature": 0.2}, _text(280)),
    "chat": lambda: ({"messages": [_chat_turn(index) for index in range(6)]}, _chat_turn(6)),
    "with a key": lambda: ({"messages": _messages(3, _text(180)), "api_key": "sk-0123456789"}, _text(280)),
    "1 MB of text": lambda: (_text(500_000), _text(500_000)),
    "1 MB of objects": lambda: ({"messages": _messages(10_000, _text(70))}, _text(280)),
    "embedding": lambda: (_text(200), [index / 1537 for index in range(1536)]),
    "deep": lambda: (_nested(40), _text(20)),
    "non-ASCII": lambda: ({"messages": _messages(3, _text(180, "naïve Привет 你好 🙂 "))}, _text(280, "こんにちは ")),
    "dataclasses": lambda: (Conversation([Message("user", _text(180))] * 3, 0.2), Message("assistant", _text(280))),
}
