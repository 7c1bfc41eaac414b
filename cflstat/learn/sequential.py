"""Labels that owe nothing to the labelled row's own outcome, nor to any later row's."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cflstat.learn.features import Features
from cflstat.learn.model import Grouping
from cflstat.learn.partition import align, cluster, group_means
from cflstat.learn.predictors import Predictor
from cflstat.learn.task import Options
from cflstat.splits import scatter

_CLUSTERED_ROWS = 1_500

# For each stage and order, the training rows so far -> for each stage, a predictor an order.
Grower = Callable[[Sequence[Sequence[np.ndarray]]], Iterable[Sequence[Predictor]]]


def label_sequentially(
    features: Features,
    weights: np.ndarray,
    blocks: np.ndarray,
    pool: np.ndarray,
    grow: Grower,
    centres: np.ndarray,
    options: Options,
    least_share: float,
    seed: int,
) -> np.ndarray:
    """Orders by rows: each block's labels from earlier blocks alone, and -1 in the first block.

    `grow` is given positions within `pool`, the rows that it can train on. Groups are numbered
    after the final macrostates' `centres`, which say nothing about any one row.
    """
    k = len(centres)
    later = range(1, blocks.max() + 1)
    stages = [[np.flatnonzero(order[pool] < block) for order in blocks] for block in later]
    labels = np.full(blocks.shape, -1, np.int8)
    for block, stage, predictors in zip(later, stages, grow(stages), strict=True):
        for order, (seen, predictor) in enumerate(zip(stage, predictors, strict=True)):
            rows = pool[seen[scatter(len(seen), _CLUSTERED_ROWS)]]
            points = predictor.embed(features.take(rows))
            partition = cluster(
                points,
                weights[rows],
                min(k, len(rows)),
                options.partitioner,
                seed=seed,
                least_share=least_share,
                restarts=0,
            )
            own = group_means(points, partition.label(points), partition.k, weights[rows])
            grouping = Grouping(predictor, align(partition, own, centres))
            arriving = np.flatnonzero(blocks[order] == block)
            labels[order, arriving] = grouping.label(features.take(arriving))
    return labels
