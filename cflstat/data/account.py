"""What becomes of each row of a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cflstat.data.column import Column


@dataclass(frozen=True)
class RowAccount:
    """What became of every row of the table."""

    total: int
    dropped: dict[str, int]

    @property
    def used(self) -> int:
        return self.total - sum(self.dropped.values())

    def __add__(self, other: RowAccount) -> RowAccount:
        dropped = Counter(self.dropped) + Counter(other.dropped)
        return RowAccount(self.total + other.total, dict(dropped))

    def __str__(self) -> str:
        text = f"{self.used:,} of {self.total:,} used"
        reasons = [f"{rows:,} {reason}" for reason, rows in self.dropped.items()]
        return f"{text}; dropped: {', '.join(reasons)}" if reasons else text


class RowFilter:
    """Drops rows one reason at a time, so that each is counted once."""

    def __init__(self, total: int) -> None:
        self.kept = np.ones(total, bool)
        self._dropped: dict[str, int] = {}

    def drop(self, rows: np.ndarray, reason: str) -> None:
        if lost := int((rows & self.kept).sum()):
            self._dropped[reason] = self._dropped.get(reason, 0) + lost
            self.kept &= ~rows

    def drop_missing(self, columns: Sequence[Column | None]) -> None:
        for column in columns:
            if column is not None:
                self.drop(column.missing, f"without {column.name}")

    @property
    def account(self) -> RowAccount:
        return RowAccount(len(self.kept), dict(self._dropped))
