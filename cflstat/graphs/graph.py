"""What `discover` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np
import pandas as pd

from cflstat._base.errors import whole_number
from cflstat.graphs.parsing import quoted
from cflstat.report.chart import Chart, marks
from cflstat.report.results import Plotted, Report

_WORTH_SHOWING = 0.2


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Graph(Report, Plotted):
    """`edges`, as (parent, child), are one DAG. The `undecided` among them could be reversed."""

    nodes: list[str]
    edges: list[tuple[str, str]]
    undecided: list[tuple[str, str]]
    _resample: Callable[[int], np.ndarray]

    def bootstrap(self, draws: int = 50) -> Graph:
        """The graph, with the share of resamples that join each pair, and that direct it so."""
        classes = self._resample(whole_number("draws", draws, 1, 10_000))
        reverse = classes.swapaxes(1, 2)
        joined, directed = (classes | reverse).mean(axis=0), (classes & ~reverse).mean(axis=0)
        own, table = self.adjacency().to_numpy(), _edge_table(self.edges, self.undecided)
        rivals = np.argwhere(np.triu(joined >= _WORTH_SHOWING) & ~own & ~own.T)
        absent = pd.DataFrame(np.array(self.nodes)[rivals], columns=["from", "to"])
        table = pd.concat([table, absent.assign(edge="absent")], ignore_index=True)
        at = tuple(pd.Index(self.nodes).get_indexer(table[side]) for side in ("from", "to"))
        note = (
            f"frequency is the share of {draws:,} resamples that join the pair; as_directed, that"
            " also decide this direction."
        )
        notes = tuple(one for one in self.notes if not one.startswith("frequency"))
        table = table.assign(frequency=joined[at], as_directed=directed[at])
        return replace(self, _table=table, notes=(*notes, note))

    def adjacency(self) -> pd.DataFrame:
        """The DAG as a matrix: true where the row is a parent of the column."""
        return nx.to_pandas_adjacency(self.to_networkx(), self.nodes).astype(bool)

    def to_networkx(self) -> nx.DiGraph:
        """The DAG. Each edge says whether its direction is `decided`."""
        graph = nx.empty_graph(self.nodes, nx.DiGraph)
        graph.add_edges_from(
            (*edge, {"decided": edge not in self.undecided}) for edge in self.edges
        )
        return graph

    def to_dot(self) -> str:
        """The equivalence class, for Graphviz."""
        lines = (
            f"{quoted(a)} -> {quoted(b)}{' [dir=none]' * ((a, b) in self.undecided)}"
            for a, b in self.edges
        )
        return self._block("digraph", list(lines))

    def to_dagitty(self, equivalence_class: bool = False) -> str:
        """The DAG or its equivalence class, for dagitty."""
        loose = self.undecided if equivalence_class else []
        lines = [
            f"{quoted(a)} {'--' if (a, b) in loose else '->'} {quoted(b)}" for a, b in self.edges
        ]
        return self._block("pdag" if equivalence_class else "dag", lines)

    def _block(self, kind: str, lines: list[str]) -> str:
        body = "".join(f"  {line}\n" for line in (*map(quoted, self.nodes), *lines))
        return f"{kind} {{\n{body}}}"

    def chart(self) -> Chart:
        """On a circle no edge runs through a third node."""
        order = list(nx.dfs_preorder_nodes(self.to_networkx().to_undirected()))
        place = dict(
            zip(order, 1j * np.exp(-2j * np.pi * np.arange(len(order)) / len(order)), strict=True)
        )
        table = self._table[self._table["edge"] != "absent"]
        start, end = (np.array([place[n] for n in table[side]], complex) for side in ("from", "to"))
        gap = 0.04 * (end - start) / np.abs(end - start)
        start, end, decided = start + gap, end - gap, (table["edge"] == "->").to_numpy()
        lines = marks(
            start.real,
            start.imag,
            xend=end.real,
            yend=end.imag,
            size=0.3 + 1.5 * np.asarray(table.get("frequency", 0.6)),
            series=np.where(decided, "direction decided", "undecided"),
        )
        spots, inches = np.array(list(place.values())), max(5.5, 0.2 * len(order))
        reach = np.array([min(len(name), 24) for name in order]) * 0.1 / inches
        labels = marks((1.08 + reach) * spots.real, 1.1 * spots.imag, label=order)
        edge = 1.1 + 2 * reach.max()
        return Chart(
            title=self.title,
            layers={
                "arrow": lines[decided],
                "segment": lines[~decided],
                "point": pd.concat(
                    [marks(spots.real, spots.imag), marks([-edge, edge], 0.0, size=0.0)]
                ),
                "text": labels,
            },
            inches=(inches * edge / 1.1, inches),
            axes=False,
        )


def describe_graph(
    names: Sequence[str],
    dag: np.ndarray,
    equivalent: np.ndarray,
    notes: Sequence[str],
    resample: Callable[[int], np.ndarray],
) -> Graph:
    edges, undecided = (
        [(names[a], names[b]) for a, b in np.argwhere(own)] for own in (dag, dag & equivalent.T)
    )
    return Graph(
        f"Causal graph: {len(names)} nodes, {len(edges)} edge{'s' * (len(edges) != 1)}",
        _edge_table(edges, undecided),
        tuple(notes),
        nodes=list(names),
        edges=edges,
        undecided=undecided,
        _resample=resample,
    )


def _edge_table(edges: list[tuple[str, str]], undecided: list[tuple[str, str]]) -> pd.DataFrame:
    rows = [(a, "--" if (a, b) in undecided else "->", b) for a, b in edges]
    return pd.DataFrame(rows, columns=["from", "edge", "to"], dtype=str)
