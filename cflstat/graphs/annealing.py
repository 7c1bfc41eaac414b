"""The default search: anneal the nodes' order for likelihood, then the edges for both scores."""

from collections.abc import Sequence

import networkx as nx
import numpy as np

from cflstat.data.column import Column
from cflstat.graphs import kernels
from cflstat.graphs.knowledge import Knowledge
from cflstat.graphs.separation import as_adjacency, as_masks

_RESTARTS = 3
_STEPS = 20_000
_STEPS_AT_ONCE = 2_000
_SEPARATION_WEIGHT = 0.1


def make_problem(
    columns: Sequence[Column], correlation: np.ndarray, starts: np.ndarray, knowledge: Knowledge
) -> kernels.Problem:
    codes, counts = np.zeros((0, 0), np.int64), np.zeros(0, np.int64)
    if all(column.levels for column in columns):
        rows = np.array([column.codes for column in columns], np.uint8).T.copy()
        found, counts = np.unique(rows.view(f"V{len(columns)}"), return_counts=True)
        codes = found.view(np.uint8).reshape(len(found), -1).T.astype(np.int64, order="C")
    shape = (len(columns), 1 << kernels.CACHE_BITS)
    return kernels.Problem(
        float(len(columns[0])),
        correlation,
        starts,
        codes,
        counts.astype(float),
        as_masks(knowledge.allowed),
        as_masks(knowledge.required),
        np.full(shape, -1),
        np.zeros(shape),
        np.full(shape, -1),
        np.zeros(shape, np.int64),
    )


def query_weights(p_values: np.ndarray) -> np.ndarray:
    """Positive on average under independence, and -3 under clear dependence."""
    return np.log(np.maximum(p_values, 1e-300) / 0.1).clip(-3, 3)


def hybrid_search(
    problem: kernels.Problem, weights: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    nodes = len(problem.allowed)
    # An edge bears on ever more queries as the graph grows, and they repeat the same evidence.
    weights = weights * _SEPARATION_WEIGHT * min(1, (10 / nodes) ** 2)
    starts = [_likeliest(problem, rng) for _ in range(_RESTARTS)]
    found = [anneal(problem, weights, True, start, (3.0, 0.2), rng) for start in starts]
    return as_adjacency(max(found, key=lambda one: one[0])[1])


def anneal(
    problem: kernels.Problem,
    weights: np.ndarray,
    likely: bool,
    start: np.ndarray,
    temperatures: tuple[float, float],
    rng: np.random.Generator,
) -> tuple[float, np.ndarray]:
    """The best score met, and its graph as each node's parents."""
    state, nodes, score = np.array([start, start]), len(start), -np.inf
    for heat in np.geomspace(*temperatures, _STEPS).reshape(-1, _STEPS_AT_ONCE):
        moves = rng.integers([nodes, nodes, 2], size=(len(heat), 2, 3))
        moves[rng.random(len(heat)) < 0.75, 1] = 0  # one step in four makes a second move
        slack = heat * rng.exponential(size=len(heat))
        score = kernels.anneal(problem, weights, likely, state, moves, slack)[1]
    return score, state[1]


def _likeliest(problem: kernels.Problem, rng: np.random.Generator) -> np.ndarray:
    """Orders mix far faster than graphs do, because a move may rewire many edges at once."""
    nodes, required = len(problem.allowed), nx.DiGraph(as_adjacency(problem.required))
    priority = rng.random(nodes)
    order = np.array(list(nx.lexicographical_topological_sort(required, priority.__getitem__)))
    best = (-np.inf, problem.required)
    for heat in np.geomspace(max(problem.rows / 30, 3), 0.3, int(np.clip(400 / nodes, 12, 40))):
        noise = min(heat, 1e4) * rng.gumbel(size=(nodes, nodes))
        kernels.reorder(problem, order, rng.permutation(nodes), noise)
        earlier = np.empty(nodes, np.int64)
        earlier[order] = np.cumsum(1 << order) - (1 << order)
        parents, values = zip(
            *(kernels.best_parents(problem, *pair) for pair in enumerate(earlier.tolist())),
            strict=True,
        )
        best = max(best, (sum(values), np.array(parents)), key=lambda one: one[0])
    return best[1]
