PYTHON ?= python3
BIN := .venv/bin
# A file stays with one worker, so that its tests share a server and a browser.
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile
# macOS brings 3.9, and this torch has no wheel for 3.15.
WRONG_PYTHON := specviz needs Python 3.11 to 3.14, not %d.%d. Install one, and name it: make run PYTHON=python3.13

.PHONY: run test test-long test-gpu test-arm test-js lint lint-js recordings pictures

run: .venv/installed
	$(BIN)/specviz serve --open $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m "not long" $(ARGS)

test-long: .venv/installed-dev
	$(PYTEST) -m long $(ARGS)

# One process for each virtual card. Every card races, and the first also takes the kernels and the planted faults.
GPU_TESTS := tests/engine/paths/cuda
test-gpu: test-gpu-4090 test-gpu-T4 test-gpu-ZeroGPU
test-gpu-4090: MORE := $(GPU_TESTS)/test_gpu_kernels.py $(GPU_TESTS)/test_planted_faults.py
test-gpu-T4: MORE := $(GPU_TESTS)/test_gpu_own_heads.py
test-gpu-%: .venv/installed-dev
	$(BIN)/pytest --virtual-gpu=$* $(GPU_TESTS)/test_gpu_races.py $(MORE) $(ARGS)

# The first line fails where the tests would only skip.
test-arm: .venv/installed
	tests/arm/python -c 'from specviz.host.instruction_sets import chosen; assert chosen().name == "neon"'
	tests/arm/python -m pytest -m arm tests/engine/paths/cpu $(ARGS)

# Node 18, 20 and 22 each read a folder or a glob differently, so the files are named.
test-js:
	node --test $(ARGS) $(shell find tests/js -name '*.test.js')

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-js: node_modules/installed
	node_modules/.bin/biome check --error-on-warnings $(ARGS)
	node tests/js/check_types.js

recordings: .venv/installed
	$(BIN)/python -m specviz.recordings $(ARGS)

pictures: .venv/installed-dev
	$(BIN)/python assets/capture.py

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; v = sys.version_info[:2]; (3, 11) <= v <= (3, 14) or sys.exit("$(WRONG_PYTHON)" % v)'
	@# Colab's Python, for one, cannot put pip in a new environment, but has a pip of its own that can.
	$(PYTHON) -m venv .venv || { $(PYTHON) -m venv --without-pip .venv && $(PYTHON) -m pip --python .venv install pip; }
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -r requirements.txt -e '.[dev]'
	touch $@

node_modules/installed: package.json package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@
