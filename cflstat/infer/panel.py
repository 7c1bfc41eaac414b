"""Effects with absorbed unit and time effects."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.column import Column, crossed
from cflstat.data.sample import Sample
from cflstat.infer.covariance import Linearised, side_by_side
from cflstat.infer.regression.absorption import absorb
from cflstat.infer.regression.groups import check_group_dummies, dummies, regress_in_groups
from cflstat.infer.regression.model import Controls, choose_vcov, fixed_effects
from cflstat.infer.regression.qr import triangle
from cflstat.infer.scores import PanelScores, Partialled


def panel_scores(sample: Sample, outcomes: np.ndarray) -> PanelScores:
    """Residuals after the fixed effects, the covariates (linearly) and the other arms."""
    arms, root = len(sample.arms) - 1, np.sqrt(sample.weights)[:, None]
    taken, assigned = (dummies(arm - 1, arms) for arm in (sample.arm, sample.assigned))
    controls = Controls.of_covariates(sample)
    stacked = np.hstack([outcomes.T, taken, assigned, controls.matrix])
    stacked -= stacked.mean(axis=0)
    sizes = np.sqrt(np.einsum("ij,ij->j", stacked, stacked) / len(stacked)) + 1e-300
    stacked /= sizes
    within = absorb(stacked, fixed_effects(sample, controls), sample.weights)
    within[:, np.abs(within).max(axis=0) < 1e-7] = 0
    first_arm, small = len(outcomes), triangle(within * root)
    residuals = {}
    for arm in range(arms):
        wanted = np.r_[:first_arm, first_arm + arm, first_arm + arms + arm]
        others = np.delete(np.arange(within.shape[1]), np.r_[: first_arm + arms, wanted[-1]])
        partialling = np.eye(within.shape[1])[:, wanted]
        partialling[others] = -np.linalg.lstsq(small[:, others], small[:, wanted], rcond=1e-9)[0]
        left = within @ partialling * sizes[wanted]
        if np.abs(left[:, -2:]).max(axis=0).min() < 1e-6:
            raise CflstatError(
                "The treatment does not vary within the absorbed effects, given the covariates."
                f" Absorb fewer columns, or use {arg('cluster')} alone."
            )
        for measure in range(len(outcomes)):
            residuals[measure, arm] = Partialled(left[:, -1], left[:, -2], left[:, measure])
    return PanelScores(outcomes, tuple(residuals[key] for key in sorted(residuals)))


def panel_effects(sample: Sample, outcomes: np.ndarray, labels: np.ndarray, k: int) -> Linearised:
    """One regression in which each group, and any rows outside them, have their own effect.

    Averaging scores within groups would not do: the time effects carry one group's effect
    into every other's.
    """
    check_group_dummies(sample, k)
    sample = with_own_trends(sample, labels)
    members = dummies(np.where(labels < 0, k, labels), k + 1)
    controls = Controls.of_covariates(sample).beside(members)
    wanted = np.kron(np.eye(len(sample.arms) - 1), np.eye(k, k + 1))
    vcov = choose_vcov(None, sample, controls)
    fits = (regress_in_groups(sample, y, members, controls, vcov) for y in outcomes)
    return side_by_side([fit.linearised(wanted) for fit in fits])


def with_own_trends(sample: Sample, labels: np.ndarray) -> Sample:
    """Time effects by group. Shared ones would pass a group's own trend off as its effect."""
    if len(sample.absorb) < 2:
        return sample
    unit, time, *others = sample.absorb
    by_group = crossed([time, Column("group", labels.astype(float)).as_factor()])
    return replace(sample, absorb=(unit, by_group, *others))


def panel_cautions(sample: Sample) -> Iterator[str]:
    """What staggered adoption does to the estimates, if it is present."""
    if len(sample.absorb) < 2:
        return
    unit, time = (factor.codes for factor in sample.absorb[:2])
    treated = sample.assigned > 0
    starts = np.full(unit.max() + 1, time.max() + 1)
    np.minimum.at(starts, unit[treated], time[treated])
    dates = np.unique(starts[starts <= time.max()])
    # Under time effects by region, one date has a level in each region, and staggers nothing.
    if np.isin(time[treated & (time > starts[unit])], dates).any():
        within = absorb(treated[:, None] * 1.0, fixed_effects(sample), sample.weights)[treated]
        yield (
            f"Adoption is staggered over {len(dates)} start dates, so units already treated serve"
            f" as controls for later ones, and {np.mean(within < -1e-9):.0%} of treated rows get"
            " negative weight. If effects change with time since adoption, these estimates can be"
            " biased, even in sign, and macrostates that adopt at different dates can differ for"
            " that reason alone. Restrict the data to one adoption date and the never treated to"
            " avoid this."
        )
