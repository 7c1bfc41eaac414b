"""cfl(): from a formula and a table to a fit."""

import warnings
from collections.abc import Sequence
from typing import Any

from cflstat._base.errors import CflstatWarning, one_of, whole_number
from cflstat._base.limits import MAX_SEED
from cflstat.api.fit.fit import Fit
from cflstat.data.formula.model import parse_formula
from cflstat.data.matched import matched_sample_of
from cflstat.data.partitioned import collected_if_small
from cflstat.data.study import describe_study
from cflstat.data.table import Table
from cflstat.designs.choice import design_of
from cflstat.learn.bins import Bins
from cflstat.learn.task import check_options
from cflstat.macrostates.checks import check_bins_are_used, check_found, check_roles, with_settled_k
from cflstat.macrostates.fitting import fit_partitions, fit_table
from cflstat.macrostates.records import Settings
from cflstat.report.notes import note_text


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
    reserved: Sequence[str] = ()
    if matched is None:
        table = Table(data)
        study = describe_study(table, **design)
    else:
        table = matched.table
        study = matched.agreed_study(design)
        reserved = matched.reserved
    options = check_options(
        k, bins, binning, learner, partitioner, device, n_jobs, epsilon, deviation
    )
    parsed = parse_formula(formula, table, [*study.columns, *reserved])
    check_roles(parsed, study, one_of("target", target, ("outcome", "effect")))
    design_of(study)  # refuses options that make no design
    check_bins_are_used(options, target)
    custom = []
    if learner is not None:
        custom.append("learner")
    if not isinstance(options.partitioner, str):
        custom.append("partitioner")
    settings = Settings(
        formula=parsed,
        study=study,
        options=with_settled_k(options, study, automatic=isinstance(k, str) or epsilon is not None),
        target=target,
        seed=whole_number("seed", seed, 0, MAX_SEED),
        custom=tuple(custom),
    )

    if partitioned is None:
        record, cautions = fit_table(table, settings, matched, progress)
    else:
        record, cautions = fit_partitions(partitioned, settings, progress)
    check_found(record.description.k, options)  # a default k gives way to fewer
    for caution in cautions:
        warnings.warn(note_text(caution), CflstatWarning, stacklevel=2)
    return Fit(record, table if partitioned is None else None)
