"""A regression's columns, made ready to fit: effects absorbed, and collinear columns dropped."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from cflstat._base.errors import CflstatError
from cflstat.data.formula.design import Block, dense
from cflstat.data.sample import Sample
from cflstat.infer.covariance import TINY
from cflstat.infer.regression.absorption import absorb
from cflstat.infer.regression.model import (
    Controls,
    absorbed_df,
    effects_as_dummies,
    fixed_effects,
)
from cflstat.infer.regression.qr import chunked_product, independent_columns, triangle


@dataclass(frozen=True, eq=False)
class Variables:
    """y, X and any excluded instruments: one for each treatment, which are X's first columns."""

    outcome: np.ndarray
    regressors: np.ndarray
    instruments: np.ndarray | None

    @property
    def exogenous(self) -> np.ndarray:
        """Z: the regressors, with each instrument in its treatment's place."""
        if self.instruments is None:
            return self.regressors
        return np.hstack([self.instruments, self.regressors[:, self.instruments.shape[1] :]])


@dataclass(frozen=True, eq=False)
class WithinDesign:
    """A regression of full rank, and its solution by QR.

        b = (X^' X^)^-1 X^' y,   X^ = Z (Z'Z)^-1 Z'X

    That is two-stage least squares (Theil 1953; Basmann 1957). Without instruments X^ is X.

    Attributes
    ----------
    rows
        The variables less the absorbed effects, times the root weights. Every column of X and Z
        has unit length, and the outcome and the controls are centred if there is a constant.
    reduced
        The same variables' columns of R in their QR decomposition.
    kept
        The positions of the regressors among those given: treatments, controls, then dummies.
    transform, offset
        The regressors as they were given have the coefficients transform @ b + offset.
    residual_df
        The rows, less the regressors and what the `absorbed` effects cost.
    """

    rows: Variables
    reduced: Variables
    kept: np.ndarray
    transform: np.ndarray
    offset: np.ndarray
    residual_df: int
    absorbed: tuple[Block, ...]
    units: np.ndarray
    weights: np.ndarray

    @cached_property
    def coefficients(self) -> np.ndarray:
        q, _ = self._second_stage_qr
        return self.inverse_r @ (q.T @ self.reduced.outcome)

    @cached_property
    def inverse_r(self) -> np.ndarray:
        """R^-1, where X^ = Q R. So (X^' X^)^-1 = R^-1 R^-T."""
        _, r = self._second_stage_qr
        return solve_triangular(r, np.eye(len(r)))

    @property
    def condition_number(self) -> float:
        """The larger of those of X^ and Z."""
        _, r = self._second_stage_qr
        return float(max(np.linalg.cond(r), np.linalg.cond(self.reduced.exogenous)))

    @property
    def residual_variance(self) -> float:
        """s^2 = e'e / residual df."""
        residuals = self.reduced.outcome - self.reduced.regressors @ self.coefficients
        return float(residuals @ residuals / self.residual_df)

    def residuals(self) -> np.ndarray:
        """e = y - X b, with the treatments as taken and not as the first stage predicts them."""
        return self.rows.outcome - self.rows.regressors @ self.coefficients

    def orthonormal(self) -> np.ndarray:
        """Q = X^ R^-1, for all rows. The hat matrix is Q Q'."""
        return chunked_product(self.rows.exogenous, self._first_stage @ self.inverse_r)

    @cached_property
    def _first_stage(self) -> np.ndarray:
        """(Z'Z)^-1 Z'X. A control predicts itself."""
        coefficients = np.eye(len(self.kept))
        if self.reduced.instruments is not None:
            count = self.reduced.instruments.shape[1]
            treatments = self.reduced.regressors[:, :count]
            coefficients[:, :count] = np.linalg.lstsq(self.reduced.exogenous, treatments)[0]
        return coefficients

    @cached_property
    def _second_stage_qr(self) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.qr(self.reduced.exogenous @ self._first_stage)


@dataclass(frozen=True, eq=False)
class _Positions:
    """Where each kind of column lies in one matrix, whose first column is the outcome.

    In a regression without instruments, each treatment is its own instrument.
    """

    treatments: np.ndarray
    instruments: np.ndarray
    controls: np.ndarray
    dummies: np.ndarray

    @property
    def regressors(self) -> np.ndarray:
        return np.r_[self.treatments, self.controls, self.dummies]

    @property
    def instrumented(self) -> bool:
        return not np.array_equal(self.treatments, self.instruments)

    def independent(self, r: np.ndarray) -> _Positions:
        """Without the collinear columns, of which the later is dropped.

        The order is dummies, controls, treatments. Dummies come first so that the same controls
        are dropped whether effects are written out or absorbed. A treatment and its instrument are
        dropped together, if the instrument or the first stage's fitted values are collinear.
        """
        candidates = np.r_[self.dummies, self.controls]
        held_constant = candidates[independent_columns(r[:, candidates])]

        def still_varying(columns: np.ndarray) -> np.ndarray:
            kept = independent_columns(np.hstack([r[:, held_constant], columns]))
            return kept[kept >= len(held_constant)] - len(held_constant)

        pairs = still_varying(r[:, self.instruments])
        if self.instrumented:
            exogenous, _ = np.linalg.qr(r[:, np.r_[held_constant, self.instruments[pairs]]])
            first_stage = exogenous @ (exogenous.T @ r[:, self.treatments[pairs]])
            pairs = pairs[still_varying(first_stage)]
        return _Positions(
            treatments=self.treatments[pairs],
            instruments=self.instruments[pairs],
            controls=np.intersect1d(self.controls, held_constant),
            dummies=np.intersect1d(self.dummies, held_constant),
        )

    def variables(self, matrix: np.ndarray) -> Variables:
        instruments = matrix[:, self.instruments] if self.instrumented else None
        return Variables(matrix[:, 0].copy(), matrix[:, self.regressors], instruments)


def within_design(
    sample: Sample,
    outcome: np.ndarray,
    treatments: np.ndarray,
    instruments: np.ndarray | None,
    controls: Controls,
    vcov: str,
) -> WithinDesign:
    """Matrices are rows by columns. There is one instrument for each treatment, or none."""
    weights = sample.weights
    effects = fixed_effects(sample, controls)
    written = effects_as_dummies(effects, sample, vcov)
    absorbed = [effect for effect in effects if effect not in written]
    columns, given = _stacked(
        outcome, treatments, instruments, controls.matrix, dense(written, len(sample))[1:].T
    )

    # Uncentred, a control whose mean dwarfs its SD would look like a copy of the constant.
    constant = None
    means = np.zeros(columns.shape[1])
    if len(given.controls) and (controls.matrix[:, 0] == 1).all():
        constant = given.controls[0]
        centred = np.r_[0, given.controls[1:]]
        means[centred] = (weights @ columns / weights.sum())[centred]
        columns -= means

    # Collinearity is judged against a column's length before the effects are absorbed.
    norms = np.sqrt(np.einsum("i,ij,ij->j", weights, columns, columns)) + TINY
    columns = absorb(columns, absorbed, weights)
    columns *= np.sqrt(weights)[:, None]
    r = triangle(columns)
    used = given.independent(r / norms)
    residual_df = len(sample) - len(used.regressors) - absorbed_df(absorbed, sample)
    if not len(used.treatments) or residual_df <= 0:
        raise CflstatError(
            "The treatment does not vary once covariates and fixed effects are held constant, or"
            " there are as many coefficients as rows. Remove what determines the treatment."
        )

    scales = np.linalg.norm(r, axis=0) + TINY
    scales[0] = 1  # the outcome keeps its units
    columns /= scales
    transform = np.diag(1 / scales[used.regressors])
    offset = np.zeros(len(transform))
    if constant is not None and constant in used.controls:
        intercept = len(used.treatments)
        transform[intercept] -= (means / scales)[used.regressors]
        offset[intercept] = means[0]
    return WithinDesign(
        rows=used.variables(columns),
        reduced=used.variables(r / scales),
        kept=np.flatnonzero(np.isin(given.regressors, used.regressors)),
        transform=transform,
        offset=offset,
        residual_df=residual_df,
        absorbed=tuple(absorbed),
        units=sample.units,
        weights=weights,
    )


def _stacked(
    outcome: np.ndarray,
    treatments: np.ndarray,
    instruments: np.ndarray | None,
    controls: np.ndarray,
    dummies: np.ndarray,
) -> tuple[np.ndarray, _Positions]:
    """All columns as one new matrix, and their positions in it."""
    parts = [outcome[:, None], treatments, controls, dummies]
    if instruments is not None:
        parts.append(instruments)
    ends = np.cumsum([part.shape[1] for part in parts])
    _, of_treatments, of_controls, of_dummies, *rest = np.split(np.arange(ends[-1]), ends[:-1])
    of_instruments = of_treatments if instruments is None else rest[0]
    positions = _Positions(of_treatments, of_instruments, of_controls, of_dummies)
    return np.hstack(parts, dtype=float), positions
