PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
LOCK := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-annotate --custom-compile-command 'make lock'
COMPILE := --compile-bytecode
LITELLM := tests/client/integrations/litellm
FRAMEWORKS := tests/client/integrations/frameworks
OLDEST_SDKS := tests/client/sdks/oldest
TYPESCRIPT := client/typescript
# npm writes this file at the end of an install.
NODE_MODULES := $(TYPESCRIPT)/node_modules/.package-lock.json
HAS_NODE := $(shell node -e 'process.exit(parseInt(process.versions.node) < 20 ? 1 : 0)' 2>/dev/null && command -v npm)

# Without bytecode, each of the hundreds of processes that the tests start would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run demo test test-litellm test-frameworks test-oldest-sdks test-coding-agents test-scaled-out
.PHONY: lint lint-python lint-typescript snapshot bench lock

run: .venv/installed
	@exec $(BIN)/holacache serve $(ARGS)

demo: .venv/installed
	@$(BIN)/holacache demo
	@exec $(BIN)/holacache serve $(ARGS)

test: .venv/installed-dev $(if $(HAS_NODE),$(NODE_MODULES))
	$(BIN)/pytest -n auto $(ARGS)

test-litellm: .venv/installed-dev .venv/installed-litellm
	HOLACACHE_LITELLM=$(CURDIR)/.venv/litellm $(BIN)/pytest tests/client/integrations/test_litellm.py $(ARGS)

test-frameworks: .venv/installed-frameworks
	HOLACACHE_FRAMEWORKS=1 .venv/frameworks/bin/pytest -c tests/client/without-server.ini $(FRAMEWORKS) $(ARGS)

test-oldest-sdks: .venv/installed-oldest-sdks
	.venv/oldest-sdks/bin/pytest -c tests/client/without-server.ini tests/client/sdks -m oldest_sdks $(ARGS)

# On partitioned tables, through PgBouncer. It needs HOLACACHE_DATABASE_URL.
test-scaled-out: .venv/installed-dev
	HOLACACHE_TEST_SCALED_OUT=1 $(BIN)/pytest -n auto -m database $(ARGS) \
		$(addprefix tests/diagnostics/,ingest pipeline reports retention storage) tests/holacache/test_faults.py

# The real Claude Code and Codex. It needs Node, and is not part of CI.
test-coding-agents: .venv/installed-dev .venv/installed-coding-agents
	HOLACACHE_CODING_AGENTS=$(CURDIR)/.venv/coding-agents $(BIN)/pytest tests/coding_agents $(ARGS)

lint: lint-python $(if $(HAS_NODE),lint-typescript)

lint-typescript: $(NODE_MODULES)
	npm run --silent --prefix $(TYPESCRIPT) lint

# These load Django's settings, which would otherwise create the real home.
lint-python: export HOLACACHE_HOME = $(CURDIR)/.venv/lint-home
lint-python: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/djlint --lint templates
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python manage.py makemigrations --check --dry-run

# Records what was added to the routes, commands and client, and refuses a removal.
snapshot: export HOLACACHE_HOME = $(CURDIR)/.venv/lint-home
snapshot: .venv/installed-dev
	$(BIN)/python -m tests.promises.surface

# On SQLite and, where HOLACACHE_DATABASE_URL is set, on PostgreSQL too. A miss fails it, but stops no other benchmark.
BENCHMARKS = ingest poll isolation people otlp scale
bench: .venv/installed-dev $(if $(HAS_NODE),$(NODE_MODULES))
	@status=0; run() { $(BIN)/python -m benchmarks.$$1 || status=1; }; \
	for name in $(if $(HOLACACHE_DATABASE_URL),$(BENCHMARKS)); do run $$name; done; \
	unset HOLACACHE_DATABASE_URL HOLACACHE_REDIS_URL; \
	for name in $(BENCHMARKS) client shared_state imports $(if $(HOLACACHE_TEST_DATA),advice); do run $$name; done; \
	$(if $(HAS_NODE),(cd $(TYPESCRIPT) && node --import tsx benchmarks/overhead.ts) || status=1;) \
	exit $$status

lock: .venv/installed-dev
	$(LOCK) --output-file requirements.lock --extra dev pyproject.toml $(ARGS)
	$(LOCK) --output-file $(LITELLM).lock $(LITELLM).in client/pyproject.toml $(ARGS)
	$(LOCK) --output-file $(FRAMEWORKS)/requirements.lock $(FRAMEWORKS)/requirements.in client/pyproject.toml $(ARGS)
	$(LOCK) --output-file $(OLDEST_SDKS).lock $(OLDEST_SDKS).in client/pyproject.toml $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("holacache needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

# uv fetches and unpacks side by side, which saves minutes over pip.
.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/pip
	$(INSTALL) uv
	$(BIN)/uv pip install --quiet $(COMPILE) --python .venv --constraint requirements.lock --editable '.[dev]'
	@touch .venv/installed $@

# These three need other versions of the SDKs, so each gets an environment of its own, with the client and no server.
.venv/installed-litellm: $(LITELLM).lock
.venv/installed-frameworks: $(FRAMEWORKS)/requirements.lock
.venv/installed-oldest-sdks: $(OLDEST_SDKS).lock
.venv/installed-litellm .venv/installed-frameworks .venv/installed-oldest-sdks: .venv/installed-%: | .venv/installed-dev
	$(BIN)/uv venv --quiet --allow-existing --python .venv .venv/$*
	$(BIN)/uv pip install --quiet --python .venv/$* --requirement $< --editable client
	@touch $@

$(NODE_MODULES): $(TYPESCRIPT)/package-lock.json
	npm ci --silent --ignore-scripts --no-audit --no-fund --prefix $(TYPESCRIPT)
	@touch $@

.venv/installed-coding-agents: tests/coding_agents/package.json | .venv/installed-dev
	mkdir -p .venv/coding-agents && cp $< .venv/coding-agents
	npm install --silent --ignore-scripts --prefix .venv/coding-agents
	@touch $@
