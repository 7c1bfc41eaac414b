"""Sizes past which input is refused. docs/input.md lists them for users."""

from cflstat._base.errors import CflstatError

MAX_ARMS = 12
MAX_BINS = 100
MAX_COEFFICIENTS = 500
MAX_CONTROLS = 1_000
MAX_COVARIATES = 5_000
MAX_DRAWS = 1_000_000
MAX_DUMMY_CELLS = 50_000_000
MAX_GROUPS = 100
MAX_K = 50
MAX_LEVELS = 5_000
MAX_MICROSTATES = 100_000
MAX_OUTCOME_LEVELS = 100
MAX_OUTCOMES = 1_000
MAX_QUANTILES = 99
MAX_RATIO = 1_000
MAX_REFITS = 10_000
MAX_ROWS = 100_000_000
MAX_SEED = 2**32 - 1
MAX_SUBCLASSES = 10_000
# With fewer, no draw lies beyond a 95% interval.
MIN_DRAWS = 20

# Graphs. A set of nodes must fit in the bits of one integer.
MAX_LANGEVIN_NODES = 20
MAX_NODE_LEVELS = 60
MAX_NODES = 62
MAX_OBSERVED_NODES = 30
MAX_UNIQUE_INFORMATION_CELLS = 50_000

# Matching. Comparisons and cells count treated rows times controls.
MAX_MAHALANOBIS_COLUMNS = 500
MAX_MAHALANOBIS_COMPARISONS = 20_000_000_000
MAX_OPTIMAL_MAHALANOBIS_CELLS = 50_000_000
MAX_OPTIMAL_SCORE_CELLS = 4_000_000_000
MAX_PAIRS = 200_000_000


def check_dummies(rows: int, columns: int) -> None:
    """Refuse a dense matrix of dummies that would be too large for memory."""
    if rows * columns > MAX_DUMMY_CELLS:
        raise CflstatError(
            f"This needs {columns:,} dummies written out for {rows:,} rows, and the limit is"
            f" {MAX_DUMMY_CELLS:,} cells. Merge levels or groups, or use fewer rows."
        )
