PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
RESULTS := benchmarks/results
SAMPLE ?= 3
# Every library gets all cores, and OpenBLAS its own choice of code.
LIMITS := OPENBLAS_CORETYPE OPENBLAS_L2_SIZE OPENBLAS_NUM_THREADS OMP_NUM_THREADS MKL_NUM_THREADS NUMBA_NUM_THREADS POLARS_MAX_THREADS
BENCH := env $(LIMITS:%=-u %) $(BIN)/python -m benchmarks

.PHONY: demo test test-bounds test-installs test-platforms lint docs bench bench-resume bench-docs

demo: $(VENV)/has-eout
	$(BIN)/eout demo

test: $(VENV)/has-test
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

# Kernels do not check their indices, so the learners' tests run once more with checks compiled in.
test-bounds: $(VENV)/has-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(VENV)/bounds-cache $(BIN)/python -m pytest \
		tests/test_common.py tests/core tests/linear tests/trees tests/neighbors tests/kernel tests/unsupervised/test_kmeans.py $(PYTEST_ARGS)

# Minutes long, so not part of CI. NEWEST names an interpreter; INSTALLS picks among wheel, git, oldest and newest.
test-installs: $(VENV)/has-installs
	$(BIN)/python -m tests.installs $(if $(NEWEST),--newest $(NEWEST)) $(INSTALLS)

# Emulation is slow, so not part of CI. PLATFORMS picks among windows, arm and avx2.
test-platforms: $(VENV)/has-test $(VENV)/has-installs
	$(BIN)/python -m tests.platforms $(PLATFORMS)

lint: $(VENV)/has-lint $(VENV)/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/mkdocs build --strict

# Replaces the published results. It needs an idle machine and EOUT_DATA. SEED repeats a run's draws.
bench: $(VENV)/has-bench
	@test -f "$(EOUT_DATA)/tables/tasks.json" || { echo "EOUT_DATA must name the folder of public data."; exit 1; }
	$(BIN)/eout warm
	rm -f $(RESULTS)/*.jsonl
	$(MAKE) bench-resume

# Goes on where a run stopped. A part that fails does not hold up the others, or the pages.
bench-resume: $(VENV)/has-bench
	status=0; \
	$(BENCH).accuracy --save $(RESULTS)/accuracy.jsonl $(if $(SEED),--seed $(SEED)) || status=1; \
	$(BENCH) --save $(RESULTS)/jobs.jsonl || status=1; \
	$(BENCH).shapes --save $(RESULTS)/shapes.jsonl --sample $(SAMPLE) $(if $(SEED),--seed $(SEED)) || status=1; \
	$(BENCH).render && exit $$status

bench-docs: $(VENV)/has-bench
	$(BENCH).render

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-eout: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	@touch $@
