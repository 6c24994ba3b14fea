PYTHON ?= python3
BIN := .venv/bin
PORT ?= 6006

.PHONY: demo test lint format bundle check-bundle snapshots benchmark

demo: .venv/installed  ## Serve the sample runs
	$(BIN)/tensorboard --logdir samples --host 127.0.0.1 --port $(PORT)

test: .venv/tools  ## Run all tests. Those that need Chromium, torch or Node skip without them
	$(BIN)/pytest
	@if command -v npm >/dev/null; then $(MAKE) -s fe/node_modules && npm --prefix fe test; \
	else echo "Skipped the frontend's unit tests: they need Node.js"; fi

lint: .venv/tools fe/node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm --prefix fe run lint

format: .venv/tools fe/node_modules
	$(BIN)/ruff check --fix
	$(BIN)/ruff format
	npm --prefix fe run format

bundle: fe/node_modules  ## Rebuild the committed frontend
	npm --prefix fe run build

check-bundle: fe/node_modules
	npm --prefix fe run build -- --outDir ../build/static
	@diff -rq build/static torch_tb_profiler/web/static || { echo "The bundle is stale: run make bundle"; exit 1; }

snapshots: .venv/tools  ## Record the routes' replies again
	$(BIN)/pytest test/e2e/test_snapshots.py --update-snapshots

benchmark: .venv/tools
	$(BIN)/python -m benchmarks

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/tools: .venv/installed
	$(BIN)/pip install --quiet --editable . --group test --group lint
	touch $@

fe/node_modules: fe/package-lock.json
	npm --prefix fe ci
	touch $@
