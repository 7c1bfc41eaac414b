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

_DEVIATIONS = ("average", "worst")
# Far above any machine's cores: more is a mistake.
_MOST_JOBS = 4_096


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
    """Whether it is a torch module. It cannot be one unless torch is loaded, which is slow."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(learner, torch.nn.Module)


def check_jobs(n_jobs: Any) -> int | None:
    """None leaves the count to joblib: one process, unless the user has chosen a backend."""
    if n_jobs == -1:
        return -1
    count = whole_number("n_jobs", n_jobs or 1, 1, _MOST_JOBS)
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
    """The options in their standard forms. Those that would be ignored are refused."""
    _check_learner(learner)
    partitioner = _check_partitioner(partitioner)
    k_is_automatic = k is None or (isinstance(k, str) and k == "auto")
    deviation = one_of("deviation", deviation, _DEVIATIONS)
    if epsilon is not None:
        if not k_is_automatic or partitioner != "kmeans":
            raise CflstatError(
                f"{arg('epsilon')} chooses k by KMeans. Leave out {arg('k')} and"
                f" {arg('partitioner')}."
            )
        if hasattr(learner, "fit") and not hasattr(learner, "predict_proba"):
            raise CflstatError(
                f"{arg('epsilon')} compares probabilities, so {arg('learner')} must be a"
                " classifier."
            )
        epsilon = fraction("epsilon", epsilon)
    elif deviation != "average":
        raise CflstatError(
            f"{arg('deviation')} says what {arg('epsilon')} bounds. Give {arg('epsilon')}, or"
            " leave it out."
        )
    bins = check_bins(bins)
    binning = one_of("binning", binning, BINNINGS)
    if isinstance(bins, list) and binning != "frequency":
        raise CflstatError(
            f"{arg('bins')} gives the edges, so {arg('binning')} has none to choose. Leave it out."
        )
    return Options(
        k=None if k_is_automatic else whole_number("k", k, 1, MAX_K),
        bins=bins,
        binning=binning,
        learner=learner,
        partitioner=partitioner,
        device=str(device),
        n_jobs=check_jobs(n_jobs),
        epsilon=epsilon,
        deviation=deviation,
    )


def _check_learner(learner: Any) -> None:
    if learner is None or is_module(learner):
        return
    is_estimator = all(hasattr(learner, method) for method in ("fit", "predict", "get_params"))
    if isinstance(learner, type) or not is_estimator:
        raise CflstatError(
            f"{arg('learner', learner):.70} is not a scikit-learn estimator or a torch module."
            " Pass an instance, such as HistGradientBoostingClassifier(), or leave it out."
        )


def _check_partitioner(partitioner: Any) -> Any:
    if partitioner is None:
        return "kmeans"
    if isinstance(partitioner, str):
        return one_of("partitioner", partitioner.lower(), ("kmeans", "dbscan"))
    if isinstance(partitioner, type) or not hasattr(partitioner, "fit_predict"):
        raise CflstatError(
            f"{arg('partitioner', partitioner):.70} is not a clusterer. Pass 'kmeans', 'dbscan' or"
            " an instance with fit_predict, such as AgglomerativeClustering()."
        )
    return partitioner


@dataclass(frozen=True, eq=False)
class Task:
    """The training rows.

    `values` are the outcomes as standardised numbers, which a regressor learns from. `ranking` is
    the first outcome, by whose mean the macrostates are numbered. `weights` have a mean of 1, and
    `units` number the independent clusters of rows from 0.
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


def standardised(columns: Sequence[np.ndarray]) -> np.ndarray:
    values = np.column_stack(columns)
    sds = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(sds > 0, sds, 1)
