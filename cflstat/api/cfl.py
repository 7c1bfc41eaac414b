"""cfl(): from a formula and a table to a fit."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cflstat._base.errors import CflstatError, CflstatWarning, listing, one_of, whole_number
from cflstat._base.limits import MAX_SEED
from cflstat._base.runtime import one_thread, progress_bar
from cflstat._base.spelling import arg
from cflstat._base.version import VERSION
from cflstat.api.fit import Fit
from cflstat.data import provenance, repeats
from cflstat.data.checks import check_arms, check_propensity, check_size, one_arm_levels
from cflstat.data.column import Column
from cflstat.data.disclosure import pooled_outcome
from cflstat.data.formula.frame import refuse_id
from cflstat.data.formula.model import Formula, parse_formula
from cflstat.data.formula.privacy import with_memory
from cflstat.data.matched import matched_sample_of
from cflstat.data.partitioned import collected_if_small
from cflstat.data.sample import Sample, build_sample, checked_outcome
from cflstat.data.study import Study, describe_study
from cflstat.data.table import Table
from cflstat.infer.effects import Groups, Trial
from cflstat.infer.panel import panel_cautions
from cflstat.learn.bins import Bins, check_binned
from cflstat.learn.features import MOST_PRODUCTS, interactions
from cflstat.learn.partition import size_parameter
from cflstat.learn.task import Options, check_options
from cflstat.macrostates.describe import describe
from cflstat.macrostates.findings import attrition, gather
from cflstat.macrostates.records import Contents, Model, Rows, Settings

DEFAULT_K_WITH_TREATMENT = 3


def cfl(
    formula: str,
    data: Any,
    *,
    treatment: str | None = None,
    reference: object = None,
    propensity: str = "estimate",
    strata: str | Sequence[str] | None = None,
    cluster: str | None = None,
    weights: str | None = None,
    instrument: str | None = None,
    absorb: str | Sequence[str] | None = None,
    k: int | str | None = None,
    epsilon: float | None = None,
    deviation: str = "average",
    target: str = "outcome",
    bins: Bins = None,
    binning: str = "frequency",
    learner: Any = None,
    partitioner: Any = "kmeans",
    seed: int = 0,
    n_jobs: int = 1,
    device: str = "cpu",
    progress: bool | None = None,
) -> Fit:
    """Learn macrostates and, given a treatment, estimate and test its effect in each.

    Args:
        formula: As in R: "outcome ~ covariates".
        data: A pandas, polars or Arrow table, which is never changed, or the result of `match`.
            A Dask table or the path of a Parquet folder may be larger than memory.
        treatment: The column of arms. Leave it out of the formula.
        reference: The control arm, where its name or its code does not make that clear.
        propensity: "estimate" assumes only that the covariates hold all confounders. "design"
            says that assignment was random, with the arms' shares within `strata`. Or name a
            column that holds each row's known chance of the arm that is not the `reference`.
        strata: The column or columns within which treatment was assigned, pairs included.
        cluster: Rows that share this column are split, resampled and counted together.
            "a:b" crosses two columns.
        weights: A column of sampling weights.
        instrument: A two-valued column that shifts the treatment. Effects are on compliers.
        absorb: Columns of fixed effects: the unit, then the time. "region:year" crosses two.
        k: The number of macrostates. By default 3 with a treatment, else chosen from the data.
        epsilon: In place of k: find the fewest macrostates whose members' chances of each outcome
            bin stray from their macrostate's by at most this.
        deviation: Whether `epsilon` bounds the "average" member or the "worst".
        target: Group by the distribution of the "outcome", or by the predicted "effect".
        bins: The number of outcome bins, or their edges.
        binning: Equal "frequency", equal "width", or by "entropy".
        learner: A scikit-learn classifier (distributions) or regressor (means only), or a
            torch module that maps a batch of standardised covariates to features.
        partitioner: "kmeans", "dbscan" or any scikit-learn clusterer.
        seed: Fixes every result.
        n_jobs: Processes for fitting a `learner`, and for `Fit.stability`.
        device: "cpu", "cuda", or "auto" for a GPU where there is one.
        progress: Show a bar: always, never, or by default only on long fits.
    """
    design = {
        "treatment": treatment,
        "reference": reference,
        "propensity": propensity,
        "strata": strata,
        "cluster": cluster,
        "weights": weights,
        "instrument": instrument,
        "absorb": absorb,
    }
    matched = matched_sample_of(data)
    data, partitioned = collected_if_small(data)
    table = Table(data) if matched is None else matched.table
    study = describe_study(table, **design) if matched is None else matched.agreed_study(design)
    options = check_options(
        k, bins, binning, learner, partitioner, device, n_jobs, epsilon, deviation
    )
    parsed = parse_formula(formula, table, [*study.columns, *(matched.reserved if matched else ())])
    _check_roles(parsed, study, one_of("target", target, ("outcome", "effect")))
    _check_use(options, target)
    custom = {
        "learner": learner is not None,
        "partitioner": not isinstance(options.partitioner, str),
    }
    settings = Settings(
        parsed,
        study,
        _settle_k(options, study, automatic=isinstance(k, str) or epsilon is not None),
        target,
        whole_number("seed", seed, 0, MAX_SEED),
        tuple(name for name, given in custom.items() if given),
    )

    steps = (2 if study.treatment is None else 4) + 2 * (partitioned is not None)
    with progress_bar(steps, progress) as begin:
        drawn = None
        if partitioned is not None:
            from cflstat.macrostates.streaming.draw import draw_learning_rows

            begin("drawing rows to learn from")
            drawn = draw_learning_rows(partitioned, settings)
            table = drawn.table
        parsed = with_memory(parsed, table)
        outcomes, frame = parsed.outcome_columns(table), parsed.frame(table)
        covariates = frame.covariates()
        settings = replace(settings, formula=replace(parsed, fitted=True))
        sample, account = build_sample(
            table, study, outcomes, covariates, excluded=matched.excluded if matched else None
        )
        sample = replace(sample, terms=frame.positions)
        cautions = _check_sample(sample, settings.options)
        check_propensity(table, study, sample)
        notes = (*cautions, *(matched.notes if matched else ()))
        if drawn is None:
            outcomes_used = (checked_outcome(pooled_outcome(one)) for one in sample.outcomes)
            sample = replace(sample, outcomes=tuple(outcomes_used))
        else:
            sample = drawn.with_all_levels(sample)
        sample = sample.with_rare_levels()
        notes += tuple(_formula_notes(parsed, sample))
        from cflstat.macrostates.stages import (
            Stages,  # loads torch, so bad input is refused before it
        )

        with one_thread():
            stages, findings, scores = Stages(sample, settings), None, None
            _check_inputs(stages.encoder.products, sample, options)
            if study.treatment is not None:
                begin("scoring rows")
                scores = stages.scores
            begin("learning macrostates")
            learned = stages.macrostates()
            _check_found(learned.grouping.k, options)
            model, k = Model(stages.encoder, learned.grouping), learned.grouping.k
            labels = learned.grouping.label(stages.features).astype(np.int8)
            out_of_fold = stages.out_of_fold(learned, labels)
            if scores is not None:
                begin("estimating and testing")
                groups = Groups(labels, k, out_of_fold, from_effects=target == "effect")
                trial = Trial(sample, scores, groups, study.default_estimand)
                lost = attrition(table, study, outcomes, covariates, sample, model, labels)
                findings = gather(trial, stages.features, stages.basis, lost, settings.seed)
            begin("describing")
            description = replace(
                describe(sample, labels.astype(np.intp), account, learned.information, notes),
                outcome_digests=provenance.digests(table, parsed.own_outcome_sources),
                **_tallies(model, table, study, sample),
            )
            rows = Rows(table.index, sample, labels, out_of_fold, None, scores)
            contents = Contents(VERSION, settings, description, model, findings, rows)
            if drawn is not None:
                from cflstat.macrostates.streaming.totals import with_other_rows

                begin("scoring the other rows")
                contents = with_other_rows(contents, stages, drawn)

    for caution in cautions:
        warnings.warn(caution, CflstatWarning, stacklevel=2)
    return Fit(contents, table if drawn is None else None)


def _tallies(model: Model, table: Table, study: Study, sample: Sample) -> dict[str, Any]:
    """What `Fit.validate` knows these rows by."""
    if study.treatment is None:
        return {}
    hashes = {"tally": model.row_hashes(sample)}
    if study.cluster is not None:
        hashes["cluster_tally"] = model.member_hashes(sample, study.factor(study.cluster, table))
    return {name: repeats.tally(own) for name, own in hashes.items()}


def _check_roles(formula: Formula, study: Study, target: str) -> None:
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
    if study.absorb and (study.propensity != "estimate" or study.strata):
        raise CflstatError(
            f"{arg('absorb')} compares rows within fixed effects and uses no propensity. Leave out"
            f" {arg('propensity')}, and list any strata in {arg('absorb')}."
        )


def _check_use(options: Options, target: str) -> None:
    if target == "effect" and (options.bins is not None or options.binning != "frequency"):
        raise CflstatError(
            f"{arg('target', 'effect')} learns from scores, which have no bins. Leave out"
            f" {arg('bins')} and {arg('binning')}."
        )


def _formula_notes(formula: Formula, sample: Sample) -> Iterator[str]:
    if not formula.intercept:
        yield "The models always have a constant, so the formula's - 1 or + 0 changes nothing."
    if rare := [column.name for column in sample.covariates if column.rare]:
        yield (
            f"Levels of {listing(rare)} that under five people hold are named in no table, and"
            " count as missing where macrostates are learned."
        )


def _check_inputs(products: Sequence[tuple[int, ...]], sample: Sample, options: Options) -> None:
    """A network can find an interaction for itself. A linear learner cannot."""
    wanted = interactions(sample.covariates, sample.terms)
    if options.learner is not None and len(products) < len(wanted):
        raise CflstatError(
            f"The formula's interactions with factors are too many for {arg('learner')} (over"
            f" {MOST_PRODUCTS} columns, or a factor of over 32 levels). Name fewer, or leave"
            f" {arg('learner')} out."
        )


def _settle_k(options: Options, study: Study, automatic: bool) -> Options:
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


def _check_sample(sample: Sample, options: Options) -> tuple[str, ...]:
    """Refuse a sample that cannot work; return cautions about one that can."""
    check_size(sample, options.k or 1)
    check_binned(sample.outcomes, options.bins, options.binning)
    for covariate in sample.covariates:
        refuse_id(covariate)
    if not any(_varies(covariate) for covariate in sample.covariates):
        raise CflstatError(
            f"No covariate varies in the rows used ({sample.covariates[0].name!r} is constant or"
            " missing throughout). Add one that does."
        )
    if sample.treatment is None:
        return ()
    check_arms(sample)
    return (*one_arm_levels(sample), *panel_cautions(sample))


def _varies(column: Column) -> bool:
    missing = column.missing
    return not missing.all() and bool(missing.any() or np.ptp(column.values))


def _check_found(found: int, options: Options) -> None:
    if options.k is not None and found < options.k:
        raise CflstatError(
            f"{arg('k', options.k)} is too many: the covariates give only {found} distinct"
            f" predictions. Use {arg('k', found)}, or add covariates."
        )
