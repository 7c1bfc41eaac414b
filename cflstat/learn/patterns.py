"""Detectors for recurring patterns among many correlated covariates, such as bars in images.

They are found without the outcome. A network given only pixels settles for total brightness;
given these, it can tell which pattern is present.
"""

import numpy as np

# Narrower tables need no help. Wider ones make the eigendecomposition slow.
_FEWEST_COLUMNS = 16
_MOST_COLUMNS = 2_000
# With fewer rows than this for each column, the covariance matrix is mostly noise.
_FEWEST_ROWS_A_COLUMN = 5
# A component must exceed the largest eigenvalue of pure noise by this factor.
_NOISE_MARGIN = 1.3
# One or two components are common factors, which the network finds unaided.
_FEWEST_COMPONENTS = 3
# Each pattern is one more input to every model.
_MOST_PATTERNS = 64
# More starts find rarer patterns, and more iterations refine them; both cost time.
_STARTS = 200
_ITERATIONS = 12
# Starts come from this share of the rows, the farthest out: rows near the centre show no pattern.
_STARTING_SHARE = 0.75
# A pattern that is present in a minority of rows has a skewed projection; noise has not.
_LEAST_SKEWNESS = 1
# Directions with a cosine of this or more count as one pattern.
_DUPLICATE_COSINE = 0.8
# A detector is zero up to this many SDs, which covers most rows that lack its pattern. Saved fits
# depend on it.
_DETECTION_THRESHOLD = 1


def find_patterns(standardised: np.ndarray) -> np.ndarray:
    """Columns by patterns: directions, of unit variance, along which a few rows stand far out.

    The rows are whitened within the principal components whose variance clearly exceeds the edge
    of the Marchenko-Pastur (1967) law, mean(variance) * (1 + sqrt(p / n))^2. Projection pursuit
    (Friedman and Tukey 1974) then climbs the index sum_i max(w'z_i - 1, 0)^3 over unit vectors w,
    from many starts. Unlike ICA, this can find more patterns than there are dimensions. The
    index, the starts and the thresholds are our own.
    """
    rows, width = standardised.shape
    no_patterns = np.zeros((width, 0))
    if not _FEWEST_COLUMNS <= width <= min(_MOST_COLUMNS, rows / _FEWEST_ROWS_A_COLUMN):
        return no_patterns
    variances, axes = np.linalg.eigh(standardised.T @ standardised / rows)
    noise_ceiling = _NOISE_MARGIN * np.mean(variances) * (1 + np.sqrt(width / rows)) ** 2
    strong = np.flatnonzero(variances > noise_ceiling)[-_MOST_PATTERNS:]
    if len(strong) < _FEWEST_COMPONENTS:
        return no_patterns
    whitener = axes[:, strong] / np.sqrt(variances[strong])
    whitened = standardised @ whitener

    farthest_first = np.argsort(-(whitened**2).sum(axis=1), kind="stable")
    starts = farthest_first[np.linspace(0, _STARTING_SHARE * rows, _STARTS).astype(int)]
    directions = whitened[starts].T
    for _ in range(_ITERATIONS):
        directions = whitened.T @ detect(whitened, _normalised(directions)) ** 2
    directions = _normalised(directions)

    skewness = ((whitened @ directions) ** 3).mean(axis=0)
    kept: list[int] = []
    for at in np.argsort(-skewness, kind="stable"):
        is_new = (directions[:, at] @ directions[:, kept] < _DUPLICATE_COSINE).all()
        if skewness[at] > _LEAST_SKEWNESS and is_new:
            kept.append(at)
    return whitener @ directions[:, kept[:_MOST_PATTERNS]]


def detect(standardised: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Rows by patterns: how far each projection exceeds the threshold."""
    return np.maximum(standardised @ patterns - _DETECTION_THRESHOLD, 0)


def _normalised(directions: np.ndarray) -> np.ndarray:
    return directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-12)
