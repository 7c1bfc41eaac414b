"""Who is in each macrostate: means, and rules in words."""

import numpy as np
import pandas as pd

from cflstat._base.notes import IncompleteRows, Note
from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.disclosure import (
    FEWEST_PEOPLE,
    head_counts,
    people_of,
    rests_on_few,
    with_rare_levels,
)
from cflstat.data.sample import Sample
from cflstat.data.table import unused_name
from cflstat.infer.groups import dummies
from cflstat.infer.means import means_of, numeric_parts, standard_deviation, weighted_sums
from cflstat.learn.model import Information
from cflstat.learn.rules import find_rules
from cflstat.macrostates.records import Description, RuleTable

# More variables than this make a figure of the profile illegible.
_MOST_PLOTTED = 40


def describe(
    sample: Sample,
    labels: np.ndarray,
    account: RowAccount,
    information: Information | None,
    notes: tuple[Note, ...],
) -> Description:
    labels, measures = labels.astype(np.intp), sample.measures()
    k, columns = int(labels.max()) + 1, [*measures, *numeric_parts(sample.covariates)]
    sums = weighted_sums(columns, lambda rows: membership(labels[rows], k, sample.weights[rows]))
    means = {column.name: mean for column, mean in zip(columns, means_of(sums), strict=True)}
    shares = np.bincount(labels, sample.weights) / sample.weights.sum()
    sizes = {"n": np.r_[np.bincount(labels), len(labels)], "share": np.r_[shares, 1]}
    sizes = {unused_name(name, means): values for name, values in sizes.items()}
    spreads = {column.name: standard_deviation(column) for column in columns}
    people = people_of(sample.clusters)
    personal = {column.name: _personal(column, labels, k, people) for column in columns}
    return Description(
        k=k,
        account=account,
        clusters=None if sample.clusters is None else int(sample.clusters.max()) + 1,
        outcomes=tuple(measure.name for measure in measures),
        profile=pd.DataFrame({**sizes, **means}),
        spread=np.array(list(spreads.values())),
        rules=summarise_rules(sample, labels),
        information=information,
        notes=(*notes, *incomplete_notes(sample.incomplete)),
        outcome_levels=tuple(map(_nameable_levels, sample.outcomes)),
        personal=np.column_stack(list(personal.values())),
    )


def _personal(column: Column, labels: np.ndarray, k: int, people: np.ndarray | None) -> np.ndarray:
    """In which macrostates the column's mean describes too few people."""
    if rests_on_few(column.values):
        return np.ones(k, bool)
    if people is None and not column.missing.any():
        return np.zeros(k, bool)  # only a macrostate's size can then be too small
    counts = head_counts(np.where(column.missing, -1, labels), k, people)
    return (counts > 0) & (counts < FEWEST_PEOPLE)


def _nameable_levels(outcome: Column) -> tuple[str, ...] | None:
    """A rare point of an ordered scale keeps its place, but not its name."""
    levels = outcome.levels or ()
    if len(levels) <= 2 or not outcome.ordered:
        return outcome.levels
    rare = with_rare_levels(outcome).rare
    return tuple(f"({at + 1})" if at in rare else level for at, level in enumerate(levels))


def incomplete_notes(rows: int) -> list[IncompleteRows]:
    return [IncompleteRows(rows)] if rows else []


def membership(labels: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
    """Rows' weights in each macrostate, and lastly in the whole sample."""
    return np.column_stack([dummies(labels, k), np.ones(len(labels))]) * weights[:, None]


def standard_profile(description: Description) -> pd.DataFrame:
    """Each macrostate's means less the sample's, in SDs, for the variables that differ most."""
    means = description.profile.iloc[:, 2:]
    overall = means.iloc[-1].fillna(means.iloc[:-1].mean())  # it may have been blanked
    gaps = (means.iloc[:-1] - overall) / np.where(description.spread > 0, description.spread, 1)
    telling = np.argsort(-gaps.abs().max().fillna(0).to_numpy(), kind="stable")[:_MOST_PLOTTED]
    rows = [
        (s + 1, description.profile.iloc[s, 1], gaps.columns[at], gaps.iloc[s, at])
        for at in sorted(telling)
        for s in range(len(gaps))
    ]
    return pd.DataFrame(rows, columns=["macrostate", "share", "variable", "difference"])


def summarise_rules(sample: Sample, labels: np.ndarray, depth: int | None = None) -> RuleTable:
    """By default the tree is deep enough for two leaves a macrostate, up to 16 leaves."""
    k = int(labels.max()) + 1
    if depth is None:
        depth = 3 if k <= 4 else 4
    weights, rows = sample.weights / sample.weights.sum(), []
    for state, rule, meets in find_rules(sample.covariates, labels, sample.weights, depth):
        if share := weights[meets].sum():
            accuracy = weights[meets & (labels == state)].sum() / share
            rows.append((state + 1, rule, int(meets.sum()), share, accuracy))
    table = pd.DataFrame(rows, columns=["macrostate", "rule", "n", "share", "accuracy"])
    undescribed = sorted(set(range(1, k + 1)) - set(table["macrostate"]))
    return RuleTable(table, float(table["share"] @ table["accuracy"]), tuple(undescribed))
