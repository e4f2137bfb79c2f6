"""Transaction ids, which are the versions of prompts and datasets, and the short form that the web app shows."""

_MODULUS = 1 << 64
_MULTIPLIER = 205891132094649
_INVERSE = pow(_MULTIPLIER, -1, _MODULUS)
XACT_PREFIX = 0x0DE1 << 48
_PRETTY_LENGTH = 16


def last_xact_of_second(unix_seconds: int) -> str:
    """An id is a prefix, the second in which the server made it, and a 16-bit counter."""
    return str(XACT_PREFIX | unix_seconds << 16 | 0xFFFF)


def prettify_xact(value: int | str) -> str:
    """The 16 hex digits that stand for a transaction id."""
    return f"{int(value) * _MULTIPLIER % _MODULUS:016x}"


def load_pretty_xact(encoded_hex: str) -> str:
    """The transaction id behind a short form. Text of any other length is returned as it is."""
    if len(encoded_hex) != _PRETTY_LENGTH:
        return encoded_hex
    try:
        return str(int(encoded_hex, 16) * _INVERSE % _MODULUS | XACT_PREFIX)
    except ValueError:
        raise ValueError(f"{encoded_hex!r} is not a version: expected a transaction id or 16 hex digits") from None
