"""What a fit consists of. These records, field by field, are also the saved format."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cflstat.data import repeats
from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.formula.model import Formula
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.infer.comparisons import Layout
from cflstat.infer.covariance import Joint
from cflstat.infer.scores import PanelScores, Scores
from cflstat.learn.features import Encoder
from cflstat.learn.model import Grouping, Information
from cflstat.learn.task import Options
from cflstat.report.results import HypothesisTest, Rules

SAME_EFFECT = "the effect is the same in every macrostate"


@dataclass(frozen=True, eq=False)
class Settings:
    """`custom` names the options that held the user's own objects, which no file can hold."""

    formula: Formula
    study: Study
    options: Options
    target: str
    seed: int
    custom: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Model:
    encoder: Encoder
    grouping: Grouping

    def label(self, covariates: Sequence[Column]) -> np.ndarray:
        return self.grouping.label(self.encoder.transform(covariates))

    def row_hashes(self, sample: Sample) -> np.ndarray:
        """Of each row's outcome, arm and covariates, as the fit codes them."""
        covariates = self.encoder.aligned(sample.covariates)
        return repeats.row_hashes([sample.outcomes[0].values, sample.arm, *covariates])

    def member_hashes(self, sample: Sample, cluster: Column) -> np.ndarray:
        """Of each row's cluster and covariates, which a later wave of the same people shares."""
        names = repeats.name_codes(cluster.levels or (), cluster.codes[sample.rows])
        return repeats.row_hashes([names, *self.encoder.aligned(sample.covariates)])


@dataclass(frozen=True, eq=False)
class Description:
    """`profile` has a row for each macrostate and a last one for all rows; `spread` its SDs.

    `personal` marks the macrostates' means that describe too few people to be saved or reported.
    `partitions` counts those of a Dask table. `outcome_digests` and the tallies let the fit
    recognise its own rows without holding any: see `provenance` and `data.repeats`.
    """

    k: int
    account: RowAccount
    clusters: int | None
    outcomes: tuple[str, ...]
    profile: pd.DataFrame
    spread: np.ndarray
    rules: Rules
    information: Information | None
    notes: tuple[str, ...]
    partitions: int = 0
    outcome_levels: tuple[tuple[str, ...] | None, ...] = ()
    outcome_digests: tuple[str, ...] = ()
    tally: np.ndarray | None = None
    cluster_tally: np.ndarray | None = None
    personal: np.ndarray | None = None

    @property
    def sizes(self) -> np.ndarray:
        """The rows in each macrostate."""
        return self.profile.iloc[:-1, 0].to_numpy()


@dataclass(frozen=True, eq=False)
class GroupEffects:
    """Effects under one estimand, with each group's share of its population and control mean."""

    joint: Joint
    shares: np.ndarray
    control_means: np.ndarray


@dataclass(frozen=True, eq=False)
class Findings:
    """`effects` and `averages` are by estimand. Printouts use the fit's own `estimand`.

    `agreement` is the share of out-of-fold labels that equal the final ones. `vcov` names the
    standard errors. `learned_on` counts the rows set aside for learning, where the others were only
    scored. Numbers `from_release_0_1` belong to its held-out macrostates, not to those described.
    """

    layout: Layout
    estimand: str
    effects: dict[str, GroupEffects]
    averages: dict[str, Joint]
    heterogeneity: HypothesisTest
    interaction: HypothesisTest
    diagnostics: pd.DataFrame
    balance: pd.DataFrame
    overlap: pd.DataFrame | None
    agreement: float
    vcov: str
    small_strata: bool = False
    learned_on: int = 0
    from_release_0_1: bool = False

    @property
    def joint(self) -> Joint:
        """The macrostates' effects under the fit's own estimand."""
        return self.effects[self.estimand].joint


@dataclass(frozen=True, eq=False)
class Rows:
    """Everything that describes individuals. Labels count from 0.

    `held_out` is learned only on request, and kept here where it could not be learned again.
    """

    index: pd.Index
    sample: Sample
    labels: np.ndarray
    out_of_fold: np.ndarray | None
    held_out: np.ndarray | None
    scores: Scores | PanelScores | None


@dataclass(frozen=True, eq=False)
class Contents:
    version: str
    settings: Settings
    description: Description
    model: Model | None
    findings: Findings | None
    rows: Rows | None
