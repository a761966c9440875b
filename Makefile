PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: setup demo test lint

setup: .venv/.extras

demo: .venv/.core
	$(BIN)/kernelgauge audit softmax matmul layer_norm --device cpu --out runs/demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A torch that is already installed is reused if it is new enough: it is by far the largest download.
$(BIN)/python:
	$(PYTHON) -m venv $$($(PYTHON) -c 'import torch; assert torch.__version__ >= "2.11"' 2>/dev/null \
		&& echo --system-site-packages) .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	if $(BIN)/python -c 'import torch' 2>/dev/null; then $(PIP) --editable .; \
		else $(PIP) --constraint constraints.txt --editable .; fi
	touch $@

.venv/.extras: .venv/.core
	$(PIP) --editable '.[dev,gym,serve,triton]'
	touch $@
