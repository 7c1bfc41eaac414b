"""Who is in each macrostate: means, and rules in words."""

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat.data.account import RowAccount
from cflstat.data.column import Column
from cflstat.data.disclosure import (
    FEWEST_PEOPLE,
    OTHER,
    head_counts,
    people_of,
    rests_on_few,
    with_rare_levels,
)
from cflstat.data.sample import Sample
from cflstat.data.table import unused_name
from cflstat.infer.diagnostics import numeric_parts, spread, weighted_means
from cflstat.infer.regression.groups import dummies
from cflstat.learn.model import Information
from cflstat.learn.rules import find_rules
from cflstat.macrostates.records import Description
from cflstat.report.results import Rules

_MOST_BARS = 12


def describe(
    sample: Sample,
    labels: np.ndarray,
    account: RowAccount,
    information: Information | None,
    notes: tuple[str, ...],
) -> Description:
    k, measures = int(labels.max()) + 1, sample.measures()
    columns = [*measures, *numeric_parts(sample.covariates)]
    found = weighted_means(columns, lambda rows: membership(labels[rows], k, sample.weights[rows]))
    means = {column.name: own for column, own in zip(columns, found, strict=True)}
    shares = np.bincount(labels, sample.weights) / sample.weights.sum()
    sizes = {"n": np.r_[np.bincount(labels), len(labels)], "share": np.r_[shares, 1]}
    sizes = {unused_name(name, means): values for name, values in sizes.items()}
    spreads = {column.name: spread(column) for column in columns}
    people = people_of(sample.clusters)
    personal = {column.name: _personal(column, labels, k, people) for column in columns}
    return Description(
        k=k,
        account=account,
        clusters=None if sample.clusters is None else int(sample.clusters.max()) + 1,
        outcomes=tuple(measure.name for measure in measures),
        profile=pd.DataFrame({**sizes, **means}),
        spread=np.array(list(spreads.values())),
        rules=summarise_rules(sample, labels, 3 if k <= 4 else 4),
        information=information,
        notes=(*notes, *incomplete_note(sample.incomplete)),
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


def incomplete_note(rows: int) -> list[str]:
    return [f"{rows:,} rows lack a covariate; they are kept, marked as missing."] * bool(rows)


def membership(labels: np.ndarray, k: int, weights: np.ndarray) -> np.ndarray:
    """Rows' weights in each macrostate, and lastly in the whole sample."""
    return np.column_stack([dummies(labels, k), np.ones(len(labels))]) * weights[:, None]


def standard_profile(description: Description, most: int = 40) -> pd.DataFrame:
    """Each macrostate's means less the sample's, in SDs, for the variables that differ most."""
    means = description.profile.iloc[:, 2:]
    overall = means.iloc[-1].fillna(means.iloc[:-1].mean())  # it may have been blanked
    gaps = (means.iloc[:-1] - overall) / np.where(description.spread > 0, description.spread, 1)
    telling = np.argsort(-gaps.abs().max().fillna(0).to_numpy(), kind="stable")[:most]
    rows = [
        (s + 1, description.profile.iloc[s, 1], gaps.columns[at], gaps.iloc[s, at])
        for at in sorted(telling)
        for s in range(len(gaps))
    ]
    return pd.DataFrame(rows, columns=["macrostate", "share", "variable", "difference"])


def distribution_by_group(
    column: Column, sample: Sample, labels: np.ndarray
) -> tuple[dict[tuple[int, str], np.ndarray], np.ndarray | list[str]]:
    """Shares in each macrostate and arm that is not too small, and the bins' edges or names.

    The outer bins take in the tails, so that no edge is one person's extreme value.
    """
    from matplotlib.ticker import MaxNLocator

    present = column.values[~column.missing]
    places: np.ndarray | list[str]
    if column.levels is None and len(np.unique(present[:10_000])) > _MOST_BARS:
        tail = min(max(0.005, FEWEST_PEOPLE / len(present)), 0.2)
        low, high = np.quantile(present, [tail, 1 - tail])
        count = int(np.clip(len(present) ** 0.5 / 1.5, 8, 40))
        whole = bool((present == present.round()).all())
        ticks = MaxNLocator(count, integer=whole, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        places, size = np.asarray(ticks) - 0.5 * (whole and high - low < 200), len(ticks) - 1
        codes = np.clip(np.searchsorted(places, column.values, "right") - 1, 0, size - 1)
    else:
        factor = with_rare_levels(column.as_factor(), people_of(sample.clusters))
        levels = factor.levels or ()
        names = tuple(levels[at] for at in factor.commonest(_MOST_BARS))
        places = [*names, *[OTHER] * (len(names) < len(levels))]
        codes, size = factor.with_levels(names).codes % (len(names) + 1), len(places)
    shares = {}
    for state in np.unique(labels):
        for arm, name in enumerate(sample.arms or ("",)):
            rows = (labels == state) & (sample.arm == arm) & ~column.missing
            if rows.sum() >= FEWEST_PEOPLE:
                totals = np.bincount(codes[rows], sample.weights[rows], size)
                series = f"{sample.treatment.name} = {name}" if sample.treatment else ""
                shares[int(state) + 1, series] = totals / totals.sum()
    if not shares:
        raise CflstatError(f"Too few rows have {column.name!r} to plot its distribution.")
    return shares, places


def summarise_rules(sample: Sample, labels: np.ndarray, depth: int) -> Rules:
    weights, rows = sample.weights / sample.weights.sum(), []
    for state, wording, meets in find_rules(sample.covariates, labels, sample.weights, depth):
        if share := weights[meets].sum():
            accuracy = weights[meets & (labels == state)].sum() / share
            rows.append((state + 1, wording, int(meets.sum()), share, accuracy))
    table = pd.DataFrame(rows, columns=["macrostate", "rule", "n", "share", "accuracy"])
    agreement = float(table["share"] @ table["accuracy"])
    note = f"These rules put {agreement:.0%} of rows in their own macrostate."
    if unnamed := sorted(set(range(1, labels.max() + 2)) - set(table["macrostate"])):
        note += f" No simple rule describes macrostate {', '.join(map(str, unnamed))}."
    return Rules("Macrostates in words", table, (note,), agreement=agreement)
