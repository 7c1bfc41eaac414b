"""How far macrostates move when everything is learned again."""

from dataclasses import replace

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from cflstat.data.sample import Sample
from cflstat.errors import CflstatError
from cflstat.learn.partition import size_parameter
from cflstat.records import Settings
from cflstat.results import Stability
from cflstat.runtime import child_seed, one_thread, progress_bar, stream
from cflstat.stages import Stages


def measure_stability(
    sample: Sample, settings: Settings, labels: np.ndarray, refits: int, progress: bool | None
) -> Stability:
    k, rng = int(labels.max()) + 1, stream(settings.seed, "stability")
    sized = size_parameter(settings.options.partitioner) is not None
    plans = [(change, child_seed(rng), k) for change in ("rows", "seed") for _ in range(refits)]
    plans += [("k", settings.seed, other) for other in (k - 1, k + 1) if sized and other > 0]
    jobs = (
        delayed(_relabel)(
            sample,
            replace(
                settings,
                seed=seed,
                options=replace(settings.options, k=size if sized else None, n_jobs=1),
            ),
            change == "rows",
        )
        for change, seed, size in plans
    )
    overlaps: dict[str, list[np.ndarray]] = {}
    agreements: dict[str, list[float]] = {}
    with progress_bar(len(plans), progress) as begin:
        found = Parallel(settings.options.n_jobs, return_as="generator")(jobs)
        for (change, _, _), other in zip(plans, found, strict=True):
            begin(f"changing {change}")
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
