"""What `cfl` returns. Each method states its question, and delegates the answer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from cflstat._base.errors import true_or_false
from cflstat._base.files import PathLike, replacing
from cflstat.api.fit import display, effects, members, resampling, structure, treatment
from cflstat.api.fit.state import FitState
from cflstat.data.table import Table
from cflstat.macrostates.records import FitRecord
from cflstat.report.chart import Chart
from cflstat.report.results import (
    Bootstrap,
    CausalMacrostates,
    Estimates,
    ExperimentPlan,
    HypothesisTest,
    Importance,
    InteractionTest,
    OutcomeMacrostates,
    Report,
    Rules,
    Shown,
    Stability,
    Sweep,
    Validation,
)
from cflstat.report.sheets import Sheet
from cflstat.saving import archive, storage

type Names = str | Sequence[str]


class Fit(Shown):
    """What `cfl` returns. Print it for a summary. Macrostates are numbered from 1 to `k`.

    Methods that read further columns take `data=` on a fit loaded from a file.
    """

    def __init__(self, record: FitRecord, source: Table | None = None) -> None:
        self._state = FitState(record, source)

    # Who is in each macrostate

    @property
    def k(self) -> int:
        """The number of macrostates."""
        return self._state.k

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self.record.description.account.used

    @property
    def labels(self) -> pd.Series:
        """Each row's macrostate. The profile, the rules and every effect concern these groups.

        They were learned from these rows' outcomes, so keep them out of your own regressions.
        """
        return members.labels(self._state)

    @property
    def heldout_labels(self) -> pd.Series:
        """Labels that never saw their own row's outcome: safe in your own regressions.

        A tenth of the rows, from which the first labels are learned, have none. They are learned
        on first use, by four further fits.
        """
        return self._state.per_row(self._state.held_out_labels)

    def predict(self, data: Any) -> pd.Series:
        """The macrostate of each row of a table that has the covariates.

        A Dask table or a Parquet folder gives a lazy Dask series.
        """
        return members.predict(self._state, data)

    def profile(self) -> pd.DataFrame:
        """Each macrostate's size, and its mean outcome and covariates."""
        return members.profile(self._state)

    def rules(self, depth: int | None = None) -> Rules:
        """A shallow tree that describes the macrostates, with its rate of agreement."""
        return members.rules(self._state, depth)

    def switch_table(
        self, column: str | None = None, *, arm: object = None, data: Any = None
    ) -> pd.DataFrame:
        """Rows counted by their macrostate if untreated (down) and if treated (across).

        Name the `column` of a treatment that is in the formula. A fit with treatment= learns
        such macrostates anew, so their numbers are not those of `labels`. It describes and
        tests nothing: use `heterogeneity` to test.
        """
        return members.switch_table(self._state, column, arm, data)

    # Effects

    def effects(
        self,
        outcome: Names | None = None,
        *,
        by: Any = None,
        estimand: str | None = None,
        scale: str = "difference",
        adjust: str = "none",
        level: float = 0.95,
        data: Any = None,
    ) -> Estimates:
        """The treatment's effect in each macrostate, with its rows, share and control mean.

        Args:
            outcome: Further outcomes.
            by: Your own groups in place of the macrostates, fixed before outcomes were seen: a
                column, an expression, several of either to cross, or one value for each row.
            estimand: "ATE", "ATT" or "overlap". By default the fit's own.
            scale: "difference", "ratio" (the risk ratio of a binary outcome) or "relative" (the
                ratio less 1).
            adjust: "none", "holm" or "max-t".
        """
        return effects.effects(self._state, outcome, by, estimand, scale, adjust, level, data)

    def ate(
        self,
        estimand: str | None = None,
        *,
        method: str = "doubly robust",
        outcome: Names | None = None,
        vcov: str | None = None,
        level: float = 0.95,
        data: Any = None,
    ) -> Estimates:
        """The overall effect: on everyone ("ATE"), the treated ("ATT") or with "overlap" weights.

        By default the estimand is the fit's own, to which `effects` average. method="macrostates"
        regresses on macrostate dummies in place of the covariates, with the errors of `vcov`.
        """
        return effects.ate(self._state, estimand, method, outcome, vcov, level, data)

    def validate(self, data: Any, *, level: float = 0.95) -> Validation:
        """The effects of these macrostates, frozen, on fresh rows from a study of the same design.

        `data` needs the fit's outcome, covariates and design columns. For a fit to a match, it is
        a match of the fresh rows. The table sets the fit's own estimates beside the new ones.
        """
        return effects.validate(self._state, data, level)

    @property
    def scores(self) -> pd.DataFrame:
        """Rows by contrasts: doubly robust scores, whose weighted mean is `ate("ATE")`.

        Their mean in any group fixed in advance estimates its ATE. With `instrument` or `absorb`
        they are the linearised terms of a ratio, so use `effects(by=)` for groups. After a match,
        their mean under its weights is the match's estimand.
        """
        return effects.scores(self._state)

    @property
    def membership(self) -> pd.DataFrame:
        """Rows by macrostates: each row's weight in each effect. Every column sums to 1."""
        return effects.membership(self._state, None)

    def membership_for(self, arm: object) -> pd.DataFrame:
        """The weights for one arm's effects. With an estimated propensity they differ by arm."""
        return effects.membership(self._state, arm)

    def quantile_effects(
        self, quantiles: float | Sequence[float] = (0.25, 0.5, 0.75), *, level: float = 0.95
    ) -> Estimates:
        """In each macrostate, the treated outcomes' quantile less the control outcomes'."""
        return treatment.quantile_effects(self._state, quantiles, level)

    def policy_value(
        self, treat: int | Sequence[int], cost: float = 0, *, level: float = 0.95
    ) -> Estimates:
        """The mean gain from treating the macrostates in `treat`, at `cost` a person treated."""
        return treatment.policy_value(self._state, treat, cost, level)

    # Whether the effect varies

    def heterogeneity(self, on: str = "mean") -> HypothesisTest:
        """Does the effect vary at all: on the "mean", or on the whole "distribution"?

        An exp-LM score test over slopes, steps and corners, with a wild bootstrap p-value.
        """
        return treatment.heterogeneity(self._state, on)

    def interaction_test(self, *, level: float = 0.95) -> InteractionTest:
        """Does the effect differ between these macrostates?"""
        return treatment.interaction_test(self._state, level)

    def contrasts(self, *, adjust: str = "holm", level: float = 0.95) -> Estimates:
        """Every pairwise difference between macrostates' effects: "holm", "max-t" or "none"."""
        return treatment.contrasts(self._state, adjust, level)

    def projection(self, covariates: Names, *, level: float = 0.95, data: Any = None) -> Estimates:
        """The best linear projection of the effect on the named pre-treatment covariates."""
        return treatment.projection(self._state, covariates, level, data)

    def detectable(self, power: float = 0.8, *, level: float = 0.95) -> Report:
        """The smallest difference between macrostates that the study could have detected."""
        return treatment.detectable(self._state, power, level)

    # Checks of the design

    def diagnostics(self) -> Report:
        """Each macrostate's arm counts, control mean, balance, attrition and first stage."""
        return treatment.diagnostics(self._state)

    def balance(self) -> Report:
        """Each covariate's standardised difference between arms, in each macrostate."""
        return treatment.balance(self._state)

    def overlap(self) -> Report:
        """How each arm's propensity is spread over the rows."""
        return treatment.overlap(self._state)

    def sensitivity(
        self, outcome_share: float = 0.02, treatment_share: float = 0.02, *, level: float = 0.95
    ) -> Report:
        """How far a confounder with these shares of residual variance could move the effects."""
        return treatment.sensitivity(self._state, outcome_share, treatment_share, level)

    # Resampling and refitting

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
        return resampling.bootstrap(self._state, draws, of, method, level)

    def stability(self, refits: int = 10, *, progress: bool | None = None) -> Stability:
        """How far each macrostate moves under resampled rows, other seeds and another k."""
        return resampling.stability(self._state, refits, progress)

    def sweep(self, k: Sequence[int] | None = None, *, progress: bool | None = None) -> Sweep:
        """The macrostates for each of several `k`: by default from 1 to two more than the fit's."""
        return resampling.sweep(self._state, k, progress)

    # The partition itself

    def outcome_macrostates(
        self, k: int | str | None = None, *, level: float = 0.95
    ) -> OutcomeMacrostates:
        """Groups of outcome values on which every macrostate bears alike, and their probabilities.

        `k` is their number, by default chosen from the data.
        """
        return structure.outcome_macrostates(self._state, k, level)

    def deviations(self) -> Report:
        """How far members' estimated distributions stray from their macrostate's."""
        return structure.deviations(self._state)

    def regularity(self, k: int | str | None = None, *, epsilon: float | None = None) -> Report:
        """The least ε for which each macrostate is ε-regular with each of `k` outcome ones."""
        return structure.regularity(self._state, k, epsilon)

    def within_test(self, groups: Any = None, *, data: Any = None) -> HypothesisTest:
        """Do the covariates still predict the outcome within a macrostate, on held-out rows?

        `groups` puts the same question to groups fixed in advance: a column, or values.
        """
        return structure.within_test(self._state, groups, data)

    def importance(self, by_pair: bool = False, *, level: float = 0.95) -> Importance:
        """Which covariates define the macrostates: overall, or for each pair of them."""
        return structure.importance(self._state, by_pair, level)

    def plan_experiment(
        self, margin: float = 0.15, *, profiles: int = 3, power: float = 0.8, level: float = 0.95
    ) -> ExperimentPlan:
        """Typical profiles of each macrostate to impose at random, and on how many rows.

        With that many, `causal_macrostates` has at least `power` to merge all the macrostates
        whose effects are truly equal. `margin` is a difference in probability.
        """
        return structure.plan_experiment(self._state, margin, profiles, power, level)

    def causal_macrostates(
        self,
        experiment: Any,
        margin: float = 0.15,
        *,
        cluster: str | None = None,
        weights: str | None = None,
        level: float = 0.95,
    ) -> CausalMacrostates:
        """Merge the macrostates whose outcomes are equivalent when profiles are imposed.

        `experiment` is a table of the imposed covariates and the outcome. Two macrostates are
        equivalent if all their cumulative probabilities are shown to lie within `margin`.
        """
        return structure.causal_macrostates(
            self._state, experiment, margin, cluster, weights, level
        )

    # Output

    def summary(self) -> str:
        """The text that printing shows."""
        return repr(self)

    def plot(
        self,
        kind: str | None = None,
        covariate: str | None = None,
        *,
        data: Any = None,
        ax: Any = None,
    ) -> Any:
        """A matplotlib figure: by default the "effects", or without a treatment the "profile".

        "outcome" and "covariate" (name it) are distributions by macrostate and arm. "balance",
        "calibration", "importance", "stability" and "splits" (as k grows) are diagnostics.
        """
        from cflstat.report.plots import draw

        return draw(self.chart(kind, covariate, data), ax)

    def report(self, path: PathLike, *, refits: int = 0) -> None:
        """Write one self-contained HTML page. `refits` adds stability, from so many refits."""
        with replacing(path) as file:
            file.write(self.page(refits))

    def save(
        self, path: PathLike, *, include_data: bool = False, include_model: bool = True
    ) -> None:
        """Write the fit for `load_fit`.

        Unless `include_data`, it holds no row, and nothing that describes under five people.
        """
        include_model = true_or_false("include_model", include_model)
        record = self.record
        if true_or_false("include_data", include_data):
            _ = self._state.rows
            record = self.whole_record()
        storage.write(storage.storable(record, include_data, include_model), path)

    # For the R package and the command line. These may change in any release.

    @property
    def record(self) -> FitRecord:
        """Everything that was estimated."""
        return self._state.record

    @property
    def source(self) -> Table | None:
        """The table that was fitted, which a loaded fit lacks."""
        return self._state.table

    def whole_record(self) -> FitRecord:
        """The record, with the held-out labels if only the user's own learner could give them."""
        record = self.record
        if record.rows is None or not record.settings.custom:
            return record
        return replace(record, rows=replace(record.rows, held_out=self._state.held_out_labels))

    def check_data(self, data: Any) -> None:
        """Refuse a table that does not hold the fitted rows."""
        self._state.check_data(data)

    def sheets(self, most: int | None = None) -> list[Sheet]:
        """The summary, before it is laid out."""
        return display.sheets(self._state)

    def tables(self) -> list[Sheet]:
        """What `cflstat.table` writes."""
        return display.tables(self._state)

    def chart(
        self, kind: str | None = None, covariate: str | None = None, data: Any = None
    ) -> Chart:
        """What `plot` draws."""
        return display.chart(self._state, kind, covariate, data)

    def page(self, refits: int = 0) -> bytes:
        """What `report` writes."""
        return display.page(self._state, refits)


def load_fit(path: PathLike) -> Fit:
    """Open a fit written by `Fit.save`, of this or any earlier version."""
    record = storage.read(path)
    try:
        fit = Fit(record)
        fit.summary()
    except (AssertionError, AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise archive.damaged(repr(str(path))) from error
    return fit
