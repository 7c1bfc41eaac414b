PYTHON ?= python3
VENV ?= $(CURDIR)/.venv
RENV ?= $(CURDIR)/.renv
# Where pip can find torch's CPU build, as `--index-url URL`, if it does not already prefer one.
TORCH_SOURCE ?=

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile -c constraints.txt
R_PACKAGES := r-base r-matchit=4.7.2 r-reticulate r-generics r-rlang r-testthat r-haven \
	r-tibble r-bit64 r-data.table r-ggplot2 r-modelsummary r-broom r-knitr r-rmarkdown pandoc r-lintr r-roxygen2 \
	r-optmatch r-matching r-rgenoud
WITH_R := PATH="$(RENV)/bin:$$PATH" RETICULATE_PYTHON="$(BIN)/python" R_LIBS="$(CURDIR)/build/rlib"
# rpy2 needs conda's C++ library loaded before pandas loads the system's.
WITH_RPY2 = $(WITH_R) RPY2_CFFI_MODE=ABI LD_PRELOAD="$(wildcard $(RENV)/lib/libstdc++.so.6)"

PEERS := $(CURDIR)/build/peers
WITH_PEERS := RSCRIPT=$(PEERS)/r/bin/Rscript CFL_PYTHON=$(PEERS)/cfl/bin/python \
	PEER_PYTHON=$(PEERS)/python/bin/python ACIC=$(PEERS)/acic/causallib/datasets/data/acic_challenge_2016
BENCH ?= reading large_factors speed matching_speed scale features recovery power confounding validity turnout ablation add_ons \
	other_intervals other_designs matching_validity large_validity coarsening discovery refutation
PAPER := paper_nsw paper_newspapers paper_redlining
DATA := $(abspath $(CFLSTAT_DATA))

.PHONY: demo test test-python test-r lint lint-r man vignettes bench r installed-r

demo: $(VENV)/.installed
	@mkdir -p build && cd build && $(abspath $(BIN))/python ../vignettes/nsw.py
	@echo "The report is in build/nsw.html."

test: r
	@$(MAKE) --no-print-directory --jobs=2 --output-sync test-r test-python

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
	$(BIN)/lint-imports

lint-r: installed-r
	$(WITH_R) LINTR_ERROR_ON_LINT=true Rscript -e 'library(cflstat); library(testthat)' \
		-e 'found <- lapply(c("R", "benchmarks", "cflstat", "tests", "vignettes"), lintr::lint_dir)' \
		-e 'invisible(lapply(found, print))'

man: r
	$(WITH_R) Rscript -e 'roxygen2::roxygenise(load_code = "source")'

# Those on real data run where CFLSTAT_DATA names their folder. All write to build/vignettes.
vignettes: installed-r
	mkdir -p build/vignettes
	cd build/vignettes && for name in coarsening graphs $(if $(CFLSTAT_DATA),$(PAPER)); do \
		$(BIN)/python ../../vignettes/$$name.py $(DATA) >$$name.txt || exit; done
	$(if $(CFLSTAT_DATA),cd build/vignettes && $(WITH_R) Rscript ../../vignettes/star.R $(DATA) >star.txt)
	$(WITH_R) Rscript -e 'for (file in Sys.glob("vignettes/*.Rmd"))' \
		-e 'rmarkdown::render(file, output_dir = "build/vignettes", quiet = TRUE)'

bench: installed-r $(PEERS)/.installed
	for name in $(BENCH); do $(WITH_PEERS) $(BIN)/python benchmarks/$$name.py || exit; done
	$(WITH_R) Rscript benchmarks/bridge_speed.R
	$(WITH_RPY2) $(BIN)/python benchmarks/expressions.py

$(PEERS)/.installed: benchmarks/peers/install
	PYTHON=$(PYTHON) TORCH_SOURCE="$(TORCH_SOURCE)" bash $< $(PEERS)
	touch $@

installed-r: r
	mkdir -p build/rlib && $(WITH_R) R CMD INSTALL --no-docs -l build/rlib .

r: $(if $(shell command -v micromamba),$(RENV)/.installed)

$(VENV)/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(VENV)
	$(PIP) $(TORCH_SOURCE) torch
	$(PIP) -e '.[dev]'
	touch $@

$(RENV)/.created: Makefile
	micromamba create --quiet --yes --prefix $(RENV) --channel conda-forge $(R_PACKAGES)
	touch $@

$(RENV)/.installed: $(VENV)/.installed $(RENV)/.created
	$(WITH_R) RPY2_CFFI_MODE=ABI $(PIP) rpy2
	touch $@
