"""What every kind of study states and does."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

import numpy as np

from cflstat._base.errors import one_of
from cflstat._base.notes import Note
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.designs.encoded import EncodedSample
from cflstat.infer.scores import Scores
from cflstat.learn.features import Features


class Assumption(Enum):
    """What identifies the effect, besides independent units and no interference."""

    RANDOM_ASSIGNMENT = auto()
    UNCONFOUNDEDNESS_AND_OVERLAP = auto()
    PARALLEL_TRENDS = auto()
    EXCLUSION_AND_MONOTONICITY = auto()


class Weighting(Enum):
    """How rows count in an average effect. The values are those of the option `estimand`."""

    ATE = "ATE"
    ATT = "ATT"
    ATC = "ATC"
    OVERLAP = "overlap"
    # By the variance of treatment within fixed effects. It is no user's choice.
    WITHIN = "within"


@dataclass(frozen=True)
class Estimand:
    """An average effect: over all rows or only `compliers`, of a table or a `matched` sample."""

    weighting: Weighting
    compliers: bool = False
    matched: bool = False


class FurtherRows(Protocol):
    """Scores rows that no model was fitted to."""

    @property
    def by_weight(self) -> bool:
        """Whether `arm_counts` must count weight, and not rows."""

    def scores(
        self, sample: Sample, features: Features, fold: np.ndarray, arm_counts: np.ndarray
    ) -> Scores:
        """`arm_counts` is strata by assigned arms, over the whole table."""


@dataclass(frozen=True, eq=False)
class Scored:
    """A sample's scores, with the models behind them if those can score further rows."""

    scores: Scores
    further_rows: FurtherRows | None = None


@dataclass(frozen=True)
class Design(ABC):
    study: Study

    @property
    @abstractmethod
    def assumptions(self) -> tuple[Assumption, ...]: ...

    @property
    @abstractmethod
    def default_estimand(self) -> str:
        """The option `estimand` that printouts use."""

    @abstractmethod
    def score(self, encoded: EncodedSample, seed: int, device: str) -> Scored:
        """Fit whatever the scores need. No row's score may owe anything to overfitting."""

    @property
    def estimands(self) -> tuple[str, ...]:
        """The values of the option `estimand` whose effects every fit carries."""
        return tuple(dict.fromkeys(("ATE", "ATT", "overlap", self.default_estimand)))

    @property
    def population_estimand(self) -> str:
        """The option `estimand` for all who are studied, over whom a policy's value is taken."""
        return "ATE"

    def checked_estimand(self, name: str) -> str:
        """The user's option, if this design identifies it."""
        return one_of("estimand", name, self.estimands)

    def estimand(self, name: str) -> Estimand:
        """What the option `estimand` means in this design."""
        return Estimand(Weighting(name))

    def cautions(self, sample: Sample) -> tuple[Note, ...]:
        """What in this sample could bias the estimates."""
        return ()

    def require_partitions(self) -> None:  # noqa: B027
        """Refuse if the rows cannot be scored a partition at a time."""
