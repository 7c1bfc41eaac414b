"""Exact d-separation given at most one node, equivalence classes, and distances between graphs."""

from itertools import combinations
from typing import Any

import networkx as nx
import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.graphs.parsing import as_dag, check_node_count


def d_separations(adjacency: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs are d-separated: given nothing, as [..., x, y], and given z, as [..., z, x, y].

    `adjacency[..., u, v]` is true for u -> v; leading axes are a batch. A query whose nodes are
    not distinct is False.
    """
    from cflstat.graphs.kernels import reach

    adjacency = np.asarray(adjacency)
    if adjacency.ndim < 2 or adjacency.shape[-1] != adjacency.shape[-2] or not adjacency.size:
        raise CflstatError("adjacency must be a square matrix, or a stack of them.")
    check_node_count(nodes := adjacency.shape[-1])
    batch = as_masks(adjacency).reshape(-1, nodes)
    masks = np.empty((len(batch), nodes + 1, nodes), np.int64)
    if not all(reach(parents, own) for parents, own in zip(batch, masks, strict=True)):
        raise CflstatError("The graph has a cycle. Remove one of its arrows.")
    apart = (masks[..., None] & masks[..., None, :] == 0) & distinct(nodes)
    apart = apart.reshape(*adjacency.shape[:-2], nodes + 1, nodes, nodes)
    return apart[..., -1, :, :], apart[..., :-1, :, :]


def compare(graph: Any, truth: Any) -> dict[str, float]:
    """How close two DAGs are.

    "ci_mcc" is the Matthews correlation of their separations given at most one node (0 if either
    never varies). "shd" counts the pairs that their equivalence classes join differently.
    """
    if not isinstance(graph, np.ndarray):
        dags = [as_dag(graph), as_dag(truth)]
        names = list(dict.fromkeys([*dags[0], *dags[1]]))
        graph, truth = (
            nx.to_numpy_array(nx.compose(nx.empty_graph(names, nx.DiGraph), one), names)
            for one in dags
        )
    first, second = (separation_vector(one != 0) for one in (graph, truth))
    varied = first.std() > 0 and second.std() > 0
    differ = equivalence_class(graph != 0) != equivalence_class(truth != 0)
    return {
        "ci_mcc": float(np.corrcoef(first, second)[0, 1]) if varied else 0.0,
        "shd": int(np.triu(differ | differ.T).sum()),
    }


def separation_vector(adjacency: np.ndarray) -> np.ndarray:
    plain, given = d_separations(adjacency)
    return np.concatenate([given, plain[None]])[queries(len(adjacency))]


def distinct(nodes: int) -> np.ndarray:
    """[z, x, y]: whether the three differ. The last z stands for no node."""
    z, x, y = np.ogrid[: nodes + 1, :nodes, :nodes]
    return (x != y) & (x != z) & (y != z)


def queries(nodes: int) -> np.ndarray:
    """As `distinct`, with each pair once."""
    return distinct(nodes) & np.tri(nodes, dtype=bool)


def as_masks(adjacency: np.ndarray) -> np.ndarray:
    """Each node's parents, as bits."""
    return ((adjacency != 0) * (1 << np.arange(adjacency.shape[-1]))[:, None]).sum(axis=-2)


def as_adjacency(masks: np.ndarray) -> np.ndarray:
    return (masks >> np.arange(len(masks))[:, None] & 1).astype(bool)


def equivalence_class(dag: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """[u, v] is true if u -> v in some equivalent DAG that keeps the `known` directions."""
    joined, edges = dag | dag.T, np.argwhere(dag)
    apart = ~joined & ~np.eye(len(dag), dtype=bool)
    fixed = dag & (apart @ dag if known is None else (apart @ dag) | known)

    def compelled(a: int, b: int) -> bool:
        """Meek's four rules."""
        undecided = joined[a] & ~fixed[a] & ~fixed[:, a]
        sides = np.flatnonzero(undecided & fixed[:, b])
        return bool(
            (fixed[:, a] & apart[b]).any()
            or (fixed[a] & fixed[:, b]).any()
            or any(apart[pair] for pair in combinations(sides, 2))
            or fixed[np.ix_(undecided & apart[b], joined[a] & fixed[:, b])].any()
        )

    while found := [(a, b) for a, b in edges if not fixed[a, b] and compelled(a, b)]:
        fixed[tuple(np.transpose(found))] = True
    return joined & ~fixed.T
