"""A randomised experiment."""

from cflstat.data.sample import Sample
from cflstat.designs.assignment import weights_follow_arms
from cflstat.designs.cross_fitted import CrossFitted
from cflstat.designs.design import Assumption


class Experiment(CrossFitted):
    """Treatment was assigned at random, with a given propensity or the arms' shares within strata.

    The scores are `AipwScores`. With the propensity known they are unbiased whatever the outcome
    models are, which only remove noise (Wager, Du, Taylor and Tibshirani 2016).
    """

    @property
    def assumptions(self) -> tuple[Assumption, ...]:
        return (Assumption.RANDOM_ASSIGNMENT,)

    @property
    def default_estimand(self) -> str:
        return "ATE"

    @property
    def known_propensity(self) -> bool:
        return True

    def shares_by_weight(self, sample: Sample) -> bool:
        """Chance differences in the arms' weights must not move a known propensity."""
        return weights_follow_arms(sample)
