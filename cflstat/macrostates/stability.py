"""How far macrostates move when everything is learned again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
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
from cflstat.report.results import Stability, Sweep


def measure_stability(
    sample: Sample, settings: Settings, labels: np.ndarray, refits: int, progress: bool | None
) -> Stability:
    k, rng = int(labels.max()) + 1, stream(settings.seed, "stability")
    sized = size_parameter(settings.options.partitioner) is not None
    plans = [(change, child_seed(rng), k) for change in ("rows", "seed") for _ in range(refits)]
    plans += [("k", settings.seed, other) for other in (k - 1, k + 1) if sized and other > 0]
    overlaps: dict[str, list[np.ndarray]] = {}
    agreements: dict[str, list[float]] = {}
    for (change, _, _), other in zip(
        plans, _refits(sample, settings, plans, progress), strict=True
    ):
        if other is not None:
            overlaps.setdefault(change, []).append(_best_jaccard(labels, other, k))
            agreements.setdefault(change, []).append(adjusted_rand_score(labels, other))

    agreement = {change: float(np.mean(values)) for change, values in agreements.items()}
    columns = {change: np.mean(values, axis=0) for change, values in overlaps.items()}
    failed = len(plans) - sum(map(len, overlaps.values()))
    notes = (
        "Each figure is the mean Jaccard overlap (1 is identical) between a macrostate and its"
        f" closest match after resampling the rows or changing the seed ({refits} refits each), or"
        f" with one macrostate fewer or more. {failed} refits failed.",
        "Adjusted Rand index with the fit: "
        + ", ".join(f"{change} {value:.2f}" for change, value in agreement.items())
        + ".",
    )
    table = pd.DataFrame({"macrostate": range(1, k + 1), **columns})
    return Stability("Stability of the macrostates", table, notes, agreement=agreement)


def sweep_k(
    sample: Sample,
    settings: Settings,
    labels: np.ndarray,
    sizes: Sequence[int],
    progress: bool | None,
    per_row: Callable[[np.ndarray], pd.Series],
) -> Sweep:
    known = {1: np.zeros(len(sample), np.int8), int(labels.max()) + 1: labels}
    plans = [("k", settings.seed, k) for k in sizes if k not in known]
    known |= zip((k for _, _, k in plans), _refits(sample, settings, plans, progress), strict=True)  # type: ignore[arg-type]
    found = {k: known[k] for k in sizes if known[k] is not None and known[k].max() + 1 == k}
    weights, outcome = sample.weights / sample.weights.sum(), sample.measures()[0]
    states: list[tuple[int, int, float, float]] = []
    flows = []
    for k, own in found.items():
        shares = np.bincount(own, weights)
        means = np.bincount(own, weights * outcome.values) / shares
        states += zip([k] * k, range(1, k + 1), shares, means, strict=True)
    for (fewer, before), (k, after) in pairwise(found.items()):
        both = np.bincount(before.astype(np.intp) * k + after, weights, fewer * k).reshape(fewer, k)
        flows += [(fewer, a + 1, k, b + 1, both[a, b]) for a, b in np.argwhere(both)]
    notes = [f"The outcome is {outcome.name}. Choosing k by the tests it gives makes them invalid."]
    if missed := [str(k) for k in sizes if k not in found]:
        notes.append(f"The data do not give {' or '.join(missed)} distinct macrostates.")
    return Sweep(
        "Macrostates as k grows",
        pd.DataFrame(states, columns=["k", "macrostate", "share", "mean_outcome"]),
        tuple(notes),
        labels=pd.DataFrame({k: per_row(own) for k, own in found.items()}),
        flows=pd.DataFrame(
            flows, columns=["from_k", "from_macrostate", "k", "macrostate", "share"]
        ),
    )


def _refits(
    sample: Sample, settings: Settings, plans: Sequence[tuple[str, int, int]], progress: bool | None
) -> Iterator[np.ndarray | None]:
    """Labels under each (change, seed, k), from joblib's active backend: cores or a cluster."""
    options = settings.options
    sized = size_parameter(options.partitioner) is not None
    jobs = (
        delayed(_relabel)(
            sample,
            replace(
                settings, seed=seed, options=replace(options, k=k if sized else None, n_jobs=1)
            ),
            change == "rows",
        )
        for change, seed, k in plans
    )
    with progress_bar(len(plans), progress) as begin:
        workers = Parallel(options.n_jobs, return_as="generator")
        for (change, _, _), labels in zip(plans, workers(jobs), strict=True):
            begin(f"changing {change}")
            yield labels


def _relabel(sample: Sample, settings: Settings, resample: bool) -> np.ndarray | None:
    """Labels of the original rows under a new fit, or None if it could not be made."""
    training = _resampled(sample, stream(settings.seed, "resample")) if resample else sample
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
