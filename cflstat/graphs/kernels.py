"""The scalar loops of graph search. A set of nodes is the bits of one integer."""

import math
from typing import Any, NamedTuple

import numpy as np

from cflstat._base.compiled import compiled

IMPOSSIBLE = -1e18
CACHE_BITS = 16
_MOST_DISCRETE_PARENTS = 5
_MOST_CELLS = 200_000
_PRIOR_ROWS = 10.0
_EDGE_PENALTY = 2.0


class Problem(NamedTuple):
    """What scores a graph.

    If `codes` (nodes by distinct rows, each seen `counts` times) is empty, the likelihood is
    Gaussian, and node i has the columns `starts[i]:starts[i + 1]` of `correlation`. `keys` and
    `values` remember scores of parent sets, then `known` and `best` the best among predecessors.
    """

    rows: float
    correlation: np.ndarray
    starts: np.ndarray
    codes: np.ndarray
    counts: np.ndarray
    allowed: np.ndarray
    required: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    known: np.ndarray
    best: np.ndarray


@compiled
def _slot(members: int) -> int:
    return (members * 0x2545F4914F6CDD1D >> 40) & ((1 << CACHE_BITS) - 1)


@compiled
def _gaussian(correlation: Any, starts: Any, rows: float, node: int, parents: int) -> float:
    """The log-likelihood less BIC's penalty, from a Cholesky factor with the node last."""
    columns, size = np.empty(len(correlation), np.int64), 0
    for other in range(len(starts)):
        if other == len(starts) - 1 or parents >> other & 1:
            one, given = (node if other == len(starts) - 1 else other), size
            for column in range(starts[one], starts[one + 1]):
                columns[size] = column
                size += 1
    if size > rows / 2 and parents:
        return IMPOSSIBLE
    factor, total = np.empty((size, size)), 0.0
    for i in range(size):
        for j in range(i + 1):
            left = correlation[columns[i], columns[j]]
            for k in range(j):
                left -= factor[i, k] * factor[j, k]
            factor[i, j] = math.sqrt(max(left, 1e-10)) if i == j else left / factor[j, j]
        if i >= given:
            total -= rows * math.log(factor[i, i]) + given * math.log(rows) / 2
    return total


@compiled
def _bdeu(codes: Any, counts: Any, starts: Any, node: int, parents: int) -> float:
    levels = starts[node + 1] - starts[node] + 1
    cell, cells, members = codes[node].copy(), levels, 0
    for other in range(len(codes)):
        if parents >> other & 1:
            for row in range(len(cell)):
                cell[row] += cells * codes[other, row]
            cells, members = cells * (starts[other + 1] - starts[other] + 1), members + 1
            if members > _MOST_DISCRETE_PARENTS or cells > _MOST_CELLS:
                return IMPOSSIBLE
    table, total, prior = np.zeros(cells), 0.0, _PRIOR_ROWS / cells
    for row in range(len(cell)):
        table[cell[row]] += counts[row]
    for start in range(0, cells, levels):
        seen = 0.0
        for at in range(start, start + levels):
            if table[at]:
                seen += table[at]
                total += math.lgamma(prior + table[at]) - math.lgamma(prior)
        if seen:
            total += math.lgamma(prior * levels) - math.lgamma(prior * levels + seen)
    return total


@compiled
def _size(members: int) -> int:
    count = 0
    while members:
        members, count = members & (members - 1), count + 1
    return count


@compiled
def _local(p: Problem, node: int, parents: int) -> float:
    slot = _slot(parents)
    if p.keys[node, slot] != parents:
        if p.codes.size:
            value = _bdeu(p.codes, p.counts, p.starts, node, parents)
        else:
            value = _gaussian(p.correlation, p.starts, p.rows, node, parents)
        # Required parents stand even where they are more than the score can weigh.
        value = -1e9 if value == IMPOSSIBLE and parents == p.required[node] else value
        p.keys[node, slot], p.values[node, slot] = parents, value - _EDGE_PENALTY * _size(parents)
    return p.values[node, slot]


@compiled
def best_parents(p: Problem, node: int, earlier: int) -> tuple[int, float]:
    """Add or drop the parent that helps most, until none does."""
    parents, slot = p.required[node], _slot(earlier)
    if parents & ~earlier:
        return parents, -1e12
    if p.known[node, slot] != earlier:
        free, value = earlier & p.allowed[node] & ~parents, _local(p, node, parents)
        while True:
            start = parents
            for other in range(len(p.allowed)):
                if free >> other & 1:
                    tried = _local(p, node, start ^ (1 << other))
                    if tried > value:
                        parents, value = start ^ (1 << other), tried
            if parents == start:
                break
        p.known[node, slot], p.best[node, slot] = earlier, parents
    return p.best[node, slot], _local(p, node, p.best[node, slot])


@compiled
def reorder(p: Problem, order: Any, visits: Any, noise: Any) -> None:
    """Move each node in turn to the place in `order` whose score plus `noise` is highest."""
    for node in visits:
        others, earlier, total, top, place = 0, 0, 0.0, -np.inf, 0
        for at in range(len(order)):
            if order[at] != node:
                order[others] = order[at]
                others += 1
        for at in range(len(order)):
            value = total + best_parents(p, node, earlier)[1] + noise[node, at]
            if value > top:
                top, place = value, at
            if at < others:
                passed = order[at]
                total += best_parents(p, passed, earlier)[1]
                total -= best_parents(p, passed, earlier | (1 << node))[1]
                earlier |= 1 << passed
        for at in range(others, place, -1):
            order[at] = order[at - 1]
        order[place] = node


@compiled
def reach(parents: Any, masks: Any) -> bool:
    """Fill `masks` so that x and y are d-connected given z iff masks[z, x] & masks[z, y].

    The last row conditions on nothing. Returns False if the graph has a cycle.
    """
    nodes, done = len(parents), 0
    while done != (1 << nodes) - 1:
        before = done
        for x in range(nodes):
            if not done >> x & 1 and not parents[x] & ~done:
                for z in range(nodes + 1):
                    masks[z, x] = 1 << x
                for parent in range(nodes):
                    if parents[x] >> parent & 1:
                        for z in range(nodes + 1):
                            if z != parent:
                                masks[z, x] |= masks[z, parent]
                done |= 1 << x
        if done == before:
            return False
    for z in range(nodes):
        for x in range(nodes):
            if masks[z, x] & masks[nodes, z]:
                masks[z, x] |= 1 << z
    return True


@compiled
def separation_score(masks: Any, weights: Any) -> float:
    """The sum of `weights`, indexed as `masks` and then by y, over the separated queries."""
    total = 0.0
    for z in range(len(masks)):
        for x in range(masks.shape[1]):
            for y in range(x):
                total += weights[z, x, y] * (masks[z, x] & masks[z, y] == 0)
    return total


@compiled
def anneal(
    p: Problem, weights: Any, likely: bool, state: Any, moves: Any, slack: Any
) -> tuple[float, float]:
    """Metropolis steps on state[0], keeping the best graph met in state[1].

    The score is the separation score plus the likelihood if `likely`, else less the edges.
    Step i makes the `moves[i]`, and is accepted unless it loses over `slack[i]`. Returns the
    scores of the last and the best graph.
    """
    nodes = state.shape[1]
    masks, tried = np.empty((nodes + 1, nodes), np.int64), state[1].copy()
    current, top, fit = -np.inf, -np.inf, -np.inf
    for step in range(-2, len(slack)):  # the first two steps only score the best and the current
        for x in range(nodes):
            tried[x] = state[int(step == -2), x]
        for move in range(2 * (step >= 0)):
            x, y, flip = moves[step, move, 0], moves[step, move, 1], moves[step, move, 2]
            if x != y:
                now = (tried[y] >> x & 1) + 2 * (tried[x] >> y & 1)
                new = (now + 1 + flip) % 3
                tried[y] = tried[y] & ~(1 << x) | (new == 1) << x
                tried[x] = tried[x] & ~(1 << y) | (new == 2) << y
        own = 0.0
        for x in range(nodes):
            if tried[x] & ~p.allowed[x] or p.required[x] & ~tried[x]:
                own = IMPOSSIBLE
                break
            own += _local(p, x, tried[x]) if likely else -_size(tried[x])
        # Separations cost the most to count, and seldom make up for this much likelihood.
        if (step >= 0 and own < fit - slack[step] - 25) or not reach(tried, masks):
            continue
        value = own + separation_score(masks, weights)
        if step < 0 or value >= current - slack[step]:
            for x in range(nodes):
                state[0, x] = tried[x] if step != -2 else state[0, x]
                state[1, x] = tried[x] if value > top else state[1, x]
            current, fit, top = value, own, max(top, value)
    return current, top
