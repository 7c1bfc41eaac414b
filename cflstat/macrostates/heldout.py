"""Labels that owe nothing to the labelled row's own outcome, nor to any later row's."""

from itertools import pairwise

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.folds import random_folds, subsample_rows
from cflstat._base.runtime import stream
from cflstat.data.sample import Sample
from cflstat.learn.effect import MOST_EFFECT_ROWS
from cflstat.macrostates.records import Settings
from cflstat.macrostates.stages import Stages

# The first block gets no labels, so more blocks lose fewer rows, but start from less.
BLOCKS = 10
# Macrostates are learned afresh before each of these blocks: whenever the rows have about doubled.
_RELEARNED_AT = (1, 2, 4, 7)


def sequential_labels(sample: Sample, settings: Settings) -> np.ndarray:
    """Each block's labels from earlier blocks alone: bins, models, clusters and their numbers.

    Given the earlier rows, a block's groups are fixed in advance, so any regression on them keeps
    its level. The first block gets -1, as do later ones while too little precedes them to learn.
    """
    whole, labels = Stages(sample, settings), np.full(len(sample), -1, np.int8)
    block = random_folds(sample.units, sample.assigned, BLOCKS, stream(settings.seed, "blocks"))
    for first, end in pairwise((*_RELEARNED_AT, BLOCKS)):
        earlier = np.flatnonzero(block < first)
        arriving = np.flatnonzero((first <= block) & (block < end))
        earlier = earlier[subsample_rows(len(earlier), MOST_EFFECT_ROWS)]
        stages = Stages(sample.take(earlier), settings, whole.encoder)  # it never sees an outcome
        if not len(arriving) or not _can_learn(stages.sample, sample):
            continue
        try:
            labels[arriving] = stages.macrostates().grouping.label(whole.features.take(arriving))
        except CflstatError:
            continue
    return labels


def _can_learn(earlier: Sample, whole: Sample) -> bool:
    """Folds need two units, and effects every arm."""
    return earlier.units.max() > 0 and len(set(earlier.assigned)) == whole.assigned.max() + 1
