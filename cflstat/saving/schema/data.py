"""What fits and matches have in common: the formula, the study, and the rows in use."""

from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.formula.model import Formula
from cflstat.data.formula.values import Memory
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.saving.archive import Tree
from cflstat.saving.schema.values import optional, optional_tuple, tuple_of_tuples


def write_formula(formula: Formula) -> Tree:
    return {
        "text": formula.text,
        "outcomes": formula.outcomes,
        "terms": formula.terms,
        "intercept": formula.intercept,
        "definitions": _write_code(formula.definitions),
        "r_code": _write_code(formula.r_code),
        "statistics": _write_statistics(formula.memory),
        "statistics_complete": formula.fitted,
        "rounded_statistics": optional(_write_statistics, formula.memory_to_save),
    }


def read_formula(tree: Tree) -> Formula:
    return Formula(
        text=tree["text"],
        outcomes=tuple(tree["outcomes"]),
        terms=tuple_of_tuples(tree["terms"]),
        intercept=tree["intercept"],
        definitions=_read_code(tree["definitions"]),
        r_code=_read_code(tree["r_code"]),
        memory=_read_statistics(tree["statistics"]),
        fitted=tree["statistics_complete"],
        memory_to_save=optional(_read_statistics, tree["rounded_statistics"]),
    )


def _write_code(by_variable: dict[str, str]) -> list[Tree]:
    return [{"variable": variable, "code": code} for variable, code in by_variable.items()]


def _read_code(entries: list[Tree]) -> dict[str, str]:
    return {entry["variable"]: entry["code"] for entry in entries}


def _write_statistics(memory: Memory) -> list[Tree]:
    """A key of the memory is "position:variable": see `Scope.remember`."""
    entries = []
    for key, values in memory.items():
        position, variable = key.split(":", 1)
        entries.append({"variable": variable, "position": int(position), "values": values})
    return entries


def _read_statistics(entries: list[Tree]) -> Memory:
    return {f"{entry['position']}:{entry['variable']}": entry["values"] for entry in entries}


def write_study(study: Study) -> Tree:
    return {
        "treatment": study.treatment,
        "reference": study.reference,
        "propensity": study.propensity,
        "strata": study.strata,
        "cluster": study.cluster,
        "weights": study.weights,
        "instrument": study.instrument,
        "fixed_effects": study.absorb,
        "matched": study.matched,
        "matched_estimand": study.estimand,
        "crossings": [{"name": name, "columns": parts} for name, parts in study.crossings.items()],
    }


def read_study(tree: Tree) -> Study:
    return Study(
        treatment=tree["treatment"],
        reference=tree["reference"],
        propensity=tree["propensity"],
        strata=tuple(tree["strata"]),
        cluster=tree["cluster"],
        weights=tree["weights"],
        instrument=tree["instrument"],
        absorb=tuple(tree["fixed_effects"]),
        matched=tree["matched"],
        estimand=tree["matched_estimand"],
        crossings={entry["name"]: tuple(entry["columns"]) for entry in tree["crossings"]},
    )


def write_account(account: RowAccount) -> Tree:
    dropped = [{"reason": reason, "rows": rows} for reason, rows in account.dropped.items()]
    return {"total": account.total, "dropped": dropped}


def read_account(tree: Tree) -> RowAccount:
    dropped = {entry["reason"]: entry["rows"] for entry in tree["dropped"]}
    return RowAccount(total=tree["total"], dropped=dropped)


def write_column(column: Column) -> Tree:
    return {
        "name": column.name,
        "values": column.values,
        "levels": column.levels,
        "ordered": column.ordered,
        "rare": column.rare,
        "logical": column.logical,
    }


def read_column(tree: Tree) -> Column:
    return Column(
        name=tree["name"],
        values=tree["values"],
        levels=optional_tuple(tree["levels"]),
        ordered=tree["ordered"],
        rare=tuple(tree["rare"]),
        logical=tree["logical"],
    )


def write_sample(sample: Sample) -> Tree:
    return {
        "positions": sample.rows,
        "outcomes": [write_column(column) for column in sample.outcomes],
        "covariates": [write_column(column) for column in sample.covariates],
        "terms": sample.terms,
        "weights": sample.weights,
        "clusters": sample.clusters,
        "treatment": optional(write_column, sample.treatment),
        "strata": optional(write_column, sample.strata),
        "propensity": sample.propensity,
        "instrument": optional(write_column, sample.instrument),
        "fixed_effects": [write_column(column) for column in sample.absorb],
        "partial": sample.partial,
    }


def read_sample(tree: Tree) -> Sample:
    terms = tree["terms"]
    return Sample(
        rows=tree["positions"],
        outcomes=tuple(map(read_column, tree["outcomes"])),
        covariates=tuple(map(read_column, tree["covariates"])),
        terms=None if terms is None else tuple(map(tuple_of_tuples, terms)),
        weights=tree["weights"],
        clusters=tree["clusters"],
        treatment=optional(read_column, tree["treatment"]),
        strata=optional(read_column, tree["strata"]),
        propensity=tree["propensity"],
        instrument=optional(read_column, tree["instrument"]),
        absorb=tuple(map(read_column, tree["fixed_effects"])),
        partial=tree["partial"],
    )
