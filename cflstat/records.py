"""What a fit consists of. These records, field by field, are also the saved format."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.formula import Formula
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.infer.comparisons import Layout
from cflstat.infer.covariance import Joint
from cflstat.infer.scores import PanelScores, Scores
from cflstat.learn.features import Encoder
from cflstat.learn.model import Grouping, Information
from cflstat.learn.task import Options
from cflstat.results import HypothesisTest, Rules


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
    centres: np.ndarray

    def label(self, covariates: Sequence[Column]) -> np.ndarray:
        return self.grouping.label(self.encoder.transform(covariates))


@dataclass(frozen=True, eq=False)
class Description:
    """`profile` has a row for each macrostate and a last one for all rows; `spread` its SDs.

    `partitions` counts those of a Dask table.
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


@dataclass(frozen=True, eq=False)
class Findings:
    """`agreement` is the share of held-out labels that equal the final ones.

    `learned_on` counts the rows set aside for learning, where the others were only scored.
    """

    layout: Layout
    effects: Joint
    averages: dict[str, Joint]
    heterogeneity: HypothesisTest
    diagnostics: pd.DataFrame
    balance: pd.DataFrame
    overlap: pd.DataFrame | None
    agreement: float
    learned_on: int = 0


@dataclass(frozen=True, eq=False)
class Rows:
    """Everything that describes individuals. `labels` count from 0."""

    index: pd.Index
    sample: Sample
    labels: np.ndarray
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
