PYTHON ?= python3
COMPILED ?= src .venv/lib
EXTRAS := dev,gym,ray,serve,triton
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile
# pip would compile on one core, other packages' tests included, and our own source not at all.
# Some of their files are for another Python, and fail.
COMPILE := $(BIN)/python -m compileall -qq -j0 -x '/(tests|bundled/.+)/' $(COMPILED) >/dev/null 2>&1 || true

.PHONY: setup demo test test-all lint hiprtc

setup: .venv/.extras
	@echo 'Ready. Next, `. .venv/bin/activate` and `kernelgauge --help`; or `make demo` for a first audit.'

demo: .venv/.core
	$(BIN)/kernelgauge audit softmax matmul layer_norm --sample 40 --device cpu --out runs/demo

test: LEFT_OUT := -m 'not thorough'
test test-all: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(LEFT_OUT)

# Compiles for an AMD GPU with AMD's own compiler, which needs no GPU. Its runtime needs the libstdc++ that came with it.
hiprtc: .venv/.extras .venv/rocm/.installed
	ROCM_PATH=$(CURDIR)/.venv/rocm LD_PRELOAD=$(CURDIR)/.venv/rocm/lib/libstdc++.so.6 \
		$(BIN)/pytest --numprocesses 2 tests/devices/rocm_checks.py

.venv/rocm/.installed: | $(BIN)/python
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/rocm --channel conda-forge hip-runtime-amd=6.3.3
	touch $@

lint: .venv/.extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A torch that is already installed is reused if it is new enough: it is by far the largest download.
$(BIN)/python:
	@$(PYTHON) -m venv $$($(PYTHON) -c 'import torch; assert torch.__version__ >= "2.11"' 2>/dev/null \
		&& echo --system-site-packages) .venv

define install
	@echo Installing into .venv. If torch must be fetched, this takes minutes.
	@if $(BIN)/python -c 'import torch' 2>/dev/null; then $(PIP) --editable $(1); \
		else $(PIP) --constraint constraints.txt --editable $(1); fi
	@$(COMPILE)
endef

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,.)
	@touch $@

.venv/.extras: pyproject.toml constraints.txt | $(BIN)/python
	$(call install,'.[$(EXTRAS)]')
	@touch .venv/.core $@
