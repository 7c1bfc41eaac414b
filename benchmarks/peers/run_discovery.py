"""Run PC, GES and DAGMA on each table of an .npz; print their DAGs and seconds as JSON."""

import contextlib
import io
import json
import sys
import time

import networkx as nx
import numpy as np
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges
from dagma.linear import DagmaLinear


def extension(marks):
    """A DAG from causal-learn's partly directed graph: a consistent one, where there is one."""
    may = (marks == -1) | ((marks == 1) & (marks.T == 1))
    dag, left = np.zeros_like(may), list(range(len(may)))
    while left:

        def faults(node):
            near = [other for other in left if may[node, other] or may[other, node]]
            loose = [other for other in near if may[node, other] and may[other, node]]
            apart = sum(a != b and not (may[a, b] or may[b, a]) for a in loose for b in near)
            return sum(not may[other, node] for other in near), apart

        left.remove(sink := min(left, key=faults))
        dag[left, sink] = (may | may.T)[left, sink]
    return dag


def dagma(x, binary):
    model = DagmaLinear("l2")
    settings = {"lambda1": 0.03, "w_threshold": 0.1 if binary else 0.3, "lr": 0.001}
    weights = model.fit((x - x.mean(0)) / x.std(0), warm_iter=5_000, max_iter=8_000, **settings)
    while not nx.is_directed_acyclic_graph(nx.DiGraph(weights != 0)):
        weights[np.abs(weights) == np.abs(weights[weights != 0]).min()] = 0
    return weights != 0


def methods(binary):
    found = {
        "PC": lambda x: extension(pc(x, 0.05, "chisq" if binary else "fisherz").G.graph),
        "GES": lambda x: extension(ges(x)["G"].graph),
        "DAGMA": lambda x: dagma(x, binary),
    }
    if binary:
        found["GES, BDeu"] = lambda x: extension(ges(x, "local_score_BDeu")["G"].graph)
    return found


if __name__ == "__main__":
    results = {}
    for x in np.load(sys.argv[1]).values():
        for name, method in methods(len(np.unique(x)) == 2).items():
            if x.shape[1] <= 20 or "GES" not in name:  # GES takes many minutes at 50 nodes
                start = time.perf_counter()
                with contextlib.redirect_stdout(io.StringIO()):
                    dag = method(x.copy())
                results.setdefault(name, []).append([dag.tolist(), time.perf_counter() - start])
    print(json.dumps(results))
