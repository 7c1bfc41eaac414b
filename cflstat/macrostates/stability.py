"""How far macrostates move when everything is learned again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import pairwise

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import child_seed, one_thread, progress_bar, stream
from cflstat.data.sample import Sample
from cflstat.learn.partition import size_parameter
from cflstat.macrostates.records import Settings
from cflstat.macrostates.stages import Stages


class Change(Enum):
    """What differs in a refit. The values name the columns of the table."""

    ROWS = "rows"
    SEED = "seed"
    K = "k"


@dataclass(frozen=True)
class _Refit:
    change: Change
    seed: int
    k: int


@dataclass(frozen=True, eq=False)
class StabilityFigures:
    """Means by kind of change: each macrostate's Jaccard overlap, and the adjusted Rand index."""

    jaccard: pd.DataFrame
    rand_index: dict[str, float]
    failed: int


@dataclass(frozen=True, eq=False)
class SweepFigures:
    """`labels` is by k, where the data give so many. `flows` follows rows to the next k."""

    macrostates: pd.DataFrame
    flows: pd.DataFrame
    labels: dict[int, np.ndarray]


def measure_stability(
    sample: Sample, settings: Settings, labels: np.ndarray, refits: int, progress: bool | None
) -> StabilityFigures:
    """A macrostate A's stability is the mean over refits of max_B |A and B| / |A or B|.

    That is Hennig's (2007) measure. The adjusted Rand index is Hubert and Arabie's (1985).
    """
    k, rng = int(labels.max()) + 1, stream(settings.seed, "stability")
    plans = [
        _Refit(change, child_seed(rng), k)
        for change in (Change.ROWS, Change.SEED)
        for _ in range(refits)
    ]
    if size_parameter(settings.options.partitioner) is not None:
        plans += [_Refit(Change.K, settings.seed, other) for other in (k - 1, k + 1) if other > 0]
    overlaps: dict[str, list[np.ndarray]] = {}
    indices: dict[str, list[float]] = {}
    for plan, other in zip(plans, _refits(sample, settings, plans, progress), strict=True):
        if other is not None:
            overlaps.setdefault(plan.change.value, []).append(_best_jaccard(labels, other, k))
            indices.setdefault(plan.change.value, []).append(adjusted_rand_score(labels, other))
    columns = {change: np.mean(values, axis=0) for change, values in overlaps.items()}
    return StabilityFigures(
        jaccard=pd.DataFrame({"macrostate": range(1, k + 1), **columns}),
        rand_index={change: float(np.mean(values)) for change, values in indices.items()},
        failed=len(plans) - sum(map(len, overlaps.values())),
    )


def sweep_k(
    sample: Sample,
    settings: Settings,
    labels: np.ndarray,
    sizes: Sequence[int],
    progress: bool | None,
) -> SweepFigures:
    candidates: dict[int, np.ndarray | None] = {1: np.zeros(len(sample), np.int8)}
    candidates[int(labels.max()) + 1] = labels
    plans = [_Refit(Change.K, settings.seed, k) for k in sizes if k not in candidates]
    for plan, other in zip(plans, _refits(sample, settings, plans, progress), strict=True):
        candidates[plan.k] = other
    by_k = {k: one for k in sizes if (one := candidates[k]) is not None and one.max() + 1 == k}

    weights, outcome = sample.weights / sample.weights.sum(), sample.measures()[0]
    states = []
    for k, partition in by_k.items():
        shares = np.bincount(partition, weights)
        means = np.bincount(partition, weights * outcome.values) / shares
        states += [(k, state + 1, shares[state], means[state]) for state in range(k)]
    flows = []
    for (fewer, before), (k, after) in pairwise(by_k.items()):
        both = np.bincount(before.astype(np.intp) * k + after, weights, fewer * k).reshape(fewer, k)
        flows += [(fewer, a + 1, k, b + 1, both[a, b]) for a, b in np.argwhere(both)]
    return SweepFigures(
        pd.DataFrame(states, columns=["k", "macrostate", "share", "mean_outcome"]),
        pd.DataFrame(flows, columns=["from_k", "from_macrostate", "k", "macrostate", "share"]),
        by_k,
    )


def _refits(
    sample: Sample, settings: Settings, plans: Sequence[_Refit], progress: bool | None
) -> Iterator[np.ndarray | None]:
    """Labels under each plan, from joblib's active backend: cores or a cluster."""
    jobs = (delayed(_relabel)(sample, settings, plan) for plan in plans)
    with progress_bar(len(plans), progress) as begin:
        workers = Parallel(settings.options.n_jobs, return_as="generator")
        for plan, labels in zip(plans, workers(jobs), strict=True):
            begin(f"changing {plan.change.value}")
            yield labels


def _relabel(sample: Sample, settings: Settings, plan: _Refit) -> np.ndarray | None:
    """Labels of the original rows under a new fit, or None if it could not be made."""
    k = None if size_parameter(settings.options.partitioner) is None else plan.k
    settings = replace(settings, seed=plan.seed, options=replace(settings.options, k=k, n_jobs=1))
    training = sample
    if plan.change is Change.ROWS:
        training = _resampled(sample, stream(plan.seed, "resample"))
    if len(np.unique(training.assigned)) < len(np.unique(sample.assigned)):
        return None
    try:
        with one_thread():
            stages = Stages(training, settings)
            grouping = stages.macrostates().grouping
            return grouping.label(stages.encoder.transform(sample.covariates)).astype(np.int8)
    except CflstatError:
        return None


def _resampled(sample: Sample, rng: np.random.Generator) -> Sample:
    """Copies of a unit stay one cluster, so that no split puts a row on both sides."""
    units = int(sample.units.max()) + 1
    copies = np.bincount(rng.integers(units, size=units), minlength=units)[sample.units]
    return replace(sample, clusters=sample.units).take(np.repeat(np.arange(len(sample)), copies))


def _best_jaccard(labels: np.ndarray, other: np.ndarray, k: int) -> np.ndarray:
    width = int(other.max()) + 1
    both = np.bincount(labels.astype(np.intp) * width + other, minlength=k * width).reshape(
        k, width
    )
    return (both / (both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both)).max(axis=1)
