"""Results as plain R lists, which print without Python, and back from their saved state."""

import json
from dataclasses import asdict, fields, replace
from typing import TYPE_CHECKING, Any, Protocol, TypeGuard, runtime_checkable

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.api.fit.fit import Fit
from cflstat.api.match.result import Match
from cflstat.data.r.codec import Classed
from cflstat.data.table import Table
from cflstat.report.chart import COLOURS, GREY, Chart
from cflstat.report.results import (
    Estimates,
    ExperimentPlan,
    HypothesisTest,
    InteractionTest,
    Plotted,
    Report,
)
from cflstat.saving import archive, storage
from cflstat.saving.schema.match import design_table

if TYPE_CHECKING:
    from cflstat.graphs.graph import Graph

# Columns as broom names them.
_DOTTED = {
    "std_error": "std.error",
    "p_value": "p.value",
    "conf_low": "conf.low",
    "conf_high": "conf.high",
}
# What the codec sends to R as it is.
_PLAIN = (type(None), str, int, float, np.generic, np.ndarray, pd.Series, dict, list, tuple)


# The results of `graphs` are known by their shape, because importing them would load networkx.
@runtime_checkable
class _WritesDagitty(Protocol):
    def to_dagitty(self) -> str: ...


@runtime_checkable
class _HasHiddenNodes(Protocol):
    hidden: list[str]


def _is_graph(report: Report) -> TypeGuard[Graph]:
    return isinstance(report, _WritesDagitty)


def as_r_object(result: Any, with_table: bool = False) -> Any:
    """A result in the form that R gets. Positions of rows in it count from 1.

    `with_table` adds the data to a fit or a match. An object made in R gets its data there.
    """
    match result:
        case Fit():
            table = result.source if with_table else None
            return Classed(["cfl_fit", "cfl_result"], _fit(result) | _data(table))
        case Match():
            table = result.record.inputs.table if with_table else None
            return Classed(["cfl_match", "cfl_result"], _match(result) | _data(table))
        case HypothesisTest():
            return _test(result)
        case Report():
            return _report(result)
        case Chart():
            return _chart(result)
        case pd.DataFrame():
            return result.reset_index() if result.index.name else result
    if isinstance(result, _PLAIN):
        return result
    raise CflstatError(f"R has no form of a {type(result).__name__}. Pass a result or a table.")


def revive(state: bytes, kind: str) -> Fit | Match:
    """From the `state` of an R object of the class `kind`, which any release may have written."""
    if kind == "cfl_fit":
        return Fit(storage.loads_fit(state))
    return Match(storage.loads_match(state))


def without_table(result: Fit | Match) -> Fit | Match:
    """As `revive` would give it."""
    if isinstance(result, Fit):
        return Fit(result.record)
    inputs = result.record.inputs
    return _on_table(result, design_table(inputs.study, inputs.sample, inputs.account))


def with_columns(match: Match, frame: pd.DataFrame) -> Match:
    """With the columns that R sent for one question."""
    return _on_table(match, match.record.inputs.table.with_columns(frame))


def _on_table(match: Match, table: Table) -> Match:
    return Match(replace(match.record, inputs=replace(match.record.inputs, table=table)))


def _data(table: Table | None) -> dict[str, pd.DataFrame]:
    if table is None:
        return {}
    frame = pd.DataFrame({name: table.series(name).reset_index(drop=True) for name in table.names})
    frame.attrs = dict(table.attrs)
    return {"data": frame}


def _fit(fit: Fit) -> dict[str, Any]:
    """The commonest results come with it, so that R can give them without Python."""
    record = fit.record
    settings = record.settings
    can_save_model = "learner" not in settings.custom
    state = storage.storable(fit.whole_record(), data=True, model=can_save_model)
    parts = {
        "text": str(fit),
        "format": archive.FORMAT_VERSION,
        "k": fit.k,
        "nobs": fit.nobs,
        "seed": float(settings.seed),  # it may be beyond R's integers
        "labels": None if record.rows is None else fit.labels,
        "profile": as_r_object(fit.profile()),
        "rules": _report(fit.rules()),
        "sources": np.array(settings.formula.covariate_sources),
        "outcome_sources": np.array(settings.formula.outcome_sources),
        "r_code": settings.formula.r_code,
        "state": storage.dumps(state),
    }
    if record.findings is None:
        return parts
    assigned = (settings.study.treatment, settings.study.instrument)
    return parts | {
        "assigned": np.array([name for name in assigned if name is not None]),
        "effects": _report(fit.effects()),
        "ate": _report(fit.ate()),
        "heterogeneity": _test(fit.heterogeneity()),
        "interaction_test": _test(fit.interaction_test()),
    }


def _match(match: Match) -> dict[str, Any]:
    inputs, design = match.record.inputs, match.record.design
    treated = np.zeros(len(inputs.table), bool)
    treated[inputs.sample.rows] = design.treated
    rows, columns = match.matched_columns()
    return {
        "text": str(match),
        "estimand": match.estimand,
        "treated": treated,
        "weights": match.weights,
        "scores": None if design.score is None else match.scores,
        "pairs": None if design.pairs is None else match.pairs + 1,
        "matched": {"rows": rows + 1, "columns": pd.DataFrame(columns)},
        "account": _report(match.account()),
        "design_columns": np.array([str(inputs.study.treatment), *inputs.reserved]),
        "state": storage.dumps(match.record),
    }


def _public_fields(result: Report | Chart) -> dict[str, Any]:
    """R gets the attributes that Python's user has, under the same names."""
    names = [field.name for field in fields(result)]
    return {name: getattr(result, name) for name in names if not name.startswith("_")}


def _report(report: Report) -> Classed:
    attributes = _public_fields(report)
    del attributes["notes"]  # they are part of the text
    parts = {name: as_r_object(value) for name, value in attributes.items()} | _shown(report)
    if isinstance(report, Plotted):
        parts["chart"] = _chart(report.chart())
    if isinstance(report, Estimates):
        parts["vcov"] = report.covariance.to_numpy()
        return Classed(["cfl_estimates", "cfl_result"], parts)
    if isinstance(report, ExperimentPlan):
        parts["rows"] = report.rows + 1
    if _is_graph(report):
        return Classed(["cfl_graph", "cfl_report", "cfl_result"], parts | _graph(report))
    return Classed(["cfl_report", "cfl_result"], parts)


def _shown(result: Report | HypothesisTest) -> dict[str, Any]:
    """`sheets` is what cfl_table() sends back to be laid out."""
    return {
        "text": str(result),
        "table": result.tidy().rename(columns=_DOTTED),
        "sheets": json.dumps([asdict(sheet) for sheet in result.tables()]),
    }


def _graph(graph: Graph) -> dict[str, Any]:
    return {
        "nodes": np.array(graph.nodes),
        "edges": pd.DataFrame(graph.edges, columns=["from", "to"], dtype=str),
        "undecided": pd.DataFrame(graph.undecided, columns=["from", "to"], dtype=str),
        "adjacency": graph.adjacency().to_numpy(),
        "dot": graph.to_dot(),
        "dagitty": graph.to_dagitty(),
        "dagitty_class": graph.to_dagitty(equivalence_class=True),
    }


def _chart(chart: Chart) -> dict[str, Any]:
    """A tuple goes as an array, so that R gets a vector and not a list."""
    parts = {
        name: np.array(value) if isinstance(value, tuple) else value
        for name, value in _public_fields(chart).items()
    }
    return parts | {
        "series_names": np.array(chart.levels("series")),
        "panel_names": np.array(chart.levels("panel")),
        "colours": np.array(COLOURS),
        "grey": GREY,
    }


def _test(test: HypothesisTest) -> Classed:
    parts = _shown(test) | {
        "null": test.null,
        "statistic": test.statistic,
        "p.value": test.p_value,
        "df": np.array(test.df, float),
        "withheld": test.withheld,
    }
    if isinstance(test, _HasHiddenNodes):
        parts["hidden"] = np.array(test.hidden, str)
    if not isinstance(test, InteractionTest):
        return Classed(["cfl_test", "cfl_result"], parts)
    coefficients = test.coefficients
    parts |= {
        "vcov": coefficients.covariance.to_numpy(),
        "level": coefficients.level,
        "chart": _chart(coefficients.chart()),
        "effects": _report(test.effects),
        "nobs": test.nobs,
    }
    return Classed(["cfl_interaction_test", "cfl_estimates", "cfl_test", "cfl_result"], parts)
