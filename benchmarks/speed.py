"""Warm fitting times beside the cfl package, import time, and the multiplier bootstrap.

Set CFL_PYTHON to the Python of an environment with cfl==1.3.3 and tensorflow-cpu==2.15.0.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import arguments, header, row
from sklearn.metrics import adjusted_rand_score
from studies import FORMULA, Design, simulate
from worlds import quadrants

import cflstat as cs


def timed(job, repeats):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def run_peer(x, y, repeats):
    script = Path(__file__).resolve().parent / "peers" / "run_cfl.py"
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder) / "data.npz", x=x, y=y)
        command = [os.environ["CFL_PYTHON"], script, "data.npz", "4", str(repeats)]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def against_cfl(rows, repeats):
    x, y, truth = quadrants(rows, np.random.default_rng(0))
    data = x.assign(y=y)
    cs.cfl("y ~ .", data[:300], k=4)  # warm up
    seconds, fit = timed(lambda: cs.cfl("y ~ .", data, k=4, progress=False), repeats)
    cells = [f"{rows:,} x 12", f"{seconds:.2f}", f"{adjusted_rand_score(truth, fit.labels):.2f}"]
    if "CFL_PYTHON" in os.environ:
        peer = run_peer(x.to_numpy(), y, repeats)
        accuracy = adjusted_rand_score(truth, peer["labels"])
        cells += [f"{peer['seconds']:.2f}", f"{accuracy:.2f}", f"{peer['seconds'] / seconds:.1f}"]
    row(*cells)


def import_seconds():
    code = "import time; t = time.perf_counter(); import cflstat; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


if __name__ == "__main__":
    repeats = arguments(__doc__, runs=5).runs
    header("Four macrostates", "cflstat s", "ARI", "cfl s", "ARI", "Times as fast")
    against_cfl(10_000, repeats)
    against_cfl(100_000, 1)

    print()
    header("Job", "Seconds")
    row("`import cflstat`", f"{import_seconds():.3f}")
    nsw = cs.datasets.load("nsw")
    formula = "I(re78 - re75) ~ age + educ + re75"
    row(
        "NSW, 445 rows", f"{timed(lambda: cs.cfl(formula, nsw, treatment='treat'), repeats)[0]:.2f}"
    )
    for rows in (10_000, 100_000):
        study = simulate(Design(rows), np.random.default_rng(0))
        options = {**study.options, "progress": False}
        seconds, fit = timed(lambda s=study, o=options: cs.cfl(FORMULA, s.data, **o), 3)
        row(f"Fit, effects and tests, {rows:,} x 10", f"{seconds:.2f}")
    row(
        "9,999 multiplier draws on 100,000 rows", f"{timed(lambda: fit.bootstrap(9_999), 3)[0]:.3f}"
    )
