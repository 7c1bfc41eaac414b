"""One pass over a Dask table."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from dask import delayed

_Sum = TypeVar("_Sum")
_FAN_IN = 8
# Rows or clusters are pooled at random into this many bundles, whose sums give the variance.
BUNDLES = 4_096


def total[Sum](
    job: Callable[[pd.DataFrame], _Sum], partitions: Sequence[Any], starts: Sequence[int] = ()
) -> _Sum:
    """The sum of `job` over delayed partitions, in an order that no scheduler changes.

    Each partition is indexed by position in the table, counted from its entry in `starts`.
    """
    shared = delayed(job, traverse=False)
    firsts = zip(partitions, starts or [0] * len(partitions), strict=True)
    parts = [delayed(_apply)(shared, partition, start) for partition, start in firsts]
    while len(parts) > 1:
        groups = (parts[at : at + _FAN_IN] for at in range(0, len(parts), _FAN_IN))
        parts = [delayed(reduce)(add, group) for group in groups]
    return parts[0].compute()


def _apply[Sum](job: Callable[[pd.DataFrame], _Sum], partition: pd.DataFrame, start: int) -> _Sum:
    return job(partition.set_axis(pd.RangeIndex(start, start + len(partition))))


def lottery(keys: np.ndarray, salt: int) -> np.ndarray:
    """A uniform number for each key, the same in whichever partition or process it turns up."""
    mixed = pd.util.hash_array(pd.util.hash_array(keys, categorize=False) ^ np.uint64(salt))
    return (mixed >> np.uint64(11)) / 2.0**53


def bundles_of(keys: np.ndarray, salt: int) -> np.ndarray:
    return (lottery(keys, salt) * BUNDLES).astype(np.intp)
