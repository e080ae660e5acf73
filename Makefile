# Each target sets up what it needs in .venv, on top of the packages that PYTHON already has.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: fuzz test lint

fuzz: .venv/installed
	$(BIN)/pytest fuzz/ -n auto $(ARGS)

test: .venv/installed-cluster
	$(BIN)/pytest tests/ -n auto $(ARGS)

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	find src -name '*.cpp' -o -name '*.h' -o -name '*.cuh' | xargs $(BIN)/clang-format --dry-run --Werror

.venv/installed: pyproject.toml
	$(PYTHON) scripts/setup_venv.py
	touch $@

# With no network, the tests that need Dask are skipped.
.venv/installed-cluster: .venv/installed
	-$(PYTHON) scripts/setup_venv.py cluster && touch $@

.venv/installed-lint: .venv/installed
	$(PYTHON) scripts/setup_venv.py lint
	touch $@
