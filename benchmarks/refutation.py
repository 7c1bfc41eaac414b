"""How often graph_test rejects at the 5% level: true graphs, tight ones too, and false ones."""

import re

import numpy as np
import pandas as pd
from common import arguments, header, percent, repeat, row

import cflstat as cs

TRIANGLE = "A -> V1; A -> V2; B -> V1; B -> V3; C -> V2; C -> V3"
SHARED = "U -> V1; U -> V2; U -> V3; U1 -> V1; U2 -> V2; U3 -> V3; U1 -> Y; U2 -> Y; U3 -> Y"
COLLIDER = (
    "U1 -> V1; U1 -> Y; L1 -> V1; L1 -> Z; U2 -> V2; U2 -> Y; L2 -> V2; L2 -> Z; M -> Z; M -> Y"
)


def bits(rng, rows, count, probability=0.5):
    return (rng.random((count, rows)) < probability).astype(int)


def copies(probability):
    """Each corner of the triangle copies both of its parents, which makes every bound tight."""

    def world(rng, rows):
        a, b, c = bits(rng, rows, 3, probability)
        return TRIANGLE, {"V1": 2 * a + b, "V2": 2 * a + c, "V3": 2 * b + c}

    return world


def one_cause(noise):
    """All three corners are noisy copies of one cause, which the triangle does not allow."""

    def world(rng, rows):
        (cause,) = bits(rng, rows, 1)
        flips = bits(rng, rows, 3, noise)
        return TRIANGLE, {f"V{at + 1}": cause ^ flip for at, flip in enumerate(flips)}

    return world


def shared(rng, rows):
    """The target is three independent bits, and each group copies one."""
    u = bits(rng, rows, 3)
    return SHARED, {"V1": u[0], "V2": u[1], "V3": u[2], "Y": [4, 2, 1] @ u}


def collider(rng, rows):
    """Each group has one bit of unique information about the target."""
    u1, u2, z = bits(rng, rows, 3)
    return COLLIDER, {"V1": u1, "V2": u2, "Y": 2 * u1 + u2, "Z": z}


def random_graph(rng, rows):
    """Seven nodes of two or three uneven levels, two of them hidden."""
    dag = np.triu(rng.random((7, 7)) < 0.35, 1)
    levels = rng.integers(2, 4, 7)
    x = []
    for child in range(7):
        cell = sum((x[p] * 3**at for at, p in enumerate(np.flatnonzero(dag[:, child]))), 0)
        probabilities = 0.04 + rng.dirichlet([0.4] * levels[child], 3**6)
        cumulative = (probabilities.cumsum(axis=1) / probabilities.sum(axis=1, keepdims=True))[cell]
        x.append((rng.random((rows, 1)) > cumulative).sum(axis=1))
    text = "; ".join(
        [*map("N{}".format, range(7)), *(f"N{a} -> N{b}" for a, b in np.argwhere(dag))]
    )
    return text, {f"N{at}": x[at] for at in range(2, 7) if np.ptp(x[at])}


CASES = {
    "true: triangle of copies, tight": copies(0.5),
    "true: the same with rare levels, tight": copies(0.1),
    "true: three sources of one target, tight": shared,
    "true: unique information, tight": collider,
    "true: random graphs": random_graph,
    "false: triangle on one cause, 2% noise": one_cause(0.02),
    "false: triangle on one cause, 4% noise": one_cause(0.04),
}


def run(world, rows, method, seed):
    graph, columns = world(np.random.default_rng([seed, rows]), rows)
    test = cs.graph_test(graph, pd.DataFrame(columns), method=method, seed=seed)
    return {"rejects": test.p_value < 0.05}


if __name__ == "__main__":
    options = arguments(__doc__, runs=500)
    cells = [
        (100, "leave-one-out"),
        (500, "leave-one-out"),
        (5_000, "leave-one-out"),
        (500, "exact"),
    ]
    header("Graph", "100 rows", "500", "5,000", "500, exact")
    for name, world in CASES.items():
        if re.search(options.only, name):
            rates = (repeat(run, options.seeds, world, *cell)["rejects"].mean() for cell in cells)
            row(name, *map(percent, rates))
