"""How long a network is trained, and how strongly it is penalised, for a sample's size."""

from dataclasses import dataclass

import numpy as np

from cflstat.data.sampling import effective_size

# Steps grow with the root of the rows, between bounds that trade convergence against time.
_STEPS_PER_ROOT_ROW = 6
FEWEST_STEPS = 250
_MOST_STEPS = 1_000
# Larger batches give less noisy gradients, which only a large sample can make use of.
_SMALL_BATCH = 128
_LARGE_BATCH = 256
_LARGE_BATCH_ROWS = 4_000
# High for Adam, because a run has only some hundreds of steps.
_LEARNING_RATE = 0.03
# The penalties have the usual rates, 1 / sqrt(n) for a lasso and 1 / n for a ridge. Below this
# many effective rows a network overfits easily, and both rise by a power of the shortfall.
_AMPLE_ROWS = 10_000
_LASSO_EXPONENT = 0.25
_DECAY_EXPONENT = 0.7
_DECAY_SCALE = 0.7


@dataclass(frozen=True)
class Schedule:
    """`rate` is the first learning rate. `lasso` removes whole inputs; `decay` shrinks weights."""

    steps: int
    batch: int
    rate: float
    lasso: float
    decay: float


def schedule_for(weights: np.ndarray) -> Schedule:
    """Small samples get stronger penalties, and large ones longer training. The rule is ours."""
    rows = len(weights)
    effective_rows = effective_size(weights)
    shortfall = max(_AMPLE_ROWS / effective_rows, 1.0)
    batch = _SMALL_BATCH if rows < _LARGE_BATCH_ROWS else _LARGE_BATCH
    return Schedule(
        steps=int(np.clip(_STEPS_PER_ROOT_ROW * np.sqrt(rows), FEWEST_STEPS, _MOST_STEPS)),
        batch=min(rows, batch),
        rate=_LEARNING_RATE,
        lasso=shortfall**_LASSO_EXPONENT / np.sqrt(effective_rows),
        decay=_DECAY_SCALE * shortfall**_DECAY_EXPONENT / effective_rows,
    )
