"""Recognising a fit's final labels when they come back as groups for its own outcome.

A column of a table carries no history, so this process remembers a digest of each fit's labels.
"""

from collections.abc import Collection
from hashlib import blake2b

import numpy as np

from cflstat.data.column import Column
from cflstat.errors import CflstatError

_learned_from: dict[bytes, set[str]] = {}


def remember(labels: np.ndarray, outcome_sources: Collection[str]) -> None:
    """`labels` count from 1 over the whole table, with NaN for dropped rows."""
    _learned_from.setdefault(_digest(labels), set()).update(outcome_sources)


def refuse_final_labels(groups: Column, outcome_sources: Collection[str]) -> None:
    levels = groups.levels or ()
    if not all(level.isdecimal() and len(level) < 3 for level in levels):
        return
    labels = np.array([*map(float, levels), np.nan])[groups.codes]
    if not _learned_from.get(_digest(labels), set()).isdisjoint(outcome_sources):
        raise CflstatError(
            "These groups are fit.labels, which were learned from this outcome on these rows, so"
            " a test across them would give false discoveries. Use fit.interaction_test(), or"
            " pass fit.heldout_labels."
        )


def _digest(labels: np.ndarray) -> bytes:
    return blake2b(np.nan_to_num(labels).astype(np.int8).tobytes(), digest_size=16).digest()
