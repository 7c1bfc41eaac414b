"""Matches made by MatchIt, as our own design."""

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
from cflstat.matching.design import Design
from cflstat.matching.inputs import Inputs
from cflstat.matching.plan import Plan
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
# With fewer rows than this in its smaller arm, a subclass cannot show its own variance.
_SMALL_SET = 5


def run_matchit(
    engine: Any,
    inputs: Inputs,
    mahvars: Sequence[Column],
    bounded: Sequence[Column],
    shared: dict[str, Any],
    extra: Mapping[str, Any],
) -> tuple[Design, ScoreSource | None]:
    """`engine` is "MatchIt", for rpy2, or under reticulate the R function itself."""
    sample, seed = inputs.sample, whole_number("seed", shared["seed"], 0, MAX_SEED)
    shuffled = one_of("ties", shared["ties"], ("shuffle", "order")) == "shuffle"
    order = stream(seed, "ties").permutation(len(sample)) if shuffled else np.arange(len(sample))
    data, formulas = _neutral(inputs, mahvars)
    options = {name: shared[name] for name in ("estimand", "subclass") if shared[name] is not None}
    options |= {
        name: shared[name]
        for name, usual in (("ratio", 1), ("replace", False), ("discard", "none"))
        if shared[name] != usual
    }
    options["method"] = one_of("method", shared["method"], METHODS)
    if one_of("scale", shared["scale"], ("probability", "logit")) == "logit":
        options["link"] = "linear.logit"
    if isinstance(distance := shared["distance"], Column):
        options["distance"] = distance.values[order]
    elif not isinstance(distance, str):
        raise CflstatError(
            f"MatchIt cannot run a classifier. Pass its scores as {arg('distance')}."
        )
    elif distance == "mahalanobis":
        options["distance"] = distance

    given = {name: np.array(v) if isinstance(v, list | tuple) else v for name, v in extra.items()}
    calipers = shared["calipers"]
    if calipers:
        names = iter(f"c{at}" for at in range(len(bounded)))
        options["caliper"] = {(one.name and next(names)): one.width for one in calipers}
        data = data.assign(**{f"c{at}": column.values for at, column in enumerate(bounded)})
    if not all(one.standardised for one in calipers):
        options["std.caliper"] = np.array([one.standardised for one in calipers])
    if twice := sorted(given.keys() & {*options, *formulas, "data"}):
        raise CflstatError(
            f"{arg('engine_options')} sets {twice[0]!r}, which {call('match')} sets too. Give it"
            " once."
        )
    request = {
        "data": data.iloc[order],
        "formulas": formulas,
        "options": options | given,
        "seed": float(seed % 2**31),
    }
    if not callable(engine):
        from cflstat.data.r.session import call_r

        parts = decode(call_r(Path(__file__).with_suffix(".R"), "call_matchit", encode(request)))
    else:
        parts = decode(engine(encode(request)))
    if "error" in parts:
        raise CflstatError(f"MatchIt stopped: {' '.join(parts['error'].split())}")
    for message in parts["warnings"]:
        warnings.warn(f"MatchIt: {message}", CflstatWarning, stacklevel=3)
    design = design_from(parts, sample, order, seed)
    return design, None if design.score is None else ScoreSource(Source.MATCHIT, "distance")


def design_from(parts: dict[str, Any], sample: Sample, order: np.ndarray, seed: int) -> Design:
    """`order` gives, for each row as MatchIt saw them, its place in the sample."""
    rows, treated = parts["rows"].iloc[np.argsort(order)], sample.arm == 1
    matched = rows["weights"].to_numpy() > 0
    score = rows["distance"].to_numpy(float) if "distance" in rows else None
    pairs = subclass = None
    if parts["pairs"] is not None:
        pairs = order[parts["pairs"].to_numpy(np.intp) - 1]
        pairs, method = pairs[np.argsort(pairs[:, 0], kind="stable")], "nearest"
    else:
        sets = rows["subclass"].fillna(0).to_numpy(np.intp) if "subclass" in rows else matched * 1
        # The unmatched of each arm form a subclass of their own, which gives them no weight.
        subclass = np.unique(np.where(matched, sets + 1, treated), return_inverse=True)[1]
        smaller = np.minimum(*(np.bincount(subclass, matched & arm) for arm in (treated, ~treated)))
        method = "sets" if np.median(smaller[smaller > 0]) < _SMALL_SET else "subclass"
    plan = Plan(
        method=method,
        estimand=parts["estimand"],
        scale="probability"
        if score is not None and 0 <= score.min() <= score.max() <= 1
        else "own",
        ratio=1,
        replace=pairs is not None and len(np.unique(pairs[:, 1])) < len(pairs),
        calipers=(),
        discard="none",
        subclass=0,
        ties="order",
        seed=seed,
        mahalanobis=score is None and pairs is not None,
        engine=f"MatchIt's {parts['method']} method",
    )
    design = Design(
        plan,
        treated,
        sample.weights,
        ~rows["discarded"].to_numpy(bool),
        score,
        None,
        pairs,
        subclass,
    )
    theirs = rows["weights"].to_numpy()
    for arm in (treated, ~treated):
        if not np.allclose(*(w[arm] / w[arm].mean() for w in (design.weights, theirs))):
            raise CflstatError(
                "This match's weights do not follow from its pairs or subclasses, so its standard"
                f" errors are unknown. Pass its matched data to cfl() with {arg('weights')}."
            )
    return design


def _neutral(inputs: Inputs, mahvars: Sequence[Column]) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns under names of our own, and R formulas in those names."""
    data: dict[str, Any] = {"d": inputs.sample.arm}

    def named(columns: Sequence[Column]) -> str:
        first = len(data)
        for column in columns:
            factor = column.levels and pd.Categorical.from_codes(column.codes, column.levels)
            data[f"v{len(data)}"] = column.values if column.levels is None else factor
        return f"({' + '.join(list(data)[first:])})"

    frame = inputs.regressors.frame
    names = {text: named(columns) for text, columns in frame.values.items()}
    formulas = {
        "formula": "d ~ " + " + ".join(":".join(names[t] for t in term) for term in frame.terms)
    }
    if inputs.strata is not None:
        formulas["exact"] = f"~ {named([inputs.strata])}"
    if mahvars:
        formulas["mahvars"] = f"~ {named(mahvars)}"
    if inputs.study.weights is not None:
        formulas["s.weights"] = f"~ {named([Column('', inputs.sample.weights)])}"
    return pd.DataFrame(data), formulas
