"""The test suite on each supported Python, and on the lowest versions of the dependencies that we declare."""

import nox

nox.options.default_venv_backend = "uv"
nox.options.error_on_missing_interpreters = True

PYTHONS = ["3.10", "3.11", "3.12", "3.13", "3.14"]


@nox.session(python=PYTHONS)
def tests(session: nox.Session) -> None:
    session.install("-e", ".[dev]")
    _run_tests(session)


@nox.session(python=PYTHONS[0])
def lowest(session: nox.Session) -> None:
    # The development tools have no lower bounds, so only what users install is resolved downwards.
    pins = f"{session.create_tmp()}/lowest.txt"
    extras = [f"--extra={name}" for name in ("otel", "prometheus", "jsonschema")]
    resolve = ["uv", "pip", "compile", "--quiet", "--resolution=lowest-direct", "pyproject.toml", *extras]
    session.run(*resolve, f"--python-version={session.python}", "--output-file", pins)
    session.install("--constraint", pins, "-e", ".[dev]")
    _run_tests(session)


def _run_tests(session: nox.Session) -> None:
    session.run("python", "-m", "pytest", "-q", "-n", "4", *session.posargs)
