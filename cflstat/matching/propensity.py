"""The propensity score: a logit, any classifier, or the user's own."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from cflstat._base.errors import CflstatError
from cflstat._base.folds import SCORE_FOLDS, deal_covering, scatter
from cflstat._base.runtime import child_seed, chunks
from cflstat.data.formula import design
from cflstat.data.formula.frame import ModelFrame
from cflstat.data.sample import Sample

LOGIT = "logistic regression"
_CHUNK_CELLS = 200_000
# With more dummies of large factors than this, the regressors are sparse.
_MOST_DUMMIES = 100
# With more terms than this, a slight ridge stands in for the slow pseudo-inverse.
_MOST_INVERTED = 500
_RIDGE = 1e-10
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
    def of(cls, frame: ModelFrame, rows: int) -> Regressors:
        blocks = frame.blocks(scatter(rows, 2_000))
        is_sparse, centre, scale = design.wide_dummies(blocks) > _MOST_DUMMIES, [], []
        for block in blocks:
            if is_sparse and block.is_wide:
                centre += [0.0] * block.width
                scale += [1.0] * block.width
            else:
                values = design.dense([block], min(rows, 2_000))[1:]
                centre += values.mean(axis=1).tolist()
                scale += [spread or 1.0 for spread in values.std(axis=1)]
        return cls(frame, rows, np.array(centre)[:, None], np.array(scale)[:, None])

    @cached_property
    def is_sparse(self) -> bool:
        return design.wide_dummies(self.frame.blocks(slice(0, 1))) > _MOST_DUMMIES

    @property
    def terms(self) -> int:
        return 1 + len(self.centre) + len(self.curved)

    def with_squares(self) -> Regressors:
        some = self.written_out(scatter(self.rows, 2_000))
        return replace(self, curved=tuple(i for i, x in enumerate(some) if len(np.unique(x)) > 2))

    def at(self, rows: np.ndarray | slice) -> Any:
        """Regressors by rows: an array, or a sparse one."""
        if not self.is_sparse:
            return self.written_out(rows)
        count, first, parts = self._count(rows), 0, []
        for block in self.frame.blocks(rows):
            own, first = slice(first, first + block.width), first + block.width
            if block.is_wide:
                parts.append(design.sparse_matrix([block], count).T)
            else:
                parts.append(
                    (design.dense([block], count)[1:] - self.centre[own]) / self.scale[own]
                )
        matrix = sparse.csr_array(
            sparse.vstack([sparse.csr_matrix(one) for one in (np.ones((1, count)), *parts)])
        )
        squares = [matrix[list(self.curved)].power(2)] if self.curved else []
        return sparse.csc_array(sparse.vstack([matrix, *squares]))

    def written_out(self, rows: np.ndarray | slice) -> np.ndarray:
        matrix = design.dense(self.frame.blocks(rows), self._count(rows))
        matrix[1:] -= self.centre
        matrix[1:] /= self.scale
        return np.vstack([matrix, matrix[list(self.curved)] ** 2]) if self.curved else matrix

    def chunks(self) -> Iterable[tuple[slice, Any]]:
        return self._sparse_chunks if self.is_sparse else self._chunks()

    def _chunks(self) -> Iterator[tuple[slice, Any]]:
        size = max(_CHUNK_CELLS // self.terms, 4_096)
        for start in range(0, self.rows, size):
            yield (rows := slice(start, start + size)), self.at(rows)

    @cached_property
    def _sparse_chunks(self) -> list[tuple[slice, Any]]:
        return list(self._chunks())

    def _count(self, rows: np.ndarray | slice) -> int:
        return len(range(self.rows)[rows] if isinstance(rows, slice) else rows)


def gram(matrix: Any, weights: np.ndarray) -> Any:
    """X W X', sparse if X is."""
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix.multiply(weights[None])) @ matrix.T
    scaled = matrix * np.sqrt(weights)
    return scaled @ scaled.T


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
        if x.is_sparse:
            odds[rows] = matrix.T @ slopes
            continue
        # Column by column: BLAS may round equal rows differently, which would break their tie.
        for slope, column in zip(slopes, matrix, strict=True):
            odds[rows] += slope * column
    return odds


def _newton(
    parts: Callable[[], Iterable[tuple[slice, Any]]],
    treated: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    ridge: float,
) -> np.ndarray:
    """Newton's method, halving any step that makes the fit worse."""
    best, step = np.inf, np.zeros_like(slopes)
    for _ in range(_MOST_STEPS):
        loss, gradient = ridge * slopes @ slopes / 2, -ridge * slopes
        curvature: Any = 0
        for rows, matrix in parts():
            odds, own, taken = matrix.T @ slopes, weights[rows], treated[rows]
            small = np.exp(-np.abs(odds))
            larger = 1 / (1 + small)
            loss += own @ (np.maximum(odds, 0) - taken * odds - np.log(larger))
            gradient += matrix @ (own * (taken - 0.5 - np.copysign(larger - 0.5, odds)))
            curvature = gram(matrix, own * small * larger**2) + curvature
        if not loss <= best * (1 + 1e-12):
            step /= 2
            slopes = slopes - step
            continue
        best, step = loss, solve_curvature(curvature, gradient, ridge)
        slopes = slopes + step
        if gradient @ step < 1e-11 * (loss + 1):  # the error after this step is far smaller still
            break
    return slopes


def solve_curvature(curvature: Any, right: np.ndarray, ridge: float = 0) -> np.ndarray:
    """Collinear regressors share their slope, which leaves the scores as they would be."""
    matrix = curvature.toarray() if sparse.issparse(curvature) else curvature.copy()
    diagonal = np.diag_indices_from(matrix)
    matrix[diagonal] += ridge
    scale = 1 / np.sqrt(np.maximum(matrix[diagonal], 1e-100))
    matrix *= scale
    matrix *= scale[:, None]
    if len(matrix) <= _MOST_INVERTED:
        return (np.linalg.pinv(matrix, 1e-12, hermitian=True) * np.outer(scale, scale)) @ right
    matrix[diagonal] += _RIDGE
    factor = linalg.cho_factor(matrix, overwrite_a=True, check_finite=False)
    columns = right.reshape(len(right), -1) * scale[:, None]
    for part in chunks(columns.shape[1], _MOST_INVERTED):  # Ctrl-C is heard between them
        columns[:, part] = linalg.cho_solve(factor, columns[:, part], check_finite=False)
    return (columns * scale[:, None]).reshape(right.shape)


def classifier_chances(
    classifier: Any, x: Regressors, sample: Sample, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Its predicted chances, and whether they are cross-fitted because it memorises its rows."""
    from cflstat.learn.foreign import fit_copy, require_probabilities, takes_sparse

    require_probabilities(classifier)
    arm, seed = sample.arm, child_seed(rng)
    if x.is_sparse and takes_sparse(classifier):
        matrix = sparse.csr_matrix(x.at(slice(None)).T)[:, 1:]
    else:
        matrix = x.written_out(slice(None))[1:].T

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
