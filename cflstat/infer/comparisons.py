"""Naming a vector of effects, and comparing its groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import special

from cflstat._base.errors import fraction
from cflstat.infer.covariance import Joint, critical_value, wald, withheld_test
from cflstat.report.results import HypothesisTest


@dataclass(frozen=True)
class Layout:
    """Effects run over `outcomes`, within each over the arms after the first, then `groups`."""

    outcomes: tuple[str, ...]
    arms: tuple[str, ...]
    groups: int

    @property
    def blocks(self) -> int:
        return len(self.outcomes) * (len(self.arms) - 1)

    def labels(self, terms: Sequence[str], **columns: Sequence[object]) -> pd.DataFrame:
        """One row for each term in each block. Terms name their block when there are several."""
        rows = []
        for outcome in self.outcomes:
            for arm in self.arms[1:]:
                contrast = f"{arm} - {self.arms[0]}"
                prefix = f"{outcome}: " * (len(self.outcomes) > 1)
                prefix += f"{contrast}: " * (len(self.arms) > 2)
                for at, term in enumerate(terms):
                    own = {name: values[at] for name, values in columns.items()}
                    rows.append(
                        {"term": prefix + term, **own, "contrast": contrast, "outcome": outcome}
                    )
        return pd.DataFrame(rows, columns=["term", *columns, "contrast", "outcome"])

    def macrostates(self) -> pd.DataFrame:
        states = range(1, self.groups + 1)
        return self.labels([f"macrostate {state}" for state in states], macrostate=states)

    def named(self, factor: str, levels: Sequence[str]) -> pd.DataFrame:
        """Labels for the user's own groups."""
        return self.labels([f"{factor}={level}" for level in levels], group=levels)

    def pairs(self) -> tuple[np.ndarray, pd.DataFrame]:
        """The matrix that takes every later macrostate less every earlier one, and its labels."""
        pairs = np.array(list(combinations(range(self.groups), 2)), dtype=int).reshape(-1, 2)
        unit = np.eye(self.groups)
        matrix = np.kron(np.eye(self.blocks), unit[pairs[:, 1]] - unit[pairs[:, 0]])
        terms = [f"macrostate {later} - {earlier}" for earlier, later in pairs + 1]
        return matrix, self.labels(terms, macrostate=pairs[:, 1] + 1, versus=pairs[:, 0] + 1)


def equality_test(effects: Joint, groups: int, null: str, hotelling: bool = True) -> HypothesisTest:
    """That within each block, all the effects that have an interval are equal: a Wald test."""
    unit, rows = np.eye(len(effects.estimate)), []
    for block in np.arange(len(unit)).reshape(-1, groups):
        usable = block[effects.usable[block]]
        rows += [unit[other] - unit[usable[0]] for other in usable[1:]]
    if not rows:
        return withheld_test(null, "fewer than two groups have an estimate to compare")
    matrix = np.array(rows)
    test = wald(effects.combine(matrix), null, effects.hotelling_df(matrix) if hotelling else None)
    left_out = "Effects whose intervals are withheld take no part in this test."
    return test if effects.usable.all() else replace(test, notes=(left_out,))


def detectable(joint: Joint, power: float, level: float) -> np.ndarray:
    """The true size at which each two-sided test would reject with the given chance."""
    margin = special.stdtrit(joint.df, fraction("power", power))
    return (critical_value(joint.df, fraction("level", level)) + margin) * joint.std_error
