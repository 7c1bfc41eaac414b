"""What a fit can be asked about its treatment. Each answer is delegated to `infer`."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.column import label
from cflstat.data.formula import named_columns
from cflstat.data.frame import refuse_id
from cflstat.errors import CflstatError, fraction, listing, one_of, whole_number
from cflstat.fit.base import Fitted
from cflstat.infer import policy
from cflstat.infer.comparisons import Layout, detectable, equality_test
from cflstat.infer.covariance import Joint, average, exponentiated, summarise
from cflstat.infer.effects import Trial, average_effect, log_ratios, macrostate_adjusted
from cflstat.infer.projection import project
from cflstat.infer.quantiles import quantile_effects
from cflstat.infer.scores import ESTIMANDS
from cflstat.report import wording
from cflstat.results import Estimates, HypothesisTest, InteractionTest, Report
from cflstat.runtime import one_thread

Names = str | Sequence[str]


class TreatmentQuestions(Fitted):
    @property
    def membership(self) -> pd.DataFrame:
        """Rows by macrostates: each row's weight in each effect. Every column sums to 1."""
        return self.membership_for(None)

    def membership_for(self, arm: object) -> pd.DataFrame:
        """The weights for one arm's effects. With an estimated propensity they differ by arm."""
        trial, rows = self._trial, self._rows
        values = np.full((len(rows.index), trial.k), np.nan)
        values[rows.sample.rows] = trial.membership(None if arm is None else self._arm(arm))
        return pd.DataFrame(values, rows.index, pd.RangeIndex(1, trial.k + 1, name="macrostate"))

    def effects(
        self,
        outcome: Names | None = None,
        *,
        scale: str = "difference",
        adjust: str = "none",
        level: float = 0.95,
        data: Any = None,
    ) -> Estimates:
        """The treatment's effect in each held-out macrostate.

        `outcome` names further outcomes. `scale` is "difference", "ratio" (the risk ratio of a
        binary outcome) or "relative" (the ratio less 1). `adjust` is "none", "holm" or "max-t".
        """
        notes = [wording.estimand(self._contents.settings.study)]
        layout, joint = self._findings.layout, self._findings.effects
        ratio = one_of("scale", scale, ("difference", "ratio", "relative")) != "difference"
        if outcome is not None or ratio:
            trial, layout = self._trial_for(outcome, data, notes)
            joint = log_ratios(trial) if ratio else average(trial.orders())
        title = "Effect in each macrostate" + f" ({scale} to the control mean)" * ratio
        result = summarise(joint, layout.macrostates(), title, level, notes, adjust)
        return exponentiated(result, less=float(scale == "relative")) if ratio else result

    def ate(
        self,
        estimand: str = "ATE",
        *,
        method: str = "doubly robust",
        outcome: Names | None = None,
        vcov: str | None = None,
        level: float = 0.95,
        data: Any = None,
    ) -> Estimates:
        """The overall effect: on everyone ("ATE"), the treated ("ATT") or with "overlap" weights.

        method="macrostates" regresses on macrostate dummies in place of the covariates, with
        the standard errors of `vcov`.
        """
        findings, study = self._findings, self._contents.settings.study
        one_of("estimand", estimand, ESTIMANDS)
        regression = one_of("method", method, ("doubly robust", "macrostates")) == "macrostates"
        if estimand != "ATE" and (regression or study.absorb):
            raise CflstatError(
                "A regression on macrostates or absorbed effects sets its own weights, so it has"
                " one estimand. Leave estimand= out."
            )
        if vcov is not None and not regression:
            raise CflstatError("vcov= applies to method='macrostates' only. Leave it out.")
        notes = [wording.MACROSTATE_ADJUSTMENT] if regression else []
        layout, joint = findings.layout, findings.averages[estimand]
        if regression or outcome is not None:
            trial, layout = self._trial_for(outcome, data, notes)
            with one_thread():
                joint = (
                    macrostate_adjusted(trial, vcov)
                    if regression
                    else average_effect(trial, estimand)
                )
        labels = layout.labels([wording.average_term(study, estimand, regression)])
        return summarise(joint, labels, "Overall effect", level, notes)

    def heterogeneity(self, on: str = "mean") -> HypothesisTest:
        """Does the effect vary at all: on the "mean", or on the whole "distribution"?"""
        if one_of("on", on, ("mean", "distribution")) == "mean":
            return self._findings.heterogeneity
        return self._distribution_test

    def interaction_test(self, *, level: float = 0.95) -> InteractionTest:
        """Does the effect differ between these macrostates?"""
        findings = self._findings
        layout, null = findings.layout, "the effect is the same in every macrostate"
        test = equality_test(findings.effects, layout.groups, null)
        differences = np.eye(layout.groups)
        differences[1:, 0] = -1
        terms = ["macrostate 1", *(f"macrostate {s} - 1" for s in range(2, layout.groups + 1))]
        coefficients = summarise(
            findings.effects.combine(np.kron(np.eye(layout.blocks), differences)),
            layout.labels(terms, macrostate=range(1, layout.groups + 1)),
            "Effect in macrostate 1, and differences from it",
            level,
        )
        return InteractionTest(
            **vars(test),
            coefficients=coefficients,
            effects=self.effects(level=level),
            nobs=self._contents.description.account.used,
        )

    def contrasts(self, *, adjust: str = "holm", level: float = 0.95) -> Estimates:
        """Every pairwise difference between macrostates' effects: "holm", "max-t" or "none"."""
        matrix, labels = self._pairs()
        joint = self._findings.effects.combine(matrix)
        return summarise(
            joint, labels, "Differences between macrostates' effects", level, (), adjust
        )

    def quantile_effects(
        self, quantiles: float | Sequence[float] = (0.25, 0.5, 0.75), *, level: float = 0.95
    ) -> Estimates:
        """In each macrostate, the treated outcomes' quantile less the control outcomes'."""
        shares = [fraction("Each quantile", one) for one in np.ravel(np.array(quantiles, object))]
        whole_number("The number of quantiles", len(shares), 1, 99)
        base = self._findings.layout.macrostates()
        labels = pd.concat(base.assign(term=base["term"] + f", q{s:g}", quantile=s) for s in shares)
        notes = [wording.estimand(self._contents.settings.study)]
        with one_thread():
            joint = quantile_effects(self._trial, shares)
        return summarise(joint, labels, "Quantile effects", level, notes)

    def projection(self, covariates: Names, *, level: float = 0.95, data: Any = None) -> Estimates:
        """The best linear projection of the effect on the named pre-treatment covariates."""
        trial, settings, table = self._trial, self._contents.settings, self._table_or(data)
        columns = [c.take(trial.sample.rows).trimmed() for c in named_columns(covariates, table)]
        for column in columns:
            refuse_id(column)
            if column.name in (settings.study.treatment, *settings.formula.outcomes):
                raise CflstatError(f"{column.name!r} is no pre-treatment covariate. Leave it out.")
        parts = [part for column in columns for part in column.indicators(drop_first=True)]
        design = np.column_stack([np.ones(len(trial.sample)), *(part.values for part in parts)])
        labels = self._findings.layout.labels(["(Intercept)", *(part.name for part in parts)])
        lacking = int(np.isnan(design).any(axis=1).sum())
        notes = [f"{lacking:,} rows that lack a covariate are left out."] * bool(lacking)
        with one_thread():
            return summarise(project(trial, design), labels, "Best linear projection", level, notes)

    def detectable(self, power: float = 0.8, *, level: float = 0.95) -> Report:
        """The smallest difference between macrostates that the study could have detected."""
        matrix, labels = self._pairs()
        joint = self._findings.effects.combine(matrix)
        sizes = detectable(joint, power, level)
        table = labels.assign(std_error=joint.std_error, detectable=sizes, withheld=joint.withheld)
        return Report("Smallest detectable differences", table, (wording.detectable(power, level),))

    def diagnostics(self) -> Report:
        """Each macrostate's arm counts, control mean, balance, attrition and first stage."""
        return Report("Diagnostics", self._findings.diagnostics, (wording.DIAGNOSTICS,))

    def balance(self) -> Report:
        """Each covariate's standardised difference between arms, in each macrostate."""
        return Report("Covariate balance", self._findings.balance, (wording.BALANCE,))

    def overlap(self) -> Report:
        """How each arm's propensity is spread over the rows."""
        if self._findings.overlap is None:
            raise CflstatError("A fit with absorb= has no propensity. See diagnostics() instead.")
        return Report("Overlap", self._findings.overlap, (wording.OVERLAP,))

    def policy_value(
        self, treat: int | Sequence[int], cost: float = 0, *, level: float = 0.95
    ) -> Estimates:
        """The mean gain from treating the macrostates in `treat`, at `cost` a person treated."""
        layout = self._findings.layout
        named = np.ravel(np.array(treat, object))
        chosen = sorted({whole_number("Each of treat", one, 1, layout.groups) for one in named})
        if not chosen or not isinstance(cost, Real) or not np.isfinite(cost):
            raise CflstatError("Name at least one macrostate in treat=, and a finite cost=.")
        joint = policy.policy_value(self._trial, [state - 1 for state in chosen], float(cost))
        terms = ["against treating nobody", "against treating everyone"]
        if len(chosen) == layout.groups:
            joint, terms = joint.take(np.arange(0, 2 * layout.blocks, 2)), terms[:1]
        title = f"Value of treating macrostates {', '.join(map(str, chosen))} at cost {cost:g}"
        return summarise(joint, layout.labels(terms), title, level, (wording.POLICY,))

    def sensitivity(
        self, outcome_share: float = 0.02, treatment_share: float = 0.02, *, level: float = 0.95
    ) -> Report:
        """How far a confounder with these shares of residual variance could move the effects."""
        findings, trial = self._findings, self._trial
        shares = (
            fraction("outcome_share", outcome_share),
            fraction("treatment_share", treatment_share),
        )
        overall = findings.averages.get("overlap", findings.averages["ATE"])
        parts: list[tuple[Trial, Joint, pd.DataFrame]] = [
            (trial.pooled(), overall, findings.layout.labels(["overall"])),
            (trial, findings.effects, findings.layout.macrostates()),
        ]
        tables = [
            labels.join(policy.sensitivity(own, joint, *shares, fraction("level", level)))
            for own, joint, labels in parts
        ]
        table = pd.concat(tables, ignore_index=True)[tables[1].columns].astype(
            {"macrostate": "Int64"}
        )
        return Report(
            "Sensitivity to an unmeasured confounder", table, (wording.sensitivity(*shares),)
        )

    @cached_property
    def _trial(self) -> Trial:
        k, rows = self._findings.layout.groups, self._rows
        assert rows.scores is not None
        assert rows.held_out is not None
        return Trial(rows.sample, rows.scores, rows.held_out, k)

    @cached_property
    def _distribution_test(self) -> HypothesisTest:
        trial = self._trial
        from cflstat.followups import distribution_test

        with one_thread():
            return distribution_test(trial, self._contents.settings)

    def _headline_estimands(self) -> list[str]:
        averages = self._findings.averages
        return ["ATE"] if averages["ATE"].usable.all() else list(averages)

    def _trial_for(
        self, outcome: Names | None, data: Any, notes: list[str]
    ) -> tuple[Trial, Layout]:
        trial = self._trial
        if outcome is None:
            return trial, self._findings.layout
        from cflstat.followups import trial_for

        columns = named_columns(outcome, self._table_or(data))
        with one_thread():
            trial, account = trial_for(trial, self._contents.settings, columns)
        notes.append(f"Rows of the fit: {account}.")
        names = tuple(measure.name for measure in trial.sample.measures())
        return trial, Layout(names, trial.sample.arms, trial.k)

    def _pairs(self) -> tuple[np.ndarray, pd.DataFrame]:
        self._require_several()
        return self._findings.layout.pairs()

    def _arm(self, arm: object) -> int:
        arms = self._findings.layout.arms
        if arm is None and len(arms) == 2:
            return 1
        if label(arm) not in arms[1:]:
            raise CflstatError(f"Name a treated arm with arm=, one of {listing(arms[1:], 12)}.")
        return arms.index(label(arm))
