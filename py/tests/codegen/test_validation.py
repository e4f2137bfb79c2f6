"""What the client could not send faithfully is refused, with a message that names it."""

import pytest

from openapi_codegen.config import CodegenError
from openapi_codegen.generate import generate
from small_specs import STRING, content, operation, parameter, record, ref, widget_config, widget_spec


def post(**fields):
    return lambda spec: spec["paths"]["/v1/widget"]["post"].update(fields)


def parameters(*declared):
    return post(parameters=list(declared))


def route(path, verb, definition):
    return lambda spec: spec["paths"].update({path: {verb: definition}})


def schemas(**definitions):
    return lambda spec: spec["components"]["schemas"].update(definitions)


def by_id(schema):
    return operation("getPart", parameters=[parameter("id", "path", schema)])


STRINGS = {"type": "array", "items": STRING}

FAULTS = {
    "duplicate id": (post(operationId="getWidget"), r"duplicate operationId \['getWidget'\]"),
    "duplicate id across tags": (post(operationId="getGadget"), r"duplicate operationId \['getGadget'\]"),
    "no id": (post(operationId=None), "POST /v1/widget: operationId None cannot become"),
    "id with symbols": (post(operationId="post{it}"), r"'post\{it\}' cannot become"),
    "id with a leading digit": (post(operationId="2fa"), "'2fa' cannot become"),
    "keyword as id": (post(operationId="Import"), "'Import' cannot become"),
    "method collision": (post(operationId="get_widget"), "get_widget and operation getWidget both become"),
    "two selected tags": (post(tags=["Widgets", "Gadgets"]), "several selected tags"),
    "unresolved schema": (post(requestBody=content(ref("Gone"))), r"the request body: unresolved \$ref '.*/Gone'"),
    "unresolved nested schema": (schemas(Owner=record(pet=ref("Gone"))), r"schema Owner.pet: unresolved \$ref"),
    "unresolved parameter": (parameters(ref("Gone", "parameters")), r"unresolved \$ref '#/components/parameters/Gone'"),
    "reference to a file": (post(requestBody=content({"$ref": "other.json#/A"})), r"unresolved \$ref 'other.json"),
    "reference to another kind": (post(requestBody=content(ref("After", "parameters"))), "must name a schema"),
    "alias of itself": (schemas(Owner=ref("Owner")), "Owner is composed of itself"),
    "composed of itself": (schemas(Owner={"allOf": [ref("Owner"), record(a=STRING)]}), "composed of itself"),
    "impossible composition": (schemas(Owner={"allOf": [STRING, record(a=STRING)]}), "no value can satisfy"),
    "unknown type": (schemas(Owner={"type": "file"}), "unsupported type 'file'"),
    "unusable schema name": (schemas(Owner=record(a=ref("a.b")), **{"a.b": STRING}), "schema a.b cannot become"),
    "schema named like an import": (schemas(Owner=record(a=ref("Any")), Any=STRING), "collision: schema Any and"),
    "inline response collision": (
        schemas(Owner=record(a=ref("GetWidgetResponse")), GetWidgetResponse=STRING),
        "both become 'GetWidgetResponse'",
    ),
    "inline record collision": (
        schemas(Owner=record(pet=record(a=STRING), b=ref("OwnerPet")), OwnerPet=STRING),
        "both become 'OwnerPet'",
    ),
    "no content": (post(responses={"204": {}}), r"unsupported success statuses \['204'\]"),
    "redirect": (post(responses={"200": content(STRING), "302": {}}), r"statuses \['200', '302'\]"),
    "no success": (post(responses={"400": {}}), r"unsupported success statuses \[\]"),
    "streamed response": (
        post(responses={"200": {"content": {"application/json": {}, "text/event-stream": {}}}}),
        "the response has unsupported media types .*text/event-stream.* specialized_operations",
    ),
    "form body": (
        post(requestBody={"content": {"multipart/form-data": {}}}),
        "request body has unsupported media types .*multipart",
    ),
    "header parameter": (parameters(parameter("x-org", "header")), "header parameter 'x-org' is unsupported"),
    "object parameter": (parameters(parameter("f", schema=ref("Owner"))), "'f' has an unsupported shape"),
    "untyped parameter": (parameters(parameter("f", schema={})), "'f' has an unsupported shape"),
    "nested list": (parameters(parameter("f", schema={"type": "array", "items": STRINGS})), "unsupported shape"),
    "comma-separated list": (parameters(parameter("f", schema=STRINGS, explode=False)), "unsupported shape"),
    "deepObject": (parameters(parameter("f", style="deepObject")), "needs a schema and the form style"),
    "parameter collision": (parameters(parameter("orgName"), parameter("org_name")), "both become 'org_name'"),
    "parameter named body": (parameters(parameter("body")), "both become 'body'"),
    "keyword as parameter": (parameters(parameter("from")), "'from' cannot become"),
    "placeholder without parameter": (route("/v1/{id}", "get", operation("getPart")), "needs one scalar path"),
    "parameter without placeholder": (route("/v1/part", "get", by_id(STRING)), "needs one scalar path"),
    "list in a path": (route("/v1/{id}", "get", by_id(STRINGS)), "it must be a scalar$"),
    "code in a path": (route('/v1/"""', "get", operation("getPart")), "unsupported path template"),
}


@pytest.mark.parametrize(("damage", "message"), FAULTS.values(), ids=FAULTS)
def test_fault_in_the_spec_is_refused(damage, message):
    spec = widget_spec()
    damage(spec)
    with pytest.raises(CodegenError, match=message):
        generate(spec, widget_config())


@pytest.mark.parametrize(
    ("tag", "message"),
    [
        ("widgets", "tag widgets and tag Widgets both become 'widgets'"),
        ("Class", "tag 'Class' cannot become"),
        ("A/B", "tag 'A/B' cannot become"),
        ("Queries", "a name that the client reserves"),
    ],
)
def test_unusable_tag_is_refused(tag, message):
    spec = widget_spec()
    spec["paths"]["/v1/gadget"]["get"]["tags"] = [tag]
    with pytest.raises(CodegenError, match=message):
        generate(spec, widget_config(tags=["Widgets", tag]))


@pytest.mark.parametrize(
    ("decisions", "message"),
    [
        ({"tags": ["Widgets", "Wigdets"]}, r"no operation has the tags \['Wigdets'\]"),
        ({"safe_reads": ["postNothing"]}, r"safe_reads lists \['postNothing'\]"),
        ({"safe_reads": ["getWidget"]}, "no generated POST"),
        ({"safe_reads": ["deleteWidgetId"]}, "no generated POST"),
        ({"idempotent_writes": ["getWidget"]}, "no generated write"),
        ({"idempotent_writes": ["proxy{path+}"]}, "no generated write of a selected tag"),
        ({"idempotent_writes": ["postWidget"], "safe_reads": ["postWidget"]}, "no generated write"),
        ({"idempotent_writes": ["postWidget"], "specialized_operations": ["postWidget"]}, "no generated write"),
        ({"slow_reads": ["postWidget"]}, "no generated read"),
        ({"specialized_operations": ["postNothing"]}, r"specialized_operations lists \['postNothing'\]"),
        ({"payload_types": ["Gone"]}, r"payload_types: unresolved \$ref"),
    ],
)
def test_decision_about_nothing_is_refused(decisions, message):
    with pytest.raises(CodegenError, match=message):
        generate(widget_spec(), widget_config(**decisions))


def test_what_is_not_generated_is_not_validated():
    spec = widget_spec()
    post(responses={"200": {"content": {"text/event-stream": {}}}})(spec)
    schemas(Unused=ref("Gone"))(spec)
    generated = generate(spec, widget_config(specialized_operations=["postWidget"]))
    assert generated.summary == "3 operations in 2 resources, 4 types"
