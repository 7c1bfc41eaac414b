"""What a fit can be asked about its partition.

Each function checks its options, has `coarsening` compute, and adds the words of `report`.
`coarsening` loads torch, so it is imported only when a question needs it.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction, true_or_false, whole_number
from cflstat._base.limits import MAX_K
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit import members
from cflstat.api.fit.state import FitState
from cflstat.data import provenance
from cflstat.data.groups import read_groups
from cflstat.data.sample import build_sample
from cflstat.data.study import describe_study
from cflstat.data.table import Table, unused_name
from cflstat.report import coarsening as words
from cflstat.report.results import (
    CausalMacrostates,
    ExperimentPlan,
    HypothesisTest,
    Importance,
    OutcomeMacrostates,
    Report,
    Rules,
)

if TYPE_CHECKING:
    from cflstat.coarsening.outcomes import OutcomePartition

# More groups than this are probably an id, each of whose groups fits its own rows perfectly.
_MOST_WITHIN_GROUPS = 20 * MAX_K
# For each macrostate: a plan with more is no longer a short list of things to impose.
_MOST_PROFILES = 100
_MOST_PRINTED_COVARIATES = 8


def outcome_macrostates(fit: FitState, k: int | str | None, level: float) -> OutcomeMacrostates:
    from cflstat.coarsening.outcomes import probability_table

    level = fraction("level", level)
    with one_thread():
        partition = _outcome_partition(fit, k)
        table, vcov = probability_table(partition, fit.halves, level)
        rules = Rules.of(partition.rules(), words.OUTCOME_RULES_TITLE)
    return OutcomeMacrostates(
        words.OUTCOMES_TITLE,
        words.worded_probabilities(table),
        (_cross_fitting_note(fit),),
        level=level,
        _covariance=vcov,
        k=partition.k,
        labels=fit.per_row(partition.labels, "outcome_macrostate"),
        rules=rules,
    )


def deviations(fit: FitState) -> Report:
    from cflstat.coarsening import approximate

    with one_thread():
        table = approximate.deviations(fit.stages, fit.labels)
    return Report(words.DEVIATIONS_TITLE, table, (words.DEVIATIONS,))


def regularity(fit: FitState, k: int | str | None, epsilon: float | None) -> Report:
    from cflstat.coarsening.outcomes import pair_regularity

    if epsilon is not None:
        epsilon = fraction("epsilon", epsilon)
    with one_thread():
        partition = _outcome_partition(fit, k)
        bounds = pair_regularity(fit.rows.sample, partition, fit.labels, epsilon)
    notes = (words.REGULARITY, words.outcome_cells(partition.most_cells))
    return Report(words.REGULARITY_TITLE, words.worded_regularity(bounds), notes)


def within_test(fit: FitState, groups: Any, data: Any) -> HypothesisTest:
    from cflstat.coarsening import approximate

    if groups is None:
        fit.check_data(data)
        codes = None
    else:
        codes = _group_codes(fit, groups, data)
    with one_thread():
        statistic = approximate.within_test(fit.halves, codes)
    test = HypothesisTest.of(words.within_null(given_groups=groups is not None), statistic)
    if statistic.withheld is not None:
        return test
    return replace(test, notes=(*test.notes, _cross_fitting_note(fit)))


def importance(fit: FitState, by_pair: bool, level: float) -> Importance:
    from cflstat.coarsening.importance import importance_table

    fit.require_several()
    by_pair = true_or_false("by_pair", by_pair)
    level = fraction("level", level)
    with one_thread():
        table = importance_table(fit.halves, by_pair, level)
    notes = (words.IMPORTANCE, _cross_fitting_note(fit))
    return Importance(words.IMPORTANCE_TITLE, table, notes, level=level)


def plan_experiment(
    fit: FitState, margin: float, profiles: int, power: float, level: float
) -> ExperimentPlan:
    from cflstat.coarsening.experiment import choose_profiles

    _require_observational(fit)
    profiles = whole_number("profiles", profiles, 1, _MOST_PROFILES)
    margin = fraction("margin", margin)
    power = fraction("power", power)
    level = fraction("level", level)
    with one_thread():
        chosen = choose_profiles(
            fit.stages,
            fit.labels,
            fit.k,
            profiles=profiles,
            margin=margin,
            power=power,
            level=level,
        )

    plan = pd.DataFrame({"macrostate": chosen.macrostates + 1, "assign": chosen.assigned})
    covariates = _covariates_at(fit, chosen.rows)
    # Where names clash, the printed table renames the covariate and `profiles` the plan's column.
    printed = covariates.iloc[:, :_MOST_PRINTED_COVARIATES]
    printed = printed.rename(columns=lambda name: unused_name(name, plan.columns))
    added = {unused_name(name, covariates.columns): plan[name] for name in plan.columns}
    total = int(chosen.assigned.sum())
    return ExperimentPlan(
        words.PLAN_TITLE,
        plan.join(printed),
        (words.experiment_plan(total, margin, power),),
        profiles=covariates.assign(**added),
        rows=fit.rows.sample.rows[chosen.rows],
        total=total,
    )


def causal_macrostates(
    fit: FitState,
    experiment: Any,
    margin: float,
    cluster: str | None,
    weights: str | None,
    level: float,
) -> CausalMacrostates:
    from cflstat.coarsening.experiment import merge_equivalent

    _require_observational(fit)
    margin = fraction("margin", margin)
    level = fraction("level", level)
    table = Table(experiment)
    study = describe_study(table, cluster=cluster, weights=weights)
    sample, account = build_sample(table, study, fit.settings.formula.outcome_columns(table), ())
    causal = merge_equivalent(sample, fit.label(table)[sample.rows], fit.k, margin, level)

    merged = pd.DataFrame(
        {
            "macrostate": np.arange(1, fit.k + 1),
            "causal_macrostate": causal.groups + 1,
            "rows": causal.rows,
        }
    )
    labels = None
    if fit.record.rows is not None:
        labels = fit.per_row(causal.groups[fit.labels], "causal_macrostate")
    comparisons = words.worded_comparisons(causal.comparisons)
    return CausalMacrostates(
        words.CAUSAL_TITLE,
        merged,
        (words.experiment_rows(account), *words.unmerged(set(causal.comparisons["verdict"]))),
        k=causal.k,
        groups=causal.groups + 1,
        labels=labels,
        comparisons=Report(words.COMPARISONS_TITLE, comparisons, (words.equivalence(margin),)),
        _observational=partial(members.predict, fit),
    )


def _outcome_partition(fit: FitState, k: object) -> OutcomePartition:
    from cflstat.coarsening.outcomes import learn_outcome_partition

    size = None if k is None or k == "auto" else whole_number("k", k, 1, MAX_K)
    if size not in fit.outcome_partitions:
        partition = learn_outcome_partition(fit.rows.sample, fit.settings, fit.labels, size)
        fit.outcome_partitions[size] = partition
    return fit.outcome_partitions[size]


def _cross_fitting_note(fit: FitState) -> str:
    return words.cross_fitting(len(fit.halves.rows), fit.halves.total_rows)


def _group_codes(fit: FitState, groups: Any, data: Any) -> np.ndarray:
    """The user's group of each row used, from 0. Rows that lack one form a group too."""
    table = fit.table_or(data)
    column = read_groups(groups, table, "groups")
    provenance.refuse_final_labels(groups, table, fit.settings.formula.outcome_sources)
    column = column.take(fit.rows.sample.rows).as_factor()
    codes = column.codes
    if column.missing.any():
        codes = codes + 1  # their code is -1
    whole_number("The number of groups", codes.max() + 1, 1, _MOST_WITHIN_GROUPS)
    return codes


def _covariates_at(fit: FitState, rows: np.ndarray) -> pd.DataFrame:
    """These rows of the sample, as the user's own columns or, in a loaded fit, as its terms."""
    sample = fit.rows.sample
    if fit.table is None:
        return pd.DataFrame({one.name: one.take(rows).series() for one in sample.covariates})
    names = fit.settings.formula.covariate_sources
    positions = sample.rows[rows]
    return pd.DataFrame({name: fit.table.series(name).iloc[positions].array for name in names})


def _require_observational(fit: FitState) -> None:
    fit.require_several()
    if fit.record.findings is not None:
        raise CflstatError(
            "An experiment on macrostates imposes the covariates themselves. Refit without"
            f" {arg('treatment')}, with every cause in the formula."
        )
