"""What `discover` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd

from cflstat._base.errors import whole_number
from cflstat.graphs.parsing import quoted
from cflstat.report import graphs as wording
from cflstat.report.chart import Chart
from cflstat.report.graph_facts import Note, Resampled
from cflstat.report.graphs import Edge
from cflstat.report.results import Plotted, Report

MOST_RESAMPLES = 10_000
# A pair with no edge is listed if this share of resamples join it. Less would crowd the table.
_LEAST_FREQUENCY_LISTED = 0.2


@dataclass(frozen=True, eq=False)
class Discovery:
    """A finished search. In its matrices, [u, v] is the edge u -> v.

    `cpdag` has both directions of an undecided edge. `resample(draws)` repeats the search on that
    many bootstrap resamples, and returns their CPDAGs.
    """

    nodes: Sequence[str]
    dag: np.ndarray
    cpdag: np.ndarray
    notes: Sequence[Note]
    resample: Callable[[int], np.ndarray]

    def named(self, matrix: np.ndarray) -> list[Edge]:
        return [(self.nodes[u], self.nodes[v]) for u, v in np.argwhere(matrix)]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Graph(Report, Plotted):
    """The result of `cflstat.discover`: one DAG, and the equivalence class that it stands for.

    `tidy()` has a row for each edge, with the columns `from`, `edge` (``->``, or ``--`` if it is
    undecided) and `to`. `plot()` draws the graph.

    Attributes
    ----------
    nodes : list of str
        The nodes' names.
    edges : list of (parent, child)
        The edges of one DAG.
    undecided : list of (parent, child)
        The edges that point the other way in some equivalent DAG. The data cannot direct them.
    """

    nodes: list[str]
    edges: list[Edge]
    undecided: list[Edge]
    _discovery: Discovery

    def bootstrap(self, draws: int = 50) -> Graph:
        """How often each edge is found again when the rows are resampled with replacement.

        Parameters
        ----------
        draws : int, default 50
            The number of resamples. Each repeats the whole search, but learns no macrostate again.

        Returns
        -------
        Graph
            The same graph, whose table has two more columns. `frequency` is the share of resamples
            that join the pair, and `as_directed` the share that also decide this direction. Pairs
            that a fifth of the resamples join, but the graph does not, are listed as ``absent``.

        Notes
        -----
        Frequencies measure stability. They are neither p-values nor posterior probabilities.

        References
        ----------
        Friedman, N., Goldszmidt, M. and Wyner, A. (1999). Data analysis with Bayesian networks: a
        bootstrap approach. Proceedings of the 15th Conference on Uncertainty in Artificial
        Intelligence, 196-205.

        Examples
        --------
        >>> import cflstat as cs
        >>> import numpy as np, pandas as pd
        >>> a, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> graph = cs.discover(pd.DataFrame({"a": a, "b": a + noise}), tiers=["a", "b"])
        >>> graph.bootstrap(5).tidy()
          from edge to  frequency  as_directed
        0    a   ->  b        1.0          1.0
        """
        return as_graph(self._discovery, whole_number("draws", draws, 1, MOST_RESAMPLES))

    def adjacency(self) -> pd.DataFrame:
        """The DAG as a matrix.

        Returns
        -------
        pandas.DataFrame
            True where the row's node is a parent of the column's.

        Examples
        --------
        >>> import cflstat as cs
        >>> import numpy as np, pandas as pd
        >>> a, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> cs.discover(pd.DataFrame({"a": a, "b": a + noise}), tiers=["a", "b"]).adjacency()
               a      b
        a  False   True
        b  False  False
        """
        return nx.to_pandas_adjacency(self.to_networkx(), self.nodes).astype(bool)

    def to_networkx(self) -> nx.DiGraph:
        """The DAG, for networkx.

        Returns
        -------
        networkx.DiGraph
            Each edge has the attribute `decided`, which is false if its direction is undecided.

        Examples
        --------
        >>> import cflstat as cs
        >>> import numpy as np, pandas as pd
        >>> a, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> graph = cs.discover(pd.DataFrame({"a": a, "b": a + noise}), tiers=["a", "b"])
        >>> list(graph.to_networkx().edges(data=True))
        [('a', 'b', {'decided': True})]
        """
        graph = nx.empty_graph(self.nodes, nx.DiGraph)
        for edge in self.edges:
            graph.add_edge(*edge, decided=edge not in self.undecided)
        return graph

    def to_dot(self) -> str:
        """The equivalence class, for Graphviz.

        Returns
        -------
        str
            DOT text, in which undecided edges have no arrowhead.

        Examples
        --------
        >>> import cflstat as cs
        >>> import numpy as np, pandas as pd
        >>> a, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> print(cs.discover(pd.DataFrame({"a": a, "b": a + noise}), tiers=["a", "b"]).to_dot())
        digraph {
          "a"
          "b"
          "a" -> "b"
        }
        """
        lines = []
        for parent, child in self.edges:
            line = f"{quoted(parent)} -> {quoted(child)}"
            if (parent, child) in self.undecided:
                line += " [dir=none]"
            lines.append(line)
        return self._as_text("digraph", lines)

    def to_dagitty(self, equivalence_class: bool = False) -> str:
        """The DAG or its equivalence class, for dagitty.

        Parameters
        ----------
        equivalence_class : bool, default False
            Whether to write a ``pdag``, in which undecided edges are ``--``.

        Returns
        -------
        str
            Text in dagitty's format. `cflstat.graph_test` reads that of the DAG.

        Examples
        --------
        >>> import cflstat as cs
        >>> import numpy as np, pandas as pd
        >>> a, noise = np.random.default_rng(0).normal(size=(2, 200))
        >>> graph = cs.discover(pd.DataFrame({"a": a, "b": a + noise}), tiers=["a", "b"])
        >>> print(graph.to_dagitty())
        dag {
          "a"
          "b"
          "a" -> "b"
        }
        """
        lines = []
        for parent, child in self.edges:
            undirected = equivalence_class and (parent, child) in self.undecided
            lines.append(f"{quoted(parent)} {'--' if undirected else '->'} {quoted(child)}")
        return self._as_text("pdag" if equivalence_class else "dag", lines)

    def chart(self) -> Chart:
        """The marks that `plot` draws.

        Returns
        -------
        Chart
            The nodes on a circle. After `bootstrap`, an edge's width shows its frequency.
        """
        # A depth-first order puts neighbours side by side.
        order = list(nx.dfs_preorder_nodes(self.to_networkx().to_undirected()))
        table = self.tidy()
        frequencies = None
        if "frequency" in table:
            frequencies = table["frequency"].to_numpy()[: len(self.edges)]
        return wording.graph_chart(self.title, order, self.edges, self.undecided, frequencies)

    def _as_text(self, keyword: str, edge_lines: list[str]) -> str:
        body = "".join(f"  {line}\n" for line in (*map(quoted, self.nodes), *edge_lines))
        return f"{keyword} {{\n{body}}}"


def as_graph(discovery: Discovery, draws: int) -> Graph:
    """The user's result, with frequencies from `draws` bootstrap resamples unless that is 0."""
    dag = discovery.dag
    edges = discovery.named(dag)
    undecided = discovery.named(dag & discovery.cpdag.T)
    notes = list(discovery.notes)
    if draws:
        cpdags = discovery.resample(draws)
        reversed_cpdags = cpdags.swapaxes(1, 2)
        frequency = (cpdags | reversed_cpdags).mean(axis=0)
        as_directed = (cpdags & ~reversed_cpdags).mean(axis=0)
        absent = np.triu(frequency >= _LEAST_FREQUENCY_LISTED) & ~dag & ~dag.T
        table = wording.edge_table(edges, undecided, discovery.named(absent))
        table["frequency"] = np.concatenate([frequency[dag], frequency[absent]])
        table["as_directed"] = np.concatenate([as_directed[dag], as_directed[absent]])
        notes.append(Resampled(draws))
    else:
        table = wording.edge_table(edges, undecided)
    return Graph(
        wording.graph_title(len(discovery.nodes), len(edges)),
        table,
        tuple(map(wording.note_text, notes)),
        nodes=list(discovery.nodes),
        edges=edges,
        undecided=undecided,
        _discovery=discovery,
    )
