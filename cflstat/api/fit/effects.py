"""A fit's effects: in its macrostates, in the user's groups, overall and on fresh rows."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, fraction, listing, one_of
from cflstat._base.limits import MAX_GROUPS
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit.base import Fitted
from cflstat.data import provenance
from cflstat.data.column import Column, label
from cflstat.data.formula.options import named_columns, named_sources
from cflstat.data.groups import group_names, read_groups
from cflstat.data.table import Table
from cflstat.infer.comparisons import Layout, equality_test
from cflstat.infer.covariance import Joint, exponentiated, summarise
from cflstat.infer.effects import Groups, Trial, log_ratios, macrostate_adjusted
from cflstat.macrostates.findings import group_effects, layout_of
from cflstat.macrostates.records import SAME_EFFECT, GroupEffects
from cflstat.report import wording
from cflstat.report.results import Estimates, Validation

Names = str | Sequence[str]
SCALES = ("difference", "ratio", "relative")


class EffectQuestions(Fitted):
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

    @property
    def scores(self) -> pd.DataFrame:
        """Rows by contrasts: doubly robust scores, whose weighted mean is `ate("ATE")`.

        Their mean in any group fixed in advance estimates its ATE. With `instrument` or `absorb`
        they are the linearised terms of a ratio, so use `effects(by=)` for groups. After a match,
        their mean under its weights is the match's estimand.
        """
        findings, rows = self._findings, self._rows
        if np.isnan(findings.averages["ATE"].estimate).any():
            reason = next(filter(None, findings.averages["ATE"].withheld))
            warnings.warn(f"The scores are unreliable: {reason}.", CflstatWarning, stacklevel=2)
        blocks = findings.layout.labels([""])
        names = blocks["contrast"]
        if len(findings.layout.outcomes) > 1:
            names = blocks["outcome"] + ": " + names
        values = np.full((len(rows.index), len(names)), np.nan)
        values[rows.sample.rows] = self._trial.row_scores().T
        return pd.DataFrame(values, rows.index, names.to_list())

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
        findings, estimand = self._findings, self._estimand(estimand)
        ratio = one_of("scale", scale, SCALES) != "difference"
        contents, labels, what = self._contents, findings.layout.macrostates(), "macrostate"
        notes = [wording.estimand(contents.settings.study, estimand)]
        if outcome is None and by is None:
            self._check_data(data)
        if outcome is None and by is None and not ratio and estimand in findings.effects:
            found, sizes = findings.effects[estimand], contents.description.sizes
            notes += wording.learned_groups(findings, contents.settings.target)
        else:
            trial = replace(self._trial, estimand=estimand)
            factor = None if by is None else self._own_groups(by, outcome, data, notes)
            if factor is not None:
                trial = replace(trial, groups=Groups(factor.codes, len(factor.levels or ())))
            trial = self._for_outcome(trial, outcome, data, notes)
            with one_thread():
                found = group_effects(trial, log_ratios(trial) if ratio else trial.effects())
            sizes, labels = trial.groups.sizes, layout_of(trial).macrostates()
            if factor is not None:
                what, labels = "group", layout_of(trial).named(factor.name, factor.levels or ())
                notes.append(wording.equal_effects(equality_test(found.joint, trial.k, "")))
        title = f"Effect in each {what}" + (f", {scale} to the control mean" if ratio else "")
        result = summarise(found.joint, labels, self._titled(title, estimand), level, notes, adjust)
        result = self._described(result, found, sizes, estimand)
        return exponentiated(result, less=float(scale == "relative")) if ratio else result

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
        findings = self._findings
        regression = one_of("method", method, ("doubly robust", "macrostates")) == "macrostates"
        if regression and estimand not in (None, "ATE"):
            raise CflstatError(
                "A regression on macrostates sets its own weights, so it has one estimand. Leave"
                f" {arg('estimand')} out."
            )
        if vcov is not None and not regression:
            raise CflstatError(
                f"{arg('vcov')} applies to {arg('method', 'macrostates')} only. Leave it out."
            )
        if outcome is None:
            self._check_data(data)
        stored_ate = estimand is None and findings.from_release_0_1
        estimand = self._estimand("ATE" if stored_ate else estimand)
        notes = [wording.MACROSTATE_ADJUSTMENT] if regression else []
        layout, joint = findings.layout, findings.averages[estimand]
        if regression or outcome is not None:
            trial = self._for_outcome(replace(self._trial, estimand=estimand), outcome, data, notes)
            with one_thread():
                joint = macrostate_adjusted(trial, vcov) if regression else trial.overall.joint()
            layout = layout_of(trial)
        if regression:
            name = "macrostate-adjusted effect"
            result = summarise(joint, layout.labels([name]), "Overall effect", level, notes)
            return result.with_columns(estimand=name)
        return self._overall(joint, layout, "Overall effect", estimand, level, notes)

    def validate(self, data: Any, *, level: float = 0.95) -> Validation:
        """The effects of these macrostates, frozen, on fresh rows from a study of the same design.

        `data` needs the fit's outcome, covariates and design columns. For a fit to a match, it is
        a match of the fresh rows. The table sets the fit's own estimates beside the new ones.
        """
        findings, model = self._findings, self._model
        fraction("level", level)
        from cflstat.macrostates.validation import fresh_trial  # loads torch

        with one_thread():
            trial, account = fresh_trial(self._contents, model, findings, data)
            found, overall = group_effects(trial, trial.effects()), trial.overall.joint()
        layout, estimand = findings.layout, findings.estimand
        test = equality_test(found.joint, self.k, SAME_EFFECT)
        notes = (f"New rows: {account}.", wording.VALIDATION, wording.equal_effects(test))
        title = self._titled("Effect in each macrostate, on fresh rows")
        result = summarise(found.joint, layout.macrostates(), title, level, notes)
        result = self._described(result, found, trial.groups.sizes, estimand).with_columns(
            fitted_estimate=findings.joint.estimate, fitted_std_error=findings.joint.std_error
        )
        whole = self._overall(overall, layout, "Overall effect, on fresh rows", estimand, level)
        return Validation(**vars(result), overall=whole, interaction_test=test)

    @cached_property
    def _trial(self) -> Trial:
        estimand, rows = self._findings.estimand, self._rows
        assert rows.scores is not None
        return Trial(rows.sample, rows.scores, self._groups, estimand)

    def _estimand(self, estimand: str | None) -> str:
        if estimand is None:
            return self._findings.estimand
        if self._contents.settings.study.absorb and estimand != "ATE":
            raise CflstatError(
                "Absorbed effects set their own weights, so there is one estimand. Leave"
                f" {arg('estimand')} out."
            )
        one_of("estimand", estimand, self._findings.averages)
        matched_for = self._contents.settings.study.estimand
        if matched_for is not None and estimand not in (matched_for, "overlap"):
            raise CflstatError(
                f"These rows were matched for the estimand {matched_for!r}, so they cannot give"
                f" the {estimand}. Match again with {arg('estimand', estimand)}, or leave"
                f" {arg('estimand')} out."
            )
        return estimand

    def _titled(self, title: str, estimand: str | None = None) -> str:
        study = self._contents.settings.study
        return f"{title} ({wording.estimand_title(study, estimand or self._findings.estimand)})"

    def _for_outcome(
        self, trial: Trial, outcome: Names | None, data: Any, notes: list[str]
    ) -> Trial:
        if outcome is None:
            return trial
        from cflstat.macrostates.followups import trial_for

        columns = named_columns(outcome, self._table_or(data))
        with one_thread():
            trial, account = trial_for(trial, self._contents.settings, columns)
        notes.append(f"Rows of the fit: {account}.")
        return trial

    def _own_groups(self, by: Any, outcome: Names | None, data: Any, notes: list[str]) -> Column:
        table, formula = self._table_or(data), self._contents.settings.formula
        factor = read_groups(by, table, "by").take(self._rows.sample.rows).as_factor()
        others = [] if outcome is None else named_sources(outcome, table)
        others = [name for name in others if name not in formula.covariate_sources]
        if names := group_names(by, table):
            self._require_pretreatment(names, table, others)
        provenance.refuse_final_labels(
            by, table, formula.outcome_sources if outcome is None else others
        )
        if not 0 < len(factor.levels or ()) <= MAX_GROUPS:
            raise CflstatError(
                f"{arg('by')} forms {len(factor.levels or ()):,} groups; it must form 1 to"
                f" {MAX_GROUPS}. Split a number at a threshold, or cut it into ranges."
            )
        if lacking := int(factor.missing.sum()):
            notes.append(f"{lacking:,} rows that lack {factor.name} are in no group.")
        return factor

    def _require_pretreatment(self, names: Names, table: Table, also: Sequence[str] = ()) -> None:
        formula, study = self._contents.settings.formula, self._contents.settings.study
        outcomes = formula.own_outcome_sources
        late = {study.treatment, study.instrument, *formula.outcomes, *outcomes, *also}
        for name in named_sources(names, table):
            if name in late:
                raise CflstatError(
                    f"{name!r} is no pre-treatment covariate: it is the treatment, the instrument"
                    " or part of the outcome. Leave out whatever reads it."
                )

    def _described(
        self, result: Estimates, found: GroupEffects, sizes: np.ndarray, estimand: str
    ) -> Estimates:
        """With the columns that say whom each effect is about."""
        return result.with_columns(
            estimand=wording.estimand_name(self._contents.settings.study, estimand),
            n=np.resize(sizes, len(found.shares)),
            share=found.shares,
            control_mean=found.control_means,
        )

    def _overall(
        self,
        joint: Joint,
        layout: Layout,
        title: str,
        estimand: str,
        level: float,
        notes: Sequence[str] = (),
    ) -> Estimates:
        name = wording.estimand_name(self._contents.settings.study, estimand)
        result = summarise(
            joint, layout.labels([name]), self._titled(title, estimand), level, notes
        )
        return result.with_columns(estimand=name)

    def _arm(self, arm: object) -> int:
        arms = self._findings.layout.arms
        if arm is None and len(arms) == 2:
            return 1
        if label(arm) not in arms[1:]:
            raise CflstatError(
                f"Name a treated arm with {arg('arm')}, one of {listing(arms[1:], 12)}."
            )
        return arms.index(label(arm))
