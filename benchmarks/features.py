"""Seconds for each feature on a small and a large table, and for the command line on real files."""

import os
import re
import sys
import tempfile
import tracemalloc
from pathlib import Path

import pandas as pd
from common import arguments, header, row
from measure import in_process, timed
from scale import table

import cflstat as cs

TRIANGLE = "U -> x0; U -> x1; V -> x1; V -> x2; W -> x2; W -> x0"
COVARIATES = "x0 + x1 + x2 + x3 + x4"


def jobs(data, folder):
    """Each is timed once, in this order, so a cached step counts for the first that needs it."""
    fit = cs.cfl("y ~ .", data, treatment="d", propensity="design", progress=False)
    plain = cs.cfl("y ~ . - d", data, k=4, progress=False)
    match = cs.match(f"d ~ {COVARIATES}", data, replace=True)
    return {
        "predict": lambda: fit.predict(data),
        "effects on another outcome": lambda: fit.effects("y > 0"),
        "bootstrap": fit.bootstrap,
        "bootstrap of rows": lambda: fit.bootstrap(method="rows"),
        "heterogeneity of the distribution": lambda: fit.heterogeneity("distribution"),
        "quantile_effects": fit.quantile_effects,
        "projection": lambda: fit.projection(["x0", "x1"]),
        "policy_value, sensitivity": lambda: (fit.policy_value(3), fit.sensitivity()),
        "interaction_test": lambda: cs.interaction_test(
            f"y ~ {COVARIATES}", data, treatment="d", groups=data["x1"] > 0
        ),
        "report": lambda: fit.report(folder / "report.html"),
        "save and load": lambda: (fit.save(folder / "fit"), cs.load_fit(folder / "fit")),
        "match, balance, effect": lambda: (
            cs.match(f"d ~ {COVARIATES}", data, replace=True).balance(),
            match.effect("y"),
        ),
        "stability, 2 refits": lambda: plain.stability(2, progress=False),
        "sweep": lambda: plain.sweep(progress=False),
        "outcome_macrostates": plain.outcome_macrostates,
        "deviations": plain.deviations,
        "regularity": plain.regularity,
        "within_test": plain.within_test,
        "importance": plain.importance,
        "plan_experiment": plain.plan_experiment,
        "discover": lambda: cs.discover(data),
        "graph_test": lambda: cs.graph_test(TRIANGLE, data, hidden=["U", "V", "W"]),
    }


def library(only):
    found = {}
    for rows in (400, 1_000, 1_000_000):  # the first warms up
        with tempfile.TemporaryDirectory() as folder:
            own = jobs(table(rows=rows, columns=10), Path(folder))
            found[rows] = {n: timed(job)[0] for n, job in own.items() if re.search(only, n)}
    header("Seconds beyond the fit", "1,000 x 10", "1,000,000 x 10")
    for name, times in pd.DataFrame(found).iterrows():
        row(name, *(f"{one:.2f}" for one in times.iloc[1:]))

    plain = cs.cfl("y ~ . - d", table(rows=1_000_000, columns=10), k=4, progress=False)
    tracemalloc.start()
    for question in (
        "outcome_macrostates",
        "deviations",
        "regularity",
        "within_test",
        "importance",
    ):
        getattr(plain, question)()
    print(f"\nThe coarsening tools allocate {tracemalloc.get_traced_memory()[1] / 1e9:.2f} GB.\n")


def command_line():
    folder = Path(os.environ.get("CFLSTAT_DATA", "absent"))
    files = {
        "nsw.dta": ["I(re78 - re75) ~ age + education + re75", "treat"],
        "social.rda": ["primary2006 ~ sex + yearofbirth + primary2004 + hhsize", "messages"],
        "star.rds": ["I(readk + mathk) ~ gender + ethnicity + lunchk", "stark"],
    }
    header("Command, start-up included", "Seconds", "Peak GB")
    commands = {"--help": ["--help"]}
    with tempfile.NamedTemporaryFile(suffix=".html") as page:
        for name, (formula, treatment) in files.items() if folder.is_dir() else ():
            options = ["--formula", formula, "--treatment", treatment, "--propensity", "design"]
            commands[f"analyze {name} --report"] = [
                "analyze",
                folder / name,
                *options,
                "--report",
                page.name,
            ]
        for name, command in commands.items():
            _, seconds, gigabytes = in_process(sys.executable, "-m", "cflstat", *command)
            row(f"`{name}`", f"{seconds:.2f}", f"{gigabytes:.1f}")


if __name__ == "__main__":
    only = arguments(__doc__, runs=1).only
    command_line()  # first, while this process is small: a child's peak starts from its parent's
    print()
    library(only)
