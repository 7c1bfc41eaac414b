"""graph_test(): whether data refute a graph that may have hidden nodes."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError, CflstatWarning, listing, one_of, whole_number
from cflstat._base.limits import MAX_NODE_LEVELS, MAX_SEED
from cflstat._base.runtime import stream
from cflstat.data.column import Column
from cflstat.graphs.derivation import MOST_INEQUALITIES, derive, independences
from cflstat.graphs.independence import stratified_pearson_test
from cflstat.graphs.inequality import Inequality, plug_in_violation
from cflstat.graphs.inequality_tests import MOST_UNIQUE_CELLS, LeaveOneOutTest, SplitLikelihoodTest
from cflstat.graphs.information import Counts
from cflstat.graphs.nodes import read_variables
from cflstat.graphs.parsing import as_dag
from cflstat.infer.intervals import holm
from cflstat.learn.bins import bin_edges
from cflstat.report import graph_facts as facts
from cflstat.report import graphs as wording
from cflstat.report.results import HypothesisTest
from cflstat.report.sheets import Sheet

# The conventional level, for the printed verdict and the count of refuted implications.
_LEVEL = 0.05
# Only discrete nodes can be conditioned on, so rating scales and months should count as discrete.
_MOST_DISCRETE_VALUES = 12
_MOST_TABLE_CELLS = 5_000_000  # 40 MB for each copy of the table
# By simulation, the leave-one-out test rejects too often with fewer rows.
_FEWEST_ROWS_FOR_LEVEL = 100

# Names are compared from 0 to 1. These trade missed typing errors against needless warnings.
_SIMILARITY_TO_WARN = 0.8
_SIMILARITY_OF_ANAGRAMS = 0.9
_BONUS_FOR_UNUSED_COLUMN = 0.15


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GraphTest(HypothesisTest):
    """The result of `cflstat.graph_test`.

    Attributes
    ----------
    statistic : float
        The number of implications that are refuted at the 5% level, after Holm's adjustment.
    p_value : float
        The least adjusted p-value, or 1 if nothing could be tested.
    inequalities : list of Inequality
        The inequalities among the implications.
    hidden : list of str
        The nodes that were taken to be hidden.
    notes : tuple of str
        The rows used, and any cautions.
    """

    inequalities: list[Inequality]
    hidden: list[str]
    _implications: pd.DataFrame

    def tidy(self) -> pd.DataFrame:
        """Every implication of the graph, in order of p-value.

        Returns
        -------
        pandas.DataFrame
            With these columns, whose numbers are missing where an implication is untested:

            - `implication`: the independence or inequality.
            - `violation`: an inequality's right side less its left, in bits. It is biased up.
            - `statistic`: Pearson's for an independence. For an inequality it is z, or with
              ``method="exact"`` the logarithm of the e-value.
            - `p_value`, and `p_adjusted` by Holm's method.
            - `source` and `reasons`: why the graph implies it, or why it is untested.

        Examples
        --------
        >>> import cflstat as cs
        >>> import pandas as pd
        >>> data = pd.DataFrame({"A": [0, 1] * 100, "B": [0, 0, 1, 1] * 50})
        >>> cs.graph_test("A; B", data).tidy()["implication"].sort_values().to_list()
        ['A _||_ B', 'H(A, B) >= H(A) + H(B)']
        """
        return self._implications.copy()

    def sheets(self, most: int | None = None) -> list[Sheet]:
        """The verdict and the implications, as text for any output format to lay out.

        Parameters
        ----------
        most : int, optional
            If given, only the first few implications are listed. By default all are.

        Returns
        -------
        list of Sheet
        """
        refuted = self.p_value < _LEVEL
        sheets = [
            wording.verdict_sheet(
                facts.Verdict.REFUTED if refuted else facts.Verdict.NOT_REFUTED,
                level=_LEVEL,
                refuted=int(self.statistic),
                tested=int(self._implications["p_value"].notna().sum()),
                overall_p=self.p_value,
                notes=self.notes,
            )
        ]
        if len(self._implications):
            sheets.append(wording.implication_sheet(self._implications, abridged=most is not None))
        return sheets


def graph_test(
    graph: Any,
    data: Any,
    *,
    hidden: str | Sequence[str] | None = None,
    groups: Sequence[str | Sequence[str]] | None = None,
    target: str | Sequence[str] | None = None,
    given: str | Sequence[str] | None = None,
    macrostates: Mapping[str, Any] | None = None,
    bins: int = 3,
    method: str = "leave-one-out",
    seed: int = 0,
) -> GraphTest:
    """Test the independences and information inequalities that a DAG implies.

    The graph may have hidden nodes. Rows must be independent. A small p-value refutes the graph,
    but a large one does not confirm it.

    Parameters
    ----------
    graph : str, networkx.DiGraph, list of (parent, child) or result of `discover`
        Text may be arrows such as ``"U -> A; U -> B"``, or dagitty's format. Nodes that are not
        columns are hidden, and ``A <-> B`` is a hidden common cause.
    data : table
        Factors, and numbers with at most 12 values, are discrete. Incomplete rows are left out.
    hidden : str or sequence of str, optional
        Nodes to treat as hidden, whatever the data's columns are called.
    groups : sequence of (str or sequence of str), optional
        Test only the inequalities of these groups of nodes, and no independence.
    target : str or sequence of str, optional
        The nodes that the groups have information about. By default each node is tried.
    given : str or sequence of str, optional
        The nodes that inequalities condition on. By default small sets are tried.
    macrostates : mapping, optional
        Further nodes, as in `discover`.
    bins : int, default 3
        How many bins of equal count a continuous node gets. It is never conditioned on.
    method : {"leave-one-out", "exact"}, default "leave-one-out"
        The test of an inequality. "exact" is valid at any number of rows, but covers only
        inequalities without a target.
    seed : int, default 0
        Fixes every result.

    Returns
    -------
    GraphTest
        With the overall `p_value`, the number of refuted implications as `statistic`, the
        `inequalities` and the `hidden` nodes. Its `tidy()` lists every implication.

    See Also
    --------
    cflstat.graphs.inequalities : The inequalities alone, without data.

    Notes
    -----
    The implications come from the graph alone, and Holm's method adjusts over all that are tested.
    The overall p-value is the least adjusted one.

    Each pair that observed nodes can d-separate gets Pearson's test within the strata of a minimal
    separator, with a Monte Carlo p-value where counts are small.

    The tests of inequalities are our own. For T, the right side less the left, the default gives
    each row a score with ``E[score] <= T``, from plug-in and leave-one-out log losses, and refers::

        z = (mean score - log(n) / (2 n)) / standard error

    to the normal distribution. Its level is checked by simulation from 100 rows. "exact" is a split
    likelihood-ratio test of Finner's inequality, ``P(v | z) <= prod_i P(v_i | z)^(1 / d_i)``.

    References
    ----------
    Chicharro, D. and Nguyen, J. K. (2024). Causal structure learning with conditional and unique
    information groups-decomposition inequalities. Entropy 26, 440.

    Finner, H. (1992). A generalization of Hölder's inequality and some probability inequalities.
    The Annals of Probability 20, 1893-1901.

    Holm, S. (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal
    of Statistics 6, 65-70.

    Wasserman, L., Ramdas, A. and Balakrishnan, S. (2020). Universal inference. Proceedings of the
    National Academy of Sciences 117, 16880-16890.

    Examples
    --------
    Three copies of one coin cannot come from causes that only pairs of them share.

    >>> import cflstat as cs
    >>> import pandas as pd
    >>> coin = [0, 1] * 100
    >>> data = pd.DataFrame({"A": coin, "B": coin, "C": coin})
    >>> cs.graph_test("A <-> B; B <-> C; C <-> A", data).p_value < 0.001
    True
    >>> test = cs.graph_test("U -> A; U -> B; U -> C", data)
    >>> test.p_value, test.hidden
    (1.0, ['U'])
    """
    dag = as_dag(graph)
    seed = whole_number("seed", seed, 0, MAX_SEED)
    exact = one_of("method", method, ("leave-one-out", "exact")) == "exact"
    bins = whole_number("bins", bins, 2, MAX_NODE_LEVELS)
    variables = read_variables(data, macrostates, seed)

    declared_hidden = _declared_hidden(dag, hidden)
    observed = tuple(n for n in dag if n in variables.names and n not in declared_hidden)
    hidden_nodes = tuple(node for node in dag if node not in observed)
    if len(observed) < 2:
        raise CflstatError(
            f"Fewer than two of the graph's nodes ({listing(list(dag))}) are columns of the data"
            f" ({listing(variables.names)}). Spell them alike."
        )
    nodes = variables.nodes(observed, _MOST_DISCRETE_VALUES)
    discrete = tuple(column.name for column in nodes.columns if column.levels)
    inequalities = derive(
        dag, observed, discrete=discrete, groups=groups, target=target, given=given
    )
    if exact:
        inequalities = [inequality for inequality in inequalities if not inequality.target]

    counts = Counts.of([_binned(column, bins) for column in nodes.columns])
    rng = stream(seed, "graph")
    implications = []
    if groups is None:
        for separation in independences(dag, observed, discrete):
            implications.append(_test_independence(separation, counts, discrete, rng))
    test = SplitLikelihoodTest(counts, rng) if exact else LeaveOneOutTest(counts)
    implications += [_test_inequality(inequality, counts, test) for inequality in inequalities]
    any_tested = any(implication.untested is None for implication in implications)

    undeclared = set(hidden_nodes) - declared_hidden
    cautions: list[facts.Note] = list(_possible_misspellings(undeclared, variables.names, dag))
    if (continuous := _first_continuous_condition(implications)) is not None:
        if not any_tested:
            raise CflstatError(wording.continuous_condition_text(continuous))
        cautions.append(continuous)
    if nodes.rows < _FEWEST_ROWS_FOR_LEVEL and not exact:
        cautions.append(facts.FewRowsToTest(_FEWEST_ROWS_FOR_LEVEL))
    for caution in cautions:
        warnings.warn(wording.note_text(caution), CflstatWarning, stacklevel=2)
    notes = [facts.RowsAndHiddenNodes(nodes.account, hidden_nodes), *cautions]
    if not any_tested:
        notes.append(facts.Caveat.NOTHING_REFUTABLE)
    if len(inequalities) >= MOST_INEQUALITIES:
        notes.append(facts.InequalitiesCapped(len(inequalities)))

    p_adjusted = holm(np.array([implication.p_value for implication in implications], float))
    return GraphTest(
        null=wording.NULL_HYPOTHESIS,
        method=wording.STATISTIC_NAME,
        statistic=float((p_adjusted < _LEVEL).sum()),
        p_value=float(np.nanmin(p_adjusted)) if any_tested else 1.0,
        notes=tuple(map(wording.note_text, notes)),
        inequalities=inequalities,
        hidden=list(hidden_nodes),
        _implications=wording.implication_table(implications, p_adjusted),
    )


def _declared_hidden(dag: nx.DiGraph, hidden: str | Sequence[str] | None) -> set[str]:
    """The nodes that the option or the graph itself marks as hidden."""
    named = {one_of("hidden", node, list(dag)) for node in np.ravel(hidden or []).tolist()}
    return named | {node for node, latent in dag.nodes(data="latent") if latent}


def _binned(column: Column, bins: int) -> Column:
    if column.levels:
        return column
    codes = np.searchsorted(bin_edges(column.values, bins, "frequency"), column.values)
    return Column(column.name, codes.astype(float)).as_factor()


def _test_independence(
    separation: facts.Separation, counts: Counts, discrete: facts.Group, rng: np.random.Generator
) -> facts.Implication:
    implication = facts.Implication(separation, (facts.Source.D_SEPARATION,))
    for node in separation.given:
        if node not in discrete:
            return replace(implication, untested=facts.ContinuousCondition(node))
    axes = (separation.given, separation.first, separation.second)
    if counts.table_size(*axes) > _MOST_TABLE_CELLS:
        return replace(implication, untested=facts.Untestable.TABLE_TOO_LARGE)
    statistic, p_value = stratified_pearson_test(counts.table(*axes).astype(np.int64), rng)
    return replace(implication, statistic=statistic, p_value=p_value)


def _test_inequality(
    inequality: Inequality, counts: Counts, test: LeaveOneOutTest | SplitLikelihoodTest
) -> facts.Implication:
    formula = inequality.formula
    implication = facts.Implication(formula, inequality.rules, inequality.premises)
    if inequality.vacuous:
        return replace(implication, untested=facts.Untestable.VACUOUS)
    for term in inequality.terms:
        axes = (inequality.target, term.group, inequality.given)
        if term.without and counts.table_size(*axes) > MOST_UNIQUE_CELLS:
            return replace(implication, untested=facts.Untestable.TABLE_TOO_LARGE)
    statistic, p_value = test(formula)
    violation = plug_in_violation(formula, counts)
    return replace(implication, violation=violation, statistic=statistic, p_value=p_value)


def _first_continuous_condition(
    implications: Sequence[facts.Implication],
) -> facts.ContinuousCondition | None:
    for implication in implications:
        if isinstance(implication.untested, facts.ContinuousCondition):
            return implication.untested
    return None


def _possible_misspellings(
    nodes: Collection[str], columns: Sequence[str], dag: nx.DiGraph
) -> Iterator[facts.PossibleMisspelling]:
    """A misspelled node would count as hidden, and silently weaken the test."""
    for node in sorted(nodes):
        similarities = {}
        for column in columns:
            similarities[column] = _similarity(node, column)
            if column not in dag:
                similarities[column] += _BONUS_FOR_UNUSED_COLUMN
        closest = max(similarities, key=similarities.__getitem__)
        if similarities[closest] >= _SIMILARITY_TO_WARN:
            yield facts.PossibleMisspelling(node, closest)


def _similarity(first: str, second: str) -> float:
    first, second = first.casefold(), second.casefold()
    similarity = SequenceMatcher(None, first, second).ratio()
    if len(first) > 1 and sorted(first) == sorted(second):
        return max(similarity, _SIMILARITY_OF_ANAGRAMS)
    return similarity
