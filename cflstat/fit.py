"""A fit: who is in which macrostate. Its questions about a treatment are in `treatment.py`."""

import os
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cflstat import archive, provenance, storage
from cflstat.data.table import Table
from cflstat.describe import standard_profile, summarise_rules
from cflstat.errors import CflstatError, listing, one_of, whole_number
from cflstat.infer.bootstrap import METHODS, bootstrap
from cflstat.infer.composition import mean_orders, share_orders
from cflstat.infer.diagnostics import numeric_parts
from cflstat.learn.partition import size_parameter
from cflstat.limits import MAX_DRAWS
from cflstat.records import Contents, Model
from cflstat.report.summary import summary
from cflstat.results import Bootstrap, Rules, Stability
from cflstat.runtime import one_thread, stream
from cflstat.treatment import TreatmentQuestions


class Fit(TreatmentQuestions):
    """What `cfl` returns. Print it for a summary. Macrostates are numbered from 1 to `k`."""

    def __init__(self, contents: Contents, table: Table | None = None) -> None:
        super().__init__(contents, table)
        if contents.rows is not None and not self._mirrors_a_covariate():
            labels = self.labels.to_numpy(dtype=float, na_value=np.nan)
            provenance.remember(labels, contents.settings.formula.outcome_sources)

    def __repr__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        """The text that printing shows."""
        contents = self._contents
        if contents.findings is None:
            return summary(contents)
        overall = [self.ate(estimand) for estimand in self._headline_estimands()]
        tests = (self.heterogeneity(), self.interaction_test())
        return summary(contents, self.effects(), overall, tests)

    @property
    def k(self) -> int:
        return self._contents.description.k

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._contents.description.account.used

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

    def predict(self, data: Any) -> pd.Series:
        """The macrostate of each row of a table that has the covariates."""
        table = Table(data)
        return pd.Series(self._label(table) + 1, table.index, dtype="Int64", name="macrostate")

    def profile(self) -> pd.DataFrame:
        """Each macrostate's size, and its mean outcome and covariates."""
        index = pd.RangeIndex(1, self.k + 1, name="macrostate")
        return self._contents.description.profile.iloc[:-1].set_axis(index).copy()

    def rules(self, depth: int | None = None) -> Rules:
        """A shallow tree that describes the macrostates, with its rate of agreement."""
        if depth is None:
            return self._contents.description.rules
        labels = self._rows.labels.astype(np.intp)
        return summarise_rules(self._rows.sample, labels, whole_number("depth", depth, 1, 10))

    def bootstrap(
        self,
        draws: int = 999,
        *,
        of: str | None = None,
        method: str = "multiplier",
        level: float = 0.95,
    ) -> Bootstrap:
        """Pointwise and simultaneous intervals, by resampling scores.

        `of` is "effects" (the default with a treatment), "contrasts", "shares" or "profile".
        `method` is "multiplier", "rows" or "clusters".
        """
        contents, states = self._contents, range(1, self.k + 1)
        draws = whole_number("draws", draws, 20, MAX_DRAWS)
        clustered = contents.description.clusters is not None
        if one_of("method", method, METHODS) == ("rows" if clustered else "clusters"):
            raise CflstatError(
                f"method={method!r} does not match a fit {'with' if clustered else 'without'}"
                f" cluster=. Use {'clusters' if clustered else 'rows'!r} or 'multiplier'."
            )
        of = of or ("shares" if contents.findings is None else "effects")
        joint = None
        if one_of("of", of, ("effects", "contrasts", "shares", "profile")) == "effects":
            labels, joint = self._findings.layout.macrostates(), self._findings.effects
            orders = lambda: self._trial.orders()  # noqa: E731
        elif of == "contrasts":
            matrix, labels = self._pairs()
            joint = self._findings.effects.combine(matrix)
            orders = lambda: (one.combine(matrix) for one in self._trial.orders())  # noqa: E731
        elif of == "shares":
            labels = pd.DataFrame(
                {"term": [f"macrostate {s}" for s in states], "macrostate": states}
            )
            orders = lambda: share_orders(self._rows.sample, self._held_out, self.k)  # noqa: E731
        else:
            sample = self._rows.sample
            columns = [*sample.measures(), *numeric_parts(sample.covariates)]
            cells = [(f"{c.name} in macrostate {s}", s, c.name) for c in columns for s in states]
            labels = pd.DataFrame(cells, columns=["term", "macrostate", "variable"])
            orders = lambda: mean_orders(sample, columns, self._held_out, self.k)  # noqa: E731
        title = f"Bootstrap of the {of} of held-out macrostates"
        rng = stream(contents.settings.seed, "bootstrap")
        with one_thread():
            return bootstrap(orders, joint, labels, title, method, draws, level, rng)

    def stability(self, refits: int = 10, *, progress: bool | None = None) -> Stability:
        """How far each macrostate moves under resampled rows, other seeds and another k."""
        from cflstat.stability import measure_stability

        refits = whole_number("refits", refits, 1, 10_000)
        rows = self._rows
        return measure_stability(rows.sample, self._relearning, rows.labels, refits, progress)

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

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """The "effects" (the default with a treatment) or the "profile". Returns the figure."""
        from cflstat.report import plots

        kind = kind or ("profile" if self._contents.findings is None else "effects")
        if one_of("kind", kind, ("effects", "profile")) == "effects":
            return plots.estimates(self.effects().tidy(), ax)
        return plots.profile(standard_profile(self._contents.description), ax)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        include_data: bool = False,
        include_model: bool = True,
    ) -> None:
        """Write the fit for `load_fit`. It holds no row of data unless `include_data`."""
        if include_data:
            _ = self._rows
        storage.write(storage.storable(self._contents, include_data, include_model), path)

    @property
    def _model(self) -> Model:
        if self._contents.model is None:
            raise CflstatError("This fit was saved with include_model=False. Refit to predict.")
        return self._contents.model

    @cached_property
    def _held_out(self) -> np.ndarray:
        """Without a treatment nothing needs these, so they are learned on first use."""
        if self._rows.held_out is not None:
            return self._rows.held_out
        from cflstat.stages import Stages

        settings = self._relearning
        if size_parameter(settings.options.partitioner) is None:
            settings = replace(settings, options=replace(settings.options, partitioner="kmeans"))
        with one_thread():
            return Stages(self._rows.sample, settings).held_out(self._model.centres)

    def _label(self, table: Table) -> np.ndarray:
        model, columns = self._model, self._contents.settings.formula.covariate_columns(table)
        with one_thread():
            return model.grouping.label(model.encoder.transform(columns))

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

    def _per_row(self, labels: np.ndarray) -> pd.Series:
        values = np.zeros(len(self._rows.index), np.int64)
        values[self._rows.sample.rows] = labels + 1
        return pd.Series(
            pd.arrays.IntegerArray(values, values == 0), self._rows.index, name="macrostate"
        )

    def _mirrors_a_covariate(self) -> bool:
        """Labels that equal a covariate cannot be told from a group fixed in advance."""
        labels = self._rows.labels + 1
        return any(
            c.levels is None and np.array_equal(c.values, labels)
            for c in self._rows.sample.covariates
        )


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Open a fit written by `Fit.save`, of this or any earlier version."""
    contents = storage.read(path)
    try:
        fit = Fit(contents)
        fit.summary()
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise archive.damaged(repr(str(path))) from error
    return fit
