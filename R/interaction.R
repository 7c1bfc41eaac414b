#' Does the effect differ between groups?
#'
#' Given a fit of [cfl()], the groups are its macrostates. Given a formula, they are fixed
#' in advance: the outcome is regressed on treatment, groups, their interaction and the controls.
#'
#' @details
#' Given a formula, with treatment \eqn{D}, dummies \eqn{G_g} for all groups but the first, and
#' controls \eqn{X}, the model is
#' \deqn{Y = \alpha + \tau D + \sum_g \gamma_g G_g + \sum_g \delta_g D G_g + X'\beta + \epsilon.}{
#'   Y = alpha + tau D + sum_g gamma_g G_g + sum_g delta_g D G_g + X'beta + error.}
#' It is fitted by least squares, or by two-stage least squares with an `instrument`. The null
#' hypothesis is that every \eqn{\delta_g}{delta_g} is zero. Its Wald statistic is
#' \deqn{\hat\delta' V^{-1} \hat\delta,}{delta' V^-1 delta,}
#' where \eqn{V} is the covariance that `vcov` names. HC1 and HC3 are described by MacKinnon and
#' White (1985), and CR2 by Bell and McCaffrey (2002).
#'
#' Given a fit, the Wald test is of the differences between the estimates of [cfl_effects()], and is
#' referred to Hotelling's T-squared distribution (Tipton and Pustejovsky 2015). With
#' `target = "effect"`, the p-value is the larger of this one and that of [cfl_heterogeneity()].
#'
#' @inheritParams cfl
#' @param formula A fit of [cfl()], or `outcome ~ controls` (`outcome ~ 1` for none).
#' @param data A data frame. It may come first, as in a pipe.
#' @param groups Columns or expressions, which are crossed. They must not have been learned from
#'   these rows' outcomes.
#' @param vcov `"classical"`, `"HC1"`, `"HC3"`, `"CR1"`, `"CR2"` or `"jackknife"`. The default is
#'   HC3, or CR2 with clusters.
#' @param level The intervals' confidence level.
#' @return A `cfl_interaction_test`: a list with the joint test's `statistic`, `df`, `p.value` and
#'   `null` hypothesis, and each group's `effects`, as from [cfl_effects()]. [tidy()], [coef()],
#'   [vcov()] and [confint()] describe the coefficients.
#' @references
#' Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression
#' with multi-stage samples. *Survey Methodology* 28, 169-181.
#'
#' MacKinnon, J. G. and White, H. (1985). Some heteroskedasticity-consistent covariance matrix
#' estimators with improved finite sample properties. *Journal of Econometrics* 29, 305-325.
#'
#' Tipton, E. and Pustejovsky, J. E. (2015). Small-sample adjustments for tests of moderators and
#' model fit using robust variance estimation in meta-regression. *Journal of Educational and
#' Behavioral Statistics* 40, 604-634.
#' @seealso [cfl_heterogeneity()] for a test that needs no groups; [cfl_contrasts()] for pairwise
#'   differences; [cfl_heldout_labels()] for macrostates that may serve as `groups`.
#' @examplesIf cfl_ready()
#' cfl_interaction_test(re78 ~ educ, cfl_dataset("nsw"), treatment = treat, groups = age > 25)
#' @export
cfl_interaction_test <- function(formula, data, treatment, groups, reference = NULL, vcov = NULL,
                                 cluster = NULL, weights = NULL, instrument = NULL, absorb = NULL,
                                 level = 0.95) {
  if (inherits(formula, "cfl_fit")) {
    if (nargs() > 1 + !missing(level)) abort("A fit brings its own design: give only `level`.")
    name <- "interaction_test"
    return(stored_or(formula, name, missing(level), ask(formula, name, list(level = level))))
  }
  if (missing(treatment) || missing(groups)) abort("Name both the `treatment` and the `groups`.")
  given <- if (is_piped(formula)) list(data, formula) else list(formula, data)
  table <- plain_table(given[[2]])
  roles <- as_written("treatment", "groups", "cluster", "weights", "instrument", "absorb")
  design <- column_arguments(roles, table)
  model <- model_columns(given[[1]], table, names(design$columns), parent.frame())
  refuse_inside(model$recipe, design$options$treatment, "List only controls in the formula.")
  refuse_final_labels(roles$groups, model$recipe$outcomes, given[[2]])
  options <- c(formula = model$text, design$options, mget(c("reference", "vcov", "level")))
  call_python("interaction_test", options, NULL, c(model$columns, design$columns), model$about)
}
