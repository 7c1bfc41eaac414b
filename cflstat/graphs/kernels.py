"""The compiled loops of graph search.

A set of nodes is the bits of one integer, and a graph is an array of each node's parents. These
loops share one file because numba's cache does not notice a change to a function in another.
"""

import math
from typing import NamedTuple

import numpy as np

from cflstat._base.compiled import compiled

# A prior against edges, in nats each. It was chosen by simulation on networks of ten nodes.
_EDGE_PENALTY = 2.0
# BDeu's prior, as a number of rows. More favours denser graphs.
_EQUIVALENT_SAMPLE_SIZE = 10.0
# Larger conditional probability tables are slow to fill, and mostly empty.
_MOST_DISCRETE_PARENTS = 5
_MOST_TABLE_CELLS = 200_000
# A regression with more columns than this share of the rows comes too near a perfect fit for BIC.
_MOST_COLUMNS_PER_ROW = 0.5
# Keeps the likelihood finite when columns are collinear.
_LEAST_RESIDUAL_VARIANCE = 1e-10
# Separations cost the most to count, and seldom make up for this many nats of the other score.
_MOST_GAIN_FROM_SEPARATIONS = 25

# Finite stand-ins for minus infinity, so that scores can be subtracted. Each outweighs the next.
_IMPOSSIBLE = -1e18
_REQUIRED_PARENT_COMES_LATER = -1e12
_TOO_MANY_REQUIRED_PARENTS = -1e9

CACHE_SLOTS = 1 << 16
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, with well-mixed bits
_HASH_SHIFT = 40

# The states of a pair of nodes (x, y). The state 0 is no edge.
_FORWARD = 1
_BACKWARD = 2
_PAIR_STATES = 3


class Problem(NamedTuple):
    """The sufficient statistics and constraints of a search, and its caches.

    Node i has the columns `starts[i]:starts[i + 1]` of `correlation`: one for a number, and one for
    each level of a factor but the first. If every node is discrete, `codes` (nodes by distinct
    rows) and their `counts` give the likelihood. Otherwise they are empty, and it is Gaussian.

    `allowed` and `required` hold each node's parents. The caches are hash tables, nodes by slots,
    in which a new key overwrites an old one: `cached_scores` has the score of `score_keys` as the
    node's parents, and `cached_parents` its best parents among `predecessor_keys`.
    """

    rows: float
    correlation: np.ndarray
    starts: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    allowed: np.ndarray
    required: np.ndarray
    score_keys: np.ndarray
    cached_scores: np.ndarray
    predecessor_keys: np.ndarray
    cached_parents: np.ndarray


@compiled
def _contains(members: int, node: int) -> bool:
    return members >> node & 1 == 1


@compiled
def _size(members: int) -> int:
    count = 0
    while members:
        members &= members - 1
        count += 1
    return count


@compiled
def _slot(members: int) -> int:
    return (members * _HASH_MULTIPLIER >> _HASH_SHIFT) & (CACHE_SLOTS - 1)


@compiled
def _copy(source: np.ndarray, destination: np.ndarray) -> None:
    """Numba compiles this much faster than an assignment to a slice."""
    for index in range(len(source)):
        destination[index] = source[index]


@compiled
def _gaussian_bic(
    correlation: np.ndarray, starts: np.ndarray, rows: float, node: int, parents: int
) -> float:
    """The Gaussian log-likelihood of a node given its parents, less BIC's penalty (Schwarz 1978).

    Up to a constant it is the sum over the node's columns of -n log(s) - p log(n) / 2, where p
    counts the parents' columns. The residual standard deviations s are the last diagonal entries
    of the Cholesky factor of the correlation matrix, with the node's columns after its parents'.
    """
    columns = np.empty(len(correlation), np.int64)
    size = 0
    for other in range(len(starts) - 1):
        if _contains(parents, other):
            for column in range(starts[other], starts[other + 1]):
                columns[size] = column
                size += 1
    regressors = size
    for column in range(starts[node], starts[node + 1]):
        columns[size] = column
        size += 1
    if parents and size > _MOST_COLUMNS_PER_ROW * rows:
        return _IMPOSSIBLE

    cholesky = np.empty((size, size))
    score = 0.0
    for i in range(size):
        for j in range(i + 1):
            residual = correlation[columns[i], columns[j]]
            for k in range(j):
                residual -= cholesky[i, k] * cholesky[j, k]
            if i == j:
                cholesky[i, i] = math.sqrt(max(residual, _LEAST_RESIDUAL_VARIANCE))
            else:
                cholesky[i, j] = residual / cholesky[j, j]
        if i >= regressors:
            score -= rows * math.log(cholesky[i, i]) + regressors * math.log(rows) / 2
    return score


@compiled
def _bdeu(
    codes: np.ndarray, counts: np.ndarray, starts: np.ndarray, node: int, parents: int
) -> float:
    """The log BDeu score of a node given its parents (Heckerman, Geiger and Chickering 1995).

    With r levels of the node, q combinations of its parents, counts N_jk, and the prior
    a = (equivalent sample size) / (q r), it is

        sum_j [log G(r a) - log G(r a + N_j) + sum_k (log G(a + N_jk) - log G(a))],

    where G is the gamma function.
    """
    levels = starts[node + 1] - starts[node] + 1
    if _size(parents) > _MOST_DISCRETE_PARENTS:
        return _IMPOSSIBLE
    cell_of_row = codes[node].copy()
    cells = levels
    for other in range(len(codes)):
        if _contains(parents, other):
            for row in range(len(cell_of_row)):
                cell_of_row[row] += cells * codes[other, row]
            cells *= starts[other + 1] - starts[other] + 1
            if cells > _MOST_TABLE_CELLS:
                return _IMPOSSIBLE
    table = np.zeros(cells)
    for row in range(len(cell_of_row)):
        table[cell_of_row[row]] += counts[row]

    prior = _EQUIVALENT_SAMPLE_SIZE / cells
    score = 0.0
    for first_cell in range(0, cells, levels):
        total = 0.0
        for cell in range(first_cell, first_cell + levels):
            if table[cell] > 0:
                total += table[cell]
                score += math.lgamma(prior + table[cell]) - math.lgamma(prior)
        if total > 0:
            score += math.lgamma(prior * levels) - math.lgamma(prior * levels + total)
    return score


@compiled
def _local_score(problem: Problem, node: int, parents: int) -> float:
    """A node's part of the likelihood score: BDeu or BIC, less the penalty for its edges."""
    slot = _slot(parents)
    if problem.score_keys[node, slot] != parents:
        if problem.codes.size:
            score = _bdeu(problem.codes, problem.counts, problem.starts, node, parents)
        else:
            score = _gaussian_bic(problem.correlation, problem.starts, problem.rows, node, parents)
        if score == _IMPOSSIBLE and parents == problem.required[node]:
            score = _TOO_MANY_REQUIRED_PARENTS
        problem.score_keys[node, slot] = parents
        problem.cached_scores[node, slot] = score - _EDGE_PENALTY * _size(parents)
    return problem.cached_scores[node, slot]


@compiled
def best_parents(problem: Problem, node: int, predecessors: int) -> tuple[int, float]:
    """A node's parents among its `predecessors`, and their local score.

    Stepwise selection adds or drops the parent that raises the score most, until none does.
    """
    parents = problem.required[node]
    if parents & ~predecessors:
        return parents, _REQUIRED_PARENT_COMES_LATER
    slot = _slot(predecessors)
    if problem.predecessor_keys[node, slot] != predecessors:
        optional = predecessors & problem.allowed[node] & ~parents
        score = _local_score(problem, node, parents)
        while True:
            previous = parents
            for other in range(len(problem.allowed)):
                if _contains(optional, other):
                    candidate = previous ^ (1 << other)
                    candidate_score = _local_score(problem, node, candidate)
                    if candidate_score > score:
                        parents = candidate
                        score = candidate_score
            if parents == previous:
                break
        problem.predecessor_keys[node, slot] = predecessors
        problem.cached_parents[node, slot] = parents
    parents = problem.cached_parents[node, slot]
    return parents, _local_score(problem, node, parents)


@compiled
def reorder(problem: Problem, order: np.ndarray, visits: np.ndarray, noise: np.ndarray) -> None:
    """Move each node of `visits` in turn to the place in `order` with the best score plus `noise`.

    An order's score is the sum of the scores of `best_parents`. `noise` is nodes by places.
    """
    for node in visits:
        others = 0
        for place in range(len(order)):
            if order[place] != node:
                order[others] = order[place]
                others += 1

        predecessors = 0
        change_for_others = 0.0  # since the node came first, and could be a parent of them all
        best_score = -np.inf
        best_place = 0
        for place in range(len(order)):
            node_score = best_parents(problem, node, predecessors)[1]
            score = change_for_others + node_score + noise[node, place]
            if score > best_score:
                best_score = score
                best_place = place
            if place < others:
                passed = order[place]
                change_for_others += best_parents(problem, passed, predecessors)[1]
                change_for_others -= best_parents(problem, passed, predecessors | (1 << node))[1]
                predecessors |= 1 << passed

        for place in range(others, best_place, -1):
            order[place] = order[place - 1]
        order[best_place] = node


@compiled
def fill_ancestors(parents: np.ndarray, ancestors: np.ndarray) -> bool:
    """Fill `ancestors` so that z d-connects x and y iff ancestors[z, x] & ancestors[z, y].

    ancestors[z, x] is x with its ancestors by paths that do not leave z. It gains z if one of them
    is an ancestor of z: two such nodes are joined through colliders that z opens. The last row
    conditions on nothing. This is our form, in bits, of the formulas of Zhou et al. (2025).

    Returns False if the graph has a cycle.
    """
    nodes = len(parents)
    finished = 0
    while finished != (1 << nodes) - 1:
        finished_before = finished
        for x in range(nodes):
            if _contains(finished, x) or parents[x] & ~finished:
                continue
            for z in range(nodes + 1):
                ancestors[z, x] = 1 << x
            for parent in range(nodes):
                if _contains(parents[x], parent):
                    for z in range(nodes + 1):
                        if z != parent:
                            ancestors[z, x] |= ancestors[z, parent]
            finished |= 1 << x
        if finished == finished_before:
            return False
    for z in range(nodes):
        for x in range(nodes):
            if ancestors[z, x] & ancestors[nodes, z]:
                ancestors[z, x] |= 1 << z
    return True


@compiled
def _separation_score(ancestors: np.ndarray, weights: np.ndarray) -> float:
    """The sum of `weights[z, x, y]` over the queries that the graph d-separates."""
    score = 0.0
    for z in range(len(ancestors)):
        for x in range(ancestors.shape[1]):
            for y in range(x):
                separated = ancestors[z, x] & ancestors[z, y] == 0
                score += weights[z, x, y] * separated  # no branch, so that the loop is vectorised
    return score


@compiled
def _decomposable_score(problem: Problem, parents: np.ndarray, use_likelihood: bool) -> float:
    """The likelihood score, or else minus the number of edges."""
    score = 0.0
    for node in range(len(parents)):
        if parents[node] & ~problem.allowed[node] or problem.required[node] & ~parents[node]:
            return _IMPOSSIBLE
        if use_likelihood:
            score += _local_score(problem, node, parents[node])
        else:
            score -= _size(parents[node])
    return score


@compiled
def _change_pair(parents: np.ndarray, x: int, y: int, choice: int) -> None:
    """Give a pair one of its two other states, by a `choice` of 0 or 1."""
    if x == y:
        return
    state = 0
    if _contains(parents[y], x):
        state = _FORWARD
    elif _contains(parents[x], y):
        state = _BACKWARD
    state = (state + 1 + choice) % _PAIR_STATES
    parents[y] &= ~(1 << x)
    parents[x] &= ~(1 << y)
    if state == _FORWARD:
        parents[y] |= 1 << x
    elif state == _BACKWARD:
        parents[x] |= 1 << y


@compiled
def metropolis(
    problem: Problem,
    weights: np.ndarray,
    use_likelihood: bool,
    current: np.ndarray,
    best: np.ndarray,
    moves: np.ndarray,
    tolerances: np.ndarray,
) -> float:
    """Take Metropolis steps from the DAG `current`, keep the `best` met, and return its score.

    Both graphs are changed in place. The score is the decomposable score plus the separation score.
    Step i applies each (x, y, choice) of `moves[i]`, and is accepted if the graph stays acyclic and
    its score falls by at most `tolerances[i]`.
    """
    nodes = len(current)
    ancestors = np.empty((nodes + 1, nodes), np.int64)
    fill_ancestors(best, ancestors)
    best_score = _decomposable_score(problem, best, use_likelihood)
    best_score += _separation_score(ancestors, weights)
    fill_ancestors(current, ancestors)
    current_decomposable = _decomposable_score(problem, current, use_likelihood)
    current_score = current_decomposable + _separation_score(ancestors, weights)

    proposal = current.copy()
    for step in range(len(moves)):
        _copy(current, proposal)
        for move in range(moves.shape[1]):
            _change_pair(proposal, moves[step, move, 0], moves[step, move, 1], moves[step, move, 2])
        decomposable = _decomposable_score(problem, proposal, use_likelihood)
        if decomposable < current_decomposable - tolerances[step] - _MOST_GAIN_FROM_SEPARATIONS:
            continue
        if not fill_ancestors(proposal, ancestors):
            continue
        score = decomposable + _separation_score(ancestors, weights)
        if score >= current_score - tolerances[step]:
            _copy(proposal, current)
            current_score = score
            current_decomposable = decomposable
            if score > best_score:
                _copy(proposal, best)
                best_score = score
    return best_score
