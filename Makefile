# The project's tasks; CONTRIBUTING.md describes them. ARGS goes to pytest: make test ARGS='-k gate'
BIN ?= .venv/bin/

.PHONY: check install lint test lanes plugins

check: lint test

install:
	python3 -m venv .venv
	.venv/bin/pip install -q -e '.[test,lint,lanes]'

lint:
	$(BIN)ruff check .
	$(BIN)ruff format --check .
	$(BIN)mypy
	$(BIN)lint-imports

test:
	$(BIN)pytest -n 2 $(ARGS)

# These need the real engines that .ci/run and .ci/plugins install.
lanes:
	$(BIN)pytest tests/lanes --durations=10 $(ARGS)

plugins:
	$(BIN)pytest tests/lanes/hardware_plugins.py tests/lanes/guarded.py tests/lanes/reproductions.py \
		--durations=5 $(ARGS)
