"""Which covariates define the macrostates, by permutation importance (Breiman 2001)."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd

from cflstat._base.folds import subsample_rows
from cflstat._base.runtime import in_threads, stream
from cflstat.coarsening.halves import Half, Halves
from cflstat.coarsening.likelihood import group_distributions, weighted_mean
from cflstat.data.sample import Sample
from cflstat.infer.covariance import InfluenceEstimate, average
from cflstat.infer.intervals import estimate_table
from cflstat.learn.task import Task
from cflstat.macrostates.stages import Stages

# Each of p covariates has n rows of p values labelled again, so time grows as n p^2. n is chosen
# to keep that product near this budget,
_PERMUTED_CELLS = 4_000_000
# but within these limits: fewer rows give wide intervals, and more add little precision.
_FEWEST_PERMUTED_ROWS = 1_500
_MOST_PERMUTED_ROWS = 15_000
# Shrinks a macrostate's distribution slightly towards the overall one, so that a bin which its
# training rows happened to miss does not dominate the loss.
_PRIOR_ROWS = 5

# Two macrostates, the lower first, or None for a move between any two.
type _Pair = tuple[int, int] | None


@dataclass(frozen=True, eq=False)
class _Loss:
    """The log likelihood that one half loses, and the share of its rows that `moved`."""

    mean: InfluenceEstimate
    moved: float


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """Rows that `model` never saw. `log_likelihood` is theirs under each macrostate, rows by k."""

    model: Half
    sample: Sample
    labels: np.ndarray
    log_likelihood: np.ndarray
    permutation: np.ndarray

    def losses(self, covariate: int, pairs: list[_Pair]) -> list[_Loss]:
        """For each pair, from the rows that permuting the covariate moves between its two."""
        columns = list(self.sample.covariates)
        columns[covariate] = columns[covariate].take(self.permutation)
        before, after = self.labels, self.model.label(columns)
        rows = np.arange(len(self.sample))
        loss = self.log_likelihood[rows, before] - self.log_likelihood[rows, after]
        lower, higher = np.minimum(before, after), np.maximum(before, after)

        losses = []
        for pair in pairs:
            moved = before != after if pair is None else (lower == pair[0]) & (higher == pair[1])
            mean = weighted_mean(np.where(moved, loss, 0), self.sample.sampling)
            losses.append(_Loss(mean, float(np.average(moved, weights=self.sample.weights))))
        return losses


def importance_table(halves: Halves, by_pair: bool, level: float) -> pd.DataFrame:
    """Each covariate's importance with its interval, the largest first.

        importance_j = mean_i [log q(y_i | m(x_i)) - log q(y_i | m(x_i with covariate j permuted))]

    The macrostates m and their outcome distributions q are learned on one half of the rows, the
    mean is over the other, and the two halves are averaged. `by_pair` splits the mean by the two
    macrostates between which a row moves. The interval is conditional on m, q and the permutation.
    """
    covariates = halves.sample.covariates
    pairs: list[_Pair] = list(combinations(range(halves.k), 2)) if by_pair else [None]
    task = Stages(halves.sample, halves.settings).task
    rng = stream(halves.settings.seed, "importance")
    held_out = [_held_out(halves, fold, task, rng) for fold in (0, 1)]

    def of_covariate(covariate: int) -> list[pd.DataFrame]:
        by_half = [half.losses(covariate, pairs) for half in held_out]
        name = covariates[covariate].name
        return [_table_row(name, losses, level) for losses in zip(*by_half, strict=True)]

    by_covariate = in_threads(of_covariate, range(len(covariates)))
    tables = []
    for pair, rows in zip(pairs, zip(*by_covariate, strict=True), strict=True):
        table = pd.concat(rows).sort_values("importance", ascending=False, kind="stable")
        if pair is not None:
            table.insert(0, "pair", f"{pair[0] + 1} and {pair[1] + 1}")
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _held_out(halves: Halves, fold: int, task: Task, rng: np.random.Generator) -> _HeldOut:
    model, labels = halves.models[fold], halves.labels[fold]
    affordable = _PERMUTED_CELLS / len(halves.sample.covariates) ** 2
    most_rows = int(np.clip(affordable, _FEWEST_PERMUTED_ROWS, _MOST_PERMUTED_ROWS))
    rows = np.flatnonzero(model.held_out)
    rows = rows[subsample_rows(len(rows), most_rows)]

    distributions = group_distributions(task, labels, halves.k, ~model.held_out, _PRIOR_ROWS)
    classes = task.classes.take(rows)
    log_likelihood = np.column_stack([classes.log_likelihood(one[None]) for one in distributions])
    return _HeldOut(
        model, halves.sample.take(rows), labels[rows], log_likelihood, rng.permutation(len(rows))
    )


def _table_row(covariate: str, losses: tuple[_Loss, ...], level: float) -> pd.DataFrame:
    # A covariate that moves no row loses exactly 0. That is an answer, so it is not withheld.
    mean = replace(average(loss.mean for loss in losses), withheld=(None,))
    with np.errstate(invalid="ignore", divide="ignore"):
        row = estimate_table(mean, pd.DataFrame({"covariate": [covariate]}), level)
    row = row[["covariate", "estimate", "conf_low", "conf_high"]]
    moved = np.mean([loss.moved for loss in losses])
    return row.rename(columns={"estimate": "importance"}).assign(moved=moved)
