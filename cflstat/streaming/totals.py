"""A fit to the rows drawn, completed with the sums of all other rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat.data.sample import Sample
from cflstat.describe import incomplete_note
from cflstat.infer.comparisons import equality_test
from cflstat.infer.covariance import Joint, side_by_side, withheld_test
from cflstat.infer.diagnostics import common_levels
from cflstat.infer.ratios import Moment, Noise, group_ratios
from cflstat.infer.scores import ESTIMANDS, Scores
from cflstat.infer.support import thin_reasons, usual_value, weak_instrument
from cflstat.learn.task import Options
from cflstat.records import Contents, Description, Findings
from cflstat.results import HypothesisTest
from cflstat.stages import Stages
from cflstat.streaming.draw import Drawn
from cflstat.streaming.passes import total
from cflstat.streaming.scoring import Adjustment, Scorer, Sums

_EFFECT_GROUPS = 4


def with_other_rows(contents: Contents, stages: Stages, drawn: Drawn) -> Contents:
    assert contents.model is not None
    sample, settings, adjustment = stages.sample, contents.settings, None
    if contents.findings is not None:
        assert stages.nuisance is not None
        groups = contents.model.grouping
        if settings.target != "effect":
            groups = stages.effect_macrostates(Options(_EFFECT_GROUPS), settings.seed).grouping
        counts = _arm_counts(drawn, sample, weighted=settings.study.propensity == "estimate")
        usual = [usual_value(outcome) for outcome in stages.scores.outcomes]
        adjustment = Adjustment(stages.adjusting_encoder, stages.nuisance, counts, groups, usual)
    shown, like = list(map(common_levels, sample.covariates)), sample.take(np.arange(0))
    scorer = Scorer(settings, drawn.selection, like, shown, contents.model, adjustment)
    sums = total(scorer, drawn.partitions, drawn.census.starts)

    findings, what = contents.findings, "The rules describe"
    if findings is not None and adjustment is not None and isinstance(stages.scores, Scores):
        findings = _findings(findings, sums, stages.scores, adjustment)
        what = (
            f"Effects and tests use the {sums.account.used - findings.learned_on:,} rows that are"
            " independent of those. The rules, diagnostics, balance and overlap describe"
        )
    note = f"The models learned from {len(sample):,} rows drawn at random. {what} the rows drawn."
    description = _description(contents.description, sums, sample, note)
    description = replace(description, partitions=len(drawn.census.lengths))
    return replace(contents, description=description, findings=findings, rows=None)


def _arm_counts(drawn: Drawn, sample: Sample, weighted: bool) -> np.ndarray:
    assigned = sample.instrument or sample.treatment
    counts = drawn.census.strata["weight" if weighted else "rows"].unstack(fill_value=0)
    strata = ("",) if sample.strata is None else sample.strata.levels
    return counts.reindex(index=strata, columns=assigned and assigned.levels).to_numpy(float)


def _description(drawn: Description, sums: Sums, sample: Sample, note: str) -> Description:
    rows, weight, (present, totals) = (sums.arrays[n] for n in ("rows", "weight", "profile"))
    sizes = [np.r_[rows, rows.sum()], np.r_[weight / weight.sum(), 1]]
    means = totals / np.where(present > 0, present, np.nan)
    profile = pd.DataFrame(dict(zip(drawn.profile.columns, [*sizes, *means], strict=True)))
    outdated = incomplete_note(np.any([one.missing for one in sample.covariates], axis=0).sum())
    notes = [one for one in drawn.notes if one not in outdated]
    notes += [*incomplete_note(int(sums.arrays["incomplete"])), note]
    return replace(drawn, account=sums.account, clusters=None, profile=profile, notes=tuple(notes))


def _findings(drawn: Findings, sums: Sums, scores: Scores, adjustment: Adjustment) -> Findings:
    arrays, k = sums.arrays, drawn.layout.groups
    scored = int(arrays["sizes"].sum())
    allowances = [scores.allowance(arm) for _, arm in scores.columns]

    def estimates(name: str) -> Joint:
        return _ratios(arrays[name], allowances, scored)

    def guarded(joint: Joint, pooled: bool) -> Joint:
        sizes, events, first = (
            one if one is None or not pooled else one.sum(axis=-1, keepdims=True)
            for one in (arrays["sizes"], arrays["events"], arrays.get("first stage"))
        )
        assert sizes is not None
        assert events is not None
        weak = weak_instrument(None if first is None else _ratios(first, [1], 0), sizes.shape[-1])
        no_estimate, no_interval = [], []
        for measure, arm in scores.columns:
            own, counted = sizes[:, [0, arm]], events[measure, [0, arm]].sum(axis=0)
            units, rare = (own > 0).sum(axis=0).min(axis=0), adjustment.usual[measure] is not None
            empty, few = thin_reasons(own.sum(axis=0), units, counted if rare else None)
            no_estimate += [thin or faint for thin, faint in zip(empty, weak, strict=True)]
            no_interval += few
        return joint.withholding(no_interval).withholding(no_estimate, estimates_too=True)

    effects, averages = guarded(estimates("effects"), pooled=False), {}
    for name in ESTIMANDS:
        # Overlap belongs to the population, so the rows drawn settle it.
        poor = [why * why.startswith("poor overlap") for why in drawn.averages[name].withheld]
        averages[name] = guarded(estimates(name), pooled=True).withholding(poor, estimates_too=True)
    tests = [equality_test(effects, k, drawn.heterogeneity.null)]
    if "effect groups" in arrays and not drawn.heterogeneity.withheld and effects.usable.all():
        predicted = estimates("effect groups")
        tests.append(equality_test(predicted, adjustment.effect_groups.k, tests[0].null))
    return replace(
        drawn,
        effects=effects,
        averages=averages,
        heterogeneity=_any_of([*tests, drawn.heterogeneity]),
        agreement=1.0,
        learned_on=sums.account.used - scored,
    )


def _ratios(sums: np.ndarray, allowances: list[float], rows: int) -> Joint:
    """Each bundle's sum in each group stands as one row."""
    bundles, k = sums.shape[-2:]
    units, labels = np.divmod(np.arange(bundles * k), k)
    sample, parts = Sample(labels, (), (), np.ones(len(labels)), units), []
    for own, allowance in zip(sums, allowances, strict=True):
        numerator, denominator, mass, error = own.reshape(4, -1)
        residual = np.sqrt(error / np.where(mass > 0, mass, np.inf))
        noise = Noise(np.sqrt(mass), residual, mass, mass**2, allowance)
        parts.append(group_ratios(Moment(numerator, denominator, noise), labels, k, sample, rows))
    return side_by_side(parts).joint()


def _any_of(tests: list[HypothesisTest]) -> HypothesisTest:
    made = [test for test in tests if not test.withheld]
    if not made:
        return withheld_test(tests[-1].null, tests[-1].withheld)
    best = min(made, key=lambda test: test.p_value)
    note = f"The clearest of {len(made)} tests, with its p-value multiplied by {len(made)}."
    return replace(best, p_value=min(len(made) * best.p_value, 1), notes=(note,) * (len(made) > 1))
