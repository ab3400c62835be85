PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo serve test lint bench lock
.DELETE_ON_ERROR:

## Train on generated shapes and segment a new image, through the HTTP API.
demo: .venv/runtime.installed
	$(BIN)/segserve demo

## Run the service. Flags go in ARGS: make serve ARGS="--data-root ~/datasets"
serve: .venv/runtime.installed
	$(BIN)/segserve serve $(ARGS)

test: .venv/dev.installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

## The serving benchmark, or another by name: make bench ARGS=training
bench: .venv/bench.installed
	$(BIN)/python -m benchmarks $(ARGS)

## Re-pin after a change to pyproject.toml. ARGS=--upgrade moves the existing pins too.
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 \
	--no-annotate --custom-compile-command "make lock"
lock: | .venv/dev.installed
	$(COMPILE) --output-file requirements/runtime.txt $(ARGS)
	$(COMPILE) --output-file requirements/dev.txt --extra dev --constraint requirements/runtime.txt $(ARGS)
	$(COMPILE) --output-file requirements/bench.txt --extra bench --constraint requirements/dev.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"segserve needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

.venv/%.installed: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --no-deps --requirement $<
	$(BIN)/pip install --no-deps --quiet --editable .
	@touch $@
