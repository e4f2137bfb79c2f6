"""Each high-level operation once. It reports when each ran, so that its requests can be told from the others'."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from observing import see

import braintrust


@contextlib.contextmanager
def operation(name):
    start = time.monotonic()
    yield
    braintrust.flush()
    see(name, [start, time.monotonic()])


def dataset(**options):
    return braintrust.init_dataset("shop", "questions", **options)


def evaluate(data, scorer=lambda output: 1):
    braintrust.Eval("shop", data, lambda input: input, [scorer])


async def reads_its_trace(trace):
    return min(1, len(await trace.get_spans()))


def git(command):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", *identity, *command.split()], check=True, capture_output=True)


git("init --bare -b main origin.git")
git("init -b main")
git("remote add origin origin.git")
for step in (
    "commit --allow-empty -m base",
    "push origin main",
    "checkout -b work",
    *["commit --allow-empty -m f"] * 2,
):
    git(step)

with operation("login"):
    braintrust.login()
with operation("log"):
    logger = braintrust.init_logger("shop", set_current=False)
    row = logger.log(input=1)
with operation("feedback"):
    logger.log_feedback(row, scores={"s": 1}, comment="Good")
with operation("attachment"):
    attachment = braintrust.Attachment(data=b"a", filename="a.txt", content_type="text/plain")
    logger.log(input=attachment)
with operation("read an attachment"):
    assert braintrust.ReadonlyAttachment(attachment.reference).data == b"a"

with operation("write a dataset"):
    written = dataset()
    for n in range(3):
        written.insert(input=n, expected=n)
with operation("read a dataset"):
    version = max(row["_xact_id"] for row in dataset())
with operation("update a dataset"):
    written.update(next(iter(dataset()))["id"], expected="changed")
with operation("read a dataset by id"):
    list(braintrust.init_dataset(dataset_id=written.id))
with operation("read a pinned dataset"):
    list(dataset(version=version))
with operation("read with a limit"):
    list(dataset(_internal_btql={"limit": 2}))
column = {"op": "ident", "name": ["input"]}
with operation("read with a filter"):
    list(dataset(_internal_btql={"filter": {"op": "isnotnull", "expr": column}}))
with operation("read sorted"):
    list(dataset(_internal_btql={"sort": [{"expr": column, "dir": "asc"}], "limit": 2}))
with operation("dataset version"):
    assert dataset().version > version
with operation("dataset summary"):
    written.summarize()

with operation("experiment"):
    first = braintrust.init("shop", "first", set_current=False)
    first.log(input=1, output=1, scores={"s": 1})
with operation("experiment summary"):
    first.summarize()
with operation("experiment with a baseline"):
    braintrust.init("shop", "second", base_experiment="first", set_current=False).summarize()
with operation("experiment on a dataset"):
    assert braintrust.init("shop", dataset=dataset(), set_current=False).id
with operation("experiment that is updated"):
    assert braintrust.init("shop", "first", update=True, set_current=False).id
with operation("read an experiment"):
    list(braintrust.init("shop", "first", open=True))
with operation("experiment version"):
    assert first.version
with operation("eval"):
    evaluate([{"input": 1}])
with operation("eval on a dataset"):
    evaluate(dataset())
with operation("eval on a pinned dataset"):
    evaluate(dataset(version=version))
with operation("eval that reads its trace"):
    evaluate([{"input": 1}], reads_its_trace)

with operation("publish"):
    project = braintrust.projects.create("shop")
    project.prompts.create(name="Reply", model="m", prompt="Hi")
    project.parameters.create(name="Settings", schema={"model": {"type": "model", "default": "m"}})
    project.publish()
with operation("load a prompt"):
    prompt = braintrust.load_prompt("shop", "reply")
    prompt.build()
with operation("load a prompt by id and version"):
    braintrust.load_prompt(id=prompt.id, version=prompt.version).build()
with operation("prompt versions"):
    braintrust.get_prompt_versions(prompt.project_id, prompt.id)
with operation("load parameters"):
    braintrust.load_parameters("shop", "settings")
with operation("invoke"):
    braintrust.invoke(project_name="shop", slug="echo", input="a")
with operation("invoke with a stream"):
    braintrust.invoke(project_name="shop", slug="echo", input="a", stream=True).final_value()
with operation("sandbox"):
    braintrust.register_sandbox("box", "shop", braintrust.SandboxConfig(provider="modal", snapshot_ref="image"))
with operation("push"):
    Path("pushed.py").write_text(
        "import braintrust\nbraintrust.projects.create('shop').prompts.create(name='Pushed', model='m', prompt='Hi')"
    )
    subprocess.run([Path(sys.executable).with_name("braintrust"), "push", "pushed.py"], check=True, capture_output=True)
