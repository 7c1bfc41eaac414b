#' Match or weight on the propensity score
#'
#' Where an option shares its name with one of MatchIt's, it gives the same answer, except that ties
#' are broken at random. No outcome is seen. `as_cfl_match()` takes over a match that MatchIt made.
#'
#' @details
#' The propensity score is the probability of treatment given the covariates,
#' \eqn{e(x) = P(D = 1 \mid X = x)}{e(x) = P(D = 1 | X = x)} (Rosenbaum and Rubin 1983). By default
#' it is from a logistic regression. The *focal* rows are those that the estimand describes: the
#' treated for the ATT, and the controls for the ATC.
#'
#' * `"nearest"` gives each focal row in turn its closest available partner (Rosenbaum and
#'   Rubin 1985).
#' * `"optimal"` minimises the sum of distances within pairs (Rosenbaum 1989).
#' * `"subclass"` compares rows within ranges of the score (Rosenbaum and Rubin 1984).
#' * `"ipw"` weights treated rows by \eqn{h / e} and controls by \eqn{h / (1 - e)}, where \eqn{h} is
#'   1 for the ATE, \eqn{e} for the ATT and \eqn{1 - e} for the ATC.
#' * `"overlap"` does so with \eqn{h = e (1 - e)} (Li, Morgan and Zaslavsky 2018).
#'
#' The options follow MatchIt's (Ho et al. 2011). Ties are broken at random because row order would
#' bias a file that is sorted by outcome.
#'
#' @inheritParams cfl
#' @param formula `treatment ~ covariates`.
#' @param data A data frame. It may come first, as in a pipe. For `as_cfl_match()`, the data that
#'   was matched, if MatchIt cannot find it.
#' @param method `"nearest"`, `"optimal"`, `"subclass"`, `"ipw"` or `"overlap"`.
#' @param estimand `"ATT"` (the default), `"ATC"`, or `"ATE"` where the method identifies it.
#' @param distance `"logit"`, `"mahalanobis"`, a column of your own propensity scores, or a
#'   scikit-learn classifier.
#' @param scale Match on the score as a `"probability"` or as its `"logit"`.
#' @param ratio The number of partners sought for each focal row.
#' @param replace Whether a partner may serve several focal rows.
#' @param caliper The widest gap in score within a pair, in SDs of the score. Named elements are
#'   calipers on those columns, as in `c(0.2, age = 0.5)`.
#' @param std_caliper Whether calipers are in SDs, or in their own units: for all, or for each.
#' @param exact Columns on which partners must agree, or a fit for its held-out macrostates.
#' @param mahvars Columns for Mahalanobis matching, within the caliper on the score.
#' @param discard Drop `"treated"`, `"control"` or `"both"` rows outside the other arm's scores.
#' @param subclass The number of subclasses, by default 6.
#' @param cluster A column of clusters, which standard errors respect.
#' @param ties `"shuffle"`, or `"order"` to break ties by row order as MatchIt does.
#' @param engine `"MatchIt"` has that package match, by any of its methods.
#' @param engine_options A list of further arguments for `MatchIt::matchit()`.
#' @param x A `matchit` object.
#' @return A `cfl_match`, which is a list that holds:
#' * `pairs`: for methods that pair, the row numbers of each focal row and its partner.
#' * `weights`: each row's matching weight, which is 0 if it is unmatched.
#' * `scores`: each row's propensity score, if one was used.
#' * `estimand`, and the `account` of rows, as from [cfl_account()].
#' @references
#' Ho, D. E., Imai, K., King, G. and Stuart, E. A. (2011). MatchIt: nonparametric preprocessing for
#' parametric causal inference. *Journal of Statistical Software* 42(8).
#'
#' Li, F., Morgan, K. L. and Zaslavsky, A. M. (2018). Balancing covariates via propensity score
#' weighting. *Journal of the American Statistical Association* 113, 390-400.
#'
#' Rosenbaum, P. R. (1989). Optimal matching for observational studies. *Journal of the American
#' Statistical Association* 84, 1024-1032.
#'
#' Rosenbaum, P. R. and Rubin, D. B. (1983). The central role of the propensity score in
#' observational studies for causal effects. *Biometrika* 70, 41-55.
#'
#' Rosenbaum, P. R. and Rubin, D. B. (1984). Reducing bias in observational studies using
#' subclassification on the propensity score. *Journal of the American Statistical Association* 79,
#' 516-524.
#'
#' Rosenbaum, P. R. and Rubin, D. B. (1985). Constructing a control group using multivariate matched
#' sampling methods that incorporate the propensity score. *The American Statistician* 39, 33-38.
#' @seealso [cfl_balance()] to check the match, [cfl_effect()] for the effect, [cfl_rosenbaum()] for
#'   hidden bias, and [cfl()] to learn macrostates in the matched sample.
#' @examplesIf cfl_ready()
#' study <- rbind(subset(cfl_dataset("nsw"), treat == 1), cfl_dataset("cps"))
#' cfl_match(treat ~ poly(age, 2) + educ + black + re74 + re75, study, caliper = 0.2)
#' if (requireNamespace("MatchIt", quietly = TRUE)) {
#'   as_cfl_match(MatchIt::matchit(treat ~ age + educ + re74, MatchIt::lalonde), MatchIt::lalonde)
#' }
#' @export
cfl_match <- function(formula, data, method = "nearest", estimand = NULL, distance = "logit",
                      scale = "probability", ratio = 1, replace = FALSE, caliper = NULL,
                      exact = NULL, mahvars = NULL, discard = "none", subclass = NULL,
                      reference = NULL, weights = NULL, cluster = NULL, ties = "shuffle", seed = 0,
                      engine = "cflstat", engine_options = NULL, std_caliper = TRUE) {
  given <- if (is_piped(formula)) list(data, formula) else list(formula, data)
  table <- plain_table(given[[2]])
  roles <- as_written("distance", "exact", "mahvars", "weights", "cluster")
  design <- column_arguments(roles, table, c("logit", "glm", "mahalanobis"))
  named <- unlist(Filter(is.character, design$options[c("distance", "weights", "cluster")]))
  model <- model_columns(given[[1]], table, named, parent.frame(), evaluated_here = TRUE)
  bounded <- named_columns(setdiff(names(caliper), "") %or% character(), table, "`caliper`")
  if (length(caliper) > 1 || !is.null(names(caliper))) {
    names(caliper) <- names(caliper) %or% character(length(caliper))
    if (anyDuplicated(names(caliper))) abort("`caliper` gives one variable two widths.")
    caliper <- as.list(caliper)
  }
  if (length(std_caliper) > 1 || !is.null(names(std_caliper))) std_caliper <- as.list(std_caliper)
  options <- mget(c(
    "method", "estimand", "scale", "ratio", "replace", "caliper", "discard", "subclass",
    "reference", "ties", "seed", "engine", "engine_options", "std_caliper"
  ))
  if (identical(engine, "MatchIt")) options$engine <- call_matchit
  options <- c(formula = model$text, design$options, options)
  columns <- c(model$columns, design$columns, bounded)
  made <- call_python("match", options, NULL, columns, model$about)
  made$data <- kept_table(given[[2]])
  made
}

#' @rdname cfl_match
#' @export
as_cfl_match <- function(x, data = NULL) {
  if (!inherits(x, "matchit")) abort("`x` must be the result of MatchIt::matchit().")
  added <- c(distance = ".cfl_distance", weights = ".cfl_weights", subclass = ".cfl_subclass")
  data <- tryCatch(
    do.call(MatchIt::match.data, c(list(x, data = data, drop.unmatched = FALSE), added)),
    error = function(error) {
      abort("The data behind this match cannot be found. Use as_cfl_match(x, data).")
    }
  )
  data <- data[setdiff(names(data), added)]
  model <- model_columns(x$formula, plain_table(data), character(), environment(x$formula), TRUE)
  refuse_reordered(x, model$columns[[1]], plain_table(data))
  # MatchIt's own coding says which arm it took as the control.
  arms <- model$columns[[1]]
  control <- as.vector(if (is.factor(arms)) arms else unclass(arms))[match(0, x$treat)]
  columns <- c(model$columns, if (!is.null(x$s.weights)) list(s.weights = unname(x$s.weights)))
  options <- list(
    formula = model$text, parts = matchit_parts(x), reference = control,
    weights = if (!is.null(x$s.weights)) "s.weights"
  )
  made <- call_python("adopt", options, NULL, columns, model$about)
  made$data <- kept_table(data)
  made
}

# MatchIt finds its data by name, so the table may have been sorted or changed since.
refuse_reordered <- function(made, arms, data) {
  stored <- Filter(function(name) {
    all(all.vars(tryCatch(str2lang(name), error = function(error) as.name(name))) %in% names(data))
  }, names(made$X))
  differs <- function(name) {
    code <- if (name %in% names(data)) as.name(name) else str2lang(name)
    now <- eval(code, data, environment(made$formula))
    !isTRUE(all.equal(plain_values(now), plain_values(made$X[[name]])))
  }
  same_arms <- nrow(unique(data.frame(plain_values(arms), made$treat))) == 2
  if (!same_arms || any(vapply(stored, differs, TRUE))) {
    abort(
      "The data is not as matchit() saw it: its rows have been sorted or changed since. ",
      "Restore it, or pass the original with as_cfl_match(x, data)."
    )
  }
}

#' The treatment effect after matching or weighting
#'
#' Estimates the match's estimand, with standard errors that suit its method.
#'
#' @details
#' With outcome \eqn{Y_i}, treatment \eqn{D_i} and the match's weights \eqn{w_i}, the estimate is
#' \deqn{\frac{\sum w_i D_i Y_i}{\sum w_i D_i}
#'   - \frac{\sum w_i (1 - D_i) Y_i}{\sum w_i (1 - D_i)}.}{
#'   sum w_i D_i Y_i / sum w_i D_i - sum w_i (1 - D_i) Y_i / sum w_i (1 - D_i).}
#' With `adjust`, a weighted linear regression is fitted in each arm, and the difference between
#' their predictions is averaged over the estimand's population.
#'
#' The variance and the bootstrap both use each row's linear term in the estimate's error (compare
#' Otsu and Rai 2017); rows are not matched again. Errors are clustered by matched set, or allow for
#' the reuse of partners. For weights from a logit they count the logit's own error. Subclasses, and
#' Mahalanobis pairs without a caliper, are biased by construction, so their variance includes that
#' bias, as a regression on the covariates and their squares estimates it.
#'
#' @param x A result of [cfl_match()].
#' @param outcome One or more outcomes.
#' @param adjust Add a regression in each arm: `TRUE` for the formula's covariates, or name others.
#' @param by Groups: columns, or a fit for its held-out macrostates. No pair may cross them.
#' @param draws A number of draws, for bootstrap intervals in place of analytic ones.
#' @param level The intervals' confidence level.
#' @return A `cfl_estimates`, as in [cfl_effects()], with a row for each outcome and group.
#' @references
#' Otsu, T. and Rai, Y. (2017). Bootstrap inference of matching estimators for average treatment
#' effects. *Journal of the American Statistical Association* 112, 1720-1732.
#' @seealso [cfl_balance()] to check the match first; [cfl_rosenbaum()] for hidden bias;
#'   [cfl_effects()] for the effects of a fit of [cfl()].
#' @examplesIf cfl_ready()
#' study <- rbind(subset(cfl_dataset("nsw"), treat == 1), cfl_dataset("cps"))
#' matched <- cfl_match(treat ~ age + educ + black + re74 + re75, study)
#' cfl_effect(matched, re78, adjust = TRUE)
#' @export
cfl_effect <- function(x, outcome, adjust = FALSE, by = NULL, draws = NULL, level = 0.95) {
  if (missing(outcome)) abort("Name the `outcome`.")
  columns <- as_written("outcome", "adjust", "by")
  expect_class(x, "cfl_match")
  outcomes <- names_read(columns$outcome, plain_table(x$data))
  refuse_final_labels(columns$by, outcomes, x$data)
  ask_with_columns(x, "effect", columns, mget(c("draws", "level")), x$data)
}

#' Balance, and the rows of a match
#'
#' `cfl_balance()` compares covariates before and after matching or, for a fit, within its
#' macrostates. `cfl_account()` says what became of every row, and `cfl_match_data()` returns the
#' matched ones.
#'
#' @details
#' A covariate's standardised mean difference (Austin 2009) is
#' \deqn{(\bar x_1 - \bar x_0) / s,}{(treated mean - control mean) / s,}
#' with weighted means after matching. For a match, \eqn{s} is the standard deviation before
#' matching: the treated rows' for the ATT, the controls' for the ATC, and otherwise the root of
#' their mean variance. For a fit it is that of all rows.
#'
#' @param x A result of [cfl_match()]; for `cfl_balance()`, also one of [cfl()].
#' @param by For a match, groups to check within: columns, or a fit for its held-out macrostates.
#' @return
#' * `cfl_balance()`: a report. For a match, its [tidy()] has each covariate's means, standardised
#'   difference, variance ratio, and mean and largest gap between the arms' empirical distribution
#'   functions, before and after. For a fit, it has each covariate's `difference` and
#'   `weighted_difference` in each macrostate.
#' * `cfl_account()`: a report whose [tidy()] counts each arm's rows by what became of them.
#' * `cfl_match_data()`: the matched rows of the data, with `weights` and, where they apply,
#'   `distance` and `subclass`. Those names gain a `_` if the data has them already.
#' @references
#' Austin, P. C. (2009). Balance diagnostics for comparing the distribution of baseline covariates
#' between treatment groups in propensity-score matched samples. *Statistics in Medicine* 28,
#' 3083-3107.
#' @seealso [cfl_match()] to make a match, [plot.cfl_result()] for a Love plot, [cfl_effect()] for
#'   the effect, and [cfl_diagnostics()] for a fit's other checks.
#' @examplesIf cfl_ready()
#' study <- rbind(subset(cfl_dataset("nsw"), treat == 1), cfl_dataset("cps"))
#' matched <- cfl_match(treat ~ age + educ + black + re74 + re75, study)
#' cfl_balance(matched)
#' cfl_account(matched)
#' head(cfl_match_data(matched))
#' @export
cfl_balance <- function(x, by = NULL) {
  expect_class(x, c("cfl_match", "cfl_fit"))
  if (inherits(x, "cfl_fit") && !missing(by)) abort("A fit's balance is by macrostate: omit `by`.")
  columns <- as_written("by")
  ask_with_columns(x, "balance", columns, list(), x$data)
}

#' @rdname cfl_balance
#' @export
cfl_account <- function(x) expect_class(x, "cfl_match")$account

#' @rdname cfl_balance
#' @export
cfl_match_data <- function(x) {
  matched <- expect_class(x, "cfl_match")$matched
  with_added(x$data[matched$rows, , drop = FALSE], matched$columns)
}

#' Rosenbaum bounds for hidden bias
#'
#' The range of the one-sided p-value for no effect, if an unmeasured covariate changed the odds of
#' treatment within matched sets.
#'
#' @details
#' Two rows of one set, with probabilities of treatment \eqn{\pi_i}{pi_i} and \eqn{\pi_j}{pi_j}, are
#' assumed to satisfy (Rosenbaum 2002)
#' \deqn{\frac{1}{\Gamma} \le \frac{\pi_i (1 - \pi_j)}{\pi_j (1 - \pi_i)} \le \Gamma.}{
#'   1 / Gamma <= pi_i (1 - pi_j) / (pi_j (1 - pi_i)) <= Gamma.}
#' The statistic is Wilcoxon's signed-rank statistic, extended to larger sets by comparing every two
#' of their rows. Its normal approximation takes the worst case in each set separately (Gastwirth,
#' Krieger and Rosenbaum 2000). The test is in the direction of the observed difference.
#'
#' @param x A result of [cfl_match()] that pairs rows, without `replace`, `weights` or `cluster`.
#' @param outcome One outcome.
#' @param gamma Values of \eqn{\Gamma}{Gamma}, each at least 1: factors by which hidden bias might
#'   multiply the odds of treatment.
#' @param alpha The significance level whose tipping point is reported.
#' @return A report whose [tidy()] has the lowest and highest p-values, `p_low` and `p_high`, for
#'   each `gamma`. Its `tipping_point` is the least `gamma` at which the p-value could reach
#'   `alpha`.
#' @references
#' Gastwirth, J. L., Krieger, A. M. and Rosenbaum, P. R. (2000). Asymptotic separability in
#' sensitivity analysis. *Journal of the Royal Statistical Society, Series B* 62, 545-555.
#'
#' Rosenbaum, P. R. (2002). *Observational Studies*, 2nd edition. Springer.
#' @seealso [cfl_effect()] for the estimate; [cfl_sensitivity()] for bounds that need no pairs.
#' @examplesIf cfl_ready()
#' study <- rbind(subset(cfl_dataset("nsw"), treat == 1), cfl_dataset("cps"))
#' matched <- cfl_match(treat ~ age + educ + black + re74 + re75, study)
#' cfl_rosenbaum(matched, re78)
#' @export
cfl_rosenbaum <- function(x, outcome, gamma = c(1, 1.25, 1.5, 2, 3), alpha = 0.05) {
  if (missing(outcome)) abort("Name the `outcome`.")
  columns <- as_written("outcome")
  expect_class(x, "cfl_match")
  ask_with_columns(x, "rosenbaum", columns, mget(c("gamma", "alpha")), x$data)
}

# Our own columns give way to the user's.
with_added <- function(data, columns) {
  for (name in names(columns)) {
    free <- name
    while (free %in% names(data)) free <- paste0(free, "_")
    data[[free]] <- columns[[name]]
  }
  data
}
