"""Which outcome, arm and group each entry of a vector of effects belongs to."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Layout:
    """Effects run over `outcomes`, within each over the arms after the first, then `groups`."""

    outcomes: tuple[str, ...]
    arms: tuple[str, ...]
    groups: int

    @property
    def blocks(self) -> int:
        """The number of pairs of an outcome and a treated arm."""
        return len(self.outcomes) * (len(self.arms) - 1)

    def labels(self, terms: Sequence[str], **columns: Sequence[object]) -> pd.DataFrame:
        """One row for each term in each block. Terms name their block when there are several."""
        rows = []
        for outcome in self.outcomes:
            for arm in self.arms[1:]:
                contrast = f"{arm} - {self.arms[0]}"
                prefix = ""
                if len(self.outcomes) > 1:
                    prefix += f"{outcome}: "
                if len(self.arms) > 2:
                    prefix += f"{contrast}: "
                for at, term in enumerate(terms):
                    given = {name: values[at] for name, values in columns.items()}
                    rows.append(
                        {"term": prefix + term, **given, "contrast": contrast, "outcome": outcome}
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
