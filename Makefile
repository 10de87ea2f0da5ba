PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-cache-dir --constraint constraints.txt --editable
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-slow test-all lint lab benchmark reference constraints

demo: .venv/plain
	$(BIN)/transport demo

test: .venv/complete
	$(PYTEST) -m "not slow"

test-slow: .venv/complete
	$(PYTEST) -m slow --dist loadfile

test-all: test test-slow

lint: .venv/complete
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: .venv/lab
	PATH="$(CURDIR)/$(BIN):$$PATH" jupyter-lab notebooks

benchmark: .venv/complete
	$(BIN)/python -m benchmarks

# Writes docs/reference/ from the code.
reference: .venv/complete
	$(BIN)/python -m docs.write_reference

# Pins the latest release of every dependency.
constraints: .venv/complete
	$(BIN)/uv pip compile --quiet --upgrade --universal --no-header --no-annotate \
		--extra test --extra lint --output-file constraints.txt pyproject.toml

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 14) else "Python 3.14 or later is needed: make PYTHON=python3.14")'
	$(PYTHON) -m venv .venv

.venv/plain: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/lab: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[lab]'
	@touch $@ .venv/plain

.venv/complete: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[test,lint]'
	@touch $@ .venv/plain .venv/lab
