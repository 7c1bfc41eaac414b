"""The user's choices for a match, checked against one another."""

from dataclasses import dataclass

from cflstat._base.errors import CflstatError, one_of, true_or_false, whole_number
from cflstat._base.limits import MAX_RATIO, MAX_SEED, MAX_SUBCLASSES
from cflstat._base.spelling import arg
from cflstat.matching.calipers import SCORE, Caliper

METHODS = ("nearest", "optimal", "subclass", "ipw", "overlap")


@dataclass(frozen=True)
class Plan:
    """`engine` names the outside method that made the match, if one did. Its `method` is then
    "nearest" for pairs, "sets" for many small sets, or "subclass"."""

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
        """That on the score."""
        return next((one for one in self.calipers if one.name == SCORE), None)

    @property
    def pairs_rows(self) -> bool:
        return self.method in ("nearest", "optimal")

    @property
    def coarse(self) -> bool:
        """Whether the score is left visibly unbalanced however many rows there are."""
        return self.method == "subclass" or (self.mahalanobis and self.caliper is None)

    @property
    def focal_arms(self) -> tuple[bool, ...]:
        """The arms whose rows the effect is averaged over, with True for the treated."""
        return {"ATT": (True,), "ATC": (False,)}.get(self.estimand, (True, False))


def check_plan(
    method: str,
    estimand: str | None,
    scale: str,
    ratio: object,
    replace: object,
    calipers: tuple[Caliper, ...],
    discard: str,
    subclass: object,
    ties: str,
    seed: object,
    mahalanobis: bool,
    exact: bool,
) -> Plan:
    one_of("method", method, METHODS)
    allowed = ("overlap",) if method == "overlap" else ("ATT", "ATC", "ATE")
    plan = Plan(
        method=method,
        estimand=one_of("estimand", allowed[0] if estimand is None else estimand, allowed),
        scale=one_of("scale", scale, ("probability", "logit")),
        ratio=whole_number("ratio", ratio, 1, MAX_RATIO),
        replace=true_or_false("replace", replace),
        calipers=calipers,
        discard=one_of("discard", discard, ("none", "treated", "control", "both")),
        subclass=whole_number("subclass", 6 if subclass is None else subclass, 2, MAX_SUBCLASSES),
        ties=one_of("ties", ties, ("shuffle", "order")),
        seed=whole_number("seed", seed, 0, MAX_SEED),
        mahalanobis=mahalanobis,
    )
    applies = {
        "ratio": (plan.ratio > 1, plan.pairs_rows),
        "exact": (exact, plan.pairs_rows),
        "Mahalanobis distance": (mahalanobis, plan.pairs_rows),
        "replace": (plan.replace, method == "nearest"),
        "caliper": (bool(calipers), method == "nearest"),
        "ties": (plan.ties != "shuffle", plan.pairs_rows),
        "subclass": (subclass is not None, method == "subclass"),
    }
    for option, (given, usable) in applies.items():
        if given and not usable:
            raise CflstatError(f"{option} does not apply to {arg('method', method)}. Leave it out.")
    if plan.estimand == "ATE" and plan.pairs_rows and not plan.replace:
        raise CflstatError(
            f"Matching without replacement cannot give the ATE. Use {arg('replace', True)},"
            f" {arg('method', 'subclass')} or {arg('method', 'ipw')}, or estimate the ATT."
        )
    return plan
