PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-hosts bench

demo: .venv/installed
	@$(BIN)/python examples/demo.py $(if $(INPUT),"$(INPUT)")

test: .venv/installed
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-hosts: .venv/installed
	$(BIN)/pytest -m hosts tests/hosts

bench: .venv/installed
	$(BIN)/python -m tests.bench.speed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[dev,local,otel]"
	touch $@
