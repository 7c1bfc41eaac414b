PYTHON ?= python3
VENV ?= $(CURDIR)/.venv
RENV ?= $(CURDIR)/.renv
# Where pip can find torch's CPU build, as `--index-url URL`, if it does not already prefer one.
TORCH_SOURCE ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet -c constraints.txt
R_PACKAGES := r-base r-matchit=4.7.2 r-reticulate r-generics r-testthat r-haven r-tibble \
	r-data.table r-ggplot2 r-modelsummary r-broom r-knitr r-rmarkdown pandoc r-lintr r-roxygen2 \
	r-optmatch r-matching r-rgenoud
WITH_R := PATH="$(RENV)/bin:$$PATH" RETICULATE_PYTHON="$(BIN)/python" R_LIBS="$(CURDIR)/build/rlib"
# rpy2 needs conda's C++ library loaded before pandas loads the system's.
WITH_RPY2 = $(WITH_R) RPY2_CFFI_MODE=ABI LD_PRELOAD="$(wildcard $(RENV)/lib/libstdc++.so.6)"

.PHONY: demo test test-python test-r lint lint-r man bench r

demo: $(VENV)/.installed
	@$(BIN)/python vignettes/nsw.py

test: r
	@$(MAKE) --no-print-directory test-r test-python

test-python: $(VENV)/.installed
	$(WITH_RPY2) $(BIN)/python -m pytest -n 2 --dist loadfile

test-r: $(VENV)/.installed
ifeq ($(wildcard $(RENV)/.installed),)
	@echo "SKIPPED: R CMD check and the tests that use R. They need micromamba, to install R."
	@test -z "$$CI"
else
	$(WITH_R) bash .ci/check-r
endif

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lint-r: r
	mkdir -p build/rlib && $(WITH_R) R CMD INSTALL --no-docs -l build/rlib .
	$(WITH_R) LINTR_ERROR_ON_LINT=true Rscript -e 'library(cflstat); library(testthat)' \
		-e 'found <- lapply(c("R", "benchmarks", "cflstat", "tests", "vignettes"), lintr::lint_dir)' \
		-e 'invisible(lapply(found, print))'

man: r
	$(WITH_R) Rscript -e 'roxygen2::roxygenise(load_code = "source")'

bench: $(VENV)/.installed
	for script in recovery validity further_validity power confounding speed \
		matching_validity matching_speed; do $(BIN)/python benchmarks/$$script.py || exit; done

r: $(if $(shell command -v micromamba),$(RENV)/.installed)

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) $(TORCH_SOURCE) torch
	$(PIP) -e '.[dev]'
	touch $@

$(RENV)/.installed: $(VENV)/.installed Makefile
	micromamba create --quiet --yes --prefix $(RENV) --channel conda-forge $(R_PACKAGES)
	$(WITH_R) RPY2_CFFI_MODE=ABI $(PIP) rpy2
	touch $@
