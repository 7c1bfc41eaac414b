"""A fit as text, figures and a report."""

from collections.abc import Callable
from typing import Any

from cflstat._base.errors import CflstatError, listing, one_of, whole_number
from cflstat._base.limits import MAX_REFITS
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.fit import resampling, structure, treatment
from cflstat.api.fit.effects import ate, effects
from cflstat.api.fit.state import FitState
from cflstat.data.formula.options import named_columns
from cflstat.macrostates.describe import standard_profile
from cflstat.macrostates.histograms import distribution_by_group
from cflstat.report import figures, methods, summary
from cflstat.report.chart import Chart
from cflstat.report.sheets import Sheet
from cflstat.saving.privacy import without_persons

# For the simultaneous intervals of the effects plot.
_PLOTTED_DRAWS = 9_999
_MOST_REPORTED_COVARIATES = 40


def sheets(fit: FitState) -> list[Sheet]:
    """The summary."""
    record = fit.record
    parts = [summary.heading(record), *summary.members(record)]
    if record.findings is not None:
        parts += [*_effect_sheets(fit), *_test_sheets(fit)]
    return [*parts, *summary.notes(record.description)]


def tables(fit: FitState) -> list[Sheet]:
    if fit.record.findings is None:
        description = fit.record.description
        return [summary.profile(description, most=description.profile.shape[1])]
    return _effect_sheets(fit)


def chart(
    fit: FitState, kind: str | None = None, covariate: str | None = None, data: Any = None
) -> Chart:
    charts: dict[str, Callable[[], Chart]] = {
        "effects": lambda: resampling.bootstrap(fit, _PLOTTED_DRAWS).chart(),
        "profile": lambda: figures.profile(standard_profile(fit.record.description)),
        "outcome": lambda: _distribution(fit, fit.rows.sample.outcomes[0].name, data),
        "covariate": lambda: _distribution(fit, covariate, data),
        "balance": lambda: figures.balance(fit.findings.balance),
        "calibration": lambda: _calibration(fit),
        "importance": lambda: structure.importance(fit, False, 0.95).chart(),
        "stability": lambda: resampling.stability(fit).chart(),
        "splits": lambda: resampling.sweep(fit).chart(),
    }
    if kind is None and covariate is not None:
        kind = "covariate"
    elif kind is None:
        kind = "profile" if fit.record.findings is None else "effects"
    if one_of("kind", kind, charts) != "covariate" and covariate is not None:
        raise CflstatError(
            f"{arg('kind', kind)} shows no single covariate. Leave one of the two out."
        )
    fit.check_data(data)
    return charts[kind]()


def page(fit: FitState, refits: int) -> bytes:
    """The report. Its tables are those of the fit as it would be saved, without persons."""
    from cflstat.report import document

    refits = whole_number("refits", refits, 0, MAX_REFITS)
    record = without_persons(fit.record)
    public, description, settings = FitState(record, None), record.description, record.settings
    members: list[Sheet | Chart] = [*summary.members(record, most=_MOST_REPORTED_COVARIATES)]
    if fit.k > 1:
        members.append(chart(public, "profile"))
    if fit.record.rows is not None:
        members.append(chart(fit, "outcome"))

    estimates: list[Sheet | Chart] = []
    tests: list[Sheet] = []
    checks: list[Sheet | Chart] = []
    if (findings := record.findings) is not None:
        estimates += _effect_sheets(public)
        if findings.effects.usable.any():
            estimates.append(chart(public, "effects"))
        tests += _test_sheets(public)
        if fit.k > 1:
            tests += [treatment.contrasts(public).sheet(), treatment.detectable(public).sheet()]
        checks.append(treatment.diagnostics(public).sheet())
        if findings.overlap is not None:
            checks.append(treatment.overlap(public).sheet())
        if findings.balance["difference"].notna().any():
            checks.append(chart(public, "balance"))
    if fit.record.rows is not None and (fit.table is not None or not settings.custom):
        checks.append(_calibration(fit))
    if refits:
        stability = resampling.stability(fit, refits)
        checks += [stability.sheet(), stability.chart()]

    sections: dict[str, document.Section] = {
        "The study": [summary.heading(record), *summary.notes(description)],
        "Who is in each macrostate": members,
        "Effects": estimates,
        "Tests": tests,
        "Diagnostics": checks,
        "Account of rows": [summary.account(description.account)],
        "Assumptions": [Sheet("", notes=methods.assumptions(settings))],
        "Methods": [Sheet("", notes=[methods.paragraph(record)])],
        "Seed and versions": [document.versions(settings.seed, record.version)],
    }
    return document.page(f"Macrostates of {', '.join(description.outcomes[:3])}", sections)


def _effect_sheets(fit: FitState) -> list[Sheet]:
    return summary.effects(fit.findings, effects(fit), ate(fit))


def _test_sheets(fit: FitState) -> list[Sheet]:
    return summary.answers((treatment.heterogeneity(fit), treatment.interaction_test(fit)))


def _distribution(fit: FitState, name: Any, data: Any) -> Chart:
    sample = fit.rows.sample
    columns = {column.name: column for column in (*sample.outcomes, *sample.covariates)}
    if not name:
        raise CflstatError(f"Name the covariate to plot, one of {listing(columns)}.")
    if isinstance(name, str) and name in columns:
        column = columns[name]
    else:
        column, *others = named_columns(name, fit.table_or(data))
        if others:
            raise CflstatError("A plot shows one covariate. Name one that gives one column.")
        column = column.take(sample.rows)
    shares, bins = distribution_by_group(column, sample, fit.labels)
    return figures.distributions(shares, bins, column.name)


def _calibration(fit: FitState) -> Chart:
    from cflstat.coarsening.approximate import calibration

    with one_thread():
        return figures.calibration(calibration(fit.stages))
