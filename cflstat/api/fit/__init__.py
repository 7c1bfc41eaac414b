"""A fit: who is in which macrostate. The modules beside this hold its other questions."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, listing, true_or_false, whole_number
from cflstat._base.files import PathLike
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit.display import Display
from cflstat.data import provenance
from cflstat.data.table import Table
from cflstat.macrostates.describe import summarise_rules
from cflstat.macrostates.records import Contents
from cflstat.report.results import Rules
from cflstat.saving import archive, storage


class Fit(Display):
    """What `cfl` returns. Print it for a summary. Macrostates are numbered from 1 to `k`."""

    @property
    def labels(self) -> pd.Series:
        """Each row's macrostate. The profile, the rules and every effect concern these groups.

        They were learned from these rows' outcomes, so keep them out of your own regressions.
        """
        labels = self._per_row(self._rows.labels)
        return provenance.marked(labels, self._contents.description.outcome_digests)

    @property
    def heldout_labels(self) -> pd.Series:
        """Labels that never saw their own row's outcome: safe in your own regressions.

        A tenth of the rows, from which the first labels are learned, have none. They are learned
        on first use, by four further fits.
        """
        return self._per_row(self._held_out)

    def profile(self) -> pd.DataFrame:
        """Each macrostate's size, and its mean outcome and covariates."""
        index = pd.RangeIndex(1, self.k + 1, name="macrostate")
        return self._contents.description.profile.iloc[:-1].set_axis(index).copy()

    def rules(self, depth: int | None = None) -> Rules:
        """A shallow tree that describes the macrostates, with its rate of agreement."""
        if depth is None:
            return self._contents.description.rules
        return summarise_rules(self._rows.sample, self._codes, whole_number("depth", depth, 1, 10))

    def switch_table(
        self, column: str | None = None, *, arm: object = None, data: Any = None
    ) -> pd.DataFrame:
        """Rows counted by their macrostate if untreated (down) and if treated (across).

        Name the `column` of a treatment that is in the formula. A fit with treatment= learns
        such macrostates anew, so their numbers are not those of `labels`. It describes and
        tests nothing: use `heterogeneity` to test.
        """
        if column is None and self._contents.findings is not None:
            from cflstat.macrostates.followups import switched_labels

            self._check_data(data)
            with one_thread():
                sides = switched_labels(self._rows.sample, self._relearning, self.k, self._arm(arm))
        else:
            sides = self._labels_when_fixed(column, arm, self._table_or(data))
        counts = np.bincount(sides[0] * self.k + sides[1], minlength=self.k**2)
        axes = (pd.RangeIndex(1, self.k + 1, name=name) for name in ("untreated", "treated"))
        return pd.DataFrame(counts.reshape(self.k, self.k), *axes)

    def save(
        self,
        path: PathLike,
        *,
        include_data: bool = False,
        include_model: bool = True,
    ) -> None:
        """Write the fit for `load_fit`.

        Unless `include_data`, it holds no row, and nothing that describes under five people.
        """
        true_or_false("include_model", include_model)
        if true_or_false("include_data", include_data):
            _ = self._rows
        storage.write(self._storable(include_data, include_model), path)

    def _storable(self, data: bool, model: bool) -> Contents:
        """A file cannot hold a user's learner, so what only that could give is learned now."""
        contents = self._contents
        if data and contents.rows is not None and contents.settings.custom:
            contents = replace(contents, rows=replace(contents.rows, held_out=self._held_out))
        return storage.storable(contents, data, model)

    @cached_property
    def _held_out(self) -> np.ndarray:
        if self._rows.held_out is not None:
            return self._rows.held_out
        from cflstat.macrostates.heldout import sequential_labels  # loads torch

        with one_thread():
            return sequential_labels(self._rows.sample, self._relearning_k)

    def _labels_when_fixed(self, column: object, arm: object, table: Table) -> list[np.ndarray]:
        sources = self._contents.settings.formula.covariate_sources
        if not isinstance(column, str) or column not in sources:
            raise CflstatError(f"Name the treatment to switch, one of {listing(sources)}.")
        values = table.series(column).dropna().drop_duplicates().sort_values().to_list()
        if (arm is None and len(values) != 2) or (arm is not None and arm not in values[1:]):
            raise CflstatError(
                f"{column!r} is switched from {values[0]!r}. Name what to with {arg('arm')}, one"
                f" of {listing(values[1:])}."
            )
        used = slice(None) if self._contents.rows is None else self._rows.sample.rows
        pair = (values[0], values[1] if arm is None else arm)
        return [self._label(table.with_columns({column: value}))[used] for value in pair]


def load_fit(path: PathLike) -> Fit:
    """Open a fit written by `Fit.save`, of this or any earlier version."""
    contents = storage.read(path)
    try:
        fit = Fit(contents)
        fit.summary()
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise archive.damaged(repr(str(path))) from error
    return fit
