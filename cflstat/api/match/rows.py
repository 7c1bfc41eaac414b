"""A match's pairs, weights and scores, in their places among the rows of the user's table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.notes import MatchedFor
from cflstat._base.spelling import arg
from cflstat.data.matched import MatchedSample
from cflstat.data.table import unused_name
from cflstat.matching.account import shortfalls
from cflstat.matching.design import Design
from cflstat.matching.inputs import Inputs
from cflstat.matching.record import MatchRecord
from cflstat.report import matching as words


def required_score(design: Design) -> np.ndarray:
    if design.score is None:
        raise CflstatError(
            f"{arg('distance', 'mahalanobis')} has no score. Use {arg('mahvars')} to keep one."
        )
    return design.score


def required_pairs(design: Design, wanted: str) -> np.ndarray:
    """`wanted` names what needs the pairs, for the message."""
    if design.pairs is None:
        method = design.plan.engine or arg("method", design.plan.method)
        raise CflstatError(
            f"{method} makes no pairs, so it has no {wanted}. Use weights, or"
            f" {arg('method', 'nearest')}."
        )
    return design.pairs


def pairs(record: MatchRecord) -> pd.DataFrame:
    focal, partner = required_pairs(record.design, "pairs").T
    focal_is_treated = record.design.treated[focal]
    treated = np.where(focal_is_treated, focal, partner)
    control = np.where(focal_is_treated, partner, focal)
    positions = record.inputs.sample.rows
    return pd.DataFrame({"treated": positions[treated], "control": positions[control]})


def weights(record: MatchRecord) -> pd.Series:
    inputs = record.inputs
    return pd.Series(_per_row(inputs, record.design.weights), inputs.table.index, name="weights")


def scores(record: MatchRecord) -> pd.Series:
    inputs, score = record.inputs, required_score(record.design)
    return pd.Series(_per_row(inputs, score), inputs.table.index, name="distance")


def matched_columns(record: MatchRecord) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The matched rows' positions and new columns, which have MatchIt's names."""
    inputs, design = record.inputs, record.design
    positions = inputs.sample.rows[design.matched]
    columns = {"weights": design.weights[design.matched]}
    if inputs.study.weights is not None:  # as the user gave them: the design's are rescaled
        columns["weights"] *= inputs.table.column(inputs.study.weights).values[positions]
    if design.score is not None:
        columns["distance"] = design.score[design.matched]
    if design.pairs is not None or design.subclass is not None:
        columns["subclass"] = design.sets[design.matched] + 1
    return positions, columns


def matched_sample(record: MatchRecord) -> MatchedSample:
    inputs, design = record.inputs, record.design
    clusters = inputs.sample.clusters
    row_weights = _per_row(inputs, design.analysis_weights)
    weight_column = unused_name(words.WEIGHT_COLUMN, inputs.table.names)
    new_columns = {weight_column: row_weights}

    cluster_column = inputs.study.cluster
    units = design.independent_units(clusters)
    if units is not None:
        cluster_column = unused_name(words.SET_COLUMN, inputs.table.names)
        new_columns[cluster_column] = _per_row(inputs, units)
    sets_kept_whole = None if design.small_sets is None else units is not None

    study = replace(
        inputs.study,
        matched=True,
        reference=inputs.sample.arms[0],
        estimand=design.plan.estimand,
        weights=weight_column,
        cluster=cluster_column,
    )
    matched_for = MatchedFor(design.plan.estimand, sets_kept_whole, clustered=clusters is not None)
    return MatchedSample(
        table=inputs.table.with_columns(new_columns),
        study=study,
        excluded={words.INCOMPLETE: np.isnan(row_weights), words.UNMATCHED: ~(row_weights > 0)},
        reserved=inputs.reserved,
        notes=(matched_for, *shortfalls(design, inputs.strata)),
    )


def _per_row(inputs: Inputs, values: np.ndarray) -> np.ndarray:
    """The complete rows' values, with NaN for the table's other rows."""
    all_values = np.full(len(inputs.table), np.nan)
    all_values[inputs.sample.rows] = values
    return all_values
