PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint site docs pictures requirements

demo: .venv/.product
	$(BIN)/periop demo

# Where Python may not write bytecode, each command that a test starts would compile the package again.
test: lint site
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A broken link or anchor, or a page that is not in the menu, is an error.
site: .venv/.tools
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --doctree-dir build/doctrees docs build/site

pictures: .venv/.tools
	$(BIN)/python docs/scripts/pictures.py

docs: .venv/.product
	$(BIN)/python docs/scripts/command_line.py
	$(BIN)/python docs/scripts/model_pages.py
	$(BIN)/python docs/scripts/python_reference.py

# Pins the newest versions that pyproject.toml allows. Needs uv.
requirements:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --upgrade \
		--all-extras --group dev pyproject.toml --output-file requirements-dev.txt

.venv/.product: pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "periop needs Python 3.11 or newer: try make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/.tools: .venv/.product
	$(BIN)/python -m pip install --quiet --requirement requirements-dev.txt
	touch $@
