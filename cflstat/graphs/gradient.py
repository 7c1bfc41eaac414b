"""Gradient searches after DAGPA (Zhou et al. 2025). They use the independence tests alone.

Both move a matrix of logits, whose sigmoids W are the probabilities of the edges. Neither is a
reproduction of the paper: each docstring says where it departs.
"""

from collections.abc import Callable, Iterator

import numpy as np

from cflstat.graphs import kernels
from cflstat.graphs.annealing import anneal_edges, query_weights
from cflstat.graphs.knowledge import Knowledge
from cflstat.graphs.separation import as_adjacency, as_parent_sets, queries, separation_vector
from cflstat.graphs.soft import soft_scores
from cflstat.learn.networks.training import Tensor, single_threaded, torch

type LogitPath = Callable[[np.ndarray, Knowledge, np.random.Generator], Iterator[np.ndarray]]

# Adam. More steps and starts trade time against the risk of a local optimum.
_ADAM_STEPS = 200
_ADAM_STARTS = 2
_STEPS_BETWEEN_CANDIDATES = 10
_LEARNING_RATE = 0.2  # a logit can change sign within a few tens of steps
_START_MEAN = -2  # a sparse graph: each edge has a probability near 0.12
_START_SD = 0.7
_SPARSITY_PENALTY = 0.5  # for each expected edge; more gives sparser candidates
_FINAL_CYCLE_PENALTY = 3_000  # it grows from 0, so that directions are settled last
_LOG_CONNECTED_RANGE = (-30, -1e-4)  # keeps C and log(1 - exp C) finite

# The Langevin sampler. The logits' values are the paper's, and the step size is within its range.
_LOGIT_VALUES = np.array([-2.0, 0.0, 2.0])
_LANGEVIN_STEP_SIZE = 0.8
_LANGEVIN_STEPS = 150  # the paper takes far more, but annealing follows here
_EVEN_ODDS_P_VALUE = 0.05  # the conventional level
# The root mean square of each loss's gradient: four for the tests, and the last for acyclicity.
# Unscaled, those of separation swamp the others.
_GRADIENT_SIZES = (1.4, 1.4, 1.4, 1.4, 0.6)

# From just above the largest weight of a query, to where losing steps are rare.
_POLISHING_TEMPERATURES = (4.0, 0.2)
_CERTAIN_LOGIT = 20  # a probability within 1e-8 of 1
_TINY = 1e-30  # lets a gradient of zero be divided by its length


def gradient_search(
    path: LogitPath,
    problem: kernels.Problem,
    p_values: np.ndarray,
    knowledge: Knowledge,
    rng: np.random.Generator,
) -> np.ndarray:
    """The DAG on the `path` that best fits the tests, improved by annealing on the same score.

    The score is the sum of `query_weights` over the queries that a DAG separates, less its number
    of edges. The paper's score gains 2p - 1 instead, whose mean is 0 for a true independence.
    """
    weights = query_weights(p_values)
    weight_vector = weights[queries(len(knowledge.allowed))]
    with single_threaded():
        candidates = [_as_dag(logits, knowledge) for logits in path(p_values, knowledge, rng)]
    start = max(candidates, key=lambda dag: weight_vector @ separation_vector(dag) - dag.sum())
    polished = anneal_edges(
        problem, weights, as_parent_sets(start), _POLISHING_TEMPERATURES, rng, use_likelihood=False
    )
    return as_adjacency(polished.parents)


def adam_path(
    p_values: np.ndarray, knowledge: Knowledge, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Logits on the way as Adam (Kingma and Ba 2015) minimises a loss of our own:

        -sum_q [max(u_q, 0) log(1 - exp C_q) + max(-u_q, 0) C_q] + 0.5 sum W + 3000 (t / T)^2 h(W).

    u is `query_weights`, C the soft score of d-connection, and h `_cyclicity`, at step t of T.
    log(1 - exp C) replaces the paper's score of d-separation, which is slow and very loose.
    """
    nodes = len(knowledge.allowed)
    weights = torch.as_tensor(query_weights(p_values) * queries(nodes), dtype=torch.float32)
    starts = rng.normal(_START_MEAN, _START_SD, (_ADAM_STARTS, nodes, nodes))
    logits = torch.tensor(starts, dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.Adam([logits], _LEARNING_RATE)
    for step in range(1, _ADAM_STEPS + 1):
        constrained = _constrained(logits, knowledge)
        scores = soft_scores(constrained, alpha=0, logits=True, separation=False)
        connected = _by_query(scores.connected_given, scores.connected).clamp(*_LOG_CONNECTED_RANGE)
        separated = (-connected.expm1()).log()
        agreement = weights.clamp(min=0) * separated - weights.clamp(max=0) * connected
        cycle_penalty = _FINAL_CYCLE_PENALTY * (step / _ADAM_STEPS) ** 2 * _cyclicity(constrained)
        loss = _SPARSITY_PENALTY * constrained.sigmoid().sum() + cycle_penalty - agreement.sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % _STEPS_BETWEEN_CANDIDATES == 0:
            yield from logits.detach().numpy().copy()


def langevin_path(
    p_values: np.ndarray, knowledge: Knowledge, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Logits drawn by the discrete Langevin proposal (Zhang, Liu and Liu 2022).

    With g the combined gradient of the five losses and b the step size, each logit moves from t to
    t' in {-2, 0, 2} with probability proportional to exp(-g (t' - t) / 2 - (t' - t)^2 / (2 b)).

    Unlike the paper, it rescales the gradients, labels each query p^2 / (p^2 + 0.05^2) instead of
    p, and takes every proposal. In our trials the Metropolis step refused nearly all of them.
    """
    nodes = len(knowledge.allowed)
    labels = p_values**2 / (p_values**2 + _EVEN_ODDS_P_VALUE**2)
    independence = torch.as_tensor(labels, dtype=torch.float32)
    logits = np.full((nodes, nodes), _LOGIT_VALUES.min())
    for _ in range(_LANGEVIN_STEPS):
        gradients = _loss_gradients(logits, independence, knowledge)
        sizes = np.sqrt((gradients**2).mean(axis=1) + _TINY)
        gradients *= (_GRADIENT_SIZES / sizes)[:, None]
        gradient = _pcgrad(gradients, rng).reshape(nodes, nodes, 1)
        jumps = _LOGIT_VALUES - logits[:, :, None]
        log_proposal = -gradient * jumps / 2 - jumps**2 / (2 * _LANGEVIN_STEP_SIZE)
        # The largest after adding Gumbel noise is a draw from the proposal.
        logits = _LOGIT_VALUES[(log_proposal + rng.gumbel(size=jumps.shape)).argmax(axis=2)]
        yield logits


def _loss_gradients(logits: np.ndarray, independence: Tensor, knowledge: Knowledge) -> np.ndarray:
    """A row for each loss: -sum l S and -sum (1 - l) C, each for orders 0 and 1, and h(W).

    l is the label of `independence`, and S and C the soft scores of separation and connection.
    """
    is_query = torch.as_tensor(queries(len(logits)))
    parameters = torch.tensor(logits, dtype=torch.float32, requires_grad=True)
    constrained = _constrained(parameters, knowledge)
    scores = soft_scores(constrained, logits=True)
    assert scores.separated is not None
    assert scores.separated_given is not None
    separated = _by_query(scores.separated_given, scores.separated) * independence * is_query
    connected = _by_query(scores.connected_given, scores.connected) * (1 - independence) * is_query
    losses = [
        -separated[-1].sum(),
        -separated[:-1].sum(),
        -connected[-1].sum(),
        -connected[:-1].sum(),
        _cyclicity(constrained),
    ]
    gradients = [torch.autograd.grad(loss, parameters, retain_graph=True)[0] for loss in losses]
    return np.array([gradient.numpy().ravel() for gradient in gradients], float)


def _pcgrad(gradients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The sum of the gradients, each less its projections on those it opposes (Yu et al. 2020)."""
    total = np.zeros(gradients.shape[1])
    for index, gradient in enumerate(gradients):
        for other in rng.permutation(np.delete(gradients, index, axis=0)):
            conflict = min(gradient @ other, 0)
            gradient = gradient - conflict / (other @ other + _TINY) * other
        total += gradient
    return total


def _by_query(given_one: Tensor, given_nothing: Tensor) -> Tensor:
    """[..., z, x, y], where the last z stands for no node."""
    return torch.cat([given_one, given_nothing.unsqueeze(-3)], -3)


def _constrained(logits: Tensor, knowledge: Knowledge) -> Tensor:
    forbidden = ~torch.as_tensor(knowledge.allowed)
    required = torch.as_tensor(knowledge.required)
    return logits.masked_fill(forbidden, -_CERTAIN_LOGIT).masked_fill(required, _CERTAIN_LOGIT)


def _cyclicity(logits: Tensor) -> Tensor:
    """h(W) = -log det(I - W * W / d), which is 0 exactly for a DAG.

    It is the measure of DAGMA (Bello, Aragam and Ravikumar 2022), with s = d, the number of nodes.
    That keeps the determinant positive for every W.
    """
    nodes = logits.shape[-1]
    return -torch.logdet(torch.eye(nodes) - logits.sigmoid() ** 2 / nodes).sum()


def _as_dag(logits: np.ndarray, knowledge: Knowledge) -> np.ndarray:
    """The edges with W > 1/2, likeliest first, skipping any that would close a cycle."""
    logits = np.where(knowledge.allowed, logits, -np.inf)
    logits = np.where(knowledge.required, np.inf, logits)
    likely = logits > 0
    likeliest_first = np.argwhere(likely)[np.argsort(-logits[likely], kind="stable")]
    dag = np.zeros(logits.shape, bool)
    has_path = np.eye(len(logits), dtype=bool)
    for parent, child in likeliest_first:
        if not has_path[child, parent]:
            dag[parent, child] = True
            has_path |= np.outer(has_path[:, parent], has_path[child])
    return dag
