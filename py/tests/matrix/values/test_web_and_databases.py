"""Requests of the real frameworks show no credentials, and reading a row runs no query."""

import asyncio
import json
from typing import Annotated

import aiohttp.test_utils
import bottle
import django
import fastapi
import flask
import httpx
import multidict
import pydantic
import pytest
import requests
import sqlalchemy as sa
import webob
from fastapi.security import APIKeyHeader, HTTPBearer
from fastapi.testclient import TestClient
from sqlalchemy import orm
from starlette.datastructures import QueryParams, Secret
from werkzeug.datastructures import ImmutableMultiDict

import braintrust
from value_paths import captured, inserted, logged

SECRET = "visitor-4f9a4f9a"
HEADERS = {"Authorization": f"Bearer {SECRET}", "Cookie": f"sid={SECRET}", "X-Api-Key": SECRET}
ASK = {"method": "GET", "path": "/ask"}


@pytest.fixture(scope="module")
def django_models():
    from django.conf import settings
    from django.core.management import call_command

    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}
    apps = ["django.contrib.contenttypes", "django.contrib.auth"]
    settings.configure(DATABASES={"default": database}, INSTALLED_APPS=apps)
    django.setup()
    call_command("migrate", verbosity=0)
    from django.contrib.auth import models

    return models


def test_fastapi(braintrust_local):
    app, bearer = fastapi.FastAPI(), fastapi.Depends(HTTPBearer())

    @app.get("/ask")
    @braintrust.traced
    async def ask(request: fastapi.Request, x_api_key: str = fastapi.Header(), login=bearer):
        braintrust.traced(lambda *parts: None)(request.headers, request.headers.raw, request.scope, request.url)
        response = fastapi.Response("hi")
        response.set_cookie("sid", SECRET)
        return response

    braintrust.init_logger("p")
    assert TestClient(app).get(f"/ask?api_key={SECRET}", headers=HEADERS).text == "hi"
    rows = braintrust_local.rows()
    assert len(rows) == 2 and SECRET not in json.dumps(rows)
    assert next(row for row in rows if row["is_root"])["input"]["request"] == ASK


def test_flask(braintrust_local):
    with flask.Flask("app").test_request_context(f"/ask?x={SECRET}", headers=HEADERS) as context:
        request = flask.request
        got = captured(braintrust_local, [request, context.request, request.headers, request.authorization])
    assert got[:2] == [ASK, ASK] and got[2]["Host"] == "localhost" and SECRET not in json.dumps(got)


def test_the_requests_of_other_libraries(braintrust_local, django_models):
    from django.test import RequestFactory

    async def of_aiohttp():
        return aiohttp.test_utils.make_mocked_request("GET", "/ask?x=1", headers=HEADERS)

    url = f"http://me:{SECRET}@h/ask?x={SECRET}"
    of_django = RequestFactory().get("/ask?x=1", headers=HEADERS)
    values = [of_django, asyncio.run(of_aiohttp()), httpx.Request("GET", url), requests.Request("GET", url, HEADERS)]
    assert captured(braintrust_local, values) == logged(braintrust_local, values) == [ASK] * 4
    parts = [of_django.META, of_django.headers, httpx.Headers(HEADERS), httpx.Cookies({"sid": SECRET}), Secret(SECRET)]
    assert SECRET not in json.dumps(captured(braintrust_local, parts))


def test_django_rows(braintrust_local, django_models):
    from django.db import connection
    from django.test.utils import CaptureQueriesContext
    from django.utils.functional import SimpleLazyObject

    rows = django_models.Permission.objects
    values = [
        rows.only("codename", "content_type").first(),
        rows.all(),
        SimpleLazyObject(rows.first),
    ]
    with CaptureQueriesContext(connection) as queries:
        row, *lazy = captured(braintrust_local, values)
    assert len(queries) == 0
    assert row.keys() == {"id", "codename", "content_type_id"} and lazy == ["<QuerySet>", "<SimpleLazyObject>"]


def test_a_database_url_hides_its_password(braintrust_local):
    assert logged(braintrust_local, sa.make_url(f"postgresql://me:{SECRET}@db/x")) == "postgresql://me:***@db/x"


@pytest.mark.parametrize("mixins", [(), (orm.MappedAsDataclass,)])
def test_sqlalchemy_rows(braintrust_local, mixins):
    class Base(*mixins, orm.DeclarativeBase): ...

    class Order(Base):
        __tablename__ = "orders"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        user_id: orm.Mapped[int] = orm.mapped_column(sa.ForeignKey("users.id"))

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        name: orm.Mapped[str]
        orders: orm.Mapped[list[Order]] = orm.relationship()

        def __repr__(self):
            return f"User({self.orders})"

    engine, queries = sa.create_engine("sqlite://"), []
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        user = User(id=1, name="Ada", orders=[Order(id=1, user_id=1)])
        session.add(user)
        session.commit()
        sa.event.listen(engine, "before_cursor_execute", lambda *arguments: queries.append(arguments[2]))
        assert captured(braintrust_local, user) == {"id": 1}
        holder = pydantic.create_model("Holder", rows=(list, ...))(rows=[user])
        assert captured(braintrust_local, holder) == {"rows": [{"id": 1}]}
        view = type("View", (), {"__str__": lambda self: str(self.user.orders)})()
        view.user = user
        assert captured(braintrust_local, view) == "<View>"
        with pytest.raises(ValueError, match=r"input is a User row with columns that are not loaded \(name\)"):
            inserted(user)
        assert queries == []
        result = session.execute(sa.select(User, User.name)).one()
        assert captured(braintrust_local, user) == inserted(user) == {"id": 1, "name": "Ada"}
        assert logged(braintrust_local, result) == {"User": {"id": 1, "name": "Ada"}, "name": "Ada"}
        captured(braintrust_local, [session, session.query(User), User])
        assert len(queries) == 1
        assert inserted(session.execute(sa.text("select 1 id, 2 id")).one()) == {"id": 1, "id.1": 2}
        unnamed = session.execute(sa.select(alias := orm.aliased(User), alias.name)).one()
        assert logged(braintrust_local, unnamed) == {"name": "Ada"}
        with pytest.raises(ValueError, match="a column that has no name"):
            inserted(unnamed)


def test_fastapi_parameters_that_hold_credentials_under_any_name(braintrust_local):
    app, scheme = fastapi.FastAPI(), fastapi.Security(APIKeyHeader(name="X-Api-Key"))

    @app.get("/ask")
    @braintrust.traced
    def ask(
        sid: "Annotated[str, fastapi.Cookie()]",
        who: Annotated[str, fastapi.Header(alias="Authorization")],
        caller: str = scheme,
        host: str = fastapi.Header(),
    ):
        return sid == caller == SECRET

    braintrust.init_logger("p")
    assert TestClient(app).get("/ask", headers=HEADERS).json() is True
    [row] = braintrust_local.rows()
    assert row["input"] == {**dict.fromkeys(("sid", "who", "caller"), "<redacted>"), "host": "testserver"}


def test_a_query_keeps_the_values_of_a_repeated_name(braintrust_local):
    pairs = [("tag", "a"), ("tag", "b"), ("q", "c")]
    queries = [kind(pairs) for kind in (QueryParams, httpx.QueryParams, ImmutableMultiDict, multidict.CIMultiDict)]
    queries.append(multidict.MultiDictProxy(queries[-1]))
    assert inserted(queries) == [{"tag": ["a", "b"], "q": "c"}] * 5


def test_the_queries_of_webob_and_bottle_keep_them_too(braintrust_local):
    environ = {"QUERY_STRING": "tag=a&tag=b"}
    assert inserted([webob.Request(environ).GET, bottle.BaseRequest(environ).query]) == [{"tag": ["a", "b"]}] * 2


def test_webob_s_cookies_are_credentials(braintrust_local):
    assert captured(braintrust_local, webob.Request({"HTTP_COOKIE": "sid=abc"}).cookies) == "<redacted>"
