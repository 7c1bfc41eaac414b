"""What a learner is given: the rows to learn from, and the user's choices."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, fraction, one_of, whole_number
from cflstat._base.limits import MAX_K
from cflstat._base.spelling import arg
from cflstat.learn.bins import BINNINGS, Bins, Classes, check_bins
from cflstat.learn.features import Features


@dataclass(frozen=True, eq=False)
class Options:
    """`k` is None when it is left to the data or to the partitioner."""

    k: int | None = None
    bins: Bins = None
    binning: str = "frequency"
    learner: Any = None
    partitioner: Any = "kmeans"
    device: str = "cpu"
    n_jobs: int | None = None
    epsilon: float | None = None
    deviation: str = "average"


def is_module(learner: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(learner, torch.nn.Module)


def check_jobs(n_jobs: Any) -> int | None:
    """None leaves the count to joblib: one process, unless the user has chosen a backend."""
    count = -1 if n_jobs == -1 else whole_number("n_jobs", n_jobs or 1, 1, 4_096)
    return None if count == 1 else count


def check_options(
    k: Any,
    bins: Bins,
    binning: str,
    learner: Any,
    partitioner: Any,
    device: str,
    n_jobs: Any,
    epsilon: float | None,
    deviation: str,
) -> Options:
    if not (learner is None or is_module(learner)) and (
        isinstance(learner, type)
        or not all(hasattr(learner, method) for method in ("fit", "predict", "get_params"))
    ):
        raise CflstatError(
            f"{arg('learner', learner):.70} is not a scikit-learn estimator or a torch module."
            " Pass an instance, such as HistGradientBoostingClassifier(), or leave it out."
        )
    partitioner = "kmeans" if partitioner is None else partitioner
    if isinstance(partitioner, str):
        partitioner = one_of("partitioner", partitioner.lower(), ("kmeans", "dbscan"))
    elif isinstance(partitioner, type) or not hasattr(partitioner, "fit_predict"):
        raise CflstatError(
            f"{arg('partitioner', partitioner):.70} is not a clusterer. Pass 'kmeans', 'dbscan' or"
            " an instance with fit_predict, such as AgglomerativeClustering()."
        )
    automatic = k is None or (isinstance(k, str) and k == "auto")
    if epsilon is not None and not (automatic and partitioner == "kmeans"):
        raise CflstatError(
            f"{arg('epsilon')} chooses k by KMeans. Leave out {arg('k')} and {arg('partitioner')}."
        )
    if epsilon is not None and hasattr(learner, "fit") and not hasattr(learner, "predict_proba"):
        raise CflstatError(
            f"{arg('epsilon')} compares probabilities, so {arg('learner')} must be a classifier."
        )
    if epsilon is None and one_of("deviation", deviation, ("average", "worst")) != "average":
        raise CflstatError(
            f"{arg('deviation')} says what {arg('epsilon')} bounds. Give {arg('epsilon')}, or"
            " leave it out."
        )
    if (
        isinstance(bins := check_bins(bins), list)
        and one_of("binning", binning, BINNINGS) != "frequency"
    ):
        raise CflstatError(
            f"{arg('bins')} gives the edges, so {arg('binning')} has none to choose. Leave it out."
        )
    return Options(
        epsilon=None if epsilon is None else fraction("epsilon", epsilon),
        deviation=one_of("deviation", deviation, ("average", "worst")),
        k=None if automatic else whole_number("k", k, 1, MAX_K),
        bins=bins,
        binning=one_of("binning", binning, BINNINGS),
        learner=learner,
        partitioner=partitioner,
        device=str(device),
        n_jobs=check_jobs(n_jobs),
    )


@dataclass(frozen=True, eq=False)
class Task:
    """`values` are the outcomes as standardised numbers, which a regressor learns from.

    `ranking` is the first outcome, by whose mean the macrostates are numbered.
    """

    features: Features
    classes: Classes
    values: np.ndarray
    ranking: np.ndarray
    arm: np.ndarray
    arms: int
    weights: np.ndarray
    units: np.ndarray

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: np.ndarray) -> Task:
        weights = self.weights[rows]
        return Task(
            self.features.take(rows),
            self.classes.take(rows),
            self.values[rows],
            self.ranking[rows],
            self.arm[rows],
            self.arms,
            weights / weights.mean(),
            np.unique(self.units[rows], return_inverse=True)[1],
        )


def effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights**2).sum())


def standardised(columns: Sequence[np.ndarray]) -> np.ndarray:
    values = np.column_stack(columns)
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
