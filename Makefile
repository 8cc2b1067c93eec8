PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint format schemas faults screenshot bench constraints

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.developed: .venv/.installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/scheduler-svc demo

test: lint
	$(BIN)/python -m tests.servers
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --quiet

lint: .venv/.developed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.developed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schemas: install
	$(BIN)/python -m scheduler_svc.api.schemas schemas

faults: .venv/.developed
	$(BIN)/python -m tests.faults

screenshot: .venv/.developed
	$(BIN)/python -m tests.web.screenshot

bench: .venv/.developed
	$(BIN)/python -m tests.benchmarks

# Pins what is installed now, by name and version only.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
