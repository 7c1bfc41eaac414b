"""Covariances of regression coefficients: classical, robust and clustered."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from cflstat.infer.covariance import Joint, Linearised

ROW_KINDS = ("classical", "HC1", "HC3")
CLUSTER_KINDS = ("CR1", "CR2", "jackknife")
LEVERAGED_KINDS = ("HC3", "CR2", "jackknife")
_CHUNK_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A fit on rows already scaled by their root weights.

    With instruments, `design` holds the first stage's fitted values. `absorbed` counts the
    fixed effects that were removed beforehand and that cost degrees of freedom.
    """

    coefficients: np.ndarray
    design: np.ndarray
    residuals: np.ndarray
    units: np.ndarray
    absorbed: int = 0

    def joint(self, kind: str, combinations: np.ndarray) -> Joint:
        """The given linear combinations of the coefficients, one a row."""
        if kind != "classical":
            return self.linearised(kind, combinations).joint()
        levers = self._whitened(combinations)[1]
        df, count = self._residual_df, len(combinations)
        covariance = self.residuals @ self.residuals / df * levers.T @ levers
        return Joint(
            combinations @ self.coefficients, np.full(count, df), ("",) * count, covariance
        )

    def linearised(self, kind: str, combinations: np.ndarray) -> Linearised:
        frame, levers = self._whitened(combinations)
        rows, clusters = len(frame), self.units.max() + 1
        df = np.full(len(combinations), float(self._residual_df))
        reasons = np.full(len(combinations), "", dtype=object)
        if kind in ("CR2", "jackknife") and clusters < rows:
            influence, df = self._bias_reduced(frame, levers, -0.5 if kind == "CR2" else -1)
        else:
            influence = (frame @ levers) * self.residuals[:, None]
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
            reasons[leaning] = "it rests on a row that the regression fits exactly"
        if kind == "jackknife":
            influence *= np.sqrt((clusters - 1) / clusters)
        reasons[~(df > 0.99) | ~influence.any(axis=0)] = "it rests on too few independent units"
        estimate = combinations @ self.coefficients
        return Linearised(estimate, np.fmax(df, 1), tuple(reasons), influence)

    @property
    def _residual_df(self) -> int:
        return self.design.shape[0] - self.design.shape[1] - self.absorbed

    def _whitened(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An orthonormal design, and the combinations in its coordinates."""
        frame, triangle = np.linalg.qr(self.design)
        return frame, solve_triangular(triangle, combinations.T, trans="T")

    def _bias_reduced(
        self, frame: np.ndarray, levers: np.ndarray, power: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Residuals times (I - H)^power in each cluster, with Satterthwaite degrees of freedom.

        Everything is done in the regressors' space, so a cluster's size costs no square.
        """
        width, count = levers.shape
        influence = np.empty((self.units.max() + 1, count))
        trace, square, cross = np.zeros(count), np.zeros(count), np.zeros((count, width, width))
        for clusters, rows in self._equal_clusters(width * max(width, count)):
            own = frame[rows]
            gram = own.swapaxes(1, 2) @ own
            sizes, axes = np.linalg.eigh(gram)
            stretch = np.where(sizes < 1 - 1e-9, np.abs(1 - sizes) + 1e-300, np.inf) ** power
            adjusted = (axes * stretch[:, None]) @ (axes.swapaxes(1, 2) @ levers)
            totals = np.einsum("gn,gnk->gk", self.residuals[rows], own)
            influence[clusters] = np.einsum("gk,gkc->gc", totals, adjusted)
            shared = gram @ adjusted
            alone, overlap = (adjusted * shared).sum(axis=1), (shared**2).sum(axis=1)
            trace += (alone - overlap).sum(axis=0)
            square += (alone**2 - 2 * alone * overlap).sum(axis=0)
            cross += shared.transpose(2, 1, 0) @ shared.transpose(2, 0, 1)
        return influence, trace**2 / (square + (cross**2).sum(axis=(1, 2)) + 1e-300)

    def _equal_clusters(self, cells_each: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of clusters of one size, each with its rows."""
        order, sizes = np.argsort(self.units, kind="stable"), np.bincount(self.units)
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            batches = min(len(alike), len(alike) * cells_each // _CHUNK_CELLS + 1)
            for clusters in np.array_split(alike, batches):
                yield clusters, order[starts[clusters, None] + np.arange(size)]
