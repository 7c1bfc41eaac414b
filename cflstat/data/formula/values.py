"""R's values, as an expression sees them, and the scope in which it is evaluated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data import labelled
from cflstat.data.column import Column
from cflstat.data.damage import check_spelling, check_text
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.series import Kind, collated, date_factor, kind_of, zone_of
from cflstat.data.table import Table

Memory = dict[str, np.ndarray]
LOGICAL_LEVELS = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Vector:
    """An R vector as floats with NaN for NA: one for each row, or constants such as c(1, 2).

    Attributes
    ----------
    kind
        Any but DURATION, which is read as a number of days.
    values
        For text and factors, positions in `levels`. For dates, days since 1970.
    per_row
        Whether it has a value for each row of the table.
    labels
        The name of each code, for a labelled column.
    source
        The name of the column, if it was read as it is.
    has_arithmetic
        False after factor() of a labelled column, which can still be compared with its codes.
    zone
        The time zone of a time. Its local time is used in comparisons with dates.
    """

    kind: Kind
    values: np.ndarray
    per_row: bool = False
    levels: tuple[str, ...] | None = None
    ordered: bool = False
    labels: labelled.Labels | None = None
    source: str = ""
    has_arithmetic: bool = True
    zone: Any = None

    @classmethod
    def of(cls, *items: bool | float | str | None) -> Vector:
        """Constants, of the most general kind among them. None is NA."""
        if any(isinstance(item, str) for item in items):
            levels = collated({item for item in items if isinstance(item, str)})
            positions: dict[Any, int] = {level: at for at, level in enumerate(levels)}
            values = np.array([positions.get(item) for item in items], float)
            return cls(Kind.TEXT, values, levels=levels)
        logical = all(item is None or isinstance(item, bool) for item in items)
        return cls(Kind.LOGICAL if logical else Kind.NUMBER, np.array(items, float))

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def column(self) -> Column:
        return Column(
            self.source, self.values, self.levels, self.ordered, logical=self.kind is Kind.LOGICAL
        )

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each level's position."""
        return {level: at for at, level in enumerate(self.levels or ())}

    @cached_property
    def folded_levels(self) -> set[str]:
        """The levels without case or padding."""
        return {level.strip().casefold() for level in self.levels or ()}

    @property
    def codes(self) -> np.ndarray:
        """The values, with a labelled factor's own codes in place of positions."""
        if self.levels is None or self.labels is None:
            return self.values
        code_of = {name: code for code, name in self.labels.items()}
        return np.array([*(code_of[level] for level in self.levels), np.nan])[self.column.codes]

    def items(self) -> list[Any]:
        """Constants as Python's values, with None for NA."""
        if self.per_row:
            raise UnsupportedError("a column stands where constants are needed.")
        convert: Any = bool if self.kind is Kind.LOGICAL else float
        if (levels := self.levels) is not None:
            return [None if np.isnan(at) else levels[int(at)] for at in self.values]
        return [None if np.isnan(value) else convert(value) for value in self.values]

    def as_factor(self) -> Vector:
        """As a factor, with all the levels that it declares or else with its distinct values."""
        if self.kind is Kind.LOGICAL:
            return replace(self, kind=Kind.FACTOR, levels=LOGICAL_LEVELS)
        if self.levels is not None:
            return replace(self, kind=Kind.FACTOR)
        if self.kind is Kind.DATE:
            column = date_factor(self.column, self.zone)
        else:
            column = self.column.as_factor()
        return replace(self.with_column(column), labels=None)

    def with_column(self, column: Column) -> Vector:
        """The vector with the values and levels of the factor `column`."""
        return replace(
            self,
            kind=Kind.FACTOR,
            values=column.values,
            levels=column.levels,
            ordered=column.ordered,
        )


class Statistic(Enum):
    """The kind of a remembered statistic, which decides how `privacy` protects it."""

    MEAN = auto()
    SPREAD = auto()  # an SD or a variance
    ORDER = auto()  # a quantile, an extreme or another value of the column
    KNOTS = auto()  # of a spline
    EQUAL_BREAKS = auto()  # of cut(x, n), which all follow from the two extremes


@dataclass(frozen=True, eq=False)
class Source:
    """The values from which a remembered statistic was computed, for `privacy` to examine."""

    values: np.ndarray
    statistic: Statistic


@dataclass(eq=False)
class Scope:
    """The state of one evaluation of the variable `name`.

    Attributes
    ----------
    memory
        The statistics of the training data, such as means and knots. See `remember`.
    new_rows
        Whether the table is not the training data, so that a level may be absent by chance.
    active
        The rows to which the current branch of an ifelse() applies. Faults count only there.
    undefined
        The rows in which arithmetic gave NaN from values that were present.
    nonresponse
        Rows in which a code for no answer entered arithmetic, each with its error.
    sources
        What each statistic that this evaluation added to `memory` was computed from.
    remembered
        The number of calls of `remember` so far.
    """

    table: Table
    name: str
    memory: Memory
    new_rows: bool = False
    active: np.ndarray | bool = True
    undefined: np.ndarray | bool = False
    nonresponse: list[tuple[np.ndarray, CflstatError]] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    remembered: int = 0

    def read(self, name: str, checked: bool = True) -> Vector:
        """A column of the table. In text that is `checked`, 'Yes' beside 'yes' is refused."""
        column = self.table.unchecked(name)
        series = self.table.series(name)
        kind = kind_of(series)
        if kind is Kind.TEXT and checked:
            check_spelling(column)
        return Vector(
            Kind.NUMBER if kind is Kind.DURATION else kind,
            column.values,
            per_row=True,
            levels=column.levels,
            ordered=column.ordered,
            labels=self.table.value_labels(name),
            source=name,
            zone=zone_of(series),
        )

    def numbers(self, x: Vector) -> np.ndarray:
        """The values for arithmetic: of a labelled column, its codes."""
        if x.levels is not None and (x.labels is None or not x.has_arithmetic):
            if x.kind is Kind.TEXT and x.source:
                check_text(x.column)
            raise UnsupportedError(
                f"{repr(x.source) if x.source else 'one part'} is a factor or text, so it has no"
                " arithmetic. Compare it with a level, or convert it to numbers."
            )
        values = x.codes
        if x.labels and (codes := labelled.nonresponse_codes(values, x.labels)):
            error = labelled.nonresponse_error(x.source, codes, x.labels)
            self.nonresponse.append((np.isin(values, codes) & self.active, error))
        return values

    def check(self, missing: np.ndarray) -> None:
        """Refuse a result that a fault has affected. `missing` marks the result's missing rows."""
        for rows, error in self.nonresponse:
            if (rows & ~missing).any():
                raise error
        if count := int((self.undefined & missing).sum()):
            raise CflstatError(
                f"it is undefined in {count:,} rows, as for the logarithm of a negative number."
                " Choose another transformation or set those values to missing."
            )

    @contextmanager
    def in_branch(self, rows: np.ndarray | bool) -> Iterator[None]:
        """Count faults only in these rows, for a branch of an ifelse()."""
        before = self.active
        self.active = before & rows
        yield
        self.active = before

    @contextmanager
    def all_rows(self) -> Iterator[None]:
        """Count faults afresh and in every row, for the argument of a mean or of a spline."""
        before = self.active, self.undefined, self.nonresponse
        self.active = True
        self.undefined = False
        self.nonresponse = []
        yield
        self.active, self.undefined, self.nonresponse = before

    def remember(self, compute: Callable[[], Any], source: Source | None = None) -> np.ndarray:
        """A statistic of the training data, so that new rows are transformed as those were.

        It is computed only if the memory lacks it. Its key is the variable's name and the number
        of this call, so the order of calls within a function is part of the saved format.
        """
        key = f"{self.remembered}:{self.name}"
        self.remembered += 1
        if key not in self.memory:
            self.memory[key] = np.asarray(compute(), dtype=float)
            if source is not None:
                self.sources[key] = source
        return self.memory[key]


def elementwise(kind: Kind, values: np.ndarray, *operands: Vector) -> Vector:
    """The result of an elementwise operation, which is per row if any operand is."""
    return Vector(kind, np.asarray(values, float), any(one.per_row for one in operands))


def check_lengths(*operands: Vector) -> None:
    """Refuse unequal lengths. R would recycle c(1, 2) along the rows, which is never meant."""
    longer = [one for one in operands if one.per_row or len(one.values) != 1]
    if len({(one.per_row, len(one.values)) for one in longer}) > 1:
        raise CflstatError(
            "several constants would take turns along the rows. To match any of them, use %in%."
        )


def single(x: Vector, what: str) -> Any:
    """The one constant that the argument `what` must be."""
    items = x.items()
    if len(items) != 1 or items[0] is None:
        raise UnsupportedError(f"{what} must be one value.")
    return items[0]


def flag(x: Vector | None, what: str, default: bool) -> bool:
    """The TRUE or FALSE that the optional argument `what` must be."""
    if x is not None and x.levels is not None:
        raise UnsupportedError(f"{what} must be TRUE or FALSE.")
    return default if x is None else bool(single(x, what))


def whole(x: Vector, what: str, low: int, high: int) -> int:
    """The whole number from `low` to `high` that the argument `what` must be."""
    value = single(x, what)
    if isinstance(value, str) or not low <= value <= high or value != int(value):
        raise UnsupportedError(f"{what} must be a whole number from {low:,} to {high:,}.")
    return int(value)
