"""What a regression holds constant, and which kind of covariance it gets."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from cflstat._base.errors import CflstatError, one_of
from cflstat._base.limits import MAX_CONTROLS, MAX_DUMMY_CELLS
from cflstat._base.spelling import arg
from cflstat.data.formula import design
from cflstat.data.formula.design import Block
from cflstat.data.sample import Sample

INTERCEPT = "(Intercept)"
ROW_KINDS = ("classical", "HC1", "HC3")
CLUSTER_KINDS = ("CR1", "CR2", "jackknife")
_KINDS_WITH_LEVERAGE = ("HC3", "CR2", "jackknife")

# Past either size, dummies are not written out unless the user's `vcov` needs them. Time grows
# with the square of their number, and memory with their cells.
_MOST_DUMMIES = 300
_MOST_CELLS = 10_000_000
# Past this many they are refused even then.
_MOST_DUMMIES_ON_REQUEST = 3_000
# With fewer clusters CR1 rejects too often, so CR2 is worth more memory.
_MANY_CLUSTERS = 50


@dataclass(frozen=True, eq=False)
class Controls:
    """`matrix` is rows by columns, with any constant first. `absorbed` terms get no coefficient."""

    matrix: np.ndarray
    names: tuple[str, ...] = ()
    absorbed: tuple[Block, ...] = ()

    @classmethod
    def of(cls, blocks: Sequence[Block], rows: int) -> Controls:
        """A constant and these terms. Wide terms are absorbed if their dummies are too many."""
        wide = [block for block in blocks if block.is_wide]
        width = design.wide_dummies(wide)
        absorbed = tuple(wide) if width > _MOST_DUMMIES or rows * width > _MOST_CELLS else ()
        written = [block for block in blocks if block not in absorbed]
        names = (INTERCEPT, *(name for block in written for name in block.names))
        if len(names) > MAX_CONTROLS:
            raise CflstatError(
                f"A regression takes {MAX_CONTROLS:,} controls, besides large factors, and these"
                f" are {len(names):,}. Name fewer covariates or interactions."
            )
        return cls(design.dense(written, rows).T, names, absorbed)

    @classmethod
    def of_covariates(cls, sample: Sample) -> Controls:
        """The formula's terms, for a regression that reports none of their coefficients."""
        columns = design.centred(sample.covariates, sample.terms)
        return cls.of(design.blocks_of(columns, sample.terms), len(sample))

    def beside(self, columns: np.ndarray) -> Controls:
        """These controls and then the columns, without names."""
        return Controls(np.hstack([self.matrix, columns]), (), self.absorbed)


def fixed_effects(sample: Sample, controls: Controls | None = None) -> list[Block]:
    """The study's absorbed factors, and then any absorbed controls."""
    effects = [Block.of([factor]) for factor in sample.absorb]
    if controls is not None:
        effects += controls.absorbed
    return effects


def choose_vcov(vcov: str | None, sample: Sample, controls: Controls | None = None) -> str:
    """The user's kind of covariance, checked against the clusters, or else the default."""
    if vcov is None:
        return _default_vcov(sample, controls)
    one_of("vcov", vcov, (*ROW_KINDS, *CLUSTER_KINDS))
    clustered = sample.clusters is not None
    if vcov in ROW_KINDS and clustered:
        raise CflstatError(
            f"{arg('vcov', vcov)} ignores the clusters. Use 'CR2', 'CR1' or 'jackknife' with"
            f" {arg('cluster')}."
        )
    if vcov in ("CR1", "CR2") and not clustered:
        raise CflstatError(
            f"{arg('vcov', vcov)} needs clusters. Name them with {arg('cluster')}, or use 'HC3'."
        )
    return vcov


def _default_vcov(sample: Sample, controls: Controls | None) -> str:
    """HC3 or CR2, unless their leverages would need too many dummies. Then HC1 or CR1."""
    clustered = sample.clusters is not None
    levels = sum(effect.width for effect in _not_nested(fixed_effects(sample, controls), sample))
    few_clusters = clustered and sample.units.max() + 1 <= _MANY_CLUSTERS
    most_cells = MAX_DUMMY_CELLS if few_clusters else _MOST_CELLS
    too_large = levels > design.MOST_NARROW_COLUMNS and levels * len(sample) > most_cells
    if levels > _MOST_DUMMIES or too_large:
        return "CR1" if clustered else "HC1"
    return "CR2" if clustered else "HC3"


def effects_as_dummies(effects: Sequence[Block], sample: Sample, vcov: str) -> list[Block]:
    """The effects that must be written out, because the leverages that `vcov` uses count them.

    Effects nested within clusters may be absorbed even so (Pustejovsky and Tipton 2018).
    """
    if vcov not in _KINDS_WITH_LEVERAGE:
        return []
    written = _not_nested(effects, sample)
    levels = sum(effect.width for effect in written)
    cells = design.wide_dummies(written) * len(sample)
    if levels > _MOST_DUMMIES_ON_REQUEST or cells > MAX_DUMMY_CELLS:
        raise CflstatError(
            f"{arg('vcov', vcov)} handles at most {_MOST_DUMMIES_ON_REQUEST:,} absorbed levels that"
            f" span clusters, and {MAX_DUMMY_CELLS:,} rows times levels. Use 'CR1' or 'HC1',"
            " or cluster by the absorbed column."
        )
    return written


def absorbed_df(effects: Sequence[Block], sample: Sample) -> int:
    """The degrees of freedom that absorbed effects cost in a small-sample correction.

    With clusters they are counted as fixest counts them: effects nested within clusters cost
    nothing beyond the constant. Without, they cost their `absorbed_rank`, as in lm.
    """
    if sample.clusters is None:
        return absorbed_rank(effects, len(sample))
    count = sum(_free_levels(effect, len(sample)) for effect in _not_nested(effects, sample))
    if any(_spans_constant(effect, len(sample)) for effect in effects):
        count += 1
    return count


def absorbed_rank(effects: Sequence[Block], rows: int) -> int:
    """The number of independent dummies: exact for two factors, and an upper bound for more.

    Two factors have one redundant level in each connected component of their levels (Abowd,
    Creecy and Kramarz 2002).
    """
    factors = [effect for effect in effects if _spans_constant(effect, rows)]
    rank = sum(effect.width for effect in effects)
    for at, later in enumerate(factors[1:], start=1):
        rank -= max(_components(earlier, later) for earlier in factors[:at])
    return rank


def _spans_constant(effect: Block, rows: int) -> bool:
    return effect.values is None and len(effect.entries()[0]) == rows


def _free_levels(effect: Block, rows: int) -> int:
    """Its coefficients, given a constant."""
    return effect.width - 1 if _spans_constant(effect, rows) else effect.width


def _components(first: Block, second: Block) -> int:
    """The number of connected components of the graph in which rows link two factors' levels."""
    first_nodes = first.entries()[1]
    second_nodes = first.width + second.entries()[1]
    size = first.width + second.width
    links = np.ones(len(first_nodes), bool)
    graph = sparse.coo_matrix((links, (first_nodes, second_nodes)), (size, size))
    return connected_components(graph, directed=False)[0]


def _not_nested(effects: Sequence[Block], sample: Sample) -> list[Block]:
    """The effects that have a level in several clusters. Without clusters, all of them."""
    if sample.clusters is None:
        return list(effects)

    def is_nested(effect: Block) -> bool:
        rows, levels, _ = effect.entries()
        cluster_of_level = np.zeros(effect.width, np.intp)
        cluster_of_level[levels] = sample.units[rows]
        return bool((cluster_of_level[levels] == sample.units[rows]).all())

    return [effect for effect in effects if not is_nested(effect)]
