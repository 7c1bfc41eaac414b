"""Accuracy and time of graph discovery beside PC, GES and DAGMA: CI-MCC / SHD / seconds.

Set PEER_PYTHON to a Python with causal-learn and dagma, and CFLSTAT_DATA to add Sachs's data.
"""

import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import arguments, header, row
from networks import network

import cflstat as cs

PEERS = ("PC", "GES", "GES, BDeu", "DAGMA")
# Nodes, rows, and the step between the seeds used: large networks are slow, so get fewer runs.
SIZES = [(10, 100, 1), (10, 1_000, 1), (20, 1_000, 8), (50, 1_000, 20)]


def run_cflstat(table):
    """The adjacency matrix, and the seconds taken."""
    start = time.perf_counter()
    graph = cs.discover(table)
    return graph.adjacency().to_numpy(), time.perf_counter() - start


def run_peers(tables):
    """For each peer, an adjacency matrix and seconds for each table that it was run on."""
    if "PEER_PYTHON" not in os.environ:
        return {}
    script = Path(__file__).resolve().parent / "peers" / "run_discovery.py"
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *(table.to_numpy() for table in tables))
        command = [os.environ["PEER_PYTHON"], script, file.name]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def mean_scores(runs, truths):
    if not runs:
        return ""
    scores = [
        [*cs.graphs.compare(np.array(dag), truth).values(), seconds]
        for (dag, seconds), truth in zip(runs, truths, strict=False)
    ]
    return "{:.2f} / {:.1f} / {:.2f}".format(*np.mean(scores, axis=0))


def sachs():
    folder = Path(os.environ["CFLSTAT_DATA"])
    table = np.log(cs.read(folder / "sachs.csv"))
    edges = cs.read(folder / "sachs_edges.csv")
    truth = pd.crosstab(edges.iloc[:, 0], edges.iloc[:, 1])
    return table, truth.reindex(index=table.columns, columns=table.columns, fill_value=0).to_numpy()


if __name__ == "__main__":
    options = arguments(__doc__, runs=40)
    cases = {
        f"{kind}, {nodes} nodes, {rows:,} rows": [
            network(kind, nodes, rows, seed) for seed in options.seeds[::step]
        ]
        for nodes, rows, step in SIZES
        for kind in ("binary", "Gaussian")
    }
    if "CFLSTAT_DATA" in os.environ:
        cases["Sachs, logarithms"] = [sachs()]
    run_cflstat(network("Gaussian", 3, 50, 0)[0])  # compiles
    header("Networks", "Runs", "cflstat", *PEERS)
    for name, case in cases.items():
        if re.search(options.only, name):
            tables, truths = zip(*case, strict=True)
            peer_runs = run_peers(tables)
            methods = [list(map(run_cflstat, tables)), *map(peer_runs.get, PEERS)]
            row(name, len(case), *(mean_scores(runs, truths) for runs in methods))
