"""A fit to the rows drawn, completed with the sums of all other rows.

The sums are those of `infer`, and become results by the same methods as a table in memory's do.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat._base.notes import IncompleteRows, RowsDrawn
from cflstat._base.reasons import Reasons
from cflstat.data.sample import Sample
from cflstat.infer.covariance import VcovEstimate, stack
from cflstat.infer.diagnostics import size_columns
from cflstat.infer.hypotheses import bonferroni_test, equality_test
from cflstat.infer.means import common_levels, means_of
from cflstat.infer.population import GroupEffects
from cflstat.infer.ratios import RatioSums
from cflstat.infer.scores import Scores
from cflstat.infer.support import Support, poor_overlap, usual_value
from cflstat.learn.task import Options
from cflstat.macrostates.describe import incomplete_notes
from cflstat.macrostates.records import Description, Findings, FitRecord
from cflstat.macrostates.stages import Stages
from cflstat.macrostates.streaming.draw import Drawn
from cflstat.macrostates.streaming.passes import total
from cflstat.macrostates.streaming.scoring import Adjustment, Scorer
from cflstat.macrostates.streaming.sums import EffectSums, Sums

# The test for any heterogeneity also compares so many groups of predicted effect, on all rows.
_EFFECT_GROUPS = 4


def with_other_rows(record: FitRecord, stages: Stages, drawn: Drawn) -> FitRecord:
    assert record.model is not None
    assert record.rows is not None
    sample, findings = stages.sample, record.findings
    scorer = Scorer(
        settings=record.settings,
        selection=drawn.selection,
        like=sample.take(np.arange(0)),
        shown=[common_levels(column) for column in sample.covariates],
        model=record.model,
        adjustment=None if findings is None else _adjustment(record, stages, drawn),
    )
    sums = total(scorer, drawn.partitions, drawn.census.starts)
    scored = None
    if findings is not None:
        findings = _findings(findings, sums, stages.scores, sample.weights, record.rows.labels)
        scored = sums.account.used - findings.learned_on
    description = _description(record.description, sums, RowsDrawn(len(sample), scored))
    description = replace(description, partitions=len(drawn.census.lengths))
    return replace(record, description=description, findings=findings, rows=None)


def _adjustment(record: FitRecord, stages: Stages, drawn: Drawn) -> Adjustment:
    further_rows, tally = stages.scored.further_rows, record.description.tally
    assert further_rows is not None
    assert tally is not None
    effect_groups = None
    if not record.settings.from_effects:
        effect_groups = stages.effect_macrostates(Options(_EFFECT_GROUPS)).grouping
    return Adjustment(
        further_rows=further_rows,
        arm_counts=_arm_counts(drawn, stages.sample, further_rows.by_weight),
        effect_groups=effect_groups,
        usual=[usual_value(outcome) for outcome in stages.scores.outcomes],
        tally_cells=len(tally),
    )


def _arm_counts(drawn: Drawn, sample: Sample, by_weight: bool) -> np.ndarray:
    counts = drawn.census.strata["weight" if by_weight else "rows"].unstack(fill_value=0)
    strata = ("",) if sample.strata is None else sample.strata.levels
    return counts.reindex(index=strata, columns=sample.assigned_factor.levels).to_numpy(float)


def _description(drawn: Description, sums: Sums, note: RowsDrawn) -> Description:
    totals = sums.profile
    assert totals is not None
    sizes = [np.r_[totals.rows, totals.rows.sum()], np.r_[totals.weight / totals.weight.sum(), 1]]
    columns = [*sizes, *means_of(totals.values)]
    kept = [one for one in drawn.notes if not isinstance(one, IncompleteRows)]
    return replace(
        drawn,
        account=sums.account,
        clusters=None,
        profile=pd.DataFrame(dict(zip(drawn.profile.columns, columns, strict=True))),
        notes=(*kept, *incomplete_notes(totals.incomplete), note),
        tally=None if sums.effects is None else sums.effects.tally,
    )


def _findings(
    drawn: Findings, sums: Sums, scores: Scores, weights: np.ndarray, labels: np.ndarray
) -> Findings:
    """`scores`, `weights` and `labels` are those of the rows drawn.

    Overlap belongs to the population, so those rows settle it.
    """
    effects, k = sums.effects, drawn.layout.groups
    assert effects is not None
    by_macrostate, overall = {}, {}
    for name, ratios in effects.ratios.items():
        overlap = poor_overlap(scores, weights, labels, k, name)
        population = np.array([one.denominator.sum(axis=0) for one in ratios])
        estimates = _supported(effects, name, scores, overlap)
        by_macrostate[name] = GroupEffects.of(estimates, population, effects.controls[name])
        overlap = poor_overlap(scores, weights, np.zeros_like(labels), 1, name)
        overall[name] = _supported(effects.pooled(), name, scores, overlap)

    default = by_macrostate[drawn.estimand]
    interaction = equality_test(default.effects, k)
    tests = [interaction]
    testable = drawn.heterogeneity.withheld is None and default.effects.usable.all()
    if effects.by_predicted_effect and testable:
        groups = len(effects.by_predicted_effect[0].magnitude)
        tests.append(equality_test(_estimates(effects.by_predicted_effect), groups))
    sizes = size_columns(drawn.layout, effects.arm_sizes, default.control_means)
    return replace(
        drawn,
        by_macrostate=by_macrostate,
        overall=overall,
        heterogeneity=bonferroni_test([*tests, drawn.heterogeneity]),
        interaction=interaction,
        diagnostics=drawn.diagnostics.assign(**sizes),
        agreement=1.0,
        learned_on=sums.account.used - int(effects.cells.rows.sum()),
    )


def _supported(sums: EffectSums, estimand: str, scores: Scores, overlap: Reasons) -> VcovEstimate:
    first_stage = _estimates(sums.first_stage) if sums.first_stage else None
    support = Support.of(scores.columns, [sums.cells], first_stage, overlap)
    return support.applied_to(_estimates(sums.ratios[estimand]))


def _estimates(ratios: Sequence[RatioSums]) -> VcovEstimate:
    return stack([sums.estimates() for sums in ratios]).with_vcov()
