"""What the user knows beforehand: tiers, and required and forbidden edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from cflstat._base.errors import CflstatError, listing, suggestion
from cflstat.graphs.parsing import as_dag


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Matrices in which [u, v] is the edge u -> v."""

    allowed: np.ndarray
    required: np.ndarray

    @property
    def directed(self) -> np.ndarray:
        return self.required | ~self.allowed.T


def read_knowledge(names: Sequence[str], tiers: Any, required: Any, forbidden: Any) -> Knowledge:
    def place(name: object) -> int:
        if name not in names:
            hint = suggestion(name, names) or f" The nodes are {listing(names)}."
            raise CflstatError(f"{name!r} is not a node of the search.{hint}")
        return names.index(name)

    def matrix(edges: Any) -> np.ndarray:
        found = np.zeros((len(names), len(names)), bool)
        # Each is read alone, since forbidding both directions is no cycle.
        for edge in edges.replace("\n", ";").split(";") if isinstance(edges, str) else edges or ():
            if isinstance(edge, str) and not edge.strip():
                continue
            for parent, child in as_dag(edge if isinstance(edge, str) else [edge]).edges:
                found[place(parent), place(child)] = True
        return found

    rank = np.full(len(names), np.nan)
    for at, tier in enumerate([tiers] if isinstance(tiers, str) else tiers or ()):
        for name in [tier] if isinstance(tier, str) else tier:
            if not np.isnan(rank[place(name)]):
                raise CflstatError(f"{name!r} is in two tiers. Keep it in one.")
            rank[place(name)] = at
    needed = matrix(required)
    allowed = ~(matrix(forbidden) | (rank[:, None] > rank) | np.eye(len(names), dtype=bool))
    for parent, child in np.argwhere(needed & ~allowed):
        raise CflstatError(
            f"{names[parent]} -> {names[child]} is required, but is forbidden or runs against the"
            " tiers. Keep one of the two."
        )
    as_dag(nx.relabel_nodes(nx.DiGraph(needed), dict(enumerate(names))))  # refuses a cycle
    return Knowledge(allowed, needed)
