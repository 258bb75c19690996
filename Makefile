PYTHON ?= python3
# Many tests wait for Kafka or a browser, so there are more workers than cores.
WORKERS ?= 4
BIN := .venv/bin

.PHONY: generated soak demo test test-slow lint

demo: .venv/installed
	$(BIN)/novelty-broker demo

test: .venv/installed-dev
	$(BIN)/pytest -n $(WORKERS) --dist loadfile

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

soak: .venv/installed-dev
	$(BIN)/pytest -m soak -s tests/stream/test_soak.py

generated: .venv/installed
	$(BIN)/python schemas/generate.py
	$(BIN)/python docs/generate.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[view]"
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ .venv/installed
