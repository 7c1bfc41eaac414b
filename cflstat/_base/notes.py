"""Facts about an analysis that its reader should know. `report.notes` words each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    pass


@dataclass(frozen=True)
class StoredText(Note):
    """A sentence from a file of format 1, which held its notes as text."""

    text: str


# The sample and the formula


@dataclass(frozen=True)
class IncompleteRows(Note):
    """So many rows lack a covariate, and are kept."""

    rows: int


@dataclass(frozen=True)
class InterceptKept(Note):
    """The formula removes the intercept, which the models always have."""


@dataclass(frozen=True)
class RareLevels(Note):
    """These covariates have levels that too few people hold to be named."""

    covariates: tuple[str, ...]


@dataclass(frozen=True)
class LevelsLackAnArm(Note):
    covariate: str
    levels: tuple[str, ...]


@dataclass(frozen=True)
class StaggeredAdoption(Note):
    """`negative_share` of the treated rows get a negative weight from two-way fixed effects."""

    start_dates: int
    negative_share: float


@dataclass(frozen=True)
class RowsDrawn(Note):
    """The models of a Dask table learned from `drawn` rows, and effects use `scored` others."""

    drawn: int
    scored: int | None


# Tests


@dataclass(frozen=True)
class WithheldEffectsLeftOut(Note):
    """Of a test between groups, or with `overall` of a test for any heterogeneity."""

    overall: bool


@dataclass(frozen=True)
class TrimmedForOverlap(Note):
    kept_share: float


@dataclass(frozen=True)
class TermsTested(Note):
    """The size of the dictionary in an exp-LM test."""

    terms: int


@dataclass(frozen=True)
class IntersectionUnion(Note):
    """The p-value is the larger of the test between groups and that for any heterogeneity."""


@dataclass(frozen=True)
class Bonferroni(Note):
    """The p-value is the smallest of so many `tests`, times their number."""

    tests: int


# Matching. The focal rows are those that the `estimand` averages over.


@dataclass(frozen=True)
class MatchedFor(Note):
    """Small matched sets are `sets_kept_whole` or not. That is None where there are none."""

    estimand: str
    sets_kept_whole: bool | None
    clustered: bool


@dataclass(frozen=True)
class FocalRowsLost(Note):
    """How many focal rows are `matched`, and how many met each other fate."""

    estimand: str
    matched: int
    outside_support: int
    without_weight: int
    without_other_arm: int
    without_partner: int
    caliper: bool


@dataclass(frozen=True)
class FewerPartners(Note):
    """So many matched focal `rows` have fewer than `ratio` partners."""

    estimand: str
    rows: int
    ratio: int


@dataclass(frozen=True)
class SubclassesMerged(Note):
    remaining: int
    asked_for: int


@dataclass(frozen=True)
class ScoresBeyondOtherArm(Note):
    rows: int
    treated: bool
