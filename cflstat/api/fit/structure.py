"""What a fit can be asked about its partition. Each answer is delegated to `coarsening`."""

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
from cflstat.report import wording
from cflstat.report.reasons import worded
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


def outcome_macrostates(fit: FitState, k: int | str | None, level: float) -> OutcomeMacrostates:
    from cflstat.coarsening.outcomes import chance_table

    level = fraction("level", level)
    with one_thread():
        found = _outcome_partition(fit, k)
        table, covariance = chance_table(found, fit.halves, level)
        rules = Rules.of(found.rules(), "Outcome macrostates in words")
    return OutcomeMacrostates(
        "Chance of each outcome macrostate in each cause macrostate",
        worded(table),
        (fit.halves.note,),
        level=level,
        _covariance=covariance,
        k=found.k,
        labels=fit.per_row(found.labels, "outcome_macrostate"),
        rules=rules,
    )


def deviations(fit: FitState) -> Report:
    from cflstat.coarsening import approximate

    with one_thread():
        return approximate.deviations(fit.stages, fit.labels)


def regularity(fit: FitState, k: int | str | None, epsilon: float | None) -> Report:
    from cflstat.coarsening.outcomes import pair_regularity

    with one_thread():
        found = _outcome_partition(fit, k)
        return pair_regularity(fit.rows.sample, found, fit.labels, epsilon)


def within_test(fit: FitState, groups: Any, data: Any) -> HypothesisTest:
    from cflstat.coarsening import approximate

    codes = None
    if groups is None:
        fit.check_data(data)
    else:
        table, formula = fit.table_or(data), fit.settings.formula
        column = read_groups(groups, table, "groups")
        provenance.refuse_final_labels(groups, table, formula.outcome_sources)
        column = column.take(fit.rows.sample.rows).as_factor()
        codes = column.codes + column.missing.any()  # missing is a group too
        whole_number("The number of groups", codes.max() + 1, 1, 20 * MAX_K)
    with one_thread():
        return approximate.within_test(fit.halves, codes)


def importance(fit: FitState, by_pair: bool, level: float) -> Importance:
    from cflstat.coarsening import approximate

    fit.require_several()
    with one_thread():
        return approximate.importance(
            fit.halves, true_or_false("by_pair", by_pair), fraction("level", level)
        )


def plan_experiment(
    fit: FitState, margin: float, profiles: int, power: float, level: float
) -> ExperimentPlan:
    from cflstat.coarsening.experiment import events, rows_needed, typical_rows

    _require_observational(fit)
    sample, count = fit.rows.sample, whole_number("profiles", profiles, 1, 100)
    shares = [fraction(*one) for one in (("margin", margin), ("power", power), ("level", level))]
    needed = rows_needed(fit.k, len(events(sample.outcomes)), *shares)
    with one_thread():
        rows = typical_rows(fit.stages, fit.labels, count)
    states = fit.labels[rows]
    each = -(-needed // np.bincount(states)[states])
    table = pd.DataFrame({"macrostate": states + 1, "row": sample.rows[rows], "assign": each})
    if fit.table is None:
        values = pd.DataFrame({c.name: c.take(rows).series() for c in sample.covariates})
    else:
        sources = fit.settings.formula.covariate_sources
        taken = {name: fit.table.series(name).iloc[sample.rows[rows]] for name in sources}
        values = pd.DataFrame({name: column.array for name, column in taken.items()})
    added = {unused_name(name, values.columns): table[name] for name in ("macrostate", "assign")}
    shown = table[["macrostate", "assign"]]
    others = values.iloc[:, :8].rename(columns=lambda name: unused_name(name, shown.columns))
    return ExperimentPlan(
        "Profiles to intervene on",
        shown.join(others),
        (wording.experiment_plan(int(each.sum()), *shares[:2]),),
        profiles=values.assign(**added),
        rows=sample.rows[rows],
        total=int(each.sum()),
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
    margin, level = fraction("margin", margin), fraction("level", level)
    table, formula = Table(experiment), fit.settings.formula
    study = describe_study(table, cluster=cluster, weights=weights)
    sample, account = build_sample(table, study, formula.outcome_columns(table), ())
    labels = fit.label(table)[sample.rows]
    groups, verdicts = merge_equivalent(sample, labels, fit.k, margin, level)
    states = pd.RangeIndex(1, fit.k + 1, name="macrostate")
    merged = pd.DataFrame({"macrostate": states, "causal_macrostate": groups + 1})
    merged["rows"] = np.bincount(labels, minlength=fit.k)
    own = None if fit.record.rows is None else groups[fit.labels]
    return CausalMacrostates(
        "Causal macrostates",
        merged,
        (f"Experiment's rows: {account}.", *wording.unmerged(verdicts["verdict"].to_list())),
        k=int(groups.max()) + 1,
        groups=groups + 1,
        labels=None if own is None else fit.per_row(own, "causal_macrostate"),
        comparisons=Report("Pairs of macrostates", verdicts, (wording.equivalence(margin),)),
        _observational=partial(members.predict, fit),
    )


def _outcome_partition(fit: FitState, k: object) -> OutcomePartition:
    from cflstat.coarsening.outcomes import learn_outcome_partition

    size = None if k is None or k == "auto" else whole_number("k", k, 1, MAX_K)
    if size not in fit.outcome_partitions:
        settings = replace(fit.settings, custom=())
        found = learn_outcome_partition(fit.rows.sample, settings, fit.labels, size)
        fit.outcome_partitions[size] = found
    return fit.outcome_partitions[size]


def _require_observational(fit: FitState) -> None:
    fit.require_several()
    if fit.record.findings is not None:
        raise CflstatError(
            "An experiment on macrostates imposes the covariates themselves. Refit without"
            f" {arg('treatment')}, with every cause in the formula."
        )
