"""The sentences, tables and chart for discovered graphs and for tests of graphs."""

from collections.abc import Collection, Sequence
from typing import assert_never

import numpy as np
import pandas as pd

from cflstat._base.spelling import arg
from cflstat.report import graph_facts as facts
from cflstat.report.chart import Chart, marks
from cflstat.report.sheets import Sheet, p_clause, p_value

type Edge = tuple[str, str]

NULL_HYPOTHESIS = "the data come from this graph"
STATISTIC_NAME = "implications refuted"

_MOST_IMPLICATIONS_PRINTED = 8

_SOURCE_NAMES = {
    facts.Source.D_SEPARATION: "d-separation",
    facts.Source.THEOREM_1: "Theorem 1",
    facts.Source.THEOREM_2: "Theorem 2",
    facts.Source.PROPOSITION_1: "Proposition 1",
    facts.Source.PROPOSITION_3: "Proposition 3",
    facts.Source.PROPOSITION_4: "Proposition 4",
    facts.Source.PROPOSITION_5: "Proposition 5",
    facts.Source.PROPOSITION_6: "Proposition 6",
}

# The chart's nodes lie on a circle of radius 1.
_GAP_AT_NODES = 0.04
_LABEL_RADIUS_ACROSS = 1.08
_LABEL_RADIUS_UP = 1.1
_LONGEST_LABEL = 24
_INCHES_PER_CHARACTER = 0.1
_INCHES_PER_NODE = 0.2
_FEWEST_INCHES = 5.5
_THINNEST_LINE = 0.3
_LINE_WIDTH_PER_FREQUENCY = 1.5
_FREQUENCY_WITHOUT_BOOTSTRAP = 0.6


def source_text(source: facts.Source) -> str:
    return _SOURCE_NAMES[source]


def premise_text(premise: facts.Premise) -> str:
    first, second = _listed(premise.first), _listed(premise.second)
    if isinstance(premise, facts.Separation):
        return f"{first} _||_ {second}{_condition(premise.given)}"
    if premise.ancestors:
        text = f"{first} and {second} share ancestry at {_listed(premise.ancestors)}"
    else:
        text = f"{first} and {second} share no ancestry"
    if premise.given:
        text += f" given {_listed(premise.given)}"
    return text


def formula_text(formula: facts.Formula) -> str:
    terms = []
    for term, overlap in zip(formula.terms, formula.overlaps, strict=True):
        text = _information_text(term)
        terms.append(f"{text}/{overlap}" if overlap > 1 else text)
    return f"{_information_text(formula.bound)} >= {' + '.join(terms)}"


def note_text(note: facts.Note) -> str:
    match note:
        case facts.SearchedRows(account):
            return (
                f"Rows: {account}. The search assumes that no common cause is hidden. The data"
                " cannot tell the direction of an edge marked --."
            )
        case facts.Subsampled(rows):
            return f"{rows:,} rows drawn at random are searched."
        case facts.Caveat.FEW_ROWS_TO_SEARCH:
            return (
                f"So few rows leave many edges in doubt. Give {arg('bootstrap')} to see which hold."
            )
        case facts.Resampled(draws):
            return (
                f"frequency is the share of {draws:,} resamples that join the pair; as_directed,"
                " that also decide this direction."
            )
        case facts.RowsAndHiddenNodes(account, hidden):
            return f"Rows: {account}. Hidden nodes: {_listed(hidden) or 'none'}."
        case facts.PossibleMisspelling(node, column):
            return (
                f"The node {node!r} is no column, so it counts as hidden. Did you mean"
                f" {column!r}? If not, name it in {arg('hidden')}."
            )
        case facts.ContinuousCondition():
            return f"Some implications are untested. {continuous_condition_text(note)}"
        case facts.FewRowsToTest(minimum):
            return (
                f"Under {minimum} rows the test may reject too often. Use {arg('method', 'exact')}."
            )
        case facts.Caveat.NOTHING_REFUTABLE:
            return "No implication was found that any data could refute."
        case facts.InequalitiesCapped(count):
            return f"Only {count} inequalities are tried."
        case _:
            assert_never(note)


def continuous_condition_text(condition: facts.ContinuousCondition) -> str:
    return (
        f"{condition.node!r} is continuous, so it cannot be conditioned on: its bins would not"
        " separate what it does. If it truly has few levels, make it a factor."
    )


def implication_table(
    implications: Sequence[facts.Implication], p_adjusted: np.ndarray
) -> pd.DataFrame:
    """A row for each implication, in order of p-value."""
    rows = [
        (
            _claim_text(implication.claim),
            implication.violation,
            implication.statistic,
            implication.p_value,
            adjusted,
            ", ".join(map(source_text, implication.sources)),
            _reasons_text(implication),
        )
        for implication, adjusted in zip(implications, p_adjusted, strict=True)
    ]
    numbers = ["violation", "statistic", "p_value", "p_adjusted"]
    table = pd.DataFrame(rows, columns=["implication", *numbers, "source", "reasons"])
    table = table.astype(dict.fromkeys(numbers, float))
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def verdict_sheet(
    verdict: facts.Verdict,
    *,
    level: float,
    refuted: int,
    tested: int,
    overall_p: float,
    notes: Sequence[str],
) -> Sheet:
    if verdict is facts.Verdict.REFUTED:
        answer = f"Yes, at the {level:.0%} level."
    else:
        answer = "No, which does not prove it."
    figures = f"{refuted} of {tested} implications are refuted; overall {p_clause(overall_p)}."
    return Sheet(f"Do the data refute the graph? {answer}", notes=[figures, *notes])


def implication_sheet(table: pd.DataFrame, *, abridged: bool) -> Sheet:
    """Two lines for each row of an `implication_table`: the claim, and why the graph implies it."""
    shown = table.head(_MOST_IMPLICATIONS_PRINTED) if abridged else table
    rows = []
    for row in shown.itertuples():
        rows.append((f"p {p_value(row.p_adjusted)}", row.implication))
        rows.append(("", f"{row.source}: {row.reasons}" if row.reasons else row.source))
    notes = []
    if len(shown) < len(table):
        notes.append(f"tidy() has {len(table) - len(shown)} more.")
    return Sheet("Implications, with p-values adjusted by Holm's method", (), rows, notes)


def graph_title(nodes: int, edges: int) -> str:
    return f"Causal graph: {nodes} nodes, {edges} {'edge' if edges == 1 else 'edges'}"


def edge_table(
    edges: Sequence[Edge], undecided: Collection[Edge], absent: Sequence[Edge] = ()
) -> pd.DataFrame:
    """A row for each of the `edges`, and then for each pair that is listed although `absent`."""
    rows = [(a, "--" if (a, b) in undecided else "->", b) for a, b in edges]
    rows += [(a, "absent", b) for a, b in absent]
    return pd.DataFrame(rows, columns=["from", "edge", "to"], dtype=str)


def graph_chart(
    title: str,
    nodes: Sequence[str],
    edges: Sequence[Edge],
    undecided: Collection[Edge],
    frequencies: np.ndarray | None,
) -> Chart:
    """The nodes clockwise on a circle, where no edge runs through a third node.

    Points are complex numbers. An edge's width grows with its bootstrap frequency.
    """
    points = 1j * np.exp(-2j * np.pi * np.arange(len(nodes)) / len(nodes))
    point_of = dict(zip(nodes, points, strict=True))
    tails = np.array([point_of[parent] for parent, _ in edges], complex)
    heads = np.array([point_of[child] for _, child in edges], complex)
    gaps = _GAP_AT_NODES * (heads - tails) / np.abs(heads - tails)
    tails, heads = tails + gaps, heads - gaps
    decided = np.array([edge not in undecided for edge in edges], bool)
    if frequencies is None:
        frequencies = np.full(len(edges), _FREQUENCY_WITHOUT_BOOTSTRAP)
    lines = marks(
        tails.real,
        tails.imag,
        xend=heads.real,
        yend=heads.imag,
        size=_THINNEST_LINE + _LINE_WIDTH_PER_FREQUENCY * frequencies,
        series=np.where(decided, "direction decided", "undecided"),
    )

    height = max(_FEWEST_INCHES, _INCHES_PER_NODE * len(nodes))
    characters = np.array([min(len(name), _LONGEST_LABEL) for name in nodes])
    half_widths = characters * _INCHES_PER_CHARACTER / height
    labels = marks(
        (_LABEL_RADIUS_ACROSS + half_widths) * points.real,
        _LABEL_RADIUS_UP * points.imag,
        label=nodes,
    )
    # Two invisible points widen the plot to hold the labels.
    extent = _LABEL_RADIUS_UP + 2 * half_widths.max()
    margins = marks([-extent, extent], 0.0, size=0.0)
    return Chart(
        title=title,
        layers={
            "arrow": lines[decided],
            "segment": lines[~decided],
            "point": pd.concat([marks(points.real, points.imag), margins]),
            "text": labels,
        },
        inches=(height * extent / _LABEL_RADIUS_UP, height),
        axes=False,
    )


def _claim_text(claim: facts.Separation | facts.Formula) -> str:
    if isinstance(claim, facts.Separation):
        return premise_text(claim)
    return formula_text(claim)


def _reasons_text(implication: facts.Implication) -> str:
    match implication.untested:
        case None:
            return "; ".join(map(premise_text, implication.premises))
        case facts.ContinuousCondition(node):
            return f"untested, because {node} is continuous"
        case facts.Untestable.TABLE_TOO_LARGE:
            return "untested, because its table is too large"
        case facts.Untestable.VACUOUS:
            return "untested, because it holds for every distribution"
        case _:
            assert_never(implication.untested)


def _information_text(term: facts.Information) -> str:
    target, condition = _listed(term.target), _condition(term.given)
    if term.without:
        return f"UI({target}; {_listed(term.source)} \\ {_listed(term.without)}{condition})"
    if term.source:
        return f"I({target}; {_listed(term.source)}{condition})"
    return f"H({target}{condition})"


def _condition(given: facts.Group) -> str:
    return f" | {_listed(given)}" if given else ""


def _listed(nodes: facts.Group) -> str:
    return ", ".join(nodes)
