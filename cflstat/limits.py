"""Sizes past which input is refused. docs/input.md lists them for users."""

MAX_ARMS = 12
MAX_BINS = 100
MAX_COVARIATES = 5_000
MAX_DRAWS = 1_000_000
MAX_K = 50
MAX_LEVELS = 5_000
MAX_OUTCOME_LEVELS = 100
MAX_OUTCOMES = 1_000
MAX_SEED = 2**32 - 1
