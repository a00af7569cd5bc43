PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: build demo test lint benchmark lab wheel

# Long enough for one meeting, with its bad sender and its bad viewer, and for its verdict.
demo: $(VENV)/.base
	$(BIN)/qoemon demo --seconds 70

# Compiles the hot loops again after they change.
build: $(VENV)/.test
	$(BIN)/python native_build/compile.py

# A manylinux wheel in dist/, which installs with no compiler.
wheel: $(VENV)/.test
	$(BIN)/python native_build/portable_wheel.py

# Threads of the maths libraries would spin against the other workers.
test: build
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --explicit-package-bases deploy
	$(BIN)/lint-imports

benchmark: build
	$(BIN)/python -m benchmarks

# Records real calls through Janus, mediasoup and Kamailio, and judges qoemon on them. Needs root.
SEED ?= 0
MINUTES ?= 15
lab: build
	$(BIN)/python -m lab.build_mediasoup
	$(BIN)/python -m lab record build/lab/$(SEED) --seed $(SEED) --minutes $(MINUTES)
	$(BIN)/python -m lab judge --all build/lab/$(SEED)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.test: EXTRAS = [test]
$(VENV)/.lint: EXTRAS = [test,lint,train]
$(VENV)/.base $(VENV)/.test $(VENV)/.lint: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	touch $@
