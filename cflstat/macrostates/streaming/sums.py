"""All that is kept of a partition's rows. The sums of two partitions add up, field by field."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from cflstat.data.account import RowAccount
from cflstat.infer.population import ControlSums
from cflstat.infer.ratios import RatioSums
from cflstat.infer.support import CellCounts


@dataclass(frozen=True, eq=False)
class _Additive:
    def __add__(self, other: Self) -> Self:
        names = (field.name for field in fields(self))
        return type(self)(*(_added(getattr(self, name), getattr(other, name)) for name in names))


def _added(first: Any, second: Any) -> Any:
    if first is None:
        return second
    if second is None:
        return first
    if isinstance(first, dict):
        return {key: _added(first[key], second[key]) for key in first}
    if isinstance(first, tuple):
        return tuple(map(_added, first, second, strict=True))
    return first + second


@dataclass(frozen=True, eq=False)
class ProfileSums(_Additive):
    """By macrostate, rows, weight and `weighted_sums`. In all, the rows that lack a covariate."""

    rows: np.ndarray
    weight: np.ndarray
    values: np.ndarray
    incomplete: int


@dataclass(frozen=True, eq=False)
class EffectSums(_Additive):
    """`ratios` and `controls` are by estimand. `first_stage` is empty without an instrument."""

    ratios: dict[str, tuple[RatioSums, ...]]
    first_stage: tuple[RatioSums, ...]
    cells: CellCounts
    controls: dict[str, ControlSums]
    by_predicted_effect: tuple[RatioSums, ...]
    arm_sizes: np.ndarray
    tally: np.ndarray

    def pooled(self) -> EffectSums:
        """With all macrostates as one, in the sums that an overall effect needs."""
        return replace(
            self,
            ratios={name: tuple(map(RatioSums.pooled, sums)) for name, sums in self.ratios.items()},
            first_stage=tuple(map(RatioSums.pooled, self.first_stage)),
            cells=self.cells.pooled(),
        )


@dataclass(frozen=True, eq=False)
class Sums(_Additive):
    """A partition without a usable row has only its `account`."""

    account: RowAccount
    profile: ProfileSums | None = None
    effects: EffectSums | None = None
