"""`braintrust push` as a subprocess. uv installs from wheels that are made here, so no index is needed."""

import io
import json
import subprocess
import sys
import zipfile
from importlib import metadata

import pytest
from packaging.requirements import Requirement

import reference
from braintrust.testing.faults import LoseResponse, Status

TOOL = """
import braintrust

project = braintrust.projects.create("app")

@lambda handler: project.tools.create(handler=handler, name="Shout")
def shout(text):
    return text.upper()
"""
SWAPS = """
import braintrust, os

for name in "ab" if os.path.exists("data.txt") else "ba":
    braintrust.projects.create("app").tools.create(handler=len, name=name)
"""
PROMPT = """
import braintrust

project = braintrust.projects.create("app")
project.prompts.create(name="Greet", prompt="{}", model="m")
project.publish()
"""


def add_wheel(folder, name, version, files, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    head = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    about = {
        "METADATA": head + "".join(f"Requires-Dist: {each}\n" for each in requires),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for path, data in {**files, **{f"{stem}.dist-info/{key}": text for key, text in about.items()}}.items():
            wheel.writestr(path, data)


def needs(distribution):
    requirements = map(Requirement, distribution.requires or ())
    return [each.name for each in requirements if each.marker is None or each.marker.evaluate({"extra": ""})]


def add_installed(folder, pending, path=sys.path):
    """Wheels of these installed packages and of what they need."""
    for name in pending:
        installed = next(iter(metadata.distributions(name=name, path=path)))
        kept = (each for each in installed.files if each.parts[0] != ".." and ".dist-info" not in each.parts[0])
        files = {each.as_posix(): each.read_binary() for each in kept if each.suffix != ".pyc"}
        add_wheel(folder, name, installed.version, files, needs(installed))
        pending += [each for each in needs(installed) if each not in pending]


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Without the official SDK, so that bundles hold this one."""
    folder = tmp_path_factory.mktemp("wheels")
    add_installed(folder, [*needs(metadata.distribution("braintrust")), "pydantic"])
    secrets = dict.fromkeys(("extra/.env", "extra/.env.local", "extra/prod.env"), "SECRET=hunter2")
    add_wheel(folder, "extra", "1.0", {"extra/__init__.py": "WORD = 'extra'", "extra/data.txt": "data", **secrets})
    return folder


@pytest.fixture
def push(braintrust_local, wheels, tmp_path, monkeypatch):
    (tmp_path / "uv.toml").write_text(f"no-index = true\noffline = true\nfind-links = [{json.dumps(str(wheels))}]\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_CACHE_DIR", str(wheels.parent / "uv-cache"))

    def push(files, *arguments):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        command = [sys.executable, "-m", "braintrust", "push", next(iter(files)), *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return push


def uploads(backend):
    return [request for request in backend.requests() if request.method == "PUT"]


def counts(backend):
    return len(backend.requests("allocateBundle")), len(uploads(backend)), len(backend.requests("insertFunctions"))


def test_prompts_need_no_bundle_and_follow_if_exists(braintrust_local, push):
    def stored():
        return braintrust_local.objects("prompt")[0]["prompt_data"]["prompt"]["content"]

    assert push({"p.py": PROMPT.format("one")}).stdout.split() == ["created", "prompt", "greet"]
    assert counts(braintrust_local) == (0, 0, 1)
    again = push({"p.py": PROMPT.format("second")})
    assert (again.returncode, "already exists" in again.stderr) == (1, True)
    assert (push({"p.py": PROMPT.format("second")}, "--if-exists", "ignore").stdout.split()[0], stored()) == (
        "kept",
        "one",
    )
    assert (push({"p.py": PROMPT.format("second")}, "--if-exists", "replace").stdout.split()[0], stored()) == (
        "replaced",
        "second",
    )


def load_as_the_runner(bundle, folder, python, shown, before=""):
    bundle.extractall(folder / "unpacked")
    program = f"""
{before}
import sys
sys.path.insert(0, {str(folder / "unpacked")!r})
import braintrust.framework, braintrust.framework2
with braintrust.framework._set_lazy_load(True):
    import register
functions = braintrust.framework2.global_.functions
print({shown})
"""
    done = subprocess.run([*python, "-I", "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


ENTRY = """
import importlib
import braintrust, pydantic
from .. import shared
importlib.import_module("comp" + "uted")

class Input(pydantic.BaseModel):
    text: str

def join(text):
    from extra import WORD
    from lazy.inner import deep
    return " ".join((text, WORD, shared.WORD, deep.WORD))

project = braintrust.projects.create("app")
project.prompts.create(name="Ask", prompt="x", model="m", tools=[project.tools.create(handler=join, parameters=Input)])
project.scorers.create(handler=lambda output: 1, if_exists="ignore")
if __name__ == "never":
    import not_installed
"""
EVAL = """
import braintrust
braintrust.Eval("evals", [{"input": 1}], lambda input: 1 / 0, [len, lambda output: 1], experiment_name="x",
                parameters={"model": {"type": "model", "default": "m"}})
"""


def test_a_bundle_runs_on_its_own_and_holds_no_secrets(braintrust_local, push, tmp_path):
    (tmp_path / "hunter2").mkdir()
    add_wheel(tmp_path / "hunter2", "private", "1.0", {"private.py": ""})
    secret_url = next((tmp_path / "hunter2").iterdir()).as_uri()
    files = {
        "pkg/tools/entry.py": ENTRY,
        "pkg/__init__.py": "",
        "pkg/tools/__init__.py": "",
        "pkg/shared.py": "\ufeffWORD = 'shared'\r\n",
        "lazy/inner/deep.py": "WORD = 'deep'",
        "computed.py": "",
        "requirements.txt": f"\ufeffextra\r\nprivate @ {secret_url}\r\n",
        **dict.fromkeys((".env", ".env.braintrust", "pkg/.env", "pkg/unused.py"), "SECRET='hunter2'"),
    }
    result = push(files, "--requirements", "requirements.txt")
    assert result.returncode == 0, result.stderr
    assert "may import not_installed," in result.stderr
    [upload] = uploads(braintrust_local)
    assert "authorization" not in {name.lower() for name in upload.headers}
    bundle = zipfile.ZipFile(io.BytesIO(upload.body))
    assert {"computed.py", "extra/data.txt", "private.py"} <= set(bundle.namelist())
    secrets = (b"hunter2", braintrust_local.api_key.encode())
    assert [name for name in bundle.namelist() if any(secret in bundle.read(name) for secret in secrets)] == []

    assert "The bundle holds this SDK" in result.stderr
    calls = "functions[0].handler('a'), functions[1].handler(None)"
    assert load_as_the_runner(bundle, tmp_path, [sys.executable, "-S"], calls) == "a extra shared deep 1"

    tool, scorer, prompt = json.loads(braintrust_local.requests("insertFunctions")[0].body)["functions"]
    assert tool["function_data"]["data"].pop("preview").startswith("def join(text):")
    assert tool["function_data"]["data"] == {
        "type": "bundle",
        "runtime_context": {"runtime": "python", "version": "{}.{}".format(*sys.version_info)},
        "location": {"type": "function", "index": 0},
        "bundle_id": braintrust_local.objects("bundle")[0]["id"],
    }
    assert (tool["function_type"], tool["function_schema"]["parameters"]["required"]) == ("tool", ["text"])
    assert (scorer["slug"], scorer["if_exists"], scorer["function_data"]["data"]["location"]["index"]) == (
        "scorer-1",
        "ignore",
        1,
    )
    assert prompt["prompt_data"]["tool_functions"] == [
        {"type": "slug", "project_id": tool["project_id"], "slug": "join"}
    ]


SEVERAL = """
import braintrust

class Input:
    model_json_schema = staticmethod(lambda: {"type": "object"})

app, other = braintrust.projects.create("app"), braintrust.projects.create("other")
app.prompts.create(name="Ask", prompt="x", model="m")
app.scorers.create(handler=lambda: "scorer", parameters=Input)
other.tools.create(handler=lambda: "tool", name="Été 1,000")
app.classifiers.create(handler=lambda: "classifier", parameters=Input)
app.publish()
"""


def test_a_bundle_holds_the_official_sdk_and_loads_where_that_is_installed(
    braintrust_local, push, tmp_path, monkeypatch
):
    python = reference.official_python()
    packages = python.parents[1] / "lib/python{}.{}/site-packages".format(*sys.version_info)
    if not packages.exists():
        pytest.skip("the official SDK is installed for another version of Python")
    (tmp_path / "official").mkdir()
    add_installed(tmp_path / "official", ["braintrust"], [str(packages)])
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "official"))
    result = push({"several.py": SEVERAL + EVAL})
    assert (result.returncode, "holds this SDK" in result.stderr) == (0, False), result.stderr
    bundle = zipfile.ZipFile(io.BytesIO(uploads(braintrust_local)[0].body))
    assert "braintrust-0.58.0.dist-info/METADATA" in bundle.namelist()
    assert not any(name.startswith("braintrust/_delivery") for name in bundle.namelist())
    stored = [each for each in braintrust_local.objects("function") if each["function_type"] not in (None, "sandbox")]
    calls = ", ".join(f"functions[{each['function_data']['data']['location']['index']}].handler()" for each in stored)
    # The runner may have imported its own copy of the SDK before it sees the bundle.
    loaded = load_as_the_runner(bundle, tmp_path, [python], calls, before="import braintrust")
    assert loaded.split() == [each["function_type"] for each in stored] and len(stored) == 3
    assert (len(braintrust_local.requests("insertFunctions")), braintrust_local.objects("experiment")) == (1, [])


def test_a_bundle_for_another_machine_is_tried_with_this_machines_packages(
    braintrust_local, push, tmp_path, monkeypatch
):
    (tmp_path / "more").mkdir()
    add_wheel(tmp_path / "more", "compiled", "1.0", {"compiled.py": ""})
    add_wheel(tmp_path / "more", "compiled", "2.0", {"compiled.py": "raise ImportError('for another machine')"})
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "more"))
    monkeypatch.setenv("BRAINTRUST_INTERNAL_PY_BUNDLE_VERSION_OVERRIDE", "3.9")
    wanted = "compiled==2.0; python_version == '3.9'\ncompiled==1.0; python_version != '3.9'"
    files = {"a.py": TOOL + "import compiled", "compiled.txt": wanted}
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "more" / "compiled-1.0-py3-none-any.whl"))
    result = push(files, "--requirements", "compiled.txt")
    assert result.returncode == 0, result.stderr
    assert b"another machine" in zipfile.ZipFile(io.BytesIO(uploads(braintrust_local)[0].body)).read("compiled.py")


def test_an_eval_is_published_and_not_run(braintrust_local, push):
    assert push({"my-evals.py": EVAL}).returncode == 0
    [stored] = braintrust_local.objects("function")
    assert (stored["slug"], stored["function_type"]) == ("my-evals-evals-experiment-name-x-sandbox", "sandbox")
    controls = {"model": {"type": "model", "default": "m"}}
    assert stored["function_data"]["data"]["location"] == {
        "type": "sandbox",
        "sandbox_spec": {"provider": "lambda"},
        "entrypoints": ["my-evals.py"],
        "eval_name": "evals [experiment_name=x]",
        "evaluator_definition": {
            "scores": [{"name": "len"}, {"name": "scorer_1"}],
            "classifiers": [],
            "parameters": {"type": "braintrust.staticParameters", "schema": controls, "source": None},
        },
    }
    assert braintrust_local.objects("experiment") == []


def test_only_the_upload_is_retried(braintrust_local, push):
    braintrust_local.fault("putObject", Status(503, {"Retry-After": "0"}), LoseResponse())
    assert push({"tool.py": TOOL}).returncode == 0
    assert counts(braintrust_local) == (1, 3, 1)


@pytest.mark.parametrize(
    ("operation", "fault", "sent", "said"),
    [
        ("allocateBundle", LoseResponse(), (1, 0, 0), "before any function was changed"),
        ("putObject", Status(403), (1, 1, 0), "{bundle}"),
        (
            "insertFunctions",
            LoseResponse(),
            (1, 1, 1),
            "'slug': 'shout', 'if_exists': 'error'}}], 'bundle_ids': ['{bundle}']",
        ),
    ],
)
def test_a_failed_step_stops_the_push_and_says_what_was_done(braintrust_local, push, operation, fault, sent, said):
    braintrust_local.fault(operation, fault)
    result = push({"tool.py": TOOL})
    assert (result.returncode, result.stdout, counts(braintrust_local)) == (1, "", sent)
    assert said.format(bundle=braintrust_local.objects("bundle")[0]["id"]) in result.stderr


@pytest.mark.parametrize(
    ("files", "arguments", "problem"),
    [
        ({"a.py": "x = 1"}, [], "declares nothing"),
        ({"a.py": TOOL + "1 / 0"}, [], "failed to import at line 9"),
        ({"a.py": TOOL + TOOL}, [], "have the slug 'shout'"),
        ({"a.py": TOOL + "import yaml"}, [], "imports yaml, which the bundle would lack"),
        ({"a.py": TOOL + "open('data.txt')", "data.txt": ""}, [], "No such file or directory: 'data.txt'"),
        ({"a.py": SWAPS, "data.txt": ""}, [], "function 0 is 'a' (project 'app', handler len) here, but 'b'"),
        ({"register.py": TOOL}, [], "Give your module another name"),
        ({"a.py": TOOL}, ["--requirements", "none.txt"], "none.txt is not a file"),
        ({"a.py": TOOL, "r.txt": "extra==2"}, ["--requirements", "r.txt"], "uv could not install"),
        ({"a.py": TOOL, "-r.txt": "extra==2"}, ["--requirements", "./-r.txt"], "extra==2"),
    ],
)
def test_a_push_that_cannot_work_changes_nothing(braintrust_local, push, files, arguments, problem):
    result = push(files, *arguments)
    assert (result.returncode, counts(braintrust_local)) == (1, (0, 0, 0))
    assert problem in result.stderr
    assert "Traceback" not in result.stderr
