"""Tells credentials by the names that they go under."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import msgspec

REDACTED = "<redacted>"
#: Takes the plain value under a name, and gives it or what replaces it.
Rule = Callable[[Any], Any]

# The patterns are compiled on first use: it takes milliseconds, and a program may never need them.
_WORD_BREAK = r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+"
# A name is judged by how it ends, so `openai_api_key` is one of these and `api_key_id` is not.
_SECRET = (
    r"(?:^|_)(?:authorization|auth|bearer|jwt|credentials?|creds|secrets?|[a-z]*pass(?:words?|wd|phrase|code)"
    r"|password_(?:hash|confirm|confirmation)|(?:db|user|smtp|mysql|redis)_(?:pass|pwd)|sessionid|connection_string"
    r"|(?:api|secret|access|private|signing|encryption|subscription|master|account|auth|license|functions)_?keys?"
    r"|(?:openai|anthropic|ssh|hmac)_key"
    r"|(?:access|refresh|auth|api|bearer|session|security|csrf|xsrf|oauth|bot)_?token"
    r"|(?:id|private|github|gitlab|hf|slack|jwt|secret|vault)_token|csrfmiddlewaretoken|amz_signature|cookies?(?:_jar)?"
    r"|(?:api|access|refresh|auth|bearer|oauth)_tokens|secret_key_base)(?:_(?:header|value|str|string|b64))?_?\d?$"
)
_TOKEN = r"(?:^|_)(?<!page_)(?<!next_)(?<!stop_)(?<!eos_)(?<!bos_)(?<!pad_)token$"
_KEY = r"(?:^|_)keys?$"
# Most keys are no credentials, but those that providers issue start in a known way. `eyJ` starts a JWT.
_ISSUED_KEY = r"(?:[srp]k[-_]|gsk_|xai-|pplx-|r8_|hf_|gh[opsu]_|github_pat_|xox[abp]-|AIza|SG\.|eyJ)[\w.-]{16,}"
_ISSUED_KEY_IN_JSON = f'"{_ISSUED_KEY}'.encode()
_URL = (
    r"(?:^|_)(?:(?:url|uri|dsn|endpoint)s?|proxy|proxies|base|query_string|referer|location|conn(?:_str|info)?|broker)$"
)
_TOKEN_TEXT = r"(?:(?:Bearer|Basic|Token) )?[\w.~+/=:|-]{6,}"
# Unlike a credential, a model's token is a short word, has spaces in it, or looks like `<|end|>`.
_LOOKS_LIKE_TOKEN = rf"(?a)(?![A-Za-z][a-z]{{0,15}}$){_TOKEN_TEXT}|(?!<)(?=\D*\d)[!-~]{{12,}}"
# A port is no password, though a query after it may hold an `@`. A long user name alone is a token.
_URL_PASSWORD = r"(://[^/\s:@]{0,256}:(?!\d+[?#])|://(?=[\w-]{20,256}@))[^/\s]{1,1024}@"
# Of a query, or of a connection string, which has spaces or semicolons between its parameters.
_URL_PARAMETER = r"((?:^|[?&#;\s])([\w.-]{1,64})=)(?:'[^']*'|[^&#\s]*?(?=[&#\s]|;[\w ]{1,64}=|$))"
#: Names that stand for a credential only as such a parameter.
_SECRET_PARAMETERS = ("key", "sig", "signature", "pwd")
_SECRET_PARAMETER_IN_TEXT = rf"""(?i)([?&;](?:{"|".join(_SECRET_PARAMETERS)})=)[^&#\s'"]+"""
_NAME_IN_TEXT = r"""(?<![\w-])-{0,2}([A-Za-z_][\w-]{0,63})['"]?(?:=| = |: ?|(?<=['"]), )"""
_VALUE_IN_TEXT = (
    r"""b?'(?:[^'\\]|\\.)*'?|b?"(?:[^"\\]|\\.)*"?|\([^)]*\)?|\{[^}]*\}?|\[[^\]]*\]?"""
    # Without quotes or brackets it is one word, or the `a=1; b=2` of a Cookie header.
    r"|(?:(?:Bearer|Basic) )?[^\s,)>}]+(?:(?<=;) [\w.-]+=[^\s,)>}]*)*"
)
_TOKEN_IN_TEXT = rf"""(?a)(?:b?['"])?({_TOKEN_TEXT})['"]?"""
_KEY_IN_TEXT = rf"""(?:b?['"])?({_ISSUED_KEY})['"]?"""
_PAIR_NAMES = ("name", "key", "Name", "Key")
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array", "null")
#: Names that were found to have no rule. Most programs use few, so most values are cleared by one set operation.
_harmless: set[str] = set()


@lru_cache(maxsize=4096)
def rule_for(name: str) -> Rule | None:
    """Callers pass only the end of a long name, which would otherwise stay in the cache."""
    words = re.sub(_WORD_BREAK, "_", name).lower().strip("_")
    if re.search(_SECRET, words):
        return _secret
    if re.search(_TOKEN, words):
        return _token
    if re.search(_KEY, words):
        return _key
    if re.search(_URL, words):
        return _urls
    return _header_pairs if words.endswith("headers") else _of_a_pair if words == "value" else None


def is_credential_name(name: str) -> bool:
    return rule_for(name[-100:]) in (_secret, _token, _key)


def are_harmless(names: list[str]) -> bool:
    if _harmless.issuperset(names):
        return True
    new = set(names) - _harmless
    if any(rule_for(name[-100:]) for name in new):
        return False
    if len(_harmless) + len(new) > 10_000:
        _harmless.clear()
    if len(new) <= 10_000:
        _harmless.update(name for name in new if len(name) <= 100)
    return True


def has_only_ordinary_keys(names: list[str], value: Any) -> bool:
    """For plain data with names such as `key`, which are common: one search of its JSON saves copying it."""
    distinct = set(names)
    ordinary = (None, _key, _of_a_pair) if distinct.isdisjoint(_PAIR_NAMES) else (None, _key)
    if any(rule_for(name[-100:]) not in ordinary for name in distinct - _harmless):
        return False
    try:
        return re.search(_ISSUED_KEY_IN_JSON, msgspec.json.encode(value)) is None
    except (TypeError, ValueError, RuntimeError):  # Half of a surrogate pair, or another thread has changed it.
        return False


def redact(name: object, value: Any) -> Any:
    """The value, or what replaces it under that name."""
    rule = rule_for(name[-100:]) if type(name) is str else None
    return value if rule is None else rule(value)


def redact_fields(fields: dict[str, Any]) -> None:
    """Also a pair such as `{"name": "API_KEY", "value": ...}`, the usual form of a setting or a header in a list."""
    for name, item in fields.items():
        if name in ("value", "Value") and type(item) in (str, list):
            fields[name] = redact(next(filter(None, map(fields.get, _PAIR_NAMES)), None), item)
        elif name != "token" or "logprob" not in fields:
            fields[name] = redact(name, item)


def redact_text(text: str) -> str:
    """For the text of an object, which tends to quote its fields as `name=value` or `'name': value`."""
    patterns: dict[Rule, str] = {_secret: f"({_VALUE_IN_TEXT})", _token: _TOKEN_IN_TEXT, _key: _KEY_IN_TEXT}
    parts: list[str] = []
    done = 0
    for name in re.finditer(_NAME_IN_TEXT, text):
        rule = rule_for(name[1])
        if name.start() < done or rule not in patterns:
            continue
        value = re.compile(patterns[rule]).match(text, name.end())
        if value and value[0] not in ("None", "True", "False") and rule(value[1].strip("'\"")) is REDACTED:
            parts += (text[done : name.end()], REDACTED)
            done = value.end()
    text = re.sub(_SECRET_PARAMETER_IN_TEXT, rf"\1{REDACTED}", "".join(parts) + text[done:])
    return _without_url_passwords(text)


def _without_url_passwords(text: str) -> str:
    return re.sub(_URL_PASSWORD, rf"\1{REDACTED}@", text)


def _secret(value: Any) -> Any:
    kind = type(value)
    if kind is dict and _is_schema(value):
        return value  # A tool's schema may describe a parameter of such a name.
    # A count or a score, as a classifier gives for the label "password", is too short even for a PIN.
    is_small_number = kind in (bool, int, float) and abs(value) < 100
    return value if value is None or is_small_number or (kind in (str, list, dict) and not value) else REDACTED


def _is_schema(value: dict[str, Any]) -> bool:
    kind = value.get("type")
    is_typed = (kind[0] if type(kind) is list and kind else kind) in _SCHEMA_TYPES
    return "value" not in value and (is_typed or not value.keys().isdisjoint(("anyOf", "oneOf", "allOf", "$ref")))


def _of_a_pair(value: Any) -> Any:
    """What the value is depends on the name beside it, which `redact_fields` looks at."""
    return value


def _token(value: Any) -> Any:
    return REDACTED if type(value) is str and re.fullmatch(_LOOKS_LIKE_TOKEN, value) else value


def _key(value: Any) -> Any:
    if type(value) is list:
        return [_key(item) for item in value]
    return REDACTED if type(value) is str and re.fullmatch(_ISSUED_KEY, value) else value


def _urls(value: Any) -> Any:
    if type(value) is dict:
        return {name: _url(item) for name, item in value.items()}
    return list(map(_url, value)) if type(value) is list else _url(value)


def _url(value: Any) -> Any:
    if type(value) is not str or value.startswith("data:"):
        return value
    return re.sub(_URL_PARAMETER, _url_parameter, _without_url_passwords(value))


def _url_parameter(match: re.Match[str]) -> str:
    is_secret = match[2].lower() in _SECRET_PARAMETERS or rule_for(match[2]) in (_secret, _token)
    return match[1] + REDACTED if is_secret else match[0]


def _header_pairs(value: Any) -> Any:
    """Headers as text, or as a list of lines or of `[name, value]`."""
    if type(value) is str:
        return "\n".join(map(_header, value.split("\n")))
    return [_header(item) for item in value] if type(value) is list else value


def _header(item: Any) -> Any:
    if type(item) is str:
        name, _, text = item.partition(":")
        return f"{name}: {REDACTED}" if redact(name, text.strip()) is REDACTED else item
    if type(item) is list and len(item) == 2:
        return [item[0], redact(*item)]
    return item
