"""One partition's rows, labelled and scored by finished models, as sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.folds import SCORE_FOLDS
from cflstat._base.runtime import chunks
from cflstat.data import repeats
from cflstat.data.account import RowAccount, RowFilter
from cflstat.data.column import Column
from cflstat.data.sample import LACKING_AN_ARM, Sample
from cflstat.data.study import StudyColumns, checked_chances
from cflstat.data.table import Table
from cflstat.infer.assignment import design_chances
from cflstat.infer.diagnostics import numeric_parts, weighted_sums
from cflstat.infer.effects import control_weights
from cflstat.infer.ratios import Moment
from cflstat.infer.scores import ESTIMANDS, Scores
from cflstat.learn.features import Encoder, Features
from cflstat.learn.model import Grouping
from cflstat.learn.nuisance import Nuisance
from cflstat.macrostates.describe import membership
from cflstat.macrostates.records import Model, Settings
from cflstat.macrostates.stages import make_scores
from cflstat.macrostates.streaming.draw import Selection
from cflstat.macrostates.streaming.passes import BUNDLES

# A partition is scored in pieces, so that its size adds little to a worker's memory.
_CHUNK = 250_000


@dataclass(frozen=True, eq=False)
class Sums:
    account: RowAccount
    arrays: dict[str, np.ndarray]

    def __add__(self, other: Sums) -> Sums:
        names = self.arrays | other.arrays
        arrays = {name: self.arrays.get(name, 0) + other.arrays.get(name, 0) for name in names}
        return Sums(self.account + other.account, arrays)  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Adjustment:
    """`counts` is strata by arms. `usual` has each measure's `usual_value`.

    `cells` is the size of the tally by which the fit knows its rows.
    """

    encoder: Encoder
    nuisance: Nuisance
    counts: np.ndarray
    effect_groups: Grouping
    usual: Sequence[float | None]
    cells: int


@dataclass(frozen=True, eq=False)
class Scorer:
    """`like` has no rows, but the levels of every factor. `shown` are those of the profile."""

    settings: Settings
    selection: Selection
    like: Sample
    shown: Sequence[Sequence[int]]
    model: Model
    adjustment: Adjustment | None

    def __call__(self, partition: pd.DataFrame) -> Sums:
        pieces = (partition.iloc[rows] for rows in chunks(len(partition), _CHUNK))
        found = (self._sums(Table(piece)) for piece in pieces if len(piece))
        return sum(found, Sums(RowAccount(0, {}), {}))

    def _sums(self, table: Table) -> Sums:
        sample, account, scored, bundle = self._read(table)
        if not len(sample):
            return Sums(account, {})
        features, k = self.model.encoder.transform(sample.covariates), self.model.grouping.k
        labels = self.model.grouping.label(features)
        columns = [*sample.measures(), *numeric_parts(sample.covariates, self.shown)]
        arrays = {
            "rows": np.bincount(labels, minlength=k),
            "weight": np.bincount(labels, sample.weights, k),
            "profile": weighted_sums(
                columns, lambda r: membership(labels[r], k, sample.weights[r])
            ),
            "incomplete": np.array(sample.incomplete),
        }
        if self.adjustment is not None:
            arrays |= self._effect_sums(sample, features, labels, scored, bundle)
            arrays["tally"] = repeats.tally(self.model.row_hashes(sample), self.adjustment.cells)
        return Sums(account, arrays)

    def _read(self, table: Table) -> tuple[Sample, RowAccount, np.ndarray, np.ndarray]:
        """The rows in use, coded as the learning rows are; which are scored; their bundles."""
        formula, like, rows = self.settings.formula, self.like, RowFilter(len(table))
        given, outcomes = (
            StudyColumns.read(table, self.settings.study),
            formula.outcome_columns(table),
        )
        given.drop_incomplete(rows, outcomes)
        if given.strata is not None and self.adjustment is not None:
            assert like.strata is not None
            lacking = self.adjustment.counts.min(axis=1) == 0
            stratum = given.strata.with_levels(like.strata.levels or ()).codes
            rows.drop(lacking[stratum], LACKING_AN_ARM)
        kept = slice(None) if rows.kept.all() else np.flatnonzero(rows.kept)

        def each(columns: Sequence[Column], known: Sequence[Column]) -> tuple[Column, ...]:
            return tuple(_coded(c.take(kept), one) for c, one in zip(columns, known, strict=True))

        def single(column: Column | None, known: Column | None) -> Column | None:
            return None if column is None else _coded(column.take(kept), known)

        chances = given.propensity
        sample = Sample(
            rows=np.flatnonzero(rows.kept),
            outcomes=each(outcomes, like.outcomes),
            covariates=each(formula.covariate_columns(table), like.covariates),
            weights=(np.ones(len(table)) if given.weights is None else given.weights.values)[kept],
            treatment=single(given.treatment, like.treatment),
            strata=single(given.strata, like.strata),
            propensity=None if chances is None else checked_chances(chances.take(kept)),
            instrument=single(given.instrument, like.instrument),
            partial=True,
        )
        bundles = self.selection.bundles(table, given.cluster)
        scored = ~self.selection.set_aside(table, bundles)
        return sample, rows.account, scored[kept], bundles[kept]

    def _effect_sums(
        self,
        sample: Sample,
        features: Features,
        printed: np.ndarray,
        scored: np.ndarray,
        bundle: np.ndarray,
    ) -> dict[str, np.ndarray]:
        """Only the `scored` rows enter an effect. The control means describe all."""
        assert self.adjustment is not None
        adjustment, k, weights = self.adjustment, self.model.grouping.k, sample.weights
        scores = self._scores(adjustment, sample, features, bundle)
        labels = np.where(scored, printed, -1)

        def summed(moments: list[Moment], groups: np.ndarray, count: int) -> np.ndarray:
            """Moments by three sums by bundles by groups."""
            cell = bundle * (count + 1) + groups + 1
            sums = [
                [np.bincount(cell, term, BUNDLES * (count + 1)) for term in _terms(one, weights)]
                for one in moments
            ]
            return np.reshape(sums, (len(moments), 3, BUNDLES, count + 1))[..., 1:]

        arrays, groups = {}, adjustment.effect_groups
        moments = {
            name: [scores.moment(*column, name) for column in scores.columns] for name in ESTIMANDS
        }
        for name in ESTIMANDS:
            arrays[name] = summed(moments[name], labels, k)
            masses = [control_weights(sample, scores, arm, name) for _, arm in scores.columns]
            arrays[f"{name} controls"] = np.array(
                [
                    [
                        np.bincount(printed, term, k)
                        for term in (mass * scores.outcomes[measure], mass)
                    ]
                    for (measure, _), mass in zip(scores.columns, masses, strict=True)
                ]
            )
        if groups is not self.model.grouping:
            predicted = np.where(labels < 0, -1, groups.label(features))
            own = moments[self.settings.study.default_estimand]
            arrays["effect groups"] = summed(own, predicted, groups.k)
        if sample.instrument is not None:
            arrays["first stage"] = summed([scores.partialled(0, 1).first_stage()], labels, k)

        used, arms = labels >= 0, scores.chances.shape[1]
        cell = (sample.assigned * k + labels)[used]
        sizes = np.bincount(bundle[used] * arms * k + cell, minlength=BUNDLES * arms * k)
        events = [
            np.bincount(cell, outcome[used] != usual, arms * k)
            for outcome, usual in zip(scores.outcomes, adjustment.usual, strict=True)
        ]
        return arrays | {
            "arms": np.bincount(sample.arm * k + printed, minlength=len(sample.arms) * k),
            "sizes": sizes.reshape(BUNDLES, arms, k),
            "events": np.reshape(events, (-1, arms, k)),
        }

    def _scores(
        self, adjustment: Adjustment, sample: Sample, features: Features, bundle: np.ndarray
    ) -> Scores:
        known = self.settings.study.propensity != "estimate"
        if sample.strata is not None:
            features = adjustment.encoder.transform(sample.adjusters)
        chances = design_chances(sample, weighted=False, counts=adjustment.counts)
        fitted = adjustment.nuisance.predict(features, bundle % SCORE_FOLDS, chances)
        outcomes = np.array([measure.values for measure in sample.measures()])
        return make_scores(sample, outcomes, fitted, known)


def _terms(moment: Moment, weights: np.ndarray) -> list[np.ndarray]:
    """What `totals` needs to rebuild the moment from its sums."""
    assert moment.riesz is not None
    return [weights * moment.numerator, weights * moment.denominator, (weights * moment.riesz) ** 2]


def _coded(column: Column, like: Column | None) -> Column:
    """A partition may lack levels, or hold a column that is wholly missing as another type."""
    assert like is not None
    if like.levels is None:
        return replace(column, levels=None) if column.missing.all() else column
    coded = column.as_factor().with_levels(like.levels)
    if (coded.missing > column.missing).any():
        raise CflstatError(f"{like.name!r} has a level too rare to learn from. Merge it.")
    return replace(coded, ordered=like.ordered)
