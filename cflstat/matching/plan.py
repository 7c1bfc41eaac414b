"""The user's choices for a match, checked against one another."""

from dataclasses import dataclass
from typing import Any

from cflstat._base.errors import CflstatError, one_of, true_or_false, whole_number
from cflstat._base.limits import MAX_RATIO, MAX_SEED, MAX_SUBCLASSES
from cflstat._base.spelling import arg
from cflstat.matching.calipers import SCORE, Caliper

METHODS = ("nearest", "optimal", "subclass", "ipw", "overlap")
SCALES = ("probability", "logit")
TIES = ("shuffle", "order")
# MatchIt's default. Five subclasses remove about 90% of a covariate's bias (Cochran 1968).
_DEFAULT_SUBCLASSES = 6


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `match` that either engine takes. Only the calipers are checked yet."""

    method: Any
    estimand: Any
    scale: Any
    ratio: Any
    replace: Any
    calipers: tuple[Caliper, ...]
    discard: Any
    subclass: Any
    ties: Any
    seed: Any


@dataclass(frozen=True)
class Plan:
    """The checked options, under the names that `match` gives them.

    `mahalanobis` says that partners are chosen by Mahalanobis distance, with or without a score.
    `engine` names MatchIt's method, if that made the match. Its `method` is then
    "nearest" for pairs, "sets" for many small sets, or "subclass".
    """

    method: str
    estimand: str
    scale: str
    ratio: int
    replace: bool
    calipers: tuple[Caliper, ...]
    discard: str
    subclass: int
    ties: str
    seed: int
    mahalanobis: bool
    engine: str = ""

    @property
    def caliper(self) -> Caliper | None:
        """The caliper on the score."""
        return next((caliper for caliper in self.calipers if caliper.name == SCORE), None)

    @property
    def makes_pairs(self) -> bool:
        return self.method in ("nearest", "optimal")

    @property
    def weights_by_score(self) -> bool:
        """Whether each row's weight is a smooth function of its propensity score."""
        return self.method in ("ipw", "overlap")

    @property
    def leaves_bias(self) -> bool:
        """Whether the score is left visibly unbalanced however many rows there are."""
        return self.method == "subclass" or (self.mahalanobis and self.caliper is None)

    @property
    def focal_arms(self) -> tuple[bool, ...]:
        """The arms whose rows the effect is averaged over, with True for the treated."""
        if self.estimand == "ATT":
            return (True,)
        if self.estimand == "ATC":
            return (False,)
        return (True, False)


def check_plan(options: Options, *, mahalanobis: bool, exact: bool) -> Plan:
    """The plan for our own engine. `mahalanobis` and `exact` say if those were asked for."""
    method = one_of("method", options.method, METHODS)
    estimands = ("overlap",) if method == "overlap" else ("ATT", "ATC", "ATE")
    estimand = estimands[0] if options.estimand is None else options.estimand
    subclass = _DEFAULT_SUBCLASSES if options.subclass is None else options.subclass
    plan = Plan(
        method=method,
        estimand=one_of("estimand", estimand, estimands),
        scale=one_of("scale", options.scale, SCALES),
        ratio=whole_number("ratio", options.ratio, 1, MAX_RATIO),
        replace=true_or_false("replace", options.replace),
        calipers=options.calipers,
        discard=one_of("discard", options.discard, ("none", "treated", "control", "both")),
        subclass=whole_number("subclass", subclass, 2, MAX_SUBCLASSES),
        ties=one_of("ties", options.ties, TIES),
        seed=whole_number("seed", options.seed, 0, MAX_SEED),
        mahalanobis=mahalanobis,
    )
    # Each option, whether it was given, and whether this method can use it.
    for option, is_given, applies in (
        (arg("ratio"), plan.ratio > 1, plan.makes_pairs),
        (arg("exact"), exact, plan.makes_pairs),
        ("Mahalanobis distance", mahalanobis, plan.makes_pairs),
        (arg("replace"), plan.replace, method == "nearest"),
        (arg("caliper"), bool(plan.calipers), method == "nearest"),
        (arg("ties"), plan.ties != "shuffle", plan.makes_pairs),
        (arg("subclass"), options.subclass is not None, method == "subclass"),
    ):
        if is_given and not applies:
            raise CflstatError(f"{option} does not apply to {arg('method', method)}. Leave it out.")
    if plan.estimand == "ATE" and plan.makes_pairs and not plan.replace:
        raise CflstatError(
            f"Matching without replacement cannot give the ATE. Use {arg('replace', True)},"
            f" {arg('method', 'subclass')} or {arg('method', 'ipw')}, or estimate the ATT."
        )
    return plan


def check_without_score(options: Options, *, mahvars: bool) -> None:
    """Refuse the options that need a score, where Mahalanobis distance takes its place."""
    has_score_caliper = any(caliper.name == SCORE for caliper in options.calipers)
    if has_score_caliper or options.discard != "none" or options.scale != "probability" or mahvars:
        raise CflstatError(
            f"{arg('distance', 'mahalanobis')} has no score for {arg('caliper')}, {arg('discard')}"
            f" or {arg('scale')} to use. Keep {arg('distance', 'logit')} and name the Mahalanobis"
            f" covariates in {arg('mahvars')}."
        )
