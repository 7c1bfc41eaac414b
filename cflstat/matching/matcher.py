"""Our own engine: from the complete rows and a plan to a design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import stream
from cflstat.data.column import Column
from cflstat.data.formula.design import blocks_of, dense
from cflstat.matching.calipers import SCORE, on_covariates
from cflstat.matching.design import Design
from cflstat.matching.distance import Distance, estimate_scores
from cflstat.matching.inputs import Inputs
from cflstat.matching.mahalanobis import whiten
from cflstat.matching.pairing import Pool, pair
from cflstat.matching.plan import Plan
from cflstat.matching.source import ScoreSource


@dataclass(frozen=True, eq=False)
class Criteria:
    """What rows are compared on: the distance, and the columns of `mahvars` and of the calipers."""

    distance: Distance
    mahvars: Sequence[Column]
    caliper_columns: Sequence[Column]

    @property
    def given_scores(self) -> Column | None:
        return self.distance if isinstance(self.distance, Column) else None

    def take(self, rows: np.ndarray) -> Criteria:
        scores = self.given_scores
        return Criteria(
            distance=self.distance if scores is None else scores.take(rows),
            mahvars=[column.take(rows) for column in self.mahvars],
            caliper_columns=[column.take(rows) for column in self.caliper_columns],
        )


def make_match(inputs: Inputs, criteria: Criteria, plan: Plan) -> tuple[Design, ScoreSource | None]:
    """Estimate the score, discard rows outside the common support, and then pair or subclassify."""
    sample, treated = inputs.sample, inputs.sample.arm == 1
    scores = estimate_scores(criteria.distance, inputs, plan)
    if scores is None:
        every_row = np.ones(len(sample), bool)
        design = Design(plan, treated, sample.weights, every_row, None, None)
    else:
        eligible = _common_support(scores.values, treated, plan.discard)
        design = Design(plan, treated, sample.weights, eligible, scores.values, scores.propensity)

    if plan.method == "subclass":
        design = replace(design, subclass=_subclasses(design))
    elif plan.makes_pairs:
        design = replace(design, pairs=_pairs(design, inputs, criteria))
    return design, None if scores is None else scores.source


def _common_support(score: np.ndarray, treated: np.ndarray, discard: str) -> np.ndarray:
    """The rows that remain once the named arms lose those outside the other arm's range."""
    eligible = np.ones(len(score), bool)
    for name, in_arm in (("treated", treated), ("control", ~treated)):
        if discard in (name, "both"):
            other_arm = score[~in_arm]
            in_range = (other_arm.min() <= score) & (score <= other_arm.max())
            eligible &= ~in_arm | in_range
    if not (eligible & treated).any() or not (eligible & ~treated).any():
        raise CflstatError("One arm has no row within the other's scores, so there is no overlap.")
    return eligible


def _subclasses(design: Design) -> np.ndarray:
    """Cut at quantiles of the focal rows' scores (Rosenbaum and Rubin 1984).

    A subclass that lacks an arm joins the next, or the one before if it is the last.
    """
    assert design.score is not None
    count = design.plan.subclass
    cuts = np.quantile(design.score[design.focal], np.linspace(0, 1, count + 1)[1:-1])
    interval = np.searchsorted(cuts, design.score, side="right")
    treated_rows = np.bincount(interval[design.eligible & design.treated], minlength=count)
    control_rows = np.bincount(interval[design.eligible & ~design.treated], minlength=count)

    subclass = np.zeros(count, np.intp)
    finished = 0
    has_treated = has_control = False
    for at in range(count):
        subclass[at] = finished
        has_treated |= treated_rows[at] > 0
        has_control |= control_rows[at] > 0
        if has_treated and has_control:
            finished += 1
            has_treated = has_control = False
    last = max(finished - 1, 0)
    return np.minimum(subclass, last)[interval]


def _pairs(design: Design, inputs: Inputs, criteria: Criteria) -> np.ndarray:
    """For the ATE each arm is the focal one in turn (Abadie and Imbens 2006)."""
    plan, pool = design.plan, _pool(design, inputs, criteria)
    pairs = np.vstack([pair(pool, design.treated, arm, plan) for arm in plan.focal_arms])
    if not len(pairs):
        raise _nobody_matched(plan, inputs.strata)
    return pairs


def _pool(design: Design, inputs: Inputs, criteria: Criteria) -> Pool:
    plan, eligible, rows = design.plan, design.eligible, len(design.treated)
    score = np.zeros(rows) if design.score is None else design.score
    if plan.ties == "order":
        tiebreak = np.arange(rows)
    else:
        tiebreak = stream(plan.seed, "ties").permutation(rows)
    points = None
    if plan.mahalanobis:
        covariates = _mahalanobis_covariates(inputs, criteria.mahvars)
        points = whiten(covariates, design.treated, design.sampling_weights, eligible)
    score_width = np.inf
    if plan.caliper is not None:
        score_width = plan.caliper.width_in_units(score[eligible])

    columns = [column.values for column in criteria.caliper_columns]
    widths = [
        caliper.width_in_units(values[eligible])
        for caliper, values in zip(on_covariates(plan.calipers), columns, strict=True)
    ]
    return Pool(
        eligible=eligible,
        stratum=np.zeros(rows, np.intp) if inputs.strata is None else inputs.strata.codes,
        score=score,
        score_width=score_width,
        tiebreak=tiebreak,
        points=points,
        caliper_values=np.array(columns).reshape(len(columns), rows).T,
        caliper_widths=np.array(widths),
    )


def _mahalanobis_covariates(inputs: Inputs, mahvars: Sequence[Column]) -> np.ndarray:
    """Rows by covariates, without the constant: those of `mahvars`, or else the formula's."""
    if not mahvars:
        return inputs.regressors.dense(slice(None))[1:].T
    blocks = blocks_of([column.trimmed() for column in mahvars])
    return dense(blocks, len(inputs.sample))[1:].T


def _nobody_matched(plan: Plan, strata: Column | None) -> CflstatError:
    conditions = []
    for caliper in plan.calipers:
        unit = "SDs of" if caliper.standardised else "on"
        variable = "the score" if caliper.name == SCORE else caliper.name
        conditions.append(f"lies within {caliper.width:g} {unit} {variable}")
    if strata is not None:
        conditions.append(f"shares a stratum of {strata.name}")
    return CflstatError(
        f"Nobody was matched: no treated and control pair {' and '.join(conditions)}."
        " Widen the caliper or use coarser strata."
    )
