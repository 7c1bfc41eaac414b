"""Options that name columns or expressions, such as `by=`, `absorb=` and `outcome=`."""

from collections.abc import Collection
from typing import Any

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.data.formula.expression import Expression, name_of, resolved
from cflstat.data.formula.syntax import (
    NAME,
    Call,
    Chain,
    Constant,
    Name,
    Node,
    names_in,
    parse,
    quote,
)
from cflstat.data.formula.terms import Expansion, Term
from cflstat.data.formula.values import Scope
from cflstat.data.table import Table

_CROSSING = ("+", ":", "*", "^")


def named_columns(names: object, table: Table) -> list[Column]:
    """Columns for a name, an expression or a list of either. Operators are arithmetic."""
    return [column for text in _texts(names, table) for column in _evaluated(text, table)]


def named_covariates(names: object, table: Table, option: str) -> list[Column]:
    """As `named_columns`, but 'a + b' is two covariates, as in a formula."""
    terms = [term for text in _texts(names, table) for term in _terms(text, ("+", ":"))]
    if crossing := [term for term in terms if len(term) > 1]:
        raise CflstatError(
            f"{arg(option)} takes no interaction. Write I({' * '.join(crossing[0])})."
        )
    return [column for (text,) in terms for column in _evaluated(text, table)]


def named_factors(names: object, table: Table) -> list[Column]:
    """The factors that are to be crossed, in a list or joined by +, :, * or ^."""
    terms = (term for text in _texts(names, table) for term in _terms(text, _CROSSING))
    expressions = (_expression(text, table) for text in dict.fromkeys(sum(terms, ())))
    return [one.as_factor(Scope(table, one.name, {})) for one in expressions]


def crossings(text: str, table: Table, option: str) -> list[tuple[str, ...]]:
    """The columns of each term in 'id + region:year', or in fixest's 'id + region^year'."""
    if text in table or not any(operator in text for operator in _CROSSING):
        table.require(text)
        return [(text,)]
    terms = _terms(text, _CROSSING)
    if not all(isinstance(parse(one), Name) for term in terms for one in term):
        raise CflstatError(
            f"{arg(option, text)} must name columns, with : between those to cross. Compute"
            " anything else as a column of the data."
        )
    columns = [tuple(map(name_of, term)) for term in terms]
    for name in sum(columns, ()):
        table.require(name)
    return columns


def named_sources(names: object, table: Table) -> list[str]:
    """The table's columns that these options read."""
    return [name for text in _texts(names, table) for name in _expression(text, table).columns]


def _evaluated(text: str, table: Table) -> list[Column]:
    expression = _expression(text, table)
    return expression.evaluate(Scope(table, expression.name, {}))


def _expression(text: str, table: Table) -> Expression:
    return Expression(resolved(text, table), name_of(text))


def _texts(names: object, table: Table) -> list[str]:
    """Each name or expression as formula text. A column's exact name is never parsed."""
    items: list[Any] = list(names) if isinstance(names, list | tuple) else [names]
    if not items or not all(isinstance(item, str) for item in items):
        raise CflstatError(f"Give column names as text or a list of text, not {names!r:.60}.")
    return [quote(item) if item in table else item.strip().lstrip("~ ") for item in items]


def _terms(text: str, operators: Collection[str]) -> tuple[Term, ...]:
    """The terms of `text` if these operators join only variables. Otherwise it is one variable."""

    def joins_variables(node: Node) -> bool:
        if isinstance(node, Chain):
            parts = map(joins_variables, node.arguments)
            return set(node.operators) <= set(operators) and all(parts)
        if isinstance(node, Call) and not NAME.match(node.function):
            return node.function == "(" and joins_variables(node.arguments[0])
        return not isinstance(node, Constant)

    tree = parse(text)
    if (
        isinstance(tree, Chain)
        and "+" in tree.operators
        and len(names_in(tree)) > 1
        and not joins_variables(tree)
    ):
        raise CflstatError(f"In {text!r}, + could add or join variables. Put a sum inside I().")
    if not isinstance(tree, Chain) or not joins_variables(tree):
        return ((text,),)
    return Expansion(text, crossing=True, in_order=True).terms(tree)
