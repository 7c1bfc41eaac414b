"""Matching beside MatchIt on 1,000,000 rows by 10 covariates, and peak memory on 10,000,000.

Set RSCRIPT to an Rscript that has MatchIt.
"""

import multiprocessing
import os
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, header, row
from measure import peak_gigabytes, timed
from scipy.special import expit

import cflstat as cs

FORMULA = "d ~ " + " + ".join(f"x{at}" for at in range(10))
CASES = ("a fifth treated", "heavy ties", "100 exact strata", "controls run out")
PEER_LIMIT = 150


def table(case, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10, rows))
    if case == "heavy ties":
        np.greater(x, 0.5, out=x, casting="unsafe")
    odds = np.linspace(0.4, -0.3, 10) @ x + (0.5 if case == "controls run out" else -1.5)
    data = pd.DataFrame(x.T, copy=False).add_prefix("x")
    data.insert(0, "g", rng.integers(100, size=rows))
    data.insert(0, "d", (rng.random(rows) < expit(odds)).astype(int))
    return data


def match(case, data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.CflstatWarning)
        return cs.match(FORMULA, data, exact="g" if "exact" in case else None)


def peer_seconds(case, data):
    script = Path(__file__).resolve().parent / "peers" / "run_matchit.R"
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy(float).T.tofile(file.name)
        command = [os.environ["RSCRIPT"], script, file.name, "exact" if "exact" in case else "-"]
        try:
            return list(map(float, subprocess.check_output(command, timeout=PEER_LIMIT).split()))
        except subprocess.TimeoutExpired:
            return None


def peak_of(case):
    """Of a fresh process, the table and the balance table included."""
    match(case, table(case, 10_000_000)).balance()
    return peak_gigabytes()


if __name__ == "__main__":
    repeats = arguments(__doc__, runs=3).runs
    header(
        "Case",
        "match s",
        "MatchIt s",
        "Times as fast",
        "with balance s",
        "MatchIt s",
        "Times as fast",
        "GB at 10,000,000",
    )
    for case in CASES:
        data = table(case, 1_000_000)
        match(case, data[:5_000])  # warm up
        alone, found = timed(lambda c=case, d=data: match(c, d), repeats)
        ours = [alone, alone + timed(found.balance, repeats)[0]]
        theirs = peer_seconds(case, data) if "RSCRIPT" in os.environ else None
        cells = [
            [
                f"{own:.2f}",
                *([f"{theirs[at]:.1f}", f"{theirs[at] / own:.1f}"] if theirs else ["", ""]),
            ]
            for at, own in enumerate(ours)
        ]
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            row(case, *cells[0], *cells[1], f"{pool.apply(peak_of, [case]):.1f}")
