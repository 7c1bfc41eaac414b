"""Exact d-separation given at most one node, equivalence classes, and distances between graphs.

A query is a pair (x, y) with one other node z or none. Arrays of queries are indexed [z, x, y],
and their last z stands for no node.
"""

from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.graphs.parsing import as_dag, check_node_count


def d_separations(adjacency: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs of a DAG's nodes are d-separated, given nothing and given each other node.

    Parameters
    ----------
    adjacency : array, shape (..., d, d)
        ``adjacency[..., u, v]`` is true for u -> v. Leading axes are a batch of graphs.

    Returns
    -------
    marginal : ndarray of bool, shape (..., d, d)
        ``[..., x, y]`` is true if x and y are d-separated given nothing.
    conditional : ndarray of bool, shape (..., d, d, d)
        ``[..., z, x, y]`` is true if z d-separates x and y. In both arrays, an entry whose nodes
        are not distinct is false.

    Notes
    -----
    Given nothing, x and y are d-connected if they have a common ancestor; a node counts as its own
    ancestor. Given z, they are d-connected if they still have one once z is deleted, or if each
    then has an ancestor that is an ancestor of z.

    References
    ----------
    Pearl, J. (2009). Causality: Models, Reasoning, and Inference, 2nd edition. Cambridge University
    Press.

    Zhou, J., Wang, M., He, A., Zhou, Y., Olya, H., Kocaoglu, M. and Ribeiro, B. (2025).
    Differentiable constraint-based causal discovery. Advances in Neural Information Processing
    Systems 38.

    Examples
    --------
    >>> import cflstat as cs
    >>> collider = [[0, 0, 1], [0, 0, 1], [0, 0, 0]]
    >>> marginal, conditional = cs.graphs.d_separations(collider)
    >>> bool(marginal[0, 1]), bool(conditional[2, 0, 1])
    (True, False)
    """
    from cflstat.graphs.kernels import fill_ancestors  # numba is slow to import

    adjacency = np.asarray(adjacency)
    if adjacency.ndim < 2 or adjacency.shape[-1] != adjacency.shape[-2] or not adjacency.size:
        raise CflstatError("adjacency must be a square matrix, or a stack of them.")
    nodes = adjacency.shape[-1]
    check_node_count(nodes)
    graphs = as_parent_sets(adjacency).reshape(-1, nodes)
    ancestors = np.empty((len(graphs), nodes + 1, nodes), np.int64)
    for index, parents in enumerate(graphs):
        if not fill_ancestors(parents, ancestors[index]):
            raise CflstatError("The graph has a cycle. Remove one of its arrows.")
    shared = ancestors[..., :, None] & ancestors[..., None, :]
    separated = (shared == 0) & distinct(nodes)
    separated = separated.reshape(*adjacency.shape[:-2], nodes + 1, nodes, nodes)
    return separated[..., -1, :, :], separated[..., :-1, :, :]


def compare(graph: Any, truth: Any) -> dict[str, float]:
    """How close two DAGs are, in what they imply and in their edges.

    Parameters
    ----------
    graph, truth : str, networkx.DiGraph, list of (parent, child) or result of `discover`
        Nodes are matched by name, and one that a graph lacks has no edge there. Both may instead
        be NumPy adjacency matrices, with their nodes in the same order.

    Returns
    -------
    dict
        ``"ci_mcc"`` is the Matthews correlation between the graphs' d-separations given at most one
        node, or 0 if either graph's never vary. ``"shd"`` is the structural Hamming distance: the
        number of pairs that the equivalence classes join differently (not at all, without a
        direction, or in either direction).

    Notes
    -----
    Report both: separations given at most one node do not identify the equivalence class.

    References
    ----------
    Tsamardinos, I., Brown, L. E. and Aliferis, C. F. (2006). The max-min hill-climbing Bayesian
    network structure learning algorithm. Machine Learning 65, 31-78.

    Zhou, J., Wang, M., He, A., Zhou, Y., Olya, H., Kocaoglu, M. and Ribeiro, B. (2025).
    Differentiable constraint-based causal discovery. Advances in Neural Information Processing
    Systems 38.

    Examples
    --------
    >>> import cflstat as cs
    >>> cs.graphs.compare("A -> B -> C", "A <- B <- C")["shd"]
    0
    >>> distances = cs.graphs.compare("A -> B -> C", "A -> B <- C")
    >>> round(distances["ci_mcc"], 3), distances["shd"]
    (-0.2, 2)
    """
    if not isinstance(graph, np.ndarray):
        graph, truth = _aligned_adjacencies(as_dag(graph), as_dag(truth))
    graph, truth = graph != 0, truth != 0
    first, second = separation_vector(graph), separation_vector(truth)
    ci_mcc = 0.0
    if first.std() > 0 and second.std() > 0:
        ci_mcc = float(np.corrcoef(first, second)[0, 1])
    differ = equivalence_class(graph) != equivalence_class(truth)
    return {"ci_mcc": ci_mcc, "shd": int(np.triu(differ | differ.T).sum())}


def separation_vector(adjacency: np.ndarray) -> np.ndarray:
    """Whether each of the `queries` is d-separated."""
    marginal, conditional = d_separations(adjacency)
    return np.concatenate([conditional, marginal[None]])[queries(len(adjacency))]


def distinct(nodes: int) -> np.ndarray:
    """[z, x, y]: whether the three differ."""
    z, x, y = np.ogrid[: nodes + 1, :nodes, :nodes]
    return (x != y) & (x != z) & (y != z)


def queries(nodes: int) -> np.ndarray:
    """As `distinct`, with each pair once."""
    return distinct(nodes) & np.tri(nodes, dtype=bool)


def as_parent_sets(adjacency: np.ndarray) -> np.ndarray:
    """Each node's parents, as the bits of an integer."""
    bits = 1 << np.arange(adjacency.shape[-1])
    return np.where(adjacency != 0, bits[:, None], 0).sum(axis=-2)


def as_adjacency(parent_sets: np.ndarray) -> np.ndarray:
    """The inverse of `as_parent_sets`."""
    return (parent_sets >> np.arange(len(parent_sets))[:, None] & 1).astype(bool)


def equivalence_class(dag: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """The CPDAG: [u, v] is true if u -> v in some equivalent DAG that keeps the `known` directions.

    Equivalent DAGs have the same adjacencies and v-structures (Verma and Pearl 1990). The further
    directions that these compel follow from the four rules of Meek (1995).
    """
    adjacent = dag | dag.T
    nonadjacent = ~adjacent & ~np.eye(len(dag), dtype=bool)
    directed = dag & (nonadjacent @ dag)  # the edges of v-structures
    if known is not None:
        directed |= dag & known

    def is_compelled(a: int, b: int) -> bool:
        into_a, into_b = directed[:, a], directed[:, b]
        undirected_at_a = adjacent[a] & ~directed[a] & ~into_a
        # Rule 1: c -> a, with c and b nonadjacent.
        if (into_a & nonadjacent[b]).any():
            return True
        # Rule 2: a -> c -> b.
        if (directed[a] & into_b).any():
            return True
        # Rule 3: a -- c -> b and a -- d -> b, with c and d nonadjacent.
        middles = np.flatnonzero(undirected_at_a & into_b)
        if any(nonadjacent[c, d] for c, d in combinations(middles, 2)):
            return True
        # Rule 4: a -- c -> d -> b, with a and d adjacent, and c and b nonadjacent.
        return bool(directed[np.ix_(undirected_at_a & nonadjacent[b], adjacent[a] & into_b)].any())

    while compelled := [(a, b) for a, b in np.argwhere(dag & ~directed) if is_compelled(a, b)]:
        for a, b in compelled:
            directed[a, b] = True
    return adjacent & ~directed.T


def _aligned_adjacencies(*dags: nx.DiGraph) -> list[np.ndarray]:
    """Adjacency matrices over the nodes of all the graphs."""
    names = list(dict.fromkeys(node for dag in dags for node in dag))
    empty = nx.empty_graph(names, nx.DiGraph)
    return [nx.to_numpy_array(nx.compose(empty, dag), names) for dag in dags]
