#' Effects and tests over macrostates
#'
#' `cfl_effects()` gives the effect in each macrostate, with its rows, share and control mean,
#' `cfl_ate()` the overall effect to which they average, and `cfl_contrasts()` every pairwise
#' difference. `cfl_heterogeneity()` tests whether the effect varies at all, by an exp-LM score test
#' with a wild bootstrap. `cfl_quantile_effects()` compares quantiles, and `cfl_projection()` gives
#' the best linear summary of the effect in named covariates. `cfl_bootstrap()` gives pointwise and
#' simultaneous intervals. `cfl_scores()` gives a matrix of doubly robust scores, rows by contrasts,
#' whose weighted mean is the ATE. An estimate that the data cannot support is `NA`, and the column
#' `withheld` says why.
#'
#' @param fit A result of [cfl()].
#' @param outcome Further outcomes, such as `c(re78, re78 > 0)`.
#' @param scale `"difference"`, `"ratio"` to the control mean, or `"relative"` (the ratio less 1).
#' @param adjust `"none"`, `"holm"` or `"max-t"`.
#' @param level The intervals' confidence level.
#' @param data The data that was fitted.
#' @param by Your own groups in place of the macrostates, fixed before outcomes were seen: columns
#'   or expressions, which are crossed.
#' @param estimand `"ATE"`, `"ATT"` or `"overlap"`. By default the fit's own: the ATE in an
#'   experiment, overlap weights with an estimated propensity, and that of a match.
#' @param method For `cfl_ate()`, `"doubly robust"`, or `"macrostates"` to regress on their dummies
#'   in place of the covariates. For `cfl_bootstrap()`, `"multiplier"`, `"rows"` or `"clusters"`.
#' @param vcov For `method = "macrostates"`, as in [cfl_interaction_test()].
#' @param on Test the `"mean"` effect, or the whole `"distribution"`.
#' @param quantiles Shares between 0 and 1.
#' @param covariates Pre-treatment columns.
#' @param draws The number of bootstrap draws.
#' @param of `"effects"`, `"contrasts"`, `"shares"` or `"profile"`.
#' @return Estimates, with [tidy()], [coef()], [vcov()], [confint()] and [plot()] methods, or a test
#'   with `statistic`, `p.value` and `null`.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat)
#' cfl_effects(fit, outcome = re78 > 0, scale = "ratio")
#' cfl_effects(fit, by = age > 25, estimand = "ATT")
#' cfl_contrasts(fit)
#' cfl_heterogeneity(fit)
#' cfl_bootstrap(fit)
#' @export
cfl_effects <- function(fit, outcome = NULL, scale = "difference", adjust = "none", level = 0.95,
                        data = fit$data, by = NULL, estimand = NULL) {
  options <- mget(c("estimand", "scale", "adjust", "level"))
  columns <- as_written("outcome", "by")
  refuse_posttreatment(expect_class(fit, "cfl_fit"), columns$by, data, columns$outcome)
  other <- columns$outcome$code
  refuse_final_labels(columns$by, if (is.null(other)) outcome_names(fit) else all.vars(other), data)
  plain <- nargs() == 1
  stored_or(fit, "effects", plain, ask_with_columns(fit, "effects", columns, options, data))
}

#' @rdname cfl_effects
#' @export
cfl_ate <- function(fit, estimand = NULL, method = "doubly robust", outcome = NULL, vcov = NULL,
                    level = 0.95, data = fit$data) {
  options <- mget(c("estimand", "method", "vcov", "level"))
  columns <- as_written("outcome")
  stored_or(fit, "ate", nargs() == 1, ask_with_columns(fit, "ate", columns, options, data))
}

#' @rdname cfl_effects
#' @export
cfl_contrasts <- function(fit, adjust = "holm", level = 0.95) {
  ask(fit, "contrasts", mget(c("adjust", "level")))
}

#' @rdname cfl_effects
#' @export
cfl_heterogeneity <- function(fit, on = "mean") {
  stored_or(fit, "heterogeneity", identical(on, "mean"), ask(fit, "heterogeneity", list(on = on)))
}

#' @rdname cfl_effects
#' @export
cfl_quantile_effects <- function(fit, quantiles = c(0.25, 0.5, 0.75), level = 0.95) {
  ask(fit, "quantile_effects", mget(c("quantiles", "level")))
}

#' @rdname cfl_effects
#' @export
cfl_projection <- function(fit, covariates, level = 0.95, data = fit$data) {
  if (missing(covariates)) abort("Name the `covariates` to project the effect on.")
  columns <- as_written("covariates")
  refuse_posttreatment(expect_class(fit, "cfl_fit"), columns$covariates, data, NULL, "covariates")
  ask_with_columns(fit, "projection", columns, mget("level"), data)
}

#' @rdname cfl_effects
#' @export
cfl_bootstrap <- function(fit, draws = 999, of = NULL, method = "multiplier", level = 0.95) {
  ask(fit, "bootstrap", mget(c("draws", "of", "method", "level")))
}

#' @rdname cfl_effects
#' @export
cfl_scores <- function(fit) as.matrix(ask(fit, "scores"))

#' Diagnostics and decisions
#'
#' `cfl_diagnostics()` gives each macrostate's arm counts, control mean, balance and attrition, and
#' `cfl_overlap()` the spread of the propensity. `cfl_detectable()` gives the smallest difference
#' between macrostates that the study could have found. `cfl_policy_value()` values treating chosen
#' macrostates. `cfl_sensitivity()` bounds what an unmeasured confounder could do.
#'
#' @inheritParams cfl_effects
#' @param power The chance of finding the difference.
#' @param treat The macrostates to treat.
#' @param cost The cost of treating one person, in the outcome's units.
#' @param outcome_share,treatment_share Shares of remaining variance that the confounder explains.
#' @return A report that [tidy()] turns into a data frame.
#' @examplesIf cfl_ready()
#' fit <- cfl(re78 ~ age + educ + re75, cfl_dataset("nsw"), treatment = treat)
#' cfl_diagnostics(fit)
#' cfl_policy_value(fit, treat = 2:3, cost = 500)
#' @export
cfl_diagnostics <- function(fit) ask(fit, "diagnostics")

#' @rdname cfl_diagnostics
#' @export
cfl_overlap <- function(fit) ask(fit, "overlap")

#' @rdname cfl_diagnostics
#' @export
cfl_detectable <- function(fit, power = 0.8, level = 0.95) {
  ask(fit, "detectable", mget(c("power", "level")))
}

#' @rdname cfl_diagnostics
#' @export
cfl_policy_value <- function(fit, treat, cost = 0, level = 0.95) {
  ask(fit, "policy_value", list(treat = treat, cost = cost, level = level))
}

#' @rdname cfl_diagnostics
#' @export
cfl_sensitivity <- function(fit, outcome_share = 0.02, treatment_share = 0.02, level = 0.95) {
  ask(fit, "sensitivity", mget(c("outcome_share", "treatment_share", "level")))
}
