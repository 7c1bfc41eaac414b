"""Causal graphs. `cflstat.discover` and `cflstat.graph_test` are built from these parts.

Graphs and tables come in through `parsing`, `knowledge`, `nodes` and `learned_nodes`.

`discovery` searches for a graph: `independence` tests the data, `separation` says what a graph
implies, and `annealing` (with `kernels`) or `gradient` (with `soft`) finds the `graph`.

`refutation` tests a graph: `derivation` looks for each `inequality` that `rules` can prove,
`information` measures its terms, and `inequality_tests` gives its p-value.
"""

from importlib import import_module
from typing import Any

# Loaded on first use, because numba and torch take seconds to import.
_MODULE_OF = {
    "compare": "separation",
    "d_separations": "separation",
    "entropy": "information",
    "independence_tests": "independence",
    "inequalities": "derivation",
    "mutual_information": "information",
    "soft_scores": "soft",
    "unique_information": "information",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name in _MODULE_OF:
        return getattr(import_module(f"cflstat.graphs.{_MODULE_OF[name]}"), name)
    raise AttributeError(f"module 'cflstat.graphs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
