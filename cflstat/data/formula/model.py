"""An R-style formula: which variables it names, and how its terms combine them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_OUTCOMES
from cflstat.data.column import Column
from cflstat.data.formula.expression import Expression, name_of, resolved
from cflstat.data.formula.frame import ModelFrame
from cflstat.data.formula.syntax import Call, Chain, Name, Node, parse, quote
from cflstat.data.formula.terms import Expansion, Term
from cflstat.data.formula.values import Memory, Scope
from cflstat.data.table import DEFINITIONS, Table


@dataclass(frozen=True)
class Formula:
    """A parsed formula, with what it needs to give the same columns on new rows.

    Attributes
    ----------
    text
        As the user wrote it, with single spaces.
    outcomes
        The variables on the left.
    terms
        The variables that each term on the right multiplies, with `.` expanded.
    memory
        Statistics of the training data, such as means and knots.
    definitions
        The expression of each variable that is not evaluated as its text says, such as one with the
        constants of an R session written out.
    intercept
        False after - 1 or + 0.
    fitted
        Whether `memory` is complete, so that any table is taken to hold new rows.
    memory_to_save
        Replacements for the entries of `memory` that would disclose a person's value, or None if
        some entry has no replacement.
    r_code
        The code of the columns that only R can compute.
    """

    text: str
    outcomes: tuple[str, ...]
    terms: tuple[Term, ...]
    memory: Memory = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)
    intercept: bool = True
    fitted: bool = False
    memory_to_save: Memory | None = field(default_factory=dict)
    r_code: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _ = self.expressions  # a stored formula passes the same checks as a typed one

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        return {
            text: Expression(self.definitions.get(text, text), name_of(text))
            for text in (*self.outcomes, *self.variables)
        }

    @property
    def variables(self) -> list[str]:
        """The variables on the right, each once."""
        return list(dict.fromkeys(text for term in self.terms for text in term))

    @property
    def covariate_sources(self) -> list[str]:
        """The table's columns that the right-hand side reads."""
        read = (name for text in self.variables for name in self.expressions[text].columns)
        return list(dict.fromkeys(read))

    @property
    def outcome_sources(self) -> list[str]:
        """The table's columns that the left-hand side reads."""
        return [name for text in self.outcomes for name in self.expressions[text].columns]

    @property
    def own_outcome_sources(self) -> list[str]:
        """The outcome's sources that no covariate reads: in I(post - pre) ~ pre, only post."""
        covariates = self.covariate_sources
        return [name for name in self.outcome_sources if name not in covariates]

    def columns(self, text: str, table: Table) -> list[Column]:
        """The columns of the variable `text`."""
        expression = self.expressions[text]
        return expression.evaluate(Scope(table, expression.name, self.memory, self.fitted))

    def outcome_columns(self, table: Table) -> list[Column]:
        return [column for text in self.outcomes for column in self.columns(text, table)]

    def frame(self, table: Table) -> ModelFrame:
        return ModelFrame(self.terms, {text: self.columns(text, table) for text in self.variables})

    def covariate_columns(self, table: Table) -> list[Column]:
        return self.frame(table).covariates()

    def require_intercept(self) -> None:
        if not self.intercept:
            raise CflstatError("This model always has an intercept. Remove the - 1 or + 0.")


def parse_formula(text: object, table: Table, reserved: Collection[str] = ()) -> Formula:
    """Parse a formula and check it against the table.

    `.` stands for every column that is neither in the outcome nor `reserved` for the study.
    """
    tree = parse(text) if isinstance(text, str) and "~" in text else None
    if not isinstance(text, str) or not isinstance(tree, Chain) or tree.operators != ("~",):
        raise CflstatError(
            f"The formula must be text such as 'outcome ~ age + education', not {text!r:.80}."
        )
    left, right = tree.arguments
    outcomes, renamed = _outcomes(left, text)
    given = table.attrs.get(DEFINITIONS, {})

    def definition(variable: str) -> str:
        written = renamed.get(variable, variable)
        return given.get(name_of(written)) or resolved(written, table)

    def others() -> list[str]:
        taken = {*reserved, *(c for one in outcomes for c in Expression(definition(one)).columns)}
        if unnameable := [name for name in table.names if "`" in name or not name]:
            raise CflstatError(f"A formula cannot name the column {unnameable[0]!r}. Rename it.")
        return [quote(name) for name in table.names if name not in taken]

    expansion = Expansion(text, others)
    terms = expansion.terms(right)
    definitions = {one: definition(one) for one in (*outcomes, *expansion.variables.values())}
    for written in definitions.values():
        for name in Expression(written).columns:
            table.require(name)
    formula = Formula(
        " ".join(text.split()),
        outcomes,
        terms,
        definitions={one: written for one, written in definitions.items() if written != one},
        intercept=expansion.intercept,
    )
    covariates = {parse(definitions[one]) for one in formula.variables}
    if repeated := [one for one in outcomes if parse(definitions[one]) in covariates]:
        raise CflstatError(
            f"{name_of(repeated[0])!r} is on both sides of the formula. Remove it from the"
            " covariates."
        )
    return formula


def _outcomes(left: Node, text: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """The outcomes, and the expression of each one that is named, as in cbind(gain = b - a).

    As in R, operators on the left are arithmetic.
    """
    if isinstance(left, Call) and left.function == "cbind":
        parts = list(zip(left.keywords, left.arguments, strict=True))
    else:
        parts = [("", left)]
    if not 0 < len(parts) <= MAX_OUTCOMES:
        raise CflstatError(f"The formula must have 1 to {MAX_OUTCOMES:,} outcomes.")
    outcomes = []
    renamed = {}
    for keyword, node in parts:
        written = quote(node.name) if isinstance(node, Name) else text[slice(*node.span)]
        outcome = quote(keyword) if keyword else written
        outcomes.append(outcome)
        if outcome != written:
            renamed[outcome] = written
    if len(set(outcomes)) < len(outcomes):
        raise CflstatError("The formula names an outcome twice. Name each once.")
    return tuple(outcomes), renamed
