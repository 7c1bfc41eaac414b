"""A fit as a file or a report may hold it: with nothing that describes fewer than five people.

Much is settled when the fit is made: see `data.disclosure`. Here the rest is blanked.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.reasons import Cause, Reason
from cflstat._base.spelling import arg, either
from cflstat.data.disclosure import FEWEST_PEOPLE
from cflstat.data.formula.model import Formula
from cflstat.infer.population import GroupEffects
from cflstat.macrostates.records import Description, Findings, FitRecord, Model

# The profile's first columns are the size and the share. Means follow.
_FIRST_MEAN = 2
# A known propensity is a column of the data, so its extremes and median are rounded.
_PROPENSITY_DECIMALS = 3


def without_persons(record: FitRecord) -> FitRecord:
    """Without its rows, and without what its tables and its model tell of a few of them."""
    model, findings = record.model, record.findings
    return replace(
        record,
        description=_description(record.description),
        model=None if model is None else _model(model),
        findings=None if findings is None else _findings(findings, record.description),
        rows=None,
    )


def saved_formula(formula: Formula, predicts: bool) -> Formula:
    """With only rounded statistics where exact ones would be a person's value, or with none."""
    if not predicts:
        return replace(formula, memory={}, memory_to_save={}, r_code={})
    if formula.memory_to_save is None:
        options = f", or save with {arg('include_model', False)} or {arg('include_data', True)}"
        raise CflstatError(
            "The formula remembers one person's value, such as a minimum or a maximum, which"
            " predictions need. Write a number of your own in its"
            f" place{either(options, shell='')}."
        )
    return replace(formula, memory=formula.memory | formula.memory_to_save, memory_to_save={})


def _description(description: Description) -> Description:
    """The overall mean goes with any blanked one, which could be worked out from it."""
    profile, spread = description.profile.copy(), description.spread.copy()
    blank = np.zeros((description.k, len(spread)), bool)
    blank[description.sizes < FEWEST_PEOPLE] = True
    if description.personal is not None:
        blank |= description.personal
        spread[description.personal.all(axis=0)] = 0
    means = profile.iloc[:, _FIRST_MEAN:]
    profile.iloc[:, _FIRST_MEAN:] = means.mask(np.vstack([blank, blank.any(axis=0)]))
    table = description.rules.table
    named = table[table["n"] >= FEWEST_PEOPLE].reset_index(drop=True)
    rules = replace(description.rules, table=named)
    return replace(description, profile=profile, spread=spread, rules=rules)


def _model(model: Model) -> Model:
    """Without the names of rare levels."""
    covariates = (replace(one, rare=None) if one.rare else one for one in model.encoder.covariates)
    return replace(model, encoder=replace(model.encoder, covariates=tuple(covariates)))


def _findings(findings: Findings, description: Description) -> Findings:
    """Without the effects, control means and balance of cells in which an arm has few rows."""
    table = findings.diagnostics
    few_controls = (table["control_rows"] < FEWEST_PEOPLE).to_numpy()
    few = few_controls | (table["treated_rows"] < FEWEST_PEOPLE).to_numpy()

    def blanked(in_groups: GroupEffects) -> GroupEffects:
        reasons = [Reason(Cause.DISCLOSURE) if one else None for one in few]
        effects = in_groups.effects.withholding(reasons, estimates_too=True)
        effects = replace(effects, vcov=np.where(few | few[:, None], 0, effects.vcov))
        means = np.where(few_controls, np.nan, in_groups.control_means)
        return replace(in_groups, effects=effects, control_means=means)

    overlap = findings.overlap
    if overlap is not None:
        quantiles = ("lowest", "median", "highest")
        overlap = overlap.round(dict.fromkeys(quantiles, _PROPENSITY_DECIMALS))
    return replace(
        findings,
        by_macrostate={name: blanked(one) for name, one in findings.by_macrostate.items()},
        diagnostics=table.assign(
            control_mean=table["control_mean"].mask(few_controls),
            worst_balance=table["worst_balance"].mask(few),
        ),
        balance=_balance(findings.balance, table[few], description),
        overlap=overlap,
    )


def _balance(balance: pd.DataFrame, small: pd.DataFrame, description: Description) -> pd.DataFrame:
    """Without the differences in the `small` cells, or in a covariate whose mean is blanked."""
    small_cells = set(zip(small["macrostate"], small["contrast"], strict=True))
    blank_means = set()
    if description.personal is not None:
        states, columns = np.nonzero(description.personal)
        names = description.profile.columns[_FIRST_MEAN:]
        blank_means = set(zip(states + 1, names[columns], strict=True))
    rows = zip(balance["macrostate"], balance["contrast"], balance["covariate"], strict=True)
    hidden = np.array(
        [
            (state, contrast) in small_cells or (state, covariate) in blank_means
            for state, contrast, covariate in rows
        ],
        bool,
    )
    return balance.assign(
        difference=balance["difference"].mask(hidden),
        weighted_difference=balance["weighted_difference"].mask(hidden),
    )
