"""The card that shows one span: its figures, conversation, error and feedback."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from braintrust._local.http_types import Json
from braintrust._local.service.row_writes import is_number
from braintrust._local.service.scoring import total_tokens

from . import text
from .attachments import find_media, show_media
from .conversation import Message, Part, read_messages
from .layout import Subject, facts, query
from .markup import Content, Html, tag

SPAN_TYPES = ("llm", "tool", "task", "eval", "score", "function")
_OPEN_MESSAGES = 8
_LINE = 72
_MOST_MEDIA = 20
#: What a message, a part or a picture counts for against the limit, apart from its text.
_MARKUP_COST = 100
_PART_TITLES = {
    "thinking": "Thinking",
    "refusal": "Refusal",
    "call": "Tool call",
    "result": "Result",
    "failure": "Failed",
}


def name_of(span: Json) -> str:
    return text.label((span.get("span_attributes") or {}).get("name")) or ("span" if "output" in span else "record")


def badge(type: Any) -> Html | None:
    return tag(f"span.badge.{type if type in SPAN_TYPES else ''}", text.label(type)) if type else None


def numbers_of(span: Json) -> dict[str, float]:
    return {name: value for name, value in (span.get("metrics") or {}).items() if is_number(value)}


class _Field:
    """Shows one value in about `limit` characters at most, so that large rows cannot make the page slow."""

    def __init__(self, subject: Subject, limit: int) -> None:
        self._call = subject.call
        self._left = limit

    @property
    def is_cut(self) -> bool:
        return self._left < 0

    def value(self, value: Any, *, media_alone: bool = False) -> Content:
        shown = []
        for media in islice(find_media(value), _MOST_MEDIA):
            if self._left > len(media):
                shown.append(show_media(self._call, media))
                self._left -= len(media) + _MARKUP_COST
        if not (shown and media_alone):
            written = text.clipped(value, _LINE)
            if len(written) > _LINE:
                written = text.clipped(value, max(self._left, _LINE), indent=True)
            self._left -= len(written) + _MARKUP_COST
            shown.append(tag("div.text" if isinstance(value, str) else "pre", written))
        return shown

    def conversation(self, messages: list[Message]) -> Content:
        tools = {str(part.id): part.name for each in messages for part in each.parts if part.kind == "call" and part.id}
        shown = []
        for message in reversed(messages):  # So that it is the oldest that are left out.
            if self.is_cut:
                break
            role = message.role if message.role in ("user", "assistant", "tool") else ""
            self._left -= _MARKUP_COST
            parts = [self._part(part, tools, message) for part in message.parts if not self.is_cut]
            shown.append(tag(f"div.message.{role}", tag("div.role", text.label(message.role)), tag("div.parts", parts)))
        shown.reverse()
        earlier, latest = shown[:-_OPEN_MESSAGES], shown[-_OPEN_MESSAGES:]
        folded = tag("details", tag("summary", text.counted(len(earlier), "earlier message")), earlier)
        return [folded if earlier else None, latest]

    def _part(self, part: Part, tools: Json, message: Message) -> Content:
        is_block = part.kind == "other" and bool(message.role)
        body = None if part.value is None else self.value(part.value, media_alone=is_block)
        if part.kind not in _PART_TITLES:
            return body
        name = text.label(part.name or tools.get(str(part.id)))
        title = [_PART_TITLES[part.kind], " ", tag("b", name), " ", tag("span.id", text.label(part.id))]
        return tag(f"div.part.{part.kind}", tag("div.part-title", title), body)


def _figures(span: Json) -> Iterator[tuple[str, Content]]:
    metrics = numbers_of(span)
    yield "Model", text.label((span.get("metadata") or {}).get("model"))
    if "start" in metrics:
        yield "Duration", text.seconds(metrics["duration"]) if "duration" in metrics else "not ended"
    if "time_to_first_token" in metrics:
        yield "Time to first token", text.seconds(metrics["time_to_first_token"])
    if tokens := total_tokens(metrics):
        yield "Tokens", text.number(tokens)
    for name, value in metrics.items():
        if name not in ("start", "end", "duration", "time_to_first_token", "tokens"):
            yield text.label(name).replace("_", " ").capitalize(), text.number(value) if value else None
    for name, score in (span.get("scores") or {}).items():
        yield text.label(name), "no score" if score is None else tag("b", text.percent(score))
    yield "Tags", [[tag("span.badge", text.label(each)), " "] for each in span.get("tags") or ()]


def _feedback(span: Json, field: _Field) -> Iterator[Html]:
    """Comments, and the changes that were sent as feedback, in the order of their transactions."""
    changes = [each for each in span["audit_data"] if each["source"] != "api" or each["metadata"]]
    for entry in sorted([*changes, *(span["comments"] or ())], key=lambda each: int(each["_xact_id"])):
        if field.is_cut:
            return
        if "comment" in entry:
            body = field.value(entry["comment"].get("text", entry["comment"]))
        elif path := entry["audit_data"].get("path"):
            body = field.value(f"{path[0].title()}: {text.clipped(entry['audit_data']['to'], 2000)}")
        else:
            continue
        about = [
            text.label(entry["source"]),
            text.local_time(entry.get("created")),
            text.label(entry["metadata"] or None),
        ]
        yield tag("div.part", tag("div.part-title", " · ".join(filter(None, about))), body)


def _messages(span: Json, name: str) -> list[Message]:
    messages = read_messages(span[name])
    is_anthropic = (span.get("metadata") or {}).get("provider") == "anthropic"
    if is_anthropic and messages and messages[-1].role == "system":  # It is logged last, but the model reads it first.
        messages.insert(0, messages.pop())
    return messages


def span_card(subject: Subject, span: Json, anchor: str, limit: int, is_selected: bool) -> Html:
    raw_url = subject.url + query(id=span["id"], format="json")
    sections = []
    for name in ("error", "input", "output", "expected", "feedback", "classifications", "metadata"):
        field = _Field(subject, limit)
        body: Content
        if name == "feedback":
            body = list(_feedback(span, field))
        elif span.get(name) is None or (name == "metadata" and not span[name]):
            continue
        elif name in ("input", "output", "expected") and (messages := _messages(span, name)):
            body = field.conversation(messages)
        else:
            body = field.value(span[name])
        if field.is_cut:
            body = [body, tag("p.quiet", "Shortened. ", tag("a", "The JSON has all of it.", href=raw_url))]
        if name == "metadata":
            sections.append(tag("details", tag("summary", "Metadata"), body))
        elif body:
            sections.append(tag(f"section.{name}", tag("h3", name.title()), body))
    type = (span.get("span_attributes") or {}).get("type")
    return tag(
        f"article.panel.card.{'selected' if is_selected else ''}",
        tag("header", tag("h2", name_of(span)), badge(type), tag("a.quiet", "JSON", href=raw_url)),
        facts(_figures(span)),
        sections,
        id=anchor,
        # Scrolls to the span that a permalink names, without script.
        tabindex=is_selected and -1,
        autofocus=is_selected,
    )
