"""A fit to the rows drawn, completed with the sums of all other rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat.data.sample import Sample
from cflstat.infer.comparisons import equality_test
from cflstat.infer.covariance import Joint, side_by_side, withheld_test
from cflstat.infer.diagnostics import common_levels, means_of
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.infer.scores import ESTIMANDS, Scores
from cflstat.infer.support import POOR_OVERLAP, Doubts, thin_reasons, usual_value, weak_instrument
from cflstat.learn.task import Options
from cflstat.macrostates.describe import incomplete_note
from cflstat.macrostates.records import SAME_EFFECT, Contents, Description, Findings, GroupEffects
from cflstat.macrostates.stages import Stages
from cflstat.macrostates.streaming.draw import Drawn
from cflstat.macrostates.streaming.passes import total
from cflstat.macrostates.streaming.scoring import Adjustment, Scorer, Sums
from cflstat.report.results import HypothesisTest

_EFFECT_GROUPS = 4
_COUNTS: tuple[str, ...] = ("sizes", "events", "first stage")


def with_other_rows(contents: Contents, stages: Stages, drawn: Drawn) -> Contents:
    assert contents.model is not None
    sample, settings, adjustment = stages.sample, contents.settings, None
    if contents.findings is not None:
        assert stages.nuisance is not None
        groups = contents.model.grouping
        if settings.target != "effect":
            groups = stages.effect_macrostates(Options(_EFFECT_GROUPS)).grouping
        counts = _arm_counts(drawn, sample, stages.weighted_shares)
        usual = [usual_value(outcome) for outcome in stages.scores.outcomes]
        assert contents.description.tally is not None
        encoder, cells = stages.adjusting_encoder, len(contents.description.tally)
        adjustment = Adjustment(encoder, stages.nuisance, counts, groups, usual, cells)
    shown, like = list(map(common_levels, sample.covariates)), sample.take(np.arange(0))
    scorer = Scorer(settings, drawn.selection, like, shown, contents.model, adjustment)
    sums = total(scorer, drawn.partitions, drawn.census.starts)

    findings, what = contents.findings, "The rules describe"
    if findings is not None and adjustment is not None and isinstance(stages.scores, Scores):
        findings = _findings(findings, sums, stages.scores, adjustment)
        what = (
            f"Effects and tests use the {sums.account.used - findings.learned_on:,} rows that are"
            " independent of those. The rules, balance, attrition and overlap describe"
        )
    note = f"The models learned from {len(sample):,} rows drawn at random. {what} the rows drawn."
    description = _description(contents.description, sums, sample, note)
    description = replace(
        description, partitions=len(drawn.census.lengths), tally=sums.arrays.get("tally")
    )
    return replace(contents, description=description, findings=findings, rows=None)


def _arm_counts(drawn: Drawn, sample: Sample, weighted: bool) -> np.ndarray:
    assigned = sample.instrument or sample.treatment
    counts = drawn.census.strata["weight" if weighted else "rows"].unstack(fill_value=0)
    strata = ("",) if sample.strata is None else sample.strata.levels
    return counts.reindex(index=strata, columns=assigned and assigned.levels).to_numpy(float)


def _description(drawn: Description, sums: Sums, sample: Sample, note: str) -> Description:
    rows, weight = sums.arrays["rows"], sums.arrays["weight"]
    sizes = [np.r_[rows, rows.sum()], np.r_[weight / weight.sum(), 1]]
    means = means_of(sums.arrays["profile"])
    profile = pd.DataFrame(dict(zip(drawn.profile.columns, [*sizes, *means], strict=True)))
    outdated = incomplete_note(sample.incomplete)
    notes = [one for one in drawn.notes if one not in outdated]
    notes += [*incomplete_note(int(sums.arrays["incomplete"])), note]
    return replace(drawn, account=sums.account, clusters=None, profile=profile, notes=tuple(notes))


def _findings(drawn: Findings, sums: Sums, scores: Scores, adjustment: Adjustment) -> Findings:
    arrays, k = sums.arrays, drawn.layout.groups
    scored = int(arrays["sizes"].sum())
    counts: dict[str, np.ndarray] = {name: own for name, own in arrays.items() if name in _COUNTS}
    pooled = {name: own.sum(axis=-1, keepdims=True) for name, own in counts.items()}
    each, overall = (_doubts(one, scores, adjustment) for one in (counts, pooled))
    effects, averages = {}, {}
    for name in ESTIMANDS:
        # Overlap belongs to the population, so the rows drawn settle it.
        joint = each.also(_poor_overlap(drawn.effects[name].joint)).guard(_ratios(arrays[name]))
        whole = _ratios(arrays[name].sum(axis=-1, keepdims=True))
        averages[name] = overall.also(_poor_overlap(drawn.averages[name])).guard(whole)
        sizes, (totals, masses) = (
            arrays[name][:, 1].sum(axis=1),
            arrays[f"{name} controls"].swapaxes(0, 1),
        )
        shares = sizes / sizes.sum(axis=1, keepdims=True)
        means = totals / np.where(masses > 0, masses, np.nan)
        effects[name] = GroupEffects(joint, shares.ravel(), means.ravel())
    own, null = effects[drawn.estimand], drawn.heterogeneity.null
    tests = [equality_test(own.joint, k, null)]
    if "effect groups" in arrays and not drawn.heterogeneity.withheld and own.joint.usable.all():
        predicted = _ratios(arrays["effect groups"])
        tests.append(equality_test(predicted, adjustment.effect_groups.k, null))
    assigned = arrays["arms"].reshape(-1, k)
    diagnostics = drawn.diagnostics.assign(
        treated_rows=assigned[[arm for _, arm in scores.columns]].ravel(),
        control_rows=np.tile(assigned[0], len(scores.columns)),
        control_mean=own.control_means,
    )
    return replace(
        drawn,
        effects=effects,
        averages=averages,
        heterogeneity=_any_of([*tests, drawn.heterogeneity]),
        interaction=replace(tests[0], null=SAME_EFFECT),
        diagnostics=diagnostics,
        agreement=1.0,
        learned_on=sums.account.used - scored,
    )


def _poor_overlap(drawn: Joint) -> list[str]:
    return [reason if reason.startswith(POOR_OVERLAP) else "" for reason in drawn.withheld]


def _doubts(counts: dict[str, np.ndarray], scores: Scores, adjustment: Adjustment) -> Doubts:
    """The last axis of every count is the groups."""
    sizes, thin = counts["sizes"], []
    for measure, arm in scores.columns:
        own, events = sizes[:, [0, arm]], counts["events"][measure, [0, arm]].sum(axis=0)
        units, rare = (own > 0).sum(axis=0).min(axis=0), adjustment.usual[measure] is not None
        thin.append(thin_reasons(own.sum(axis=0), units, events if rare else None))
    first_stage = _ratios(counts["first stage"]) if "first stage" in counts else None
    return Doubts.of(thin, weak_instrument(first_stage, sizes.shape[-1]))


def _ratios(sums: np.ndarray) -> Joint:
    """Each bundle's sum in each group stands as one row."""
    bundles, k = sums.shape[-2:]
    units, labels = np.divmod(np.arange(bundles * k), k)
    sample, parts = Sample(labels, (), (), np.ones(len(labels)), units), []
    for numerator, denominator, mass in sums.reshape(len(sums), 3, -1):
        parts.append(group_ratios(Moment(numerator, denominator, np.sqrt(mass)), labels, k, sample))
    return side_by_side(parts).joint()


def _any_of(tests: list[HypothesisTest]) -> HypothesisTest:
    made = [test for test in tests if not test.withheld]
    if not made:
        return withheld_test(tests[-1].null, tests[-1].withheld)
    best = min(made, key=lambda test: test.p_value)
    note = f"The clearest of {len(made)} tests, with its p-value multiplied by {len(made)}."
    return replace(best, p_value=min(len(made) * best.p_value, 1), notes=(note,) * (len(made) > 1))
