"""The results of Chicharro and Nguyen (2024), each as a check on a graph.

Independence always means d-separation: tests on data would make several of them false.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, permutations

import networkx as nx

from cflstat.graphs.inequality import Group, Inequality, Term


def statement(first: Collection[str], second: Collection[str], given: Collection[str]) -> str:
    return f"{', '.join(first)} _||_ {', '.join(second)}" + f" | {', '.join(given)}" * bool(given)


def overlap_counts(groups: Sequence[Collection[object]]) -> tuple[int, ...]:
    """For each group, the most groups that hold any one of its members."""
    holders = Counter(member for group in groups for member in set(group))
    return tuple(max((holders[member] for member in group), default=1) for group in groups)


class Rules:
    """The rules for one graph and one set of `given` nodes."""

    def __init__(self, dag: nx.DiGraph, given: Group) -> None:
        self.dag, self.given = dag, given
        self._cut = nx.DiGraph(dag)
        self._cut.remove_edges_from(list(dag.out_edges(given)))
        # Conditioning ties together each ancestor of the given nodes and its parents.
        self._ties = nx.utils.UnionFind()
        for node in set(given).union(*(nx.ancestors(dag, one) for one in given)):
            self._ties.union(*sorted({node, *dag.pred[node]} - set(given)))
        self.blocks, self.separated = cache(self._blocks), cache(self._separated)

    def _blocks(self, group: Group) -> frozenset[str]:
        """The independent sources that a group draws on, given the conditioning nodes."""
        above = set(group).union(*(nx.ancestors(self._cut, node) for node in group))
        return frozenset(self._ties[node] for node in above - set(self.given))

    def _separated(self, first: Group, second: Group, given: Group) -> bool:
        left, right = set(first) - set(given), set(second) - set(given)
        if not left or not right:
            return True
        return left.isdisjoint(right) and nx.is_d_separator(self.dag, left, right, set(given))

    def by_ancestors(self, target: Group, terms: Sequence[Term]) -> Inequality:
        """Theorems 1 and 2."""
        counts = overlap_counts([self.blocks(term.stand_in) for term in terms])
        return Inequality(target, self.given, tuple(terms), counts)

    def justified(self, found: Inequality) -> Inequality:
        """With the best overlaps that any rule gives, and every rule that gives them."""
        groups = [term.stand_in for term in found.terms]
        shared = (
            f"{' and '.join(', '.join(group) for group in (a, b))} "
            + (f"share ancestry at {', '.join(sorted(both))}" if both else "share no ancestry")
            + f" given {', '.join(self.given)}" * bool(self.given)
            for a, b in combinations(groups, 2)
            for both in [self.blocks(a) & self.blocks(b)]
        )
        proofs = [("Theorem 2" if self.given else "Theorem 1", found.overlaps, list(shared))]
        inside = {node for group in groups for node in group} | set(self.given)
        causes = [self._sorted(self._parents(group) - inside) for group in groups]
        proofs += self._augmented("Proposition 1", groups, [()] * len(groups))
        proofs += self._augmented("Proposition 3", causes, groups) if any(causes) else []
        best = max((counts for _, counts, _ in proofs), key=lambda c: sum(1 / d for d in c))
        proofs = [proof for proof in proofs if proof[1] == best]
        own = [term for term in found.terms if term.source]
        sources = [*(term.source for term in own), *(name for name, _, _ in proofs)]
        reasons = [*(one for term in own for one in term.separations), *proofs[0][2]]
        reasons += [one for name, _, facts in proofs if name == "Proposition 1" for one in facts]
        return replace(
            found,
            overlaps=best,
            sources=tuple(dict.fromkeys(sources)),
            reasons=tuple(dict.fromkeys(reasons)),
        )

    def _augmented(
        self, name: str, first: Sequence[Group], second: Sequence[Group]
    ) -> list[tuple[str, tuple[int, ...], list[str]]]:
        """Proposition 3 for groups in two parts. With no second parts it is Proposition 1."""
        needed = []
        for i, j in permutations(range(len(first)), 2):
            needed.append((first[i], _less(first[j], first[i]), self.given))
            others = _less(first[j] + second[j], second[i] + first[i])
            needed.append((second[i], others, first[i] + self.given))
        if not all(self.separated(*one) for one in needed):
            return []
        counts = overlap_counts([a + b for a, b in zip(first, second, strict=True)])
        facts = {(frozenset((a, b)), z): statement(a, b, z) for a, b, z in needed if a and b}
        return [(name, counts, list(facts.values()))]

    def substitutions(self, target: Group, group: Group) -> Iterator[Term]:
        """Propositions 4 to 6: nodes that carry all that `group` says of the target."""
        subsets = [
            part
            for size in range(len(self.given), -1, -1)
            for part in combinations(self.given, size)
        ][:16]
        for near in (group, target):
            seen: list[Group] = []
            for kept in subsets:
                found = self._screen(target, group, near, kept, ())
                # Giving up part of the condition weakens the term, so it must buy a smaller group.
                if found is not None and not any(set(one) <= set(found) for one in seen):
                    seen.append(found)
                    source = "Proposition 4" if kept == self.given else "Proposition 5"
                    fact = statement(target, group, found + kept)
                    yield Term(group, found, _less(self.given, kept), source, (fact,))
        for order in permutations(group) if 1 < len(group) <= 3 else ():
            for kept in subsets:
                if (term := self._staged(target, order, kept)) is not None:
                    yield replace(term, group=group)
                    break

    def _staged(self, target: Group, order: Group, first: Group) -> Term | None:
        """Replace one node at a time: the first given part of the nodes, then any given all."""
        extra: Group = ()
        facts: list[str] = []
        kept, left = first, order
        while left:
            tries = [kept, self.given] if facts else [kept]
            screens = (
                (self._screen(target, left[:1], left, z, extra + left[1:]), z) for z in tries
            )
            found, kept = next(((b, z) for b, z in screens if b is not None), (None, kept))
            if found is None:
                break
            extra += found
            facts.append(statement(target, left[:1], extra + left[1:] + kept))
            left = left[1:]
        if not facts:
            return None
        return Term(order, extra + left, _less(self.given, first), "Proposition 6", tuple(facts))

    def _screen(
        self, target: Group, group: Group, near: Group, kept: Group, held: Group
    ) -> Group | None:
        """The fewest parents of `near` that separate the group from the target, with the rest."""
        fixed = {*kept, *held}
        choices = self._parents(near) - {*target, *group, *self.given}
        found = nx.find_minimal_d_separator(
            self.dag, set(target), set(group), included=fixed, restricted=fixed | choices
        )
        return None if found is None else self._sorted(found - fixed)

    def _parents(self, group: Group) -> set[str]:
        return {parent for node in group for parent in self.dag.pred[node]}

    def _sorted(self, nodes: Collection[str]) -> Group:
        return tuple(node for node in self.dag if node in nodes)


def _less(group: Group, removed: Collection[str]) -> Group:
    return tuple(node for node in group if node not in removed)
