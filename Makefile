PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

# The tests start the program hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test compiled servers typescript lint format schemas faults screenshot bench constraints

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable .
	touch $@

# A current pip installs these in half the time of the one that comes with Python 3.11.
.venv/.developed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) --no-compile --editable '.[dev]'
	touch $@ .venv/.installed

demo: install
	$(BIN)/scheduler-svc demo

# Four workers suit two cores, as the tests on real servers mostly wait.
test: .venv/.developed
	$(MAKE) --jobs 3 lint servers typescript compiled
	$(BIN)/pytest --numprocesses 4 --dist loadgroup --quiet

# Otherwise each worker would compile the tests for itself. The run that follows reports any error.
compiled: .venv/.developed
	-$(BIN)/pytest --collect-only > /dev/null

servers: .venv/.developed
	$(BIN)/python -m tests.servers

# Without npm, the test of the TypeScript client skips.
typescript: $(if $(shell command -v npm),tests/typescript/node_modules/.package-lock.json)

tests/typescript/node_modules/.package-lock.json: tests/typescript/package-lock.json
	cd tests/typescript && npm ci --silent --ignore-scripts --no-audit --no-fund

lint: .venv/.developed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.developed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Writes all that is generated from the code.
schemas: install
	$(BIN)/python -m scheduler_svc.api.schemas schemas
	$(BIN)/python -m scheduler_svc.reference docs/reference

faults: .venv/.developed
	$(BIN)/python -m tests.faults

screenshot: .venv/.developed
	$(BIN)/python -m tests.web.screenshot

bench: .venv/.developed
	$(BIN)/python -m tests.benchmarks

# Pins what is installed now, by name and version only.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
