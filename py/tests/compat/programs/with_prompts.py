import asyncio

from observing import outcome, see

import braintrust
from braintrust.api import BraintrustClient
from braintrust.xact_ids import load_pretty_xact, prettify_xact

TOOL = {"type": "function", "function": {"name": "find", "description": "Find {{thing}}", "parameters": {}}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "s", "schema": {"description": "Of {{thing}}"}}}
CALL = {"id": "c-{{n}}", "type": "function", "function": {"name": "find", "arguments": '{"n": {{n}}}'}}
PARTS = [{"type": "text", "text": "See {{thing}}"}, {"type": "image_url", "image_url": {"url": "data:,{{thing}}"}}]

project = braintrust.projects.create("shop")
project.prompts.create(
    name="Café Reply!",
    description="Answers",
    model="gpt-5-mini",
    messages=[
        {"role": "system", "content": "Sell {{thing}}"},
        {"role": "user", "content": "Buy {{n}}"},
    ],
    params={"temperature": 0.5, "use_cache": True, "response_format": FORMAT},
    tools=[TOOL],
    metadata={"team": "help"},
    tags=["live"],
)
project.prompts.create(name="Plain", slug="plain", model="m", prompt="First {{x}}")
project.scorers.create(
    name="Polite", model="m", prompt="Polite? {{output}}", use_cot=True, choice_scores={"y": 1, "n": 0}
)
project.parameters.create(name="Settings", schema={"model": {"type": "model", "default": "m"}})
project.publish()

chat = braintrust.load_prompt("shop", "cafe-reply", defaults={"temperature": 1, "seed": 3})
see("chat", chat.build(thing="tea", n=1))
see("fields", [chat.id, chat.name, chat.slug, chat.project_id, chat.description, chat.tags, chat.options])
see("template", [chat.prompt.type, chat.prompt.messages[0].role, chat.prompt.messages[0].content])
see("prompt data", chat.prompt_data.as_dict())
outcome("strict", lambda: chat.build(strict=True, thing="tea"))

with BraintrustClient() as client:
    client.auth.login()
    messages = [
        {"role": "user", "content": PARTS},
        {"role": "tool", "content": "Found", "tool_call_id": "c-1"},
    ]
    stored = {"prompt": {"type": "chat", "messages": messages}, "options": {"model": "m"}}
    body = {"project_id": chat.project_id, "name": "Rich", "slug": "rich", "prompt_data": stored}
    client.openapi.prompts.post_prompt(body=body)
rich = braintrust.load_prompt("shop", "rich", no_trace=True)
see("rich", rich.build(thing="tea", n=1))

old = braintrust.load_prompt("shop", "plain")
old_version = old.version
project = braintrust.projects.create("shop")
project.prompts.create(name="Plain", slug="plain", model="m", prompt="Second {{x}}", if_exists="replace")
project.publish()
for name, selector in {
    "latest": {"project": "shop", "slug": "plain"},
    "pinned": {"project": "shop", "slug": "plain", "version": old_version},
    "by id": {"id": old.id},
    "by project id": {"project_id": old.project_id, "slug": "plain"},
}.items():
    see(name, braintrust.load_prompt(**selector, no_trace=True).build(x=1))
see("async", asyncio.run(braintrust.load_prompt_async("shop", "plain", no_trace=True)).build(x=1))
versions = braintrust.get_prompt_versions(old.project_id, old.id)
see("versions", [len(versions), versions.index(prettify_xact(old_version))])
see("pretty ids", [prettify_xact("1000192656880881099"), load_pretty_xact(prettify_xact("1000192656880881099"))])
outcome("missing", lambda: braintrust.load_prompt("shop", "missing").name)
outcome("no slug", lambda: braintrust.load_prompt("shop"))

settings = braintrust.load_parameters("shop", "settings")
see("parameters", [settings.id, settings.name, settings.slug, settings.schema, settings.data])


def inline(**template):
    data = braintrust.PromptData.from_dict_deep({"prompt": template, "options": {"model": "m"}})
    return braintrust.Prompt.from_prompt_data("inline", data)


def render(template, **variables):
    return inline(type="completion", content=template).build(**variables)


see("inline", render("{{x}}", x="a"))
calling = inline(type="chat", messages=[{"role": "assistant", "content": None, "tool_calls": [CALL]}])
outcome("tool call", lambda: calling.build(n=1)["messages"][0]["tool_calls"][0]["function"]["arguments"])
see("markup", render("{{x}}", x='<a & "b">')["prompt"])
see("unescaped", render("{{{x}}} {{&x}}", x="<a>")["prompt"])
see("structure", render("{{x}} {{y}}", x={"k": None}, y=True)["prompt"])
see("empty", render("[{{missing}}{{none}}{{! note }}] {{zero}}", none=None, zero=0)["prompt"])
see("sections", render("{{#s}}<{{.}}>{{/s}}{{^t}}no{{/t}} {{a.b}} {{s.0}}", s=[1, 2], t=[], a={"b": "c"})["prompt"])
