PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test lowest gpu lint

demo: .venv/installed
	$(BIN)/python -m nlc.demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadgroup

lowest: .venv/installed
	.ci/lowest

# It downloads CIFAR-10 and its human labels. Options of the benchmark go into OPTIONS.
gpu: .venv/installed
	$(BIN)/pytest -q -n 8 -m gpu
	$(BIN)/python benchmarks/gpu.py $(OPTIONS)

lint: docs .venv/installed .venv/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	.venv/node_modules/.bin/biome ci --error-on-warnings

docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The review page's linter, and the accessibility check of its tests.
.venv/node_modules: Makefile | .venv/installed
	npm install --silent --prefix .venv --no-save --no-package-lock @biomejs/biome@2.6.12 axe-core@4.14.1
	touch $@
