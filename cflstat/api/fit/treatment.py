"""Tests and decisions that build on a fit's effects. Each answer is delegated to `infer`."""

from collections.abc import Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction, one_of, whole_number
from cflstat._base.limits import MAX_GROUPS
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg, call
from cflstat.api.fit.effects import EffectQuestions, Names
from cflstat.data.formula import design
from cflstat.data.formula.options import named_covariates
from cflstat.infer import policy
from cflstat.infer.comparisons import detectable
from cflstat.infer.covariance import Joint, summarise
from cflstat.infer.effects import Trial
from cflstat.infer.projection import project
from cflstat.infer.quantiles import quantile_effects
from cflstat.report import wording
from cflstat.report.results import Estimates, HypothesisTest, InteractionTest, Report


class TreatmentQuestions(EffectQuestions):
    def heterogeneity(self, on: str = "mean") -> HypothesisTest:
        """Does the effect vary at all: on the "mean", or on the whole "distribution"?

        An exp-LM score test over slopes, steps and corners, with a wild bootstrap p-value.
        """
        if one_of("on", on, ("mean", "distribution")) == "mean":
            return self._findings.heterogeneity
        return self._distribution_test

    def interaction_test(self, *, level: float = 0.95) -> InteractionTest:
        """Does the effect differ between these macrostates?"""
        findings = self._findings
        layout = findings.layout
        differences = np.eye(layout.groups)
        differences[1:, 0] = -1
        terms = ["macrostate 1", *(f"macrostate {s} - 1" for s in range(2, layout.groups + 1))]
        coefficients = summarise(
            findings.joint.combine(np.kron(np.eye(layout.blocks), differences)),
            layout.labels(terms, macrostate=range(1, layout.groups + 1)),
            self._titled("Effect in macrostate 1, and differences from it"),
            level,
        )
        return InteractionTest(
            **vars(findings.interaction),
            coefficients=coefficients,
            effects=self.effects(level=level),
            nobs=self._contents.description.account.used,
        )

    def contrasts(self, *, adjust: str = "holm", level: float = 0.95) -> Estimates:
        """Every pairwise difference between macrostates' effects: "holm", "max-t" or "none"."""
        matrix, labels = self._pairs()
        joint = self._findings.joint.combine(matrix)
        title = self._titled("Differences between macrostates' effects")
        return summarise(joint, labels, title, level, (), adjust)

    def quantile_effects(
        self, quantiles: float | Sequence[float] = (0.25, 0.5, 0.75), *, level: float = 0.95
    ) -> Estimates:
        """In each macrostate, the treated outcomes' quantile less the control outcomes'."""
        shares = [fraction("Each quantile", one) for one in np.ravel(np.array(quantiles, object))]
        whole_number("The number of quantiles", len(shares), 1, 99)
        base = self._findings.layout.macrostates()
        labels = pd.concat(base.assign(term=base["term"] + f", q{s:g}", quantile=s) for s in shares)
        notes = [wording.estimand(self._contents.settings.study, self._findings.estimand)]
        with one_thread():
            joint = quantile_effects(self._trial, shares)
        return summarise(joint, labels, self._titled("Quantile effects"), level, notes)

    def projection(self, covariates: Names, *, level: float = 0.95, data: Any = None) -> Estimates:
        """The best linear projection of the effect on the named pre-treatment covariates."""
        trial, table = self._trial, self._table_or(data)
        self._require_pretreatment(covariates, table)
        named = named_covariates(covariates, table, "projection()")
        columns = [column.take(trial.sample.rows).trimmed() for column in named]
        blocks = [design.Block.of([column], [True]) for column in columns]
        names = [name for block in blocks for name in block.names]
        if len(names) > MAX_GROUPS:
            raise CflstatError(
                f"A projection takes {MAX_GROUPS} terms at most, and these make {len(names):,}. If"
                " one is an id, leave it out."
            )
        matrix = design.dense(blocks, len(trial.sample)).T
        incomplete = np.any([column.missing for column in columns], axis=0)
        matrix[incomplete], lacking = np.nan, int(incomplete.sum())
        labels = self._findings.layout.labels(["(Intercept)", *names])
        notes = [f"{lacking:,} rows that lack a covariate are left out."] * bool(lacking)
        title = self._titled("Best linear projection")
        with one_thread():
            return summarise(project(trial, matrix), labels, title, level, notes)

    def detectable(self, power: float = 0.8, *, level: float = 0.95) -> Report:
        """The smallest difference between macrostates that the study could have detected."""
        matrix, labels = self._pairs()
        joint = self._findings.joint.combine(matrix)
        sizes = detectable(joint, power, level)
        table = labels.assign(std_error=joint.std_error, detectable=sizes, withheld=joint.withheld)
        title = self._titled("Smallest detectable differences")
        return Report(title, table, (wording.detectable(power, level),))

    def diagnostics(self) -> Report:
        """Each macrostate's arm counts, control mean, balance, attrition and first stage."""
        return Report("Diagnostics", self._findings.diagnostics, (wording.DIAGNOSTICS,))

    def balance(self) -> Report:
        """Each covariate's standardised difference between arms, in each macrostate."""
        return Report("Covariate balance", self._findings.balance, (wording.BALANCE,))

    def overlap(self) -> Report:
        """How each arm's propensity is spread over the rows."""
        if self._findings.overlap is None:
            raise CflstatError(
                f"A fit with {arg('absorb')} has no propensity. See {call('diagnostics')} instead."
            )
        return Report("Overlap", self._findings.overlap, (wording.OVERLAP,))

    def policy_value(
        self, treat: int | Sequence[int], cost: float = 0, *, level: float = 0.95
    ) -> Estimates:
        """The mean gain from treating the macrostates in `treat`, at `cost` a person treated."""
        layout = self._findings.layout
        named = np.ravel(np.array(treat, object))
        chosen = sorted({whole_number("Each of treat", one, 1, layout.groups) for one in named})
        if not chosen or not isinstance(cost, Real) or not np.isfinite(cost):
            raise CflstatError(
                f"Name at least one macrostate in {arg('treat')}, and a finite {arg('cost')}."
            )
        joint = policy.policy_value(self._trial, [state - 1 for state in chosen], float(cost))
        terms = ["against treating nobody", "against treating everyone"]
        if len(chosen) == layout.groups:
            joint, terms = joint.take(np.arange(0, 2 * layout.blocks, 2)), terms[:1]
        title = f"Value of treating macrostates {', '.join(map(str, chosen))} at cost {cost:g}"
        title = self._titled(title, self._contents.settings.study.estimand or "ATE")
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
        overall = findings.averages[findings.estimand]
        parts: list[tuple[Trial, Joint, pd.DataFrame]] = [
            (trial.pooled, overall, findings.layout.labels(["overall"])),
            (trial, findings.joint, findings.layout.macrostates()),
        ]
        tables = [
            labels.join(policy.sensitivity(own, joint, *shares, fraction("level", level)))
            for own, joint, labels in parts
        ]
        table = pd.concat(tables, ignore_index=True)[tables[1].columns].astype(
            {"macrostate": "Int64"}
        )
        title = self._titled("Sensitivity to an unmeasured confounder")
        return Report(title, table, (wording.sensitivity(*shares),))

    @cached_property
    def _distribution_test(self) -> HypothesisTest:
        trial = self._trial
        from cflstat.macrostates.followups import distribution_test

        with one_thread():
            return distribution_test(trial, self._contents.settings)

    def _pairs(self) -> tuple[np.ndarray, pd.DataFrame]:
        self._require_several()
        return self._findings.layout.pairs()
