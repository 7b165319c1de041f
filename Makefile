PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-bounds test-installs lint bench

demo: $(VENV)/has-eout
	$(BIN)/eout demo

test: $(VENV)/has-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

# Kernels do not check their indices, so the learners' tests run once more with checks compiled in.
test-bounds: $(VENV)/has-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/bounds-cache $(BIN)/python -m pytest \
		tests/core tests/linear tests/trees tests/neighbors tests/kernel tests/unsupervised/test_kmeans.py $(PYTEST_ARGS)

# Minutes long, so not part of CI. NEWEST names an interpreter; INSTALLS picks among wheel, git, oldest and newest.
test-installs: $(VENV)/has-installs
	$(BIN)/python -m tests.installs $(if $(NEWEST),--newest $(NEWEST)) $(INSTALLS)

lint: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

bench: $(VENV)/has-bench
	$(BIN)/python -m benchmarks $(WORKLOADS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-eout: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
