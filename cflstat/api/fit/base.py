"""What every part of a fit reaches for, each with its error where the fit lacks it."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.data import provenance
from cflstat.data.alignment import check_aligned
from cflstat.data.table import FITTED_ROWS, Table
from cflstat.infer.effects import Groups
from cflstat.learn.partition import size_parameter
from cflstat.macrostates.records import Contents, Findings, Model, Rows, Settings

if TYPE_CHECKING:
    from cflstat.macrostates.stages import Stages


class Fitted:
    """Methods that read further columns take `data=` on a fit loaded from a file."""

    def __init__(self, contents: Contents, table: Table | None = None) -> None:
        self._contents, self._table = contents, table

    @property
    def k(self) -> int:
        return self._contents.description.k

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._contents.description.account.used

    def predict(self, data: Any) -> pd.Series:
        """The macrostate of each row of a table that has the covariates.

        A Dask table or a Parquet folder gives a lazy Dask series.
        """
        from cflstat.data.partitioned import as_partitioned

        if (partitioned := as_partitioned(data)) is not None:
            from cflstat.macrostates.streaming.labels import label_lazily

            return label_lazily(self._contents.settings.formula, self._model, partitioned)
        table = Table(data)
        labels = pd.Series(self._label(table) + 1, table.index, dtype="Int64", name="macrostate")
        return provenance.marked(labels, self._contents.description.outcome_digests)

    @property
    def _findings(self) -> Findings:
        if self._contents.findings is None:
            raise CflstatError(
                f"This fit has no treatment. Refit with {arg('treatment')} to get effects."
            )
        return self._contents.findings

    @property
    def _rows(self) -> Rows:
        if self._contents.rows is not None:
            return self._contents.rows
        if self._contents.description.partitions:
            raise CflstatError(
                "This needs the rows, and a fit to a Dask table keeps only sums. Use predict(data)"
                " for labels, or refit on a sample that fits in memory."
            )
        raise CflstatError(
            "This needs the rows, and the fit was saved without them. Use predict(data) for"
            f" labels, or refit and save with {arg('include_data', True)}."
        )

    @property
    def _model(self) -> Model:
        if self._contents.model is None:
            raise CflstatError(
                f"This fit was saved with {arg('include_model', False)}. Refit to predict."
            )
        return self._contents.model

    @property
    def _relearning(self) -> Settings:
        """The settings, if macrostates can be learned again from them."""
        settings = self._contents.settings
        if settings.custom and self._table is None:
            raise CflstatError(
                f"A file cannot hold this fit's {' and '.join(settings.custom)}, which learning"
                " again needs. Refit from the data."
            )
        return replace(settings, options=replace(settings.options, epsilon=None))

    @property
    def _relearning_k(self) -> Settings:
        """Settings that give as many macrostates again."""
        settings = self._relearning
        sized = size_parameter(settings.options.partitioner) is not None
        partitioner = settings.options.partitioner if sized else "kmeans"
        return replace(
            settings, options=replace(settings.options, k=self.k, partitioner=partitioner)
        )

    @cached_property
    def _stages(self) -> Stages:
        from cflstat.macrostates.stages import Stages  # loads torch

        return Stages(self._rows.sample, self._relearning_k)

    @property
    def _design_columns(self) -> np.ndarray:
        """For R, which must send them with fresh rows. A match brings its own."""
        study = self._contents.settings.study
        return np.array([] if study.matched else study.columns, str)

    @property
    def _codes(self) -> np.ndarray:
        """The final labels of the rows used, from 0."""
        return self._rows.labels.astype(np.intp)

    @property
    def _groups(self) -> Groups:
        rows, findings = self._rows, self._contents.findings
        # Release 0.1's held-out labels stray as far from the final ones as learned effects do.
        unsettled = findings is not None and findings.from_release_0_1
        unsettled |= self._contents.settings.target == "effect"
        return Groups(rows.labels, self.k, rows.out_of_fold, from_effects=unsettled)

    def _table_or(self, data: Any) -> Table:
        table, rows = self._table if data is None else Table(data), self._contents.rows
        if table is None:
            raise CflstatError(
                f"A loaded fit has no table. Pass the one it was fitted to as {arg('data')}."
            )
        if rows is not None and not table.index.equals(rows.index):
            raise CflstatError(
                f"{arg('data')} must have the rows of the fitted table, in the same order."
            )
        if rows is not None and data is not None and not table.attrs.get(FITTED_ROWS):
            check_aligned(table, rows.sample, self._contents.settings.formula)
        return table

    def _check_data(self, data: Any) -> None:
        """Where no further column is read, a table other than the fit's would be ignored."""
        if data is not None:
            _ = self._rows, self._table_or(data)

    def _label(self, table: Table) -> np.ndarray:
        with one_thread():
            return self._model.label(self._contents.settings.formula.covariate_columns(table))

    def _per_row(self, labels: np.ndarray, name: str = "macrostate") -> pd.Series:
        values = np.zeros(len(self._rows.index), np.int64)
        values[self._rows.sample.rows] = labels + 1
        return pd.Series(pd.arrays.IntegerArray(values, values == 0), self._rows.index, name=name)

    def _require_several(self) -> None:
        if self.k < 2:
            raise CflstatError(
                "One macrostate leaves nothing to compare. Refit with k of 2 or more."
            )
