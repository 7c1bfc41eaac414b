"""Time and peak memory with factors of thousands of levels, each job in a process of its own."""

import resource
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import cflstat as cs

FIT = {"treatment": "t", "progress": False}
JOBS = {
    "absorb": lambda d: cs.cfl("y ~ x + factor(zip)", d, absorb="u", **FIT),
    "slopes": lambda d: cs.cfl("y ~ x * factor(zip)", d, absorb="u", **FIT),
    "learner": lambda d: cs.cfl("y ~ x + factor(town)", d[: len(d) // 2], learner=Ridge(), **FIT),
    "panel": lambda d: cs.cfl("y ~ x", d, absorb=["firm", "day"], **FIT),
    "match": lambda d: cs.match("t ~ x + factor(town)", d[: len(d) // 2]).effect("y"),
    "controls": lambda d: cs.interaction_test("y ~ factor(zip)", d, treatment="t", groups="x > 0"),
}


def draw_table(rows):
    rng, at = np.random.default_rng(0), np.arange(rows)
    data = pd.DataFrame({"x": rng.normal(size=rows), "t": rng.integers(2, size=rows)})
    data["zip"], data["town"] = rng.integers(2_000, size=rows), rng.integers(rows // 42, size=rows)
    data["u"], data["firm"], data["day"] = at // 10, at // 250, at % 250
    return data.assign(y=data["x"] + data["t"] + rng.normal(size=rows))


if __name__ == "__main__" and len(sys.argv) == 1:
    for name in JOBS:
        subprocess.run([sys.executable, __file__, name], check=True)
elif __name__ == "__main__":
    warnings.simplefilter("ignore", cs.CflstatWarning)
    table, start = draw_table(200_000), time.perf_counter()
    JOBS[sys.argv[1]](table)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{sys.argv[1]}: {time.perf_counter() - start:.0f} s, {peak:.1f} GB")
