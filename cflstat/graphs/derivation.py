"""Finding the inequalities and independences that a graph implies for its observed nodes.

Every inequality is proved by `rules`. The search for them is a greedy one of our own: its limits
can cost power, but never validity. It reads no data.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any

import networkx as nx
import numpy as np

from cflstat._base.errors import CflstatError, listing, suggestion
from cflstat._base.limits import MAX_OBSERVED_NODES
from cflstat._base.spelling import arg
from cflstat.graphs.inequality import Inequality, Term
from cflstat.graphs.parsing import as_dag
from cflstat.graphs.rules import Rules
from cflstat.report.graph_facts import ContinuousCondition, Group, Separation
from cflstat.report.graphs import continuous_condition_text

# Each further inequality takes time, and costs the others power under Holm's method.
MOST_INEQUALITIES = 150
# A table of more groups than this is too sparse for a test to have power.
_MOST_GROUPS = 6
# An inequality whose overlaps are all larger cannot fail unless it has five groups or more.
_MOST_OVERLAP = 3
# These bound the time of the search, which repeats for every set of given nodes.
_MOST_NODES_TO_CONDITION_ON_TWO = 7
_MOST_NODES_TO_CONDITION_ON_ONE = 14
_MOST_NODES_TO_PAIR = 5
_MOST_COMBINATIONS_OF_TERMS = 2_000
# Sums of 1/d that agree to this many decimals are equal but for rounding.
_WEIGHT_DECIMALS = 9


def inequalities(
    graph: Any,
    observed: Sequence[str],
    *,
    groups: Any = None,
    target: Any = None,
    given: Any = None,
) -> list[Inequality]:
    """The information inequalities that a graph implies for its observed nodes.

    They are found from the graph alone. `cflstat.graph_test` tests them on data.

    Parameters
    ----------
    graph : str, networkx.DiGraph or list of (parent, child)
        A DAG. Text may be arrows such as ``"U -> A; A <-> B"``, or dagitty's format.
    observed : sequence of str
        The observed nodes. All others are hidden.
    groups : sequence of (str or sequence of str), optional
        Two or more groups of observed nodes, a term for each. Their inequality is returned even
        if it is vacuous. By default, groups whose inequality can fail are searched for.
    target : str or sequence of str, optional
        The nodes that the groups have information about. By default the search tries no target,
        and each single node.
    given : str or sequence of str, optional
        The nodes to condition on. By default the search tries every set of up to two nodes (one
        if more than 7 are observed, none if more than 14).

    Returns
    -------
    list of Inequality
        At most 150. Each prints as its formula, and has its `sources`, its `reasons`, whether it
        is `vacuous`, and a method `violation`.

    Notes
    -----
    For groups V_i with union V, a target Y and given nodes Z, the basic inequality is::

        I(Y; V | Z) >= sum_i I(Y; V_i | Z) / d_i

    The overlap d_i is the most groups that share any one ancestor with group i. Conditioning can
    raise it, by making ancestors dependent. It can be lowered by putting hidden nodes in a group's
    place, and then the left side is ``H(Y | Z)``. Only the Markov property is assumed, and not
    faithfulness. The search is not exhaustive.

    References
    ----------
    Chicharro, D. and Nguyen, J. K. (2024). Causal structure learning with conditional and unique
    information groups-decomposition inequalities. Entropy 26, 440.

    Steudel, B. and Ay, N. (2015). Information-theoretic inference of common ancestors. Entropy 17,
    2304-2327.

    Examples
    --------
    >>> import cflstat as cs
    >>> triangle = "A <-> B; B <-> C; C <-> A"
    >>> cs.graphs.inequalities(triangle, ["A", "B", "C"], groups=["A", "B", "C"])
    [H(A, B, C) >= H(A)/2 + H(B)/2 + H(C)/2]
    >>> cs.graphs.inequalities(triangle, ["A", "B", "C"], target="A", given=[])
    [H(A) >= I(A; B) + I(A; C)]
    """
    dag = as_dag(graph)
    nodes = _read_nodes(observed, list(dag), "a node of the graph")
    return derive(dag, nodes, discrete=nodes, groups=groups, target=target, given=given)


def derive(
    dag: nx.DiGraph, observed: Group, *, discrete: Group, groups: Any, target: Any, given: Any
) -> list[Inequality]:
    """As `inequalities`, conditioning only on `discrete` nodes.

    The bins of a continuous node do not separate what the node itself does.
    """
    if len(observed) > MAX_OBSERVED_NODES:
        raise CflstatError(
            f"The graph has {len(observed)} observed nodes; the limit is {MAX_OBSERVED_NODES}."
            f" Test a part of it, by naming the other nodes in {arg('hidden')}."
        )
    target_nodes = _read_nodes(target, observed, "an observed node")
    given_nodes = _read_nodes(given, observed, "an observed node")
    node_groups = []
    if groups is not None:
        node_groups = [_read_nodes(group, observed, "an observed node") for group in groups]
    _check_roles(node_groups, target_nodes, given_nodes, discrete)

    if groups is not None:
        if len(node_groups) < 2 or not all(node_groups):
            raise CflstatError(
                f"{arg('groups')} needs two or more groups, each a name or a list of names."
            )
        return _of_groups(Rules(dag, given_nodes), node_groups, target_nodes)

    if given is None:
        candidates = [node for node in discrete if node not in target_nodes]
        conditions = _conditioning_sets(candidates, len(observed))
    else:
        conditions = [given_nodes]
    derived: list[Inequality] = []
    for condition in conditions:
        wanted = MOST_INEQUALITIES - len(derived)
        if wanted == 0:
            break
        rules = Rules(dag, condition)
        strongest = sorted(_search(rules, observed, target_nodes), key=_priority)[:wanted]
        derived += map(rules.with_proof, strongest)
    return derived


def independences(dag: nx.DiGraph, observed: Group, discrete: Group) -> Iterator[Separation]:
    """A minimal separator for each pair that observed nodes can separate: discrete if any is."""
    for x, y in combinations(observed, 2):
        for candidates in (discrete, observed):
            separator = nx.find_minimal_d_separator(dag, x, y, restricted=set(candidates) - {x, y})
            if separator is not None:
                yield Separation((x,), (y,), tuple(node for node in observed if node in separator))
                break


def _read_nodes(names: Any, known: Collection[str], kind: str) -> Group:
    """None, a name or a sequence of names, as distinct nodes."""
    if names is None:
        return ()
    nodes = tuple(dict.fromkeys(map(str, np.ravel(np.array(names, object)))))
    for node in nodes:
        if node not in known:
            hint = suggestion(node, known) or f" Those are {listing(known)}."
            raise CflstatError(f"{node!r} is not {kind}.{hint}")
    return nodes


def _check_roles(groups: Sequence[Group], target: Group, given: Group, discrete: Group) -> None:
    for node in given:
        if node not in discrete:
            raise CflstatError(continuous_condition_text(ContinuousCondition(node)))
    grouped = {node for group in groups for node in group}
    for node, roles in Counter([*target, *given, *grouped]).items():
        if roles > 1:
            raise CflstatError(
                f"{node!r} is in two of {arg('groups')}, {arg('target')} and {arg('given')}. Keep"
                " it in one."
            )


def _conditioning_sets(candidates: Sequence[str], observed_count: int) -> list[Group]:
    """The sets of given nodes to try, smallest first."""
    sets: list[Group] = [()]
    if observed_count <= _MOST_NODES_TO_CONDITION_ON_ONE:
        sets += combinations(candidates, 1)
    if observed_count <= _MOST_NODES_TO_CONDITION_ON_TWO:
        sets += combinations(candidates, 2)
    return sets


def _of_groups(rules: Rules, groups: Sequence[Group], target: Group) -> list[Inequality]:
    """The inequality of the groups themselves, and the best with stand-ins if it is stronger."""
    terms = _plain_terms(groups)
    plain = rules.with_proof(rules.by_ancestors(target, terms))
    if not target:
        return [plain]
    options = [[term, *rules.substitutions(target, term.group)] for term in terms]
    choices = islice(product(*options), _MOST_COMBINATIONS_OF_TERMS)
    candidates = (rules.by_ancestors(target, choice) for choice in choices)
    best = rules.with_proof(min(candidates, key=_priority))
    if _total_weight(best) > _total_weight(plain):
        return [plain, best]
    return [plain]


def _search(rules: Rules, observed: Group, target: Group) -> list[Inequality]:
    """Inequalities that can fail, for one set of given nodes."""
    singles: list[Group] = [(node,) for node in observed if node not in rules.given]
    if target:
        candidates = _search_for_target(rules, observed, singles, target)
    else:
        candidates = _greedy_inequalities(rules, (), _plain_terms(singles))
        for single in singles:
            candidates += _search_for_target(rules, observed, singles, single)
    # A formula that is derived several times keeps its first derivation.
    distinct = {inequality.formula: inequality for inequality in reversed(candidates)}
    return list(reversed(distinct.values()))


def _search_for_target(
    rules: Rules, observed: Group, singles: Sequence[Group], target: Group
) -> list[Inequality]:
    """Tries single nodes as the groups, then their stand-ins too, then those of pairs too."""
    informative = [
        single
        for single in singles
        if single[0] not in target and not rules.separated(target, single, rules.given)
    ]
    plain = _greedy_inequalities(rules, target, _plain_terms(informative))
    if len(observed) == len(rules.dag) and not rules.given:
        return plain  # no hidden node can stand in

    single_terms = []
    for single in informative:
        single_terms += [Term(single, single), *_stand_ins(rules, target, single, observed)]
    pair_terms = []
    if len(informative) <= _MOST_NODES_TO_PAIR:
        for first, second in combinations(informative, 2):
            pair_terms += _stand_ins(rules, target, first + second, observed)
    further = [
        *_greedy_inequalities(rules, target, single_terms),
        *_greedy_inequalities(rules, target, pair_terms + single_terms),
    ]
    return plain + [inequality for inequality in further if inequality.substituted]


def _plain_terms(groups: Sequence[Group]) -> list[Term]:
    return [Term(group, stand_in=group) for group in groups]


def _stand_ins(rules: Rules, target: Group, group: Group, observed: Group) -> list[Term]:
    """The group's substitutions that use a hidden node, and that no earlier term makes needless.

    A term does so if it has no further ancestral block, and gives up no more of the given nodes.
    """
    plain = Term(group, stand_in=group)
    kept: list[Term] = []
    for term in rules.substitutions(target, group):
        if set(term.stand_in) <= set(observed):
            continue
        blocks = rules.ancestral_blocks(term.stand_in)
        needless = any(
            rules.ancestral_blocks(earlier.stand_in) <= blocks
            and len(earlier.without) <= len(term.without)
            for earlier in (plain, *kept)
        )
        if not needless:
            kept.append(term)
    return kept


def _greedy_inequalities(rules: Rules, target: Group, terms: Sequence[Term]) -> list[Inequality]:
    """Builds an inequality from each term, for each limit on overlap, and keeps the useful ones."""
    terms = sorted(terms, key=lambda term: len(rules.ancestral_blocks(term.stand_in)))
    selections = {
        _select_terms(rules, terms, first, most_overlap)
        for most_overlap in range(1, _MOST_OVERLAP + 1)
        for first in range(len(terms))
    }
    candidates = [
        rules.by_ancestors(target, [terms[index] for index in selection])
        for selection in sorted(selections)
    ]
    kept: list[Inequality] = []
    for candidate in sorted(candidates, key=_priority):
        if not candidate.vacuous and not any(_dominates(other, candidate) for other in kept):
            kept.append(candidate)
    return kept


def _select_terms(
    rules: Rules, terms: Sequence[Term], first: int, most_overlap: int
) -> tuple[int, ...]:
    """From `first`, adds each term whose nodes are new and that keeps overlaps within the limit."""
    selected: list[int] = []
    terms_per_block: Counter[str] = Counter()
    used_nodes: set[str] = set()
    for index in (first, *range(len(terms))):
        if len(selected) == _MOST_GROUPS:
            break
        term = terms[index]
        blocks = rules.ancestral_blocks(term.stand_in)
        within_limit = all(terms_per_block[block] < most_overlap for block in blocks)
        if within_limit and used_nodes.isdisjoint(term.group):
            selected.append(index)
            terms_per_block.update(blocks)
            used_nodes.update(term.group)
    return tuple(sorted(selected, key=lambda index: terms[index].group))


def _dominates(first: Inequality, second: Inequality) -> bool:
    """Whether `first` has every term of `second`, with no larger an overlap."""
    overlaps = {
        (term.group, term.without): overlap
        for term, overlap in zip(first.terms, first.overlaps, strict=True)
    }
    return all(
        overlaps.get((term.group, term.without), math.inf) <= overlap
        for term, overlap in zip(second.terms, second.overlaps, strict=True)
    )


def _total_weight(inequality: Inequality) -> float:
    """sum_i 1 / d_i. The inequality can fail only if this exceeds 1."""
    return round(sum(1 / overlap for overlap in inequality.overlaps), _WEIGHT_DECIMALS)


def _priority(inequality: Inequality) -> tuple[float, int, int]:
    """Sorts first those that are furthest from vacuous, then the smallest, then the simplest."""
    substitutions = sum(term.substituted for term in inequality.terms)
    conditions_given_up = sum(len(term.without) for term in inequality.terms)
    return -_total_weight(inequality), len(inequality.union), substitutions + conditions_given_up
