# `make help` lists the targets.

CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
MUSTER := $(TARGET)/release/muster
WEB_SOURCES := $(shell find web \( -name node_modules -o -name dist -o -name test-results -o -name playwright-report \) -prune -o -type f -print)
REPO ?= .
SKILLS_DIRS ?= $(HOME)/.claude/skills $(HOME)/.agents/skills

# The goal reaches the shell as a variable, so that its quotes and dollar signs stay text.
override GOAL := $(value GOAL)
export GOAL

.PHONY: fuzz bench help run build test lint test-rust test-web test-model schemas chaos dist dogfood agent-skills setup-build setup-test
.DELETE_ON_ERROR:
.NOTPARALLEL:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: build ## Start Muster, with an example goal the first time; or run GOAL="..." in REPO=DIR
	@if [ -n "$$GOAL" ]; then exec "$(MUSTER)" run --repo "$(REPO:~/%=$(HOME)/%)" -- "$$GOAL"; else exec "$(MUSTER)" up --example; fi

build: setup-build web/dist/index.html ## Build target/release/muster, with the dashboard in it
	$(CARGO) build --locked --release --package muster

test: lint test-rust test-web ## Install what is needed, then run every check and test

lint: setup-test web/dist/index.html ## rustfmt, Clippy, Biome and tsc
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- --deny warnings
	npm --prefix web run check

test-rust: setup-test node_modules/.bin/uv web/dist/index.html ## The Rust tests
	$(CARGO) test --locked --workspace --no-fail-fast

test-web: setup-test node_modules/.package-lock.json web/dist/index.html ## The dashboard's unit and browser tests
	$(CARGO) build --locked --workspace --bins --examples
	MUSTER_BIN="$(TARGET)/debug/muster" npm --prefix web test

test-model: ## The built-in agent against a real llama.cpp server (not part of `make test`)
	scripts/test-model

fuzz: setup-build ## Give the parsers far more damaged input than `make test` does; ROUNDS=N sets how much
	FUZZ_ROUNDS=$(or $(ROUNDS),300000) $(CARGO) test --locked --workspace -- damaged no_header never_survives scopes_that

bench: build ## Measure the release binary; MEASURES="dispatch idle" picks some
	python3 scripts/bench "$(MUSTER)" $(MEASURES)

schemas: setup-build ## Write the JSON Schemas in schemas/ afresh
	for name in plan config project; do $(CARGO) run --locked --quiet --package muster -- schema $$name >schemas/$$name.json || exit; done

chaos: setup-test web/dist/index.html ## 200 random kills and cuts under load, on each store; takes CHAOS_SEED and CHAOS_FAULTS
	for store in sqlite postgres; do CHAOS_STORE=$$store CHAOS_FAULTS=$(or $(CHAOS_FAULTS),200) \
		$(CARGO) test --locked --workspace --test e2e worker::chaos -- --nocapture || exit; done

dist: build ## Pack the binary, its completions and the manual into dist/
	scripts/dist "$(MUSTER)"

dogfood: setup-build ## Build REF (default HEAD) and verify it in an instance of its own
	scripts/dogfood "$(or $(REF),HEAD)"

agent-skills: ## Install the skills in skills/ for Claude Code and Codex, or into SKILLS_DIRS
	@for dir in $(SKILLS_DIRS); do mkdir -p "$$dir" && cp -R skills/. "$$dir" && echo "Installed in $$dir:" $$(ls skills) || exit; done

setup-build:
	@scripts/setup build

setup-test:
	@scripts/setup test

# OpenCode's installer runs it, and it would make folders in the home, which Muster's sandbox refuses.
node_modules/.package-lock.json: package-lock.json
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		XDG_CONFIG_HOME=$$scratch XDG_DATA_HOME=$$scratch XDG_STATE_HOME=$$scratch npm ci --no-audit --no-fund

# uv comes from PyPI, and sits beside the other programs that tests run.
node_modules/.bin/uv: node_modules/.package-lock.json
	python3 -m pip install --quiet --upgrade --no-deps --target node_modules/.uv uv==0.14.0
	cp node_modules/.uv/bin/uv $@

web/node_modules/.package-lock.json: web/package-lock.json
	npm --prefix web ci --no-audit --no-fund

web/dist/index.html: web/node_modules/.package-lock.json $(WEB_SOURCES)
	npm --prefix web run build
