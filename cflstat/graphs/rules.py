"""The results of Chicharro and Nguyen (2024), each as a check on a graph.

For groups of nodes B_1 ... B_n with union B, a target Y and given nodes Z, each result is a
condition under which

    H(Y | Z) >= I(Y; B | Z) >= sum_i I(Y; B_i | Z) / d_i,

with its own overlap counts d_i. "A _||_ B | C" always means d-separation in the graph: several of
the results are false if it is read as pairwise independence in a distribution.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, islice, permutations

import networkx as nx

from cflstat.graphs.inequality import Inequality, Term
from cflstat.report.graph_facts import Group, Premise, Separation, SharedAncestry, Source

# These bound the time of a search, and may cost it some inequalities.
_MOST_SUBSETS_OF_GIVEN = 16  # every subset of four nodes
_LARGEST_STAGED_GROUP = 3  # each order of the group's nodes is tried


@dataclass(frozen=True)
class _Proof:
    rule: Source
    overlaps: tuple[int, ...]
    premises: tuple[Premise, ...]


def overlap_counts(groups: Sequence[Collection[object]]) -> tuple[int, ...]:
    """d_i: the most groups that hold any one member of group i, or 1 if it is empty."""
    holders = Counter(member for group in groups for member in set(group))
    return tuple(max((holders[member] for member in group), default=1) for group in groups)


class Rules:
    """The rules for one graph and one set Z of `given` nodes.

    Conditioning on Z ties each ancestor of Z to its parents. The classes of tied nodes outside Z
    are called blocks, and every other node is a block of its own.
    """

    def __init__(self, dag: nx.DiGraph, given: Group) -> None:
        self.dag = dag
        self.given = given
        self._without_edges_from_given = nx.DiGraph(dag)
        self._without_edges_from_given.remove_edges_from(list(dag.out_edges(given)))
        self._block_of = _name_blocks(dag, given)
        self.ancestral_blocks = cache(self._ancestral_blocks)
        self.separated = cache(self._separated)

    def by_ancestors(self, target: Group, terms: Sequence[Term]) -> Inequality:
        """The inequality of Theorem 1 (nothing given) or Theorem 2, without its proof.

        d_i is the most groups whose ancestors meet any one block that group i's ancestors meet.
        This form of Theorem 2, in blocks, is our own. It holds by the chain rule: given Z the
        blocks among Z's ancestors are independent, every other node depends on its parents alone,
        and the weights 1 / d_i on any block sum to at most 1.
        """
        overlaps = overlap_counts([self.ancestral_blocks(term.stand_in) for term in terms])
        return Inequality(target, self.given, tuple(terms), overlaps)

    def with_proof(self, inequality: Inequality) -> Inequality:
        """Give a result of `by_ancestors` the best overlaps of any rule, and its proofs."""
        groups = [term.stand_in for term in inequality.terms]
        attempts = [
            self._ancestral_proof(groups, inequality.overlaps),
            self._proposition_1(groups),
            self._proposition_3(groups),
        ]
        proofs = [proof for proof in attempts if proof is not None]
        best = max(proofs, key=lambda proof: sum(1 / overlap for overlap in proof.overlaps))
        proofs = [proof for proof in proofs if proof.overlaps == best.overlaps]

        rules = [term.substitution for term in inequality.terms if term.substitution is not None]
        rules += [proof.rule for proof in proofs]
        premises: list[Premise] = [one for term in inequality.terms for one in term.premises]
        # One proof is enough, but Proposition 1's premises are the easiest to check by eye.
        for proof in proofs:
            if proof is best or proof.rule is Source.PROPOSITION_1:
                premises += proof.premises
        return replace(
            inequality,
            overlaps=best.overlaps,
            rules=tuple(dict.fromkeys(rules)),
            premises=tuple(dict.fromkeys(premises)),
        )

    def substitutions(self, target: Group, group: Group) -> Iterator[Term]:
        """Terms in which other nodes stand in for `group`, by Propositions 4 to 6."""
        largest_first = (
            subset
            for size in range(len(self.given), -1, -1)
            for subset in combinations(self.given, size)
        )
        conditions = list(islice(largest_first, _MOST_SUBSETS_OF_GIVEN))
        for children in (group, target):
            yield from self._propositions_4_and_5(target, group, children, conditions)
        if not 1 < len(group) <= _LARGEST_STAGED_GROUP:
            return
        for order in permutations(group):
            for condition in conditions:
                term = self._proposition_6(target, order, condition)
                if term is not None:
                    yield replace(term, group=group)
                    break

    def _ancestral_blocks(self, group: Group) -> frozenset[str]:
        """The blocks of the group's nodes, and of their ancestors by paths that avoid Z."""
        ancestors = _with_ancestors(self._without_edges_from_given, group)
        return frozenset(self._block_of[node] for node in ancestors - set(self.given))

    def _separated(self, first: Group, second: Group, given: Group) -> bool:
        """D-separation of sets that may overlap. Given nodes are first removed from both."""
        left, right = set(first) - set(given), set(second) - set(given)
        if not left or not right:
            return True
        return left.isdisjoint(right) and nx.is_d_separator(self.dag, left, right, set(given))

    def _ancestral_proof(self, groups: Sequence[Group], overlaps: tuple[int, ...]) -> _Proof:
        premises = []
        for first, second in combinations(groups, 2):
            shared = self.ancestral_blocks(first) & self.ancestral_blocks(second)
            premises.append(SharedAncestry(first, second, self.given, tuple(sorted(shared))))
        rule = Source.THEOREM_2 if self.given else Source.THEOREM_1
        return _Proof(rule, overlaps, tuple(premises))

    def _proposition_1(self, groups: Sequence[Group]) -> _Proof | None:
        """Needs B_i _||_ (B_j less B_i) | Z for all i != j, and counts overlaps on the B_i."""
        needed = [
            Separation(first, _less(second, first), self.given)
            for first, second in permutations(groups, 2)
        ]
        return self._proof_from(Source.PROPOSITION_1, needed, groups)

    def _proposition_3(self, groups: Sequence[Group]) -> _Proof | None:
        """Enlarges each group Q_i by its parents P_i outside the groups and Z, to B_i.

        Needs P_i _||_ (P_j less P_i) | Z and Q_i _||_ (B_j less B_i) | P_i, Z for all i != j, and
        counts overlaps on the B_i.
        """
        excluded = {node for group in groups for node in group} | set(self.given)
        parents = [self._in_graph_order(self._parents(group) - excluded) for group in groups]
        if not any(parents):
            return None
        enlarged = [p + q for p, q in zip(parents, groups, strict=True)]
        needed = []
        for i, j in permutations(range(len(groups)), 2):
            needed += [
                Separation(parents[i], _less(parents[j], parents[i]), self.given),
                Separation(groups[i], _less(enlarged[j], enlarged[i]), parents[i] + self.given),
            ]
        return self._proof_from(Source.PROPOSITION_3, needed, enlarged)

    def _proof_from(
        self, rule: Source, needed: Sequence[Separation], groups: Sequence[Group]
    ) -> _Proof | None:
        """The proof, if the graph has every separation that is `needed`."""
        if not all(self.separated(one.first, one.second, one.given) for one in needed):
            return None
        # Separation is symmetric, and trivial for an empty set.
        distinct = {
            (frozenset((one.first, one.second)), one.given): one
            for one in needed
            if one.first and one.second
        }
        return _Proof(rule, overlap_counts(groups), tuple(distinct.values()))

    def _propositions_4_and_5(
        self, target: Group, group: Group, children: Group, conditions: Sequence[Group]
    ) -> Iterator[Term]:
        """Stand-ins B for the group A, from the parents of `children`.

        If Y _||_ A | B, E for a part E of Z, then I(Y; B | Z) >= UI(Y; A \\ Z less E | E). That is
        Proposition 5. With E = Z the right side is I(Y; A | Z), which is Proposition 4.
        """
        earlier: list[set[str]] = []
        for condition in conditions:
            stand_in = self._separator(target, group, children, condition)
            # A smaller E weakens the term, which is worthwhile only for a new, smaller stand-in.
            if stand_in is None or any(nodes <= set(stand_in) for nodes in earlier):
                continue
            earlier.append(set(stand_in))
            rule = Source.PROPOSITION_4 if condition == self.given else Source.PROPOSITION_5
            premise = Separation(target, group, stand_in + condition)
            yield Term(group, stand_in, _less(self.given, condition), rule, (premise,))

    def _proposition_6(self, target: Group, order: Group, first_condition: Group) -> Term | None:
        """Replaces the nodes of a group one at a time, for as long as a separator exists.

        Node k needs Y _||_ A^k | C, E, (the later nodes), where C is the separators so far. E is
        `first_condition` at first, and may grow to all of Z after the first node.
        """
        separators: Group = ()
        remaining = order
        conditions = [first_condition]
        premises = []
        while remaining:
            node, later = remaining[:1], remaining[1:]
            for condition in conditions:
                separator = self._separator(target, node, remaining, condition + separators + later)
                if separator is not None:
                    break
            if separator is None:
                break
            separators += separator
            premises.append(Separation(target, node, separators + later + condition))
            remaining = later
            conditions = [condition, self.given]
        if not premises:
            return None
        without = _less(self.given, first_condition)
        return Term(order, separators + remaining, without, Source.PROPOSITION_6, tuple(premises))

    def _separator(
        self, target: Group, group: Group, children: Group, condition: Group
    ) -> Group | None:
        """A minimal set S of parents of `children` with target _||_ group | S, condition."""
        fixed = set(condition)
        candidates = self._parents(children) - {*target, *group, *self.given}
        separator = nx.find_minimal_d_separator(
            self.dag, set(target), set(group), included=fixed, restricted=fixed | candidates
        )
        return None if separator is None else self._in_graph_order(separator - fixed)

    def _parents(self, group: Group) -> set[str]:
        return {parent for node in group for parent in self.dag.pred[node]}

    def _in_graph_order(self, nodes: Collection[str]) -> Group:
        return tuple(node for node in self.dag if node in nodes)


def _name_blocks(dag: nx.DiGraph, given: Group) -> dict[str, str]:
    """Each node's block, which takes the name of its alphabetically first node."""
    ties = nx.utils.UnionFind(dag)
    for node in _with_ancestors(dag, given):
        ties.union(*({node, *dag.pred[node]} - set(given)))
    return {node: min(block) for block in ties.to_sets() for node in block}


def _with_ancestors(dag: nx.DiGraph, nodes: Group) -> set[str]:
    return set(nodes).union(*(nx.ancestors(dag, node) for node in nodes))


def _less(group: Group, removed: Collection[str]) -> Group:
    return tuple(node for node in group if node not in removed)
