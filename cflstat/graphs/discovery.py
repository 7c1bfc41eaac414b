"""discover(): from a table to a causal graph."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from cflstat._base.errors import CflstatError, one_of, whole_number
from cflstat._base.folds import scatter
from cflstat._base.limits import MAX_LANGEVIN_NODES, MAX_SEED
from cflstat._base.runtime import one_thread, progress_bar, stream
from cflstat._base.spelling import arg
from cflstat.data.column import Column
from cflstat.graphs.graph import Graph, describe_graph
from cflstat.graphs.independence import MOST_DISCRETE_VALUES, correlations, p_values
from cflstat.graphs.knowledge import Knowledge, read_knowledge
from cflstat.graphs.nodes import read_source
from cflstat.graphs.separation import equivalence_class
from cflstat.learn.task import check_jobs

# Tables of counts are rebuilt for each set of parents tried, so their rows are bounded.
_MOST_DISCRETE_CELLS = 1_000_000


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
    """Search for the DAG behind independent rows, assuming that no common cause is hidden.

    Args:
        data: A table. Factors, and numbers with at most five values, are discrete nodes; other
            numbers are taken to depend linearly on their parents.
        columns: The nodes. By default all columns but those that `macrostates` replace.
        method: "hybrid" anneals on the likelihood and the independence tests. "gradient" and
            "langevin" are gradient searches after DAGPA, on the tests alone.
        tiers: Groups of nodes in time order. No edge leads to an earlier tier.
        required: Edges that must be present, as "A -> B; C -> D" or (parent, child) pairs.
        forbidden: Edges that must be absent, likewise.
        macrostates: Further nodes, by name: each a fit to other rows, or a formula for `cfl`,
            which then learns on 40% of the rows and leaves the rest to the search.
        bootstrap: The number of resamples behind each edge's frequency.
        seed: Fixes every result.
        n_jobs: Processes for the bootstrap.
    """
    method = one_of("method", method, ("hybrid", "gradient", "langevin"))
    seed, jobs = whole_number("seed", seed, 0, MAX_SEED), check_jobs(n_jobs)
    whole_number("bootstrap", bootstrap, 0, 10_000)
    source = read_source(data, macrostates, seed)
    names = [name for name in source.names if name not in source.replaced]
    if columns is not None:
        names = [*np.ravel(columns).tolist(), *(n for n in source.learned if n not in columns)]
    nodes = source.nodes(names, MOST_DISCRETE_VALUES)
    if method == "langevin" and len(names) > MAX_LANGEVIN_NODES:
        raise CflstatError(
            f"{arg('method', 'langevin')} takes at most {MAX_LANGEVIN_NODES} nodes. Use another."
        )
    knowledge, used = read_knowledge(names, tiers, required, forbidden), nodes.columns
    notes = [
        f"Rows: {nodes.account}. The search assumes that no common cause is hidden. The data cannot"
        " tell the direction of an edge marked --."
    ]
    if all(column.levels for column in used):
        rows = scatter(nodes.rows, _MOST_DISCRETE_CELLS // len(names))
        notes += [f"{len(rows):,} rows drawn at random are searched."] * (len(rows) < nodes.rows)
        used = tuple(column.take(rows) for column in used)
    if nodes.rows < (1_000 if all(column.levels for column in used) else 100) and not bootstrap:
        notes.append(
            f"So few rows leave many edges in doubt. Give {arg('bootstrap')} to see which hold."
        )

    dag = _search(used, method, knowledge, seed, 0)
    resample = partial(_frequencies, used, method, knowledge, seed, jobs)
    graph = describe_graph(names, dag, equivalence_class(dag, knowledge.directed), notes, resample)
    return graph.bootstrap(bootstrap) if bootstrap else graph


def _search(
    columns: Sequence[Column], method: str, knowledge: Knowledge, seed: int, draw: int
) -> np.ndarray:
    """The DAG of the rows themselves if `draw` is 0, and otherwise of a resample."""
    from cflstat.graphs.annealing import hybrid_search, make_problem, query_weights

    rng = stream(seed, f"discovery {draw}")
    if draw:
        rows = rng.integers(len(columns[0]), size=len(columns[0]))
        columns = [column.take(rows) for column in columns]
    with one_thread():
        moments = correlations(columns)
        if not draw:
            _refuse_copies(columns, *moments)
        tests, problem = p_values(columns, *moments), make_problem(columns, *moments, knowledge)
        if method == "hybrid":
            return hybrid_search(problem, query_weights(tests), rng)
        from cflstat.graphs.gradient import gradient_search

        return gradient_search(method, problem, tests, knowledge, rng)


def _frequencies(
    columns: Sequence[Column],
    method: str,
    knowledge: Knowledge,
    seed: int,
    jobs: int | None,
    draws: int,
) -> np.ndarray:
    """Draws by [u, v]: each resample's equivalence class."""
    searches = (delayed(_search)(columns, method, knowledge, seed, at + 1) for at in range(draws))
    classes = []
    with progress_bar(draws, None) as begin:
        for dag in Parallel(jobs, return_as="generator")(searches):
            begin("resampling")
            classes.append(equivalence_class(dag, knowledge.directed))
    return np.array(classes)


def _refuse_copies(columns: Sequence[Column], correlation: np.ndarray, starts: np.ndarray) -> None:
    numbers = [at for at, column in enumerate(columns) if column.levels is None]
    if 1 < len(numbers) < len(columns[0]):
        sizes, axes = np.linalg.eigh(correlation[np.ix_(starts[numbers], starts[numbers])])
        if sizes[0] < 1e-11:
            names = [columns[numbers[at]].name for at in np.flatnonzero(np.abs(axes[:, 0]) > 1e-4)]
            raise CflstatError(
                f"{', '.join(map(repr, names))} determine one another exactly, so tests given them"
                " mean nothing. Leave one out."
            )
