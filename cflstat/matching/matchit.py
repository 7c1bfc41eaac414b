"""Matches made by R's MatchIt (Ho, Imai, King and Stuart 2011), as our own design."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, one_of, whole_number
from cflstat._base.limits import MAX_SEED
from cflstat._base.runtime import stream
from cflstat._base.spelling import arg, call
from cflstat.data.column import Column
from cflstat.data.r.codec import decode, encode
from cflstat.data.sample import Sample
from cflstat.matching.calipers import SCORE
from cflstat.matching.design import Design
from cflstat.matching.distance import BuiltIn, Classifier
from cflstat.matching.inputs import Inputs
from cflstat.matching.matcher import Criteria
from cflstat.matching.plan import SCALES, TIES, Options, Plan
from cflstat.matching.source import ScoreSource, Source

METHODS = (
    "nearest",
    "optimal",
    "full",
    "quick",
    "genetic",
    "cem",
    "exact",
    "cardinality",
    "subclass",
)
# Options are sent only if they differ from these, since MatchIt warns of any that a method ignores.
_DEFAULTS = {"estimand": None, "subclass": None, "ratio": 1, "replace": False, "discard": "none"}
# With fewer rows than this in its smaller arm, a subclass cannot show its own variance.
_SMALL_SET = 5
# R's seeds are signed 32-bit integers.
_R_SEEDS = 2**31


def run_matchit(
    engine: Any,
    inputs: Inputs,
    criteria: Criteria,
    options: Options,
    engine_options: Mapping[str, Any],
) -> tuple[Design, ScoreSource | None]:
    """`engine` is "MatchIt", for rpy2, or under reticulate the R function itself."""
    sample = inputs.sample
    seed = whole_number("seed", options.seed, 0, MAX_SEED)
    order = np.arange(len(sample))
    if one_of("ties", options.ties, TIES) == "shuffle":  # MatchIt breaks ties by row order
        order = stream(seed, "ties").permutation(len(sample))

    data, formulas = _data_and_formulas(inputs, criteria)
    arguments = _arguments(options, criteria, order)
    repeated = sorted(engine_options.keys() & {*arguments, *formulas, "data"})
    if repeated:
        raise CflstatError(
            f"{arg('engine_options')} sets {repeated[0]!r}, which {call('match')} sets too. Give it"
            " once."
        )
    for name, value in engine_options.items():
        arguments[name] = np.array(value) if isinstance(value, list | tuple) else value
    request = {
        "data": data.iloc[order],
        "formulas": formulas,
        "options": arguments,
        "seed": float(seed % _R_SEEDS),
    }

    parts = _call(engine, request)
    if "error" in parts:
        raise CflstatError(f"MatchIt stopped: {' '.join(parts['error'].split())}")
    for message in parts["warnings"]:
        warnings.warn(f"MatchIt: {message}", CflstatWarning, stacklevel=3)
    design = design_from(parts, sample, order, seed)
    return design, None if design.score is None else ScoreSource(Source.MATCHIT, "distance")


def design_from(parts: dict[str, Any], sample: Sample, order: np.ndarray, seed: int) -> Design:
    """The design behind the `parts` of a matchit object, which matchit.R extracts.

    `order` gives, for each row as MatchIt saw them, its place in the sample.
    """
    rows = parts["rows"].iloc[np.argsort(order)]
    treated = sample.arm == 1
    weights = rows["weights"].to_numpy()
    score = rows["distance"].to_numpy(float) if "distance" in rows else None
    is_probability = score is not None and score.min() >= 0 and score.max() <= 1

    pairs = subclass = None
    if parts["pairs"] is None:
        subclass = _subclasses(rows, treated)
        method = "sets" if _are_small(subclass, weights > 0, treated) else "subclass"
    else:
        pairs = order[parts["pairs"].to_numpy(np.intp) - 1]  # R counts from 1
        pairs = pairs[np.argsort(pairs[:, 0], kind="stable")]
        method = "nearest"
    plan = Plan(
        method=method,
        estimand=parts["estimand"],
        scale="probability" if is_probability else "own",
        ratio=1,
        replace=pairs is not None and len(np.unique(pairs[:, 1])) < len(pairs),
        calipers=(),
        discard="none",
        subclass=0,
        ties="order",
        seed=seed,
        mahalanobis=score is None and pairs is not None,
        engine=parts["method"],
    )
    eligible = ~rows["discarded"].to_numpy(bool)
    design = Design(plan, treated, sample.weights, eligible, score, None, pairs, subclass)
    _check_weights(design, weights)
    return design


def _data_and_formulas(inputs: Inputs, criteria: Criteria) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns under names of our own, so that R parses no text of the user's, and formulas."""
    data: dict[str, Any] = {"d": inputs.sample.arm}

    def add(columns: Sequence[Column]) -> str:
        """Put the columns in `data`, and return their sum as a term of a formula."""
        names = []
        for column in columns:
            names.append(f"v{len(data)}")
            if column.levels is None:
                data[names[-1]] = column.values
            else:
                data[names[-1]] = pd.Categorical.from_codes(column.codes, column.levels)
        return f"({' + '.join(names)})"

    frame = inputs.regressors.frame
    variables = {text: add(columns) for text, columns in frame.values.items()}
    terms = [":".join(variables[text] for text in term) for term in frame.terms]
    formulas = {"formula": f"d ~ {' + '.join(terms)}"}
    if inputs.strata is not None:
        formulas["exact"] = f"~ {add([inputs.strata])}"
    if criteria.mahvars:
        formulas["mahvars"] = f"~ {add(criteria.mahvars)}"
    if inputs.study.weights is not None:
        formulas["s.weights"] = f"~ {add([Column('', inputs.sample.weights)])}"
    data |= _caliper_data(criteria)
    return pd.DataFrame(data), formulas


def _caliper_data(criteria: Criteria) -> dict[str, np.ndarray]:
    return {f"c{at}": column.values for at, column in enumerate(criteria.caliper_columns)}


def _arguments(options: Options, criteria: Criteria, order: np.ndarray) -> dict[str, Any]:
    """Our options, as arguments of matchit()."""
    arguments: dict[str, Any] = {"method": one_of("method", options.method, METHODS)}
    for name, default in _DEFAULTS.items():
        if getattr(options, name) != default:
            arguments[name] = getattr(options, name)
    if one_of("scale", options.scale, SCALES) == "logit":
        arguments["link"] = "linear.logit"

    match criteria.distance:
        case Column(values=scores):
            arguments["distance"] = scores[order]
        case BuiltIn.MAHALANOBIS:
            arguments["distance"] = "mahalanobis"
        case Classifier():
            raise CflstatError(
                f"MatchIt cannot run a classifier. Pass its scores as {arg('distance')}."
            )

    if options.calipers:
        covariate_names = iter(_caliper_data(criteria))
        arguments["caliper"] = {}
        for caliper in options.calipers:
            name = SCORE if caliper.name == SCORE else next(covariate_names)
            arguments["caliper"][name] = caliper.width
    standardised = [caliper.standardised for caliper in options.calipers]
    if not all(standardised):
        arguments["std.caliper"] = np.array(standardised)
    return arguments


def _call(engine: Any, request: dict[str, Any]) -> dict[str, Any]:
    if callable(engine):
        return decode(engine(encode(request)))
    from cflstat.data.r.session import call_r

    return decode(call_r(Path(__file__).with_suffix(".R"), "call_matchit", encode(request)))


def _subclasses(rows: pd.DataFrame, treated: np.ndarray) -> np.ndarray:
    """MatchIt's subclasses, counted from 0. If it only selected rows, they form one subclass."""
    if "subclass" in rows:
        labels = rows["subclass"].fillna(0).to_numpy(np.intp)
    else:
        labels = np.ones(len(rows), np.intp)
    # The unmatched of each arm form a subclass of their own, 0 or 1, which gives them no weight.
    matched = rows["weights"].to_numpy() > 0
    return np.unique(np.where(matched, labels + 1, treated), return_inverse=True)[1]


def _are_small(subclass: np.ndarray, matched: np.ndarray, treated: np.ndarray) -> bool:
    """Whether the typical subclass is a small set, as in full matching."""
    treated_rows = np.bincount(subclass, matched & treated)
    control_rows = np.bincount(subclass, matched & ~treated)
    smaller_arm = np.minimum(treated_rows, control_rows)
    return bool(np.median(smaller_arm[smaller_arm > 0]) < _SMALL_SET)


def _check_weights(design: Design, matchit_weights: np.ndarray) -> None:
    """Our variance holds only if our weights are MatchIt's, up to a factor in each arm."""
    for in_arm in (design.treated, ~design.treated):
        ours, theirs = design.weights[in_arm], matchit_weights[in_arm]
        if not np.allclose(ours / ours.mean(), theirs / theirs.mean()):
            raise CflstatError(
                "This match's weights do not follow from its pairs or subclasses, so its standard"
                f" errors are unknown. Pass its matched data to cfl() with {arg('weights')}."
            )
