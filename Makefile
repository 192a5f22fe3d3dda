PYTHON ?= $(firstword $(shell command -v python$$(cat .python-version)) python3)
BIN := .venv/bin
EMBEDDED := not postgres and not spark and not browser

.PHONY: demo test test-engines test-all test-lowest lint

demo: .venv/.core
	$(BIN)/statquery demo

test: .venv/.test
	$(BIN)/pytest -q -m "$(EMBEDDED)"
	@echo "Left out: the tests that need PostgreSQL, Spark or Chromium. 'make test-all' adds them."

test-engines: .venv/.all
	$(BIN)/pytest -q -m "postgres or spark or browser"

test-all: test test-engines

# The encoder cannot be installed on Python 3.15, so `make test` alone runs its tests.
test-lowest: .venv/.all
	$(BIN)/python -m pip install --quiet uv
	python3.15 -m venv .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/kernels .venv-lowest/bin/pytest -q -m "$(EMBEDDED)" \
		--ignore tests/text/test_encoder.py

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: EXTRAS =
.venv/.test: EXTRAS = [test,text]
.venv/.all: EXTRAS = [test,text,postgres,spark,test-engines]
.venv/.core .venv/.test .venv/.all: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(EXTRAS)"
	@touch $@
