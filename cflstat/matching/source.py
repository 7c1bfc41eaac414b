"""Where a match's score came from."""

from dataclasses import dataclass
from enum import Enum, auto


class Source(Enum):
    LOGIT = auto()
    GIVEN = auto()
    CLASSIFIER = auto()
    MATCHIT = auto()


@dataclass(frozen=True)
class ScoreSource:
    """`name` is the classifier's class, or that of MatchIt's distance."""

    kind: Source
    name: str = ""
    cross_fitted: bool = False
