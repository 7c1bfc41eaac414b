PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A source of torch's CPU build, such as `--index-url URL`, where pip does not already prefer one.
TORCH_SOURCE ?=

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	@$(BIN)/python vignettes/nsw.py

test: $(VENV)/.installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.installed
	for script in recovery validity further_validity power confounding speed; do \
		$(BIN)/python benchmarks/$$script.py || exit; \
	done

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt $(TORCH_SOURCE) torch
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
