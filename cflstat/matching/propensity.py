"""Models of the propensity score, P(treated | covariates) (Rosenbaum and Rubin 1983)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cflstat._base.folds import SCORE_FOLDS, folds_with_every_arm, subsample_rows
from cflstat._base.runtime import child_seed
from cflstat.data.formula import design
from cflstat.data.formula.frame import ModelFrame
from cflstat.data.sample import Sample
from cflstat.matching import least_squares

# A chunk of regressors has about this many cells, so that it stays in the processor's cache...
_CHUNK_CELLS = 200_000
# ...but at least this many rows, so that building it does not outweigh using it.
_FEWEST_CHUNK_ROWS = 4_096
# With more dummies of large factors than this, the regressors are sparse.
_MOST_DUMMIES = 100
# Enough rows to see a regressor's scale, which only conditions the arithmetic, and if it is binary.
_INSPECTED_ROWS = 2_000

# A pilot fit to this many rows leaves two or three Newton steps for all the rows...
_PILOT_ROWS = 30_000
# ...which pays once there are a few times as many.
_FEWEST_ROWS_FOR_PILOT = 3 * _PILOT_ROWS
# Keeps the pilot finite if its rows are separated. It sets only the starting point.
_PILOT_RIDGE = 0.1
# Far more than a regular fit needs. Under separation the coefficients would grow for ever.
_MOST_STEPS = 60
# A relative rise in the loss this small is rounding error, not a step too long.
_LOSS_ROUNDING = 1e-12
# The relative Newton decrement at which to stop. The error after that step is far smaller still.
_TOLERANCE = 1e-11

# In-sample log loss this far below the held-out loss, in nats a row, marks memorised labels.
_OVERFITTING = 0.02
# Keeps one confident mistake, such as a tree's probability of 0, from making the log loss infinite.
_SMALLEST_PROBABILITY = 1e-3

type Chunks = Iterable[tuple[slice, Any]]


@dataclass(frozen=True, eq=False)
class Regressors:
    """A constant and the standardised regressors, built a chunk at a time to keep memory low.

    Matrices are regressors by rows. `centre` and `scale` have a row for each regressor but the
    constant. The squares of the regressors numbered in `curved` come last.
    """

    frame: ModelFrame
    rows: int
    centre: np.ndarray
    scale: np.ndarray
    curved: tuple[int, ...] = ()

    @classmethod
    def of(cls, frame: ModelFrame, rows: int) -> Regressors:
        inspected = subsample_rows(rows, _INSPECTED_ROWS)
        blocks = frame.blocks(inspected)
        is_sparse = design.wide_dummies(blocks) > _MOST_DUMMIES
        centre: list[float] = []
        scale: list[float] = []
        for block in blocks:
            if is_sparse and block.is_wide:  # centring would fill in its zeros
                centre.extend(np.zeros(block.width))
                scale.extend(np.ones(block.width))
            else:
                values = design.dense([block], len(inspected))[1:]
                sd = values.std(axis=1)
                centre.extend(values.mean(axis=1))
                scale.extend(np.where(sd == 0, 1.0, sd))
        return cls(frame, rows, np.array(centre)[:, None], np.array(scale)[:, None])

    @cached_property
    def is_sparse(self) -> bool:
        return design.wide_dummies(self.frame.blocks(slice(0, 1))) > _MOST_DUMMIES

    @property
    def terms(self) -> int:
        """The number of regressors, the constant included."""
        return 1 + len(self.centre) + len(self.curved)

    def with_squares(self) -> Regressors:
        """These, and the square of each one that takes more than two values."""
        inspected = self.dense(subsample_rows(self.rows, _INSPECTED_ROWS))
        squared = (at for at, values in enumerate(inspected) if len(np.unique(values)) > 2)
        return replace(self, curved=tuple(squared))

    def matrix(self, rows: np.ndarray | slice) -> Any:
        """The matrix of these rows: sparse if there are many dummies."""
        return self._sparse(rows) if self.is_sparse else self.dense(rows)

    def dense(self, rows: np.ndarray | slice) -> np.ndarray:
        matrix = design.dense(self.frame.blocks(rows), self._count(rows))
        matrix[1:] -= self.centre
        matrix[1:] /= self.scale
        if not self.curved:
            return matrix
        return np.vstack([matrix, matrix[list(self.curved)] ** 2])

    def chunks(self) -> Chunks:
        """Each chunk's rows and matrix. Sparse ones are small and slow to build, so are kept."""
        return self._kept_chunks if self.is_sparse else self._built_chunks()

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        """x'b for every row."""
        return np.concatenate([matrix.T @ coefficients for _, matrix in self.chunks()])

    def _sparse(self, rows: np.ndarray | slice) -> sparse.csc_array:
        count = self._count(rows)
        parts = [sparse.csr_array(np.ones((1, count)))]
        first = 0
        for block in self.frame.blocks(rows):
            if block.is_wide:
                values = design.sparse_matrix([block], count).T
            else:
                columns = slice(first, first + block.width)
                centred = design.dense([block], count)[1:] - self.centre[columns]
                values = centred / self.scale[columns]
            parts.append(sparse.csr_array(values))
            first += block.width
        matrix = sparse.vstack(parts, format="csr")
        if self.curved:
            matrix = sparse.vstack([matrix, matrix[list(self.curved)].power(2)])
        return sparse.csc_array(matrix)

    def _built_chunks(self) -> Iterator[tuple[slice, Any]]:
        size = max(_CHUNK_CELLS // self.terms, _FEWEST_CHUNK_ROWS)
        for start in range(0, self.rows, size):
            rows = slice(start, start + size)
            yield rows, self.matrix(rows)

    @cached_property
    def _kept_chunks(self) -> list[tuple[slice, Any]]:
        return list(self._built_chunks())

    def _count(self, rows: np.ndarray | slice) -> int:
        return len(range(self.rows)[rows] if isinstance(rows, slice) else rows)


def logit_log_odds(x: Regressors, treated: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's log-odds x'b from an unpenalised logistic regression, as R's glm() fits it.

    b maximises sum_i w_i (D_i x_i'b - log(1 + exp(x_i'b))).
    """
    coefficients = np.zeros(x.terms)
    coefficients[0] = np.log((weights @ treated) / (weights @ ~treated))
    if x.rows > _FEWEST_ROWS_FOR_PILOT:
        rows = subsample_rows(x.rows, _PILOT_ROWS)
        pilot = [(slice(None), x.matrix(rows))]
        coefficients = _newton(
            lambda: pilot, treated[rows], weights[rows], coefficients, _PILOT_RIDGE
        )
    coefficients = _newton(x.chunks, treated, weights, coefficients, ridge=0)
    if x.is_sparse:
        return x.predict(coefficients)
    # Regressor by regressor: BLAS may round equal rows differently, which would break their tie.
    log_odds = np.zeros(x.rows)
    for chunk, matrix in x.chunks():
        for coefficient, regressor in zip(coefficients, matrix, strict=True):
            log_odds[chunk] += coefficient * regressor
    return log_odds


def _newton(
    chunks: Callable[[], Chunks],
    treated: np.ndarray,
    weights: np.ndarray,
    coefficients: np.ndarray,
    ridge: float,
) -> np.ndarray:
    """Newton's method, halving any step that makes the fit worse: full steps can diverge.

    step = (sum w e (1 - e) x x' + ridge I)^-1 (sum w (D - e) x - ridge b)
    """
    best_loss = np.inf
    step = np.zeros_like(coefficients)
    for _ in range(_MOST_STEPS):
        loss = ridge * coefficients @ coefficients / 2
        gradient = -ridge * coefficients  # of the log-likelihood, which is minus the loss
        information: Any = 0
        for rows, matrix in chunks():
            log_odds = matrix.T @ coefficients
            # Written in the odds of the less likely arm, so that nothing overflows.
            lesser_odds = np.exp(-np.abs(log_odds))
            greater_probability = 1 / (1 + lesser_odds)
            log_partition = np.maximum(log_odds, 0) - np.log(greater_probability)
            residuals = treated[rows] - 0.5 - np.copysign(greater_probability - 0.5, log_odds)
            weighted_variances = weights[rows] * lesser_odds * greater_probability**2
            loss += weights[rows] @ (log_partition - treated[rows] * log_odds)
            gradient += matrix @ (weights[rows] * residuals)
            information = least_squares.gram(matrix, weighted_variances) + information
        if not loss <= best_loss * (1 + _LOSS_ROUNDING):  # also if the loss is NaN
            step /= 2
            coefficients = coefficients - step
            continue
        best_loss = loss
        step = least_squares.solve(information, gradient, ridge)
        coefficients = coefficients + step
        if gradient @ step < _TOLERANCE * (loss + 1):
            break
    return coefficients


def classifier_propensities(
    classifier: Any, x: Regressors, sample: Sample, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """A classifier's predicted probabilities of treatment, and whether they are cross-fitted.

    In-sample scores balance the sample better, so they are used unless the classifier memorises
    its rows, which would separate the arms. The rule is our own: it memorises if

        held-out log loss - in-sample log loss > _OVERFITTING + 2 p / n.

    A logit with p regressors is expected to show a gap of p / n (Akaike 1974).
    """
    from cflstat.learn.foreign import fit_copy, require_probabilities, takes_sparse

    require_probabilities(classifier)
    arm, seed, every_row = sample.arm, child_seed(rng), slice(None)
    if x.is_sparse and takes_sparse(classifier):
        matrix = sparse.csr_matrix(x.matrix(every_row).T)[:, 1:]
    else:
        matrix = x.dense(every_row)[1:].T

    def predict(train: np.ndarray | slice, test: np.ndarray | slice) -> np.ndarray:
        model = fit_copy(classifier, matrix[train], arm[train], sample.weights[train], seed)
        return model.predict_proba(matrix[test])[:, 1]

    in_sample = predict(every_row, every_row)
    held_out = np.empty(len(arm))
    folds = folds_with_every_arm(sample.units, arm, SCORE_FOLDS, rng)
    for fold in range(folds.max() + 1):
        held_out[folds == fold] = predict(folds != fold, folds == fold)
    optimism = _log_loss(held_out, arm) - _log_loss(in_sample, arm)
    if optimism > _OVERFITTING + 2 * matrix.shape[1] / len(arm):
        return held_out, True
    return in_sample, False


def _log_loss(propensity: np.ndarray, arm: np.ndarray) -> float:
    arm_probability = np.where(arm, propensity, 1 - propensity)
    return float(-np.log(arm_probability.clip(_SMALLEST_PROBABILITY)).mean())
