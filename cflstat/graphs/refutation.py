"""graph_test(): whether data refute a graph that may have hidden nodes."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, listing, one_of, whole_number
from cflstat._base.limits import MAX_NODE_LEVELS, MAX_SEED
from cflstat._base.runtime import stream
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.graphs.derivation import MOST_INEQUALITIES, continuous_given, derive, independences
from cflstat.graphs.independence import exact_p_value
from cflstat.graphs.inequality import Inequality
from cflstat.graphs.information import Counts
from cflstat.graphs.nodes import read_source
from cflstat.graphs.parsing import as_dag
from cflstat.graphs.rules import statement
from cflstat.graphs.testing import MOST_UNIQUE_CELLS, leave_one_out, split_likelihood
from cflstat.infer.intervals import holm
from cflstat.learn.bins import bin_edges
from cflstat.report.results import HypothesisTest
from cflstat.report.sheets import Sheet, p_value

_MOST_DISCRETE_VALUES = 12
_MOST_TABLE_CELLS = 5_000_000
_MOST_SHOWN = 8


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphTest(HypothesisTest):
    """`statistic` counts the implications that are refuted at the 5% level."""

    inequalities: list[Inequality]
    hidden: list[str]
    _implications: pd.DataFrame

    def tidy(self) -> pd.DataFrame:
        """Every implication, the most doubtful first. `violation` is in bits, and biased up."""
        return self._implications.copy()

    def sheets(self, most: int | None = None) -> list[Sheet]:
        table, p = self._implications, p_value(self.p_value)
        verdict = "Yes, at the 5% level." if self.p_value < 0.05 else "No, which does not prove it."
        tested = int(table["p_value"].notna().sum())
        figures = f"{self.statistic:.0f} of {tested} implications are refuted; overall p = {p}."
        rows = []
        for one in table.iloc[: most and _MOST_SHOWN].itertuples():
            rows += [(f"p {p_value(one.p_adjusted)}", one.implication)]
            rows += [("", f"{one.source}: {one.reasons}" if one.reasons else one.source)]
        more = [f"tidy() has {len(table) - len(rows) // 2} more."] * (2 * len(table) > len(rows))
        heading = Sheet(
            f"Do the data refute the graph? {verdict}",
            notes=[figures.replace("= <", "<"), *self.notes],
        )
        listed = Sheet("Implications, with p-values adjusted by Holm's method", (), rows, more)
        return [heading, *[listed] * bool(rows)]


def graph_test(
    graph: Any,
    data: Any,
    *,
    hidden: str | Sequence[str] | None = None,
    groups: Sequence[str | Sequence[str]] | None = None,
    target: str | Sequence[str] | None = None,
    given: str | Sequence[str] | None = None,
    macrostates: Mapping[str, Any] | None = None,
    bins: int = 3,
    method: str = "leave-one-out",
    seed: int = 0,
) -> GraphTest:
    """Test the independences and information inequalities that a DAG implies, on independent rows.

    Args:
        graph: Arrows such as "U -> A; U -> B", dagitty text, or a networkx DiGraph. Nodes that
            are not columns are hidden, and A <-> B is a hidden common cause.
        data: A table. Factors, and numbers with at most 12 values, are discrete.
        hidden: Nodes to treat as hidden whatever the data's columns are called.
        groups: Test only the inequalities of these groups of nodes, and no independence.
        target: The node whose information the groups share. By default each is tried.
        given: The nodes to condition on. By default small sets are tried.
        macrostates: Further nodes, as in `discover`.
        bins: How many equal bins a continuous node gets. It is never conditioned on.
        method: "exact" keeps only inequalities that have a test valid at any number of rows.
        seed: Fixes every result.
    """
    dag, seed = as_dag(graph), whole_number("seed", seed, 0, MAX_SEED)
    exact = one_of("method", method, ("leave-one-out", "exact")) == "exact"
    bins, source = (
        whole_number("bins", bins, 2, MAX_NODE_LEVELS),
        read_source(data, macrostates, seed),
    )
    declared = {one_of("hidden", one, list(dag)) for one in np.ravel(hidden or []).tolist()}
    declared |= {node for node, latent in dag.nodes(data="latent") if latent}
    observed = tuple(node for node in dag if node in source.names and node not in declared)
    unseen = [node for node in dag if node not in observed]
    cautions = list(_near_misses(set(unseen) - declared, source.names, dag))
    if len(observed) < 2:
        raise CflstatError(
            f"Fewer than two of the graph's nodes ({listing(list(dag))}) are columns of the data"
            f" ({listing(source.names)}). Spell them alike."
        )
    nodes = source.nodes(observed, _MOST_DISCRETE_VALUES)
    discrete = tuple(column.name for column in nodes.columns if column.levels)
    found = derive(dag, observed, discrete, groups, target, given)
    counts, rng = Counts.of([_binned(one, bins) for one in nodes.columns]), stream(seed, "graph")

    rows: list[dict[str, Any]] = []
    blockers = []
    row: dict[str, Any]
    for x, y, z in independences(dag, observed, discrete) if groups is None else ():
        row = {"implication": statement([x], [y], z), "source": "d-separation", "reasons": ""}
        if blocking := [node for node in z if node not in discrete]:
            row["reasons"] = f"untested, because {blocking[0]} is continuous"
            blockers += blocking
        elif counts.size(z, [x], [y]) > _MOST_TABLE_CELLS:
            row["reasons"] = "untested, because its table is too large"
        else:
            cells = counts.tables(z, [x], [y]).astype(np.int64)
            row["statistic"], row["p_value"] = exact_p_value(cells, rng)
        rows.append(row)
    test = split_likelihood(counts, rng) if exact else leave_one_out(counts)
    found = [one for one in found if not (exact and one.target)]
    for one in found:
        row = {"implication": repr(one), "source": ", ".join(one.sources)}
        sizes = [counts.size(one.target, t.group, one.given) for t in one.terms if t.without]
        if one.vacuous or max(sizes, default=0) > MOST_UNIQUE_CELLS:
            why = "it holds for every distribution" if one.vacuous else "its table is too large"
            rows.append(row | {"reasons": f"untested, because {why}"})
            continue
        figures = dict(zip(("statistic", "p_value"), test(one), strict=True))
        rows.append(
            row | figures | {"reasons": "; ".join(one.reasons), "violation": one.excess(counts)}
        )

    names = ["implication", "violation", "statistic", "p_value", "p_adjusted", "source", "reasons"]
    table = pd.DataFrame(rows, columns=names).astype(dict.fromkeys(names[1:5], float))
    table["p_adjusted"] = holm(table["p_value"].to_numpy())
    tested = table["p_value"].notna().any()
    if blockers and not tested:
        raise CflstatError(continuous_given(blockers[0]))
    if blockers:
        cautions.append(f"Some implications are untested. {continuous_given(blockers[0])}")
    if nodes.rows < 100 and not exact:
        cautions.append(
            f"Under 100 rows the test may reject too often. Use {arg('method', 'exact')}."
        )
    for caution in cautions:
        warnings.warn(caution, CflstatWarning, stacklevel=2)
    notes = [f"Rows: {nodes.account}. Hidden nodes: {', '.join(unseen) or 'none'}.", *cautions]
    notes += ["No implication was found that any data could refute."] * (not tested)
    notes += [f"Only {len(found)} inequalities are tried."] * (len(found) >= MOST_INEQUALITIES)
    return GraphTest(
        "the data come from this graph",
        "implications refuted",
        float((table["p_adjusted"] < 0.05).sum()),
        float(table["p_adjusted"].min()) if tested else 1.0,
        notes=tuple(notes),
        inequalities=found,
        hidden=unseen,
        _implications=table.sort_values("p_value", kind="stable", ignore_index=True),
    )


def _binned(column: Column, bins: int) -> Column:
    if column.levels:
        return column
    cells = np.searchsorted(bin_edges(column.values, bins, "frequency"), column.values)
    return Column(column.name, cells.astype(float)).as_factor()


def _near_misses(hidden: Collection[str], columns: Sequence[str], dag: nx.DiGraph) -> Iterator[str]:
    def likeness(node: str, column: str) -> float:
        first, second = node.casefold(), column.casefold()
        swapped = len(first) > 1 and sorted(first) == sorted(second)
        return max(SequenceMatcher(None, first, second).ratio(), 0.9 * swapped)

    for node in sorted(hidden):
        # A column that the graph does not mention is the likelier one to have been meant.
        scores = {one: likeness(node, one) + 0.15 * (one not in dag) for one in columns}
        closest = max(scores, key=scores.__getitem__)
        if scores[closest] >= 0.8:
            yield (
                f"The node {node!r} is no column, so it counts as hidden. Did you mean"
                f" {closest!r}? If not, name it in {arg('hidden')}."
            )
