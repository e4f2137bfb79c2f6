"""What the SDK captures by itself holds no credentials, and what a class hides stays hidden."""

import collections
import contextlib
import dataclasses
import functools
import json
import logging
import sqlite3
import types
import urllib.parse
import urllib.request

import pydantic
import pytest
import requests
import urllib3

import braintrust
from value_paths import captured, inserted, logged

SECRET = "tok-4f9a4f9a4f9a"


def test_the_receiver_is_left_out(braintrust_local):
    def opaque(function):
        def wrapper(*args):
            return function(*args)

        wrapper.__qualname__ = function.__qualname__
        return wrapper

    @dataclasses.dataclass
    class Agent:
        key: str = SECRET

        @braintrust.traced
        def method(self, q):
            return self

        @braintrust.traced
        def renamed(this, q): ...

        @braintrust.traced
        @opaque
        def wrapped(self, q): ...

        @classmethod
        @braintrust.traced
        def make(cls, q): ...

        @staticmethod
        @braintrust.traced
        def static(first): ...

    braintrust.init_logger("p")
    agent = Agent()
    agent.method(1), agent.renamed(2), agent.wrapped(3), Agent.make(4), Agent.static(Agent("shown"))
    braintrust.traced(lambda cls: None)("cat")
    rows = braintrust_local.rows()
    assert SECRET not in json.dumps(rows)
    inputs = [{"q": 1}, {"q": 2}, {"args": [3]}, {"q": 4}, {"first": {"key": "shown"}}, {"cls": "cat"}]
    assert sorted(json.dumps(row["input"]) for row in rows) == sorted(map(json.dumps, inputs))


def test_values_under_the_names_of_credentials_are_replaced(braintrust_local):
    names = """api_key apiKey APIKey OPENAI_API_KEY x-api-key X-Goog-Api-Key Authorization Proxy-Authorization Cookie
        Set-Cookie cookies HTTP_COOKIE password db_password client_secret aws_secret_access_key aws_session_token token
        access_token refreshToken private_key credentials auth X-CSRFToken Ocp-Apim-Subscription-Key
        auth_header cookie_value api_key_2 dbpassword passwords creds access_tokens SECRET_KEY_BASE"""
    value = dict.fromkeys(names.split(), SECRET)
    assert captured(braintrust_local, [{"deep": value}]) == [{"deep": dict.fromkeys(value, "<redacted>")}]
    assert set(value.values()) == {SECRET}
    assert logged(braintrust_local, value) == value


def test_what_only_resembles_a_credential_is_kept(braintrust_local):
    value = {
        **dict.fromkeys(("max_tokens", "token_count", "time_to_first_token", "token"), 5),
        **dict.fromkeys(("key", "author", "session_id", "api_key_id", "secretary", "next_page_token"), "a-1b2c3d4e"),
        "tokens": [{"token": "Hello"}, {"token": " the end"}, {"token": "_function", "logprob": -0.1}],
        "eos_token": "<|endoftext|>",
        "api_key": None,
        "stop_token": "END_OF_TEXT",
        "intents": {"reset_password": 0.93, "cookies": 12, "secret": "", "credentials": []},
        "cache_key": "sk-12",
        "next_url": "http://shop:8080?email=ada@example.com",
        "has_password": True,
        "properties": {"password": {"type": "string"}},
        "url": "https://example.com/a@b?q=1",
    }
    assert captured(braintrust_local, value) == value


def test_pairs_that_name_no_credential_stay(braintrust_local):
    pairs = [{"name": "region", "value": "eu-west-1"}, {"key": "max_tokens", "value": 4096}, {"value": SECRET}]
    assert captured(braintrust_local, pairs) == pairs


class Client:
    def __repr__(self):
        return f"Client(model='m', api_key={SECRET!r}, headers={{'Authorization': 'Bearer {SECRET}'}})"


def test_credentials_are_found_in_every_shape(braintrust_local):
    shapes = [
        [(b"authorization", SECRET.encode())],
        {"headers": [["Cookie", SECRET], {"name": "x-api-key", "value": SECRET}]},
        {"database_url": f"postgres://me:{SECRET}@db/x", "url": f"https://h/p?a=1&key={SECRET}"},
        {"private_key": b"\xff" + SECRET.encode()},
        types.SimpleNamespace(password=SECRET, pin_password=1234),
        Client(),
        {"STRIPE_KEY": f"sk_live_{SECRET}", "keys": [f"gsk_{SECRET}"], "repo_url": f"https://ghp_{SECRET}@h/r"},
        {
            "conn": f"postgres://me:{SECRET}@db/x",
            "token": f"$!{SECRET}",
            "headers": f"Host: h\nCookie: a=1; b={SECRET}",
        },
        urllib.parse.urlsplit(f"https://me:{SECRET}@h/p?api_key={SECRET}"),
        urllib3.util.parse_url(f"https://me:{SECRET}@h/p?api_key={SECRET}"),
        {"proxies": {"https": f"http://me:{SECRET}@h"}, "urls": [f"https://h/p?api_key={SECRET}"]},
        {"service_role_key": f"eyJhbGciOi.{SECRET}", "key": f"github_pat_{SECRET}", "ssh_key": SECRET},
        {"env": [{"name": "OPENAI_API_KEY", "value": SECRET}], "Parameter": {"Name": "/db/password", "Value": SECRET}},
        [{"key": "client_secret", "value": SECRET}],
        collections.namedtuple("Metadatum", "key value")("authorization", SECRET),
        functools.partial(print, SECRET),
        requests.cookies.cookiejar_from_dict({"sid": SECRET}),
        requests.Request("GET", f"http://h/p?x={SECRET}", headers={"X-Own": SECRET}).prepare(),
        urllib.request.Request(f"http://h/p?x={SECRET}", b"body"),
    ]
    got = captured(braintrust_local, shapes)
    assert SECRET not in json.dumps(got)
    assert got[2] == {"database_url": "postgres://me:<redacted>@db/x", "url": "https://h/p?a=1&key=<redacted>"}
    assert got[4] == {"password": "<redacted>", "pin_password": "<redacted>"}
    assert got[5].startswith("Client(model='m', api_key=<redacted>")
    assert got[-2:] == [{"method": "GET", "path": "/p"}, {"method": "POST", "path": "/p"}]
    assert {request.operation for request in braintrust_local.requests() if "ttachment" in request.operation} == set()


def test_the_items_of_a_generator_are_redacted_and_too_many_draw_a_warning(braintrust_local, monkeypatch, caplog):
    @braintrust.traced
    def items(count):
        yield from [{"password": SECRET}] * count

    monkeypatch.setenv("BRAINTRUST_MAX_GENERATOR_ITEMS", "2")
    braintrust.init_logger("p")
    with caplog.at_level(logging.WARNING, "braintrust"):
        assert [len(list(items(count))) for count in (2, 5)] == [2, 5]
    outputs = {row["input"]["count"]: row["output"] for row in braintrust_local.rows()}
    assert outputs == {2: [{"password": "<redacted>"}] * 2, 5: None}
    (warning,) = caplog.messages
    assert "'items'" in warning and "BRAINTRUST_MAX_GENERATOR_ITEMS" in warning


@dataclasses.dataclass(slots=True)
class Hidden:
    name: str
    code: str = dataclasses.field(repr=False)


@dataclasses.dataclass
class Private:
    name: str
    _code: str

    def __repr__(self):
        return f"Private({self.name})"


@dataclasses.dataclass
class Starred:
    name: str
    code: str

    def __repr__(self):
        return f"Starred({self.name}, ***)"


@dataclasses.dataclass
class Named:
    name: str


@dataclasses.dataclass(repr=False)
class Unshown(Named):
    code: str


class Model(pydantic.BaseModel):
    name: str
    code: str = pydantic.Field(repr=False)


class Outer(pydantic.BaseModel):
    inner: dict[str, list[object]]


@pytest.mark.parametrize("kind", [Hidden, Private, Starred, Unshown, lambda name, code: Model(name=name, code=code)])
def test_what_a_class_hides_is_left_out_of_logs_but_not_of_datasets(braintrust_local, kind):
    value = kind("n", SECRET)
    for store in (logged, captured):
        assert store(braintrust_local, [value, Outer(inner={"k": [value]})]) == [
            {"name": "n"},
            {"inner": {"k": [{"name": "n"}]}},
        ]
    assert list(inserted(value).values()) == ["n", SECRET]
    dataset = braintrust.init_dataset("p", "other")
    dataset.insert(metadata=value)
    assert list(next(iter(dataset))["metadata"].values()) == ["n", SECRET]


def test_a_secret_that_only_its_repr_hides_stays_hidden(braintrust_local):
    class Key(str):
        def __repr__(self):
            return "Key(***)"

    class Vault(dict):
        def __repr__(self):
            return f"Vault({self['name']}, ***)"

    class Open(pydantic.BaseModel, extra="allow"):
        def __repr__(self):
            return "Open()"

    hiding = [Vault(name="n", code=SECRET), Open(name="n", _code=SECRET)]
    assert logged(braintrust_local, hiding) == [{"name": "n"}] * 2
    assert logged(braintrust_local, [Key(SECRET), pydantic.SecretStr(SECRET)]) == ["Key(***)", "**********"]


def test_no_lazy_attribute_is_evaluated(braintrust_local):
    calls = []

    class Lazy:
        def __get__(self, instance, owner):
            return self if instance is None else calls.append("descriptor")

        def __set__(self, instance, value): ...

    @dataclasses.dataclass
    class Record:
        name: str
        later: str = dataclasses.field(init=False)
        related: object = Lazy()

        def __getattr__(self, name):
            calls.append(name)

    class Proxy:
        __class__ = property(lambda self: calls.append("class"))

        def __str__(self):
            return calls.append("proxy")

    class Report(pydantic.BaseModel):
        name: str

        @pydantic.computed_field
        @functools.cached_property
        def costly(self) -> int:
            calls.append("computed")
            return 1

    assert captured(braintrust_local, [Record("n"), Report(name="n"), Proxy()]) == [{"name": "n"}] * 2 + ["<Proxy>"]
    assert calls == []


def test_a_text_that_would_load_something_is_not_asked_for(braintrust_local):
    class Cached:
        body = functools.cached_property(lambda self: loads.append("cached") or "text")

        def __repr__(self):
            return f"Page({self.body})"

    class Stored(Cached):
        @property
        def body(self):
            self.loaded = loads.append("stored")

    class Table:
        def __init__(self, connection):
            self.settings = {"connections": [connection]}

        def __str__(self):
            return str(self.settings["connections"][0].execute("select 1").fetchall())

    class Titled(Table):
        def __str__(self):
            return type(self).__name__

    loads, loaded = [], Cached()
    loaded.body = "here"
    record = dataclasses.make_dataclass("Record", ["name"], bases=(Cached,), namespace={"__repr__": Cached.__repr__})
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.set_trace_callback(loads.append)
        got = captured(braintrust_local, [Cached(), Stored(), Table(connection), record("n"), loaded])
        assert captured(braintrust_local, Titled(connection)) == "Titled"
    assert (got, loads) == (["<Cached>", "<Stored>", "<Table>", {"name": "n"}, "Page(here)"], [])


@pytest.mark.parametrize(
    ("key", "stored"), [("color", "color"), ("a\ud800", "a\ufffd"), (f"sk-{SECRET}", "<redacted>")]
)
def test_a_key_is_told_by_its_format(braintrust_local, key, stored):
    assert captured(braintrust_local, {"key": key}) == {"key": stored}


@pytest.mark.parametrize(
    "text",
    ["host=h password={} user=me", "jdbc:sqlserver://h;user=me;password={};ssl=true", "Server=h;Pwd={};User Id=me"],
)
def test_a_connection_string_loses_only_its_password(braintrust_local, text):
    assert captured(braintrust_local, {"dsn": text.format(SECRET)}) == {"dsn": text.format("<redacted>")}


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("Command '['run', '--api-key', {}]' failed", repr(SECRET)),
        ("run --password={} --verbose", SECRET),
        ("Client(api_key = {}, model = 'm')", repr(SECRET)),
        ("Client(token={})", repr(SECRET.encode())),
        ("Cookie: {} was refused", f"a=1; sid={SECRET}"),
        ("403 for url: https://h/blob?sv=1&sig={}&sp=r", SECRET),
    ],
)
def test_an_objects_text_loses_only_its_credentials(braintrust_local, text, secret):
    assert captured(braintrust_local, ValueError(text.format(secret))) == text.format("<redacted>")
