"""The printed output and tables of a fixed set of analyses, to compare two versions of the code.

    python benchmarks/unchanged.py before.json              # on one commit
    python benchmarks/unchanged.py after.json before.json   # on another: lists what differs

It uses only the names of docs/reference.md. Names after the two files choose among the analyses.
"""

import json
import re
import sys
import tempfile
import warnings
from difflib import unified_diff
from pathlib import Path

import numpy as np
import pandas as pd

import cflstat as cs

TOLERANCE = 1e-7
FORMULA = "y ~ x0 + x1 + region + gappy"


def draw_table(rows=1_500, seed=1):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x0", "x1", "x2"])
    data["region"] = rng.choice(list("abcd"), rows)
    data["gappy"] = np.where(rng.random(rows) < 0.05, np.nan, rng.normal(size=rows))
    data["w"], data["school"] = rng.uniform(0.5, 2, rows), rng.integers(60, size=rows)
    data["pair"], data["d"] = np.arange(rows) // 2, rng.integers(2, size=rows)
    data["paired"] = np.arange(rows) % 2 ^ np.repeat(rng.integers(2, size=rows // 2), 2)
    data["e"] = 1 / (1 + np.exp(-data["x0"]))
    data["chosen"] = 1 * (rng.random(rows) < data["e"])
    data["skewed"] = 1 * (rng.random(rows) < 1 / (1 + np.exp(1.5 - 2.2 * data["x0"])))
    data["arm"] = rng.choice(["control", "letter", "visit"], rows)
    data["taken"] = np.where(rng.random(rows) < 0.6, data["d"], rng.integers(2, size=rows))
    data["unit"], data["year"] = np.arange(rows) // 6, np.arange(rows) % 6
    data["post"] = 1 * (data["year"] >= np.repeat(rng.choice([2, 4, 9], rows // 6), 6))
    doses = data[["d", "paired", "chosen", "taken", "post"]].sum(axis=1) + (data["arm"] == "visit")
    data["y"] = 5 + data["x0"] + doses * (data["x1"] > 0) / 2 + rng.normal(size=rows)
    data["rare"], data["y2"] = 1 * (rng.random(rows) < 0.015), data["x2"] + rng.normal(size=rows)
    data.loc[::40, "y"] = np.nan
    return data


def ask_all(subject, questions, **names):
    """Each answer, or its refusal."""
    for question in questions:
        try:
            yield question, eval(question, {"it": subject, "cs": cs, "page": page, **names})
        except cs.CflstatError as error:
            yield question, f"refused: {error}"


def page(subject, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        subject.report(path := Path(folder, "report.html"), *arguments)
        return re.sub(r"base64,[^\"]*", "", path.read_text())


def reloaded(fit, **options):
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "fit.cfl"), **options)
        return cs.load_fit(path)


EFFECTS = """it; it.effects(); it.ate(); it.ate('ATT'); it.effects(estimand='ATE'); it.labels
it.effects(estimand='overlap', adjust='max-t'); it.effects(by='region'); it.effects('y2')
it.effects(scale='ratio'); it.ate(method='macrostates'); it.scores; it.membership
it.heterogeneity(); it.heterogeneity('distribution'); it.interaction_test(); it.contrasts()
it.bootstrap(99); it.bootstrap(99, of='profile'); it.bootstrap(50, method='rows'); it.detectable()
it.quantile_effects(); it.projection(['x1', 'region']); it.policy_value([2, 3], 0.1); it.overlap()
it.sensitivity(); it.diagnostics(); it.balance(); it.validate(fresh); it.predict(fresh); page(it)
reloaded(it); reloaded(it).predict(fresh); reloaded(it, include_data=True).effects(by='region')"""
STRUCTURE = """it; it.rules(2); it.profile(); it.heldout_labels; it.stability(2); it.sweep([2, 3])
it.outcome_macrostates(2); it.deviations(); it.regularity(2); it.within_test(); it.importance()
it.importance(True); it.plan_experiment(); it.causal_macrostates(fresh, 0.3); it.bootstrap(99)
it.switch_table(); page(it); cs.table(it, 'latex')"""
MATCHED = """it; it.effect('y'); it.effect(['y', 'y2'], adjust=True); it.effect('y', draws=99)
it.effect('y', by='region'); it.balance(); it.account(); it.rosenbaum('y'); it.weights
page(it, 'y'); cs.cfl('y ~ x0 + x1', it)"""


def fitted(questions, formula=FORMULA, **options):
    def run(data):
        fit, fresh = cs.cfl(formula, data, **options), draw_table(600, 2)
        fresh[["school", "unit"]] += 1_000
        return ask_all(fit, re.split("; |\n", questions), fresh=fresh, reloaded=reloaded)

    return run


def partitioned(**options):
    def run(_):
        import dask.dataframe as dd

        table = dd.from_pandas(draw_table(252_000).assign(school=lambda d: d.index // 300), 3)
        fit = cs.cfl(FORMULA, table, **options)
        asked = ["it", "it.effects()", "it.ate('ATT')", "it.effects(estimand='ATE')", "page(it)"]
        return ask_all(fit, [*asked, "it.diagnostics()"])

    return run


def matched(**options):
    return lambda data: ask_all(
        cs.match("chosen ~ x0 + x1 + region", data, **options), re.split("; |\n", MATCHED)
    )


def others(data):
    test = "cs.interaction_test('y ~ x0 + x2', it, groups='region', "
    nodes = "it[['d', 'taken', 'chosen', 'paired']]"
    return ask_all(
        data,
        [
            *(f"{test}treatment='d', vcov={kind!r})" for kind in (None, "classical", "HC1")),
            *(
                f"{test}treatment='arm', cluster='school', weights='w', vcov={kind!r})"
                for kind in (None, "CR1", "jackknife")
            ),
            f"{test}treatment='taken', instrument='d')",
            f"{test}treatment='post', absorb=['unit', 'year'])",
            "cs.discover(it[['x0', 'x1', 'y', 'y2', 'x2']], bootstrap=5)",
            f"cs.discover({nodes})",
            f"cs.graph_test('U -> d; U -> chosen; paired -> taken', {nodes})",
            "cs.regularity([[0.2, 0.8], [0.3, 0.7], [0.9, 0.1]], [1, 1, 2], [1, 2])",
        ],
    )


TRIAL = {"treatment": "d", "propensity": "design"}
ANALYSES = {
    "experiment": fitted(EFFECTS, **TRIAL),
    "effect": fitted(EFFECTS, **TRIAL, target="effect", cluster="school", weights="w"),
    "observational": fitted(EFFECTS, treatment="chosen"),
    "overlap": fitted(EFFECTS, treatment="skewed"),
    "known": fitted(EFFECTS, treatment="chosen", propensity="e"),
    "pairs": fitted(EFFECTS, treatment="paired", propensity="design", strata="pair", weights="w"),
    "arms": fitted(EFFECTS, treatment="arm", propensity="design", strata="region"),
    "rare": fitted(EFFECTS, "rare ~ x0 + x1", **TRIAL, k=5),
    "instrument": fitted(EFFECTS, treatment="taken", instrument="d", propensity="design"),
    "panel": fitted(EFFECTS, "y ~ x0 + x1", treatment="post", absorb=["unit", "year"]),
    "structure": fitted(STRUCTURE, k=3),
    "structure_trial": fitted(STRUCTURE, **TRIAL),
    "chosen_k": fitted("it"),
    "dask": partitioned(treatment="skewed"),
    "dask_instrument": partitioned(treatment="taken", instrument="d", cluster="school"),
    "nearest": matched(caliper=0.2, exact="region"),
    "replace": matched(replace=True, ratio=2, cluster="school", weights="w"),
    "mahalanobis": matched(distance="mahalanobis", cluster="school"),
    "subclass": matched(method="subclass", estimand="ATE"),
    "ipw": matched(method="ipw", discard="both"),
    "others": others,
}


def recorded(answer):
    table = answer.tidy() if hasattr(answer, "tidy") else answer
    if not isinstance(table, pd.DataFrame | pd.Series):
        return {"text": str(answer), "numbers": []}
    numbers = pd.DataFrame(table).select_dtypes("number").astype(float).to_numpy().ravel()
    return {"text": str(answer), "numbers": numbers.tolist()}


def differences(before, after):
    old, new = (np.array(one["numbers"]) for one in (before, after))
    if old.shape != new.shape or not np.allclose(old, new, TOLERANCE, 1e-10, equal_nan=True):
        yield "  NUMBERS DIFFER"
    lines = unified_diff(before["text"].splitlines(), after["text"].splitlines(), n=0)
    yield from [f"  {line[:200]}" for line in lines if line[:2] not in ("--", "++", "@@")][:6]


def main(output, earlier=None, *names):
    warnings.simplefilter("ignore", cs.CflstatWarning)
    data, found = draw_table(), {}
    for name in names or ANALYSES:
        found |= {f"{name}: {asked}": recorded(one) for asked, one in ANALYSES[name](data)}
    Path(output).write_text(json.dumps(found))
    if earlier is not None:
        before = json.loads(Path(earlier).read_text())
        changed = {key: list(differences(before[key], found[key])) for key in found}
        for key, lines in changed.items():
            print(*[key] * bool(lines), *lines, sep="\n", end="\n" if lines else "")
        print(f"{sum(map(bool, changed.values()))} of {len(found)} answers differ.")


if __name__ == "__main__":
    main(*sys.argv[1:])
