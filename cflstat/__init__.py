"""Causal Feature Learning with valid inference. Start with `cflstat.cfl`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cflstat._base.errors import CflstatError, CflstatWarning
from cflstat._base.version import VERSION

if TYPE_CHECKING:
    from cflstat import datasets, graphs
    from cflstat.api.cfl import cfl
    from cflstat.api.fit.fit import Fit, load_fit
    from cflstat.api.interaction import interaction_test
    from cflstat.api.match.call import match
    from cflstat.api.match.result import Match
    from cflstat.api.partitions import exact_partitions, regularity
    from cflstat.api.table import table
    from cflstat.bridge.export import to_r
    from cflstat.data.io.read import read
    from cflstat.graphs.discovery import discover
    from cflstat.graphs.refutation import graph_test
    from cflstat.learn.estimator import CausalFeatureLearner

__version__ = VERSION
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
    "Fit": "api.fit.fit",
    "Match": "api.match.result",
    "cfl": "api.cfl",
    "discover": "graphs.discovery",
    "exact_partitions": "api.partitions",
    "graph_test": "graphs.refutation",
    "interaction_test": "api.interaction",
    "load_fit": "api.fit.fit",
    "match": "api.match.call",
    "read": "data.io.read",
    "regularity": "api.partitions",
    "table": "api.table",
    "to_r": "bridge.export",
}


def __getattr__(name: str) -> Any:
    if name in ("datasets", "graphs"):
        return import_module(f"cflstat.{name}")
    if name in _HOMES:
        return getattr(import_module(f"cflstat.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cflstat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
