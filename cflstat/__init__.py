"""Causal Feature Learning with valid inference. Start with `cflstat.cfl`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cflstat.errors import CflstatError, CflstatWarning

if TYPE_CHECKING:
    from cflstat import datasets, graphs
    from cflstat.analysis import cfl
    from cflstat.bridge.embedded import to_r
    from cflstat.coarsening.exact import exact_partitions
    from cflstat.coarsening.regularity import regularity
    from cflstat.data.io.read import read
    from cflstat.fit import Fit, load_fit
    from cflstat.graphs.discovery import discover
    from cflstat.graphs.refutation import graph_test
    from cflstat.interaction import interaction_test
    from cflstat.learn.estimator import CausalFeatureLearner
    from cflstat.matching.api import match
    from cflstat.matching.result import Match
    from cflstat.report.tables import table

__version__ = "0.2.0.dev0"
__all__ = [
    "CausalFeatureLearner",
    "CflstatError",
    "CflstatWarning",
    "Fit",
    "Match",
    "cfl",
    "datasets",
    "discover",
    "exact_partitions",
    "graph_test",
    "graphs",
    "interaction_test",
    "load_fit",
    "match",
    "read",
    "regularity",
    "table",
    "to_r",
]

# Loaded on first use, because pandas and scikit-learn take a second to import.
_HOMES = {
    "CausalFeatureLearner": "learn.estimator",
    "Fit": "fit",
    "Match": "matching.result",
    "cfl": "analysis",
    "discover": "graphs.discovery",
    "exact_partitions": "coarsening.exact",
    "graph_test": "graphs.refutation",
    "interaction_test": "interaction",
    "load_fit": "fit",
    "match": "matching.api",
    "read": "data.io.read",
    "regularity": "coarsening.regularity",
    "table": "report.tables",
    "to_r": "bridge.embedded",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "graphs"):
        return import_module(f"cflstat.{name}")
    if name in _HOMES:
        return getattr(import_module(f"cflstat.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cflstat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
