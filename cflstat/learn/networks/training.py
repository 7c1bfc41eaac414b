"""Training in torch: all members of an ensemble advance in one batched product.

The networks are so small that autograd and torch.optim would cost more than the arithmetic,
so gradients and Adam are written out. The tests check the gradients against autograd.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import own_symbols
from cflstat._base.spelling import arg
from cflstat.learn.features import Features
from cflstat.learn.networks.network import Network

with own_symbols():
    import torch
    from torch import Tensor

HIDDEN = (32, 16)
# The lasso fades for inputs whose weights outgrow this, so that real signals are not shrunk.
_KNEE = 0.3
# Inputs' norms change slowly, so the lasso measures them only once in this many steps.
_NORM_STEPS = 4

# (outputs as members by outputs by batch, the batch's rows, share of training done) -> gradient
LossGradient = Callable[[Tensor, Tensor, float], Tensor]


@dataclass(frozen=True)
class Schedule:
    """`lasso` removes whole inputs, and `decay` shrinks every weight."""

    steps: int
    batch: int
    rate: float
    lasso: float
    decay: float


def find_device(device: str) -> torch.device:
    try:
        found = torch.device(
            ("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device
        )
        torch.zeros(1, device=found).cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise CflstatError(
            f"{arg('device', device)} is not available to torch here. Use 'cpu', or 'auto' for a"
            " GPU where there is one."
        ) from error
    return found


@contextmanager
def single_threaded() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Trainer:
    """The members' weights, which `train` may advance any number of times."""

    def __init__(
        self,
        features: Features,
        start: np.ndarray,
        members: int,
        rng: np.random.Generator,
        device: str,
        trunk: Network | None = None,
    ) -> None:
        """Outputs begin near `start`; hidden layers begin as those of `trunk`, if given."""
        self.device, self._rng = find_device(device), rng
        self._dense = self.tensor(features.dense)
        self._codes = torch.as_tensor(features.codes, device=self.device)
        self._level_offsets = features.levels * torch.arange(members, device=self.device)

        sizes = (features.dense.shape[1], *HIDDEN, len(start))
        layers = [
            rng.normal(size=(members, after, before)) * gain / np.sqrt(max(before, 1))
            for before, after, gain in zip(sizes, sizes[1:], (0.5, 1, 0.3), strict=False)
        ]
        lookup = 0.05 * rng.normal(size=(members, features.levels, HIDDEN[0]))
        biases = [0.1 * rng.normal(size=(members, size, 1)) for size in HIDDEN]
        if trunk is not None:
            layers[:2], biases[:2], lookup = trunk.layers[:2], trunk.biases[:2], trunk.lookup
        arrays = [*layers, lookup, *biases, np.tile(start[:, None], (members, 1, 1))]

        self._flat = self.tensor(np.concatenate([array.ravel() for array in arrays]))
        self._flat_gradient = torch.zeros_like(self._flat)
        self._decaying = sum(array.size for array in arrays[:4])
        self.parameters, self.gradients = (
            [
                p.view(a.shape)
                for p, a in zip(flat.split([a.size for a in arrays]), arrays, strict=True)
            ]
            for flat in (self._flat, self._flat_gradient)
        )

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(np.require(array, np.float32, ["C", "W"]), device=self.device)

    def network(self) -> Network:
        arrays = [parameter.cpu().numpy().copy() for parameter in self.parameters]
        return Network(tuple(arrays[:3]), tuple(arrays[4:]), arrays[3])

    def train(self, rows: Sequence[np.ndarray], loss: LossGradient, schedule: Schedule) -> None:
        """Each member learns from its own `rows`, by Adam with a rate that falls to zero."""
        steps = schedule.steps
        batches = torch.as_tensor(self._batches(rows, schedule), device=self.device)
        flat, gradient = self._flat, self._flat_gradient
        weights, weights_gradient = flat[: self._decaying], gradient[: self._decaying]
        mean, square = torch.zeros_like(flat), torch.zeros_like(flat)
        with single_threaded(), torch.inference_mode():
            for step, batch in enumerate(batches):
                done = step / steps
                self.backpropagate(batch, loss, done)
                if step % _NORM_STEPS == 0:
                    norms = self._input_norms()
                for at, norm in norms.items():
                    strength = schedule.lasso * min(1, 4 * done)
                    self.gradients[at].addcdiv_(self.parameters[at], norm, value=strength)
                weights_gradient.add_(weights, alpha=schedule.decay)
                mean.lerp_(gradient, 0.1)
                square.mul_(0.99).addcmul_(gradient, gradient, value=0.01).add_(1e-20)
                unbias = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
                flat.addcdiv_(mean, square.sqrt(), value=-schedule.rate * (1 - done) * unbias)

    def backpropagate(self, batch: Tensor, loss: LossGradient, done: float) -> None:
        """Fill `gradients` for the mean loss over `batch`, which is members by rows."""
        first, second, third, lookup, *biases = self.parameters
        into = self.gradients
        members, size = batch.shape
        rows = batch.view(-1)
        inputs = self._dense.index_select(0, rows).view(members, size, self._dense.shape[1])
        low = torch.baddbmm(biases[0], first, inputs.mT)
        if lookup.numel():
            codes = self._codes.index_select(0, rows).view(members, size, -1)
            codes += self._level_offsets[:, None, None]
            low += lookup.view(-1, HIDDEN[0])[codes].sum(2).mT
        high = torch.baddbmm(biases[1], second, low.relu_()).relu_()

        error = loss(torch.baddbmm(biases[2], third, high), rows, done).div_(size)
        torch.bmm(error, high.mT, out=into[2])
        torch.sum(error, 2, keepdim=True, out=into[6])
        error = torch.bmm(third.mT, error).mul_(high.sign_())
        torch.bmm(error, low.mT, out=into[1])
        torch.sum(error, 2, keepdim=True, out=into[5])
        error = torch.bmm(second.mT, error).mul_(low.sign_())
        torch.bmm(error, inputs, out=into[0])
        torch.sum(error, 2, keepdim=True, out=into[4])
        if lookup.numel():
            table, by_row = into[3].view(-1, HIDDEN[0]).zero_(), error.mT.reshape(-1, HIDDEN[0])
            for factor in codes.view(members * size, -1).T:
                if table.is_cuda:  # there index_add_ sums in no fixed order
                    table.index_put_((factor,), by_row, accumulate=True)
                else:
                    table.index_add_(0, factor, by_row)

    def _input_norms(self) -> dict[int, Tensor]:
        """What divides the weights of the first layer, and of the lookup, in the lasso's pull."""
        # A level of a large factor touches few rows, so its penalty is scaled like its gradient.
        norms = {}
        for at, axis, scale in ((0, 1, 1.0), (3, 2, self.parameters[3].shape[1] ** 0.5)):
            if self.parameters[at].numel():
                squares = self.parameters[at].square().sum(axis, keepdim=True).add_(1e-8)
                norms[at] = squares.sqrt().add_(squares, alpha=1 / _KNEE).mul_(scale)
        return norms

    def _batches(self, rows: Sequence[np.ndarray], schedule: Schedule) -> np.ndarray:
        needed = schedule.steps * schedule.batch
        epochs = [np.tile(own, (needed // len(own) + 1, 1)) for own in rows]
        shuffled = [self._rng.permuted(own, axis=1).ravel()[:needed] for own in epochs]
        return np.stack([own.reshape(schedule.steps, -1) for own in shuffled], axis=1)
