"""The user's own torch module, trained under a linear head that predicts the outcome's classes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import chunks
from cflstat.learn.features import Features
from cflstat.learn.networks.training import find_device, single_threaded, torch
from cflstat.learn.predictors import weigh_heads
from cflstat.learn.task import Task

_BATCH = 128
_RATE = 0.01
_CHECKS = 20
_MOST_WATCHED_ROWS = 2_000
# torch's generator is global, so modules are trained one at a time.
_RANDOM_STATE = Lock()


@dataclass(frozen=True, eq=False)
class ModulePredictor:
    """`start` is heads by classes: the logarithms of their overall shares."""

    network: Any
    start: Any
    head_weights: np.ndarray

    def log_chances(self, x: Any) -> Any:
        return (self.network(x).view(len(x), *self.start.shape) + self.start).log_softmax(2)

    def probabilities(self, features: Features) -> np.ndarray:
        x = torch.as_tensor(features.matrix(), dtype=torch.float32)
        with torch.no_grad():
            parts = [
                self.log_chances(x[rows].to(self.start.device)) for rows in chunks(len(x), 1_024)
            ]
        return torch.cat(parts).exp().flatten(1).cpu().double().numpy()

    def embed(self, features: Features) -> np.ndarray:
        return weigh_heads(np.sqrt(self.probabilities(features)), self.head_weights)


def unflattening(module: Any, shape: Sequence[int]) -> Any:
    return torch.nn.Sequential(torch.nn.Unflatten(1, tuple(shape)), module)


@contextmanager
def _own_state(place: Any, seed: int) -> Iterator[None]:
    """Gradients on, whatever the caller has set, and random numbers apart from the caller's."""
    with (
        _RANDOM_STATE,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.random.fork_rng([place] if place.type == "cuda" else []),
        single_threaded(),
    ):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would seed every GPU too
        if place.type == "cuda":
            with torch.cuda.device(place):
                torch.cuda.manual_seed(seed)
        yield


def fit_module(task: Task, module: Any, device: str, seed: int) -> ModulePredictor:
    """A copy is trained from the module's present weights, and kept at its best on a tenth."""
    place, rng = find_device(device), np.random.default_rng(seed)
    order = np.argsort(rng.permutation(task.units.max() + 1)[task.units], kind="stable")
    watched, training = np.split(order, [min(len(order) // 10 + 1, _MOST_WATCHED_ROWS)])
    steps = int(np.clip(8 * np.sqrt(len(task)), 200, 2_000))
    with _own_state(place, seed):
        x, codes, weights, shares = (
            torch.as_tensor(array, dtype=kind, device=place)
            for array, kind in (
                (task.features.matrix(), torch.float32),
                (task.classes.codes, torch.int64),
                (task.weights, torch.float32),
                (task.classes.shares(task.weights), torch.float32),
            )
        )
        trunk = torch.nn.Sequential(deepcopy(module), torch.nn.Flatten()).float().to(place)
        head = torch.nn.Linear(_width(trunk, x[:2]), shares.numel(), device=place, dtype=x.dtype)
        network = torch.nn.Sequential(trunk, head)
        model = ModulePredictor(network, shares.clamp(1e-30).log(), task.classes.head_weights)

        def loss(rows: np.ndarray) -> Any:
            logs = model.log_chances(x[rows]).mT
            each = torch.nn.functional.nll_loss(
                logs, codes[rows], ignore_index=-1, reduction="none"
            )
            return (each.sum(1) * weights[rows]).mean()

        optimiser = torch.optim.AdamW(network.parameters(), _RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        least, best = np.inf, None
        for _ in range(_CHECKS):
            network.train()
            for _ in range(steps // _CHECKS):
                optimiser.zero_grad()
                loss(rng.choice(training, _BATCH)).backward()
                optimiser.step()
                schedule.step()
            network.eval()
            with torch.no_grad():
                # Within noise of the best so far, the later and calmer weights are preferred.
                if (now := float(loss(watched))) < least + 2 / len(watched):
                    least, best = min(now, least), deepcopy(network.state_dict())
        if best is None:
            raise CflstatError(
                "The torch module's loss is not finite. Scale its inputs to about 1."
            )
        network.load_state_dict(best)
    return model


def _width(trunk: Any, batch: Any) -> int:
    try:
        with torch.no_grad():
            return trunk.eval()(batch).shape[1]
    except (RuntimeError, TypeError, AttributeError, IndexError) as error:
        raise CflstatError(
            f"The torch module cannot take a batch of the covariates ({error}). It must map rows of"
            f" {batch.shape[1]:,} numbers, in their own shape, to a tensor of features."
        ) from error
