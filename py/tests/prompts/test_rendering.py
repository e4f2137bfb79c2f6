import collections
import dataclasses
import datetime
import decimal
import json
import pickle

import pydantic
import pytest
from hypothesis import given, strategies as st

from braintrust import Prompt


def prompt_of(block, template_format=None, **params):
    data = {"prompt": block, "options": {"model": "m", "params": params}, "template_format": template_format}
    return Prompt.from_prompt_data("p", data)


def render(template, /, **variables):
    return prompt_of({"type": "completion", "content": template}).build(**variables)["prompt"]


def chat(*messages, tools=None, **params):
    return prompt_of({"type": "chat", "messages": list(messages), "tools": tools}, **params)


@pytest.mark.parametrize("tag", ["{{x}}", "{{{x}}}", "{{& x }}"])
@pytest.mark.parametrize(
    ("value", "text"),
    [
        ('a < b & "c"', 'a < b & "c"'),
        ({"k": None, "é": [True, 1.5]}, '{"k":null,"é":[true,1.5]}'),
        ([], "[]"),
        (False, "false"),
        (0, "0"),
        (None, ""),
        (datetime.date(2020, 1, 2), "2020-01-02"),
        ("\ud800", "\ud800"),
        (b"aGk=", "aGk="),
        ({"a": 1}.keys(), '["a"]'),
        ({"a": 1}.items(), '[["a",1]]'),
        (range(2), "[0,1]"),
        (collections.deque([{"role": "user"}]), '[{"role":"user"}]'),
    ],
)
def test_values_are_never_escaped_and_non_strings_are_json(tag, value, text):
    assert render(tag, x=value) == text


def test_generators_are_lists_and_binary_data_is_refused():
    assert render("{{x}}", x=(letter for letter in "ab")) == '["a","b"]'
    with pytest.raises(ValueError, match="'image' holds bytes that are not text"):
        render("{{image}}", image=b"\x89PNG")


# The expected texts are what mustache.js 4 gives.
@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{#list}}{{.}}{{/list}}\nNext", "12\nNext"),
        ("A {{x}}{{! note }}\nB", "A X\nB"),
        ("{{#list}}\n\t{{#x}}\n- {{.}}\r\n  {{/x}}\r\n{{/list}}\nend", "- X\r\n- X\r\nend"),
        ("{{list.1}} {{list.2}} {{list.length}} {{x.length}} {{a.b}} {{a.c.d}}", "2  2 1 B "),
        ("{{^nothing}}none{{/nothing}}{{^list}}no{{/list}}{{#zero}}no{{/zero}}{{#empty}}yes{{/empty}}", "noneyes"),
        ("{{#a}}{{b}}{{x}}{{/a}}", "BX"),
        ("{{#names}}{{title}} {{.}};{{/names}}", "Dr ann;Dr bo;"),
        ("{{=<% %>=}}<% x %> {{x}}", "X {{x}}"),
        ("{{> partial}}a", "a"),
    ],
)
def test_templates_render_as_in_javascript(template, text):
    variables = {"x": "X", "list": [1, 2], "a": {"b": "B"}, "zero": 0, "empty": {}, "names": ["ann", "bo"]}
    assert render(template, title="Dr", **variables) == text


def test_a_partial_is_an_error_in_strict_mode():
    with pytest.raises(ValueError, match="partial 'x'"):
        render("{{> x}}", x="X", strict=True)
    assert render("a\n  {{> x}}\nb{{^x}}{{> x}}{{/x}}", x="X") == "a\nb"


@given(st.text() | st.sampled_from(["{{secret}}", "{{#a}}", '"}, {"x": "', "\\"]))
def test_a_variable_stays_text_everywhere(text):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"q": "\\"{{x}}", "n": {{n}}}'}}
    built = chat(
        {"role": "assistant", "content": "{{x}}", "tool_calls": [call]},
        tools='[{"function": {"description": "{{x}}", "enum": {{n}}}}]',
        response_format={"type": "json_schema", "json_schema": {"schema": {"description": "{{x}}"}}},
    ).build(x=text, n=["a"], secret="leaked")
    assert built["messages"][0]["content"] == text
    assert json.loads(built["messages"][0]["tool_calls"][0]["function"]["arguments"]) == {"q": f'"{text}', "n": ["a"]}
    assert built["tools"] == [{"function": {"description": text, "enum": ["a"]}}]
    assert built["response_format"]["json_schema"]["schema"] == {"description": text}


def test_templates_read_public_data_and_call_nothing():
    @dataclasses.dataclass
    class User:
        name: str
        _token: str = "secret"

        def delete(self):
            raise AssertionError("called")

    class Order(pydantic.BaseModel):
        total: int

    template = "{{u.name}}|{{u._token}}{{u.__class__}}{{u.delete}}{{g.gi_frame}}|{{#o}}{{total}}{{/o}}|{{o}}"
    assert render(template, u=User("Ann"), o=Order(total=3), g=(n for n in ())) == 'Ann||3|{"total":3}'
    assert "leaked" not in render("{{f}}", f=lambda: "{{secret}}", secret="leaked")


def test_every_part_of_a_message_is_rendered_and_kept():
    def messages(x):
        parts = [
            {"type": "text", "text": x, "cache_control": {"type": "ephemeral"}},
            {"type": "image_url", "image_url": {"url": x, "detail": "low"}},
            {"type": "file", "file": {"file_data": x, "filename": x}},
        ]
        call = {"id": x, "type": "function", "function": {"name": x, "arguments": x}}
        return [
            {"role": "user", "content": parts},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "content": x, "tool_call_id": x},
        ]

    assert chat(*messages("{{x}}")).build(x="v")["messages"] == messages("v")


def test_whole_tools_and_schemas_can_be_variables():
    prompt = chat(tools="{{tools}}", response_format={"type": "json_schema", "json_schema": {"schema": "{{schema}}"}})
    built = prompt.build(tools='[{"type": "function"}]', schema={"type": "object"})
    assert built["tools"] == [{"type": "function"}]
    assert built["response_format"]["json_schema"]["schema"] == {"type": "object"}
    with pytest.raises(ValueError, match="no valid JSON for its tools"):
        prompt.build(schema={})


@pytest.mark.parametrize("template", ["{{gone}}", "{{a.gone}}", "{{#gone}}x{{/gone}}", "{{#list}}{{gone}}{{/list}}"])
def test_strict_names_the_missing_variable(template):
    with pytest.raises(ValueError, match="gone"):
        render(template, strict=True, a={}, list=[{}])


def test_strict_accepts_none_and_names_from_sections():
    assert render("{{a}}{{#list}}{{b}}{{/list}}", strict=True, a=None, list=[{"b": 1}]) == "1"


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        ("{{x", "never closes the tag"),
        ("{{", "never closes the tag"),
        ("{{#a}}", "never closes the section 'a'"),
        ("{{#a}}{{/b}}", "closes the section 'b'"),
        ("{{=a=}}", "two delimiters"),
        ("{{#a}}" * 5000, "more than 100 deep"),
    ],
    ids=range(6),
)
def test_a_broken_template_says_why(template, problem):
    with pytest.raises(ValueError, match=problem):
        render(template)


def test_template_formats():
    block = {"type": "completion", "content": "{% if x %}{{ x }}{% endif %}"}
    assert prompt_of(block, "none").build(x=1)["prompt"] == block["content"]
    with pytest.raises(ValueError, match="nunjucks"):
        prompt_of(block, "nunjucks").build(x=1)


def test_a_prompt_needs_a_model_and_a_template():
    with pytest.raises(ValueError, match="names no model"):
        Prompt.from_prompt_data("p", {"prompt": {"type": "completion", "content": ""}}).build()
    with pytest.raises(ValueError, match="no chat or completion template"):
        prompt_of(None).build()


def test_changing_a_result_does_not_change_the_next():
    prompt = chat({"role": "user", "content": "a"}, stop=["x"], use_cache=True)
    first = prompt.build(self="any name works")
    first["stop"].append("y")
    first["messages"][0]["content"] = "b"
    second = prompt.build()
    del second["span_info"]
    assert second == {"model": "m", "stop": ["x"], "messages": [{"role": "user", "content": "a"}]}


def test_views_and_round_trips():
    prompt = chat({"role": "tool", "content": "{{x}}", "tool_call_id": "c"}, tools="[]")
    assert (prompt.prompt.type, prompt.prompt.tools, prompt.prompt.messages[0].content) == ("chat", "[]", "{{x}}")
    assert (prompt.name, prompt.id, prompt.load_info, prompt.options["model"]) == ("p", None, None, "m")
    assert Prompt.from_prompt_data("p", prompt.prompt_data).build(x=1) == prompt.build(x=1)
    assert pickle.loads(pickle.dumps(prompt)).build(x=1) == prompt.build(x=1)


def test_a_missing_variable_is_blank_and_warned_of_once_for_each_prompt_and_name(caplog):
    template = {"type": "completion", "content": "[{{typo}}{{typo}}{{user.nmae}}{{none}}{{#optional}}x{{/optional}}]"}
    for name in ("warns", "warns", "warns too"):
        prompt = Prompt.from_prompt_data(name, {"prompt": template, "options": {"model": "m"}})
        assert prompt.build(user={"name": "Ada"}, none=None)["prompt"] == "[]"
    assert [message.partition(",")[0] for message in caplog.messages] == [
        f"The prompt {name!r} uses the variable {variable!r}"
        for name in ("warns", "warns too")
        for variable in ("typo", "user.nmae")
    ]


def test_an_iterator_gives_its_items_at_every_use():
    messages = [{"role": "user", "content": text} for text in ("{{#a.x}}{{.}}{{/a.x}}{{^a.x}}none{{/a.x}}", "{{a.x}}")]
    built = chat(*messages).build(a={"x": iter([1, 2])})
    assert [message["content"] for message in built["messages"]] == ["12", "[1,2]"]


@pytest.mark.parametrize(("value", "text"), [(b"aGk=", "[aGk=]"), (b"", ""), (decimal.Decimal(0), "")])
def test_bytes_and_numbers_are_one_value_to_a_section(value, text):
    assert render("{{#x}}[{{.}}]{{/x}}", x=value) == text
