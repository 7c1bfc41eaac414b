"""The propensity score: a logit, any classifier, or the user's own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cflstat.data.frame import ModelFrame
from cflstat.data.sample import Sample
from cflstat.errors import CflstatError
from cflstat.runtime import child_seed
from cflstat.splits import SCORE_FOLDS, deal_covering, scatter

LOGIT = "logistic regression"
_CHUNK_CELLS = 200_000
_PILOT_ROWS = 30_000
_MOST_STEPS = 60
# In-sample log loss this far below the held-out loss, in nats a row, marks memorised labels.
_OVERFITTING = 0.02


@dataclass(frozen=True, eq=False)
class Regressors:
    """A constant and the standardised regressors, built a chunk at a time to keep memory low.

    The squares of those numbered in `curved` follow them.
    """

    frame: ModelFrame
    rows: int
    centre: np.ndarray
    scale: np.ndarray
    curved: tuple[int, ...] = ()

    @classmethod
    def of(cls, frame: ModelFrame, rows: int) -> "Regressors":
        some = [column.values for column in frame.regressors(scatter(rows, 2_000))]
        spreads = np.array([values.std() for values in some])
        centre = np.array([values.mean() for values in some])
        return cls(frame, rows, centre[:, None], np.where(spreads > 0, spreads, 1)[:, None])

    @property
    def terms(self) -> int:
        return 1 + len(self.centre) + len(self.curved)

    def with_squares(self) -> "Regressors":
        some = self.at(scatter(self.rows, 2_000))
        return replace(self, curved=tuple(i for i, x in enumerate(some) if len(np.unique(x)) > 2))

    def at(self, rows: np.ndarray | slice) -> np.ndarray:
        """Regressors by rows."""
        columns = [column.values for column in self.frame.regressors(rows)]
        matrix = np.array([np.ones(len(columns[0])), *columns])
        matrix[1:] -= self.centre
        matrix[1:] /= self.scale
        return np.vstack([matrix, matrix[list(self.curved)] ** 2]) if self.curved else matrix

    def chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        size = max(_CHUNK_CELLS // self.terms, 4_096)
        for start in range(0, self.rows, size):
            yield (rows := slice(start, start + size)), self.at(rows)


def logit_odds(x: Regressors, treated: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Log-odds from an unpenalised logistic regression."""
    slopes = np.zeros(x.terms)
    slopes[0] = np.log((weights @ treated) / (weights @ ~treated))
    if x.rows > 3 * _PILOT_ROWS:  # a pilot leaves two or three steps for all the rows
        some = scatter(x.rows, _PILOT_ROWS)
        pilot = [(slice(None), x.at(some))]
        slopes = _newton(lambda: pilot, treated[some], weights[some], slopes, ridge=0.1)
    slopes = _newton(x.chunks, treated, weights, slopes, ridge=0)
    odds = np.zeros(x.rows)
    for rows, matrix in x.chunks():
        # Column by column: BLAS may round equal rows differently, which would break their tie.
        for slope, column in zip(slopes, matrix, strict=True):
            odds[rows] += slope * column
    return odds


def _newton(
    chunks: Callable[[], Iterable[tuple[slice, np.ndarray]]],
    treated: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    ridge: float,
) -> np.ndarray:
    """Newton's method, halving any step that makes the fit worse."""
    best, step = np.inf, np.zeros_like(slopes)
    for _ in range(_MOST_STEPS):
        loss, gradient = ridge * slopes @ slopes / 2, -ridge * slopes
        curvature = ridge * np.eye(len(slopes))
        for rows, matrix in chunks():
            odds, own, taken = slopes @ matrix, weights[rows], treated[rows]
            small = np.exp(-np.abs(odds))
            larger = 1 / (1 + small)
            loss += own @ (np.maximum(odds, 0) - taken * odds - np.log(larger))
            gradient += matrix @ (own * (taken - 0.5 - np.copysign(larger - 0.5, odds)))
            scaled = matrix * (np.sqrt(own * small) * larger)
            curvature += scaled @ scaled.T
        if not loss <= best * (1 + 1e-12):
            step /= 2
            slopes = slopes - step
            continue
        best, step = loss, solve_curvature(curvature, gradient)
        slopes = slopes + step
        if gradient @ step < 1e-11 * (loss + 1):  # the error after this step is far smaller still
            break
    return slopes


def solve_curvature(curvature: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Collinear regressors share their slope, which leaves the scores as they would be."""
    scale = 1 / np.sqrt(np.maximum(np.diag(curvature), 1e-100))
    inverse = np.linalg.pinv(curvature * np.outer(scale, scale), 1e-12, hermitian=True)
    return (inverse * np.outer(scale, scale)) @ right


def classifier_chances(
    classifier: Any, x: Regressors, sample: Sample, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Its predicted chances, and whether they are cross-fitted because it memorises its rows."""
    from cflstat.learn.foreign import fit_copy, require_probabilities

    require_probabilities(classifier)
    matrix, arm, seed = x.at(slice(None))[1:].T, sample.arm, child_seed(rng)

    def predict(train: np.ndarray | slice, test: np.ndarray | slice) -> np.ndarray:
        model = fit_copy(classifier, matrix[train], arm[train], sample.weights[train], seed)
        return model.predict_proba(matrix[test])[:, 1]

    own, held_out = predict(slice(None), slice(None)), np.empty(len(arm))
    fold = deal_covering(sample.units, arm, SCORE_FOLDS, rng)
    for part in range(fold.max() + 1):
        held_out[fold == part] = predict(fold != part, fold == part)
    own_loss, held_out_loss = (
        -np.log(np.where(arm, chance, 1 - chance).clip(1e-3)).mean() for chance in (own, held_out)
    )
    memorises = held_out_loss - own_loss > _OVERFITTING + 2 * matrix.shape[1] / len(arm)
    return (held_out, True) if memorises else (own, False)


def check_separation(score: np.ndarray, treated: np.ndarray, name: str) -> None:
    sides = score[treated], score[~treated]
    if sides[0].min() > sides[1].max() or sides[0].max() < sides[1].min():
        raise CflstatError(
            f"The score separates the arms of {name!r} perfectly, so there is no overlap and no row"
            " has a comparable partner. Remove the covariates that determine treatment, or"
            " restrict the data to rows that could be in either arm."
        )
