"""Settings from `BRAINTRUST_*` environment variables and `.env.braintrust`."""

import math
import os

DEFAULT_APP_URL = "https://www.braintrust.dev"
_ENV_FILE = ".env.braintrust"
_MAX_PARENTS = 64
_TRUE = frozenset({"true", "1", "yes", "y", "on"})


def text(name: str) -> str | None:
    return os.environ.get("BRAINTRUST_" + name, "").strip() or None


def flag(name: str) -> bool:
    return (text(name) or "").lower() in _TRUE


def number(name: str, default: float, minimum: float = 0) -> float:
    """The variable's value, or `default` when it is unset, is no finite number or is below `minimum`."""
    try:
        value = float(text(name) or default)
    except ValueError:
        return default
    return value if math.isfinite(value) and value >= minimum else default


def any_set(names: tuple[str, ...]) -> bool:
    """Whether any of these variables of other programs, named in full, has a value."""
    return any(map(os.environ.get, names))


def texts_or_file(*names: str) -> list[str | None]:
    """Each variable's value, else its value in the nearest `.env.braintrust`."""
    path = None if all(map(text, names)) else _nearest_file()
    in_file = _read_env_file(path) if path else {}
    return [text(name) or (in_file.get("BRAINTRUST_" + name) or "").strip() or None for name in names]


def _read_env_file(path: str) -> dict[str, str | None]:
    from dotenv import dotenv_values

    try:
        # No interpolation: a `$` in a key is part of the key.
        return dotenv_values(path, encoding="utf-8-sig", interpolate=False)
    except UnicodeDecodeError:
        # The decoding error holds the file's bytes, and so the key.
        raise ValueError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def home_folder(variable: str, name: str) -> str:
    """The folder that `variable` names, else `~/.braintrust/<name>`."""
    return os.path.abspath(os.path.expanduser(text(variable) or os.path.join("~", ".braintrust", name)))


def _nearest_file() -> str | None:
    try:
        folder = os.getcwd()
    except OSError:
        return None
    for _ in range(_MAX_PARENTS + 1):
        path = os.path.join(folder, _ENV_FILE)
        if os.path.isfile(path):
            return path
        folder, child = os.path.split(folder)
        if not child:
            break
    return None
