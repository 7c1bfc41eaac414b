"""What the user knows beforehand: tiers, and required and forbidden edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from cflstat._base.errors import CflstatError, listing, suggestion
from cflstat.graphs.parsing import as_dag, check_acyclic


@dataclass(frozen=True, eq=False)
class Knowledge:
    """Matrices in which [u, v] is the edge u -> v."""

    allowed: np.ndarray
    required: np.ndarray

    @property
    def irreversible(self) -> np.ndarray:
        """The edges whose direction is known if they are present."""
        return self.required | ~self.allowed.T


def read_knowledge(names: Sequence[str], tiers: Any, required: Any, forbidden: Any) -> Knowledge:
    """The options of `discover`, which must not contradict one another."""
    tier = _tier_numbers(names, tiers)
    required_edges = _edge_matrix(names, required)
    backward_in_time = tier[:, None] > tier
    loops = np.eye(len(names), dtype=bool)
    allowed = ~(_edge_matrix(names, forbidden) | backward_in_time | loops)
    conflicts = np.argwhere(required_edges & ~allowed)
    if len(conflicts):
        parent, child = conflicts[0]
        raise CflstatError(
            f"{names[parent]} -> {names[child]} is required, but is forbidden or runs against the"
            " tiers. Keep one of the two."
        )
    check_acyclic(nx.relabel_nodes(nx.DiGraph(required_edges), dict(enumerate(names))))
    return Knowledge(allowed, required_edges)


def _tier_numbers(names: Sequence[str], tiers: Any) -> np.ndarray:
    """Each node's tier, or NaN, which is neither before nor after any other."""
    numbers = np.full(len(names), np.nan)
    for number, tier in enumerate(_as_sequence(tiers or ())):
        for name in _as_sequence(tier):
            position = _position(name, names)
            if not np.isnan(numbers[position]):
                raise CflstatError(f"{name!r} is in two tiers. Keep it in one.")
            numbers[position] = number
    return numbers


def _edge_matrix(names: Sequence[str], edges: Any) -> np.ndarray:
    """Each statement or pair is read alone, since forbidding both directions is no cycle."""
    if isinstance(edges, str):
        edges = edges.replace("\n", ";").split(";")
    matrix = np.zeros((len(names), len(names)), bool)
    for edge in edges or ():
        if isinstance(edge, str) and not edge.strip():
            continue
        dag = as_dag(edge if isinstance(edge, str) else [edge])
        for parent, child in dag.edges:
            matrix[_position(parent, names), _position(child, names)] = True
    return matrix


def _position(name: object, names: Sequence[str]) -> int:
    if name not in names:
        hint = suggestion(name, names) or f" The nodes are {listing(names)}."
        raise CflstatError(f"{name!r} is not a node of the search.{hint}")
    return names.index(name)


def _as_sequence(value: Any) -> Any:
    return [value] if isinstance(value, str) else value
