PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-hosts test-sandboxes bench

demo: .venv/installed
	@$(BIN)/python examples/demo.py $(if $(INPUT),"$(INPUT)")

# A confined worker cannot save bytecode, so each would compile anew what it imports late.
test: .venv/installed
	$(BIN)/python -m compileall -q rlm_mcp chunkers
	$(BIN)/pytest -q -n auto --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-hosts: .venv/installed
	$(BIN)/pytest -m hosts tests/hosts

# Ray gets an environment of its own, and a network namespace that has loopback alone.
test-sandboxes: .venv/installed .venv-ray/installed
	$(BIN)/pytest -m sandboxes tests/worker/test_container.py
	unshare --net --pid --fork --kill-child --mount-proc sh -c \
		'ip link set lo up && .venv-ray/bin/pytest -m sandboxes tests/worker/test_kinds.py tests/worker/test_cluster.py; exit $$?'

bench: .venv/installed .venv-rivals/installed
	$(BIN)/python -m tests.bench.speed --rivals .venv-rivals
	$(BIN)/python -m tests.bench.scale
	$(BIN)/python -m tests.bench.grep
	$(BIN)/python -m tests.bench.logs --rivals .venv-rivals $(if $(LOGHUB),--loghub "$(LOGHUB)")
	$(BIN)/python -m tests.bench.repositories $(or $(REPOSITORIES),.)
	$(BIN)/python -m tests.bench.helpers $(firstword $(REPOSITORIES) .)
	$(BIN)/python -m tests.bench.commands $(firstword $(REPOSITORIES) .)
	$(BIN)/python -m tests.bench.waits $(firstword $(REPOSITORIES) .)

.venv-ray/installed: .venv/installed
	$(PYTHON) -m venv .venv-ray
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-ray/bin/python --editable ".[dev,ray]"
	touch $@

.venv-rivals/installed: .venv/installed Makefile
	$(PYTHON) -m venv .venv-rivals
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv-rivals/bin/python \
		"aleph-rlm[mcp]==0.9.4" rlm-tools==0.1.0 rlms==0.1.3 chonkie==1.7.0 drain3==0.9.11 "mcp<2"
	touch $@

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[dev,local,otel]"
	touch $@
