"""An information inequality that a graph implies."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cflstat.graphs.information import Counts, read_counts

Group = tuple[str, ...]


@dataclass(frozen=True)
class Term:
    """What `group` says of the target: beyond `without`, if that holds some given nodes.

    `stand_in` is what it is bounded by, under the rule `source` and its `separations`.
    """

    group: Group
    stand_in: Group
    without: Group = ()
    source: str = ""
    separations: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Inequality:
    """The left side is at least the sum of the terms, each divided by its count in `overlaps`.

    With no `target`, the groups are their own. `sources` name results of Chicharro and Nguyen
    (2024), and `reasons` the facts about the graph that they need.
    """

    target: Group
    given: Group
    terms: tuple[Term, ...]
    overlaps: tuple[int, ...]
    sources: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()

    @property
    def vacuous(self) -> bool:
        """Whether it holds for every distribution."""
        return sum(Fraction(1, count) for count in self.overlaps) <= 1

    @property
    def union(self) -> Group:
        return tuple(dict.fromkeys(node for term in self.terms for node in term.group))

    @property
    def substituted(self) -> bool:
        """After a substitution, only the target's entropy bounds the sum."""
        return any(term.source for term in self.terms)

    def __repr__(self) -> str:
        y = ", ".join(self.target)

        def of(function: str, inside: str, given: Group = self.given) -> str:
            return f"{function}({inside}{' | ' * bool(given)}{', '.join(given)})"

        def shown(term: Term) -> str:
            group = ", ".join(term.group)
            if term.without:
                return of("UI", f"{y}; {group} \\ {', '.join(term.without)}", self.rest(term))
            return of("I", f"{y}; {group}") if y else of("H", group)

        left = of("H", y) if self.substituted else shown(Term(self.union, ()))
        pairs = zip(self.terms, self.overlaps, strict=True)
        return f"{left} >= {' + '.join(shown(term) + f'/{d}' * (d > 1) for term, d in pairs)}"

    def rest(self, term: Term) -> Group:
        return tuple(node for node in self.given if node not in term.without)

    def entropies(self) -> dict[tuple[Group, Group], float]:
        """Coefficients of H(y | s) in the right side less the left, but for unique information."""
        found: dict[tuple[Group, Group], float] = defaultdict(float)
        y, z = self.target, self.given
        found[y or self.union, z] -= 1
        if y and not self.substituted:
            found[y, self.union + z] += 1
        for term, count in zip(self.terms, self.overlaps, strict=True):
            if not term.without:
                found[y or term.group, z] += 1 / count
                found[y, term.group + z] -= bool(y) / count
        return {key: value for key, value in found.items() if abs(value) > 1e-12}

    def excess(self, counts: Counts) -> float:
        """The right side less the left, in bits."""
        total = sum(value * counts.entropy(*key) for key, value in self.entropies().items())
        for term, count in zip(self.terms, self.overlaps, strict=True):
            if term.without:
                total += (
                    counts.unique(self.target, term.group, term.without, self.rest(term)) / count
                )
        return total / math.log(2)

    def violation(self, data: Any, *, weights: str | None = None) -> float:
        """The right side less the left, in bits, for a distribution given as to `entropy`."""
        return self.excess(read_counts(data, weights, self.union, self.target, self.given)[0])
