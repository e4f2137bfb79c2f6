"""Writes the page that lists every resource and method."""

from .operations import Method, Resource
from .render import annotation

_INTRODUCTION = """\
# REST API reference

{methods} methods in {resources} resources. Each resource is an attribute of `BraintrustOpenApiClient` and of
`BraintrustClient.openapi`, and of their async twins.
[The REST client](reference/rest-client.md) explains calls, pagination and errors.

Path parameters are positional; the others are keywords, **bold** when required. Types are in `braintrust.api.types`.

| Mark | Meaning |
|---|---|
| `SAFE_READ` | A read. Retried after a transient failure. |
| `IDEMPOTENT_WRITE` | A write that is safe to repeat. Retried in the same way. |
| `NONE` | Any other write. Reaches the server at most once. |
| slow | Gets the longer timeout and deadline of slow reads. |
| paged | Works with `paginate`. |
"""


def render_reference(resources: list[Resource]) -> str:
    count = sum(len(resource.methods) for resource in resources)
    lines = [_INTRODUCTION.format(methods=count, resources=len(resources))]
    for resource in resources:
        lines += [
            f"## `{resource.name}`",
            "",
            "| Method | Request | Keywords | Returns | Retry mode |",
            "|---" * 5 + "|",
        ]
        lines += [*map(_row, resource.methods), ""]
    return "\n".join(lines)


def _row(method: Method) -> str:
    keywords = []
    for argument in method.keyword_arguments:
        text = f"`body: {annotation(argument.shape)}`" if argument is method.body else f"`{argument.name}`"
        keywords.append(f"**{text}**" if argument.required else text)
    cells = [
        f"`{method.name}({', '.join(argument.name for argument in method.path_arguments)})`",
        f"`{method.verb} {method.path}`",
        ", ".join(keywords),
        f"`{annotation(method.response)}`" + (", paged" if method.paging else ""),
        f"`{method.retry_mode}`" + (", slow" if method.slow else ""),
    ]
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
