"""Who is in which macrostate."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing, whole_number
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit.state import FitState
from cflstat.data import provenance
from cflstat.data.partitioned import as_partitioned
from cflstat.data.table import Table
from cflstat.macrostates.describe import summarise_rules
from cflstat.report.results import Rules

_MOST_DEPTH = 10


def labels(fit: FitState) -> pd.Series:
    return provenance.marked(fit.per_row(fit.labels), fit.record.description.outcome_digests)


def predict(fit: FitState, data: Any) -> pd.Series:
    if (partitioned := as_partitioned(data)) is not None:
        from cflstat.macrostates.streaming.labels import label_lazily

        return label_lazily(fit.settings.formula, fit.model, partitioned)
    table = Table(data)
    predicted = pd.Series(fit.label(table) + 1, table.index, dtype="Int64", name="macrostate")
    return provenance.marked(predicted, fit.record.description.outcome_digests)


def profile(fit: FitState) -> pd.DataFrame:
    index = pd.RangeIndex(1, fit.k + 1, name="macrostate")
    return fit.record.description.profile.iloc[:-1].set_axis(index).copy()


def rules(fit: FitState, depth: int | None) -> Rules:
    if depth is None:
        return Rules.of(fit.record.description.rules)
    sample = fit.rows.sample
    return Rules.of(
        summarise_rules(sample, fit.labels, whole_number("depth", depth, 1, _MOST_DEPTH))
    )


def switch_table(fit: FitState, column: str | None, arm: object, data: Any) -> pd.DataFrame:
    if column is None and fit.record.findings is not None:
        from cflstat.macrostates.followups import switched_labels

        fit.check_data(data)
        with one_thread():
            sides = switched_labels(fit.rows.sample, fit.relearning, fit.k, fit.treated_arm(arm))
    else:
        sides = _labels_when_fixed(fit, column, arm, data)
    untreated, treated = sides
    counts = np.bincount(untreated * fit.k + treated, minlength=fit.k**2)
    axes = (pd.RangeIndex(1, fit.k + 1, name=name) for name in ("untreated", "treated"))
    return pd.DataFrame(counts.reshape(fit.k, fit.k), *axes)


def _labels_when_fixed(fit: FitState, column: object, arm: object, data: Any) -> list[np.ndarray]:
    """With a covariate set, in every row, to its first value and then to `arm`."""
    sources = fit.settings.formula.covariate_sources
    if not isinstance(column, str) or column not in sources:
        raise CflstatError(f"Name the treatment to switch, one of {listing(sources)}.")
    table = fit.table_or(data)
    control, *others = table.series(column).dropna().drop_duplicates().sort_values().to_list()
    if arm is None and len(others) == 1:
        arm = others[0]
    if arm is None or arm not in others:
        raise CflstatError(
            f"{column!r} is switched from {control!r}. Name what to with {arg('arm')}, one of"
            f" {listing(others)}."
        )
    used = slice(None) if fit.record.rows is None else fit.rows.sample.rows
    return [fit.label(table.with_columns({column: value}))[used] for value in (control, arm)]
