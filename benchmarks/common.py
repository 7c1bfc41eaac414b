"""What the benchmark scripts share: their options, parallel runs and Markdown tables."""

import argparse
import warnings
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from joblib import Parallel, delayed


def arguments(description: str | None, runs: int, first_seed: int = 0) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--runs", type=int, default=runs)
    parser.add_argument("--first-seed", type=int, default=first_seed)
    parser.add_argument("--only", default="", help="run only the cases that match this pattern")
    parsed = parser.parse_args()
    parsed.seeds = range(parsed.first_seed, parsed.first_seed + parsed.runs)
    return parsed


def repeat(run: Callable[..., dict], seeds: Iterable[int], *case: object) -> pd.DataFrame:
    """A row for each seed, on every core."""
    return pd.DataFrame(Parallel(-1)(delayed(_quietly)(run, *case, seed) for seed in seeds))


def _quietly(run: Callable[..., dict], *inputs: object) -> dict:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        return run(*inputs)


def covered(table, truth, low="conf_low", high="conf_high"):
    """For each interval that is not withheld, whether it holds the truth."""
    return ((table[low] <= truth) & (truth <= table[high]))[table["withheld"] == ""]


def rejects(test):
    return np.nan if test.withheld else float(test.p_value < 0.05)


def header(*names: str) -> None:
    row(*names)
    print("|" + "---|" * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def percent(share: float) -> str:
    return "" if pd.isna(share) else f"{100 * share:.1f}"
