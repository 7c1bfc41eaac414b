"""The default search: simulated annealing, of the nodes' order and then of the edges.

The score and the schedules are our own, and have no proof of consistency. `benchmarks/discovery.py`
measures their accuracy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np

from cflstat.data.column import Column
from cflstat.graphs import kernels
from cflstat.graphs.independence import Correlations
from cflstat.graphs.knowledge import Knowledge
from cflstat.graphs.separation import as_adjacency, as_parent_sets

# The weights of queries. These were chosen by simulation on networks of ten nodes.
_NEUTRAL_P_VALUE = 0.1
_LARGEST_QUERY_WEIGHT = 3
_SEPARATION_WEIGHT = 0.1
_NODES_WHEN_TUNED = 10
_SMALLEST_P_VALUE = 1e-300  # has a finite logarithm

# More restarts, steps and sweeps trade time against the risk of a local optimum.
_RESTARTS = 3
_STEPS = 20_000
_STEPS_AT_ONCE = 2_000  # compiled code cannot be interrupted
_NODE_MOVES = 400
_FEWEST_SWEEPS = 12
_MOST_SWEEPS = 40
# The other steps change two pairs, which can pass between DAGs that no single good step joins.
_SHARE_OF_SINGLE_MOVES = 0.75

# Temperatures are in nats. Edges start cool, since the order has found a good graph already.
_EDGE_TEMPERATURES = (3.0, 0.2)
# Differences in likelihood grow with the rows, and so does the first temperature for orders.
_ROWS_PER_ORDER_DEGREE = 30
_LEAST_FIRST_ORDER_TEMPERATURE = 3
_LAST_ORDER_TEMPERATURE = 0.3
# Keeps the noise far below the penalty for breaking a required edge.
_MOST_ORDER_TEMPERATURE = 1e4


class ScoredGraph(NamedTuple):
    """A DAG, as the bits of each node's parents, and its score."""

    score: float
    parents: np.ndarray


def make_problem(
    columns: Sequence[Column], correlations: Correlations, knowledge: Knowledge
) -> kernels.Problem:
    """What the compiled loops need, with empty caches."""
    if all(column.levels for column in columns):
        codes, counts = _distinct_rows(columns)
    else:
        codes, counts = np.zeros((0, 0), np.int64), np.zeros(0)
    cache_shape = (len(columns), kernels.CACHE_SLOTS)
    return kernels.Problem(
        rows=float(len(columns[0])),
        correlation=correlations.matrix,
        starts=correlations.starts,
        codes=codes,
        counts=counts,
        allowed=as_parent_sets(knowledge.allowed),
        required=as_parent_sets(knowledge.required),
        score_keys=np.full(cache_shape, -1),
        cached_scores=np.zeros(cache_shape),
        predecessor_keys=np.full(cache_shape, -1),
        cached_parents=np.zeros(cache_shape, np.int64),
    )


def query_weights(p_values: np.ndarray) -> np.ndarray:
    """What a graph gains by separating each query: u = log(p / 0.1), clipped to [-3, 3].

    Its mean is positive under independence, where p is uniform, and tends to -3 under dependence.
    """
    weights = np.log(np.maximum(p_values, _SMALLEST_P_VALUE) / _NEUTRAL_P_VALUE)
    return weights.clip(-_LARGEST_QUERY_WEIGHT, _LARGEST_QUERY_WEIGHT)


def hybrid_search(
    problem: kernels.Problem, p_values: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The adjacency matrix of the best DAG found, for the score

        L - 2 (edges) + 0.1 min(1, (10 / d)^2) (sum of u over the queries that it separates).

    L is log BDeu or the Gaussian log-likelihood less BIC's penalty, d counts the nodes, and u is
    `query_weights`. An edge bears on more queries as d grows, and they repeat the same evidence.
    """
    nodes = len(problem.allowed)
    shrinkage = min(1, (_NODES_WHEN_TUNED / nodes) ** 2)
    weights = query_weights(p_values) * _SEPARATION_WEIGHT * shrinkage
    starts = [_anneal_order(problem, rng) for _ in range(_RESTARTS)]
    graphs = [
        anneal_edges(problem, weights, start.parents, _EDGE_TEMPERATURES, rng, use_likelihood=True)
        for start in starts
    ]
    return as_adjacency(max(graphs, key=lambda graph: graph.score).parents)


def anneal_edges(
    problem: kernels.Problem,
    weights: np.ndarray,
    start: np.ndarray,
    temperatures: tuple[float, float],
    rng: np.random.Generator,
    *,
    use_likelihood: bool,
) -> ScoredGraph:
    """The best DAG met by simulated annealing (Kirkpatrick, Gelatt and Vecchi 1983).

    A step adds, removes or reverses one or two edges. One that loses s is accepted with probability
    exp(-s / T), and T falls geometrically from the first of `temperatures` to the last.
    """
    nodes = len(start)
    current, best = start.copy(), start.copy()
    best_score = -np.inf
    for schedule in np.geomspace(*temperatures, _STEPS).reshape(-1, _STEPS_AT_ONCE):
        steps = len(schedule)
        moves = rng.integers([nodes, nodes, 2], size=(steps, 2, 3))  # two of (x, y, choice)
        moves[rng.random(steps) < _SHARE_OF_SINGLE_MOVES, 1] = 0  # x = y does nothing
        tolerances = schedule * rng.exponential(size=steps)
        best_score = kernels.metropolis(
            problem, weights, use_likelihood, current, best, moves, tolerances
        )
    return ScoredGraph(best_score, best)


def _anneal_order(problem: kernels.Problem, rng: np.random.Generator) -> ScoredGraph:
    """The best DAG met by annealing the likelihood score over orders of the nodes.

    Orders mix far faster than graphs, because one move may rewire many edges (Teyssier and Koller
    2005). A sweep moves each node once. Adding Gumbel noise of scale T to the scores, and taking
    the best, draws its place with probability proportional to exp(score / T).
    """
    nodes = len(problem.allowed)
    required = nx.DiGraph(as_adjacency(problem.required))
    priority = rng.random(nodes)
    order = np.array(list(nx.lexicographical_topological_sort(required, priority.__getitem__)))
    first_temperature = max(problem.rows / _ROWS_PER_ORDER_DEGREE, _LEAST_FIRST_ORDER_TEMPERATURE)
    sweeps = int(np.clip(_NODE_MOVES / nodes, _FEWEST_SWEEPS, _MOST_SWEEPS))
    best = ScoredGraph(-np.inf, problem.required)
    for temperature in np.geomspace(first_temperature, _LAST_ORDER_TEMPERATURE, sweeps):
        noise = min(temperature, _MOST_ORDER_TEMPERATURE) * rng.gumbel(size=(nodes, nodes))
        kernels.reorder(problem, order, rng.permutation(nodes), noise)
        graph = _graph_of_order(problem, order)
        if graph.score > best.score:
            best = graph
    return best


def _graph_of_order(problem: kernels.Problem, order: np.ndarray) -> ScoredGraph:
    """Each node takes its best parents from those before it."""
    parents = np.zeros(len(order), np.int64)
    scores = [0.0] * len(order)
    predecessors = 0
    for node in order.tolist():
        parents[node], scores[node] = kernels.best_parents(problem, node, predecessors)
        predecessors |= 1 << node
    return ScoredGraph(sum(scores), parents)


def _distinct_rows(factors: Sequence[Column]) -> tuple[np.ndarray, np.ndarray]:
    """Codes, as factors by distinct rows, and how often each row occurs."""
    rows = np.array([factor.codes for factor in factors], np.uint8).T.copy()
    # Sorting each row as one string of bytes is much faster than np.unique(axis=0).
    distinct, counts = np.unique(rows.view(f"V{len(factors)}"), return_counts=True)
    codes = distinct.view(np.uint8).reshape(len(distinct), -1).T
    return codes.astype(np.int64, order="C"), counts.astype(float)
