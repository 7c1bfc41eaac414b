"""An observational study, of a whole table or of a matched sample."""

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.sample import Sample
from cflstat.designs.cross_fitted import CrossFitted
from cflstat.designs.design import Assumption, Estimand, Weighting


class Observational(CrossFitted):
    """The covariates hold every confounder (Rosenbaum and Rubin 1983).

    The scores are `AipwScores` with an estimated propensity. Their bias is the product of the
    errors in that and in the outcome models (Chernozhukov et al. 2018).
    """

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        return (Assumption.UNCONFOUNDEDNESS_AND_OVERLAP,)

    @property
    def default_estimand(self) -> str:
        """Overlap weights never divide by the propensity, which keeps its errors small."""
        return "overlap"

    @property
    def known_propensity(self) -> bool:
        return False

    def shares_by_weight(self, sample: Sample) -> bool:
        return True


class Matched(Observational):
    """Matched rows, under their matching weights, adjusted again (Ho, Imai, King and Stuart 2007).

    The match fixed the population, so it also fixes the estimand.
    """

    @property
    def default_estimand(self) -> str:
        return self.study.estimand or super().default_estimand  # format 1 did not record it

    @property
    def population_estimand(self) -> str:
        """Partners only stand in for the focal rows, and may differ from them."""
        return self.study.estimand or "ATE"

    def checked_estimand(self, name: str) -> str:
        name, matched_for = super().checked_estimand(name), self.study.estimand
        if matched_for is not None and name not in (matched_for, "overlap"):
            raise CflstatError(
                f"These rows were matched for the estimand {matched_for!r}, so they cannot give the"
                f" {name}. Match again with {arg('estimand', name)}, or leave {arg('estimand')}"
                " out."
            )
        return name

    def estimand(self, name: str) -> Estimand:
        return Estimand(Weighting(name), matched=True)
