"""Differentiable lower bounds on the chance that nodes are d-connected, or d-separated."""

import math
from typing import Any, NamedTuple

from cflstat._base.errors import CflstatError, one_of
from cflstat.learn.networks.training import Tensor, torch

# Stands for minus infinity, whose gradients would not be numbers.
NEVER = -1e4


class SoftScores(NamedTuple):
    """Logarithms: given nothing, as [..., x, y], and given z, as [..., z, x, y].

    Entries whose nodes are not distinct mean nothing. The bounds on separation are very loose.
    """

    connected: Tensor
    connected_given: Tensor
    separated: Tensor | None
    separated_given: Tensor | None


def soft_scores(
    edges: Any,
    alpha: float = 0.01,
    *,
    logits: bool = False,
    form: str = "tight",
    separation: bool = True,
) -> SoftScores:
    """Scores when each edge u -> v is drawn independently with the chance `edges[..., u, v]`.

    Args:
        alpha: How much "or" is smoothed. At 0 it is the maximum.
        logits: Whether `edges` holds log-odds.
        form: "tight", or "paper" for the recursions of DAGPA (Zhou et al. 2025).
        separation: False skips the scores of separation, which cost the most.
    """
    edges, paper = torch.as_tensor(edges), one_of("form", form, ("tight", "paper")) == "paper"
    edges = edges if edges.is_floating_point() else edges.double()
    square = edges.ndim >= 2 and edges.shape[-1] == edges.shape[-2]
    if not square or not alpha >= 0 or not (logits or bool(((edges >= 0) & (edges <= 1)).all())):
        raise CflstatError("edges must be square matrices of chances, and alpha at least 0.")
    present, absent = (
        (torch.nn.functional.logsigmoid(sign * edges) for sign in (1, -1))
        if logits
        else (torch.where(p > 0, p.clamp(1e-30).log(), NEVER) for p in (edges, 1 - edges))
    )
    nodes, soft = edges.shape[-1], _Logic(alpha)
    same = torch.eye(nodes, dtype=torch.bool, device=edges.device)
    # Graph z lacks node z, and the last graph is whole.
    is_z = torch.cat([same, torch.zeros_like(same[:1])])
    removed = is_z[:, :, None] | is_z[:, None, :] | same
    present, absent = (
        present.unsqueeze(-3).masked_fill(removed, NEVER),
        absent.unsqueeze(-3).masked_fill(removed, 0),
    )

    reach = _reach(present, same, soft, paper)
    joined = soft.any(reach[..., :, :, None] + reach[..., :, None, :], -3)
    via = (joined if paper else reach)[..., :-1, :, :] + reach[..., -1, :, :].mT[..., None]
    opens = soft.any(via.masked_fill(same[:, :, None], NEVER), -2)
    given = soft.either(joined[..., :-1, :, :], opens[..., :, None] + opens[..., None, :])
    if not separation:
        return SoftScores(joined[..., -1, :, :], given, None, None)

    cut = _unreachable(absent, same, soft, paper)
    apart = soft.either(cut[..., :, :, None], cut[..., :, None, :]).sum(-3)
    shut = soft.either((apart if paper else cut)[..., :-1, :, :], cut[..., -1, :, :].mT[..., None])
    shut = shut.masked_fill(same[:, :, None], 0).sum(-2)
    apart_given = apart[..., :-1, :, :] + soft.either(shut[..., :, None], shut[..., None, :])
    return SoftScores(joined[..., -1, :, :], given, apart[..., -1, :, :], apart_given)


class _Logic(NamedTuple):
    """In logarithms "and" is a sum, and "or" a smooth maximum that never exceeds the true one."""

    alpha: float

    def any(self, terms: Tensor, axis: int) -> Tensor:
        if not self.alpha:
            return terms.amax(axis)
        return self.alpha * ((terms / self.alpha).logsumexp(axis) - math.log(terms.shape[axis]))

    def either(self, first: Tensor, second: Tensor) -> Tensor:
        if not self.alpha:
            return torch.maximum(first, second)
        return self.alpha * (torch.logaddexp(first / self.alpha, second / self.alpha) - math.log(2))


def _reach(present: Tensor, same: Tensor, soft: _Logic, paper: bool) -> Tensor:
    if paper:
        reach = torch.full_like(present, NEVER).masked_fill(same, 0)
        for _ in range(len(same) - 1):
            onward = reach[..., :, :, None] + present[..., None, :, :]
            reach = soft.any(torch.cat([onward, reach[..., :, None, :]], -2), -2)
        return reach
    reach = present.masked_fill(same, 0)
    for pivot in range(len(same)):
        through = soft.either(reach, reach[..., :, pivot, None] + reach[..., None, pivot, :])
        reach = torch.where(same | same[pivot] | same[pivot, :, None], reach, through)
    return reach


def _unreachable(absent: Tensor, same: Tensor, soft: _Logic, paper: bool) -> Tensor:
    cut = (torch.zeros_like(absent) if paper else absent).masked_fill(same, NEVER)
    for _ in range(len(same) - (1 if paper else 2)):
        blocked = soft.either(cut[..., :, :, None], absent[..., None, :, :]).sum(-2)
        cut = (cut + blocked if paper else blocked).masked_fill(same, NEVER)
    return cut
