"""The option `distance`: which score the rows are matched on, and its values."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import stream
from cflstat._base.spelling import arg, literal
from cflstat.data.column import Column
from cflstat.data.groups import read_values
from cflstat.data.series import from_series
from cflstat.data.table import Table
from cflstat.matching.inputs import Inputs
from cflstat.matching.plan import Plan
from cflstat.matching.propensity import classifier_propensities, logit_log_odds
from cflstat.matching.source import ScoreSource, Source

# Near log-odds of 37 a probability rounds to 1, and a weight would be infinite.
_LARGEST_LOG_ODDS = 35


class BuiltIn(Enum):
    LOGIT = auto()
    MAHALANOBIS = auto()


@dataclass(frozen=True)
class Classifier:
    """The user's model, with scikit-learn's interface."""

    model: Any


# A column holds the user's own scores.
type Distance = BuiltIn | Classifier | Column

# "glm" is MatchIt's name for the logit.
_BUILT_IN = {"logit": BuiltIn.LOGIT, "glm": BuiltIn.LOGIT, "mahalanobis": BuiltIn.MAHALANOBIS}


@dataclass(frozen=True, eq=False)
class Scores:
    """Each row's score on the matching scale and as a probability, and where they came from."""

    values: np.ndarray
    propensity: np.ndarray
    source: ScoreSource


def read_distance(distance: Any, table: Table) -> Distance:
    if hasattr(distance, "fit"):
        return Classifier(distance)
    if not isinstance(distance, str):
        column = from_series("distance", read_values(distance, table, "distance"))
    elif distance in _BUILT_IN:
        return _BUILT_IN[distance]
    elif distance in table.names:
        column = table.column(distance)
    else:
        raise CflstatError(
            f"{arg('distance', distance)} is not {literal('logit')}, {literal('mahalanobis')} or a"
            " column."
        )
    if column.levels is not None or np.isinf(column.values).any():
        raise CflstatError(f"The scores in {arg('distance')} must be finite numbers.")
    return column


def estimate_scores(distance: Distance, inputs: Inputs, plan: Plan) -> Scores | None:
    """None for Mahalanobis distance, which has no score."""
    sample, treated = inputs.sample, inputs.sample.arm == 1
    log_odds = None
    match distance:
        case BuiltIn.MAHALANOBIS:
            return None
        case BuiltIn.LOGIT:
            log_odds = logit_log_odds(inputs.regressors, treated, sample.weights)
            propensity = expit(log_odds.clip(-_LARGEST_LOG_ODDS, _LARGEST_LOG_ODDS))
            source = ScoreSource(Source.LOGIT)
        case Classifier(model):
            rng = stream(plan.seed, "score")
            propensity, cross_fitted = classifier_propensities(
                model, inputs.regressors, sample, rng
            )
            source = ScoreSource(Source.CLASSIFIER, type(model).__name__, cross_fitted)
        case Column():
            propensity = distance.values
            source = ScoreSource(Source.GIVEN)

    if plan.weights_by_score or plan.scale == "logit":
        _check_probabilities(propensity)
    values = propensity
    if plan.scale == "logit":
        values = logit(propensity) if log_odds is None else log_odds
    _check_overlap(values[treated], values[~treated], str(inputs.study.treatment))
    return Scores(values, propensity, source)


def _check_probabilities(propensity: np.ndarray) -> None:
    outside = int(((propensity <= 0) | (propensity >= 1)).sum())
    if outside:
        raise CflstatError(
            f"{outside:,} scores are not strictly between 0 and 1, which weighting and the"
            " logit scale need. Remove those rows, or use a smoother model."
        )


def _check_overlap(treated: np.ndarray, control: np.ndarray, treatment: str) -> None:
    if treated.min() > control.max() or treated.max() < control.min():
        raise CflstatError(
            f"The score separates the arms of {treatment!r} perfectly, so there is no overlap and"
            " no row has a comparable partner. Remove the covariates that determine treatment, or"
            " restrict the data to rows that could be in either arm."
        )
