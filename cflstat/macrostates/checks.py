"""Whether the formula, the design and the options of `cfl` suit one another, and the sample."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cflstat._base.errors import CflstatError
from cflstat._base.spelling import arg
from cflstat.data.checks import check_arms, check_size
from cflstat.data.column import Column
from cflstat.data.formula.frame import refuse_id
from cflstat.data.formula.model import Formula
from cflstat.data.sample import Sample
from cflstat.data.study import Study
from cflstat.learn.bins import check_binned
from cflstat.learn.features import MOST_PRODUCTS, interactions
from cflstat.learn.partition import size_parameter
from cflstat.learn.task import Options

# The fewest groups that can show a trend in the effect, and so the most precise.
DEFAULT_K_WITH_TREATMENT = 3


def check_roles(formula: Formula, study: Study, target: str) -> None:
    if not formula.terms:
        raise CflstatError("The formula names no covariate. Add at least one after the ~.")
    if target == "effect" and study.treatment is None:
        raise CflstatError(
            f"{arg('target', 'effect')} needs a treatment. Name its column with {arg('treatment')}."
        )
    for role, name in (("treatment", study.treatment), ("instrument", study.instrument)):
        if name in formula.covariate_sources:
            raise CflstatError(
                f"The {role} {name!r} is also a covariate, so macrostates would reveal it and no"
                " effect could be compared within them. Remove it from the formula."
            )
        if name in formula.outcome_sources:
            raise CflstatError(f"The {role} {name!r} is also in the outcome. Choose another.")


def check_bins_are_used(options: Options, target: str) -> None:
    if target == "effect" and (options.bins is not None or options.binning != "frequency"):
        raise CflstatError(
            f"{arg('target', 'effect')} learns from scores, which have no bins. Leave out"
            f" {arg('bins')} and {arg('binning')}."
        )


def check_products(products: Sequence[tuple[int, ...]], sample: Sample, options: Options) -> None:
    """A network can find an interaction for itself. A linear learner cannot."""
    wanted = interactions(sample.covariates, sample.terms)
    if options.learner is not None and len(products) < len(wanted):
        raise CflstatError(
            f"The formula's interactions with factors are too many for {arg('learner')} (over"
            f" {MOST_PRODUCTS} columns, or a factor of over 32 levels). Name fewer, or leave"
            f" {arg('learner')} out."
        )


def with_settled_k(options: Options, study: Study, automatic: bool) -> Options:
    parameter = size_parameter(options.partitioner)
    if parameter is None and options.k is not None:
        raise CflstatError(
            f"This partitioner finds its own number of groups. Leave {arg('k')} out."
        )
    if study.treatment is not None and (automatic or parameter is None):
        raise CflstatError(
            "With a treatment the number of macrostates must be fixed beforehand: choosing it from"
            " the rows under test gives false discoveries. Give k (the default is 3) and a"
            " partitioner that takes it, such as 'kmeans'."
        )
    if options.k is None and parameter and not isinstance(options.partitioner, str):
        return replace(options, k=options.partitioner.get_params()[parameter])
    if options.k is None and study.treatment is not None:
        return replace(options, k=DEFAULT_K_WITH_TREATMENT)
    return options


def check_sample(sample: Sample, options: Options) -> None:
    check_size(sample, options.k or 1)
    check_binned(sample.outcomes, options.bins, options.binning)
    for covariate in sample.covariates:
        refuse_id(covariate)
    if not any(_varies(covariate) for covariate in sample.covariates):
        raise CflstatError(
            f"No covariate varies in the rows used ({sample.covariates[0].name!r} is constant or"
            " missing throughout). Add one that does."
        )
    if sample.treatment is not None:
        check_arms(sample)


def _varies(column: Column) -> bool:
    missing = column.missing
    return not missing.all() and bool(missing.any() or np.ptp(column.values))


def check_found(k: int, options: Options) -> None:
    if options.k is not None and k < options.k:
        raise CflstatError(
            f"{arg('k', options.k)} is too many: the covariates give only {k} distinct"
            f" predictions. Use {arg('k', k)}, or add covariates."
        )
