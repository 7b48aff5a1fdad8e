PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs benchmarks calibration

demo: $(VENV)/.has-demo
	$(BIN)/python examples/galaxies.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile

lint: $(VENV)/.has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/python -m pytest --numprocesses=2 -m manual
	$(BIN)/python -m pytest --numprocesses=2 --doctest-modules pymc_bnp
	$(BIN)/sphinx-build --fail-on-warning docs docs/_build

benchmarks: $(VENV)/.has-benchmarks
	$(BIN)/python -m benchmarks

calibration: $(VENV)/.has-benchmarks
	$(BIN)/python -m benchmarks.calibration

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Each target installs only the extra of pyproject.toml that it needs.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter demo,$*),,[$*])"
	touch $@
