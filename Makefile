PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint recordings pictures

run: .venv/installed
	$(BIN)/specviz serve --open $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

recordings: .venv/installed
	$(BIN)/python -m specviz.recorded $(ARGS)

pictures: .venv/installed-dev
	$(BIN)/python assets/capture.py

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install -r requirements.txt -e '.[dev]'
	touch $@
