"""What users install: the wheel, the sdist and a git URL. The fixtures need the package index."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

import manual
from reference import REPO

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(900)]
SOURCE = REPO / "py" / "src"
SHIPPED = {
    path.relative_to(SOURCE).as_posix(): path.read_bytes()
    for pattern in ("*.py", "*.css", "py.typed")
    for path in (SOURCE / "braintrust").rglob(pattern)
}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment_with(requirement, folder):
    """The folder of programs of a new virtual environment."""
    run(sys.executable, "-m", "venv", "venv", cwd=folder)
    programs = folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
    run(programs / "python", "-m", "pip", "install", "--quiet", requirement, cwd=folder)
    return programs


# These fixtures are module-wide also so that they run before the one that hides the developer's pip settings.
@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The sdist, and the wheel made from it. Neither the generator nor the spec's pin is there to be used."""
    folder = tmp_path_factory.mktemp("build")
    shutil.copytree(SOURCE, folder / "src")
    shutil.copy(REPO / "py" / "pyproject.toml", folder)
    run(sys.executable, "-m", "build", cwd=folder)
    (sdist,), (wheel,) = folder.glob("dist/*.tar.gz"), folder.glob("dist/*.whl")
    return sdist, wheel


@pytest.fixture(scope="module")
def from_wheel(built, tmp_path_factory):
    return environment_with(built[1], tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    return environment_with(f"git+{REPO.as_uri()}#subdirectory=py", tmp_path_factory.mktemp("git"))


def test_both_hold_the_source_as_it_is_and_nothing_else(built):
    sdist, wheel = built
    assert "braintrust/py.typed" in SHIPPED
    assert wheel.name.endswith("-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name} == SHIPPED
    with tarfile.open(sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == {"PKG-INFO", "pyproject.toml", *(f"src/{name}" for name in SHIPPED)}


def test_every_module_imports_with_the_declared_dependencies_alone(from_wheel, tmp_path):
    modules = {name[:-3].replace("/", ".").removesuffix(".__init__") for name in SHIPPED if name.endswith(".py")}
    assert "braintrust.api._generated.models.common" in modules
    # One runs the command. The others are built on pytest, OpenTelemetry, LangChain or aiohttp.
    others = """__main__ testing.plugin testing._ otel integrations.pydantic_ai.spans integrations.langchain.handler
        wrappers.langchain resilience.adapters.aiohttp_ api._http.wire.aiohttp_wire"""
    prefixes = tuple(f"braintrust.{name}" for name in others.split())
    modules = {name for name in modules if not name.startswith(prefixes)}
    code = "import importlib, sys; print(*(importlib.import_module(name).__file__ for name in sys.argv[1:]), sep='\\n')"
    files = run(from_wheel / "python", "-W", "error", "-c", code, *modules, cwd=tmp_path).splitlines()
    assert len(files) == len(modules)
    assert all("site-packages" in file for file in files)


@pytest.fixture(scope="module", params=["from_wheel", "from_git"])
def installed(request):
    return request.getfixturevalue(request.param)


def test_the_readmes_first_example_runs_outside_the_checkout(installed, tmp_path):
    code, command = (manual.blocks(REPO / "README.md", language)[0] for language in ("python", "sh"))
    program, *arguments = command.split()
    (tmp_path / arguments[-1]).write_text(code, encoding="utf-8")
    assert "100.00% 'exact' score" in run(installed / program, *arguments, cwd=tmp_path)


@pytest.fixture(scope="module", params=["pip", "uv"])
def over_official(request, built, tmp_path_factory):
    """An environment that got the official SDK, then this one, then a package that depends on `braintrust`."""
    folder = tmp_path_factory.mktemp(request.param)
    python = environment_with("braintrust==0.58.0", folder) / "python"
    installers = {
        "pip": (python, "-m", "pip", "install"),
        "uv": (sys.executable, "-m", "uv", "pip", "install", "-p", python),
    }
    for requirement in (built[1], "braintrust-langchain"):
        run(*installers[request.param], "--quiet", requirement, cwd=folder)
    return python


def test_it_replaces_the_official_sdk_and_satisfies_what_depends_on_that(over_official, tmp_path):
    code = (
        "import braintrust.version as v, importlib.metadata as m; print(v.VERSION, m.version('braintrust'), v.__file__)"
    )
    ours, installed, file = run(over_official, "-c", code, cwd=tmp_path).split(maxsplit=2)
    assert ours == installed
    assert "+resilient." in installed
    site = Path(file.strip()).parents[1]
    assert {path.relative_to(site).as_posix() for path in site.glob("braintrust/**/*.py")} <= SHIPPED.keys()
