"""One variable of a formula, such as `I(age^2)`, evaluated as R would.

Expressions are interpreted against a fixed list of functions and never run as Python,
so neither a formula nor a saved fit can execute code.
"""

import inspect
import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, suggestion
from cflstat.data.column import Column
from cflstat.data.formula import functions
from cflstat.data.formula.operators import OPERATORS
from cflstat.data.formula.syntax import (
    Call,
    Chain,
    Constant,
    Name,
    Node,
    UnsupportedError,
    calls_in,
    names_in,
    parse,
)
from cflstat.data.formula.values import Scope, Vector, elementwise
from cflstat.data.series import kind_of
from cflstat.data.table import Table

# In R these are variables, so a column of the same name takes their place.
_PREDEFINED = {"T": "TRUE", "F": "FALSE", "pi": repr(math.pi)}
_PACKAGE = re.compile(r"^(np\.|(base|stats|splines|haven)::)")
_FACTOR_MAKERS = ("factor", "as.factor", "ordered")


class Expression:
    """`columns` are those that it reads. Its own are called `name`, numbered if several."""

    def __init__(self, text: str, name: str | None = None) -> None:
        self.text, self.tree = text, parse(text)
        self.name = name or name_of(text)
        self.columns = list(dict.fromkeys(node.name for node in names_in(self.tree)))
        called = {_function_name(call.function) for call in calls_in(self.tree)}
        self.summarises = not called.isdisjoint(functions.SUMMARIES) or any(
            map(_finds_levels, calls_in(self.tree))
        )

    def evaluate(self, scope: Scope) -> list[Column]:
        """The variable's columns, which are finite."""
        if isinstance(self.tree, Name):
            columns = [replace(scope.table.column(self.tree.name), name=self.name)]
        else:
            for name in self.columns:
                scope.table.require(name)
            try:
                with np.errstate(all="ignore"):
                    columns = self._columns(scope)
            except CflstatError as error:
                raise type(error)(f"In {self.name}: {error}") from None
        for column in columns:
            _refuse_infinite(column, scope.table)
        return columns

    def _columns(self, scope: Scope) -> list[Column]:
        found = _value(self.tree, scope)
        several = isinstance(found, list)
        vectors = found if isinstance(found, list) else [found]
        if not all(one.per_row for one in vectors):
            raise UnsupportedError("it does not give one value for each row. Name a column in it.")
        columns = []
        for at, vector in enumerate(vectors, start=1):
            if vector.levels is None:
                scope.numbers(vector)
            scope.check(vector.missing)
            name = f"{self.name}{at}" if several else self.name
            columns.append(
                replace(
                    vector.column.trimmed() if vector.kind == "text" else vector.column, name=name
                )
            )
        return columns

    def as_factor(self, scope: Scope) -> Column:
        """The one column that it gives, as groups."""
        if isinstance(self.tree, Name):
            return replace(scope.table.labels(self.tree.name), name=self.name)
        column, *others = self.evaluate(scope)
        if others:
            raise CflstatError(f"{self.name} gives {len(others) + 1} columns, where one is needed.")
        return column.as_factor()


def name_of(text: str) -> str:
    tree = parse(text)
    return tree.name if isinstance(tree, Name) else text


def resolved(text: str, table: Table) -> str:
    """With T, F and pi written out, unless the table has columns of those names."""
    for node in reversed(names_in(parse(text))):
        if node.name in _PREDEFINED and node.name not in table and len(node.name) < len(text):
            text = text[: node.span[0]] + _PREDEFINED[node.name] + text[node.span[1] :]
    return text


def _finds_levels(call: Call) -> bool:
    """Whether its levels follow from the data, as in cut(x, 3) or factor(x, labels = ...)."""
    name = _function_name(call.function)
    if name not in ("cut", "factor", "ordered"):
        return False
    given = _matched(call, functions.FUNCTIONS[name]).arguments
    return isinstance(given.get("breaks"), Constant) or (
        name != "cut" and "labels" in given and "levels" not in given
    )


def _refuse_infinite(column: Column, table: Table) -> None:
    if (infinite := np.isinf(column.values)).any():
        logged = "log" in column.name
        repair = "use log1p() or asinh() where there are zeros" if logged else "fix them"
        raise CflstatError(
            f"{column.name!r} is infinite in {infinite.sum():,} rows (the first is row"
            f" {table.index[infinite.argmax()]}). Set those values to missing, or {repair}."
        )


def _function_name(written: str) -> str:
    name = _PACKAGE.sub("", written)
    name = functions.SYNONYMS.get(name, name)
    if name == "Surv" or name.endswith("::Surv"):
        raise CflstatError(
            "Surv() marks a censored duration, which cflstat would misread as two plain outcomes."
            " Use an outcome that every row has, such as the event by a time that all have reached."
        )
    if name == "offset":
        raise CflstatError("Subtract the offset() from the outcome instead.")
    if name not in functions.FUNCTIONS:
        hint = suggestion(name, functions.FUNCTIONS)
        raise UnsupportedError(
            f"Formulas do not allow the function {written}().{hint} Compute it as a column of the"
            " data, and name that column."
        )
    return name


def _value(node: Node, scope: Scope) -> Vector | list[Vector]:
    match node:
        case Constant(value=value):
            return Vector.of(value)
        case Name(name=name):
            return scope.read(name)
        case Chain(arguments=(first, *others), operators=operators):
            result = _vector(first, scope)
            for operator, other in zip(operators, others, strict=True):
                if operator not in OPERATORS:
                    raise UnsupportedError(f"the operator {operator} is not supported.")
                result = OPERATORS[operator](scope, result, _vector(other, scope))
            return result
    assert isinstance(node, Call)
    return _called(node, scope)


def _vector(node: Node, scope: Scope) -> Vector:
    if isinstance(found := _value(node, scope), list):
        raise UnsupportedError("a polynomial or spline must be a term of its own.")
    return found


def _called(call: Call, scope: Scope) -> Vector | list[Vector]:
    name = _function_name(call.function)
    function = functions.FUNCTIONS[name]
    if name in ("(", "I") and call.keywords == ("",):
        return _value(call.arguments[0], scope)
    bound = _matched(call, function)
    nodes = bound.arguments
    if name == "ifelse":
        test = _vector(nodes["test"], scope)
        test = elementwise("logical", scope.numbers(test), test)
        branches = {}
        for side, rows in (("yes", test.values != 0), ("no", test.values == 0)):
            with scope.serving(rows & ~test.missing if test.per_row else True):
                branches[side] = functions.branch(scope, _vector(nodes[side], scope))
        return function(scope, test, **branches)
    for parameter, given in nodes.items():
        if parameter == "scope":
            nodes[parameter] = scope
        elif isinstance(given, tuple):
            nodes[parameter] = tuple(_vector(one, scope) for one in given)
        elif parameter == "x":
            nodes[parameter] = _subject(name, given, scope)
        else:
            nodes[parameter] = _vector(given, scope)
    return function(*bound.args, **bound.kwargs)


def _subject(function: str, node: Node, scope: Scope) -> Vector:
    """The value of a function's argument x."""
    if function in functions.SUMMARIES:
        with scope.apart():
            found = _vector(node, scope)
            found = replace(found, values=scope.numbers(found), levels=None, labels=None)
            if found.per_row:
                scope.check(found.missing)
        return found
    if function not in functions.CONVERSIONS or not isinstance(node, Name):
        return _vector(node, scope)
    found = scope.read(node.name, checked=False)
    exact_ids = function in _FACTOR_MAKERS and kind_of(scope.table.series(node.name)) == "number"
    if exact_ids and (np.abs(found.values) > 2.0**24).any():
        return replace(found.with_column(scope.table.factor(node.name)), labels=None)
    return found


def _matched(call: Call, function: Callable[..., Any]) -> inspect.BoundArguments:
    """R's matching of arguments: by name, then by a name's beginning, then by position."""
    signature = inspect.signature(function)
    parameters = list(signature.parameters.values())[1:]
    names = [one.name for one in parameters if one.kind != one.VAR_POSITIONAL]
    named: dict[str, Node] = {}
    for keyword, node in zip(call.keywords, call.arguments, strict=True):
        if keyword and call.function != "c":  # c() only names its elements
            wanted = keyword.replace(".", "_")
            fits = [name for name in names if name.rstrip("_") == wanted]
            fits = fits or [name for name in names if name.startswith(wanted)]
            if len(fits) != 1 or fits[0] in named:
                raise UnsupportedError(f"{call.function}() takes no argument {keyword} here.")
            named[fits[0]] = node
    unnamed = [
        node
        for keyword, node in zip(call.keywords, call.arguments, strict=True)
        if not keyword or call.function == "c"
    ]
    try:
        if any(one.kind == one.VAR_POSITIONAL for one in parameters):
            return signature.bind(None, *unnamed, **named)
        free = [p.name for p in parameters if p.kind != p.KEYWORD_ONLY and p.name not in named]
        return signature.bind(
            None, **named, **dict(zip(free[: len(unnamed)], unnamed, strict=True))
        )
    except TypeError, ValueError:
        raise UnsupportedError(f"{call.function}() has too many or too few arguments.") from None
