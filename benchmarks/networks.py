"""Random causal networks, and rows drawn from them."""

import numpy as np
import pandas as pd


def random_dag(nodes, rng):
    """Each forward pair is an edge with chance 0.3 at ten nodes; degrees stay so as it grows."""
    return np.triu(rng.random((nodes, nodes)) < min(0.3, 2.7 / (nodes - 1)), 1)


def network(kind, nodes, rows, seed):
    """The table, with shuffled columns, and its true adjacency matrix."""
    rng = np.random.default_rng([seed, nodes, rows, kind == "binary"])
    dag, x = random_dag(nodes, rng), np.zeros((rows, nodes))
    for child in range(nodes):
        parents = x[:, dag[:, child]]
        count = parents.shape[1]
        if kind == "binary":
            cell = (parents @ 2 ** np.arange(count)).astype(int)
            x[:, child] = rng.random(rows) < rng.uniform(0.2, 0.8, 2**count)[cell]
        else:
            slopes = rng.uniform(0.5, 2, count) * rng.choice([-1, 1], count)
            x[:, child] = parents @ slopes + rng.uniform(0.5, 2) * rng.normal(size=rows)
    if kind != "binary":
        x = (x - x.mean(axis=0)) / x.std(axis=0)
    order = rng.permutation(nodes)
    return pd.DataFrame(x[:, order]).add_prefix("v"), dag[np.ix_(order, order)]
