"""The types and methods that come out of a small spec, checked by running the generated source."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args

import pytest
from typing_extensions import get_type_hints

from openapi_codegen.generate import generate
from openapi_codegen.output import API_TYPES, GENERATED_DIR, PAYLOAD_TYPES, REFERENCE_PAGE
from small_specs import STRING, content, operation, parameter, record, ref, widget_config, widget_spec

NULLABLE = {**STRING, "nullable": True}


def tagged(tag, required=(), **properties):
    return record(["type", *required], type={"type": "string", "enum": [tag]}, **properties)


SCHEMAS = {
    "Presence": record(["given", "given_or_null"], given=STRING, given_or_null=NULLABLE, maybe=STRING, either=NULLABLE),
    "MaybeBox": {**record(size=STRING), "nullable": True},
    "Box": record(size=STRING),
    "Nulls": record(
        by_target=ref("MaybeBox"),
        by_all_of={"allOf": [ref("Box"), {"nullable": True}]},
        by_variant={"oneOf": [ref("Box"), {"nullable": True}]},
        by_enum={"type": "string", "nullable": True, "enum": ["a", None]},
        in_list={"type": "array", "items": NULLABLE},
        never={"allOf": [ref("Box"), {"description": "only prose"}]},
    ),
    "Pet": {"oneOf": [tagged("cat", lives={"type": "integer"}), tagged("dog")]},
    "Merged": {"allOf": [ref("Presence"), record(["maybe", "extra"], maybe=STRING, extra={"type": "boolean"})]},
    "Narrowed": {"allOf": [ref("Pet"), {"anyOf": [tagged("cat", ["name"], name=STRING), tagged("fish")]}]},
    "RequiredLater": {"allOf": [ref("Box"), {"required": ["size"]}]},
    "Keys": record(["_xact_id"], _xact_id=STRING, __schema=STRING, camelCase=STRING, **{"from": STRING, "a-b": STRING}),
    "Underscored": record(_is_merge=STRING, description=STRING),
    "Private": record(__schema=STRING),
    "Open": record(
        metadata={**record(model=STRING), "additionalProperties": {"nullable": True}},
        scores={"type": "object", "additionalProperties": {"type": "number"}},
        anything={"nullable": True},
        named=ref("Attributes"),
    ),
    "Attributes": {**record(name=STRING), "additionalProperties": True},
    "Tree": record(children={"type": "array", "items": ref("Tree")}),
}


@pytest.fixture(scope="module")
def files():
    spec = widget_spec()
    spec["components"]["schemas"].update(SCHEMAS)
    search = [
        parameter("pageSize", schema={"type": "integer", "default": 50}),
        parameter("kind", schema={"anyOf": [{"enum": ["a"]}, {"type": "array", "items": STRING}]}, required=True),
        parameter("widget_id", "path"),
        parameter("shelf", "path", {"type": "integer"}),
    ]
    spec["paths"]["/v1/shelf/{shelf}/{widget_id}"] = {
        "post": operation("searchHTTPWidgets", parameters=search, requestBody=content(ref("Owner")))
    }
    reads = ["searchHTTPWidgets"]
    decisions = widget_config(payload_types=[*SCHEMAS, "Owner"], safe_reads=reads, slow_reads=reads)
    return generate(spec, decisions).files


def run(source):
    namespace = {"__name__": "generated"}
    exec(source, namespace)
    return namespace


@pytest.fixture(scope="module")
def types(files):
    return run(files[f"{GENERATED_DIR}/models/payloads.py"])


@pytest.fixture(scope="module")
def hints(types):
    return lambda name: get_type_hints(types[name], types)


def test_missing_and_null_are_distinct(types, hints):
    assert types["Presence"].__required_keys__ == {"given", "given_or_null"}
    assert hints("Presence") == {"given": str, "given_or_null": str | None, "maybe": str, "either": str | None}


def test_every_way_of_saying_nullable_is_understood(types, hints):
    assert hints("Nulls") == {
        "by_target": types["MaybeBox"] | None,
        "by_all_of": types["Box"] | None,
        "by_variant": types["Box"] | None,
        "by_enum": Literal["a"] | None,
        "in_list": Sequence[str | None],
        "never": types["Box"],
    }


def test_union_members_are_named_after_their_tag(types, hints):
    assert get_args(types["Pet"]) == (types["PetCat"], types["PetDog"])
    assert hints("PetCat") == {"type": Literal["cat"], "lives": int}


def test_all_of_merges_records(types, hints):
    assert hints("Merged") == {**hints("Presence"), "extra": bool}
    assert types["Merged"].__optional_keys__ == {"either"}
    assert types["RequiredLater"].__required_keys__ == {"size"}


def test_all_of_unions_keeps_only_possible_pairs(types, hints):
    assert hints("Narrowed") == {"type": Literal["cat"], "lives": int, "name": str}


def test_keys_are_those_of_the_wire(types, hints):
    for name in ("Keys", "Underscored", "Private"):
        assert list(hints(name)) == list(SCHEMAS[name]["properties"])
    assert types["Keys"].__required_keys__ == {"_xact_id"}


def test_open_objects_take_any_key(types, hints):
    assert hints("Open") == {
        "metadata": Mapping[str, Any],
        "scores": Mapping[str, float],
        "anything": Any,
        "named": types["Attributes"] | Mapping[str, Any],
    }


def test_a_type_may_contain_itself(types, hints):
    # Python 3.10 leaves a quoted name inside a builtin generic unresolved.
    assert get_args(hints("Tree")["children"]) in [(types["Tree"],), ("Tree",)]


def test_each_type_is_defined_once_by_its_only_user_or_in_common(files):
    def defined(module):
        return set(re.findall(r"^class (\w+)", files[f"{GENERATED_DIR}/models/{module}.py"], re.MULTILINE))

    assert defined("common") == {"Owner"}
    assert defined("gadgets") == {"Gadget"}
    assert defined("widgets") == {"Widget", "GetWidgetResponse", "PostWidgetRequest"}
    assert "Owner" not in defined("payloads")
    assert "from braintrust.api._generated.models.common import Owner" in files[f"{GENERATED_DIR}/models/gadgets.py"]
    assert not any("Unused" in text for text in files.values())


def test_the_two_type_modules_export_their_own_names(files):
    assert run(files[API_TYPES])["__all__"] == ["Gadget", "GetWidgetResponse", "Owner", "PostWidgetRequest", "Widget"]
    assert set(run(files[PAYLOAD_TYPES])["__all__"]) == {*SCHEMAS, "Owner"}


def test_signatures_are_mechanical_and_inject_no_default(files):
    module = ast.parse(files[f"{GENERATED_DIR}/widgets.py"])
    signatures = {node.name: ast.unparse(node.args) for node in ast.walk(module) if isinstance(node, ast.FunctionDef)}
    assert signatures == {
        "delete_widget_id": "self, widget_id: str",
        "get_widget": "self, *, starting_after: str | None=None",
        "post_widget": "self, *, body: PostWidgetRequest",
        "search_http_widgets": "self, shelf: int, widget_id: str, *, page_size: int | None=None, "
        "kind: Literal['a'] | Sequence[str], body: Owner | None=None",
    }
    assert '"pageSize": page_size' in files[f"{GENERATED_DIR}/widgets.py"]


def test_a_write_is_retried_only_when_the_config_says_so(files):
    module = run(files[f"{GENERATED_DIR}/widgets.py"])
    modes = {value.id: (value.retry_mode.name, value.slow) for name, value in module.items() if "_WIDGET" in name}
    assert modes == {
        "getWidget": ("SAFE_READ", False),
        "searchHTTPWidgets": ("SAFE_READ", True),
        "postWidget": ("NONE", False),
        "deleteWidgetId": ("NONE", False),
    }


def test_the_reference_lists_each_method(files):
    page = files[REFERENCE_PAGE]
    assert "5 methods in 2 resources" in page
    assert "| `get_widget()` | `GET /v1/widget` | `starting_after` | `GetWidgetResponse`, paged | `SAFE_READ` |" in page
    assert "| `POST /v1/widget` | **`body: PostWidgetRequest`** | `Widget` | `NONE` |" in page


def test_upstream_prose_is_left_out(files):
    assert not any("prose" in text for text in files.values())
