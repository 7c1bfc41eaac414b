"""Detectors for recurring patterns among many correlated covariates, such as bars in images.

They are found without the outcome. A network given only pixels settles for total brightness;
given these, it can tell which pattern is present.
"""

import numpy as np

_FEWEST_COLUMNS = 16
_MOST_COLUMNS = 2_000
_MOST_PATTERNS = 64
_STARTS = 200


def find_patterns(standardised: np.ndarray) -> np.ndarray:
    """Columns by patterns: directions, of unit variance, along which a few rows stand far out."""
    rows, width = standardised.shape
    none = np.zeros((width, 0))
    if not _FEWEST_COLUMNS <= width <= min(_MOST_COLUMNS, rows / 5):
        return none
    variances, axes = np.linalg.eigh(standardised.T @ standardised / rows)
    noise_ceiling = 1.3 * np.mean(variances) * (1 + np.sqrt(width / rows)) ** 2
    strong = np.flatnonzero(variances > noise_ceiling)[-_MOST_PATTERNS:]
    if len(strong) < 3:
        return none
    whitener = axes[:, strong] / np.sqrt(variances[strong])
    scores = standardised @ whitener
    # Projection pursuit from many starts: unlike ICA it can find more patterns than dimensions.
    far_first = np.argsort(-(scores**2).sum(axis=1), kind="stable")
    directions = scores[far_first[np.linspace(0, 0.75 * rows, _STARTS).astype(int)]].T
    for _ in range(12):
        directions = scores.T @ detect(scores, _unit(directions)) ** 2
    directions = _unit(directions)
    skewness = ((scores @ directions) ** 3).mean(axis=0)
    kept: list[int] = []
    for at in np.argsort(-skewness, kind="stable"):
        if skewness[at] > 1 and (directions[:, at] @ directions[:, kept] < 0.8).all():
            kept.append(at)
    return whitener @ directions[:, kept[:_MOST_PATTERNS]]


def detect(standardised: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    return np.maximum(standardised @ patterns - 1, 0)


def _unit(directions: np.ndarray) -> np.ndarray:
    return directions / np.maximum(np.linalg.norm(directions, axis=0), 1e-12)
