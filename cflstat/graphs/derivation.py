"""Finding the inequalities and independences that a graph implies for its observed nodes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, islice, product
from typing import Any

import networkx as nx
import numpy as np

from cflstat._base.errors import CflstatError, listing, suggestion
from cflstat._base.limits import MAX_OBSERVED_NODES
from cflstat._base.spelling import arg
from cflstat.graphs.inequality import Group, Inequality, Term
from cflstat.graphs.parsing import as_dag
from cflstat.graphs.rules import Rules

MOST_INEQUALITIES = 150
# A table of more groups than this is too sparse for any test to have power.
_MOST_GROUPS = 6
_MOST_OVERLAP = 3


def inequalities(
    graph: Any,
    observed: Sequence[str],
    *,
    groups: Any = None,
    target: Any = None,
    given: Any = None,
) -> list[Inequality]:
    """The inequalities among `observed` nodes that `graph` implies, found without any data.

    By default those that can fail are searched for. `groups`, `target` and `given` fix those
    parts; with `groups`, a vacuous inequality is returned too.
    """
    dag = as_dag(graph)
    seen = _named(observed, list(dag), "a node of the graph")
    return derive(dag, seen, seen, groups, target, given)


def derive(
    dag: nx.DiGraph, observed: Group, discrete: Group, groups: Any, target: Any, given: Any
) -> list[Inequality]:
    """Only `discrete` nodes are conditioned on: binning a node would break its separations."""
    if len(observed) > MAX_OBSERVED_NODES:
        raise CflstatError(
            f"The graph has {len(observed)} observed nodes; the limit is {MAX_OBSERVED_NODES}."
            f" Test a part of it, by naming the other nodes in {arg('hidden')}."
        )
    y, z = (_named(one, observed, "an observed node") for one in (target, given))
    own = [_named(one, observed, "an observed node") for one in ([] if groups is None else groups)]
    if continuous := [node for node in z if node not in discrete]:
        raise CflstatError(continuous_given(continuous[0]))
    if clash := [n for n, count in Counter([*y, *z, *set(sum(own, ()))]).items() if count > 1]:
        raise CflstatError(
            f"{clash[0]!r} is in two of {arg('groups')}, {arg('target')} and {arg('given')}. Keep"
            " it in one."
        )
    if groups is not None:
        if len(own) < 2 or not all(own):
            raise CflstatError(
                f"{arg('groups')} needs two or more groups, each a name or a list of names."
            )
        return _of_groups(Rules(dag, z), own, y)

    free = [node for node in discrete if node not in y]
    most = 2 if len(observed) <= 7 else 1 if len(observed) <= 14 else 0
    sets = [z] if given is not None else [s for n in range(most + 1) for s in combinations(free, n)]
    found: list[Inequality] = []
    for rules in (Rules(dag, one) for one in sets):
        if (room := MOST_INEQUALITIES - len(found)) > 0:
            best = sorted(_search(rules, observed, y), key=_promise)[:room]
            found += map(rules.justified, best)
    return found


def independences(
    dag: nx.DiGraph, observed: Group, discrete: Group
) -> Iterator[tuple[str, str, Group]]:
    """For each pair that observed nodes can separate, a least set that does: discrete if any is."""
    for x, y in combinations(observed, 2):
        for choices in (discrete, observed):
            found = nx.find_minimal_d_separator(dag, x, y, restricted=set(choices) - {x, y})
            if found is not None:
                yield x, y, tuple(node for node in observed if node in found)
                break


def continuous_given(name: str) -> str:
    return (
        f"{name!r} is continuous, so it cannot be conditioned on: its bins would not separate what"
        " it does. If it truly has few levels, make it a factor."
    )


def _of_groups(rules: Rules, groups: Sequence[Group], target: Group) -> list[Inequality]:
    plain = [Term(group, group) for group in groups]
    found = [rules.justified(rules.by_ancestors(target, plain))]
    if target:
        options = [[term, *rules.substitutions(target, term.group)] for term in plain]
        tried = (rules.by_ancestors(target, terms) for terms in islice(product(*options), 2_000))
        best = rules.justified(min(tried, key=_promise))
        found += [best] * (_promise(best)[0] < _promise(found[0])[0])
    return found


def _search(rules: Rules, observed: Group, target: Group) -> list[Inequality]:
    singles = [(node,) for node in observed if node not in rules.given]
    found = [] if target else _families(rules, (), [Term(one, one) for one in singles])
    for y in [target] if target else singles:
        near = [
            one for one in singles if one[0] not in y and not rules.separated(y, one, rules.given)
        ]
        found += _families(rules, y, [Term(one, one) for one in near])
        if len(observed) < len(rules.dag) or rules.given:
            terms = [term for one in near for term in _useful(rules, y, one, observed)]
            found += (one for one in _families(rules, y, terms) if one.substituted)
            pairs = (a + b for a, b in combinations(near if len(near) <= 5 else [], 2))
            wider = [t for pair in pairs for t in _useful(rules, y, pair, observed) if t.source]
            found += (one for one in _families(rules, y, [*wider, *terms]) if one.substituted)
    return list({repr(one): one for one in reversed(found)}.values())[::-1]


def _useful(rules: Rules, target: Group, group: Group, observed: Group) -> list[Term]:
    """The group itself, and the stand-ins that draw on other sources than any simpler term."""
    terms = [Term(group, group)]
    for term in rules.substitutions(target, group):
        blocks = rules.blocks(term.stand_in)
        if not set(term.stand_in) <= set(observed) and not any(
            rules.blocks(one.stand_in) <= blocks and len(one.without) <= len(term.without)
            for one in terms
        ):
            terms.append(term)
    return terms


def _families(rules: Rules, target: Group, terms: Sequence[Term]) -> list[Inequality]:
    """From each term, add others while no source is shared too widely; keep what can fail."""
    terms = sorted(terms, key=lambda term: len(rules.blocks(term.stand_in)))
    families = set()
    for most, first in product(range(1, _MOST_OVERLAP + 1), range(len(terms))):
        chosen: list[int] = []
        load: Counter[str] = Counter()
        nodes: set[str] = set()
        for at in (first, *range(len(terms))):
            blocks = rules.blocks(terms[at].stand_in)
            fits = nodes.isdisjoint(terms[at].group) and all(load[one] < most for one in blocks)
            if fits and len(chosen) < _MOST_GROUPS:
                chosen.append(at)
                load.update(blocks)
                nodes.update(terms[at].group)
        families.add(tuple(sorted(chosen, key=lambda at: terms[at].group)))
    found = [rules.by_ancestors(target, [terms[at] for at in one]) for one in sorted(families)]
    found = sorted((one for one in found if not one.vacuous), key=_promise)
    kept: list[Inequality] = []
    for one in found:
        if not any(_outweighs(other, one) for other in kept):
            kept.append(one)
    return kept


def _outweighs(first: Inequality, second: Inequality) -> bool:
    counts = {(t.group, t.without): d for t, d in zip(first.terms, first.overlaps, strict=True)}
    pairs = zip(second.terms, second.overlaps, strict=True)
    return all(counts.get((term.group, term.without), np.inf) <= d for term, d in pairs)


def _promise(one: Inequality) -> tuple[float, int, int]:
    """Sorts first those that are furthest from vacuous, then the simplest."""
    simple = sum(bool(term.source) + len(term.without) for term in one.terms)
    return -round(sum(1 / count for count in one.overlaps), 9), len(one.union), simple


def _named(names: Any, known: Collection[str], kind: str) -> Group:
    found = tuple(
        dict.fromkeys(map(str, np.ravel(np.array([] if names is None else names, object))))
    )
    for name in found:
        if name not in known:
            hint = suggestion(name, known) or f" Those are {listing(known)}."
            raise CflstatError(f"{name!r} is not {kind}.{hint}")
    return found
