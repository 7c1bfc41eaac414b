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
from cflstat.data.sampling import Sampling
from cflstat.data.study import StudyColumns, checked_propensity
from cflstat.data.table import Table
from cflstat.designs.design import FurtherRows
from cflstat.infer.diagnostics import arm_sizes
from cflstat.infer.means import numeric_parts, weighted_sums
from cflstat.infer.population import ControlSums
from cflstat.infer.ratios import Moment, RatioSums
from cflstat.infer.support import CellCounts
from cflstat.learn.features import Features
from cflstat.learn.model import Grouping
from cflstat.macrostates.describe import membership
from cflstat.macrostates.records import Model, Settings
from cflstat.macrostates.streaming.draw import Selection
from cflstat.macrostates.streaming.passes import BUNDLES
from cflstat.macrostates.streaming.sums import EffectSums, ProfileSums, Sums

# A partition is scored in pieces, so that its size adds little to a worker's memory.
_CHUNK = 250_000


@dataclass(frozen=True, eq=False)
class Adjustment:
    """`arm_counts` is strata by arms. `usual` has each measure's `usual_value`.

    `effect_groups` are by predicted effect, where the macrostates are not. `tally_cells` is the
    size of the tally by which the fit knows its rows.
    """

    further_rows: FurtherRows
    arm_counts: np.ndarray
    effect_groups: Grouping | None
    usual: Sequence[float | None]
    tally_cells: int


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
        sums = (self._sums(Table(piece)) for piece in pieces if len(piece))
        return sum(sums, Sums(RowAccount(0, {})))

    def _sums(self, table: Table) -> Sums:
        sample, account, scored, bundle = self._read(table)
        if not len(sample):
            return Sums(account)
        features, k = self.model.encoder.transform(sample.covariates), self.model.grouping.k
        labels = self.model.grouping.label(features)
        columns = [*sample.measures(), *numeric_parts(sample.covariates, self.shown)]
        profile = ProfileSums(
            rows=np.bincount(labels, minlength=k),
            weight=np.bincount(labels, sample.weights, k),
            values=weighted_sums(columns, lambda r: membership(labels[r], k, sample.weights[r])),
            incomplete=sample.incomplete,
        )
        if self.adjustment is None:
            return Sums(account, profile)
        return Sums(account, profile, self._effect_sums(sample, features, labels, scored, bundle))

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
            lacking = self.adjustment.arm_counts.min(axis=1) == 0
            stratum = given.strata.with_levels(like.strata.levels or ()).codes
            rows.drop(lacking[stratum], LACKING_AN_ARM)
        kept = slice(None) if rows.kept.all() else np.flatnonzero(rows.kept)

        def each(columns: Sequence[Column], known: Sequence[Column]) -> tuple[Column, ...]:
            return tuple(_coded(c.take(kept), one) for c, one in zip(columns, known, strict=True))

        def single(column: Column | None, known: Column | None) -> Column | None:
            return None if column is None else _coded(column.take(kept), known)

        propensity = given.propensity
        sample = Sample(
            rows=np.flatnonzero(rows.kept),
            outcomes=each(outcomes, like.outcomes),
            covariates=each(formula.covariate_columns(table), like.covariates),
            weights=(np.ones(len(table)) if given.weights is None else given.weights.values)[kept],
            treatment=single(given.treatment, like.treatment),
            strata=single(given.strata, like.strata),
            propensity=None if propensity is None else checked_propensity(propensity.take(kept)),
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
    ) -> EffectSums:
        """Only the `scored` rows enter an effect. The control means and arm sizes describe all."""
        adjustment, design, k = self.adjustment, self.settings.design, self.model.grouping.k
        assert adjustment is not None
        fold = bundle % SCORE_FOLDS
        scores = adjustment.further_rows.scores(sample, features, fold, adjustment.arm_counts)
        sampling = Sampling(sample.weights, bundle, unit_count=BUNDLES)
        labels = np.where(scored, printed, -1)

        def summed(moments: list[Moment], labels: np.ndarray, k: int) -> tuple[RatioSums, ...]:
            return tuple(RatioSums.of(moment, labels, k, sampling) for moment in moments)

        moments = {
            name: [scores.moment(*column, name) for column in scores.columns]
            for name in design.estimands
        }
        by_predicted_effect: tuple[RatioSums, ...] = ()
        if (groups := adjustment.effect_groups) is not None:
            predicted = np.where(scored, groups.label(features), -1)
            by_predicted_effect = summed(moments[design.default_estimand], predicted, groups.k)
        first_stage = scores.first_stage()
        return EffectSums(
            ratios={name: summed(moments[name], labels, k) for name in moments},
            first_stage=() if first_stage is None else summed([first_stage], labels, k),
            cells=CellCounts.of(scores, labels, k, bundle, adjustment.usual),
            controls={
                name: ControlSums.of(scores, sample.weights, printed, k, name) for name in moments
            },
            by_predicted_effect=by_predicted_effect,
            arm_sizes=arm_sizes(sample.arm, len(sample.arms), printed, k),
            tally=repeats.tally(self.model.row_hashes(sample), adjustment.tally_cells),
        )


def _coded(column: Column, like: Column | None) -> Column:
    """A partition may lack levels, or hold a column that is wholly missing as another type."""
    assert like is not None
    if like.levels is None:
        return replace(column, levels=None) if column.missing.all() else column
    coded = column.as_factor().with_levels(like.levels)
    if (coded.missing > column.missing).any():
        raise CflstatError(f"{like.name!r} has a level too rare to learn from. Merge it.")
    return replace(coded, ordered=like.ordered)
