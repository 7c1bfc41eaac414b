"""One variable of a formula, such as `I(age^2)`, read as R reads it.

Expressions are interpreted against a fixed list of functions and never run as Python,
so neither a formula nor a saved fit can execute code.
"""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from cflstat.data import functions as fn
from cflstat.data.column import Column
from cflstat.data.table import Table
from cflstat.errors import CflstatError, suggestion

NAME = re.compile(r"`[^`]+`|(?:[^\W\d]|\.(?!\d))[\w.]*")
TOKEN = re.compile(
    NAME.pattern + r"""|"[^"]*"|'[^']*'|(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"""
    r"|%in%|%/%|%%|\*\*|[=!<>]=|&&|\|\||\S"
)
# Python's word operators have the precedence of R's symbols.
_SPELLING = {
    "^": "**", "&": "and", "&&": "and", "|": "or", "||": "or", "!": "not",
    "%in%": "in", "%%": "%", "%/%": "//",
}  # fmt: skip
_CONSTANTS = {"TRUE": 1.0, "FALSE": 0.0, "True": 1.0, "False": 0.0, "Inf": np.inf, "NA": np.nan}
_UFUNCS = {
    ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide,
    ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide,
    ast.USub: np.negative, ast.UAdd: np.positive, ast.Not: np.logical_not,
    ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal,
}  # fmt: skip
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{node: fn.arithmetic(function) for node, function in _UFUNCS.items()},
    ast.Eq: fn.equal,
    ast.NotEq: lambda a, b: fn.arithmetic(np.logical_not)(fn.equal(a, b)),
    ast.In: fn.is_in,
}

Memory = dict[str, np.ndarray]


def quote(name: str) -> str:
    """The expression that stands for a column, whatever its name."""
    plain = NAME.fullmatch(name) and name not in _CONSTANTS and name != "." and "`" not in name
    return name if plain else f"`{name}`"


class Expression:
    def __init__(self, text: str) -> None:
        self.text = text
        self.columns: list[str] = []
        self._symbols: dict[str, Any] = {}
        whole_name = len(text) > 2 and text[0] == text[-1] == "`" and "`" not in text[1:-1]
        self.name = text[1:-1] if whole_name else text
        try:
            self._tree = ast.parse(" ".join(self._translate()), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
            if isinstance(error, CflstatError):
                raise
            raise CflstatError(
                f"Cannot read {text!r} in the formula. Check its brackets and operators, and put"
                " a name with spaces or symbols in backticks."
            ) from None

    def _translate(self) -> Iterator[str]:
        """Python source in which every name and string of the user's is an opaque symbol."""
        tokens = TOKEN.findall(self.text)
        for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
            symbol = f"_{len(self._symbols)}"
            if len(token) > 1 and token[0] in "\"'":
                self._symbols[symbol] = ("constant", token[1:-1])
            elif not NAME.fullmatch(token):
                symbol = _SPELLING.get(token, token)
            elif following == "(":
                self._symbols[symbol] = ("function", _known_function(token))
            elif following == "=":
                symbol = token.replace(".", "_")
            elif token in _CONSTANTS:
                self._symbols[symbol] = ("constant", _CONSTANTS[token])
            else:
                self.columns.append(token.strip("`"))
                self._symbols[symbol] = ("column", self.columns[-1])
            yield symbol

    def evaluate(self, table: Table, memory: Memory) -> list[Column]:
        """The variable's columns. `memory` holds the means and knots of the training data."""
        calls = count()

        def remember(compute: Callable[[], Any]) -> np.ndarray:
            key = f"{next(calls)}:{self.text}"
            if key not in memory:
                memory[key] = np.asarray(compute(), dtype=float)
            return memory[key]

        for name in self.columns:
            table.require(name)
        try:
            result = self._value(self._tree, table, remember)
        except CflstatError as error:
            if isinstance(self._tree, ast.Name):
                raise
            raise CflstatError(f"In {self.text}: {error}") from None
        except (TypeError, ValueError, AttributeError, IndexError, RecursionError):
            result = None
        columns = result if isinstance(result, list) else [result]
        if not columns or not all(isinstance(c, Column) and len(c) == len(table) for c in columns):
            raise CflstatError(
                f"{self.text} does not give one value for each row. Check its arguments, or"
                " compute it as a column of the data."
            )
        if not isinstance(result, list):
            return [replace(result, name=self.name)]
        return [replace(c, name=f"{self.name}{at}") for at, c in enumerate(columns, start=1)]

    def _value(self, node: ast.expr, table: Table, remember: fn.Remember) -> Any:
        def value(child: ast.expr) -> Any:
            return self._value(child, table, remember)

        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=symbol) if symbol in self._symbols:
                kind, meaning = self._symbols[symbol]
                return table.column(meaning) if kind == "column" else meaning
            case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.Compare(left=left, ops=[op], comparators=[right]) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
            case ast.BoolOp(op=op, values=operands):
                return fn.logical(isinstance(op, ast.Or), *map(value, operands))
            case ast.Call(func=ast.Name(id=symbol), args=[first, *others], keywords=keywords):
                name = self._symbols[symbol][1]
                kind, meaning = self._symbols.get(getattr(first, "id", ""), ("", ""))
                as_labels = name in fn.FACTOR_MAKERS and kind == "column"
                arguments = [table.factor(meaning) if as_labels else value(first)]
                arguments += map(value, others)
                options = {str(keyword.arg): value(keyword.value) for keyword in keywords}
                if name in fn.REMEMBERING:
                    return fn.REMEMBERING[name](remember, *arguments, **options)
                return fn.FUNCTIONS[name](*arguments, **options)
        raise CflstatError("this notation is not supported. Compute it as a column of the data.")


def _known_function(written: str) -> str:
    name = written.removeprefix("np.")
    known = [*fn.FUNCTIONS, *fn.REMEMBERING]
    if name not in known:
        raise CflstatError(
            f"Formulas do not allow the function {written}().{suggestion(name, known)} Compute it"
            " as a column of the data, and name that column."
        )
    return name
