"""An information inequality that a graph implies."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from cflstat.graphs.information import Counts, read_counts
from cflstat.report.graph_facts import Formula, Group, Information, Premise, Separation, Source
from cflstat.report.graphs import formula_text, premise_text, source_text

# Coefficients are sums of a few fractions 1/d, so anything smaller has cancelled but for rounding.
_CANCELLED = 1e-12


@dataclass(frozen=True)
class Term:
    """One term of an inequality: the information that a group of nodes has about the target.

    Attributes
    ----------
    group : tuple of str
        The observed nodes.
    stand_in : tuple of str
        Nodes, perhaps hidden, with at least as much information about the target. Overlaps are
        counted on these. Without a substitution they are the group itself.
    without : tuple of str
        If not empty, the term is the group's unique information: that which these of the given
        nodes lack.
    substitution : Source or None
        The proposition that puts `stand_in` in the group's place.
    premises : tuple of Separation
        The d-separations that the substitution needs.
    """

    group: Group
    stand_in: Group
    without: Group = ()
    substitution: Source | None = None
    premises: tuple[Separation, ...] = ()

    @property
    def substituted(self) -> bool:
        """Whether other nodes stand in for the group."""
        return self.substitution is not None

    @property
    def source(self) -> str:
        """`substitution` as text, empty if there is none."""
        return "" if self.substitution is None else source_text(self.substitution)

    @property
    def separations(self) -> tuple[str, ...]:
        """`premises` as text."""
        return tuple(map(premise_text, self.premises))


@dataclass(frozen=True, repr=False)
class Inequality:
    """An inequality that every distribution of a graph obeys. It prints as its formula.

    Attributes
    ----------
    target : tuple of str
        The nodes Y. If empty, the groups together are the target, and each term is an entropy.
    given : tuple of str
        The nodes Z that every term conditions on.
    terms : tuple of Term
        One for each group V_i.
    overlaps : tuple of int
        The count d_i that divides each term.
    rules : tuple of Source
        The results that prove the inequality. `sources` has them as text.
    premises : tuple
        The facts about the graph that the proof needs. `reasons` has them as text.

    Notes
    -----
    With V the union of the groups, there are three forms::

        no target            H(V | Z)    >= sum_i H(V_i | Z) / d_i
        a target             I(Y; V | Z) >= sum_i I(Y; V_i | Z) / d_i
        after substitution   H(Y | Z)    >= sum_i t_i / d_i

    Each t_i is ``I(Y; V_i | Z)``, or the unique information ``UI(Y; V_i \\ D | Z less D)`` for a
    part D of Z.

    References
    ----------
    Chicharro, D. and Nguyen, J. K. (2024). Causal structure learning with conditional and unique
    information groups-decomposition inequalities. Entropy 26, 440.

    Examples
    --------
    >>> import cflstat as cs
    >>> fork = "Z -> A; Z -> B"
    >>> (inequality,) = cs.graphs.inequalities(fork, ["A", "B", "Z"], groups=["A", "B"], given="Z")
    >>> inequality
    H(A, B | Z) >= H(A | Z) + H(B | Z)
    >>> inequality.sources
    ('Theorem 2', 'Proposition 1')
    >>> inequality.reasons
    ('A and B share no ancestry given Z', 'B _||_ A | Z')
    """

    target: Group
    given: Group
    terms: tuple[Term, ...]
    overlaps: tuple[int, ...]
    rules: tuple[Source, ...] = ()
    premises: tuple[Premise, ...] = ()

    def __repr__(self) -> str:
        return formula_text(self.formula)

    @property
    def sources(self) -> tuple[str, ...]:
        """The results of Chicharro and Nguyen (2024) that prove the inequality, as text."""
        return tuple(map(source_text, self.rules))

    @property
    def reasons(self) -> tuple[str, ...]:
        """The facts about the graph that the proof needs, as text."""
        return tuple(map(premise_text, self.premises))

    @property
    def vacuous(self) -> bool:
        """Whether it holds for every distribution, which it does if sum_i 1 / d_i <= 1."""
        return sum(Fraction(1, overlap) for overlap in self.overlaps) <= 1

    @property
    def union(self) -> Group:
        """The nodes of all the groups."""
        return tuple(dict.fromkeys(node for term in self.terms for node in term.group))

    @property
    def substituted(self) -> bool:
        """Whether any term has a stand-in. Then only the target's entropy bounds the sum."""
        return any(term.substituted for term in self.terms)

    @property
    def formula(self) -> Formula:
        """The two sides, without their proof."""
        if self.substituted:
            bound = Information(self.target, given=self.given)
        else:
            bound = self._information(self.union, without=())
        terms = tuple(self._information(term.group, term.without) for term in self.terms)
        return Formula(bound, terms, self.overlaps)

    def violation(self, data: Any, *, weights: str | None = None) -> float:
        """The right side less the left, in bits, for a given distribution.

        Parameters
        ----------
        data : table or ndarray
            The distribution, as for `cflstat.graphs.entropy`.
        weights : str, optional
            The column of each row's probability or count. By default rows are equally likely.

        Returns
        -------
        float
            Positive if the distribution violates the inequality. On a sample this plug-in
            estimate is biased upwards; `cflstat.graph_test` allows for that.

        Examples
        --------
        >>> import cflstat as cs
        >>> import pandas as pd
        >>> (inequality,) = cs.graphs.inequalities("A; B", ["A", "B"], groups=["A", "B"])
        >>> inequality
        H(A, B) >= H(A) + H(B)
        >>> round(inequality.violation(pd.DataFrame({"A": [0, 1], "B": [0, 1]})), 3)
        1.0
        """
        counts, _ = read_counts(data, weights, self.union, self.target, self.given)
        return plug_in_violation(self.formula, counts)

    def _information(self, group: Group, without: Group) -> Information:
        if not self.target:
            return Information(group, given=self.given)
        given = tuple(node for node in self.given if node not in without)
        return Information(self.target, group, without, given)


def entropy_coefficients(formula: Formula) -> dict[tuple[Group, Group], float]:
    """The coefficient of each H(y | s), by (y, s), in the right side less the left.

    It uses I(y; x | z) = H(y | z) - H(y | x, z), and leaves out the terms of unique information.
    """
    weights = [1 / overlap for overlap in formula.overlaps]
    coefficients: dict[tuple[Group, Group], float] = defaultdict(float)
    for term, weight in [(formula.bound, -1), *zip(formula.terms, weights, strict=True)]:
        if term.without:
            continue
        coefficients[term.target, term.given] += weight
        if term.source:
            coefficients[term.target, term.source + term.given] -= weight
    return {key: value for key, value in coefficients.items() if abs(value) > _CANCELLED}


def plug_in_violation(formula: Formula, counts: Counts) -> float:
    """The right side less the left, in bits, at the observed frequencies."""
    nats = sum(
        coefficient * counts.entropy(of, given)
        for (of, given), coefficient in entropy_coefficients(formula).items()
    )
    for term, overlap in zip(formula.terms, formula.overlaps, strict=True):
        if term.without:
            unique = counts.unique_information(term.target, term.source, term.without, term.given)
            nats += unique / overlap
    return nats / math.log(2)
