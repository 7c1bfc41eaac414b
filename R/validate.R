#' The macrostates' effects on fresh rows
#'
#' `cfl_validate()` freezes the macrostates, and estimates their effects on rows that took no part
#' in the fit. A table that lacks an arm, or that repeats the fitted rows, is refused.
#'
#' @details
#' The fit labels the new rows. Outcome models and propensity scores are cross-fitted on those rows
#' alone, under the fit's design. For the ATE, the effect in macrostate \eqn{g} is then the weighted
#' mean of its rows' doubly robust scores \eqn{\psi_i}{psi_i},
#' \deqn{\sum_{i \in g} w_i \psi_i / \sum_{i \in g} w_i.}{sum w_i psi_i / sum w_i, over i in g.}
#' [cfl_effects()] defines the scores and the other estimands. The groups owe nothing to the new
#' outcomes, so they need no correction for having been learned.
#'
#' @param fit A result of [cfl()] or [cfl_load()].
#' @param data Fresh rows with the fit's outcome, covariates and design columns. For a fit to a
#'   match, a match of the fresh rows.
#' @param level The intervals' confidence level.
#' @return A `cfl_estimates`, as in [cfl_effects()], whose table sets `fitted_estimate` and
#'   `fitted_std_error` beside the new estimates. It also holds the `overall` effect and the
#'   `interaction_test` on the fresh rows.
#' @references
#' Chernozhukov, V., Chetverikov, D., Demirer, M., Duflo, E., Hansen, C., Newey, W. and Robins, J.
#' (2018). Double/debiased machine learning for treatment and structural parameters. *The
#' Econometrics Journal* 21, C1-C68.
#' @seealso [predict.cfl_fit()] to label new rows only; [cfl_stability()] for a check that needs no
#'   new data.
#' @examplesIf cfl_ready()
#' nsw <- cfl_dataset("nsw")
#' odd <- seq_len(nrow(nsw)) %% 2 == 1
#' fit <- cfl(re78 ~ age + educ + re75, nsw[odd, ], treatment = treat, propensity = "design", k = 2)
#' cfl_validate(fit, nsw[!odd, ])
#' @export
cfl_validate <- function(fit, data, level = 0.95) {
  if (missing(data)) abort("Give the fresh rows as `data`.")
  if (inherits(data, "matchit")) data <- as_cfl_match(data)
  matched <- if (inherits(data, "cfl_match")) data
  table <- plain_table(if (is.null(matched)) data else matched$data)
  design <- if (is.null(matched)) ask(fit, "_design_columns") # a match brings its own
  columns <- c(
    predictor_columns(expect_class(fit, "cfl_fit"), table, outcomes = TRUE),
    do.call(c, lapply(design, design_column, fit$computed_design, table))
  )
  options <- list(level = level, data = if (!is.null(matched)) whole_reference(matched))
  ask(fit, "validate", options, columns)
}

# A design column of new rows. One that was computed is computed again, from their columns alone.
design_column <- function(name, computed, data) {
  expression <- computed[[name]]
  if (is.null(expression) || name %in% names(data)) {
    return(named_columns(name, data, "A design column"))
  }
  read <- all.vars(expression)
  named_columns(if (length(read)) read else name, data, "A design column")
  stats::setNames(list(value_of(expression, data, globalenv(), name, new_rows = TRUE)), name)
}
