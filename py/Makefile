PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test soak lint format

# The demo needs the package alone, so a first run does not wait for the development tools.
$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -e .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@

demo: $(VENV)/.installed
	$(BIN)/python examples/demo.py $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -n 4 $(ARGS)

soak: $(VENV)/.installed-dev
	SOAK_SECONDS=$(or $(SECONDS),300) SOAK_SEED=$(or $(SEED),1) $(BIN)/python -m pytest -q -s tests/delivery/test_soak.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

.PHONY: fetch-openapi-spec generate-api-client check-api-client-codegen

# BRAINTRUST_OPENAPI_ROOT names a checkout of the spec to use instead of the network, relative to the repository root.
fetch-openapi-spec:
	$(PYTHON) scripts/fetch-openapi-spec.py

generate-api-client: $(VENV)/.installed-dev
	$(BIN)/python scripts/generate-api-client.py

check-api-client-codegen: $(VENV)/.installed-dev
	$(BIN)/python scripts/generate-api-client.py --check

.PHONY: bench bench-clients

# Both sides use one interpreter, so the official SDK's environment is made from ours.
.venv-official/.installed: | $(VENV)/.installed
	$(BIN)/python -m venv .venv-official
	.venv-official/bin/python -m pip install --quiet braintrust==0.58.0
	touch $@

bench: $(VENV)/.installed-dev .venv-official/.installed .venv-official-matrix/.installed
	$(BIN)/python benchmarks/run.py $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-clients)

# `clientwright` needs Python 3.12. Without such an interpreter, our side is timed alone.
PEER_PYTHON ?= $(shell for python in python3.12 $$(pyenv whence --path python3.12 2>/dev/null) python3.13 python3.14; \
	do $$python -c '' 2>/dev/null && echo $$python && break; done)

.venv-clients/.installed: pyproject.toml
	$(or $(PEER_PYTHON),$(PYTHON)) -m venv .venv-clients
	.venv-clients/bin/python -m pip install --quiet -e ".[async]" httpx httpx2 braintrust-api \
		'clientwright==0.5.1; python_version >= "3.12"'
	touch $@

bench-clients: .venv-clients/.installed
	.venv-clients/bin/python benchmarks/http_clients.py $(ARGS)

.PHONY: compat test-matrix test-providers test-packaging test-versions

# `make test` runs these too, once the official SDK's environment exists.
compat: $(VENV)/.installed-dev .venv-official/.installed
	$(BIN)/python -m pytest -q -n 4 tests/compat $(ARGS)

# An environment of its own, so that `make test` neither waits for these libraries nor depends on them.
.venv-matrix/.installed: pyproject.toml | $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-matrix
	$(BIN)/uv pip install --quiet --python .venv-matrix -e ".[matrix]"
	touch $@

test-matrix: .venv-matrix/.installed
	.venv-matrix/bin/python -m pytest -q -n 3 tests/matrix $(ARGS)

PROVIDERS := openai anthropic litellm google-genai langchain-openai langgraph

# The official SDK with the very versions of the providers' libraries that .venv-matrix has.
.venv-official-matrix/.installed: .venv-matrix/.installed
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-official-matrix
	$(BIN)/uv pip freeze --quiet --python .venv-matrix --exclude-editable > .venv-official-matrix/versions.txt
	$(BIN)/uv pip install --quiet --python .venv-official-matrix -c .venv-official-matrix/versions.txt "braintrust[otel]==0.58.0" $(PROVIDERS)
	touch $@

.venv-year-old/.installed: pyproject.toml | $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv-year-old
	$(BIN)/uv pip install --quiet --python .venv-year-old --exclude-newer 2026-01-02 $(PROVIDERS) autoevals
	$(BIN)/uv pip install --quiet --python .venv-year-old -e . hypothesis pytest pytest-timeout pytest-xdist
	touch $@

# The wrappers on libraries that are a year old, and their spans beside the official SDK's.
test-providers: .venv-year-old/.installed .venv-official-matrix/.installed
	.venv-year-old/bin/python -m pytest -q -n 2 tests/matrix/integrations $(ARGS)
	.venv-matrix/bin/python -m pytest -q tests/providers $(ARGS)

test-packaging: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q -m packaging tests/packaging $(ARGS)

test-versions: $(VENV)/.installed-dev
	$(BIN)/python -m nox $(ARGS)
