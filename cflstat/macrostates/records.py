"""What a fit consists of. `saving` maps these records to and from the saved format."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from cflstat._base.notes import Note
from cflstat.data import repeats
from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.formula.model import Formula
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.designs.choice import design_of
from cflstat.designs.design import Design
from cflstat.infer.covariance import VcovEstimate
from cflstat.infer.hypotheses import Statistic
from cflstat.infer.layout import Layout
from cflstat.infer.population import GroupEffects
from cflstat.infer.scores import Scores
from cflstat.learn.features import Encoder
from cflstat.learn.model import Grouping, Information
from cflstat.learn.task import Options


@dataclass(frozen=True, eq=False)
class Settings:
    """`custom` names the options that held the user's own objects, which no file can hold."""

    formula: Formula
    study: Study
    options: Options
    target: str
    seed: int
    custom: tuple[str, ...] = ()

    @cached_property
    def design(self) -> Design:
        """Of a study that has a treatment."""
        design = design_of(self.study)
        assert design is not None
        return design

    @property
    def from_effects(self) -> bool:
        """Whether macrostates are learned from the scores, and not from the outcome."""
        return self.target == "effect"


@dataclass(frozen=True, eq=False)
class Model:
    """What gives any row its macrostate."""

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
class RuleTable:
    """`agreement` is the share of rows that the rules put in their own macrostate.

    `undescribed` lists the macrostates, from 1, that no rule leads to.
    """

    table: pd.DataFrame
    agreement: float
    undescribed: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Description:
    """`profile` has a row for each macrostate and a last one for all rows; `spread` its SDs.

    `personal` marks the macrostates' means that describe too few people to be saved or reported.
    `partitions` counts those of a Dask table. `outcome_digests` and the tallies let the fit
    recognise its own rows without holding any: see `data.provenance` and `data.repeats`.
    """

    k: int
    account: RowAccount
    clusters: int | None
    outcomes: tuple[str, ...]
    profile: pd.DataFrame
    spread: np.ndarray
    rules: RuleTable
    information: Information | None
    notes: tuple[Note, ...]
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
class Findings:
    """`by_macrostate` and `overall` are by estimand. Printouts use the fit's own `estimand`.

    `agreement` is the share of out-of-fold labels that equal the final ones. `vcov_kinds` names the
    standard errors of the macrostates' effects, and of the overall one. `learned_on` counts the
    rows set aside for learning, where the others were only scored. Numbers `from_release_0_1`
    belong to its held-out macrostates, not to those described.
    """

    layout: Layout
    estimand: str
    by_macrostate: dict[str, GroupEffects]
    overall: dict[str, VcovEstimate]
    heterogeneity: Statistic
    interaction: Statistic
    diagnostics: pd.DataFrame
    balance: pd.DataFrame
    overlap: pd.DataFrame | None
    agreement: float
    vcov_kinds: tuple[str, str] | None
    small_strata: bool = False
    learned_on: int = 0
    from_release_0_1: bool = False

    @property
    def effects(self) -> VcovEstimate:
        """The macrostates' effects under the fit's own estimand."""
        return self.by_macrostate[self.estimand].effects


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
    scores: Scores | None


@dataclass(frozen=True, eq=False)
class FitRecord:
    """`findings` is None without a treatment. A saved fit may lack its `model` or its `rows`."""

    version: str
    settings: Settings
    description: Description
    model: Model | None
    findings: Findings | None
    rows: Rows | None
