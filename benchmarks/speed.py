"""Warm times, peak memory and accuracy beside cfl, grf, EconML and a do-it-yourself baseline.

CFL_PYTHON, PEER_PYTHON and RSCRIPT name the peers' interpreters. `make bench` sets them.
"""

import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import arguments, header, row
from measure import contender
from sklearn.metrics import adjusted_rand_score
from studies import Design, simulate
from worlds import quadrants

import cflstat as cs

HERE = Path(__file__).resolve().parent
COMMANDS = {
    "groups": [sys.executable, HERE / "contenders.py", "our_groups"],
    "effects": [sys.executable, HERE / "contenders.py", "our_effects"],
    "trees, KMeans": [sys.executable, HERE / "contenders.py", "trees"],
    "cfl": [os.environ.get("CFL_PYTHON"), HERE / "contenders.py", "cfl"],
    "EconML": [os.environ.get("PEER_PYTHON"), HERE / "contenders.py", "econml"],
    "grf": [os.environ.get("RSCRIPT"), HERE / "peers" / "time_grf.R"],
}


def groups(rows, rng):
    x, y, truth = quadrants(rows, rng)
    return x.assign(y=y), lambda found: f"ARI {adjusted_rand_score(truth, found['labels']):.2f}"


def trial(rows, rng, confounding=""):
    study = simulate(Design(rows, effect="step", size=0.5, confounding=confounding), rng)
    return study.data, lambda found: f"off by {abs(found['ate'] - study.effects.mean()):.3f}"


def confounded(rows, rng):
    return trial(rows, rng, "smooth")


def nsw(*_):
    data = cs.datasets.load("nsw").eval("y = re78 - re75").rename(columns={"treat": "d"})
    return data[["y", "d", "age", "educ", "re75"]].sample(frac=1, random_state=0), lambda _: ""


# The table, its rows, the chance of treatment, our job and the peers
CASES = {
    "4 macrostates, 10,000 x 12": (
        groups,
        10_000,
        "NA",
        "groups",
        ["cfl", "trees, KMeans"],
    ),
    "4 macrostates, 100,000 x 12": (
        groups,
        100_000,
        "NA",
        "groups",
        ["cfl", "trees, KMeans"],
    ),
    "Experiment, 10,000 x 10": (trial, 10_000, 0.5, "effects", ["grf", "EconML"]),
    "Experiment, 100,000 x 10": (trial, 100_000, 0.5, "effects", ["EconML"]),
    "Estimated propensity, 10,000 x 10": (confounded, 10_000, "NA", "effects", ["grf", "EconML"]),
    "Estimated propensity, 100,000 x 10": (confounded, 100_000, "NA", "effects", ["EconML"]),
    "NSW, 445 x 3": (nsw, 445, 185 / 445, "effects", ["grf"]),
}

if __name__ == "__main__":
    options = arguments(__doc__, runs=3)
    header("Job", "Tool", "Seconds", "Times cflstat's", "Peak GB", "Accuracy")
    for name, (make, rows, chance, job, peers) in CASES.items():
        if not re.search(options.only, name):
            continue
        table, accuracy = make(rows, np.random.default_rng([options.first_seed, 11]))
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)  # cfl writes where it runs
            table.to_csv("table.csv", index=False)
            ours = contender(*COMMANDS[job], "table.csv", chance, options.runs)
            repeats = options.runs if rows < 1_000 else 1
            found = {
                peer: contender(*COMMANDS[peer], "table.csv", chance, repeats)
                for peer in peers
                if COMMANDS[peer][0]
            }
            os.chdir(HERE)
        for tool, one in {"cflstat": ours, **found}.items():
            figures = (one["seconds"], one["seconds"] / ours["seconds"], one["gigabytes"])
            cells = map(format, figures, (".2f", ".1f", ".1f"), strict=True)
            row(name * (one is ours), tool, *cells, accuracy(one))
