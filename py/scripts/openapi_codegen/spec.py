"""Finds, downloads and verifies the OpenAPI document, and follows its references."""

import hashlib
import os
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

from .config import CONFIG_PATH, CodegenError, Config, Json, read_json
from .files import replace_file

SPEC_PATH = "openapi/spec.json"
RAW_HOST = "https://raw.githubusercontent.com"


def local_checkout(repo: Path) -> Path | None:
    """The document in the checkout that BRAINTRUST_OPENAPI_ROOT names, which is relative to the repository root."""
    root = os.environ.get("BRAINTRUST_OPENAPI_ROOT")
    if not root:
        return None
    path = repo / root / SPEC_PATH
    if not path.is_file():
        raise CodegenError(f"BRAINTRUST_OPENAPI_ROOT must name a checkout of the spec, but {path} does not exist")
    return path


def verify(content: bytes, config: Config, source: object) -> bytes:
    found = hashlib.sha256(content).hexdigest()
    if found != config.sha256:
        raise CodegenError(
            f"{source} has SHA-256 {found}, but {CONFIG_PATH} pins {config.sha256}. "
            f"Use the document of commit {config.commit}: run `make fetch-openapi-spec`, or check that commit out."
        )
    return content


def download(url: str) -> bytes:
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            return bytes(response.read())
    except (OSError, HTTPException) as error:
        raise CodegenError(
            f"cannot download {url}: {error}. To work offline, set BRAINTRUST_OPENAPI_ROOT to a checkout of the spec."
        ) from error


def spec_url(host: str, repository: str, commit: str) -> str:
    return f"{host}/{repository}/{commit}/{SPEC_PATH}"


def fetch_spec(repo: Path, config: Config, host: str = RAW_HOST) -> bytes:
    """Put the pinned document at openapi/spec.json. One that fails verification is never stored."""
    if path := local_checkout(repo):
        content = verify(path.read_bytes(), config, path)
    else:
        url = spec_url(host, config.repository, config.commit)
        content = verify(download(url), config, url)
    replace_file(repo / SPEC_PATH, content)
    return content


def load_spec(repo: Path, config: Config) -> Json:
    path = local_checkout(repo) or repo / SPEC_PATH
    if not path.is_file():
        raise CodegenError(f"{SPEC_PATH} is missing: run `make fetch-openapi-spec`, or set BRAINTRUST_OPENAPI_ROOT")
    return read_json(verify(path.read_bytes(), config, path), str(path))


def component(spec: Json, reference: str, where: str) -> tuple[str, Json]:
    """The name and body of what one `$ref` points at."""
    parts = reference.split("/")
    target: Any = None
    if len(parts) == 4 and parts[:2] == ["#", "components"]:
        target = spec.get("components", {}).get(parts[2], {}).get(parts[3])
    if not isinstance(target, dict):
        raise CodegenError(f"{where}: unresolved $ref {reference!r}; it must name an entry of #/components")
    return parts[3], target


def resolve(spec: Json, node: Json, where: str) -> Json:
    """Follow references until there is a definition."""
    followed = set()
    while "$ref" in node:
        if node["$ref"] in followed:
            raise CodegenError(f"{where}: $ref {node['$ref']!r} only refers back to itself; give it a definition")
        followed.add(node["$ref"])
        _, node = component(spec, node["$ref"], where)
    return node
