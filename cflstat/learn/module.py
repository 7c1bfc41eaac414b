"""The user's own torch module, trained under a linear head that predicts the outcome's classes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.runtime import chunks
from cflstat.learn.features import Features
from cflstat.learn.networks.training import Tensor, find_device, single_threaded, torch
from cflstat.learn.predictors import weigh_heads
from cflstat.learn.task import Task

# A usual batch, and a rate that is high for Adam because a run is short.
_BATCH = 128
_LEARNING_RATE = 0.01
# Steps grow with the root of the rows, between bounds that trade convergence against time.
_STEPS_PER_ROOT_ROW = 8
_STEP_RANGE = (200, 2_000)
# One row in ten is held out for early stopping. The limits on rows and checks bound its time.
_ROWS_A_VALIDATION_ROW = 10
_MOST_VALIDATION_ROWS = 2_000
_CHECKS = 20
# Within this many nats of the best validation loss, later weights are preferred: they are less
# noisy, because the learning rate has fallen.
_TOLERATED_NATS = 2
_CHUNK = 1_024
# torch's generator is global, so modules are trained one at a time.
_RANDOM_STATE = Lock()


@dataclass(frozen=True, eq=False)
class ModulePredictor:
    """`intercepts` is heads by classes: the logarithms of their overall shares."""

    network: Any
    intercepts: Tensor
    head_weights: np.ndarray

    def log_probabilities(self, x: Tensor) -> Tensor:
        """Rows by heads by classes."""
        logits = self.network(x).view(len(x), *self.intercepts.shape) + self.intercepts
        return logits.log_softmax(2)

    def probabilities(self, features: Features) -> np.ndarray:
        x = torch.as_tensor(features.matrix(), dtype=torch.float32)
        device = self.intercepts.device
        with torch.no_grad():
            logs = [self.log_probabilities(x[rows].to(device)) for rows in chunks(len(x), _CHUNK)]
        return torch.cat(logs).exp().flatten(1).cpu().double().numpy()

    def embed(self, features: Features) -> np.ndarray:
        return weigh_heads(np.sqrt(self.probabilities(features)), self.head_weights)


def unflattening(module: Any, shape: Sequence[int]) -> Any:
    """The module, behind a layer that gives flat rows their original `shape`."""
    return torch.nn.Sequential(torch.nn.Unflatten(1, tuple(shape)), module)


@contextmanager
def _isolated_state(device: torch.device, seed: int) -> Iterator[None]:
    """Gradients on, whatever the caller has set, and random numbers apart from the caller's."""
    with (
        _RANDOM_STATE,
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.random.fork_rng([device] if device.type == "cuda" else []),
        single_threaded(),
    ):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would seed every GPU too
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


def fit_module(task: Task, module: Any, device: str, seed: int) -> ModulePredictor:
    """Train a copy of the module, from its present weights, by weighted cross-entropy."""
    torch_device = find_device(device)
    with _isolated_state(torch_device, seed):
        x = torch.as_tensor(task.features.matrix(), dtype=torch.float32, device=torch_device)
        codes = torch.as_tensor(task.classes.codes, dtype=torch.int64, device=torch_device)
        weights = torch.as_tensor(task.weights, dtype=torch.float32, device=torch_device)
        shares = torch.as_tensor(
            task.classes.shares(task.weights), dtype=torch.float32, device=torch_device
        )
        body = torch.nn.Sequential(deepcopy(module), torch.nn.Flatten()).float().to(torch_device)
        width = _output_width(body, x[:2])
        output = torch.nn.Linear(width, shares.numel(), device=torch_device, dtype=x.dtype)
        network = torch.nn.Sequential(body, output)
        model = ModulePredictor(network, shares.clamp(1e-30).log(), task.classes.head_weights)

        def loss(rows: np.ndarray) -> Tensor:
            by_head = torch.nn.functional.nll_loss(
                model.log_probabilities(x[rows]).mT, codes[rows], ignore_index=-1, reduction="none"
            )
            return (by_head.sum(1) * weights[rows]).mean()

        _train(network, loss, task.units, np.random.default_rng(seed))
    return model


def _train(
    network: Any, loss: Callable[[np.ndarray], Tensor], units: np.ndarray, rng: np.random.Generator
) -> None:
    """AdamW (Loshchilov and Hutter 2019) with a rate that falls to zero, and early stopping."""
    rows = len(units)
    by_shuffled_unit = np.argsort(rng.permutation(units.max() + 1)[units], kind="stable")
    validation_rows = min(rows // _ROWS_A_VALIDATION_ROW + 1, _MOST_VALIDATION_ROWS)
    validation, training = np.split(by_shuffled_unit, [validation_rows])
    steps = int(np.clip(_STEPS_PER_ROOT_ROW * np.sqrt(rows), *_STEP_RANGE))
    optimiser = torch.optim.AdamW(network.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(
        optimiser, start_factor=1, end_factor=0, total_iters=steps
    )

    least_loss = np.inf
    best_weights = None
    for _ in range(_CHECKS):
        network.train()
        for _ in range(steps // _CHECKS):
            optimiser.zero_grad()
            loss(rng.choice(training, _BATCH)).backward()
            optimiser.step()
            schedule.step()
        network.eval()
        with torch.no_grad():
            validation_loss = float(loss(validation))
        if validation_loss < least_loss + _TOLERATED_NATS / len(validation):
            least_loss = min(validation_loss, least_loss)
            best_weights = deepcopy(network.state_dict())
    if best_weights is None:
        raise CflstatError("The torch module's loss is not finite. Scale its inputs to about 1.")
    network.load_state_dict(best_weights)


def _output_width(body: Any, batch: Tensor) -> int:
    try:
        with torch.no_grad():
            return body.eval()(batch).shape[1]
    except (RuntimeError, TypeError, AttributeError, IndexError) as error:
        raise CflstatError(
            f"The torch module cannot take a batch of the covariates ({error}). It must map rows of"
            f" {batch.shape[1]:,} numbers, in their own shape, to a tensor of features."
        ) from error
