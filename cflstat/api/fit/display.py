"""A fit as text, figures and a report."""

from collections.abc import Callable, Sequence
from typing import Any

from cflstat._base.errors import CflstatError, listing, one_of, whole_number
from cflstat._base.files import PathLike, replacing
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit.resampling import Resampling
from cflstat.data.formula.options import named_columns
from cflstat.macrostates.describe import distribution_by_group, standard_profile
from cflstat.report import figures, methods, summary
from cflstat.report.chart import Chart
from cflstat.report.results import Shown
from cflstat.report.sheets import Sheet, sheet_of
from cflstat.saving.privacy import without_persons


class Display(Resampling, Shown):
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
            file.write(self._page(refits))

    def sheets(self, most: int | None = None) -> list[Sheet]:
        contents = self._contents
        sheets = [summary.heading(contents), *summary.members(contents)]
        if contents.findings is not None:
            sheets += [*self._effect_sheets(), *self._test_sheets()]
        return [*sheets, *summary.notes(contents.description)]

    def tables(self) -> list[Sheet]:
        if self._contents.findings is None:
            return [summary.profile(self._contents.description, most=10**6)]
        return self._effect_sheets()

    def _effect_sheets(self) -> list[Sheet]:
        return summary.effects(self._contents, self.effects(), self.ate())

    def _test_sheets(self) -> list[Sheet]:
        return summary.answers((self.heterogeneity(), self.interaction_test()))

    def chart(
        self, kind: str | None = None, covariate: str | None = None, data: Any = None
    ) -> Chart:
        charts: dict[str, Callable[[], Chart]] = {
            "effects": lambda: self.bootstrap(9_999).chart(),
            "profile": lambda: figures.profile(standard_profile(self._contents.description)),
            "outcome": lambda: self._distribution(None),
            "covariate": lambda: self._distribution(covariate or "", data),
            "balance": lambda: figures.balance(self._findings.balance),
            "calibration": self._calibration,
            "importance": lambda: self.importance().chart(),
            "stability": lambda: self.stability().chart(),
            "splits": lambda: self.sweep().chart(),
        }
        default = "profile" if self._contents.findings is None else "effects"
        kind = one_of("kind", kind or ("covariate" if covariate else default), charts)
        if covariate is not None and kind != "covariate":
            raise CflstatError(
                f"{arg('kind', kind)} shows no single covariate. Leave one of the two out."
            )
        self._check_data(data)
        return charts[kind]()

    def _distribution(self, name: Any, data: Any = None) -> Chart:
        sample = self._rows.sample
        columns = {column.name: column for column in (*sample.outcomes, *sample.covariates)}
        if name == "":
            raise CflstatError(f"Name the covariate to plot, one of {listing(columns)}.")
        if name is None or (isinstance(name, str) and name in columns):
            column = columns[name or sample.outcomes[0].name]
        else:
            column, *others = named_columns(name, self._table_or(data))
            if others:
                raise CflstatError("A plot shows one covariate. Name one that gives one column.")
            column = column.take(sample.rows)
        shares, places = distribution_by_group(column, sample, self._codes)
        return figures.distributions(shares, places, column.name)

    def _calibration(self) -> Chart:
        from cflstat.coarsening.approximate import calibration

        with one_thread():
            return figures.calibration(calibration(self._stages))

    def _page(self, refits: int) -> bytes:
        from cflstat.report.document import Section, page, versions

        refits = whole_number("refits", refits, 0, 10_000)
        contents, has_rows = without_persons(self._contents), self._contents.rows is not None
        public = type(self)(contents)
        description = contents.description
        who: list[Sheet | Chart] = [*summary.members(contents, most=40)]
        who += [figures.profile(standard_profile(description))] * (self.k > 1)
        who += [self._distribution(None)] if has_rows else []
        effects: Sequence[Sheet | Chart] = []
        tests: Sequence[Sheet] = []
        checks: list[Sheet | Chart] = []
        if contents.findings is not None:
            effects, tests = public._effect_sheets(), public._test_sheets()
            if contents.findings.joint.usable.any():
                effects = [*effects, public.chart("effects")]
            if self.k > 1:
                tests = [*tests, sheet_of(public.contrasts()), sheet_of(public.detectable())]
            checks = [sheet_of(public.diagnostics())]
            checks += [] if contents.findings.overlap is None else [sheet_of(public.overlap())]
            if contents.findings.balance["difference"].notna().any():
                checks.append(public.chart("balance"))
        if has_rows and (self._table is not None or not contents.settings.custom):
            checks.append(self._calibration())
        if refits:
            stability = self.stability(refits)
            checks += [sheet_of(stability), stability.chart()]
        sections: dict[str, Section] = {
            "The study": [summary.heading(contents), *summary.notes(description)],
            "Who is in each macrostate": who,
            "Effects": effects,
            "Tests": tests,
            "Diagnostics": checks,
            "Account of rows": [summary.account(description.account)],
            "Assumptions": [Sheet("", notes=methods.assumptions(contents.settings.study))],
            "Methods": [Sheet("", notes=[methods.paragraph(contents)])],
            "Seed and versions": [versions(contents.settings.seed, contents.version)],
        }
        return page(f"Macrostates of {', '.join(description.outcomes[:3])}", sections)
