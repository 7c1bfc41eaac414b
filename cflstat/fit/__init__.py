"""A fit: who is in which macrostate. The modules beside this hold its other questions."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat import archive, provenance, storage
from cflstat.data.table import Table
from cflstat.describe import summarise_rules
from cflstat.errors import CflstatError, listing, whole_number
from cflstat.files import PathLike
from cflstat.fit.display import Display
from cflstat.records import Contents
from cflstat.results import Rules
from cflstat.runtime import one_thread


class Fit(Display):
    """What `cfl` returns. Print it for a summary. Macrostates are numbered from 1 to `k`."""

    def __init__(self, contents: Contents, table: Table | None = None) -> None:
        super().__init__(contents, table)
        if contents.rows is not None and not self._mirrors_a_covariate():
            labels = self.labels.to_numpy(dtype=float, na_value=np.nan)
            provenance.remember(labels, contents.settings.formula.outcome_sources)

    @property
    def labels(self) -> pd.Series:
        """Each row's macrostate under the final model: for description, never for tests."""
        return self._per_row(self._rows.labels)

    @property
    def heldout_labels(self) -> pd.Series:
        """Labels that never saw their own row's outcome: safe in your own regressions.

        A tenth of the rows, from which the first labels are learned, have none.
        """
        return self._per_row(self._held_out[0])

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
            from cflstat.followups import switched_labels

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
        """Write the fit for `load_fit`. It holds no row of data unless `include_data`."""
        if include_data:
            _ = self._rows
        storage.write(storage.storable(self._contents, include_data, include_model), path)

    def _labels_when_fixed(self, column: object, arm: object, table: Table) -> list[np.ndarray]:
        sources = self._contents.settings.formula.covariate_sources
        if not isinstance(column, str) or column not in sources:
            raise CflstatError(f"Name the treatment to switch, one of {listing(sources)}.")
        values = table.series(column).dropna().drop_duplicates().sort_values().to_list()
        if (arm is None and len(values) != 2) or (arm is not None and arm not in values[1:]):
            raise CflstatError(
                f"{column!r} is switched from {values[0]!r}. Name what to with arm=, one of"
                f" {listing(values[1:])}."
            )
        used = slice(None) if self._contents.rows is None else self._rows.sample.rows
        pair = (values[0], values[1] if arm is None else arm)
        return [self._label(table.with_columns({column: value}))[used] for value in pair]

    def _mirrors_a_covariate(self) -> bool:
        """Labels that equal a covariate cannot be told from a group fixed in advance."""
        labels = self._rows.labels + 1
        return any(
            c.levels is None and np.array_equal(c.values, labels)
            for c in self._rows.sample.covariates
        )


def load_fit(path: PathLike) -> Fit:
    """Open a fit written by `Fit.save`, of this or any earlier version."""
    contents = storage.read(path)
    try:
        fit = Fit(contents)
        fit.summary()
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise archive.damaged(repr(str(path))) from error
    return fit
