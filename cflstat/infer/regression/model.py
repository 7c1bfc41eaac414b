"""Weighted regressions with absorbed effects and instruments, on statsmodels and linearmodels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cflstat._base.errors import CflstatError, one_of
from cflstat._base.limits import MAX_CONTROLS, MAX_DUMMY_CELLS
from cflstat._base.spelling import arg
from cflstat.data.formula import design
from cflstat.data.formula.design import Block
from cflstat.data.sample import Sample
from cflstat.infer.regression.absorption import absorb
from cflstat.infer.regression.qr import independent_columns, times, triangle
from cflstat.infer.regression.sandwich import (
    CLUSTER_KINDS,
    LEVERAGED_KINDS,
    ROW_KINDS,
    LeastSquares,
)

# Past either size, the dummies of large factors are absorbed and not written out.
_MOST_DUMMIES = 300
_MOST_CELLS = 10_000_000
# With fewer clusters CR1 rejects too often, so CR2 is worth more memory.
_MANY_CLUSTERS = 50


@dataclass(frozen=True, eq=False)
class Controls:
    """`matrix` is rows by columns, with any constant first. `absorbed` terms get no coefficient."""

    matrix: np.ndarray
    names: tuple[str, ...] = ()
    absorbed: tuple[Block, ...] = ()

    @classmethod
    def of(cls, blocks: Sequence[Block], rows: int) -> Controls:
        """A constant and these terms."""
        wide = [block for block in blocks if block.is_wide]
        width = design.wide_dummies(wide)
        absorbed = tuple(wide) if width > _MOST_DUMMIES or rows * width > _MOST_CELLS else ()
        written = [block for block in blocks if block not in absorbed]
        names = ("(Intercept)", *(name for block in written for name in block.names))
        if len(names) > MAX_CONTROLS:
            raise CflstatError(
                f"A regression takes {MAX_CONTROLS:,} controls, besides large factors, and these"
                f" are {len(names):,}. Name fewer covariates or interactions."
            )
        return cls(design.dense(written, rows).T, names, absorbed)

    @classmethod
    def of_covariates(cls, sample: Sample) -> Controls:
        """The formula's terms, for a regression that reports none of their coefficients."""
        columns = design.centred(sample.covariates, sample.terms)
        return cls.of(design.blocks_of(columns, sample.terms), len(sample))

    def beside(self, columns: np.ndarray) -> Controls:
        return Controls(np.hstack([self.matrix, columns]), (), self.absorbed)


@dataclass(frozen=True, eq=False)
class Regression:
    """`kept` lists the regressors, treatments first, that were not collinear with earlier ones."""

    fit: LeastSquares
    kept: np.ndarray
    vcov: str

    def placed(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Combinations of all regressors as ones of those fitted, and which of them are lost."""
        padded = np.zeros((len(combinations), max(self.kept.max() + 1, combinations.shape[1])))
        padded[:, : combinations.shape[1]] = combinations
        dropped = np.delete(padded, self.kept, axis=1)
        return padded[:, self.kept], np.count_nonzero(dropped, axis=1) > 0


def choose_vcov(vcov: str | None, sample: Sample, controls: Controls | None = None) -> str:
    """By default the leverage-corrected kind, where the effects that it must count are few."""
    clustered = sample.clusters is not None
    if vcov is None:
        levels = sum(one.width for one in _crossing(fixed_effects(sample, controls), sample))
        few_clusters = clustered and sample.units.max() < _MANY_CLUSTERS
        most_cells = MAX_DUMMY_CELLS if few_clusters else _MOST_CELLS
        too_large = levels > design.MOST_NARROW_COLUMNS and levels * len(sample) > most_cells
        if levels > _MOST_DUMMIES or too_large:
            return "CR1" if clustered else "HC1"
        return "CR2" if clustered else "HC3"
    one_of("vcov", vcov, (*ROW_KINDS, *CLUSTER_KINDS))
    if vcov in ROW_KINDS and clustered:
        raise CflstatError(
            f"{arg('vcov', vcov)} ignores the clusters. Use 'CR2', 'CR1' or 'jackknife' with"
            f" {arg('cluster')}."
        )
    if vcov in ("CR1", "CR2") and not clustered:
        raise CflstatError(
            f"{arg('vcov', vcov)} needs clusters. Name them with {arg('cluster')}, or use 'HC3'."
        )
    return vcov


def fixed_effects(sample: Sample, controls: Controls | None = None) -> list[Block]:
    own = () if controls is None else controls.absorbed
    return [*(Block.of([factor]) for factor in sample.absorb), *own]


def regress(
    sample: Sample,
    outcome: np.ndarray,
    treatments: np.ndarray,
    instruments: np.ndarray | None,
    controls: Controls,
    vcov: str,
) -> Regression:
    """Matrices are rows by columns. There is one instrument for each treatment, or none."""
    absorbed, matrix = fixed_effects(sample, controls), controls.matrix
    if vcov in LEVERAGED_KINDS and (crossing := _crossing(absorbed, sample)):
        # Leverage must count the effects that span clusters, so those become dummies.
        levels = sum(one.width for one in crossing)
        wide = design.wide_dummies(crossing)
        if levels > 10 * _MOST_DUMMIES or wide * len(sample) > MAX_DUMMY_CELLS:
            raise CflstatError(
                f"{arg('vcov', vcov)} handles at most {10 * _MOST_DUMMIES:,} absorbed levels that"
                f" span clusters, and {MAX_DUMMY_CELLS:,} rows times levels. Use 'CR1' or 'HC1',"
                " or cluster by the absorbed column."
            )
        absorbed = [one for one in absorbed if one not in crossing]
        matrix = np.hstack([matrix, design.dense(crossing, len(sample))[1:].T])

    count = treatments.shape[1]
    given = [outcome, treatments, *([] if instruments is None else [instruments]), matrix]
    within = np.column_stack(given).astype(float, copy=False)
    # The places of the treatments, their instruments and the controls.
    first = within.shape[1] - matrix.shape[1]
    d, z = 1 + np.arange(count), first - count + np.arange(count)
    x = np.arange(first, within.shape[1])
    # A control whose mean dwarfs its SD would look like a copy of the constant.
    means = np.zeros(within.shape[1])
    if len(x) and (matrix[:, 0] == 1).all():
        means = sample.weights @ within / sample.weights.sum()
        means[1 : first + 1] = 0
        within -= means
    sizes = np.sqrt(np.einsum("i,ij,ij->j", sample.weights, within, within)) + 1e-300
    within = absorb(within, absorbed, sample.weights)
    within *= np.sqrt(sample.weights)[:, None]
    small = triangle(within) / sizes

    # A treatment that the controls explain is dropped before any control is.
    x = x[independent_columns(small[:, x])]
    kept = np.arange(count)
    for own in (z,) if instruments is None else (z, d):
        found = independent_columns(small[:, np.r_[x, own[kept]]])
        kept = kept[found[found >= len(x)] - len(x)]
    d, z, cost = d[kept], z[kept], _absorbed_count(absorbed, sample)
    if not len(d) or len(within) <= len(d) + len(x) + cost:
        raise CflstatError(
            "The treatment does not vary once covariates and fixed effects are held constant, or"
            " there are as many coefficients as rows. Remove what determines the treatment."
        )
    used, exogenous = np.r_[d, x], np.r_[z, x]
    coefficients = _solve(
        small[:, 0], small[:, d], small[:, x], None if instruments is None else small[:, z]
    )
    coefficients *= sizes[0] / sizes[used]
    slopes = np.zeros(within.shape[1])
    slopes[used] = coefficients
    residuals = within[:, 0] - within @ slopes
    # `making` turns the columns into the regressors, or with instruments their first stages.
    making = np.eye(within.shape[1])[:, used]
    if instruments is not None:
        stage = np.linalg.lstsq(small[:, exogenous], small[:, d] * sizes[d], rcond=None)[0]
        making[:, : len(d)] = 0
        making[exogenous, : len(d)] = stage / sizes[exogenous, None]
    if first in x:  # the intercept is that of the controls as they were given
        coefficients[len(d)] += means[0] - means[used] @ coefficients
        making[first] += means[used]
    fit = LeastSquares(
        coefficients, times(within, making), residuals, sample.units, sample.weights, cost
    )
    return Regression(fit, np.r_[kept, count + x - first], vcov)


def _solve(y: np.ndarray, d: np.ndarray, x: np.ndarray, z: np.ndarray | None) -> np.ndarray:
    from statsmodels.regression.linear_model import OLS

    if z is None:
        return OLS(y, np.hstack([d, x]), hasconst=False).fit(method="qr").params
    from linearmodels.iv import IV2SLS

    fitted = IV2SLS(y, x if x.size else None, d, z).fit(cov_type="unadjusted").params.to_numpy()
    return np.roll(fitted, d.shape[1])


def _crossing(effects: Sequence[Block], sample: Sample) -> list[Block]:
    """The effects that are not nested within clusters."""

    def nested(effect: Block) -> bool:
        rows, codes, _ = effect.entries()
        home = np.zeros(effect.width, np.intp)
        home[codes] = sample.units[rows]
        return bool((home[codes] == sample.units[rows]).all())

    return [one for one in effects if sample.clusters is None or not nested(one)]


def _absorbed_count(absorbed: Sequence[Block], sample: Sample) -> int:
    """As fixest counts: effects nested within clusters cost nothing beyond the constant."""

    def spans_constant(effect: Block) -> bool:
        return effect.values is None and len(effect.entries()[0]) == len(sample)

    levels = (one.width - spans_constant(one) for one in _crossing(absorbed, sample))
    count = sum(levels) + any(map(spans_constant, absorbed))
    if sample.clusters is None:  # as lm counts: each further unconnected part repeats a level
        factors = [one for one in absorbed if spans_constant(one)]
        for at, later in enumerate(factors[1:], start=1):
            count -= max(_parts(earlier, later) for earlier in factors[:at]) - 1
    return count


def _parts(first: Block, second: Block) -> int:
    """The connected components of the graph in which rows link two factors' levels."""
    ends, nodes = (
        (first.entries()[1], first.width + second.entries()[1]),
        first.width + second.width,
    )
    links = sparse.coo_matrix((np.ones(len(ends[0]), bool), ends), (nodes, nodes))
    return connected_components(links, directed=False)[0]
