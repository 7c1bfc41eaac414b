"""What a fit's questions draw on, each part with its error where the fit lacks it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg, call, either
from cflstat.data.alignment import check_aligned
from cflstat.data.column import label
from cflstat.data.table import FITTED_ROWS, Table
from cflstat.infer.effects import EffectEstimator
from cflstat.infer.groups import Groups
from cflstat.infer.hypotheses import Statistic
from cflstat.learn.partition import size_parameter
from cflstat.macrostates.records import Findings, FitRecord, Model, Rows, Settings
from cflstat.report.designs import estimand_title

if TYPE_CHECKING:
    from cflstat.coarsening.halves import Halves
    from cflstat.coarsening.outcomes import OutcomePartition
    from cflstat.macrostates.stages import Stages


@dataclass(frozen=True, eq=False)
class FitState:
    """`table` is the one that was fitted, which a loaded fit lacks.

    What is cached here is a function of the record alone, so the order of questions changes no
    answer. Modules that load torch are imported only when a question needs them.
    """

    record: FitRecord
    table: Table | None
    outcome_partitions: dict[int | None, OutcomePartition] = field(default_factory=dict)

    @property
    def k(self) -> int:
        return self.record.description.k

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def findings(self) -> Findings:
        if self.record.findings is None:
            raise CflstatError(
                f"This fit has no treatment. Refit with {arg('treatment')} to get effects."
            )
        return self.record.findings

    @property
    def rows(self) -> Rows:
        if self.record.rows is not None:
            return self.record.rows
        if self.record.description.partitions:
            raise CflstatError(
                "This needs the rows, and a fit to a Dask table keeps only sums. Use predict(data)"
                " for labels, or refit on a sample that fits in memory."
            )
        raise CflstatError(
            "This needs the rows, and the fit was saved without them. Use predict(data) for labels,"
            f" or refit and save with {arg('include_data', True)}."
        )

    @property
    def model(self) -> Model:
        if self.record.model is None:
            how = either(f"with {arg('include_model', False)}", shell="without its model")
            raise CflstatError(f"This fit was saved {how}. Refit to predict.")
        return self.record.model

    @property
    def labels(self) -> np.ndarray:
        """The final labels of the rows used, from 0."""
        return self.rows.labels.astype(np.intp)

    @property
    def groups(self) -> Groups:
        findings = self.record.findings
        # Release 0.1's held-out labels stray as far from the final ones as learned effects do.
        from_release_0_1 = findings is not None and findings.from_release_0_1
        from_effects = self.settings.from_effects or from_release_0_1
        return Groups(self.rows.labels, self.k, self.rows.out_of_fold, from_effects)

    @cached_property
    def estimator(self) -> EffectEstimator:
        estimand, rows = self.findings.estimand, self.rows
        assert rows.scores is not None
        return EffectEstimator(rows.sample, rows.scores, self.groups, estimand)

    @property
    def relearning(self) -> Settings:
        """The settings, if macrostates can be learned again from them."""
        settings = self.settings
        if settings.custom and self.table is None:
            raise CflstatError(
                f"A file cannot hold this fit's {' and '.join(settings.custom)}, which learning"
                " again needs. Refit from the data."
            )
        return replace(settings, options=replace(settings.options, epsilon=None))

    @property
    def relearning_k(self) -> Settings:
        """Settings that give as many macrostates again."""
        settings = self.relearning
        partitioner = settings.options.partitioner
        if size_parameter(partitioner) is None:
            partitioner = "kmeans"
        options = replace(settings.options, k=self.k, partitioner=partitioner)
        return replace(settings, options=options)

    @cached_property
    def stages(self) -> Stages:
        from cflstat.macrostates.stages import Stages

        return Stages(self.rows.sample, self.relearning_k)

    @cached_property
    def held_out_labels(self) -> np.ndarray:
        if self.rows.held_out is not None:
            return self.rows.held_out
        from cflstat.macrostates.heldout import sequential_labels

        with one_thread():
            return sequential_labels(self.rows.sample, self.relearning_k)

    @cached_property
    def halves(self) -> Halves:
        from cflstat.coarsening.halves import split_in_halves

        return split_in_halves(self.rows.sample, self.relearning_k, self.labels)

    @cached_property
    def distribution_test(self) -> Statistic:
        scores = self.estimator.scores.by_arm(call("heterogeneity", arg("on", "distribution")))
        from cflstat.macrostates.followups import distribution_test

        with one_thread():
            return distribution_test(self.estimator, scores, self.settings)

    def table_or(self, data: Any) -> Table:
        """The option `data`, which must hold the fitted rows, or else the fit's own table."""
        table, rows = self.table if data is None else Table(data), self.record.rows
        if table is None:
            raise CflstatError(
                f"A loaded fit has no table. Pass the one it was fitted to as {arg('data')}."
            )
        if rows is not None and not table.index.equals(rows.index):
            raise CflstatError(
                f"{arg('data')} must have the rows of the fitted table, in the same order."
            )
        if rows is not None and data is not None and not table.attrs.get(FITTED_ROWS):
            check_aligned(table, rows.sample, self.settings.formula)
        return table

    def check_data(self, data: Any) -> None:
        """Where no further column is read, a table other than the fit's would be ignored."""
        if data is not None:
            _ = self.rows, self.table_or(data)

    def label(self, table: Table) -> np.ndarray:
        """Each row's macrostate, from 0."""
        with one_thread():
            return self.model.label(self.settings.formula.covariate_columns(table))

    def per_row(self, labels: np.ndarray, name: str = "macrostate") -> pd.Series:
        """Labels of the rows used, from 0, as a series over the whole table, from 1."""
        values = np.zeros(len(self.rows.index), np.int64)
        values[self.rows.sample.rows] = labels + 1
        return pd.Series(pd.arrays.IntegerArray(values, values == 0), self.rows.index, name=name)

    def treated_arm(self, arm: object) -> int:
        """The position of the option `arm`, which may be None if there is only one."""
        arms = self.findings.layout.arms
        if arm is None and len(arms) == 2:
            return 1
        if label(arm) not in arms[1:]:
            raise CflstatError(
                f"Name a treated arm with {arg('arm')}, one of {listing(arms[1:], 12)}."
            )
        return arms.index(label(arm))

    def titled(self, title: str, estimand: str | None = None) -> str:
        """With the estimand, by default the fit's own."""
        name = self.findings.estimand if estimand is None else estimand
        return f"{title} ({estimand_title(self.settings.design.estimand(name))})"

    def require_several(self) -> None:
        if self.k < 2:
            raise CflstatError(
                "One macrostate leaves nothing to compare. Refit with k of 2 or more."
            )
