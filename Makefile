PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST := $(BIN)/pytest $(ARGS)
PARALLEL := --numprocesses logical --maxprocesses 4 --dist loadfile -ra
SLOW := real_model or cluster or crash or fuzz or install or screens or bfcl

.PHONY: help run run-local test check test-browser test-real test-postgres test-cluster test-crash release-fixture test-fuzz test-install test-screens test-bfcl bench pins

help:  ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "%-14s %s\n", $$1, $$2}'

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Sidecall needs Python 3.11 or later. Try: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/python
	$(PIP) --constraint requirements-dev.txt --editable .
	$(BIN)/python -m compileall -q workspace
	touch $@

# The pins are complete. One of them, trl, is there only for its chat templates, and would bring torch.
.venv/installed-dev: .venv/installed
	$(PIP) --no-deps --requirement requirements-dev.txt
	touch $@

# An environment of its own keeps the base install light. With no GPU, torch comes without CUDA.
.venv-local/installed: pyproject.toml
	$(PYTHON) -m venv .venv-local
	if [ "$$(uname -s)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
	  .venv-local/bin/pip install --quiet torch==2.13.0+cpu 2>/dev/null || \
	  { .venv-local/bin/pip install --quiet uv && \
	    .venv-local/bin/uv pip install --python .venv-local --torch-backend cpu torch==2.13.0; }; \
	fi
	.venv-local/bin/pip install --constraint scripts/real-model-constraints.txt --editable '.[local]'
	touch $@

# Schemathesis holds jsonschema-rs to an older version than users get.
.venv-schemathesis/installed: Makefile
	$(PYTHON) -m venv .venv-schemathesis
	.venv-schemathesis/bin/pip install --quiet schemathesis==4.32.5
	touch $@

# Only its data, its stateful classes and its checker are used, and they need only mpmath.
build/bfcl/installed: Makefile | $(BIN)/python
	$(PIP) --no-deps --upgrade --target build/bfcl bfcl-eval==2026.3.23 mpmath==1.3.0
	touch $@

node_modules/installed: package-lock.json
	npm ci --silent --no-audit --no-fund
	touch $@

run: .venv/installed  ## Start the workspace and open it (ARGS="--port 8001" for options)
	$(BIN)/sidecall serve $(ARGS)

run-local: .venv-local/installed  ## Real answers from a small open model, with no key
	.venv-local/bin/sidecall local $(MODELS) $(ARGS)

test: .venv/installed-dev  ## The quick tests
	$(PYTEST) $(PARALLEL) -m 'not (browser or $(SLOW))'

test-browser: .venv/installed-dev  ## The page tests, in Chromium
	$(PYTEST) $(PARALLEL) -m 'browser and not ($(SLOW))'

check: .venv/installed-dev node_modules/installed  ## Lint, types and import contracts (needs Node)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/check_javascript.py

test-real: .venv/installed-dev .venv-local/installed  ## Tests on a real local model
	scripts/with-real-model $(PYTEST) -m real_model -ra

test-postgres: .venv/installed-dev  ## The tests that use a database, on PostgreSQL
	scripts/with-postgres $(PYTEST) -m 'database and not (real_model or fuzz)' --reuse-db --numprocesses 2 --dist loadfile

test-cluster: .venv/installed-dev  ## Two web nodes and two workers, on PostgreSQL and Redis
	scripts/with-postgres $(PYTEST) -m cluster

test-crash: .venv/installed-dev  ## Kill servers under load
	$(PYTEST) -m crash

release-fixture: .venv/installed-dev  ## Regenerate this version's fixture in tests/released/
	.venv/bin/python -m tests.released.create_data_directory

test-fuzz: .venv/installed-dev .venv-schemathesis/installed  ## Long seeded fuzzing, and the limits under a memory cap
	$(PYTEST) -m fuzz --numprocesses 2

test-install: .venv/installed-dev  ## Install the wheel and the git URL in clean environments
	$(PYTEST) -m install

test-screens: .venv/installed-dev  ## Every page at both widths and in both themes, under axe-core
	$(PYTEST) -m screens --numprocesses 2

test-bfcl: .venv/installed-dev build/bfcl/installed  ## BFCL multi-turn, against its own checker
	PYTHONPATH="$(CURDIR)/build/bfcl" $(PYTEST) -m bfcl tests/examples --numprocesses 2

bench: .venv/installed-dev  ## Speed beside the peers, as ratios from one run
	$(BIN)/python -m benchmarks $(ARGS)

pins: | $(BIN)/python  ## Pin the development versions again
	$(PIP) uv
	$(BIN)/uv pip compile pyproject.toml --extra cluster --group dev --universal --python-version 3.11 \
	  --no-header --no-annotate --quiet --output-file requirements-dev.txt
	echo 'trl==1.21.0' >> requirements-dev.txt
