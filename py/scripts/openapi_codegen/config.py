"""The pins and review decisions in openapi/config.json."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parents[3]
CONFIG_PATH = "openapi/config.json"
SCHEMA_VERSION = 1
_TOOLS = ("datamodel-code-generator", "ruff")
_LISTS = ("tags", "safe_reads", "idempotent_writes", "slow_reads", "specialized_operations", "payload_types")

Json = dict[str, Any]


class CodegenError(Exception):
    """Something that the person running the generator has to fix. The message says what."""


@dataclass(frozen=True)
class Config:
    repository: str
    commit: str
    sha256: str
    tools: dict[str, str]
    tags: list[str]
    safe_reads: list[str]
    idempotent_writes: list[str]
    slow_reads: list[str]
    specialized_operations: list[str]
    payload_types: list[str]


def read_json(content: bytes, what: str) -> Json:
    try:
        value = json.loads(content)
    except ValueError as error:
        raise CodegenError(f"{what} is not valid JSON: {error}") from error
    if not isinstance(value, dict):
        raise CodegenError(f"{what} must hold a JSON object")
    return value


def load_config(repo: Path) -> Config:
    raw = read_json((repo / CONFIG_PATH).read_bytes(), CONFIG_PATH)
    if raw.get("schema_version") != SCHEMA_VERSION:
        raise CodegenError(f"{CONFIG_PATH}: this generator reads schema_version {SCHEMA_VERSION} only")
    if unknown := sorted(raw.keys() - {"schema_version", "spec", "tools", "python", *_LISTS}):
        raise CodegenError(f"{CONFIG_PATH}: unknown keys {unknown}; correct or remove them")
    return Config(
        repository=_pin(raw, "spec", "repository", r"[\w.-]+/[\w.-]+", "owner/name"),
        commit=_pin(raw, "spec", "commit", "[0-9a-f]{40}", "a full 40-digit commit id"),
        sha256=_pin(raw, "spec", "sha256", "[0-9a-f]{64}", "a 64-digit SHA-256"),
        tools={tool: _pin(raw, "tools", tool, r"\d+(\.\d+)+", "an exact version") for tool in _TOOLS},
        **{key: _names(raw, key) for key in _LISTS},
    )


def _pin(raw: Json, section: str, key: str, pattern: str, expected: str) -> str:
    value = raw[section].get(key) if isinstance(raw.get(section), dict) else None
    if not isinstance(value, str) or not re.fullmatch(pattern, value):
        raise CodegenError(f"{CONFIG_PATH}: {section}.{key} must be {expected}, not {value!r}")
    return value


def _names(raw: Json, key: str) -> list[str]:
    names = raw.get(key)
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise CodegenError(f"{CONFIG_PATH}: {key} must be a list of names")
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise CodegenError(f"{CONFIG_PATH}: {key} repeats {repeated}; list each name once")
    return names


def check_tools(repo: Path, config: Config) -> None:
    """Another version of either tool may write other bytes, which would show up as drift."""
    for tool, pinned in config.tools.items():
        try:
            installed = metadata.version(tool)
        except metadata.PackageNotFoundError:
            installed = "nothing"
        if installed != pinned:
            raise CodegenError(f"{CONFIG_PATH} pins {tool} {pinned}, but {installed} is installed; install the pin")
    hooks = (repo / ".pre-commit-config.yaml").read_text(encoding="utf-8-sig")
    hook = re.search(r"ruff-pre-commit\s+rev:\s*[\"']?v?([\d.]+)", hooks)
    if not hook or hook[1] != config.tools["ruff"]:
        raise CodegenError(f".pre-commit-config.yaml must pin ruff to v{config.tools['ruff']}, as {CONFIG_PATH} does")


def run_command(main: Callable[[], None]) -> None:
    """Run a script, showing a fixable problem as a message instead of a traceback."""
    try:
        main()
    except CodegenError as error:
        sys.exit(f"error: {error}")
