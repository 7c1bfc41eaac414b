"""Covariances of regression coefficients: classical, robust and clustered."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from cflstat._base.reasons import Cause, Reason
from cflstat.infer.covariance import InfluenceEstimate, VcovEstimate
from cflstat.infer.regression.qr import times, triangle

ROW_KINDS = ("classical", "HC1", "HC3")
CLUSTER_KINDS = ("CR1", "CR2", "jackknife")
LEVERAGED_KINDS = ("HC3", "CR2", "jackknife")
_CHUNK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A fit on rows already scaled by their root weights.

    With instruments, `design` holds the first stage's fitted values. `absorbed` counts the
    fixed effects that were removed beforehand and that cost degrees of freedom. `weights` are
    sampling weights, which say nothing about a row's variance.
    """

    coefficients: np.ndarray
    design: np.ndarray
    residuals: np.ndarray
    units: np.ndarray
    weights: np.ndarray
    absorbed: int = 0

    def with_vcov(self, kind: str, combinations: np.ndarray) -> VcovEstimate:
        """The given linear combinations of the coefficients, one a row."""
        if kind != "classical":
            return self.linearised(kind, combinations).with_vcov()
        levers = self._whitened(combinations)[1]
        df, count = self._residual_df, len(combinations)
        covariance = self.residuals @ self.residuals / df * levers.T @ levers
        return VcovEstimate(
            combinations @ self.coefficients, np.full(count, df), (None,) * count, covariance
        )

    def linearised(self, kind: str, combinations: np.ndarray) -> InfluenceEstimate:
        frame, levers = self._whitened(combinations)
        rows, clusters = len(frame), self.units.max() + 1
        df = np.full(len(combinations), float(self._residual_df))
        reasons = np.full(len(combinations), None, dtype=object)
        if kind == "CR2" and clusters < rows:
            influence, df = self._bias_reduced(frame, levers, -0.5, self.weights)
        elif kind == "jackknife" and clusters < rows:
            influence, df = self._bias_reduced(frame, levers, -1, np.ones(rows))
        else:
            influence = times(frame, levers)
            influence *= self.residuals[:, None]
        if kind == "HC1":
            influence *= np.sqrt(rows / self._residual_df)
        elif kind == "CR1":
            influence = np.column_stack([np.bincount(self.units, one) for one in influence.T])
            influence *= np.sqrt(clusters / (clusters - 1) * (rows - 1) / self._residual_df)
            df[:] = clusters - 1
        elif kind == "HC3" or clusters == rows:
            free = 1 - np.einsum("ij,ij->i", frame, frame)
            exact = free < 1e-9
            influence /= np.where(exact, np.inf, free)[:, None] ** (0.5 if kind == "CR2" else 1)
            leaning = ((frame[exact] @ levers) ** 2).sum(axis=0) > 1e-9 * (levers**2).sum(axis=0)
            reasons[leaning] = Reason(Cause.LEVERAGE_OF_ONE)
        if kind == "jackknife":
            influence *= np.sqrt((clusters - 1) / clusters)
        reasons[~(df > 0.99) | ~influence.any(axis=0)] = Reason(Cause.TOO_FEW_UNITS)
        estimate = combinations @ self.coefficients
        return InfluenceEstimate(estimate, np.fmax(df, 1), tuple(reasons), influence)

    @property
    def _residual_df(self) -> int:
        return self.design.shape[0] - self.design.shape[1] - self.absorbed

    def _whitened(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal design, and the combinations in its coordinates."""
        inverse = solve_triangular(upper := triangle(self.design), np.eye(len(upper)))
        return times(self.design, inverse), (combinations @ inverse).T

    def _bias_reduced(
        self, frame: np.ndarray, levers: np.ndarray, power: float, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each cluster's residuals times B^power, with Satterthwaite degrees of freedom.

        B is the cluster's block of (I - H)(I - H)': the residuals' covariance if errors are
        independent and alike (Bell and McCaffrey). The hat matrix is H = L R', where L and R are
        the frame over and times the root weights. So B = I + U C U' with U = [L, R] and
        C = [[R'R, -I], [-I, 0]], whose low rank means that a cluster's size costs no square.
        """
        if levers.shape[1] > 1 and len(levers) ** 2 * levers.shape[1] > _CHUNK_CELLS:
            halves = np.array_split(levers, 2, axis=1)  # each lever needs a square matrix
            parts = [self._bias_reduced(frame, half, power, weights) for half in halves]
            return np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
        root, identity = np.sqrt(weights / weights.mean())[:, None], np.eye(len(levers))
        if np.ptp(weights) == 0:
            basis, middle = frame, -identity
        else:
            right = frame * root
            basis, levers = np.hstack([frame / root, right]), np.vstack([0 * levers, levers])
            middle = np.block([[right.T @ right, -identity], [-identity, 0 * identity]])
        (width, count), residuals = levers.shape, self.residuals / root[:, 0]
        influence = np.empty((self.units.max() + 1, count))
        trace, square, cross = np.zeros(count), np.zeros(count), np.zeros((count, width, width))
        for clusters, rows in self._equal_clusters(width, width * max(width, count)):
            axes, upper = np.linalg.qr(basis[rows])
            sizes, turn = np.linalg.eigh(upper @ middle @ upper.swapaxes(1, 2))
            stretch = np.where(1 + sizes > 1e-9, np.abs(1 + sizes) + 1e-300, np.inf) ** power
            adjusted = (turn * stretch[:, None]) @ (turn.swapaxes(1, 2) @ upper @ levers)
            totals = np.einsum("gn,gnk->gk", residuals[rows], axes)
            influence[clusters] = np.einsum("gk,gkc->gc", totals, adjusted)
            shared = upper.swapaxes(1, 2) @ adjusted
            alone, overlap = (adjusted**2).sum(axis=1), (shared * (middle @ shared)).sum(axis=1)
            trace += (alone + overlap).sum(axis=0)
            square += (alone**2 + 2 * alone * overlap).sum(axis=0)
            cross += shared.transpose(2, 1, 0) @ shared.transpose(2, 0, 1)
        cross = middle @ cross
        return influence, trace**2 / (square + np.einsum("cij,cji->c", cross, cross) + 1e-300)

    def _equal_clusters(
        self, width: int, cells_each: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of clusters of one size, each with its rows."""
        order, sizes = np.argsort(self.units, kind="stable"), np.bincount(self.units)
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            batches = min(
                len(alike), len(alike) * max(cells_each, size * width) // _CHUNK_CELLS + 1
            )
            for clusters in np.array_split(alike, batches):
                yield clusters, order[starts[clusters, None] + np.arange(size)]
