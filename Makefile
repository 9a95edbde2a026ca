PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# uv provides the interpreter that .python-version names. It is installed into .uv if it is not on the path.
UV ?= $(or $(shell command -v uv),.uv/bin/uv)
# axe-core checks the page's accessibility in the browser tests, which skip that check without npm.
AXE := $(if $(shell command -v npm),build/node_modules/axe-core/axe.min.js)

.PHONY: demo test test-long

demo: $(VENV)/.product
	$(BIN)/crossvein demo

test: $(VENV)/.development $(AXE)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2

test-long: $(VENV)/.development
	$(BIN)/pytest -m long -s --timeout 3600

build/node_modules/axe-core/axe.min.js:
	npm install --silent --no-save --no-package-lock --ignore-scripts --prefix build axe-core

.uv/bin/uv:
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet uv

$(VENV)/.interpreter: .python-version | $(UV)
	$(UV) venv --quiet --clear $(VENV)
	touch $@

$(VENV)/.product: pyproject.toml $(VENV)/.interpreter | $(UV)
	$(UV) pip install --quiet --python $(VENV) --upgrade --compile-bytecode --editable .
	touch $@

$(VENV)/.development: pyproject.toml $(VENV)/.interpreter | $(UV)
	$(UV) pip install --quiet --python $(VENV) --upgrade --editable . -r pyproject.toml --all-extras --group dev
	touch $@
