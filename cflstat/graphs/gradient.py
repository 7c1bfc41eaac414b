"""Gradient searches after DAGPA (Zhou et al. 2025). They use the independence tests alone."""

from collections.abc import Iterator

import numpy as np

from cflstat.graphs import kernels
from cflstat.graphs.annealing import anneal, query_weights
from cflstat.graphs.knowledge import Knowledge
from cflstat.graphs.separation import as_adjacency, as_masks, queries, separation_vector
from cflstat.graphs.soft import soft_scores
from cflstat.learn.networks.training import Tensor, single_threaded, torch

_ADAM_STEPS = 200
_LANGEVIN_STEPS = 150
_STEP_SIZE = 0.8
_VALUES = np.array([-2.0, 0.0, 2.0])
# The root mean square given to the gradients of separation and connection, and of acyclicity.
_GRADIENT_SIZES = (1.4, 1.4, 1.4, 1.4, 0.6)


def gradient_search(
    method: str,
    problem: kernels.Problem,
    p_values: np.ndarray,
    knowledge: Knowledge,
    rng: np.random.Generator,
) -> np.ndarray:
    """The visited DAG that best fits the tests, polished by annealing on the same score."""
    weights = query_weights(p_values)
    asked = weights[queries(len(knowledge.allowed))]
    with single_threaded():
        path = (_adam if method == "gradient" else _langevin)(p_values, knowledge, rng)
        dags = [_acyclic(odds, knowledge) for odds in path]
    start = max(dags, key=lambda dag: asked @ separation_vector(dag) - dag.sum())
    return as_adjacency(anneal(problem, weights, False, as_masks(start), (4.0, 0.2), rng)[1])


def project(gradients: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """PCGrad: the sum of the gradients, each less its parts that oppose the others."""
    total = np.zeros(gradients.shape[1])
    for at, own in enumerate(gradients):
        for other in rng.permutation(np.delete(gradients, at, axis=0)):
            own = own - min(own @ other, 0) / (other @ other + 1e-30) * other
        total += own
    return total


def _adam(
    p_values: np.ndarray, knowledge: Knowledge, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    nodes = len(knowledge.allowed)
    weights = torch.as_tensor(query_weights(p_values) * queries(nodes), dtype=torch.float32)
    odds = torch.tensor(
        rng.normal(-2, 0.7, (2, nodes, nodes)), dtype=torch.float32
    ).requires_grad_()
    optimiser = torch.optim.Adam([odds], 0.2)
    for step in range(1, _ADAM_STEPS + 1):
        held = _constrained(odds, knowledge)
        scores = soft_scores(held, 0, logits=True, separation=False)
        joined = _stacked(scores.connected_given, scores.connected).clamp(-30, -1e-4)
        fit = weights.clamp(min=0) * (-joined.expm1()).log() - weights.clamp(max=0) * joined
        cycles = 3_000 * (step / _ADAM_STEPS) ** 2 * _cyclicity(held)
        optimiser.zero_grad()
        (0.5 * held.sigmoid().sum() + cycles - fit.sum()).backward()
        optimiser.step()
        if step % 10 == 0:
            yield from odds.detach().numpy().copy()


def _langevin(
    p_values: np.ndarray, knowledge: Knowledge, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Every proposal is taken: the paper's acceptance step refuses nearly all of them."""
    nodes = len(knowledge.allowed)
    asked = torch.as_tensor(queries(nodes))
    belief = torch.as_tensor(p_values**2 / (p_values**2 + 0.05**2), dtype=torch.float32)
    odds = np.full((nodes, nodes), _VALUES[0])
    for _ in range(_LANGEVIN_STEPS):
        theta = torch.tensor(odds, dtype=torch.float32, requires_grad=True)
        held = _constrained(theta, knowledge)
        scores = soft_scores(held, logits=True)
        apart = _stacked(scores.separated_given, scores.separated) * belief * asked
        joined = _stacked(scores.connected_given, scores.connected) * (1 - belief) * asked
        losses = [-part.sum() for one in (apart, joined) for part in (one[-1], one[:-1])]
        slopes = np.array(
            [
                torch.autograd.grad(loss, theta, retain_graph=True)[0].numpy().ravel()
                for loss in (*losses, _cyclicity(held))
            ],
            float,
        )
        slopes *= (_GRADIENT_SIZES / np.sqrt((slopes**2).mean(axis=1) + 1e-30))[:, None]
        jumps = _VALUES - odds[:, :, None]
        slope = project(slopes, rng).reshape(nodes, nodes, 1)
        appeal = -slope * jumps / 2 - jumps**2 / (2 * _STEP_SIZE) + rng.gumbel(size=jumps.shape)
        odds = _VALUES[appeal.argmax(axis=2)]
        yield odds


def _stacked(given: Tensor | None, plain: Tensor | None) -> Tensor:
    assert given is not None
    assert plain is not None
    return torch.cat([given, plain.unsqueeze(-3)], -3)


def _constrained(odds: Tensor, knowledge: Knowledge) -> Tensor:
    allowed, required = torch.as_tensor(knowledge.allowed), torch.as_tensor(knowledge.required)
    return odds.masked_fill(~allowed, -20).masked_fill(required, 20)


def _cyclicity(odds: Tensor) -> Tensor:
    """DAGMA's measure, which is zero exactly for a DAG."""
    nodes = odds.shape[-1]
    return -torch.logdet(torch.eye(nodes) - odds.sigmoid() ** 2 / nodes).sum()


def _acyclic(odds: np.ndarray, knowledge: Knowledge) -> np.ndarray:
    """The likely edges, strongest first, skipping any that would close a cycle."""
    odds = np.where(knowledge.required, np.inf, np.where(knowledge.allowed, odds, -np.inf))
    dag, reaches = np.zeros(odds.shape, bool), np.eye(len(odds), dtype=bool)
    for parent, child in np.argwhere(odds > 0)[np.argsort(-odds[odds > 0], kind="stable")]:
        if not reaches[child, parent]:
            dag[parent, child] = True
            reaches |= np.outer(reaches[:, parent], reaches[child])
    return dag
