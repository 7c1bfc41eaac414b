"""Recognising labels that come back as groups for the very outcomes they were learned from.

The mark travels with the labels, in the series' `attrs`, so nothing depends on what else the
process has fitted. pandas drops it when the series becomes a column or an array.
"""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import call, either
from cflstat.data.table import Table

_MARK = "cflstat_learned_from"
# With 128 bits, two different columns will not share a digest by chance.
_DIGEST_BYTES = 16


def digests(table: Table, names: Iterable[str]) -> tuple[str, ...]:
    """A digest of each whole column, which reveals none of its values."""
    result = []
    for name in names:
        values = table.unchecked(name).values
        values = np.where(np.isnan(values), np.inf, values)  # NaN has many bit patterns
        result.append(blake2b(values.data, digest_size=_DIGEST_BYTES).hexdigest())
    return tuple(result)


def marked(labels: pd.Series, outcome_digests: Iterable[str]) -> pd.Series:
    """Record in `labels`, in place, the digests of the outcomes that they were learned from."""
    labels.attrs[_MARK] = list(outcome_digests)
    return labels


def refuse_final_labels(groups: Any, table: Table, outcome_sources: Iterable[str]) -> None:
    """Refuse groups that are marked as learned from one of these outcome columns."""
    learned_from = groups.attrs.get(_MARK, ()) if isinstance(groups, pd.Series) else ()
    if learned_from and not set(learned_from).isdisjoint(digests(table, outcome_sources)):
        labels = either("fit.labels", r="fit$labels")
        held_out = either("fit.heldout_labels", r="cfl_heldout_labels(fit)")
        raise CflstatError(
            f"These groups come from {labels}, which were learned from this outcome on these rows,"
            " so a test across them would give false discoveries. Use"
            f" {call('fit.interaction_test')}, or pass {held_out}."
        )
