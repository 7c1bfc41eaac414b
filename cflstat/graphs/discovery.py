"""discover(): from a table to a causal graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from cflstat._base.errors import CflstatError, one_of, whole_number
from cflstat._base.folds import subsample_rows
from cflstat._base.limits import MAX_LANGEVIN_NODES, MAX_SEED
from cflstat._base.runtime import one_thread, progress_bar, stream
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.graphs.graph import MOST_RESAMPLES, Discovery, Graph, as_graph
from cflstat.graphs.independence import (
    MOST_DISCRETE_VALUES,
    Correlations,
    correlate,
    query_p_values,
)
from cflstat.graphs.knowledge import Knowledge, read_knowledge
from cflstat.graphs.nodes import Variables, read_variables
from cflstat.graphs.separation import equivalence_class
from cflstat.learn.task import check_jobs
from cflstat.report.graph_facts import Caveat, Note, SearchedRows, Subsampled

# Tables of counts are rebuilt for each set of parents tried, so rows times nodes are bounded.
_MOST_DISCRETE_CELLS = 1_000_000
# With fewer rows a note suggests the bootstrap. In simulations, discrete nodes need far more.
_FEW_ROWS = 100
_FEW_DISCRETE_ROWS = 1_000
# Columns are collinear if an eigenvalue is zero but for rounding. Its loadings name the columns.
_ZERO_EIGENVALUE = 1e-11
_ZERO_LOADING = 1e-4


class _Method(StrEnum):
    HYBRID = auto()
    GRADIENT = auto()
    LANGEVIN = auto()


def discover(
    data: Any,
    columns: Sequence[str] | None = None,
    *,
    method: str = "hybrid",
    tiers: Sequence[str | Sequence[str]] | None = None,
    required: Any = None,
    forbidden: Any = None,
    macrostates: Mapping[str, Any] | None = None,
    bootstrap: int = 0,
    seed: int = 0,
    n_jobs: int = 1,
) -> Graph:
    """Search for the DAG behind a table.

    It assumes independent rows, faithfulness, and that no common cause is hidden.

    Parameters
    ----------
    data : table
        Factors, and numbers with at most five values, are discrete nodes. Other numbers are taken
        to depend linearly on their parents. Incomplete rows are left out.
    columns : sequence of str, optional
        The nodes. By default all columns but the covariates of `macrostates`.
    method : {"hybrid", "gradient", "langevin"}, default "hybrid"
        "hybrid" anneals on the likelihood and the independence tests. The others are gradient
        searches after DAGPA (Zhou et al. 2025), on the tests alone. "langevin" takes at most 20
        nodes.
    tiers : sequence of (str or sequence of str), optional
        Groups of nodes in time order. No edge leads to an earlier tier.
    required : str or list of (parent, child), optional
        Edges that must be present, such as ``"A -> B; C -> D"``.
    forbidden : str or list of (parent, child), optional
        Edges that must be absent.
    macrostates : mapping, optional
        Further nodes, by name. Each is a fit to other rows, or a formula for `cfl`, which then
        learns on 40% of the rows and leaves the rest to the search.
    bootstrap : int, default 0
        The number of resamples behind each edge's frequency. See `Graph.bootstrap`.
    seed : int, default 0
        Fixes every result.
    n_jobs : int, default 1
        The number of processes for the bootstrap.

    Returns
    -------
    Graph
        With the `edges` of one DAG, and those among them whose direction is `undecided`. It has a
        table, a plot, and exports for networkx, Graphviz and dagitty.

    See Also
    --------
    graph_test : Test a graph that may have hidden nodes.
    cflstat.graphs.independence_tests : The tests behind the search.

    Notes
    -----
    Every pair of nodes is tested for independence, alone and given each other node. A test with
    the p-value p has the weight ``u = log(p / 0.1)``, clipped to [-3, 3]. Let S be the sum of u
    over the tests that a DAG d-separates. For d nodes, the default search maximises::

        L - 2 (edges) + 0.1 min(1, (10 / d)^2) S

    L is the log BDeu score if every node is discrete, with an equivalent sample size of 10 and at
    most five parents. Otherwise it is the Gaussian log-likelihood less BIC's penalty, with factors
    as dummies. The gradient searches maximise ``S - (edges)``. These scores are our own, and have
    no proof of consistency. No search is sure to find the maximum.

    References
    ----------
    Heckerman, D., Geiger, D. and Chickering, D. M. (1995). Learning Bayesian networks: the
    combination of knowledge and statistical data. Machine Learning 20, 197-243.

    Schwarz, G. (1978). Estimating the dimension of a model. The Annals of Statistics 6, 461-464.

    Zhou, J., Wang, M., He, A., Zhou, Y., Olya, H., Kocaoglu, M. and Ribeiro, B. (2025).
    Differentiable constraint-based causal discovery. Advances in Neural Information Processing
    Systems 38.

    Examples
    --------
    >>> import cflstat as cs
    >>> import numpy as np, pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> graph = cs.discover(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}))
    >>> graph.edges
    [('a', 'c'), ('b', 'c')]
    >>> graph.undecided
    []
    """
    search_method = _Method(one_of("method", method, [choice.value for choice in _Method]))
    seed = whole_number("seed", seed, 0, MAX_SEED)
    jobs = check_jobs(n_jobs)
    draws = whole_number("bootstrap", bootstrap, 0, MOST_RESAMPLES)
    variables = read_variables(data, macrostates, seed)
    names = _node_names(variables, columns)
    nodes = variables.nodes(names, MOST_DISCRETE_VALUES)
    if search_method is _Method.LANGEVIN and len(names) > MAX_LANGEVIN_NODES:
        raise CflstatError(
            f"{arg('method', 'langevin')} takes at most {MAX_LANGEVIN_NODES} nodes. Use another."
        )
    knowledge = read_knowledge(names, tiers, required, forbidden)

    notes: list[Note] = [SearchedRows(nodes.account)]
    searched = nodes.columns
    all_discrete = all(column.levels for column in searched)
    if all_discrete:
        rows = subsample_rows(nodes.rows, _MOST_DISCRETE_CELLS // len(names))
        searched = tuple(column.take(rows) for column in searched)
        if len(rows) < nodes.rows:
            notes.append(Subsampled(len(rows)))
    few_rows = _FEW_DISCRETE_ROWS if all_discrete else _FEW_ROWS
    if nodes.rows < few_rows and not draws:
        notes.append(Caveat.FEW_ROWS_TO_SEARCH)

    search = _Search(searched, search_method, knowledge, seed, jobs)
    dag = search.dag()
    cpdag = equivalence_class(dag, knowledge.irreversible)
    return as_graph(Discovery(names, dag, cpdag, notes, search.resampled_cpdags), draws)


@dataclass(frozen=True, eq=False)
class _Search:
    """A search of fixed rows. Each resample has its own random stream, whatever `jobs` is."""

    columns: Sequence[Column]
    method: _Method
    knowledge: Knowledge
    seed: int
    jobs: int | None

    def dag(self) -> np.ndarray:
        with one_thread():
            correlations = correlate(self.columns)
            _refuse_collinear(self.columns, correlations)
            return self._run(self.columns, correlations, self._stream(0))

    def resampled_cpdags(self, draws: int) -> np.ndarray:
        """[draw, u, v]: the equivalence class found in each bootstrap resample."""
        searches = (delayed(self._resampled_dag)(draw) for draw in range(1, draws + 1))
        cpdags = []
        with progress_bar(draws, None) as begin:
            for dag in Parallel(self.jobs, return_as="generator")(searches):
                begin("resampling")
                cpdags.append(equivalence_class(dag, self.knowledge.irreversible))
        return np.array(cpdags)

    def _resampled_dag(self, draw: int) -> np.ndarray:
        rng = self._stream(draw)
        n = len(self.columns[0])
        rows = rng.integers(n, size=n)
        columns = [column.take(rows) for column in self.columns]
        with one_thread():
            return self._run(columns, correlate(columns), rng)

    def _stream(self, draw: int) -> np.random.Generator:
        return stream(self.seed, f"discovery {draw}")

    def _run(
        self, columns: Sequence[Column], correlations: Correlations, rng: np.random.Generator
    ) -> np.ndarray:
        from cflstat.graphs.annealing import hybrid_search, make_problem  # numba is slow to import

        p_values = query_p_values(columns, correlations)
        problem = make_problem(columns, correlations, self.knowledge)
        if self.method is _Method.HYBRID:
            return hybrid_search(problem, p_values, rng)

        from cflstat.graphs.gradient import adam_path, gradient_search, langevin_path  # so is torch

        path = adam_path if self.method is _Method.GRADIENT else langevin_path
        return gradient_search(path, problem, p_values, self.knowledge, rng)


def _node_names(variables: Variables, columns: Sequence[str] | None) -> list[str]:
    if columns is None:
        return [name for name in variables.names if name not in variables.learned.covariates]
    names = np.ravel(columns).tolist()
    return names + [name for name in variables.learned.columns if name not in names]


def _refuse_collinear(columns: Sequence[Column], correlations: Correlations) -> None:
    numbers = [index for index, column in enumerate(columns) if column.levels is None]
    # With no more rows than columns, the matrix is singular whatever the columns are.
    if not 1 < len(numbers) < len(columns[0]):
        return
    positions = correlations.starts[numbers]
    eigenvalues, eigenvectors = np.linalg.eigh(correlations.matrix[np.ix_(positions, positions)])
    if eigenvalues[0] < _ZERO_EIGENVALUE:
        involved = np.flatnonzero(np.abs(eigenvectors[:, 0]) > _ZERO_LOADING)
        names = [columns[numbers[index]].name for index in involved]
        raise CflstatError(
            f"{', '.join(map(repr, names))} determine one another exactly, so tests given them"
            " mean nothing. Leave one out."
        )
