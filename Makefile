# Each target sets up what it needs in .venv. ARGS go to the command: make run ARGS="--model Qwen/Qwen3-VL-2B-Instruct"
PYTHON ?= python3
EXTRAS ?= dev
WORKERS ?= 2
BIN := .venv/bin
# Only lint and fix need Node.
BIOME := npx --yes @biomejs/biome@2.6.11
QUICK := $(addprefix tests/,test_chat.py test_doctor_check.py test_prompts.py test_remote.py test_reply.py turns)
QUICK += $(addprefix tests/models/,test_failures.py test_loading.py test_ovis.py test_speed_paths.py)

.PHONY: run test quick lint fix bench

run: .venv/ready-run
	$(BIN)/peekchat serve $(ARGS)

test: .venv/ready-$(EXTRAS)
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(ARGS)

quick: .venv/ready-$(EXTRAS)
	$(BIN)/pytest --numprocesses $(WORKERS) -m "not real" $(QUICK) $(ARGS)

lint: .venv/ready-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME) check --error-on-warnings

fix: .venv/ready-$(EXTRAS)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .
	$(BIOME) check --write
	$(BIN)/python -m docs.options
	$(BIN)/python -m ui.language.sources

bench: .venv/ready-$(EXTRAS)
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "peekchat needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/ready-%: pyproject.toml requirements.txt | $(BIN)/pip
	$(BIN)/pip install --editable ".$(if $(filter run,$*),,[$*])"
	touch $@
