"""Differentiable lower bounds on the probability that nodes are d-connected, or d-separated."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from cflstat._base.errors import CflstatError, one_of
from cflstat.learn.networks.training import Tensor, torch

# Stands for log(0), whose gradients would not be numbers.
_LOG_ZERO = -1e4
_SMALLEST_PROBABILITY = 1e-30  # its logarithm has a finite gradient in single precision


class SoftScores(NamedTuple):
    """Lower bounds on log probabilities. Entries whose nodes are not distinct mean nothing.

    Attributes
    ----------
    connected, separated : Tensor
        ``[..., x, y]``: for x and y being d-connected, or d-separated, given nothing.
    connected_given, separated_given : Tensor
        ``[..., z, x, y]``: likewise, given z. With ``separation=False`` the two scores of
        separation are None.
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
    """Differentiable scores of d-connection and d-separation, in a graph of random edges.

    Parameters
    ----------
    edges : array or Tensor, shape (..., d, d)
        ``edges[..., u, v]`` is the probability of u -> v. Edges are independent, and leading axes
        are a batch.
    alpha : float, default 0.01
        How much "or" is smoothed; the default is the paper's. At 0 it is the maximum.
    logits : bool, default False
        Whether `edges` holds log-odds instead.
    form : {"tight", "paper"}, default "tight"
        "paper" is the recursions of Zhou et al. (2025). "tight" is our own variant, which repeats
        fewer terms, and so is faster and has tighter bounds on separation.
    separation : bool, default True
        False skips the scores of separation, which cost the most.

    Returns
    -------
    SoftScores
        A named tuple of tensors: `connected` and `separated` as ``[..., x, y]``, and
        `connected_given` and `separated_given` as ``[..., z, x, y]``.

    Notes
    -----
    Let R(a, x) say that a = x or a directed path leads from a to x, and let the suffix -z mean that
    z is deleted. D-connection given at most one node is::

        C(x, y)     = OR_a  R(a, x) and R(a, y)
        K(x, z)     = OR_{a != z}  C-z(x, a) and R(a, z)
        C(x, y | z) = C-z(x, y) or (K(x, z) and K(y, z))

    and d-separation is its negation, by De Morgan's laws. The tight form has R-z(a, x) in place of
    C-z(x, a), which is logically the same. On log probabilities t_1 ... t_m, "and" becomes their
    sum, and "or" becomes ``alpha * log(mean(exp(t / alpha)))``.

    Each score is at most the log probability that its formula holds. The bounds on separation are
    very loose, so do not read their exponentials as probabilities.

    References
    ----------
    Zhou, J., Wang, M., He, A., Zhou, Y., Olya, H., Kocaoglu, M. and Ribeiro, B. (2025).
    Differentiable constraint-based causal discovery. Advances in Neural Information Processing
    Systems 38.

    Examples
    --------
    >>> import cflstat as cs
    >>> chain = [[0, 0.8, 0], [0, 0, 0.5], [0, 0, 0]]
    >>> scores = cs.graphs.soft_scores(chain, alpha=0)
    >>> round(float(scores.connected[0, 2].exp()), 3)
    0.4
    """
    edges = torch.as_tensor(edges)
    paper = one_of("form", form, ("tight", "paper")) == "paper"
    if not edges.is_floating_point():
        edges = edges.double()
    square = edges.ndim >= 2 and edges.shape[-1] == edges.shape[-2]
    in_range = logits or bool(((edges >= 0) & (edges <= 1)).all())
    if not (square and in_range and alpha >= 0):
        raise CflstatError("edges must be square matrices of probabilities, and alpha at least 0.")
    if logits:
        log_present = torch.nn.functional.logsigmoid(edges)
        log_absent = torch.nn.functional.logsigmoid(-edges)
    else:
        log_present = _log(edges)
        log_absent = _log(1 - edges)

    # From here, tensors are [..., z, u, v]. Graph z lacks node z, and the last graph is whole.
    diagonal = torch.eye(edges.shape[-1], dtype=torch.bool, device=edges.device)
    is_z = torch.cat([diagonal, torch.zeros_like(diagonal[:1])])
    deleted = is_z[:, :, None] | is_z[:, None, :] | diagonal
    logic = _SoftLogic(alpha, diagonal, paper)
    connected = logic.connection(log_present.unsqueeze(-3).masked_fill(deleted, _LOG_ZERO))
    if not separation:
        return SoftScores(*connected, None, None)
    separated = logic.separation(log_absent.unsqueeze(-3).masked_fill(deleted, 0))
    return SoftScores(*connected, *separated)


@dataclass(frozen=True, eq=False)
class _SoftLogic:
    """The formulas of `soft_scores`. "And" is a sum, and "or" never exceeds the maximum."""

    alpha: float
    diagonal: Tensor
    paper: bool

    def connection(self, log_present: Tensor) -> tuple[Tensor, Tensor]:
        """C(x, y) and C(x, y | z)."""
        path = self._path(log_present)
        connected = self._any(path[..., :, :, None] + path[..., :, None, :], axis=-3)
        linked = _without_z(connected if self.paper else path)
        through_ancestor = linked + _into_z(path)  # [z, a, x]
        through_ancestor = through_ancestor.masked_fill(self.diagonal[:, :, None], _LOG_ZERO)
        opened = self._any(through_ancestor, axis=-2)  # K, as [z, x]
        given = self._either(_without_z(connected), opened[..., :, None] + opened[..., None, :])
        return _whole(connected), given

    def separation(self, log_absent: Tensor) -> tuple[Tensor, Tensor]:
        """The negations of C(x, y) and C(x, y | z)."""
        no_path = self._no_path(log_absent)
        separated = self._either(no_path[..., :, :, None], no_path[..., :, None, :]).sum(-3)
        unlinked = _without_z(separated if self.paper else no_path)
        not_through_ancestor = self._either(unlinked, _into_z(no_path))  # [z, a, x]
        closed = not_through_ancestor.masked_fill(self.diagonal[:, :, None], 0).sum(-2)  # not K
        given = _without_z(separated) + self._either(closed[..., :, None], closed[..., None, :])
        return _whole(separated), given

    def _path(self, log_present: Tensor) -> Tensor:
        """R(x, y). The paper lengthens paths by an edge at a time; we use Floyd and Warshall."""
        nodes = len(self.diagonal)
        if self.paper:
            path = torch.full_like(log_present, _LOG_ZERO).masked_fill(self.diagonal, 0)
            for _ in range(nodes - 1):
                longer = path[..., :, :, None] + log_present[..., None, :, :]
                path = self._any(torch.cat([longer, path[..., :, None, :]], -2), axis=-2)
            return path
        path = log_present.masked_fill(self.diagonal, 0)
        for pivot in range(nodes):
            updated = self._either(path, path[..., :, pivot, None] + path[..., None, pivot, :])
            not_distinct = self.diagonal | self.diagonal[pivot] | self.diagonal[pivot, :, None]
            path = torch.where(not_distinct, path, updated)
        return path

    def _no_path(self, log_absent: Tensor) -> Tensor:
        """U(x, y) = AND_u (U(x, u) or no edge u -> y), iterated for ever longer paths.

        The paper also adds the previous U at each step, which loosens the bound.
        """
        nodes = len(self.diagonal)
        if self.paper:
            no_path = torch.zeros_like(log_absent).masked_fill(self.diagonal, _LOG_ZERO)
            steps = nodes - 1
        else:
            no_path = log_absent.masked_fill(self.diagonal, _LOG_ZERO)
            steps = nodes - 2
        for _ in range(steps):
            blocked = self._either(no_path[..., :, :, None], log_absent[..., None, :, :]).sum(-2)
            if self.paper:
                blocked = no_path + blocked
            no_path = blocked.masked_fill(self.diagonal, _LOG_ZERO)
        return no_path

    def _any(self, terms: Tensor, axis: int) -> Tensor:
        if self.alpha == 0:
            return terms.amax(axis)
        return self.alpha * ((terms / self.alpha).logsumexp(axis) - math.log(terms.shape[axis]))

    def _either(self, first: Tensor, second: Tensor) -> Tensor:
        if self.alpha == 0:
            return torch.maximum(first, second)
        return self.alpha * (torch.logaddexp(first / self.alpha, second / self.alpha) - math.log(2))


def _log(probabilities: Tensor) -> Tensor:
    logarithms = probabilities.clamp(min=_SMALLEST_PROBABILITY).log()
    return torch.where(probabilities > 0, logarithms, _LOG_ZERO)


def _whole(scores: Tensor) -> Tensor:
    return scores[..., -1, :, :]


def _without_z(scores: Tensor) -> Tensor:
    return scores[..., :-1, :, :]


def _into_z(scores: Tensor) -> Tensor:
    """The whole graph's score from a to z, as [..., z, a, 1]."""
    return _whole(scores).mT[..., None]
