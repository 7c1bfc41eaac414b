"""interaction_test(): treatment effects across groups that were fixed in advance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing
from cflstat._base.limits import MAX_COEFFICIENTS, MAX_GROUPS
from cflstat._base.reasons import Reasons, first_reason
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg, call
from cflstat.api.results import summarise
from cflstat.data import provenance
from cflstat.data.column import Column
from cflstat.data.disclosure import head_counts
from cflstat.data.formula.design import Block
from cflstat.data.formula.model import Formula, parse_formula
from cflstat.data.formula.options import named_sources
from cflstat.data.groups import group_names, read_groups
from cflstat.data.sample import Sample, build_sample
from cflstat.data.study import describe_study
from cflstat.data.table import Table
from cflstat.designs.panel import Panel
from cflstat.infer.groups import dummies
from cflstat.infer.hypotheses import wald_test, withheld_test
from cflstat.infer.layout import Layout
from cflstat.infer.regression.groups import (
    GroupRegression,
    check_group_dummies,
    regress_in_groups,
)
from cflstat.infer.regression.model import Controls, choose_vcov
from cflstat.infer.regression.sandwich import ROW_KINDS
from cflstat.infer.support import weak_instrument
from cflstat.report import wording
from cflstat.report.notes import note_texts
from cflstat.report.results import HypothesisTest, InteractionTest


def interaction_test(
    formula: str,
    data: Any,
    *,
    treatment: str,
    groups: Any,
    reference: object = None,
    vcov: str | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    instrument: str | None = None,
    absorb: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> InteractionTest:
    """Regress the outcome on treatment, groups, their interaction and controls.

    Args:
        formula: "outcome ~ controls"; write "outcome ~ 1" for none.
        groups: A column, an expression such as "I(age > 25)", several of either to cross, or
            one value for each row. They must not have been learned from these rows' outcomes.
        vcov: "classical", "HC1", "HC3", "CR1", "CR2" or "jackknife". The default is HC3,
            or CR2 with clusters.

    The other arguments are those of `cfl`. Rows that lack any variable are dropped and counted.
    """
    table = Table(data)
    if treatment is None:
        raise CflstatError(
            f"{call('interaction_test')} needs {arg('treatment')}, the name of the column of arms."
        )
    study = describe_study(
        table,
        treatment=treatment,
        reference=reference,
        cluster=cluster,
        weights=weights,
        instrument=instrument,
        absorb=absorb,
    )
    if cluster is None and vcov in ROW_KINDS:
        study = replace(study, cluster=None)
    group = read_groups(groups, table, "groups")
    named = named_sources(names, table) if (names := group_names(groups, table)) else []
    reserved = [*study.columns, *(name for name in named if name in group.name.split(", "))]
    parsed = _controls_only(parse_formula(formula, table, reserved), treatment)
    parsed.require_intercept()
    outcomes = parsed.outcome_columns(table)
    provenance.refuse_final_labels(groups, table, parsed.outcome_sources)
    frame = parsed.frame(table)
    required = [group, *frame.covariates()]
    sample, account = build_sample(table, study, outcomes, [], required)
    if len(measures := sample.measures()) > 1:
        raise CflstatError(
            f"{call('interaction_test')} takes one numeric or two-level outcome at a time."
        )
    group = group.take(sample.rows).as_factor()
    _check_cells(sample, group)

    count = len(group.levels or ())
    check_group_dummies(sample, count)
    members = dummies(group.codes, count)
    mains = [Block.of([column]) for column in _contrast_columns(group)]
    controls = Controls.of([*mains, *frame.restricted(sample.rows).blocks()], len(sample))
    if len(controls.names) + count * (len(sample.arms) - 1) > MAX_COEFFICIENTS:
        raise CflstatError(
            f"The regression has over {MAX_COEFFICIENTS:,} coefficients, which is the limit. Name"
            " fewer controls or groups."
        )
    kind = choose_vcov(vcov, sample, controls)
    with one_thread():
        fit = regress_in_groups(sample, measures[0].values, members, controls, kind)
        effect_count = count * (len(sample.arms) - 1)
        names, combinations = _coefficients(sample, group, controls, fit)
        combinations = np.vstack([np.eye(effect_count, combinations.shape[1]), combinations])
        joint = fit.with_vcov(combinations)
        if instrument is not None:
            weak = _weak_groups(sample, members, controls, kind)
            reasons = [first_reason(*np.array(weak)[row[:count] != 0]) for row in combinations]
            joint = joint.withholding(reasons, estimates_too=True)

    notes = (
        f"Rows: {account}. Standard errors: {kind}.",
        *_unreported(controls, names, sample),
        *note_texts(Panel(study).cautions(sample)),
    )
    layout = Layout((measures[0].name,), sample.arms, count)
    labels = layout.named(group.name, group.levels or ())
    effects = summarise(joint.take(np.arange(effect_count)), labels, "Effect in each group", level)
    coefficients = joint.take(np.arange(effect_count, len(combinations)))
    interactions = coefficients.take(
        np.arange(len(names) - effect_count + len(sample.arms) - 1, len(names))
    )
    null = f"the effect of {treatment} is the same in every group of {group.name}"
    if interactions.usable.all():
        test = wald_test(interactions, float(interactions.df.min()) if kind == "CR2" else None)
    else:
        test = withheld_test(first_reason(*interactions.withheld))
    contrast = wording.arms(treatment, sample.arms)
    return InteractionTest(
        **{**vars(HypothesisTest.of(null, test)), "notes": notes},
        coefficients=summarise(
            coefficients, pd.DataFrame({"term": names}), "Coefficients", level, [contrast]
        ),
        effects=effects,
        nobs=account.used,
    )


def _controls_only(formula: Formula, treatment: str) -> Formula:
    """The treatment's main effect is added anyway; anything more would change what is tested."""
    formula = replace(formula, terms=tuple(t for t in formula.terms if t != (treatment,)))
    if treatment in (*formula.covariate_sources, *formula.outcome_sources):
        raise CflstatError(
            f"The formula uses the treatment {treatment!r}. List only controls there: the"
            " treatment and its interactions with the groups are added for you."
        )
    return formula


def _check_cells(sample: Sample, group: Column) -> None:
    levels = group.levels or ()
    if not 2 <= len(levels) <= MAX_GROUPS:
        raise CflstatError(
            f"{group.name!r} forms {len(levels):,} groups in the rows used; the test needs 2 to"
            f" {MAX_GROUPS}. Split a number at a threshold, as in {arg('groups', 'I(age > 25)')}."
        )
    if sample.instrument is not None and len(sample.arms) > 2:
        raise CflstatError("One instrument cannot tell several treatment arms apart. Keep two.")
    for factor in filter(None, (sample.treatment, sample.instrument)):
        for code, arm in enumerate(factor.levels or ()):
            rows = factor.values == code
            clusters = None if sample.clusters is None else sample.clusters[rows]
            units = head_counts(group.codes[rows], len(levels), clusters)
            if units.min() < 2:
                unit = "rows" if sample.clusters is None else "clusters"
                raise CflstatError(
                    f"The cell of group {group.name}={levels[units.argmin()]} and arm"
                    f" {factor.name}={arm} is {'nearly ' * int(units.min())}empty: it needs two"
                    f" {unit}. Merge that group with another, or remove its rows."
                )


def _contrast_columns(factor: Column) -> list[Column]:
    """Indicators of all levels but the first; a 0/1 or logical column keeps its plain name."""
    columns = factor.indicators(drop_first=True)
    if factor.levels in (("0", "1"), ("False", "True")):
        return [replace(columns[0], name=factor.name)]
    return columns


def _coefficients(
    sample: Sample, group: Column, controls: Controls, fit: GroupRegression
) -> tuple[list[str], np.ndarray]:
    """The usual table, from a fit that has one effect for each group. Interactions come last."""
    assert sample.treatment is not None
    arms, groups = _contrast_columns(sample.treatment), _contrast_columns(group)
    count = len(groups) + 1
    unit = np.eye(len(arms) * count + len(controls.names))
    fitted = [
        (name, unit[at])
        for at, name in enumerate(controls.names, len(arms) * count)
        if at in fit.regression.kept
    ]
    has_intercept = len(arms) * count in fit.regression.kept
    rows = fitted[1:] if has_intercept and sample.absorb else fitted
    place = int(has_intercept and not sample.absorb)
    rows[place:place] = [(arm.name, unit[at * count]) for at, arm in enumerate(arms)]
    rows += [
        (f"{arm.name}:{other.name}", unit[at * count + offset] - unit[at * count])
        for at, arm in enumerate(arms)
        for offset, other in enumerate(groups, start=1)
    ]
    return [name for name, _ in rows], np.array([row for _, row in rows])


def _unreported(controls: Controls, reported: Sequence[str], sample: Sample) -> Iterator[str]:
    if controls.absorbed:
        terms = [
            ":".join(part[0].partition("=")[0] for part in one.parts) for one in controls.absorbed
        ]
        yield f"The many coefficients of {listing(terms)} are absorbed, and not shown."
    if lost := [name for name in controls.names[1:] if name not in reported]:
        what = "Other terms or the fixed effects" if sample.absorb else "Other terms"
        yield f"{what} determine {listing(lost)}, so they have no coefficient."


def _weak_groups(sample: Sample, members: np.ndarray, controls: Controls, kind: str) -> Reasons:
    reduced = replace(sample, treatment=sample.instrument, instrument=None)
    first_stage = regress_in_groups(reduced, sample.arm.astype(float), members, controls, kind)
    return weak_instrument(first_stage.with_vcov(np.eye(members.shape[1])), members.shape[1])
