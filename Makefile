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
SLOW = $(addprefix tests/lanes/,hardware_plugins.py guarded.py planted.py reproductions.py undone.py \
	planted_in_families.py cache_forks.py test_cache_stand_ins.py test_connectors.py \
	test_stand_ins.py test_wrong_fixes.py test_recordings.py test_sglang_forks.py \
	test_sglang_faults.py test_drifting_forks.py test_mock.py test_guides.py test_ci_examples.py \
	test_doubles_real.py test_calls_engines.py)

lanes:
	$(BIN)pytest tests/lanes $(addprefix --ignore=,$(SLOW)) --durations=10 $(ARGS)

plugins:
	$(BIN)pytest $(SLOW) --durations=5 $(ARGS)
