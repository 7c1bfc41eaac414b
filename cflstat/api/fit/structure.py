"""What a fit can be asked about its partition. Each answer is delegated to `coarsening`."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction, true_or_false, whole_number
from cflstat._base.limits import MAX_K
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit.base import Fitted
from cflstat.data import provenance
from cflstat.data.groups import read_groups
from cflstat.data.sample import build_sample
from cflstat.data.study import describe_study
from cflstat.data.table import Table, unused_name
from cflstat.report import wording
from cflstat.report.results import (
    CausalMacrostates,
    ExperimentPlan,
    HypothesisTest,
    Importance,
    OutcomeMacrostates,
    Report,
)

if TYPE_CHECKING:
    from cflstat.coarsening.halves import Halves
    from cflstat.coarsening.outcomes import OutcomePartition


class StructureQuestions(Fitted):
    def outcome_macrostates(
        self, k: int | str | None = None, *, level: float = 0.95
    ) -> OutcomeMacrostates:
        """Groups of outcome values on which every macrostate bears alike, and their chances.

        `k` is their number, by default chosen from the data.
        """
        from cflstat.coarsening.outcomes import chance_table

        level = fraction("level", level)
        with one_thread():
            found = self._outcome_partition(k)
            table, covariance = chance_table(found, self._halves, level)
            rules = found.rules()
        return OutcomeMacrostates(
            "Chance of each outcome macrostate in each cause macrostate",
            table,
            (self._halves.note,),
            level=level,
            _covariance=covariance,
            k=found.k,
            labels=self._per_row(found.labels, "outcome_macrostate"),
            rules=rules,
        )

    def deviations(self) -> Report:
        """How far members' estimated distributions stray from their macrostate's."""
        from cflstat.coarsening.approximate import deviations

        with one_thread():
            return deviations(self._stages, self._codes)

    def regularity(self, k: int | str | None = None, *, epsilon: float | None = None) -> Report:
        """The least ε for which each macrostate is ε-regular with each of `k` outcome ones."""
        from cflstat.coarsening.outcomes import pair_regularity

        with one_thread():
            found = self._outcome_partition(k)
            return pair_regularity(self._rows.sample, found, self._codes, epsilon)

    def within_test(self, groups: Any = None, *, data: Any = None) -> HypothesisTest:
        """Do the covariates still predict the outcome within a macrostate, on held-out rows?

        `groups` puts the same question to groups fixed in advance: a column, or values.
        """
        from cflstat.coarsening.approximate import within_test

        codes = None
        if groups is None:
            self._check_data(data)
        else:
            table, formula = self._table_or(data), self._contents.settings.formula
            column = read_groups(groups, table, "groups")
            provenance.refuse_final_labels(groups, table, formula.outcome_sources)
            column = column.take(self._rows.sample.rows).as_factor()
            codes = column.codes + column.missing.any()  # missing is a group too
            whole_number("The number of groups", codes.max() + 1, 1, 20 * MAX_K)
        with one_thread():
            return within_test(self._halves, codes)

    def importance(self, by_pair: bool = False, *, level: float = 0.95) -> Importance:
        """Which covariates define the macrostates: overall, or for each pair of them."""
        from cflstat.coarsening.approximate import importance

        self._require_several()
        with one_thread():
            return importance(
                self._halves, true_or_false("by_pair", by_pair), fraction("level", level)
            )

    def plan_experiment(
        self, margin: float = 0.15, *, profiles: int = 3, power: float = 0.8, level: float = 0.95
    ) -> ExperimentPlan:
        """Typical profiles of each macrostate to impose at random, and on how many rows.

        With that many, `causal_macrostates` has at least `power` to merge all the macrostates
        whose effects are truly equal. `margin` is a difference in probability.
        """
        from cflstat.coarsening.experiment import events, rows_needed, typical_rows

        self._require_observational()
        sample, count = self._rows.sample, whole_number("profiles", profiles, 1, 100)
        shares = [
            fraction(*one) for one in (("margin", margin), ("power", power), ("level", level))
        ]
        needed = rows_needed(self.k, len(events(sample.outcomes)), *shares)
        with one_thread():
            rows = typical_rows(self._stages, self._codes, count)
        states = self._codes[rows]
        each = -(-needed // np.bincount(states)[states])
        table = pd.DataFrame({"macrostate": states + 1, "row": sample.rows[rows], "assign": each})
        if self._table is None:
            values = pd.DataFrame({c.name: c.take(rows).series() for c in sample.covariates})
        else:
            sources = self._contents.settings.formula.covariate_sources
            taken = {name: self._table.series(name).iloc[sample.rows[rows]] for name in sources}
            values = pd.DataFrame({name: column.array for name, column in taken.items()})
        added = {
            unused_name(name, values.columns): table[name] for name in ("macrostate", "assign")
        }
        shown = table[["macrostate", "assign"]]
        others = values.iloc[:, :8].rename(columns=lambda name: unused_name(name, shown.columns))
        return ExperimentPlan(
            "Profiles to intervene on",
            shown.join(others),
            (wording.experiment_plan(int(each.sum()), *shares[:2]),),
            profiles=values.assign(**added),
            rows=sample.rows[rows],
            total=int(each.sum()),
        )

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
        from cflstat.coarsening.experiment import merge_equivalent

        self._require_observational()
        margin, level = fraction("margin", margin), fraction("level", level)
        table, formula = Table(experiment), self._contents.settings.formula
        study = describe_study(table, cluster=cluster, weights=weights)
        sample, account = build_sample(table, study, formula.outcome_columns(table), ())
        labels = self._label(table)[sample.rows]
        groups, verdicts = merge_equivalent(sample, labels, self.k, margin, level)
        states = pd.RangeIndex(1, self.k + 1, name="macrostate")
        merged = pd.DataFrame({"macrostate": states, "causal_macrostate": groups + 1})
        merged["rows"] = np.bincount(labels, minlength=self.k)
        own = None if self._contents.rows is None else groups[self._codes]
        return CausalMacrostates(
            "Causal macrostates",
            merged,
            (f"Experiment's rows: {account}.", *wording.unmerged(verdicts["verdict"].to_list())),
            k=int(groups.max()) + 1,
            groups=groups + 1,
            labels=None if own is None else self._per_row(own, "causal_macrostate"),
            comparisons=Report("Pairs of macrostates", verdicts, (wording.equivalence(margin),)),
            _observational=self.predict,
        )

    @cached_property
    def _halves(self) -> Halves:
        from cflstat.coarsening.halves import split_in_halves

        return split_in_halves(self._rows.sample, self._relearning_k, self._codes)

    @cached_property
    def _outcome_partitions(self) -> dict[int | None, OutcomePartition]:
        return {}

    def _outcome_partition(self, k: object) -> OutcomePartition:
        from cflstat.coarsening.outcomes import learn_outcome_partition

        size = None if k is None or k == "auto" else whole_number("k", k, 1, MAX_K)
        if size not in self._outcome_partitions:
            settings = replace(self._contents.settings, custom=())
            found = learn_outcome_partition(self._rows.sample, settings, self._codes, size)
            self._outcome_partitions[size] = found
        return self._outcome_partitions[size]

    def _require_observational(self) -> None:
        self._require_several()
        if self._contents.findings is not None:
            raise CflstatError(
                "An experiment on macrostates imposes the covariates themselves. Refit without"
                f" {arg('treatment')}, with every cause in the formula."
            )
