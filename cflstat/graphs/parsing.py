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
      | (?P<attributes>\[(?:"[^"]*"|[^\]"])*\])
      | (?P<mark>[;,\n{}=])
      | (?P<other>.)""",
    re.VERBOSE,
)
_HEADER = re.compile(r"\s*(?:dag|digraph)\s*\w*\s*\{")
_SEPARATORS = (";", ",", "\n")
_RIGHT_ARROWS = ("->", "→")
_BIDIRECTED_ARROWS = ("<->", "↔")
_HIDDEN_ATTRIBUTES = frozenset({"latent", "unobserved"})
_CHARACTERS_QUOTED_IN_ERRORS = 12


def as_dag(graph: Any) -> nx.DiGraph:
    """Nodes are named by text. Those declared hidden have the attribute `latent`."""
    if hasattr(graph, "to_networkx"):
        graph = graph.to_networkx()
    if isinstance(graph, str):
        dag = _Parser(graph).graph()
    elif isinstance(graph, nx.DiGraph):
        dag = nx.relabel_nodes(nx.DiGraph(graph), str)
    elif isinstance(graph, list | tuple) and all(map(_is_pair, graph)):
        dag = nx.DiGraph([(str(parent), str(child)) for parent, child in graph])
    else:
        raise CflstatError(
            "A graph is text such as 'A -> B; B -> C', a networkx DiGraph or a list of (parent,"
            f" child), not a {type(graph).__name__}."
        )
    check_node_count(len(dag))
    check_acyclic(dag)
    return dag


def check_node_count(nodes: int) -> None:
    if nodes > MAX_NODES:
        raise CflstatError(f"The graph has over {MAX_NODES} nodes, which is the limit. Use fewer.")


def check_acyclic(graph: nx.DiGraph) -> None:
    if not nx.is_directed_acyclic_graph(graph):
        cycle = [parent for parent, _ in nx.find_cycle(graph)]
        raise CflstatError(
            f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove one of those arrows."
        )


def quoted(name: str) -> str:
    """A node's name as DOT and dagitty read it."""
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _unquoted(token: str) -> str:
    if token.startswith('"'):
        return re.sub(r"\\(.)", r"\1", token[1:-1])
    if token.startswith("`"):
        return token[1:-1]
    return token


def _is_pair(edge: object) -> bool:
    return isinstance(edge, list | tuple) and len(edge) == 2


class _Parser:
    """A recursive-descent parser for this part of dagitty's language (Textor et al. 2016):

        graph      = statements | ("dag" | "digraph") [name] "{" statements "}"
        statements = {chain | separator}
        chain      = nodes {arrow nodes} [attributes]
        nodes      = node | "{" {node | separator} "}"
        node       = name | name "=" value

    A <-> B becomes a hidden parent of both, named U(A, B).
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = (token for token in _TOKEN.finditer(text) if token.lastgroup != "skip")
        self._next = next(self._tokens, None)
        self._dag = nx.DiGraph()
        self._confounded: list[tuple[str, str]] = []

    def graph(self) -> nx.DiGraph:
        if header := _HEADER.match(self._text):
            while self._next and self._next.start() < header.end():
                self._take()
            self._statements()
            if not self._next_is("}"):
                self._fail("a closing }")
            self._take()
        else:
            self._statements()
        while self._next_is("\n", ";"):
            self._take()
        if not self._dag:
            self._fail("a node's name")
        if self._next:
            self._fail("the end")
        for pair in self._confounded:
            cause = f"U({', '.join(sorted(pair))})"
            self._dag.add_node(cause, latent=True)
            self._dag.add_edges_from((cause, node) for node in pair)
        return self._dag

    def _statements(self) -> None:
        while self._next and not self._next_is("}"):
            if self._next_is(*_SEPARATORS):
                self._take()
            else:
                self._chain()

    def _chain(self) -> None:
        left = self._nodes()
        has_arrow = self._next_kind() == "arrow"
        while self._next_kind() == "arrow":
            arrow = self._take()
            right = self._nodes()
            pairs = [(a, b) for a in left for b in right]
            if arrow in _BIDIRECTED_ARROWS:
                self._confounded += [(b, a) for a, b in pairs]
            elif arrow in _RIGHT_ARROWS:
                self._dag.add_edges_from(pairs)
            else:
                self._dag.add_edges_from((b, a) for a, b in pairs)
            left = right
        if self._next_kind() == "attributes":
            words = re.findall(r"\w+", re.sub(r'"[^"]*"', "", self._take()))
            # After an arrow, attributes describe the edge.
            if not has_arrow and not _HIDDEN_ATTRIBUTES.isdisjoint(words):
                nx.set_node_attributes(self._dag, dict.fromkeys(left, True), "latent")

    def _nodes(self) -> list[str]:
        if not self._next_is("{"):
            return self._node()
        self._take()
        names = []
        while not self._next_is("}"):
            if self._next_is(*_SEPARATORS):
                self._take()
            else:
                names += self._node()
        self._take()
        return names

    def _node(self) -> list[str]:
        """One name, or none for a setting of dagitty's, such as its bounding box."""
        if self._next_kind() != "name":
            self._fail("a node's name")
        name = _unquoted(self._take())
        if self._next_is("="):
            self._take()
            self._take()  # the setting's value
            return []
        self._dag.add_node(name)
        check_node_count(len(self._dag))
        return [name]

    def _next_is(self, *texts: str) -> bool:
        return self._next is not None and self._next[0] in texts

    def _next_kind(self) -> str | None:
        return self._next.lastgroup if self._next else None

    def _take(self) -> str:
        text = self._next[0] if self._next else ""
        self._next = next(self._tokens, None)
        return text

    def _fail(self, expected: str) -> NoReturn:
        if self._next:
            position = self._next.start()
            actual = repr(self._text[position : position + _CHARACTERS_QUOTED_IN_ERRORS])
        else:
            position = len(self._text)
            actual = "the end"
        line = self._text.count("\n", 0, position) + 1
        column = position - self._text.rfind("\n", 0, position)
        raise CflstatError(
            f"The graph cannot be read at line {line}, column {column}: expected {expected}, but"
            f' found {actual}. Write arrows as A -> B; B -> C, with odd names in "quotes".'
        )
