PYTHON ?= python3
BIN := .venv/bin
BOUNDED := $(patsubst %,tests/models/test_%.py,reading raw_features sampling sgd terms)
LONG := million or pile_up or nine_runs or calibrated or alarm or partner or as_its_log or without_their

# The tests start hundreds of processes, which would each compile the sources.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bounds lint broker bench

demo: .venv/.product  ## A simulated stream with drift, and its dashboard
	$(BIN)/stream-logit demo

test: .venv/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile

bounds: .venv/.test  ## The learners' shorter tests, with every index in a kernel checked
	NUMBA_BOUNDSCHECK=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest $(BOUNDED) -k "not ($(LONG))"

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

broker: .venv/.product  ## Apache Kafka on 127.0.0.1:9092; needs Java 25 and Maven
	$(BIN)/python -m tests.support.broker

bench: .venv/.bench  ## ONLY names some benchmarks, and DATA a folder of real streams
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data $(DATA))

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
