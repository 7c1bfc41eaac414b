"""What the analyses of graphs find, as values. `cflstat.report.graphs` puts them into words."""

from dataclasses import dataclass
from enum import Enum, auto

from cflstat.data.account import RowAccount

type Group = tuple[str, ...]


class Source(Enum):
    """The result that yields an implication. Numbers are those of Chicharro and Nguyen (2024)."""

    D_SEPARATION = auto()
    THEOREM_1 = auto()
    THEOREM_2 = auto()
    PROPOSITION_1 = auto()
    PROPOSITION_3 = auto()
    PROPOSITION_4 = auto()
    PROPOSITION_5 = auto()
    PROPOSITION_6 = auto()


@dataclass(frozen=True)
class Separation:
    """In the graph, `given` d-separates `first` from `second`."""

    first: Group
    second: Group
    given: Group


@dataclass(frozen=True)
class SharedAncestry:
    """Given `given`, two groups have these ancestors in common, which may be none."""

    first: Group
    second: Group
    given: Group
    ancestors: Group


type Premise = Separation | SharedAncestry


@dataclass(frozen=True)
class Information:
    """H(target | given) if there is no `source`, and otherwise I(target; source | given).

    With `without`, it is the unique information UI(target; source \\ without | given).
    """

    target: Group
    source: Group = ()
    without: Group = ()
    given: Group = ()


@dataclass(frozen=True)
class Formula:
    """The inequality `bound` >= sum_i `terms[i]` / `overlaps[i]`."""

    bound: Information
    terms: tuple[Information, ...]
    overlaps: tuple[int, ...]


class Untestable(Enum):
    """Why an implication has no test."""

    VACUOUS = auto()
    TABLE_TOO_LARGE = auto()


@dataclass(frozen=True)
class ContinuousCondition:
    """An implication conditions on this continuous node, and so has no test."""

    node: str


@dataclass(frozen=True)
class Implication:
    """Something that a graph implies, with its test or the reason that it is `untested`."""

    claim: Separation | Formula
    sources: tuple[Source, ...]
    premises: tuple[Premise, ...] = ()
    untested: Untestable | ContinuousCondition | None = None
    violation: float = float("nan")
    statistic: float = float("nan")
    p_value: float = float("nan")


class Verdict(Enum):
    """Whether the data refute a graph."""

    REFUTED = auto()
    NOT_REFUTED = auto()


class Caveat(Enum):
    """The notes that carry no figure."""

    FEW_ROWS_TO_SEARCH = auto()
    NOTHING_REFUTABLE = auto()


@dataclass(frozen=True)
class SearchedRows:
    """The rows that a search had."""

    account: RowAccount


@dataclass(frozen=True)
class Subsampled:
    """The search used only this many of its rows."""

    rows: int


@dataclass(frozen=True)
class Resampled:
    """Edges have frequencies, from this many bootstrap resamples."""

    draws: int


@dataclass(frozen=True)
class RowsAndHiddenNodes:
    """The rows that a test had, and the nodes that it took to be hidden."""

    account: RowAccount
    hidden: Group


@dataclass(frozen=True)
class FewRowsToTest:
    """The table has fewer rows than the `minimum` at which the default test keeps its level."""

    minimum: int


@dataclass(frozen=True)
class PossibleMisspelling:
    """A node counts as hidden because it is no column, but its name resembles one."""

    node: str
    column: str


@dataclass(frozen=True)
class InequalitiesCapped:
    """The search for inequalities stopped at this many."""

    count: int


type Note = (
    Caveat
    | SearchedRows
    | Subsampled
    | Resampled
    | RowsAndHiddenNodes
    | FewRowsToTest
    | PossibleMisspelling
    | ContinuousCondition
    | InequalitiesCapped
)
