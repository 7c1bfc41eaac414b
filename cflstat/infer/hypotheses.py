"""Tests of hypotheses about a vector of estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from cflstat._base.notes import Bonferroni, Note, WithheldEffectsLeftOut
from cflstat._base.reasons import Cause, Reason
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.intervals import upper_p

# An eigenvalue of a correlation matrix this small, relative to the largest, is rounding error.
_SINGULAR = 1e-8


@dataclass(frozen=True, eq=False)
class Statistic:
    """A test's statistic, such as "F", and its p-value. Both are NaN if the test is `withheld`."""

    method: str
    value: float
    p_value: float
    df: tuple[float, ...] = ()
    withheld: Reason | None = None
    notes: tuple[Note, ...] = ()

    def noting(self, *notes: Note) -> Statistic:
        return replace(self, notes=(*self.notes, *notes))


def withheld_test(reason: Reason | None) -> Statistic:
    return Statistic("none", np.nan, np.nan, withheld=reason)


def wald_test(estimates: VcovEstimate, hotelling_df: float | None = None) -> Statistic:
    """That all estimates are zero: F = b' V^- b / q, where q is the rank of V.

    It is referred to F(q, the fewest df among them). Given `hotelling_df` = m, it is Hotelling's
    test, which allows for the error in V: F (m - q + 1) / m is referred to F(q, m - q + 1).
    """
    std_error = estimates.std_error
    df = float(estimates.df.min()) if hotelling_df is None else hotelling_df
    eigenvalues, eigenvectors = np.linalg.eigh(estimates.vcov / np.outer(std_error, std_error))
    kept = eigenvalues > _SINGULAR * eigenvalues[-1]  # the shares of an outcome's levels sum to one
    rank = int(kept.sum())
    if rank >= df + 1:
        return withheld_test(Reason(Cause.TOO_MANY_COMPARISONS, rank))
    components = eigenvectors.T @ (estimates.estimate / std_error)
    f = float((components[kept] ** 2 / eigenvalues[kept]).sum() / rank)
    if hotelling_df is not None:
        f, df = f * (df - rank + 1) / df, df - rank + 1
    return Statistic("F", f, float(special.fdtrc(rank, df, f)), (rank, df))


def equality_test(effects: VcovEstimate, groups: int, hotelling: bool = True) -> Statistic:
    """That within each run of `groups` effects, all those with an interval are equal."""
    identity, differences = np.eye(len(effects.estimate)), []
    for block in np.arange(len(identity)).reshape(-1, groups):
        usable = block[effects.usable[block]]
        differences += [identity[other] - identity[usable[0]] for other in usable[1:]]
    if not differences:
        return withheld_test(Reason(Cause.TOO_FEW_GROUPS))
    matrix = np.array(differences)
    test = wald_test(effects.combine(matrix), effects.hotelling_df(matrix) if hotelling else None)
    if effects.usable.all():
        return test
    return test.noting(WithheldEffectsLeftOut(overall=False))


def one_sided_test(estimate: VcovEstimate) -> Statistic:
    """The t test that a single estimate is at most zero."""
    if not estimate.usable[0]:
        return withheld_test(estimate.withheld[0])
    t = estimate.estimate / estimate.std_error
    p_value = float(upper_p(t, estimate.df)[0])
    return Statistic("t", float(t[0]), p_value, (float(estimate.df[0]),))


def bonferroni_test(tests: Sequence[Statistic]) -> Statistic:
    """That the nulls of all the m tests which could be made are true: p = m min(p)."""
    made = [test for test in tests if test.withheld is None]
    if not made:
        return withheld_test(tests[-1].withheld)
    clearest = min(made, key=lambda test: test.p_value)
    if len(made) == 1:
        return replace(clearest, notes=())
    p_value = min(len(made) * clearest.p_value, 1)
    return replace(clearest, p_value=p_value, notes=(Bonferroni(len(made)),))
