"""R's grammar for expressions, with the precedence of its `?Syntax` page, as a tree."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any

from cflstat._base.errors import CflstatError

NAME = re.compile(r"`[^`]+`|(?:[^\W\d]|\.(?!\d))[\w.]*")
_CONSTANTS: dict[str, bool | float | None] = {
    "TRUE": True, "FALSE": False, "True": True, "False": False, "Inf": float("inf"),
    "NA": None, "NaN": None, "NA_real_": None, "NA_integer_": None, "NA_character_": None,
}  # fmt: skip
# Evaluation recurses, so this keeps it well within Python's limit on recursion.
_MAX_DEPTH = 60
# A whole number with more digits than this is near the largest float64, or beyond it.
_MAX_DIGITS = 300
# Code points that are half of a UTF-16 pair, and no character by themselves.
_SURROGATES = range(0xD800, 0xE000)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}

# From the loosest operator to the tightest. `!` is an atom that takes all that it can to its
# right, because the parser shifts where it could also reduce. So z * !b + 1 is z * !(b + 1).
_GRAMMAR = rf"""
?start: either | either "~" either -> binary | "~" either -> unary
?either: both (("|" | "||") both)*
?both: comparison (("&" | "&&") comparison)*
?comparison: sum | sum ("<" | "<-" | "<=" | ">" | ">=" | "==" | "!=") sum -> binary
?sum: product (("+" | "-") product)*
?product: special (("*" | "/") special)*
?special: sequence (SPECIAL sequence)*
?sequence: signed (":" signed)*
?signed: power | ("+" | "-") signed -> unary
?power: atom | atom ("^" | "**") signed -> binary
?atom: NUMBER -> number | STRING -> string | NAME -> name | "(" either ")" -> bracketed
     | (NAME "::")? NAME "(" (argument ("," argument)*)? ")" -> call
     | "!" comparison -> unary
argument: (NAME "=")? either

NAME: /{NAME.pattern}/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?L?/
STRING: /"([^"\\]|\\.)*"|'([^'\\]|\\.)*'/
SPECIAL: /%[^%]*%/
%ignore /\s+/
"""


class UnsupportedError(CflstatError):
    """An expression that may be valid R, but is not evaluated here. From R, R evaluates it."""


@dataclass(frozen=True)
class Node:
    """A node of the tree. `span` is its place in the text, which equality ignores."""

    span: tuple[int, int] = field(compare=False)


@dataclass(frozen=True)
class Name(Node):
    """A column's name, without backticks."""

    name: str


@dataclass(frozen=True)
class Constant(Node):
    """A logical, a number or a string. None is NA."""

    value: bool | float | str | None


@dataclass(frozen=True)
class Call(Node):
    """A function, a bracket or a sign. `keywords` has each argument's name, or ""."""

    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[str, ...]


@dataclass(frozen=True)
class Chain(Node):
    """Operands with an operator between each two, applied from the left."""

    arguments: tuple[Node, ...]
    operators: tuple[str, ...]


def quote(name: str) -> str:
    """The expression that stands for a column, whatever its name."""
    plain = NAME.fullmatch(name) and name not in _CONSTANTS and name != "." and "`" not in name
    return name if plain else f"`{name}`"


@lru_cache(maxsize=256)
def parse(text: str) -> Node:
    """The tree of an expression or of a whole formula."""
    if NAME.fullmatch(text):
        return _name((0, len(text)), text)
    from lark import UnexpectedInput

    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        at = error.pos_in_stream or 0
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        place = "it ends too soon" if ended else f"{text[at : at + 12]!r} is unexpected there"
        raise UnsupportedError(
            f"Cannot read {text!r:.200}: {place}. Check its brackets and operators, join terms"
            " with +, and put a name with spaces or symbols in backticks."
        ) from None
    if max(depth for _, depth in _nested(tree)) > _MAX_DEPTH:
        raise UnsupportedError(f"The formula nests over {_MAX_DEPTH} levels deep. Simplify it.")
    return tree


def names_in(tree: Node) -> list[Name]:
    """The names in a tree, from left to right."""
    return [node for node, _ in _nested(tree) if isinstance(node, Name)]


def calls_in(tree: Node) -> list[Call]:
    """The calls in a tree, from left to right, with each before those within it."""
    return [node for node, _ in _nested(tree) if isinstance(node, Call)]


def _nested(tree: Node) -> Iterator[tuple[Node, int]]:
    """Each node and its depth, in preorder. The depth is unchecked, so this cannot recurse."""
    stack = [(tree, 1)]
    while stack:
        node, depth = stack.pop()
        yield node, depth
        stack += [(child, depth + 1) for child in getattr(node, "arguments", ())[::-1]]


def _name(span: tuple[int, int], text: str) -> Node:
    return Constant(span, _CONSTANTS[text]) if text in _CONSTANTS else Name(span, text.strip("`"))


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[1]) > 1 and int(escape[1][1:], 16) not in _SURROGATES:
        return chr(int(escape[1][1:], 16))
    if escape[1] not in _ESCAPES:
        raise UnsupportedError(f"Text in a formula cannot hold {escape[0]}. Double the backslash.")
    return _ESCAPES[escape[1]]


def _span(parts: list[Any]) -> tuple[int, int]:
    """The place in the text of a run of tokens and nodes."""
    first, last = (
        getattr(p, "span", None) or (p.start_pos, p.end_pos) for p in (parts[0], parts[-1])
    )
    return first[0], last[1]


class _Builder:
    """A method for each rule of the grammar, which takes its tokens and finished nodes."""

    def binary(self, parts: list[Any]) -> Node:
        operators = tuple("^" if one == "**" else str(one) for one in parts[1::2])
        return Chain(_span(parts), tuple(parts[::2]), operators)

    either = both = sum = product = special = sequence = binary

    def unary(self, parts: list[Any]) -> Node:
        return Call(_span(parts), str(parts[0]), (parts[1],), ("",))

    bracketed = unary

    def number(self, parts: list[Any]) -> Node:
        digits = parts[0].removesuffix("L")
        if digits.isdecimal() and (len(digits) > _MAX_DIGITS or int(digits) != float(digits)):
            raise CflstatError(f"{digits:.30} has too many digits to be exact. Put it in quotes.")
        return Constant(_span(parts), float(digits))

    def string(self, parts: list[Any]) -> Node:
        return Constant(_span(parts), re.sub(r"\\(u[0-9a-fA-F]{4}|.)", _unescaped, parts[0][1:-1]))

    def name(self, parts: list[Any]) -> Node:
        return _name(_span(parts), str(parts[0]))

    def argument(self, parts: list[Any]) -> tuple[str, Node]:
        keyword = parts[0].strip("`") if len(parts) > 1 else ""
        return keyword, parts[-1]

    def call(self, parts: list[Any]) -> Node:
        function = "".join(parts[: parts.index("(")]).replace("`", "")
        pairs = [part for part in parts if isinstance(part, tuple)]
        keywords = tuple(keyword for keyword, _ in pairs)
        arguments = tuple(argument for _, argument in pairs)
        return Call(_span(parts), function, arguments, keywords)


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(
        _GRAMMAR,
        parser="lalr",
        lexer="basic",
        keep_all_tokens=True,
        maybe_placeholders=False,
        transformer=_Builder(),
    )
