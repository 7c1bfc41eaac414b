"""A match, in words: its method, the account of its rows, and the notes on its effects."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

import pandas as pd

from cflstat._base.spelling import arg, call
from cflstat.matching.account import Fate, Sizes
from cflstat.matching.calipers import SCORE, Caliper
from cflstat.matching.plan import Plan
from cflstat.matching.source import ScoreSource, Source
from cflstat.report.notes import fate_text

# What a fit to a matched sample calls its weights and clusters, and its reasons to leave rows out.
WEIGHT_COLUMN = "matching weight"
SET_COLUMN = "matched set"
INCOMPLETE = "incomplete for matching"
UNMATCHED = "unmatched"


def estimand(plan: Plan, keeps_every_focal_row: bool) -> str:
    if keeps_every_focal_row:
        return plan.estimand
    return f"{plan.estimand} (matched rows only)"


def score(source: ScoreSource, plan: Plan) -> str:
    return f"{_score_source(source)}, on the {plan.scale} scale"


def method(plan: Plan, exact: str | None) -> str:
    """`exact` names the strata within which rows were paired."""
    if plan.engine:
        return f"MatchIt's {plan.engine} method"
    if plan.method == "ipw":
        return "inverse-probability weights"
    if plan.method == "overlap":
        return "overlap weights"
    if plan.method == "subclass":
        return f"{plan.subclass} subclasses of the score"
    search = "nearest neighbour" if plan.method == "nearest" else "optimal"
    parts = [f"{plan.ratio}:1 {search}"]
    parts.append("with replacement" if plan.replace else "without replacement")
    if plan.mahalanobis:
        parts.append("by Mahalanobis distance")
    parts.extend(map(_caliper, plan.calipers))
    if exact:
        parts.append(f"exact on {exact}")
    return ", ".join(parts)


def methods_paragraph(plan: Plan, exact: str | None, standard_errors: str | None) -> str:
    """For a paper. `standard_errors` is the note on the effect, if one is reported."""
    paragraph = (
        "We made the arms comparable on the covariates, without reference to any outcome"
        f" ({method(plan, exact)}), to estimate the {plan.estimand}."
    )
    return paragraph if standard_errors is None else f"{paragraph} {standard_errors}"


def sizes_table(sizes: Sizes) -> pd.DataFrame:
    return pd.DataFrame(_size_rows(sizes))


def account_table(sizes: Sizes, losses: Mapping[Fate, tuple[int, int]], plan: Plan) -> pd.DataFrame:
    """The sizes, and then the treated and control rows lost to each fate."""
    lost_rows = [
        {"rows": fate_text(fate, plan.caliper is not None), "treated": treated, "control": control}
        for fate, (treated, control) in losses.items()
    ]
    return pd.DataFrame([*_size_rows(sizes), *lost_rows])


def standard_errors(plan: Plan, cluster: str | None, adjusted: bool) -> str:
    if plan.replace:
        errors = "allow for partners' reuse"
    elif plan.makes_pairs or plan.method == "sets":
        errors = "are clustered by matched set"
    else:
        errors = "are robust"
    if cluster:
        errors += f", and respect {cluster}"
    if adjusted:
        return f"Adjusted by a regression in each arm. Standard errors {errors}."
    return f"A weighted difference in means. Standard errors {errors}."


def remaining_bias(terms: Iterable[str], counted: Iterable[bool]) -> str:
    """For a match so coarse that it leaves a bias, which is `counted` in some terms' errors."""
    missed = [term for term, is_counted in zip(terms, counted, strict=True) if not is_counted]
    if missed:
        return (
            f"For {'; '.join(missed)} the errors do not count the bias that this coarse a match"
            f" leaves, because too few rows are there to estimate it. See {call('balance')}."
        )
    return (
        "The errors count the bias that this coarse a match leaves, as a regression estimates it."
    )


def imbalances(terms: Iterable[str], biases: Iterable[float]) -> list[str]:
    """A note for each term whose bias is not 0."""
    return [
        f"Imbalance remains for {term}: regression adjustment would move the estimate by"
        f" {-bias:+.3g}. See {call('balance')}, and prefer {arg('adjust', True)} or a caliper."
        for term, bias in zip(terms, biases, strict=True)
        if bias != 0
    ]


def lost_outcomes(counts: Mapping[str, int]) -> list[str]:
    """A note for each outcome that some matched rows lack."""
    return [
        f"{count:,} matched rows lack {name}; they are left out, with any row that has no other"
        " partner."
        for name, count in counts.items()
        if count > 0
    ]


def rosenbaum(outcome: str, raises: bool, tipping_point: float, alpha: float) -> str:
    direction = "raises" if raises else "lowers"
    if tipping_point == 1:
        verdict = f"It is not significant at {alpha:g} even without hidden bias."
    else:
        verdict = f"A bias of gamma = {tipping_point:.2f} could raise p to {alpha:g}."
    return (
        f"One-sided signed-rank test that treatment {direction} {outcome},"
        f" if matched rows' odds of treatment differ by up to gamma. {verdict}"
    )


def _score_source(source: ScoreSource) -> str:
    match source.kind:
        case Source.LOGIT:
            return "logistic regression"
        case Source.GIVEN:
            return "the given scores"
        case Source.CLASSIFIER if source.cross_fitted:
            return f"{source.name}, cross-fitted because it overfits"
        case Source.CLASSIFIER:
            return source.name
        case Source.MATCHIT:
            return f"MatchIt's {source.name}"


def _caliper(caliper: Caliper) -> str:
    unit = "SDs of" if caliper.standardised else "on"
    variable = "the score" if caliper.name == SCORE else caliper.name
    return f"within {caliper.width:g} {unit} {variable}"


def _size_rows(sizes: Sizes) -> list[dict[str, object]]:
    return [
        {"rows": "complete", **asdict(sizes.complete)},
        {"rows": "matched", **asdict(sizes.matched)},
    ]
