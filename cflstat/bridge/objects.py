"""Results as plain R lists, which print without Python, and back from their saved state."""

import io
import json
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.api.fit import Fit
from cflstat.api.match.result import Match
from cflstat.data.formula.frame import ModelFrame
from cflstat.data.r.codec import Classed
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.macrostates.records import Contents
from cflstat.matching.calipers import Caliper
from cflstat.matching.design import Design
from cflstat.matching.inputs import Inputs
from cflstat.matching.plan import Plan
from cflstat.matching.propensity import Regressors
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
from cflstat.saving.migrations import UPGRADES

if TYPE_CHECKING:
    from cflstat.graphs.graph import Graph  # loads networkx, which only graphs need

_DOTTED = {
    name: name.replace("_", ".") for name in ("std_error", "p_value", "conf_low", "conf_high")
}
_PLAIN = (type(None), str, int, float, np.generic, np.ndarray, pd.Series, dict, list, tuple)


@dataclass(frozen=True, eq=False)
class SavedMatch:
    """`inputs` lacks its table: R keeps that, and sends columns as they are needed."""

    inputs: dict[str, Any]
    design: Design
    cautions: tuple[str, ...]


def as_r_object(result: Any, with_table: bool = False) -> Any:
    """`with_table` adds the data, which an object made in R gets there."""
    if isinstance(result, Fit):
        parts, table = _fit(result), result._table
    elif isinstance(result, Match):
        parts, table = _match(result), result._inputs.table
    elif isinstance(result, HypothesisTest):
        return _test(result)
    elif isinstance(result, Report):
        return _report(result)
    elif isinstance(result, Chart):
        return _chart(result)
    elif isinstance(result, pd.DataFrame):
        return result.reset_index() if result.index.name else result
    elif isinstance(result, _PLAIN):
        return result
    else:
        raise CflstatError(f"R has no form of a {type(result).__name__}. Pass a result or a table.")
    if with_table and table is not None:
        columns = {name: table.series(name).reset_index(drop=True) for name in table.names}
        parts["data"] = pd.DataFrame(columns)
        parts["data"].attrs = dict(table.attrs)
    kind = "cfl_fit" if isinstance(result, Fit) else "cfl_match"
    return Classed([kind, "cfl_result"], {"text": str(result), **parts})


def revive(state: bytes, kind: str) -> Fit | Match:
    file = io.BytesIO(state)
    if kind == "cfl_fit":
        return Fit(archive.load(file, "This fit", Contents, storage.RECORDS, UPGRADES))
    records = (*storage.RECORDS, Caliper, Design, Plan, Regressors, ModelFrame)
    saved = archive.load(file, "This match", SavedMatch, records, UPGRADES)
    table = _design_table(
        saved.inputs["study"], saved.inputs["sample"], saved.inputs["account"].total
    )
    return Match(Inputs(table=table, **saved.inputs), saved.design, saved.cautions)


def without_table(result: Fit | Match) -> Fit | Match:
    """As `revive` would give it."""
    if isinstance(result, Fit):
        return Fit(result._contents)
    inputs = result._inputs
    table = _design_table(inputs.study, inputs.sample, inputs.account.total)
    return Match(replace(inputs, table=table), result._design, result._given_cautions)


def _design_table(study: Study, sample: Sample, rows: int) -> Table:
    """A match's arms and clusters, which cfl() needs, in their places among all rows."""
    assert sample.treatment is not None
    arms = np.full(rows, -1)
    arms[sample.rows] = sample.arm
    columns: dict[Any, Any] = {study.treatment: pd.Categorical.from_codes(arms, sample.arms)}
    if study.cluster is not None:
        clusters = np.full(rows, np.nan)
        clusters[sample.rows] = sample.clusters
        columns |= dict.fromkeys(study.crossings.get(study.cluster, [study.cluster]), clusters)
    return Table(pd.DataFrame(columns))


def with_columns(match: Match, frame: pd.DataFrame) -> Match:
    table = match._inputs.table.with_columns(frame)
    return Match(replace(match._inputs, table=table), match._design, match._given_cautions)


def _fit(fit: Fit) -> dict[str, Any]:
    contents = fit._contents
    settings, study, rows = contents.settings, contents.settings.study, contents.rows
    parts = {
        "format": archive.FORMAT_VERSION,
        "k": fit.k,
        "nobs": fit.nobs,
        "seed": float(settings.seed),
        "labels": None if rows is None else fit.labels,
        "profile": as_r_object(fit.profile()),
        "rules": _report(fit.rules()),
        "sources": np.array(settings.formula.covariate_sources),
        "outcome_sources": np.array(settings.formula.outcome_sources),
        "r_code": settings.formula.r_code,
        "state": storage.dumps(fit._storable(True, "learner" not in settings.custom)),
    }
    if contents.findings is None:
        return parts
    return parts | {
        "assigned": np.array([one for one in (study.treatment, study.instrument) if one]),
        "effects": _report(fit.effects()),
        "ate": _report(fit.ate()),
        "heterogeneity": _test(fit.heterogeneity()),
        "interaction_test": _test(fit.interaction_test()),
    }


def _match(match: Match) -> dict[str, Any]:
    inputs, design = match._inputs, match._design
    kept = {
        field.name: getattr(inputs, field.name) for field in fields(inputs) if field.name != "table"
    }
    rows, columns = match._matched_columns()
    return {
        "estimand": match.estimand,
        "treated": match._per_row(design.treated, "") == 1,
        "weights": match.weights,
        "scores": None if design.score is None else match.scores,
        "pairs": None if design.pairs is None else match.pairs + 1,
        "matched": {"rows": rows + 1, "columns": pd.DataFrame(columns)},
        "account": _report(match.account()),
        "design_columns": np.array([str(inputs.study.treatment), *inputs.reserved]),
        "state": storage.dumps(SavedMatch(kept, design, match._given_cautions)),
    }


def _report(report: Report) -> Classed:
    parts = {
        name: as_r_object(value)
        for name, value in vars(report).items()
        if not name.startswith("_") and name != "notes"
    }
    parts |= _shown(report)
    if isinstance(report, Plotted):
        parts["chart"] = _chart(report.chart())
    if isinstance(report, Estimates):
        return Classed(["cfl_estimates", "cfl_result"], parts | {"vcov": report._covariance})
    if isinstance(report, ExperimentPlan):
        parts["rows"] = report.rows + 1
    if hasattr(report, "to_dagitty"):
        parts |= _graph(cast("Graph", report))
        return Classed(["cfl_graph", "cfl_report", "cfl_result"], parts)
    return Classed(["cfl_report", "cfl_result"], parts)


def _shown(result: Report | HypothesisTest) -> dict[str, Any]:
    """`sheets` is what cfl_table() sends back to be laid out."""
    return {
        "text": str(result),
        "table": result.tidy().rename(columns=_DOTTED),
        "sheets": json.dumps([vars(sheet) for sheet in result.tables()]),
    }


def _graph(graph: Graph) -> dict[str, Any]:
    edges = {
        name: pd.DataFrame(getattr(graph, name), columns=["from", "to"], dtype=str)
        for name in ("edges", "undecided")
    }
    return edges | {
        "nodes": np.array(graph.nodes),
        "adjacency": graph.adjacency().to_numpy(),
        "dot": graph.to_dot(),
        "dagitty": graph.to_dagitty(),
        "dagitty_class": graph.to_dagitty(equivalence_class=True),
    }


def _chart(chart: Chart) -> dict[str, Any]:
    parts = {k: np.array(v) if isinstance(v, tuple) else v for k, v in vars(chart).items()}
    levels = {f"{name}_names": np.array(chart.levels(name)) for name in ("series", "panel")}
    return parts | levels | {"colours": np.array(COLOURS), "grey": GREY}


def _test(test: HypothesisTest) -> Classed:
    parts = _shown(test) | {
        "null": test.null,
        "statistic": test.statistic,
        "p.value": test.p_value,
        "df": np.array(test.df, float),
        "withheld": test.withheld,
    }
    if hasattr(test, "hidden"):
        parts["hidden"] = np.array(test.hidden, str)
    if not isinstance(test, InteractionTest):
        return Classed(["cfl_test", "cfl_result"], parts)
    coefficients = _report(test.coefficients).items
    parts |= {name: coefficients[name] for name in ("vcov", "level", "chart")}
    parts |= {"effects": _report(test.effects), "nobs": test.nobs}
    return Classed(["cfl_interaction_test", "cfl_estimates", "cfl_test", "cfl_result"], parts)
