"""A user's graph, from plain arrows, dagitty text, networkx or a list of edges."""

import re
from typing import Any, NoReturn

import networkx as nx

from cflstat._base.errors import CflstatError
from cflstat._base.limits import MAX_NODES

_TOKEN = re.compile(
    r"""(?P<skip>[ \t\r]+|\#[^\n]*)
      | (?P<arrow><->|->|<-|→|←|↔)
      | (?P<name>"(?:[^"\\]|\\.)*"|`[^`]*`|[\w.]+)
      | (?P<notes>\[(?:"[^"]*"|[^\]"])*\])
      | (?P<mark>[;,\n{}=])
      | (?P<other>.)""",
    re.VERBOSE,
)


def as_dag(graph: Any) -> nx.DiGraph:
    """Nodes are named by text. Those declared hidden have the attribute `latent`."""
    graph = graph.to_networkx() if hasattr(graph, "to_networkx") else graph
    if isinstance(graph, str):
        dag = _Parser(graph).graph()
    elif isinstance(graph, nx.DiGraph):
        dag = nx.relabel_nodes(nx.DiGraph(graph), str)
    elif isinstance(graph, list | tuple) and all(
        isinstance(edge, list | tuple) and len(edge) == 2 for edge in graph
    ):
        dag = nx.DiGraph([(str(parent), str(child)) for parent, child in graph])
    else:
        raise CflstatError(
            f"A graph is text such as 'A -> B; B -> C', a networkx DiGraph or a list of (parent,"
            f" child), not a {type(graph).__name__}."
        )
    check_node_count(len(dag))
    if not nx.is_directed_acyclic_graph(dag):
        cycle = [edge[0] for edge in nx.find_cycle(dag)]
        raise CflstatError(
            f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of those arrows."
        )
    return dag


def check_node_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise CflstatError(f"The graph has over {MAX_NODES} nodes, which is the limit. Use fewer.")


def quoted(name: str) -> str:
    """As DOT and dagitty read it."""
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._dag = text, nx.DiGraph()
        self._tokens = (token for token in _TOKEN.finditer(text) if token.lastgroup != "skip")
        self._next = next(self._tokens, None)
        self._confounded: list[tuple[str, str]] = []

    def graph(self) -> nx.DiGraph:
        if opening := re.match(r"\s*(?:dag|digraph)\s*\w*\s*\{", self._text):
            while self._next and self._next.start() < opening.end():
                self._take()
        self._statements(closed=bool(opening))
        while self._is("\n", ";"):
            self._take()
        if self._next or not self._dag:
            self._fail("the end" if self._dag else "a node's name")
        for pair in self._confounded:
            cause = f"U({', '.join(sorted(pair))})"
            self._dag.add_node(cause, latent=True)
            self._dag.add_edges_from((cause, node) for node in pair)
        return self._dag

    def _statements(self, closed: bool) -> None:
        while self._next and not self._is("}"):
            if self._is(";", ",", "\n"):
                self._take()
            else:
                self._chain()
        if closed:
            if not self._is("}"):
                self._fail("a closing }")
            self._take()

    def _chain(self) -> None:
        left, alone = self._nodes(), True
        while self._next and self._next.lastgroup == "arrow":
            arrow, right, alone = self._take(), self._nodes(), False
            pairs = [(a, b) if arrow in ("->", "→") else (b, a) for a in left for b in right]
            if arrow in ("<->", "↔"):
                self._confounded += pairs
            else:
                self._dag.add_edges_from(pairs)
            left = right
        if self._next and self._next.lastgroup == "notes":
            flags = re.split(r"[^\w]+", re.sub(r'"[^"]*"', "", self._take()))
            if alone and {"latent", "unobserved"} & set(flags):
                nx.set_node_attributes(self._dag, dict.fromkeys(left, True), "latent")

    def _nodes(self) -> list[str]:
        if not self._is("{"):
            return self._node()
        names = self._skip()
        while not self._is("}"):
            names += self._skip() if self._is(",", ";", "\n") else self._node()
        self._take()
        return names

    def _node(self) -> list[str]:
        if not self._next or self._next.lastgroup != "name":
            self._fail("a node's name")
        name = self._take()
        if self._is("="):  # a setting of dagitty's, such as its bounding box
            self._take()
            return self._skip()
        if name[0] in '"`':
            name = re.sub(r"\\(.)", r"\1", name[1:-1]) if name[0] == '"' else name[1:-1]
        self._dag.add_node(name)
        check_node_count(len(self._dag))
        return [name]

    def _is(self, *marks: str) -> bool:
        return self._next is not None and self._next[0] in marks

    def _skip(self) -> list[str]:
        self._take()
        return []

    def _take(self) -> str:
        taken, self._next = self._next, next(self._tokens, None)
        return taken[0] if taken else ""

    def _fail(self, wanted: str) -> NoReturn:
        at = self._next.start() if self._next else len(self._text)
        line, column = self._text.count("\n", 0, at) + 1, at - self._text.rfind("\n", 0, at)
        found = repr(self._text[at : at + 12]) if self._next else "the end"
        raise CflstatError(
            f"The graph cannot be read at line {line}, column {column}: expected {wanted}, but"
            f' found {found}. Write arrows as A -> B; B -> C, with odd names in "quotes".'
        )
