"""The algebra of model terms (Wilkinson and Rogers 1973), as R's terms() has it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_COVARIATES
from cflstat._base.spelling import arg
from cflstat.data.formula.syntax import Call, Chain, Constant, Name, Node, parse, quote

# The texts of the variables that a term multiplies.
Term = tuple[str, ...]
_Terms = dict[frozenset[str], Term]
_ALGEBRA = ("+", "-", "*", ":", "/", "^", "%in%")


def check_width(columns: int) -> None:
    """Refuse a formula that expands to too many columns or terms."""
    if columns > MAX_COVARIATES:
        raise CflstatError(
            f"The formula expands to over {MAX_COVARIATES:,} columns, which is the limit."
            " Name fewer covariates or interactions."
        )


@dataclass(eq=False)
class Expansion:
    """Expands part of the formula `text` into terms.

    Attributes
    ----------
    others
        Gives the variables that `.` stands for.
    crossing
        Whether a^b means a:b, as fixest writes crossed fixed effects.
    in_order
        Whether terms stay as written. Otherwise they are sorted by their number of variables.
    intercept
        Set to False when the expansion meets - 1 or + 0.
    variables
        Filled with every variable that is named, even if its terms are then removed.
    """

    text: str
    others: Callable[[], Sequence[str]] | None = None
    crossing: bool = False
    in_order: bool = False
    intercept: bool = True
    variables: dict[Node, str] = field(default_factory=dict)
    _has_dot: bool = False

    def terms(self, node: Node) -> tuple[Term, ...]:
        """The terms of a node, each with its variables in the order of their first mention."""
        expanded = self._expand(node).values()
        position = {text: at for at, text in enumerate(self.variables.values())}
        terms = [tuple(sorted(term, key=position.__getitem__)) for term in expanded]
        if not self.in_order:
            terms.sort(key=len)
        return tuple(terms)

    def _expand(self, node: Node, removing: bool = False) -> _Terms:
        """`removing` is whether the node follows a minus, which reverses the meaning of 0 and 1."""
        match node:
            case Constant(value=float() as number) if number in (0, 1):
                self.intercept = bool(number) != removing
                return {}
            case Name(name=".") if self.others is not None and node.span[1] - node.span[0] == 1:
                check_width(len(others := self.others()))
                self._has_dot = True
                return _keyed((self._variable(parse(text), text),) for text in others)
            case Call(function="(" | "+", arguments=(inner,)):
                return self._expand(inner, removing)
            case Call(function="-", arguments=(inner,)):
                return self._without({}, inner, removing)
            case Chain(arguments=(first, *others), operators=operators) if operators[0] != "~":
                terms = self._expand(first, removing)
                for operator, other in zip(operators, others, strict=True):
                    terms = self._applied(operator, terms, other, removing)
                    check_width(len(terms))
                return terms
            case Name() | Call():
                return _keyed([(self._variable(node, self._source(node)),)])
        raise self._misplaced_error(self._source(node))

    def _applied(self, operator: str, left: _Terms, node: Node, removing: bool) -> _Terms:
        """The terms of `left operator node`.

        a * b is a + b + a:b, a / b is a + a:b, and a %in% b is a:b. In the last two, a sum on the
        outer side counts as the product of all its variables.
        """
        if operator not in _ALGEBRA:
            raise self._misplaced_error(operator)
        if operator == "-":
            return self._without(left, node, removing)
        if operator == "^" and not self.crossing:
            return self._power(left, node)
        right = self._expand(node, removing)
        if operator == "+":
            left.update({key: term for key, term in right.items() if key not in left})
            return left
        if not left or not right:
            raise self._misplaced_error(operator)
        if operator == "*":
            return _keyed([*left.values(), *right.values(), *_crossed(left, right).values()])
        if operator == "/":
            return _keyed([*left.values(), *_crossed(_joined(left), right).values()])
        return _crossed(left, _joined(right) if operator == "%in%" else right)

    def _without(self, left: _Terms, node: Node, removing: bool) -> _Terms:
        right = self._expand(node, not removing)
        if right and not self._has_dot and left.keys().isdisjoint(right):
            raise CflstatError(
                f"'- {self._source(node)}' removes a term that the formula does not have. For a"
                " difference, write it inside I()."
            )
        return {key: term for key, term in left.items() if key not in right}

    def _power(self, terms: _Terms, node: Node) -> _Terms:
        """(a + b + c)^n: all the products of up to n of the terms."""
        power = node.value if isinstance(node, Constant) else None
        if not isinstance(power, float) or power < 1 or not power.is_integer():
            raise self._misplaced_error(f"^{self._source(node)}")
        if len(terms) == 1 and power > 1:
            name = ":".join(*terms.values())
            raise CflstatError(
                f"In a formula ^ crosses terms, so {name}^{power:g} would be just {name}. For the"
                f" power, write I({name}^{power:g})."
            )
        result = terms
        for _ in range(min(int(power), len(terms)) - 1):
            result = _crossed(terms, result)
        return result

    def _variable(self, node: Node, text: str) -> str:
        return self.variables.setdefault(node, quote(node.name) if isinstance(node, Name) else text)

    def _source(self, node: Node) -> str:
        return self.text[slice(*node.span)]

    def _misplaced_error(self, piece: str) -> CflstatError:
        return CflstatError(
            f"The formula cannot use {piece!r:.60} there. Put calculations inside I(), odd names"
            f" in backticks, and fixed effects or instruments in {arg('absorb')} or"
            f" {arg('instrument')}."
        )


def _keyed(terms: Iterable[Term]) -> _Terms:
    """Each term once, whatever the order of its variables."""
    result: _Terms = {}
    for term in terms:
        result.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        check_width(len(result))
    return result


def _crossed(left: _Terms, right: _Terms) -> _Terms:
    """The product of each term on the left with each on the right."""
    return _keyed(a + b for a, b in product(left.values(), right.values()))


def _joined(terms: _Terms) -> _Terms:
    """The one term that multiplies all the variables of these terms."""
    return _keyed([tuple(text for term in terms.values() for text in term)])
