"""How well a fit's macrostates stand for their members, and which covariates they rest on."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from cflstat._base.folds import scatter
from cflstat._base.runtime import in_threads, stream
from cflstat.coarsening.halves import Halves
from cflstat.data.sample import Sample
from cflstat.infer.covariance import InfluenceEstimate, average
from cflstat.infer.hypotheses import one_sided_test
from cflstat.infer.intervals import estimate_table, proportion_table
from cflstat.infer.ratios import Moment, group_ratios
from cflstat.learn.conditional import fit_conditional
from cflstat.learn.macrostates import row_deviations
from cflstat.learn.predictors import probabilities
from cflstat.learn.task import Task
from cflstat.macrostates.stages import Stages
from cflstat.report.results import HypothesisTest, Importance, Report

_SHUFFLED_CELLS = 4_000_000
_CALIBRATION_GROUPS = 10


def deviations(stages: Stages, labels: np.ndarray) -> Report:
    labels, weights = labels[stages.training_rows], stages.task.weights
    gaps = row_deviations(stages.probabilities(), labels, weights)
    groups = {str(state + 1): labels == state for state in np.unique(labels)} | {"all": labels >= 0}
    rows = []
    for name, own in groups.items():
        mean = np.average(gaps[own], weights=weights[own])
        rows.append((name, int(own.sum()), mean, *np.quantile(gaps[own], [0.95, 1])))
    note = (
        "A row's deviation is the largest gap, over outcome bins, between its estimated chance and"
        " its macrostate's. The estimate is blurred at a boundary, which the worst rows lie along."
    )
    table = pd.DataFrame(rows, columns=["macrostate", "rows", "average", "percentile_95", "worst"])
    return Report("How far members stray from their macrostate", table, (note,))


def calibration(stages: Stages) -> pd.DataFrame:
    """In each arm, outcome bins grouped by their held-out chance, and how often they came up."""
    task, chances = stages.task, stages.conditional.held_out_chances
    assert chances is not None
    sample, classes, parts = stages.sample.take(stages.training_rows), task.classes, []
    chances = chances.reshape(len(task), task.arms, -1, classes.width)[:, :, 0]
    codes = classes.codes.reshape(len(task), task.arms, -1)[:, :, 0]
    assigned = sample.instrument or sample.treatment
    arms = [f"{assigned.name} = {one}" for one in assigned.levels or ()] if assigned else []
    for arm, name in enumerate(arms or ["all rows"]):
        own, predicted = task.arm == arm, chances[:, arm, : classes.sizes[0]]
        cuts = np.quantile(predicted[own], np.linspace(0, 1, _CALIBRATION_GROUPS + 1)[1:-1])
        group = np.searchsorted(cuts, predicted)
        for at in np.unique(group[own]):
            inside = group == at
            hits, count = inside[np.arange(len(task)), codes[:, arm]], inside.sum(axis=1)
            joint = group_ratios(
                Moment(1.0 * hits, 1.0 * count), own - 1, 1, sample.sampling
            ).with_vcov()
            mean = np.average(predicted[own], weights=inside[own] * task.weights[own, None])
            label = pd.DataFrame({"arm": [name], "predicted": mean})
            parts.append(proportion_table(joint, label, count[own].sum(keepdims=True), 0.95))
    return pd.concat(parts, ignore_index=True).rename(columns={"estimate": "observed"})


def within_test(halves: Halves, groups: np.ndarray | None) -> HypothesisTest:
    """The groups get their held-out rows' own shares, which no model of noise can beat."""
    stages = Stages(halves.sample, halves.settings)
    task, rng = stages.task, stream(halves.settings.seed, "within")

    def one_half(at: int) -> InfluenceEstimate:
        held_out = halves.models[at].held_out
        labels = halves.labels[at] if groups is None else groups[halves.rows]
        model = fit_conditional(
            task.take(np.flatnonzero(~held_out)), stages.distribution_options, rng
        )
        chances = probabilities(model.predictor, task.features)
        full = task.classes.log_likelihood(chances.reshape(len(task), -1, task.classes.width))
        grouped = task.classes.log_likelihood(_distributions(task, labels, held_out, 1e-6)[labels])
        return _mean(full - grouped, held_out, halves.sample)

    what = "macrostates" if groups is None else "these groups"
    null = f"within {what}, the covariates predict the outcome no further"
    test = HypothesisTest.of(null, one_sided_test(average(map(one_half, (0, 1)))))
    return replace(test, notes=() if test.withheld else (halves.note,))


def importance(halves: Halves, by_pair: bool, level: float) -> Importance:
    """What is lost on held-out rows when one covariate is shuffled among them."""
    task, k = Stages(halves.sample, halves.settings).task, halves.k
    pairs = list(combinations(range(k), 2)) if by_pair else [(0, k)]
    covariates, rng = halves.sample.covariates, stream(halves.settings.seed, "importance")
    most = int(np.clip(_SHUFFLED_CELLS / len(covariates) ** 2, 1_500, 15_000))
    parts = []
    for half, labels in zip(halves.models, halves.labels, strict=True):
        rows = np.flatnonzero(half.held_out)
        rows = rows[scatter(len(rows), most)]
        classes = task.classes.take(rows)
        known = _distributions(task, labels, ~half.held_out, 5, k)
        evidence = np.column_stack([classes.log_likelihood(one[None]) for one in known])
        parts.append(
            (half, halves.sample.take(rows), labels[rows], evidence, rng.permutation(len(rows)))
        )

    def of_covariate(at: int) -> pd.DataFrame:
        losses, moved = [], []
        for half, sample, before, evidence, shuffle in parts:
            columns = list(sample.covariates)
            columns[at] = columns[at].take(shuffle)
            after, everyone = half.label(columns), np.arange(len(sample))
            loss = evidence[everyone, before] - evidence[everyone, after]
            low, high = np.minimum(before, after), np.maximum(before, after)
            moves = [(low == a) & (high == b) if by_pair else low < high for a, b in pairs]
            losses.append([_mean(loss * move, everyone >= 0, sample) for move in moves])
            moved.append([np.average(move, weights=sample.weights) for move in moves])
        label = pd.DataFrame({"covariate": [covariates[at].name]})
        joints = (replace(average(both), withheld=(None,)) for both in zip(*losses, strict=True))
        with np.errstate(invalid="ignore", divide="ignore"):  # an unused covariate loses exactly 0
            table = pd.concat([estimate_table(one, label, level) for one in joints])
        table = table[["covariate", "estimate", "conf_low", "conf_high"]]
        if by_pair:
            table.insert(0, "pair", [f"{a + 1} and {b + 1}" for a, b in pairs])
        return table.rename(columns={"estimate": "importance"}).assign(moved=np.mean(moved, axis=0))

    table = pd.concat(in_threads(of_covariate, range(len(covariates))), ignore_index=True)
    order = np.lexsort([-table["importance"], np.arange(len(table)) % len(pairs)])
    note = (
        "importance is the information about the outcome, in nats a row, that the macrostates lose"
        " when the covariate is shuffled; moved is the share of rows that then change macrostate."
        " Correlated covariates share their credit."
    )
    title = "Which covariates define the macrostates"
    return Importance(
        title, table.iloc[order].reset_index(drop=True), (note, halves.note), level=level
    )


def _distributions(
    task: Task, labels: np.ndarray, rows: np.ndarray, prior_rows: float, k: int = 0
) -> np.ndarray:
    counts = task.classes.counts(labels, k or labels.max() + 1, task.weights * rows)
    counts = counts + prior_rows * task.classes.shares(task.weights)
    return counts / counts.sum(axis=-1, keepdims=True)


def _mean(values: np.ndarray, rows: np.ndarray, sample: Sample) -> InfluenceEstimate:
    return group_ratios(Moment(values, np.ones(len(values))), rows - 1, 1, sample.sampling)
