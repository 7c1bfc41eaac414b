"""Macrostates as the nodes of a graph.

They must be learned on other rows. Labels learned from the rows that are then searched or tested
would depend on the outcome by construction.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import stream
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.formula.model import parse_formula
from cflstat.data.table import Table

# Trades the quality of the macrostates against the rows left for the graph, which get the most.
_TRAINING_SHARE = 0.4
# Fresh rows match fitted ones about as often as those match each other. This allows for chance.
_MOST_EXCESS_MATCHES = 0.1


@dataclass(frozen=True, eq=False)
class LearnedNodes:
    """Factors by name, the `covariates` that they summarise, and which rows went to `training`."""

    columns: dict[str, Column]
    covariates: frozenset[str]
    training: np.ndarray


def learn_nodes(
    data: Any, table: Table, macrostates: Mapping[str, Any] | None, seed: int
) -> LearnedNodes:
    """Label the rows of `data`, which is open as `table`, by each formula or fit."""
    macrostates = macrostates or {}
    if not isinstance(macrostates, Mapping):
        raise CflstatError(
            f"{arg('macrostates')} gives each new node's name its formula, or its fit."
        )
    training = np.zeros(len(table), bool)
    if any(isinstance(definition, str) for definition in macrostates.values()):
        training = stream(seed, "macrostate rows").random(len(table)) < _TRAINING_SHARE

    columns = {}
    covariates: set[str] = set()
    for name, definition in macrostates.items():
        if name in table.names:
            raise CflstatError(f"The data has a column {name!r} already. Rename that macrostate.")
        if isinstance(definition, str):
            fit = _fit_formula(definition, table, training, seed)
        else:
            fit = definition
            _check_fit(name, fit, table)
        if fit.k < 2:
            raise CflstatError(f"{name!r} has one macrostate, so it is constant. Leave it out.")
        levels = tuple(map(str, range(1, fit.k + 1)))
        columns[name] = Column(name, fit.predict(data).to_numpy(float) - 1, levels)
        covariates.update(fit.record.settings.formula.covariate_sources)
    return LearnedNodes(columns, frozenset(covariates), training)


def _fit_formula(text: str, table: Table, training: np.ndarray, seed: int) -> Any:
    from cflstat.api.cfl import cfl  # slow to import, and few graphs need it

    formula = parse_formula(text, table)
    names = dict.fromkeys([*formula.outcome_sources, *formula.covariate_sources])
    rows = pd.DataFrame({name: table.series(name).array[training] for name in names})
    rows.attrs = dict(table.attrs)
    return cfl(text, rows, seed=seed, progress=False)


def _check_fit(name: str, fit: Any, table: Table) -> None:
    from cflstat.api.fit.fit import Fit

    if not isinstance(fit, Fit):
        raise CflstatError(f"The macrostate {name!r} must be a formula or the result of cfl().")
    if _was_fitted_to(fit, table):
        raise CflstatError(
            f"The macrostates {name!r} were learned from these same rows, which would fake a"
            " dependence. Fit them on other rows, or give their formula to have the rows split."
        )


def _was_fitted_to(fit: Any, table: Table) -> bool:
    """Whether the table has the fit's covariates in the same places, or matches too many rows.

    A fit that holds no rows cannot be checked.
    """
    contents = fit.record
    if contents.rows is None:
        return False
    sample = contents.rows.sample
    covariates = []
    new_covariates = contents.settings.formula.covariate_columns(table)
    for fitted, new in zip(sample.covariates, new_covariates, strict=True):
        if fitted.levels is not None:
            new = new.as_factor().with_levels(fitted.levels)
        covariates.append(new)
    fitted_rows, new_rows = _row_hashes(sample.covariates), _row_hashes(covariates)

    same_length = len(table) == len(contents.rows.index)
    if same_length and new_rows.iloc[sample.rows].eq(fitted_rows.array).all():
        return True
    matching_share = new_rows.isin(fitted_rows).mean()
    expected_share = fitted_rows.duplicated(keep=False).mean()
    return bool(matching_share > expected_share + _MOST_EXCESS_MATCHES)


def _row_hashes(columns: Sequence[Column]) -> pd.Series:
    frame = pd.DataFrame({index: column.values for index, column in enumerate(columns)})
    return pd.util.hash_pandas_object(frame, index=False)
