"""What `match` returns. Each answer is delegated."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, fraction, one_of, whole_number
from cflstat._base.files import PathLike, replacing
from cflstat._base.limits import MAX_DRAWS, MAX_GROUPS
from cflstat._base.notes import MatchedFor
from cflstat._base.runtime import one_thread, stream
from cflstat._base.spelling import arg, either, literal
from cflstat.api.match import display
from cflstat.api.results import summarise, summarise_resamples
from cflstat.data import provenance
from cflstat.data.column import Column
from cflstat.data.disclosure import pooled_outcome
from cflstat.data.formula.model import parse_formula
from cflstat.data.formula.options import named_columns, named_sources
from cflstat.data.formula.syntax import quote
from cflstat.data.groups import read_groups
from cflstat.data.matched import MatchedSample
from cflstat.data.sample import checked_outcome, measures_of
from cflstat.data.table import unused_name
from cflstat.infer.bootstrap import unit_bootstrap
from cflstat.infer.covariance import stack
from cflstat.infer.layout import Layout
from cflstat.matching import account
from cflstat.matching.balance import balance_table
from cflstat.matching.bounds import SignedRanks
from cflstat.matching.effects import Estimator
from cflstat.matching.propensity import Regressors
from cflstat.matching.record import MatchRecord
from cflstat.matching.source import ScoreSource, Source
from cflstat.report import figures, wording
from cflstat.report import matching as words
from cflstat.report.chart import Chart
from cflstat.report.notes import note_texts
from cflstat.report.results import Balance, Bounds, Estimates, Report, Shown
from cflstat.report.sheets import Sheet

Names = str | Sequence[str]


class Match(Shown):
    """Matched or weighted rows. Print it for the method, the estimand and the rows lost."""

    def __init__(self, record: MatchRecord) -> None:
        self.record = record
        self._inputs, self._design = inputs, design = record.inputs, record.design
        plan = design.plan
        self._shortfalls = note_texts(account.shortfalls(design, inputs.strata))
        self.cautions = note_texts((*record.cautions, *account.overlap_cautions(design)))
        if not (plan.engine or inputs.strata or plan.calipers) and plan.discard == "none":
            self.cautions += self._shortfalls  # nothing that the user asked for explains them

    @property
    def estimand(self) -> str:
        """Says "matched" where focal rows were lost, since the population has then changed."""
        design = self._design
        whole = (design.target > 0)[np.isin(design.treated, design.plan.focal_arms)].all()
        return design.plan.estimand + ("" if whole else " (matched rows only)")

    @property
    def pairs(self) -> pd.DataFrame:
        """The row positions of each pair: `treated` and `control`."""
        pairs = self._paired("pairs")
        first = self._design.treated[pairs[:, 0]]
        sides = {"treated": np.where(first, *pairs.T), "control": np.where(first, *pairs.T[::-1])}
        return pd.DataFrame({name: self._inputs.sample.rows[rows] for name, rows in sides.items()})

    @property
    def weights(self) -> pd.Series:
        """Matching weights: 0 if unmatched, missing if incomplete. Sampling weights are apart."""
        return self._per_row(self._design.weights, "weights")

    @property
    def scores(self) -> pd.Series:
        """Each row's score, on the matching scale."""
        return self._per_row(self._score, "distance")

    @property
    def data(self) -> Any:
        """The matched rows, with `weights` (times sampling weights), `distance`, `subclass`."""
        return self._inputs.table.extract(*self.matched_columns())

    def matched_columns(self) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        design, inputs = self._design, self._inputs
        matched = np.flatnonzero(design.weights > 0)
        rows, extra = inputs.sample.rows[matched], {"weights": design.weights[matched]}
        if inputs.study.weights is not None:
            extra["weights"] *= inputs.table.column(inputs.study.weights).values[rows]
        if design.score is not None:
            extra["distance"] = design.score[matched]
        if design.pairs is not None or design.subclass is not None:
            extra["subclass"] = design.sets[matched] + 1
        return rows, extra

    def account(self) -> Report:
        """What became of each complete row, with effective sample sizes."""
        return Report(
            "Account of rows",
            account.account_table(self._design, self._inputs.strata),
            (self._contrast,),
        )

    def balance(self, by: Any = None) -> Balance:
        """Covariate balance before and after: overall, or `by` a column or a fit's macrostates."""
        design, columns = self._design, list(self._inputs.sample.covariates)
        if design.score is not None:
            columns.insert(
                0, Column(unused_name("distance", [c.name for c in columns]), design.score)
            )
        with one_thread():
            if by is None:
                return Balance(
                    "Balance",
                    balance_table(design, columns),
                    (self._contrast,),
                    sizes=self.account(),
                )
            name, levels, members = self._groups(by)
            groups = list(zip(levels, members, strict=True))
            tables = {
                level: balance_table(design, columns, np.flatnonzero(rows))
                for level, rows in groups
            }
            sizes = {level: account.sizes(design, rows) for level, rows in groups}
        table, counts = (
            pd.concat(parts, names=[name]).reset_index(level=0).reset_index(drop=True)
            for parts in (tables, sizes)
        )
        return Balance(
            "Balance", table, (self._contrast,), sizes=Report("Rows in each group", counts)
        )

    def effect(
        self,
        outcome: str | Sequence[str],
        *,
        adjust: bool | str | Sequence[str] = False,
        by: Any = None,
        draws: int | None = None,
        level: float = 0.95,
    ) -> Estimates:
        """The effect on one or more outcomes, with errors that suit the matching method.

        `adjust` adds a regression in each arm: True for the formula's covariates, or name others.
        `by` gives effects within groups that no pair crosses, such as those of `exact`.
        `draws` asks for bootstrap intervals in place of analytic ones.
        """
        design, inputs = self._design, self._inputs
        measures = self._outcomes(outcome)
        weighted = inputs.source == ScoreSource(Source.LOGIT) and design.plan.method in (
            "ipw",
            "overlap",
        )
        logit, adjusters = inputs.regressors if weighted else None, self._adjusters(adjust)
        estimator = Estimator(inputs.sample, inputs.regressors, logit, adjusters)
        groups, terms, columns = [np.ones(len(design.treated), bool)], [self.estimand], {}
        if by is not None:
            name, levels, groups = self._groups(by, outcome)
            terms, columns = [f"{name} {level}" for level in levels], {name: levels}
            design.check_unsplit(groups)
        layout = Layout(tuple(one.name for one in measures), inputs.sample.arms, len(groups))
        labels, title = layout.labels(terms, **columns), "Effect after matching"
        cells = [(design.within(rows & ~y.missing), y.values) for y in measures for rows in groups]
        with one_thread():
            found, biases = zip(*(estimator.estimate(*cell) for cell in cells), strict=True)
        estimates, used = stack(found), design.weights > 0
        notes = [
            words.matching_errors(design.plan, inputs.study.cluster, adjusters is not None),
            *self._shortfalls,
            *words.imbalances(labels["term"], biases),
            *words.lost_outcomes({y.name: int((y.missing & used).sum()) for y in measures}),
        ]
        if design.plan.coarse and adjusters is None:
            counted = [one.bias is not None or not one.usable[0] for one in found]
            notes.insert(1, words.matching_bias(labels["term"], counted))
        if draws is None:
            return summarise(estimates.with_vcov(), labels, title, level, notes)
        draws = whole_number("draws", draws, 20, MAX_DRAWS)
        active = replace(estimates, influence=estimates.influence[estimates.influence.any(axis=1)])
        rng = stream(design.plan.seed, "bootstrap")
        with one_thread():
            resamples = unit_bootstrap(active, labels, draws, level, rng)
        return summarise_resamples(resamples, title, "linear terms", level, notes)

    def rosenbaum(
        self,
        outcome: str,
        gamma: float | Sequence[float] = (1, 1.25, 1.5, 2, 3),
        *,
        alpha: float = 0.05,
    ) -> Bounds:
        """The signed-rank p-value's range if hidden bias multiplied treatment odds by `gamma`."""
        design, study = self._design, self._inputs.study
        self._paired("Rosenbaum bounds")
        if design.plan.replace or study.weights or study.cluster:
            other = either(
                "cfl(formula, match).sensitivity()", r="cfl_sensitivity(cfl(formula, match))"
            )
            raise CflstatError(
                "Rosenbaum bounds need independent, equally weighted sets. Match without"
                f" {arg('replace')}, {arg('weights')} and {arg('cluster')}, or use {other}."
            )
        gammas, measures = np.ravel(gamma), self._outcomes(outcome)
        if (
            gammas.dtype.kind not in "iuf"
            or not len(gammas)
            or not ((gammas >= 1) & (gammas < np.inf)).all()
        ):
            raise CflstatError(
                f"gamma must be one or more odds ratios of at least 1, not {gamma!r}."
            )
        pairs = design.within(~measures[0].missing).pairs
        if len(measures) > 1 or pairs is None or not len(pairs):
            raise CflstatError("Rosenbaum bounds need one outcome that both sides of a pair have.")
        ranks = SignedRanks(pairs, measures[0].values, design.plan.estimand == "ATT")
        table = pd.DataFrame(
            [(float(g), *ranks.p_range(g)) for g in gammas], columns=["gamma", "p_low", "p_high"]
        )
        tipping = ranks.tipping_point(fraction("alpha", alpha))
        note = words.rosenbaum(measures[0].name, ranks.raises, tipping, alpha)
        return Bounds("Rosenbaum bounds", table, (self._contrast, note), tipping_point=tipping)

    def plot(self, kind: str = "love", *, ax: Any = None) -> Any:
        """A "love" plot of balance, or the "overlap" of scores. Returns the matplotlib figure."""
        from cflstat.report.plots import draw

        return draw(self.chart(kind), ax)

    def report(
        self, path: PathLike, outcome: Names | None = None, *, adjust: bool | Names = False
    ) -> None:
        """Write one self-contained HTML page, with the effect on `outcome` if one is named."""
        if outcome is None and adjust is not False:
            raise CflstatError(
                f"{arg('adjust')} concerns an effect. Name its {arg('outcome')}, or leave"
                f" {arg('adjust')} out."
            )
        with replacing(path) as file:
            file.write(self.page(None if outcome is None else self.effect(outcome, adjust=adjust)))

    def sheets(self, most: int | None = None) -> list[Sheet]:
        notes = dict.fromkeys((*self._shortfalls, *self.cautions))
        heading = display.heading(self._inputs, self._design.plan, self.estimand)
        return [heading, self.account().sheet().noting(*notes)]

    def tables(self) -> list[Sheet]:
        return self.balance().tables()

    def chart(self, kind: str = "love") -> Chart:
        if one_of("kind", kind, ("love", "overlap")) == "love":
            return figures.love(self.balance().tidy())
        return display.overlap(self._inputs, self._design, self._score)

    def page(self, effect: Estimates | None) -> bytes:
        return display.page(self._inputs, self._design, self.sheets(), self.balance(), effect)

    def matched_sample(self) -> MatchedSample:
        """The weights and clusters under which `cfl` analyses these rows."""
        design, inputs, study = self._design, self._inputs, self._inputs.study
        units, note = account.dependent_units(design, inputs.sample.clusters)
        weights, cluster = (
            unused_name(name, inputs.table.names) for name in ("matching weight", "matched set")
        )
        added = {weights: self._per_row(design.mass, weights).to_numpy()}
        if units is not None:
            added[cluster] = self._per_row(units, cluster).to_numpy()
        complete = self._per_row(np.ones(len(design.mass)), "").notna().to_numpy()
        return MatchedSample(
            inputs.table.with_columns(added),
            replace(
                study,
                matched=True,
                reference=inputs.sample.arms[0],
                estimand=design.plan.estimand,
                weights=weights,
                cluster=study.cluster if units is None else cluster,
            ),
            {"incomplete for matching": ~complete, "unmatched": ~(added[weights] > 0)},
            inputs.reserved,
            (
                MatchedFor(design.plan.estimand, note, inputs.sample.clusters is not None),
                *account.shortfalls(design, inputs.strata),
            ),
        )

    @property
    def _contrast(self) -> str:
        return wording.arms(self._inputs.study.treatment, self._inputs.sample.arms)

    @property
    def _score(self) -> np.ndarray:
        if self._design.score is None:
            raise CflstatError(
                f"{arg('distance', 'mahalanobis')} has no score. Use {arg('mahvars')} to keep one."
            )
        return self._design.score

    def _paired(self, wanted: str) -> np.ndarray:
        if self._design.pairs is None:
            raise CflstatError(
                f"{arg('method', self._design.plan.method)} makes no pairs, so it has no {wanted}."
                f" Use weights, or {arg('method', 'nearest')}."
            )
        return self._design.pairs

    def _per_row(self, values: np.ndarray, name: str) -> pd.Series:
        full = np.full(len(self._inputs.table), np.nan)
        full[self._inputs.sample.rows] = values
        return pd.Series(full, self._inputs.table.index, name=name)

    def _outcomes(self, outcome: object) -> list[Column]:
        inputs = self._inputs
        columns = [
            pooled_outcome(c.take(inputs.sample.rows).trimmed())
            for c in named_columns(outcome, inputs.table)
        ]
        for column in columns:
            if column.name in inputs.formula.covariate_sources:
                raise CflstatError(
                    f"{column.name!r} was matched on, so the arms agree on it by construction. If"
                    " it is the outcome, take it out of the formula (after `.`, subtract it)."
                )
            seen = ~column.missing & (self._design.weights > 0)
            if not seen.any():
                raise CflstatError(f"No matched row has {column.name!r}. Check that column.")
            checked_outcome(column.take(seen))
        return measures_of(columns)

    def _adjusters(self, adjust: object) -> Regressors | None:
        inputs = self._inputs
        if isinstance(adjust, bool | np.bool_):
            return inputs.regressors if adjust else None
        names = adjust if isinstance(adjust, list | tuple) else [adjust]
        right = " + ".join(
            quote(one) if one in inputs.table.names else str(one).lstrip("~ ") for one in names
        )
        formula = parse_formula(f"{quote(str(inputs.study.treatment))} ~ {right}", inputs.table)
        formula.require_intercept()
        frame = formula.frame(inputs.table).restricted(inputs.sample.rows)
        if not frame.terms or "." in right.split():
            raise CflstatError(
                f"{arg('adjust')} is {literal(True)}, {literal(False)}, or the names of"
                " pre-treatment covariates."
            )
        for column in frame.covariates():
            if column.missing.any():
                raise CflstatError(
                    f"{column.name!r} is missing in {column.missing.sum():,} rows, so it cannot"
                    " adjust them. Put it in the matching formula, which drops those rows first."
                )
        return Regressors.of(frame, len(inputs.sample))

    def _groups(
        self, by: Any, outcome: str | Sequence[str] = ()
    ) -> tuple[str, list[Any], list[np.ndarray]]:
        """The name of the grouping, and each group's label and rows."""
        table = self._inputs.table
        factor = read_groups(by, table, "by")
        if outcome:
            provenance.refuse_final_labels(by, table, named_sources(outcome, table))
        factor = factor.take(self._inputs.sample.rows).as_factor()
        levels = list(factor.levels or ())
        if not 0 < len(levels) <= MAX_GROUPS:
            raise CflstatError(
                f"{arg('by')} forms {len(levels):,} groups; it must form 1 to {MAX_GROUPS}."
            )
        groups = [factor.values == at for at in range(len(levels))]
        if factor.name.endswith("macrostate") and all(level.isdecimal() for level in levels):
            return "macrostate", [int(level) for level in levels], groups
        return "group", levels, groups
