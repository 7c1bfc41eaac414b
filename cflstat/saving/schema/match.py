"""A match, as an R object holds it. R keeps the table, and sends columns as they are needed."""

from typing import Any

import numpy as np
import pandas as pd

from cflstat.data.account import RowAccount
from cflstat.data.formula.frame import ModelFrame
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.data.table import Table
from cflstat.matching.calipers import SCORE, Caliper
from cflstat.matching.design import Design
from cflstat.matching.inputs import Inputs
from cflstat.matching.plan import Plan
from cflstat.matching.propensity import Regressors
from cflstat.matching.record import MatchRecord
from cflstat.matching.source import ScoreSource, Source
from cflstat.saving.archive import Tree
from cflstat.saving.schema import data
from cflstat.saving.schema.notes import read_note, write_note
from cflstat.saving.schema.values import named_by, optional, tuple_of_tuples

SOURCES = {
    Source.LOGIT: "logit",
    Source.GIVEN: "given",
    Source.CLASSIFIER: "classifier",
    Source.MATCHIT: "matchit",
}


def write_match(record: MatchRecord) -> Tree:
    inputs, design = record.inputs, record.design
    return {
        "formula": data.write_formula(inputs.formula),
        "study": data.write_study(inputs.study),
        "sample": data.write_sample(inputs.sample),
        "row_account": data.write_account(inputs.account),
        "design_columns": inputs.reserved,
        "exact_strata": optional(data.write_column, inputs.strata),
        "regressors": _write_regressors(inputs.regressors),
        "score_source": optional(_write_source, inputs.source),
        "options": _write_options(design.plan),
        "treated": design.treated,
        "sampling_weights": design.sampling_weights,
        "eligible": design.eligible,
        "score": design.score,
        "propensity": design.propensity,
        "pairs": design.pairs,
        "subclass": design.subclass,
        "notes": [write_note(note) for note in record.cautions],
    }


def read_match(tree: Tree) -> MatchRecord:
    study = data.read_study(tree["study"])
    sample = data.read_sample(tree["sample"])
    account = data.read_account(tree["row_account"])
    inputs = Inputs(
        formula=data.read_formula(tree["formula"]),
        table=design_table(study, sample, account),
        study=study,
        sample=sample,
        account=account,
        reserved=tuple(tree["design_columns"]),
        strata=optional(data.read_column, tree["exact_strata"]),
        regressors=_read_regressors(tree["regressors"]),
        source=optional(_read_source, tree["score_source"]),
    )
    design = Design(
        plan=_read_options(tree["options"]),
        treated=tree["treated"],
        sampling_weights=tree["sampling_weights"],
        eligible=tree["eligible"],
        score=tree["score"],
        propensity=tree["propensity"],
        pairs=tree["pairs"],
        subclass=tree["subclass"],
    )
    return MatchRecord(inputs=inputs, design=design, cautions=tuple(map(read_note, tree["notes"])))


def design_table(study: Study, sample: Sample, account: RowAccount) -> Table:
    """All that a saved match knows of its table: the arms and the clusters, which cfl() needs."""
    arms = np.full(account.total, -1)
    arms[sample.rows] = sample.arm
    columns: dict[Any, Any] = {study.treatment: pd.Categorical.from_codes(arms, sample.arms)}
    if study.cluster is not None:
        clusters = np.full(account.total, np.nan)
        clusters[sample.rows] = sample.clusters
        # Crossed columns that all hold the cluster's number give the same clusters again.
        columns |= dict.fromkeys(study.crossings.get(study.cluster, [study.cluster]), clusters)
    return Table(pd.DataFrame(columns))


def _write_regressors(regressors: Regressors) -> Tree:
    return {
        "terms": regressors.frame.terms,
        "variables": [
            {"variable": variable, "columns": [data.write_column(column) for column in columns]}
            for variable, columns in regressors.frame.values.items()
        ],
        "rows": regressors.rows,
        "centre": regressors.centre,
        "scale": regressors.scale,
        "squared": regressors.curved,
    }


def _read_regressors(tree: Tree) -> Regressors:
    values = {
        entry["variable"]: [data.read_column(column) for column in entry["columns"]]
        for entry in tree["variables"]
    }
    return Regressors(
        frame=ModelFrame(terms=tuple_of_tuples(tree["terms"]), values=values),
        rows=tree["rows"],
        centre=tree["centre"],
        scale=tree["scale"],
        curved=tuple(tree["squared"]),
    )


def _write_source(source: ScoreSource) -> Tree:
    return {"kind": SOURCES[source.kind], "name": source.name, "cross_fitted": source.cross_fitted}


def _read_source(tree: Tree) -> ScoreSource:
    return ScoreSource(
        kind=named_by(SOURCES, tree["kind"]), name=tree["name"], cross_fitted=tree["cross_fitted"]
    )


def _write_options(plan: Plan) -> Tree:
    return {
        "method": plan.method,
        "estimand": plan.estimand,
        "scale": plan.scale,
        "ratio": plan.ratio,
        "replace": plan.replace,
        "calipers": [_write_caliper(caliper) for caliper in plan.calipers],
        "discard": plan.discard,
        "subclasses": plan.subclass,
        "ties": plan.ties,
        "seed": plan.seed,
        "mahalanobis": plan.mahalanobis,
        "engine": plan.engine,
    }


def _read_options(tree: Tree) -> Plan:
    return Plan(
        method=tree["method"],
        estimand=tree["estimand"],
        scale=tree["scale"],
        ratio=tree["ratio"],
        replace=tree["replace"],
        calipers=tuple(map(_read_caliper, tree["calipers"])),
        discard=tree["discard"],
        subclass=tree["subclasses"],
        ties=tree["ties"],
        seed=tree["seed"],
        mahalanobis=tree["mahalanobis"],
        engine=tree["engine"],
    )


def _write_caliper(caliper: Caliper) -> Tree:
    return {
        "covariate": None if caliper.name == SCORE else caliper.name,
        "width": caliper.width,
        "standardised": caliper.standardised,
    }


def _read_caliper(tree: Tree) -> Caliper:
    return Caliper(
        name=SCORE if tree["covariate"] is None else tree["covariate"],
        width=tree["width"],
        standardised=tree["standardised"],
    )
