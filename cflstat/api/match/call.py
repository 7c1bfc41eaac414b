"""match(): from a formula for treatment to matched or weighted rows."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from cflstat._base.errors import CflstatError, CflstatWarning, one_of
from cflstat._base.runtime import one_thread
from cflstat._base.spelling import arg
from cflstat.api.match.result import Match
from cflstat.data.checks import one_arm_levels
from cflstat.data.formula.options import named_covariates
from cflstat.data.table import Table
from cflstat.matching.calipers import caliper_columns, read_calipers
from cflstat.matching.distance import BuiltIn, read_distance
from cflstat.matching.inputs import read_inputs
from cflstat.matching.matcher import Criteria, make_match
from cflstat.matching.plan import Options, check_plan, check_without_score
from cflstat.matching.record import MatchRecord


def match(
    formula: str,
    data: Any,
    *,
    method: str = "nearest",
    estimand: str | None = None,
    distance: Any = "logit",
    scale: str = "probability",
    ratio: int = 1,
    replace: bool = False,
    caliper: float | Mapping[str, float] | None = None,
    std_caliper: bool | Sequence[bool] | Mapping[str, bool] = True,
    exact: Any = None,
    mahvars: Any = None,
    discard: str = "none",
    subclass: int | None = None,
    reference: object = None,
    weights: str | None = None,
    cluster: str | None = None,
    ties: str = "shuffle",
    seed: int = 0,
    engine: Any = "cflstat",
    engine_options: Mapping[str, Any] | None = None,
) -> Match:
    """Make treated and control rows comparable, without looking at any outcome.

    Parameters
    ----------
    formula : str
        As in R: "treatment ~ covariates". The treatment must be binary.
    data : table
        A pandas, polars or Arrow table. It is never changed. Incomplete rows are left out.
    method : {"nearest", "optimal", "subclass", "ipw", "overlap"}, default "nearest"
        Greedy or optimal pairs, subclasses of the score, inverse-probability weights, or overlap
        weights.
    estimand : {"ATT", "ATC", "ATE"}, optional
        The effect on the treated (the default), on the controls, or on everyone. The rows that it
        averages over are the focal rows. Pairs give the ATE only with `replace`. Overlap weights
        have their own estimand.
    distance : str, classifier or array_like, default "logit"
        "logit"; "mahalanobis"; a scikit-learn classifier, which is cross-fitted if it overfits; or
        your own scores, as a column's name or one value for each row.
    scale : {"probability", "logit"}, default "probability"
        Match on the score as a probability, or on its log-odds.
    ratio : int, default 1
        The number of partners sought for each focal row.
    replace : bool, default False
        Whether a partner may serve several focal rows.
    caliper : float or dict, optional
        The widest gap in score within a pair, in SDs of the score. Or the widest gaps by column,
        with "" for the score, as in {"": 0.2, "age": 0.5}.
    std_caliper : bool, list or dict, default True
        Whether calipers are in SDs, or in their own units: for all, or for each.
    exact : str, list of str or Fit, optional
        Columns on which partners must agree, or a fit of `cfl` for its held-out macrostates.
    mahvars : str or list of str, optional
        Columns for Mahalanobis matching, within any caliper on the score.
    discard : {"none", "treated", "control", "both"}, default "none"
        The arms that lose their rows outside the other arm's range of scores.
    subclass : int, optional
        The number of subclasses, by default 6.
    reference : object, optional
        The control arm, where its name or its code does not make that clear.
    weights : str, optional
        A column of sampling weights.
    cluster : str, optional
        A column of clusters, which standard errors respect.
    ties : {"shuffle", "order"}, default "shuffle"
        Break ties at random, or by row order as MatchIt does. Row order biases the effect if the
        table is sorted by something related to the outcome.
    seed : int, default 0
        Fixes the shuffle, a classifier and the bootstrap.
    engine : {"cflstat", "MatchIt"}, default "cflstat"
        "MatchIt" has that R package do the matching, through rpy2. `method` may then be one of its
        own, such as "full", "cem" or "genetic".
    engine_options : dict, optional
        Further arguments for `matchit`: numbers, logicals, text or lists of them.

    Returns
    -------
    Match
        Check it with `Match.balance`, and then ask for `Match.effect`, or pass it to `cfl`.

    Warns
    -----
    CflstatWarning
        If overlap is poor, or if focal rows go without partners although no option drops them.

    Notes
    -----
    The propensity score e is an unpenalised logistic regression by default. In nearest-neighbour
    matching the treated choose from the highest score down, and controls from the lowest up. A
    focal row has the weight 1, and a partner the sum of 1 / k over the rows it serves, where k
    counts such a row's partners. The other methods give the weights ::

        h(e) / e  if treated,    h(e) / (1 - e)  if not,

    where h(e) is e for the ATT, 1 - e for the ATC, 1 for the ATE and e (1 - e) for overlap weights.
    With subclasses, e is the treated share of the row's subclass. Weights are then scaled to have
    mean 1 among the matched rows of each arm. An option that MatchIt also has gives the same answer
    as there, ties aside.

    References
    ----------
    Rosenbaum, P. R. and Rubin, D. B. (1983). The central role of the propensity score in
    observational studies for causal effects. Biometrika 70, 41-55.

    Rosenbaum, P. R. (1989). Optimal matching for observational studies. Journal of the American
    Statistical Association 84, 1024-1032.

    Ho, D. E., Imai, K., King, G. and Stuart, E. A. (2011). MatchIt: nonparametric preprocessing for
    parametric causal inference. Journal of Statistical Software 42(8).

    Li, F., Morgan, K. L. and Zaslavsky, A. M. (2018). Balancing covariates via propensity score
    weighting. Journal of the American Statistical Association 113, 390-400.

    Examples
    --------
    Trainees of the NSW programme, matched with controls from a population survey:

    >>> import cflstat as cs
    >>> import pandas as pd
    >>> study = pd.concat([cs.datasets.load("nsw").query("treat == 1"), cs.datasets.load("cps")])
    >>> formula = "treat ~ age + I(age^2) + educ + black + hisp + marr + nodegree + re74 + re75"
    >>> matched = cs.match(formula, study, ties="order")
    >>> len(matched.pairs)
    185
    >>> round(matched.effect("re78").estimate)
    1662
    """
    table = Table(data)
    by_matchit = callable(engine) or one_of("engine", engine, ("cflstat", "MatchIt")) == "MatchIt"
    if engine_options and not by_matchit:
        raise CflstatError(
            f"{arg('engine_options')} is for {arg('engine', 'MatchIt')}. Leave it out."
        )
    options = Options(
        method=method,
        estimand=estimand,
        scale=scale,
        ratio=ratio,
        replace=replace,
        calipers=read_calipers(caliper, std_caliper),
        discard=discard,
        subclass=subclass,
        ties=ties,
        seed=seed,
    )
    distance = read_distance(distance, table)
    has_no_score = distance is BuiltIn.MAHALANOBIS
    if not by_matchit:  # before the rows are read, which can take a while
        mahalanobis = has_no_score or mahvars is not None
        plan = check_plan(options, mahalanobis=mahalanobis, exact=exact is not None)
    if has_no_score:
        check_without_score(options, mahvars=mahvars is not None)

    criteria = Criteria(
        distance=distance,
        mahvars=[] if mahvars is None else named_covariates(mahvars, table, "mahvars"),
        caliper_columns=caliper_columns(options.calipers, table),
    )
    inputs = read_inputs(
        formula,
        table,
        design={"reference": reference, "weights": weights, "cluster": cluster},
        exact=exact,
        other_covariates=[*criteria.mahvars, *criteria.caliper_columns],
        scores=criteria.given_scores,
    )
    criteria = criteria.take(inputs.sample.rows)

    if by_matchit:
        from cflstat.matching.matchit import run_matchit

        design, source = run_matchit(engine, inputs, criteria, options, engine_options or {})
    else:
        with one_thread():
            design, source = make_match(inputs, criteria, plan)

    inputs = dataclasses.replace(inputs, source=source)
    result = Match(MatchRecord(inputs, design, tuple(one_arm_levels(inputs.sample))))
    for caution in result.cautions:
        warnings.warn(caution, CflstatWarning, stacklevel=2)
    return result
