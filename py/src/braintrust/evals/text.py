"""Writing users' text safely."""

import re
from typing import TextIO

# Control characters, line separators, direction overrides, lone surrogates, and what else XML forbids.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def one_line(text: str) -> str:
    """With escapes, so that it can neither move a terminal's cursor nor start a line that a CI runner would obey."""
    return re.sub(_UNPRINTABLE, lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, longest: int | None) -> str:
    return text if longest is None or len(text) <= longest else f"{text[: longest - 3]}..."


def write(text: str, stream: TextIO | None) -> None:
    """Print, with escapes for the characters that the stream's encoding lacks."""
    if stream is not None:
        encoding = getattr(stream, "encoding", None) or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
