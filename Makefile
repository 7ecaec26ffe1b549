PYTHON ?= python3
BIN := .venv/bin
SERVERS := $(HOME)/.cache/stereostore/servers
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: install demo test test-slow servers lint bench lock

install: .venv/all

demo: .venv/base
	$(BIN)/stereostore demo

test: .venv/all
	$(BIN)/pytest -q -m "not slow"

test-slow: .venv/all
	$(BIN)/pytest -q -m slow --durations=10

# For the slow tests: an S3 server and Valkey from conda-forge, and the jars with which Spark reads S3.
servers: .venv/all
	test -x $(SERVERS)/bin/weed -a -x $(SERVERS)/bin/valkey-server || \
		micromamba create --quiet --yes --prefix $(SERVERS) --channel conda-forge seaweedfs=4.18 valkey-server=9.1
	$(BIN)/python -c 'from stereostore.spark import local; local.jars(local.S3, "spark.driver.extraClassPath")'

lint: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/all
	$(BIN)/python benchmarks/reader.py
	$(BIN)/python benchmarks/mllib.py
	$(BIN)/python benchmarks/nights.py

# jobs/requirements.txt is what the Databricks jobs install: the same versions, with only the extras in JOB_EXTRAS.
lock: .venv/base
	$(PIP) --constraint requirements.lock uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.lock
	$(BIN)/uv pip compile pyproject.toml --quiet $(addprefix --extra ,$(JOB_EXTRAS)) --constraint requirements.lock \
		--python-version 3.12 --python-platform linux --no-header --no-annotate --output-file jobs/requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "stereostore needs Python 3.11 or later.")'
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --constraint requirements.lock --editable '.[spark]'
	touch $@

.venv/all: pyproject.toml requirements.lock | $(BIN)/python
	$(PIP) --requirement requirements.lock --editable .
	touch $@ .venv/base
