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

    A macrostate is a group of rows whose covariates give the outcome the same distribution.

    Parameters
    ----------
    formula : str
        As in R: "outcome ~ covariates".
    data : table or Match
        A pandas, polars or Arrow table, which is never changed, or the result of `match`. A Dask
        table or the path of a Parquet folder may be larger than memory.
    treatment : str, optional
        The column of arms. Leave it out of the formula.
    reference : object, optional
        The control arm, where its name or its code does not make that clear.
    propensity : str, default "estimate"
        "estimate" assumes only that the covariates hold all confounders. "design" says that
        assignment was random, with the arms' shares within `strata`. Or name a column that holds
        each row's known probability of the arm that is not the `reference`.
    strata : str or sequence of str, optional
        The column or columns within which treatment was assigned, pairs included.
    cluster : str, optional
        Rows that share this column are split, resampled and counted together. "a:b" crosses two
        columns.
    weights : str, optional
        A column of sampling weights.
    instrument : str, optional
        A two-valued column that shifts the treatment. Effects are then on compliers.
    absorb : str or sequence of str, optional
        Columns of fixed effects: the unit, then the time. "region:year" crosses two.
    k : int or "auto", optional
        The number of macrostates. By default 3 with a treatment, else chosen from the data. With a
        treatment it must be fixed beforehand: trying several and reporting the best is invalid.
    epsilon : float, optional
        In place of `k`: find the fewest macrostates whose members' probabilities of each outcome
        bin stray from their macrostate's by at most this.
    deviation : {"average", "worst"}, default "average"
        Which member's deviation `epsilon` bounds.
    target : {"outcome", "effect"}, default "outcome"
        Group by the outcome's distribution, or by the predicted effect.
    bins : int or sequence of float, optional
        The number of outcome bins, or their edges. By default chosen from the data.
    binning : {"frequency", "width", "entropy"}, default "frequency"
        Bins of equal frequency, of equal width, or chosen by entropy.
    learner : scikit-learn estimator or torch.nn.Module, optional
        A classifier (distributions), a regressor (means only), or a module that maps a batch of
        standardised covariates to features. By default an ensemble of small neural networks.
    partitioner : {"kmeans", "dbscan"} or scikit-learn clusterer, default "kmeans"
        What clusters the predictions.
    seed : int, default 0
        Fixes every result.
    n_jobs : int, default 1
        Processes for fitting a `learner`, and for `Fit.stability`. No result depends on it.
    device : {"cpu", "cuda", "auto"}, default "cpu"
        Where networks are trained. "auto" takes a GPU where there is one.
    progress : bool, optional
        Show a bar: always, never, or by default only on long fits.

    Returns
    -------
    Fit
        Print it for a summary. Its methods give the effects, tests and diagnostics.

    Notes
    -----
    The outcome is cut into bins, and the learner estimates P(bin | x), in each arm if there is a
    treatment. Rows are clustered by the Hellinger distance between those estimates, and the
    macrostates are numbered by rising mean outcome. With target="effect" they are clustered and
    numbered by their predicted effect instead.

    Effects come from cross-fitted doubly robust scores: `Fit.ate` and `Fit.effects` give the
    formulas. A fit has one estimand, which every table names. It is the ATE with a known
    propensity, the overlap-weighted effect with an estimated one, the fixed-effects coefficient
    with `absorb`, and the match's own after `match`. All assume that the covariates were fixed
    before treatment, and that rows or clusters are independent.

    References
    ----------
    Chalupka, K., Eberhardt, F. and Perona, P. (2017). Causal feature learning: an overview.
    *Behaviormetrika*, 44, 137-164.

    Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., Hansen, C., Newey, W. and Robins, J.
    (2018). Double/debiased machine learning for treatment and structural parameters. *The
    Econometrics Journal*, 21, C1-C68.

    Huang, J., Lu, J. and Tolbert, A. W. (2025). Causal feature learning in the social sciences.
    Preprint.

    Examples
    --------
    Job training was assigned at random. Does its effect on earnings differ between kinds of men?

    >>> import cflstat as cs
    >>> nsw = cs.datasets.load("nsw")
    >>> fit = cs.cfl("re78 ~ age + educ + re75", nsw, treatment="treat", propensity="design", k=2)
    >>> fit.effects().tidy()[["term", "contrast", "estimand"]]
               term contrast estimand
    0  macrostate 1    1 - 0      ATE
    1  macrostate 2    1 - 0      ATE
    >>> round(fit.ate().estimate, -3)
    2000.0

    Without a treatment, the macrostates only describe the outcome.

    >>> cs.cfl("re75 ~ re74 + age", nsw, k=2).profile().columns.to_list()
    ['n', 'share', 're75', 're74', 'age']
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
