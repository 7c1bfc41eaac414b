"""A match, in words."""

from collections.abc import Iterable

from cflstat._base.spelling import arg, call
from cflstat.matching.plan import Plan
from cflstat.matching.source import ScoreSource, Source


def score_source(source: ScoreSource) -> str:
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


def matching_method(plan: Plan, exact: str | None) -> str:
    if plan.engine:
        return plan.engine
    if not plan.pairs_rows:
        names = {"ipw": "inverse-probability weights", "overlap": "overlap weights"}
        return names.get(plan.method, f"{plan.subclass} subclasses of the score")
    parts = [
        f"{plan.ratio}:1 {'nearest neighbour' if plan.method == 'nearest' else 'optimal'}",
        "with replacement" if plan.replace else "without replacement",
        "by Mahalanobis distance" * plan.mahalanobis,
        *map(str, plan.calipers),
        f"exact on {exact}" if exact else "",
    ]
    return ", ".join(filter(None, parts))


def matching_errors(plan: Plan, cluster: str | None, adjusted: bool) -> str:
    errors = "are robust"
    if plan.pairs_rows or plan.method == "sets":
        errors = "allow for partners' reuse" if plan.replace else "are clustered by matched set"
    errors += f", and respect {cluster}" if cluster else ""
    if adjusted:
        return f"Adjusted by a regression in each arm. Standard errors {errors}."
    return f"A weighted difference in means. Standard errors {errors}."


def matching_bias(terms: Iterable[str], counted: Iterable[bool]) -> str:
    """For a match so coarse that it leaves a bias."""
    if missed := [term for term, done in zip(terms, counted, strict=True) if not done]:
        return (
            f"For {'; '.join(missed)} the errors do not count the bias that this coarse a match"
            f" leaves, because too few rows are there to estimate it. See {call('balance')}."
        )
    return (
        "The errors count the bias that this coarse a match leaves, as a regression estimates it."
    )


def imbalances(terms: Iterable[str], biases: Iterable[float]) -> list[str]:
    return [
        f"Imbalance remains for {term}: regression adjustment would move the estimate by"
        f" {-bias:+.3g}. See {call('balance')}, and prefer {arg('adjust', True)} or a caliper."
        for term, bias in zip(terms, biases, strict=True)
        if bias
    ]


def lost_outcomes(counts: dict[str, int]) -> list[str]:
    return [
        f"{count:,} matched rows lack {name}; they are left out, with any row that has no other"
        " partner."
        for name, count in counts.items()
        if count
    ]


def rosenbaum(outcome: str, raises: bool, tipping_point: float, alpha: float) -> str:
    verdict = (
        f"It is not significant at {alpha:g} even without hidden bias."
        if tipping_point == 1
        else f"A bias of gamma = {tipping_point:.2f} could raise p to {alpha:g}."
    )
    return (
        f"One-sided signed-rank test that treatment {'raises' if raises else 'lowers'} {outcome},"
        f" if matched rows' odds of treatment differ by up to gamma. {verdict}"
    )
