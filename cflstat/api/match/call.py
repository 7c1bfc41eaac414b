"""match(): from a formula for treatment to matched or weighted rows."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace as changed
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cflstat._base.errors import CflstatError, CflstatWarning, one_of
from cflstat._base.runtime import one_thread, stream
from cflstat._base.spelling import arg
from cflstat.api.match.result import Match
from cflstat.data.checks import one_arm_levels
from cflstat.data.column import Column
from cflstat.data.formula import design as regressors
from cflstat.data.formula.options import named_covariates
from cflstat.data.groups import read_values
from cflstat.data.sample import Sample
from cflstat.data.series import from_series
from cflstat.data.table import Table
from cflstat.matching import propensity
from cflstat.matching.calipers import SCORE, caliper_columns, read_calipers
from cflstat.matching.design import Design, common_support, subclassify
from cflstat.matching.inputs import read_inputs
from cflstat.matching.pairing import Pool, pair, whiten
from cflstat.matching.plan import Plan, check_plan
from cflstat.matching.record import MatchRecord
from cflstat.matching.source import ScoreSource, Source


def match(
    formula: str,
    data: Any,
    *,
    method: str = "nearest",
    estimand: str | None = None,
    distance: Any = "logit",
    scale: str = "probability",
    ratio: int = 1,
    replace: bool = False,
    caliper: float | Mapping[str, float] | None = None,
    std_caliper: bool | Sequence[bool] | Mapping[str, bool] = True,
    exact: Any = None,
    mahvars: Any = None,
    discard: str = "none",
    subclass: int | None = None,
    reference: object = None,
    weights: str | None = None,
    cluster: str | None = None,
    ties: str = "shuffle",
    seed: int = 0,
    engine: Any = "cflstat",
    engine_options: Mapping[str, Any] | None = None,
) -> Match:
    """Make treated and control rows comparable, without looking at any outcome.

    Args:
        formula: As in R: "treatment ~ covariates".
        data: A pandas, polars or Arrow table. It is never changed.
        method: "nearest", "optimal", "subclass", "ipw" (inverse probability) or "overlap".
        estimand: "ATT" (the default), "ATC", or "ATE" where the method identifies it.
        distance: "logit"; "mahalanobis"; a scikit-learn classifier; or your own scores, as a
            column's name or one value for each row.
        scale: Match on the score as a "probability" or as its "logit".
        ratio: The number of partners sought for each focal row.
        replace: Whether a partner may serve several focal rows.
        caliper: The widest gap in score within a pair, in SDs of the score. Or the widest gaps by
            column, with "" for the score, as in {"": 0.2, "age": 0.5}.
        std_caliper: Whether calipers are in SDs, or in their own units: for all, or for each.
        exact: Columns on which partners must agree, or a fit of `cfl` for its held-out macrostates.
        mahvars: Columns for Mahalanobis matching, within the caliper on the score.
        discard: Drop "treated", "control" or "both" rows outside the other arm's range of scores.
        subclass: The number of subclasses, by default 6.
        reference: The control arm, where its name or its code does not make that clear.
        weights: A column of sampling weights.
        cluster: A column of clusters, which standard errors respect.
        ties: "shuffle" breaks ties at random; "order" by row order, as MatchIt does.
        seed: Fixes the shuffle, a classifier and the bootstrap.
        engine: "MatchIt" has that R package do the matching, through rpy2. `method` may then be
            one of its own, such as "full", "cem" or "genetic".
        engine_options: Further arguments for `matchit`: numbers, logicals, text or lists of them.
    """
    table, kind = Table(data), distance if isinstance(distance, str) else ""
    outside = callable(engine) or one_of("engine", engine, ("cflstat", "MatchIt")) == "MatchIt"
    calipers = read_calipers(caliper, std_caliper)
    if not outside:
        plan = check_plan(
            method, estimand, scale, ratio, replace, calipers, discard, subclass, ties, seed,
            mahalanobis=kind == "mahalanobis" or mahvars is not None,
            exact=exact is not None,
        )  # fmt: skip
        if engine_options:
            raise CflstatError(
                f"{arg('engine_options')} is for {arg('engine', 'MatchIt')}. Leave it out."
            )
    uses_score = any(one.name == SCORE for one in calipers) or discard != "none"
    if kind == "mahalanobis" and (uses_score or scale != "probability" or mahvars is not None):
        raise CflstatError(
            f"{arg('distance', 'mahalanobis')} has no score for {arg('caliper')}, {arg('discard')}"
            f" or {arg('scale')} to use. Keep {arg('distance', 'logit')} and name the Mahalanobis"
            f" covariates in {arg('mahvars')}."
        )
    own = _own_scores(distance, table)
    close = [] if mahvars is None else named_covariates(mahvars, table, "mahvars=")
    bounded = caliper_columns(calipers, table)
    design_columns = {"reference": reference, "weights": weights, "cluster": cluster}
    inputs = read_inputs(formula, table, design_columns, exact, [*close, *bounded], own)
    sample = inputs.sample
    own, close = own and own.take(sample.rows), [column.take(sample.rows) for column in close]
    bounded = [column.take(sample.rows) for column in bounded]

    if outside:
        from cflstat.matching.matchit import run_matchit

        shared = {
            "method": method, "estimand": estimand, "distance": own or distance, "scale": scale,
            "ratio": ratio, "replace": replace, "calipers": calipers, "discard": discard,
            "subclass": subclass, "ties": ties, "seed": seed,
        }  # fmt: skip
        design, source = run_matchit(engine, inputs, close, bounded, shared, engine_options or {})
    else:
        with one_thread():
            score, chance, source = _scores(distance, own, inputs.regressors, sample, plan)
            matrix = None
            if close:
                blocks = regressors.blocks_of([column.trimmed() for column in close])
                matrix = regressors.dense(blocks, len(sample))[1:].T
            elif plan.mahalanobis:
                matrix = inputs.regressors.written_out(slice(None))[1:].T
            design = _design(sample, plan, score, chance, inputs.strata, matrix, bounded)

    result = Match(
        MatchRecord(changed(inputs, source=source), design, tuple(one_arm_levels(sample)))
    )
    for caution in result.cautions:
        warnings.warn(caution, CflstatWarning, stacklevel=2)
    return result


def _own_scores(distance: Any, table: Table) -> Column | None:
    if hasattr(distance, "fit") or (
        isinstance(distance, str) and distance in ("logit", "glm", "mahalanobis")
    ):
        return None
    if isinstance(distance, str) and distance not in table.names:
        raise CflstatError(
            f"{arg('distance', distance)} is not 'logit', 'mahalanobis' or a column."
        )
    column = (
        table.column(distance)
        if isinstance(distance, str)
        else from_series("distance", read_values(distance, table, "distance"))
    )
    if column.levels is not None or np.isinf(column.values).any():
        raise CflstatError(f"The scores in {arg('distance')} must be finite numbers.")
    return column


def _scores(
    distance: Any, own: Column | None, x: propensity.Regressors, sample: Sample, plan: Plan
) -> tuple[np.ndarray | None, np.ndarray | None, ScoreSource | None]:
    """The score on the matching scale, the chance of treatment, and where they came from."""
    treated, odds = sample.arm == 1, None
    if own is not None:
        chance, source = own.values, ScoreSource(Source.GIVEN)
    elif not isinstance(distance, str):
        chance, crossed = propensity.classifier_chances(
            distance, x, sample, stream(plan.seed, "score")
        )
        source = ScoreSource(Source.CLASSIFIER, type(distance).__name__, crossed)
    elif distance == "mahalanobis":
        return None, None, None
    else:
        odds = propensity.logit_odds(x, treated, sample.weights)
        chance, source = expit(odds.clip(-35, 35)), ScoreSource(Source.LOGIT)
    if plan.method in ("ipw", "overlap") or plan.scale == "logit":
        if outside := int(((chance <= 0) | (chance >= 1)).sum()):
            raise CflstatError(
                f"{outside:,} scores are not strictly between 0 and 1, which weighting and the"
                " logit scale need. Remove those rows, or use a smoother model."
            )
        odds = logit(chance) if odds is None else odds
    score = odds if plan.scale == "logit" and odds is not None else chance
    propensity.check_separation(score, treated, sample.treatment.name if sample.treatment else "")
    return score, chance, source


def _design(
    sample: Sample,
    plan: Plan,
    score: np.ndarray | None,
    chance: np.ndarray | None,
    strata: Column | None,
    mahvars: np.ndarray | None,
    bounded: Sequence[Column],
) -> Design:
    treated, rows = sample.arm == 1, len(sample)
    line = np.zeros(rows) if score is None else score
    eligible = common_support(line, treated, plan.discard)
    if not (eligible & treated).any() or not (eligible & ~treated).any():
        raise CflstatError("One arm has no row within the other's scores, so there is no overlap.")
    design = Design(plan, treated, sample.weights, eligible, score, chance)
    if plan.method == "subclass":
        return changed(design, subclass=subclassify(line, treated, eligible, plan))
    if not plan.pairs_rows:
        return design

    tiebreak = (
        np.arange(rows) if plan.ties == "order" else stream(plan.seed, "ties").permutation(rows)
    )
    stratum = np.zeros(rows, np.intp) if strata is None else strata.codes
    points = None if mahvars is None else whiten(mahvars, treated, sample.weights, eligible)
    on_covariates = [one for one in plan.calipers if one.name != SCORE]
    gaps = [one.gap(x.values[eligible]) for one, x in zip(on_covariates, bounded, strict=True)]
    columns = np.array([x.values for x in bounded]).reshape(len(bounded), rows).T
    pool = Pool(line, stratum, tiebreak, points, eligible, columns, np.array(gaps))
    width = np.inf if plan.caliper is None else plan.caliper.gap(line[eligible])
    pairs = np.vstack([pair(pool, treated == arm, arm, plan, width) for arm in plan.focal_arms])
    if not len(pairs):
        causes = [f"lies {one}" for one in plan.calipers]
        causes += [f"shares a stratum of {strata.name}"] if strata else []
        raise CflstatError(
            f"Nobody was matched: no treated and control pair {' and '.join(causes)}."
            " Widen the caliper or use coarser strata."
        )
    return changed(design, pairs=pairs)
