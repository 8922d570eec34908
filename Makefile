PYTHON ?= python3
BIN := .venv/bin

ARCHIVE ?= dist/harvester.tar.gz

.PHONY: demo test lint format archive

demo: .venv/.product
	$(BIN)/harvester demo

test: .venv/.tools .venv/fakesnow/.ready .venv/dbt/.ready
	$(BIN)/pytest

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# What Spark's executors need. Build it with their Python and on their platform. EXTRAS=snowflake adds a driver.
archive: | $(BIN)/pip
	mkdir -p '$(dir $(ARCHIVE))'
	packages=$$(mktemp -d) && trap 'rm -rf "$$packages"' EXIT && \
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt --target "$$packages" '.$(if $(EXTRAS),[$(EXTRAS)])' && \
	chmod a+rx "$$packages" && tar -C "$$packages" -czf '$(ARCHIVE)' .

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/.tools: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@ .venv/.product

# The Snowflake stand-in pins other versions of sqlglot and of the connector, so it has an environment of its own.
.venv/fakesnow/.ready: | $(BIN)/pip
	$(PYTHON) -m venv .venv/fakesnow
	.venv/fakesnow/bin/pip install --quiet --disable-pip-version-check 'fakesnow[server]==0.12.1' 'snowflake-connector-python==4.8.1'
	touch $@

.venv/dbt/.ready: | $(BIN)/pip
	$(PYTHON) -m venv .venv/dbt
	.venv/dbt/bin/pip install --quiet --disable-pip-version-check 'dbt-core==1.11.16' 'dbt-postgres==1.11.0'
	touch $@
