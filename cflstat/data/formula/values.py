"""R's values, as an expression sees them, and the scope in which it is evaluated."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat.data import labelled
from cflstat.data.column import Column
from cflstat.data.damage import check_spelling, check_text
from cflstat.data.formula.syntax import UnsupportedError
from cflstat.data.series import collated, dated, kind_of, zone_of
from cflstat.data.table import Table

Memory = dict[str, np.ndarray]
LOGICAL_LEVELS = ("FALSE", "TRUE")


@dataclass(frozen=True, eq=False)
class Vector:
    """Floats with NaN for NA: one for each row, or constants such as c(1, 2).

    `kind` is 'number', 'logical', 'date', 'text' or 'factor'. The last two hold positions in
    `levels`. `labels` names the codes of a labelled column, and `source` a column read as is.
    A factor made of a labelled column still answers to its codes, but no longer `has_arithmetic`.
    Times in a `zone` meet dates as its clocks show them.
    """

    kind: str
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
        """Constants, of the most general kind among them."""
        if any(isinstance(item, str) for item in items):
            levels = collated({item for item in items if isinstance(item, str)})
            places: dict[Any, int] = {level: at for at, level in enumerate(levels)}
            return cls("text", np.array([places.get(one) for one in items], float), levels=levels)
        logical = all(item is None or isinstance(item, bool) for item in items)
        return cls("logical" if logical else "number", np.array(items, float))

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def column(self) -> Column:
        return Column(
            self.source, self.values, self.levels, self.ordered, logical=self.kind == "logical"
        )

    @cached_property
    def places(self) -> dict[str, int]:
        """Each level's position."""
        return {level: at for at, level in enumerate(self.levels or ())}

    @cached_property
    def folded(self) -> set[str]:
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
        convert: Any = bool if self.kind == "logical" else float
        if (levels := self.levels) is not None:
            return [None if np.isnan(at) else levels[int(at)] for at in self.values]
        return [None if np.isnan(value) else convert(value) for value in self.values]

    def as_factor(self) -> Vector:
        """With all the levels that it declares, or else its distinct values."""
        if self.kind == "logical":
            return replace(self, kind="factor", levels=LOGICAL_LEVELS)
        if self.levels is not None:
            return replace(self, kind="factor")
        column = dated(self.column, self.zone) if self.kind == "date" else self.column.as_factor()
        return replace(self.with_column(column), labels=None)

    def with_column(self, column: Column) -> Vector:
        """As this factor."""
        levels, ordered = column.levels, column.ordered
        return replace(self, kind="factor", values=column.values, levels=levels, ordered=ordered)


@dataclass(frozen=True, eq=False)
class OrderStatistic:
    """What a remembered median, extreme or knot was taken from, for `privacy` to examine."""

    values: np.ndarray
    role: str


@dataclass(eq=False)
class Scope:
    """One evaluation of the variable `name`.

    `memory` holds the means and knots of the training data. On `new_rows` a level may be absent
    by chance, so naming it is no mistake. `active` marks the rows that the present branch of an
    ifelse() serves. Faults count only there, and only if they reach the result.
    """

    table: Table
    name: str
    memory: Memory
    new_rows: bool = False
    active: np.ndarray | bool = True
    undefined: np.ndarray | bool = False
    nonresponse: list[tuple[np.ndarray, CflstatError]] = field(default_factory=list)
    order_statistics: dict[str, OrderStatistic] = field(default_factory=dict)
    remembered: int = 0

    def read(self, name: str, checked: bool = True) -> Vector:
        """In text that is `checked`, 'Yes' beside 'yes' must not pass as two values."""
        column, series = self.table.unchecked(name), self.table.series(name)
        kind = kind_of(series)
        if kind == "text" and checked:
            check_spelling(column)
        kind, labels = "number" if kind == "duration" else kind, self.table.value_labels(name)
        return Vector(
            kind,
            column.values,
            True,
            column.levels,
            column.ordered,
            labels,
            name,
            zone=zone_of(series),
        )

    def numbers(self, x: Vector) -> np.ndarray:
        """The values for arithmetic: of a labelled column, its codes."""
        if x.levels is not None and (x.labels is None or not x.has_arithmetic):
            if x.kind == "text" and x.source:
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
        """Refuse a result, `missing` in these rows, that a fault has reached."""
        for rows, error in self.nonresponse:
            if (rows & ~missing).any():
                raise error
        if count := int((self.undefined & missing).sum()):
            raise CflstatError(
                f"it is undefined in {count:,} rows, as for the logarithm of a negative number."
                " Choose another transformation or set those values to missing."
            )

    @contextmanager
    def serving(self, rows: np.ndarray | bool) -> Iterator[None]:
        before, self.active = self.active, self.active & rows
        yield
        self.active = before

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For the argument of a mean or a knot, to which every row contributes."""
        before = self.active, self.undefined, self.nonresponse
        self.active, self.undefined, self.nonresponse = True, False, []
        yield
        self.active, self.undefined, self.nonresponse = before

    def remember(self, compute: Callable[[], Any], of: OrderStatistic | None = None) -> np.ndarray:
        """Keep the first value computed, so that new rows are transformed as the first were."""
        key, self.remembered = f"{self.remembered}:{self.name}", self.remembered + 1
        if key not in self.memory:
            self.memory[key] = np.asarray(compute(), dtype=float)
            if of is not None:
                self.order_statistics[key] = of
        return self.memory[key]


def elementwise(kind: str, values: np.ndarray, *operands: Vector) -> Vector:
    return Vector(kind, np.asarray(values, float), any(one.per_row for one in operands))


def check_lengths(*operands: Vector) -> None:
    """R would recycle c(1, 2) along the rows, which is never what a formula means."""
    longer = [one for one in operands if one.per_row or len(one.values) != 1]
    if len({(one.per_row, len(one.values)) for one in longer}) > 1:
        raise CflstatError(
            "several constants would take turns along the rows. To match any of them, use %in%."
        )


def single(x: Vector, what: str) -> Any:
    items = x.items()
    if len(items) != 1 or items[0] is None:
        raise UnsupportedError(f"{what} must be one value.")
    return items[0]


def flag(x: Vector | None, what: str, default: bool) -> bool:
    if x is not None and x.levels is not None:
        raise UnsupportedError(f"{what} must be TRUE or FALSE.")
    return default if x is None else bool(single(x, what))


def whole(x: Vector, what: str, low: int, high: int) -> int:
    value = single(x, what)
    if isinstance(value, str) or not low <= value <= high or value != int(value):
        raise UnsupportedError(f"{what} must be a whole number from {low:,} to {high:,}.")
    return int(value)
