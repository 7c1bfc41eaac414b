"""The tree of a file of format 1, which release 0.1 wrote, as a tree of format 2.

Format 1 named each record by its class and each value by its field, so the keys that are read here
are that release's names. No record is built here, and this file changes only if format 2 does.
The stored numbers stay as they are. Prose becomes notes and reasons of the kind "stored_text".
"""

from typing import Any

import numpy as np
from scipy import special

from cflstat.data.strata import small_strata
from cflstat.saving.archive import Archive, Tree
from cflstat.saving.migrated_formula import definitions_in_r

# What release 0.1 had in its code, and not in its files.
_CONSTANTS = {
    "dummy_value": 2.0,
    "linear_limit": 3.0,
    "pattern_threshold": 1.0,
    "least_logit": -60.0,
    "bump_rate": 1.5,
    "bump_limit": 20.0,
}
_MOST_DUMMIES = 32
_BASIS_FUNCTIONS = ("one", "line", "square", "kink", "bump", "above", "below", "level")
# An eigenvalue this small, relative to the largest, counted as zero in its Wald tests.
_SINGULAR = 1e-8

# Its words for where a match's score came from. Any others were a classifier's class.
_SOURCES = {
    "logistic regression": {"kind": "logit", "name": ""},
    "the given scores": {"kind": "given", "name": ""},
    "MatchIt's distance": {"kind": "matchit", "name": "distance"},
}
_CROSS_FITTED = ", cross-fitted because it overfits"


def from_format_1(saved: Archive) -> Tree:
    root = _untagged(saved.manifest["root"], saved)
    match root["class"]:
        case "Contents":
            return {"fit": _fit(root)}
        case "SavedMatch":
            return {"match": _match(root)}
    raise ValueError("the archive holds something else")


def _untagged(value: Any, saved: Archive) -> Any:
    """A record becomes a dict of its fields and its "class". Tables take their new form."""
    match value:
        case list(items) | {"tuple": items}:
            return [_untagged(item, saved) for item in items]
        case {"dict": items}:
            return {key: _untagged(item, saved) for key, item in items.items()}
        case {"record": [name, fields]}:
            return {"class": name} | {key: _untagged(item, saved) for key, item in fields.items()}
        case {"array": [number, dtype, shape]}:
            return saved.array(number, dtype, shape)
        case {"frame": columns}:
            return [{"name": name, "values": _untagged(cells, saved)} for name, cells in columns]
        case {"range": [start, stop, step, name]}:
            return {"kind": "range", "name": name, "start": start, "stop": stop, "step": step}
        case {"index": levels}:
            return {
                "kind": "labels",
                "levels": [
                    {"name": name, "type": dtype, "values": _untagged(cells, saved)}
                    for name, dtype, cells in levels
                ],
            }
        case dict():
            raise ValueError("unknown kind of value")
    return value


def _cells(table: list[Tree], name: str) -> Any:
    return {column["name"]: column["values"] for column in table}[name]


def _notes(sentences: list[str]) -> list[Tree]:
    return [{"kind": "stored_text", "text": text} for text in sentences]


def _reason(text: str) -> Tree | None:
    return {"cause": "stored_text", "value": None, "detail": text} if text else None


# What fits and matches have in common


def _formula(old: Tree) -> Tree:
    variables = [*old["outcomes"], *(variable for term in old["terms"] for variable in term)]
    definitions = definitions_in_r(variables)
    statistics = []
    for key, values in old["memory"].items():
        position, variable = key.split(":", 1)
        statistics.append({"variable": variable, "position": int(position), "values": values})
    return {
        "text": old["text"],
        "outcomes": old["outcomes"],
        "terms": old["terms"],
        "intercept": True,
        "definitions": [{"variable": text, "code": code} for text, code in definitions.items()],
        "r_code": [],
        "statistics": statistics,
        "statistics_complete": True,
        "rounded_statistics": [],
    }


def _study(old: Tree) -> Tree:
    return {
        "treatment": old["treatment"],
        "reference": old["reference"],
        "propensity": old["propensity"],
        "strata": old["strata"],
        "cluster": old["cluster"],
        "weights": old["weights"],
        "instrument": old["instrument"],
        "fixed_effects": old["absorb"],
        "matched": old["matched"],
        "matched_estimand": None,
        "crossings": [],
    }


def _row_account(old: Tree) -> Tree:
    dropped = [{"reason": reason, "rows": rows} for reason, rows in old["dropped"].items()]
    return {"total": old["total"], "dropped": dropped}


def _column(old: Tree | None) -> Tree | None:
    if old is None:
        return None
    return {
        "name": old["name"],
        "values": old["values"],
        "levels": old["levels"],
        "ordered": old["ordered"],
        "rare": [],
        "logical": False,
    }


def _codes(factor: Tree) -> np.ndarray:
    """Of a column of the design, which has no missing values."""
    return factor["values"].astype(np.intp)


def _sample(old: Tree) -> Tree:
    return {
        "positions": old["rows"],
        "outcomes": [_column(column) for column in old["outcomes"]],
        "covariates": [_column(column) for column in old["covariates"]],
        "terms": None,
        "weights": old["weights"],
        "clusters": old["clusters"],
        "treatment": _column(old["treatment"]),
        "strata": _column(old["strata"]),
        "propensity": old["propensity"],
        "instrument": _column(old["instrument"]),
        "fixed_effects": [_column(column) for column in old["absorb"]],
        "partial": False,
    }


# A fit


def _fit(old: Tree) -> Tree:
    study = old["settings"]["study"]
    return {
        "fitted_by": old["version"],
        "settings": _settings(old["settings"]),
        "description": _description(old["description"]),
        "model": None if old["model"] is None else _model(old["model"]),
        "findings": None if old["findings"] is None else _findings(old["findings"], study),
        "rows": None if old["rows"] is None else _rows(old["rows"]),
    }


def _settings(old: Tree) -> Tree:
    """Here and below, `get` reads the fields that the first files of format 1 lack."""
    options = old["options"]
    return {
        "formula": _formula(old["formula"]),
        "study": _study(old["study"]),
        "target": old["target"],
        "seed": old["seed"],
        "k": options["k"],
        "epsilon": options.get("epsilon"),
        "deviation": options.get("deviation", "average"),
        "bins": options["bins"],
        "binning": options["binning"],
        "partitioner": options["partitioner"],
        "device": options["device"],
        "n_jobs": options["n_jobs"],
        "user_objects": old["custom"],
    }


def _description(old: Tree) -> Tree:
    rules = old["rules"]["_table"]
    described = set(_cells(rules, "macrostate"))
    information = None
    if (held_out := old["information"]) is not None:
        information = {
            "covariates_predict": held_out["signal"],
            "share_kept": held_out["kept"],
            "varies_within": held_out["sliced"],
        }
    return {
        "macrostates": old["k"],
        "row_account": _row_account(old["account"]),
        "clusters": old["clusters"],
        "table_partitions": old.get("partitions", 0),
        "outcomes": old["outcomes"],
        "outcome_levels": [],
        "profile": old["profile"],
        "standard_deviations": old["spread"],
        "disclosive": None,
        "rules": {
            "table": rules,
            "agreement": old["rules"]["agreement"],
            "undescribed": [state for state in range(1, old["k"] + 1) if state not in described],
        },
        "information": information,
        "notes": _notes(old["notes"]),
        "outcome_digests": [],
        "row_tally": None,
        "cluster_tally": None,
    }


def _model(old: Tree) -> Tree:
    encoder = old["encoder"]
    partition = old["grouping"]["partition"]
    patterns = None
    if encoder["patterns"].size:
        patterns = {"directions": encoder["patterns"], "damping": encoder["damping"]}
    return {
        "constants": _CONSTANTS,
        "encoding": {
            "covariates": [_covariate(covariate) for covariate in encoder["covariates"]],
            "products": [],
            "means": encoder["means"],
            "patterns": patterns,
        },
        "predictor": _predictor(old["grouping"]["predictor"]),
        "partition": {
            "origin": partition["origin"],
            "slopes": partition["slopes"],
            "intercepts": partition["offsets"],
            "macrostates": partition["states"],
        },
    }


def _covariate(old: Tree) -> Tree:
    number = None
    if old["number"] is not None:
        coding = "number"
        number = {
            "centre": old["number"]["centre"],
            "scale": old["number"]["scale"],
            "point_masses": old["number"]["spikes"],
            "quantiles": old["number"]["knots"],
        }
    elif len(old["levels"]) > _MOST_DUMMIES:
        coding = "lookup"
    else:
        coding = "dummies"
    return {
        "name": old["name"],
        "coding": coding,
        "levels": old["levels"],
        "rare_levels": [],
        "missing_dummy": old["has_missing"],
        "number": number,
    }


def _predictor(old: Tree) -> Tree:
    if old["class"] == "EffectPredictor":
        contrasts = zip(old["terms"], old["slopes"], strict=True)
        return {"kind": "effect", "contrasts": [_contrast(*contrast) for contrast in contrasts]}
    network = old["network"]
    layers = zip(network["layers"], network["biases"], strict=True)
    return {
        "kind": "network",
        "layers": [{"weights": weights, "biases": biases} for weights, biases in layers],
        "lookup": network["lookup"],
        "head_weights": old["head_weights"],
        "linear_term": old["tilt"] if old["tilt"].size else None,
    }


def _contrast(terms: np.ndarray, slopes: np.ndarray) -> Tree:
    inputs, functions, locations = np.moveaxis(terms, -1, 0)
    return {
        "inputs": inputs.astype(np.int64),
        "functions": [[_BASIS_FUNCTIONS[at] for at in pair] for pair in functions.astype(int)],
        "locations": locations,
        "coefficients": slopes,
    }


def _findings(old: Tree, study: Tree) -> Tree:
    """Macrostates had one estimand: overlap weights wherever a propensity was estimated."""
    estimated = study["propensity"] == "estimate" and not study["absorb"]
    estimand = "overlap" if estimated else "ATE"
    layout = old["layout"]
    control_means = _cells(old["diagnostics"], "control_mean")
    by_macrostate = {
        "estimand": estimand,
        "effects": _estimates(old["effects"]),
        "shares": np.full(len(control_means), np.nan),
        "control_means": control_means,
    }
    return {
        "outcomes": layout["outcomes"],
        "arms": layout["arms"],
        "macrostates": layout["groups"],
        "estimand": estimand,
        "by_macrostate": [by_macrostate],
        "overall": [
            {"estimand": name, "effects": _estimates(effects)}
            for name, effects in old["averages"].items()
        ],
        "heterogeneity_test": _test(old["heterogeneity"]),
        "interaction_test": _interaction_test(old["effects"], layout["groups"]),
        "diagnostics": old["diagnostics"],
        "balance": old["balance"],
        "overlap": old["overlap"],
        "label_agreement": old["agreement"],
        "vcov_types": None,
        "small_strata": False,
        "learning_rows": old.get("learned_on", 0),
        "from_format_1": True,
    }


def _estimates(old: Tree) -> Tree:
    return {
        "estimate": old["estimate"],
        "vcov": old["covariance"],
        "df": old["df"],
        "variance_correlation": None,
        "withheld": [_reason(text) for text in old["withheld"]],
    }


def _test(old: Tree) -> Tree:
    return {
        "method": old["method"],
        "statistic": old["statistic"],
        "p_value": old["p_value"],
        "df": old["df"],
        "withheld": _reason(old["withheld"]),
        "notes": _notes(old["notes"]),
    }


def _interaction_test(effects: Tree, macrostates: int) -> Tree:
    """The Wald test that release 0.1 computed on demand, and so did not store.

    For the differences b between the macrostates whose intervals are not withheld, F = b' V^- b / q
    is referred to F(q, the fewest df among them), where q is the rank of V.
    """
    usable = np.array([not text for text in effects["withheld"]])
    identity = np.eye(len(usable))
    differences = []
    for block in np.arange(len(usable)).reshape(-1, macrostates):
        compared = block[usable[block]]
        differences += [identity[other] - identity[compared[0]] for other in compared[1:]]
    if not differences:
        return _withheld_test("too_few_groups", None)

    used = np.any(differences, axis=0)
    matrix = np.array(differences)[:, used]
    vcov = matrix @ effects["covariance"][np.ix_(used, used)] @ matrix.T
    std_error = np.sqrt(np.abs(np.diag(vcov)))
    eigenvalues, eigenvectors = np.linalg.eigh(vcov / np.outer(std_error, std_error))
    kept = eigenvalues > _SINGULAR * eigenvalues[-1]
    rank = int(kept.sum())
    df = float(effects["df"][used].min())
    if rank >= df + 1:
        return _withheld_test("too_many_comparisons", rank)

    components = eigenvectors.T @ (matrix @ effects["estimate"][used] / std_error)
    f = float((components[kept] ** 2 / eigenvalues[kept]).sum() / rank)
    return {
        "method": "F",
        "statistic": f,
        "p_value": float(special.fdtrc(rank, df, f)),
        "df": [rank, df],
        "withheld": None,
        "notes": [] if usable.all() else [{"kind": "withheld_effects_left_out", "overall": False}],
    }


def _withheld_test(cause: str, value: int | None) -> Tree:
    return {
        "method": "none",
        "statistic": np.nan,
        "p_value": np.nan,
        "df": [],
        "withheld": {"cause": cause, "value": value, "detail": None},
        "notes": [],
    }


def _rows(old: Tree) -> Tree:
    """Format 1 has held-out labels for five orders of the rows. The first was `heldout_labels`."""
    held_out = out_of_fold = None
    if (orders := old["held_out"]) is not None:
        held_out = orders[0]
        out_of_fold = old["labels"]
        for order in orders[::-1]:  # each row takes the first order that labels it
            out_of_fold = np.where(order >= 0, order, out_of_fold)
    return {
        "index": old["index"],
        "sample": _sample(old["sample"]),
        "labels": old["labels"],
        "out_of_fold_labels": out_of_fold,
        "held_out_labels": held_out,
        "scores": None if old["scores"] is None else _scores(old["scores"], old["sample"]),
    }


def _scores(old: Tree, sample: Tree) -> Tree:
    if old["class"] == "PanelScores":
        return _panel_scores(old, sample)
    on_outcomes = {
        "kind": "aipw",
        "outcomes": old["outcomes"],
        "conditional_means": old["means"],
        "assignment": old["assigned"],
        "propensity": old["chances"],
        "propensity_known": old["known"],
        "small_strata": _has_small_strata(sample),
    }
    if old["taken"] is None:
        return on_outcomes
    on_treatment = on_outcomes | {
        "outcomes": old["taken"][None].astype(float),
        "conditional_means": old["uptake"][None],
    }
    return {"kind": "instrument", "reduced_form": on_outcomes, "first_stage": on_treatment}


def _has_small_strata(sample: Tree) -> bool:
    if sample["strata"] is None:
        return False
    units = sample["clusters"]
    if units is None:
        units = np.arange(len(sample["rows"]))
    return small_strata(_codes(sample["strata"]), units) is not None


def _panel_scores(old: Tree, sample: Tree) -> Tree:
    treatment = _codes(sample["treatment"])
    instrument = sample["instrument"]
    return {
        "kind": "panel",
        "outcomes": old["outcomes"],
        "assignment": treatment if instrument is None else _codes(instrument),
        "treatment": treatment,
        "instrumented": instrument is not None,
        "residuals": [
            {key: residuals[key] for key in ("assignment", "treatment", "outcome")}
            for residuals in old["residuals"]
        ],
    }


# A match


def _match(old: Tree) -> Tree:
    inputs = old["inputs"]
    design = old["design"]
    return {
        "formula": _formula(inputs["formula"]),
        "study": _study(inputs["study"]),
        "sample": _sample(inputs["sample"]),
        "row_account": _row_account(inputs["account"]),
        "design_columns": inputs["reserved"],
        "exact_strata": _column(inputs["strata"]),
        "regressors": _regressors(inputs["regressors"]),
        "score_source": _score_source(inputs["source"]),
        "options": _matching_options(design["plan"]),
        "treated": design["treated"],
        "sampling_weights": design["sampling"],
        "eligible": design["eligible"],
        "score": design["score"],
        "propensity": design["chance"],
        "pairs": design["pairs"],
        "subclass": design["subclass"],
        "notes": _notes(old["cautions"]),
    }


def _regressors(old: Tree) -> Tree:
    return {
        "terms": old["frame"]["terms"],
        "variables": [
            {"variable": variable, "columns": [_column(column) for column in columns]}
            for variable, columns in old["frame"]["values"].items()
        ],
        "rows": old["rows"],
        "centre": old["centre"],
        "scale": old["scale"],
        "squared": [],
    }


def _score_source(text: str) -> Tree | None:
    if not text:
        return None
    if text in _SOURCES:
        return _SOURCES[text] | {"cross_fitted": False}
    return {
        "kind": "classifier",
        "name": text.removesuffix(_CROSS_FITTED),
        "cross_fitted": text.endswith(_CROSS_FITTED),
    }


def _matching_options(old: Tree) -> Tree:
    calipers = []
    if old["caliper"] is not None:  # it was always in SDs of the score
        calipers.append({"covariate": None, "width": old["caliper"], "standardised": True})
    return {
        "method": old["method"],
        "estimand": old["estimand"],
        "scale": old["scale"],
        "ratio": old["ratio"],
        "replace": old["replace"],
        "calipers": calipers,
        "discard": old["discard"],
        "subclasses": old["subclass"],
        "ties": old["ties"],
        "seed": old["seed"],
        "mahalanobis": old["mahalanobis"],
        "engine": old["engine"].removeprefix("MatchIt's ").removesuffix(" method"),
    }
