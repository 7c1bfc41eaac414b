"""Causal graphs. `cflstat.discover` and `cflstat.graph_test` are built from these parts."""

from importlib import import_module
from typing import Any

# Loaded on first use, because numba and torch take seconds to import.
_HOMES = {
    "compare": "separation",
    "d_separations": "separation",
    "entropy": "information",
    "independence_tests": "independence",
    "inequalities": "derivation",
    "mutual_information": "information",
    "soft_scores": "soft",
    "unique_information": "information",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"cflstat.graphs.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cflstat.graphs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(_HOMES)
