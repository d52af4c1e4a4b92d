PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Compiling all of Ansible's collections takes minutes, so modules are compiled when first used.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test test-unit test-slow test-promises test-e2e test-engines test-floors soak lint lint-workflows docs bench pins

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	@touch $@

demo: $(VENV)/.with-sandbox ## Run the example operators on a private control plane
	@exec $(BIN)/operator up local --sandbox --samples

COVERAGE_ENV := PYTHONPATH='$(CURDIR)/tests/subprocess_coverage' COVERAGE_FILE='$(CURDIR)/.coverage'
test: $(VENV)/.with-dev ## Run the unit and integration tests; COVERAGE=1 also reports their coverage
	$(if $(COVERAGE),$(COVERAGE_ENV) )$(BIN)/pytest -n 3 --dist loadfile$(if $(COVERAGE), --cov=operator/watchkeeper)

test-unit: $(VENV)/.with-dev ## Run the unit tests, which need no control plane and no network
	$(BIN)/pytest -n 2 tests/unit

test-slow: $(VENV)/.with-dev ## Run the tests that take long, and those of each example
	$(BIN)/pytest -n 3 -m slow tests $(wildcard examples/*/tests)

test-promises: $(VENV)/.with-dev ## Check that nothing a release offered or stored is broken; needs the git history
	$(BIN)/pytest tests/promises -n 2 --dist loadfile

test-e2e: $(VENV)/.with-dev ## Build the images and run an operator in a real pod
	$(BIN)/pytest tests/e2e --verbose --timeout=900

test-engines: $(VENV)/.with-dev ## Run the Ansible engine's tests on the other supported releases of ansible-core
	$(BIN)/python tests/engine/versions.py $(ARGS)

test-floors: $(VENV)/.with-dev ## Run some of the tests with the lowest versions that pyproject.toml allows
	$(BIN)/python tests/floors.py $(ARGS)

soak: $(VENV)/.with-dev ## Use the operator under seeded faults; ARGS='--help' lists the options
	PYTHONPATH=tests $(BIN)/python -m soak $(ARGS)

lint: $(VENV)/.with-dev ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for example in $(dir $(wildcard examples/*/controllers)); do \
	  MYPYPATH=$$example $(BIN)/mypy $${example}controllers || exit; done
	$(BIN)/lint-imports

$(VENV)/actionlint/bin/actionlint: | $(VENV)/.with-dev
	$(BIN)/python -m watchkeeper.support.programs.fetch 'actionlint 1.7.*' $(abspath $(VENV))/actionlint

lint-workflows: $(VENV)/actionlint/bin/actionlint ## Check the GitHub workflows with actionlint, from conda-forge
	$< .github/workflows/*.yml

docs: $(VENV)/.with-dev ## Build the manual into site/, and fail on a broken link or anchor
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.with-bench ## Measure beside a baseline; ARGS='--help' lists the options
	$(BIN)/python -m benchmarks $(ARGS)

# Resolved for the oldest Python that an image may have, the pins suit the later ones too.
pins: $(VENV)/.with-dev ## Pin the base image's packages to their latest versions
	printf '%s\n' hatchling pip py-rattler | $(BIN)/uv pip compile pyproject.toml - --quiet --upgrade \
		--python-version 3.11 --python-platform linux --no-emit-package uv --no-annotate \
		--custom-compile-command 'make pins' --output-file build/pypi-pins.txt
	$(BIN)/python build/programs.py pin
