"""Matching beside MatchIt on 1,000,000 rows by 10 covariates, and peak memory on 10,000,000.

Set RSCRIPT to an Rscript that has MatchIt.
"""

import multiprocessing
import os
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, header, row
from measure import peak_gigabytes, timed
from scipy.special import expit

import cflstat as cs

FORMULA = "d ~ " + " + ".join(f"x{at}" for at in range(10))
CASES = ("a fifth treated", "heavy ties", "100 exact strata", "controls run out")
MATCHIT_TIMEOUT = 150  # seconds


def table(case, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(10, rows))
    if case == "heavy ties":
        np.greater(x, 0.5, out=x, casting="unsafe")
    intercept = 0.5 if case == "controls run out" else -1.5
    log_odds = np.linspace(0.4, -0.3, 10) @ x + intercept
    data = pd.DataFrame(x.T, copy=False).add_prefix("x")
    data.insert(0, "g", rng.integers(100, size=rows))
    data.insert(0, "d", (rng.random(rows) < expit(log_odds)).astype(int))
    return data


def match(case, data):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.CflstatWarning)
        return cs.match(FORMULA, data, exact="g" if "exact" in case else None)


def matchit_seconds(case, data):
    """For the match alone, and with its summary. Both are None if MatchIt is absent or too slow."""
    if "RSCRIPT" not in os.environ:
        return None, None
    script = Path(__file__).resolve().parent / "peers" / "run_matchit.R"
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy(float).T.tofile(file.name)
        command = [os.environ["RSCRIPT"], script, file.name, "exact" if "exact" in case else "-"]
        try:
            output = subprocess.check_output(command, timeout=MATCHIT_TIMEOUT)
        except subprocess.TimeoutExpired:
            return None, None
    return tuple(map(float, output.split()))


def compared(ours, theirs):
    """The cells for our seconds, MatchIt's, and their ratio."""
    if theirs is None:
        return f"{ours:.2f}", "", ""
    return f"{ours:.2f}", f"{theirs:.1f}", f"{theirs / ours:.1f}"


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
        alone, matched = timed(partial(match, case, data), repeats)
        with_balance = alone + timed(matched.balance, repeats)[0]
        matchit_alone, matchit_with_balance = matchit_seconds(case, data)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            gigabytes = pool.apply(peak_of, [case])
        row(
            case,
            *compared(alone, matchit_alone),
            *compared(with_balance, matchit_with_balance),
            f"{gigabytes:.1f}",
        )
