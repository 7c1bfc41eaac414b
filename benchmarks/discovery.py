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


def ours(table, method):
    start = time.perf_counter()
    graph = cs.discover(table, method=method)
    return graph.adjacency().to_numpy(), time.perf_counter() - start


def peers(tables):
    if "PEER_PYTHON" not in os.environ:
        return {}
    script = Path(__file__).resolve().parent / "peers" / "run_discovery.py"
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, *(table.to_numpy() for table in tables))
        command = [os.environ["PEER_PYTHON"], script, file.name]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def cell(found, truths):
    if not found:
        return ""
    scores = [
        [*cs.graphs.compare(np.array(dag), truth).values(), seconds]
        for (dag, seconds), truth in zip(found, truths, strict=False)
    ]
    return "{:.2f} / {:.1f} / {:.2f}".format(*np.mean(scores, axis=0))


def sachs():
    folder = Path(os.environ["CFLSTAT_DATA"])
    table, edges = np.log(cs.read(folder / "sachs.csv")), cs.read(folder / "sachs_edges.csv")
    truth = pd.crosstab(edges.iloc[:, 0], edges.iloc[:, 1])
    return table, truth.reindex(index=table.columns, columns=table.columns, fill_value=0).to_numpy()


if __name__ == "__main__":
    options = arguments(__doc__, runs=40)
    sizes = [(10, 100, 1), (10, 1_000, 1), (20, 1_000, 8), (50, 1_000, 20)]
    cases = {
        f"{kind}, {nodes} nodes, {rows:,} rows": [
            network(kind, nodes, rows, seed) for seed in options.seeds[::step]
        ]
        for nodes, rows, step in sizes
        for kind in ("binary", "Gaussian")
    }
    cases |= {"Sachs, logarithms": [sachs()]} if "CFLSTAT_DATA" in os.environ else {}
    ours(network("Gaussian", 3, 50, 0)[0], "hybrid")  # compiles
    header("Networks", "Runs", "cflstat", *PEERS)
    for name, case in cases.items():
        if re.search(options.only, name):
            tables, truths = zip(*case, strict=True)
            theirs, own = peers(tables), [ours(table, "hybrid") for table in tables]
            row(name, len(case), *(cell(one, truths) for one in (own, *map(theirs.get, PEERS))))
