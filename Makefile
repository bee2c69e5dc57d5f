PYTHON ?= python3
BIN := .venv/bin
RUN_NATIONAL := $(BIN)/sliceward run national -p planner,greedy,aar,nr,dueling,rms-double-q

.PHONY: run map test test-slow test-peers bench

run: .venv/.has-core
	$(RUN_NATIONAL)

# Prints the README's tables, and redraws its map.
map: .venv/.has-core
	$(RUN_NATIONAL) --out runs/national --overwrite
	cp runs/national/figures/network.svg docs/national.svg

test: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal

test-slow: .venv/.has-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto -m slow

test-peers: .venv/.has-dev .venv/.has-peers
	$(BIN)/pytest tests/peers

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
