"""An R-style formula: which variables it names, and how its terms combine them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from math import comb
from typing import Any

import numpy as np

from cflstat.data.column import Column
from cflstat.data.expression import NAME, TOKEN, Expression, Memory, quote
from cflstat.data.frame import ModelFrame, check_width
from cflstat.data.table import Table
from cflstat.errors import CflstatError
from cflstat.limits import MAX_OUTCOMES

_TERM_OPERATORS = {"+", "-", "*", ":", "/", "^", "**", "(", ")"}


@dataclass(frozen=True)
class Formula:
    """`terms` lists the variables that each term multiplies, with `.` already expanded."""

    text: str
    outcomes: tuple[str, ...]
    terms: tuple[tuple[str, ...], ...]
    memory: Memory = field(default_factory=dict)

    def __post_init__(self) -> None:
        for text in (*self.outcomes, *self.variables):
            Expression(text)  # a stored formula passes the same checks as a typed one

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(text for term in self.terms for text in term))

    @property
    def covariate_sources(self) -> list[str]:
        """The table's columns that the right-hand side reads."""
        return list(dict.fromkeys(c for text in self.variables for c in Expression(text).columns))

    @property
    def outcome_sources(self) -> list[str]:
        return [name for text in self.outcomes for name in Expression(text).columns]

    @property
    def own_outcome_sources(self) -> list[str]:
        """Those that are not also covariates, as a baseline within a change is."""
        covariates = self.covariate_sources
        return [name for name in self.outcome_sources if name not in covariates]

    def outcome_columns(self, table: Table) -> list[Column]:
        return [column for text in self.outcomes for column in evaluate(text, table, self.memory)]

    def frame(self, table: Table) -> ModelFrame:
        values = {text: evaluate(text, table, self.memory) for text in self.variables}
        return ModelFrame(self.terms, values)

    def covariate_columns(self, table: Table) -> list[Column]:
        return self.frame(table).covariates()


def evaluate(text: str, table: Table, memory: Memory) -> list[Column]:
    """The columns of one variable, which must be finite."""
    columns = Expression(text).evaluate(table, memory)
    for column in columns:
        infinite = np.isinf(column.values)
        if infinite.any():
            repair = "use log1p() or asinh() where there are zeros" if "log" in text else "fix them"
            raise CflstatError(
                f"{column.name!r} is infinite in {infinite.sum():,} rows (the first is row"
                f" {table.index[infinite.argmax()]}). Set those values to missing, or {repair}."
            )
    return columns


def named_columns(names: object, table: Table) -> list[Column]:
    """Columns for an option that takes a name, an expression or a list of either."""
    return [column for text in _texts(names, table) for column in evaluate(text, table, {})]


def named_sources(names: object, table: Table) -> list[str]:
    """The table's columns that `named_columns` reads."""
    return [name for text in _texts(names, table) for name in Expression(text).columns]


def _texts(names: object, table: Table) -> list[str]:
    items: list[Any] = list(names) if isinstance(names, list | tuple) else [names]
    if not items or not all(isinstance(item, str) for item in items):
        raise CflstatError(f"Give column names as text or a list of text, not {names!r:.60}.")
    return [quote(item) if item in table.names else item for item in items]


def parse_formula(text: object, table: Table, reserved: Collection[str] = ()) -> Formula:
    """`.` stands for every column that is neither in the outcome nor `reserved` for the study."""
    tokens = list(TOKEN.finditer(text)) if isinstance(text, str) else []
    tildes = [at for at, token in enumerate(tokens) if token[0] == "~"]
    if not isinstance(text, str) or len(tildes) != 1 or tildes[0] in (0, len(tokens) - 1):
        raise CflstatError(
            f"The formula must be text such as 'outcome ~ age + education', not {text!r:.80}."
        )
    left, right = text[: tokens[tildes[0]].start()].strip(), text[tokens[tildes[0]].end() :]
    outcomes = tuple(_split_cbind(left))
    if len(outcomes) > MAX_OUTCOMES:
        raise CflstatError(f"The formula has over {MAX_OUTCOMES:,} outcomes. Name fewer.")
    taken = {*reserved, *(name for outcome in outcomes for name in Expression(outcome).columns)}
    terms = _terms(right, table, [quote(name) for name in table.names if name not in taken])
    formula = Formula(" ".join(text.split()), outcomes, terms)
    if repeated := set(outcomes) & set(formula.variables):
        raise CflstatError(
            f"{repeated.pop()!r} is on both sides of the formula. Remove it from the covariates."
        )
    return formula


def _split_cbind(left: str) -> Iterator[str]:
    """The left side is arithmetic, as in R; only cbind() names several outcomes."""
    tokens = list(TOKEN.finditer(left))
    if [token[0] for token in tokens[:2]] != ["cbind", "("] or tokens[-1][0] != ")":
        yield left
        return
    depth, start = 0, tokens[1].end()
    for token in tokens[2:-1]:
        depth += (token[0] == "(") - (token[0] == ")")
        if token[0] == "," and depth == 0:
            yield left[start : token.start()].strip()
            start = token.end()
    yield left[start : tokens[-1].start()].strip()


def _pieces(right: str) -> Iterator[str]:
    """Tokens of the right side, with each function call kept whole."""
    tokens = list(TOKEN.finditer(right))
    at = 0
    while at < len(tokens):
        first = at
        if NAME.fullmatch(tokens[at][0]) and at + 1 < len(tokens) and tokens[at + 1][0] == "(":
            at, depth = at + 1, 1
            while depth and at + 1 < len(tokens):
                at += 1
                depth += (tokens[at][0] == "(") - (tokens[at][0] == ")")
        yield right[tokens[first].start() : tokens[at].end()]
        at += 1


def _terms(right: str, table: Table, others: list[str]) -> tuple[tuple[str, ...], ...]:
    """formulaic does the algebra of terms, on placeholders that it cannot misread."""
    import formulaic

    placeholders: dict[str, str] = {}

    def placeholder(text: str) -> str:
        expression = Expression(text)
        for name in expression.columns:
            table.require(name)
        key = quote(expression.name) if expression.columns == [expression.name] else text
        return placeholders.setdefault(key, f"v{len(placeholders)}")

    algebra: list[str] = []
    for piece in _pieces(right):
        if piece == ".":
            check_width(len(others))
            algebra.append(_balanced_sum([placeholder(text) for text in others]))
        elif piece in _TERM_OPERATORS or piece.isdigit():
            if piece.isdigit() and algebra[-1:] in (["^"], ["**"]):
                check_width(comb(len(placeholders), min(int(piece), len(placeholders) // 2)))
            algebra.append(piece)
        elif NAME.match(piece):
            algebra.append(placeholder(piece))
        else:
            raise CflstatError(
                f"The formula cannot use {piece!r} there. Put calculations inside I(), odd names in"
                " backticks, and fixed effects or instruments in absorb= or instrument=."
            )
    try:
        parsed = formulaic.Formula(" ".join(algebra))
    except (formulaic.errors.FormulaicError, RecursionError):
        raise CflstatError(
            f"Cannot read the covariates {right.strip()!r:.200}. Join them with +, put a name with"
            " spaces in backticks, and write `.` for all other columns."
        ) from None
    texts = {name: text for text, name in placeholders.items()}
    terms = [tuple(texts[f.expr] for f in term.factors if f.expr in texts) for term in parsed]
    check_width(len(terms))
    return tuple(term for term in terms if term)


def _balanced_sum(names: list[str]) -> str:
    """Halving keeps the parser's work near linear when `.` stands for thousands of columns."""
    if len(names) < 2:
        return names[0] if names else "1"
    half = len(names) // 2
    return f"({_balanced_sum(names[:half])} + {_balanced_sum(names[half:])})"
